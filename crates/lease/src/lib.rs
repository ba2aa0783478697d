//! The lease on a live turn: `RUNNING`, `DISCONNECTED`, `RESUMING` or `ABANDONED`, and what is due.
//!
//! Both follow from a few stored facts and the time, which is handed in. There is no clock and no
//! I/O here, so every node that reads the same facts comes to the same decision.
//!
//! ```
//! use turnkeep_lease::{Driver, Due, Lease, Policy, Status};
//! use turnkeep_log::Time;
//!
//! let then = Time::from_millis(0);
//! let lease = Lease {
//!     driver: Driver::Parked { since: then },
//!     unwatched_since: Some(then),
//!     awaiting_since: None,
//!     crashes: 0,
//! };
//! let now = Time::from_millis(5_000);
//! assert_eq!(lease.status(now, &Policy::default()), Status::Resuming);
//! assert_eq!(lease.due(now, &Policy::default()), Due::Resume { crashes: 0 });
//! ```

use std::time::Duration;
use turnkeep_log::Time;

/// A turn is given up at this many crashes with no step finished between them.
pub const MAX_CRASHES: u32 = 3;

/// What becomes of a turn whose driver's lease has lapsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnCrash {
    /// Another node carries on.
    #[default]
    Resume,
    /// It ends with the output that it has.
    Abandon,
}

/// The settings that leases are judged by.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long a turn goes on with no client.
    pub orphan_after: Duration,
    /// How long a turn without a driver waits for an attach before any node takes it.
    pub pickup_after: Duration,
    /// What follows a lapse.
    pub on_crash: OnCrash,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            orphan_after: Duration::from_secs(600),
            pickup_after: Duration::from_secs(2),
            on_crash: OnCrash::Resume,
        }
    }
}

/// Who drives the turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// A node that holds its lease.
    Alive,
    /// Nobody: the last driver handed the turn off.
    Parked {
        /// When it did.
        since: Time,
    },
    /// Nobody: the last driver stopped renewing its lease.
    Lapsed {
        /// When the lease ran out.
        since: Time,
    },
}

/// The status that clients see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Driven, with a client attached.
    Running,
    /// Driven, with no client attached.
    Disconnected,
    /// Not driven, but it will be.
    Resuming,
    /// Not driven, and it never will be.
    Abandoned,
}

/// What a node should do about a turn now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// Nothing.
    Nothing,
    /// Take it over, and record this many crashes.
    Resume {
        /// Crashes since a step last finished, this one included.
        crashes: u32,
    },
    /// Seal it.
    Seal(Cause),
}

/// Why a turn is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No client came before the orphan deadline.
    Orphaned,
    /// Its driver crashed, and the policy is [`OnCrash::Abandon`].
    Crashed,
    /// It reached [`MAX_CRASHES`].
    CrashLoop,
}

/// The facts about one live turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Who drives it.
    pub driver: Driver,
    /// When the last client left, or `None` while one is attached on any node.
    pub unwatched_since: Option<Time>,
    /// Since when it has been polling an operation. The orphan clock stands still meanwhile.
    pub awaiting_since: Option<Time>,
    /// Crashes since a step last finished, not counting a present lapse.
    pub crashes: u32,
}

impl Lease {
    /// When the turn is wound down if no client is attached from now on.
    pub fn orphan_deadline(&self, now: Time, policy: &Policy) -> Time {
        let since = self.unwatched_since.unwrap_or(now);
        orphan_clock_start(since, self.awaiting_since, now) + policy.orphan_after
    }

    /// The status to report.
    pub fn status(&self, now: Time, policy: &Policy) -> Status {
        match (self.driver, self.unwatched_since) {
            (Driver::Alive, None) => Status::Running,
            (Driver::Alive, Some(_)) => Status::Disconnected,
            _ if self.given_up(now, policy).is_some() => Status::Abandoned,
            _ => Status::Resuming,
        }
    }

    /// What is due when no client is asking this node for the turn.
    pub fn due(&self, now: Time, policy: &Policy) -> Due {
        match (self.due_on_attach(now, policy), self.driver) {
            (Due::Resume { .. }, Driver::Parked { since } | Driver::Lapsed { since })
                if now < since + policy.pickup_after =>
            {
                Due::Nothing
            }
            (due, _) => due,
        }
    }

    /// What is due when a client is.
    pub fn due_on_attach(&self, now: Time, policy: &Policy) -> Due {
        match (self.given_up(now, policy), self.driver) {
            (Some(cause), _) => Due::Seal(cause),
            (None, Driver::Alive) => Due::Nothing,
            (None, Driver::Parked { .. }) => Due::Resume { crashes: self.crashes },
            (None, Driver::Lapsed { .. }) => Due::Resume { crashes: self.crashes + 1 },
        }
    }

    fn given_up(&self, now: Time, policy: &Policy) -> Option<Cause> {
        let lapsed = matches!(self.driver, Driver::Lapsed { .. });
        if lapsed && policy.on_crash == OnCrash::Abandon {
            Some(Cause::Crashed)
        } else if lapsed && is_on_last_chance(self.crashes) {
            Some(Cause::CrashLoop)
        } else {
            let orphaned = now >= self.orphan_deadline(now, policy);
            (orphaned && self.unwatched_since.is_some()).then_some(Cause::Orphaned)
        }
    }
}

/// Whether a turn with this many crashes is given up at the next. Such turns resume one at a time,
/// so that the one which causes the crashes does not take the others with it.
pub fn is_on_last_chance(crashes: u32) -> bool {
    crashes + 1 >= MAX_CRASHES
}

/// The moment that the orphan clock counts from: the last detach, moved on by the time since then
/// that was spent waiting for an operation.
pub fn orphan_clock_start(unwatched_since: Time, awaiting_since: Option<Time>, now: Time) -> Time {
    let stood_still = awaiting_since.map(|since| now.since(since.max(unwatched_since)));
    unwatched_since + stood_still.unwrap_or_default()
}
