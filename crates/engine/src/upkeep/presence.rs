//! Telling the other nodes whether this one has a client on a turn.

use crate::node::Node;
use crate::session::Session;
use crate::{Error, SessionName, Time, TurnId};
use std::sync::Arc;
use tokio::sync::oneshot;
use turnkeep_log::NodeId;

impl Node {
    pub fn tails_of(&self, turn: TurnId) -> usize {
        self.hub.find(turn).map_or(0, |feed| feed.tails())
    }

    /// Whether a client is attached to the live turn, here or on a node that is not known dead.
    pub fn is_attended(&self, session: &Session) -> bool {
        let me = self.membership.id();
        let elsewhere = |node: NodeId| node != me && !self.membership.lapsed.lock().contains(&node);
        self.tails_of(session.latest_turn()) > 0
            || session
                .head
                .live
                .iter()
                .flat_map(|live| &live.watchers)
                .any(|n| elsewhere(NodeId(*n)))
    }

    /// Brings the session's record in line with the tails here. The receiver says when it is.
    pub fn report_presence_soon(
        self: &Arc<Self>,
        name: SessionName,
        turn: TurnId,
    ) -> oneshot::Receiver<()> {
        let (done, when_done) = oneshot::channel();
        let (node, seen) = (self.clone(), self.now());
        self.loops.spawn_until_closed(&*self.host, async move {
            let mut done = Some(done);
            while node
                .report_presence(&name, turn, seen)
                .await
                .is_err_and(|e| e.retry_after().is_some())
            {
                drop(done.take());
                tokio::time::sleep(node.config.renewal()).await;
            }
        });
        when_done
    }

    /// It looks again after each write, so reports that cross still end with the truth. A client
    /// was `seen` here, and restarts the orphan clock even if it has left before this looks.
    async fn report_presence(
        &self,
        name: &SessionName,
        turn: TurnId,
        seen: Time,
    ) -> Result<(), Error> {
        while let Some(session) = self.find(name).await?.filter(|found| found.id == turn.session) {
            let (watched, me, now) = (self.tails_of(turn) > 0, self.membership.id(), self.now());
            let (next, write) = session.revise(|next| {
                next.head.unreviewed &= !watched;
                if next.latest_turn() == turn {
                    next.edit_live(|live| {
                        live.set_watched_from(me, watched, now);
                        if !watched {
                            live.last_detach = live.last_detach.max(seen.millis());
                        }
                    });
                }
            });
            if next.head == session.head {
                break;
            }
            self.committer.write(write).await?;
        }
        Ok(())
    }
}
