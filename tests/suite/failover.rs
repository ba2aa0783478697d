//! How systems like this fail in the field, on simulated nodes and in simulated time.

use crate::protocol::{abandoned, completed};
use futures_util::StreamExt;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use turnkeep::proto::active_turn_info::Status;
use turnkeep::proto::{AssistantSession, CancelAssistantTurnRequest};
use turnkeep::*;
use turnkeep_sim::Cluster;
use turnkeep_tests::{Puppet, eventually, session};

const LEASE: Duration = Duration::from_secs(10);

struct Nodes {
    cluster: Cluster,
    puppet: Puppet,
}

impl Nodes {
    fn start(nodes: usize) -> Self {
        let puppet = Puppet::default();
        let shared = puppet.clone();
        Self { cluster: Cluster::start(nodes, Config::default(), move |_| shared.clone()), puppet }
    }

    async fn chat(&self, node: usize, chat: impl Into<Chat>) -> TurnStream {
        self.cluster.engine(node).await.chat(&Caller::local(), chat).await.unwrap()
    }

    async fn say(&self, node: usize, script: &str) -> TurnStream {
        self.chat(node, ChatRequest::message(session("s"), script)).await
    }

    async fn attach(&self, node: usize) -> TurnStream {
        self.chat(node, ChatRequest::attach(session("s"))).await
    }

    async fn cancel(&self, node: usize) -> bool {
        let request = CancelAssistantTurnRequest { name: session("s"), turn_id: String::new() };
        self.cluster.engine(node).await.cancel(&Caller::local(), request).await.unwrap().cancelled
    }

    async fn get(&self, node: usize) -> AssistantSession {
        self.cluster.engine(node).await.get_session(&Caller::local(), &session("s")).await.unwrap()
    }

    async fn status(&self, node: usize) -> Option<Status> {
        self.get(node).await.active_turn.map(|turn| turn.status())
    }
}

async fn until_text(stream: &mut TurnStream, text: &str) {
    let mut view = View::default();
    while !view.text().contains(text) {
        view.apply(stream.next().await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_through_another_node_stops_a_quiet_owner_within_one_renewal() {
    let nodes = Nodes::start(2);
    nodes.cluster.lose_wake_ups(0).await;
    let stream = nodes.say(0, "step slow?; effect never").await;
    nodes.puppet.until_ran("slow?").await;
    sleep(Duration::from_millis(100)).await;
    assert!(nodes.cancel(1).await);
    let cancelled = Instant::now();
    abandoned(&stream.view().await, "<slow?", Code::Cancelled);
    assert!(cancelled.elapsed() < LEASE / 3);
    nodes.puppet.open("slow?");
    sleep(LEASE).await;
    assert_eq!(nodes.puppet.ledger(), ["slow?"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_cancelled_before_its_first_token_is_not_resumed_when_its_owner_dies() {
    let nodes = Nodes::start(2);
    let _stream = nodes.say(0, "gate g; effect never").await;
    assert!(nodes.cancel(1).await);
    nodes.cluster.crash(0);
    nodes.puppet.open("g");
    sleep(3 * LEASE).await;
    abandoned(&nodes.attach(0).await.view().await, "", Code::Cancelled);
    assert!(nodes.puppet.ledger().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_reload_after_a_cancel_has_the_same_text_marked_as_cancelled() {
    let nodes = Nodes::start(2);
    until_text(&mut nodes.say(0, "count 50; gate never").await, "49").await;
    assert!(nodes.cancel(0).await);
    let chunks = serde_json::json!(nodes.get(1).await.messages[1].chunks);
    assert_eq!(chunks[0]["text"], String::from_iter((0..50).map(|n| format!("{n} "))));
    assert_eq!(chunks[1]["typedPayload"]["value"]["status"], "CANCELLED");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_races_the_end_agrees_with_the_one_terminal_event() {
    let nodes = Nodes::start(2);
    let mut answers = Vec::new();
    for delay in 0..80 {
        let stream = nodes.say(0, "sleep 30; text end").await;
        sleep(Duration::from_millis(delay / 2)).await;
        let cancelled = nodes.cancel(delay as usize % 2).await;
        let events: Vec<Event> = stream.collect().await;
        assert_eq!(events.iter().filter(|event| !event.turn_in_progress).count(), 1);
        assert_eq!(View::from_iter(events).failure.is_some(), cancelled);
        answers.push(cancelled);
    }
    assert!(answers.contains(&true) && answers.contains(&false));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_joins_anywhere_on_any_node_ends_with_the_unbroken_stream() {
    let nodes = Nodes::start(2);
    let script = "thought t; progress 1; text a; call f; flaky x; result f; ui u; artifact one two; flag; \
                  options Q; checkpoint c; progress 2; together step l & step r; text z";
    let stream = nodes.say(0, &script.replace("; ", "; sleep 20; ")).await;
    let mut joined = Vec::new();
    while nodes.status(1).await.is_some() {
        joined.push(tokio::spawn(nodes.attach(joined.len() % 2).await.view()));
    }
    let unbroken = stream.view().await;
    assert!(joined.len() > 20);
    for view in joined {
        assert_eq!(view.await.unwrap(), unbroken);
    }
}

#[tokio::test(start_paused = true)]
async fn with_every_wake_up_lost_tails_still_get_everything_and_end() {
    let nodes = Nodes::start(2);
    nodes.cluster.lose_wake_ups(1).await;
    drop(nodes.say(0, "text a; sleep 1000; text b; sleep 1000; text c").await);
    let remote = nodes.attach(1).await;
    assert_eq!(nodes.status(0).await, Some(Status::Running));
    completed(&remote.view().await, "abc");
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_lasts_ten_leases_runs_once() {
    let nodes = Nodes::start(2);
    let stream = nodes.say(0, "effect slow?").await;
    sleep(10 * LEASE).await;
    nodes.puppet.open("slow?");
    completed(&stream.view().await, "[slow? done]");
    assert_eq!(nodes.puppet.ledger(), ["slow?"]);
}

#[tokio::test(start_paused = true)]
async fn a_frozen_owner_is_replaced_and_its_writes_are_refused_when_it_thaws() {
    let nodes = Nodes::start(2);
    let stale = nodes.say(0, "effect pay?; effect ship").await;
    nodes.puppet.until_ran("pay?").await;
    // It freezes with the effect's result in its hand.
    nodes.cluster.set_partitioned(0, true).await;
    nodes.puppet.open("pay?");
    sleep(LEASE / 10).await;
    nodes.cluster.set_frozen(0, true).await;
    nodes.cluster.set_partitioned(0, false).await;
    completed(&nodes.attach(1).await.view().await, "[pay? unknown][ship done]");
    nodes.cluster.set_frozen(0, false).await;
    completed(&stale.view().await, "[pay? unknown][ship done]");
    sleep(LEASE).await;
    assert_eq!(nodes.puppet.ledger(), ["pay?", "ship"]);
    assert_eq!(nodes.cluster.fenced_writes(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_turn_lives_through_twenty_deploys() {
    let nodes = Nodes::start(1);
    drop(nodes.say(0, "step first; gate g; effect last").await);
    for _ in 0..20 {
        let stream = nodes.attach(0).await;
        nodes.cluster.deploy(0).await;
        let events: Vec<Event> = stream.collect().await;
        assert!(matches!(events.last().unwrap().event, Some(Payload::Handoff(_))));
    }
    nodes.puppet.open("g");
    completed(&nodes.attach(0).await.view().await, "<first>[last done]");
    assert_eq!(nodes.puppet.ledger(), ["first", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_crashes_its_node_each_time_is_given_up_and_its_neighbours_are_not() {
    let nodes = Nodes::start(1);
    let runs = |name: &str| nodes.puppet.ledger().iter().filter(|ran| *ran == name).count();
    drop(nodes.say(0, "step poison?").await);
    for neighbour in 0..5 {
        nodes.chat(0, ChatRequest::message(session(neighbour), "step innocent?")).await;
    }
    for crash in 1..=3 {
        eventually("the poison runs again", async || runs("poison?") == crash).await;
        sleep(Duration::from_millis(50)).await;
        nodes.cluster.crash(0);
        if crash == 2 {
            nodes.puppet.open("innocent?");
        }
    }
    sleep(3 * LEASE).await;
    assert_eq!(nodes.status(0).await, Some(Status::Abandoned));
    abandoned(&nodes.attach(0).await.view().await, "<poison?", Code::Aborted);
    for neighbour in 0..5 {
        completed(
            &nodes.chat(0, ChatRequest::attach(session(neighbour))).await.view().await,
            "<innocent?>",
        );
    }
    assert_eq!(runs("poison?"), 3);
}

#[tokio::test(start_paused = true)]
async fn turns_on_their_last_chance_resume_one_at_a_time() {
    let nodes = Nodes::start(1);
    for turn in 0..3 {
        nodes.chat(0, ChatRequest::message(session(turn), "step slow?")).await;
    }
    for runs in [3, 6] {
        eventually("all have run", async || nodes.puppet.ledger().len() == runs).await;
        nodes.cluster.crash(0);
    }
    sleep(5 * LEASE).await;
    assert_eq!(nodes.puppet.ledger().len(), 7);
    nodes.puppet.open("slow?");
    eventually("the others have run", async || nodes.puppet.ledger().len() == 9).await;
}

#[tokio::test(start_paused = true)]
async fn when_the_write_of_a_result_fails_only_the_write_is_retried() {
    for crashes in [false, true] {
        let nodes = Nodes::start(2);
        drop(nodes.say(0, "effect pay?").await);
        nodes.puppet.until_ran("pay?").await;
        nodes.cluster.set_partitioned(0, true).await;
        nodes.puppet.open("pay?");
        sleep(LEASE / 5).await;
        match crashes {
            true => nodes.cluster.crash(0),
            false => nodes.cluster.set_partitioned(0, false).await,
        }
        completed(
            &nodes.attach(1).await.view().await,
            if crashes { "[pay? unknown]" } else { "[pay? done]" },
        );
        assert_eq!(nodes.puppet.ledger(), ["pay?"]);
        let history = serde_json::json!(nodes.get(1).await.messages[1].chunks).to_string();
        assert_eq!(history.contains("UNKNOWN"), crashes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_submit_whose_reply_is_lost_is_told_of_its_success_and_nothing_is_doubled() {
    let nodes = Nodes::start(1);
    nodes.cluster.lose_replies(0, 3).await;
    completed(&nodes.say(0, "effect pay").await.view().await, "[pay done]");
    assert_eq!((nodes.get(0).await.messages.len(), nodes.puppet.ledger().len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn one_idempotency_key_on_two_nodes_at_once_opens_one_turn() {
    let nodes = Nodes::start(2);
    for round in 0..20 {
        let request = ChatRequest::message(session(round / 2), "effect pay");
        let chat = Chat { idempotency_key: Some(round.to_string()), ..request.into() };
        let (first, second) = tokio::join!(nodes.chat(0, chat.clone()), nodes.chat(1, chat));
        assert_eq!(first.turn_id(), second.turn_id());
        assert_eq!(first.view().await, second.view().await);
    }
    assert_eq!(nodes.puppet.ledger().len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_a_running_step_finish_and_starts_no_other() {
    let nodes = Nodes::start(2);
    drop(nodes.say(0, "effect slow?; step next").await);
    nodes.puppet.until_ran("slow?").await;
    let finish = async {
        sleep(LEASE).await;
        nodes.puppet.open("slow?");
    };
    tokio::join!(nodes.cluster.deploy(0), finish);
    assert_eq!(nodes.puppet.ledger(), ["slow?"]);
    completed(&nodes.attach(1).await.view().await, "[slow? done]<next>");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_outlasts_the_drain_is_parked_and_runs_again_with_its_output_retracted() {
    let nodes = Nodes::start(2);
    drop(nodes.say(0, "step slow?").await);
    let remote = nodes.attach(1).await;
    nodes.cluster.deploy(0).await;
    nodes.puppet.open("slow?");
    completed(&remote.view().await, "<slow?>");
    assert_eq!(nodes.puppet.ledger(), ["slow?", "slow?"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_store_ends_streams_with_an_unnumbered_error_and_the_turn_goes_on_elsewhere() {
    let nodes = Nodes::start(2);
    let mut stream = nodes.say(0, "text a; gate g; text b").await;
    until_text(&mut stream, "a").await;
    nodes.cluster.set_partitioned(0, true).await;
    let rest: Vec<Event> = stream.collect().await;
    let [Event { sequence_number: 0, event: Some(Payload::Status(why)), .. }] = &rest[..] else {
        panic!("{rest:?}")
    };
    assert_eq!(why.code, Code::Unavailable as i32);
    assert!(nodes.cluster.engine(0).await.ready().is_err());
    nodes.puppet.open("g");
    completed(&nodes.attach(1).await.view().await, "ab");
    nodes.cluster.set_partitioned(0, false).await;
    eventually("the node is ready again", async || nodes.cluster.engine(0).await.ready().is_ok())
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_attach_that_is_dropped_at_once_still_restarts_the_orphan_clock() {
    let (nodes, orphan_after) = (Nodes::start(1), Config::default().orphan_after);
    drop(nodes.say(0, "sleep 86400000").await);
    for _ in 0..3 {
        sleep(orphan_after * 2 / 3).await;
        drop(nodes.attach(0).await);
    }
    assert!(nodes.status(0).await.is_some());
    sleep(2 * orphan_after).await;
    assert_eq!(nodes.status(0).await, None);
}
