//! What waits for the next commit, and how a batch is made of it.

use super::pace::{Allowance, Haste, deadline};
use super::writer::{Flight, Ticket, Writer};
use crate::StoreError;
use bytes::BytesMut;
use std::collections::{BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::time::Instant;
use turnkeep_store::{Outcome, Write};

/// A batch stops growing here, so that no write waits behind an endless one.
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Room for a few tokens.
const SMALL_BLOCK_BYTES: usize = 96;

pub type Reply = oneshot::Sender<Result<Outcome, StoreError>>;

/// Each list is in the order in which it is served.
#[derive(Default)]
pub struct Queue {
    /// Writes that do not come from a turn's driver.
    pub requests: VecDeque<(Write, Reply)>,
    /// Writers that somebody waits for.
    pub urgent: VecDeque<Queued>,
    pub ripe: VecDeque<Queued>,
    /// One of these may have become ripe or urgent since, and its ticket here then goes stale.
    pub lingering: VecDeque<Queued>,
}

pub struct Queued {
    pub writer: Arc<Writer>,
    pub ticket: Ticket,
    pub since: Instant,
}

/// Who gets the outcome of a write.
pub enum Sender {
    Request(Reply),
    Writer(Arc<Writer>, Flight),
}

#[derive(Default)]
pub struct Batch {
    pub writes: Vec<Write>,
    pub senders: Vec<Sender>,
    bytes: usize,
}

impl Batch {
    fn push(&mut self, write: Write, sender: Sender) {
        self.bytes += write.append.as_ref().map_or(0, |append| append.block.bytes.len());
        self.writes.push(write);
        self.senders.push(sender);
    }
}

impl Queue {
    pub fn is_urgent(&self) -> bool {
        !(self.requests.is_empty() && self.urgent.is_empty())
    }

    pub fn list(&mut self, haste: Haste) -> &mut VecDeque<Queued> {
        match haste {
            Haste::Lingering => &mut self.lingering,
            Haste::Ripe => &mut self.ripe,
            Haste::Urgent => &mut self.urgent,
        }
    }

    /// Moves all of `later` to the end of this.
    pub fn append(&mut self, later: &mut Self) {
        self.requests.append(&mut later.requests);
        self.urgent.append(&mut later.urgent);
        self.ripe.append(&mut later.ripe);
        self.lingering.append(&mut later.lingering);
    }

    /// Puts what is urgent in `left`, which a batch had no room for, back at the front.
    pub fn put_back(&mut self, left: &mut Self) {
        left.requests.append(&mut self.requests);
        left.urgent.append(&mut self.urgent);
        (self.requests, self.urgent) = (take(&mut left.requests), take(&mut left.urgent));
    }

    /// Moves what fits into a batch, and of lingering text only what is allowed. What is due and
    /// does not fit becomes urgent.
    ///
    /// Requests go first, so that a stop never waits behind the turn that it stops, but fill at most
    /// half. Text goes before the urgent writers, among which are the ones that flood.
    pub fn make_batch(&mut self, Allowance { count, cutoff }: Allowance) -> Batch {
        let (mut batch, mut sessions, mut names) =
            (Batch::default(), BTreeSet::new(), BTreeSet::new());
        let room = self.requests.len()
            + self.urgent.len()
            + self.ripe.len().max(count.min(self.lingering.len()));
        batch.writes.reserve(room);
        batch.senders.reserve(room);
        for (write, reply) in take(&mut self.requests) {
            let fits = batch.bytes < MAX_BATCH_BYTES / 2
                && sessions.insert(write.session)
                && write.row().is_none_or(|row| names.insert(row.name.clone()));
            match fits {
                true => batch.push(write, Sender::Request(reply)),
                false => self.requests.push_back((write, reply)),
            }
        }
        let mut buffer = BytesMut::with_capacity(room * SMALL_BLOCK_BYTES);
        // Returns the writer if it must wait for the next batch.
        let mut board = |batch: &mut Batch, queued: Queued, most_bytes| {
            if batch.bytes >= most_bytes || sessions.contains(&queued.writer.turn.session) {
                return Some(queued);
            }
            if let Some((write, flight)) = queued.writer.take_off(queued.ticket, &mut buffer) {
                batch.push(write, Sender::Writer(queued.writer, flight));
            }
            None
        };
        let (allowed, mut left) = (batch.writes.len() + count, Vec::new());
        while let Some(queued) = self.ripe.pop_front().or_else(|| {
            let is_allowed = batch.writes.len() + left.len() < allowed;
            self.lingering.pop_front_if(|oldest| is_allowed || oldest.since <= cutoff)
        }) {
            left.extend(board(&mut batch, queued, MAX_BATCH_BYTES / 4 * 3));
        }
        // The time for which text was held on purpose must not count as lateness.
        left.iter_mut()
            .for_each(|it: &mut Queued| it.since = deadline(it.since).min(Instant::now()));
        let urgent = take(&mut self.urgent).into_iter();
        self.urgent =
            urgent.filter_map(|it| board(&mut batch, it, MAX_BATCH_BYTES)).chain(left).collect();
        batch
    }
}
