//! The wire protocol. Each case runs over SSE, the JSON array and gRPC.

use turnkeep::proto::*;
use turnkeep::{Error, View};

/// Makes three tests of each case, which is handed its wire.
macro_rules! on_every_wire {
    ($(async fn $case:ident($wire:ident) $body:block)*) => {$(
        mod $case {
            use super::*;
            async fn case($wire: Wire) $body
            #[tokio::test] async fn sse() { case(Wire::Sse).await }
            #[tokio::test] async fn json_array() { case(Wire::JsonArray).await }
            #[tokio::test] async fn grpc() { case(Wire::Grpc).await }
        }
    )*};
}

mod attach;
mod cards;
mod lease;
mod operations;
mod outputs;
mod sessions;
mod turn;

const S: &str = "projects/p/locations/l/apps/a/assistantSessions/s";

/// Asserts that a request was refused with this code, in words that include `cause`.
#[track_caller]
pub fn refused<T>(result: Result<T, Error>, code: Code, cause: &str) {
    let error = result.err().expect("the request was accepted");
    assert_eq!(error.code, code, "{error}");
    assert!(error.message.contains(cause), "{error}");
}

/// Asserts that a turn kept this text and was abandoned with this code.
#[track_caller]
pub fn abandoned(view: &View, text: &str, code: Code) {
    assert_eq!(view.reason(), Some(turn_completed_event::Reason::Abandoned), "{view:?}");
    assert_eq!((view.text().as_str(), view.failure.as_ref().unwrap().code), (text, code as i32));
}

#[track_caller]
pub fn completed(view: &View, text: &str) {
    assert_eq!(view.reason(), Some(turn_completed_event::Reason::Completed), "{view:?}");
    assert_eq!((view.text().as_str(), &view.failure), (text, &None));
}

#[track_caller]
pub fn snapshot(event: &Event) -> &TurnResumeSnapshot {
    match &event.event {
        Some(Payload::ResumeSnapshot(snapshot)) if event.sequence_number == 0 => snapshot,
        _ => panic!("not a snapshot: {event:?}"),
    }
}

/// The operation that a paused turn tells its client to poll.
pub fn operation_of(view: &View) -> String {
    let Some(turnkeep::Part::ToolResponse(pending)) = view.parts.last() else { panic!("{view:?}") };
    serde_json::json!(pending.response)["operation"].as_str().unwrap().to_owned()
}
