//! A driver's end of its turn's log.

use super::Committer;
use super::pace::Haste;
use super::rhythm::Rhythm;
use crate::node::{Node, patiently};
use crate::session::Session;
use crate::{Host, SessionName};
use bytes::{Bytes, BytesMut};
use futures_util::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use std::future::poll_fn;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::task::{Poll, Waker};
use turnkeep_hub::Feed;
use turnkeep_log::{
    Block, Channel, Entry, Epoch, NodeId, Origin, Packer, Position, Record, Time, TurnId,
};
use turnkeep_store::{Append, Change, Driver, Outcome, Write};

/// A turn with this much pending waits for its commit before it emits more.
const BUDGET_BYTES: usize = 64 << 10;

/// A change to the session's record. It is applied again if the record has moved on meanwhile.
type Edit = Box<dyn Fn(&mut Session) + Send>;

/// What an emit touches lies together, here and at the start of [`Pending`].
#[repr(C)]
pub struct Writer {
    driver: AtomicWaker,
    order: AtomicU8,
    is_nudged: AtomicBool,
    host: Arc<dyn Host>,
    byte_limit: u64,
    committer: Arc<Committer>,
    pub feed: Arc<Feed>,
    pub turn: TurnId,
    pub epoch: Epoch,
    pending: Mutex<Pending>,
    pub name: SessionName,
}

/// What the driver is told to do. Each overrides the ones before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Drive,
    /// Start no step, and park once none is running.
    Drain,
    Park,
    /// The turn is no longer ours.
    Quit,
}

/// The log takes nothing more from this driver.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

/// Stands for all that was written up to some point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[repr(C)]
struct Pending {
    /// How the committer knows of `filling`, if it does.
    queued: Option<Haste>,
    /// A conflict is being resolved, and nothing may be sent before that.
    held: bool,
    closed: bool,
    /// The ticket of what is pending now, and the highest that is durable.
    filling: Ticket,
    durable: Ticket,
    bytes: usize,
    /// All that this turn has written, for its limit.
    total_bytes: u64,
    rhythm: Rhythm,
    packer: Packer,
    edits: Vec<Edit>,
    rows: Vec<(String, Bytes)>,
    waiters: Vec<Waker>,
    /// The end of the log and the session, as last known to be stored.
    position: Position,
    session: Session,
    touched_apps: Vec<String>,
}

/// A write that is on its way.
pub struct Flight {
    records: Vec<Record>,
    entries: u64,
    ticket: Ticket,
    revision: Option<Box<Revision>>,
}

struct Revision {
    edits: Vec<Edit>,
    rows: Vec<(String, Bytes)>,
    session: Session,
}

/// The writer, locked. All that is added through one draft is in one write.
pub struct Draft<'a> {
    writer: &'a Arc<Writer>,
    pending: MutexGuard<'a, Pending>,
    now: Time,
}

impl Writer {
    pub fn new(node: &Node, session: Session) -> Arc<Self> {
        let (name, turn, epoch) = (session.name.clone(), session.latest_turn(), session.epoch);
        let pending = Mutex::new(Pending {
            packer: Packer::default(),
            rhythm: Rhythm::new(turn.session.0 as u32),
            edits: Vec::new(),
            rows: Vec::new(),
            bytes: 0,
            total_bytes: 0,
            touched_apps: session.apps_touched_by_live_turn(),
            session,
            position: Position(0),
            filling: Ticket(1),
            durable: Ticket(0),
            waiters: Vec::new(),
            queued: None,
            held: false,
            closed: false,
        });
        Arc::new(Self {
            driver: AtomicWaker::new(),
            order: AtomicU8::new(Order::Drive as u8),
            is_nudged: AtomicBool::new(false),
            host: node.host.clone(),
            byte_limit: node.config.limits.turn_bytes,
            committer: node.committer.clone(),
            feed: node.hub.feed(turn),
            turn,
            epoch,
            pending,
            name,
        })
    }

    /// Sets where the log ends. This comes before the first draft.
    pub fn begin_at(&self, position: Position, total_bytes: u64) {
        let mut pending = self.pending.lock();
        (pending.position, pending.total_bytes) = (position, total_bytes);
    }

    pub fn session<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        look(&self.pending.lock().session)
    }

    /// Whether it has read its log and still drives the turn.
    pub fn is_writing(&self) -> bool {
        self.order() != Order::Quit && self.pending.lock().position > Position(0)
    }

    pub fn is_of(&self, node: NodeId) -> bool {
        self.session(|session| session.driver == Driver::Node(node))
    }

    pub fn order(&self) -> Order {
        [Order::Drive, Order::Drain, Order::Park, Order::Quit][usize::from(self.order.load(SeqCst))]
    }

    pub fn give(&self, order: Order) {
        self.order.fetch_max(order as u8, SeqCst);
        self.nudge();
    }

    /// Has the driver look at its order and at the state of its run.
    pub fn nudge(&self) {
        self.is_nudged.store(true, SeqCst);
        self.driver.wake();
    }

    /// Has the next nudge wake this task.
    pub fn wake_on_nudge(&self, driver: &Waker) {
        self.driver.register(driver);
    }

    /// Whether there has ever been a nudge. Until then the driver has only its agent to poll.
    pub fn is_nudged(&self) -> bool {
        self.is_nudged.load(SeqCst)
    }

    /// Drops what is pending, and ends the driver.
    pub fn lose(&self) {
        self.give(Order::Quit);
        let mut pending = self.pending.lock();
        pending.closed = true;
        let dropped =
            (take(&mut pending.packer), take(&mut pending.edits), take(&mut pending.rows));
        pending.waiters.drain(..).for_each(Waker::wake);
        drop((pending, dropped));
    }

    #[inline]
    pub fn draft(self: &Arc<Self>) -> Result<Draft<'_>, Stopped> {
        let (now, pending) = (self.host.now(), self.pending.lock());
        if pending.closed { Err(Stopped) } else { Ok(Draft { writer: self, pending, now }) }
    }

    pub async fn durable(&self, ticket: Ticket) -> Result<(), Stopped> {
        poll_fn(|context| {
            let mut pending = self.pending.lock();
            if pending.durable >= ticket {
                return Poll::Ready(Ok(()));
            }
            if self.order() == Order::Quit {
                return Poll::Ready(Err(Stopped));
            }
            if !pending.waiters.last().is_some_and(|last| last.will_wake(context.waker())) {
                pending.waiters.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await
    }

    /// Waits until the turn is no longer ours.
    pub async fn stopped(&self) -> Stopped {
        self.durable(Ticket(u64::MAX)).await.err().unwrap_or(Stopped)
    }

    /// Takes all that is pending as one write, unless `ticket` has gone already.
    pub(super) fn take_off(
        &self,
        ticket: Ticket,
        buffer: &mut BytesMut,
    ) -> Option<(Write, Flight)> {
        let mut pending = self.pending.lock();
        if pending.filling != ticket {
            return None;
        }
        pending.queued = None;
        if pending.held || self.order() == Order::Quit {
            return None;
        }
        let records = pending.packer.take_records();
        (pending.filling.0, pending.bytes) = (ticket.0 + 1, 0);
        let (mut write, mut revision) = (pending.session.write(Change::Keep), None);
        if pending.edits.is_empty() {
            write.rows = take(&mut pending.rows);
        } else {
            let (edits, rows) = (take(&mut pending.edits), take(&mut pending.rows));
            let session;
            (session, write) =
                pending.session.revise(|next| edits.iter().for_each(|edit| edit(next)));
            write.rows = rows.clone();
            revision = Some(Box::new(Revision { edits, rows, session }));
        }
        let at = Some(pending.position);
        drop(pending);
        let block = Block::carved_from(buffer, &records);
        let entries = block.entries;
        write.append = Some(Append { at, block });
        Some((write, Flight { records, entries, ticket, revision }))
    }

    /// Takes the store's answer, or `None` if there will be none. Returns how many tails it woke.
    pub(super) fn land(
        self: Arc<Self>,
        node: &Arc<Node>,
        flight: Flight,
        outcome: Option<Outcome>,
    ) -> usize {
        match (outcome, flight.revision) {
            (Some(Outcome::Applied), revision) => {
                let mut pending = self.pending.lock();
                let start = pending.position;
                (pending.position, pending.durable) =
                    (start.advance(flight.entries), flight.ticket);
                if let Some(revision) = revision {
                    pending.session = revision.session;
                }
                let woken = self.feed.extend(start, flight.records).unwrap_or_else(|error| {
                    tracing::error!(%error, turn = %self.turn, "a feed lags behind its driver");
                    0
                });
                pending.waiters.drain(..).for_each(Waker::wake);
                return woken;
            }
            (Some(Outcome::Conflict), Some(revision)) => {
                self.put_back(flight.records, *revision);
                node.work.spawn(&*node.host, self.refresh(node.clone()));
            }
            _ => self.lose(),
        }
        0
    }

    fn put_back(&self, records: Vec<Record>, mut revision: Revision) {
        let pending = &mut *self.pending.lock();
        let later = pending.packer.take_records();
        records.into_iter().chain(later).for_each(|record| pending.packer.push(record));
        revision.edits.append(&mut pending.edits);
        revision.rows.append(&mut pending.rows);
        (pending.edits, pending.rows, pending.held) = (revision.edits, revision.rows, true);
    }

    /// Reads the record that somebody else revised, to send the pending edits on top of it.
    async fn refresh(self: Arc<Self>, node: Arc<Node>) {
        let found = patiently(|| async {
            if self.order() == Order::Quit { Ok(None) } else { node.find(&self.name).await }
        });
        let ours = |found: &Session| (found.latest_turn(), found.epoch) == (self.turn, self.epoch);
        let Some(session) = found.await.ok().flatten().filter(ours) else { return self.lose() };
        let mut pending = self.pending.lock();
        (pending.session, pending.held) = (session, false);
        Draft { writer: &self, pending, now: node.now() }.send_now();
    }
}

impl Draft<'_> {
    #[inline]
    pub fn delta(&mut self, channel: Channel<'_>, origin: &Origin, text: &str) {
        self.count(text.len());
        self.pending.packer.push_delta(channel, origin, text, self.now);
    }

    pub fn record(&mut self, entry: Entry) {
        let record = Record::new(self.now, entry);
        self.count(record.weight());
        self.pending.packer.push(record);
    }

    #[inline]
    fn count(&mut self, bytes: usize) {
        self.pending.bytes += bytes;
        self.pending.total_bytes += bytes as u64;
    }

    pub fn edit(&mut self, edit: impl Fn(&mut Session) + Send + 'static) {
        self.pending.edits.push(Box::new(edit));
    }

    pub fn row(&mut self, row: (String, Bytes)) {
        self.pending.rows.push(row);
    }

    /// The apps that this turn has touched.
    pub fn touched_apps(&mut self) -> &mut Vec<String> {
        &mut self.pending.touched_apps
    }

    /// Whether the turn's limit leaves room for this many more bytes.
    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.pending.total_bytes + bytes as u64 <= self.writer.byte_limit
    }

    /// Has the draft committed with the next batch. Returns a ticket to wait for if the turn is
    /// over its budget. A draft that is only dropped rides along with whatever is sent next.
    #[inline]
    pub fn send(mut self) -> Option<Ticket> {
        if self.pending.bytes > BUDGET_BYTES {
            return Some(self.send_now());
        }
        let haste = self.pending.rhythm.note(self.now);
        self.request(haste);
        None
    }

    /// Has the draft committed without lingering.
    pub fn send_now(self) -> Ticket {
        self.request(Haste::Urgent)
    }

    /// Sends the last draft of this driver.
    pub fn close(mut self) -> Ticket {
        self.pending.closed = true;
        self.send_now()
    }

    #[inline]
    fn request(mut self, haste: Haste) -> Ticket {
        let (ticket, is_news) = (self.pending.filling, self.pending.queued < Some(haste));
        if is_news {
            self.pending.queued = Some(haste);
            drop(self.pending);
            self.writer.committer.enqueue(self.writer.clone(), ticket, haste);
        }
        ticket
    }
}
