//! The way from memory to the store: a [`Writer`] for each driven turn, and one [`Committer`].

mod committer;
mod overload;
mod pace;
mod queue;
mod rhythm;
mod writer;

pub use committer::Committer;
pub use writer::{Draft, Order, Stopped, Ticket, Writer};
