//! What an agent is written against.

mod artifact;
mod branch;
mod card;
mod effect;
mod error;
mod events;
mod operation;
mod out;
mod retry;
mod step;
mod turn;
mod wait;

pub use artifact::ArtifactWriter;
pub use branch::Branch;
pub use card::{Answer, Card};
pub use effect::{Call, Outcome};
pub use error::AgentError;
pub use operation::{Operation, OperationEnd};
pub use out::Out;
pub use retry::Retry;
pub use turn::Turn;

use crate::Code;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use std::panic::AssertUnwindSafe;

/// What answers a user.
///
/// To continue a run after a crash, a deploy or a pause, the engine calls [`run`](Self::run) again
/// from the top. Finished steps then return their recorded results, and output is not sent twice. So
/// whatever can differ between two calls belongs in a [step](Branch::step), and whatever must not
/// happen twice in an [effect](Branch::effect).
pub trait Agent: Send + Sync + 'static {
    /// Answers [`turn.message()`](Turn::message). An error or a panic ends this turn as abandoned.
    fn run(&self, turn: &mut Turn) -> impl Future<Output = Result<(), AgentError>> + Send;

    /// Says how an operation of [`wait_for`](Branch::wait_for) stands: `None` while it runs, then
    /// its result. A [permanent](AgentError::new) error is its failure; any other is retried.
    fn poll(
        &self,
        operation: &Operation,
    ) -> impl Future<Output = Result<Option<Value>, AgentError>> + Send {
        let reason = format!("The agent cannot poll operations of type {:?}.", operation.kind);
        async { Err(AgentError::new(Code::Unimplemented, reason)) }
    }
}

impl<A: Agent> Agent for std::sync::Arc<A> {
    fn run(&self, turn: &mut Turn) -> impl Future<Output = Result<(), AgentError>> + Send {
        A::run(self, turn)
    }

    fn poll(
        &self,
        operation: &Operation,
    ) -> impl Future<Output = Result<Option<Value>, AgentError>> + Send {
        A::poll(self, operation)
    }
}

pub(crate) trait ErasedAgent: Send + Sync {
    fn run<'a>(&'a self, turn: &'a mut Turn) -> BoxFuture<'a, Result<(), AgentError>>;
    fn poll<'a>(
        &'a self,
        operation: &'a Operation,
    ) -> BoxFuture<'a, Result<Option<Value>, AgentError>>;
}

/// The calls are made inside the futures, so that a panic in them is caught too.
impl<A: Agent> ErasedAgent for A {
    fn run<'a>(&'a self, turn: &'a mut Turn) -> BoxFuture<'a, Result<(), AgentError>> {
        Box::pin(async { Agent::run(self, turn).await })
    }

    fn poll<'a>(
        &'a self,
        operation: &'a Operation,
    ) -> BoxFuture<'a, Result<Option<Value>, AgentError>> {
        Box::pin(async { Agent::poll(self, operation).await })
    }
}

pub(crate) async fn contain_panic<T>(
    call: BoxFuture<'_, Result<T, AgentError>>,
) -> Result<T, AgentError> {
    AssertUnwindSafe(call).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied();
        let text = text.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or_default();
        Err(AgentError::new(Code::Internal, "The agent crashed.").because(text).transient())
    })
}
