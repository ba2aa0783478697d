//! What only REST has: its framing, its parameters, and the guard of a server with no
//! authentication.

use crate::protocol::refused;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use std::time::Duration;
use turnkeep::Code;
use turnkeep_tests::*;

fn chat(site: &Site, query: &str, body: &str) -> RequestBuilder {
    let path = format!("{}:streamChatAiAssistant{query}", session("s"));
    site.request(Method::POST, &path)
        .header("content-type", "application/json")
        .body(body.to_owned())
}

async fn text(request: RequestBuilder) -> String {
    Api::send(request).await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn sse_is_chosen_by_query_or_header_and_the_default_is_one_json_array() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let body = r#"{"message": "text a\nb\r"}"#;
    for request in
        [chat(&site, "?alt=sse", body), chat(&site, "", body).header("accept", "text/event-stream")]
    {
        let response = Api::send(request).await.unwrap();
        let header = |name| response.headers()[name].to_str().unwrap().to_owned();
        assert_eq!(
            [header("content-type"), header("x-accel-buffering")],
            ["text/event-stream", "no"]
        );
        assert!(header("cache-control").contains("no-transform"));
        let stream = response.text().await.unwrap();
        let events = Vec::from_iter(stream.split_terminator("\n\n"));
        assert_eq!(events.len(), 3);
        assert!(
            events
                .iter()
                .all(|event| event.starts_with("data: {") && !event.contains(['\n', '\r']))
        );
    }
    let array =
        text(chat(&site, "?alt=json&prettyPrint=false&%24.xgafv=2&quotaUser=u", body)).await;
    assert_eq!(serde_json::from_str::<Value>(&array).unwrap()[1]["textChunk"], "a\nb\r");
}

#[tokio::test]
async fn a_quiet_stream_gets_a_keep_alive() {
    for (query, keep_alive) in [("?alt=sse", ": keep-alive\n\n"), ("", "\n")] {
        let site = Site::start(Wire::Sse, |config| config.lease = Duration::from_secs(3600)).await;
        let mut response =
            Api::send(chat(&site, query, r#"{"message": "sleep 600000"}"#)).await.unwrap();
        response.chunk().await.unwrap();
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(15)).await;
        tokio::time::resume();
        let chunk = tokio::time::timeout(Duration::from_secs(10), response.chunk()).await;
        assert_eq!(chunk.unwrap().unwrap().unwrap(), keep_alive);
    }
}

#[tokio::test]
async fn both_versions_are_served_and_the_session_id_may_be_in_the_query() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let create =
        site.http.post(format!("{}/v1/{APP}/assistantSessions?assistantSessionId=s", site.url));
    assert_eq!(serde_json::from_str::<Value>(&text(create).await).unwrap()["name"], session("s"));
    let cancel = site.request(Method::POST, &format!("{}:cancelAssistantTurn", session("s")));
    assert_eq!(text(cancel).await, "{}");
}

#[tokio::test]
async fn bad_input_gets_an_error_that_names_the_cause_and_changes_nothing() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    for (query, body, cause) in [
        ("", r#"{"message": "#, "not valid JSON"),
        ("", r#"{"mesage": "hi"}"#, "`mesage`"),
        ("", r#"{"message": 7}"#, "message: invalid type"),
        ("", "[]", "invalid type"),
        ("?colour=red", r#"{"message": "hi"}"#, "\"colour\""),
    ] {
        refused(Api::send(chat(&site, query, body)).await, Code::InvalidArgument, cause);
    }
    refused(
        Api::send(site.request(Method::POST, &format!("{}:fly", session("s")))).await,
        Code::NotFound,
        "methods",
    );
    refused(Api::send(site.request(Method::GET, "nowhere")).await, Code::NotFound, "no such path");
    refused(
        Api::send(site.request(Method::PUT, &session("s"))).await,
        Code::Unimplemented,
        "method",
    );
    assert_eq!(site.list(0, "", "").await.unwrap().assistant_sessions, []);
}

#[tokio::test]
async fn without_authentication_only_requests_from_this_machine_pass() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let list = || site.request(Method::GET, &format!("{APP}/assistantSessions"));
    for host in ["evil.example", "localhost.evil.example:80", "127.0.0.1.evil.example"] {
        refused(Api::send(list().header("host", host)).await, Code::PermissionDenied, "Host");
    }
    for origin in ["https://evil.example", "null", "http://127.0.0.1:1"] {
        refused(Api::send(list().header("origin", origin)).await, Code::PermissionDenied, "Origin");
    }
    let form = site
        .request(Method::POST, &format!("{APP}/assistantSessions"))
        .header("content-type", "text/plain");
    refused(Api::send(form.body("{}")).await, Code::InvalidArgument, "application/json");
    for (name, value) in [("host", "LOCALHOST:1"), ("host", "[::1]"), ("origin", &site.url)] {
        assert_eq!(text(list().header(name, value)).await, "{}");
    }
}

#[tokio::test]
async fn an_allowed_origin_may_call_and_read_the_turn_id() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let preflight = site
        .request(Method::OPTIONS, &session("s"))
        .header("access-control-request-method", "POST");
    for request in [preflight, chat(&site, "", &json!({"message": "hi"}).to_string())] {
        let response = Api::send(request.header("origin", "https://app.example")).await.unwrap();
        let header =
            |name| response.headers().get(name).map_or("", |value| value.to_str().unwrap());
        assert_eq!(header("access-control-allow-origin"), "https://app.example");
        assert!(
            header("turnkeep-turn-id").is_empty()
                || header("access-control-expose-headers").contains("turnkeep-turn-id")
        );
    }
}

#[tokio::test]
async fn a_large_snapshot_is_compressed_if_the_client_accepts_it_and_the_tail_still_flows() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    site.say(&session("s"), "count 60000; gate g; megabytes 1").await.until_text("59999").await;
    let attach =
        |accepts| chat(&site, "", r#"{"attachOnly": true}"#).header("accept-encoding", accepts);
    let (packed, plain) = (
        Api::send(attach("gzip, zstd")).await.unwrap(),
        Api::send(attach("zstd;q=0")).await.unwrap(),
    );
    assert_eq!(packed.headers()["content-encoding"], "zstd");
    site.puppet.open("g");
    let (packed, plain) = (packed.bytes().await.unwrap(), plain.bytes().await.unwrap());
    assert!(packed.len() < plain.len() - 50_000);
    let view = |json: &[u8]| {
        turnkeep::View::from_iter(turnkeep::proto::from_json::<Vec<turnkeep::Event>>(json).unwrap())
    };
    assert_eq!(view(&zstd::decode_all(&packed[..]).unwrap()), view(&plain));
}

#[tokio::test]
async fn use_chat_cannot_replace_a_message_that_the_session_began_with() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let seed = json!({"id": "seed-0", "role": "user", "parts": [{"type": "text", "text": "hi"}]});
    let body = json!({"id": "s", "messages": [seed], "trigger": "regenerate-message"});
    let answer = Api::send(site.http.post(format!("{}/api/chat", site.url)).json(&body)).await;
    crate::protocol::refused(answer, turnkeep::Code::InvalidArgument, "cannot be replaced");
}
