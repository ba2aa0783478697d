//! What a turn's log holds. These messages are the stored format: add fields, never renumber.

use crate::{Deltas, LogError, Time};
use bytes::Bytes;
use prost::{Enumeration, Message, Oneof};
use turnkeep_proto::{AssistantMessage, Capabilities, Event, Status, Struct};

/// One entry of a log, or a run of deltas.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(uint64, tag = "1")]
    millis: u64,
    /// What happened. Present in every record that [`unpack`](crate::unpack) returns.
    #[prost(oneof = "Entry", tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15")]
    pub entry: Option<Entry>,
}

/// The kinds of record.
#[derive(Clone, PartialEq, Oneof)]
pub enum Entry {
    /// The first record of a turn. It is event 1.
    #[prost(message, boxed, tag = "2")]
    Opened(Box<Opened>),
    /// Text, thought or artifact content. Each delta is an event.
    #[prost(message, tag = "3")]
    Deltas(Deltas),
    /// Any other event.
    #[prost(message, boxed, tag = "4")]
    Event(Box<Emitted>),
    /// An attempt at a step began.
    #[prost(message, tag = "5")]
    StepStarted(StepStarted),
    /// An attempt at a step ended.
    #[prost(message, tag = "6")]
    StepFinished(StepFinished),
    /// The output of this attempt no longer counts.
    #[prost(message, tag = "7")]
    Retracted(Origin),
    /// The last record of a turn. It is one event, or two if it names a failure.
    #[prost(message, tag = "8")]
    Sealed(Sealed),
    /// The driver left the turn for another node.
    #[prost(message, tag = "9")]
    Parked(Parked),
    /// A node took the turn over.
    #[prost(message, tag = "10")]
    Resumed(Resumed),
    /// A paused run ended without taking the user's input, so a new run began with it.
    #[prost(message, boxed, tag = "11")]
    RunStarted(Box<Input>),
    /// Something that later turns read and no client sees.
    #[prost(message, tag = "12")]
    Note(Note),
    /// What an attempt cost. A later record for the same attempt replaces an earlier one.
    #[prost(message, tag = "13")]
    Usage(Usage),
    /// A chunk of history that is not streamed.
    #[prost(message, tag = "14")]
    Payload(HistoryPayload),
    /// A message that the session was created with.
    #[prost(message, boxed, tag = "15")]
    Seed(Box<AssistantMessage>),
}

impl Record {
    /// A record of what happened at `time`.
    pub fn new(time: Time, entry: Entry) -> Self {
        Self { millis: time.millis(), entry: Some(entry) }
    }

    /// When it happened.
    pub fn time(&self) -> Time {
        Time::from_millis(self.millis)
    }

    /// How far it advances the log's position.
    pub fn entries(&self) -> u64 {
        match &self.entry {
            Some(Entry::Deltas(deltas)) => deltas.count() as u64,
            _ => 1,
        }
    }

    /// The bytes that it counts for against a turn's limit: its text, or else its encoding.
    pub fn weight(&self) -> usize {
        match &self.entry {
            Some(Entry::Deltas(deltas)) => deltas.text.len(),
            _ => self.encoded_len(),
        }
    }

    /// Drops the first `entries` entries of `records`.
    pub fn skip(mut records: Vec<Self>, mut entries: u64) -> Result<Vec<Self>, LogError> {
        let mut whole = 0;
        for record in &mut records {
            if entries < record.entries() {
                if let (1.., Some(Entry::Deltas(run))) = (entries, &mut record.entry) {
                    let first = run.skip(entries as usize, Time::from_millis(record.millis));
                    record.millis = first.ok_or(LogError::Unsound)?.millis();
                }
                break;
            }
            entries -= record.entries();
            whole += 1;
        }
        records.drain(..whole);
        Ok(records)
    }
}

/// A place in a run.
#[derive(Clone, Eq, PartialOrd, Ord, Message)]
pub struct Origin {
    /// The path of the branch. Empty for the trunk of a turn's first run.
    #[prost(string, tag = "1")]
    pub branch: String,
    /// The step's index in its branch, from 0. Outside steps, the index of the next one.
    #[prost(uint32, tag = "2")]
    pub step: u32,
    /// The attempt, from 1. Outside steps, 0.
    #[prost(uint32, tag = "3")]
    pub attempt: u32,
}

impl PartialEq for Origin {
    /// This runs for every token, and the path is nearly always empty. An empty string points to
    /// unmapped memory, on which `memcmp` with AVX-512 takes longer than all the rest of an emit.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.step, self.attempt, self.branch.len())
            == (other.step, other.attempt, other.branch.len())
            && (self.branch.is_empty() || self.branch == other.branch)
    }
}

/// What a user sent.
#[derive(Clone, PartialEq, Message)]
pub struct Input {
    /// The text.
    #[prost(string, tag = "1")]
    pub message: String,
    /// The URIs of attached files, which the engine never fetches.
    #[prost(string, repeated, tag = "2")]
    pub attachments: Vec<String>,
    /// An opaque token from the client.
    #[prost(string, tag = "3")]
    pub context_token: String,
}

impl Input {
    /// Whether the user said nothing and attached nothing.
    pub fn is_empty(&self) -> bool {
        self.message.is_empty() && self.attachments.is_empty()
    }

    /// Several inputs as one, with a blank line between their messages and the latest token.
    pub fn joined(inputs: &[Self]) -> Self {
        let messages = inputs.iter().map(|input| input.message.as_str());
        Self {
            message: Vec::from_iter(messages.filter(|text| !text.is_empty())).join("\n\n"),
            attachments: inputs.iter().flat_map(|input| input.attachments.clone()).collect(),
            context_token: inputs.last().map(|last| last.context_token.clone()).unwrap_or_default(),
        }
    }
}

/// The request that opened a turn.
#[derive(Clone, PartialEq, Message)]
pub struct Opened {
    /// What the user sent.
    #[prost(message, required, tag = "1")]
    pub input: Input,
    /// What the client declared.
    #[prost(message, required, tag = "2")]
    pub capabilities: Capabilities,
    /// The cards and operations of the paused run that this request settled.
    #[prost(message, repeated, tag = "3")]
    pub settled: Vec<Settled>,
    /// The client's own id for its message.
    #[prost(string, tag = "4")]
    pub message_id: String,
    /// The turns that this one takes the place of, if its message is an edit or a second try.
    #[prost(message, optional, tag = "5")]
    pub superseded: Option<Superseded>,
}

/// Turns that have left history and the prompt.
#[derive(Clone, PartialEq, Message)]
pub struct Superseded {
    /// The first. The last is the one before the turn that supersedes them.
    #[prost(uint32, tag = "1")]
    pub first_turn: u32,
    /// The effects that they had, which nothing takes back.
    #[prost(message, repeated, tag = "2")]
    pub effects: Vec<PastEffect>,
}

/// An effect that has happened, or may have.
#[derive(Clone, PartialEq, Message)]
pub struct PastEffect {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Whether it is known to have happened.
    #[prost(bool, tag = "2")]
    pub done: bool,
    /// The arguments of the tool call that its branch showed just before it, as JSON, if there was one.
    #[prost(string, tag = "3")]
    pub arguments: String,
}

/// The end of a wait for a card or an operation.
#[derive(Clone, PartialEq, Message)]
pub struct Settled {
    /// The card's id, or the operation's name.
    #[prost(string, tag = "1")]
    pub id: String,
    /// How it ended.
    #[prost(enumeration = "Verdict", tag = "2")]
    pub verdict: i32,
}

impl Settled {
    /// Whether this approves a card.
    pub fn is_approval(&self) -> bool {
        self.verdict() == Verdict::Approved
    }
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Verdict {
    /// Other input, or a stop, took its place.
    Cancelled = 0,
    /// The user approved the card.
    Approved = 1,
    /// The user declined the card.
    Declined = 2,
    /// The user answered the card with text.
    Answered = 3,
    /// Nobody answered in time.
    Expired = 4,
    /// A client said that the operation is done.
    Reported = 5,
}

/// An event other than a delta, without its number, id and time.
#[derive(Clone, PartialEq, Message)]
pub struct Emitted {
    /// Where it was emitted.
    #[prost(message, required, tag = "1")]
    pub origin: Origin,
    /// The event.
    #[prost(message, required, tag = "2")]
    pub event: Event,
}

/// The kinds of step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum StepKind {
    /// Work that may run again.
    Step = 0,
    /// Work that must not.
    Effect = 1,
    /// An effect that may run again under the same key.
    IdempotentEffect = 2,
    /// A value of the engine's own: a time, a random number, the input that was taken.
    Value = 3,
    /// The start of a branch.
    Branch = 4,
    /// A wait for a card.
    Card = 5,
    /// A wait for an operation.
    Operation = 6,
}

/// The start of an attempt.
#[derive(Clone, PartialEq, Message)]
pub struct StepStarted {
    /// The step and the attempt.
    #[prost(message, required, tag = "1")]
    pub origin: Origin,
    /// Its kind.
    #[prost(enumeration = "StepKind", tag = "2")]
    pub kind: i32,
    /// Its name.
    #[prost(string, tag = "3")]
    pub name: String,
    /// What a wait must remember.
    #[prost(bytes = "bytes", tag = "4")]
    pub detail: Bytes,
}

/// The end of an attempt.
#[derive(Clone, PartialEq, Message)]
pub struct StepFinished {
    /// The step and the attempt.
    #[prost(message, required, tag = "1")]
    pub origin: Origin,
    /// How it ended.
    #[prost(enumeration = "StepEnd", tag = "2")]
    pub end: i32,
    /// The result or the error, in MessagePack with field names.
    #[prost(bytes = "bytes", tag = "3")]
    pub value: Bytes,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum StepEnd {
    /// With a result.
    Done = 0,
    /// With an error, for good.
    Failed = 1,
    /// With an error, and another attempt follows.
    Retrying = 2,
    /// The effect may have happened, or may yet.
    Unknown = 3,
}

/// The end of a turn. An effect that is unfinished at this point has the outcome `Unknown`.
#[derive(Clone, PartialEq, Message)]
pub struct Sealed {
    /// Why the turn was abandoned, unless it completed.
    #[prost(message, optional, tag = "1")]
    pub failure: Option<Status>,
    /// The run waits for a card or an operation, and goes on in a later turn.
    #[prost(bool, tag = "2")]
    pub paused: bool,
    /// The apps that the turn touched.
    #[prost(string, repeated, tag = "3")]
    pub touched_apps: Vec<String>,
}

/// A handoff.
#[derive(Clone, PartialEq, Message)]
pub struct Parked {}

/// A takeover.
#[derive(Clone, PartialEq, Message)]
pub struct Resumed {
    /// The last driver's lease had lapsed.
    #[prost(bool, tag = "1")]
    pub after_crash: bool,
}

/// An agent's private note.
#[derive(Clone, PartialEq, Message)]
pub struct Note {
    /// Where it was written.
    #[prost(message, required, tag = "1")]
    pub origin: Origin,
    /// Its name.
    #[prost(string, tag = "2")]
    pub key: String,
    /// Its content, in MessagePack with field names.
    #[prost(bytes = "bytes", tag = "3")]
    pub value: Bytes,
}

/// The tokens that one attempt cost. A count that the provider did not give is absent, not zero.
#[derive(Clone, PartialEq, Message)]
pub struct Usage {
    /// The attempt.
    #[prost(message, required, tag = "1")]
    pub origin: Origin,
    /// Tokens sent to the model.
    #[prost(uint64, optional, tag = "2")]
    pub input_tokens: Option<u64>,
    /// Tokens that it produced.
    #[prost(uint64, optional, tag = "3")]
    pub output_tokens: Option<u64>,
}

/// A `payload` chunk of the model's message.
#[derive(Clone, PartialEq, Message)]
pub struct HistoryPayload {
    /// Where it was emitted.
    #[prost(message, required, tag = "1")]
    pub origin: Origin,
    /// Its content.
    #[prost(message, required, tag = "2")]
    pub value: Struct,
}
