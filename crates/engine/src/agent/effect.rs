//! Effects: steps that must not silently repeat.

use super::branch::Branch;
use super::step::attempts;
use crate::{AgentError, Retry};
use serde::{Serialize, de::DeserializeOwned};
use turnkeep_log::record::{StepEnd, StepKind};

/// What became of an effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the effect may not have happened"]
pub enum Outcome<T> {
    /// It happened, with this result.
    Done(T),
    /// It was interrupted. It may have happened, or may yet. It is not run again.
    Unknown,
}

/// One call of an effect.
#[derive(Clone, Debug)]
pub struct Call {
    key: String,
}

impl Call {
    /// The same for each attempt at this effect, on any node, and for no other effect. Send it to
    /// services that take an idempotency key.
    pub fn key(&self) -> &str {
        &self.key
    }
}

impl Branch {
    /// Runs `work` at most once. Its start is durable before it runs.
    ///
    /// The outcome is [`Unknown`](Outcome::Unknown) if a crash, a deploy or a stop cuts it off, or
    /// if it fails with a transient error: a time-out or a lost connection does not say whether the
    /// other side acted. Return [`AgentError::new`] when it is certain that nothing happened; that
    /// is recorded, and returned as the error.
    ///
    /// ```
    /// # use turnkeep::*;
    /// # async fn charge(key: &str) -> std::io::Result<String> { Ok(key.into()) }
    /// # async fn run(turn: &mut Turn) -> Result<(), AgentError> {
    /// match turn.effect("charge", |call| async move { Ok(charge(call.key()).await?) }).await? {
    ///     Outcome::Done(receipt) => turn.text(format!("Paid: {receipt}")).await,
    ///     Outcome::Unknown => turn.text("I was interrupted. Please check your statement.").await,
    /// }
    /// # }
    /// ```
    pub async fn effect<T, F>(
        &mut self,
        name: &str,
        work: impl FnOnce(Call) -> F,
    ) -> Result<Outcome<T>, AgentError>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, AgentError>>,
    {
        let mut work = Some(work);
        let once = |call| {
            let first = work.take().map(|work| work(call));
            async { first.ok_or_else(|| AgentError::misuse("an effect was tried twice"))?.await }
        };
        self.run_effect(StepKind::Effect, name, Retry::NEVER, once).await
    }

    /// An effect that is harmless to repeat under the same [key](Call::key). It is tried again after
    /// an interruption or a transient error, and is `Unknown` only when `retry` runs out.
    pub async fn idempotent_effect<T, F>(
        &mut self,
        name: &str,
        retry: Retry,
        work: impl FnMut(Call) -> F,
    ) -> Result<Outcome<T>, AgentError>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, AgentError>>,
    {
        self.run_effect(StepKind::IdempotentEffect, name, retry, work).await
    }

    async fn run_effect<T, F>(
        &mut self,
        kind: StepKind,
        name: &str,
        retry: Retry,
        mut work: impl FnMut(Call) -> F,
    ) -> Result<Outcome<T>, AgentError>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, AgentError>>,
    {
        let (mut slot, run) = (self.next(kind, name)?, &self.out.run);
        let (began, place) = (run.given.began, &slot.origin);
        let call = Call {
            key: format!("{}-{}-{}.{}", began.session, began.number, place.branch, place.step),
        };
        match attempts(run, &mut slot, retry, |_| work(call.clone())).await? {
            (StepEnd::Done, value) => Ok(Outcome::Done(slot.decode(run, &value)?)),
            (StepEnd::Unknown, _) => Ok(Outcome::Unknown),
            (_, error) => Err(slot.decode(run, &error)?),
        }
    }
}
