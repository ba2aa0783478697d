//! Moving an overlay into the tables, so that its segments can go.

use super::format::{self, Meta};
use super::ledger::Ledger;
use super::overlay::Overlay;
use super::tables::{Key, Table};
use crate::{StoreError, packed};
use bytes::Bytes;
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use turnkeep_log::segment::Segments;
use turnkeep_log::{Block, Chunk, Position};

/// The work that follows the end of a segment. It can be run again after a failure or a crash.
pub struct Checkpoint {
    ledger: Arc<Ledger>,
    segments: Segments,
    overlay: Arc<Overlay>,
    meta: Meta,
}

fn unavailable(error: io::Error) -> StoreError {
    StoreError::Unavailable(format!("a checkpoint failed: {error}"))
}

impl Checkpoint {
    /// Freezes all that came before `first_segment`. The checkpoint before must have finished.
    pub fn begin(ledger: Arc<Ledger>, segments: Segments, first_segment: u64) -> Self {
        let mut state = ledger.state.write();
        let mut overlay = std::mem::take(&mut state.active);
        // Appends move a live turn's end without touching the index.
        for turn in overlay.logs.keys() {
            if let Some(live) = state.live.get(&turn.session) {
                let standing = Some(format::encode_standing(live));
                overlay.index.insert(format::live_key(turn.session), standing);
            }
        }
        let holds_deleted = !overlay.deleted.is_empty()
            || state.meta.as_ref().is_some_and(|meta| meta.holds_deleted);
        let meta = Meta { first_segment, leases: state.leases.all_stored(), holds_deleted };
        let overlay = Arc::new(overlay);
        state.frozen = Some(overlay.clone());
        drop(state);
        Self { ledger, segments, overlay, meta }
    }

    pub fn run(&self) -> Result<(), StoreError> {
        let tables = &self.ledger.tables;
        let (mut logs, mut index) = (self.packed_logs()?, self.overlay.index.clone());
        for id in &self.overlay.deleted {
            self.purge(Table::Logs, id.0.to_be_bytes().into(), &mut logs)?;
            self.purge(Table::Index, format::row_key(*id, ""), &mut index)?;
        }
        index.insert(format::META.into(), Some(self.meta.encode_to_vec().into()));
        // The watermark goes last. After a crash in between, replay repeats chunks that the tables
        // have, and readers skip the overlap.
        tables.ingest(Table::Logs, logs)?;
        tables.ingest(Table::Index, index)?;
        {
            let mut state = self.ledger.state.write();
            (state.frozen, state.meta) = (None, Some(self.meta.clone()));
        }
        self.segments.free_before(self.meta.first_segment).map_err(unavailable)?;
        self.segments.prepare(self.meta.first_segment + 1).map_err(unavailable)
    }

    fn packed_logs(&self) -> Result<BTreeMap<Key, Option<Bytes>>, StoreError> {
        let mut logs = BTreeMap::new();
        for (turn, blocks) in &self.overlay.logs {
            if !self.overlay.deleted.contains(&turn.session) {
                let mut value = Vec::new();
                encode_varint(blocks.start.0, &mut value);
                value.extend(packed::pack(&blocks.bytes)?);
                logs.insert(format::chunk_key(*turn, blocks.end), Some(value.into()));
            }
        }
        Ok(logs)
    }

    /// Adds to `changes` the removal of every key with this prefix.
    fn purge(
        &self,
        table: Table,
        prefix: Key,
        changes: &mut BTreeMap<Key, Option<Bytes>>,
    ) -> Result<(), StoreError> {
        let mut range = prefix.clone()..format::after_prefix(&prefix);
        changes.range_mut(range.clone()).for_each(|(_, value)| *value = None);
        loop {
            let page = self.ledger.tables.scan(table, range.clone(), 64)?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            range.start = [last, &[0][..]].concat();
            changes.extend(page.into_iter().map(|(key, _)| (key, None)));
        }
    }
}

/// Reads an entry of the logs table: its turn's number, and its chunk.
pub fn unpack_chunk(key: &[u8], mut value: &[u8]) -> Result<(u32, Chunk), StoreError> {
    let (turn, end) = format::parse_chunk_key(key)?;
    let start = Position(decode_varint(&mut value)?);
    let block = Block { entries: end.0.saturating_sub(start.0), bytes: packed::unpack(value)? };
    Ok((turn, Chunk { start, block }))
}
