//! `append`: durable tokens a second, over 1,000 turns.

use super::{at_best, open, rate, repeat, side_by_side, until};
use crate::child::{cpu_seconds, scratch};
use crate::http::Http;
use crate::ours::{Plan, Workload, session};
use crate::peers::durable_streams::{self, Content, DurableStreams};
use crate::peers::redis::{self, Layout, Pipeline, Redis};
use crate::prose::Checker;
use crate::report::{Better, Row, Sample};
use crate::schedule::now;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use turnkeep::{Caller, ChatRequest, Engine};
use turnkeep_tests::open_store;

pub const TURNS: usize = 1000;
pub const SECONDS: f64 = 5.0;

pub async fn rows() -> Result<Vec<Row>> {
    let embedded = repeat(|| async { ours(&scratch()?.path().to_string_lossy()).await }).await?;
    let redis =
        async |batch, layout| at_best(&[2, 8], |lanes| to_redis(lanes, batch, layout)).await;
    let streams =
        async |batch| at_best(&[50, 250, 1000], |lanes| to_durable_streams(lanes, batch)).await;
    let row = Row::new("append", "tokens/s", Better::Higher, embedded)
        .beside(redis::NAME, redis(1, Layout::Fields).await?, Some(4.0), None)
        .beside(redis::NAME, redis(100, Layout::Array).await?, None, None)
        .beside(durable_streams::NAME, streams(100).await?, None, Some(2.0))
        .beside(durable_streams::NAME, streams(1000).await?, None, Some(2.0));
    Ok(vec![row])
}

/// `store` is a folder or a URL.
pub async fn ours(store: &str) -> Result<Sample> {
    let workload = Arc::new(Workload::default());
    let engine = Engine::builder_shared(open_store(store).await?, workload.clone()).start().await?;
    let (began, cpu) = (now(), cpu_seconds("self")?);
    side_by_side(TURNS, |turn| {
        let (engine, plan) = (engine.clone(), Plan::Flood { turn, until: began + SECONDS });
        async move { open(&engine, turn, &plan).await.map(drop) }
    })
    .await?;
    until(|| workload.finished.load(Relaxed) == TURNS).await;
    let tokens = workload.flooded.load(Relaxed);
    let sample = rate(
        tokens,
        now() - began,
        cpu_seconds("self")? - cpu,
        "one emit a token, packed into blocks",
    );

    engine.shutdown().await;
    drop(engine);
    let engine = Engine::builder_shared(open_store(store).await?, workload).start().await?;

    let mut stored = 0;
    for turn in 0..TURNS {
        let view =
            engine.chat(&Caller::local(), ChatRequest::attach(session(turn))).await?.view().await;
        let mut checker = Checker::new(turn);
        checker.receive(view.text().as_bytes())?;
        stored += checker.tokens();
    }
    ensure!(stored == tokens, "{tokens} tokens were acknowledged, and {stored} read back");
    engine.shutdown().await;
    Ok(sample)
}

async fn to_redis(connections: usize, batch: usize, layout: Layout) -> Result<Sample> {
    let (server, depth) = (Redis::start().await?, 4000 / batch);
    let (port, began, cpu) = (server.child.port, now(), cpu_seconds("self")?);
    let counts = side_by_side(connections, |lane| async move {
        let (mut pipeline, mut sent, turns) =
            (Pipeline::connect(port).await?, 0, TURNS / connections);
        while now() < began + SECONDS {
            (sent..sent + depth).for_each(|n| {
                let first = n / turns * batch;
                pipeline.append(lane * turns + n % turns, "*", first..first + batch, layout)
            });
            pipeline.flush().await?;
            sent += depth;
        }
        Ok(sent * batch)
    });
    let (tokens, seconds) = (counts.await?.iter().sum(), now() - began);
    let cpu = cpu_seconds("self")? - cpu + server.child.cpu_seconds()?;
    Ok(rate(
        tokens,
        seconds,
        cpu,
        format!("{batch} to an entry, {connections} pipelines, {depth} deep"),
    ))
}

async fn to_durable_streams(connections: usize, batch: usize) -> Result<Sample> {
    let server = DurableStreams::start(TURNS, Content::Tokens).await?;
    let used = || anyhow::Ok(cpu_seconds("self")? + server.child.cpu_seconds()?);
    let (port, began, cpu) = (server.child.port, now(), used()?);
    let counts = side_by_side(connections, |lane| async move {
        let (mut http, mut appends, turns) = (Http::connect(port).await?, 0, TURNS / connections);
        while now() < began + SECONDS {
            let first = appends / turns * batch;
            Content::Tokens
                .append(&mut http, lane * turns + appends % turns, first..first + batch)
                .await?;
            appends += 1;
        }
        Ok(appends * batch)
    });
    let (tokens, seconds) = (counts.await?.iter().sum(), now() - began);
    Ok(rate(
        tokens,
        seconds,
        used()? - cpu,
        format!("{batch} tokens an append, {connections} connections"),
    ))
}
