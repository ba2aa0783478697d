//! The shared, durable part of one turn's log.

use crate::encoded::Recent;
use crate::{Hub, Start, Tail};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::sync::Arc;
use std::task::Waker;
use turnkeep_log::{LogError, Position, Record, TurnId};
use turnkeep_proto::{Capabilities, Status};
use turnkeep_snapshot::Timeline;

/// One turn's durable log, folded, and the tails that wait for more of it.
pub struct Feed {
    pub(crate) hub: Arc<Hub>,
    turn: TurnId,
    pub(crate) state: Mutex<State>,
}

pub(crate) struct State {
    pub timeline: Timeline,
    /// One slot for each tail, and the slots that are free.
    pub wakers: SmallVec<[Option<Waker>; 1]>,
    pub free: Vec<usize>,
    /// How many interruptions there have been, and the latest.
    pub interruption: (u64, Option<Box<Interruption>>),
    pub recent: Recent,
}

/// Why streams end before their turn does.
#[derive(Clone, Debug)]
pub enum Interruption {
    /// This node is going away. Clients attach again.
    Handoff,
    /// This node cannot go on serving the turn.
    Error(Status),
}

impl State {
    pub fn tails(&self) -> usize {
        self.wakers.len() - self.free.len()
    }

    fn wake(&mut self) {
        self.wakers.iter_mut().filter_map(Option::take).for_each(Waker::wake);
    }
}

impl Feed {
    pub(crate) fn new(hub: Arc<Hub>, turn: TurnId) -> Self {
        let state = State {
            timeline: Timeline::new(turn),
            wakers: SmallVec::new(),
            free: Vec::new(),
            interruption: (0, None),
            recent: Recent::default(),
        };
        Self { hub, turn, state: Mutex::new(state) }
    }

    /// The turn.
    pub fn turn(&self) -> TurnId {
        self.turn
    }

    /// Publishes durable `records`, which begin at `start`. What the feed already has is skipped.
    /// Returns how many tails there are to read them.
    pub fn extend(&self, start: Position, records: Vec<Record>) -> Result<usize, LogError> {
        let mut state = self.state.lock();
        let position = state.timeline.position();
        let known = position.0.checked_sub(start.0).ok_or(LogError::Gap(position.0, start.0))?;
        let before = (state.timeline.end(), state.timeline.retractions());
        state.timeline.extend(Record::skip(records, known)?);
        if before != (state.timeline.end(), state.timeline.retractions()) {
            state.wake();
        }
        Ok(state.tails())
    }

    /// Ends the present tails, each after it has read what there is.
    pub fn interrupt(&self, why: Interruption) {
        let mut state = self.state.lock();
        state.interruption = (state.interruption.0 + 1, Some(Box::new(why)));
        state.wake();
    }

    /// Looks at the timeline. Publishing waits meanwhile.
    pub fn inspect<T>(&self, look: impl FnOnce(&Timeline) -> T) -> T {
        look(&self.state.lock().timeline)
    }

    /// How many tails there are.
    pub fn tails(&self) -> usize {
        self.state.lock().tails()
    }

    /// A new tail for a client with these capabilities.
    pub fn tail(self: &Arc<Self>, start: Start, capabilities: Capabilities) -> Tail {
        let mut state = self.state.lock();
        let slot = state.free.pop().unwrap_or_else(|| {
            state.wakers.push(None);
            state.wakers.len() - 1
        });
        Tail::new(self.clone(), slot, state.interruption.0, start, capabilities)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.hub.forget(self.turn);
    }
}
