//! What callers ask of a node, one file for each kind of request.
//!
//! A request that writes reads the session, decides, and commits on condition that the session has
//! not moved. If it has, the request starts again. So requests need no locks, on one node or many.

mod artifacts;
mod attach;
mod chat;
mod filter;
mod list;
mod operations;
mod replace;
mod sessions;
mod settle;
mod stop;
mod submit;

pub use chat::Chat;
