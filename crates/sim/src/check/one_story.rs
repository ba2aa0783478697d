//! One story: streams, snapshots, history and prompts all agree with the log.

use super::reference::Reference;
use super::{Verdict, require};
use crate::{Evidence, Fact, StreamRecord};
use std::collections::{BTreeMap, BTreeSet};
use turnkeep::proto::Capabilities;
use turnkeep::proto::assistant_chunk::Data;
use turnkeep::{Payload, View};

pub fn check(evidence: &Evidence) -> Verdict {
    let as_clients_see = Capabilities { cards: true, ..Capabilities::default() };
    let mut references = BTreeMap::new();
    for (turn, log) in &evidence.logs {
        let mut reference = Reference::of(turn, log);
        for (_, event) in &mut reference.events {
            *event = as_clients_see.restrict(std::mem::take(event)).unwrap_or_default();
        }
        one_attempt_stands(turn, &reference)?;
        references.insert(turn, reference);
    }
    let text = |turn: &String| references.get(turn).map(|reference| reference.final_view().text());

    for stream in &evidence.streams {
        references
            .get(&stream.turn_id)
            .map_or(Ok(()), |reference| check_stream(stream, reference))?;
    }
    for (session, turns) in &evidence.sessions {
        let answers =
            session.messages.iter().filter(|message| message.role == "model").map(|message| {
                let texts = message.chunks.iter().filter_map(|chunk| match &chunk.data {
                    Some(Data::Text(text)) => Some(text.as_str()),
                    _ => None,
                });
                Some(String::from_iter(texts))
            });
        require!(
            answers.eq(turns.iter().map(text)),
            "the history of {} differs from its logs",
            session.name
        );
    }
    for fact in &evidence.facts {
        if let Fact::Recalled(turn, recalled) = fact {
            require!(
                text(turn).as_ref() == Some(recalled),
                "a prompt had {recalled:?} for turn {turn}"
            );
        }
    }
    Ok(())
}

fn one_attempt_stands(turn: &str, reference: &Reference) -> Verdict {
    let origins = reference.events.iter().map(|(origin, _)| origin);
    let standing = BTreeSet::from_iter(
        origins.filter(|it| it.attempt > 0 && !reference.retractions.contains(it)),
    );
    let mut steps = BTreeSet::new();
    for origin in standing {
        require!(
            steps.insert((&origin.branch, origin.step)),
            "turn {turn} shows two attempts at {origin:?}"
        );
    }
    Ok(())
}

/// Before each snapshot and at its end, a stream must show what the log showed at some moment.
fn check_stream(stream: &StreamRecord, reference: &Reference) -> Verdict {
    let (mut view, turn) = (View::default(), &stream.turn_id);
    let compare = |view: &View| {
        let all = reference.retractions.len();
        let mut known = if view.end.is_some() { all..=all } else { 0..=all };
        require!(
            known.any(|retractions| reference.view(view.sequence, retractions) == *view),
            "at event {} of turn {turn} a client shows {:?}, and the log {:?}",
            view.sequence,
            view.parts,
            reference.view(view.sequence, all).parts
        );
        Ok(())
    };
    for event in &stream.events {
        match (&event.event, event.sequence_number) {
            (Some(Payload::ResumeSnapshot(_)), _) => compare(&view)?,
            (_, 0) => {}
            (_, number) => require!(
                number > view.sequence,
                "in turn {turn}, {number} came after {}",
                view.sequence
            ),
        }
        view.apply(event.clone());
    }
    compare(&view)
}
