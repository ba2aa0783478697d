//! Ready agents: [`ModelAgent`], which talks to a language model and runs its tools, and [`Demo`],
//! which needs no key and no network.
//!
//! ```no_run
//! use turnkeep::{EmbeddedStore, Engine};
//! use turnkeep_agents::{Model, ModelAgent};
//!
//! # async fn start() -> Result<(), Box<dyn std::error::Error>> {
//! let model = Model::from_env("smol", Some("http://127.0.0.1:8080/v1"))?;
//! let agent = ModelAgent::new(model).system("Answer briefly.");
//! let engine = Engine::builder(EmbeddedStore::open("turnkeep-data")?, agent).start().await?;
//! # Ok(()) }
//! ```
#![allow(clippy::disallowed_methods, reason = "these agents talk to the real world")]

mod demo;
mod mcp;
mod model;
mod provider;

pub use demo::Demo;
pub use mcp::{McpError, Tools};
pub use model::ModelAgent;
pub use provider::{Model, ModelError};
