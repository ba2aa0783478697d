//! Tails share a feed without getting in each other's way.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use turnkeep_hub::*;
use turnkeep_log::*;
use turnkeep_proto::{Event, Payload};

const TURN: TurnId = TurnId { session: SessionId(1), number: 1 };

fn opened() -> (Arc<Hub>, Arc<Feed>) {
    let hub = Hub::new(Arc::new(SystemClock), Duration::ZERO);
    let feed = hub.feed(TURN);
    let record = Record::new(Time::default(), Entry::Opened(Box::default()));
    feed.extend(Position(0), vec![record]).unwrap();
    (hub, feed)
}

fn say(feed: &Feed, start: u64, tokens: &[&str]) -> Result<usize, LogError> {
    let mut packer = Packer::default();
    for token in tokens {
        packer.push_delta(Channel::Text, &Origin::default(), token, Time::default());
    }
    feed.extend(Position(start), packer.take_records())
}

fn drain(tail: &mut Tail) -> Vec<Event> {
    let mut all = Vec::new();
    while let Poll::Ready(Some(events)) = tail.poll_events(&mut Context::from_waker(Waker::noop()))
    {
        all.extend(events);
    }
    all
}

#[test]
fn an_event_is_encoded_once_however_many_tails_read_it() {
    static ENCODED: AtomicUsize = AtomicUsize::new(0);
    let encode = |event: &Event, bytes: &mut Vec<u8>| {
        ENCODED.fetch_add(1, Relaxed);
        bytes.push(event.sequence_number as u8);
    };
    let (_, feed) = opened();
    let mut tails = Vec::from_iter((0..100).map(|_| feed.tail(Start::FirstEvent, <_>::default())));
    say(&feed, 1, &["a", "b"]).unwrap();
    for tail in &mut tails {
        let format = Format { name: "test", encode };
        let bytes = tail.poll_encoded(&mut Context::from_waker(Waker::noop()), &format);
        assert_eq!(bytes, Poll::Ready(Some(vec![1, 3].into())));
    }
    assert_eq!(ENCODED.load(Relaxed), 2);
}

#[test]
fn records_that_arrive_twice_are_sent_once_and_a_gap_is_refused() {
    let (_, feed) = opened();
    say(&feed, 1, &["a", "b"]).unwrap();
    say(&feed, 2, &["b", "c"]).unwrap();
    assert!(say(&feed, 5, &["e"]).is_err());
    let events = drain(&mut feed.tail(Start::FirstEvent, <_>::default()));
    assert_eq!(events[1].event, Some(Payload::TextChunk("abc".into())));
    assert_eq!(events[1].sequence_number, 4);
}

#[test]
fn a_handoff_follows_what_there_is_and_spares_later_tails() {
    let (_, feed) = opened();
    let mut early = feed.tail(Start::FirstEvent, <_>::default());
    say(&feed, 1, &["a"]).unwrap();
    feed.interrupt(Interruption::Handoff);
    let events = drain(&mut early);
    assert!(matches!(
        events[2],
        Event { event: Some(Payload::Handoff(_)), sequence_number: 0, .. }
    ));
    assert_eq!(drain(&mut feed.tail(Start::FirstEvent, <_>::default())).len(), 2);
}

#[test]
fn a_feed_goes_with_its_last_holder() {
    let (hub, feed) = opened();
    let tail = feed.tail(Start::Snapshot, <_>::default());
    drop(feed);
    assert_eq!(hub.find(TURN).unwrap().tails(), 1);
    drop(tail);
    assert!(hub.find(TURN).is_none());
}
