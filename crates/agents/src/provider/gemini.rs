//! Google's Gemini API.

use super::chat::{End, Partial, take_text};
use super::{Call, Delta, Dialect, Message, Model, Prompt};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

pub struct Gemini;

impl Dialect for Gemini {
    fn request(&self, model: &Model, prompt: &Prompt<'_>) -> RequestBuilder {
        let mut body = json!({
            "contents": Vec::from_iter(prompt.messages.iter().map(content)),
            "generationConfig": {"thinkingConfig": {"includeThoughts": true}},
        });
        if !prompt.system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": prompt.system}]});
        }
        if !prompt.tools.is_empty() {
            let tools = prompt.tools.iter();
            let tools = tools.map(|it| json!({"name": it.name, "description": it.description, "parametersJsonSchema": it.schema}));
            body["tools"] = json!([{"functionDeclarations": Vec::from_iter(tools)}]);
        }
        let request = model
            .http
            .post(format!("{}/models/{}:streamGenerateContent?alt=sse", model.url, model.name));
        model
            .key
            .iter()
            .fold(request.json(&body), |request, key| request.header("x-goog-api-key", key))
    }

    fn read(&self, mut event: Value, partial: &mut Partial, deltas: &mut Vec<Delta>) {
        let count = |name| event["usageMetadata"][name].as_u64();
        partial.input_tokens = count("promptTokenCount").or(partial.input_tokens);
        let output =
            [count("candidatesTokenCount"), count("thoughtsTokenCount")].into_iter().flatten();
        partial.output_tokens = output.reduce(|a, b| a + b).or(partial.output_tokens);

        let parts = event.pointer_mut("/candidates/0/content/parts").and_then(Value::as_array_mut);
        for part in parts.into_iter().flatten() {
            let signature = take_text(part.get_mut("thoughtSignature"));
            if let Some(name) = take_text(part.pointer_mut("/functionCall/name")) {
                let arguments =
                    part["functionCall"].get("args").map(Value::to_string).unwrap_or_default();
                partial.reply.calls.push(Call {
                    name,
                    arguments,
                    signature: signature.map(Value::from),
                    provider_id: take_text(part.pointer_mut("/functionCall/id")),
                    ..Call::default()
                });
                continue;
            }
            partial.reply.signed.extend(signature.map(Value::from));
            let kind = if part["thought"] == true { Delta::Thought } else { Delta::Text };
            deltas.extend(take_text(part.get_mut("text")).map(kind));
        }

        let blocked = take_text(event.pointer_mut("/promptFeedback/blockReason"));
        let reason = blocked.or_else(|| take_text(event.pointer_mut("/candidates/0/finishReason")));
        let Some(reason) = reason.filter(|it| it != "FINISH_REASON_UNSPECIFIED") else { return };
        partial.reply.truncated = ["MAX_TOKENS", "CONTINUATION"].contains(&reason.as_str());
        partial.end = Some(match reason.as_str() {
            "STOP" | "MAX_TOKENS" | "CONTINUATION" => End::Whole,
            "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" => {
                End::Botched
            }
            _ => End::Refused(reason),
        });
    }
}

fn content(message: &Message) -> Value {
    let signed = |mut part: Value, signature: Option<&Value>| {
        if let Some(signature) = signature.filter(|it| it.is_string()) {
            part["thoughtSignature"] = signature.clone();
        }
        part
    };
    let about = |call: &Call, field: &str, value: Value| {
        let mut part = json!({"name": call.name, field: value});
        if let Some(id) = &call.provider_id {
            part["id"] = id.as_str().into();
        }
        part
    };
    let (role, parts): (_, Vec<Value>) = match message {
        Message::User(text) => ("user", vec![json!({"text": text})]),
        Message::Model(reply) => {
            let text = (!reply.text.is_empty())
                .then(|| signed(json!({"text": reply.text}), reply.signed.last()));
            let call = |it: &Call| {
                signed(
                    json!({"functionCall": about(it, "args", it.arguments_or_empty())}),
                    it.signature.as_ref(),
                )
            };
            ("model", text.into_iter().chain(reply.calls.iter().map(call)).collect())
        }
        Message::Results(results) => {
            let result = |(call, result): &(Call, Value)| json!({"functionResponse": about(call, "response", result.clone())});
            ("user", results.iter().map(result).collect())
        }
    };
    json!({"role": role, "parts": parts})
}
