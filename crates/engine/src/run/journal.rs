//! What a run has done so far, read back from its turns' logs.

use bytes::Bytes;
use std::collections::{BTreeMap, VecDeque};
use turnkeep_log::record::{Input, StepEnd, StepKind, Superseded, Verdict};
use turnkeep_log::{Deltas, Entry, Origin, Record, TurnId};
use turnkeep_proto::Capabilities;

pub struct Journal {
    pub given: Given,
    pub branches: BTreeMap<String, BranchLog>,
    /// Steps started in the present turn.
    pub steps: u64,
}

/// What a run is handed, which does not change while it executes.
pub struct Given {
    /// The turn in which the run began.
    pub began: TurnId,
    /// The path of its trunk.
    pub trunk: String,
    pub input: Input,
    pub superseded: Option<Superseded>,
    /// What the user has sent since, in the turns that continued it.
    pub later_inputs: Vec<Input>,
    pub verdicts: BTreeMap<String, Verdict>,
    /// Those of the present turn.
    pub capabilities: Capabilities,
}

#[derive(Default)]
pub struct BranchLog {
    pub steps: BTreeMap<u32, StepLog>,
    /// The output that followed the last step, outside any. The run must emit it again, and only
    /// what comes after is sent.
    pub trailing: VecDeque<Sent>,
}

pub enum Sent {
    /// With how much of their text has been emitted again.
    Deltas(Deltas, usize),
    Other(Entry),
}

#[derive(Default)]
pub struct StepLog {
    pub kind: StepKind,
    pub name: String,
    pub detail: Bytes,
    pub attempts: u32,
    pub failures: u32,
    /// The attempt whose output has not been retracted.
    pub standing: Option<u32>,
    pub result: Option<(StepEnd, Bytes)>,
}

impl Journal {
    /// A run that begins with a turn.
    pub fn new(began: TurnId) -> Self {
        let given = Given {
            began,
            trunk: String::new(),
            input: Input::default(),
            superseded: None,
            later_inputs: Vec::new(),
            verdicts: BTreeMap::new(),
            capabilities: Capabilities::default(),
        };
        Self { given, branches: BTreeMap::new(), steps: 0 }
    }

    /// A run that begins in the middle of a turn, after `steps` steps, with the input that another left.
    pub fn following(turn: TurnId, input: Input, capabilities: Capabilities, steps: u64) -> Self {
        let trunk = format!("t{}", turn.number);
        let given = Given { trunk, input, capabilities, ..Self::new(turn).given };
        Self { given, branches: BTreeMap::new(), steps }
    }

    /// Reads the next turn of the run.
    pub fn read(&mut self, turn: TurnId, records: impl IntoIterator<Item = Record>) {
        for entry in records.into_iter().filter_map(|record| record.entry) {
            match entry {
                Entry::Opened(opened) => {
                    (self.given.capabilities, self.steps) = (opened.capabilities, 0);
                    self.given
                        .verdicts
                        .extend(opened.settled.iter().map(|it| (it.id.clone(), it.verdict())));
                    if turn == self.given.began {
                        (self.given.input, self.given.superseded) =
                            (opened.input, opened.superseded);
                    } else if !opened.input.is_empty() {
                        self.given.later_inputs.push(opened.input);
                    }
                }
                Entry::RunStarted(input) => {
                    *self = Self::following(turn, *input, self.given.capabilities, self.steps);
                }
                Entry::StepStarted(started) => {
                    self.steps += u64::from(started.origin.attempt == 1);
                    self.branch(&started.origin).trailing.clear();
                    let step = self.step(&started.origin);
                    (step.kind, step.attempts) = (started.kind(), started.origin.attempt);
                    (step.name, step.detail) = (started.name, started.detail);
                }
                Entry::StepFinished(finished) => match finished.end() {
                    StepEnd::Retrying => self.step(&finished.origin).failures += 1,
                    end => self.step(&finished.origin).result = Some((end, finished.value)),
                },
                Entry::Retracted(attempt) => self.step(&attempt).standing = None,
                Entry::Deltas(deltas) => {
                    self.output(deltas.origin().clone(), Sent::Deltas(deltas, 0))
                }
                entry => {
                    if let Some(origin) = origin_of_output(&entry) {
                        self.output(origin.clone(), Sent::Other(entry));
                    }
                }
            }
        }
    }

    fn branch(&mut self, origin: &Origin) -> &mut BranchLog {
        self.branches.entry(origin.branch.clone()).or_default()
    }

    fn step(&mut self, origin: &Origin) -> &mut StepLog {
        self.branch(origin).steps.entry(origin.step).or_default()
    }

    fn output(&mut self, origin: Origin, sent: Sent) {
        match origin.attempt {
            0 => self.branch(&origin).trailing.push_back(sent),
            attempt => self.step(&origin).standing = Some(attempt),
        }
    }
}

fn origin_of_output(entry: &Entry) -> Option<&Origin> {
    match entry {
        Entry::Event(emitted) => Some(&emitted.origin),
        Entry::Note(note) => Some(&note.origin),
        Entry::Payload(chunk) => Some(&chunk.origin),
        _ => None,
    }
}
