//! A sequence of steps, and its place in the log.

use super::out::{Out, Place};
use crate::names::quoted;
use crate::proto::Capabilities;
use crate::run::{Activity, BranchLog, Run, StepLog};
use crate::{AgentError, Time};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use turnkeep_log::record::{StepEnd, StepFinished, StepKind, StepStarted};
use turnkeep_log::{Entry, Origin};

/// Runs steps one after the other, and writes output between them like an [`Out`].
///
/// Each step borrows it mutably. So two steps cannot overlap on one branch, and a step cannot write
/// past its own `Out`:
///
/// ```compile_fail,E0502
/// # async fn wrong(turn: &mut turnkeep::Turn) {
/// turn.step("draft", |_out| turn.text("never retracted")).await;
/// # }
/// ```
pub struct Branch {
    /// Its origin is that of output outside steps, and so holds the index of the next step.
    pub(super) out: Out,
    log: BranchLog,
}

/// A step that the agent has asked for.
pub(super) struct Slot {
    /// With the number of its latest attempt.
    pub origin: Origin,
    /// Empty but for its kind and name if the step is new.
    pub log: StepLog,
}

impl StepLog {
    pub(crate) fn describe(&self) -> String {
        let kind = match self.kind {
            StepKind::Step => "the step",
            StepKind::Effect => "the effect",
            StepKind::IdempotentEffect => "the idempotent effect",
            StepKind::Value => "a call to",
            StepKind::Branch => "the branch",
            StepKind::Card => "a card for",
            StepKind::Operation => "the operation",
        };
        format!("{kind} {}", quoted(&self.name))
    }
}

impl Slot {
    /// The record that starts the next attempt.
    pub fn start(&mut self) -> Entry {
        self.origin.attempt += 1;
        let StepLog { kind, name, detail, .. } = &self.log;
        let (origin, name, detail) = (self.origin.clone(), name.clone(), detail.clone());
        Entry::StepStarted(StepStarted { origin, kind: (*kind).into(), name, detail })
    }

    pub fn finish(&self, end: StepEnd, value: Bytes) -> Entry {
        Entry::StepFinished(StepFinished { origin: self.origin.clone(), end: end.into(), value })
    }

    pub fn mismatch(&self, run: &Run, now: &str) -> AgentError {
        run.fail(AgentError::mismatch(
            &self.origin.branch,
            self.origin.step,
            &self.log.describe(),
            now,
        ))
    }

    pub fn encode(&self, run: &Run, value: &impl Serialize) -> Result<Bytes, AgentError> {
        rmp_serde::to_vec_named(value).map(Bytes::from).map_err(|error| {
            let what = format!("the result of {} cannot be recorded", self.log.describe());
            run.fail(AgentError::misuse(what).because(error))
        })
    }

    /// A first run returns what it recorded too, so that no replay can see anything else.
    pub fn decode<T: DeserializeOwned>(&self, run: &Run, value: &[u8]) -> Result<T, AgentError> {
        rmp_serde::from_slice(value).map_err(|error| {
            let now = format!("cannot read its result as {}", std::any::type_name::<T>());
            let Origin { branch, step, .. } = &self.origin;
            run.fail(AgentError::mismatch(branch, *step, &self.log.describe(), &now).because(error))
        })
    }
}

impl Branch {
    pub(super) fn new(run: Arc<Run>, path: String) -> Self {
        let mut state = run.state.lock();
        state.handles.insert(path.clone(), None);
        let log = state.unreplayed.remove(&path).unwrap_or_default();
        drop(state);
        let mut branch = Self {
            out: Out::new(run, Origin { branch: path, ..Origin::default() }, Place::Live),
            log,
        };
        branch.find_place();
        branch
    }

    fn find_place(&mut self) {
        (self.out.artifacts, self.out.counted_tokens) = Default::default();
        self.out.place = match (self.log.steps.is_empty(), self.log.trailing.is_empty()) {
            (false, _) => Place::Replayed,
            (true, false) => Place::CatchingUp(std::mem::take(&mut self.log.trailing).into()),
            (true, true) => Place::Live,
        };
    }

    /// Moves on to the next step, which must be the one that the log holds, if it holds one.
    pub(super) fn next(&mut self, kind: StepKind, name: &str) -> Result<Slot, AgentError> {
        let asked = StepLog { kind, name: name.to_owned(), ..StepLog::default() };
        let (origin, recorded) =
            (self.out.origin.clone(), self.log.steps.remove(&self.out.origin.step));
        self.out.origin.step += 1;
        self.find_place();
        let run = &self.out.run;
        let Some(log) = recorded else {
            let (mut state, limit) = (run.state.lock(), run.node.config.limits.turn_steps);
            state.steps += 1;
            let within_limit = state.steps <= limit;
            drop(state);
            return if within_limit {
                Ok(Slot { origin, log: asked })
            } else {
                Err(run.over_limit(format!("{limit} steps")))
            };
        };
        let slot = Slot { origin: Origin { attempt: log.attempts, ..origin }, log };
        match (slot.log.kind, slot.log.name.as_str()) == (kind, name) {
            true => Ok(slot),
            false => Err(slot.mismatch(run, &format!("asks for {}", asked.describe()))),
        }
    }

    /// A step of the engine's own. It needs no sync, as all that may depend on it comes later in
    /// the same log.
    pub(super) fn value<T: Serialize + DeserializeOwned>(
        &mut self,
        kind: StepKind,
        name: &str,
        make: impl FnOnce(&Run) -> T,
    ) -> Result<T, AgentError> {
        let (slot, run) = (self.next(kind, name)?, &*self.out.run);
        match &slot.log.result {
            Some((_, value)) => slot.decode(run, value),
            None => self.record_value(slot, make(run)),
        }
    }

    pub(super) fn record_value<T: Serialize>(
        &self,
        mut slot: Slot,
        value: T,
    ) -> Result<T, AgentError> {
        let encoded = slot.encode(&self.out.run, &value)?;
        let mut draft = self.out.run.draft()?;
        draft.record(slot.start());
        draft.record(slot.finish(StepEnd::Done, encoded));
        draft.send();
        Ok(value)
    }

    /// A handle for steps that run beside this branch's and each other's. Join all branches; never
    /// race them, as a replay could have another winner.
    ///
    /// ```
    /// # use turnkeep::*;
    /// # async fn run(turn: &mut Turn) -> Result<(), AgentError> {
    /// let (mut left, mut right) = (turn.branch("flights")?, turn.branch("hotels")?);
    /// let (flights, hotels) = tokio::try_join!(
    ///     async move { left.step("search", |_| async { Ok(3) }).await },
    ///     async move { right.step("search", |_| async { Ok(5) }).await },
    /// )?;
    /// # turn.text(format!("{}", flights + hotels)).await }
    /// ```
    pub fn branch(&mut self, key: &str) -> Result<Branch, AgentError> {
        let path = format!("{}.{}", self.out.origin.branch, self.out.origin.step);
        self.value(StepKind::Branch, key, |_| ())?;
        Ok(Self::new(self.out.run.clone(), path))
    }

    /// The time, as the first call saw it.
    pub fn now(&mut self) -> Result<Time, AgentError> {
        self.value(StepKind::Value, "now", |run| run.node.now().millis()).map(Time::from_millis)
    }

    /// A random number, as the first call drew it.
    pub fn random(&mut self) -> Result<u64, AgentError> {
        self.value(StepKind::Value, "random", |run| run.node.host.random())
    }

    /// What the client declared for the turn in which this was first called.
    pub fn capabilities(&mut self) -> Result<Capabilities, AgentError> {
        let flags = |run: &Run| {
            [
                run.given.capabilities.cards,
                run.given.capabilities.operations,
                run.given.capabilities.project_scope,
            ]
        };
        let [cards, operations, project_scope] =
            self.value(StepKind::Value, "capabilities", flags)?;
        Ok(Capabilities { cards, operations, project_scope })
    }

    /// Sleeps until `span` after the first call. A handoff neither waits for it nor restarts it.
    pub async fn sleep(&mut self, span: Duration) -> Result<(), AgentError> {
        let until = self.value(StepKind::Value, "sleep", |run| (run.node.now() + span).millis())?;
        if !self.is_replayed() {
            let _sleeping = self.out.run.begin(Activity::Sleeping);
            tokio::time::sleep(Time::from_millis(until).since(self.out.run.node.now())).await;
        }
        Ok(())
    }
}

impl Deref for Branch {
    type Target = Out;

    fn deref(&self) -> &Out {
        &self.out
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        let (run, path) = (&self.out.run, &self.out.origin.branch);
        let mut state = run.state.lock();
        state.handles.remove(path);
        if !self.log.steps.is_empty() {
            state.unreplayed.insert(path.clone(), std::mem::take(&mut self.log));
        }
        if state.waiting > 0 {
            run.writer.nudge();
        }
    }
}
