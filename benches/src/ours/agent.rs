//! The agent under test. Its message says what to do.

use super::Odd;
use crate::prose::PROSE;
use crate::rows::median;
use crate::schedule::{Schedule, now, sleep_until};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use turnkeep::{Agent, AgentError, ChatRequest, Out, Turn};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Plan {
    /// Emits a turn's tokens one by one, flat out, and then stays live if asked to.
    Tokens {
        turn: usize,
        count: usize,
        stay: bool,
    },
    /// The same, until a time.
    Flood {
        turn: usize,
        until: f64,
    },
    /// The same, with a random gap of 10 to 30 ms before each.
    Jittered {
        turn: usize,
        count: usize,
    },
    Paced {
        turn: usize,
        schedule: Schedule,
    },
    /// Emits a token in each of many short steps, for ever.
    Ticks,
    /// Emits output that nothing was tuned to.
    Odd(Odd),
    /// Runs steps or effects, and says how long the median one took.
    Steps {
        count: usize,
        effects: bool,
        stay: bool,
    },
}

impl Plan {
    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn request(&self, id: impl std::fmt::Display) -> ChatRequest {
        ChatRequest::message(super::session(id), self.text())
    }
}

#[derive(Default)]
pub struct Workload {
    /// The tokens of the floods that are durable.
    pub flooded: AtomicUsize,
    /// The runs that have come to their end, or to where they stay.
    pub finished: AtomicUsize,
}

impl Agent for Workload {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let plan: Plan = serde_json::from_str(turn.message())?;
        match plan {
            Plan::Steps { count, effects, .. } => steps(turn, count, effects).await?,
            Plan::Ticks => {
                for index in 0.. {
                    let tick = |out: Out| async move {
                        tokio::time::sleep(Duration::from_millis(2)).await;
                        out.text(PROSE.token(index)).await
                    };
                    turn.step("tick", tick).await?;
                }
            }
            // One step, as a model's answer is. It returns once all its tokens are durable.
            _ => {
                _ = self
                    .flooded
                    .fetch_add(turn.step("answer", |out| emit(&plan, out)).await?, Relaxed)
            }
        }
        self.finished.fetch_add(1, Relaxed);
        if let Plan::Tokens { stay: true, .. } | Plan::Steps { stay: true, .. } = plan {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}

async fn emit(plan: &Plan, out: Out) -> Result<usize, AgentError> {
    let send = async |turn, tokens: std::ops::Range<usize>| {
        let first = PROSE.first_of(turn);
        for index in tokens {
            out.text(PROSE.token(first + index)).await?;
        }
        Ok::<_, AgentError>(())
    };
    let mut sent = 0;
    match *plan {
        Plan::Tokens { turn, count, .. } => send(turn, 0..count).await?,
        Plan::Flood { turn, until } => {
            while now() < until {
                send(turn, sent..sent + 100).await?;
                sent += 100;
            }
        }
        Plan::Jittered { turn, count } => {
            for index in 0..count {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(10..30))).await;
                send(turn, index..index + 1).await?;
            }
        }
        Plan::Paced { turn, schedule } => {
            while let Some(due) = schedule.next(turn, sent, 1).await {
                sent = due.end;
                send(turn, due).await?;
            }
            // Real turns do not all end in the same instant, and the peers' streams never end.
            sleep_until(schedule.end() + 1.0).await;
        }
        Plan::Odd(odd) => odd.emit(&out).await?,
        Plan::Steps { .. } | Plan::Ticks => {}
    }
    Ok(sent)
}

async fn steps(turn: &mut Turn, count: usize, effects: bool) -> Result<(), AgentError> {
    let mut seconds = Vec::with_capacity(count);
    for index in 0..count {
        let began = Instant::now();
        match effects {
            true => drop(turn.effect("work", |_| async move { Ok(index) }).await?),
            false => drop(turn.step("work", |_| async move { Ok(index) }).await?),
        }
        seconds.push(began.elapsed().as_secs_f64());
    }
    // Progress, as it is the one kind of output that may differ when the run is replayed.
    turn.progress(median(&seconds).to_string()).await
}
