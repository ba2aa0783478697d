//! Output, and what keeps it from being sent twice.

use crate::commit::{Draft, Ticket, Writer};
use crate::run::{Run, Sent};
use crate::{AgentError, Payload};
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::VecDeque;
use std::mem::discriminant;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};
use turnkeep_log::record::{Note, Usage};
use turnkeep_log::{Channel, Entry, Origin};

/// Tokio has a task yield after 128 units of work. An emit is far cheaper than a socket write, and
/// if it were a unit, one task that emits for many turns would fall behind their deliveries.
const EMITS_IN_A_UNIT: u8 = 8;

/// Writes a turn's output.
///
/// A [step](crate::Branch::step) is handed one for each attempt, which refuses writes once the
/// attempt is over. [`Turn`](crate::Turn) and [`Branch`](crate::Branch) have the same methods, for
/// output outside steps; that must be the same each time the run is replayed.
///
/// A write goes to memory and returns. It waits only when the turn is far ahead of the disk.
pub struct Out {
    pub(super) run: Arc<Run>,
    /// The run's writer, so that an emit need not go by way of the run.
    writer: Arc<Writer>,
    /// Counted from a random number, so that turns do not all come to a whole unit together.
    emits: AtomicU8,
    pub(super) origin: Origin,
    pub(super) place: Place,
    pub(super) artifacts: AtomicU32,
    /// The usage that has gone into the metrics, in and out.
    pub(super) counted_tokens: [AtomicU64; 2],
}

pub(super) enum Place {
    Attempt(Arc<Attempt>),
    /// Outside steps, at the end of the log.
    Live,
    /// Outside steps, before a step that the log holds, so all of it has been sent.
    Replayed,
    /// Outside steps, after the last step that the log holds. This much has been sent.
    CatchingUp(Mutex<VecDeque<Sent>>),
}

/// One attempt at a step. Its fields change only while the log is locked.
#[derive(Default)]
pub(super) struct Attempt {
    pub over: AtomicBool,
    /// The attempt whose output stands, this one or an earlier one. Zero for none.
    pub standing: AtomicU32,
}

impl Attempt {
    /// Makes this attempt's output the one that stands, retracting any other's in the same write.
    #[inline]
    pub fn take_the_floor(&self, origin: &Origin, draft: &mut Draft<'_>) {
        let standing = self.standing.load(Relaxed);
        if standing != origin.attempt {
            if standing != 0 {
                draft.record(Entry::Retracted(Origin { attempt: standing, ..origin.clone() }));
            }
            self.standing.store(origin.attempt, Relaxed);
        }
    }
}

impl Out {
    pub(super) fn new(run: Arc<Run>, origin: Origin, place: Place) -> Self {
        Self {
            writer: run.writer.clone(),
            emits: AtomicU8::new(run.writer.turn.session.0 as u8),
            run,
            origin,
            place,
            artifacts: AtomicU32::new(0),
            counted_tokens: Default::default(),
        }
    }

    /// Adds to the answer.
    pub async fn text(&self, text: impl AsRef<str>) -> Result<(), AgentError> {
        self.pace(self.write_delta(Channel::Text, text.as_ref())?).await
    }

    /// Adds to the reasoning.
    pub async fn thought(&self, text: impl AsRef<str>) -> Result<(), AgentError> {
        self.pace(self.write_delta(Channel::Thought, text.as_ref())?).await
    }

    /// Keeps a value that later turns read with [`PastTurn::notes`](crate::PastTurn::notes), and
    /// that no client sees.
    pub async fn note(
        &self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), AgentError> {
        let value = rmp_serde::to_vec_named(value).map_err(AgentError::misuse)?.into();
        let note = Note { origin: self.origin.clone(), key: key.to_owned(), value };
        self.write(Entry::Note(note), |_| {}).await
    }

    /// Records what this attempt cost, in place of any earlier figure. It stays on record if the
    /// attempt is retracted. Call it with `None`s first, so that a cost that is never learned shows.
    pub fn usage(
        &self,
        input_tokens: Option<u64>,
        output_tokens: Option<u64>,
    ) -> Result<(), AgentError> {
        if !self.is_replayed() {
            let counts = [("input", input_tokens), ("output", output_tokens)];
            for ((direction, tokens), counted) in counts.into_iter().zip(&self.counted_tokens) {
                let tokens = tokens.unwrap_or(0);
                let more = tokens.saturating_sub(counted.fetch_max(tokens, Relaxed));
                metrics::counter!("turnkeep_model_tokens_total", "direction" => direction)
                    .increment(more);
            }
            let mut draft = self.run.draft()?;
            draft.record(Entry::Usage(Usage {
                origin: self.origin.clone(),
                input_tokens,
                output_tokens,
            }));
            draft.send();
        }
        Ok(())
    }

    pub(super) fn is_replayed(&self) -> bool {
        matches!(self.place, Place::Replayed)
    }

    #[inline]
    pub(super) fn write_delta(
        &self,
        channel: Channel<'_>,
        text: &str,
    ) -> Result<Option<Ticket>, AgentError> {
        let new = match &self.place {
            Place::Replayed => "",
            Place::CatchingUp(sent) => {
                skip_text(&mut sent.lock(), channel, text).ok_or_else(|| self.diverged())?
            }
            Place::Attempt(_) | Place::Live => text,
        };
        if new.is_empty() {
            return Ok(None);
        }
        let mut draft = self.draft(new.len())?;
        draft.delta(channel, &self.origin, new);
        Ok(draft.send())
    }

    /// Writes `entry`, and whatever `with` adds in the same write, unless it has been sent before.
    pub(super) async fn write(
        &self,
        entry: Entry,
        with: impl FnOnce(&mut Draft<'_>),
    ) -> Result<(), AgentError> {
        let sent = match &self.place {
            Place::Replayed => return Ok(()),
            Place::CatchingUp(sent) => sent.lock().pop_front(),
            Place::Attempt(_) | Place::Live => None,
        };
        match sent {
            Some(Sent::Other(sent)) if is_same_output(&sent, &entry) => return Ok(()),
            Some(_) => return Err(self.diverged()),
            None => {}
        }
        let ticket = {
            let mut draft = self.draft(entry.encoded_len())?;
            draft.record(entry);
            with(&mut draft);
            draft.send()
        };
        self.pace(ticket).await
    }

    #[inline]
    fn draft(&self, bytes: usize) -> Result<Draft<'_>, AgentError> {
        let attempt = if let Place::Attempt(attempt) = &self.place { Some(attempt) } else { None };
        let is_over = || attempt.is_some_and(|it| it.over.load(Relaxed));
        // The first look has the processor fetch the attempt while it waits for the writer.
        let was_over = is_over();
        let mut draft = self.run.admit(self.writer.draft()?, bytes)?;
        if was_over || is_over() {
            return Err(AgentError::misuse("it wrote to the `Out` of an attempt that is over"));
        }
        attempt.inspect(|attempt| attempt.take_the_floor(&self.origin, &mut draft));
        Ok(draft)
    }

    /// Holds a turn that is over its budget, and lets other tasks run beside one that floods.
    pub(super) async fn pace(&self, ticket: Option<Ticket>) -> Result<(), AgentError> {
        let emits = self.emits.load(Relaxed).wrapping_add(1);
        self.emits.store(emits, Relaxed);
        match ticket {
            Some(ticket) => self.writer.durable(ticket).await?,
            None if emits.is_multiple_of(EMITS_IN_A_UNIT) => {
                tokio::task::coop::consume_budget().await
            }
            None => {}
        }
        Ok(())
    }

    fn diverged(&self) -> AgentError {
        let Origin { branch, step, .. } = &self.origin;
        self.run.fail(AgentError::mismatch(
            branch,
            *step,
            "output from outside any step",
            "emits other output",
        ))
    }
}

/// The part of `text` that has not been sent, or `None` if something else was sent in its place.
fn skip_text<'a>(
    sent: &mut VecDeque<Sent>,
    channel: Channel<'_>,
    mut text: &'a str,
) -> Option<&'a str> {
    while let Some(first) = sent.front_mut().filter(|_| !text.is_empty()) {
        let Sent::Deltas(deltas, skipped) = first else { return None };
        let rest = deltas.text.get(*skipped..).filter(|_| deltas.channel() == channel)?;
        let shared = rest.len().min(text.len());
        text = text.strip_prefix(rest.get(..shared)?)?;
        *skipped += shared;
        if *skipped == deltas.text.len() {
            sent.pop_front();
        }
    }
    Some(text)
}

/// Progress, notes and the fate of an upload may differ between two calls without harm.
fn is_same_output(sent: &Entry, again: &Entry) -> bool {
    match (sent, again) {
        (Entry::Note(sent), Entry::Note(again)) => sent.key == again.key,
        (Entry::Event(sent), Entry::Event(again)) => {
            match (&sent.event.event, &again.event.event) {
                (Some(kind @ (Payload::Status(_) | Payload::ArtifactChunk(_))), Some(other)) => {
                    discriminant(kind) == discriminant(other)
                }
                _ => sent == again,
            }
        }
        _ => sent == again,
    }
}
