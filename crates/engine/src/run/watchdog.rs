//! The deadlines of a driven turn.

use super::ending::Ending;
use crate::commit::Writer;
use crate::node::Node;
use crate::{AgentError, Code, Error, Time};
use std::time::Duration;
use tokio::time::sleep;
use turnkeep_lease::Due;

impl Node {
    /// Returns when the turn is over its time, and winds it down when it is orphaned.
    pub(super) async fn watch(&self, writer: &Writer) -> Ending {
        let (limit, orphan_after) = (self.config.limits.turn_time, self.config.orphan_after);
        let times =
            writer.session(|it| it.head.live.as_ref().map(|live| (live.started, live.last_detach)));
        let (started, last_detach) = times.unwrap_or_default();
        let time_is_up = Time::from_millis(started) + limit;
        // No detach can bring the deadline nearer than this, so nothing needs to wake us for one.
        let mut next_look = Time::from_millis(last_detach) + orphan_after;
        loop {
            sleep(next_look.min(time_is_up).since(self.now()).max(Duration::from_millis(10))).await;
            if self.now() >= time_is_up {
                let reason =
                    format!("The turn reached its limit of {} seconds.", limit.as_secs_f64());
                return Ending::Failed(AgentError::new(Code::DeadlineExceeded, reason));
            }
            let soon = self.now() + self.config.renewal();
            next_look =
                Box::pin(self.look_for_clients(writer)).await.ok().flatten().unwrap_or(soon);
        }
    }

    /// Returns the orphan deadline as it stands.
    async fn look_for_clients(&self, writer: &Writer) -> Result<Option<Time>, Error> {
        let found = self.find(&writer.name).await?;
        let ours = found.filter(|it| it.latest_turn() == writer.turn && it.is_live());
        let Some(session) = ours else { return Ok(None) };
        let (lease, now, policy) = (self.lease(&session).await?, self.now(), self.config.policy());
        if let Due::Seal(cause) = lease.due(now, &policy) {
            self.give_up(&session, cause).await?;
        }
        Ok(Some(lease.orphan_deadline(now, &policy)))
    }
}
