//! The rows, one file for each kind.

mod append;
mod attach;
mod failover;
mod overload;
mod postgres;
mod scale;
mod soak;
mod steps;
mod stored;
mod streaming;
mod sweep;

pub use soak::soak;
pub use streaming::{Shape, trials};
pub use sweep::sweep;

use crate::ours::{Plan, Workload};
use crate::report::{Row, Sample, table};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures_util::future::try_join_all;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use turnkeep::{Caller, Code, Engine, Store, TurnStream};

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
    Model,
    Fanout,
    Attach,
    Step,
    Steps,
    Turns,
    Replay,
    Disk,
    Postgres,
    Memory,
    Restart,
    Handoff,
    Recovery,
    Growth,
    Overload,
    Siege,
}

static RUNS: OnceLock<usize> = OnceLock::new();

pub async fn run(flags: Flags) -> Result<()> {
    RUNS.get_or_init(|| flags.runs);
    // Our allocator has switched huge pages off, and the peers would inherit that.
    nix::sys::prctl::set_thp_disable(false)?;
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
            Name::Model => streaming::behind_model().await,
            Name::Fanout => streaming::fanout().await,
            Name::Attach => attach::rows().await,
            Name::Step => steps::one_by_one().await,
            Name::Steps => steps::many_runs().await,
            Name::Turns => steps::whole_turns().await,
            Name::Replay => stored::replay().await,
            Name::Disk => stored::disk().await,
            Name::Postgres => postgres::rows().await,
            Name::Memory => scale::memory().await,
            Name::Restart => scale::restart().await,
            Name::Handoff => failover::handoff().await,
            Name::Recovery => failover::recovery().await,
            Name::Growth => scale::growth().await,
            Name::Overload => overload::overload().await,
            Name::Siege => overload::siege().await,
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

async fn engine(store: impl Store) -> Result<(Engine, Arc<Workload>)> {
    let workload = Arc::new(Workload::default());
    Ok((Engine::builder(store, workload.clone()).start().await?, workload))
}

/// Opens a turn through the library, and asks again while the node is overloaded.
async fn open(engine: &Engine, id: impl std::fmt::Display, plan: &Plan) -> Result<TurnStream> {
    loop {
        match engine.chat(&Caller::local(), plan.request(&id)).await {
            Err(error) if error.code == Code::ResourceExhausted => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            opened => return Ok(opened?),
        }
    }
}

/// Runs a turn through the library, to an end that must be a success.
async fn complete(engine: &Engine, id: impl std::fmt::Display, plan: &Plan) -> Result<()> {
    let view = open(engine, id, plan).await?.view().await;
    ensure!(view.end.is_some() && view.failure.is_none(), "a turn failed: {:?}", view.failure);
    Ok(())
}

/// Runs a turn of `count` tokens to its end in each of these sessions, many at a time.
async fn fill(engine: &Engine, sessions: Range<usize>, count: usize) -> Result<()> {
    const LANES: usize = 500;
    let lane = |lane| {
        let (engine, turns) = (engine.clone(), sessions.clone().skip(lane).step_by(LANES));
        async move {
            for turn in turns {
                let plan = Plan::Tokens { turn, count, stay: false };
                complete(&engine, turn, &plan).await?;
            }
            Ok(())
        }
    };
    side_by_side(LANES, lane).await.map(drop)
}

/// The seconds that `work` takes.
async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let began = Instant::now();
    work.await?;
    Ok(began.elapsed().as_secs_f64())
}

fn p99(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * 99 / 100).copied().unwrap_or(f64::INFINITY)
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
