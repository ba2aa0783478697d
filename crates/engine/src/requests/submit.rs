//! Opening a turn.

use super::chat::Submission;
use super::settle::Settlement;
use crate::node::{Node, denied, no_session};
use crate::proto::Status;
use crate::run::Beginning;
use crate::session::{Live, RowKey, Session, TurnRow};
use crate::{Action, Code, Error, Payload, TurnId, TurnStream, WhenBusy};
use std::sync::Arc;
use turnkeep_hub::Start;
use turnkeep_lease::Due;
use turnkeep_log::record::{Opened, Settled};
use turnkeep_log::{Block, Entry, Position, Record};
use turnkeep_store::{Append, Driver, Outcome};

impl Node {
    pub(super) async fn submit(self: Arc<Self>, request: Submission) -> Result<TurnStream, Error> {
        loop {
            let session = self.session_for(&request).await?;
            // The key is read last, so that a card which this very request has used up is no error.
            let settlement = self.settle(&session, &request).await;
            if let Some(turn) = self.opened_by_key(&session, &request).await? {
                return self.repeat(&session, &request, turn).await;
            }
            let settled = match settlement? {
                Settlement::Waits(settled) => settled,
                Settlement::AlreadyOpened(turn) => {
                    return self.repeat(&session, &request, turn).await;
                }
            };
            self.ready()?;
            if session.is_live() {
                self.make_room(&session, &request).await?;
            } else if let Some(stream) = self.open(&session, &request, settled).await? {
                return Ok(stream);
            }
        }
    }

    /// The session, or a new one that is not stored yet.
    async fn session_for(&self, request: &Submission) -> Result<Session, Error> {
        let Submission { caller, name, .. } = request;
        let continues = request.answer.is_some() || request.operation.is_some();
        let sends = request.supersedes || request.answer.is_some();
        let action = if sends { Action::Send } else { Action::ReportOperation };
        match self.find(name).await? {
            Some(session) if self.allows(caller, action, &session).await => Ok(session),
            _ if continues => Err(no_session(name)),
            Some(_) => Err(denied(name.as_str())),
            None => {
                self.authorize(caller, Action::Create, name.as_str()).await?;
                Ok(self.new_session(name.clone(), caller))
            }
        }
    }

    async fn opened_by_key(
        &self,
        session: &Session,
        request: &Submission,
    ) -> Result<Option<u32>, Error> {
        let Some((key, digest)) = request.key.as_ref().filter(|_| session.turn > 0) else {
            return Ok(None);
        };
        match self.row::<TurnRow>(session.id, RowKey::Idempotency(key)).await? {
            Some(row) if row.request_digest != *digest => Err(Error::new(
                Code::Aborted,
                "this idempotency key was already used for a different request",
            )),
            row => Ok(row.map(|row| row.turn)),
        }
    }

    /// Answers a request that has opened its turn before.
    async fn repeat(
        self: &Arc<Self>,
        session: &Session,
        request: &Submission,
        number: u32,
    ) -> Result<TurnStream, Error> {
        if request.caller.is_worker() {
            return Ok(self.acknowledgement());
        }
        let turn = TurnId { session: session.id, number }.to_string();
        self.attach(&request.caller, &request.name, Some(&turn), request.capabilities).await
    }

    fn acknowledgement(&self) -> TurnStream {
        self.lone_event(Payload::Status(Status::new(Code::Ok, "The result was delivered.")))
    }

    /// Ends the live turn if this request may, and refuses the request if not.
    async fn make_room(
        self: &Arc<Self>,
        session: &Session,
        request: &Submission,
    ) -> Result<(), Error> {
        let lease = self.lease(session).await?;
        let plain = request.answer.is_none() && request.operation.is_none();
        if let Due::Seal(cause) = lease.due_on_attach(self.now(), &self.config.policy()) {
            self.give_up(session, cause).await?;
        } else if plain
            && (self.config.when_busy == WhenBusy::Interrupt || lease.awaiting_since.is_some())
        {
            self.stop(session, Code::Cancelled, "A new message took the place of this turn.")
                .await?;
        } else {
            let turn = session.latest_turn();
            let message =
                format!("the session is busy with turn {turn}: wait for it, or cancel it");
            return Err(Error::new(Code::Aborted, message));
        }
        Ok(())
    }

    /// Uses up the settled waits and opens the next turn, in one write. `None` if the session moved.
    async fn open(
        self: &Arc<Self>,
        session: &Session,
        request: &Submission,
        settled: Vec<Settled>,
    ) -> Result<Option<TurnStream>, Error> {
        let Submission { caller, name, .. } = request;
        if session.head.deleting {
            return Err(Error::new(Code::Aborted, "the session is being deleted"));
        }
        self.committer.has_room()?;
        let turn_permit = self.turn_quota.take(Some(caller))?;
        let tail_permit = self.tail_quota.take(Some(caller))?;
        let superseded = self.superseded_by(session, request).await?;
        let (now, me, watched) = (self.now(), self.membership.id(), !caller.is_worker());
        let capabilities = if watched { request.capabilities } else { session.head.capabilities };

        let (next, mut write) = session.revise(|next| {
            next.turn += 1;
            next.hand_to(Driver::Node(me));
            let head = &mut next.head;
            if head.waits.is_empty() || superseded.is_some() {
                head.run_began = next.turn;
            }
            head.waits.retain(|wait| settled.iter().all(|settled| settled.id != wait.id));
            head.suggestions.clear();
            head.project_scope |= capabilities.project_scope;
            (head.capabilities, head.unreviewed, head.updated) =
                (capabilities, false, now.millis());
            let mut live =
                Live { started: now.millis(), last_detach: now.millis(), ..Live::default() };
            live.set_watched_from(me, watched, now);
            head.live = Some(live);
        });
        let row = TurnRow { turn: next.turn, ..TurnRow::default() };
        for Settled { id, verdict } in &settled {
            write
                .rows
                .push(RowKey::Settled(id).with(&TurnRow { verdict: *verdict, ..row.clone() }));
        }
        write.rows.extend(request.message_id.iter().map(|id| RowKey::Message(id).with(&row)));
        if let Some((key, digest)) = &request.key {
            write.rows.push(
                RowKey::Idempotency(key).with(&TurnRow { request_digest: digest.clone(), ..row }),
            );
        }
        let opened = Opened {
            input: request.input.clone(),
            capabilities,
            settled,
            message_id: request.message_id.clone().unwrap_or_default(),
            superseded,
        };
        let record = Record::new(now, Entry::Opened(Box::new(opened)));
        write.append =
            Some(Append { at: Some(Position(0)), block: Block::of(std::slice::from_ref(&record)) });

        if self.committer.write(write).await? != Outcome::Applied {
            return Ok(None);
        }
        let feed = self.hub.feed(next.latest_turn());
        let stream = match watched {
            true => {
                let tail = feed.tail(Start::FirstEvent, capabilities);
                TurnStream::new(self.clone(), name.clone(), tail, tail_permit)
            }
            false => self.acknowledgement(),
        };
        self.drive(next, Beginning::Opened(record), turn_permit);
        Ok(Some(stream))
    }
}
