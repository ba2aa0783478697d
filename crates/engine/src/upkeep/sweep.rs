//! Picking up what nobody asks about: stranded turns, and operations that have ended.

use super::Leases;
use crate::node::Node;
use crate::session::{AWAITING, Session};
use crate::{StoreError, Time};
use futures_util::future::join_all;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use turnkeep_lease::{Driver, Due, Lease};

/// An abandoned turn is left this long for a read to find and report. Then it is sealed unasked.
const UNREAD_FOR: Duration = Duration::from_secs(3600);
const REVIEW_EVERY: Duration = Duration::from_secs(30);
const PAGE: usize = 256;

impl Node {
    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        let (shortest, longest) = (Duration::from_millis(50), Duration::from_millis(500));
        let interval =
            (self.config.pickup_after / 2).min(self.config.renewal()).clamp(shortest, longest);
        loop {
            _ = timeout(interval, self.turns.sweep_again.notified()).await;
            if self.ready().is_ok()
                && let Err(error) = self.sweep().await
            {
                tracing::debug!(%error, "stranded turns cannot be read");
            }
        }
    }

    async fn sweep(self: &Arc<Self>) -> Result<(), StoreError> {
        let stranded = self.store.stranded().await?;
        let leases = Leases(self.store.leases().await?);
        let lapsed = leases.0.iter().filter(|lease| lease.lapsed_for.is_some());
        *self.membership.lapsed.lock() = lapsed.map(|lease| lease.node).collect();
        let living = leases.0.iter().filter(|lease| lease.lapsed_for.is_none()).count();

        let (mut asked, mut unasked) = (Vec::new(), Vec::new());
        for session in stranded.into_iter().map(Session::decode) {
            let session = session?;
            let Some(lease) = self.lease_under(&session, &leases) else { continue };
            if self.tails_of(session.latest_turn()) > 0 {
                asked.push((session, lease.due_on_attach(self.now(), &self.config.policy())));
            } else {
                unasked.push((session, self.due_unasked(&lease, self.now())));
            }
        }
        // Each node takes its share, in an order of its own, so that the turns spread.
        unasked.retain(|(_, due)| *due != Due::Nothing);
        unasked.sort_by_cached_key(|_| self.host.random());
        unasked.truncate(unasked.len().div_ceil(living.max(1)));

        let (done, finished) = tokio::sync::oneshot::channel();
        let node = self.clone();
        // As work, so that a shutdown parks what is taken over just as it begins.
        self.work.spawn(&*self.host, async move {
            join_all(asked.iter().chain(&unasked).map(|(it, due)| node.carry_out(it, *due))).await;
            _ = done.send(());
        });
        _ = finished.await;
        Ok(())
    }

    fn due_unasked(&self, lease: &Lease, now: Time) -> Due {
        match (lease.due(now, &self.config.policy()), lease.driver) {
            (Due::Seal(_), Driver::Lapsed { since }) if now < since + UNREAD_FOR => Due::Nothing,
            (due, _) => due,
        }
    }

    pub(super) async fn keep_reviewing_operations(self: Arc<Self>) {
        loop {
            sleep(REVIEW_EVERY).await;
            let mut before = None;
            while let Ok(page) = self.store.list(Some(AWAITING), before, PAGE).await
                && let Some(last) = page.last()
            {
                before = Some(last.id);
                let sessions = page.into_iter().filter_map(|row| Session::decode(row).ok());
                join_all(sessions.map(|session| self.review_operations(session))).await;
            }
        }
    }
}
