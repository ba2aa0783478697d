//! What all parts of one running engine share.

use crate::admission::Quota;
use crate::agent::ErasedAgent;
use crate::commit::Committer;
use crate::session::{RowKey, Session};
use crate::turns::Turns;
use crate::upkeep::{Membership, Tasks};
use crate::{
    Access, Action, ArtifactStore, Authorizer, Caller, Code, Config, Error, Host, SessionName,
};
use prost::Message;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::oneshot;
use turnkeep_hub::Hub;
use turnkeep_log::{Position, Record, SessionId, Time, TurnId};
use turnkeep_proto::Status;
use turnkeep_store::{LogRange, Store, StoreError};

/// How long a caller waits for a request that writes.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Node {
    pub store: Arc<dyn Store>,
    pub agent: Box<dyn ErasedAgent>,
    pub host: Arc<dyn Host>,
    pub authorizer: Arc<dyn Authorizer>,
    pub artifacts: Option<Arc<dyn ArtifactStore>>,
    pub config: Config,
    pub hub: Arc<Hub>,
    pub committer: Arc<Committer>,
    pub membership: Membership,
    pub turns: Turns,
    pub turn_quota: Arc<Quota>,
    pub tail_quota: Arc<Quota>,
    /// Drivers and requests that write, which a shutdown waits for.
    pub work: Tasks,
    /// Loops that last until the shutdown ends them.
    pub loops: Tasks,
    pub draining: AtomicBool,
    /// A turn on its last chance is being driven here.
    pub has_suspect: AtomicBool,
    pub sessions_made: AtomicU16,
}

impl Node {
    pub fn now(&self) -> Time {
        self.host.now()
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(std::sync::atomic::Ordering::SeqCst)
    }

    /// Whether this node can take on turns.
    pub fn ready(&self) -> Result<(), Error> {
        if self.is_draining() {
            return Err(Error::new(Code::Unavailable, "this node is shutting down; try again"));
        }
        self.committer.health()?;
        self.membership.health()
    }

    /// Runs a request to its end even if the caller goes away, as it may have written half-way.
    pub async fn detached<T: Send + 'static>(
        self: &Arc<Self>,
        request: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.work.spawn(&*self.host, async move { drop(reply.send(request.await)) });
        let silent = "the store does not answer, so the request may or may not take effect";
        let answer = tokio::time::timeout(PATIENCE, answer).await.ok().and_then(Result::ok);
        answer.unwrap_or_else(|| Err(Error::new(Code::Unavailable, silent)))
    }

    pub fn new_session(&self, name: SessionName, caller: &Caller) -> Session {
        let now = self.now();
        let id = SessionId::new(now, self.sessions_made.fetch_add(1, Relaxed), self.host.random());
        Session::new(id, name, caller.requestor(), now)
    }

    pub async fn find(&self, name: &SessionName) -> Result<Option<Session>, StoreError> {
        let session = self.store.session(name.as_str()).await?.map(Session::decode).transpose()?;
        session.iter().for_each(|session| self.turns.observe(session.id, session.epoch));
        Ok(session)
    }

    /// The session, if the caller may act on it. One that they may not looks like none at all.
    pub async fn find_for(
        &self,
        caller: &Caller,
        action: Action,
        name: &SessionName,
    ) -> Result<Session, Error> {
        match self.find(name).await? {
            Some(session) if self.allows(caller, action, &session).await => Ok(session),
            _ => Err(no_session(name)),
        }
    }

    pub async fn allows(&self, caller: &Caller, action: Action, session: &Session) -> bool {
        let owner = Some(session.head.requestor.as_str());
        self.authorizer.allows(Access { caller, action, name: session.name.as_str(), owner }).await
    }

    /// Checks an action that concerns no existing session.
    pub async fn authorize(
        &self,
        caller: &Caller,
        action: Action,
        name: &str,
    ) -> Result<(), Error> {
        let allowed = self.authorizer.allows(Access { caller, action, name, owner: None }).await;
        if allowed { Ok(()) } else { Err(denied(name)) }
    }

    pub async fn row<T: Message + Default>(
        &self,
        session: SessionId,
        key: RowKey<'_>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.store.row(session, &key.text()).await?.map(T::decode).transpose()?)
    }

    /// The records of each of these turns. Only turn 0 may have none.
    pub async fn logs(
        &self,
        session: SessionId,
        turns: RangeInclusive<u32>,
    ) -> Result<Vec<(TurnId, Vec<Record>)>, StoreError> {
        let logs = self.store.read(&[LogRange::turns(session, turns.clone())]).await?;
        let logs = logs.into_iter().flatten();
        let decode = |log: turnkeep_log::TurnLog| {
            Ok((TurnId { session, number: log.turn }, log.records(Position(0))?))
        };
        let logs = logs.map(decode).collect::<Result<Vec<_>, StoreError>>()?;
        let found = logs.iter().map(|(turn, _)| turn.number).filter(|number| *number > 0);
        if found.eq(turns.filter(|number| *number > 0)) {
            return Ok(logs);
        }
        Err(match self.store.epochs(&[session]).await?.as_slice() {
            [None] => StoreError::Unavailable("the session was deleted while it was read".into()),
            _ => StoreError::Damaged(format!("a turn of the session {session} has no log")),
        })
    }

    /// A status for clients. Its error id leads to `detail`, which goes only to the server's log.
    pub fn failure(&self, turn: TurnId, code: Code, reason: &str, detail: &str) -> Status {
        let error_id = format!("{:012x}", self.host.random() >> 16);
        if code == Code::Cancelled {
            tracing::debug!(%turn, error_id, reason, "a turn is stopped");
        } else {
            tracing::warn!(%turn, error_id, code = code.name(), reason, detail, "a turn is abandoned");
        }
        Status::new(code, format!("{reason} (error id {error_id})"))
    }
}

/// Repeats a read for as long as the store is unavailable.
pub async fn patiently<T, F: Future<Output = Result<T, StoreError>>>(
    mut read: impl FnMut() -> F,
) -> Result<T, StoreError> {
    loop {
        match read().await {
            Err(StoreError::Unavailable(_)) => tokio::time::sleep(Duration::from_millis(200)).await,
            result => return result,
        }
    }
}

pub fn no_session(name: &SessionName) -> Error {
    Error::new(Code::NotFound, format!("there is no session {name}"))
}

pub fn denied(name: &str) -> Error {
    Error::new(Code::PermissionDenied, format!("you may not do this with {name}"))
}
