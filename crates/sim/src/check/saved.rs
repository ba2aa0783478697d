//! Seen means saved: each event that a client got is in the log, under its number.

use super::reference::Reference;
use super::{Verdict, require};
use crate::Evidence;
use std::mem::discriminant;
use turnkeep::{Event, Payload};

pub fn check(evidence: &Evidence) -> Verdict {
    for stream in &evidence.streams {
        let turn = &stream.turn_id;
        let log = evidence
            .logs
            .get(turn)
            .ok_or_else(|| format!("turn {turn} was acknowledged and has no log"))?;
        let reference = Reference::of(turn, log);
        let seen = stream.events.iter().flat_map(|event| match &event.event {
            Some(Payload::ResumeSnapshot(snapshot)) => snapshot.events.as_slice(),
            _ => std::slice::from_ref(event),
        });
        for event in seen.filter(|event| event.sequence_number > 0) {
            let number = event.sequence_number;
            let saved = reference.events.get(number as usize - 1).map(|(_, event)| event);
            require!(
                saved.is_some_and(|saved| agrees(event, saved)),
                "a client saw {:?} as event {number} of turn {turn}, and the log has {:?}",
                event.event,
                saved.map(|saved| &saved.event)
            );
        }
    }
    Ok(())
}

/// A merged event carries the number of its last delta. What a client's capabilities strip from
/// other events is no disagreement.
fn agrees(seen: &Event, saved: &Event) -> bool {
    match (&seen.event, &saved.event) {
        (Some(Payload::TextChunk(seen)), Some(Payload::TextChunk(saved)))
        | (Some(Payload::ThoughtChunk(seen)), Some(Payload::ThoughtChunk(saved))) => {
            seen.ends_with(saved)
        }
        (Some(Payload::Status(seen)), Some(Payload::Status(saved))) => seen == saved,
        (Some(seen), Some(saved)) => discriminant(seen) == discriminant(saved),
        (seen, _) => seen.is_none(),
    }
}
