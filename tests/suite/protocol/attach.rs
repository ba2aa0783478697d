//! Attaching: the snapshot and its tail.

use super::*;
use prost::Message;
use turnkeep::Chat;
use turnkeep_tests::*;

fn resume_from(number: i64) -> ChatRequest {
    ChatRequest { name: S.into(), resume_from_sequence_number: Some(number), ..Default::default() }
}

fn attach_to(turn_id: Option<String>) -> Chat {
    Chat { turn_id, ..ChatRequest::attach(S).into() }
}

on_every_wire! {
    async fn any_cursor_gets_the_whole_turn_compacted_and_then_the_tail(wire) {
        let site = Site::start(wire, |_| {}).await;
        let mut first = site.say(S, "text a; progress 1; text b; progress 2; text c; gate g; text d").await;
        first.until_text("abc").await;
        let mut others = Vec::new();
        for request in [ChatRequest::attach(S), resume_from(0), resume_from(4), resume_from(999)] {
            let mut other = site.chat(request).await.unwrap();
            let event = other.next().await.unwrap();
            let snapshot = snapshot(&event);
            assert_eq!((snapshot.resolved_sequence_number, snapshot.events.len()), (6, 4));
            assert_eq!((Some(&snapshot.turn_id), &other.turn_id), (first.turn_id.as_ref(), &first.turn_id));
            assert!(snapshot.orphan_deadline_time.unwrap().seconds >= event.event_time.unwrap().seconds + 599);
            others.push(other);
        }
        site.puppet.open("g");
        let unbroken = first.view().await;
        for other in others {
            let events = other.all().await;
            assert!(events[1..].iter().all(|event| event.sequence_number > 6));
            assert_eq!(View::from_iter(events), unbroken);
        }
    }

    async fn an_ended_turn_is_a_snapshot_and_then_turn_completed(wire) {
        let site = Site::start(wire, |_| {}).await;
        let first = site.say(S, "text one").await;
        let first_id = first.turn_id.clone();
        first.all().await;
        site.turn(ChatRequest::message(S, "text two")).await;
        for (turn_id, text) in [(None, "two"), (first_id, "one")] {
            let events = site.chat(attach_to(turn_id)).await.unwrap().all().await;
            assert_eq!((events.len(), snapshot(&events[0]).resolved_sequence_number), (2, 2));
            completed(&View::from_iter(events), text);
        }
    }

    async fn attaching_with_new_input_is_refused(wire) {
        let site = Site::start(wire, |_| {}).await;
        for request in [ChatRequest::attach(S), resume_from(0)] {
            let request = ChatRequest { message: "hi".into(), ..request };
            refused(site.chat(request).await, Code::InvalidArgument, "new input");
        }
    }

    async fn with_nothing_to_attach_to_the_stream_says_so(wire) {
        let site = Site::start(wire, |_| {}).await;
        refused(site.chat(ChatRequest::attach(S)).await, Code::NotFound, "no session");
        site.create("s", Vec::new()).await.unwrap();
        for turn_id in [None, Some("0123456789abcdef-1".to_owned())] {
            let events = site.chat(attach_to(turn_id)).await.unwrap().all().await;
            assert_eq!((events.len(), events[0].sequence_number), (1, 0));
            assert_eq!(View::from_iter(events).reason(), Some(turn_completed_event::Reason::ResumeUnavailable));
            site.turn(ChatRequest::message(S, "text a")).await;
        }
    }

    async fn a_large_turn_resolves_early_and_the_rest_follows(wire) {
        let site = Site::start(wire, |_| {}).await;
        site.turn(ChatRequest::message(S, "megabytes 6")).await;
        let events = site.attach(S).await.all().await;
        assert!(events[0].encoded_len() < 4 << 20 && events.len() > 3);
        assert_eq!(View::from_iter(events).text().len(), 6_000_000);
    }

    async fn joining_while_tokens_pour_in_leaves_no_gap_and_no_duplicate(wire) {
        let site = Site::start(wire, |_| {}).await;
        let mut streams = vec![site.say(S, "count 100000").await];
        for _ in 0..8 {
            streams.push(site.attach(S).await);
        }
        let text = String::from_iter((0..100_000).map(|number| format!("{number} ")));
        for stream in streams {
            completed(&stream.view().await, &text);
        }
    }

    async fn a_retraction_brings_a_fresh_snapshot_and_late_clients_never_see_it(wire) {
        let site = Site::start(wire, |_| {}).await;
        let mut early = site.say(S, "text a; flaky f?; text b").await;
        early.until_text("awrong").await;
        site.puppet.open("f?");
        let events = early.all().await;
        assert_eq!(events.iter().filter(|event| event.sequence_number == 0).count(), 1);
        let late = site.attach(S).await.all().await;
        assert_eq!(late.len(), 2);
        completed(&View::from_iter(late.clone()), "arightb");
        assert_eq!(View::from_iter(events), View::from_iter(late));
    }
}
