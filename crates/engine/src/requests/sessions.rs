//! Creating, reading and deleting a session.

use crate::names::check_app;
use crate::node::Node;
use crate::proto::assistant_chunk::Data;
use crate::proto::*;
use crate::session::Session;
use crate::upkeep::Leases;
use crate::{Action, Caller, Error, PastTurn, SessionName, StoreError, Time};
use serde_json::{Value, json};
use std::sync::Arc;
use turnkeep_lease::{Due, Status as LeaseStatus};
use turnkeep_log::{Block, Entry, Position, Record};
use turnkeep_snapshot::{inspect, transcript};
use turnkeep_store::{Append, Change, Outcome};

impl Node {
    pub async fn create(
        self: Arc<Self>,
        caller: Caller,
        request: CreateAssistantSessionRequest,
    ) -> Result<AssistantSession, Error> {
        let CreateAssistantSessionRequest { parent, mut assistant_session_id, .. } = request;
        check_app(&parent)?;
        if assistant_session_id.is_empty() {
            assistant_session_id =
                format!("{:016x}{:016x}", self.host.random(), self.host.random());
        }
        let name =
            SessionName::parse(&format!("{parent}/assistantSessions/{assistant_session_id}"))?;
        self.authorize(&caller, Action::Create, name.as_str()).await?;
        let (mut messages, now) = (request.assistant_session_messages, self.now());
        for (index, message) in messages.iter_mut().enumerate() {
            let at_fault =
                |why| Error::invalid(format!("assistantSessionMessages[{index}]: {why}"));
            check_seed(message).map_err(at_fault)?;
            message.event_time.get_or_insert(now.into());
        }
        let seeds =
            messages.iter().map(|seed| Record::new(now, Entry::Seed(Box::new(seed.clone()))));
        let (session, mut write) = self.new_session(name, &caller).revise(|_| {});
        write.append =
            Some(Append { at: Some(Position(0)), block: Block::of(&Vec::from_iter(seeds)) });
        match self.committer.write(write).await? {
            Outcome::Applied => {
                Ok(AssistantSession { messages, ..self.describe(&session, &Leases::default()) })
            }
            _ => Err(Error::new(Code::AlreadyExists, format!("{} already exists", session.name))),
        }
    }

    pub async fn get(
        self: &Arc<Self>,
        caller: &Caller,
        name: &SessionName,
    ) -> Result<AssistantSession, Error> {
        let mut session = self.find_for(caller, Action::Read, name).await?;
        if session.awaits_operation() {
            session = self.review_operations(session).await;
        }
        let leases = self.leases_for([&session]).await?;
        let mut described = self.describe(&session, &leases);

        // The read that finds a turn abandoned reports it so, and seals it.
        let due =
            self.lease_under(&session, &leases).map(|it| it.due(self.now(), &self.config.policy()));
        if let Some(Due::Seal(cause)) = due {
            let (node, found) = (self.clone(), session.clone());
            _ = self.detached(async move { node.give_up(&found, cause).await }).await;
        }
        let turns = self.past_turns(&session).await?;
        if let (Some(active), Some(turn)) = (&mut described.active_turn, turns.last()) {
            active.last_progress_time = Some(turn.last_progress.into());
        }
        let history = transcript(turns, self.now());
        Ok(AssistantSession {
            messages: history.messages,
            artifacts: history.artifacts,
            ..described
        })
    }

    pub async fn past_turns(&self, session: &Session) -> Result<Vec<PastTurn>, StoreError> {
        let logs = self.logs(session.id, 0..=session.turn).await?;
        let mut turns =
            logs.into_iter().map(|(turn, records)| PastTurn::fold(turn, records)).collect();
        PastTurn::drop_superseded(&mut turns);
        Ok(turns)
    }

    pub async fn status(
        &self,
        caller: &Caller,
        name: &SessionName,
    ) -> Result<AssistantSession, Error> {
        let session = self.find_for(caller, Action::Read, name).await?;
        Ok(self.describe(&session, &self.leases_for([&session]).await?))
    }

    pub async fn inspect(
        &self,
        caller: &Caller,
        name: &SessionName,
        turn: Option<u32>,
    ) -> Result<Value, Error> {
        let session = self.find_for(caller, Action::Read, name).await?;
        let number = turn.unwrap_or(session.turn);
        if !(1..=session.turn).contains(&number) {
            return Err(Error::new(
                Code::NotFound,
                format!("there is no turn {number}; the session has {}", session.turn),
            ));
        }
        let records = Vec::from_iter(
            self.logs(session.id, number..=number).await?.into_iter().flat_map(|log| log.1),
        );
        let id = crate::TurnId { session: session.id, number }.to_string();
        let mut turn = json!({"turnId": id, "turn": number, "turns": session.turn});
        turn["records"] = inspect(&records).into();
        Ok(turn)
    }

    /// The session without its history.
    pub(super) fn describe(&self, session: &Session, leases: &Leases) -> AssistantSession {
        let (head, now, policy) = (&session.head, self.now(), self.config.policy());
        let at = |millis| Some(Time::from_millis(millis).into());
        let turn = session.latest_turn();
        let active = self.lease_under(session, leases).zip(head.live.as_ref());
        let active_turn = active.map(|(lease, live)| {
            let status = match lease.status(now, &policy) {
                LeaseStatus::Running => active_turn_info::Status::Running,
                LeaseStatus::Disconnected => active_turn_info::Status::Disconnected,
                LeaseStatus::Resuming => active_turn_info::Status::Resuming,
                LeaseStatus::Abandoned => active_turn_info::Status::Abandoned,
            };
            let progress = self.hub.find(turn).map(|feed| feed.inspect(|it| it.last_progress()));
            ActiveTurnInfo {
                turn_id: turn.to_string(),
                status: status.into(),
                start_time: at(live.started),
                last_progress_time: at(progress.unwrap_or_default().millis().max(head.updated)),
                orphan_deadline_time: Some(lease.orphan_deadline(now, &policy).into()),
            }
        });
        let suggestions = Some(head.suggestions.clone()).filter(|all| !all.is_empty());
        AssistantSession {
            name: session.name.to_string(),
            requestor: head.requestor.clone(),
            state: session.state().into(),
            create_time: at(head.created),
            update_time: at(head.updated),
            user_response_suggestions: suggestions
                .map(|suggestions| UserResponseSuggestions { suggestions }),
            display_name: head.display_name.clone(),
            session_checkpoint: head.checkpoint.clone(),
            touched_apps: if head.project_scope { head.touched_apps.clone() } else { Vec::new() },
            active_turn,
            ..AssistantSession::default()
        }
    }

    pub async fn delete(self: Arc<Self>, caller: Caller, name: SessionName) -> Result<(), Error> {
        loop {
            let session = self.find_for(&caller, Action::Delete, &name).await?;
            if session.is_live() {
                self.stop(&session, Code::Cancelled, "The session was deleted.").await?;
            } else if self.remove(&session).await? {
                return Ok(());
            }
        }
    }

    /// Removes a session that has no live turn. `false` if it has moved.
    pub async fn remove(&self, session: &Session) -> Result<bool, Error> {
        let mut session = session.clone();
        // The copies go first: once the session is gone, nothing would lead to them.
        if let Some(artifacts) = &self.artifacts {
            let (marked, write) = session.revise(|session| session.head.deleting = true);
            if self.committer.write(write).await? != Outcome::Applied {
                return Ok(false);
            }
            session = marked;
            artifacts.remove_session(&session.id.to_string()).await.map_err(|error| {
                tracing::warn!(%error, "artifacts cannot be removed");
                Error::new(
                    Code::Unavailable,
                    "the session's artifacts cannot be removed; try again",
                )
            })?;
        }
        let write = session.write(Change::Delete { revision: session.revision });
        Ok(self.committer.write(write).await? == Outcome::Applied)
    }
}

fn check_seed(message: &AssistantMessage) -> Result<(), String> {
    if !["user", "model"].contains(&message.role.as_str()) {
        return Err("the role must be `user` or `model`".into());
    }
    let times = message.chunks.iter().map(|chunk| chunk.create_time).chain([message.event_time]);
    if !times.flatten().all(|time| time.is_valid()) {
        return Err("a time is out of range".into());
    }
    let shallow = message.chunks.iter().all(|chunk| match &chunk.data {
        Some(Data::Payload(value)) => value.is_shallow(),
        Some(Data::TypedPayload(it)) => it.value.iter().chain(&it.metadata).all(Struct::is_shallow),
        _ => true,
    });
    if shallow { Ok(()) } else { Err(format!("a payload is nested more than {MAX_NESTING} deep")) }
}
