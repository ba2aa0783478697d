//! The rare paths, as the evidence shows them. A run that never reaches one proves nothing of it.

use crate::{Evidence, Fault, StreamRecord};
use std::collections::BTreeMap;
use turnkeep::{Code, Payload};
use turnkeep_log::Entry;
use turnkeep_log::record::{StepEnd, StepKind, Verdict};

pub const FENCED: &str = "a write is fenced";

/// These are counted by the world, as they happen.
const WATCHED: [&str; 5] = [
    FENCED,
    "a write conflicts",
    "a commit is sent again",
    "a frame is torn",
    "an unsynced frame is lost",
];

type Sign<T> = (&'static str, fn(&T) -> bool);

const IN_LOGS: [Sign<Entry>; 19] = [
    ("a turn resumes after a crash", |it| matches!(it, Entry::Resumed(it) if it.after_crash)),
    ("a turn resumes after a handoff", |it| matches!(it, Entry::Resumed(it) if !it.after_crash)),
    ("output is retracted", |it| matches!(it, Entry::Retracted(_))),
    (
        "a step is retried",
        |it| matches!(it, Entry::StepFinished(it) if it.end() == StepEnd::Retrying),
    ),
    (
        "an effect is unknown",
        |it| matches!(it, Entry::StepFinished(it) if it.end() == StepEnd::Unknown),
    ),
    (
        "an idempotent effect runs again",
        |it| matches!(it, Entry::StepStarted(it) if it.kind() == StepKind::IdempotentEffect && it.origin.attempt > 1),
    ),
    ("a card is approved", |it| settles(it, Verdict::Approved)),
    ("a card is declined", |it| settles(it, Verdict::Declined)),
    ("a card is answered with text", |it| settles(it, Verdict::Answered)),
    ("a card expires", |it| settles(it, Verdict::Expired)),
    ("a message supersedes a wait", |it| settles(it, Verdict::Cancelled)),
    ("a client reports an operation", |it| settles(it, Verdict::Reported)),
    ("a new run takes what the last left", |it| matches!(it, Entry::RunStarted(_))),
    ("a turn is orphaned", |it| fails(it, Code::DeadlineExceeded, "orphan")),
    ("a crashed turn is abandoned", |it| fails(it, Code::Aborted, "stopped")),
    ("a crash loop is given up", |it| fails(it, Code::Aborted, "crashed")),
    ("a message interrupts a turn", |it| fails(it, Code::Cancelled, "new message")),
    ("a delete stops a turn", |it| fails(it, Code::Cancelled, "deleted")),
    ("an agent panics", |it| fails(it, Code::Internal, "crashed")),
];

const IN_STREAMS: [Sign<StreamRecord>; 5] = [
    (Fault::VanishingClient.name(), |it| it.left),
    ("a snapshot comes in mid-stream", |it| it.events.iter().skip(1).any(is_snapshot)),
    ("a repeated submit attaches", |it| {
        it.key.is_some() && it.events.first().is_some_and(is_snapshot)
    }),
    ("a stream is handed off", |it| {
        it.events.iter().any(|it| matches!(it.event, Some(Payload::Handoff(_))))
    }),
    ("an error ends only the stream", |it| {
        it.events
            .iter()
            .any(|it| it.sequence_number == 0 && matches!(it.event, Some(Payload::Status(_))))
    }),
];

fn is_snapshot(event: &turnkeep::Event) -> bool {
    matches!(event.event, Some(Payload::ResumeSnapshot(_)))
}

fn settles(entry: &Entry, verdict: Verdict) -> bool {
    matches!(entry, Entry::Opened(opened) if opened.settled.iter().any(|it| it.verdict() == verdict))
}

fn fails(entry: &Entry, code: Code, word: &str) -> bool {
    let Entry::Sealed(sealed) = entry else { return false };
    sealed.failure.as_ref().is_some_and(|it| it.code == code as i32 && it.message.contains(word))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    WATCHED.into_iter().chain(IN_LOGS.map(|it| it.0)).chain(IN_STREAMS.map(|it| it.0))
}

pub fn count(evidence: &Evidence, reached: &mut BTreeMap<&'static str, u64>) {
    let entries =
        Vec::from_iter(evidence.logs.values().flatten().filter_map(|record| record.entry.as_ref()));
    for (name, shows) in IN_LOGS {
        reached.insert(name, entries.iter().filter(|entry| shows(entry)).count() as u64);
    }
    for (name, shows) in IN_STREAMS {
        reached.insert(name, evidence.streams.iter().filter(|stream| shows(stream)).count() as u64);
    }
}
