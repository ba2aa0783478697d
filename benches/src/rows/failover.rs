//! `handoff` and `recovery`: how long a turn stands still when its process goes.

use super::{engine, open, repeat, until};
use crate::child::scratch;
use crate::ours::{App, Plan, Stream, session};
use crate::prose::Checker;
use crate::report::{Row, Sample};
use crate::schedule::now;
use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use std::sync::atomic::Ordering::Relaxed;
use turnkeep::{Caller, ChatRequest, Config, EmbeddedStore};
use turnkeep_tests::Postgres;

pub async fn handoff() -> Result<Vec<Row>> {
    let after_lease = Config::default().lease.as_secs_f64() * 1e3 + 1e3;
    Ok(vec![
        Row::alone("handoff", "ms", 250.0, repeat(|| silence(Signal::SIGTERM)).await?),
        Row::alone(
            "handoff after a crash",
            "ms",
            after_lease,
            repeat(|| silence(Signal::SIGKILL)).await?,
        ),
    ])
}

/// From the last token of one node to the first new token of another.
async fn silence(signal: Signal) -> Result<Sample> {
    let database = Postgres::start(&[]).await;
    let url = database.url();
    let (mut first, second) =
        (App::on(url.as_ref(), &[]).await?, App::on(url.as_ref(), &[]).await?);
    let (mut stream, mut checker) = (Stream::connect(first.port).await?, Checker::new(0));
    stream.open(0, &Plan::Ticks).await?;
    while checker.tokens() < 100 {
        stream.read(&mut checker).await?;
    }
    let stopping = tokio::spawn(async move { first.stop(signal).await });
    let (mut last, mut seen) = (now(), checker.tokens());
    while stream.read(&mut checker).await.unwrap_or(false) {
        if checker.tokens() > seen {
            (last, seen) = (now(), checker.tokens());
        }
    }
    let (mut stream, mut checker) = (Stream::connect(second.port).await?, Checker::new(0));
    stream.attach(0).await?;
    // The old node may have stored a token or two that it never sent.
    while checker.tokens() < seen + 3 {
        ensure!(stream.read(&mut checker).await?, "the turn did not go on");
    }
    let silence = now() - last;
    stopping.await??;
    Ok((silence * 1e3).into())
}

pub async fn recovery() -> Result<Vec<Row>> {
    let measure = || async {
        let data = scratch()?;
        let (first, workload) = engine(EmbeddedStore::open(data.path())?).await?;
        open(&first, 0, &Plan::Steps { count: 10_000, effects: false, stay: true }).await?;
        until(|| workload.finished.load(Relaxed) == 1).await;
        first.shutdown().await;
        drop(first);
        let (store, began) = (EmbeddedStore::open(data.path())?, now());
        let (second, workload) = engine(store).await?;
        let _attached = second.chat(&Caller::local(), ChatRequest::attach(session(0))).await?;
        until(|| workload.finished.load(Relaxed) == 1).await;
        let sample = Sample::from((now() - began) * 1e3);
        second.shutdown().await;
        Ok(sample)
    };
    Ok(vec![Row::alone("recovery of 10,000 steps", "ms", 50.0, repeat(measure).await?)])
}
