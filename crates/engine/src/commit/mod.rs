//! The way from memory to the store: a [`Writer`] for each driven turn, and one [`Committer`].

mod committer;
mod pace;
mod queue;
mod writer;

pub use committer::Committer;
pub use writer::{Draft, Order, Stopped, Ticket, Writer};
