//! The check that every request to the API passes first.

use crate::error::ApiError;
use crate::{Auth, Identity};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hyper::body::Body;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use turnkeep::{Caller, Code};

/// A web origin, such as `https://app.example.com`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(pub(crate) HeaderValue);

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = url::Url::parse(text).ok().filter(|url| url.path() == "/" && !text.contains('*'));
        let origin = url.map(|url| url.origin()).filter(url::Origin::is_tuple);
        let value = origin.and_then(|origin| origin.ascii_serialization().parse().ok());
        value
            .map(Self)
            .ok_or_else(|| "an origin is a scheme and a host, like https://app.example.com".into())
    }
}

pub struct Guard {
    pub auth: Auth,
    pub origins: Vec<Origin>,
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let identity = match &guard.auth.0 {
        Some(authenticator) => authenticator.authenticate(&parts).await.map_err(ApiError::from),
        None => guard.check_local(&parts, !body.is_end_stream()).map(|()| Caller::local().into()),
    };
    match identity {
        Ok(identity) => {
            parts.extensions.insert::<Identity>(identity);
            next.run(Request::from_parts(parts, body)).await
        }
        #[cfg(feature = "grpc")]
        Err(error) if crate::grpc::is_grpc(&parts.headers) => crate::grpc::refuse(error.error),
        Err(error) => error.into_response(),
    }
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|it| it.to_canonical().is_loopback())
}

impl Guard {
    fn check_local(&self, parts: &Parts, has_body: bool) -> Result<(), ApiError> {
        let text = |name| parts.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let refuse = |why: &str| {
            let message = format!("this server has no authentication, so it refuses {why}");
            Err(ApiError::new(Code::PermissionDenied, message))
        };
        let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
        if peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback()) {
            return refuse("a client on another machine");
        }
        let host =
            text(header::HOST).or(parts.uri.authority().map(Authority::as_str)).unwrap_or_default();
        if !host.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host())) {
            return refuse("a Host that is not localhost or a loopback address");
        }
        let is_own = |origin: &str| {
            origin.split_once("://").is_some_and(|it| it.1.eq_ignore_ascii_case(host))
        };
        let is_allowed = |origin: &str| self.origins.iter().any(|allowed| allowed.0 == origin);
        if text(header::ORIGIN).is_some_and(|origin| !is_own(origin) && !is_allowed(origin)) {
            return refuse("an Origin that is neither its own nor allowed (see --allow-origin)");
        }
        let media_type =
            text(header::CONTENT_TYPE).and_then(|it| it.split(';').next()).unwrap_or_default();
        let media_type = media_type.trim().to_ascii_lowercase();
        if has_body
            && media_type != "application/json"
            && !media_type.starts_with("application/grpc")
        {
            let error = ApiError::invalid("send the body with `Content-Type: application/json`");
            return Err(error.with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE));
        }
        Ok(())
    }
}
