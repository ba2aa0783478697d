//! This node's one lease, which covers all its turns.

use crate::node::Node;
use crate::{Code, Error, Host, Store, StoreError};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use turnkeep_hub::Interruption;
use turnkeep_log::NodeId;

const RETRY: Duration = Duration::from_millis(200);

pub struct Membership {
    lease: Mutex<Held>,
    /// The nodes whose leases had lapsed at the last look.
    pub(super) lapsed: Mutex<BTreeSet<NodeId>>,
}

#[derive(Clone, Copy)]
struct Held {
    id: NodeId,
    /// Counted from before the store was asked, so it ends no later than the store thinks.
    until: Instant,
}

async fn join(store: &dyn Store, host: &dyn Host, span: Duration) -> Result<Held, StoreError> {
    let held = Held { id: NodeId(host.random()), until: Instant::now() + span };
    let silent = |_| Err(StoreError::Unavailable("it does not answer".into()));
    timeout(span, store.join(held.id, span)).await.unwrap_or_else(silent)?;
    Ok(held)
}

impl Membership {
    pub async fn join(
        store: &dyn Store,
        host: &dyn Host,
        span: Duration,
    ) -> Result<Self, StoreError> {
        Ok(Self { lease: Mutex::new(join(store, host, span).await?), lapsed: Mutex::default() })
    }

    pub fn id(&self) -> NodeId {
        self.lease.lock().id
    }

    pub fn health(&self) -> Result<(), Error> {
        let held = Instant::now() < self.lease.lock().until;
        let why = "this node cannot reach its store to renew its lease";
        if held { Ok(()) } else { Err(Error::new(Code::Unavailable, why)) }
    }
}

impl Node {
    pub(super) async fn keep_lease(self: Arc<Self>) {
        loop {
            let until = self.membership.lease.lock().until;
            sleep_until(until - (self.config.lease - self.config.renewal())).await;
            if !timeout_at(until, self.renew()).await.unwrap_or(false) {
                self.rejoin().await;
            }
        }
    }

    /// Tries until the store says yes or no.
    async fn renew(&self) -> bool {
        loop {
            let until = Instant::now() + self.config.lease;
            match self.store.renew(self.membership.id(), self.config.lease).await {
                Ok(renewed) => {
                    self.membership.lease.lock().until =
                        if renewed { until } else { Instant::now() };
                    return renewed;
                }
                Err(_) => sleep(RETRY.min(self.config.renewal() / 2)).await,
            }
        }
    }

    /// Gives up every turn, as others may have taken them, and starts again as a new node.
    async fn rejoin(self: &Arc<Self>) {
        tracing::warn!(node = %self.membership.id(), "the lease has lapsed, so its turns are let go");
        self.turns.drivers().iter().for_each(|writer| writer.lose());
        let held = loop {
            match join(&*self.store, &*self.host, self.config.lease).await {
                Ok(held) => break held,
                Err(error) => self.let_go(error.into()),
            }
            sleep(RETRY).await;
        };
        let old = std::mem::replace(&mut *self.membership.lease.lock(), held);
        // A turn may have opened under the old id meanwhile.
        self.turns.drivers().iter().filter(|writer| writer.is_of(old.id)).for_each(|it| it.lose());
        _ = timeout(self.config.renewal(), self.store.renew(old.id, Duration::ZERO)).await;
        for (name, feed) in self.turns.followed() {
            self.report_presence_soon(name, feed.turn());
        }
    }

    /// Stops every driver and ends every stream, because the store is lost.
    pub fn let_go(&self, why: Error) {
        self.turns.drivers().iter().for_each(|writer| writer.lose());
        let why = Interruption::Error(why.into());
        self.hub.feeds().iter().for_each(|feed| feed.interrupt(why.clone()));
    }
}
