//! The store's contents, and how a commit changes them.

use super::format::{self, Frame, Meta, Put, StoredAppend};
use super::leases::Leases;
use super::overlay::Overlay;
use super::tables::{Table, Tables};
use crate::commit::{Accepted, Standing};
use crate::{Change, Commit, Driver, Outcome, StoreError, Write};
use bytes::Bytes;
use parking_lot::RwLock;
use prost::Message;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use turnkeep_log::{Clock, Position, SessionId};

pub struct Ledger {
    /// Only the writer adds to it, and only what is already durable.
    pub state: RwLock<State>,
    pub tables: Box<dyn Tables>,
    pub clock: Arc<dyn Clock>,
}

#[derive(Default)]
pub struct State {
    pub active: Overlay,
    /// The overlay that a checkpoint is moving. It goes only once the tables have all of it.
    pub frozen: Option<Arc<Overlay>>,
    /// Every session with a live turn, so that judging an append never reads the disk.
    pub live: FxHashMap<SessionId, Standing>,
    pub leases: Leases,
    /// As the tables have it. Absent in a new store.
    pub meta: Option<Meta>,
}

impl Ledger {
    pub fn empty(tables: Box<dyn Tables>, clock: Arc<dyn Clock>) -> Self {
        Self { state: RwLock::default(), tables, clock }
    }

    /// Reads what is kept in memory, as of the last checkpoint.
    pub fn load(&self) -> Result<(), StoreError> {
        let state = &mut *self.state.write();
        state.meta = self.tables.get(Table::Index, format::META)?.map(Meta::decode).transpose()?;
        state.meta.iter().flat_map(|meta| &meta.leases).for_each(|lease| state.leases.set(*lease));
        let live = vec![format::LIVE]..format::after_prefix(&[format::LIVE]);
        for (key, value) in self.tables.scan(Table::Index, live, usize::MAX)? {
            state.live.insert(format::trailing_id(&key)?, format::decode_standing(value)?);
        }
        Ok(())
    }

    /// Judges a commit, and returns the changes of the writes that pass.
    pub fn plan(&self, commit: &Commit) -> Result<(Vec<Outcome>, Frame), StoreError> {
        let mut frame = Frame::default();
        let mut outcomes = Vec::with_capacity(commit.writes.len());
        for write in &commit.writes {
            let before = match &write.change {
                Change::Create(row) => self.id_named(&row.name)?.map(|id| self.standing(id)),
                _ => Some(self.standing(write.session)),
            };
            outcomes.push(match write.judge(before.transpose()?.flatten()) {
                Ok(accepted) => {
                    self.plan_write(write, accepted, &mut frame)?;
                    Outcome::Applied
                }
                Err(refusal) => refusal,
            });
        }
        Ok((outcomes, frame))
    }

    fn plan_write(&self, write: &Write, is: Accepted, frame: &mut Frame) -> Result<(), StoreError> {
        let id = write.session;
        let mut put = |key, value| frame.puts.push(Put { key, value });
        if !matches!(write.change, Change::Keep) {
            let old = match write.change {
                Change::Create(_) => None,
                _ => self.session(id)?,
            };
            let new = write.row().zip(is.after);
            put(
                format::session_key(id),
                new.map(|(row, after)| format::encode_session(row, &after)),
            );
            let live = is.after.filter(|after| after.driver != Driver::Idle);
            if live.is_some() || old.as_ref().is_some_and(|old| old.driver != Driver::Idle) {
                put(format::live_key(id), live.as_ref().map(format::encode_standing));
            }
            let old_tags = old.as_ref().map_or(&[][..], |old| &old.tags);
            let new_tags = new.map_or(&[][..], |(row, _)| &row.tags);
            for (tags, others, value) in
                [(old_tags, new_tags, None), (new_tags, old_tags, Some(Bytes::new()))]
            {
                for tag in tags.iter().filter(|tag| !others.contains(tag)) {
                    put(format::listing_key(Some(*tag), id), value.clone());
                }
            }
            match (old, new) {
                (None, Some((row, _))) => {
                    put(format::name_key(&row.name), Some(id.0.to_be_bytes().to_vec().into()));
                }
                (Some(old), None) => {
                    put(format::name_key(&old.name), None);
                    frame.deleted.push(id.0.to_be_bytes().into());
                }
                _ => {}
            }
        }
        let Some(after) = is.after else { return Ok(()) };
        for (key, value) in &write.rows {
            put(format::row_key(id, key), Some(value.clone()));
        }
        let append = write.append.iter().filter(|append| append.block.entries > 0);
        frame.appends.extend(append.map(|append| StoredAppend {
            session_high: (id.0 >> 64) as u64,
            session_low: id.0 as u64,
            turn: after.turn,
            start: is.start.0,
            entries: append.block.entries,
            block: append.block.bytes.clone(),
        }));
        Ok(())
    }

    /// Makes a durable frame visible.
    pub fn apply(&self, frame: Frame) -> Result<(), StoreError> {
        let state = &mut *self.state.write();
        for Put { key, value } in frame.puts {
            if key.first() == Some(&format::LIVE) {
                let id = format::trailing_id(&key)?;
                match value.clone() {
                    Some(value) => state.live.insert(id, format::decode_standing(value)?),
                    None => state.live.remove(&id),
                };
            }
            state.active.index.insert(key, value);
        }
        for append in frame.appends {
            let (turn, start) = (append.turn_id(), Position(append.start));
            state.active.append(turn, start, append.entries, &append.block);
            if let Some(live) = state.live.get_mut(&turn.session) {
                live.end = start.advance(append.entries);
            }
        }
        for id in frame.deleted {
            state.active.deleted.insert(format::trailing_id(&id)?);
        }
        frame.lease.into_iter().for_each(|lease| state.leases.set(lease));
        Ok(())
    }
}
