//! Reads, which merge the overlays with the tables.
//!
//! Each looks at the overlays first. A checkpoint that ends in between has put their contents in
//! the tables, so nothing can be missed.

use super::checkpoint::unpack_chunk;
use super::format;
use super::ledger::{Ledger, State};
use super::overlay::Overlay;
use super::tables::{Key, Table};
use crate::commit::Standing;
use crate::{Driver, LogRange, SessionRow, StoreError, Tag};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use turnkeep_log::{Chunk, Position, SessionId, TurnId, TurnLog};

/// A bound on a read: the chunks in the tables, and the bytes there and in the overlays, as stored.
#[derive(Clone, Copy)]
pub struct Extent {
    pub chunks: usize,
    bytes: usize,
}

impl Extent {
    pub const ANY: Self = Self { chunks: usize::MAX, bytes: usize::MAX };
    /// This takes well under a millisecond, and mostly less than handing it to another thread.
    pub const SHORT: Self = Self { chunks: 2, bytes: 256 << 10 };
}

impl State {
    /// Oldest first.
    fn overlays(&self) -> impl DoubleEndedIterator<Item = &Overlay> {
        self.frozen.as_deref().into_iter().chain([&self.active])
    }

    fn is_deleted(&self, id: SessionId) -> bool {
        self.overlays().any(|overlay| overlay.deleted.contains(&id))
    }
}

impl Ledger {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let recent = self.state.read().overlays().rev().find_map(|o| o.index.get(key).cloned());
        recent.map_or_else(|| self.tables.get(Table::Index, key), Ok)
    }

    /// The first `limit` entries of the index in `range`.
    fn scan(&self, mut range: Range<Key>, limit: usize) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let mut found = Vec::new();
        while found.len() < limit && range.start < range.end {
            // Take a page from each source. The merge is whole up to where the first one ends.
            let page = (limit - found.len()).clamp(64, 4096);
            let (mut merged, mut end) = (BTreeMap::new(), range.end.clone());
            let mut sources: Vec<Vec<_>> = Vec::new();
            for overlay in self.state.read().overlays().rev() {
                let entries = overlay.index.range(range.clone()).take(page);
                sources.push(entries.map(|(key, value)| (key.clone(), value.clone())).collect());
            }
            let stored = self.tables.scan(Table::Index, range.clone(), page)?;
            sources.push(stored.into_iter().map(|(key, value)| (key, Some(value))).collect());
            for source in sources.into_iter().rev() {
                if let Some((last, _)) = source.get(page - 1) {
                    end = end.min([last, &[0][..]].concat());
                }
                merged.extend(source);
            }
            merged.split_off(&end);
            found.extend(merged.into_iter().filter_map(|(key, value)| Some((key, value?))));
            range.start = end;
        }
        found.truncate(limit);
        Ok(found)
    }

    pub fn id_named(&self, name: &str) -> Result<Option<SessionId>, StoreError> {
        self.get(&format::name_key(name))?.map(|id| format::trailing_id(&id)).transpose()
    }

    pub fn session(&self, id: SessionId) -> Result<Option<SessionRow>, StoreError> {
        self.get(&format::session_key(id))?
            .map(|value| format::decode_session(id, value))
            .transpose()
    }

    pub fn session_named(&self, name: &str) -> Result<Option<SessionRow>, StoreError> {
        self.id_named(name)?.map_or(Ok(None), |id| self.session(id))
    }

    pub fn standing(&self, id: SessionId) -> Result<Option<Standing>, StoreError> {
        if let Some(live) = self.state.read().live.get(&id) {
            return Ok(Some(*live));
        }
        self.get(&format::session_key(id))?.map(format::decode_standing).transpose()
    }

    pub fn row(&self, id: SessionId, key: &str) -> Result<Option<Bytes>, StoreError> {
        if self.state.read().is_deleted(id) {
            return Ok(None);
        }
        self.get(&format::row_key(id, key))
    }

    pub fn rows(&self, id: SessionId) -> Result<Vec<(String, Bytes)>, StoreError> {
        if self.state.read().is_deleted(id) {
            return Ok(Vec::new());
        }
        let prefix = format::row_key(id, "");
        let rows = self.scan(prefix.clone()..format::after_prefix(&prefix), usize::MAX)?;
        let name = |key: Key| String::from_utf8_lossy(&key[prefix.len()..]).into_owned();
        Ok(rows.into_iter().map(|(key, value)| (name(key), value)).collect())
    }

    pub fn list(
        &self,
        tag: Option<Tag>,
        mut before: Option<SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionRow>, StoreError> {
        let prefix = format::listing_prefix(tag);
        let mut rows = Vec::new();
        // A session may be deleted between the scan and its read, and a short page means the end.
        while rows.len() < limit {
            let after = |id| [&format::listing_key(tag, id)[..], &[0]].concat();
            let start = before.map_or_else(|| prefix.clone(), after);
            let entries = self.scan(start..format::after_prefix(&prefix), limit - rows.len())?;
            if entries.is_empty() {
                break;
            }
            for (key, value) in entries {
                let id = SessionId(!format::trailing_id(&key)?.0);
                before = Some(id);
                match tag {
                    Some(_) => rows.extend(self.session(id)?),
                    None => rows.push(format::decode_session(id, value)?),
                }
            }
        }
        Ok(rows)
    }

    pub fn stranded(&self) -> Result<Vec<SessionRow>, StoreError> {
        let ids: BTreeSet<SessionId> = {
            let (state, now) = (self.state.read(), self.clock.now());
            let driven = |live: &Standing| matches!(live.driver, Driver::Node(node) if state.leases.is_held(node, now));
            state.live.iter().filter(|(_, live)| !driven(live)).map(|(id, _)| *id).collect()
        };
        ids.into_iter().filter_map(|id| self.session(id).transpose()).collect()
    }

    /// `None` if it is more than `most` allows.
    pub fn read(
        &self,
        range: &LogRange,
        mut most: Extent,
    ) -> Result<Option<Vec<TurnLog>>, StoreError> {
        let turn = |number: &u32| TurnId { session: range.session, number: *number };
        let (first, last) = (turn(range.turns.start()), turn(range.turns.end()));
        let mut recent = Vec::new();
        {
            let state = self.state.read();
            if state.is_deleted(range.session) || first > last {
                return Ok(Some(Vec::new()));
            }
            for overlay in state.overlays() {
                for (id, blocks) in overlay.logs.range(first..=last) {
                    if *id != first || blocks.end > range.from {
                        let Some(left) = most.bytes.checked_sub(blocks.bytes) else {
                            return Ok(None);
                        };
                        most.bytes = left;
                        recent.push((id.number, overlay.chunk(blocks)));
                    }
                }
            }
        }
        let keys = format::chunk_key(first, range.from.advance(1))
            ..format::chunk_key(last, Position(u64::MAX));
        let stored = self.tables.scan(Table::Logs, keys, most.chunks.saturating_add(1))?;
        if stored.len() > most.chunks
            || stored.iter().map(|it| it.1.len()).sum::<usize>() > most.bytes
        {
            return Ok(None);
        }
        let mut turns: BTreeMap<u32, Vec<Chunk>> = BTreeMap::new();
        let stored = stored.iter().map(|(key, value)| unpack_chunk(key, value));
        for chunk in stored.chain(recent.into_iter().map(Ok)) {
            let (number, chunk) = chunk?;
            turns.entry(number).or_default().push(chunk);
        }
        let log = |(turn, mut chunks): (u32, Vec<Chunk>)| {
            chunks.sort_by_key(|chunk| chunk.start);
            TurnLog { turn, chunks }
        };
        Ok(Some(turns.into_iter().map(log).collect()))
    }
}
