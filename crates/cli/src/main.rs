//! The `turnkeep` command: flags in, wiring, nothing else.
#![allow(clippy::disallowed_methods, reason = "the binary runs outside the simulation")]

mod progress;
mod serve;
mod simulate;
mod store;
mod text_file;
mod transfer;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A durable turn-execution engine for AI assistants.
#[derive(Parser)]
#[command(name = "turnkeep", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the API.
    Serve(Box<serve::Flags>),
    /// Run the engine through crashes and other faults in simulated time, and check its promises.
    Simulate(simulate::Flags),
    /// Write all sessions of a store to a file.
    Export(transfer::Flags),
    /// Add the sessions in an export file to a store.
    Import(transfer::Flags),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(flags) => serve::run(*flags).await,
        Command::Simulate(flags) => simulate::run(flags),
        Command::Export(flags) => transfer::export(flags).await,
        Command::Import(flags) => transfer::import(flags).await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
