//! Writes, and the rule that judges them.

use crate::{Driver, SessionRow};
use bytes::Bytes;
use std::sync::Arc;
use turnkeep_log::{Block, Epoch, NodeId, Position, SessionId};

/// A batch of writes that becomes durable together.
///
/// A node has one commit under way at a time, and numbers them upwards. The store remembers the
/// outcomes of each node's latest, so sending that again applies nothing and gets the same answer.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The sender.
    pub node: NodeId,
    /// Its number for this commit, from 1.
    pub number: u64,
    /// At most one for each session, and one that creates each name.
    pub writes: Vec<Write>,
}

/// An atomic change to one session. Refusing it does not fail its batch.
#[derive(Clone, Debug)]
pub struct Write {
    /// The session.
    pub session: SessionId,
    /// The epoch that the session must have.
    pub epoch: Epoch,
    /// What becomes of the session's record.
    pub change: Change,
    /// Records for its latest turn, which is the new one if `change` opens one.
    pub append: Option<Append>,
    /// Values to keep with the session, by key.
    pub rows: Vec<(String, Bytes)>,
}

/// What a write does to its session's record.
#[derive(Clone, Debug)]
pub enum Change {
    /// Nothing.
    Keep,
    /// Makes it, if its name is free.
    Create(Arc<SessionRow>),
    /// Replaces the revision before this one.
    Replace(Arc<SessionRow>),
    /// Removes this revision, with the session's logs and rows.
    Delete {
        /// The revision that the session must have.
        revision: u64,
    },
}

/// Records for the end of a log.
#[derive(Clone, Debug)]
pub struct Append {
    /// The position that the log must have reached. A stop passes `None`, for wherever it is, so
    /// that a busy driver cannot keep it out.
    pub at: Option<Position>,
    /// The records.
    pub block: Block,
}

/// The store's answer to one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is durable.
    Applied,
    /// The session has another epoch, or is gone.
    Fenced,
    /// The name is taken, or the record or the log has moved on. Read again.
    Conflict,
}

/// What a store must know of a session to judge a write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub epoch: Epoch,
    pub revision: u64,
    pub turn: u32,
    pub driver: Driver,
    /// The end of the latest turn's log. It means nothing once the session is idle.
    pub end: Position,
}

impl Standing {
    pub fn of(row: &SessionRow, end: Position) -> Self {
        Self { epoch: row.epoch, revision: row.revision, turn: row.turn, driver: row.driver, end }
    }
}

/// An accepted write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Accepted {
    /// Where its records go.
    pub start: Position,
    /// The session afterwards, unless it is deleted.
    pub after: Option<Standing>,
}

impl Write {
    /// The record that the session has afterwards, if this write sets one.
    pub fn row(&self) -> Option<&Arc<SessionRow>> {
        match &self.change {
            Change::Create(row) | Change::Replace(row) => Some(row),
            Change::Keep | Change::Delete { .. } => None,
        }
    }

    /// Judges the write against its session or, if it creates one, the holder of its name.
    pub(crate) fn judge(&self, before: Option<Standing>) -> Result<Accepted, Outcome> {
        let require = |holds: bool| if holds { Ok(()) } else { Err(Outcome::Conflict) };
        let of = Standing::of;
        let (mut after, takes_records) = match (&self.change, before) {
            (Change::Create(row), None) => (of(row, Position(0)), true),
            (Change::Create(_), Some(_)) => return Err(Outcome::Conflict),
            (_, None) => return Err(Outcome::Fenced),
            (_, Some(before)) if before.epoch != self.epoch => return Err(Outcome::Fenced),
            (Change::Keep, Some(before)) => (before, before.driver != Driver::Idle),
            (Change::Delete { revision }, Some(before)) => {
                require(*revision == before.revision)?;
                return Ok(Accepted { start: Position(0), after: None });
            }
            (Change::Replace(row), Some(before)) => {
                require(row.revision == before.revision + 1 && row.turn >= before.turn)?;
                match row.turn > before.turn {
                    true => (of(row, Position(0)), true),
                    false => (of(row, before.end), before.driver != Driver::Idle),
                }
            }
        };
        let start = after.end;
        if let Some(append) = &self.append {
            require(takes_records && append.at.is_none_or(|at| at == start))?;
            after.end = start.advance(append.block.entries);
        }
        Ok(Accepted { start, after: Some(after) })
    }
}
