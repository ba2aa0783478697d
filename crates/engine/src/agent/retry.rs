//! When to try again.

use std::time::Duration;

/// How often a step or an idempotent effect is tried, and how long it waits in between.
///
/// Only failures count: an attempt that a crash or a deploy cut off does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// Attempts in all.
    pub attempts: u32,
    /// The wait after the first failure. It doubles with each, less a random part of up to half.
    pub first_wait: Duration,
    /// The longest wait, unless the error [asks](crate::AgentError::retry_after) for more.
    pub longest_wait: Duration,
}

impl Default for Retry {
    /// Four attempts, over about three seconds.
    fn default() -> Self {
        Self::attempts(4)
    }
}

impl Retry {
    /// One attempt.
    pub const NEVER: Self = Self::attempts(1);

    /// This many attempts, with waits from half a second to half a minute.
    pub const fn attempts(attempts: u32) -> Self {
        Self {
            attempts,
            first_wait: Duration::from_millis(500),
            longest_wait: Duration::from_secs(30),
        }
    }

    pub(crate) fn wait(&self, failures: u32, random: u64) -> Duration {
        let doubled = self.first_wait.saturating_mul(1 << failures.saturating_sub(1).min(30));
        let full = doubled.min(self.longest_wait);
        full - full / 2048 * (random % 1024) as u32
    }
}
