//! What an operator does: watch, back up, repair, expire and configure.

use crate::protocol::{completed, refused};
use crate::startup::{path, refusal};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};
use turnkeep::{ChatRequest, ClientCapability, Code};
use turnkeep_tests::*;

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn metrics_traces_and_json_logs_tell_what_happens_and_none_of_what_is_said() {
    let traces = Arc::new(Mutex::new(Vec::<u8>::new()));
    let received = traces.clone();
    let collect = async move |body: bytes::Bytes| received.lock().extend(body);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let collector = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/v1/traces", axum::routing::post(collect)),
        )
        .into_future(),
    );

    let usage = json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}});
    let scripts = [
        Script::stream().text("confidential").event(usage).finish(),
        Script::stream().text("waiting").hang(),
    ];
    let (model, data) = (MockModel::playing(scripts).await, TempDir::new().unwrap());
    let flags = [
        ["--data", path(&data)],
        ["--model", "m"],
        ["--model-url", &model.url],
        ["--drain", "0s"],
        ["--log-format", "json"],
        ["--log", "debug"],
        ["--otlp-url", &collector],
    ];
    let mut server = Process::serve(flags.as_flattened()).await;
    server.turn(ChatRequest::message(session("s"), "confidential")).await;
    let mut live = server.say(&session("s"), "confidential").await;
    live.until_text("waiting").await;

    let metrics = Api::send(server.http.get(format!("{}/metrics", server.url)))
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    for line in [
        "turnkeep_turns_total{status=\"OK\"} 1",
        "turnkeep_live_turns{status=\"RUNNING\"} 1",
        "turnkeep_tails 1",
        "turnkeep_model_tokens_total{direction=\"input\"} 7",
        "turnkeep_commit_seconds_bucket",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    server.stop(Signal::SIGTERM).await;
    let (log, traces) = (server.log(), String::from_utf8_lossy(&traces.lock()).into_owned());
    assert!(
        !log.is_empty() && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
        "{log}"
    );
    assert!(
        traces.contains("\u{4}turn")
            && traces.contains("\u{4}step")
            && traces.contains(&live.turn_id.unwrap())
    );
    assert!(![log, traces, metrics].concat().contains("confidential"));
    assert!(
        files(data.path())
            .iter()
            .all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_load_restores_with_its_artifacts() {
    let (data, backups) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let model =
        MockModel::playing([Script::answer("Here:\n```artifact a.md\ncontent\n```\n")]).await;
    let flags = |data| {
        ["--data", data, "--segment-bytes", "65536", "--model", "m", "--model-url", &model.url]
    };
    let server = Process::serve(&flags(path(&data))).await;
    let (api, done) = (server.api.clone(), Arc::new(Mutex::new(Vec::new())));
    let record = done.clone();
    let load = tokio::spawn(async move {
        for number in 0.. {
            let view = api.turn(ChatRequest::message(session(number), "x".repeat(2000))).await;
            record.lock().push(view);
        }
    });
    let copies = [1, 2, 3].map(|number| format!("{}/{number}", path(&backups)));
    let mut expected = Vec::new();
    for copy in &copies {
        eventually("checkpoints have run", async || done.lock().len() > expected.len() + 50).await;
        expected = done.lock().clone();
        assert!(
            output(binary("turnkeep").args(["backup", "--data", path(&data), copy]))
                .await
                .contains("sessions are sound")
        );
    }
    load.abort();

    output(binary("turnkeep").args(["verify", "--data", &copies[2]])).await;
    assert!(files(&Path::new(&copies[2]).join("artifacts")).len() >= expected.len());
    let restored = Process::serve(&flags(&copies[2])).await;
    for (number, view) in expected.iter().enumerate() {
        assert_eq!(&restored.attach(&session(number)).await.view().await, view);
        let download =
            restored.http.get(format!("{}{}", restored.url, view.artifacts().next().unwrap().uri));
        assert_eq!(Api::send(download).await.unwrap().text().await.unwrap(), "content\n");
    }
}

#[tokio::test]
async fn verify_names_the_damage_and_salvage_keeps_the_rest() {
    let (data, other) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let scripts = [
        Script::answer("first"),
        Script::stream().text("doomed").hang(),
        Script::stream().text("live").hang(),
    ];
    let model = MockModel::playing(scripts).await;
    let mut server = Process::serve(&model.flags(&data, &[])).await;
    server.turn(ChatRequest::message(session("sound"), "hi")).await;
    server.say(&session("damaged"), "hi").await.until_text("doomed").await;
    server.cancel(&session("damaged"), "").await.unwrap();
    server.say(&session("live"), "hi").await.until_text("live").await;
    server.stop(Signal::SIGKILL).await;
    let segment = files(&data.path().join("segments")).into_iter().min().unwrap();
    let mut bytes = std::fs::read(&segment).unwrap();
    let at = bytes.windows(6).position(|window| window == b"doomed").unwrap();
    bytes[at] ^= 1;
    std::fs::write(&segment, &bytes).unwrap();

    assert!(
        refusal(&["--data", path(&data)]).await.contains("0000000000000001.seg is damaged at byte")
    );
    let saved = format!("{}/saved", path(&other));
    for command in [&["verify"][..], &["salvage", &saved]] {
        let output =
            binary("turnkeep").args(command).args(["--data", path(&data)]).output().await.unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(
            !output.status.success()
                && said.contains(&session("damaged"))
                && said.contains("2 sessions are sound"),
            "{said}"
        );
    }
    assert!(std::fs::read(&segment).unwrap() == bytes);
    let server = Process::serve(&["--data", &saved]).await;
    completed(&server.attach(&session("sound")).await.view().await, "first");
    crate::protocol::abandoned(
        &server.attach(&session("live")).await.view().await,
        "live",
        Code::Cancelled,
    );
}

#[tokio::test]
#[ignore = "needs user namespaces, to mount a small disk: use tests/run"]
async fn on_a_full_disk_nothing_is_acknowledged_reads_go_on_and_all_is_whole_once_there_is_room() {
    let (data, model) = (TempDir::new().unwrap(), MockModel::playing([Script::answer("ok")]).await);
    let mut serve = tool("unshare");
    serve.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=4m disk "$0" && exec "$@""#,
        path(&data),
    ]);
    serve.arg(binary("turnkeep").as_std().get_program()).args([
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--data",
        path(&data),
    ]);
    let server = Process::start(serve.args([
        "--segment-bytes",
        "65536",
        "--lease",
        "2s",
        "--model",
        "m",
        "--model-url",
        &model.url,
    ]))
    .await;
    server.turn(ChatRequest::message(session("before"), "hi")).await;
    let ballast = format!("/proc/{}/root{}/ballast", server.id(), path(&data));
    std::fs::write(&ballast, vec![1; 4 << 20]).unwrap_err();

    let (api, done) = (server.api.clone(), Arc::new(Mutex::new(Vec::new())));
    let record = done.clone();
    let load = tokio::spawn(async move {
        while let Ok(events) =
            api.chat(ChatRequest::message(session(fastrand::u64(..)), "x".repeat(5000))).await
        {
            record.lock().push(events.turn_id.unwrap());
        }
    });
    let ready = async || Api::send(server.http.get(format!("{}/readyz", server.url))).await;
    eventually("it is not ready", async || {
        ready().await.is_err_and(|it| it.message.contains("No space left"))
    })
    .await;
    refused(
        server.chat(ChatRequest::message(session("s"), "hi")).await,
        Code::Unavailable,
        "No space left",
    );
    let stored = server.list(1000, "", "").await.unwrap().assistant_sessions;
    assert!(stored.len() >= done.lock().len());
    completed(&server.attach(&stored.last().unwrap().name).await.view().await, "ok");

    load.abort();
    std::fs::remove_file(ballast).unwrap();
    eventually("it is ready", async || ready().await.is_ok()).await;
    for session in stored {
        completed(&server.attach(&session.name).await.view().await, "ok");
    }
}

#[tokio::test]
async fn a_session_deleted_in_mid_turn_is_in_no_prompt_and_no_file_after_a_restart() {
    let (data, name) = (TempDir::new().unwrap(), session("s"));
    let model =
        MockModel::playing([Script::stream().text("Qz7#said").hang(), Script::answer("new")]).await;
    let flags = model.flags(&data, &[]);
    let mut server = Process::serve(&flags).await;
    server.say(&name, "Qz7#asked").await.until_text("said").await;
    server.delete(&name).await.unwrap();
    server.stop(Signal::SIGKILL).await;
    server = Process::serve(&flags).await;
    completed(&server.turn(ChatRequest::message(&name, "hi")).await, "new");
    assert!(model.requests().len() == 2 && !model.requests()[1].to_string().contains("Qz7#"));
    server.stop(Signal::SIGTERM).await;
    output(binary("turnkeep").args(["compact", "--data", path(&data)])).await;
    let found = tool("grep").args(["-rq", "Qz7#", path(&data)]).status().await.unwrap();
    assert_eq!(found.code(), Some(1));
}

#[tokio::test]
async fn with_a_retention_idle_sessions_are_deleted_and_busy_or_waiting_ones_are_not() {
    let site =
        Site::start(Wire::Sse, |config| config.retention = Some(Duration::from_millis(500))).await;
    let _live = site.say(&session("live"), "gate never").await;
    site.turn(
        ChatRequest::message(session("waiting"), "card pay")
            .with(ClientCapability::ConfirmationCards),
    )
    .await;
    site.turn(ChatRequest::message(session("idle"), "hi")).await;
    eventually("the idle one is gone", async || site.get(&session("idle")).await.is_err()).await;
    assert_eq!(site.list(0, "", "").await.unwrap().assistant_sessions.len(), 2);
}

#[tokio::test]
async fn flags_and_variables_win_over_the_config_file_and_its_mistakes_are_named() {
    let (data, file) = (TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    let flags = ["--config", file.path().to_str().unwrap(), "--data", path(&data)];
    std::fs::write(
        &file,
        "listen = '0.0.0.0:1'\ndata = '/dev/null/x'\nallow_origin = ['https://a.example']\n",
    )
    .unwrap();
    let server = Process::serve(&flags).await;
    Api::send(
        server
            .request(reqwest::Method::GET, &format!("{APP}/assistantSessions"))
            .header("origin", "https://a.example"),
    )
    .await
    .unwrap();
    for (text, cause) in [
        ("leese = '1s'", "unknown key \"leese\""),
        ("lease = 'soon'", "\"lease\": invalid value 'soon'"),
        ("[lease]\na = 1", "\"lease\" must be"),
        ("\npostgres = postgres://u:hunter2@h", "line 2"),
    ] {
        std::fs::write(&file, text).unwrap();
        let message = refusal(&flags).await;
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}
