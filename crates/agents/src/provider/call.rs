//! One streamed call to a model, and what each way of failing means.

use super::chat::End;
use super::chat::Partial;
use super::{Delta, Model, Reply};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::{RequestBuilder, Response, StatusCode, header};
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use std::io;
use std::time::{Duration, SystemTime};
use tokio::time::timeout;
use turnkeep::{AgentError, Code};

const MAX_ERROR_BYTES: usize = 4096;
const MAX_STREAM_BYTES: usize = 1 << 30;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// How long a finished reply waits for its usage, from a server that never ends the stream.
const TIME_FOR_USAGE: Duration = Duration::from_secs(2);

/// What the providers say when a prompt does not fit.
const TOO_LONG: [&str; 8] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context size",
    "context window",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "request_too_large",
];

/// A reply as it streams. Dropping it closes the connection.
pub struct Answering<'a> {
    model: &'a Model,
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    partial: Partial,
}

fn unavailable(reason: &str) -> AgentError {
    AgentError::new(Code::Unavailable, reason).transient()
}

impl<'a> Answering<'a> {
    pub(super) async fn start(
        model: &'a Model,
        request: RequestBuilder,
    ) -> Result<Self, AgentError> {
        let idle = model.idle_timeout;
        let response = match timeout(idle, request.send()).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => {
                let cause = AgentError::from(error.without_url());
                return Err(
                    unavailable("The model's server cannot be reached.").because(cause.detail())
                );
            }
            Err(_) => return Err(silent(idle)),
        };
        let content_type =
            response.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        if !response.status().is_success()
            || content_type.is_some_and(|it| it.contains("text/html"))
        {
            return Err(model.refusal(response).await);
        }
        // The time-out is on bytes, not events, so that a server's comments keep the call alive.
        let bytes = stream::try_unfold((response, 0), move |(mut response, total)| async move {
            let chunk = timeout(idle, response.chunk())
                .await?
                .map_err(|it| io::Error::other(it.without_url()))?;
            let total = total + chunk.as_ref().map_or(0, |chunk| chunk.len());
            if total > MAX_STREAM_BYTES {
                return Err(io::Error::other("the stream does not end"));
            }
            Ok(chunk.map(|chunk| (chunk, (response, total))))
        });
        // Some servers leave out the blank line after their last event.
        let bytes = bytes.chain(stream::iter([Ok("\n\n".into())]));
        Ok(Self {
            model,
            events: SseStream::from_bytes_stream(bytes).boxed(),
            partial: Partial::default(),
        })
    }

    /// The deltas of the next event, or `None` once the reply is whole.
    pub async fn next(&mut self) -> Result<Option<Vec<Delta>>, AgentError> {
        let event = match self.partial.end.is_some() {
            true => timeout(TIME_FOR_USAGE, self.events.try_next())
                .await
                .ok()
                .and_then(Result::ok)
                .flatten(),
            false => self.events.try_next().await.map_err(|error| self.broken(error))?,
        };
        let mut deltas = Vec::new();
        match event.map(|event| event.data.unwrap_or_default()).as_deref().map(str::trim) {
            None if self.partial.end.is_none() => {
                return Err(unavailable("The model's stream stopped before its answer was whole."));
            }
            None | Some("[DONE]") => return Ok(None),
            Some("") => {}
            Some(data) => {
                let event = serde_json::from_str(data).ok().filter(Value::is_object);
                let event = event
                    .ok_or_else(|| unavailable("The model sent an event that is not JSON."))?;
                if !event["error"].is_null() {
                    return Err(self.model.explain(None, &event["error"].to_string()));
                }
                self.model.dialect.read(event, &mut self.partial, &mut deltas);
            }
        }
        for delta in &deltas {
            if let Delta::Text(text) = delta {
                self.partial.reply.text.push_str(text);
            }
        }
        Ok(Some(deltas))
    }

    /// The tokens in and out, as far as the provider has told.
    pub fn usage(&self) -> (Option<u64>, Option<u64>) {
        (self.partial.input_tokens, self.partial.output_tokens)
    }

    pub fn into_reply(self) -> Result<Reply, AgentError> {
        match self.partial.end {
            Some(End::Botched) => Err(unavailable("The model's answer broke off.")),
            Some(End::Refused(why)) => {
                Err(AgentError::new(Code::FailedPrecondition, "The model declined to answer.")
                    .because(why))
            }
            Some(End::Whole) | None => Ok(self.partial.reply),
        }
    }

    fn broken(&self, error: sse_stream::Error) -> AgentError {
        match &error {
            sse_stream::Error::Body(cause)
                if cause
                    .downcast_ref::<io::Error>()
                    .is_some_and(|it| it.kind() == io::ErrorKind::TimedOut) =>
            {
                silent(self.model.idle_timeout)
            }
            _ => unavailable("The model's stream was cut.").because(error),
        }
    }
}

fn silent(idle: Duration) -> AgentError {
    AgentError::new(Code::DeadlineExceeded, format!("The model sent nothing for {idle:?}."))
        .transient()
}

impl Model {
    async fn refusal(&self, mut response: Response) -> AgentError {
        let wait = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|it| retry_after(it.to_str().ok()?));
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Ok(Some(chunk))) = timeout(TIME_FOR_USAGE, response.chunk()).await
        {
            body.extend(chunk);
        }
        let error = self.explain(Some(response.status()), &String::from_utf8_lossy(&body));
        match wait {
            Some(wait) if error.is_transient() => error.retry_after(wait.min(LONGEST_RETRY_AFTER)),
            _ => error,
        }
    }

    /// Our own words for the client. The provider's go only to the log, without the key.
    fn explain(&self, status: Option<StatusCode>, body: &str) -> AgentError {
        let lowercase = body.to_lowercase();
        let error = match status.map(|status| status.as_u16()) {
            Some(429) => {
                AgentError::new(Code::ResourceExhausted, "The model is at its rate limit.")
                    .transient()
            }
            Some(401 | 403) => AgentError::new(
                Code::FailedPrecondition,
                "The model's provider refused the server's key.",
            ),
            _ if TOO_LONG.iter().any(|sign| lowercase.contains(sign)) => {
                AgentError::new(Code::OutOfRange, "The conversation is too long for the model.")
            }
            Some(200..=399 | 404) => AgentError::new(
                Code::FailedPrecondition,
                "There is no such model at the model's URL.",
            ),
            None | Some(408 | 409 | 500..) => unavailable("The model's server reported an error."),
            Some(_) => AgentError::new(
                Code::FailedPrecondition,
                "The model's provider refused the request.",
            ),
        };
        let body =
            self.key.as_deref().map_or_else(|| body.to_owned(), |key| body.replace(key, "<key>"));
        let status = status.map_or_else(|| "in the stream".to_owned(), |status| status.to_string());
        error.because(format!(
            "{status}: {}",
            &body[..body.floor_char_boundary(MAX_ERROR_BYTES / 4)]
        ))
    }
}

fn retry_after(text: &str) -> Option<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
