//! The `turnkeep` command: flags in, wiring, nothing else.
#![allow(clippy::disallowed_methods, reason = "the binary runs outside the simulation")]

mod config_file;
mod progress;
mod repair;
mod serve;
mod simulate;
mod store;
mod text_file;
mod transfer;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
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
    /// Copy an embedded store, which may be in use, to a new folder.
    Backup(repair::CopyFlags),
    /// Read all of a store, and name what is damaged.
    Verify(store::StoreFlags),
    /// Copy all that is sound in a damaged embedded store to a new one, and list what is not.
    Salvage(repair::CopyFlags),
    /// Get all that was deleted off the disk of a stopped embedded store.
    Compact(store::DataFlag),
}

#[tokio::main]
async fn main() -> ExitCode {
    // Each stream is a socket, and the usual soft limit is 1,024. No file of ours is for others.
    _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<()> {
    match parse()?.command {
        Command::Serve(flags) => serve::run(*flags).await,
        Command::Simulate(flags) => simulate::run(flags),
        Command::Export(flags) => transfer::export(flags).await,
        Command::Import(flags) => transfer::import(flags).await,
        Command::Backup(flags) => repair::backup(flags).await,
        Command::Verify(flags) => repair::verify(flags).await,
        Command::Salvage(flags) => repair::salvage(flags).await,
        Command::Compact(flags) => repair::compact(flags).await,
    }
}

/// Parses a second time if the first names a config file.
fn parse() -> Result<Cli> {
    let cli = Cli::parse();
    let Command::Serve(flags) = &cli.command else { return Ok(cli) };
    let Some(path) = &flags.config else { return Ok(cli) };
    let serve = Cli::command().find_subcommand("serve").cloned().unwrap_or_default();
    let serve = config_file::apply(path, serve)?;
    Ok(Cli::from_arg_matches(&Cli::command().mut_subcommand("serve", |_| serve).get_matches())?)
}
