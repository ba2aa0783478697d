//! Nobody waits for a slow client, and everything has a bound.
//!
//! Slow clients hold their streams unread until every turn has ended. So if a turn waited for one,
//! it is stuck.

use super::{Verdict, require};
use crate::Evidence;
use turnkeep::Payload;
use turnkeep_log::MAX_RUN_BYTES;

const LARGEST_COMMIT: usize = 16 << 20;

pub fn check(evidence: &Evidence) -> Verdict {
    require!(evidence.stuck.is_empty(), "after the faults had healed, {}", evidence.stuck[0]);
    require!(
        evidence.largest_commit <= LARGEST_COMMIT,
        "a commit had {} bytes",
        evidence.largest_commit
    );
    for event in evidence.streams.iter().flat_map(|stream| &stream.events) {
        if let Some(Payload::TextChunk(text) | Payload::ThoughtChunk(text)) = &event.event {
            require!(text.len() <= MAX_RUN_BYTES, "an event had {} bytes", text.len());
        }
    }
    Ok(())
}
