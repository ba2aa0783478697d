//! `replay` and `disk`: what stored tokens cost to read and to keep, beside Redis.

use super::{at_best, engine, fill, open, rate, repeat, side_by_side};
use crate::child::{cpu_seconds, disk_bytes, scratch};
use crate::ours::{Plan, session};
use crate::peers::redis::{self, Pipeline, Redis};
use crate::prose::Checker;
use crate::report::{Better, Row, Sample};
use crate::schedule::now;
use anyhow::{Result, ensure};
use std::time::Duration;
use turnkeep::{Caller, EmbeddedStore, Engine};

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
    let row = Row::new("replay", "tokens/s", Better::Higher, ours.await?);
    Ok(vec![row.beside(
        redis::NAME,
        at_best(&[1, 100, TOKENS], from_redis).await?,
        Some(4.0),
        Some(10.0),
    )])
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
async fn from_redis(batch: usize) -> Result<Sample> {
    const TURNS: usize = 2000;
    const ROUNDS: usize = 15;
    let server = filled_redis(TURNS, batch).await?;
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

/// An entry holds `batch` tokens, and its id holds its time. So only with one has each token a time.
async fn filled_redis(turns: usize, batch: usize) -> Result<Redis> {
    let server = Redis::start().await?;
    let mut pipeline = Pipeline::connect(server.child.port).await?;
    for turn in 0..turns {
        let mut millis = 1_800_000_000_000u64;
        for token in (0..TOKENS).step_by(batch) {
            millis += fastrand::u64(10..30);
            pipeline.append(turn, &format!("{millis}-*"), token..token + batch);
        }
        pipeline.flush().await?;
    }
    Ok(server)
}

pub async fn disk() -> Result<Vec<Row>> {
    let row = Row::new("disk", "bytes a token", Better::Lower, repeat(our_bytes).await?);
    Ok(vec![row.beside(redis::NAME, repeat(redis_bytes).await?, Some(2.0), Some(3.0))])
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
    let note = "after a compaction, with sessions and indexes; without the empty segments".into();
    let value = disk_bytes(&data.path().join("tables"))? / (TURNS * TOKENS) as f64;
    let (engine, _) = super::engine(EmbeddedStore::open(data.path())?).await?;
    read_back(engine.clone(), 0..TURNS).await?;
    engine.shutdown().await;
    Ok(Sample { value, cpu: None, note })
}

async fn redis_bytes() -> Result<Sample> {
    const TURNS: usize = 1000;
    let server = filled_redis(TURNS, 1).await?;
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
    Ok(Sample { value, cpu: None, note: "after a rewrite".into() })
}
