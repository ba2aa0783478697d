//! The special JSON forms of protobuf's well-known types.

use crate::{Any, Empty, Struct, Timestamp};
use jiff::fmt::temporal::DateTimePrinter;
use prost::Message;
use serde::ser::{Error as _, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Map, Value};

const STRUCT_TYPE: &str = "type.googleapis.com/google.protobuf.Struct";

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = jiff::Timestamp::new(self.seconds, self.nanos).map_err(S::Error::custom)?;
        let digits = match self.nanos {
            0 => 0,
            nanos if nanos % 1_000_000 == 0 => 3,
            nanos if nanos % 1_000 == 0 => 6,
            _ => 9,
        };
        let printer = DateTimePrinter::new().precision(Some(digits));
        serializer.serialize_str(&printer.timestamp_to_string(&time))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time: jiff::Timestamp =
            String::deserialize(deserializer)?.parse().map_err(D::Error::custom)?;
        // Protobuf counts nanoseconds forward, also before 1970.
        let nanos = time.as_nanosecond();
        Ok(Self {
            seconds: nanos.div_euclid(1_000_000_000) as i64,
            nanos: nanos.rem_euclid(1_000_000_000) as i32,
        })
    }
}

impl Timestamp {
    /// Whether this lies in the range that JSON can express.
    pub fn is_valid(&self) -> bool {
        self.nanos >= 0 && jiff::Timestamp::new(self.seconds, self.nanos).is_ok()
    }
}

impl Serialize for Struct {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Struct {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_json(Map::deserialize(deserializer)?.into()))
    }
}

impl Serialize for Empty {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_map(Some(0))?.end()
    }
}

impl<'de> Deserialize<'de> for Empty {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::deserialize(deserializer).map(|_| Self {})
    }
}

impl From<&Struct> for Any {
    fn from(value: &Struct) -> Self {
        Self { type_url: STRUCT_TYPE.to_owned(), value: value.encode_to_vec() }
    }
}

/// Only a `Struct` has a known JSON form. Any other type is shown by its name alone.
impl Serialize for Any {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("@type", &self.type_url)?;
        if self.type_url == STRUCT_TYPE
            && let Ok(value) = Struct::decode(self.value.as_slice())
        {
            map.serialize_entry("value", &value)?;
        }
        map.end()
    }
}

/// An object of another type is kept whole, as a `Struct`.
impl<'de> Deserialize<'de> for Any {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Value::from(Map::deserialize(deserializer)?);
        if json["@type"] == STRUCT_TYPE {
            json = json["value"].take();
        }
        Ok(Self::from(&Struct::from_json(json)))
    }
}
