//! Where logs are kept: the [`Store`] trait, and the stores that implement it.
//!
//! A store knows epochs, positions and bytes. Every decision is made above it. It promises that a
//! write which it reports as applied is durable, that reads show nothing which is not, and that a
//! [`Commit`] whose outcome is unknown can be sent again.
//!
//! ```
//! use turnkeep_store::{EmbeddedStore, Store};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let store = EmbeddedStore::open(folder.path())?;
//! assert!(store.session("no such name").await?.is_none());
//! # Ok(()) }
//! ```

mod commit;
mod embedded;
mod error;
mod packed;
#[cfg(feature = "postgres")]
mod postgres;
mod session;
mod store;
pub mod transfer;

pub use commit::{Append, Change, Commit, Outcome, Write};
pub use embedded::{EmbeddedOptions, EmbeddedStore, SimulatedDisk, Survey};
pub use error::StoreError;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use session::{Driver, SessionRow, Tag};
pub use store::{LogRange, NodeLease, Store};
