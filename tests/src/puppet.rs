//! An agent that does what its message says.

use crate::eventually;
use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use turnkeep::proto::assistant_confirmation_request::Target;
use turnkeep::proto::*;
use turnkeep::{Agent, AgentError, Branch, Card, Operation, OperationEnd, Out, Outcome, Turn};

/// Runs its message as a script: commands of the form `verb argument`, joined by `; `. Anything
/// else is echoed. Clones share their gates and their ledger.
#[derive(Clone, Default)]
pub struct Puppet {
    open: Arc<Mutex<BTreeSet<String>>>,
    ledger: Arc<Mutex<Vec<String>>>,
    polls: Arc<AtomicUsize>,
}

impl Puppet {
    /// Lets `gate NAME` pass, and finishes `operation NAME`.
    pub fn open(&self, gate: &str) {
        self.open.lock().insert(gate.to_owned());
    }

    /// The steps and effects that have run, in order.
    pub fn ledger(&self) -> Vec<String> {
        self.ledger.lock().clone()
    }

    pub async fn until_ran(&self, name: &str) {
        eventually(&format!("{name} has run"), async || self.ledger().iter().any(|it| it == name))
            .await;
    }

    pub async fn until_polled(&self, times: usize) {
        eventually("it has been polled", async || self.polls.load(Relaxed) >= times).await;
    }

    /// Notes that `name` ran, and waits for its gate if the name ends in `?`.
    async fn act(&self, name: &str) {
        self.ledger.lock().push(name.to_owned());
        if name.ends_with('?') {
            self.gate(name).await;
        }
    }

    async fn gate(&self, name: &str) {
        while !self.open.lock().contains(name) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn output(&self, out: &Out, verb: &str, argument: &str) -> Result<(), AgentError> {
        let call =
            ToolCall { target_app: "app".into(), ..ToolCall::new("1", argument, json!({"n": 1})) };
        match verb {
            "text" => out.text(argument).await,
            "thought" => out.thought(argument).await,
            "progress" => out.progress(argument).await,
            "call" => out.tool_call(&call).await,
            "result" => out.tool_response(&call, json!({"text": argument})).await,
            "options" => out.options([Question::new(argument, ["yes", "no"])]).await,
            "checkpoint" => out.checkpoint(argument).await,
            "suggest" => out.suggest([argument]),
            "touch" => out.touch_app(argument),
            "ui" => out.ui("text/plain", argument.into()).await,
            "payload" => out.payload(json!({"text": argument})).await,
            "note" => out.note("key", argument).await,
            "flag" => {
                out.metadata(TurnMetadata { contract_related: true, ..Default::default() }).await
            }
            "fail" => Err(AgentError::new(Code::OutOfRange, argument).because("a private detail")),
            "panic" => panic!("{argument}"),
            "gate" => {
                self.gate(argument).await;
                Ok(())
            }
            "artifact" => {
                let mut artifact = out.artifact("a b.md", "text/markdown").await?;
                for word in argument.split_inclusive(' ') {
                    artifact.write(word).await?;
                }
                artifact.finish().await
            }
            "count" => {
                for number in 0..argument.parse()? {
                    out.text(format!("{number} ")).await?;
                }
                Ok(())
            }
            "megabytes" => {
                for _ in 0..argument.parse::<usize>()? * 10 {
                    out.text("x".repeat(100_000)).await?;
                }
                Ok(())
            }
            _ => out.text(format!("heard {verb} {argument}").trim_end()).await,
        }
    }

    fn command<'a>(
        &'a self,
        branch: &'a mut Branch,
        command: &'a str,
    ) -> BoxFuture<'a, Result<(), AgentError>> {
        Box::pin(async move {
            let (verb, argument) = command.split_once(' ').unwrap_or((command, ""));
            match verb {
                "sleep" => branch.sleep(Duration::from_millis(argument.parse()?)).await,
                "step" => {
                    let work = |out: Out| async move {
                        out.text(format!("<{argument}")).await?;
                        self.act(argument).await;
                        out.text(">").await
                    };
                    branch.step(argument, work).await
                }
                "flaky" => {
                    let work = |out: Out| async move {
                        let first = !self.ledger().iter().any(|ran| ran == argument);
                        out.text(if first { "wrong" } else { "right" }).await?;
                        self.act(argument).await;
                        if first { Err(std::io::Error::other("flake").into()) } else { Ok(()) }
                    };
                    branch.step(argument, work).await
                }
                "effect" => {
                    let work = |_| async {
                        self.act(argument).await;
                        Ok(())
                    };
                    let done = branch.effect(argument, work).await? == Outcome::Done(());
                    branch
                        .text(format!("[{argument} {}]", if done { "done" } else { "unknown" }))
                        .await
                }
                "card" | "brief-card" | "question-card" => self.card(branch, verb, argument).await,
                "operation" | "brief-operation" => self.operation(branch, verb, argument).await,
                "together" => {
                    let mut all = Vec::new();
                    for command in argument.split(" & ") {
                        let mut branch = branch.branch(command)?;
                        all.push(async move { self.command(&mut branch, command).await });
                    }
                    try_join_all(all).await.map(drop)
                }
                _ => self.output(branch, verb, argument).await,
            }
        })
    }

    async fn card(&self, branch: &mut Branch, verb: &str, tool: &str) -> Result<(), AgentError> {
        let card = Card::tool(tool)
            .context("May I?")
            .target(Target { resource: "r".into(), ..Default::default() });
        let card = match verb {
            "brief-card" => card.expires_after(Duration::from_millis(1)),
            "question-card" => card.question(Question::new("Which?", ["a", "b"])),
            _ => card,
        };
        match branch.confirm(card).await? {
            answer if answer.is_approved() => {
                self.output(branch, "call", tool).await?;
                self.command(branch, &format!("effect {tool}")).await
            }
            answer => branch.text(format!("[{tool} {answer:?}]")).await,
        }
    }

    async fn operation(
        &self,
        branch: &mut Branch,
        verb: &str,
        name: &str,
    ) -> Result<(), AgentError> {
        let call = ToolCall::new("1", name, json!({}));
        let patience = Duration::from_millis(if verb == "operation" { 3_600_000 } else { 1 });
        branch.tool_call(&call).await?;
        match branch.wait_for(&call, Operation::new("job", name).expires_after(patience)).await? {
            OperationEnd::Done(result) => branch.text(format!("[{result}]")).await,
            end => branch.text(format!("[{name} {end:?}]")).await,
        }
    }
}

impl Agent for Puppet {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let script = turn.message().to_owned();
        for command in script.split("; ") {
            let said = match command {
                "take" => format!("[took {:?}]", turn.take_input()?.map(|input| input.message)),
                "input" => format!("{:?} {}", turn.input().attachments, turn.input().context_token),
                "recall" => {
                    let history = turn.history().await?;
                    let notes = history.iter().flat_map(|past| past.notes::<String>("key"));
                    format!("{} turns, notes {:?}", history.len(), Vec::from_iter(notes))
                }
                _ => self.command(turn, command).await.map(|()| String::new())?,
            };
            turn.text(said).await?;
        }
        Ok(())
    }

    async fn poll(&self, operation: &Operation) -> Result<Option<Value>, AgentError> {
        self.polls.fetch_add(1, Relaxed);
        Ok(self.open.lock().contains(&operation.handle).then(|| json!({"from": "the poller"})))
    }
}
