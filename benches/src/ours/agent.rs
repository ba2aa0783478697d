//! The agent under test. Its message says what to do.

use super::Odd;
use crate::prose::PROSE;
use crate::rows::median;
use crate::schedule::{Rounds, Schedule, now};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use turnkeep::{Agent, AgentError, ChatRequest, Out, Turn};

/// The time between a model's tokens.
pub const GAP_MILLIS: Range<u64> = 10..30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Plan {
    /// Emits a turn's tokens one by one, flat out, and then stays live if asked to.
    Tokens { turn: usize, count: usize, stay: bool },
    /// The same, until a time.
    Flood { turn: usize, until: f64 },
    /// The same, with a random gap before each.
    Jittered { turn: usize, count: usize },
    /// Emits on a schedule, with a timer of its own.
    Paced { turn: usize, schedule: Schedule },
    /// The same, but one loop emits for all the turns, as one does for Redis.
    Fed { turn: usize, schedule: Schedule },
    /// Emits a token in each of many short steps, for ever.
    Ticks,
    /// Emits output that nothing was tuned to.
    Odd(Odd),
    /// Runs steps or effects, and says how long the median one took.
    Steps { count: usize, effects: bool, stay: bool },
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
    /// The turns that wait to be fed, by number.
    hungry: Mutex<BTreeMap<usize, Out>>,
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
            Plan::Fed { turn: number, schedule } => {
                turn.step("answer", |out| self.feed(number, schedule, out)).await?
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

impl Workload {
    /// The last turn to open runs the loop.
    async fn feed(&self, turn: usize, schedule: Schedule, out: Out) -> Result<(), AgentError> {
        let outs: Vec<Out> = {
            let mut hungry = self.hungry.lock();
            hungry.insert(turn, out);
            let is_last = hungry.len() == schedule.turns;
            if is_last { std::mem::take(&mut *hungry).into_values().collect() } else { Vec::new() }
        };
        let mut rounds = Rounds::new(schedule, 0..outs.len(), 1, 0.0002);
        while let Some(batches) = rounds.next().await {
            for (turn, token) in
                Vec::from_iter(batches.into_iter().flat_map(|(turn, tokens)| {
                    PROSE.of(turn, tokens).map(move |token| (turn, token))
                }))
            {
                outs[turn].text(token).await?;
            }
        }
        schedule.outlast().await;
        Ok(())
    }
}

async fn send(out: &Out, turn: usize, tokens: Range<usize>) -> Result<(), AgentError> {
    for token in PROSE.of(turn, tokens) {
        out.text(token).await?;
    }
    Ok(())
}

async fn emit(plan: &Plan, out: Out) -> Result<usize, AgentError> {
    let mut sent = 0;
    match *plan {
        Plan::Tokens { turn, count, .. } => send(&out, turn, 0..count).await?,
        Plan::Flood { turn, until } => {
            while now() < until {
                send(&out, turn, sent..sent + 100).await?;
                sent += 100;
            }
        }
        Plan::Jittered { turn, count } => {
            for index in 0..count {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(GAP_MILLIS))).await;
                send(&out, turn, index..index + 1).await?;
            }
        }
        Plan::Paced { turn, schedule } => {
            while let Some(due) = schedule.next(turn, sent, 1).await {
                sent = due.end;
                send(&out, turn, due).await?;
            }
            schedule.outlast().await;
        }
        Plan::Odd(odd) => odd.emit(&out).await?,
        Plan::Steps { .. } | Plan::Ticks | Plan::Fed { .. } => {}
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
