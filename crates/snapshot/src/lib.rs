//! Pure folds over a turn's log.
//!
//! A [`Timeline`] numbers the log's events, and is read as a stream or as a compacted snapshot. A
//! [`View`] is the reference fold of those events: what a client shows. A [`PastTurn`] is the same
//! view as history and prompts need it. They cannot disagree, as each is built on the one before.
//!
//! ```
//! use turnkeep_log::{Channel, Entry, Origin, Packer, Record, SessionId, Time, TurnId};
//! use turnkeep_snapshot::{Timeline, View};
//!
//! let now = Time::from_millis(0);
//! let mut log = Packer::default();
//! log.push(Record::new(now, Entry::Opened(Box::default())));
//! log.push_delta(Channel::Text, &Origin::default(), "Hello", now);
//! log.push_delta(Channel::Text, &Origin::default(), " world", now);
//!
//! let mut timeline = Timeline::new(TurnId { session: SessionId(7), number: 1 });
//! timeline.extend(log.take_records());
//! let (snapshot, _cursor) = timeline.snapshot();
//! assert_eq!(snapshot.resolved_sequence_number, 3);
//! assert_eq!(View::from_iter(snapshot.events).text(), "Hello world");
//! ```

mod history;
mod inspect;
mod messages;
mod read;
mod timeline;
mod view;

pub use history::PastTurn;
pub use inspect::inspect;
pub use messages::{CardState, Transcript, card_states, transcript};
pub use read::{Cursor, MAX_EVENT_BYTES};
pub use timeline::Timeline;
pub use view::{Artifact, Part, View};
