//! One turn as history.

use crate::timeline::{Body, Timeline};
use crate::{Part, View};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use turnkeep_log::record::{Input, Note, Origin, Settled, StepEnd, StepKind, Usage};
use turnkeep_log::{Entry, Record, Time, TurnId};
use turnkeep_proto::AssistantMessage;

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
    /// The names of effects that may have happened, or may yet.
    pub unknown_effects: Vec<String>,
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
            unknown_effects: Vec::new(),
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
        let mut usage = BTreeMap::new();
        let step = |origin: &Origin| (origin.branch.clone(), origin.step);
        for entry in records.iter_mut().filter_map(|record| record.entry.as_mut()) {
            match entry {
                Entry::Opened(opened) => {
                    self.input = std::mem::take(&mut opened.input);
                    self.settled = std::mem::take(&mut opened.settled);
                }
                Entry::StepStarted(started) => {
                    if let StepKind::Effect | StepKind::IdempotentEffect = started.kind() {
                        running_effects.insert(step(&started.origin), started.name.clone());
                    }
                }
                Entry::StepFinished(finished) if finished.end() != StepEnd::Retrying => {
                    let name = running_effects.remove(&step(&finished.origin));
                    self.unknown_effects
                        .extend(name.filter(|_| finished.end() == StepEnd::Unknown));
                }
                Entry::Retracted(attempt) => self.notes.retain(|note| note.origin != *attempt),
                Entry::Sealed(sealed) => {
                    self.paused = sealed.paused;
                    self.unknown_effects.extend(std::mem::take(&mut running_effects).into_values());
                }
                Entry::Note(note) => self.notes.push(note.clone()),
                Entry::Usage(cost) => drop(usage.insert(cost.origin.clone(), cost.clone())),
                Entry::Seed(message) => self.seeds.push(std::mem::take(message)),
                _ => {}
            }
        }
        self.usage = usage.into_values().collect();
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
