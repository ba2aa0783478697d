//! Attaching to a turn.

use crate::node::{Node, no_session};
use crate::proto::turn_completed_event::Reason;
use crate::proto::{Capabilities, TurnCompletedEvent};
use crate::session::Session;
use crate::{Action, Caller, Error, Event, Payload, SessionName, TurnId, TurnStream};
use std::sync::Arc;
use std::time::Duration;
use turnkeep_hub::Start;
use turnkeep_lease::Due;

/// An attach is a read, so it does not wait longer than this to be noted in the session.
const NOTING: Duration = Duration::from_secs(1);

impl Node {
    pub(super) async fn attach(
        self: &Arc<Self>,
        caller: &Caller,
        name: &SessionName,
        wanted: Option<&str>,
        capabilities: Capabilities,
    ) -> Result<TurnStream, Error> {
        let permit = self.tail_quota.take(Some(caller))?;
        let (session, turn) = loop {
            let session = self.find_for(caller, Action::Read, name).await?;
            let turn =
                wanted.map_or(Some(session.latest_turn()), |id| TurnId::parse(id, session.id));
            let Some(turn) = turn.filter(|turn| (1..=session.turn).contains(&turn.number)) else {
                let reason = Reason::ResumeUnavailable.into();
                let end = TurnCompletedEvent { reason, ..TurnCompletedEvent::default() };
                return Ok(self.lone_event(Payload::TurnCompleted(end)));
            };
            if turn != session.latest_turn() || !session.is_live() || self.revive(&session).await? {
                break (session, turn);
            }
        };

        let feed = self.hub.feed(turn);
        if !feed.inspect(|timeline| timeline.is_sealed()) && !self.turns.feeds(turn) {
            self.catch_up(std::slice::from_ref(&feed)).await?;
            let (empty, sealed) = feed.inspect(|it| (it.position().0 == 0, it.is_sealed()));
            if empty || !sealed && (turn.number < session.turn || !session.is_live()) {
                // It was deleted meanwhile, or its log is cut. Reading it whole tells which.
                self.find(name)
                    .await?
                    .filter(|now| now.id == session.id)
                    .ok_or_else(|| no_session(name))?;
                return Err(crate::StoreError::Damaged(format!(
                    "the log of turn {turn} has no end"
                ))
                .into());
            }
        }
        let tail = feed.tail(Start::Snapshot, capabilities);
        let stream = TurnStream::new(self.clone(), name.clone(), tail, permit);
        self.turns.follow(name, &feed);
        if self.loops.is_closed() {
            feed.interrupt(turnkeep_hub::Interruption::Handoff);
        }
        if session.head.unreviewed || session.is_live() && turn == session.latest_turn() {
            let noted = self.report_presence_soon(name.clone(), turn);
            // The turn's own node counts its tails itself, so there the client need not wait.
            if session.head.unreviewed || !self.turns.feeds(turn) {
                _ = tokio::time::timeout(NOTING, noted).await;
            }
        }
        Ok(stream)
    }

    /// Does what a client's arrival makes due. `false` if the session must be read again.
    async fn revive(self: &Arc<Self>, session: &Session) -> Result<bool, Error> {
        let due = self.lease(session).await?.due_on_attach(self.now(), &self.config.policy());
        if due == Due::Nothing {
            return Ok(true);
        }
        self.ready()?;
        let (node, session) = (self.clone(), session.clone());
        self.detached(async move { node.carry_out(&session, due).await }).await
    }

    pub(super) fn lone_event(&self, payload: Payload) -> TurnStream {
        TurnStream::once(Event { event_time: Some(self.now().into()), ..payload.into() })
    }
}
