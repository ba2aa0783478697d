//! Turnkeep's side: an application that embeds it with default settings, and its SSE reader.

mod agent;
mod app;
mod model;
mod odd;
mod reader;

pub use agent::{GAP_MILLIS, Plan, Workload};
pub use app::{App, AppFlags, serve};
pub use model::serve_model;
pub use odd::Odd;
pub use reader::Stream;

pub const SESSIONS: &str = "projects/p/locations/l/apps/a/assistantSessions";

pub fn session(id: impl std::fmt::Display) -> String {
    format!("{SESSIONS}/{id}")
}
