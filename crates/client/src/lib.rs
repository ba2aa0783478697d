//! A typed client for Turnkeep that reconnects by itself.
//!
//! A [`Turn`] follows one turn through dropped connections, deploys and crashes. A submit is retried
//! under one idempotency key, so it opens one turn however often it is sent. The [`View`] is the
//! server's own fold.
//!
//! ```no_run
//! use turnkeep_client::{ChatRequest, Client};
//!
//! # async fn ask() -> Result<(), turnkeep_client::Error> {
//! let client = Client::new("http://127.0.0.1:7430")?;
//! let session = "projects/p/locations/l/apps/a/assistantSessions/s";
//! let mut turn = client.chat(ChatRequest::message(session, "Hello")).await?;
//! while let Some(event) = turn.next().await? {
//!     println!("event {}: {}", event.sequence_number, turn.view().text());
//! }
//! # Ok(()) }
//! ```
#![allow(clippy::disallowed_methods, reason = "a client talks to the real world")]

mod client;
mod error;
mod patience;
mod turn;

pub use client::Client;
pub use error::Error;
pub use turn::Turn;
pub use turnkeep_proto::{self as proto, ChatRequest, ClientCapability, Code, Event, Payload};
pub use turnkeep_snapshot::{Artifact, Part, View};
