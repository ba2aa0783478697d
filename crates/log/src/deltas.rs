//! A run of deltas, packed by column.

use crate::column::Column;
use crate::{Origin, Time};
use prost::Message;
use prost::encoding::{message, string};

/// The most text in one run, and so in one event.
pub const MAX_RUN_BYTES: usize = 1 << 20;

/// What a delta adds to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel<'a> {
    /// The answer.
    Text,
    /// The reasoning.
    Thought,
    /// The artifact with this id.
    Artifact(&'a str),
}

/// Consecutive deltas of one channel and origin. The first has the time of its record.
#[derive(Clone, PartialEq, Message)]
pub struct Deltas {
    /// All their text, joined.
    #[prost(string, tag = "1")]
    pub text: String,
    /// The length of each, in bytes.
    #[prost(message, required, tag = "2")]
    lengths: Column,
    /// Milliseconds from each to the next, so one fewer than there are deltas.
    #[prost(message, required, tag = "3")]
    gaps: Column,
    #[prost(bool, tag = "4")]
    thought: bool,
    #[prost(string, tag = "5")]
    artifact: String,
    #[prost(message, required, tag = "6")]
    origin: Origin,
}

impl Deltas {
    pub(crate) fn new(
        channel: Channel<'_>,
        origin: Origin,
        text: &str,
        lengths: impl IntoIterator<Item = u32>,
        gaps: impl IntoIterator<Item = u32>,
    ) -> Self {
        Self {
            text: text.to_owned(),
            lengths: Column::from_iter(lengths),
            gaps: Column::from_iter(gaps),
            thought: channel == Channel::Thought,
            artifact: if let Channel::Artifact(id) = channel { id.into() } else { String::new() },
            origin,
        }
    }

    /// What the deltas add to.
    #[inline]
    pub fn channel(&self) -> Channel<'_> {
        match (self.thought, self.artifact.as_str()) {
            (true, _) => Channel::Thought,
            (false, "") => Channel::Text,
            (false, id) => Channel::Artifact(id),
        }
    }

    /// Where in the run they were emitted.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// How many deltas there are.
    pub fn count(&self) -> usize {
        self.lengths.len()
    }

    /// The time of the last delta, given that of the first.
    pub fn last_time(&self, first: Time) -> Time {
        later(first, self.gaps.sum())
    }

    /// Each delta with its time, given the time of the first.
    pub fn iter(&self, first: Time) -> impl Iterator<Item = (&str, Time)> {
        let (mut rest, mut time) = (self.text.as_str(), first);
        self.lengths.iter().zip([0].into_iter().chain(self.gaps.iter())).map(
            move |(length, gap)| {
                let delta;
                (delta, rest) = rest.split_at_checked(length as usize).unwrap_or((rest, ""));
                time = later(time, gap.into());
                (delta, time)
            },
        )
    }

    /// The gap to record if more text can join this run, which ends at `last`.
    #[inline]
    pub(crate) fn gap_to(
        &self,
        last: Time,
        channel: Channel<'_>,
        origin: &Origin,
        bytes: usize,
        time: Time,
    ) -> Option<u32> {
        let joins = self.text.len() + bytes <= MAX_RUN_BYTES
            && self.channel() == channel
            && self.origin == *origin;
        u32::try_from(time.millis().checked_sub(last.millis())?).ok().filter(|_| joins)
    }

    #[inline]
    pub(crate) fn push(&mut self, text: &str, gap: u32) {
        self.text.push_str(text);
        self.lengths.push(text.len() as u32);
        self.gaps.push(gap);
    }

    pub(crate) fn join(&mut self, next: &Self, gap: u32) {
        self.text.push_str(&next.text);
        self.lengths.append(&next.lengths);
        self.gaps.push(gap);
        self.gaps.append(&next.gaps);
    }

    /// Drops the first `count` deltas, fewer than all, and returns the time of the new first.
    pub(crate) fn skip(&mut self, count: usize, first: Time) -> Option<Time> {
        self.text = self.text.get(self.lengths.drop_first(count) as usize..)?.to_owned();
        Some(later(first, self.gaps.drop_first(count)))
    }

    /// How many bytes before the end of its encoding the text ends, and the lengths end.
    pub(crate) fn seams_from_end(&self) -> [usize; 2] {
        let after_text = self.encoded_len() - string::encoded_len(1, &self.text);
        [after_text, after_text - message::encoded_len(2, &self.lengths)]
    }

    /// Whether the columns agree with each other.
    pub(crate) fn is_sound(&self) -> bool {
        self.lengths.is_whole()
            && self.gaps.is_whole()
            && self.lengths.len() == self.gaps.len() + 1
            && self.lengths.sum() == self.text.len() as u64
    }
}

fn later(time: Time, millis: u64) -> Time {
    Time::from_millis(time.millis().saturating_add(millis))
}
