//! Group commit: all that is pending on this node goes to the store as one batch, with one sync.

use super::overload::Overload;
use super::pace::{Haste, Pace, deadline};
use super::queue::{Batch, Queue, Queued, Sender};
use super::writer::{Ticket, Writer};
use crate::node::Node;
use crate::{Code, Error};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout_at};
use turnkeep_store::{Commit, Outcome, StoreError, Write};

const MAX_QUEUED_REQUESTS: usize = 65_536;
const MAX_BACKOFF: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Committer {
    queue: Mutex<Queue>,
    wake: Notify,
    /// Why the latest attempt at a commit failed.
    trouble: Mutex<Option<StoreError>>,
    overload: Mutex<Overload>,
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
        }
        self.wake.notify_one();
        Ok(outcome.await.unwrap_or_else(|_| Err(shut_down()))?)
    }

    /// Refuses a new turn while the ones that have been accepted are falling behind.
    pub fn has_room(&self) -> Result<(), Error> {
        match self.overload.lock().is_on(Instant::now(), || self.queue.lock().requests.len()) {
            true => Err(Error::new(Code::ResourceExhausted, "this node is overloaded; try again")),
            false => Ok(()),
        }
    }

    pub(super) fn enqueue(&self, writer: Arc<Writer>, ticket: Ticket, haste: Haste) {
        let mut queue = self.queue.lock();
        let list = queue.list(haste);
        list.push_back(Queued { writer, ticket, since: Instant::now() });
        let is_first = list.len() == 1;
        drop(queue);
        if is_first {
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
        let mut pace = Pace::new(tokio::runtime::Handle::current().metrics().num_workers());
        // Between batches it holds only lingering writers, older than those in the shared queue.
        let mut taken = Queue::default();
        for number in 1.. {
            let (Batch { writes, senders, .. }, due) = this.next_batch(&pace, &mut taken).await;
            let (count, sent) = (writes.len(), Instant::now());
            pace.note_sent(sent);
            this.overload.lock().note_sent(sent);
            let outcomes = this
                .insist(&node, Arc::new(Commit { node: node.membership.id(), number, writes }))
                .await;
            metrics::histogram!("turnkeep_commit_seconds").record(sent.elapsed());
            let mut deliveries = 0;
            for (index, sender) in senders.into_iter().enumerate() {
                let outcome = outcomes.as_ref().map(|all| all[index]);
                if let Ok(Outcome::Fenced) = outcome {
                    metrics::counter!("turnkeep_fenced_writes_total").increment(1);
                }
                match sender {
                    Sender::Request(reply) => drop(reply.send(outcome.map_err(Clone::clone))),
                    Sender::Writer(writer, flight) => {
                        deliveries += writer.land(&node, flight, outcome.ok()).max(1)
                    }
                }
            }
            pace.note_landed(deliveries);
            this.overload.lock().note_landed(Instant::now(), due, count);
        }
    }

    /// The next batch, and when the oldest thing in it was due.
    async fn next_batch(&self, pace: &Pace, taken: &mut Queue) -> (Batch, Instant) {
        loop {
            let now = Instant::now();
            let since = |list: &VecDeque<Queued>| list.front().map(|oldest| oldest.since);
            let (is_urgent, urgent_since, ripe_since, text_since) = {
                let queue = self.queue.lock();
                let text_since = since(&taken.lingering).or(since(&queue.lingering));
                (queue.is_urgent(), since(&queue.urgent), since(&queue.ripe), text_since)
            };
            let text_due =
                ripe_since.map(|_| pace.due_if_ripe()).or(text_since.map(|it| pace.due(it)));
            match text_due {
                None if !is_urgent => self.wake.notified().await,
                Some(due) if !is_urgent && now < due => {
                    _ = timeout_at(due, self.wake.notified()).await
                }
                _ => {
                    taken.append(&mut self.queue.lock());
                    let batch = taken.make_batch(pace.allowance(now));
                    if taken.is_urgent() {
                        self.queue.lock().put_back(taken);
                    }
                    if !batch.writes.is_empty() {
                        let dues = [urgent_since, ripe_since, text_since.map(deadline)];
                        return (batch, dues.into_iter().flatten().fold(now, Instant::min));
                    }
                }
            }
        }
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
