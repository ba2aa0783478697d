//! `memory`, `restart` and `growth`: how cost grows with what a node holds.

use super::{complete, engine, fill, repeat, side_by_side, timed};
use crate::child::{Child, scratch};
use crate::http::Http;
use crate::ours::{App, Plan, SESSIONS, Stream};
use crate::prose::Checker;
use crate::report::{Better, Row, Sample};
use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use serde_json::Value;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use turnkeep::EmbeddedStore;

/// Opens turns that say ten tokens and then stay live, and leaves each.
async fn open_quiet(app: &Child, count: usize) -> Result<()> {
    const LANES: usize = 100;
    let port = app.port;
    let lane = |_| async move {
        for _ in 0..count / LANES {
            let (mut stream, mut checker) = (Stream::connect(port).await?, Checker::new(0));
            stream
                .open(fastrand::u64(..), &Plan::Tokens { turn: 0, count: 10, stay: true })
                .await?;
            while checker.tokens() < 10 {
                ensure!(stream.read(&mut checker).await?, "the turn is not live");
            }
        }
        Ok(())
    };
    side_by_side(LANES, lane).await.map(drop)
}

pub async fn memory() -> Result<Vec<Row>> {
    const TURNS: usize = 100_000;
    let measure = || async {
        let app = App::start(&[]).await?;
        let before = app.child.resident_bytes()?;
        open_quiet(&app.child, TURNS).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(Sample::from((app.child.resident_bytes()? - before) / TURNS as f64 / 1024.0))
    };
    Ok(vec![Row::alone("memory of a quiet live turn", "KiB", 16.0, repeat(measure).await?)])
}

/// A store of a million sessions, and what the last of them cost against those at a tenth of that.
async fn million_sessions() -> Result<(TempDir, Sample)> {
    let data = scratch()?;
    let (writer, _) = engine(EmbeddedStore::open(data.path())?).await?;
    let mut costs = Vec::new();
    for sessions in [0..50_000, 50_000..100_000, 100_000..950_000, 950_000..1_000_000] {
        costs.push(timed(fill(&writer, sessions, 20)).await?);
    }
    writer.shutdown().await;
    Ok((data, (costs[3] / costs[1]).into()))
}

/// Also times what else needs a store of a million sessions.
pub async fn restart() -> Result<Vec<Row>> {
    let (stores, growth): (Vec<_>, _) = repeat(million_sessions).await?.into_iter().unzip();
    let data = &stores[0];
    let start_after = async |signal| {
        let mut app = App::on(data.path(), &[]).await?;
        open_quiet(&app, 1000).await?;
        app.stop(signal).await?;
        let (began, mut app) = (Instant::now(), App::on(data.path(), &[]).await?);
        let plan = Plan::Tokens { turn: 0, count: 1, stay: false };
        Stream::connect(app.port).await?.whole_turn(fastrand::u64(..), &plan).await?;
        let value = began.elapsed().as_secs_f64() * 1e3;
        let note = format!("{:.0} MB resident", app.resident_bytes()? / 1e6);
        app.stop(Signal::SIGTERM).await?;
        Ok(Sample { value, cpu: None, note })
    };
    let (clean, killed) = (
        repeat(|| start_after(Signal::SIGTERM)).await?,
        repeat(|| start_after(Signal::SIGKILL)).await?,
    );
    let app = App::on(data.path(), &[]).await?;
    // Nearly all are idle, and only the quiet turns from above are processing.
    let list = || async {
        let (mut http, began) = (Http::connect(app.port).await?, Instant::now());
        for state in ["IDLE", "PROCESSING"] {
            let path = format!("/v1beta/{SESSIONS}?filter=state%3D{state}");
            let page: Value = serde_json::from_slice(&http.call("GET", &path, b"").await?)?;
            ensure!(page["assistantSessions"][49]["state"] == state, "the page is not full");
        }
        Ok(Sample::from(began.elapsed().as_secs_f64() * 1e3 / 2.0))
    };
    Ok(vec![
        Row::alone("restart with 1,000,000 turns", "ms", 2000.0, clean),
        Row::alone("restart after kill -9", "ms", 2000.0, killed),
        Row::new("a filtered page of 1,000,000 sessions", "ms", Better::Lower, repeat(list).await?),
        Row::alone("growth, 10× the sessions", "× the cost of each", 1.5, growth),
    ])
}

pub async fn growth() -> Result<Vec<Row>> {
    let each = async |turns: usize, count: usize| {
        let data = scratch()?;
        let (engine, _) = engine(EmbeddedStore::open(data.path())?).await?;
        let run = async {
            for _ in 0..turns {
                complete(&engine, 0, &Plan::Tokens { turn: 0, count, stay: false }).await?;
            }
            Ok(())
        };
        let seconds = timed(run).await?;
        engine.shutdown().await;
        anyhow::Ok(seconds / (turns * count) as f64)
    };
    let turns = || async { Ok(Sample::from(each(10_000, 20).await? / each(1000, 20).await?)) };
    let tokens = || async { Ok(Sample::from(each(5, 1_000_000).await? / each(5, 100_000).await?)) };
    Ok(vec![
        Row::alone(
            "growth, 10× the turns in a session",
            "× the cost of each",
            1.5,
            repeat(turns).await?,
        ),
        Row::alone(
            "growth, 10× the tokens in a turn",
            "× the cost of each",
            1.5,
            repeat(tokens).await?,
        ),
    ])
}
