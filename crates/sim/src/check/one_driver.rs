//! One driver: a stale epoch is fenced, and no log shows two hands.

use super::{Verdict, require};
use crate::Evidence;
use std::collections::BTreeSet;
use turnkeep_log::Entry;
use turnkeep_log::record::StepEnd;

pub fn check(evidence: &Evidence) -> Verdict {
    require!(evidence.unfenced.is_empty(), "{}", evidence.unfenced[0]);
    for (turn, log) in &evidence.logs {
        let (mut started, mut finished) = (BTreeSet::new(), BTreeSet::new());
        let entries = Vec::from_iter(log.iter().filter_map(|record| record.entry.as_ref()));
        for (before, entry) in entries.iter().zip(&entries[1..]) {
            let is_its_first = match (before, entry) {
                (Entry::Sealed(_), _) => false,
                (Entry::Parked(_), entry) => matches!(entry, Entry::Resumed(_) | Entry::Sealed(_)),
                (_, Entry::StepStarted(step)) => started.insert(&step.origin),
                (_, Entry::StepFinished(step)) if step.end() != StepEnd::Retrying => {
                    finished.insert((&step.origin.branch, step.origin.step))
                }
                _ => true,
            };
            require!(
                is_its_first,
                "in turn {turn}, a second driver wrote {entry:?} after {before:?}"
            );
        }
    }
    Ok(())
}
