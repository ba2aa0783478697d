//! Putting your own agent through the faults.

use crate::run::{Scenario, run};
use crate::simulation::run_seeds;
use crate::world::Layout;
use crate::{Evidence, Fact, Failure, Fault, Stage, Witness, check};
use fastrand::Rng;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use turnkeep::{Agent, Code, Config, Engine, Store};

/// Runs your agent through crashes, freezes, partitions and deploys, and tells you if it is not
/// deterministic or repeats a side effect.
///
/// Time is simulated, so give the agent fakes that use no sockets, threads or real clock. Have each
/// fake tell the [`Probe`] when it does something that must not happen twice. The client approves
/// every card.
///
/// ```
/// use turnkeep::{Agent, AgentError, Turn};
/// use turnkeep_sim::{FailoverTest, Probe};
///
/// struct Careless(Probe);
///
/// impl Agent for Careless {
///     async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
///         // A step may run again, so this should have been an effect.
///         turn.step("charge", |_| async { Ok(self.0.effect("charge the card")) }).await
///     }
/// }
///
/// let failure = FailoverTest::new(Careless).message("buy it").run().unwrap_err();
/// assert!(failure.problem.contains("\"charge the card\" happened 2 times"));
/// ```
#[must_use]
pub struct FailoverTest<F> {
    make_agent: Arc<F>,
    messages: Vec<String>,
    seeds: Range<u64>,
}

/// The outside world, as your fakes see it. It outlives the simulated nodes.
#[derive(Clone)]
pub struct Probe(pub(crate) Arc<dyn Stage>);

impl Probe {
    /// Notes a side effect. The test fails if the same label comes twice under one seed.
    pub fn effect(&self, label: impl Into<String>) {
        self.0.note(Fact::EffectRan(label.into()));
    }

    /// A number that differs with each call, as a model's answer would, and that the seed repeats.
    pub fn random(&self) -> u64 {
        self.0.random()
    }
}

impl<A: Agent, F: Fn(Probe) -> A + Send + Sync + 'static> FailoverTest<F> {
    /// `make_agent` is called for each node that starts.
    pub fn new(make_agent: F) -> Self {
        Self { make_agent: Arc::new(make_agent), messages: Vec::new(), seeds: 0..300 }
    }

    /// Adds a message to the conversation.
    pub fn message(mut self, text: impl Into<String>) -> Self {
        self.messages.push(text.into());
        self
    }

    /// Replaces the default seeds, `0..300`.
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        Self { seeds, ..self }
    }

    /// Runs every seed, or up to the first that fails.
    ///
    /// # Panics
    /// If there is no message or no seed, as such a test could not fail.
    pub fn run(&self) -> Result<(), Failure> {
        assert!(
            !self.messages.is_empty() && !self.seeds.is_empty(),
            "the test needs a message and a seed"
        );
        let report = run_seeds(self.seeds.clone(), |seed| {
            let mut random = Rng::with_seed(seed);
            let outcome = run(self.scenario(&mut random), random);
            let verdict =
                check::all(&outcome.evidence).and_then(|()| agent_is_sound(&outcome.evidence));
            (outcome, verdict)
        });
        report.failure.map_or(Ok(()), Err)
    }

    fn scenario(&self, random: &mut Rng) -> Scenario {
        let make_agent = self.make_agent.clone();
        let blueprint = move |store: Arc<dyn Store>, stage: Arc<dyn Stage>| {
            Engine::builder_shared(store, Witness(make_agent(Probe(stage.clone())), stage))
        };
        // A cancel or a delete would only cut the agent's work short.
        let faults =
            Fault::ALL.iter().copied().filter(|it| ![Fault::Cancel, Fault::Delete].contains(it));
        let drain = Duration::from_secs(random.u64(..2));
        Scenario {
            layout: Layout::pick(random, 2, true),
            config: Config { lease: Duration::from_secs(2), drain, ..Config::default() },
            faults: faults.chain([Fault::Crash, Fault::Deploy]).collect(),
            strikes: random.u64(1..9),
            blueprint: Box::new(blueprint),
            conversations: vec![(0, self.messages.clone())],
            contrary: false,
        }
    }
}

/// Crashes may end a turn. Nothing else should.
fn agent_is_sound(evidence: &Evidence) -> Result<(), String> {
    match check::failures(evidence).find(|status| status.code != Code::Aborted as i32) {
        Some(status) if status.message.contains("no longer matches") => {
            Err(format!("the agent is not deterministic. {}", status.message))
        }
        Some(status) => Err(format!("a turn failed: {}", status.message)),
        None => Ok(()),
    }
}
