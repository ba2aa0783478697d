//! A durable turn-execution engine for AI assistants.
//!
//! Write an [`Agent`] as plain async Rust and hand it to an [`Engine`]. Each turn is recorded in an
//! append-only log before any client sees it, so it outlives its connection and its process: any
//! client can attach to it, and any node can carry on with it, without redoing a finished
//! [step](Branch::step) or silently repeating an [effect](Branch::effect).
//!
//! ```
//! use turnkeep::{Agent, AgentError, Caller, ChatRequest, EmbeddedStore, Engine, Turn};
//!
//! struct Echo;
//!
//! impl Agent for Echo {
//!     async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
//!         turn.text(format!("You said: {}", turn.message())).await
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), turnkeep::Error> {
//! let engine = Engine::builder(EmbeddedStore::in_memory(), Echo).start().await?;
//! let session = "projects/p/locations/l/apps/a/assistantSessions/s";
//!
//! // The turn goes on without the client that opened it.
//! drop(engine.chat(&Caller::local(), ChatRequest::message(session, "hi")).await?);
//! let again = engine.chat(&Caller::local(), ChatRequest::attach(session)).await?;
//! assert_eq!(again.view().await.text(), "You said: hi");
//! engine.shutdown().await;
//! # Ok(()) }
//! ```

mod access;
mod admission;
mod agent;
mod artifact_store;
mod commit;
mod config;
mod engine;
mod error;
mod host;
mod names;
mod node;
mod requests;
mod run;
mod session;
mod stream;
mod turns;
mod upkeep;

pub use access::{Access, Action, AllowAll, Authorizer, Caller, OwnerOnly};
pub use agent::{
    Agent, AgentError, Answer, ArtifactWriter, Branch, Call, Card, Operation, OperationEnd, Out,
    Outcome, Retry, Turn,
};
pub use artifact_store::ArtifactStore;
pub use async_trait::async_trait;
pub use config::{Config, Limits, WhenBusy};
pub use engine::{Engine, EngineBuilder};
pub use error::Error;
pub use host::{Host, SystemHost};
pub use names::SessionName;
pub use requests::Chat;
pub use stream::TurnStream;
pub use turnkeep_hub::Format;
pub use turnkeep_lease::OnCrash;
pub use turnkeep_log::record::{Input, PastEffect, Usage};
pub use turnkeep_log::{Clock, Time, TurnId};
pub use turnkeep_proto::{self as proto, ChatRequest, ClientCapability, Code, Event, Payload};
pub use turnkeep_snapshot::{Artifact, CardState, Part, PastTurn, View, card_states};
#[cfg(feature = "postgres")]
pub use turnkeep_store::PostgresStore;
pub use turnkeep_store::{EmbeddedOptions, EmbeddedStore, Store, StoreError};
