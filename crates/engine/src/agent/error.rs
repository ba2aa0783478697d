//! How an agent, a step or an effect fails.

use crate::Code;
use crate::commit::Stopped;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// A failure, with a reason for the client and a detail for the server's log.
///
/// `?` turns any error into one that is *transient* and keeps its text from the client. A step is
/// retried after a transient error, and an effect's outcome is then [`Unknown`](crate::Outcome).
/// Only an error from [`new`](Self::new) says that the work has failed for good.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentError(Box<Fields>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Fields {
    code: i32,
    reason: String,
    detail: String,
    transient: bool,
    retry_after: Option<Duration>,
}

impl AgentError {
    /// A permanent failure. Clients see `code` and `reason`.
    pub fn new(code: Code, reason: impl Into<String>) -> Self {
        let code = if code == Code::Ok { Code::Unknown } else { code } as i32;
        let mut reason = reason.into();
        reason.truncate(reason.floor_char_boundary(4096));
        Self(Box::new(Fields { code, reason, ..Fields::default() }))
    }

    /// Adds a detail that no client sees.
    pub fn because(mut self, detail: impl fmt::Display) -> Self {
        self.0.detail = detail.to_string();
        self
    }

    /// Says that another attempt may succeed.
    pub fn transient(mut self) -> Self {
        self.0.transient = true;
        self
    }

    /// Says that another attempt may succeed, but no sooner than `wait`.
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self.transient()
    }

    /// The code that clients see.
    pub fn code(&self) -> Code {
        Code::from_number(self.0.code)
    }

    /// The reason that clients see.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// The detail that only the server's log gets.
    pub fn detail(&self) -> &str {
        &self.0.detail
    }

    /// Whether another attempt may succeed.
    pub fn is_transient(&self) -> bool {
        self.0.transient
    }

    pub(crate) fn wait(&self) -> Duration {
        self.0.retry_after.unwrap_or_default()
    }

    /// A mistake in how the agent uses the engine.
    pub(crate) fn misuse(what: impl fmt::Display) -> Self {
        Self::new(Code::Internal, format!("The agent is at fault: {what}."))
    }

    pub(crate) fn mismatch(branch: &str, step: u32, recorded: &str, now: &str) -> Self {
        let place = match branch.split_once('.') {
            Some((_, path)) => format!("position {step} of branch {path}"),
            None => format!("position {step}"),
        };
        let reason = format!(
            "The agent no longer matches this run's log: at {place} the log holds {recorded}, but \
             the agent {now}. Either its code has changed, or it decides something outside a step \
             that differs from one call to the next."
        );
        Self::new(Code::FailedPrecondition, reason)
    }
}

impl fmt::Display for AgentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail() {
            "" => f.write_str(self.reason()),
            detail => write!(f, "{} ({detail})", self.reason()),
        }
    }
}

impl<E: std::error::Error> From<E> for AgentError {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let detail = causes.fold(error.to_string(), |all, cause| format!("{all}: {cause}"));
        Self::new(Code::Internal, "The agent failed.").because(detail).transient()
    }
}

impl From<Stopped> for AgentError {
    fn from(_: Stopped) -> Self {
        Self::new(Code::Cancelled, "This node no longer drives the turn.")
    }
}
