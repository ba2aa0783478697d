//! Waiting between tries.

use crate::Error;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// One spell of failures. Its first retry is at once, so that a handoff costs no time.
pub struct Patience {
    began: Instant,
    lasts: Duration,
    wait: Duration,
}

impl Patience {
    pub fn new(lasts: Duration) -> Self {
        Self { began: Instant::now(), lasts, wait: Duration::ZERO }
    }

    /// Starts the clock again, and keeps the waits as long as they have grown.
    pub fn restart(&mut self) {
        self.began = Instant::now();
    }

    /// Waits for the next try, or gives the error back if there should be none.
    pub async fn bear(&mut self, error: Error) -> Result<(), Error> {
        if !error.may_pass() || self.began.elapsed() >= self.lasts {
            return Err(error);
        }
        // A node that is leaving asks for a pause too, but another may be behind the same address.
        let asked = match error {
            Error::Refused {
                code: turnkeep_proto::Code::ResourceExhausted, retry_after, ..
            } => retry_after,
            _ => None,
        };
        let wait = self.wait.mul_f64(0.5 + fastrand::f64() / 2.0) + asked.unwrap_or_default();
        self.wait = (self.wait * 2 + Duration::from_millis(10)).min(LONGEST_WAIT);
        if !wait.is_zero() {
            sleep(wait.min(self.lasts)).await;
        }
        Ok(())
    }
}
