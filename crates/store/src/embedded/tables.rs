//! Sorted tables, where checkpoints leave what the segments held.

use crate::StoreError;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub type Key = Vec<u8>;

#[derive(Clone, Copy, Debug)]
pub enum Table {
    Index,
    Logs,
}

pub trait Tables: Send + Sync {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError>;

    /// The first `limit` entries in `range`.
    fn scan(
        &self,
        table: Table,
        range: Range<Key>,
        limit: usize,
    ) -> Result<Vec<(Key, Bytes)>, StoreError>;

    /// Applies all of `changes` or none, durably. `None` removes a key. It may tell `pause` how far
    /// it has come, from 0 to 1.
    fn ingest(
        &self,
        table: Table,
        changes: BTreeMap<Key, Option<Bytes>>,
        pause: &dyn Fn(f64),
    ) -> Result<(), StoreError>;

    /// Rewrites the files without what has been removed.
    fn compact(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct MemoryTables(Arc<Mutex<[BTreeMap<Key, Bytes>; 2]>>);

impl Tables for MemoryTables {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.0.lock()[table as usize].get(key).cloned())
    }

    fn scan(
        &self,
        table: Table,
        range: Range<Key>,
        limit: usize,
    ) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let tables = self.0.lock();
        let entries = tables[table as usize].range(range).take(limit);
        Ok(entries.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn ingest(
        &self,
        table: Table,
        changes: BTreeMap<Key, Option<Bytes>>,
        _: &dyn Fn(f64),
    ) -> Result<(), StoreError> {
        let table = &mut self.0.lock()[table as usize];
        for (key, value) in changes {
            match value {
                Some(value) => table.insert(key, value),
                None => table.remove(&key),
            };
        }
        Ok(())
    }
}
