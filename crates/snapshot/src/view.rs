//! The reference fold: what a client shows for a stream of events.

use turnkeep_proto::artifact_chunk::State;
use turnkeep_proto::turn_completed_event::Reason;
use turnkeep_proto::*;

/// One turn, as its events describe it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// The output, in order.
    pub parts: Vec<Part>,
    /// The latest progress message.
    pub progress: Option<String>,
    /// The latest flags.
    pub metadata: TurnMetadata,
    /// The latest checkpoint.
    pub checkpoint: Option<SessionCheckpoint>,
    /// Why the turn was abandoned.
    pub failure: Option<Status>,
    /// The last event, once it has come.
    pub end: Option<TurnCompletedEvent>,
    /// The number of the latest event.
    pub sequence: i64,
}

/// A piece of a turn's output.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// Answer text.
    Text(String),
    /// Reasoning.
    Thought(String),
    /// A call to a tool.
    ToolCall(ToolCall),
    /// A tool's result.
    ToolResponse(ToolResponse),
    /// A document.
    Artifact(Artifact),
    /// Multiple-choice questions.
    Options(OptionQuestionsChunk),
    /// A confirmation card.
    Card(AssistantConfirmationRequest),
    /// Data for the client's own widgets.
    Ui(UiEvent),
    /// Free-form data. It is in history only, never in a stream.
    Payload(Struct),
}

/// A document, as far as it has been written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Artifact {
    /// Its id within the session.
    pub id: String,
    /// Its name.
    pub display_name: String,
    /// Its media type.
    pub mime_type: String,
    /// Its content.
    pub content: String,
    /// Where it is stored, once it is.
    pub uri: String,
    /// How far it has come.
    pub state: State,
    /// The app that it belongs to.
    pub target_app: String,
}

impl View {
    /// Folds in the next event. A snapshot replaces everything.
    pub fn apply(&mut self, event: Event) {
        self.sequence = self.sequence.max(event.sequence_number);
        match event.event {
            Some(Payload::TextChunk(text)) => match self.parts.last_mut() {
                Some(Part::Text(last)) => last.push_str(&text),
                _ => self.parts.push(Part::Text(text)),
            },
            Some(Payload::ThoughtChunk(text)) => match self.parts.last_mut() {
                Some(Part::Thought(last)) => last.push_str(&text),
                _ => self.parts.push(Part::Thought(text)),
            },
            Some(Payload::Status(status)) if status.code == 0 => {
                self.progress = Some(status.message);
            }
            // An error with no number ends only the stream, and says nothing of the turn.
            Some(Payload::Status(status)) if event.sequence_number > 0 => {
                self.failure = Some(status);
            }
            Some(Payload::ToolCall(call)) => self.parts.push(Part::ToolCall(call)),
            Some(Payload::ToolResponse(result)) => self.parts.push(Part::ToolResponse(result)),
            Some(Payload::ArtifactChunk(chunk)) => self.apply_artifact(chunk),
            Some(Payload::OptionQuestionsChunk(options)) => self.parts.push(Part::Options(options)),
            Some(Payload::ConfirmationRequest(card)) => self.parts.push(Part::Card(card)),
            Some(Payload::SessionCheckpoint(checkpoint)) => self.checkpoint = Some(checkpoint),
            Some(Payload::ResumeSnapshot(snapshot)) => {
                *self = Self::from_iter(snapshot.events);
                self.sequence = snapshot.resolved_sequence_number;
            }
            Some(Payload::TurnCompleted(end)) => self.end = Some(end),
            Some(Payload::Status(_) | Payload::Handoff(_)) | None => {}
        }
        self.parts.extend(event.ui_event.map(Part::Ui));
        self.metadata = event.turn_metadata.unwrap_or(self.metadata);
    }

    fn apply_artifact(&mut self, chunk: ArtifactChunk) {
        let is_it = |part: &Part| matches!(part, Part::Artifact(a) if a.id == chunk.artifact_id);
        let known = self.parts.iter().rposition(is_it).filter(|_| chunk.state() != State::Started);
        let index = known.unwrap_or_else(|| {
            let id = chunk.artifact_id.clone();
            self.parts.push(Part::Artifact(Artifact { id, ..Artifact::default() }));
            self.parts.len() - 1
        });
        let Part::Artifact(artifact) = &mut self.parts[index] else { return };
        artifact.state = chunk.state();
        artifact.content.push_str(&chunk.content_delta);
        for (field, value) in [
            (&mut artifact.display_name, chunk.display_name),
            (&mut artifact.mime_type, chunk.mime_type),
            (&mut artifact.uri, chunk.gcs_uri),
            (&mut artifact.target_app, chunk.target_app),
        ] {
            if !value.is_empty() {
                *field = value;
            }
        }
    }

    /// All the answer text.
    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None })
            .collect()
    }

    /// The confirmation cards.
    pub fn cards(&self) -> impl Iterator<Item = &AssistantConfirmationRequest> {
        self.parts.iter().filter_map(|part| if let Part::Card(c) = part { Some(c) } else { None })
    }

    /// The documents.
    pub fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.parts.iter().filter_map(|p| if let Part::Artifact(a) = p { Some(a) } else { None })
    }

    /// How the turn ended, if it has.
    pub fn reason(&self) -> Option<Reason> {
        self.end.as_ref().map(TurnCompletedEvent::reason)
    }
}

impl Extend<Event> for View {
    fn extend<I: IntoIterator<Item = Event>>(&mut self, events: I) {
        events.into_iter().for_each(|event| self.apply(event));
    }
}

impl FromIterator<Event> for View {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let mut view = Self::default();
        view.extend(events);
        view
    }
}
