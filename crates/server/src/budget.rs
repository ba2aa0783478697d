//! Bounds on the memory that slow clients can hold, across the process.
//!
//! Small bodies and events are not counted, so ordinary turns go on when a budget is spent.

use bytes::Bytes;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use turnkeep::{Code, Error};

const SMALL_BYTES: usize = 32 << 10;

pub static UNFINISHED_BODIES: Budget =
    Budget::new("large request bodies that are being sent", 128 << 20);
pub static UNREAD_EVENTS: Budget =
    Budget::new("large events that clients have not read", 256 << 20);

pub struct Budget {
    what: &'static str,
    limit: usize,
    used: AtomicUsize,
}

/// A part of a budget, given back when it is dropped.
pub struct Claim {
    budget: &'static Budget,
    bytes: usize,
}

struct Claimed(Bytes, #[allow(dead_code, reason = "it is held to be dropped")] Claim);

impl Budget {
    const fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, used: AtomicUsize::new(0) }
    }

    pub fn claim(&'static self) -> Claim {
        Claim { budget: self, bytes: 0 }
    }

    /// Refuses something large while the budget is spent.
    pub fn admit(&self, bytes: usize) -> Result<(), Error> {
        if bytes <= SMALL_BYTES || self.used.load(Relaxed) <= self.limit {
            return Ok(());
        }
        Err(Error::new(
            Code::ResourceExhausted,
            format!("the limit of {} bytes in {} is reached", self.limit, self.what),
        ))
    }

    /// Counts `bytes` until their last copy is dropped.
    pub fn count(&'static self, bytes: Bytes) -> Bytes {
        if bytes.len() <= SMALL_BYTES {
            return bytes;
        }
        let mut claim = self.claim();
        claim.grow_to(bytes.len());
        Bytes::from_owner(Claimed(bytes, claim))
    }
}

impl Claim {
    pub fn grow_to(&mut self, bytes: usize) {
        if bytes > SMALL_BYTES {
            self.budget.used.fetch_add(bytes - std::mem::replace(&mut self.bytes, bytes), Relaxed);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.used.fetch_sub(self.bytes, Relaxed);
        }
    }
}

impl AsRef<[u8]> for Claimed {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
