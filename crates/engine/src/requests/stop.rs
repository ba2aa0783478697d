//! Ending a turn from outside its driver.

use crate::node::Node;
use crate::proto::CancelAssistantTurnRequest;
use crate::session::Session;
use crate::{Action, Caller, Code, Error, SessionName};
use std::sync::Arc;
use turnkeep_lease::{Cause, MAX_CRASHES};
use turnkeep_log::record::Sealed;
use turnkeep_log::{Block, Entry, Record};
use turnkeep_store::{Append, Outcome};

impl Node {
    pub async fn cancel(
        self: Arc<Self>,
        caller: Caller,
        request: CancelAssistantTurnRequest,
    ) -> Result<bool, Error> {
        let name = SessionName::parse(&request.name)?;
        let mut wanted = request.turn_id;
        loop {
            let session = self.find_for(&caller, Action::Cancel, &name).await?;
            // A cancel that loses the race against its turn's end must not hit the next turn.
            if wanted.is_empty() {
                wanted = session.latest_turn().to_string();
            }
            if !session.is_live() || wanted != session.latest_turn().to_string() {
                return Ok(false);
            }
            if self.stop(&session, Code::Cancelled, "The turn was cancelled.").await? {
                return Ok(true);
            }
        }
    }

    pub async fn give_up(&self, session: &Session, cause: Cause) -> Result<bool, Error> {
        let (code, reason) = match cause {
            Cause::Orphaned => (
                Code::DeadlineExceeded,
                "No client attached to the turn before its orphan deadline.".into(),
            ),
            Cause::Crashed => {
                (Code::Aborted, "The server stopped in the middle of the turn.".into())
            }
            Cause::CrashLoop => (
                Code::Aborted,
                format!(
                    "The server crashed {MAX_CRASHES} times without finishing a step of the turn."
                ),
            ),
        };
        self.stop(session, code, &reason).await
    }

    /// Fences the driver, voids the run's cards and operations and seals the turn, in one write.
    /// `false` if the session has moved.
    pub async fn stop(&self, session: &Session, code: Code, reason: &str) -> Result<bool, Error> {
        let (now, turn) = (self.now(), session.latest_turn());
        let (next, mut write) = session.revise(|next| {
            next.seal(now, self.is_attended(session));
            next.head.waits.clear();
        });
        let sealed = Sealed {
            failure: Some(self.failure(turn, code, reason, "")),
            touched_apps: session.apps_touched_by_live_turn(),
            paused: false,
        };
        let block = Block::of(&[Record::new(now, Entry::Sealed(sealed))]);
        write.append = Some(Append { at: None, block });
        if self.committer.write(write).await? != Outcome::Applied {
            return Ok(false);
        }
        metrics::counter!("turnkeep_turns_total", "status" => code.name()).increment(1);
        self.turns.observe(next.id, next.epoch);
        if let Some(feed) = self.hub.find(turn) {
            // If this read fails, the follower brings the end to the tails.
            _ = self.catch_up(&[feed]).await;
        }
        Ok(true)
    }
}
