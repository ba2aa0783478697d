//! Shortening a conversation that no longer fits the model.

use super::context::{SUMMARY, SummaryNote};
use super::{ModelAgent, is_too_long};
use crate::provider::{Message, Prompt};
use turnkeep::{AgentError, Turn};

const INSTRUCTION: &str = "You condense a conversation for the assistant that goes on with it. Keep the user's \
    goals, facts, decisions, open questions, and every action that was taken or may have been. Be brief.";
const HEADING: &str = "[A summary of the conversation so far]\n";
/// A model that cannot take this much cannot be helped.
const SMALLEST_PIECE: usize = 256;

impl ModelAgent {
    /// Replaces the older messages with a summary, and keeps the result for later turns. `None` if
    /// that cannot make the conversation shorter.
    pub(super) async fn shorten(
        &self,
        turn: &mut Turn,
        mut messages: Vec<Message>,
        place: (u32, u32),
    ) -> Result<Option<Vec<Message>>, AgentError> {
        let texts = Vec::from_iter(messages.iter().map(transcribe));
        let cut = first_to_keep(&messages, &texts);
        let older = texts[..cut].concat();
        if cut == 0 || cut == 1 && older.contains(HEADING) {
            return Ok(None);
        }
        turn.progress("Summarising the conversation so far.").await?;

        // What did not fit must be read in pieces, each with the summary of those before it.
        let (mut summary, mut rest, mut size) =
            (String::new(), older.as_str(), older.len() / 2 + SMALLEST_PIECE);
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(size));
            let request = [Message::User(format!(
                "The summary so far:\n{summary}\n\nWhat followed:\n{piece}\n\nWrite the new summary."
            ))];
            let prompt = &Prompt { system: INSTRUCTION, messages: &request, tools: &[] };
            match turn
                .step(
                    "summarise",
                    |out| async move { Ok(self.ask(prompt, &out, None).await?.text) },
                )
                .await
            {
                Ok(text) => (summary, rest) = (text, after),
                Err(error) if is_too_long(&error) && piece.len() > SMALLEST_PIECE => {
                    size = piece.len() / 2
                }
                Err(error) => return Err(error),
            }
        }
        messages.splice(..cut, [Message::User(format!("{HEADING}{summary}"))]);
        let note = SummaryNote { place, messages };
        turn.note(SUMMARY, &note).await?;
        Ok(Some(note.messages))
    }
}

/// The latest quarter is kept word for word, and at least the last message. Results stay with
/// their calls.
fn first_to_keep(messages: &[Message], texts: &[String]) -> usize {
    let (room, mut kept, mut first) = (texts.iter().map(String::len).sum::<usize>() / 4, 0, None);
    for (index, (message, text)) in messages.iter().zip(texts).enumerate().rev() {
        kept += text.len();
        if kept > room && first.is_some() {
            break;
        }
        if !matches!(message, Message::Results(_)) {
            first = Some(index);
        }
    }
    first.unwrap_or(0)
}

fn transcribe(message: &Message) -> String {
    match message {
        Message::User(text) => format!("User: {text}\n"),
        Message::Model(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| format!("Assistant calls {} with {}\n", call.name, call.arguments));
            calls.fold(format!("Assistant: {}\n", reply.text), |all, call| all + &call)
        }
        Message::Results(results) => results
            .iter()
            .map(|(call, result)| format!("{} returns {result}\n", call.name))
            .collect(),
    }
}
