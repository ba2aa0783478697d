//! How long text waits for its commit.

use std::time::Duration;
use tokio::time::Instant;

/// Text alone starts a commit at most this often. After a quiet spell it starts one at once.
const LINGER: Duration = Duration::from_millis(2);
/// Ripe text may have waited long already, so it lingers only until the next tick of tokio's timer.
const RIPE_LINGER: Duration = Duration::from_micros(500);
/// A socket write costs far more than a token. So past this many deliveries a second for each worker
/// thread, text waits its turn, and more tokens share each write.
const DELIVERIES_A_SECOND: f64 = 20_000.0;
/// No text waits longer than this. Three tokens of a typical model come within it.
pub const LONGEST_HOLD: Duration = Duration::from_millis(45);
/// How far deliveries may be saved up, or run ahead.
const SLACK: Duration = Duration::from_millis(4);

/// How soon a writer wants its commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Haste {
    /// When its turn comes, or its deadline.
    Lingering,
    /// With the next commit, as waiting would hardly bring more text.
    Ripe,
    /// At once, as somebody waits for it.
    Urgent,
}

pub struct Pace {
    /// Deliveries a second.
    allowed_rate: f64,
    last_commit: Instant,
    last_landed: Instant,
    /// When the deliveries so far would have been done, at the allowed rate.
    paid_up: Instant,
    /// The same for any one commit alone. No later commit cuts that short.
    last_wave_ends: Instant,
}

/// The text that a commit takes: `count` writers, and all that are ripe or from `cutoff` or before.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub count: usize,
    pub cutoff: Instant,
}

/// When text that has been pending since `since` is committed at the latest.
pub fn deadline(since: Instant) -> Instant {
    since + LONGEST_HOLD
}

impl Pace {
    pub fn new(workers: usize) -> Self {
        let (now, allowed_rate) = (Instant::now(), workers as f64 * DELIVERIES_A_SECOND);
        Self { allowed_rate, last_commit: now, last_landed: now, paid_up: now, last_wave_ends: now }
    }

    /// When ripe text starts a commit.
    pub fn due_if_ripe(&self) -> Instant {
        self.last_commit + RIPE_LINGER
    }

    /// When text that has lingered since `since` starts a commit.
    pub fn due(&self, since: Instant) -> Instant {
        self.paid_up.min(deadline(since)).max(self.last_commit + LINGER)
    }

    /// A slow store commits seldom, and each of its commits must take that much more.
    fn most_saved(&self) -> Duration {
        SLACK + (self.last_landed - self.last_commit)
    }

    pub fn allowance(&self, now: Instant) -> Allowance {
        let saved =
            now.checked_duration_since(self.paid_up).map(|saved| saved.min(self.most_saved()));
        let count = saved.map_or(0, |it| 1 + (it.as_secs_f64() * self.allowed_rate) as usize);
        Allowance { count, cutoff: now - LONGEST_HOLD }
    }

    pub fn note_sent(&mut self, now: Instant) {
        let earliest = now - self.most_saved();
        let latest = self.last_wave_ends.max(now + SLACK);
        (self.last_commit, self.paid_up) = (now, self.paid_up.clamp(earliest, latest));
    }

    /// Takes note of a commit that has woken this many tails.
    pub fn note_landed(&mut self, deliveries: usize) {
        let cost = Duration::from_secs_f64(deliveries as f64 / self.allowed_rate);
        self.paid_up += cost;
        self.last_wave_ends = self.last_wave_ends.max(self.last_commit + cost);
        self.last_landed = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::advance;

    fn commit(pace: &mut Pace, deliveries: usize) {
        pace.note_sent(Instant::now());
        pace.note_landed(deliveries);
    }

    #[tokio::test(start_paused = true)]
    async fn text_waits_only_while_deliveries_are_scarce_and_never_past_its_deadline() {
        let mut pace = Pace::new(1);
        advance(Duration::from_secs(1)).await;
        commit(&mut pace, 10);
        advance(LINGER).await;
        let now = Instant::now();
        assert!(pace.due(now) <= now && pace.allowance(now).count > 40);

        commit(&mut pace, 100_000);
        commit(&mut pace, 1);
        assert_eq!((pace.due(now), pace.allowance(now + LINGER).count), (deadline(now), 0));

        advance(Duration::from_secs(5)).await;
        let now = Instant::now();
        assert!(pace.due(now) <= now && pace.allowance(now).count > 40);
    }
}
