//! Long-running operations.

use super::*;
use AssistantSessionState::*;
use serde_json::json;
use std::time::Duration;
use turnkeep_tests::*;

const POLLED: &str = r#"[{"from":"the poller"}]"#;

/// Starts an operation that the client manages, and returns its name.
async fn start(site: &Site, script: &str) -> String {
    let request = ChatRequest::message(S, script).with(ClientCapability::ClientManagedLro);
    let events = site.chat(request).await.unwrap().all().await;
    let response = json!(events[events.len() - 2])["toolResponse"]["response"].take();
    completed(&View::from_iter(events), "");
    assert_eq!([&response["status"], &response["operation_type"]], ["PENDING", "job"]);
    response["operation"].as_str().unwrap().to_owned()
}

pub fn report(name: &str, token: &str) -> ChatRequest {
    let (operation_name, deduplication_token, status) =
        (name.into(), token.into(), "FORGED".into());
    let event = OperationCompletedEvent {
        operation_name,
        deduplication_token,
        status,
        ..Default::default()
    };
    ChatRequest { operation_completed_event: Some(event), ..ChatRequest::message(S, "") }
}

on_every_wire! {
    async fn a_client_polls_and_reports_and_the_result_comes_from_the_poller(wire) {
        let mut site = Site::start(wire, |_| {}).await;
        let name = start(&site, "operation x; effect after").await;
        assert!(name.starts_with("projects/p/locations/l/operations/"));
        assert!(!site.operation(&name).await.unwrap().done);
        assert_eq!((site.get(S).await.unwrap().state(), site.status(S).await), (Processing, None));
        site.restart().await;

        // Reported too early, the run waits for the poller.
        let first = site.chat(report(&name, "one")).await.unwrap();
        let short = name.strip_prefix("projects/p/locations/l/").unwrap();
        let second = site.chat(report(short, "two")).await.unwrap();
        assert_eq!(first.turn_id, second.turn_id);
        assert!(site.puppet.ledger().is_empty());
        site.puppet.open("x");
        for stream in [first, second] {
            completed(&stream.view().await, &format!("{POLLED}[after done]"));
        }
        let done = json!(site.operation(&name).await.unwrap());
        assert_eq!((&done["done"], &done["response"]["value"]["from"]), (&json!(true), &json!("the poller")));
        assert_eq!(site.puppet.ledger(), ["after"]);
    }

    async fn an_operation_that_ends_unreported_leaves_the_session_pending_review(wire) {
        let site = Site::start(wire, |_| {}).await;
        let name = start(&site, "operation x").await;
        site.puppet.open("x");
        assert_eq!(site.get(S).await.unwrap().state(), PendingReview);
        completed(&site.turn(report(&name, "")).await, POLLED);
        assert_eq!(site.get(S).await.unwrap().state(), Idle);
    }

    async fn without_the_capability_the_server_polls_and_the_orphan_clock_stands_still(wire) {
        let site = Site::start(wire, |config| config.orphan_after = Duration::from_millis(300)).await;
        let stream = site.say(S, "operation x").await;
        site.puppet.until_polled(2).await;
        drop(stream);
        site.until_status(S, Some(active_turn_info::Status::Disconnected)).await;
        drop(site.say(&session("later"), "gate never").await);
        site.until_status(&session("later"), None).await;
        site.puppet.open("x");
        let events = site.attach(S).await.all().await;
        assert!(!json!(events).to_string().contains("PENDING"));
        completed(&View::from_iter(events), POLLED);
    }

    async fn an_unknown_operation_is_not_found(wire) {
        let site = Site::start(wire, |_| {}).await;
        let name = start(&site, "operation x").await;
        for unknown in [format!("{name}0"), "projects/p/locations/l/operations/none".into()] {
            refused(site.operation(&unknown).await, Code::NotFound, "no operation");
            refused(site.chat(report(&unknown, "")).await, Code::NotFound, "no operation");
        }
    }

    async fn a_wait_expires_and_a_plain_message_supersedes_it(wire) {
        let site = Site::start(wire, |_| {}).await;
        completed(&site.turn(ChatRequest::message(S, "brief-operation x")).await, "[x Expired]");
        let name = start(&site, "operation x").await;
        completed(&site.turn(ChatRequest::message(S, "text next")).await, "[x Superseded]next");
        refused(site.chat(report(&name, "")).await, Code::FailedPrecondition, "cancelled");

        let mut polled = site.say(S, "text a; operation x").await;
        polled.until_text("a").await;
        eventually("the message gets through", async || site.chat(ChatRequest::message(S, "hi")).await.is_ok()).await;
        abandoned(&polled.view().await, "a", Code::Cancelled);
    }
}
