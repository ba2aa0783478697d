//! From turns to a session's `messages` and `artifacts`.

use crate::{Artifact, Part, PastTurn};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use turnkeep_log::Time;
use turnkeep_log::record::{PastEffect, Verdict};
use turnkeep_proto::artifact_chunk::State;
use turnkeep_proto::assistant_chunk::Data;
use turnkeep_proto::*;

/// A session's history in the API's terms.
#[derive(Clone, Debug, Default)]
pub struct Transcript {
    /// For each turn the user's message, if there was one, and the model's.
    pub messages: Vec<AssistantMessage>,
    /// The finalized artifacts.
    pub artifacts: Vec<AssistantSessionArtifact>,
}

/// What has become of a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CardState {
    /// It waits for an answer.
    Pending,
    /// The user approved it.
    Approved,
    /// The user declined it.
    Declined,
    /// The user answered it with text.
    Answered,
    /// Nobody answered in time.
    Expired,
    /// Other input or a stop made it void.
    Cancelled,
}

/// The state at `now` of each card in `turns`, by id.
pub fn card_states(turns: &[PastTurn], now: Time) -> BTreeMap<String, CardState> {
    let (mut states, mut verdicts, mut run_is_over) = (BTreeMap::new(), BTreeMap::new(), false);
    let now = Timestamp::from(now);
    for turn in turns.iter().rev() {
        run_is_over |= turn.view.end.is_some() && !turn.paused;
        for card in turn.view.cards() {
            let expired = |at: Timestamp| (at.seconds, at.nanos) <= (now.seconds, now.nanos);
            let state = match verdicts.get(&card.confirmation_id) {
                Some(Verdict::Approved) => CardState::Approved,
                Some(Verdict::Declined) => CardState::Declined,
                Some(Verdict::Answered) => CardState::Answered,
                Some(Verdict::Expired) => CardState::Expired,
                Some(Verdict::Cancelled | Verdict::Reported) => CardState::Cancelled,
                None if run_is_over => CardState::Cancelled,
                None if card.expire_time.is_some_and(expired) => CardState::Expired,
                None => CardState::Pending,
            };
            states.insert(card.confirmation_id.clone(), state);
        }
        run_is_over |= turn.superseded.is_some();
        verdicts.extend(turn.settled.iter().map(|settled| (&settled.id, settled.verdict())));
    }
    states
}

/// Renders `turns` as they stand at `now`.
pub fn transcript(turns: Vec<PastTurn>, now: Time) -> Transcript {
    let cards = card_states(&turns, now);
    let mut all = Transcript::default();
    for turn in turns {
        if turn.id.number == 0 {
            all.messages.extend(turn.seeds);
            continue;
        }
        let message = |role: &str, chunks, attached_gcs_uris| AssistantMessage {
            role: role.to_owned(),
            chunks,
            event_time: Some(turn.opened.into()),
            attached_gcs_uris,
        };
        if !turn.input.is_empty() {
            let text = Some(turn.input.message).filter(|text| !text.is_empty());
            let chunks = Vec::from_iter(text.map(|text| chunk(Data::Text(text), turn.opened)));
            all.messages.push(message("user", chunks, turn.input.attachments));
        }
        let mut chunks = Vec::new();
        for (part, time) in turn.view.parts.into_iter().zip(turn.part_times) {
            if let Part::Artifact(artifact @ Artifact { state: State::Finalized, .. }) = &part {
                all.artifacts.push(listing(artifact, time, all.messages.len()));
            }
            chunks.push(chunk(render(part, &cards), time));
        }
        let unknown = turn.effects.iter().filter(|it| !it.done).map(|it| effect(it, false));
        let superseded =
            turn.superseded.iter().flat_map(|it| &it.effects).map(|it| effect(it, true));
        let abandoned = |why: Status| {
            let status = Code::from_number(why.code).name();
            typed(
                "abandoned",
                "",
                json!({"code": why.code, "status": status, "message": why.message}),
            )
        };
        let ending = superseded.chain(unknown).chain(turn.view.failure.map(abandoned));
        chunks.extend(ending.map(|data| chunk(data, turn.last_progress)));
        all.messages.push(message("model", chunks, Vec::new()));
    }
    all
}

fn effect(effect: &PastEffect, superseded: bool) -> Data {
    let outcome = if effect.done { "DONE" } else { "UNKNOWN" };
    typed("effect", &effect.name, json!({"outcome": outcome, "superseded": superseded}))
}

fn chunk(data: Data, time: Time) -> AssistantChunk {
    AssistantChunk { data: Some(data), create_time: Some(time.into()) }
}

fn render(part: Part, cards: &BTreeMap<String, CardState>) -> Data {
    match part {
        Part::Text(text) => Data::Text(text),
        Part::Thought(text) => Data::Thought(text),
        Part::Payload(value) => Data::Payload(value),
        Part::ToolCall(call) => typed("toolCall", &call.display_name, json!(call)),
        Part::ToolResponse(result) => typed("toolResponse", &result.display_name, json!(result)),
        Part::Options(options) => typed("optionQuestions", "", json!(options)),
        Part::Ui(event) => typed("uiEvent", "", json!(event)),
        Part::Card(card) => {
            let mut value = json!(card);
            value["state"] = json!(cards.get(&card.confirmation_id));
            typed("confirmationRequest", &card.tool, value)
        }
        Part::Artifact(artifact) => {
            // A finalized document is downloaded. Any other would be lost without its text here.
            let stored = artifact.state == State::Finalized;
            let whole = ArtifactChunk {
                artifact_id: artifact.id,
                display_name: artifact.display_name,
                mime_type: artifact.mime_type,
                content_delta: if stored { String::new() } else { artifact.content },
                gcs_uri: artifact.uri,
                state: artifact.state.into(),
                target_app: artifact.target_app,
            };
            typed("artifact", &whole.display_name, json!(whole))
        }
    }
}

fn typed(kind: &str, display_name: &str, value: serde_json::Value) -> Data {
    Data::TypedPayload(TypedPayload {
        display_name: display_name.to_owned(),
        r#type: kind.to_owned(),
        value: Some(Struct::from_json(value)),
        metadata: None,
    })
}

fn listing(artifact: &Artifact, time: Time, message: usize) -> AssistantSessionArtifact {
    AssistantSessionArtifact {
        id: artifact.id.clone(),
        display_name: artifact.display_name.clone(),
        gcs_uri: artifact.uri.clone(),
        mime_type: artifact.mime_type.clone(),
        create_time: Some(time.into()),
        turn_index: message as i32,
    }
}
