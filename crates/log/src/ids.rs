//! Names and counters.

use std::fmt;

/// A session's identity. A name that is used again after a delete gets a new one.
///
/// The high bits are the time of creation, so that recent sessions lie together in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u128);

impl SessionId {
    /// `counter` orders the sessions of one millisecond.
    pub fn new(created: crate::Time, counter: u16, random: u64) -> Self {
        Self(u128::from(created.millis() << 16 | u64::from(counter)) << 64 | u128::from(random))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// One turn of one session. Turns count from 1; log 0 holds a session's seed messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TurnId {
    /// The session.
    pub session: SessionId,
    /// The turn's place in it.
    pub number: u32,
}

impl TurnId {
    /// Reads the turn from its id, or from an id derived from it, if it belongs to `session`.
    pub fn parse(text: &str, session: SessionId) -> Option<Self> {
        let number = text.split('-').nth(1)?.parse().ok()?;
        let turn = Self { session, number };
        let rest = text.strip_prefix(&turn.to_string())?;
        (rest.is_empty() || rest.starts_with('-')).then_some(turn)
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.session.0 as u64, self.number)
    }
}

/// One process, for as long as it holds one lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u64);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A session's fencing number. It rises whenever the driver changes or is stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u64);

impl Epoch {
    /// The epoch that fences this one.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A place in a turn's log: the number of entries before it. Each delta is one entry, and so is
/// each other record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    /// The position that many entries on.
    pub fn advance(self, entries: u64) -> Self {
        Self(self.0 + entries)
    }
}

/// An event's number in its turn, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub i64);
