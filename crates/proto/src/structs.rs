//! Conversions between protobuf's `Struct` and `serde_json` values.

use crate::{ListValue, Struct, Value, value::Kind};
use serde_json::Value as Json;

/// How deep a `Struct` may nest. Protobuf decoders stop at 100 messages, and a level takes three.
pub const MAX_NESTING: usize = 28;

/// Above this, a double no longer holds every integer.
const EXACT_INTEGERS: f64 = 9_007_199_254_740_992.0;

impl Struct {
    /// Converts a JSON object. Any other value is put under the key `output`, and whatever lies
    /// deeper than [`MAX_NESTING`] is kept as JSON text.
    pub fn from_json(json: Json) -> Self {
        match json {
            Json::Object(fields) => object(fields, 1),
            other => object([("output".to_owned(), other)].into_iter().collect(), 1),
        }
    }

    /// Converts to a JSON object.
    pub fn to_json(&self) -> Json {
        Json::Object(self.fields.iter().map(|(key, value)| (key.clone(), json(value))).collect())
    }

    /// Whether this nests no deeper than [`MAX_NESTING`].
    pub fn is_shallow(&self) -> bool {
        self.fields.values().all(|value| fits(value, MAX_NESTING - 1))
    }
}

fn fits(value: &Value, levels: usize) -> bool {
    let inner = |value| fits(value, levels - 1);
    match &value.kind {
        Some(Kind::StructValue(object)) => levels > 0 && object.fields.values().all(inner),
        Some(Kind::ListValue(list)) => levels > 0 && list.values.iter().all(inner),
        _ => true,
    }
}

fn object(fields: serde_json::Map<String, Json>, depth: usize) -> Struct {
    Struct { fields: fields.into_iter().map(|(key, json)| (key, value(json, depth))).collect() }
}

fn value(json: Json, depth: usize) -> Value {
    let kind = match json {
        Json::Null => Kind::NullValue(0),
        Json::Bool(flag) => Kind::BoolValue(flag),
        Json::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Json::String(text) => Kind::StringValue(text),
        deep if depth >= MAX_NESTING => Kind::StringValue(deep.to_string()),
        Json::Object(fields) => Kind::StructValue(object(fields, depth + 1)),
        Json::Array(items) => {
            let values = items.into_iter().map(|item| value(item, depth + 1)).collect();
            Kind::ListValue(ListValue { values })
        }
    };
    Value { kind: Some(kind) }
}

fn json(value: &Value) -> Json {
    match &value.kind {
        None | Some(Kind::NullValue(_)) => Json::Null,
        Some(Kind::BoolValue(flag)) => (*flag).into(),
        Some(Kind::NumberValue(n)) if n.fract() == 0.0 && n.abs() <= EXACT_INTEGERS => {
            (*n as i64).into()
        }
        Some(Kind::NumberValue(n)) => (*n).into(),
        Some(Kind::StringValue(text)) => text.as_str().into(),
        Some(Kind::StructValue(object)) => object.to_json(),
        Some(Kind::ListValue(list)) => list.values.iter().map(json).collect(),
    }
}
