//! Settings.

use crate::{Code, Error};
use std::time::Duration;
use turnkeep_lease::{OnCrash, Policy};

/// How an [`Engine`](crate::Engine) behaves. All nodes of one store should agree on it.
#[derive(Clone, Debug)]
pub struct Config {
    /// How long a node may be silent before its turns are taken from it. It renews three times in
    /// this span.
    pub lease: Duration,
    /// How long a shutdown waits for running steps before it parks their turns anyway.
    pub drain: Duration,
    /// How long a parked or lapsed turn waits for an attach before any node takes it.
    pub pickup_after: Duration,
    /// How long a turn goes on with no client.
    pub orphan_after: Duration,
    /// What becomes of a turn whose node crashed.
    pub on_crash: OnCrash,
    /// What a message does to a session that has a live turn.
    pub when_busy: WhenBusy,
    /// How long an idle session is kept. `None`, the default, keeps it until it is deleted.
    pub retention: Option<Duration>,
    /// Bounds on turns, requests and load.
    pub limits: Limits,
}

/// What a message does to a session that has a live turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenBusy {
    /// It is refused with `ABORTED`.
    #[default]
    Reject,
    /// It cancels the live turn.
    Interrupt,
}

/// Bounds, each well above real use. Past one, the error or the turn's last status names it.
#[derive(Clone, Debug)]
pub struct Limits {
    /// How long a turn may be live.
    pub turn_time: Duration,
    /// Steps in one turn, of any kind.
    pub turn_steps: u64,
    /// Bytes of output and step results in one turn.
    pub turn_bytes: u64,
    /// Live turns on this node.
    pub node_turns: usize,
    /// Open streams on this node.
    pub node_tails: usize,
    /// Live turns of one requestor on this node. The local caller is exempt.
    pub user_turns: usize,
    /// Open streams of one requestor on this node. The local caller is exempt.
    pub user_tails: usize,
}

impl Default for Config {
    fn default() -> Self {
        let Policy { orphan_after, pickup_after, on_crash } = Policy::default();
        Self {
            lease: Duration::from_secs(10),
            drain: Duration::from_secs(20),
            pickup_after,
            orphan_after,
            on_crash,
            when_busy: WhenBusy::default(),
            retention: None,
            limits: Limits::default(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            turn_time: Duration::from_secs(48 * 3600),
            turn_steps: 1_000_000,
            turn_bytes: 256 << 20,
            node_turns: 200_000,
            node_tails: 400_000,
            user_turns: 2_000,
            user_tails: 4_000,
        }
    }
}

impl Config {
    pub(crate) fn policy(&self) -> Policy {
        let Self { orphan_after, pickup_after, on_crash, .. } = *self;
        Policy { orphan_after, pickup_after, on_crash }
    }

    pub(crate) fn renewal(&self) -> Duration {
        self.lease / 3
    }

    /// Whether an engine can start with these settings.
    pub fn check(&self) -> Result<(), Error> {
        let leases = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
        if !leases.contains(&self.lease) {
            return Err(Error::new(Code::InvalidArgument, "the lease must be from 100ms to 24h"));
        }
        if self.retention.is_some_and(|retention| retention.is_zero()) {
            return Err(Error::invalid(
                "a retention of zero would delete everything; leave it unset to keep sessions",
            ));
        }
        Ok(())
    }
}
