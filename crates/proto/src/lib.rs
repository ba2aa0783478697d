//! The messages of the `assistantSessions` API, and their proto3 JSON mapping.
//!
//! Every type serializes with `serde` to canonical JSON. Read JSON with [`from_json`], which also
//! takes the looser forms that proto3 allows and names the field that it refuses.
//!
//! ```
//! use turnkeep_proto::{ChatRequest, from_json};
//!
//! let request: ChatRequest = from_json(br#"{"attach_only": true, "message": null}"#)?;
//! assert!(request.attach_only);
//! # Ok::<(), turnkeep_proto::JsonError>(())
//! ```

mod capabilities;
mod code;
mod json;
mod structs;
mod well_known;

#[allow(missing_docs, clippy::all)]
mod google {
    macro_rules! package {
        ($name:literal) => {
            include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"));
            include!(concat!(env!("OUT_DIR"), "/", $name, ".serde.rs"));
        };
    }
    pub mod protobuf {
        include!(concat!(env!("OUT_DIR"), "/google.protobuf.rs"));
    }
    pub mod rpc {
        package!("google.rpc");
    }
    pub mod longrunning {
        package!("google.longrunning");
    }
    pub mod cloud {
        pub mod ces {
            pub mod v1beta {
                package!("google.cloud.ces.v1beta");
            }
        }
    }
}

pub use capabilities::Capabilities;
pub use code::Code;
pub use google::cloud::ces::v1beta::*;
pub use google::longrunning::{GetOperationRequest, Operation, operation};
pub use google::protobuf::{Any, Empty, ListValue, Struct, Timestamp, Value, value};
pub use google::rpc::Status;
pub use json::{JsonError, from_json};
pub use stream_chat_ai_assistant_request::ClientCapability;
pub use stream_chat_ai_assistant_response::Event as Payload;
pub use structs::MAX_NESTING;

/// A request that opens a turn or attaches to one.
pub type ChatRequest = StreamChatAiAssistantRequest;

/// One event of a turn's stream.
pub type Event = StreamChatAiAssistantResponse;

/// The encoded `FileDescriptorSet` of the API, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

impl From<Payload> for Event {
    fn from(payload: Payload) -> Self {
        Self { event: Some(payload), ..Self::default() }
    }
}

impl ChatRequest {
    /// A request that sends `text` to the session called `name`.
    pub fn message(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), message: text.into(), ..Self::default() }
    }

    /// A request that attaches to the latest turn of the session called `name`.
    pub fn attach(name: impl Into<String>) -> Self {
        Self { name: name.into(), attach_only: true, ..Self::default() }
    }

    /// A request that approves or declines a card.
    pub fn answer(name: impl Into<String>, card: impl Into<String>, approved: bool) -> Self {
        let answer = AssistantConfirmationResponse {
            confirmation_id: card.into(),
            response: Some(assistant_confirmation_response::Response::Confirmed(approved)),
        };
        Self { name: name.into(), confirmation_response: Some(answer), ..Self::default() }
    }

    /// Declares that the client can handle `capability`.
    pub fn with(mut self, capability: ClientCapability) -> Self {
        self.client_capabilities.push(capability.into());
        self
    }
}
