//! Driving a turn: replaying its run from the log, going on with it, and ending it.

mod driver;
mod ending;
mod journal;
mod state;
mod watchdog;

pub use driver::{Beginning, Suspect};
pub use ending::{Issue, NewWait, WaitDetail};
pub use journal::{BranchLog, Sent, StepLog};
pub use state::{Activity, Run};
