//! How long text waits for its commit, and when the node has more than it can take.

use std::time::Duration;
use tokio::time::Instant;

/// Text alone starts a commit at most this often. After a quiet spell it starts one at once.
const LINGER: Duration = Duration::from_millis(2);
/// A socket write costs far more than a token. So past this many deliveries a second for each worker
/// thread, text waits its turn, and more tokens share each write.
const DELIVERIES_A_SECOND: f64 = 20_000.0;
/// No text waits longer than this. It is just over the gap between two tokens of a typical model, so
/// it halves the writes.
const LONGEST_HOLD: Duration = Duration::from_millis(21);
/// Turns that begin to wait together would come due together, again and again. So the lulls between
/// such waves are filled, up to this share of the recent rate.
const LEVELLING: f64 = 0.7;
const RECENT: Duration = Duration::from_millis(100);
/// How far deliveries may be saved up, or run ahead.
const SLACK: Duration = Duration::from_millis(4);

/// The node is overloaded when large batches have been this late for this long.
const TOO_LATE: Duration = Duration::from_millis(30);
const FOR_TOO_LONG: Duration = Duration::from_millis(100);
const LARGE_BATCH: usize = 128;
/// An overload ends with the first batch that is in time, or when none has come for this long.
/// Within this span of it, one late batch brings it back.
const OVERLOAD_LINGERS: Duration = Duration::from_millis(500);

pub struct Pace {
    workers: f64,
    last_commit: Instant,
    last_landed: Instant,
    /// When the deliveries so far would have been done, at the allowed rate.
    paid_up: Instant,
    /// The same for any one commit alone. No later commit cuts that short.
    last_wave_ends: Instant,
    /// Deliveries a second, as a moving average.
    recent_rate: f64,
    /// What a commit takes on this store with nothing in its way.
    quickest: Duration,
    late_since: Option<Instant>,
    /// When the latest overload has lingered for long enough.
    wary_until: Instant,
    /// Whether that overload still stands, as no batch has been in time since.
    is_overloaded: bool,
}

/// The lingering writers that a commit takes: the first `count`, and all from `cutoff` or before.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub count: usize,
    pub cutoff: Instant,
}

/// When text that has been pending since `since` is committed at the latest.
pub fn deadline(since: Instant) -> Instant {
    since + LONGEST_HOLD
}

/// Whether a commit has been under way for so long, with so many requests `waiting` behind it, that
/// the node is overloaded before it lands.
pub fn is_stalled(under_way_for: Duration, waiting: impl FnOnce() -> usize) -> bool {
    under_way_for > 2 * FOR_TOO_LONG && waiting() >= LARGE_BATCH
}

impl Pace {
    pub fn new(workers: usize) -> Self {
        let now = Instant::now();
        Self {
            workers: workers as f64,
            last_commit: now,
            last_landed: now,
            paid_up: now,
            last_wave_ends: now,
            recent_rate: 0.0,
            quickest: Duration::MAX,
            late_since: None,
            wary_until: now,
            is_overloaded: false,
        }
    }

    fn allowed_rate(&self) -> f64 {
        (self.workers * DELIVERIES_A_SECOND).max(self.recent_rate * LEVELLING)
    }

    /// When text that has been pending since `since` starts a commit.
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
        let count = saved.map_or(0, |it| 1 + (it.as_secs_f64() * self.allowed_rate()) as usize);
        Allowance { count, cutoff: now - LONGEST_HOLD }
    }

    pub fn note_sent(&mut self, now: Instant) {
        let earliest = now - self.most_saved();
        let latest = self.last_wave_ends.max(now + SLACK);
        (self.last_commit, self.paid_up) = (now, self.paid_up.clamp(earliest, latest));
    }

    /// Takes note of a commit whose oldest write was due at `due`, and that has woken `deliveries`
    /// tails. Returns until when the node counts as overloaded, if it now does.
    pub fn note_landed(
        &mut self,
        due: Instant,
        writes: usize,
        deliveries: usize,
    ) -> Option<Instant> {
        let now = Instant::now();
        let (span, recent) = ((now - self.last_landed).as_secs_f64(), RECENT.as_secs_f64());
        self.recent_rate = (self.recent_rate * recent + deliveries as f64) / (recent + span);
        let cost = Duration::from_secs_f64(deliveries as f64 / self.allowed_rate());
        self.paid_up += cost;
        self.last_wave_ends = self.last_wave_ends.max(self.last_commit + cost);
        self.last_landed = now;
        self.quickest = self.quickest.min(now - self.last_commit);
        if now - due <= TOO_LATE + 2 * self.quickest {
            (self.late_since, self.is_overloaded) = (None, false);
        } else if writes < LARGE_BATCH {
            // A small batch that is slow means a slow store, which refusing turns would not mend.
            self.late_since = None;
        } else if now - *self.late_since.get_or_insert(now) >= FOR_TOO_LONG || now < self.wary_until
        {
            (self.wary_until, self.is_overloaded) = (now + OVERLOAD_LINGERS, true);
        }
        (self.is_overloaded && now < self.wary_until).then_some(self.wary_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::advance;

    fn commit(pace: &mut Pace, deliveries: usize) {
        pace.note_sent(Instant::now());
        pace.note_landed(Instant::now(), deliveries, deliveries);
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

    #[tokio::test(start_paused = true)]
    async fn an_overload_takes_lasting_lateness_ends_with_it_and_comes_back_at_once() {
        let mut pace = Pace::new(1);
        let mut is_overloaded = async |late_by, writes| {
            let due = Instant::now();
            advance(Duration::from_millis(late_by)).await;
            pace.note_sent(Instant::now());
            pace.note_landed(due, writes, writes).is_some()
        };
        for (late_by, writes, expected) in [
            (200, 1, false),
            (200, 1, false),
            (60, 200, false),
            (60, 200, false),
            (60, 200, true),
            (60, 1, true),
            (1, 200, false),
            (60, 200, true),
            (1000, 1, false),
            (60, 200, false),
        ] {
            assert_eq!(is_overloaded(late_by, writes).await, expected);
        }
    }
}
