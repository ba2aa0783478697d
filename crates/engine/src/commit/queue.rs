//! What waits for the next commit, and how a batch is made of it.

use super::pace::Allowance;
use super::writer::{Flight, Ticket, Writer};
use crate::StoreError;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::time::Instant;
use turnkeep_store::{Outcome, Write};

/// A batch stops growing here, so that no write waits behind an endless one.
const MAX_BATCH_BYTES: usize = 4 << 20;

pub type Reply = oneshot::Sender<Result<Outcome, StoreError>>;

/// Each list is oldest first.
#[derive(Default)]
pub struct Queue {
    /// Writes that do not come from a turn's driver.
    pub requests: VecDeque<(Write, Reply)>,
    /// Writers that somebody waits for.
    pub urgent: VecDeque<Queued>,
    /// Writers with text that may linger. One may be urgent too by now; its ticket then goes stale.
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

    /// Takes all that is urgent, and as much of the lingering text as is allowed.
    pub fn take_due(&mut self, Allowance { count, cutoff }: Allowance) -> Self {
        let overdue = self.lingering.partition_point(|queued| queued.since <= cutoff);
        let due = overdue.max(count).min(self.lingering.len());
        let (requests, urgent) =
            (std::mem::take(&mut self.requests), std::mem::take(&mut self.urgent));
        Self { requests, urgent, lingering: self.lingering.drain(..due).collect() }
    }

    /// Puts what a batch had no room for back at the front.
    pub fn put_back(&mut self, mut left: Self) {
        left.requests.append(&mut self.requests);
        left.urgent.append(&mut self.urgent);
        (self.requests, self.urgent) = (left.requests, left.urgent);
    }

    /// Moves what fits into a batch.
    ///
    /// Requests go first, so that a stop never waits behind the turn that it stops, but fill at most
    /// half. Lingering text goes before the urgent writers, among which are the ones that flood.
    pub fn make_batch(&mut self) -> Batch {
        let (mut batch, mut sessions, mut names) =
            (Batch::default(), BTreeSet::new(), BTreeSet::new());
        let room = self.requests.len() + self.urgent.len() + self.lingering.len();
        batch.writes.reserve(room);
        batch.senders.reserve(room);
        for (write, reply) in std::mem::take(&mut self.requests) {
            let fits = batch.bytes < MAX_BATCH_BYTES / 2
                && sessions.insert(write.session)
                && write.row().is_none_or(|row| names.insert(row.name.clone()));
            match fits {
                true => batch.push(write, Sender::Request(reply)),
                false => self.requests.push_back((write, reply)),
            }
        }
        let (lingering, urgent) =
            (std::mem::take(&mut self.lingering), std::mem::take(&mut self.urgent));
        let mut left = [VecDeque::new(), VecDeque::new()];
        for (list, (left, share)) in
            [lingering, urgent].into_iter().zip(left.iter_mut().zip([3, 4]))
        {
            for queued in list {
                if batch.bytes >= MAX_BATCH_BYTES / 4 * share
                    || sessions.contains(&queued.writer.feed.turn().session)
                {
                    left.push_back(queued);
                } else if let Some((write, flight)) = queued.writer.take_off(queued.ticket) {
                    batch.push(write, Sender::Writer(queued.writer, flight));
                }
            }
        }
        self.urgent = left.into_iter().rev().flatten().collect();
        batch
    }
}
