//! One execution of the agent: what its handles share with its driver.

use super::journal::{BranchLog, Given, Journal};
use super::{Issue, Suspect};
use crate::commit::{Draft, Order, Writer};
use crate::node::Node;
use crate::{AgentError, Code, Time};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use turnkeep_lease::orphan_clock_start;

pub struct Run {
    pub node: Arc<Node>,
    pub writer: Arc<Writer>,
    pub given: Given,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// The logs of the branches that have no handle.
    pub unreplayed: BTreeMap<String, BranchLog>,
    /// Each live handle by its path, and what it waits for.
    pub handles: BTreeMap<String, Option<Box<Issue>>>,
    pub waiting: usize,
    /// By [`Activity`].
    active: [usize; 3],
    pub steps: u64,
    /// How many of the later inputs the agent has taken.
    pub taken: usize,
    /// Ends the turn, whatever the agent does with the error that it is handed.
    pub fatal: Option<AgentError>,
    /// The turn has crashed since it last finished a step.
    pub has_crashes: bool,
    pub suspect: Option<Suspect>,
}

/// What a branch is doing. A pause waits for all of these; a handoff only for work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Working,
    Sleeping,
    Polling,
}

/// An [`Activity`] that lasts until this is dropped.
pub struct Active<'a>(&'a Run, Activity);

/// Whether a run can pause.
#[derive(PartialEq, Eq)]
pub enum Stillness {
    Moving,
    /// A branch waits, and the others are between steps: finished, or busy with something else.
    Unsure,
    /// Each branch waits, or is the parent of one that does.
    Still,
}

impl Run {
    pub fn new(node: Arc<Node>, writer: Arc<Writer>, journal: Journal) -> Arc<Self> {
        let Journal { given, branches: unreplayed, steps } = journal;
        let state = Mutex::new(State { unreplayed, steps, ..State::default() });
        Arc::new(Self { node, writer, given, state })
    }

    /// Locks the log for writing.
    #[inline]
    pub fn draft(&self) -> Result<Draft<'_>, AgentError> {
        Ok(self.writer.draft()?)
    }

    /// Passes `draft` on, if the turn has room for this many more bytes.
    #[inline]
    pub fn admit<'a>(&self, draft: Draft<'a>, bytes: usize) -> Result<Draft<'a>, AgentError> {
        if draft.has_room(bytes) {
            return Ok(draft);
        }
        drop(draft);
        Err(self.over_limit(format!("{} bytes of output", self.node.config.limits.turn_bytes)))
    }

    pub fn over_limit(&self, limit: String) -> AgentError {
        let reason = format!("The turn reached its limit of {limit}.");
        self.fail(AgentError::new(Code::ResourceExhausted, reason))
    }

    /// Ends the turn with `error`, and returns it for the agent to pass up.
    pub fn fail(&self, error: AgentError) -> AgentError {
        self.state.lock().fatal.get_or_insert_with(|| error.clone());
        self.writer.nudge();
        error
    }

    /// Marks the start of an attempt. On a node that is leaving, it never returns.
    pub async fn work(&self) -> Result<Active<'_>, AgentError> {
        if let Some(fatal) = self.state.lock().fatal.clone() {
            return Err(fatal);
        }
        // A node that was frozen past its lease must not redo what its successor has finished.
        while self.node.membership.health().is_err() && self.writer.order() == Order::Drive {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let working = self.begin(Activity::Working);
        if self.writer.order() == Order::Drive {
            return Ok(working);
        }
        drop(working);
        self.until_stopped().await
    }

    /// Waits for the driver to drop the run. Only a task that the agent spawned gets the error.
    pub async fn until_stopped<T>(&self) -> Result<T, AgentError> {
        Err(self.writer.stopped().await.into())
    }

    pub fn begin(&self, activity: Activity) -> Active<'_> {
        let mut state = self.state.lock();
        state.active[activity as usize] += 1;
        if activity == Activity::Polling && state.active[activity as usize] == 1 {
            self.set_awaiting(true);
        }
        Active(self, activity)
    }

    /// A poll that is dropped on a leaving node goes on elsewhere. One that has finished does not.
    pub fn note_poll_finished(&self) {
        let state = self.state.lock();
        if state.active[Activity::Polling as usize] == 0 && self.writer.order() != Order::Drive {
            self.set_awaiting(false);
        }
    }

    /// Stops or restarts the orphan clock.
    fn set_awaiting(&self, awaiting: bool) {
        let (now, Ok(mut draft)) = (self.node.now(), self.draft()) else { return };
        draft.edit(move |session| {
            session.edit_live(|live| {
                let since = live.awaiting_since.map(Time::from_millis);
                live.last_detach =
                    orphan_clock_start(Time::from_millis(live.last_detach), since, now).millis();
                live.awaiting_since = awaiting.then_some(now.millis());
            });
        });
        draft.send_now();
    }

    /// Called as a step finishes. Says whether crashes were on record, which this progress forgives.
    pub fn note_progress(&self) -> bool {
        let mut state = self.state.lock();
        state.suspect = None;
        std::mem::take(&mut state.has_crashes)
    }
}

impl Drop for Active<'_> {
    fn drop(&mut self) {
        let Self(run, activity) = *self;
        let mut state = run.state.lock();
        state.active[activity as usize] -= 1;
        if state.active[activity as usize] == 0 {
            if activity == Activity::Polling && run.writer.order() == Order::Drive {
                run.set_awaiting(false);
            }
            if state.waiting > 0 || run.writer.order() != Order::Drive {
                run.writer.nudge();
            }
        }
    }
}

impl State {
    pub fn is_working(&self) -> bool {
        self.active[Activity::Working as usize] > 0
    }

    pub fn stillness(&self) -> Stillness {
        if self.waiting == 0 || self.active != [0; 3] {
            return Stillness::Moving;
        }
        // A child's path is its parent's, a dot and a number, so it sorts right after its parent.
        let next_paths = self.handles.keys().skip(1).map(String::as_str).chain([""]);
        let mut handles = self.handles.iter().zip(next_paths);
        let is_parent =
            |path, next: &str| next.strip_prefix(path).is_some_and(|it| it.starts_with('.'));
        match handles.all(|((path, wait), next)| wait.is_some() || is_parent(path.as_str(), next)) {
            true => Stillness::Still,
            false => Stillness::Unsure,
        }
    }
}
