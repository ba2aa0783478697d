//! Getting deleted data off the disk.

use super::background::step_aside;
use super::ledger::Ledger;
use super::threads::Job;
use super::writer::Writer;
use crate::StoreError;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use std::time::Duration;

/// A compaction rewrites the whole store, so it gets at most one part in this many of the time.
const SHARE_OF_TIME: u32 = 20;

pub fn run(ledger: &Ledger, jobs: &Sender<Job>, interval: Duration, closing: &Receiver<()>) {
    step_aside();
    let mut rest = interval;
    while closing.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
        let began = ledger.clock.now();
        if let Err(error) = clean(ledger, jobs) {
            tracing::warn!(%error, "deleted data stays on the disk for now");
        }
        rest = interval.max(ledger.clock.now().since(began) * SHARE_OF_TIME);
    }
}

fn clean(ledger: &Ledger, jobs: &Sender<Job>) -> Result<(), StoreError> {
    let (in_segments, moving) = {
        let state = ledger.state.read();
        (!state.active.deleted.is_empty(), state.frozen.is_some())
    };
    if in_segments && !moving {
        let (reply, rolled) = bounded(1);
        _ = jobs.send(Box::new(move |writer: &mut Writer| drop(reply.send(writer.roll()))));
        rolled.recv().unwrap_or(Ok(()))?;
    }
    // What has just been rolled reaches the tables in time for the next round.
    if ledger.state.read().meta.as_ref().is_some_and(|meta| meta.holds_deleted) {
        ledger.compact()
    } else {
        Ok(())
    }
}

impl Ledger {
    /// Rewrites the tables without what has been deleted from them.
    pub fn compact(&self) -> Result<(), StoreError> {
        let mark =
            |holds| self.state.write().meta.iter_mut().for_each(|meta| meta.holds_deleted = holds);
        // A checkpoint that ends meanwhile sets this again if it has deleted anything.
        mark(false);
        self.tables.compact().inspect_err(|_| mark(true))
    }
}
