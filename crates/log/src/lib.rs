//! The append-only log of a turn: its [`Record`]s, the blocks that they are packed into, and the
//! [`segment`] files that make blocks durable.
//!
//! Packing is lossless: every delta keeps its text, its bounds and its time to the millisecond.
//! Blocks join by plain concatenation, and a [`Position`] means the same however they are cut.
//!
//! ```
//! use turnkeep_log::{Channel, Origin, Packer, Time, unpack};
//!
//! let mut packer = Packer::default();
//! for (token, millis) in [("Hello", 1_000), (" world", 1_020)] {
//!     packer.push_delta(Channel::Text, &Origin::default(), token, Time::from_millis(millis));
//! }
//! let block = packer.take();
//! assert_eq!(block.entries, 2);
//! assert_eq!(unpack(&block.bytes)?.len(), 1); // One run holds both deltas.
//! # Ok::<(), turnkeep_log::LogError>(())
//! ```

mod block;
mod column;
mod deltas;
mod ids;
pub mod record;
pub mod segment;
mod staged;
mod time;

pub use block::{Block, Chunk, LogError, Packer, TurnLog, repack, unpack};
pub use deltas::{Channel, Deltas, MAX_RUN_BYTES};
pub use ids::{Epoch, NodeId, Position, Sequence, SessionId, TurnId};
pub use record::{Entry, Origin, Record};
pub use time::{Clock, SystemClock, Time};
