//! Sessions as resources.

use super::*;
use AssistantSessionState::*;
use serde_json::{from_value, json};
use turnkeep_tests::*;

fn ids(page: &ListAssistantSessionsResponse) -> Vec<&str> {
    page.assistant_sessions.iter().map(|session| session.name.rsplit('/').next().unwrap()).collect()
}

on_every_wire! {
    async fn history_has_merged_text_and_all_that_a_reload_must_draw(wire) {
        let site = Site::start(wire, |_| {}).await;
        let script = "thought t; text a; step s; call f; result f; options Q; ui u; payload p; note n; fail No.";
        site.turn(ChatRequest::message(S, script)).await;
        let history = site.history(S).await;
        assert_eq!(history[0], json!({"role": "user", "chunks": [{"text": script}]}));
        assert_eq!(history[1]["role"], "model");
        let chunks = history[1]["chunks"].as_array().unwrap();
        assert_eq!(chunks[..2], [json!({"thought": "t"}), json!({"text": "a<s>"})]);
        let types = chunks[2..].iter().map(|chunk| chunk["typedPayload"]["type"].as_str().unwrap_or("-"));
        assert_eq!(Vec::from_iter(types), ["toolCall", "toolResponse", "optionQuestions", "uiEvent", "-", "abandoned"]);
        assert_eq!(chunks[2]["typedPayload"]["value"]["args"], json!({"n": 1}));
        assert_eq!(chunks[6], json!({"payload": {"text": "p"}}));
        assert_eq!(chunks[7]["typedPayload"]["value"]["status"], "OUT_OF_RANGE");
        completed(&site.turn(ChatRequest::message(S, "recall")).await, r#"1 turns, notes ["n"]"#);
    }

    async fn the_state_says_whether_somebody_has_seen_the_result(wire) {
        let site = Site::start(wire, |_| {}).await;
        let state = async || site.get(S).await.unwrap().state();
        site.turn(ChatRequest::message(S, "text seen")).await;
        assert_eq!(state().await, Idle);
        drop(site.say(S, "gate g").await);
        assert_eq!(state().await, Processing);
        site.until_status(S, Some(active_turn_info::Status::Disconnected)).await;
        site.puppet.open("g");
        site.until_status(S, None).await;
        assert_eq!(state().await, PendingReview);
        site.attach(S).await.all().await;
        assert_eq!(state().await, Idle);
    }

    async fn a_session_is_created_once_with_its_seed_messages(wire) {
        let site = Site::start(wire, |_| {}).await;
        let seeds = json!([{"role": "user", "chunks": [{"text": "before"}]}]);
        let created = site.create("s", from_value(seeds.clone()).unwrap()).await.unwrap();
        assert_eq!((created.name.as_str(), created.requestor.as_str(), created.state()), (S, "local", Idle));
        assert_eq!(site.get(S).await.unwrap(), created);
        assert_eq!(site.history(S).await, seeds);
        refused(site.create("s", Vec::new()).await, Code::AlreadyExists, S);
        refused(site.create("t", from_value(json!([{"role": "x"}])).unwrap()).await, Code::InvalidArgument, "role");
        assert!(site.create("", Vec::new()).await.unwrap().name.len() > session("").len());
    }

    async fn a_listing_is_paged_newest_first_and_filtered(wire) {
        let site = Site::start(wire, |_| {}).await;
        for id in ["a", "b", "c", "d"] {
            site.turn(ChatRequest::message(session(id), "text x")).await;
        }
        site.turn(ChatRequest::message("projects/p/locations/l/apps/other/assistantSessions/z", "hi")).await;
        let _busy = site.say(&session("b"), "gate never").await;
        let first = site.list(3, "", "").await.unwrap();
        let rest = site.list(3, &first.next_page_token, "").await.unwrap();
        assert_eq!((ids(&first), ids(&rest), rest.next_page_token.as_str()), (vec!["d", "c", "b"], vec!["a"], ""));
        assert!(first.assistant_sessions.iter().all(|session| session.messages.is_empty()));

        for (filter, found) in [
            ("state = PROCESSING", vec!["b"]),
            (r#" requestor="local"  AND state='IDLE' "#, vec!["d", "c", "a"]),
            ("requestor = nobody", vec![]),
            ("state = IDLE AND state = PROCESSING", vec![]),
        ] {
            assert_eq!(ids(&site.list(0, "", filter).await.unwrap()), found, "{filter}");
        }
        for filter in ["name = a", "state != IDLE", "state = BORED", "state = IDLE OR state = IDLE", "state = IDLE AND", "x"] {
            refused(site.list(0, "", filter).await, Code::InvalidArgument, "a filter is");
        }
        refused(site.list(0, "nonsense", "").await, Code::InvalidArgument, "pageToken");
        refused(site.list(-1, "", "").await, Code::InvalidArgument, "pageSize");
    }

    async fn a_delete_stops_the_live_turn_and_the_name_starts_afresh(wire) {
        let site = Site::start(wire, |_| {}).await;
        let mut live = site.say(S, "note secret; text a; gate never").await;
        live.until_text("a").await;
        let old_id = live.turn_id.clone();
        site.delete(S).await.unwrap();
        abandoned(&live.view().await, "a", Code::Cancelled);
        refused(site.get(S).await, Code::NotFound, "no session");
        refused(site.delete(S).await, Code::NotFound, "no session");
        let fresh = site.say(S, "recall").await;
        assert_ne!(fresh.turn_id, old_id);
        completed(&fresh.view().await, "0 turns, notes []");
    }
}
