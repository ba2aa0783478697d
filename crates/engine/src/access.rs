//! Who may do what.

use async_trait::async_trait;
use std::sync::Arc;

/// Who makes a request. Proving it is the transport's job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    requestor: Arc<str>,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Local,
    User,
    Worker,
}

impl Caller {
    /// The one user of a server without authentication. Its requestor is `local`.
    pub fn local() -> Self {
        Self { requestor: "local".into(), role: Role::Local }
    }

    /// An authenticated user.
    pub fn user(requestor: impl AsRef<str>) -> Self {
        Self { requestor: requestor.as_ref().into(), role: Role::User }
    }

    /// A service that may only report that operations are done. It sees nothing of any turn.
    pub fn worker(name: impl AsRef<str>) -> Self {
        Self { requestor: name.as_ref().into(), role: Role::Worker }
    }

    /// The name that the caller's sessions are kept under.
    pub fn requestor(&self) -> &str {
        &self.requestor
    }

    /// Whether this is a [worker](Self::worker).
    pub fn is_worker(&self) -> bool {
        self.role == Role::Worker
    }

    pub(crate) fn is_local(&self) -> bool {
        self.role == Role::Local
    }
}

/// What a caller asks to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Make a session.
    Create,
    /// List their own sessions in an app.
    List,
    /// List everybody's sessions in an app. Each must pass [`Read`](Self::Read) too.
    ListAll,
    /// Read a session, its turns, its artifacts or its operations.
    Read,
    /// Send a message or answer a card.
    Send,
    /// Report that an operation is done.
    ReportOperation,
    /// Cancel a turn.
    Cancel,
    /// Delete a session.
    Delete,
}

/// One question to an [`Authorizer`].
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    /// Who asks.
    pub caller: &'a Caller,
    /// For what.
    pub action: Action,
    /// The name of the session or, for a listing, of the app.
    pub name: &'a str,
    /// The session's requestor, if it exists.
    pub owner: Option<&'a str>,
}

/// Decides every request.
#[async_trait]
pub trait Authorizer: Send + Sync + 'static {
    /// Whether to allow it.
    async fn allows(&self, access: Access<'_>) -> bool;
}

/// The default: only a session's requestor sees or touches it, and workers report operations.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnerOnly;

#[async_trait]
impl Authorizer for OwnerOnly {
    async fn allows(&self, access: Access<'_>) -> bool {
        match access.action {
            action if access.caller.is_worker() => action == Action::ReportOperation,
            Action::Create | Action::List => true,
            Action::ListAll => false,
            _ => access.owner == Some(access.caller.requestor()),
        }
    }
}

/// Lets every caller do everything, for tools and for embedders who check access themselves.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllowAll;

#[async_trait]
impl Authorizer for AllowAll {
    async fn allows(&self, _: Access<'_>) -> bool {
        true
    }
}
