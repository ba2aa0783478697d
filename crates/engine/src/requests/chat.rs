//! Checking a chat request, and telling a submit from an attach.

use crate::node::Node;
use crate::proto::assistant_confirmation_response::Response;
use crate::proto::{Capabilities, ChatRequest};
use crate::{Caller, Error, Input, SessionName, TurnStream};
use prost::Message;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use turnkeep_log::record::Verdict;

const MAX_REQUEST_BYTES: usize = 8 << 20;
const MAX_ATTACHMENTS: usize = 100;
const MAX_URI_BYTES: usize = 4096;
const MAX_ID_BYTES: usize = 512;

/// A request with what transports carry beside it, in headers.
#[derive(Clone, Debug, Default)]
pub struct Chat {
    /// The request.
    pub request: ChatRequest,
    /// A request that is repeated with the same key attaches to the turn that the first one opened.
    pub idempotency_key: Option<String>,
    /// The turn to attach to, in place of the latest.
    pub turn_id: Option<String>,
    /// The client's own id for this message.
    pub message_id: Option<String>,
    /// This message takes the place of the one with the same id, as an edit or a second try. That
    /// one's turn and all later ones leave history and the prompt; their effects stay on record.
    pub replaces: bool,
}

impl From<ChatRequest> for Chat {
    fn from(request: ChatRequest) -> Self {
        Self { request, ..Self::default() }
    }
}

/// A checked request with new input.
pub struct Submission {
    pub caller: Caller,
    pub name: SessionName,
    pub capabilities: Capabilities,
    /// Its message begins with the text of an answer.
    pub input: Input,
    /// It has a message or attachments of its own, which cancel whatever else is pending.
    pub supersedes: bool,
    pub answer: Option<(String, Verdict)>,
    pub operation: Option<String>,
    /// The idempotency key, and the digest of the request.
    pub key: Option<(String, Vec<u8>)>,
    pub message_id: Option<String>,
    pub replaces: bool,
}

impl Node {
    pub async fn chat(self: &Arc<Self>, caller: &Caller, chat: Chat) -> Result<TurnStream, Error> {
        check_sizes(&chat)?;
        let Chat { request, idempotency_key, turn_id, message_id, replaces } = chat;
        let name = SessionName::parse(&request.name)?;
        let capabilities = Capabilities::declared(&request.client_capabilities);
        let supersedes = !request.message.is_empty() || !request.attached_gcs_uris.is_empty();
        let has_input = supersedes
            || request.confirmation_response.is_some()
            || request.operation_completed_event.is_some();
        match (has_input, request.attach_only || request.resume_from_sequence_number.is_some()) {
            (false, true) if request.resume_from_sequence_number.is_some_and(i64::is_negative) => {
                Err(Error::invalid("resumeFromSequenceNumber must not be negative"))
            }
            (false, true) => self.attach(caller, &name, turn_id.as_deref(), capabilities).await,
            (false, false) => Err(Error::invalid(
                "the request is empty: send a message, a confirmationResponse or an \
                 operationCompletedEvent, or set attachOnly",
            )),
            (true, true) => Err(Error::invalid(
                "attachOnly and resumeFromSequenceNumber cannot go with new input",
            )),
            (true, false) => {
                let key = idempotency_key
                    .map(|key| (key, Sha256::digest(request.encode_to_vec()).to_vec()));
                let operation = request.operation_completed_event.clone().map(|e| e.operation_name);
                let (input, answer) = input_and_answer(request)?;
                let (caller, replaces) =
                    (caller.clone(), replaces && answer.is_none() && operation.is_none());
                let submission = Submission {
                    caller,
                    name,
                    capabilities,
                    input,
                    supersedes,
                    answer,
                    operation,
                    key,
                    message_id,
                    replaces,
                };
                self.detached(self.clone().submit(submission)).await
            }
        }
    }
}

fn check_sizes(Chat { request, idempotency_key, message_id, .. }: &Chat) -> Result<(), Error> {
    let card = request.confirmation_response.as_ref().map(|answer| &answer.confirmation_id);
    let operation = request.operation_completed_event.as_ref().map(|event| &event.operation_name);
    let length = |text: Option<&String>| text.map_or(0, String::len);
    let longest_uri = request.attached_gcs_uris.iter().map(String::len).max().unwrap_or(0);
    let sizes = [
        ("bytes in a request", request.encoded_len(), MAX_REQUEST_BYTES),
        ("attachments", request.attached_gcs_uris.len(), MAX_ATTACHMENTS),
        ("bytes in an attachment's URI", longest_uri, MAX_URI_BYTES),
        ("bytes in an idempotency key", length(idempotency_key.as_ref()), MAX_ID_BYTES),
        ("bytes in a message's id", length(message_id.as_ref()), MAX_ID_BYTES),
        ("bytes in a confirmationId", length(card), MAX_ID_BYTES),
        ("bytes in an operationName", length(operation), 2 * MAX_ID_BYTES),
    ];
    match sizes.into_iter().find(|(_, size, limit)| size > limit) {
        Some((what, _, limit)) => Err(Error::invalid(format!("the limit is {limit} {what}"))),
        None if idempotency_key.as_deref() == Some("") => {
            Err(Error::invalid("the idempotency key is empty"))
        }
        None => Ok(()),
    }
}

fn input_and_answer(request: ChatRequest) -> Result<(Input, Option<(String, Verdict)>), Error> {
    let ChatRequest { message, attached_gcs_uris: attachments, context_token, .. } = request;
    let input = Input { message, attachments, context_token };
    let Some(answer) = request.confirmation_response else { return Ok((input, None)) };
    let (input, verdict) = match answer.response {
        Some(Response::Confirmed(true)) => (input, Verdict::Approved),
        Some(Response::Confirmed(false)) => (input, Verdict::Declined),
        Some(Response::AnswerText(message)) => {
            (Input::joined(&[Input { message, ..Input::default() }, input]), Verdict::Answered)
        }
        None => return Err(Error::invalid("a confirmationResponse needs confirmed or answerText")),
    };
    Ok((input, Some((answer.confirmation_id, verdict))))
}
