//! Taking the new input, and nothing else, from what `useChat` posts.

use crate::error::ApiError;
use serde::Deserialize;
use serde_json::value::RawValue;
use turnkeep::{Chat, ChatRequest};

pub enum Posted {
    Message(Box<Chat>),
    /// Each card's id, and whether it is approved.
    Approvals(Vec<(String, bool)>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    id: String,
    /// Only the last is parsed.
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    #[serde(default)]
    trigger: String,
    /// The message that is edited.
    message_id: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    role: String,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    r#type: String,
    text: Option<String>,
    url: Option<String>,
    state: Option<String>,
    approval: Option<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    approved: Option<bool>,
}

/// The session's name, and what is new.
pub fn read(body: &[u8]) -> Result<(String, Posted), ApiError> {
    let unreadable =
        |error| ApiError::invalid(format!("the body is not what useChat sends: {error}"));
    let body: Body = serde_json::from_slice(body).map_err(unreadable)?;
    let last = body.messages.last().ok_or_else(|| ApiError::invalid("there is no message"))?.get();
    crate::body::check_values(last.as_bytes())?;
    let (name, message) =
        (super::session(&body.id), serde_json::from_str::<Message>(last).map_err(unreadable)?);
    if message.role != "user" {
        let responded = message
            .parts
            .into_iter()
            .filter(|part| part.state.as_deref() == Some("approval-responded"));
        let approvals =
            responded.filter_map(|part| part.approval).filter_map(|it| Some((it.id, it.approved?)));
        return Ok((name, Posted::Approvals(approvals.collect())));
    }
    let of_type = |kind| message.parts.iter().filter(move |part| part.r#type == kind);
    let text = Vec::from_iter(of_type("text").filter_map(|part| part.text.as_deref())).join("\n\n");
    let attached_gcs_uris = Vec::from_iter(of_type("file").filter_map(|part| part.url.clone()));
    if attached_gcs_uris.iter().any(|url| url.starts_with("data:")) {
        return Err(ApiError::invalid(
            "upload a file and attach its URL; a data: URL is not taken",
        ));
    }
    let replaces =
        body.trigger == "regenerate-message" || body.message_id.as_ref() == Some(&message.id);
    if replaces && message.id.starts_with("seed-") {
        return Err(ApiError::invalid("a message that the session began with cannot be replaced"));
    }
    let chat = Chat {
        idempotency_key: (!replaces).then(|| format!("message {}", message.id)),
        message_id: Some(message.id),
        replaces,
        ..ChatRequest { attached_gcs_uris, ..ChatRequest::message(&name, text) }.into()
    };
    Ok((name, Posted::Message(Box::new(chat))))
}
