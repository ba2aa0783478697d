//! A session's record.

use bytes::Bytes;
use turnkeep_log::{Epoch, NodeId, SessionId};

/// The small record that each session has. Its history is in its turns' logs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionRow {
    /// Its identity, which also orders listings.
    pub id: SessionId,
    /// Its name, unique among the sessions that exist.
    pub name: String,
    /// The epoch that writes must carry.
    pub epoch: Epoch,
    /// Rises by one with each replacement of this record.
    pub revision: u64,
    /// The number of its latest turn.
    pub turn: u32,
    /// Who drives that turn.
    pub driver: Driver,
    /// The listings that it is in.
    pub tags: Vec<Tag>,
    /// The rest, which only the engine reads.
    pub body: Bytes,
}

/// Who drives a session's latest turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Nobody: no turn is live.
    Idle,
    /// Nobody, though the turn is live.
    Parked,
    /// This node, for as long as it holds its lease.
    Node(NodeId),
}

/// The key of a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(pub u64);
