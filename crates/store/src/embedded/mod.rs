//! The embedded store: segment files in front, sorted tables behind.
//!
//! A commit is one frame in a segment, and is then served from an overlay in memory. When a segment
//! is full, a checkpoint moves the overlay into the tables and frees the segment.

mod background;
mod backup;
mod checkpoint;
mod fjall_tables;
mod folder;
pub(crate) mod format;
mod janitor;
mod leases;
mod ledger;
mod overlay;
mod reads;
mod survey;
mod tables;
mod threads;
mod writer;

pub use survey::Survey;

use crate::{Commit, LogRange, NodeLease, Outcome, SessionRow, Store, StoreError, Tag};
use async_trait::async_trait;
use bytes::Bytes;
use ledger::Ledger;
use parking_lot::Mutex;
use reads::Extent;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tables::MemoryTables;
use threads::Threads;
use turnkeep_log::segment::{MemoryDisk, Segments};
use turnkeep_log::{Clock, Epoch, NodeId, SessionId, SystemClock, TurnLog};
use writer::Writer;

/// A store inside this process: in a folder, or only in memory.
pub struct EmbeddedStore {
    ledger: Arc<Ledger>,
    writer: Executor,
}

enum Executor {
    Inline(Box<Mutex<Writer>>),
    Threads(Threads),
}

/// Settings of an embedded store.
#[derive(Clone)]
pub struct EmbeddedOptions {
    /// The size of a segment file, and so how much is written between checkpoints.
    pub segment_bytes: usize,
    /// How often it looks for deleted data to get off the disk, which takes it two rounds.
    pub clean_every: Duration,
    /// The clock that leases are judged by.
    pub clock: Arc<dyn Clock>,
}

impl Default for EmbeddedOptions {
    fn default() -> Self {
        Self {
            segment_bytes: 16 << 20,
            clean_every: Duration::from_secs(60),
            clock: Arc::new(SystemClock),
        }
    }
}

/// What an embedded store keeps across a simulated crash. Clones share it.
#[derive(Clone, Default)]
pub struct SimulatedDisk {
    /// The segment files, and the faults to put them through.
    pub segments: MemoryDisk,
    tables: MemoryTables,
}

impl EmbeddedStore {
    /// Opens the store in `folder`, or makes one there, and locks it against other processes.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_with(folder, EmbeddedOptions::default())
    }

    /// [`open`](Self::open), with other settings.
    pub fn open_with(
        folder: impl AsRef<Path>,
        options: EmbeddedOptions,
    ) -> Result<Self, StoreError> {
        let folder = folder::DataFolder::open(folder.as_ref())?;
        let ledger = Arc::new(Ledger::empty(Box::new(folder.tables()?), options.clock));
        ledger.load()?;
        let writer = Writer::recover(ledger.clone(), folder.segments(options.segment_bytes))?;
        folder.mark_complete()?;
        Ok(Self {
            ledger,
            writer: Executor::Threads(Threads::start(writer, folder, options.clean_every)?),
        })
    }

    /// Refuses a folder that holds no store, where [`open`](Self::open) would make one.
    pub fn require(folder: &Path) -> Result<(), StoreError> {
        folder::require(folder)
    }

    /// A store that is gone with the process, for tests.
    pub fn in_memory() -> Self {
        Self::in_memory_with(Arc::new(SystemClock))
    }

    /// [`in_memory`](Self::in_memory), with another clock.
    pub fn in_memory_with(clock: Arc<dyn Clock>) -> Self {
        let ledger = Arc::new(Ledger::empty(Box::<MemoryTables>::default(), clock));
        Self::inline(Writer::volatile(ledger.clone()), ledger)
    }

    /// The real write path and recovery on a simulated disk, with no threads.
    pub fn simulated(disk: &SimulatedDisk, options: EmbeddedOptions) -> Result<Self, StoreError> {
        let ledger = Arc::new(Ledger::empty(Box::new(disk.tables.clone()), options.clock));
        ledger.load()?;
        let segments = Segments::new(Arc::new(disk.segments.clone()), options.segment_bytes);
        Ok(Self::inline(Writer::recover(ledger.clone(), segments)?, ledger))
    }

    /// Gets all that has been deleted off the disk now. It rewrites the whole store.
    pub async fn compact(&self) -> Result<(), StoreError> {
        self.write(|writer| writer.roll().and_then(|()| writer.checkpoints.finish())).await?;
        self.scan(Ledger::compact).await
    }

    fn inline(writer: Writer, ledger: Arc<Ledger>) -> Self {
        Self { ledger, writer: Executor::Inline(Box::new(Mutex::new(writer))) }
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        match &self.writer {
            Executor::Inline(writer) => work(&mut writer.lock()),
            Executor::Threads(threads) => threads.write(work).await,
        }
    }

    /// Runs a read that may be long off the async threads.
    async fn scan<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Ledger) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let ledger = self.ledger.clone();
        match &self.writer {
            Executor::Inline(_) => work(&ledger),
            Executor::Threads(_) => tokio::task::spawn_blocking(move || work(&ledger))
                .await
                .map_err(|error| StoreError::Unavailable(error.to_string()))?,
        }
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn commit(&self, commit: Arc<Commit>) -> Result<Vec<Outcome>, StoreError> {
        self.write(move |writer| writer.commit(&commit)).await
    }

    async fn session(&self, name: &str) -> Result<Option<SessionRow>, StoreError> {
        self.ledger.session_named(name)
    }

    async fn epochs(&self, sessions: &[SessionId]) -> Result<Vec<Option<Epoch>>, StoreError> {
        let sessions = sessions.to_vec();
        let epoch = |ledger: &Ledger, id| Ok(ledger.standing(id)?.map(|standing| standing.epoch));
        self.scan(move |ledger| sessions.iter().map(|id| epoch(ledger, *id)).collect()).await
    }

    async fn row(&self, session: SessionId, key: &str) -> Result<Option<Bytes>, StoreError> {
        self.ledger.row(session, key)
    }

    async fn rows(&self, session: SessionId) -> Result<Vec<(String, Bytes)>, StoreError> {
        self.scan(move |ledger| ledger.rows(session)).await
    }

    async fn read(&self, ranges: &[LogRange]) -> Result<Vec<Vec<TurnLog>>, StoreError> {
        if let [range] = ranges
            && range.turns.clone().nth(Extent::SHORT.chunks).is_none()
            && let Some(logs) = self.ledger.read(range, Extent::SHORT)?
        {
            // Or a loop of such reads would never let another task run.
            tokio::task::coop::consume_budget().await;
            return Ok(vec![logs]);
        }
        let ranges = ranges.to_vec();
        let whole = |ledger: &Ledger, range: &_| {
            ledger.read(range, Extent::ANY).map(Option::unwrap_or_default)
        };
        self.scan(move |ledger| ranges.iter().map(|range| whole(ledger, range)).collect()).await
    }

    async fn list(
        &self,
        tag: Option<Tag>,
        before: Option<SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionRow>, StoreError> {
        self.scan(move |ledger| ledger.list(tag, before, limit)).await
    }

    async fn stranded(&self) -> Result<Vec<SessionRow>, StoreError> {
        self.scan(Ledger::stranded).await
    }

    async fn join(&self, node: NodeId, span: Duration) -> Result<(), StoreError> {
        self.write(move |writer| writer.lease(node, span)).await
    }

    async fn renew(&self, node: NodeId, span: Duration) -> Result<bool, StoreError> {
        self.write(move |writer| writer.renew(node, span)).await
    }

    async fn leases(&self) -> Result<Vec<NodeLease>, StoreError> {
        Ok(self.ledger.state.read().leases.report(self.ledger.clock.now()))
    }

    async fn close(&self) -> Result<(), StoreError> {
        self.write(Writer::close).await
    }
}
