//! Group commit: all that is pending on this node goes to the store as one batch, with one sync.

use super::writer::{Flight, Writer};
use crate::node::Node;
use crate::{Code, Error};
use parking_lot::Mutex;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout_at};
use turnkeep_store::{Commit, Outcome, StoreError, Write};

/// Text alone starts a commit at most this often. After a quiet spell it starts one at once.
const LINGER: Duration = Duration::from_millis(2);
/// A batch stops growing here, so that no write waits behind an endless one.
const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_QUEUED_REQUESTS: usize = 65_536;
const MAX_BACKOFF: Duration = Duration::from_millis(500);

type Reply = oneshot::Sender<Result<Outcome, StoreError>>;

#[derive(Default)]
pub struct Committer {
    queue: Mutex<Queue>,
    wake: Notify,
    /// Why the latest attempt at a commit failed.
    trouble: Mutex<Option<StoreError>>,
}

#[derive(Default)]
struct Queue {
    requests: VecDeque<(Write, Reply)>,
    writers: VecDeque<Arc<Writer>>,
    /// Somebody waits for the next commit.
    urgent: bool,
}

/// Who gets the outcome of a write.
enum Sender {
    Request(Reply),
    Writer(Arc<Writer>, Flight),
}

impl Committer {
    pub fn health(&self) -> Result<(), StoreError> {
        self.trouble.lock().clone().map_or(Ok(()), Err)
    }

    /// Commits a write that does not come from the turn's driver.
    pub async fn write(&self, write: Write) -> Result<Outcome, Error> {
        self.health()?;
        let (reply, outcome) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            if queue.requests.len() >= MAX_QUEUED_REQUESTS {
                return Err(Error::new(Code::ResourceExhausted, "too many writes are waiting"));
            }
            queue.requests.push_back((write, reply));
            queue.urgent = true;
        }
        self.wake.notify_one();
        Ok(outcome.await.unwrap_or_else(|_| Err(shut_down()))?)
    }

    /// Queues a writer, if one is given, and cuts the linger short if `urgent`.
    pub(super) fn request(&self, writer: Option<Arc<Writer>>, urgent: bool) {
        let mut queue = self.queue.lock();
        let wake = queue.writers.is_empty() || (urgent && !queue.urgent);
        queue.writers.extend(writer);
        queue.urgent |= urgent;
        drop(queue);
        if wake {
            self.wake.notify_one();
        }
    }

    /// Refuses all further writes.
    pub fn close(&self) {
        *self.trouble.lock() = Some(shut_down());
        drop(std::mem::take(&mut *self.queue.lock()));
    }

    pub async fn run(node: Arc<Node>) {
        let this = &node.committer;
        let mut not_before = Instant::now();
        for number in 1.. {
            let (writes, senders) = this.next_batch(not_before).await;
            not_before = Instant::now() + LINGER;
            let commit = Arc::new(Commit { node: node.membership.id(), number, writes });
            let outcomes = this.insist(&node, commit).await;
            for (index, sender) in senders.into_iter().enumerate() {
                let outcome = outcomes.as_ref().map(|all| all[index]);
                match sender {
                    Sender::Request(reply) => drop(reply.send(outcome.map_err(Clone::clone))),
                    Sender::Writer(writer, flight) => writer.land(&node, flight, outcome.ok()),
                }
            }
        }
    }

    async fn next_batch(&self, not_before: Instant) -> (Vec<Write>, Vec<Sender>) {
        loop {
            let (idle, urgent) = {
                let queue = self.queue.lock();
                (queue.requests.is_empty() && queue.writers.is_empty(), queue.urgent)
            };
            if idle {
                self.wake.notified().await;
            } else if !urgent && Instant::now() < not_before {
                _ = timeout_at(not_before, self.wake.notified()).await;
            } else if let Some(batch) = self.take_batch() {
                return batch;
            }
        }
    }

    /// Requests go first, so that a stop never waits behind the turn that it stops. They fill at
    /// most half of a batch, so that they never starve the turns either.
    fn take_batch(&self) -> Option<(Vec<Write>, Vec<Sender>)> {
        let Queue { mut requests, mut writers, .. } = std::mem::take(&mut *self.queue.lock());
        let room = requests.len() + writers.len();
        let (mut writes, mut senders) = (Vec::with_capacity(room), Vec::with_capacity(room));
        let (mut sessions, mut names, mut bytes) = (BTreeSet::new(), BTreeSet::new(), 0);
        let size =
            |write: &Write| write.append.as_ref().map_or(0, |append| append.block.bytes.len());

        for (write, reply) in std::mem::take(&mut requests) {
            let is_first = bytes < MAX_BATCH_BYTES / 2
                && sessions.insert(write.session)
                && write.row().is_none_or(|row| names.insert(row.name.clone()));
            if is_first {
                bytes += size(&write);
                writes.push(write);
                senders.push(Sender::Request(reply));
            } else {
                requests.push_back((write, reply));
            }
        }
        for writer in std::mem::take(&mut writers) {
            if bytes >= MAX_BATCH_BYTES || sessions.contains(&writer.feed.turn().session) {
                writers.push_back(writer);
            } else if let Some((write, flight)) = writer.take_off() {
                bytes += size(&write);
                writes.push(write);
                senders.push(Sender::Writer(writer, flight));
            }
        }
        if !(requests.is_empty() && writers.is_empty()) {
            let mut queue = self.queue.lock();
            requests.append(&mut queue.requests);
            writers.append(&mut queue.writers);
            *queue = Queue { requests, writers, urgent: true };
        }
        (!writes.is_empty()).then_some((writes, senders))
    }

    /// Sends the same commit until its outcome is known. Giving up would leave every writer in it
    /// unsure of its position.
    async fn insist(&self, node: &Node, commit: Arc<Commit>) -> Result<Vec<Outcome>, StoreError> {
        if let Err(error @ (StoreError::Stopped(_) | StoreError::Damaged(_))) = self.health() {
            return Err(error);
        }
        let mut backoff = Duration::ZERO;
        loop {
            let error = match node.store.commit(commit.clone()).await {
                Ok(outcomes) => {
                    *self.trouble.lock() = None;
                    return Ok(outcomes);
                }
                Err(error) => error,
            };
            let passing = matches!(error, StoreError::Unavailable(_));
            // One lost reply is mended by the retry, and is no reason to turn callers away.
            if !(passing && backoff.is_zero())
                && self.trouble.lock().replace(error.clone()).is_none()
            {
                tracing::error!(%error, "commits are failing, so nothing is acknowledged");
            }
            if !passing {
                node.let_go(error.clone().into());
                return Err(error);
            }
            sleep(backoff).await;
            backoff = (backoff * 2 + Duration::from_millis(10)).min(MAX_BACKOFF);
        }
    }
}

fn shut_down() -> StoreError {
    StoreError::Stopped("this node has shut down".into())
}
