//! The model agent's tools.

use crate::protocol::completed;
use crate::providers::Talk;
use crate::startup::{path, refusal};
use axum::response::IntoResponse;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use turnkeep::*;
use turnkeep_agents::{ModelAgent, Tools};
use turnkeep_tests::faulty_mcp::{Reaction, react};
use turnkeep_tests::*;

fn stdio(mut entry: Value) -> String {
    entry["command"] = binary("faulty-mcp").as_std().get_program().to_str().into();
    json!({"mcpServers": {"faulty": entry}}).to_string()
}

async fn http(mut entry: Value) -> String {
    let respond = async |axum::Json(message): axum::Json<Value>| match react(&message) {
        Reaction::Reply(reply) => axum::Json(reply).into_response(),
        Reaction::Nothing => axum::http::StatusCode::ACCEPTED.into_response(),
        Reaction::Hang => std::future::pending().await,
        Reaction::Die => ([("content-type", "text/event-stream")], "").into_response(),
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    entry["url"] = format!("http://{}/", listener.local_addr().unwrap()).into();
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/", axum::routing::post(respond)))
            .into_future(),
    );
    json!({"mcpServers": {"faulty": entry}}).to_string()
}

async fn start(config: &str, scripts: impl Into<Vec<Script>>) -> Talk {
    let tools = Tools::connect(config).await.unwrap();
    Talk::with("m", MockModel::playing(scripts).await, |model| ModelAgent::new(model).tools(tools))
        .await
}

/// The tool results in the last prompt.
fn results(talk: &Talk) -> Vec<Value> {
    let results = talk.prompt().into_iter().filter(|message| message["role"] == "tool");
    results
        .map(|message| serde_json::from_str(message["content"].as_str().unwrap()).unwrap())
        .collect()
}

struct Ledger(NamedTempFile);

impl Ledger {
    fn new() -> (Self, String) {
        let file = NamedTempFile::new().unwrap();
        let arguments = json!({"ledger": file.path()}).to_string();
        (Self(file), arguments)
    }

    fn calls(&self) -> String {
        std::fs::read_to_string(self.0.path()).unwrap()
    }
}

#[tokio::test]
async fn a_read_only_tool_needs_no_card_and_any_other_waits_for_one_across_a_restart() {
    let ((ledger, arguments), data, config) =
        (Ledger::new(), TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    let calls = Script::calls(&[
        ("echo", r#"{"text": "nul \u0000 שלום 🙂"}"#),
        ("write", &arguments),
        ("write", &arguments),
    ]);
    let model = MockModel::playing([calls, Script::answer("done")]).await;
    std::fs::write(&config, stdio(json!({}))).unwrap();
    let flags = model.flags(&data, &["--mcp-config", config.path().to_str().unwrap()]);
    let mut server = Process::serve(&flags).await;
    let paused = server
        .turn(ChatRequest::message(session("s"), "hi").with(ClientCapability::ConfirmationCards))
        .await;
    let cards = Vec::from_iter(paused.cards());
    assert!(cards.len() == 2 && cards[0].context.contains(ledger.0.path().to_str().unwrap()));
    assert_eq!(ledger.calls(), "");

    server.stop(Signal::SIGKILL).await;
    let server = Process::serve(&flags).await;
    completed(
        &server.turn(ChatRequest::answer(session("s"), &cards[1].confirmation_id, false)).await,
        "",
    );
    completed(
        &server.turn(ChatRequest::answer(session("s"), &cards[0].confirmation_id, true)).await,
        "done",
    );
    assert_eq!(ledger.calls(), "write\n");

    // The next turn's prompt, which is read from history, goes on from the same messages.
    server.turn(ChatRequest::message(session("s"), "thanks")).await;
    let [_, during, after] = &model.requests()[..] else { panic!() };
    let during = during["messages"].as_array().unwrap();
    assert_eq!(after["messages"].as_array().unwrap()[..during.len()], during[..]);
    assert_eq!(during[3]["content"], json!({"output": "nul \0 שלום 🙂"}).to_string());
    assert!(during[5]["content"].as_str().unwrap().contains("did not approve"));
}

#[tokio::test]
async fn the_config_allows_gates_and_denies_by_name() {
    let config = stdio(json!({"tools": {"write": "allow", "echo": "Gate", "fail": "deny"}}));
    let talk = start(
        &config,
        [Script::calls(&[("write", "{}"), ("echo", "{}"), ("fail", "{}")]), Script::answer("ok")],
    )
    .await;
    assert_eq!(
        Vec::from_iter(talk.say("hi").await.cards().map(|card| card.tool.clone())),
        ["echo"]
    );
    completed(&talk.say("never mind").await, "ok");
    let results = results(&talk);
    assert_eq!(
        [&results[0]["output"], &results[2]["error"]],
        ["written", "There is no tool called \"fail\"."]
    );
    assert_eq!(talk.prompt().last().unwrap()["content"], "never mind");
    assert!(!talk.model.requests()[0]["tools"].to_string().contains("fail"));
}

#[tokio::test]
async fn errors_and_broken_arguments_go_back_to_the_model_and_nothing_runs_on_a_guess() {
    let (ledger, arguments) = Ledger::new();
    let calls = [("fail", "{}"), ("write", &arguments[..arguments.len() - 1]), ("write", "[1]")];
    let entry = json!({"tools": {"write": "allow", "fail": "allow"}});
    for config in [stdio(entry.clone()), http(entry).await] {
        let talk = start(&config, [Script::calls(&calls), Script::answer("sorry")]).await;
        completed(&talk.say("hi").await, "sorry");
        let errors = Vec::from_iter(
            results(&talk).iter().map(|result| result["error"].as_str().unwrap().to_owned()),
        );
        assert!(
            errors[0] == "out of paper"
                && errors[1..].iter().all(|it| it.contains("not a JSON object")),
            "{errors:?}"
        );
    }
    assert_eq!(ledger.calls(), "");
}

#[tokio::test]
async fn a_time_out_or_a_lost_connection_is_unknown_and_the_server_is_started_again() {
    let entry =
        json!({"timeout": "4s", "tools": {"hang": "allow", "die": "allow", "write": "allow"}});
    for config in [stdio(entry.clone()), http(entry).await] {
        let (ledger, arguments) = Ledger::new();
        let call = |tool| Script::calls(&[(tool, &arguments)]);
        let talk =
            start(&config, [call("hang"), call("die"), call("write"), Script::answer("ok")]).await;
        completed(&talk.say("hi").await, "ok");
        let results = results(&talk);
        assert_eq!(
            [&results[0]["outcome"], &results[1]["outcome"], &results[2]["output"]],
            ["UNKNOWN", "UNKNOWN", "written"]
        );
        assert_eq!(ledger.calls(), "hang\ndie\nwrite\n");
    }
}

#[tokio::test]
async fn after_a_cancel_in_a_tool_the_next_prompt_has_one_result_for_each_call() {
    let (ledger, arguments) = Ledger::new();
    let calls = Script::calls(&[("hang", &arguments), ("write", "{}")]);
    let talk =
        start(&stdio(json!({"tools": {"hang": "allow"}})), [calls, Script::answer("ok")]).await;
    let _stream = talk.open(ChatRequest::message(session("s"), "hi")).await;
    eventually("the tool runs", async || !ledger.calls().is_empty()).await;
    talk.cancel().await;
    completed(&talk.say("and?").await, "ok");
    let [cut, unrun] = &results(&talk)[..] else { panic!() };
    assert!(cut["message"].as_str().unwrap().contains("may have happened"));
    assert!(unrun["error"].as_str().unwrap().contains("not run"));
}

#[tokio::test]
async fn a_stdio_server_gets_none_of_our_environment() {
    let talk = start(
        &stdio(json!({"env": {"OWN": "1"}})),
        [Script::calls(&[("environment", "")]), Script::answer("ok")],
    )
    .await;
    talk.say("hi").await;
    let mut names: Vec<String> =
        serde_json::from_str(results(&talk)[0]["output"].as_str().unwrap()).unwrap();
    names.retain(|name| name != "HOME");
    names.sort();
    assert_eq!(names, ["OWN", "PATH"]);
}

#[tokio::test]
async fn a_config_that_cannot_be_used_is_refused_at_start_by_entry() {
    let (data, file) = (TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    let entry = |entry: Value| json!({"mcpServers": {"faulty": entry}}).to_string();
    for (config, cause) in [
        ("{".to_owned(), "not valid JSON"),
        ("{}".to_owned(), "\"mcpServers\""),
        (entry(json!({})), "the entry \"faulty\": it needs either"),
        (
            entry(json!({"command": "/no/such/program"})),
            "the entry \"faulty\": \"/no/such/program\" cannot be run",
        ),
        (entry(json!({"command": "true"})), "did not start as an MCP server"),
        (stdio(json!({"args": "-y"})), "the entry \"faulty\": args: invalid type"),
        (stdio(json!({"tool": {}})), "unknown field `tool`"),
        (stdio(json!({"tools": {"wirte": "deny"}})), "no tool \"wirte\""),
        (stdio(json!({"tools": {"write": "never"}})), "\"allow\", \"gate\" or \"deny\""),
    ] {
        std::fs::write(&file, config).unwrap();
        let model = ["--data", path(&data), "--model", "m", "--model-url", "http://127.0.0.1:1/v1"];
        let message =
            refusal(&[&model[..], &["--mcp-config", file.path().to_str().unwrap()]].concat()).await;
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn a_hundred_tool_rounds_on_a_long_history_grow_storage_linearly() {
    let round = Script::calls(&[("echo", r#"{"text": "again"}"#)]);
    let scripts = [
        vec![Script::answer(&"word ".repeat(200_000))],
        vec![round; 100],
        vec![Script::answer("done")],
    ];
    let (model, tools) = (
        MockModel::playing(scripts.concat()).await,
        Tools::connect(&stdio(json!({}))).await.unwrap(),
    );
    let agent = ModelAgent::new(turnkeep_agents::Model::new("m", Some(&model.url), None).unwrap())
        .tools(tools);
    let store = std::sync::Arc::new(EmbeddedStore::in_memory());
    let talk =
        Talk { engine: Engine::builder_shared(store.clone(), agent).start().await.unwrap(), model };
    talk.say("write a book").await;
    completed(&talk.say("now work").await, "done");

    let id = store.session(&session("s")).await.unwrap().unwrap().id;
    let logs = store.read(&[turnkeep_store::LogRange::turns(id, 2..=2)]).await.unwrap();
    let bytes: usize = logs[0][0].chunks.iter().map(|chunk| chunk.block.bytes.len()).sum();
    assert!(bytes < 100 * 1000, "{bytes} bytes for 100 rounds");
}
