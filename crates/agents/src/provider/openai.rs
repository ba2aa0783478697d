//! OpenAI's chat completions, and the liberties that compatible servers take with them.

use super::chat::{End, Partial, take_text};
use super::{Call, Delta, Dialect, Message, Model, Prompt};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

pub struct OpenAi;

impl Dialect for OpenAi {
    fn request(&self, model: &Model, prompt: &Prompt<'_>) -> RequestBuilder {
        let system = Some(prompt.system).filter(|text| !text.is_empty());
        let system = system.map(|text| json!({"role": "system", "content": text}));
        let mut body = json!({
            "model": model.name,
            "stream": true,
            "stream_options": {"include_usage": true},
            "messages": Vec::from_iter(system.into_iter().chain(prompt.messages.iter().flat_map(message))),
        });
        if !prompt.tools.is_empty() {
            let tools = prompt.tools.iter().map(|tool| {
                let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
                json!({"type": "function", "function": function})
            });
            body["tools"] = tools.collect();
        }
        let request = model.http.post(format!("{}/chat/completions", model.url)).json(&body);
        match &model.key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    fn read(&self, mut event: Value, partial: &mut Partial, deltas: &mut Vec<Delta>) {
        partial.input_tokens = event["usage"]["prompt_tokens"].as_u64().or(partial.input_tokens);
        partial.output_tokens =
            event["usage"]["completion_tokens"].as_u64().or(partial.output_tokens);
        let Some(choice) = event.get_mut("choices").and_then(|all| all.get_mut(0)) else { return };
        if let Some(reason) = take_text(choice.get_mut("finish_reason")) {
            partial.reply.truncated = reason == "length";
            partial.end = Some(match reason.as_str() {
                "error" => End::Botched,
                "content_filter" => End::Refused(reason),
                _ => End::Whole,
            });
        }
        let Some(delta) = choice.get_mut("delta") else { return };
        let mut field = |name| take_text(delta.get_mut(name));
        deltas
            .extend(field("reasoning_content").or_else(|| field("reasoning")).map(Delta::Thought));
        deltas.extend(field("content").or_else(|| field("refusal")).map(Delta::Text));
        for piece in delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten()
        {
            read_call(piece, partial);
        }
    }
}

fn message(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": text})],
        Message::Model(reply) => {
            let mut message = json!({"role": "assistant", "content": reply.text});
            if !reply.calls.is_empty() {
                message["tool_calls"] = reply.calls.iter().map(call).collect();
            }
            vec![message]
        }
        Message::Results(results) => {
            let result = |(call, result): &(Call, Value)| json!({"role": "tool", "tool_call_id": call.id, "content": result.to_string()});
            results.iter().map(result).collect()
        }
    }
}

fn call(call: &Call) -> Value {
    let function = json!({"name": call.name, "arguments": call.arguments_or_empty().to_string()});
    let mut value = json!({"id": call.id, "type": "function", "function": function});
    if let Some(signature) = call.signature.as_ref().filter(|it| it.is_object()) {
        value["extra_content"] = signature.clone();
    }
    value
}

/// Neither `index` nor `id` can be relied on: either may be absent, empty or the same for all calls.
fn read_call(piece: &mut Value, partial: &mut Partial) {
    let (index, id) = (piece["index"].as_u64(), take_text(piece.get_mut("id")));
    let name = take_text(piece.pointer_mut("/function/name"));
    let arguments = match piece.pointer_mut("/function/arguments").map(Value::take) {
        Some(Value::String(text)) => text,
        None | Some(Value::Null) => String::new(),
        Some(whole) => whole.to_string(),
    };
    let calls = &mut partial.reply.calls;
    let at_index = |n: &usize| index.is_none() || partial.call_indexes[*n] == index;
    let with_id =
        |n: &usize| id.as_ref().is_none_or(|id| calls[*n].id.is_empty() || *id == calls[*n].id);
    let latest = || (0..calls.len()).rev().filter(at_index);
    // A piece that names no tool goes on with some call, even under a new id.
    let open = latest().find(with_id).or_else(|| latest().next().filter(|_| name.is_none()));
    let starts_another = |call: &Call| match &name {
        Some(name) if !call.name.is_empty() => {
            let is_whole = call.arguments.trim_end().ends_with('}')
                && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
            let repeats_header =
                id.is_some() && arguments.is_empty() && index.is_some_and(|it| it > 0);
            *name != call.name || is_whole && !repeats_header
        }
        _ => false,
    };
    let n = open.filter(|n| !starts_another(&calls[*n])).unwrap_or_else(|| {
        calls.push(Call::default());
        partial.call_indexes.push(index);
        calls.len() - 1
    });
    let call = &mut calls[n];
    call.arguments.push_str(&arguments);
    call.name = name.unwrap_or_else(|| std::mem::take(&mut call.name));
    call.id = id.unwrap_or_else(|| std::mem::take(&mut call.id));
    call.signature = piece.get_mut("extra_content").map(Value::take).or(call.signature.take());
}
