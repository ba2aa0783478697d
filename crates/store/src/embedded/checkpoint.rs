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
use turnkeep_log::{Block, Chunk, Entry, Position, Record, TurnId, TurnLog, unpack};

/// Joining a longer turn would rewrite much, and gain little.
const LONGEST_JOINED: Position = Position(4096);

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
        self.run_paced(|_| {})
    }

    /// Between small pieces of work it tells `pause` how far it has come, from 0 to 1.
    pub fn run_paced(&self, pause: impl Fn(f64)) -> Result<(), StoreError> {
        let tables = &self.ledger.tables;
        let pause = &pause;
        let stage = |from: f64, to: f64| move |done: f64| pause(from + done * (to - from));
        let mut logs = self.packed_logs(stage(0.0, 0.6))?;
        let mut index = self.overlay.index.clone();
        for id in &self.overlay.deleted {
            self.purge(Table::Logs, id.0.to_be_bytes().into(), &mut logs)?;
            self.purge(Table::Index, format::row_key(*id, ""), &mut index)?;
        }
        index.insert(format::META.into(), Some(self.meta.encode_to_vec().into()));
        // The watermark goes last. After a crash in between, replay repeats chunks that the tables
        // have, and readers skip the overlap.
        tables.ingest(Table::Logs, logs, &stage(0.6, 0.7))?;
        tables.ingest(Table::Index, index, &stage(0.7, 0.8))?;
        {
            let mut state = self.ledger.state.write();
            (state.frozen, state.meta) = (None, Some(self.meta.clone()));
        }
        self.segments.free_before(self.meta.first_segment).map_err(unavailable)?;
        self.segments
            .prepare_paced(self.meta.first_segment + 1, stage(0.8, 1.0))
            .map_err(unavailable)
    }

    fn packed_logs(&self, pause: impl Fn(f64)) -> Result<BTreeMap<Key, Option<Bytes>>, StoreError> {
        let mut logs = BTreeMap::new();
        for (done, (turn, blocks)) in self.overlay.logs.iter().enumerate() {
            pause(done as f64 / self.overlay.logs.len() as f64);
            if self.overlay.deleted.contains(&turn.session) {
                continue;
            }
            let chunk = self.overlay.chunk(blocks);
            let whole = match self.join_with_earlier(*turn, &chunk, &mut logs) {
                // Earlier damage is for readers to report. It must not stop every later checkpoint.
                Err(StoreError::Damaged(_)) => None,
                whole => whole?,
            };
            let (start, block) = whole.map_or((chunk.start.0, chunk.block), |whole| (0, whole));
            let mut value = Vec::new();
            encode_varint(start, &mut value);
            value.extend(packed::pack(&block.bytes)?);
            logs.insert(format::chunk_key(*turn, blocks.end), Some(value.into()));
        }
        Ok(logs)
    }

    /// A slow turn leaves a small chunk at each checkpoint, and small chunks compress badly. So at
    /// its end this returns its whole log, and adds their removal to `changes`. Whether it does
    /// depends only on the log, so a repeated checkpoint never replaces the whole with a part.
    fn join_with_earlier(
        &self,
        turn: TurnId,
        last: &Chunk,
        changes: &mut BTreeMap<Key, Option<Bytes>>,
    ) -> Result<Option<Block>, StoreError> {
        let is_seal = |record: &Record| matches!(record.entry, Some(Entry::Sealed(_)));
        if last.start.0 == 0
            || last.end() > LONGEST_JOINED
            || !unpack(&last.block.bytes)?.last().is_some_and(is_seal)
        {
            return Ok(None);
        }
        let keys =
            format::chunk_key(turn, Position(0))..format::chunk_key(turn, last.end().advance(1));
        let stored = self.ledger.tables.scan(Table::Logs, keys, usize::MAX)?;
        let read = stored.iter().map(|(key, value)| unpack_chunk(key, value).map(|it| it.1));
        let mut chunks = read.collect::<Result<Vec<_>, _>>()?;
        chunks.push(last.clone());
        chunks.sort_by_key(|chunk| chunk.start);
        let records = TurnLog { turn: turn.number, chunks }.records(Position(0))?;
        changes.extend(stored.into_iter().map(|(key, _)| (key, None)));
        Ok(Some(Block::of(&records)))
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
