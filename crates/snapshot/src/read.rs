//! Reading a timeline: from a cursor, or as a snapshot.

use crate::timeline::{Body, Item, Lane, Timeline, same_attempt};
use prost::Message;
use std::fmt::Write;
use turnkeep_log::MAX_RUN_BYTES;
use turnkeep_proto::{ArtifactChunk, Event, Payload, TurnResumeSnapshot, artifact_chunk};

/// The largest event that an agent may emit whole. With its envelope it fits gRPC's 4 MiB.
pub const MAX_EVENT_BYTES: usize = 3 << 20;
const MAX_SNAPSHOT_BYTES: usize = (4 << 20) - (64 << 10);
/// More than an event's id, time and number take.
const ENVELOPE_BYTES: usize = 96;
/// Room for nearly any event's id.
const EVENT_ID_BYTES: usize = 32;
/// One read stops soon after this much, which bounds what a slow client pins in memory.
const READ_BYTES: usize = 256 << 10;

/// A reader's place in a [`Timeline`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    item: usize,
    /// How much of that item's text has been read.
    offset: usize,
}

impl Item {
    fn size(&self, offset: usize) -> usize {
        match &self.body {
            Body::Run(_, text) => text.len() - offset + ENVELOPE_BYTES,
            Body::Event(event) => event.encoded_len() + ENVELOPE_BYTES,
            Body::HistoryOnly(_) | Body::Retracted => 0,
        }
    }

    fn is_progress(&self) -> bool {
        matches!(&self.body, Body::Event(event)
            if matches!(&event.event, Some(Payload::Status(status)) if status.code == 0))
    }

    fn has_rider(&self) -> bool {
        matches!(&self.body, Body::Event(event) if event.has_rider())
    }
}

impl Lane {
    pub(crate) fn event(&self, text: String) -> Event {
        Event::from(match self {
            Self::Text => Payload::TextChunk(text),
            Self::Thought => Payload::ThoughtChunk(text),
            Self::Artifact(id) => Payload::ArtifactChunk(ArtifactChunk {
                artifact_id: id.clone(),
                content_delta: text,
                state: artifact_chunk::State::Delta.into(),
                ..ArtifactChunk::default()
            }),
        })
    }
}

impl Timeline {
    /// The cursor that has read everything so far.
    pub fn end(&self) -> Cursor {
        self.cursor_before(self.items.len())
    }

    /// The events after `cursor`, or a first part of them, and the cursor to go on from.
    pub fn read(&self, cursor: Cursor) -> (Vec<Event>, Cursor) {
        let mut events = Merger::new(self);
        let (mut index, mut offset, mut size) = (cursor.item, cursor.offset, 0);
        while let Some(item) = self.items.get(index).filter(|_| size < READ_BYTES) {
            size += item.size(offset);
            events.add(item, offset);
            (index, offset) = (index + 1, 0);
        }
        (events.finish(), self.cursor_before(index))
    }

    /// The turn from its start, compacted, and the cursor that follows it. A turn that is too
    /// large for one message is resolved to an earlier position.
    pub fn snapshot(&self) -> (TurnResumeSnapshot, Cursor) {
        let (count, last_progress) = self.snapshot_extent();
        let mut events = Merger::new(self);
        for (index, item) in self.items[..count].iter().enumerate() {
            match &item.body {
                Body::Event(event) if item.is_progress() && Some(index) != last_progress => {
                    if event.has_rider() {
                        events.push(item, Event { event: None, ..(**event).clone() });
                    }
                }
                _ => events.add(item, 0),
            }
        }
        let snapshot = TurnResumeSnapshot {
            turn_id: self.id.to_string(),
            resolved_sequence_number: self.items[..count].last().map_or(0, |item| item.sequence.0),
            events: events.finish(),
            orphan_deadline_time: None,
        };
        (snapshot, self.cursor_before(count))
    }

    /// How many items fit a snapshot, and which of them is the last progress status.
    fn snapshot_extent(&self) -> (usize, Option<usize>) {
        let without_turn_completed = self.items.len() - usize::from(self.is_sealed());
        let (mut size, mut progress_size, mut last_progress) = (0, 0, None);
        for (index, item) in self.items[..without_turn_completed].iter().enumerate() {
            if item.is_progress() && !item.has_rider() {
                progress_size = item.size(0);
            } else {
                size += item.size(0);
            }
            if size + progress_size > MAX_SNAPSHOT_BYTES {
                return (index, last_progress);
            }
            if item.is_progress() {
                last_progress = Some(index);
            }
        }
        (without_turn_completed, last_progress)
    }

    /// A cursor stays inside the last run, as that may still grow.
    fn cursor_before(&self, index: usize) -> Cursor {
        match self.items.last().map(|item| &item.body) {
            Some(Body::Run(_, text)) if index == self.items.len() => {
                Cursor { item: index - 1, offset: text.len() }
            }
            _ => Cursor { item: index, offset: 0 },
        }
    }
}

/// Turns items into events, and joins the runs that end up side by side.
struct Merger<'a> {
    timeline: &'a Timeline,
    events: Vec<Event>,
    run: Option<(&'a Item, &'a Lane, String)>,
}

impl<'a> Merger<'a> {
    fn new(timeline: &'a Timeline) -> Self {
        Self { timeline, events: Vec::new(), run: None }
    }

    fn add(&mut self, item: &'a Item, offset: usize) {
        match &item.body {
            Body::Run(lane, text) if offset < text.len() => {
                self.add_run(item, lane, &text[offset..])
            }
            Body::Event(event) => self.push(item, (**event).clone()),
            _ => {}
        }
    }

    fn add_run(&mut self, item: &'a Item, lane: &'a Lane, text: &str) {
        match &mut self.run {
            Some((last, last_lane, joined))
                if *last_lane == lane
                    && same_attempt(&last.origin, &item.origin)
                    && joined.len() + text.len() <= MAX_RUN_BYTES =>
            {
                joined.push_str(text);
                *last = item;
            }
            _ => {
                self.end_run();
                self.run = Some((item, lane, text.to_owned()));
            }
        }
    }

    fn end_run(&mut self) {
        if let Some((item, lane, text)) = self.run.take() {
            self.push(item, lane.event(text));
        }
    }

    fn push(&mut self, item: &Item, mut event: Event) {
        self.end_run();
        let number = item.sequence.0;
        if number > 1 {
            event.event_id = String::with_capacity(EVENT_ID_BYTES);
            _ = write!(event.event_id, "{}-{number}", self.timeline.id);
        }
        event.sequence_number = number;
        event.event_time = Some(item.last_time.into());
        event.turn_in_progress = !matches!(event.event, Some(Payload::TurnCompleted(_)));
        if self.events.is_empty() {
            // Most reads yield one event, and an event is large.
            self.events.reserve_exact(1);
        }
        self.events.push(event);
    }

    fn finish(mut self) -> Vec<Event> {
        self.end_run();
        self.events
    }
}
