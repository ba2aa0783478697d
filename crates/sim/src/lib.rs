//! The failover simulator.
//!
//! It runs the real engine, several nodes and many clients on one thread in simulated time, puts
//! them through [`Fault`]s, heals everything, demands progress, and then [checks](check) each of
//! the six promises against what the clients saw. One seed gives one trace.
//!
//! [`Simulation`] tests Turnkeep itself. [`FailoverTest`] puts your agent through the same faults.
//!
//! ```
//! let report = turnkeep_sim::Simulation::default().run(0..20, || {});
//! assert!(report.failure.is_none());
//! ```

pub mod check;
mod client;
mod evidence;
mod failover;
mod fault;
mod paths;
mod run;
mod script;
mod simulation;
mod world;

pub use client::{Client, Habits, Service, Stream};
pub use evidence::{Evidence, Fact, StreamRecord};
pub use failover::{FailoverTest, Probe};
pub use fault::Fault;
pub use script::{Scripted, Stage, Witness};
pub use simulation::{Failure, Report, Simulation};
pub use world::Cluster;
