//! Keeping up with what other nodes write.

use crate::node::{Node, no_session};
use crate::{Error, SessionName, StoreError};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use turnkeep_hub::{Feed, Interruption};
use turnkeep_log::SessionId;
use turnkeep_store::LogRange;

/// How often a turn that is driven elsewhere is read when no hint comes.
const POLL: Duration = Duration::from_millis(100);
/// The least time between two such reads, however many hints come.
const REST: Duration = Duration::from_millis(2);
const SESSIONS_PER_READ: usize = 4096;

impl Node {
    /// Reads what the store has beyond each feed, in one request.
    pub async fn catch_up(&self, feeds: &[Arc<Feed>]) -> Result<(), StoreError> {
        let range =
            |feed: &Arc<Feed>| LogRange::turn(feed.turn(), feed.inspect(|it| it.position()));
        let ranges = Vec::from_iter(feeds.iter().map(range));
        let mut result = Ok(());
        for ((feed, range), logs) in feeds.iter().zip(&ranges).zip(self.store.read(&ranges).await?)
        {
            for log in logs {
                let extended = log.records(range.from).and_then(|new| feed.extend(range.from, new));
                if let Err(damage) = extended.map_err(StoreError::from) {
                    feed.interrupt(Interruption::Error(Error::from(damage.clone()).into()));
                    result = Err(damage);
                }
            }
        }
        result
    }

    pub(super) async fn keep_following(self: Arc<Self>) {
        loop {
            if self.follow_once().await {
                sleep(REST).await;
                _ = timeout(POLL, self.turns.look_again.notified()).await;
            } else {
                self.turns.look_again.notified().await;
            }
        }
    }

    /// `false` if there is nothing to follow.
    async fn follow_once(&self) -> bool {
        let feeds = Vec::from_iter(self.turns.followed().into_iter().map(|(_, feed)| feed));
        let parked = || feeds.iter().filter(|feed| feed.inspect(|it| it.is_parked())).count();
        let parked_before = parked();
        for some in feeds.chunks(SESSIONS_PER_READ) {
            if let Err(error) = self.catch_up(some).await {
                tracing::debug!(%error, "followed turns cannot be read");
            }
        }
        if parked() > parked_before {
            self.turns.sweep_again.notify_one();
        }
        !feeds.is_empty()
    }

    pub(super) async fn keep_taking_hints(self: Arc<Self>) {
        loop {
            let mut changed = self.store.changed().await;
            if changed.iter().any(|session| self.turns.follows(*session)) {
                self.turns.look_again.notify_one();
            }
            changed.retain(|session| self.turns.driver(*session).is_some());
            _ = self.check_epochs(&changed, &[]).await;
        }
    }

    /// Finds out, even with every hint lost, of quiet turns that were stopped or deleted elsewhere.
    pub(super) async fn keep_checking_epochs(self: Arc<Self>) {
        loop {
            sleep(self.config.renewal() / 2).await;
            let followed = self.turns.followed();
            let driven = self.turns.drivers().into_iter().map(|writer| writer.turn.session);
            let sessions =
                Vec::from_iter(driven.chain(followed.iter().map(|it| it.1.turn().session)));
            _ = self.check_epochs(&sessions, &followed).await;
        }
    }

    /// `followed` is in the order of its turns.
    async fn check_epochs(
        &self,
        sessions: &[SessionId],
        followed: &[(SessionName, Arc<Feed>)],
    ) -> Result<(), StoreError> {
        for sessions in sessions.chunks(SESSIONS_PER_READ) {
            for (session, epoch) in sessions.iter().zip(self.store.epochs(sessions).await?) {
                self.turns.observe(*session, epoch.unwrap_or(turnkeep_log::Epoch(u64::MAX)));
                if epoch.is_none() {
                    let first =
                        followed.partition_point(|(_, feed)| feed.turn().session < *session);
                    for (name, feed) in
                        followed[first..].iter().take_while(|it| it.1.turn().session == *session)
                    {
                        feed.interrupt(Interruption::Error(no_session(name).into()));
                    }
                }
            }
        }
        Ok(())
    }
}
