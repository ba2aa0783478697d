//! `kill -9`, at any moment, loses nothing that a client has seen.

use crate::protocol::{abandoned, completed};
use crate::startup::path;
use futures_util::future::join_all;
use nix::sys::signal::Signal;
use std::time::Duration;
use tempfile::TempDir;
use turnkeep::proto::active_turn_info::Status;
use turnkeep::{Chat, ChatRequest, Code, View};
use turnkeep_tests::*;

const CLIENTS: usize = 16;

async fn counting_model() -> MockModel {
    MockModel::start(|number, _| {
        let token = |script: Script, n| {
            script.text(&format!("{number}.{n} ")).wait(Duration::from_millis(1))
        };
        (0..20 + number % 7 * 30).fold(Script::stream(), token).finish()
    })
    .await
}

/// Opens turns until the server dies. Returns each one's session, id, and what was seen of it.
async fn client(api: &Api, round: usize, client: usize) -> Vec<(String, String, View)> {
    let (name, mut turns) = (session(format!("{round}-{client}")), Vec::new());
    while let Ok(mut stream) = api.chat(ChatRequest::message(&name, "count")).await {
        stream.drain().await;
        turns.push((name.clone(), stream.turn_id.clone().unwrap(), stream.so_far()));
    }
    turns
}

async fn replay(api: &Api, name: &str, turn_id: &str) -> View {
    api.turn(Chat { turn_id: Some(turn_id.to_owned()), ..ChatRequest::attach(name).into() }).await
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_kills_lose_nothing_that_was_seen_and_each_cut_turn_ends_abandoned() {
    let (data, model, mut random) =
        (TempDir::new().unwrap(), counting_model().await, fastrand::Rng::with_seed(9));
    let flags = [
        ["--data", path(&data)],
        ["--model", "m"],
        ["--model-url", &model.url],
        ["--on-crash", "abandon"],
        ["--segment-bytes", "16384"],
    ];
    let mut server = Process::serve(flags.as_flattened()).await;
    let (mut settled, mut cut_with_text) = (Vec::new(), 0);
    let checkpoints = || {
        let segments = std::fs::read_dir(data.path().join("segments")).unwrap();
        segments
            .filter_map(|file| file.ok()?.path().file_stem()?.to_str()?.parse::<u32>().ok())
            .min()
    };
    for round in 0.. {
        // A slow machine takes more rounds to meet as many checkpoints and cut as many turns.
        if round >= 50 && checkpoints() > Some(25) && cut_with_text > 100 {
            break;
        }
        assert!(round < 500, "{:?} checkpoints, and {cut_with_text} cut turns", checkpoints());
        let api = server.api.clone();
        let clients = join_all((0..CLIENTS).map(|number| client(&api, round, number)));
        let kill = async {
            tokio::time::sleep(Duration::from_millis(random.u64(20..400))).await;
            server.stop(Signal::SIGKILL).await;
        };
        let (seen, ()) = tokio::join!(clients, kill);
        server = Process::serve(flags.as_flattened()).await;
        for (name, turn_id, seen) in seen.into_iter().flatten() {
            let stored = replay(&server, &name, &turn_id).await;
            assert!(stored.text().starts_with(&seen.text()), "{seen:?} is not in {stored:?}");
            if seen.end.is_some() {
                assert_eq!(stored, seen);
            } else if stored.failure.is_some() {
                abandoned(&stored, &stored.text(), Code::Aborted);
                cut_with_text += usize::from(!seen.text().is_empty());
            } else {
                // It ended just before the kill, so it must be whole.
                let number: usize = stored.text().split('.').next().unwrap().parse().unwrap();
                let whole = (0..20 + number % 7 * 30).map(|n| format!("{number}.{n} "));
                completed(&stored, &String::from_iter(whole));
            }
            settled.push((name, turn_id, stored));
        }
    }
    for (name, turn_id, stored) in &settled {
        assert_eq!(&replay(&server, name, turn_id).await, stored);
    }
}

#[tokio::test]
async fn an_abandoned_turn_is_sealed_by_the_next_get_or_message() {
    let (data, model) = (
        TempDir::new().unwrap(),
        MockModel::playing([Script::stream().text("partial").hang()]).await,
    );
    let flags = model.flags(&data, &["--on-crash", "abandon"]);
    let mut server = Process::serve(&flags).await;
    let (read, written) = (session("read"), session("written"));
    for name in [&read, &written] {
        server.say(name, "hi").await.until_text("partial").await;
    }
    server.stop(Signal::SIGKILL).await;
    let server = Process::serve(&flags).await;
    assert_eq!(
        [server.status(&read).await, server.status(&read).await],
        [Some(Status::Abandoned), None]
    );
    server.say(&written, "again").await.until_text("partial").await;
    for name in [&read, &written] {
        let chunks = &server.history(name).await[1]["chunks"];
        assert_eq!(
            [&chunks[0]["text"], &chunks[1]["typedPayload"]["type"]],
            ["partial", "abandoned"]
        );
    }
}
