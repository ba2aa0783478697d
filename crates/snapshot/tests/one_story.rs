//! A snapshot at any position plus its tail folds to the same as the unbroken stream.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use turnkeep_log::record::*;
use turnkeep_log::{Channel, MAX_RUN_BYTES, Packer, SessionId, Time, TurnId, repack, unpack};
use turnkeep_proto::artifact_chunk::State;
use turnkeep_proto::*;
use turnkeep_snapshot::{Cursor, PastTurn, Timeline, View};

const TURN: TurnId = TurnId { session: SessionId(1), number: 1 };
const NOW: Time = Time::from_millis(1);

fn delta(channel: Channel<'_>, origin: &Origin, text: &str) -> Record {
    let mut packer = Packer::default();
    packer.push_delta(channel, origin, text, NOW);
    packer.take_records().remove(0)
}

fn emitted(origin: &Origin, event: Event) -> Record {
    Record::new(NOW, Entry::Event(Box::new(Emitted { origin: origin.clone(), event })))
}

fn opened() -> Record {
    Record::new(NOW, Entry::Opened(Box::default()))
}

fn progress(text: &str) -> Event {
    Payload::Status(Status::new(Code::Ok, text)).into()
}

fn payload(kind: u8, text: String) -> Option<Payload> {
    let artifact = |state: State| {
        let (artifact_id, display_name) = ("a".into(), text.clone());
        let state = state.into();
        Payload::ArtifactChunk(ArtifactChunk { artifact_id, display_name, state, ..<_>::default() })
    };
    Some(match kind {
        0..=2 => Payload::Status(Status::new(Code::Ok, text)),
        3 => Payload::ToolCall(ToolCall { id: text, ..<_>::default() }),
        4 => Payload::ToolResponse(ToolResponse { id: text, ..<_>::default() }),
        5 => artifact(State::Started),
        6 => artifact(State::Closed),
        7 => artifact(State::Finalized),
        8 => Payload::OptionQuestionsChunk(<_>::default()),
        9 => Payload::ConfirmationRequest(<_>::default()),
        10 => Payload::SessionCheckpoint(SessionCheckpoint { user_intent: text }),
        11 => Payload::TextChunk(text),
        _ => return None,
    })
}

/// A whole turn: two branches that run steps and retry them, and output outside steps.
fn turn() -> impl Strategy<Value = Vec<Record>> {
    let action = (0..30u8, 0..3usize, "[a-c한🙂]{1,3}", 0..8u8);
    (prop::collection::vec(action, 0..40), any::<bool>()).prop_map(|(actions, fails)| {
        let step = |branch: &str| Origin { branch: branch.into(), step: 0, attempt: 1 };
        let mut origins = [Origin::default(), step("1"), step("2")];
        let mut log = vec![opened()];
        for (kind, place, text, rider) in actions {
            let origin = &mut origins[place];
            log.push(match kind {
                0..=12 => {
                    let ui = UiEvent { json_payload: text.clone(), ..<_>::default() };
                    let flags = TurnMetadata { contract_related: kind % 2 == 0, ..<_>::default() };
                    let event = Event {
                        event: payload(kind, text),
                        ui_event: (rider == 0).then_some(ui),
                        turn_metadata: (rider == 1).then_some(flags),
                        ..Event::default()
                    };
                    emitted(origin, event)
                }
                13..=15 => delta(Channel::Thought, origin, &text),
                16..=17 => delta(Channel::Artifact("a"), origin, &text),
                18..=19 if place > 0 => {
                    let record = Record::new(NOW, Entry::Retracted(origin.clone()));
                    origin.attempt += 1;
                    record
                }
                20 if place > 0 => {
                    (origin.step, origin.attempt) = (origin.step + 1, 1);
                    Record::new(NOW, Entry::StepFinished(<_>::default()))
                }
                _ => delta(Channel::Text, origin, &text),
            });
        }
        let failure = fails.then(|| Status::new(Code::Cancelled, "stopped"));
        log.push(Record::new(NOW, Entry::Sealed(Sealed { failure, ..<_>::default() })));
        log
    })
}

/// The events that a client gets if it joins after `joined` records and reads after each `stride`.
fn stream(log: &[Record], joined: usize, stride: usize) -> Vec<Event> {
    let mut timeline = Timeline::new(TURN);
    let (mut events, mut cursor) = (Vec::new(), Cursor::default());
    let mut retractions = if joined == 0 { Some(0) } else { None };
    for records in [&log[..joined]].into_iter().chain(log[joined..].chunks(stride)) {
        timeline.extend(records.iter().cloned());
        if retractions.replace(timeline.retractions()) != Some(timeline.retractions()) {
            let snapshot;
            (snapshot, cursor) = timeline.snapshot();
            events.push(Payload::ResumeSnapshot(snapshot).into());
        }
        while cursor != timeline.end() {
            let more;
            (more, cursor) = timeline.read(cursor);
            events.extend(more);
        }
    }
    events
}

/// The same turn had its retracted attempts never emitted anything, so with no snapshot at all.
fn never_retried(log: &[Record]) -> Vec<Record> {
    let retracted = |origin: &Origin| {
        log.iter().any(|record| record.entry == Some(Entry::Retracted(origin.clone())))
    };
    let stands = |record: &&Record| match &record.entry {
        Some(Entry::Deltas(deltas)) => !retracted(deltas.origin()),
        Some(Entry::Event(emitted)) => !retracted(&emitted.origin),
        Some(Entry::Retracted(_)) => false,
        _ => true,
    };
    log.iter().filter(stands).cloned().collect()
}

fn snapshot_of(log: Vec<Record>) -> TurnResumeSnapshot {
    let mut timeline = Timeline::new(TURN);
    timeline.extend(log);
    timeline.snapshot().0
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_snapshot_anywhere_plus_its_tail_folds_like_the_unbroken_stream(
        log in turn(), stride in 1..5usize,
    ) {
        let unbroken = View::from_iter(stream(&log, 0, 1));
        for joined in 1..=log.len() {
            let events = stream(&log, joined, stride);
            let mut floor = 0;
            for event in &events {
                if let Some(Payload::ResumeSnapshot(snapshot)) = &event.event {
                    prop_assert!(snapshot.events.iter().all(|inner| inner.turn_in_progress));
                    floor = snapshot.resolved_sequence_number;
                } else {
                    prop_assert!(event.sequence_number > floor);
                    floor = event.sequence_number;
                }
            }
            prop_assert_eq!(&View::from_iter(events), &unbroken);
        }
        let clean = View::from_iter(stream(&never_retried(&log), 0, 1));
        prop_assert_eq!((clean.parts, clean.progress), (unbroken.parts, unbroken.progress));
    }

    #[test]
    fn history_tells_the_same_story_after_repacking(log in turn()) {
        let packed = repack(&turnkeep_log::Block::of(&log).bytes).unwrap().0;
        let past = PastTurn::fold(TURN, unpack(&packed.bytes).unwrap());
        prop_assert_eq!(past.view, View::from_iter(stream(&log, 0, 1)));
    }
}

#[test]
fn a_snapshot_merges_deltas_and_keeps_only_the_last_progress() {
    let outside = Origin::default();
    let text = |text| delta(Channel::Text, &outside, text);
    let log = vec![
        opened(),
        text("a"),
        emitted(&outside, progress("first")),
        text("b"),
        emitted(&outside, progress("last")),
        delta(Channel::Text, &Origin { attempt: 1, ..Origin::default() }, "in a step"),
        text("c"),
    ];
    let events = snapshot_of(log).events.into_iter().map(|e| (e.sequence_number, e.event));
    let chunk = |text: &str| Some(Payload::TextChunk(text.into()));
    let last = progress("last").event;
    assert_eq!(
        Vec::from_iter(events),
        [(1, None), (4, chunk("ab")), (5, last), (6, chunk("in a step")), (7, chunk("c"))]
    );
}

#[test]
fn a_large_turn_resolves_early_and_the_rest_follows_in_events_of_at_most_a_mebibyte() {
    let piece = delta(Channel::Text, &Origin::default(), &"x".repeat(100_000));
    let log = [vec![opened()], vec![piece; 100]].concat();
    let events = stream(&log, log.len(), 1);
    assert!(events[0].encoded_len() < 4 << 20);
    assert!(events.len() > 5);
    assert!(events[1..].iter().all(|event| event.encoded_len() < MAX_RUN_BYTES + 100));
    assert_eq!(View::from_iter(events).text().len(), 10_000_000);
}
