//! The Rust client, and the commands that are built on it.

use crate::protocol::completed;
use crate::startup::path;
use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use turnkeep::ChatRequest;
use turnkeep_client::Client;
use turnkeep_tests::*;

/// The exit code, the output and the complaints.
async fn run(api: &Api, arguments: &[&str]) -> (i32, String, String) {
    let output =
        binary("turnkeep").args(arguments).env("TURNKEEP_URL", &api.url).output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[tokio::test]
async fn the_client_and_tail_follow_a_turn_through_a_deploy_and_a_crash() {
    let cut = |text| Script::stream().text(text).hang();
    let (model, data) = (
        MockModel::playing([cut("first"), cut("second"), Script::answer("whole")]).await,
        TempDir::new().unwrap(),
    );
    let address = format!("127.0.0.1:{}", postgres::spare_port());
    let flags = [
        "--data",
        path(&data),
        "--listen",
        &address,
        "--drain",
        "0s",
        "--model",
        "m",
        "--model-url",
        &model.url,
    ];
    let mut server = Process::serve(&flags).await;
    let mut turn = Client::new(&server.url)
        .unwrap()
        .chat(ChatRequest::message(session("s"), "hi"))
        .await
        .unwrap();
    let mut tail = binary("turnkeep")
        .args(["tail", "s", "--url", &server.url])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    tail.stdout.as_mut().unwrap().read_exact(&mut [0; 5]).await.unwrap();
    for (text, signal) in [("first", Signal::SIGTERM), ("second", Signal::SIGKILL)] {
        while turn.view().text() != text {
            turn.next().await.unwrap().expect("the turn has ended");
        }
        server.stop(signal).await;
        server = Process::serve(&flags).await;
    }
    completed(&turn.finish().await.unwrap(), "whole");
    let tail = tail.wait_with_output().await.unwrap();
    assert!(tail.status.success() && tail.stdout.ends_with(b"whole\n"));
}

#[tokio::test]
async fn the_client_repeats_a_submit_whose_answer_is_lost_and_opens_one_turn() {
    let (site, proxy) =
        (Site::start(Wire::Sse, |_| {}).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let client = Client::new(&format!("http://{}", proxy.local_addr().unwrap())).unwrap();
    let upstream = site.url.trim_start_matches("http://").to_owned();
    tokio::spawn(async move {
        for attempt in 0.. {
            let ((mut from, mut to), mut server) = (
                proxy.accept().await.unwrap().0.into_split(),
                TcpStream::connect(&upstream).await.unwrap(),
            );
            let (mut answer, mut request) = server.split();
            let answered = async {
                if attempt < 2 {
                    answer.read_u8().await.map(drop)
                } else {
                    tokio::io::copy(&mut answer, &mut to).await.map(drop)
                }
            };
            tokio::select! { _ = tokio::io::copy(&mut from, &mut request) => {}, _ = answered => {} }
            _ = to.shutdown().await;
        }
    });
    completed(
        &client
            .chat(ChatRequest::message(session("s"), "effect pay"))
            .await
            .unwrap()
            .finish()
            .await
            .unwrap(),
        "[pay done]",
    );
    assert_eq!(site.puppet.ledger(), ["pay"]);
}

#[tokio::test]
async fn the_commands_print_what_happened_and_exit_honestly() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let (code, out, err) = run(&site, &["chat", "s", "thought t; text a; flaky f; card pay"]).await;
    assert!(code == 0 && out.ends_with("aright\n") && err.contains("[thinking]"), "{out} {err}");
    let card = err.split("--approve ").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(run(&site, &["chat", "s", "--approve", card]).await.1, "[pay done]\n");
    assert_eq!(run(&site, &["chat", "s", "text a; fail No."]).await.0, 3);
    assert_eq!(run(&site, &["tail", "s"]).await.0, 3);

    let table = run(&site, &["inspect", "s", "--turn", "1"]).await.1;
    assert!(
        ["turn 1 of 3", "retracted", "step 0#2", "name=\"f\"", "text=\"wrong\""]
            .iter()
            .all(|it| table.contains(it)),
        "{table}"
    );
    assert_eq!(
        run(&site, &["replay", "s", "--turn", "1", "--speed", "100"]).await.1,
        "awrongright\n"
    );
    for command in [&["tail", "s"][..], &["sessions"], &["inspect", "s"], &["replay", "s"]] {
        let out = run(&site, &[command, &["--json"]].concat()).await.1;
        assert!(
            !out.is_empty() && out.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
            "{out}"
        );
    }

    let _live = site.say(&session("s"), "gate never").await;
    assert!(run(&site, &["sessions"]).await.1.contains("RUNNING"));
    for (arguments, code, said) in [
        (&["chat", "s", "hi"][..], 1, "busy"),
        (&["cancel", "s"], 0, ""),
        (&["cancel", "s"], 1, "nothing was cancelled"),
        (&["tail", "unknown"], 1, "there is no session"),
        (&["inspect", "s", "--turn", "9"], 1, "no turn 9"),
        (&["tail", "s", "--url", "127.0.0.1:1"], 1, "must look like"),
        (&["tail"], 2, "SESSION"),
    ] {
        let (exit, _, err) = run(&site, arguments).await;
        assert!(exit == code && err.contains(said), "{arguments:?}: {exit} {err}");
    }
    assert!(run(&site, &["completions", "bash"]).await.1.contains("salvage"));
}

#[tokio::test]
async fn control_characters_do_not_reach_the_terminal_and_notes_reach_nobody() {
    let (site, text) = (Site::start(Wire::Sse, |_| {}).await, "\u{1b}]0;x\u{7}\u{9b}2J\r\u{202e}");
    site.turn(ChatRequest::message(
        session("s"),
        format!("text {text}; checkpoint {text}; call {text}; fail {text}"),
    ))
    .await;
    for command in [&["tail", "s"][..], &["sessions"], &["inspect", "s"], &["replay", "s"]] {
        for json in [&[][..], &["--json"]] {
            let (_, out, err) = run(&site, &[command, json].concat()).await;
            assert!(
                out.contains("\\u009b")
                    && !format!("{out}{err}")
                        .contains(['\u{1b}', '\u{7}', '\u{9b}', '\r', '\u{202e}']),
                "{out:?} {err:?}"
            );
        }
    }
    site.turn(ChatRequest::message(session("s"), "fail No.")).await;
    assert!(!run(&site, &["inspect", "s", "--json"]).await.1.contains("private"));
}

#[tokio::test]
async fn bench_replays_a_running_store_an_export_and_its_sample_and_changes_nothing() {
    let data = TempDir::new().unwrap();
    let site = Site::on(path(&data)).await;
    site.turn(ChatRequest::message(session("s"), "count 100; call f; sleep 200; thought t")).await;
    let before = site.get(&session("s")).await;
    let export = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/export-1");
    for source in
        [&["--data", path(&data)][..], &["--export", export, "--pace", "flat"], &["--pace", "flat"]]
    {
        let printed = output(
            binary("turnkeep")
                .args(["bench", "--json", "--turns", "6", "--readers", "2"])
                .args(source),
        )
        .await;
        let figures: Value = serde_json::from_str(&printed).unwrap();
        let figure = |name: &str| figures[name].as_f64().unwrap();
        assert!(
            (figure("deliveriesPerSecond") / figure("tokensPerSecond") - 2.0).abs() < 1e-6,
            "{figures}"
        );
        assert!(
            source[0] != "--data" || figure("tokens") == 606.0 && figure("seconds") >= 0.19,
            "{figures}"
        );
    }
    assert_eq!((site.get(&session("s")).await, site.puppet.ledger().len()), (before, 0));
}

#[tokio::test]
async fn simulate_reports_its_seeds_and_prints_the_timeline_of_one() {
    let simulate =
        async |arguments: &[&str]| output(binary("turnkeep").arg("simulate").args(arguments)).await;
    assert!(
        simulate(&["--seeds", "20", "--faults", "crash,Deploy"])
            .await
            .ends_with("seeds: 20 passed, 0 failed\n")
    );
    assert!(simulate(&["--seed", "7"]).await.contains("node 0 starts"));
}

#[tokio::test]
async fn the_client_creates_downloads_polls_and_deletes() {
    let (site, name) = (Site::start(Wire::Sse, |_| {}).await, session("s"));
    let client = Client::new(&site.url).unwrap();
    let create = serde_json::json!({"parent": APP, "assistantSessionId": "s"});
    let created = client.create_session(&serde_json::from_value(create).unwrap()).await;
    assert_eq!(created.unwrap().name, name);
    let request = ChatRequest::message(&name, "artifact a b; operation x")
        .with(turnkeep::ClientCapability::ClientManagedLro);
    let view = client.chat(request).await.unwrap().finish().await.unwrap();
    let artifact = &view.artifacts().next().unwrap().id;
    assert_eq!(client.download(&name, artifact).await.unwrap(), "a b");
    site.puppet.open("x");
    assert!(client.get_operation(&crate::protocol::operation_of(&view)).await.unwrap().done);
    client.delete_session(&name).await.unwrap();
    let gone = client.get_session(&name).await.unwrap_err();
    assert_eq!(gone.code(), Some(turnkeep::Code::NotFound));
}
