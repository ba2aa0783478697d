//! One turn as history.

use crate::timeline::{Body, Timeline};
use crate::{Part, View};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use turnkeep_log::record::{
    Input, Note, Origin, PastEffect, Settled, StepEnd, StepKind, Superseded, Usage,
};
use turnkeep_log::{Entry, Record, Time, TurnId};
use turnkeep_proto::{AssistantMessage, Payload};

/// What was said and done in one turn.
#[derive(Clone, Debug, PartialEq)]
pub struct PastTurn {
    /// Which turn it is.
    pub id: TurnId,
    /// When it opened.
    pub opened: Time,
    /// When it last made progress.
    pub last_progress: Time,
    /// What the user sent. Empty if the turn opened with an approval or an operation's result.
    pub input: Input,
    /// The cards and operations that its request settled.
    pub settled: Vec<Settled>,
    /// The agent's output.
    pub view: View,
    /// When each of the view's parts began.
    pub part_times: Vec<Time>,
    /// Whether it ended with its run waiting for a card or an operation.
    pub paused: bool,
    /// The effects that have happened, and those that may have, or may yet.
    pub effects: Vec<PastEffect>,
    /// The client's own id for its message, if it gave one.
    pub message_id: String,
    /// The turns that it takes the place of.
    pub superseded: Option<Superseded>,
    /// What each attempt cost, the retracted ones too.
    pub usage: Vec<Usage>,
    /// The messages that the session was created with. Only turn 0 has them, and nothing else.
    pub seeds: Vec<AssistantMessage>,
    notes: Vec<Note>,
}

impl PastTurn {
    /// Folds a turn's log from its start.
    pub fn fold(id: TurnId, mut records: Vec<Record>) -> Self {
        let mut turn = Self {
            id,
            opened: records.first().map(Record::time).unwrap_or_default(),
            last_progress: Time::default(),
            input: Input::default(),
            settled: Vec::new(),
            view: View::default(),
            part_times: Vec::new(),
            paused: false,
            effects: Vec::new(),
            message_id: String::new(),
            superseded: None,
            usage: Vec::new(),
            seeds: Vec::new(),
            notes: Vec::new(),
        };
        turn.take_unstreamed(&mut records);
        let mut timeline = Timeline::new(id);
        timeline.extend(records);
        turn.last_progress = timeline.last_progress();
        for item in timeline.items {
            let mut event = match item.body {
                Body::Run(lane, text) => lane.event(text),
                Body::Event(event) => *event,
                Body::HistoryOnly(value) => {
                    turn.view.parts.push(Part::Payload(value));
                    Default::default()
                }
                Body::Retracted => continue,
            };
            event.sequence_number = item.sequence.0;
            turn.view.apply(event);
            turn.part_times.resize(turn.view.parts.len(), item.first_time);
        }
        turn
    }

    fn take_unstreamed(&mut self, records: &mut [Record]) {
        let mut running_effects = BTreeMap::new();
        let (mut usage, mut calls) = (BTreeMap::new(), BTreeMap::new());
        let step = |origin: &Origin| (origin.branch.clone(), origin.step);
        for entry in records.iter_mut().filter_map(|record| record.entry.as_mut()) {
            match entry {
                Entry::Opened(opened) => {
                    self.input = std::mem::take(&mut opened.input);
                    self.settled = std::mem::take(&mut opened.settled);
                    self.message_id = std::mem::take(&mut opened.message_id);
                    self.superseded = opened.superseded.take();
                }
                Entry::Event(emitted) => {
                    if let Some(Payload::ToolCall(call)) = &emitted.event.event {
                        calls.insert(step(&emitted.origin), &call.args);
                    }
                }
                Entry::StepStarted(started) => {
                    if let StepKind::Effect | StepKind::IdempotentEffect = started.kind() {
                        let arguments = calls
                            .get(&step(&started.origin))
                            .and_then(|arguments| arguments.as_ref());
                        let arguments =
                            arguments.map(|it| it.to_json().to_string()).unwrap_or_default();
                        running_effects.insert(
                            step(&started.origin),
                            PastEffect { name: started.name.clone(), done: false, arguments },
                        );
                    }
                }
                Entry::StepFinished(finished) if finished.end() != StepEnd::Retrying => {
                    let effect = running_effects
                        .remove(&step(&finished.origin))
                        .filter(|_| finished.end() != StepEnd::Failed);
                    self.effects.extend(
                        effect.map(|it| PastEffect { done: finished.end() == StepEnd::Done, ..it }),
                    );
                }
                Entry::Retracted(attempt) => self.notes.retain(|note| note.origin != *attempt),
                Entry::Sealed(sealed) => {
                    self.paused = sealed.paused;
                    self.effects.extend(std::mem::take(&mut running_effects).into_values());
                }
                Entry::Note(note) => self.notes.push(note.clone()),
                Entry::Usage(cost) => drop(usage.insert(cost.origin.clone(), cost.clone())),
                Entry::Seed(message) => self.seeds.push(std::mem::take(message)),
                _ => {}
            }
        }
        self.usage = usage.into_values().collect();
    }

    /// Removes from `turns`, which are in order, those that a later one supersedes.
    pub fn drop_superseded(turns: &mut Vec<Self>) {
        for turn in std::mem::take(turns) {
            let first =
                turn.superseded.as_ref().map_or(u32::MAX, |superseded| superseded.first_turn);
            turns.truncate(turns.partition_point(|earlier| earlier.id.number < first));
            turns.push(turn);
        }
    }

    /// The private notes written under `key`, oldest first. One of another shape is passed over.
    pub fn notes<T: DeserializeOwned>(&self, key: &str) -> impl Iterator<Item = T> {
        let written = self.notes.iter().filter(move |note| note.key == key);
        written.filter_map(|note| rmp_serde::from_slice(&note.value).ok())
    }

    /// Whether a private note was written under `key`.
    pub fn has_note(&self, key: &str) -> bool {
        self.notes.iter().any(|note| note.key == key)
    }
}
