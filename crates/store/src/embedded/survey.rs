//! Opening a store that may be damaged, to learn what is sound.

use super::folder::DataFolder;
use super::format::{self, Frame};
use super::ledger::Ledger;
use super::tables::{MemoryTables, Table};
use super::writer::Writer;
use super::{EmbeddedStore, folder};
use crate::{SessionRow, StoreError};
use prost::Message;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use turnkeep_log::segment::SegmentError;
use turnkeep_log::{SessionId, SystemClock};

const PAGE: usize = 16;

/// All that can be read of an embedded store. Nothing in its segments is changed.
pub struct Survey {
    /// The store, which takes no writes. A read of something damaged fails.
    pub store: EmbeddedStore,
    /// The records of the sessions that were found.
    pub sessions: Vec<SessionRow>,
    /// The damage that was met on the way.
    pub problems: Vec<String>,
    _folder: DataFolder,
}

impl Survey {
    /// Reads past damage wherever that can be done.
    pub fn of(path: &Path) -> Result<Self, StoreError> {
        folder::require(path)?;
        let (folder, mut problems) = (DataFolder::lock(path)?, Vec::new());
        match folder.check() {
            Err(damage @ StoreError::Damaged(_)) => problems.push(damage.to_string()),
            other => other?,
        }
        let tables = folder.tables().map_or_else(
            |error| {
                problems.push(error.to_string());
                Box::<MemoryTables>::default() as _
            },
            |tables| Box::new(tables) as _,
        );
        let ledger = Arc::new(Ledger::empty(tables, Arc::new(SystemClock)));
        problems.extend(ledger.load().err().map(|error| error.to_string()));

        let segments = folder.segments(0);
        let watermark = ledger.state.read().meta.as_ref().map(|meta| meta.first_segment);
        problems.extend(watermark.is_none().then(|| "the tables have lost their watermark".into()));
        let first =
            watermark.or(segments.numbers().unwrap_or_default().first().copied()).unwrap_or(1);
        if let Err(damage) = segments.replay(first, |_| Ok::<_, SegmentError>(())) {
            problems.push(format!("{damage}; commits may be lost there, deletes too"));
        }
        segments.salvage(first, |frame| {
            let applied = Frame::decode(frame)
                .map_err(StoreError::from)
                .and_then(|frame| ledger.apply(frame));
            problems.extend(applied.err().map(|error| error.to_string()));
        });

        let sessions = find_sessions(&ledger, &mut problems);
        let store = EmbeddedStore::inline(
            Writer::stopped(ledger.clone(), "it is open for a survey"),
            ledger,
        );
        Ok(Self { store, sessions, problems, _folder: folder })
    }
}

/// Sessions are listed by id and by name, so damage to one list hides none of them. Each part of
/// the index is read through, which checks it.
fn find_sessions(ledger: &Ledger, problems: &mut Vec<String>) -> Vec<SessionRow> {
    let mut found: BTreeMap<SessionId, Option<String>> = BTreeMap::new();
    for (prefix, what) in [(b'n', "names"), (b'r', "rows"), (b's', "records"), (b't', "listings")] {
        let mut range = vec![prefix]..vec![prefix + 1];
        loop {
            let stored =
                ledger.tables.scan(Table::Index, range.clone(), PAGE).unwrap_or_else(|error| {
                    problems.push(format!("some of the sessions' {what} cannot be read: {error}"));
                    Vec::new()
                });
            let recent = || {
                let state = ledger.state.read();
                let recent = state.active.index.range(vec![prefix]..vec![prefix + 1]);
                Vec::from_iter(
                    recent.filter_map(|(key, value)| Some((key.clone(), value.clone()?))),
                )
            };
            let last = stored.last().map(|(key, _)| [key, &[0][..]].concat());
            for (key, value) in if last.is_some() { stored } else { recent() } {
                match (prefix, format::trailing_id(if prefix == b'n' { &value } else { &key })) {
                    (b'n', Ok(id)) => {
                        _ = found.insert(id, Some(String::from_utf8_lossy(&key[1..]).into()))
                    }
                    (b's', Ok(id)) => _ = found.entry(SessionId(!id.0)).or_default(),
                    _ => {}
                }
            }
            let Some(next) = last else { break };
            range.start = next;
        }
    }
    let read = |(id, name): (SessionId, Option<String>)| {
        let name = name.unwrap_or_else(|| format!("the session {id}"));
        ledger.session(id).map_err(|error| problems.push(format!("{name}: {error}"))).ok()?
    };
    found.into_iter().filter_map(read).collect()
}
