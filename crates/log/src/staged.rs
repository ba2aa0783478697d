//! A few short deltas, held without an allocation.
//!
//! A live turn has two or three pending at a time. With thousands of turns, each buffer that an
//! emit touches is a miss in the processor's caches, and those are most of its cost.

use crate::{Channel, Deltas, Entry, Origin, Record, Time};
use arrayvec::{ArrayString, ArrayVec};

#[derive(Debug, Default)]
pub struct Staged {
    text: ArrayString<60>,
    /// The length of each, and its milliseconds since the one before.
    deltas: ArrayVec<(u8, u8), 8>,
    is_thought: bool,
    first: Time,
    last: Time,
    origin: Origin,
}

impl Staged {
    pub fn is_empty(&self) -> bool {
        self.deltas.is_empty()
    }

    /// `false` if the delta does not fit, or belongs to another run.
    #[inline]
    pub fn push(&mut self, channel: Channel<'_>, origin: &Origin, text: &str, at: Time) -> bool {
        if self.is_empty() {
            (self.is_thought, self.first, self.last) = (channel == Channel::Thought, at, at);
            if self.origin != *origin {
                self.origin.clone_from(origin);
            }
        }
        let gap = at.millis().checked_sub(self.last.millis()).and_then(|it| u8::try_from(it).ok());
        let joins = self.channel() == channel && self.origin == *origin && !self.deltas.is_full();
        let Some(gap) = gap.filter(|_| joins && self.text.try_push_str(text).is_ok()) else {
            return false;
        };
        self.deltas.push((text.len() as u8, gap));
        self.last = at;
        true
    }

    /// The deltas as a run, and the time of the last.
    pub fn take(&mut self) -> Option<(Record, Time)> {
        let gaps = self.deltas.get(1..)?.iter().map(|(_, gap)| u32::from(*gap));
        let lengths = self.deltas.iter().map(|(length, _)| u32::from(*length));
        let run = Deltas::new(self.channel(), self.origin.clone(), &self.text, lengths, gaps);
        self.text.clear();
        self.deltas.clear();
        Some((Record::new(self.first, Entry::Deltas(run)), self.last))
    }

    fn channel(&self) -> Channel<'static> {
        if self.is_thought { Channel::Thought } else { Channel::Text }
    }
}
