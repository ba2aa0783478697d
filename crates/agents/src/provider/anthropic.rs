//! Anthropic's Messages API.

use super::chat::{End, Partial, take_text};
use super::{Call, Delta, Dialect, Message, Model, Prompt};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

const VERSION: &str = "2023-06-01";
/// The API requires a bound, and every current model allows this one.
const MAX_TOKENS: u32 = 32_000;

pub struct Anthropic;

impl Dialect for Anthropic {
    fn request(&self, model: &Model, prompt: &Prompt<'_>) -> RequestBuilder {
        let messages = Vec::from_iter(prompt.messages.iter().filter_map(message));
        let mut body = json!({"model": model.name, "stream": true, "max_tokens": MAX_TOKENS, "messages": messages});
        if !prompt.system.is_empty() {
            body["system"] = prompt.system.into();
        }
        if !prompt.tools.is_empty() {
            let tools = prompt.tools.iter();
            body["tools"] = tools.map(|it| json!({"name": it.name, "description": it.description, "input_schema": it.schema})).collect();
        }
        let request =
            model.http.post(format!("{}/messages", model.url)).header("anthropic-version", VERSION);
        model.key.iter().fold(request.json(&body), |request, key| request.header("x-api-key", key))
    }

    /// Blocks stream one after the other, so each delta belongs to the latest of its kind.
    fn read(&self, mut event: Value, partial: &mut Partial, deltas: &mut Vec<Delta>) {
        let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
        let cached = ["cache_creation_input_tokens", "cache_read_input_tokens"]
            .map(|it| usage[it].as_u64().unwrap_or(0));
        let input = usage["input_tokens"].as_u64().map(|fresh| fresh + cached[0] + cached[1]);
        partial.input_tokens = input.max(partial.input_tokens);
        let reply = &mut partial.reply;
        let mut text = |pointer| take_text(event.pointer_mut(pointer));
        match text("/type").unwrap_or_default().as_str() {
            "content_block_start" => match text("/content_block/type").unwrap_or_default().as_str()
            {
                "tool_use" => reply.calls.push(Call {
                    name: text("/content_block/name").unwrap_or_default(),
                    ..Call::default()
                }),
                "thinking" => {
                    reply.signed.push(json!({"type": "thinking", "thinking": "", "signature": ""}))
                }
                "redacted_thinking" => reply.signed.push(
                    json!({"type": "redacted_thinking", "data": text("/content_block/data")}),
                ),
                _ => deltas.extend(text("/content_block/text").map(Delta::Text)),
            },
            "content_block_delta" => {
                deltas.extend(text("/delta/text").map(Delta::Text));
                if let (Some(call), Some(piece)) =
                    (reply.calls.last_mut(), text("/delta/partial_json"))
                {
                    call.arguments.push_str(&piece);
                }
                let (thought, signature) = (text("/delta/thinking"), text("/delta/signature"));
                for (field, piece) in [("thinking", &thought), ("signature", &signature)] {
                    if let (Some(Value::String(whole)), Some(piece)) =
                        (reply.signed.last_mut().and_then(|it| it.get_mut(field)), piece)
                    {
                        whole.push_str(piece);
                    }
                }
                deltas.extend(thought.map(Delta::Thought));
            }
            "message_delta" => {
                if let Some(reason) = text("/delta/stop_reason") {
                    reply.truncated =
                        ["max_tokens", "model_context_window_exceeded"].contains(&reason.as_str());
                    partial.end = Some(match reason.as_str() {
                        "schema_enforcement_failed" | "pause_turn" => End::Botched,
                        "refusal" => End::Refused(reason),
                        _ => End::Whole,
                    });
                }
                // The count at the start of a message is not yet its cost.
                partial.output_tokens = event["usage"]["output_tokens"].as_u64();
            }
            "message_stop" => _ = partial.end.get_or_insert(End::Whole),
            _ => {}
        }
    }
}

/// The API refuses blank text, and a message with no content.
fn message(message: &Message) -> Option<Value> {
    let text =
        |text: &str| (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    let (role, content): (_, Vec<Value>) = match message {
        Message::User(said) => ("user", text(said).into_iter().collect()),
        Message::Model(reply) => {
            let call = |it: &Call| json!({"type": "tool_use", "id": it.id, "name": it.name, "input": it.arguments_or_empty()});
            let signed = reply.signed.iter().filter(|block| block.get("type").is_some()).cloned();
            (
                "assistant",
                signed.chain(text(&reply.text)).chain(reply.calls.iter().map(call)).collect(),
            )
        }
        Message::Results(results) => {
            let result = |(call, result): &(Call, Value)| {
                let is_error = result.get("error").is_some();
                json!({"type": "tool_result", "tool_use_id": call.id, "content": result.to_string(), "is_error": is_error})
            };
            ("user", results.iter().map(result).collect())
        }
    };
    (!content.is_empty()).then(|| json!({"role": role, "content": content}))
}
