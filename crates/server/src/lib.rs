//! The `assistantSessions` API over HTTP, as an axum [`Router`](axum::Router) to mount.
//!
//! Transports hold no decisions: each route names its caller, reads a request, and calls the
//! [`Engine`](turnkeep::Engine). There is no way to build the router without saying who the caller
//! is, so it cannot be exposed by accident.
//!
//! ```no_run
//! use turnkeep_server::{Auth, Server};
//!
//! # async fn serve(engine: turnkeep::Engine) -> std::io::Result<()> {
//! let app = axum::Router::new().merge(Server::new(engine, Auth::local_only()).router());
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:7430").await?, app).await
//! # }
//! ```
#![allow(clippy::disallowed_methods, reason = "transports run outside the simulation")]

mod ai_sdk;
#[cfg(feature = "artifacts")]
mod artifacts;
mod auth;
mod body;
mod budget;
mod compress;
mod console;
mod error;
mod framing;
#[cfg(feature = "grpc")]
mod grpc;
mod guard;
#[cfg(feature = "jwt")]
mod jwt;
mod listen;
mod pulse;
mod request;
mod rest;
mod server;
mod signal;
mod small_writes;
#[cfg(feature = "tls")]
mod tls;

#[cfg(feature = "artifacts")]
pub use artifacts::ObjectArtifacts;
pub use auth::{Auth, Authenticator, Identity};
pub use guard::Origin;
#[cfg(feature = "jwt")]
pub use jwt::Jwt;
pub use listen::Listener;
pub use server::Server;
pub use signal::stop_signal;
#[cfg(feature = "tls")]
pub use tls::Tls;
