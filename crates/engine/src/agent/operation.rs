//! Waiting for work that goes on outside the turn.

use super::branch::Branch;
use super::step::conclude;
use super::wait::{DEFAULT_EXPIRY, fingerprint};
use crate::proto::ToolCall;
use crate::run::{Activity, Issue, Run, WaitDetail};
use crate::{AgentError, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;
use turnkeep_log::record::{StepEnd, StepKind, Verdict};

/// A long-running job that an effect has started. [`Agent::poll`](crate::Agent::poll) checks on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// What sort of job it is. Clients see this as `operation_type`.
    pub kind: String,
    /// Whatever the poller needs to find it. No client sees this.
    pub handle: String,
    expires_after: Duration,
}

/// How the wait for an operation ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use = "the operation may not have succeeded"]
pub enum OperationEnd {
    /// The poller gave this result.
    Done(Value),
    /// The poller gave this permanent error.
    Failed(AgentError),
    /// It was not done in time.
    Expired,
    /// The user sent a message instead. [`take_input`](crate::Turn::take_input) has it.
    Superseded,
}

impl Operation {
    /// An operation that is awaited for up to 24 hours.
    pub fn new(kind: impl Into<String>, handle: impl Into<String>) -> Self {
        Self { kind: kind.into(), handle: handle.into(), expires_after: DEFAULT_EXPIRY }
    }

    /// Sets how long it is awaited.
    pub fn expires_after(self, expires_after: Duration) -> Self {
        Self { expires_after, ..self }
    }
}

impl Branch {
    /// Waits for the operation that `call` started.
    ///
    /// If the client manages operations, it is told to poll and the run pauses until it reports
    /// back. Otherwise the server polls, within this turn. The result always comes from the poller.
    pub async fn wait_for(
        &mut self,
        call: &ToolCall,
        operation: Operation,
    ) -> Result<OperationEnd, AgentError> {
        let (mut slot, run) = (self.next(StepKind::Operation, &operation.kind)?, &*self.out.run);
        if let Some((_, value)) = &slot.log.result {
            return slot.decode(run, value);
        }
        let fingerprint = fingerprint(operation.handle.as_bytes());
        let expires = match slot.begun_wait(run, &fingerprint)? {
            Some(wait) if wait.id.is_empty() => wait.expires,
            Some(wait) => match self.verdict(&wait.id).await? {
                Verdict::Reported => wait.expires,
                Verdict::Expired => return Ok(OperationEnd::Expired),
                _ => return Ok(OperationEnd::Superseded),
            },
            None if run.given.capabilities.operations => {
                let wait = slot.new_wait(fingerprint, operation.expires_after);
                let response = Box::new(call.response(Value::Null));
                return self.pause(Issue::Operation(wait, operation, response)).await;
            }
            None => {
                let expires = (run.node.now() + operation.expires_after).millis();
                slot.log.detail = WaitDetail { id: String::new(), fingerprint, expires }.encode();
                run.draft()?.record(slot.start());
                expires
            }
        };
        let end = poll_until(run, &operation, Time::from_millis(expires)).await;
        run.note_poll_finished();
        let end = slot.encode(run, &end)?;
        slot.decode(run, &conclude(run, &slot, None, StepEnd::Done, end).await?.1)
    }
}

async fn poll_until(run: &Run, operation: &Operation, expires: Time) -> OperationEnd {
    let _polling = run.begin(Activity::Polling);
    let mut rest = Duration::from_millis(100);
    loop {
        match run.node.poll(operation).await {
            Ok(Some(result)) => return OperationEnd::Done(result),
            Err(error) if !error.is_transient() => return OperationEnd::Failed(error),
            Err(error) => tracing::info!(error = error.to_string(), "a poll failed"),
            Ok(None) => {}
        }
        if run.node.now() >= expires {
            return OperationEnd::Expired;
        }
        tokio::time::sleep(rest.min(expires.since(run.node.now()))).await;
        rest = (rest * 3 / 2).min(Duration::from_secs(5));
    }
}
