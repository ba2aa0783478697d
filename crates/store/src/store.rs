//! The contract.

use crate::{Commit, Outcome, SessionRow, StoreError, Tag};
use async_trait::async_trait;
use bytes::Bytes;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;
use turnkeep_log::{Epoch, NodeId, Position, SessionId, TurnId, TurnLog};

/// Durable storage for sessions. Every read sees each commit that was answered before it began.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Applies the writes that pass, durably, and answers each, in order.
    async fn commit(&self, commit: Arc<Commit>) -> Result<Vec<Outcome>, StoreError>;

    /// The session with this name.
    async fn session(&self, name: &str) -> Result<Option<SessionRow>, StoreError>;

    /// The epoch of each of these sessions, or `None` for one that is gone.
    async fn epochs(&self, sessions: &[SessionId]) -> Result<Vec<Option<Epoch>>, StoreError>;

    /// The value that a session keeps under `key`.
    async fn row(&self, session: SessionId, key: &str) -> Result<Option<Bytes>, StoreError>;

    /// All the values that a session keeps, in order of their keys.
    async fn rows(&self, session: SessionId) -> Result<Vec<(String, Bytes)>, StoreError>;

    /// For each range, the turns that have records in it, in order.
    async fn read(&self, ranges: &[LogRange]) -> Result<Vec<Vec<TurnLog>>, StoreError>;

    /// Up to `limit` sessions with ids below `before`, highest first: those with `tag`, or all.
    async fn list(
        &self,
        tag: Option<Tag>,
        before: Option<SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionRow>, StoreError>;

    /// The sessions whose live turn is parked, or is driven by a node that holds no lease.
    async fn stranded(&self) -> Result<Vec<SessionRow>, StoreError>;

    /// Gives a new node its lease.
    async fn join(&self, node: NodeId, span: Duration) -> Result<(), StoreError>;

    /// Makes a lease last `span` from now, which ends it if that is zero. `false` if it has lapsed:
    /// such a lease is never renewed.
    async fn renew(&self, node: NodeId, span: Duration) -> Result<bool, StoreError>;

    /// The present and recent leases, by the store's clock. Any other lapsed long ago.
    async fn leases(&self) -> Result<Vec<NodeLease>, StoreError>;

    /// Waits until other nodes have changed some sessions, and names them. This is only a hint to
    /// look sooner: a store may lose any or all of them.
    async fn changed(&self) -> Vec<SessionId> {
        std::future::pending().await
    }

    /// Finishes background work and lets go of the store.
    async fn close(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

/// Part of a session's logs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogRange {
    /// The session.
    pub session: SessionId,
    /// Its turns.
    pub turns: RangeInclusive<u32>,
    /// Where to begin in the first of them.
    pub from: Position,
}

impl LogRange {
    /// One turn, from a position on.
    pub fn turn(turn: TurnId, from: Position) -> Self {
        Self { session: turn.session, turns: turn.number..=turn.number, from }
    }

    /// Whole turns.
    pub fn turns(session: SessionId, turns: RangeInclusive<u32>) -> Self {
        Self { session, turns, from: Position(0) }
    }
}

/// One node's lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeLease {
    /// The node.
    pub node: NodeId,
    /// How long ago it lapsed, or `None` while it is held.
    pub lapsed_for: Option<Duration>,
}
