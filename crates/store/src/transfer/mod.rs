//! Moving whole sessions: out of a store, into one, and through an export file.

mod file;
mod import;

pub use file::{ExportReader, ExportWriter};
pub use import::{Imported, Importer};

use crate::{LogRange, SessionRow, Store, StoreError};
use bytes::Bytes;
use turnkeep_log::{Block, Position, SessionId};

const PAGE: usize = 256;

/// A session with all that it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WholeSession {
    /// Its record.
    pub row: SessionRow,
    /// Its values, by key.
    pub rows: Vec<(String, Bytes)>,
    /// Each turn's number and its whole log.
    pub turns: Vec<(u32, Block)>,
}

impl WholeSession {
    /// Reads a session, and checks that each of its turns is there and decodes.
    pub async fn read(store: &dyn Store, row: SessionRow) -> Result<Self, StoreError> {
        let logs = store.read(&[LogRange::turns(row.id, 0..=row.turn)]).await?;
        let whole =
            |log: turnkeep_log::TurnLog| Ok((log.turn, Block::of(&log.records(Position(0))?)));
        let turns = logs.into_iter().flatten().map(whole).collect::<Result<_, StoreError>>()?;
        let session = Self { rows: store.rows(row.id).await?, row, turns };
        session.check().map(|()| session)
    }

    fn check(&self) -> Result<(), StoreError> {
        let numbers = self.turns.iter().map(|(number, _)| *number);
        let first = u32::from(self.turns.first().is_none_or(|(number, _)| *number > 0));
        match numbers.eq(first..=self.row.turn) {
            true => Ok(()),
            false => Err(StoreError::Damaged("the log of a turn is missing".into())),
        }
    }

    fn bytes(&self) -> usize {
        self.turns.iter().map(|(_, block)| block.bytes.len()).sum()
    }
}

/// Goes through all of a store's sessions, newest first.
#[derive(Default)]
pub struct Scan {
    page: Vec<SessionRow>,
    last: Option<SessionId>,
}

impl Scan {
    /// The next session's record.
    pub async fn next(&mut self, store: &dyn Store) -> Result<Option<SessionRow>, StoreError> {
        if self.page.is_empty() {
            self.page = store.list(None, self.last, PAGE).await?;
            self.last = self.page.last().map(|row| row.id).or(self.last);
            self.page.reverse();
        }
        Ok(self.page.pop())
    }
}
