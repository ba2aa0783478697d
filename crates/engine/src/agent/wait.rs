//! What cards and operations share: waiting across turns.

use super::branch::{Branch, Slot};
use crate::AgentError;
use crate::run::{Issue, NewWait, Run, WaitDetail};
use sha2::{Digest, Sha256};
use std::time::Duration;
use turnkeep_log::Origin;
use turnkeep_log::record::Verdict;

pub(super) const DEFAULT_EXPIRY: Duration = Duration::from_secs(24 * 3600);

pub(super) fn fingerprint(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

struct Waiting<'a>(&'a Run, &'a str);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.waiting -= 1;
        state.handles.get_mut(self.1).map(Option::take);
    }
}

impl Slot {
    /// What the log holds of this wait, if it has begun, which must be for the same thing.
    pub(super) fn begun_wait(
        &self,
        run: &Run,
        fingerprint: &str,
    ) -> Result<Option<WaitDetail>, AgentError> {
        if self.log.detail.is_empty() {
            return Ok(None);
        }
        let detail: WaitDetail = self.decode(run, &self.log.detail)?;
        match detail.fingerprint == fingerprint {
            true => Ok(Some(detail)),
            false => Err(self.mismatch(run, "asks for it with other arguments than were shown")),
        }
    }

    pub(super) fn new_wait(&self, fingerprint: String, expires_after: Duration) -> NewWait {
        NewWait { origin: Origin { attempt: 1, ..self.origin.clone() }, fingerprint, expires_after }
    }
}

impl Branch {
    /// How the wait with this id ended. If it has not, the run pauses again.
    pub(super) async fn verdict(&self, id: &str) -> Result<Verdict, AgentError> {
        match self.out.run.given.verdicts.get(id) {
            Some(verdict) => Ok(*verdict),
            None => self.pause(Issue::Pending).await,
        }
    }

    /// Waits to be dropped with the run, once its other branches have finished or wait too.
    pub(super) async fn pause<T>(&self, issue: Issue) -> Result<T, AgentError> {
        let (run, path) = (&*self.out.run, &self.out.origin.branch);
        let _waiting = {
            let mut state = run.state.lock();
            state.waiting += 1;
            state.handles.insert(path.clone(), Some(Box::new(issue)));
            Waiting(run, path)
        };
        run.writer.nudge();
        run.until_stopped().await
    }
}
