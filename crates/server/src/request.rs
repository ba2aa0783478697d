//! Reading a REST request: its query, its headers and its body.

use crate::error::ApiError;
use crate::{Identity, body};
use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, header};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use turnkeep::proto::from_json;
use turnkeep::{Chat, ChatRequest, Code};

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
        let bytes = self.raw_bytes().await?;
        body::check_values(&bytes)?;
        match bytes {
            bytes if bytes.trim_ascii().is_empty() => Ok(T::default()),
            bytes => from_json(&bytes).map_err(ApiError::invalid),
        }
    }

    pub async fn raw_bytes(&mut self) -> Result<Vec<u8>, ApiError> {
        body::read(std::mem::take(&mut self.body), body::MAX_BODY_BYTES).await
    }
}

/// A chat request with its headers.
pub fn chat(request: ChatRequest, headers: &HeaderMap) -> Chat {
    let text =
        |name| headers.get(name).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
    let turn_id = text(TURN_ID).filter(|id| !id.is_empty());
    Chat { idempotency_key: text("idempotency-key"), turn_id, ..request.into() }
}
