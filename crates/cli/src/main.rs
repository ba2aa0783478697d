//! The `turnkeep` command: flags in, wiring, nothing else.
#![allow(clippy::disallowed_methods, reason = "the binary runs outside the simulation")]

mod bench;
mod config_file;
mod progress;
mod remote;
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
    /// Send a message and print the answer, or talk. Exits with 3 if the turn is abandoned.
    Chat(remote::chat::ChatFlags),
    /// Print a turn from its start, and follow it to its end. Exits with 3 if it is abandoned.
    Tail(remote::chat::TailFlags),
    /// Stop a live turn.
    Cancel(remote::sessions::CancelFlags),
    /// List sessions, newest first.
    Sessions(remote::sessions::ListFlags),
    /// Show a turn's records: its steps, retries, retractions and handoffs.
    Inspect(remote::inspect::Flags),
    /// Print a turn again at the pace at which it was recorded.
    Replay(remote::inspect::ReplayFlags),
    /// Measure this machine by replaying recorded turns through a scratch server.
    Bench(bench::Flags),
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
    /// Print the completions for a shell.
    Completions { shell: clap_complete::Shell },
}

#[tokio::main]
async fn main() -> ExitCode {
    // Each stream is a socket, and the usual soft limit is 1,024. No file of ours is for others.
    _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
    run().await.unwrap_or_else(|error| {
        // Whoever read our output has left, as `head` does.
        if error
            .downcast_ref::<std::io::Error>()
            .is_none_or(|it| it.kind() != std::io::ErrorKind::BrokenPipe)
        {
            eprintln!("error: {}", remote::harmless(&format!("{error:#}")));
        }
        ExitCode::FAILURE
    })
}

async fn run() -> Result<ExitCode> {
    let done = match parse()?.command {
        Command::Serve(flags) => serve::run(*flags).await,
        Command::Chat(flags) => return remote::chat::chat(flags).await,
        Command::Tail(flags) => return remote::chat::tail(flags).await,
        Command::Cancel(flags) => remote::sessions::cancel(flags).await,
        Command::Sessions(flags) => remote::sessions::list(flags).await,
        Command::Inspect(flags) => remote::inspect::inspect(flags).await,
        Command::Replay(flags) => remote::inspect::replay(flags).await,
        Command::Bench(flags) => bench::run(flags).await,
        Command::Simulate(flags) => simulate::run(flags),
        Command::Export(flags) => transfer::export(flags).await,
        Command::Import(flags) => transfer::import(flags).await,
        Command::Backup(flags) => repair::backup(flags).await,
        Command::Verify(flags) => repair::verify(flags).await,
        Command::Salvage(flags) => repair::salvage(flags).await,
        Command::Compact(flags) => repair::compact(flags).await,
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "turnkeep", &mut std::io::stdout());
            Ok(())
        }
    };
    done.map(|()| ExitCode::SUCCESS)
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
