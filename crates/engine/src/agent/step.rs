//! Steps, and the attempts that they and effects are made of.

use super::branch::{Branch, Slot};
use super::out::{Attempt, Out, Place};
use crate::run::{Activity, Run};
use crate::{AgentError, Retry};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracing::Instrument;
use turnkeep_log::record::{StepEnd, StepKind};

impl Branch {
    /// Runs `work` and records its result, durably, before returning it. A replay returns that
    /// result, or that error, and runs nothing.
    ///
    /// If an attempt is cut off or fails with a transient error, `work` runs again, and the first
    /// output of the new attempt retracts all that the old one wrote.
    ///
    /// ```
    /// # use turnkeep::*;
    /// # async fn run(turn: &mut Turn) -> Result<(), AgentError> {
    /// let words: usize = turn
    ///     .step("count", |out| async move {
    ///         out.text("Counting...").await?;
    ///         Ok(std::fs::read_to_string("notes.txt")?.split_whitespace().count())
    ///     })
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub async fn step<T, F>(
        &mut self,
        name: &str,
        work: impl FnMut(Out) -> F,
    ) -> Result<T, AgentError>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, AgentError>>,
    {
        self.step_with(name, Retry::default(), work).await
    }

    /// [`step`](Self::step), with another retry policy.
    pub async fn step_with<T, F>(
        &mut self,
        name: &str,
        retry: Retry,
        work: impl FnMut(Out) -> F,
    ) -> Result<T, AgentError>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, AgentError>>,
    {
        let (mut slot, run) = (self.next(StepKind::Step, name)?, &self.out.run);
        match attempts(run, &mut slot, retry, work).await? {
            (StepEnd::Done, value) => slot.decode(run, &value),
            (_, error) => Err(slot.decode(run, &error)?),
        }
    }
}

/// Closes an attempt's `Out`, also when the step's future is dropped.
struct Closing(Arc<Attempt>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.over.store(true, Relaxed);
    }
}

/// Tries `work` until the step has an end, unless the log holds one. Returns it with its value.
pub(super) async fn attempts<T: Serialize, F: Future<Output = Result<T, AgentError>>>(
    run: &Arc<Run>,
    slot: &mut Slot,
    retry: Retry,
    mut work: impl FnMut(Out) -> F,
) -> Result<(StepEnd, Bytes), AgentError> {
    if let Some(result) = slot.log.result.take() {
        return Ok(result);
    }
    let is_effect = slot.log.kind != StepKind::Step;
    if slot.log.kind == StepKind::Effect && slot.origin.attempt > 0 {
        return conclude(run, slot, None, StepEnd::Unknown, Bytes::new()).await;
    }
    loop {
        let working = run.work().await?;
        // A step's start rides along with whatever follows. An effect's must be on record first.
        let started = {
            let mut draft = run.draft()?;
            draft.record(slot.start());
            is_effect.then(|| draft.send_now())
        };
        if let Some(ticket) = started {
            run.writer.durable(ticket).await?;
        }

        let standing = slot.log.standing.unwrap_or(0).into();
        let attempt = Closing(Arc::new(Attempt { standing, ..Attempt::default() }));
        let out = Out::new(run.clone(), slot.origin.clone(), Place::Attempt(attempt.0.clone()));
        let span =
            tracing::debug_span!("step", name = slot.log.name, attempt = slot.origin.attempt);
        let error = match work(out).instrument(span).await.map(|value| slot.encode(run, &value)) {
            Ok(value) => return conclude(run, slot, Some(&attempt.0), StepEnd::Done, value?).await,
            Err(error) => error,
        };

        slot.log.failures += 1;
        let end = match (error.is_transient(), slot.log.failures < retry.attempts, is_effect) {
            (true, true, _) => StepEnd::Retrying,
            (true, false, true) => StepEnd::Unknown,
            _ => StepEnd::Failed,
        };
        tracing::info!(step = slot.log.name, ?end, error = error.to_string(), "an attempt failed");
        let result = conclude(run, slot, Some(&attempt.0), end, slot.encode(run, &error)?).await?;
        if end != StepEnd::Retrying {
            return Ok(result);
        }
        slot.log.standing = Some(attempt.0.standing.load(Relaxed));
        let _sleeping = run.begin(Activity::Sleeping);
        drop(working);
        tokio::time::sleep(retry.wait(slot.log.failures, run.node.host.random()).max(error.wait()))
            .await;
    }
}

/// Records the end of an attempt, and waits until that is durable.
pub(super) async fn conclude(
    run: &Run,
    slot: &Slot,
    attempt: Option<&Attempt>,
    end: StepEnd,
    value: Bytes,
) -> Result<(StepEnd, Bytes), AgentError> {
    let _working = run.begin(Activity::Working);
    let forgives_crashes = end != StepEnd::Retrying && run.note_progress();
    let ticket = {
        let mut draft = run.admit(run.draft()?, value.len())?;
        if let Some(attempt) = attempt {
            attempt.over.store(true, Relaxed);
            if end == StepEnd::Done {
                attempt.take_the_floor(&slot.origin, &mut draft);
            }
        }
        draft.record(slot.finish(end, value.clone()));
        if forgives_crashes {
            draft.edit(|session| session.edit_live(|live| live.crashes = 0));
        }
        draft.send_now()
    };
    run.writer.durable(ticket).await?;
    Ok((end, value))
}
