//! From a session's history to a prompt.
//!
//! The stream does not hold a reply as the model wrote it, with its fences and signatures, so each
//! is also kept as a private note. These notes are stored: add fields only with defaults.

use crate::provider::{Call, Message, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use turnkeep::proto::AssistantMessage;
use turnkeep::proto::assistant_chunk::Data;
use turnkeep::{Input, Part, PastEffect, PastTurn};

pub const REPLY: &str = "reply";
/// The id and the result of a call that no client was shown, as it was not approved.
pub const UNSHOWN_RESULT: &str = "result";
pub const SUMMARY: &str = "summary";

#[derive(Serialize, Deserialize)]
pub struct ReplyNote {
    /// The turn in which the run began, and the round.
    pub place: (u32, u32),
    /// The bytes of text that clients were sent for it.
    pub shown: usize,
    pub reply: Reply,
}

/// The whole prompt at one place, after it was shortened.
#[derive(Serialize, Deserialize)]
pub struct SummaryNote {
    pub place: (u32, u32),
    pub messages: Vec<Message>,
}

pub fn unknown_outcome(cause: &str) -> Value {
    let advice =
        "It may have happened, or may yet. Do not repeat it without checking or asking the user.";
    json!({"outcome": "UNKNOWN", "message": format!("{cause} {advice}")})
}

pub fn user_message(input: &Input) -> Message {
    let notices = input
        .attachments
        .iter()
        .map(|uri| format!("\n\n[The user attached {uri:?}, which you cannot read.]"));
    Message::User(notices.fold(input.message.clone(), |text, notice| text + &notice))
}

/// Tells the model what was done in the turns that an edit or a second try has removed.
pub fn superseded_notice(effects: &[PastEffect]) -> Option<Message> {
    let line = |effect: &PastEffect| {
        let arguments = &effect.arguments[..effect.arguments.floor_char_boundary(1000)];
        format!(
            "\n- {} {arguments}: {}",
            effect.name,
            if effect.done { "was run" } else { "may have been run" }
        )
    };
    let heading = "[Part of this conversation was withdrawn. These actions from it still stand; do not repeat them unasked.]";
    (!effects.is_empty()).then(|| {
        Message::User(effects.iter().map(line).fold(heading.to_owned(), |all, it| all + &it))
    })
}

/// The messages of `turns`, with exactly one result for each call.
pub fn recall(turns: &[PastTurn]) -> Vec<Message> {
    let mut results = results(turns);
    let mut messages = Vec::new();
    for turn in turns {
        messages.extend(turn.seeds.iter().filter_map(seed));
        messages.extend(turn.superseded.as_ref().and_then(|it| superseded_notice(&it.effects)));
        messages.extend(Some(&turn.input).filter(|input| !input.is_empty()).map(user_message));
        let summary = turn.notes::<SummaryNote>(SUMMARY).last();
        let (summed_up_to, mut shown) = (summary.as_ref().map(|summary| summary.place), 0);
        messages = summary.map_or(messages, |summary| summary.messages);
        for ReplyNote { place, shown: bytes, reply } in turn.notes(REPLY) {
            shown += bytes;
            if Some(place) < summed_up_to || reply.text.is_empty() && reply.calls.is_empty() {
                continue;
            }
            let not_run =
                || json!({"error": "This call was not run, as the turn was stopped first."});
            let result =
                |call: &Call| (call.clone(), results.remove(&call.id).unwrap_or_else(not_run));
            let answered = Vec::from_iter(reply.calls.iter().map(result));
            messages.push(Message::Model(reply));
            messages.extend((!answered.is_empty()).then_some(Message::Results(answered)));
        }
        // What is left was cut off, or was written by another agent.
        messages.extend(
            turn.view.text().get(shown..).filter(|text| !text.is_empty()).map(model_message),
        );
    }
    messages
}

fn results(turns: &[PastTurn]) -> BTreeMap<String, Value> {
    let mut results = BTreeMap::from_iter(turns.iter().flat_map(|turn| turn.notes(UNSHOWN_RESULT)));
    for part in turns.iter().flat_map(|turn| &turn.view.parts) {
        match part {
            Part::ToolCall(call) => results
                .insert(call.id.clone(), unknown_outcome("The turn was stopped during this call.")),
            Part::ToolResponse(result) => results.insert(result.id.clone(), json!(result.response)),
            _ => None,
        };
    }
    results
}

fn model_message(text: &str) -> Message {
    Message::Model(Reply { text: text.to_owned(), ..Reply::default() })
}

fn seed(message: &AssistantMessage) -> Option<Message> {
    let texts = message.chunks.iter().filter_map(|chunk| match &chunk.data {
        Some(Data::Text(text)) => Some(text.as_str()),
        _ => None,
    });
    let input = Input {
        message: texts.collect(),
        attachments: message.attached_gcs_uris.clone(),
        ..Input::default()
    };
    match message.role.as_str() {
        "user" => (!input.is_empty()).then(|| user_message(&input)),
        _ => (!input.message.is_empty()).then(|| model_message(&input.message)),
    }
}
