//! When each token is due. Producers and readers work it out alike, so latency is counted from the
//! scheduled emit, and a producer that falls behind is charged for it.

use crate::prose::Checker;
use serde::{Deserialize, Serialize};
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

    /// Waits until `batch` more tokens are due, and returns all that are by then.
    pub async fn next(
        &self,
        turn: usize,
        sent: usize,
        batch: usize,
    ) -> Option<std::ops::Range<usize>> {
        let least = (sent + batch).min(self.tokens);
        if sent == least {
            return None;
        }
        sleep_until(self.due(turn, least - 1)).await;
        Some(sent..self.due_by(turn, now()).max(least))
    }

    pub fn end(&self) -> f64 {
        self.due(0, self.tokens)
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
