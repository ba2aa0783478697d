//! `memory`, `restart` and `growth`: how cost grows with what a node holds.

use super::{engine, fill, open, repeat, side_by_side, timed};
use crate::child::{Child, scratch};
use crate::http::Http;
use crate::ours::{App, Plan, SESSIONS, Stream};
use crate::prose::Checker;
use crate::report::{Better, Row, Sample};
use anyhow::Result;
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};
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
            while checker.tokens() < 10 && stream.read(&mut checker).await? {}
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

/// Also times what else needs a store of a million sessions.
pub async fn restart() -> Result<Vec<Row>> {
    let data = scratch()?;
    let (writer, _) = engine(EmbeddedStore::open(data.path())?).await?;
    let mut costs = Vec::new();
    for sessions in [0..50_000, 50_000..100_000, 100_000..950_000, 950_000..1_000_000] {
        costs.push(timed(fill(&writer, sessions, 20)).await?);
    }
    writer.shutdown().await;
    drop(writer);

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
    let list = || async {
        let (mut http, path) =
            (Http::connect(app.port).await?, format!("/v1beta/{SESSIONS}?filter=state%3DIDLE"));
        Ok(Sample::from(timed(http.call("GET", &path, b"")).await? * 1e3))
    };
    Ok(vec![
        Row::alone("restart with 1,000,000 turns", "ms", 2000.0, clean),
        Row::alone("restart after kill -9", "ms", 2000.0, killed),
        Row::new("a filtered list of 1,000,000 sessions", "ms", Better::Lower, repeat(list).await?),
        Row::alone(
            "growth, 10× the sessions",
            "× the cost of each",
            1.5,
            vec![(costs[3] / costs[1]).into()],
        ),
    ])
}

pub async fn growth() -> Result<Vec<Row>> {
    let each = async |turns: usize, count: usize| {
        let data = scratch()?;
        let (engine, _) = engine(EmbeddedStore::open(data.path())?).await?;
        let run = async {
            for _ in 0..turns {
                open(&engine, 0, &Plan::Tokens { turn: 0, count, stay: false }).await?.view().await;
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
