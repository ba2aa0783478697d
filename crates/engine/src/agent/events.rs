//! Output other than text.

use super::Out;
use crate::commit::Draft;
use crate::names::MAX_ID_BYTES;
use crate::proto::option_questions_chunk::Question;
use crate::proto::*;
use crate::session::{RowKey, TurnRow};
use crate::{AgentError, TurnId};
use prost::Message;
use turnkeep_log::Entry;
use turnkeep_log::record::{Emitted, HistoryPayload};
use turnkeep_snapshot::MAX_EVENT_BYTES;

/// The session's record is read and written with every turn, so what goes into it is kept short.
const MAX_HEAD_TEXT_BYTES: usize = 8 << 10;
const MAX_DISPLAY_NAME_BYTES: usize = 256;

impl Out {
    /// Says what the agent is doing. A snapshot keeps only the latest.
    pub async fn progress(&self, message: impl Into<String>) -> Result<(), AgentError> {
        self.emit(Payload::Status(Status::new(Code::Ok, message))).await
    }

    /// Shows a call to a tool. Make one with [`ToolCall::new`].
    pub async fn tool_call(&self, call: &ToolCall) -> Result<(), AgentError> {
        self.emit(Payload::ToolCall(call.clone())).await
    }

    /// Shows the result of `call`.
    pub async fn tool_response(
        &self,
        call: &ToolCall,
        result: serde_json::Value,
    ) -> Result<(), AgentError> {
        self.emit(Payload::ToolResponse(call.response(result))).await
    }

    /// Asks multiple-choice questions. The pick comes back as the next message.
    pub async fn options(
        &self,
        questions: impl IntoIterator<Item = Question>,
    ) -> Result<(), AgentError> {
        let questions = questions.into_iter().collect();
        self.emit(Payload::OptionQuestionsChunk(OptionQuestionsChunk { questions })).await
    }

    /// Sums up what the user wants. The first one also names the session.
    pub async fn checkpoint(&self, user_intent: impl Into<String>) -> Result<(), AgentError> {
        self.emit(Payload::SessionCheckpoint(SessionCheckpoint { user_intent: user_intent.into() }))
            .await
    }

    /// Sends data for the client's own widgets.
    pub async fn ui(&self, mime_type: &str, payload: serde_json::Value) -> Result<(), AgentError> {
        let event = UiEvent { mime_type: mime_type.to_owned(), json_payload: payload.to_string() };
        self.emit(Event { ui_event: Some(event), ..Event::default() }).await
    }

    /// Sets the turn's flags.
    pub async fn metadata(&self, flags: TurnMetadata) -> Result<(), AgentError> {
        self.emit(Event { turn_metadata: Some(flags), ..Event::default() }).await
    }

    /// Adds a `payload` chunk to the model's message in history. Streams have no such event.
    pub async fn payload(&self, value: serde_json::Value) -> Result<(), AgentError> {
        let chunk = HistoryPayload { origin: self.origin.clone(), value: Struct::from_json(value) };
        self.write(Entry::Payload(chunk), |_| {}).await
    }

    /// Sends any event that an agent may, with any field set, and with a `uiEvent` or
    /// `turnMetadata` beside its payload. The engine sets its number, id and time.
    pub async fn emit(&self, event: impl Into<Event>) -> Result<(), AgentError> {
        let Event { event, ui_event, turn_metadata, .. } = event.into();
        let event = Event { event, ui_event, turn_metadata, ..Event::default() };
        check(&event).map_err(AgentError::misuse)?;
        let consequence = match &event.event {
            Some(it @ Payload::SessionCheckpoint(_)) => Some(it.clone()),
            Some(it @ Payload::ArtifactChunk(chunk))
                if chunk.state() == artifact_chunk::State::Finalized =>
            {
                Some(it.clone())
            }
            _ => None,
        };
        let (turn, origin) = (self.run.writer.turn, self.origin.clone());
        self.write(Entry::Event(Box::new(Emitted { origin, event })), |draft| {
            follow(draft, consequence, turn)
        })
        .await
    }

    /// Sets the replies that the session offers until its next turn.
    pub fn suggest(
        &self,
        replies: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<(), AgentError> {
        let replies: Vec<String> = replies.into_iter().map(Into::into).collect();
        check_head_text("suggestions", &replies)?;
        if !self.is_replayed() {
            let mut draft = self.run.draft()?;
            draft.edit(move |session| session.head.suggestions.clone_from(&replies));
            draft.send();
        }
        Ok(())
    }

    /// Notes that this turn has touched the app with this name.
    pub fn touch_app(&self, app: impl Into<String>) -> Result<(), AgentError> {
        let (app, mut draft) = (app.into(), self.run.draft()?);
        if self.is_replayed() || draft.touched_apps().contains(&app) {
            return Ok(());
        }
        let all = [draft.touched_apps(), std::slice::from_ref(&app)].concat();
        check_head_text("touched apps", &all)?;
        draft.touched_apps().clone_from(&all);
        draft.edit(move |session| {
            session.edit_live(|live| live.touched_apps.clone_from(&all));
            if !session.head.touched_apps.contains(&app) {
                session.head.touched_apps.push(app.clone());
            }
        });
        draft.send();
        Ok(())
    }
}

/// Adds what an event changes outside the log.
fn follow(draft: &mut Draft<'_>, payload: Option<Payload>, turn: TurnId) {
    match payload {
        Some(Payload::SessionCheckpoint(checkpoint)) => draft.edit(move |session| {
            let (head, intent) = (&mut session.head, &checkpoint.user_intent);
            if head.display_name.is_empty() {
                head.display_name =
                    intent[..intent.floor_char_boundary(MAX_DISPLAY_NAME_BYTES)].into();
            }
            head.checkpoint = Some(checkpoint.clone());
        }),
        Some(Payload::ArtifactChunk(chunk)) => {
            let row = TurnRow { turn: turn.number, ..TurnRow::default() };
            draft.row(RowKey::Artifact(&chunk.artifact_id).with(&row));
        }
        _ => {}
    }
}

fn check_head_text(what: &str, texts: &[String]) -> Result<(), AgentError> {
    match texts.iter().map(|text| text.len() + 1).sum::<usize>() <= MAX_HEAD_TEXT_BYTES {
        true => Ok(()),
        false => Err(AgentError::misuse(format!("its {what} exceed {MAX_HEAD_TEXT_BYTES} bytes"))),
    }
}

/// Refuses an event that no client could be sent.
pub(super) fn check_sendable(event: &Event) -> Result<(), String> {
    let free_form = match &event.event {
        Some(Payload::ToolCall(call)) => call.args.as_ref(),
        Some(Payload::ToolResponse(result)) => result.response.as_ref(),
        _ => None,
    };
    if free_form.is_some_and(|value| !value.is_shallow()) {
        return Err(format!("an event is nested more than {MAX_NESTING} deep"));
    }
    if event.encoded_len() > MAX_EVENT_BYTES {
        return Err(format!("an event is over the limit of {MAX_EVENT_BYTES} bytes"));
    }
    serde_json::to_writer(std::io::sink(), event)
        .map_err(|error| format!("an event is invalid: {error}"))
}

fn check(event: &Event) -> Result<(), String> {
    match &event.event {
        Some(Payload::ResumeSnapshot(_) | Payload::Handoff(_) | Payload::TurnCompleted(_)) => {
            Err("only the engine sends snapshots, handoffs and the end of a turn".into())
        }
        Some(Payload::ConfirmationRequest(_)) => Err("a card is shown with `confirm`".into()),
        Some(Payload::Status(status)) if status.code != 0 => {
            Err("a failure is reported by returning an error".into())
        }
        Some(Payload::SessionCheckpoint(it)) if it.user_intent.len() > MAX_HEAD_TEXT_BYTES => {
            Err(format!("its checkpoint exceeds {MAX_HEAD_TEXT_BYTES} bytes"))
        }
        Some(Payload::ArtifactChunk(it)) if !(1..=MAX_ID_BYTES).contains(&it.artifact_id.len()) => {
            Err(format!("an artifact's id must have 1 to {MAX_ID_BYTES} bytes"))
        }
        _ => check_sendable(event),
    }
}
