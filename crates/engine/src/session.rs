//! A session's record, and the transitions that it goes through.
//!
//! [`Head`] and the rows below it are part of the stored format: add fields, never renumber.

use crate::SessionName;
use prost::Message;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use turnkeep_log::{Epoch, NodeId, SessionId, Time, TurnId};
use turnkeep_proto::{AssistantSessionState as State, Capabilities, SessionCheckpoint};
use turnkeep_store::{Change, Driver, SessionRow, StoreError, Tag, Write};

#[derive(Clone, Debug)]
pub struct Session {
    pub id: SessionId,
    pub name: SessionName,
    pub epoch: Epoch,
    /// Zero until the session is stored.
    pub revision: u64,
    pub turn: u32,
    /// Not idle exactly when `head.live` is set.
    pub driver: Driver,
    pub head: Head,
}

#[derive(Clone, PartialEq, Message)]
pub struct Head {
    #[prost(string, tag = "1")]
    pub requestor: String,
    #[prost(uint64, tag = "2")]
    pub created: u64,
    #[prost(uint64, tag = "3")]
    pub updated: u64,
    #[prost(string, tag = "4")]
    pub display_name: String,
    #[prost(message, optional, tag = "5")]
    pub checkpoint: Option<SessionCheckpoint>,
    #[prost(string, repeated, tag = "6")]
    pub suggestions: Vec<String>,
    #[prost(string, repeated, tag = "7")]
    pub touched_apps: Vec<String>,
    /// Some turn has declared `PROJECT_SCOPE`.
    #[prost(bool, tag = "8")]
    pub project_scope: bool,
    /// Something finished with no client attached, and none has attached since.
    #[prost(bool, tag = "9")]
    pub unreviewed: bool,
    /// Those of the latest turn.
    #[prost(message, required, tag = "10")]
    pub capabilities: Capabilities,
    /// The turn in which the latest run began.
    #[prost(uint32, tag = "11")]
    pub run_began: u32,
    /// What that run waits for. With no live turn, the run is paused exactly when there are some.
    #[prost(message, repeated, tag = "12")]
    pub waits: Vec<Wait>,
    #[prost(message, optional, tag = "13")]
    pub live: Option<Live>,
    /// Its published artifacts are being removed, so it takes no more turns.
    #[prost(bool, tag = "14")]
    pub deleting: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Live {
    #[prost(uint64, tag = "1")]
    pub started: u64,
    /// Crashes since a step last finished.
    #[prost(uint32, tag = "2")]
    pub crashes: u32,
    #[prost(uint64, tag = "3")]
    pub parked_at: u64,
    /// The nodes that have a client attached, or had when they died.
    #[prost(fixed64, repeated, tag = "4")]
    pub watchers: Vec<u64>,
    #[prost(uint64, tag = "5")]
    pub last_detach: u64,
    /// Since when the driver has been polling an operation.
    #[prost(uint64, optional, tag = "6")]
    pub awaiting_since: Option<u64>,
    #[prost(string, repeated, tag = "7")]
    pub touched_apps: Vec<String>,
}

/// A pending card or operation.
#[derive(Clone, PartialEq, Message)]
pub struct Wait {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(uint64, tag = "2")]
    pub expires: u64,
    /// It is an operation that has not been seen to end.
    #[prost(bool, tag = "3")]
    pub running: bool,
}

/// The row that each card and operation gets when it is issued.
#[derive(Clone, PartialEq, Message)]
pub struct IssuedRow {
    #[prost(bool, tag = "1")]
    pub is_operation: bool,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub handle: String,
}

/// A row that points to a turn: the one that an idempotency key or a message opened, that settled a wait, or
/// that holds an artifact.
#[derive(Clone, PartialEq, Message)]
pub struct TurnRow {
    #[prost(uint32, tag = "1")]
    pub turn: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub request_digest: Vec<u8>,
    #[prost(enumeration = "turnkeep_log::record::Verdict", tag = "3")]
    pub verdict: i32,
}

/// The key of a row.
#[derive(Clone, Copy)]
pub enum RowKey<'a> {
    Idempotency(&'a str),
    Issued(&'a str),
    Settled(&'a str),
    Artifact(&'a str),
    Message(&'a str),
}

impl RowKey<'_> {
    pub fn text(self) -> String {
        match self {
            Self::Idempotency(key) => format!("key/{key}"),
            Self::Issued(id) => format!("issued/{id}"),
            Self::Settled(id) => format!("settled/{id}"),
            Self::Artifact(id) => format!("artifact/{id}"),
            Self::Message(id) => format!("message/{id}"),
        }
    }

    pub fn with(self, value: &impl Message) -> (String, bytes::Bytes) {
        (self.text(), value.encode_to_vec().into())
    }
}

/// The listing of all sessions that wait for an operation.
pub const AWAITING: Tag = Tag(0);

/// The listing of an app's sessions, under a filter. Readers check each session again, so two
/// listings that share a tag cost time and reveal nothing.
pub fn listing(app: &str, requestor: Option<&str>, state: Option<State>) -> Tag {
    let filter = [state.map_or(0, |state| state as u8), u8::from(requestor.is_some())];
    let digest = Sha256::new().chain_update(filter).chain_update(app).chain_update([0]);
    let digest = digest.chain_update(requestor.unwrap_or_default()).finalize();
    Tag(digest.iter().take(8).fold(0, |tag, byte| tag << 8 | u64::from(*byte)))
}

impl Session {
    pub fn new(id: SessionId, name: SessionName, requestor: &str, now: Time) -> Self {
        let (requestor, now) = (requestor.to_owned(), now.millis());
        let head = Head { requestor, created: now, updated: now, ..Head::default() };
        Self { id, name, epoch: Epoch(0), revision: 0, turn: 0, driver: Driver::Idle, head }
    }

    pub fn decode(row: SessionRow) -> Result<Self, StoreError> {
        let SessionRow { id, name, epoch, revision, turn, driver, body, .. } = row;
        let name = SessionName::stored(&name);
        Ok(Self { id, name, epoch, revision, turn, driver, head: Head::decode(body)? })
    }

    /// The next revision after `edit`, and the write that stores it in place of this one.
    pub fn revise(&self, edit: impl FnOnce(&mut Self)) -> (Self, Write) {
        let mut next = Self { revision: self.revision + 1, ..self.clone() };
        edit(&mut next);
        let row = Arc::new(SessionRow {
            id: next.id,
            name: next.name.as_str().to_owned(),
            epoch: next.epoch,
            revision: next.revision,
            turn: next.turn,
            driver: next.driver,
            tags: next.tags(),
            body: next.head.encode_to_vec().into(),
        });
        let change = if self.revision == 0 { Change::Create(row) } else { Change::Replace(row) };
        (next, self.write(change))
    }

    pub fn write(&self, change: Change) -> Write {
        Write { session: self.id, epoch: self.epoch, change, append: None, rows: Vec::new() }
    }

    fn tags(&self) -> Vec<Tag> {
        let (requestor, state) = (Some(self.head.requestor.as_str()), Some(self.state()));
        let filters = [(None, None), (requestor, None), (None, state), (requestor, state)];
        let listings = filters.map(|(requestor, state)| listing(self.name.app(), requestor, state));
        listings.into_iter().chain(self.awaits_operation().then_some(AWAITING)).collect()
    }

    pub fn latest_turn(&self) -> TurnId {
        TurnId { session: self.id, number: self.turn }
    }

    pub fn is_live(&self) -> bool {
        self.head.live.is_some()
    }

    pub fn apps_touched_by_live_turn<C: FromIterator<String>>(&self) -> C {
        self.head.live.iter().flat_map(|live| live.touched_apps.clone()).collect()
    }

    pub fn awaits_operation(&self) -> bool {
        self.head.waits.iter().any(|wait| wait.running)
    }

    pub fn state(&self) -> State {
        match (self.is_live() || self.awaits_operation(), self.head.unreviewed) {
            (true, _) => State::Processing,
            (false, true) => State::PendingReview,
            (false, false) => State::Idle,
        }
    }

    /// Changes the driver, which fences the one before.
    pub fn hand_to(&mut self, driver: Driver) {
        (self.epoch, self.driver) = (self.epoch.next(), driver);
    }

    pub fn edit_live(&mut self, edit: impl FnOnce(&mut Live)) {
        self.head.live.as_mut().map(edit);
    }

    /// Ends the live turn. `attended` says whether any client is attached.
    pub fn seal(&mut self, now: Time, attended: bool) {
        self.hand_to(Driver::Idle);
        (self.head.live, self.head.unreviewed, self.head.updated) = (None, !attended, now.millis());
    }
}

impl Live {
    pub fn is_watched_from(&self, node: NodeId) -> bool {
        self.watchers.contains(&node.0)
    }

    pub fn set_watched_from(&mut self, node: NodeId, watched: bool, now: Time) {
        if watched && !self.is_watched_from(node) {
            self.watchers.push(node.0);
        } else if !watched && self.is_watched_from(node) {
            self.watchers.retain(|watcher| *watcher != node.0);
            self.last_detach = self.last_detach.max(now.millis());
        }
    }
}
