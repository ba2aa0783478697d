//! Reading proto3 JSON.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Fields that hold free-form JSON, in which `null` is a value and not an absence.
const FREE_FORM: [&str; 6] = ["args", "details", "metadata", "payload", "response", "value"];

/// Why a body is not a message of the expected type.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    /// It is not JSON at all, or is nested more than 128 deep.
    #[error("the body is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    /// A field is unknown or has the wrong type.
    #[error("invalid JSON payload: {0}")]
    Shape(#[from] serde_path_to_error::Error<serde_json::Error>),
}

/// Parses a message. A byte order mark is skipped, and `null` means that a field is absent.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, JsonError> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let mut value: Value = serde_json::from_slice(json)?;
    drop_nulls(&mut value);
    Ok(serde_path_to_error::deserialize(value)?)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|name, field| {
            if !FREE_FORM.contains(&name.as_str()) {
                drop_nulls(field);
            }
            !field.is_null()
        }),
        _ => {}
    }
}
