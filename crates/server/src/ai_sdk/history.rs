//! A session as the SDK's messages: the same chunks as a stream has, folded as its client folds them.

use super::translate::Translator;
use serde_json::{Value, json};
use turnkeep::proto::AssistantMessage;
use turnkeep::proto::assistant_chunk::Data;
use turnkeep::{CardState, Clock, PastTurn, SystemHost, card_states};

pub fn begins_message(turn: &PastTurn) -> bool {
    !turn.input.is_empty()
}

/// The cards that the turn's request settled, and whether it approved them.
pub fn verdicts(turn: &PastTurn) -> Vec<(String, bool)> {
    turn.settled.iter().map(|settled| (settled.id.clone(), settled.is_approval())).collect()
}

pub fn messages(turns: Vec<PastTurn>) -> Vec<Value> {
    let (mut messages, mut translator) = (Vec::new(), Translator::default());
    let states = card_states(&turns, SystemHost::current().now());
    for turn in turns {
        messages.extend(turn.seeds.iter().enumerate().map(seed));
        if begins_message(&turn) {
            translator = Translator::default();
            let id = Some(turn.message_id.clone())
                .filter(|id| !id.is_empty())
                .unwrap_or_else(|| format!("{}-user", turn.id));
            let files = turn.input.attachments.iter().map(
                |url| json!({"type": "file", "url": url, "mediaType": "application/octet-stream"}),
            );
            let parts =
                Vec::from_iter(files.chain([json!({"type": "text", "text": turn.input.message})]));
            messages.push(json!({"id": id, "role": "user", "parts": parts}));
        }
        if turn.id.number > 0 {
            translator.past_turn(turn);
            translator.take_chunks().into_iter().for_each(|chunk| fold(&mut messages, chunk));
        }
    }
    // A card may have been settled by a later message, a stop or time, which no chunk of its own tells.
    let parts = messages.iter_mut().filter_map(|message| message["parts"].as_array_mut()).flatten();
    for part in parts.filter(|part| part.get("approval").is_some()) {
        match part["toolCallId"].as_str().and_then(|id| states.get(id)) {
            Some(CardState::Pending) | None => {}
            Some(CardState::Approved) => {
                part["approval"]["approved"] = true.into();
                if part["state"] == "approval-requested" {
                    part["state"] = "approval-responded".into();
                }
            }
            Some(_) => {
                (part["approval"]["approved"], part["state"]) =
                    (false.into(), "output-denied".into())
            }
        }
    }
    messages
}

fn seed((index, message): (usize, &AssistantMessage)) -> Value {
    let texts = message.chunks.iter().filter_map(|chunk| match &chunk.data {
        Some(Data::Text(text)) => Some(json!({"type": "text", "text": text})),
        _ => None,
    });
    let role = if message.role == "user" { "user" } else { "assistant" };
    json!({"id": format!("seed-{index}"), "role": role, "parts": Vec::from_iter(texts)})
}

fn fold(messages: &mut Vec<Value>, mut chunk: Value) {
    let kind = chunk["type"].as_str().unwrap_or_default().to_owned();
    if kind == "start" {
        return messages.push(json!({"id": chunk["messageId"], "role": "assistant", "parts": []}));
    }
    let Some(message) = messages.last_mut() else { return };
    if kind == "message-metadata" {
        return message["metadata"] = chunk["messageMetadata"].take();
    }
    let Some(parts) = message["parts"].as_array_mut() else { return };
    let changes = match kind.as_str() {
        "start-step" => return parts.push(json!({"type": "step-start"})),
        "text-delta" | "reasoning-delta" => {
            return parts.push(json!({"type": kind.trim_end_matches("-delta"), "text": chunk["delta"].take(), "state": "done"}));
        }
        "data-artifact" | "data-options" | "data-ui" => return parts.push(chunk),
        "tool-input-available" => {
            let tool = format!("tool-{}", chunk["toolName"].as_str().unwrap_or_default());
            json!({"type": tool, "state": "input-available", "input": chunk["input"].take(), "providerExecuted": true})
        }
        "tool-approval-request" => {
            json!({"state": "approval-requested", "approval": {"id": chunk["approvalId"]}})
        }
        "tool-output-available" => {
            json!({"state": "output-available", "output": chunk["output"].take()})
        }
        "tool-output-error" => json!({"state": "output-error", "errorText": chunk["errorText"]}),
        _ => return,
    };
    let index = parts
        .iter()
        .rposition(|part| part["toolCallId"] == chunk["toolCallId"])
        .unwrap_or_else(|| {
            parts.push(json!({"toolCallId": chunk["toolCallId"]}));
            parts.len() - 1
        });
    if let (Some(part), Value::Object(changes)) = (parts[index].as_object_mut(), changes) {
        part.extend(changes);
    }
}
