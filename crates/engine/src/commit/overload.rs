//! When a node has more than it can take.

use std::time::Duration;
use tokio::time::Instant;

/// The node is overloaded when large batches have been this late for this long.
const TOO_LATE: Duration = Duration::from_millis(30);
const FOR_TOO_LONG: Duration = Duration::from_millis(100);
const LARGE_BATCH: usize = 128;
/// An overload ends with the first batch that is in time, or when none has come for this long.
/// Within this span of it, one late batch brings it back.
const LINGERS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Overload {
    /// When the commit that is under way was sent.
    sent: Option<Instant>,
    /// What a commit takes on this store with nothing in its way.
    quickest: Option<Duration>,
    late_since: Option<Instant>,
    /// When the latest overload has lingered for long enough.
    wary_until: Option<Instant>,
    /// Whether that overload still stands, as no batch has been in time since.
    stands: bool,
}

impl Overload {
    pub fn note_sent(&mut self, now: Instant) {
        self.sent = Some(now);
    }

    /// Takes note of a commit of this many writes, of which the oldest was due at `due`.
    pub fn note_landed(&mut self, now: Instant, due: Instant, writes: usize) {
        let took = now - self.sent.take().unwrap_or(now);
        let quickest = *self.quickest.insert(self.quickest.map_or(took, |it| it.min(took)));
        if now - due <= TOO_LATE + 2 * quickest {
            (self.late_since, self.stands) = (None, false);
        } else if writes < LARGE_BATCH {
            // A small batch that is slow means a slow store, which refusing turns would not mend.
            self.late_since = None;
        } else if now - *self.late_since.get_or_insert(now) >= FOR_TOO_LONG || self.is_wary(now) {
            (self.wary_until, self.stands) = (Some(now + LINGERS), true);
        }
    }

    /// Whether to refuse new turns. A commit that stalls with many requests `waiting` behind it
    /// counts before it lands.
    pub fn is_on(&self, now: Instant, waiting: impl FnOnce() -> usize) -> bool {
        let is_stalled = self.sent.is_some_and(|sent| now - sent > 2 * FOR_TOO_LONG);
        self.stands && self.is_wary(now) || is_stalled && waiting() >= LARGE_BATCH
    }

    fn is_wary(&self, now: Instant) -> bool {
        self.wary_until.is_some_and(|until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_takes_lasting_lateness_ends_with_it_and_comes_back_at_once() {
        let (mut overload, mut now) = (Overload::default(), Instant::now());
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
            let due = now;
            now += Duration::from_millis(late_by);
            overload.note_sent(now);
            overload.note_landed(now, due, writes);
            assert_eq!(overload.is_on(now, || 0), expected);
        }
    }

    #[test]
    fn a_stalled_commit_is_an_overload_once_many_requests_wait_behind_it() {
        let (mut overload, sent) = (Overload::default(), Instant::now());
        let later = sent + Duration::from_secs(1);
        overload.note_sent(sent);
        assert!(!overload.is_on(sent + FOR_TOO_LONG, || LARGE_BATCH));
        assert!(!overload.is_on(later, || LARGE_BATCH - 1));
        assert!(overload.is_on(later, || LARGE_BATCH));
        overload.note_landed(later, sent, 1);
        assert!(!overload.is_on(later, || LARGE_BATCH));
    }
}
