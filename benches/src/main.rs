//! The benchmark driver. `benches/run` installs the peers and starts it.
//!
//! This process is the reader and the judge. Each server, and each application that produces
//! tokens, is another process; some of those are this binary in another role.

mod chart;
mod child;
mod http;
mod ours;
mod peers;
mod prose;
mod report;
mod rows;
mod schedule;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Measure rows, and write the table and its chart.
    Run(rows::Flags),
    /// Run Turnkeep alone at these loads, for a profiler to watch.
    Trial { shape: rows::Shape, loads: Vec<f64> },
    /// Time each feature through each interface, on both stores.
    Sweep,
    /// Run mixed turns, attaches and deletes, and print memory, latency and disk each minute.
    Soak { minutes: u32 },
    /// An application with Turnkeep embedded.
    App(ours::AppFlags),
    /// An application that sends its tokens to a peer.
    Producer { orders: String },
    /// A model server that streams on a schedule.
    Model,
    /// An application that runs its steps in Restate.
    RestateService,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Cli::parse().role {
        Role::Run(flags) => tokio::spawn(rows::run(flags)).await?,
        Role::Trial { shape, loads } => rows::trials(shape, loads).await,
        Role::Sweep => rows::sweep().await,
        Role::Soak { minutes } => rows::soak(minutes).await,
        Role::App(flags) => ours::serve(flags).await,
        Role::Producer { orders } => peers::produce(serde_json::from_str(&orders)?).await,
        Role::Model => ours::serve_model().await,
        Role::RestateService => peers::restate::serve().await,
    }
}
