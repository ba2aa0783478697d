//! The stored format: keys, values and frames. Add fields, never renumber.
//!
//! | Index key | Value |
//! |---|---|
//! | `l` id | the [`Standing`] of a session with a live turn |
//! | `m` | [`Meta`] |
//! | `n` name | the session's id |
//! | `r` id key | a row |
//! | `s` id | the session's record |
//! | `t` tag id | nothing |
//!
//! Ids are inverted under `s` and `t`, so that a scan goes from the newest. The logs table is keyed
//! by id, turn and the position after the chunk; a value is its start and its zstd-compressed block.

use crate::commit::Standing;
use crate::{Driver, SessionRow, StoreError, Tag};
use bytes::Bytes;
use prost::Message;
use turnkeep_log::{Epoch, NodeId, Position, SessionId, TurnId};

/// The version of all this, kept in the folder's `FORMAT` file.
pub const VERSION: u32 = 1;

pub const LIVE: u8 = b'l';
pub const META: &[u8] = b"m";

pub fn live_key(id: SessionId) -> Vec<u8> {
    [&[LIVE][..], &id.0.to_be_bytes()].concat()
}

pub fn name_key(name: &str) -> Vec<u8> {
    [b"n", name.as_bytes()].concat()
}

pub fn row_key(id: SessionId, key: &str) -> Vec<u8> {
    [&b"r"[..], &id.0.to_be_bytes(), key.as_bytes()].concat()
}

/// The prefix of one tag's entries, or of all sessions' records.
pub fn listing_prefix(tag: Option<Tag>) -> Vec<u8> {
    tag.map_or_else(|| b"s".to_vec(), |tag| [&b"t"[..], &tag.0.to_be_bytes()].concat())
}

pub fn listing_key(tag: Option<Tag>, id: SessionId) -> Vec<u8> {
    let mut key = listing_prefix(tag);
    key.extend((!id.0).to_be_bytes());
    key
}

pub fn session_key(id: SessionId) -> Vec<u8> {
    listing_key(None, id)
}

pub fn chunk_key(turn: TurnId, end: Position) -> Vec<u8> {
    [&turn.session.0.to_be_bytes()[..], &turn.number.to_be_bytes(), &end.0.to_be_bytes()].concat()
}

/// The turn's number and the position in a [`chunk_key`].
pub fn parse_chunk_key(key: &[u8]) -> Result<(u32, Position), StoreError> {
    let last = trailing_id(key)?.0;
    Ok(((last >> 64) as u32, Position(last as u64)))
}

/// The id that `bytes` end with.
pub fn trailing_id(bytes: &[u8]) -> Result<SessionId, StoreError> {
    let id = bytes.last_chunk().ok_or_else(|| StoreError::Damaged("a key is too short".into()))?;
    Ok(SessionId(u128::from_be_bytes(*id)))
}

/// The first key after all that begin with `prefix`.
pub fn after_prefix(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    match end.last_mut() {
        Some(byte) => *byte += 1,
        None => end = vec![u8::MAX; prefix.len() + 64],
    }
    end
}

/// One commit, as the changes that it makes.
#[derive(Message)]
pub struct Frame {
    #[prost(message, repeated, tag = "1")]
    pub puts: Vec<Put>,
    #[prost(message, repeated, tag = "2")]
    pub appends: Vec<StoredAppend>,
    /// The ids of deleted sessions.
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub deleted: Vec<Vec<u8>>,
    /// The sender's lease, which tells a later process when this one was last alive.
    #[prost(message, optional, tag = "4")]
    pub lease: Option<StoredLease>,
}

#[derive(Message)]
pub struct Put {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    /// Absent to remove the key.
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub value: Option<Bytes>,
}

#[derive(Message)]
pub struct StoredAppend {
    #[prost(fixed64, tag = "1")]
    pub session_high: u64,
    #[prost(fixed64, tag = "2")]
    pub session_low: u64,
    #[prost(uint32, tag = "3")]
    pub turn: u32,
    #[prost(uint64, tag = "4")]
    pub start: u64,
    #[prost(uint64, tag = "5")]
    pub entries: u64,
    #[prost(bytes = "bytes", tag = "6")]
    pub block: Bytes,
}

impl StoredAppend {
    pub fn turn_id(&self) -> TurnId {
        let session = SessionId(u128::from(self.session_high) << 64 | u128::from(self.session_low));
        TurnId { session, number: self.turn }
    }
}

#[derive(Clone, Copy, Message)]
pub struct StoredLease {
    #[prost(fixed64, tag = "1")]
    pub node: u64,
    #[prost(uint64, tag = "2")]
    pub until: u64,
}

#[derive(Clone, Message)]
pub struct Meta {
    /// The watermark: the tables hold all that came before this segment.
    #[prost(uint64, tag = "1")]
    pub first_segment: u64,
    #[prost(message, repeated, tag = "2")]
    pub leases: Vec<StoredLease>,
    /// Whether the tables' files may still hold something that was deleted.
    #[prost(bool, tag = "3")]
    pub holds_deleted: bool,
}

/// A session's record under `s`, or with only the first six fields its standing under `l`.
#[derive(Message)]
struct StoredSession {
    #[prost(uint64, tag = "1")]
    epoch: u64,
    #[prost(uint64, tag = "2")]
    revision: u64,
    #[prost(uint32, tag = "3")]
    turn: u32,
    #[prost(bool, tag = "4")]
    live: bool,
    #[prost(fixed64, optional, tag = "5")]
    node: Option<u64>,
    #[prost(uint64, tag = "6")]
    end: u64,
    #[prost(string, tag = "7")]
    name: String,
    #[prost(fixed64, repeated, tag = "8")]
    tags: Vec<u64>,
    #[prost(bytes = "bytes", tag = "9")]
    body: Bytes,
}

impl StoredSession {
    fn of(standing: &Standing) -> Self {
        Self {
            epoch: standing.epoch.0,
            revision: standing.revision,
            turn: standing.turn,
            live: standing.driver != Driver::Idle,
            node: if let Driver::Node(node) = standing.driver { Some(node.0) } else { None },
            end: standing.end.0,
            ..Self::default()
        }
    }

    fn standing(&self) -> Standing {
        let driver = match (self.live, self.node) {
            (false, _) => Driver::Idle,
            (true, None) => Driver::Parked,
            (true, Some(node)) => Driver::Node(NodeId(node)),
        };
        let (epoch, end) = (Epoch(self.epoch), Position(self.end));
        Standing { epoch, revision: self.revision, turn: self.turn, driver, end }
    }
}

pub fn encode_standing(standing: &Standing) -> Bytes {
    StoredSession::of(standing).encode_to_vec().into()
}

pub fn decode_standing(value: Bytes) -> Result<Standing, StoreError> {
    Ok(StoredSession::decode(value)?.standing())
}

pub fn encode_session(row: &SessionRow, standing: &Standing) -> Bytes {
    let tags = row.tags.iter().map(|tag| tag.0).collect();
    let (name, body) = (row.name.clone(), row.body.clone());
    StoredSession { name, tags, body, ..StoredSession::of(standing) }.encode_to_vec().into()
}

pub fn decode_session(id: SessionId, value: Bytes) -> Result<SessionRow, StoreError> {
    let stored = StoredSession::decode(value)?;
    let Standing { epoch, revision, turn, driver, .. } = stored.standing();
    let tags = stored.tags.into_iter().map(Tag).collect();
    Ok(SessionRow { id, name: stored.name, epoch, revision, turn, driver, tags, body: stored.body })
}
