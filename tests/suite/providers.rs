//! The model agent against all that providers do to a stream.

use crate::protocol::{abandoned, completed};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use turnkeep::*;
use turnkeep_agents::{Model, ModelAgent};
use turnkeep_tests::*;

const KEY: &str = "sk-test-secret";

pub struct Talk {
    pub engine: Engine,
    pub model: MockModel,
}

impl Talk {
    pub async fn with(
        name: &str,
        model: MockModel,
        finish: impl FnOnce(Model) -> ModelAgent,
    ) -> Self {
        let agent = finish(Model::new(name, Some(&model.url), Some(KEY)).unwrap());
        Self {
            engine: Engine::builder(EmbeddedStore::in_memory(), agent).start().await.unwrap(),
            model,
        }
    }

    async fn start(scripts: impl Into<Vec<Script>>) -> Self {
        Self::with("m", MockModel::playing(scripts).await, ModelAgent::new).await
    }

    pub async fn open(&self, request: ChatRequest) -> TurnStream {
        self.engine
            .chat(&Caller::local(), request.with(ClientCapability::ConfirmationCards))
            .await
            .unwrap()
    }

    pub async fn say(&self, text: &str) -> View {
        self.open(ChatRequest::message(session("s"), text)).await.view().await
    }

    pub async fn cancel(&self) {
        let request =
            proto::CancelAssistantTurnRequest { name: session("s"), turn_id: String::new() };
        assert!(self.engine.cancel(&Caller::local(), request).await.unwrap().cancelled);
    }

    /// The last prompt, without its system message.
    pub fn prompt(&self) -> Vec<Value> {
        self.model.requests().last().unwrap()["messages"].as_array().unwrap()[1..].to_vec()
    }

    async fn usage(&self) -> Vec<(Option<u64>, Option<u64>)> {
        let turns = self.engine.turns(&Caller::local(), &session("s")).await.unwrap();
        turns[0].usage.iter().map(|usage| (usage.input_tokens, usage.output_tokens)).collect()
    }
}

fn calls(view: &View) -> Vec<(String, Value)> {
    let call = |part: &Part| match part {
        Part::ToolCall(call) => Some((call.tool().to_owned(), json!(call.args))),
        _ => None,
    };
    view.parts.iter().filter_map(call).collect()
}

fn usage(script: Script, input: u64, output: u64) -> Script {
    script.event(
        json!({"choices": [], "usage": {"prompt_tokens": input, "completion_tokens": output}}),
    )
}

#[tokio::test]
async fn the_prompt_is_the_system_text_the_seeds_the_history_and_the_attachments() {
    let model = MockModel::playing([Script::answer("one"), Script::answer("two")]).await;
    let talk = Talk::with("m", model, |model| ModelAgent::new(model).system("Be kind.")).await;
    let seeds = json!({"parent": APP, "assistantSessionId": "s", "assistantSessionMessages": [
        {"role": "user", "chunks": [{"text": "seed"}]}, {"role": "model", "chunks": [{"text": "sown"}]}]});
    talk.engine
        .create_session(&Caller::local(), serde_json::from_value(seeds).unwrap())
        .await
        .unwrap();
    talk.say("first").await;
    let request = ChatRequest {
        attached_gcs_uris: vec!["gs://b/f".into()],
        ..ChatRequest::message(session("s"), "second")
    };
    completed(&talk.open(request).await.view().await, "two");
    let told = "second\n\n[The user attached \"gs://b/f\", which you cannot read.]";
    assert_eq!(
        Vec::from_iter(talk.prompt().iter().map(|it| &it["content"])),
        ["seed", "sown", "first", "one", told]
    );
    assert!(
        talk.model.requests()[0]["messages"][0]["content"].as_str().unwrap().ends_with("Be kind.")
    );
    assert!(talk.model.first_head().contains(&format!("authorization: Bearer {KEY}")));
}

#[tokio::test]
async fn tool_deltas_make_separate_whole_calls_whatever_their_index_and_id() {
    let numberings = [[json!(0), json!(1)], [json!(0), json!(0)], [Value::Null, Value::Null]];
    for (indexes, ids) in
        numberings.iter().flat_map(|it| [["a", "b"], ["", ""], ["x", "x"]].map(|ids| (it, ids)))
    {
        let piece = |script: Script, (call, function): (usize, Value)| {
            let id = function.get("name").map(|_| ids[call]);
            script.delta(
                json!({"tool_calls": [{"index": indexes[call], "id": id, "function": function}]}),
            )
        };
        let pieces = [0, 1].into_iter().flat_map(|call| {
            [
                json!({"name": "f", "arguments": ""}),
                json!({"arguments": "{\"n\":"}),
                json!({"arguments": format!("{call}}}")}),
            ]
            .map(|function| (call, function))
        });
        let round = pieces.fold(Script::stream(), piece).finish();
        let talk = Talk::start([round.clone(), round, Script::answer("done")]).await;
        let view = talk.say("hi").await;
        assert_eq!(
            calls(&view),
            [0, 1, 0, 1].map(|n| ("f".to_owned(), json!({"n": n}))),
            "{indexes:?} {ids:?}"
        );

        let prompt = talk.prompt();
        let asked = prompt
            .iter()
            .flat_map(|it| it["tool_calls"].as_array())
            .flatten()
            .map(|it| it["id"].as_str());
        let answered = Vec::from_iter(prompt.iter().filter_map(|it| it["tool_call_id"].as_str()));
        assert_eq!(Vec::from_iter(asked.flatten()), answered);
        assert_eq!(std::collections::BTreeSet::from_iter(answered).len(), 4);
    }
}

#[tokio::test]
async fn empty_choices_and_null_content_keep_the_text_and_the_usage() {
    let script =
        Script::stream().event(json!({"choices": []})).delta(json!({"content": null})).text("kept");
    let script =
        script.event(json!({"choices": [{"finish_reason": "stop"}], "usage": null, "error": null}));
    let talk = Talk::start([usage(script, 7, 3).raw("data: [DONE]\n\n")]).await;
    completed(&talk.say("hi").await, "kept");
    assert_eq!(talk.usage().await, [(Some(7), Some(3))]);
}

#[tokio::test]
async fn a_thought_appears_once_under_either_name_or_both() {
    let deltas = [
        json!({"reasoning": "a"}),
        json!({"reasoning_content": "b"}),
        json!({"reasoning": "c", "reasoning_content": "c"}),
    ];
    let talk =
        Talk::start([deltas.into_iter().fold(Script::stream(), Script::delta).finish()]).await;
    assert_eq!(talk.say("hi").await.parts, [Part::Thought("abc".into())]);
}

#[tokio::test]
async fn a_broken_answer_is_retried_and_then_fails_and_never_succeeds() {
    let half_call =
        json!({"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": "{\"a\":"}}]});
    let cases = [
        (
            Script::stream()
                .text("so far")
                .event(json!({"error": {"message": "private"}}))
                .finish(),
            "so far",
        ),
        (Script::stream().text("so far"), "so far"),
        (
            Script::stream()
                .text("so far")
                .event(json!({"choices": [{"finish_reason": "error"}]}))
                .raw("data: [DONE]\n\n"),
            "so far",
        ),
        (Script::stream().text("so far").raw("data: {\"choi"), "so far"),
        (Script::stream().delta(half_call), ""),
        (Script::status(503, "", "private"), ""),
    ];
    let check = async |(script, text): (Script, &str)| {
        let talk = Talk::start([script]).await;
        let view = talk.say("hi").await;
        abandoned(&view, text, Code::Unavailable);
        assert!(calls(&view).is_empty() && !view.failure.unwrap().message.contains("private"));
        assert_eq!(talk.model.requests().len(), 4);
    };
    futures_util::future::join_all(cases.map(check)).await;
}

#[tokio::test]
async fn after_a_failure_in_mid_answer_early_and_late_clients_agree_and_no_half_call_runs() {
    let half_call =
        json!({"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": "{}"}}]});
    let talk =
        Talk::start([Script::stream().text("wrong").delta(half_call), Script::answer("right")])
            .await;
    let early = talk.say("hi").await;
    assert_eq!(early.parts, [Part::Text("right".into())]);
    assert_eq!(talk.open(ChatRequest::attach(session("s"))).await.view().await, early);
}

#[tokio::test]
async fn line_ends_comments_spacing_endings_and_splits_change_nothing() {
    let text = json!({"choices": [{"delta": {"content": "한🙂 "}}]});
    let call = json!({"choices": [{"delta": {"tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}}]});
    let stop = json!({"choices": [{"finish_reason": "stop"}]});
    let plain = format!("data: {text}\n\ndata: {call}\n\ndata: {stop}\n\ndata: [DONE]\n\n");
    let bodies = [
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        format!(
            "\u{feff}: hello\n\nretry: 5\n\n{}",
            plain.replace("data: ", ": ping\nevent: message\nid: 1\nx-own: 1\ndata:")
        ),
        plain.replace("data: ", "\n\ndata:   ").replace("\"choices\":", "\"choices\":\ndata: "),
        plain.replace("data: [DONE]\n\n", ""),
        plain.replace(&format!("data: {stop}\n\n"), ""),
        plain.replace(&format!("data: {stop}\n\n"), "").trim_end().to_owned(),
    ];
    let by_byte = plain
        .bytes()
        .fold(Script::stream(), |script, byte| script.raw([byte]).wait(Duration::from_micros(1)));
    for script in bodies.map(|body| Script::stream().raw(body)).into_iter().chain([by_byte]) {
        let talk = Talk::start([script, Script::answer("end")]).await;
        let view = talk.say("hi").await;
        completed(&view, "한🙂 end");
        assert_eq!(
            (calls(&view), talk.model.requests().len()),
            (vec![("f".to_owned(), json!({"a": 1}))], 2)
        );
    }
}

#[tokio::test]
async fn silence_times_out_and_a_slow_stream_is_spared() {
    let slow = (0..40).fold(Script::stream(), |script, _| {
        script.raw(": thinking\n\n").wait(Duration::from_millis(100))
    });
    let model =
        MockModel::playing([Script::stream().text("stuck").hang(), slow.text("slow").finish()])
            .await;
    let talk =
        Talk::with("m", model, |model| ModelAgent::new(model.idle_timeout(Duration::from_secs(3))))
            .await;
    completed(&talk.say("hi").await, "slow");
    assert_eq!(talk.model.requests().len(), 2);
}

#[tokio::test]
async fn a_rate_limit_is_waited_out() {
    let (talk, began) = (
        Talk::start([Script::status(429, "retry-after: 2\r\n", ""), Script::answer("ok")]).await,
        Instant::now(),
    );
    completed(&talk.say("hi").await, "ok");
    assert!(began.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_refused_key_fails_at_once_and_is_in_no_message_and_no_log() {
    let model = MockModel::playing([Script::status(401, "", &format!("bad key {KEY}"))]).await;
    let data = tempfile::TempDir::new().unwrap();
    let mut serve = binary("turnkeep");
    serve
        .args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--model",
            "m",
            "--model-url",
            &model.url,
            "--data",
        ])
        .arg(data.path());
    let server = Process::start(serve.env("OPENAI_API_KEY", KEY)).await;
    let message =
        server.turn(ChatRequest::message(session("s"), "hi")).await.failure.unwrap().message;
    assert!(message.starts_with("The model's provider refused the server's key."));
    assert!(server.log().contains("bad key <key>") && !server.log().contains(KEY));
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn after_a_retry_and_a_cancel_both_attempts_have_their_usage_and_unknown_is_not_zero() {
    let talk =
        Talk::start([usage(Script::stream().text("a"), 7, 1), Script::stream().text("b").hang()])
            .await;
    let _stream = talk.open(ChatRequest::message(session("s"), "hi")).await;
    eventually("the second attempt is on record", async || talk.usage().await.len() == 2).await;
    talk.cancel().await;
    assert_eq!(talk.usage().await, [(Some(7), Some(1)), (None, None)]);
}

#[tokio::test]
async fn fenced_blocks_become_artifacts_and_options_and_the_model_remembers_them() {
    let said = "Here:\n```artifact plan.md\n# Plan\n```\n```sh\nls\n```\n```options\nNext?\n- Ship | now\n- Wait\n```\n";
    let script = said.chars().fold(Script::stream(), |script, c| script.text(&c.to_string()));
    let talk = Talk::start([script.finish(), Script::answer("ok")]).await;
    let view = talk.say("hi").await;
    completed(&view, "Here:\n```sh\nls\n```\n");
    let artifact = view.artifacts().next().unwrap();
    assert_eq!(
        [&artifact.display_name, &artifact.mime_type, &artifact.content],
        ["plan.md", "text/markdown", "# Plan\n"]
    );
    let Some(Part::Options(options)) = view.parts.last() else { panic!("{view:?}") };
    let choices = json!([{"title": "Ship", "details": "now"}, {"title": "Wait"}]);
    assert_eq!(json!(options.questions), json!([{"question": "Next?", "options": choices}]));
    talk.say("Ship").await;
    assert_eq!(Vec::from_iter(talk.prompt().iter().map(|it| &it["content"])), ["hi", said, "Ship"]);
}

#[tokio::test]
async fn a_history_that_is_too_long_is_summarised_once_and_the_summary_is_kept() {
    let model = MockModel::start(|_, request| match request["messages"].to_string() {
        prompt if prompt.len() > 4000 => {
            Script::status(400, "", r#"{"error": {"code": "context_length_exceeded"}}"#)
        }
        prompt if prompt.contains("Write the new summary") => Script::answer("the gist"),
        _ => Script::answer("ok"),
    });
    let talk = Talk::with("m", model.await, ModelAgent::new).await;
    let summaries =
        || talk.model.requests().iter().filter(|it| it.to_string().contains("new summary")).count();
    while summaries() == 0 {
        completed(&talk.say(&"word ".repeat(100)).await, "ok");
    }
    let before = (summaries(), talk.prompt());
    completed(&talk.say("short").await, "ok");
    assert_eq!((summaries(), &talk.prompt()[..before.1.len()]), (before.0, &before.1[..]));
    assert!(talk.prompt()[0]["content"].as_str().unwrap().ends_with("the gist"));
    assert_eq!(talk.prompt().len(), before.1.len() + 2);

    abandoned(&talk.say(&"word ".repeat(1000)).await, "", Code::OutOfRange);
    completed(&talk.say("and now?").await, "ok");
}

/// Runs a reply that calls a tool, hands the turn off in the next call, and returns the last request.
async fn across_a_handoff(name: &str, first: Script, last: Script) -> (View, MockModel) {
    let model = MockModel::playing([first, Script::stream().hang(), last]).await;
    let (versions, agent) = (crate::steps::Versions::new(), || {
        ModelAgent::new(Model::new(name, Some(&model.url), Some(KEY)).unwrap())
    });
    let engine = versions.start(agent()).await;
    engine.chat(&Caller::local(), ChatRequest::message(session("s"), "hi")).await.unwrap();
    eventually("the second call has begun", async || model.requests().len() == 2).await;
    engine.shutdown().await;
    let engine = versions.start(agent()).await;
    (
        engine
            .chat(&Caller::local(), ChatRequest::attach(session("s")))
            .await
            .unwrap()
            .view()
            .await,
        model,
    )
}

#[tokio::test]
async fn anthropics_signed_thinking_survives_a_handoff() {
    let start = |block| json!({"type": "content_block_start", "content_block": block});
    let delta = |delta| json!({"type": "content_block_delta", "delta": delta});
    let stop = json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}});
    let first = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}),
        start(json!({"type": "thinking", "thinking": ""})),
        delta(json!({"type": "thinking_delta", "thinking": "hm"})),
        delta(json!({"type": "signature_delta", "signature": "SIGNED"})),
        start(json!({"type": "tool_use", "id": "toolu_1", "name": "f", "input": {}})),
        json!({"type": "ping"}),
        delta(json!({"type": "input_json_delta", "partial_json": "{\"a\":1}"})),
        stop.clone(),
    ];
    let last =
        Script::stream().event(delta(json!({"type": "text_delta", "text": "done"}))).event(stop);
    let (view, model) = across_a_handoff(
        "anthropic:m",
        first.into_iter().fold(Script::stream(), Script::event),
        last,
    )
    .await;
    completed(&view, "done");
    assert_eq!(view.parts[0], Part::Thought("hm".into()));
    let messages = &model.requests()[2]["messages"];
    let call = json!({"type": "tool_use", "id": "call_1_0_0", "name": "f", "input": {"a": 1}});
    assert_eq!(
        messages[1]["content"],
        json!([{"type": "thinking", "thinking": "hm", "signature": "SIGNED"}, call])
    );
    assert_eq!(messages[2]["content"][0]["tool_use_id"], "call_1_0_0");
    assert!(
        model.first_head().starts_with("POST /v1/messages ")
            && model.first_head().contains(&format!("x-api-key: {KEY}"))
    );
}

#[tokio::test]
async fn geminis_thought_signature_survives_a_handoff() {
    let reply = |parts| {
        Script::stream()
            .event(json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}))
    };
    let call = json!({"functionCall": {"name": "f", "args": {"a": 1}, "id": "own"}, "thoughtSignature": "SIGNED"});
    let first = reply(json!([{"text": "hm", "thought": true}, call]));
    let (view, model) = across_a_handoff("gemini:m", first, reply(json!([{"text": "done"}]))).await;
    completed(&view, "done");
    assert_eq!(view.parts[0], Part::Thought("hm".into()));
    let contents = &model.requests()[2]["contents"];
    assert_eq!(contents[1], json!({"role": "model", "parts": [call]}));
    let response = &contents[2]["parts"][0]["functionResponse"];
    assert_eq!([&response["name"], &response["id"]], ["f", "own"]);
    assert!(model.first_head().starts_with("POST /v1/models/m:streamGenerateContent?alt=sse "));
}

#[tokio::test]
async fn a_botched_answer_is_retried_and_a_refusal_is_not() {
    let anthropic = |reason| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    let gemini = |reason| json!({"candidates": [{"finishReason": reason}]});
    let cases = [
        ("anthropic:m", anthropic("schema_enforcement_failed"), Code::Unavailable, 4),
        ("anthropic:m", anthropic("refusal"), Code::FailedPrecondition, 1),
        ("gemini:m", gemini("MALFORMED_RESPONSE"), Code::Unavailable, 4),
        ("gemini:m", gemini("SAFETY"), Code::FailedPrecondition, 1),
    ];
    let check = async |(name, end, code, calls)| {
        let script = Script::stream().event(end).event(json!({"type": "message_stop"}));
        let talk = Talk::with(name, MockModel::playing([script]).await, ModelAgent::new).await;
        abandoned(&talk.say("hi").await, "", code);
        assert_eq!(talk.model.requests().len(), calls, "{name}");
    };
    futures_util::future::join_all(cases.map(check)).await;
}
