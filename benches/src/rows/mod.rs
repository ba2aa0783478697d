//! The rows, one file for each kind.

mod append;
mod attach;
mod steps;
mod streaming;

pub use streaming::{Shape, trials};

use crate::report::{Row, Sample, table};
use anyhow::Result;
use clap::ValueEnum;
use futures_util::future::try_join_all;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Flags {
    /// The rows to measure; all by default. Earlier results of the others are kept.
    rows: Vec<Name>,
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Keep the results apart, as `benches/run` has added 2 ms to each sync.
    #[arg(long)]
    slow_disk: bool,
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, serde::Serialize, serde::Deserialize,
)]
enum Name {
    Append,
    Live,
    Fanout,
    Attach,
    Step,
    Steps,
    Turns,
}

static RUNS: OnceLock<usize> = OnceLock::new();

pub async fn run(flags: Flags) -> Result<()> {
    RUNS.get_or_init(|| flags.runs);
    std::fs::create_dir_all(&flags.out)?;
    let file = |extension| {
        flags
            .out
            .join(if flags.slow_disk { "slow-disk" } else { "results" })
            .with_extension(extension)
    };
    let earlier =
        std::fs::read(file("json")).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let mut results: BTreeMap<Name, Vec<Row>> = earlier.unwrap_or_default();
    eprintln!("tokens average {:.2} bytes", crate::prose::PROSE.bytes_per_token());
    for name in if flags.rows.is_empty() { Name::value_variants() } else { &flags.rows } {
        let rows = match name {
            Name::Append => append::rows().await,
            Name::Live => streaming::live().await,
            Name::Fanout => streaming::fanout().await,
            Name::Attach => attach::rows().await,
            Name::Step => steps::one_by_one().await,
            Name::Steps => steps::many_runs().await,
            Name::Turns => steps::whole_turns().await,
        }?;
        println!("{}", table(&rows));
        results.insert(*name, rows);
        let all = Vec::from_iter(results.values().flatten().cloned());
        std::fs::write(file("json"), serde_json::to_vec_pretty(&results)?)?;
        std::fs::write(file("md"), table(&all))?;
        std::fs::write(file("svg"), crate::chart::chart(&all))?;
    }
    eprintln!("the table and its chart are in {}", flags.out.display());
    Ok(())
}

pub fn median(values: &[f64]) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or_default()
}

/// Takes a measurement once for each run.
async fn repeat<T, F: Future<Output = Result<T>>>(
    mut measure: impl FnMut() -> F,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for _ in 0..RUNS.get().copied().unwrap_or(1) {
        // What the last run wrote must not be flushed during this one.
        nix::unistd::sync();
        all.push(measure().await?);
    }
    Ok(all)
}

/// Tries each setting once, and then repeats the one that gave the most.
async fn at_best<S: Copy, F: Future<Output = Result<Sample>>>(
    settings: &[S],
    measure: impl Fn(S) -> F,
) -> Result<Vec<Sample>> {
    let mut best = (f64::MIN, settings[0]);
    for setting in settings.iter().filter(|_| settings.len() > 1) {
        let value = measure(*setting).await?.value;
        if value > best.0 {
            best = (value, *setting);
        }
    }
    repeat(|| measure(best.1)).await
}

/// Runs `count` tasks side by side, on all cores.
async fn side_by_side<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    count: usize,
    task: impl FnMut(usize) -> F,
) -> Result<Vec<T>> {
    try_join_all(Vec::from_iter((0..count).map(task).map(tokio::spawn)))
        .await?
        .into_iter()
        .collect()
}

async fn until(mut holds: impl FnMut() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// A rate, with the CPU time for each thing counted.
fn rate(count: usize, seconds: f64, cpu: f64, note: impl Into<String>) -> Sample {
    Sample { value: count as f64 / seconds, cpu: Some(cpu / count as f64), note: note.into() }
}
