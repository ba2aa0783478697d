//! Reading a REST request: its query, its headers and its body.

use crate::Identity;
use crate::error::ApiError;
use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::time::Duration;
use turnkeep::proto::from_json;
use turnkeep::{Chat, ChatRequest, Code};

pub const MAX_BODY_BYTES: usize = 8 << 20;
pub const TIME_TO_SEND_BODY: Duration = Duration::from_secs(60);
pub const TURN_ID: &str = "turnkeep-turn-id";

/// The parameters that Google's clients may add to any request.
const STANDARD: [&str; 13] = [
    "$.xgafv",
    "$alt",
    "$prettyPrint",
    "access_token",
    "alt",
    "callback",
    "fields",
    "key",
    "oauth_token",
    "prettyPrint",
    "quotaUser",
    "uploadType",
    "upload_protocol",
];

/// A request that has passed the guard.
pub struct Call {
    pub identity: Identity,
    pub headers: HeaderMap,
    pub wants_sse: bool,
    /// The query, without the standard parameters.
    query: Map<String, Value>,
    body: Body,
}

impl<S: Sync> FromRequest<S> for Call {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let (mut parts, body) = request.into_parts();
        let identity = parts.extensions.remove::<Identity>();
        let identity =
            identity.ok_or_else(|| ApiError::new(Code::Internal, "a route is unguarded"))?;
        let accept = parts.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        let mut wants_sse =
            accept.is_some_and(|it| it.to_ascii_lowercase().contains("text/event-stream"));
        let mut query = Map::new();
        for (name, value) in
            url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
        {
            wants_sse |= matches!(&*name, "alt" | "$alt") && value.eq_ignore_ascii_case("sse");
            if !STANDARD.contains(&&*name) {
                query.insert(name.into_owned(), value.into());
            }
        }
        Ok(Self { identity, headers: parts.headers, wants_sse, query, body })
    }
}

impl Call {
    /// The query as a message.
    pub fn query<T: DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        let fields = Value::from(std::mem::take(&mut self.query)).to_string();
        from_json(fields.as_bytes())
            .map_err(|error| ApiError::invalid(format!("in the query: {error}")))
    }

    /// Refuses any parameter that [`query`](Self::query) has not taken.
    pub fn no_query(&self) -> Result<(), ApiError> {
        match self.query.keys().next() {
            Some(name) => Err(ApiError::invalid(format!("unknown query parameter {name:?}"))),
            None => Ok(()),
        }
    }

    /// The body as a message. No body is the empty message.
    pub async fn body<T: DeserializeOwned + Default>(&mut self) -> Result<T, ApiError> {
        self.no_query()?;
        match self.bytes().await? {
            bytes if bytes.trim_ascii().is_empty() => Ok(T::default()),
            bytes => from_json(&bytes).map_err(ApiError::invalid),
        }
    }

    pub async fn bytes(&mut self) -> Result<Vec<u8>, ApiError> {
        let too_large = || {
            let error = ApiError::invalid(format!("the limit is {MAX_BODY_BYTES} bytes in a body"));
            error.with_status(StatusCode::PAYLOAD_TOO_LARGE)
        };
        if self.body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let (mut pieces, mut bytes) =
            (std::mem::take(&mut self.body).into_data_stream(), Vec::new());
        let read = async {
            while let Some(piece) = pieces.next().await {
                let piece = piece.map_err(|_| ApiError::invalid("the body was cut off"))?;
                if bytes.len() + piece.len() > MAX_BODY_BYTES {
                    return Err(too_large());
                }
                bytes.extend_from_slice(&piece);
            }
            Ok(bytes)
        };
        tokio::time::timeout(TIME_TO_SEND_BODY, read).await.unwrap_or_else(|_| {
            let message = format!("the limit is {TIME_TO_SEND_BODY:?} to send a body");
            Err(ApiError::new(Code::DeadlineExceeded, message)
                .with_status(StatusCode::REQUEST_TIMEOUT))
        })
    }
}

/// A chat request with its headers.
pub fn chat(request: ChatRequest, headers: &HeaderMap) -> Chat {
    let text =
        |name| headers.get(name).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
    let turn_id = text(TURN_ID).filter(|id| !id.is_empty());
    Chat { request, idempotency_key: text("idempotency-key"), turn_id }
}
