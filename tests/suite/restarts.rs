//! One turn, through restarts of real processes.

use crate::protocol::{abandoned, completed};
use nix::sys::signal::Signal;
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};
use turnkeep::{ChatRequest, Code, Payload};
use turnkeep_sim::Fact;
use turnkeep_tests::*;

/// What `ledger-node` has written.
pub fn facts(ledger: &NamedTempFile) -> Vec<Fact> {
    let lines = std::fs::read_to_string(ledger.path()).unwrap();
    lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[tokio::test]
async fn a_turn_of_steps_and_effects_lives_through_twenty_restarts_and_repeats_no_effect() {
    let start = async |data: &TempDir, ledger: &NamedTempFile| {
        Process::start(binary("ledger-node").arg(data.path()).arg(ledger.path())).await
    };
    let (name, mut random) = (session("s"), fastrand::Rng::with_seed(3));
    let going_on = NamedTempFile::new().unwrap();
    let request = ChatRequest::message(&name, format!("0 while {}", going_on.path().display()));
    let (data, ledger) = (TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    let round = |fact| {
        if let Fact::EffectRan(label) = fact {
            label.rsplit('/').next()?.parse().ok()
        } else {
            None
        }
    };
    let paid = || -> Vec<usize> { facts(&ledger).into_iter().filter_map(round).collect() };
    let mut server = start(&data, &ledger).await;
    let mut stream = server.chat(request).await.unwrap();
    for restart in 0.. {
        let before = paid().len();
        eventually("another effect begins", async || paid().len() > before).await;
        tokio::time::sleep(Duration::from_millis(if restart % 4 == 0 {
            0
        } else {
            random.u64(..40)
        }))
        .await;
        let signal = if restart % 2 == 0 { Signal::SIGKILL } else { Signal::SIGTERM };
        let exit = server.stop(signal).await;
        stream.drain().await;
        let handed_off = matches!(stream.seen.last().unwrap().event, Some(Payload::Handoff(_)));
        assert_eq!(
            [exit.success(), handed_off, stream.ended_cleanly],
            [signal == Signal::SIGTERM; 3]
        );
        let has_cut_an_effect = stream.so_far().text().contains("unknown");
        server = start(&data, &ledger).await;
        stream = server.attach(&name).await;
        if restart >= 19 && has_cut_an_effect {
            break;
        }
        assert!(restart < 200, "no kill has cut an effect");
    }
    drop(going_on);
    let view = stream.view().await;
    let (text, paid) = (view.text(), paid());
    completed(&view, &text);
    let undisturbed =
        ChatRequest::message(session("calm"), text.trim().lines().count().to_string());
    assert_eq!(text.replace("unknown", "paid"), server.turn(undisturbed).await.text());
    assert!(paid.is_sorted_by(|a, b| a < b), "an effect ran twice: {paid:?}");
    for (round, line) in text.trim().lines().enumerate() {
        assert!(paid.contains(&round) || line.ends_with("unknown"));
    }
}

#[tokio::test]
async fn the_binary_continues_a_models_answer_after_a_kill_and_after_a_deploy() {
    let cut = |text| Script::stream().text(text).hang();
    let model =
        MockModel::playing([cut("first try"), cut("second try"), Script::answer("whole")]).await;
    let (data, name) = (TempDir::new().unwrap(), session("s"));
    let flags = model.flags(&data, &["--drain", "100ms"]);
    let mut server = Process::serve(&flags).await;
    let mut stream = server.say(&name, "hi").await;
    for (text, signal) in [("first try", Signal::SIGKILL), ("second try", Signal::SIGTERM)] {
        stream.until_text(text).await;
        assert_eq!(stream.so_far().text(), text);
        server.stop(signal).await;
        server = Process::serve(&flags).await;
        stream = server.attach(&name).await;
    }
    completed(&stream.view().await, "whole");
}

#[tokio::test]
async fn a_dropped_socket_leaves_the_model_talking_and_a_cancel_hangs_up_on_it() {
    let (data, name) = (TempDir::new().unwrap(), session("s"));
    let model = MockModel::playing([Script::stream().text("so far").hang()]).await;
    let server = Process::serve(&model.flags(&data, &[])).await;
    server.say(&name, "hi").await.until_text("so far").await;
    server.until_status(&name, Some(turnkeep::proto::active_turn_info::Status::Disconnected)).await;
    assert_eq!(model.open_connections(), 1);
    assert!(server.cancel(&name, "").await.unwrap());
    eventually("the model's connection closes", async || model.open_connections() == 0).await;
    abandoned(&server.attach(&name).await.view().await, "so far", Code::Cancelled);
}
