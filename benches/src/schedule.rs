//! When each token is due. Producers and readers work it out alike, so latency is counted from the
//! scheduled emit, and a producer that falls behind is charged for it.

use crate::prose::Checker;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::{Duration, SystemTime};

/// A token that takes longer than this is late.
const BUDGET: f64 = 0.050;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Schedule {
    /// In seconds since 1970.
    pub start: f64,
    pub turns: usize,
    /// Tokens a second in each turn.
    pub rate: f64,
    /// Tokens in each turn.
    pub tokens: usize,
}

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

pub async fn sleep_until(time: f64) {
    let wait = time - now();
    if wait > 0.0 {
        tokio::time::sleep(Duration::from_secs_f64(wait)).await;
    }
}

impl Schedule {
    /// The turns' tokens are spread evenly over time.
    pub fn due(&self, turn: usize, token: usize) -> f64 {
        self.start + (token as f64 + turn as f64 / self.turns as f64) / self.rate
    }

    /// How many of the turn's tokens are due by `time`.
    pub fn due_by(&self, turn: usize, time: f64) -> usize {
        (((time - self.due(turn, 0)) * self.rate + 1.0).max(0.0) as usize).min(self.tokens)
    }

    /// When the batch that follows `sent` tokens is due. The turns' first batches differ in length,
    /// or all turns would send in one wave, again and again.
    fn batch_due(&self, turn: usize, sent: usize, batch: usize) -> f64 {
        let length = if sent == 0 { 1 + turn % batch } else { batch };
        self.due(turn, (sent + length).min(self.tokens) - 1)
    }

    /// Waits until the next batch is due, and returns all the tokens that are by then.
    pub async fn next(&self, turn: usize, sent: usize, batch: usize) -> Option<Range<usize>> {
        if sent == self.tokens {
            return None;
        }
        sleep_until(self.batch_due(turn, sent, batch)).await;
        Some(sent..self.due_by(turn, now()).max(sent + 1))
    }

    pub fn end(&self) -> f64 {
        self.due(0, self.tokens)
    }

    /// Waits before a turn ends. Real turns do not all end in the same instant, and the peers'
    /// streams never end.
    pub async fn outlast(&self) {
        sleep_until(self.end() + 1.0).await;
    }
}

/// One loop's way through many turns: the batches that have come due since its last round.
pub struct Rounds {
    schedule: Schedule,
    batch: usize,
    /// The seconds from one round to the next, at least. Timers round this up to a millisecond.
    pause: f64,
    last: f64,
    /// Each turn that has more to send, how much it has sent, and when its next batch is due.
    turns: Vec<(usize, usize, f64)>,
}

impl Rounds {
    pub fn new(
        schedule: Schedule,
        turns: impl Iterator<Item = usize>,
        batch: usize,
        pause: f64,
    ) -> Self {
        let turns = turns.map(|turn| (turn, 0, schedule.batch_due(turn, 0, batch))).collect();
        Self { schedule, batch, pause, last: 0.0, turns }
    }

    pub async fn next(&mut self) -> Option<Vec<(usize, Range<usize>)>> {
        if self.turns.is_empty() {
            return None;
        }
        sleep_until(self.last + self.pause).await;
        self.last = now();
        let (schedule, mut batches) = (self.schedule, Vec::new());
        self.turns.retain_mut(|(turn, sent, due)| {
            if *due <= self.last {
                let end = schedule.due_by(*turn, self.last).max(*sent + 1);
                batches.push((*turn, *sent..end));
                (*sent, *due) = (end, schedule.batch_due(*turn, end, self.batch));
            }
            *sent < schedule.tokens
        });
        Some(batches)
    }
}

/// What one reader has received, and how much of it came in time.
pub struct Arrivals {
    pub checker: Checker,
    pub turn: usize,
    pub received: usize,
    pub in_time: usize,
    /// Reads that brought tokens.
    pub deliveries: usize,
}

impl Arrivals {
    pub fn new(turn: usize) -> Self {
        Self { checker: Checker::new(turn), turn, received: 0, in_time: 0, deliveries: 0 }
    }

    /// Call it once the text of a read has gone to the checker. `true` when all has come.
    pub fn note(&mut self, schedule: &Schedule) -> bool {
        let received = self.checker.tokens();
        let first_in_time = schedule.due_by(self.turn, now() - BUDGET).max(self.received);
        self.in_time += received.saturating_sub(first_in_time);
        self.deliveries += usize::from(received > self.received);
        self.received = received;
        received == schedule.tokens
    }
}
