//! Who is calling.

use async_trait::async_trait;
use axum::http::request::Parts;
use std::sync::Arc;
use std::time::SystemTime;
use turnkeep::{Caller, Error};

/// How a [`Server`](crate::Server) learns who is calling.
#[derive(Clone)]
pub struct Auth(pub(crate) Option<Arc<dyn Authenticator>>);

impl Auth {
    /// Everybody is [`Caller::local`], so only this machine's own programs may call. Requests that
    /// a web page elsewhere could cause are refused: a `Host` that is not loopback, a foreign
    /// `Origin`, and a body that is not declared as JSON.
    pub fn local_only() -> Self {
        Self(None)
    }

    /// Asks `authenticator` about each request.
    pub fn with(authenticator: impl Authenticator) -> Self {
        Self(Some(Arc::new(authenticator)))
    }

    /// Whether this is [`local_only`](Self::local_only).
    pub fn is_local_only(&self) -> bool {
        self.0.is_none()
    }
}

/// Names the caller of a request.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// The caller, or an error with the code `UNAUTHENTICATED`. The request's extensions hold
    /// whatever your own middleware has put there.
    async fn authenticate(&self, request: &Parts) -> Result<Identity, Error>;
}

/// A proven caller.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Who it is.
    pub caller: Caller,
    /// When the proof runs out. The caller's streams end then.
    pub expires: Option<SystemTime>,
}

impl From<Caller> for Identity {
    fn from(caller: Caller) -> Self {
        Self { caller, expires: None }
    }
}
