//! What a client can handle, and so what its stream may hold.

use crate::{ClientCapability, Event, Payload};

/// The capabilities that a request declared.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Capabilities {
    /// The client shows confirmation cards.
    #[prost(bool, tag = "1")]
    pub cards: bool,
    /// The client polls long-running operations itself.
    #[prost(bool, tag = "2")]
    pub operations: bool,
    /// The client works across the apps of a project.
    #[prost(bool, tag = "3")]
    pub project_scope: bool,
}

impl Capabilities {
    /// Reads a request's list, ignoring what it does not know.
    pub fn declared(list: &[i32]) -> Self {
        let has = |capability: ClientCapability| list.contains(&capability.into());
        Self {
            cards: has(ClientCapability::ConfirmationCards),
            operations: has(ClientCapability::ClientManagedLro),
            project_scope: has(ClientCapability::ProjectScope),
        }
    }

    /// Strips what this client may not get. `None` if nothing of the event is left.
    pub fn restrict(self, mut event: Event) -> Option<Event> {
        if !self.cards && matches!(event.event, Some(Payload::ConfirmationRequest(_))) {
            event.event = None;
            return event.has_rider().then_some(event);
        }
        if !self.project_scope {
            match &mut event.event {
                Some(Payload::ToolCall(call)) => call.target_app.clear(),
                Some(Payload::ToolResponse(response)) => response.target_app.clear(),
                Some(Payload::ArtifactChunk(chunk)) => chunk.target_app.clear(),
                Some(Payload::ConfirmationRequest(card)) => card.targets.clear(),
                Some(Payload::TurnCompleted(end)) => end.touched_apps.clear(),
                _ => {}
            }
        }
        Some(event)
    }
}

impl Event {
    /// Whether a `uiEvent` or `turnMetadata` rides beside the payload.
    pub fn has_rider(&self) -> bool {
        self.ui_event.is_some() || self.turn_metadata.is_some()
    }
}
