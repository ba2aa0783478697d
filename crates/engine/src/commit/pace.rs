//! How long text waits for its commit, and when the node has more than it can take.

use std::time::Duration;
use tokio::time::Instant;

/// Text alone starts a commit at most this often. After a quiet spell it starts one at once.
const LINGER: Duration = Duration::from_millis(2);
/// What a busy node adds. A socket write costs far more than a token, and this is just over the gap
/// between two tokens of a typical model, so it halves the writes.
const HOLD: Duration = Duration::from_millis(21);
/// Deliveries a second for each worker thread at which holding begins, and below which it ends.
const BUSY: f64 = 20_000.0;
const CALM: f64 = 7_000.0;
const WINDOW: Duration = Duration::from_millis(20);

/// The node is overloaded when large batches have been this late for this long.
const TOO_LATE: Duration = Duration::from_millis(30);
const FOR_TOO_LONG: Duration = Duration::from_millis(100);
const LARGE_BATCH: usize = 128;
/// An overload that no commit has confirmed for this long is over.
const OVERLOAD_LASTS: Duration = Duration::from_millis(500);

pub struct Pace {
    workers: f64,
    last_commit: Instant,
    holding: bool,
    window_began: Instant,
    deliveries: usize,
    /// What a commit takes on this store with nothing in its way.
    quickest: Duration,
    late_since: Option<Instant>,
}

impl Pace {
    pub fn new(workers: usize) -> Self {
        let now = Instant::now();
        let (last_commit, window_began, quickest) = (now, now, Duration::MAX);
        Self {
            workers: workers as f64,
            last_commit,
            holding: false,
            window_began,
            deliveries: 0,
            quickest,
            late_since: None,
        }
    }

    pub fn hold(&self) -> Duration {
        if self.holding { HOLD } else { Duration::ZERO }
    }

    /// When to commit text that has been pending since `since`.
    pub fn due(&self, since: Instant) -> Instant {
        (since + self.hold()).max(self.last_commit + LINGER)
    }

    pub fn note_sent(&mut self, now: Instant) {
        self.last_commit = now;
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
        self.deliveries += deliveries;
        if now - self.window_began >= WINDOW {
            let rate =
                self.deliveries as f64 / (now - self.window_began).as_secs_f64() / self.workers;
            self.holding = rate > if self.holding { CALM } else { BUSY };
            (self.window_began, self.deliveries) = (now, 0);
        }
        // A small batch that is slow means a slow store, which refusing turns would not mend.
        self.quickest = self.quickest.min(now - self.last_commit);
        let is_late = writes >= LARGE_BATCH && now - due > TOO_LATE + 2 * self.quickest;
        self.late_since = is_late.then(|| self.late_since.unwrap_or(now));
        self.late_since.filter(|since| now - *since >= FOR_TOO_LONG).map(|_| now + OVERLOAD_LASTS)
    }
}
