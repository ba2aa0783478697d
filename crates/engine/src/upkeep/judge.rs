//! Gathering the facts about a live turn's lease, and doing what they make due.

use crate::node::Node;
use crate::run::{Beginning, Suspect};
use crate::session::Session;
use crate::{Error, StoreError, Time};
use std::sync::Arc;
use turnkeep_lease::{Due, Lease, is_on_last_chance};
use turnkeep_log::record::Resumed;
use turnkeep_log::{Block, Entry, NodeId, Record};
use turnkeep_store::{Append, Driver, NodeLease, Outcome};

/// The nodes' leases. They are read after the sessions that name the nodes, so none is too new.
#[derive(Default)]
pub struct Leases(pub(super) Vec<NodeLease>);

impl Leases {
    fn lapsed_since(&self, node: NodeId, now: Time) -> Option<Time> {
        match self.0.iter().find(|lease| lease.node == node) {
            Some(lease) => lease.lapsed_for.map(|span| now.before(span)),
            None => Some(Time::default()),
        }
    }
}

impl Node {
    /// Reads the leases if these sessions name any node but this one.
    pub async fn leases_for<'a>(
        &self,
        sessions: impl IntoIterator<Item = &'a Session>,
    ) -> Result<Leases, StoreError> {
        let me = self.membership.id();
        let names_others = |session: &Session| {
            matches!(session.driver, Driver::Node(node) if node != me)
                || session
                    .head
                    .live
                    .iter()
                    .flat_map(|live| &live.watchers)
                    .any(|node| *node != me.0)
        };
        let others = sessions.into_iter().any(names_others);
        let mine = NodeLease { node: me, lapsed_for: None };
        Ok(Leases(if others { self.store.leases().await? } else { vec![mine] }))
    }

    /// The lease of a session's live turn.
    pub async fn lease(&self, session: &Session) -> Result<Lease, StoreError> {
        let lease = self.lease_under(session, &self.leases_for([session]).await?);
        lease.ok_or_else(|| {
            StoreError::Damaged(format!("{} has a driver and no turn", session.name))
        })
    }

    pub fn lease_under(&self, session: &Session, leases: &Leases) -> Option<Lease> {
        let (live, now, me) = (session.head.live.as_ref()?, self.now(), self.membership.id());
        let driver = match session.driver {
            Driver::Idle => return None,
            Driver::Parked => {
                turnkeep_lease::Driver::Parked { since: Time::from_millis(live.parked_at) }
            }
            Driver::Node(node) => {
                leases.lapsed_since(node, now).map_or(turnkeep_lease::Driver::Alive, |since| {
                    turnkeep_lease::Driver::Lapsed { since }
                })
            }
        };
        // A dead node's clients left when it died. Ours left just now, if that is not stored yet.
        let left = |node: &u64| match NodeId(*node) {
            node if node == me => Some(now),
            node => leases.lapsed_since(node, now),
        };
        let last_detach = Time::from_millis(live.last_detach);
        let unwatched_since = (live.watchers.iter().map(left))
            .try_fold(last_detach, |latest, left| Some(latest.max(left?)))
            .filter(|_| self.tails_of(session.latest_turn()) == 0);
        let awaiting_since = live.awaiting_since.map(Time::from_millis);
        Some(Lease { driver, unwatched_since, awaiting_since, crashes: live.crashes })
    }

    /// `false` if the session has moved, so that it must be judged again.
    pub async fn carry_out(self: &Arc<Self>, session: &Session, due: Due) -> Result<bool, Error> {
        match due {
            Due::Nothing => Ok(true),
            Due::Seal(cause) => self.give_up(session, cause).await,
            Due::Resume { crashes } => self.take_over(session, crashes).await,
        }
    }

    async fn take_over(self: &Arc<Self>, session: &Session, crashes: u32) -> Result<bool, Error> {
        self.ready()?;
        let permit = self.turn_quota.take(None)?;
        let suspect = match is_on_last_chance(crashes).then(|| Suspect::admit(self)) {
            Some(None) => return Ok(true),
            admitted => admitted.flatten(),
        };
        let (leases, now, me) =
            (self.leases_for([session]).await?, self.now(), self.membership.id());
        let (next, mut write) = session.revise(|next| {
            next.hand_to(Driver::Node(me));
            next.edit_live(|live| {
                live.crashes = crashes;
                for node in live.watchers.clone().into_iter().map(NodeId) {
                    if let Some(since) = leases.lapsed_since(node, now) {
                        live.set_watched_from(node, false, since);
                    }
                }
            });
        });
        let after_crash = session.driver != Driver::Parked;
        let block = Block::of(&[Record::new(now, Entry::Resumed(Resumed { after_crash }))]);
        write.append = Some(Append { at: None, block });
        if self.committer.write(write).await? != Outcome::Applied {
            return Ok(false);
        }
        metrics::counter!("turnkeep_takeovers_total", "after" => if after_crash { "crash" } else { "handoff" }).increment(1);
        tracing::debug!(turn = %next.latest_turn(), after_crash, "a turn is taken over");
        self.drive(next, Beginning::TakenOver(suspect), permit);
        Ok(true)
    }
}
