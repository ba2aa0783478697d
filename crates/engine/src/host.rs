//! The engine's only source of time, randomness and tasks.

use futures_util::future::BoxFuture;
use turnkeep_log::{Clock, SystemClock, Time};

/// What a node runs on. A simulation hands in its own, so that one seed gives one trace.
pub trait Host: Clock {
    /// A number that nobody can guess.
    fn random(&self) -> u64;

    /// Runs `task` until it ends or the node dies.
    fn spawn(&self, task: BoxFuture<'static, ()>);
}

/// The real clock, the system's randomness and the current tokio runtime.
#[derive(Clone, Debug)]
pub struct SystemHost(tokio::runtime::Handle);

impl SystemHost {
    /// # Panics
    /// Outside a tokio runtime.
    pub fn current() -> Self {
        Self(tokio::runtime::Handle::current())
    }
}

impl Clock for SystemHost {
    fn now(&self) -> Time {
        SystemClock.now()
    }
}

impl Host for SystemHost {
    #[allow(clippy::disallowed_methods, reason = "the one place that draws real randomness")]
    fn random(&self) -> u64 {
        // The fixed bits of a UUID lie at different places in its two halves.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        high ^ low
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }
}
