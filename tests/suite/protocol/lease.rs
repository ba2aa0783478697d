//! The status of a live turn, and the ways in which one is stopped or handed off.

use super::*;
use active_turn_info::Status::*;
use serde_json::json;
use std::time::Duration;
use turnkeep_tests::*;

on_every_wire! {
    async fn the_status_follows_the_clients_even_on_a_quiet_stream(wire) {
        let site = Site::start(wire, |_| {}).await;
        let mut stream = site.say(S, "text a; gate g").await;
        stream.until_text("a").await;
        let active = site.get(S).await.unwrap().active_turn.unwrap();
        assert_eq!((active.status(), Some(&active.turn_id)), (Running, stream.turn_id.as_ref()));
        assert!(active.start_time.and(active.last_progress_time).and(active.orphan_deadline_time).is_some());
        drop(stream);
        site.until_status(S, Some(Disconnected)).await;
        let again = site.attach(S).await;
        assert_eq!(site.status(S).await, Some(Running));
        site.puppet.open("g");
        again.all().await;
        assert_eq!(site.status(S).await, None);
    }

    async fn a_turn_with_no_client_is_wound_down_and_one_with_a_client_is_not(wire) {
        let site = Site::start(wire, |config| config.orphan_after = Duration::from_millis(200)).await;
        let watched = site.say(&session("watched"), "gate g; text b").await;
        site.say(S, "text a; gate never").await.until_text("a").await;
        site.until_status(S, None).await;
        abandoned(&site.attach(S).await.view().await, "a", Code::DeadlineExceeded);
        site.puppet.open("g");
        completed(&watched.view().await, "b");
    }

    async fn a_shutdown_hands_the_turn_off_and_the_next_attach_continues_it(wire) {
        let mut site = Site::start(wire, |config| config.pickup_after = Duration::from_secs(600)).await;
        let mut stream = site.say(S, "step one; text a; gate g; step two").await;
        stream.until_text("<one>a").await;
        let turn_id = stream.turn_id.clone();
        let (events, ()) = tokio::join!(stream.all(), site.restart());
        let last = json!(events.last());
        assert_eq!(last["handoff"], json!({"turnId": turn_id, "reason": "SERVER_RESTART"}));
        assert!(last["sequenceNumber"].is_null());

        assert_eq!(site.status(S).await, Some(Resuming));
        site.puppet.open("g");
        completed(&site.attach(S).await.view().await, "<one>a<two>");
        assert_eq!(site.puppet.ledger(), ["one", "two"]);
    }

    async fn a_parked_turn_goes_on_by_itself_if_nobody_attaches(wire) {
        let mut site = Site::start(wire, |config| config.pickup_after = Duration::from_millis(50)).await;
        site.say(S, "text a; gate g; effect e").await.until_text("a").await;
        site.restart().await;
        site.puppet.open("g");
        site.puppet.until_ran("e").await;
    }

    async fn a_cancel_stops_the_live_turn_and_a_stale_one_does_nothing(wire) {
        let site = Site::start(wire, |_| {}).await;
        let old = site.say(S, "text old").await;
        let old_id = old.turn_id.clone().unwrap();
        old.all().await;
        assert_eq!(site.cancel(S, "").await, Ok(false));
        for by_id in [false, true] {
            let mut live = site.say(S, "text a; gate never").await;
            live.until_text("a").await;
            assert_eq!(site.cancel(S, &old_id).await, Ok(false));
            assert_eq!(site.cancel(S, live.turn_id.as_deref().filter(|_| by_id).unwrap_or("")).await, Ok(true));
            abandoned(&live.view().await, "a", Code::Cancelled);
        }
        refused(site.cancel(&session("unknown"), "").await, Code::NotFound, "no session");
    }

    async fn a_parked_turn_can_be_cancelled(wire) {
        let mut site = Site::start(wire, |config| config.pickup_after = Duration::from_secs(600)).await;
        site.say(S, "text a; gate never").await.until_text("a").await;
        site.restart().await;
        assert_eq!(site.cancel(S, "").await, Ok(true));
        abandoned(&site.attach(S).await.view().await, "a", Code::Cancelled);
    }
}
