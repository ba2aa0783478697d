//! What an agent can rely on: steps, effects, recorded values and limits.

use crate::protocol::{abandoned, completed};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use turnkeep::*;
use turnkeep_tests::{Puppet, session};

type Body = dyn for<'a> Fn(&'a mut Turn) -> BoxFuture<'a, Result<(), AgentError>> + Send + Sync;

/// An agent made of a closure.
pub struct Inline(pub Box<Body>);

impl Agent for Inline {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        self.0(turn).await
    }
}

/// `agent!(|turn, shared| ...)` gives each run its own clone of `shared`.
#[macro_export]
macro_rules! agent {
    (|$turn:ident $(, $shared:ident)*| $body:expr) => {{
        $(let $shared = $shared.clone();)*
        $crate::steps::Inline(Box::new(move |$turn| {
            $(let $shared = $shared.clone();)*
            Box::pin(async move { $body })
        }))
    }};
}

/// A store that one version of an agent after another runs on.
pub struct Versions(Arc<EmbeddedStore>);

impl Versions {
    pub fn new() -> Self {
        Self(Arc::new(EmbeddedStore::in_memory()))
    }

    pub async fn start(&self, agent: impl Agent) -> Engine {
        let config = Config { drain: Duration::ZERO, ..Config::default() };
        Engine::builder_shared(self.0.clone(), agent).config(config).start().await.unwrap()
    }

    /// Runs `agent` for a second, deploys, and returns what its client saw.
    pub async fn run(&self, agent: impl Agent, request: ChatRequest) -> View {
        let engine = self.start(agent).await;
        let stream = engine.chat(&Caller::local(), request).await.unwrap();
        sleep(Duration::from_secs(1)).await;
        engine.shutdown().await;
        stream.view().await
    }

    async fn first(&self, agent: impl Agent) -> View {
        self.run(agent, ChatRequest::message(session("s"), "go")).await
    }

    async fn next(&self, agent: impl Agent) -> View {
        self.run(agent, ChatRequest::attach(session("s"))).await
    }
}

async fn answer(agent: impl Agent, message: &str, limit: impl FnOnce(&mut Limits)) -> View {
    let mut config = Config::default();
    limit(&mut config.limits);
    let engine =
        Engine::builder(EmbeddedStore::in_memory(), agent).config(config).start().await.unwrap();
    engine
        .chat(&Caller::local(), ChatRequest::message(session("s"), message))
        .await
        .unwrap()
        .view()
        .await
}

fn flake<T>() -> Result<T, AgentError> {
    Err(std::io::Error::other("a private detail").into())
}

#[tokio::test(start_paused = true)]
async fn another_step_than_the_log_holds_fails_the_turn_with_the_position_and_both_names() {
    let versions = Versions::new();
    versions
        .first(agent!(|turn| {
            turn.step("plan", |_| async { Ok(1) }).await?;
            turn.step("draft", |_| async { Ok(2) }).await?;
            std::future::pending().await
        }))
        .await;
    let view = versions
        .next(agent!(|turn| {
            turn.step("plan", |_| async { Ok(1) }).await?;
            // The error cannot be swallowed.
            _ = turn.effect("publish", |_| async { Ok(3) }).await;
            Ok(())
        }))
        .await;
    abandoned(&view, "", Code::FailedPrecondition);
    let expected = r#"at position 1 the log holds the step "draft", but the agent asks for the effect "publish""#;
    assert!(view.failure.unwrap().message.contains(expected));
}

#[tokio::test(start_paused = true)]
async fn a_result_is_read_by_a_later_version_that_adds_a_field_and_refused_as_another_type() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Old {
        title: String,
    }
    #[derive(serde::Serialize, serde::Deserialize)]
    struct New {
        #[serde(default)]
        tags: Vec<String>,
        title: String,
    }
    let versions = Versions::new();
    versions
        .first(agent!(|turn| {
            turn.step("draft", |_| async { Ok(Old { title: "kept".into() }) }).await?;
            std::future::pending().await
        }))
        .await;
    let new = agent!(|turn| {
        let draft: New = turn.step("draft", |_| async { flake() }).await?;
        turn.text(draft.title).await?;
        std::future::pending().await
    });
    assert_eq!(versions.next(new).await.text(), "kept");
    let view = versions
        .next(agent!(|turn| turn.step("draft", |_| async { Ok(7u8) }).await.map(drop)))
        .await;
    assert!(view.failure.unwrap().message.contains("cannot read its result as u8"));
}

#[tokio::test(start_paused = true)]
async fn time_randomness_and_errors_are_the_same_in_a_replay() {
    let (versions, seen) = (Versions::new(), Arc::new(Mutex::new(Vec::new())));
    let agent = || {
        agent!(|turn, seen| {
            let error = turn.step_with("fails", Retry::NEVER, |_| async { flake::<()>() }).await;
            let values = (turn.now()?, turn.random()?, turn.capabilities()?, error);
            seen.lock().push(values);
            std::future::pending().await
        })
    };
    versions.first(agent()).await;
    versions.next(agent()).await;
    let seen = seen.lock();
    assert!(seen.len() == 2 && seen[0] == seen[1] && seen[0].3.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_sleep_is_neither_waited_for_nor_restarted_by_a_deploy() {
    let cluster = turnkeep_sim::Cluster::start(2, Config::default(), |_| Puppet::default());
    let (began, chat) = (Instant::now(), async |node, request| {
        cluster.engine(node).await.chat(&Caller::local(), request).await
    });
    let _first =
        chat(0, ChatRequest::message(session("s"), "sleep 100000; text up")).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    cluster.deploy(0).await;
    assert_eq!(began.elapsed().as_secs(), 60);
    completed(&chat(1, ChatRequest::attach(session("s"))).await.unwrap().view().await, "up");
    assert_eq!(began.elapsed().as_secs(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_step_is_retried_with_backoff_and_its_last_output_stands_when_it_fails() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let agent = agent!(|turn, times| {
        let times = &times;
        turn.step("flaky", |out| async move {
            times.lock().push(Instant::now());
            let attempt = times.lock().len();
            out.text(format!("attempt {attempt}")).await?;
            flake()
        })
        .await
    });
    let view = answer(agent, "go", |_| {}).await;
    abandoned(&view, "attempt 4", Code::Internal);
    assert!(!view.failure.unwrap().message.contains("private"));
    for (pair, longest) in times.lock().windows(2).zip([500, 1000, 2000]) {
        assert!((longest / 2..=longest + 10).contains(&(pair[1] - pair[0]).as_millis()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_out_of_a_finished_attempt_refuses_writes() {
    let agent = agent!(|turn| {
        let mut kept = None;
        let keep = |out| {
            kept = Some(out);
            async { Ok(()) }
        };
        turn.step("leaky", keep).await?;
        let error = kept.unwrap().text("late").await.unwrap_err();
        turn.text(error.reason()).await
    });
    completed(
        &answer(agent, "go", |_| {}).await,
        "The agent is at fault: it wrote to the `Out` of an attempt that is over.",
    );
}

#[tokio::test(start_paused = true)]
async fn an_effect_fails_only_for_certain_and_is_retried_only_if_idempotent() {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let agent = agent!(|turn, keys| {
        let call = |call: Call| {
            keys.lock().push(call.key().to_owned());
            async { flake::<()>() }
        };
        let refused = turn
            .effect("refused", |_| async { Err::<(), _>(AgentError::new(Code::NotFound, "No.")) })
            .await;
        let cut = turn.effect("cut", call).await?;
        let repeated = turn.idempotent_effect("repeated", Retry::attempts(3), call).await?;
        turn.text(format!("{} {cut:?} {repeated:?}", refused.unwrap_err())).await
    });
    completed(&answer(agent, "go", |_| {}).await, "No. Unknown Unknown");
    let keys = keys.lock();
    assert!(keys.len() == 4 && keys[0] != keys[1] && keys[1..].iter().all(|key| *key == keys[1]));
}

#[tokio::test(start_paused = true)]
async fn branches_run_side_by_side_and_a_replay_gives_each_its_own_results() {
    let (versions, puppet) = (Versions::new(), Puppet::default());
    let request =
        ChatRequest::message(session("s"), "together step slow? & effect quick & step quick");
    versions.run(puppet.clone(), request).await;
    assert_eq!(puppet.ledger(), ["slow?", "quick", "quick"]);
    puppet.open("slow?");
    completed(&versions.next(puppet.clone()).await, "<quick>[quick done]<slow?>");
    assert_eq!(puppet.ledger().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn each_limit_ends_the_turn_with_a_status_that_names_it() {
    let limits = |limits: &mut Limits| {
        (limits.turn_time, limits.turn_steps, limits.turn_bytes) =
            (Duration::from_millis(500), 2, 150_000);
    };
    for (script, code, limit) in [
        ("gate never", Code::DeadlineExceeded, "limit of 0.5 seconds"),
        ("step a; step b; step c", Code::ResourceExhausted, "limit of 2 steps"),
        ("megabytes 1", Code::ResourceExhausted, "limit of 150000 bytes of output"),
    ] {
        let failure = answer(Puppet::default(), script, limits).await.failure.unwrap();
        assert!(failure.code == code as i32 && failure.message.contains(limit), "{failure:?}");
    }
}

#[tokio::test]
async fn sixty_four_megabytes_of_output_are_allowed_by_default() {
    let view = answer(Puppet::default(), "megabytes 68", |_| {}).await;
    assert_eq!((view.text().len(), view.failure), (68_000_000, None));
}

#[tokio::test]
async fn content_in_the_place_of_an_artifacts_type_is_refused() {
    struct Mixed;
    impl Agent for Mixed {
        async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
            turn.artifact("a.md", "# This and/or that").await?.finish().await
        }
    }
    let failure = answer(Mixed, "hi", |_| {}).await.failure.unwrap();
    assert!(failure.message.contains("must look like text/markdown"), "{failure:?}");
}
