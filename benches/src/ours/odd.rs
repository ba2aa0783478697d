//! Output that nothing was tuned to.

use serde::{Deserialize, Serialize};
use serde_json::json;
use turnkeep::proto::ToolCall;
use turnkeep::{AgentError, Out};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Odd {
    OneWord,
    Korean,
    OneByteDeltas,
    MegabyteDeltas,
    Interleaved,
    ToolCalls,
    Artifact,
}

impl Odd {
    pub const ALL: [(Self, &str); 7] = [
        (Self::OneWord, "one word"),
        (Self::Korean, "100,000 deltas of Korean and emoji"),
        (Self::OneByteDeltas, "100,000 one-byte deltas"),
        (Self::MegabyteDeltas, "20 one-megabyte deltas"),
        (Self::Interleaved, "10,000 texts and thoughts, interleaved"),
        (Self::ToolCalls, "1,000 tool calls"),
        (Self::Artifact, "a 50 MB artifact"),
    ];

    pub async fn emit(self, out: &Out) -> Result<(), AgentError> {
        let repeat = async |text: &str, count| {
            for _ in 0..count {
                out.text(text).await?;
            }
            Ok(())
        };
        let megabyte = || "Call me \"Ishmael\".\n\n".repeat(50_000);
        match self {
            Self::OneWord => return repeat("word", 1).await,
            Self::Korean => return repeat("안녕 🙂", 100_000).await,
            Self::OneByteDeltas => return repeat("x", 100_000).await,
            Self::MegabyteDeltas => return repeat(&megabyte(), 20).await,
            Self::Interleaved => {
                for _ in 0..5000 {
                    out.thought(" hm").await?;
                    out.text(" so").await?;
                }
            }
            Self::ToolCalls => {
                for index in 0..1000 {
                    let call = ToolCall::new(index.to_string(), "look", json!({"at": index}));
                    out.tool_call(&call).await?;
                    out.tool_response(&call, json!({"found": index})).await?;
                }
            }
            Self::Artifact => {
                let (mut artifact, text) = (out.artifact("big", "text/plain").await?, megabyte());
                for _ in 0..50 {
                    artifact.write(&text).await?;
                }
                artifact.finish().await?;
            }
        }
        Ok(())
    }
}
