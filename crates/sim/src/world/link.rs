//! One node's way to the store: slow, and sometimes broken.

use super::World;
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;
use turnkeep_log::{Epoch, NodeId, SessionId, TurnLog};
use turnkeep_store::*;

pub struct Link {
    world: Weak<World>,
    pub slot: usize,
    pub state: Mutex<State>,
    hinted: Notify,
}

#[derive(Default)]
pub struct State {
    pub partitioned: bool,
    pub replies_to_lose: u32,
    pub loses_hints: bool,
    hints: Vec<SessionId>,
    last_sent: u64,
}

fn unreachable() -> StoreError {
    StoreError::Unavailable("the simulated network".into())
}

impl Link {
    pub fn new(world: &World, slot: usize) -> Arc<Self> {
        Arc::new(Self {
            world: world.this.clone(),
            slot,
            state: Mutex::default(),
            hinted: Notify::new(),
        })
    }

    /// Tells the node of changed sessions, unless the hint is lost on its way.
    pub fn hint(&self, sessions: impl Iterator<Item = SessionId>) {
        let mut state = self.state.lock();
        if !state.loses_hints && !state.partitioned {
            state.hints.extend(sessions);
            self.hinted.notify_one();
        }
    }

    /// One way through the network.
    async fn travel(&self) -> Result<Arc<World>, StoreError> {
        let world = self.world.upgrade().ok_or_else(unreachable)?;
        sleep(world.millis(0..4)).await;
        if self.state.lock().partitioned {
            sleep(world.millis(0..300)).await;
            return Err(unreachable());
        }
        Ok(world)
    }

    async fn call<T, F>(&self, call: impl FnOnce(Arc<EmbeddedStore>) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let store = self.travel().await?.state.lock().store.clone();
        let result = call(store).await;
        self.travel().await?;
        result
    }
}

#[async_trait]
impl Store for Link {
    async fn commit(&self, commit: Arc<Commit>) -> Result<Vec<Outcome>, StoreError> {
        let (world, slot) = (self.travel().await?, self.slot);
        let (is_repeat, loses_reply) = {
            let mut state = self.state.lock();
            let loses_reply = state.replies_to_lose > 0;
            state.replies_to_lose -= u32::from(loses_reply);
            (std::mem::replace(&mut state.last_sent, commit.number) == commit.number, loses_reply)
        };
        if world.disk.is_some() {
            return world.apply(slot, commit, is_repeat).await;
        }
        // Once it is on its way, a commit arrives even if its sender dies or gives up.
        let (reply, answer) = oneshot::channel();
        world.spawn(|world| async move {
            let late = loses_reply && world.random(..2) == 0;
            sleep(world.millis(if late { 0..100 } else { 0..3 })).await;
            drop(reply.send(world.apply(slot, commit, is_repeat || loses_reply).await));
        });
        if loses_reply {
            sleep(world.millis(0..10)).await;
            return Err(unreachable());
        }
        let outcomes = answer.await.map_err(|_| unreachable())?;
        self.travel().await?;
        outcomes
    }

    async fn session(&self, name: &str) -> Result<Option<SessionRow>, StoreError> {
        self.call(async |store| store.session(name).await).await
    }

    async fn epochs(&self, sessions: &[SessionId]) -> Result<Vec<Option<Epoch>>, StoreError> {
        self.call(async |store| store.epochs(sessions).await).await
    }

    async fn row(&self, session: SessionId, key: &str) -> Result<Option<Bytes>, StoreError> {
        self.call(async |store| store.row(session, key).await).await
    }

    async fn rows(&self, session: SessionId) -> Result<Vec<(String, Bytes)>, StoreError> {
        self.call(async |store| store.rows(session).await).await
    }

    async fn read(&self, ranges: &[LogRange]) -> Result<Vec<Vec<TurnLog>>, StoreError> {
        self.call(async |store| store.read(ranges).await).await
    }

    async fn list(
        &self,
        tag: Option<Tag>,
        before: Option<SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionRow>, StoreError> {
        self.call(async |store| store.list(tag, before, limit).await).await
    }

    async fn stranded(&self) -> Result<Vec<SessionRow>, StoreError> {
        self.call(async |store| store.stranded().await).await
    }

    async fn join(&self, node: NodeId, span: Duration) -> Result<(), StoreError> {
        self.call(async |store| store.join(node, span).await).await
    }

    async fn renew(&self, node: NodeId, span: Duration) -> Result<bool, StoreError> {
        self.call(async |store| store.renew(node, span).await).await
    }

    async fn leases(&self) -> Result<Vec<NodeLease>, StoreError> {
        self.call(async |store| store.leases().await).await
    }

    async fn changed(&self) -> Vec<SessionId> {
        self.hinted.notified().await;
        std::mem::take(&mut self.state.lock().hints)
    }

    async fn close(&self) -> Result<(), StoreError> {
        self.call(async |store| store.close().await).await
    }
}
