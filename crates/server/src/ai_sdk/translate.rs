//! From turns to the SDK's chunks.
//!
//! One assistant message spans a turn and those that answer its cards. Each turn is one of the SDK's
//! steps, so `reset-step` takes back exactly what a snapshot replaces.

use super::history::verdicts;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use turnkeep::proto::artifact_chunk::State;
use turnkeep::proto::{Status, ToolCall};
use turnkeep::{Artifact, Code, Event, Part, PastTurn, Payload, TurnId, View};

#[derive(Default)]
pub struct Translator {
    chunks: Vec<Value>,
    started: bool,
    /// The kind of the text part that is open.
    open: Option<&'static str>,
    /// The tool of each card so far.
    cards: BTreeMap<String, String>,
    /// The cards that this turn's request settled, and whether it approved them.
    verdicts: Vec<(String, bool)>,
    /// The approved cards whose calls have not come yet.
    awaited: Vec<String>,
    /// The SDK's id for each call. A gated call goes on in its card's part.
    calls: BTreeMap<String, String>,
    turn_has_events: bool,
}

impl Translator {
    pub fn take_chunks(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.chunks)
    }

    pub fn begin_turn(&mut self, turn: TurnId, verdicts: Vec<(String, bool)>) {
        if !std::mem::replace(&mut self.started, true) {
            self.push(json!({"type": "start", "messageId": turn.to_string()}));
        }
        self.push(json!({"type": "start-step"}));
        (self.verdicts, self.turn_has_events) = (verdicts, false);
        self.settle_cards();
    }

    fn settle_cards(&mut self) {
        self.awaited.clear();
        for (card, approved) in self.verdicts.clone() {
            match (self.cards.contains_key(&card), approved) {
                (true, true) => self.awaited.push(card),
                (true, false) => {
                    self.push(json!({"type": "tool-output-denied", "toolCallId": card}))
                }
                (false, _) => {}
            }
        }
    }

    pub fn past_turn(&mut self, turn: PastTurn) {
        self.begin_turn(turn.id, verdicts(&turn));
        let ended = turn.view.end.is_some();
        self.view(turn.view);
        if ended {
            self.end_turn();
        }
    }

    /// Returns why the stream must end in an error, if it must.
    pub fn event(&mut self, event: Event) -> Option<String> {
        let is_first = !std::mem::replace(&mut self.turn_has_events, true);
        match &event.event {
            Some(Payload::Handoff(_)) => {
                return Some("The server is restarting. Resume the stream.".into());
            }
            Some(Payload::Status(why)) if why.code != 0 && event.sequence_number == 0 => {
                return Some(why.message.clone());
            }
            Some(Payload::TurnCompleted(_)) => self.end_turn(),
            // Version 7 takes the step back. Version 6 does not know this chunk, and fails, as it must.
            Some(Payload::ResumeSnapshot(_)) if !is_first => {
                self.push(json!({"type": "reset-step"}));
                self.settle_cards();
            }
            _ => {}
        }
        self.view(View::from_iter([event]))
    }

    fn view(&mut self, view: View) -> Option<String> {
        view.parts.into_iter().for_each(|part| self.part(part));
        self.chunks.extend(
            view.progress.map(
                |message| json!({"type": "data-progress", "data": message, "transient": true}),
            ),
        );
        let Status { code, message, .. } = view.failure?;
        let failure = json!({"status": Code::from_number(code).name(), "message": message});
        self.push(json!({"type": "message-metadata", "messageMetadata": {"failure": failure}}));
        Some(message)
    }

    fn part(&mut self, part: Part) {
        match part {
            Part::Text(text) => self.delta("text", text),
            Part::Thought(text) => self.delta("reasoning", text),
            Part::ToolCall(call) => self.call(call),
            Part::ToolResponse(result) => {
                let Some(id) = self.calls.get(&result.id).cloned() else { return };
                self.output(&id, json!(result.response));
            }
            Part::Card(card) => {
                let id = card.confirmation_id;
                self.input(
                    &id,
                    &card.tool,
                    json!({"context": card.context, "questions": card.questions}),
                );
                self.push(
                    json!({"type": "tool-approval-request", "approvalId": id, "toolCallId": id}),
                );
                self.cards.insert(id, card.tool);
            }
            Part::Artifact(Artifact {
                state: State::Delta | State::Closed, display_name, ..
            }) if display_name.is_empty() => {}
            Part::Artifact(it) => {
                let data = json!({"name": it.display_name, "mimeType": it.mime_type, "uri": it.uri, "state": it.state});
                self.push(json!({"type": "data-artifact", "id": it.id, "data": data}));
            }
            Part::Options(options) => self.push(json!({"type": "data-options", "data": options})),
            Part::Ui(event) => self.push(json!({"type": "data-ui", "data": event})),
            Part::Payload(_) => {}
        }
    }

    fn call(&mut self, call: ToolCall) {
        let card = self.awaited.iter().position(|card| self.cards[card] == call.tool());
        // A second input for a card's part would make the SDK add another, as the step is a new one.
        let id = card.map(|index| self.awaited.remove(index)).unwrap_or_else(|| {
            self.input(&call.id, call.tool(), json!(call.args));
            call.id.clone()
        });
        self.calls.insert(call.id, id);
    }

    /// The tools run here, so the client must neither run them nor wait to send their results.
    fn input(&mut self, id: &str, tool: &str, input: Value) {
        self.push(json!({"type": "tool-input-available", "toolCallId": id, "toolName": tool, "input": input, "providerExecuted": true}));
    }

    fn output(&mut self, id: &str, output: Value) {
        self.push(match output["error"].as_str() {
            Some(error) => json!({"type": "tool-output-error", "toolCallId": id, "errorText": error, "providerExecuted": true}),
            None => json!({"type": "tool-output-available", "toolCallId": id, "output": output, "providerExecuted": true}),
        });
    }

    fn end_turn(&mut self) {
        for card in std::mem::take(&mut self.awaited) {
            self.output(&card, json!({"approved": true}));
        }
        self.push(json!({"type": "finish-step"}));
    }

    fn delta(&mut self, kind: &'static str, text: String) {
        if self.open != Some(kind) {
            self.push(json!({"type": format!("{kind}-start"), "id": "0"}));
            self.open = Some(kind);
        }
        let mut chunk = json!({"type": format!("{kind}-delta"), "id": "0"});
        chunk["delta"] = text.into();
        self.chunks.push(chunk);
    }

    /// Adds a chunk that is no part of the open text, and so ends it.
    pub fn push(&mut self, chunk: Value) {
        self.chunks
            .extend(self.open.take().map(|kind| json!({"type": format!("{kind}-end"), "id": "0"})));
        self.chunks.push(chunk);
    }
}
