//! What the tests share: a client for each wire, a scripted agent, a scripted model, and the real
//! binary as a process.

mod api;
mod events;
pub mod faulty_mcp;
mod mock_model;
pub mod postgres;
mod process;
mod puppet;
mod site;

pub use api::{Api, Wire};
pub use events::Events;
pub use mock_model::{MockModel, Piece, Script};
pub use postgres::Postgres;
pub use process::{Process, binary, certificate, output, tool};
pub use puppet::Puppet;
pub use site::Site;

use std::sync::Arc;
use std::time::Duration;
use turnkeep::{EmbeddedStore, PostgresStore, Store, StoreError};

/// The app that all test sessions belong to.
pub const APP: &str = "projects/p/locations/l/apps/a";

/// How long a test waits for one thing.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn session(id: impl std::fmt::Display) -> String {
    format!("{APP}/assistantSessions/{id}")
}

/// Asks until the answer is yes.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    while !holds().await {
        assert!(tokio::time::Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Opens a folder, or a `postgres://` URL.
pub async fn open_store(place: &str) -> Result<Arc<dyn Store>, StoreError> {
    Ok(match place.contains("://") {
        true => Arc::new(PostgresStore::connect(place).await?),
        false => Arc::new(EmbeddedStore::open(place)?),
    })
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/agents.md")]
struct Manual;
