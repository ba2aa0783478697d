//! From records to numbered events.

use smallvec::SmallVec;
use turnkeep_log::record::{Origin, Sealed};
use turnkeep_log::{
    Channel, Deltas, Entry, MAX_RUN_BYTES, Position, Record, Sequence, Time, TurnId,
};
use turnkeep_proto::turn_completed_event::Reason;
use turnkeep_proto::{Event, Payload, Struct, TurnCompletedEvent, TurnMetadata};

/// A turn's events so far, with adjacent deltas joined.
///
/// Numbers are not stored: they are counted here, so the way that records are counted is part of
/// the stored format.
#[derive(Debug)]
pub struct Timeline {
    pub(crate) id: TurnId,
    /// A plain answer has only its first event and its text.
    pub(crate) items: SmallVec<[Item; 2]>,
    pub(crate) sequence: Sequence,
    position: Position,
    retractions: u64,
    progress: Time,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Driven,
    Parked,
    Sealed,
}

#[derive(Debug)]
pub(crate) struct Item {
    /// The number of the last event in or before this item.
    pub sequence: Sequence,
    pub first_time: Time,
    pub last_time: Time,
    pub origin: Origin,
    pub body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    /// Only the last item's text ever grows, and never past [`MAX_RUN_BYTES`].
    Run(Lane, String),
    Event(Box<Event>),
    HistoryOnly(Struct),
    Retracted,
}

/// An owned [`Channel`].
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Text,
    Thought,
    Artifact(String),
}

impl From<Channel<'_>> for Lane {
    fn from(channel: Channel<'_>) -> Self {
        match channel {
            Channel::Text => Self::Text,
            Channel::Thought => Self::Thought,
            Channel::Artifact(id) => Self::Artifact(id.to_owned()),
        }
    }
}

/// Whether deltas from these two places may share an event: all output outside steps may.
pub(crate) fn same_attempt(a: &Origin, b: &Origin) -> bool {
    (a.attempt == 0 && b.attempt == 0) || a == b
}

impl Timeline {
    /// The timeline of a turn with no records yet.
    pub fn new(id: TurnId) -> Self {
        Self {
            id,
            items: SmallVec::new(),
            sequence: Sequence(0),
            position: Position(0),
            retractions: 0,
            progress: Time::default(),
            phase: Phase::Driven,
        }
    }

    /// The turn.
    pub fn id(&self) -> TurnId {
        self.id
    }

    /// How much of the log has been folded in.
    pub fn position(&self) -> Position {
        self.position
    }

    /// How many retractions there have been. When this rises, readers need a new snapshot.
    pub fn retractions(&self) -> u64 {
        self.retractions
    }

    /// The time of the latest record.
    pub fn last_progress(&self) -> Time {
        self.progress
    }

    /// Whether the turn has ended.
    pub fn is_sealed(&self) -> bool {
        self.phase == Phase::Sealed
    }

    /// Whether the turn waits for a new driver after a handoff.
    pub fn is_parked(&self) -> bool {
        self.phase == Phase::Parked
    }

    /// Folds in the records that follow [`position`](Self::position).
    pub fn extend(&mut self, records: impl IntoIterator<Item = Record>) {
        for record in records {
            self.position = self.position.advance(record.entries());
            self.progress = record.time();
            match record.entry {
                Some(Entry::Deltas(deltas)) => self.push_deltas(deltas),
                Some(Entry::Event(emitted)) => self.push_event(emitted.origin, emitted.event),
                Some(Entry::Opened(_)) => {
                    let turn_metadata = Some(TurnMetadata::default());
                    self.push_event(Origin::default(), Event { turn_metadata, ..Event::default() });
                }
                Some(Entry::Payload(chunk)) => {
                    self.push(chunk.origin, Body::HistoryOnly(chunk.value));
                }
                Some(Entry::Retracted(origin)) => self.retract(&origin),
                Some(Entry::Sealed(sealed)) => self.seal(sealed),
                Some(Entry::Parked(_)) => self.phase = Phase::Parked,
                Some(Entry::Resumed(_)) => self.phase = Phase::Driven,
                _ => {}
            }
        }
    }

    fn push(&mut self, origin: Origin, body: Body) {
        let (sequence, time) = (self.sequence, self.progress);
        self.items.push(Item { sequence, first_time: time, last_time: time, origin, body });
    }

    fn push_event(&mut self, origin: Origin, event: Event) {
        self.sequence.0 += 1;
        self.push(origin, Body::Event(Box::new(event)));
    }

    fn push_deltas(&mut self, deltas: Deltas) {
        self.sequence.0 += deltas.count() as i64;
        let (lane, last_time) = (Lane::from(deltas.channel()), deltas.last_time(self.progress));
        match self.items.last_mut() {
            Some(Item { body: Body::Run(last_lane, text), origin, .. })
                if *last_lane == lane
                    && same_attempt(origin, deltas.origin())
                    && text.len() + deltas.text.len() <= MAX_RUN_BYTES =>
            {
                text.push_str(&deltas.text);
            }
            _ => self.push(deltas.origin().clone(), Body::Run(lane, deltas.text)),
        }
        self.progress = last_time;
        if let Some(item) = self.items.last_mut() {
            (item.sequence, item.last_time) = (self.sequence, last_time);
        }
    }

    fn retract(&mut self, attempt: &Origin) {
        self.retractions += 1;
        for item in self.items.iter_mut().rev() {
            let Origin { branch, step, attempt: number } = &item.origin;
            if item.origin == *attempt {
                item.body = Body::Retracted;
            } else if *number > 0 && *step < attempt.step && *branch == attempt.branch {
                break;
            }
        }
    }

    fn seal(&mut self, sealed: Sealed) {
        let reason = if sealed.failure.is_some() { Reason::Abandoned } else { Reason::Completed };
        if let Some(failure) = sealed.failure {
            self.push_event(Origin::default(), Payload::Status(failure).into());
        }
        let end = TurnCompletedEvent {
            turn_id: self.id.to_string(),
            reason: reason.into(),
            final_sequence_number: self.sequence.0 + 1,
            touched_apps: sealed.touched_apps,
        };
        self.push_event(Origin::default(), Payload::TurnCompleted(end).into());
        self.phase = Phase::Sealed;
    }
}
