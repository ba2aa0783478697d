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
mod constructors;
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
pub use option_questions_chunk::Question;
pub use stream_chat_ai_assistant_request::ClientCapability;
pub use stream_chat_ai_assistant_response::Event as Payload;
pub use structs::MAX_NESTING;

/// A request that opens a turn or attaches to one.
pub type ChatRequest = StreamChatAiAssistantRequest;

/// One event of a turn's stream.
pub type Event = StreamChatAiAssistantResponse;

/// The encoded `FileDescriptorSet` of the API, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
