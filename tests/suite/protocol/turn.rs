//! Opening a turn, and what its stream looks like.

use super::*;
use serde_json::json;
use std::collections::BTreeSet;
use turnkeep::{Chat, WhenBusy};
use turnkeep_tests::*;

fn keyed(text: &str) -> Chat {
    Chat { idempotency_key: Some("key".into()), ..ChatRequest::message(S, text).into() }
}

on_every_wire! {
    async fn a_turn_opens_with_an_empty_event_and_ends_with_one_turn_completed(wire) {
        let site = Site::start(wire, |_| {}).await;
        for _ in 0..2 {
            let stream = site.say(S, "thought hm; text a; progress p; text b").await;
            let turn_id = stream.turn_id.clone().unwrap();
            let mut events = stream.all().await;
            assert!(events.iter_mut().all(|event| event.event_time.take().is_some()));
            let first = json!({"turnMetadata": {}, "sequenceNumber": "1", "turnInProgress": true});
            assert_eq!(json!(events[0]), first);
            assert_eq!(Vec::from_iter(events.iter().map(|event| event.sequence_number)), [1, 2, 3, 4, 5, 6]);
            assert!(events[..5].iter().all(|event| event.turn_in_progress) && !events[5].turn_in_progress);
            let end = json!({"turnId": turn_id, "reason": "COMPLETED", "finalSequenceNumber": "6"});
            assert_eq!(json!(events[5])["turnCompleted"], end);
            assert_eq!(BTreeSet::from_iter(events.iter().map(|event| &event.event_id)).len(), 6);
        }
    }

    async fn deltas_merge_under_the_last_number_but_not_across_kinds_steps_or_riders(wire) {
        let site = Site::start(wire, |_| {}).await;
        let script = "text a; text b; thought c; text d; ui u; text e; flag; text f; step s; text g";
        site.turn(ChatRequest::message(S, script)).await;
        let events = site.attach(S).await.all().await;
        let texts = snapshot(&events[0]).events.iter().filter_map(|event| match &event.event {
            Some(Payload::TextChunk(text) | Payload::ThoughtChunk(text)) => Some((event.sequence_number, &**text)),
            _ => None,
        });
        let merged = [(3, "ab"), (4, "c"), (5, "d"), (7, "e"), (9, "f"), (11, "<s>"), (12, "g")];
        assert_eq!(Vec::from_iter(texts), merged);
    }

    async fn attachments_and_the_context_token_reach_the_agent_and_the_history(wire) {
        let site = Site::start(wire, |_| {}).await;
        let (attached_gcs_uris, context_token) = (vec!["gs://b/f.pdf".into()], "token".into());
        let request = ChatRequest { attached_gcs_uris, context_token, ..ChatRequest::message(S, "input") };
        completed(&site.turn(request).await, r#"["gs://b/f.pdf"] token"#);
        assert_eq!(site.history(S).await[0]["attachedGcsUris"], json!(["gs://b/f.pdf"]));
    }

    async fn an_empty_request_or_a_bad_name_is_refused_and_makes_no_session(wire) {
        let site = Site::start(wire, |_| {}).await;
        refused(site.chat(ChatRequest::message(S, "")).await, Code::InvalidArgument, "empty");
        refused(site.chat(ChatRequest::message(session("a b"), "hi")).await, Code::InvalidArgument, "\"a b\"");
        refused(site.chat(ChatRequest::message(session("x".repeat(129)), "hi")).await, Code::InvalidArgument, "128");
        assert_eq!(site.list(0, "", "").await.unwrap().assistant_sessions, []);
    }

    async fn closing_the_connection_does_not_stop_the_turn(wire) {
        let site = Site::start(wire, |_| {}).await;
        site.say(S, "text a; gate g; text b").await.until_text("a").await;
        site.until_status(S, Some(active_turn_info::Status::Disconnected)).await;
        site.puppet.open("g");
        site.until_status(S, None).await;
        completed(&site.attach(S).await.view().await, "ab");
    }

    async fn a_second_message_is_refused_and_changes_nothing(wire) {
        let site = Site::start(wire, |_| {}).await;
        let first = site.say(S, "gate g; text a").await;
        refused(site.chat(ChatRequest::message(S, "text b")).await, Code::Aborted, "busy");
        site.puppet.open("g");
        completed(&first.view().await, "a");
        assert_eq!(site.get(S).await.unwrap().messages.len(), 2);
    }

    async fn with_the_interrupt_policy_a_second_message_cancels_the_first(wire) {
        let site = Site::start(wire, |config| config.when_busy = WhenBusy::Interrupt).await;
        let mut first = site.say(S, "text a; gate never").await;
        first.until_text("a").await;
        completed(&site.say(S, "text b").await.view().await, "b");
        abandoned(&first.view().await, "a", Code::Cancelled);
    }

    async fn a_repeated_idempotency_key_attaches_and_another_body_is_refused(wire) {
        let site = Site::start(wire, |_| {}).await;
        let (first, second) = tokio::join!(site.chat(keyed("effect pay")), site.chat(keyed("effect pay")));
        let (first, second) = (first.unwrap(), second.unwrap());
        assert_eq!(first.turn_id, second.turn_id);
        completed(&first.view().await, "[pay done]");
        site.turn(ChatRequest::message(S, "text later")).await;
        completed(&site.turn(keyed("effect pay")).await, "[pay done]");
        refused(site.chat(keyed("effect other")).await, Code::Aborted, "different request");
        assert_eq!(site.puppet.ledger(), ["pay"]);
    }

    async fn a_failure_or_a_panic_keeps_partial_output_and_hides_its_own_text(wire) {
        let site = Site::start(wire, |_| {}).await;
        let neighbour = site.say(&session("other"), "gate g; text fine").await;
        for (script, code, reason) in [
            ("text a; fail Out of paper.", Code::OutOfRange, "Out of paper. (error id "),
            ("text a; panic a private detail", Code::Internal, "The agent crashed. (error id "),
        ] {
            let events = site.say(S, script).await.all().await;
            let Some(Payload::Status(why)) = &events[events.len() - 2].event else { panic!("{events:?}") };
            assert!(why.message.starts_with(reason) && !why.message.contains("private"), "{why:?}");
            abandoned(&View::from_iter(events), "a", code);
        }
        site.puppet.open("g");
        completed(&neighbour.view().await, "fine");
    }
}
