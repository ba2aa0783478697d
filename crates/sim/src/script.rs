//! An agent that does a little of everything, and tells a ledger what it did.

use crate::Fact;
use fastrand::Rng;
use futures_util::future::{BoxFuture, try_join_all};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use turnkeep::proto::ToolCall;
use turnkeep::*;

/// The reason of the failures that a script asks for.
pub(crate) const SCRIPTED_FAILURE: &str = "The script fails here.";

/// The world around one node's agent.
pub trait Stage: Send + Sync + 'static {
    /// Adds to a ledger that outlives the node.
    fn note(&self, fact: Fact);
    /// A number that differs from one attempt to the next.
    fn random(&self) -> u64;
    /// Kills this node, where that is allowed.
    fn crash(&self) {}
}

/// Runs another agent, and notes each time it returns without an error.
pub struct Witness<A>(pub A, pub Arc<dyn Stage>);

impl<A: Agent> Agent for Witness<A> {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        self.0.run(turn).await?;
        self.1.note(Fact::Returned(turn.id().to_string()));
        Ok(())
    }

    async fn poll(&self, operation: &Operation) -> Result<Option<Value>, AgentError> {
        self.0.poll(operation).await
    }
}

/// Derives a script from its message: output, steps, effects, branches, cards and operations.
pub struct Scripted(pub Arc<dyn Stage>);

impl Agent for Scripted {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let seed = turn
            .message()
            .bytes()
            .fold(0u64, |hash, byte| hash.wrapping_mul(1099511628211) ^ u64::from(byte));
        let mut script = Rng::with_seed(seed);
        for past in turn.history().await?.iter().filter(|past| past.view.end.is_some()) {
            self.0.note(Fact::Recalled(past.id.to_string(), past.view.text()));
        }
        for index in 0..script.usize(1..7) {
            let label = format!("{}/{:x}/{index}", turn.id(), seed % 4096);
            self.act(turn, label, script.fork(), true).await?;
        }
        if script.bool() {
            turn.take_input()?;
        }
        Ok(())
    }

    async fn poll(&self, _: &Operation) -> Result<Option<Value>, AgentError> {
        Ok(self.0.random().is_multiple_of(2).then(|| json!("done")))
    }
}

impl Scripted {
    fn act<'a>(
        &'a self,
        branch: &'a mut Branch,
        label: String,
        mut script: Rng,
        may_branch: bool,
    ) -> BoxFuture<'a, Result<(), AgentError>> {
        Box::pin(async move {
            match script.u32(0..100) {
                0..14 => {
                    for token in 0..script.u32(1..5) {
                        branch.text(format!("t{token} ")).await?;
                        sleep(Duration::from_millis(script.u64(0..20))).await;
                    }
                    Ok(())
                }
                14..18 => branch.progress(&label).await,
                18..20 => branch.checkpoint(&label).await,
                20..34 => self.effect(branch, &label).await,
                34..40 => self.idempotent_effect(branch, &label).await,
                40..44 => branch.sleep(Duration::from_millis(script.u64(1..20).pow(3))).await,
                44..54 => {
                    self.card(branch, &label, Duration::from_millis(script.u64(1..6).pow(6))).await
                }
                54..60 => {
                    let call = ToolCall::new(&label, "job", json!({}));
                    branch.tool_call(&call).await?;
                    let end = branch.wait_for(&call, Operation::new("job", &label)).await?;
                    branch.tool_response(&call, json!(end)).await
                }
                60..70 if may_branch => {
                    let mut all = Vec::new();
                    for index in 0..script.usize(2..4) {
                        let (mut branch, script) = (branch.branch("side")?, script.fork());
                        let label = format!("{label}.{index}");
                        all.push(async move { self.act(&mut branch, label, script, false).await });
                    }
                    try_join_all(all).await.map(drop)
                }
                70 => Err(AgentError::new(Code::OutOfRange, SCRIPTED_FAILURE)),
                71 if script.bool() => std::panic::resume_unwind(Box::new("scripted")),
                71 => {
                    let poison = |_| async {
                        sleep(Duration::from_millis(20)).await;
                        self.0.crash();
                        Ok(())
                    };
                    branch.step("poison", poison).await
                }
                _ => self.step(branch, &label).await,
            }
        })
    }

    /// Each attempt writes other text, so that one which is not retracted shows.
    async fn step(&self, branch: &mut Branch, label: &str) -> Result<(), AgentError> {
        let work = |out: Out| async move {
            self.0.note(Fact::StepRan(label.to_owned()));
            let nonce = self.0.random() % 0xffff_ffff;
            for token in 0..1 + nonce % 5 {
                out.text(format!("s{nonce:x}.{token} ")).await?;
                sleep(Duration::from_millis(self.0.random() % 40)).await;
            }
            if nonce.is_multiple_of(11) {
                let mut artifact = out.artifact("notes", "text/plain").await?;
                artifact.write(label).await?;
                artifact.finish().await?;
            }
            if nonce.is_multiple_of(8) { Err(flake()) } else { Ok(nonce) }
        };
        let result = branch.step_with("step", quick_retries(), work).await?;
        self.0.note(Fact::StepReturned(label.to_owned(), result));
        Ok(())
    }

    async fn effect(&self, branch: &mut Branch, label: &str) -> Result<(), AgentError> {
        let work = |_| async {
            sleep(Duration::from_millis(self.0.random() % 30)).await;
            self.0.note(Fact::EffectRan(label.to_owned()));
            sleep(Duration::from_millis(self.0.random() % 30)).await;
            Ok(())
        };
        let outcome = branch.effect("effect", work).await?;
        if outcome == Outcome::Done(()) {
            self.0.note(Fact::EffectDone(label.to_owned()));
        }
        branch.text(format!("{outcome:?} ")).await
    }

    async fn idempotent_effect(&self, branch: &mut Branch, label: &str) -> Result<(), AgentError> {
        let work = |call: Call| async move {
            self.0.note(Fact::IdempotentRan(label.to_owned(), call.key().to_owned()));
            sleep(Duration::from_millis(self.0.random() % 50)).await;
            if self.0.random().is_multiple_of(4) { Err(flake()) } else { Ok(()) }
        };
        branch.idempotent_effect("idempotent", quick_retries(), work).await.map(drop)
    }

    async fn card(
        &self,
        branch: &mut Branch,
        label: &str,
        lasts: Duration,
    ) -> Result<(), AgentError> {
        if !branch
            .confirm(Card::tool("effect").context(label).expires_after(lasts))
            .await?
            .is_approved()
        {
            return branch.text("not approved ").await;
        }
        self.0.note(Fact::Approved(label.to_owned()));
        self.effect(branch, label).await
    }
}

fn flake() -> AgentError {
    AgentError::new(Code::Unavailable, SCRIPTED_FAILURE).transient()
}

fn quick_retries() -> Retry {
    Retry { first_wait: Duration::from_millis(20), ..Retry::attempts(3) }
}
