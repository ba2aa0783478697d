//! Encoding an event once for all the tails that read it.

use bytes::Bytes;
use std::collections::VecDeque;
use turnkeep_proto::{Capabilities, Event};
use turnkeep_snapshot::Cursor;

const MAX_PIECES: usize = 32;
const MAX_BYTES: usize = 2 << 20;

/// A wire format.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// Tails whose formats have the same name share their bytes.
    pub name: &'static str,
    /// Appends one event, with its framing.
    pub encode: fn(&Event, &mut Vec<u8>),
}

impl Format {
    /// Encodes `events`, one after the other.
    pub fn encode_all(&self, events: &[Event]) -> Bytes {
        let mut bytes = Vec::with_capacity(256);
        events.iter().for_each(|event| (self.encode)(event, &mut bytes));
        bytes.into()
    }
}

/// All that the bytes of a read depend on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key {
    pub from: Cursor,
    pub retractions: u64,
    pub capabilities: Capabilities,
    pub format: &'static str,
}

/// The latest reads. Tails that keep up follow the same chain of cursors, so each finds its next
/// piece here once the first has encoded it.
#[derive(Default)]
pub(crate) struct Recent {
    pieces: VecDeque<(Key, Cursor, Bytes)>,
    bytes: usize,
}

impl Recent {
    pub fn get(&self, key: &Key) -> Option<(Cursor, Bytes)> {
        let (_, next, bytes) = self.pieces.iter().rev().find(|piece| piece.0 == *key)?;
        Some((*next, bytes.clone()))
    }

    pub fn put(&mut self, key: Key, next: Cursor, bytes: Bytes) {
        self.bytes += bytes.len();
        self.pieces.push_back((key, next, bytes));
        while self.pieces.len() > MAX_PIECES || self.bytes > MAX_BYTES {
            self.bytes -= self.pieces.pop_front().map_or(0, |piece| piece.2.len());
        }
    }
}
