//! `turnkeep bench`: replays recorded turns through a real engine and server, on a scratch store.

mod recording;
mod replayer;

use crate::progress;
use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use nix::sys::resource::{UsageWho, getrusage};
use replayer::Replayer;
use serde_json::json;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use turnkeep::{EmbeddedStore, Engine};
use turnkeep_client::{ChatRequest, Client};
use turnkeep_server::{Auth, Listener, Server};

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    source: recording::Source,
    /// How many turns to run at once; the recorded ones are repeated to make up the number
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    turns: u32,
    /// SSE readers for each turn
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    readers: u32,
    #[arg(long, default_value = "recorded", ignore_case = true)]
    pace: Pace,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Pace {
    /// With the gaps that the tokens had
    Recorded,
    /// As fast as the engine takes them
    Flat,
}

pub async fn run(flags: Flags) -> Result<()> {
    let (turns, scratch) = (flags.turns as usize, tempfile::tempdir()?);
    let replayer = Arc::new(Replayer::new(flags.source.read(turns).await?, turns, flags.pace));
    let engine =
        Engine::builder(EmbeddedStore::open(scratch.path())?, replayer.clone()).start().await?;
    let listener = Listener::bind("127.0.0.1:0".parse()?, &Auth::local_only())?;
    let client = Client::new(&format!("http://{}", listener.address()?))?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = tokio::spawn(
        listener.serve(Server::new(engine, Auth::local_only()), async { _ = stopped.await }),
    );

    // Every reader is attached before any token is emitted.
    let tokens: u64 = (0..turns).map(|turn| replayer.recording(turn).tokens()).sum();
    let (bar, mut readers) =
        (progress::bar(Some(tokens * u64::from(flags.readers)), "tokens"), Vec::new());
    for turn in 0..turns {
        let name = format!("projects/p/locations/l/apps/a/assistantSessions/{turn}");
        for reader in 0..flags.readers {
            let request = if reader == 0 {
                ChatRequest::message(&name, turn.to_string())
            } else {
                ChatRequest::attach(&name)
            };
            readers.push(tokio::spawn(read(
                client.chat(request).await?,
                turn,
                replayer.clone(),
                bar.clone(),
            )));
        }
    }
    let (began, mut micros) = (replayer.start(), Histogram::<u64>::new(2)?);
    for latencies in try_join_all(readers).await? {
        micros.add(latencies?)?;
    }
    let seconds = began.elapsed().as_secs_f64();
    bar.finish_and_clear();
    drop(stop);
    serving.await?;

    let millis = |quantile| micros.value_at_quantile(quantile) as f64 / 1e3;
    let kibibyte = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    let figures = [
        ("turns", "turns", turns as f64),
        ("readersPerTurn", "readers for each turn", flags.readers.into()),
        ("tokens", "tokens", tokens as f64),
        ("seconds", "seconds", seconds),
        ("tokensPerSecond", "durable tokens a second", tokens as f64 / seconds),
        ("deliveriesPerSecond", "deliveries a second", micros.len() as f64 / seconds),
        ("latencyP50Ms", "emit to reader, p50 (ms)", millis(0.5)),
        ("latencyP99Ms", "emit to reader, p99 (ms)", millis(0.99)),
        ("latencyMaxMs", "emit to reader, most (ms)", millis(1.0)),
        (
            "peakMemoryMb",
            "peak memory, readers too (MB)",
            getrusage(UsageWho::RUSAGE_SELF)?.max_rss() as f64 * kibibyte / 1e6,
        ),
        (
            "bytesPerToken",
            "bytes a token at rest",
            stored_bytes(&scratch.path().join("tables"))? as f64 / tokens as f64,
        ),
    ];
    match flags.json {
        true => println!(
            "{}",
            serde_json::Value::from_iter(figures.map(|(key, _, value)| (key, json!(value))))
        ),
        false => figures.iter().for_each(|(_, label, value)| {
            println!(
                "{label:<32}{value:>14.0$}",
                if value.fract() == 0.0 || *value > 1e3 { 0 } else { 2 }
            )
        }),
    }
    Ok(())
}

/// Reads a turn, checks its text, and returns each token's latency in microseconds.
async fn read(
    mut stream: turnkeep_client::Turn,
    turn: usize,
    replayer: Arc<Replayer>,
    bar: ProgressBar,
) -> Result<Histogram<u64>> {
    let (mut micros, mut read) = (Histogram::new(2)?, 0);
    while stream.next().await?.is_some() {
        let (now, before) = (Instant::now(), micros.len());
        read = replayer.emitted(turn, read, stream.view().sequence, |at| {
            _ = micros.record((now - at).as_micros() as u64)
        });
        bar.inc(micros.len() - before);
    }
    let view = stream.view();
    ensure!(
        view.failure.is_none() && view.text() == replayer.recording(turn).text(),
        "a turn did not arrive whole: {:?}",
        view.failure
    );
    Ok(micros)
}

/// A file that is only reserved takes no space.
fn stored_bytes(path: &Path) -> std::io::Result<u64> {
    let metadata = path.metadata()?;
    match metadata.is_dir() {
        true => path.read_dir()?.map(|entry| stored_bytes(&entry?.path())).sum(),
        false => Ok(metadata.len().min(metadata.blocks() * 512)),
    }
}
