//! Putting whole sessions into a store.

use super::WholeSession;
use crate::{Append, Change, Commit, Driver, Outcome, SessionRow, Store, StoreError, Write};
use bytes::Bytes;
use std::collections::VecDeque;
use std::time::Duration;
use turnkeep_log::{NodeId, Position};

const SESSIONS_PER_BATCH: usize = 512;
const BYTES_PER_BATCH: usize = 16 << 20;

/// Adds sessions to a store, under the ids that they had.
///
/// A write holds one turn, so a session takes several. Until the last, its record is blank and in no
/// listing. An import that was cut short can simply be run again.
pub struct Importer<'a> {
    store: &'a dyn Store,
    node: NodeId,
    commits: u64,
    /// The writes that each waiting session still needs.
    batch: Vec<(String, VecDeque<Write>)>,
    bytes: usize,
    done: Imported,
}

/// What an import did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Imported {
    /// How many sessions it added.
    pub added: u64,
    /// How many were there already, and were left as they are.
    pub present: u64,
    /// The sessions that it left out, as others have their names.
    pub clashes: Vec<String>,
}

impl<'a> Importer<'a> {
    /// `node` is a random id to write under.
    pub async fn new(store: &'a dyn Store, node: NodeId) -> Result<Self, StoreError> {
        // With a lease that is over at once, it can commit and is never taken for a server.
        store.join(node, Duration::ZERO).await?;
        Ok(Self { store, node, commits: 0, batch: Vec::new(), bytes: 0, done: Imported::default() })
    }

    /// Adds a session, now or with a later batch.
    pub async fn add(&mut self, session: WholeSession) -> Result<(), StoreError> {
        let name = session.row.name.clone();
        if self.batch.iter().any(|(waiting, _)| *waiting == name) {
            self.flush().await?;
        }
        let mut writes = VecDeque::new();
        match self.store.session(&name).await? {
            Some(other) if other.id != session.row.id => self.done.clashes.push(name.clone()),
            Some(same) if !same.body.is_empty() => self.done.present += 1,
            unfinished => {
                writes.extend(
                    unfinished.map(|row| write(&row, Change::Delete { revision: row.revision })),
                );
                self.bytes += session.bytes();
                writes.extend(writes_of(session));
                self.batch.push((name, writes));
            }
        }
        if self.batch.len() >= SESSIONS_PER_BATCH || self.bytes >= BYTES_PER_BATCH {
            self.flush().await?;
        }
        Ok(())
    }

    /// Writes what is left.
    pub async fn finish(mut self) -> Result<Imported, StoreError> {
        self.flush().await.map(|()| self.done)
    }

    async fn flush(&mut self) -> Result<(), StoreError> {
        while !self.batch.is_empty() {
            self.commits += 1;
            let writes =
                self.batch.iter_mut().filter_map(|(_, writes)| writes.pop_front()).collect();
            let commit = Commit { node: self.node, number: self.commits, writes };
            let mut outcomes = self.store.commit(commit.into()).await?.into_iter();
            self.batch.retain(|(name, writes)| {
                let applied = outcomes.next() == Some(Outcome::Applied);
                self.done.clashes.extend((!applied).then(|| name.clone()));
                self.done.added += u64::from(applied && writes.is_empty());
                applied && !writes.is_empty()
            });
        }
        self.bytes = 0;
        Ok(())
    }
}

fn write(row: &SessionRow, change: Change) -> Write {
    Write { session: row.id, epoch: row.epoch, change, append: None, rows: Vec::new() }
}

fn writes_of(WholeSession { row, mut rows, turns }: WholeSession) -> Vec<Write> {
    let mut appends = Vec::from_iter(
        turns
            .into_iter()
            .map(|(turn, block)| (turn, Some(Append { at: Some(Position(0)), block }))),
    );
    if appends.is_empty() {
        appends.push((row.turn, None));
    }
    let last = appends.len() as u64;
    let numbered = appends.into_iter().zip(1..).map(|((turn, append), revision)| {
        let (next, rows) = match revision == last {
            true => (SessionRow { revision, ..row.clone() }, std::mem::take(&mut rows)),
            false => {
                let (driver, tags, body) = (Driver::Idle, Vec::new(), Bytes::new());
                (SessionRow { revision, turn, driver, tags, body, ..row.clone() }, Vec::new())
            }
        };
        let change =
            if revision == 1 { Change::Create(next.into()) } else { Change::Replace(next.into()) };
        Write { append, rows, ..write(&row, change) }
    });
    numbered.collect()
}
