//! Cards across versions of an agent, and across time.

use crate::agent;
use crate::protocol::{abandoned, completed};
use crate::steps::Versions;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use turnkeep::*;
use turnkeep_tests::{Puppet, Site, Wire, session};

fn ask() -> ChatRequest {
    ChatRequest::message(session("s"), "go").with(ClientCapability::ConfirmationCards)
}

fn approve(paused: &View) -> ChatRequest {
    ChatRequest::answer(session("s"), &paused.cards().next().unwrap().confirmation_id, true)
}

fn pays(greeting: &'static str, amount: u32) -> impl Agent {
    agent!(|turn| {
        turn.text(greeting).await?;
        let card = Card::tool("pay")
            .arguments(&serde_json::json!({"amount": amount}))
            .labels(greeting, "No");
        let answer = turn.confirm(card.expires_after(Duration::from_secs(10))).await?;
        turn.text(format!("{answer:?}")).await
    })
}

#[tokio::test(start_paused = true)]
async fn the_next_version_goes_on_or_says_exactly_what_no_longer_matches() {
    let versions = Versions::new();
    let paused = versions.run(pays("Hello", 5), ask()).await;
    completed(&versions.run(pays("Good day", 5), approve(&paused)).await, "Approved");

    let paused = versions.run(pays("Hello", 5), ask()).await;
    let view = versions.run(pays("Hello", 500), approve(&paused)).await;
    abandoned(&view, "", Code::FailedPrecondition);
    assert!(
        view.failure
            .unwrap()
            .message
            .contains(r#"a card for "pay", but the agent asks for it with other arguments"#)
    );

    let paused = versions.run(pays("Hello", 5), ask()).await;
    let view = versions.run(agent!(|turn| turn.text("no card").await), approve(&paused)).await;
    assert!(view.failure.unwrap().message.contains(r#"a card for "pay", but the agent returned"#));
}

#[tokio::test(start_paused = true)]
async fn answers_at_the_moment_of_expiry_across_a_restart_have_at_most_one_winner() {
    let mut winners = Vec::new();
    for early in 0..12 {
        let cluster = turnkeep_sim::Cluster::start(2, Config::default(), |_| pays("", 5));
        let chat =
            async |node, request| cluster.engine(node).await.chat(&Caller::local(), request).await;
        let paused = chat(0, ask()).await.unwrap().view().await;
        let deadline = sleep(Duration::from_millis(10_000 - 5 * early));
        cluster.crash(0);
        deadline.await;
        let (first, second) = tokio::join!(chat(0, approve(&paused)), chat(1, approve(&paused)));
        match (first, second) {
            (Ok(won), Err(lost)) | (Err(lost), Ok(won)) => {
                completed(&won.view().await, "Approved");
                assert_eq!(lost.code, Code::FailedPrecondition);
                winners.push(early);
            }
            (Err(first), Err(second)) => {
                assert!([first, second].iter().all(|it| it.message.contains("expired")))
            }
            (Ok(_), Ok(_)) => panic!("two winners"),
        }
    }
    assert!(!winners.is_empty() && winners[0] > 0, "{winners:?}");
}

#[tokio::test(start_paused = true)]
async fn a_paused_run_holds_no_task_and_no_memory() {
    let held = Arc::new(());
    let agent = agent!(|turn, held| {
        _ = turn.confirm(Card::tool("pay")).await?;
        drop(held);
        Ok(())
    });
    let engine = Engine::builder(EmbeddedStore::in_memory(), agent).start().await.unwrap();
    let standing = || {
        (Arc::strong_count(&held), tokio::runtime::Handle::current().metrics().num_alive_tasks())
    };
    // Upkeep that has nothing to do ends first.
    sleep(Duration::from_millis(10)).await;
    let before = standing();
    engine.chat(&Caller::local(), ask()).await.unwrap().view().await;
    sleep(Duration::from_millis(10)).await;
    assert_eq!(standing(), before);
}

#[tokio::test]
async fn a_message_is_answered_even_if_the_paused_run_then_fails() {
    let site = Site::start(Wire::Sse, |_| {}).await;
    let say =
        |text| ChatRequest::message(session("s"), text).with(ClientCapability::ConfirmationCards);
    site.turn(say("card pay; fail No.")).await;
    let view = site.turn(say("text hello")).await;
    assert!(view.text().ends_with("hello") && view.failure.is_none(), "{view:?}");
    assert!(view.progress.unwrap().contains("request failed: No."));
}

#[tokio::test]
async fn a_stale_tab_cannot_edit_a_message_that_an_earlier_edit_removed() {
    let engine =
        Engine::builder(EmbeddedStore::in_memory(), Puppet::default()).start().await.unwrap();
    let turn = async |chat| engine.chat(&Caller::local(), chat).await.unwrap().view().await;
    let say = |id: &str, replaces| Chat {
        message_id: Some(id.into()),
        replaces,
        ..ChatRequest::message(session("s"), "text hi").into()
    };
    for (id, replaces) in [("a", false), ("b", false), ("a", true)] {
        turn(say(id, replaces)).await;
    }
    let stale = engine.chat(&Caller::local(), say("b", true)).await;
    assert_eq!(stale.unwrap_err().code, Code::Aborted);
    completed(&turn(say("a", true)).await, "hi");
}
