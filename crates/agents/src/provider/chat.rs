//! A conversation in no provider's terms. Replies are recorded as step results: add fields only
//! with defaults.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub struct Prompt<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    User(String),
    Model(Reply),
    /// The results of the calls in the reply before, one for each.
    Results(Vec<(Call, Value)>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    /// Signed reasoning, which its provider wants back untouched.
    pub signed: Vec<Value>,
    /// The model ran out of room before it was done.
    pub truncated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// The provider's while the reply streams, and then our own.
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    pub signature: Option<Value>,
    /// For a provider that wants its own id back.
    pub provider_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Thought(String),
}

/// A reply that is still streaming.
#[derive(Default)]
pub struct Partial {
    pub reply: Reply,
    /// The provider's index of each call, if it gave one.
    pub call_indexes: Vec<Option<u64>>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// How the provider has said that it ends, once it has.
    pub end: Option<End>,
}

pub enum End {
    Whole,
    /// It is of no use, and another try may do better.
    Botched,
    /// The provider declined to answer, for this reason.
    Refused(String),
}

impl Call {
    /// The arguments as an object. None at all are the empty one.
    pub fn parsed_arguments(&self) -> Result<serde_json::Map<String, Value>, serde_json::Error> {
        serde_json::from_str(
            Some(self.arguments.trim()).filter(|it| !it.is_empty()).unwrap_or("{}"),
        )
    }

    /// For a prompt: providers refuse a history that holds broken arguments.
    pub fn arguments_or_empty(&self) -> Value {
        self.parsed_arguments().unwrap_or_default().into()
    }
}

/// Takes a string out of an event, unless it is absent or empty.
pub fn take_text(value: Option<&mut Value>) -> Option<String> {
    match value?.take() {
        Value::String(text) if !text.is_empty() => Some(text),
        _ => None,
    }
}
