//! Which of a turn's emits is the last that is worth waiting for.
//!
//! Held text goes with that emit, and not at its deadline. It is then sent sooner, and no more often.

use super::pace::{Haste, LONGEST_HOLD};
use crate::Time;

const HOLD_MILLIS: u8 = LONGEST_HOLD.as_millis() as u8;
const TYPICAL_GAP_MILLIS: f32 = 20.0;
/// About how many of the latest gaps the average is taken over.
const MEMORY: f32 = 16.0;
/// Where more emits than this come within a hold, the deadline serves as well.
const LARGEST_GROUP: f32 = 8.0;

pub struct Rhythm {
    latest: Option<Time>,
    /// The milliseconds from one emit to the next, as a moving average.
    gap: f32,
    beat: u32,
}

impl Rhythm {
    /// Turns that begin or stall together would be ripe together, again and again, and each such
    /// wave would be late. So each counts its emits from a random `beat`.
    pub fn new(beat: u32) -> Self {
        Self { latest: None, gap: TYPICAL_GAP_MILLIS, beat }
    }

    /// Takes note of an emit. It is ripe if it ends a group of as many as come within one hold.
    #[inline]
    pub fn note(&mut self, now: Time) -> Haste {
        if let Some(latest) = self.latest.replace(now) {
            // One long pause must not pass for the rhythm.
            let gap = now.millis().saturating_sub(latest.millis()).min(2 * u64::from(HOLD_MILLIS));
            // A gap of zero would wear the average down to subnormal numbers, which are slow.
            self.gap += (f32::from(gap as u8).max(0.01) - self.gap) / MEMORY;
        }
        self.beat = self.beat.wrapping_add(1);
        let hold = f32::from(HOLD_MILLIS);
        match self.gap * LARGEST_GROUP > hold
            && self.beat.is_multiple_of(1 + (hold / self.gap) as u32)
        {
            true => Haste::Ripe,
            false => Haste::Lingering,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ripe ones among 12 emits, once the rhythm has settled.
    fn ripe(beat: u32, gap: u64) -> Vec<u64> {
        let mut rhythm = Rhythm::new(beat);
        let ripe =
            (0..132).filter(|emit| rhythm.note(Time::from_millis(emit * gap)) == Haste::Ripe);
        ripe.filter_map(|emit| emit.checked_sub(120)).collect()
    }

    #[test]
    fn a_group_is_what_comes_within_one_hold_and_begins_on_the_turns_own_beat() {
        assert_eq!(ripe(0, 20), [2, 5, 8, 11]);
        assert_eq!(ripe(1, 20), [1, 4, 7, 10]);
        assert_eq!(ripe(0, 30), [1, 3, 5, 7, 9, 11]);
        assert_eq!(ripe(0, 500), Vec::from_iter(0..12));
        assert!(ripe(0, 1).is_empty() && ripe(u32::MAX, 0).is_empty());
    }
}
