//! Past a limit, the refusal names it, and ordinary turns go on.

use crate::access::{token, with_secret};
use crate::protocol::{completed, refused};
use reqwest::Method;
use serde_json::json;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use turnkeep::{ChatRequest, Code, Config, Limits};
use turnkeep_tests::*;

async fn raw(site: &Site, bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(site.url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(bytes.as_bytes()).await.unwrap();
    socket
}

fn head(length: usize) -> String {
    format!(
        "POST /v1/{APP}/assistantSessions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    )
}

async fn rest_of(mut socket: TcpStream) -> String {
    let mut response = Vec::new();
    _ = tokio::time::timeout(Duration::from_secs(20), socket.read_to_end(&mut response))
        .await
        .expect("it stays open");
    String::from_utf8(response).unwrap()
}

#[tokio::test]
async fn a_request_that_is_too_large_too_deep_or_too_wide_is_refused() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let response = rest_of(raw(&site, &head(64 << 20)).await).await;
    assert!(
        response.starts_with("HTTP/1.1 413") && response.contains("8388608 bytes in a body"),
        "{response}"
    );
    for (body, cause) in [
        ("[".repeat(100_000), "recursion limit"),
        (json!(vec![0; 300_000]).to_string(), "200000 JSON values"),
    ] {
        let request = site
            .request(Method::POST, &format!("{APP}/assistantSessions"))
            .header("content-type", "application/json");
        refused(Api::send(request.body(body)).await, Code::InvalidArgument, cause);
    }
    let attached_gcs_uris = vec![String::new(); 101];
    refused(
        site.chat(ChatRequest { attached_gcs_uris, ..ChatRequest::message(session("s"), "hi") })
            .await,
        Code::InvalidArgument,
        "100 attachments",
    );
    completed(
        &site
            .turn(ChatRequest::message(
                session("s"),
                format!("text a; note {}", "1,".repeat(1 << 20)),
            ))
            .await,
        "a",
    );
}

#[tokio::test]
async fn a_client_that_does_not_finish_its_request_is_dropped() {
    let site = Site::start(Wire::Sse, |config| config.lease = Duration::from_secs(3600)).await;
    let stalled = [
        raw(&site, "").await,
        raw(&site, "PRI * HT").await,
        raw(&site, "GET / HTTP/1.1\r\n").await,
        raw(&site, &head(9)).await,
    ];
    site.list(0, "", "").await.unwrap();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(61)).await;
    tokio::time::resume();
    let responses = futures_util::future::join_all(stalled.map(rest_of)).await;
    assert!(responses[3].starts_with("HTTP/1.1 408"), "{responses:?}");
}

#[tokio::test]
async fn a_user_and_a_node_have_only_so_many_live_turns_and_streams() {
    let limits = Limits { user_turns: 1, user_tails: 2, node_turns: 2, ..Limits::default() };
    let (api, _, puppet) =
        with_secret(|engine| engine.config(Config { limits, ..Config::default() })).await;
    let [a, b, c] = ["a", "b", "c"].map(|sub| api.with_token(&token(json!({"sub": sub}))));
    let streams = [
        a.say(&session(1), "gate g").await,
        a.attach(&session(1)).await,
        b.say(&session(2), "gate g").await,
    ];
    refused(
        a.chat(ChatRequest::attach(session(1))).await,
        Code::ResourceExhausted,
        "2 open streams for one user",
    );
    let request = c
        .request(Method::POST, &format!("{}:streamChatAiAssistant", session(3)))
        .json(&json!({"message": "hi"}));
    let response = request.send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.headers()["retry-after"].to_str().unwrap()),
        (429, "1")
    );
    assert!(response.text().await.unwrap().contains("2 live turns for one node"));
    b.cancel(&session(2), "").await.unwrap();
    let for_user = async || {
        a.chat(ChatRequest::message(session(4), "hi"))
            .await
            .is_err_and(|it| it.message.contains("1 live turns for one user"))
    };
    eventually("only the user's limit is left", for_user).await;
    puppet.open("g");
    futures_util::future::join_all(streams.map(Events::all)).await;
    eventually("there is room again", async || {
        a.chat(ChatRequest::message(session(4), "hi")).await.is_ok()
    })
    .await;
}
