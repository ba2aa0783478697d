//! One client's cursor.

use crate::encoded::Key;
use crate::feed::State;
use crate::{Feed, Format, Interruption};
use bytes::Bytes;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use turnkeep_proto::{Capabilities, Event, Payload, TurnHandoffEvent, turn_handoff_event::Reason};
use turnkeep_snapshot::Cursor;

/// How a tail begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// With event 1, for the client that opened the turn.
    FirstEvent,
    /// With a snapshot.
    Snapshot,
}

/// A cursor in a [`Feed`]. It ends after `turnCompleted`, or after an [`Interruption`].
pub struct Tail {
    feed: Arc<Feed>,
    slot: usize,
    cursor: Cursor,
    /// The retractions that the client's picture includes, or `None` before its first snapshot.
    retractions: Option<u64>,
    interruptions: u64,
    capabilities: Capabilities,
    ended: bool,
}

/// What a tail has to send next.
enum Next {
    /// Whatever follows the cursor.
    Events,
    /// An event that is this tail's alone.
    Own(Box<Event>),
}

impl Tail {
    pub(crate) fn new(
        feed: Arc<Feed>,
        slot: usize,
        interruptions: u64,
        start: Start,
        capabilities: Capabilities,
    ) -> Self {
        let retractions = (start == Start::FirstEvent).then_some(0);
        let cursor = Cursor::default();
        Self { feed, slot, cursor, retractions, interruptions, capabilities, ended: false }
    }

    /// The feed that it reads.
    pub fn feed(&self) -> &Arc<Feed> {
        &self.feed
    }

    /// The next events, at least one.
    pub fn poll_events(&mut self, context: &mut Context<'_>) -> Poll<Option<Vec<Event>>> {
        let feed = self.feed.clone();
        let mut state = feed.state.lock();
        loop {
            let events = match ready!(self.poll_next(&mut state, context)) {
                None => return Poll::Ready(None),
                Some(Next::Own(event)) => vec![*event],
                Some(Next::Events) => self.read(&state),
            };
            if !events.is_empty() {
                return Poll::Ready(Some(events));
            }
        }
    }

    /// The next events, at least one, in a wire format.
    pub fn poll_encoded(
        &mut self,
        context: &mut Context<'_>,
        format: &Format,
    ) -> Poll<Option<Bytes>> {
        let feed = self.feed.clone();
        loop {
            let mut state = feed.state.lock();
            let bytes = match ready!(self.poll_next(&mut state, context)) {
                None => return Poll::Ready(None),
                Some(Next::Own(event)) => {
                    drop(state);
                    format.encode_all(&[*event])
                }
                Some(Next::Events) if state.tails() == 1 => {
                    let events = self.read(&state);
                    drop(state);
                    format.encode_all(&events)
                }
                Some(Next::Events) => self.read_shared(&mut state, format),
            };
            if !bytes.is_empty() {
                return Poll::Ready(Some(bytes));
            }
        }
    }

    fn poll_next(&mut self, state: &mut State, context: &mut Context<'_>) -> Poll<Option<Next>> {
        let timeline = &state.timeline;
        if self.ended {
            return Poll::Ready(None);
        }
        if self.retractions != Some(timeline.retractions()) {
            return Poll::Ready(Some(Next::Own(self.snapshot(state))));
        }
        if self.cursor != timeline.end() {
            return Poll::Ready(Some(Next::Events));
        }
        if timeline.is_sealed() {
            return Poll::Ready(None);
        }
        if let (count, Some(why)) = &state.interruption
            && *count != self.interruptions
        {
            self.ended = true;
            let payload = match &**why {
                Interruption::Error(status) => Payload::Status(status.clone()),
                Interruption::Handoff => Payload::Handoff(TurnHandoffEvent {
                    turn_id: timeline.id().to_string(),
                    reason: Reason::ServerRestart.into(),
                }),
            };
            return Poll::Ready(Some(Next::Own(self.envelope(payload, true))));
        }
        state.wakers[self.slot] = Some(context.waker().clone());
        Poll::Pending
    }

    fn snapshot(&mut self, state: &State) -> Box<Event> {
        let (mut snapshot, cursor) = state.timeline.snapshot();
        (self.cursor, self.retractions) = (cursor, Some(state.timeline.retractions()));
        snapshot.events = self.allowed(snapshot.events);
        let (hub, live) = (&self.feed.hub, !state.timeline.is_sealed());
        snapshot.orphan_deadline_time = live.then(|| (hub.clock.now() + hub.orphan_after).into());
        self.envelope(Payload::ResumeSnapshot(snapshot), live)
    }

    fn envelope(&self, payload: Payload, turn_in_progress: bool) -> Box<Event> {
        let event_time = Some(self.feed.hub.clock.now().into());
        Box::new(Event { event_time, turn_in_progress, ..payload.into() })
    }

    fn read(&mut self, state: &State) -> Vec<Event> {
        let events;
        (events, self.cursor) = state.timeline.read(self.cursor);
        self.allowed(events)
    }

    fn read_shared(&mut self, state: &mut State, format: &Format) -> Bytes {
        let key = Key {
            from: self.cursor,
            retractions: state.timeline.retractions(),
            capabilities: self.capabilities,
            format: format.name,
        };
        if let Some((next, bytes)) = state.recent.get(&key) {
            self.cursor = next;
            return bytes;
        }
        let bytes = format.encode_all(&self.read(state));
        state.recent.put(key, self.cursor, bytes.clone());
        bytes
    }

    fn allowed(&self, events: Vec<Event>) -> Vec<Event> {
        events.into_iter().filter_map(|event| self.capabilities.restrict(event)).collect()
    }
}

impl Drop for Tail {
    fn drop(&mut self) {
        let mut state = self.feed.state.lock();
        state.wakers[self.slot] = None;
        state.free.push(self.slot);
        if state.tails() < 2 {
            state.recent = Default::default();
        }
    }
}
