//! Leaving: drain, park, hand off.

use crate::commit::Order;
use crate::node::Node;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::time::timeout;
use turnkeep_hub::Interruption;

/// How long each last write may take. A turn that is not parked by then is treated as crashed.
const LAST_WRITES: Duration = Duration::from_secs(5);

impl Node {
    pub async fn shutdown(&self) {
        self.draining.store(true, SeqCst);
        for (order, patience) in [(Order::Drain, self.config.drain), (Order::Park, LAST_WRITES)] {
            self.turns.drivers().iter().for_each(|writer| writer.give(order));
            _ = timeout(patience, self.work.idle()).await;
        }
        self.turns.drivers().iter().for_each(|writer| writer.lose());
        self.loops.close();
        self.loops.idle().await;
        self.committer.close();
        self.hub.feeds().iter().for_each(|feed| feed.interrupt(Interruption::Handoff));

        _ = timeout(LAST_WRITES, self.store.renew(self.membership.id(), Duration::ZERO)).await;
        _ = timeout(LAST_WRITES, self.work.idle()).await;
        if let Err(error) = self.store.close().await {
            tracing::warn!(%error, "the store did not close cleanly; it recovers at the next start");
        }
    }
}
