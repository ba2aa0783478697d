//! Deleting sessions that have been idle for too long.

use crate::Error;
use crate::node::Node;
use crate::session::Session;
use futures_util::future::try_join_all;
use std::sync::Arc;
use std::time::Duration;
use turnkeep_log::SessionId;

const PAGE: usize = 256;

impl Node {
    pub(super) async fn keep_expiring(self: Arc<Self>) {
        let Some(retention) = self.config.retention else { return };
        loop {
            tokio::time::sleep(
                (retention / 10).clamp(Duration::from_millis(100), Duration::from_secs(600)),
            )
            .await;
            if let Err(error) = self.expire(retention).await {
                tracing::warn!(%error, "idle sessions were not deleted");
            }
        }
    }

    async fn expire(&self, retention: Duration) -> Result<(), Error> {
        let (now, cutoff) = (self.now(), self.now().before(retention));
        let is_idle = |session: &&Session| {
            let waits = session.head.waits.iter().any(|wait| wait.expires > now.millis());
            !session.is_live() && !waits && session.head.updated < cutoff.millis()
        };
        // A session that was made after the cutoff cannot have been idle since before it.
        let mut before = SessionId::new(cutoff, 0, 0);
        loop {
            let page = self.store.list(None, Some(before), PAGE).await?;
            let Some(last) = page.last() else { return Ok(()) };
            before = last.id;
            let sessions = page.into_iter().map(Session::decode).collect::<Result<Vec<_>, _>>()?;
            try_join_all(sessions.iter().filter(is_idle).map(|session| self.remove(session)))
                .await?;
        }
    }
}
