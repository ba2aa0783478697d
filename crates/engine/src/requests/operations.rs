//! Asking how an operation stands.

use super::settle::unknown;
use crate::node::Node;
use crate::proto::{self, Status, Struct, operation};
use crate::session::{IssuedRow, RowKey, Session};
use crate::{Action, AgentError, Caller, Error, Operation, SessionName};
use serde_json::{Value, json};
use std::sync::Arc;
use turnkeep_store::Outcome;

impl Node {
    pub async fn get_operation(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<proto::Operation, Error> {
        let missing = || unknown("operation", name);
        let (session, id) = SessionName::of_operation(name).ok_or_else(missing)?;
        let session = match self.find(&session).await? {
            Some(session) if self.allows(caller, Action::Read, &session).await => session,
            _ => return Err(missing()),
        };
        let operation = self.operation(&session, id).await?.ok_or_else(missing)?;
        let any = |json: Value| proto::Any::from(&Struct::from_json(json));
        let result = match self.poll(&operation).await {
            Ok(value) => value.map(|value| operation::Result::Response(any(value))),
            Err(error) if error.is_transient() => {
                tracing::warn!(%error, "an operation cannot be polled");
                return Err(Error::new(
                    proto::Code::Unavailable,
                    "the operation cannot be polled now",
                ));
            }
            Err(error) => Some(operation::Result::Error(Status::new(error.code(), error.reason()))),
        };
        let metadata = Some(any(json!({"operationType": operation.kind})));
        Ok(proto::Operation { name: name.to_owned(), metadata, done: result.is_some(), result })
    }

    async fn operation(&self, session: &Session, id: &str) -> Result<Option<Operation>, Error> {
        let issued = self.row::<IssuedRow>(session.id, RowKey::Issued(id)).await?;
        Ok(issued.filter(|row| row.is_operation).map(|row| Operation::new(row.kind, row.handle)))
    }

    /// Asks the agent's poller, which may neither hang nor take its caller down.
    pub async fn poll(&self, operation: &Operation) -> Result<Option<Value>, AgentError> {
        let poll = crate::agent::contain_panic(self.agent.poll(operation));
        tokio::time::timeout(std::time::Duration::from_secs(30), poll).await?
    }

    /// Notes the awaited operations that have ended though no client has reported them.
    pub async fn review_operations(self: &Arc<Self>, session: Session) -> Session {
        let (mut ended, mut finished) = (Vec::new(), false);
        for wait in session.head.waits.iter().filter(|wait| wait.running) {
            if wait.expires <= self.now().millis() {
                ended.push(&wait.id);
            } else if let Ok(Some(operation)) = self.operation(&session, &wait.id).await
                && self.poll(&operation).await.map_or_else(|e| !e.is_transient(), |it| it.is_some())
            {
                ended.push(&wait.id);
                finished = true;
            }
        }
        if ended.is_empty() {
            return session;
        }
        let (next, write) = session.revise(|next| {
            next.head.waits.iter_mut().for_each(|wait| wait.running &= !ended.contains(&&wait.id));
            next.head.unreviewed |= finished;
        });
        let node = self.clone();
        match self.detached(async move { node.committer.write(write).await }).await {
            Ok(Outcome::Applied) => next,
            _ => session,
        }
    }
}
