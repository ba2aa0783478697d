//! The one writer: judge, append, sync, and only then show.

use super::checkpoint::Checkpoint;
use super::format::{self, Frame, Meta, StoredLease};
use super::ledger::Ledger;
use super::tables::Table;
use crate::{Commit, Outcome, StoreError};
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use turnkeep_log::NodeId;
use turnkeep_log::segment::{Appender, SegmentError, Segments};

const FIRST_SEGMENT: u64 = 1;

pub struct Writer {
    pub ledger: Arc<Ledger>,
    /// Absent in a store that keeps nothing.
    journal: Option<(Segments, Appender)>,
    pub checkpoints: Box<dyn Checkpoints>,
    /// Each node's latest commit and its outcomes. No node outlives this process, so they need not
    /// be stored.
    latest: BTreeMap<NodeId, (u64, Vec<Outcome>)>,
    stopped: Option<StoreError>,
}

/// Runs checkpoints, one at a time.
pub trait Checkpoints: Send {
    fn start(&mut self, checkpoint: Checkpoint);
    /// Has the one that was started last go on without pauses.
    fn hurry(&mut self) {}
    /// Waits for the one that was started last, and runs it again if it failed.
    fn finish(&mut self) -> Result<(), StoreError>;
}

/// Leaves each checkpoint until the next is due, so that a simulation meets a frozen overlay too.
#[derive(Default)]
struct Deferred(Option<Checkpoint>);

impl Checkpoints for Deferred {
    fn start(&mut self, checkpoint: Checkpoint) {
        self.0 = Some(checkpoint);
    }

    fn finish(&mut self) -> Result<(), StoreError> {
        self.0.as_ref().map_or(Ok(()), Checkpoint::run)?;
        self.0 = None;
        Ok(())
    }
}

impl From<SegmentError> for StoreError {
    fn from(error: SegmentError) -> Self {
        match error {
            SegmentError::Io(cause) => Self::Unavailable(format!("the segments: {cause}")),
            damage => Self::Damaged(damage.to_string()),
        }
    }
}

impl Writer {
    pub fn volatile(ledger: Arc<Ledger>) -> Self {
        let checkpoints = Box::<Deferred>::default();
        Self { ledger, journal: None, checkpoints, latest: BTreeMap::new(), stopped: None }
    }

    pub fn stopped(ledger: Arc<Ledger>, why: &str) -> Self {
        Self { stopped: Some(StoreError::Stopped(why.into())), ..Self::volatile(ledger) }
    }

    /// Replays the segments that the tables do not hold yet.
    pub fn recover(ledger: Arc<Ledger>, segments: Segments) -> Result<Self, StoreError> {
        let watermark = ledger.state.read().meta.as_ref().map(|meta| meta.first_segment);
        let first = watermark.map_or_else(|| Self::initialize(&ledger, &segments), Ok)?;
        let appender = segments.recover(first, |frame| ledger.apply(Frame::decode(frame)?))?;
        // A full disk must not keep the store from being read. The next roll tries again.
        if let Err(error) = segments.prepare(appender.segment() + 1) {
            tracing::warn!(%error, "the next segment cannot be prepared");
        }
        ledger.state.write().leases.end_all(ledger.clock.now());
        Ok(Self { journal: Some((segments, appender)), ..Self::volatile(ledger) })
    }

    fn initialize(ledger: &Ledger, segments: &Segments) -> Result<u64, StoreError> {
        if segments.numbers().map_err(SegmentError::from)?.iter().any(|n| *n != FIRST_SEGMENT) {
            return Err(StoreError::Damaged("the tables have lost their watermark".into()));
        }
        segments.prepare(FIRST_SEGMENT).map_err(SegmentError::from)?;
        let meta = Meta { first_segment: FIRST_SEGMENT, ..Meta::default() };
        let change = (format::META.into(), Some(meta.encode_to_vec().into()));
        ledger.tables.ingest(Table::Index, [change].into(), &|_| {})?;
        ledger.state.write().meta = Some(meta);
        Ok(FIRST_SEGMENT)
    }

    pub fn commit(&mut self, commit: &Commit) -> Result<Vec<Outcome>, StoreError> {
        self.check_running()?;
        match self.latest.get(&commit.node) {
            Some((number, outcomes)) if *number == commit.number => return Ok(outcomes.clone()),
            Some((number, _)) if *number > commit.number => {
                return Ok(vec![Outcome::Conflict; commit.writes.len()]);
            }
            _ => {}
        }
        let (outcomes, mut frame) = self.ledger.plan(commit)?;
        if outcomes.contains(&Outcome::Applied) {
            frame.lease = self.ledger.state.read().leases.stored(commit.node);
            self.persist(frame)?;
        }
        self.latest.insert(commit.node, (commit.number, outcomes.clone()));
        Ok(outcomes)
    }

    pub fn lease(&mut self, node: NodeId, span: Duration) -> Result<(), StoreError> {
        self.check_running()?;
        let until = (self.ledger.clock.now() + span).millis();
        let frame = Frame { lease: Some(StoredLease { node: node.0, until }), ..Frame::default() };
        // With no live turn, nobody will ask when this node was last alive: let the disk sleep.
        let idle = self.ledger.state.read().live.is_empty();
        if idle { self.ledger.apply(frame) } else { self.persist(frame) }
    }

    pub fn renew(&mut self, node: NodeId, span: Duration) -> Result<bool, StoreError> {
        let held = self.ledger.state.read().leases.is_held(node, self.ledger.clock.now());
        if held {
            self.lease(node, span)?;
        }
        Ok(held)
    }

    fn persist(&mut self, frame: Frame) -> Result<(), StoreError> {
        let length = frame.encoded_len();
        if self.journal.as_ref().is_some_and(|(_, to)| to.is_full_for(Appender::HEADER + length)) {
            self.roll()?;
        }
        if let Some((_, appender)) = self.journal.as_mut().filter(|_| length > 0) {
            let mut bytes = Vec::with_capacity(Appender::HEADER + length);
            bytes.resize(Appender::HEADER, 0);
            frame.encode_raw(&mut bytes);
            let written = appender.append(&mut bytes);
            if appender.is_half_full() {
                self.checkpoints.hurry();
            }
            self.stop_on_failure(written)?;
        }
        self.ledger.apply(frame)
    }

    /// Ends the present segment and starts its checkpoint.
    pub fn roll(&mut self) -> Result<(), StoreError> {
        self.check_running()?;
        self.checkpoints.finish()?;
        let Some((segments, appender)) = &mut self.journal else { return Ok(()) };
        let (segments, next) = (segments.clone(), appender.segment() + 1);
        segments.prepare(next).map_err(SegmentError::from)?;
        let rolled = appender.roll();
        self.stop_on_failure(rolled)?;
        self.checkpoints.start(Checkpoint::begin(self.ledger.clone(), segments, next));
        Ok(())
    }

    /// Moves everything into the tables, and takes no more writes.
    pub fn close(&mut self) -> Result<(), StoreError> {
        // A store in memory stays open for the next engine, or its data would be out of reach.
        let Some((_, appender)) = &self.journal else { return Ok(()) };
        if !appender.is_empty() {
            self.roll()?;
        }
        self.stopped = Some(StoreError::Stopped("it has been closed".into()));
        self.checkpoints.finish()
    }

    fn check_running(&self) -> Result<(), StoreError> {
        self.stopped.clone().map_or(Ok(()), Err)
    }

    /// After a failed sync the kernel may have dropped the data and would report success next time.
    fn stop_on_failure(&mut self, result: std::io::Result<()>) -> Result<(), StoreError> {
        if let Err(cause) = result {
            let why = format!("a write to the disk failed ({cause}); mend the disk and restart");
            self.stopped = Some(StoreError::Stopped(why));
        }
        self.check_running()
    }
}
