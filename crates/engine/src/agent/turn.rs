//! The trunk of a run: its input and its history.

use super::branch::Branch;
use crate::node::patiently;
use crate::run::Run;
use crate::{AgentError, Error, Input, PastEffect, PastTurn, SessionName, TurnId};
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::Arc;
use turnkeep_log::Entry;
use turnkeep_log::record::StepKind;

/// What an [`Agent`](crate::Agent) is handed: the user's input, the session's history, and the
/// trunk [`Branch`], whose steps and output methods it has too.
///
/// Everything here is the same each time the run is replayed, also in a later turn after a pause.
pub struct Turn {
    trunk: Branch,
}

impl Turn {
    pub(crate) fn new(run: Arc<Run>) -> Self {
        let path = run.given.trunk.clone();
        Self { trunk: Branch::new(run, path) }
    }

    fn run(&self) -> &Run {
        &self.trunk.out.run
    }

    /// The text that began this run.
    pub fn message(&self) -> &str {
        &self.input().message
    }

    /// All that began this run: the text, its attachments and its context token.
    pub fn input(&self) -> &Input {
        &self.run().given.input
    }

    /// The turn in which this run began.
    pub fn id(&self) -> TurnId {
        self.run().given.began
    }

    /// The session's name.
    pub fn session(&self) -> &SessionName {
        &self.run().writer.name
    }

    /// Whose session it is.
    pub fn requestor(&self) -> String {
        self.run().writer.session(|session| session.head.requestor.clone())
    }

    /// Takes what the user has written since the run began, in answer to a card or in place of one.
    ///
    /// Nothing is lost by not calling this: when the run ends, a new one starts with what is left.
    pub fn take_input(&mut self) -> Result<Option<Input>, AgentError> {
        let end =
            self.trunk.value(StepKind::Value, "take_input", |run| run.given.later_inputs.len())?;
        let start = std::mem::replace(&mut self.run().state.lock().taken, end);
        Ok(self
            .run()
            .given
            .later_inputs
            .get(start..end)
            .filter(|new| !new.is_empty())
            .map(Input::joined))
    }

    /// The turns before this run, oldest first. If the session was created with messages, a turn 0
    /// comes first and holds them.
    pub async fn history(&self) -> Result<Vec<PastTurn>, AgentError> {
        self.history_until(|_| false).await
    }

    /// The history from the latest turn that has a note under `key`, or all of it if none has. With
    /// a rolling summary in that note, a turn's cost does not grow with its session.
    pub async fn history_since_note(&self, key: &str) -> Result<Vec<PastTurn>, AgentError> {
        self.history_until(|turn| turn.has_note(key)).await
    }

    /// The effects of the turns that this one supersedes, as its message was edited or regenerated.
    /// Those turns are no longer in the history, but what they did is still done.
    pub fn superseded_effects(&self) -> &[PastEffect] {
        self.run().given.superseded.as_ref().map_or(&[], |superseded| &superseded.effects)
    }

    /// Reads backwards, in growing pages, to the latest turn that is `enough`.
    async fn history_until(
        &self,
        enough: impl Fn(&PastTurn) -> bool,
    ) -> Result<Vec<PastTurn>, AgentError> {
        let before = |first_turn: u32| first_turn.saturating_sub(1);
        let mut last = self
            .run()
            .given
            .superseded
            .as_ref()
            .map_or(self.id().number, |it| before(it.first_turn));
        let (mut turns, mut page) = (Vec::new(), 16u32);
        loop {
            let first = last.saturating_sub(page);
            turns.splice(..0, self.read(first..=last).await?);
            PastTurn::drop_superseded(&mut turns);
            let found = turns.iter().rposition(&enough);
            if found.is_some() || first == 0 {
                return Ok(turns.split_off(found.unwrap_or(0)));
            }
            (last, page) = (before(first), page.saturating_mul(2));
        }
    }

    async fn read(&self, turns: RangeInclusive<u32>) -> Result<Vec<PastTurn>, AgentError> {
        let (run, began) = (self.run(), self.id());
        let follows_another = !run.given.trunk.is_empty();
        // The run before this one, in the same turn, is history too, once it is in the store.
        if follows_another {
            let ticket = run.draft()?.send_now();
            run.writer.durable(ticket).await?;
        }
        let turns = *turns.start()..=(*turns.end()).min(began.number - u32::from(!follows_another));
        let logs = patiently(|| run.node.logs(began.session, turns.clone())).await;
        let logs = logs
            .map_err(Error::from)
            .map_err(|it| run.fail(AgentError::new(it.code, it.message)))?;
        let fold = |(id, mut records): (TurnId, Vec<turnkeep_log::Record>)| {
            if id != began {
                return PastTurn::fold(id, records);
            }
            let own = records.iter().position(|it| matches!(it.entry, Some(Entry::RunStarted(_))));
            records.truncate(own.unwrap_or(records.len()));
            let mut turn = PastTurn::fold(id, records);
            turn.input = Input::default();
            turn
        };
        Ok(logs.into_iter().map(fold).collect())
    }
}

impl Deref for Turn {
    type Target = Branch;

    fn deref(&self) -> &Branch {
        &self.trunk
    }
}

impl DerefMut for Turn {
    fn deref_mut(&mut self) -> &mut Branch {
        &mut self.trunk
    }
}
