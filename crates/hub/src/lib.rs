//! Fan-out: many [`Tail`]s over one shared [`Feed`] for each turn.
//!
//! A feed holds only what is durable. A tail is a cursor into it with no queue of its own, so a
//! slow reader costs nothing and holds nobody up. Its snapshot and its cursor are taken under one
//! lock, so no gap can open between them.
//!
//! ```
//! use std::{sync::Arc, task::{Context, Poll, Waker}, time::Duration};
//! use turnkeep_hub::{Hub, Start};
//! use turnkeep_log::{Entry, Position, Record, SessionId, SystemClock, Time, TurnId};
//!
//! let hub = Hub::new(Arc::new(SystemClock), Duration::from_secs(600));
//! let feed = hub.feed(TurnId { session: SessionId(7), number: 1 });
//! let mut tail = feed.tail(Start::FirstEvent, Default::default());
//! let mut context = Context::from_waker(Waker::noop());
//! assert!(tail.poll_events(&mut context).is_pending());
//!
//! let opened = Record::new(Time::from_millis(0), Entry::Opened(Box::default()));
//! feed.extend(Position(0), vec![opened])?;
//! let Poll::Ready(Some(events)) = tail.poll_events(&mut context) else { panic!() };
//! assert_eq!(events[0].sequence_number, 1);
//! # Ok::<(), turnkeep_log::LogError>(())
//! ```

mod encoded;
mod feed;
mod hub;
mod tail;

pub use encoded::Format;
pub use feed::{Feed, Interruption};
pub use hub::Hub;
pub use tail::{Start, Tail};
