//! Tables in `fjall`.
//!
//! Checkpoints are ingested as finished, synced files. That passes by fjall's journal, which would
//! write everything a second time and which drops what follows damage without a word.

use super::tables::{Key, Table, Tables};
use crate::StoreError;
use bytes::Bytes;
use fjall::config::{
    BlockSizePolicy, CompressionPolicy, FilterPolicy, HashRatioPolicy, RestartIntervalPolicy,
};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_128;

const MAX_UNMERGED_FILES: usize = 200;

pub struct FjallTables {
    keyspaces: [Keyspace; 2],
    /// Holds nothing of use. Writing to it is the one way to make fjall let go of old files.
    broom: Keyspace,
    _database: Database,
}

impl FjallTables {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        check_manifests(folder)?;
        let database = Database::builder(folder).worker_threads(1).open()?;
        let index = database.keyspace("index", || {
            KeyspaceCreateOptions::default()
                .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
                .data_block_hash_ratio_policy(HashRatioPolicy::all(1.0))
                .data_block_restart_interval_policy(RestartIntervalPolicy::all(4))
        })?;
        // Chunks are compressed already, and are only ever read by range.
        let logs = database.keyspace("logs", || {
            KeyspaceCreateOptions::default()
                .data_block_compression_policy(CompressionPolicy::disabled())
                .data_block_size_policy(BlockSizePolicy::all(16 << 10))
                .data_block_restart_interval_policy(RestartIntervalPolicy::all(1))
                .filter_policy(FilterPolicy::disabled())
        })?;
        let broom = database.keyspace("broom", KeyspaceCreateOptions::default)?;
        Ok(Self { keyspaces: [index, logs], broom, _database: database })
    }

    /// fjall keeps whatever a snapshot from just now could read, until its memtables next rotate.
    fn let_go_of_the_past(&self) -> Result<(), fjall::Error> {
        (0..2).try_for_each(|_| self.broom.insert("sweep", ""))?;
        self.broom.rotate_memtable().map(drop)
    }
}

/// fjall writes a checksum of each keyspace's list of files, and does not check it. Given a damaged
/// list it hides data, and removes the files that the list no longer names.
fn check_manifests(folder: &Path) -> Result<(), StoreError> {
    let Ok(keyspaces) = folder.join("keyspaces").read_dir() else { return Ok(()) };
    for keyspace in keyspaces.flatten().map(|entry| entry.path()) {
        let holds = || {
            let current = std::fs::read(keyspace.join("current")).ok()?;
            let (number, checksum) = current.split_first_chunk()?;
            let manifest =
                std::fs::read(keyspace.join(format!("v{}", u64::from_le_bytes(*number)))).ok()?;
            checksum.starts_with(&xxh3_128(&manifest).to_le_bytes()).then_some(())
        };
        holds().ok_or_else(|| {
            StoreError::Damaged(format!("the list of files in {} is not sound", keyspace.display()))
        })?;
    }
    Ok(())
}

impl From<fjall::Error> for StoreError {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(cause) | fjall::Error::Storage(fjall::LsmError::Io(cause))
                if !matches!(
                    cause.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::InvalidData | ErrorKind::NotFound
                ) =>
            {
                Self::Unavailable(format!("the tables cannot be used: {cause}"))
            }
            error => Self::Damaged(format!("the tables cannot be read: {error:?}")),
        }
    }
}

/// Each value ends with this, so that damage shows even if it slips past fjall's own checks.
fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

fn checked(key: &[u8], stored: fjall::Slice) -> Result<Bytes, StoreError> {
    match stored.split_last_chunk() {
        Some((value, sum)) if *sum == checksum(key, value) => {
            let length = value.len();
            Ok(Bytes::from_owner(stored).slice(..length))
        }
        _ => Err(StoreError::Damaged("a value in the tables fails its checksum".into())),
    }
}

impl Tables for FjallTables {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.keyspaces[table as usize].get(key)?.map(|value| checked(key, value)).transpose()
    }

    fn scan(
        &self,
        table: Table,
        range: Range<Key>,
        limit: usize,
    ) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let read = |entry: fjall::Guard| {
            let (key, value) = entry.into_inner()?;
            Ok((key.to_vec(), checked(&key, value)?))
        };
        self.keyspaces[table as usize].range(range).take(limit).map(read).collect()
    }

    fn ingest(
        &self,
        table: Table,
        changes: BTreeMap<Key, Option<Bytes>>,
        pause: &dyn Fn(f64),
    ) -> Result<(), StoreError> {
        if changes.is_empty() {
            return Ok(());
        }
        let keyspace = &self.keyspaces[table as usize];
        // Ingestion has no brake of its own, and a level can hold only 255 runs of files.
        if keyspace.l0_table_count() >= MAX_UNMERGED_FILES {
            keyspace.major_compact()?;
        }
        let (mut ingestion, count) = (keyspace.start_ingestion()?, changes.len());
        for (done, (key, value)) in changes.into_iter().enumerate() {
            pause(done as f64 / count as f64);
            match value {
                Some(value) => {
                    let stored = [&value[..], &checksum(&key, &value)].concat();
                    ingestion.write(key, stored)?;
                }
                None => ingestion.write_tombstone(key)?,
            }
        }
        Ok(ingestion.finish()?)
    }

    fn compact(&self) -> Result<(), StoreError> {
        self.let_go_of_the_past()?;
        self.keyspaces.iter().try_for_each(Keyspace::major_compact)?;
        Ok(self.let_go_of_the_past()?)
    }
}
