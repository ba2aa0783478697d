//! `replay` and `disk`: what stored tokens cost to read and to keep, beside Redis.

use super::{at_best, engine, fill, open, rate, repeat, side_by_side};
use crate::child::{cpu_seconds, disk_bytes, scratch};
use crate::ours::{GAP_MILLIS, Plan, session};
use crate::peers::redis::{self, Layout, Pipeline, Redis};
use crate::prose::{Checker, PROSE};
use crate::report::{Better, Row, Sample};
use crate::schedule::now;
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::time::Duration;
use turnkeep::{Caller, EmbeddedStore, Engine, Store};
use turnkeep_log::{Entry, Position};
use turnkeep_store::LogRange;

const TOKENS: usize = 500;
const LANES: usize = 4;

pub async fn replay() -> Result<Vec<Row>> {
    const TURNS: usize = 100_000;
    let data = scratch()?;
    let (writer, _) = engine(EmbeddedStore::open(data.path())?).await?;
    fill(&writer, 0..TURNS, TOKENS).await?;
    writer.shutdown().await;
    drop(writer);
    let ours = repeat(|| async {
        let (engine, _) = engine(EmbeddedStore::open(data.path())?).await?;
        let (began, cpu) = (now(), cpu_seconds("self")?);
        let lane =
            |lane| read_back(engine.clone(), lane * TURNS / LANES..(lane + 1) * TURNS / LANES);
        side_by_side(LANES, lane).await?;
        let sample = rate(
            TURNS * TOKENS,
            now() - began,
            cpu_seconds("self")? - cpu,
            "100,000 turns, from files in the page cache",
        );
        engine.shutdown().await;
        Ok(sample)
    });
    let mut row = Row::new("replay", "tokens/s", Better::Higher, ours.await?);
    for (batches, layout) in [(&[1][..], Layout::Fields), (&[100, TOKENS], Layout::Array)] {
        let samples = at_best(batches, |batch| from_redis(batch, layout)).await?;
        row = row.beside(redis::NAME, samples, Some(4.0), Some(10.0));
    }
    Ok(vec![row])
}

async fn read_back(engine: Engine, turns: std::ops::Range<usize>) -> Result<()> {
    for turn in turns {
        let mut checker = Checker::new(turn);
        for past in engine.turns(&Caller::local(), &session(turn)).await? {
            checker.receive(past.view.text().as_bytes())?;
        }
        ensure!(checker.has(TOKENS), "a stored turn is not whole");
    }
    Ok(())
}

/// Redis holds all in memory, so fewer turns read more often cost it the same.
async fn from_redis(batch: usize, layout: Layout) -> Result<Sample> {
    const TURNS: usize = 2000;
    const ROUNDS: usize = 15;
    let server =
        filled_redis(TURNS, |pipeline, turn| append_all(pipeline, turn, batch, layout)).await?;
    let used = || anyhow::Ok(cpu_seconds("self")? + server.child.cpu_seconds()?);
    let (port, began, cpu) = (server.child.port, now(), used()?);
    let lane = |lane| async move {
        let (mut pipeline, turns) = (Pipeline::connect(port).await?, (lane..TURNS).step_by(LANES));
        for some in Vec::from_iter(turns).repeat(ROUNDS).chunks(10) {
            some.iter().for_each(|turn| pipeline.push(&["XRANGE", &turn.to_string(), "-", "+"]));
            pipeline.send().await?;
            for turn in some {
                let mut checker = Checker::new(*turn);
                pipeline.entries(0, &mut checker, &mut Vec::new()).await?;
                ensure!(checker.has(TOKENS));
            }
        }
        Ok(())
    };
    side_by_side(LANES, lane).await?;
    let note = format!("2,000 turns, from memory; {batch} to an entry");
    Ok(rate(TURNS * ROUNDS * TOKENS, now() - began, used()? - cpu, note))
}

async fn filled_redis(turns: usize, append: impl Fn(&mut Pipeline, usize)) -> Result<Redis> {
    let server = Redis::start().await?;
    let mut pipeline = Pipeline::connect(server.child.port).await?;
    for turn in 0..turns {
        append(&mut pipeline, turn);
        pipeline.flush().await?;
    }
    Ok(server)
}

/// An entry holds `batch` tokens, and its id holds its time. So only with one has each token a time.
fn append_all(pipeline: &mut Pipeline, turn: usize, batch: usize, layout: Layout) {
    let mut millis = 1_800_000_000_000u64;
    for token in (0..TOKENS).step_by(batch) {
        millis += fastrand::u64(GAP_MILLIS);
        pipeline.append(turn, &format!("{millis}-*"), token..token + batch, layout);
    }
}

/// One entry holds the whole turn, and each token's field is named for the gap before it.
fn append_whole(pipeline: &mut Pipeline, turn: usize) {
    let gaps = Vec::from_iter((0..TOKENS).map(|_| fastrand::u64(GAP_MILLIS).to_string()));
    let fields =
        gaps.iter().zip(PROSE.of(turn, 0..TOKENS)).map(|(gap, token)| [gap.as_str(), token]);
    pipeline.append_fields(turn, "*", fields);
}

pub async fn disk() -> Result<Vec<Row>> {
    let apart = |pipeline: &mut Pipeline, turn| append_all(pipeline, turn, 1, Layout::Fields);
    let apart = repeat(|| redis_bytes(apart, "after a rewrite; 1 to an entry")).await?;
    let whole = repeat(|| redis_bytes(append_whole, "after a rewrite; 500 to an entry")).await?;
    Ok(vec![
        Row::new("disk", "bytes a token", Better::Lower, repeat(our_bytes).await?)
            .beside(redis::NAME, apart, Some(2.0), Some(3.0))
            .beside(redis::NAME, whole, Some(2.0), Some(3.0)),
    ])
}

async fn our_bytes() -> Result<Sample> {
    const TURNS: usize = 5000;
    let data = scratch()?;
    let (engine, _) = engine(EmbeddedStore::open(data.path())?).await?;
    let run = |turn| {
        let (engine, plan) = (engine.clone(), Plan::Jittered { turn, count: TOKENS });
        async move { Ok(open(&engine, turn, &plan).await?.view().await.end) }
    };
    side_by_side(TURNS, run).await?;
    engine.shutdown().await;
    drop(engine);
    EmbeddedStore::open(data.path())?.compact().await?;
    let note = "after a compaction, with sessions and indexes; without the segments' zeros".into();
    let bytes =
        disk_bytes(&data.path().join("tables"))? + written_bytes(&data.path().join("segments"))?;
    let store = EmbeddedStore::open(data.path())?;
    for turn in 0..TURNS {
        check_times(&store, turn).await?;
    }
    let (engine, _) = super::engine(store).await?;
    read_back(engine.clone(), 0..TURNS).await?;
    engine.shutdown().await;
    Ok(Sample { value: bytes / (TURNS * TOKENS) as f64, cpu: None, note })
}

/// A segment has a fixed size, and is zeros from where its last frame ends.
fn written_bytes(segments: &Path) -> Result<f64> {
    let written = |file: std::io::Result<std::fs::DirEntry>| {
        let last = std::fs::read(file?.path())?.iter().rposition(|byte| *byte != 0);
        Ok(last.map_or(0, |last| last + 1) as f64)
    };
    segments.read_dir()?.map(written).sum()
}

/// Each token must be stored apart, with a time of its own.
async fn check_times(store: &EmbeddedStore, turn: usize) -> Result<()> {
    let id = store.session(&session(turn)).await?.context("a session is lost")?.id;
    let mut tokens = Vec::new();
    for log in store.read(&[LogRange::turns(id, 1..=1)]).await?.concat() {
        for record in log.records(Position(0))? {
            if let Some(Entry::Deltas(deltas)) = &record.entry {
                tokens
                    .extend(deltas.iter(record.time()).map(|(text, time)| (text.to_owned(), time)));
            }
        }
    }
    ensure!(
        tokens.iter().map(|it| &it.0).eq(PROSE.of(turn, 0..TOKENS)),
        "the tokens' bounds are lost"
    );
    ensure!(tokens.is_sorted_by(|a, b| a.1 < b.1), "the tokens' times are lost");
    Ok(())
}

async fn redis_bytes(append: impl Fn(&mut Pipeline, usize), note: &str) -> Result<Sample> {
    const TURNS: usize = 1000;
    let server = filled_redis(TURNS, append).await?;
    let mut pipeline = Pipeline::connect(server.child.port).await?;
    pipeline.push(&["BGREWRITEAOF"]);
    pipeline.flush().await?;
    let mut is_done = false;
    while !is_done {
        tokio::time::sleep(Duration::from_millis(300)).await;
        pipeline.push(&["INFO", "persistence"]);
        pipeline.send().await?;
        let read = |info: &[u8]| {
            is_done = str::from_utf8(info)?.contains("aof_rewrite_in_progress:0");
            Ok(())
        };
        pipeline.reply(read).await?;
    }
    let value = disk_bytes(server.data.path())? / (TURNS * TOKENS) as f64;
    Ok(Sample { value, cpu: None, note: note.into() })
}
