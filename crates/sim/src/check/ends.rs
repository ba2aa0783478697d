//! Every turn ends, truthfully, in exactly one `turnCompleted`.

use super::{Verdict, require};
use crate::{Evidence, Fact};
use std::collections::BTreeSet;
use turnkeep::{Code, Payload};
use turnkeep_log::record::Sealed;
use turnkeep_log::{Entry, Record};

pub fn check(evidence: &Evidence) -> Verdict {
    let returned = BTreeSet::from_iter(evidence.facts.iter().filter_map(|fact| match fact {
        Fact::Returned(turn) => Some(turn.as_str()),
        _ => None,
    }));
    for (turn, log) in &evidence.logs {
        let sealed = seal(log).ok_or_else(|| format!("turn {turn} has not ended"))?;
        require!(
            sealed.failure.is_some()
                || sealed.paused
                || returned.contains(run_began(evidence, turn).as_str()),
            "turn {turn} is completed, and its agent never returned"
        );
    }
    let mut cancelled = BTreeSet::new();
    for turn in &evidence.cancelled {
        let failure = evidence.logs.get(turn).and_then(|log| seal(log)?.failure.as_ref());
        require!(
            failure.is_some_and(|it| it.code == Code::Cancelled as i32),
            "the cancel of turn {turn} was lost"
        );
        require!(cancelled.insert(turn), "turn {turn} was cancelled twice");
    }
    for stream in evidence.streams.iter().filter(|stream| stream.ended) {
        let is_an_end = |event: &turnkeep::Event| match &event.event {
            Some(Payload::TurnCompleted(_) | Payload::Handoff(_)) => true,
            Some(Payload::Status(_)) => event.sequence_number == 0,
            _ => false,
        };
        let first_end = stream.events.iter().position(is_an_end).map(|index| index + 1);
        require!(
            first_end == Some(stream.events.len()),
            "a stream of turn {} does not say why it ends",
            stream.turn_id
        );
    }
    Ok(())
}

fn seal(log: &[Record]) -> Option<&Sealed> {
    match &log.last()?.entry {
        Some(Entry::Sealed(sealed)) => Some(sealed),
        _ => None,
    }
}

/// Goes back over the pauses, to the turn in which the run that ends in `turn` began.
fn run_began(evidence: &Evidence, turn: &str) -> String {
    let starts_a_run =
        |log: &Vec<Record>| log.iter().any(|it| matches!(it.entry, Some(Entry::RunStarted(_))));
    let before = turn
        .split_once('-')
        .and_then(|(session, n)| Some(format!("{session}-{}", n.parse::<u32>().ok()? - 1)));
    let paused = before.filter(|before| {
        evidence.logs.get(before).and_then(|log| seal(log)).is_some_and(|it| it.paused)
    });
    match paused {
        Some(before) if !evidence.logs.get(turn).is_some_and(starts_a_run) => {
            run_began(evidence, &before)
        }
        _ => turn.to_owned(),
    }
}
