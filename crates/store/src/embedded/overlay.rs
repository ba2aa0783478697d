//! Commits that are durable in a segment and have not reached the tables.

use super::tables::Key;
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use turnkeep_log::{Block, Chunk, Position, SessionId, TurnId};

#[derive(Default)]
pub struct Overlay {
    /// `None` hides a key.
    pub index: BTreeMap<Key, Option<Bytes>>,
    pub logs: BTreeMap<TurnId, Blocks>,
    /// Sessions whose logs and rows are yet to be removed from the tables.
    pub deleted: BTreeSet<SessionId>,
}

/// One turn's blocks, joined.
pub struct Blocks {
    pub start: Position,
    pub end: Position,
    pub bytes: Vec<u8>,
}

impl Overlay {
    pub fn append(&mut self, turn: TurnId, start: Position, entries: u64, block: &[u8]) {
        let blocks =
            self.logs.entry(turn).or_insert(Blocks { start, end: start, bytes: Vec::new() });
        blocks.end = start.advance(entries);
        blocks.bytes.extend_from_slice(block);
    }
}

impl Blocks {
    pub fn to_chunk(&self) -> Chunk {
        let bytes = Bytes::copy_from_slice(&self.bytes);
        Chunk { start: self.start, block: Block { entries: self.end.0 - self.start.0, bytes } }
    }
}
