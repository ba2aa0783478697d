//! `overload` and `siege`: what ordinary turns suffer when a node is asked for too much.

use super::{engine, fill, open, p99, repeat, side_by_side, timed};
use crate::child::{resident_bytes, scratch};
use crate::http::{Http, Socket};
use crate::ours::{App, Plan, Stream};
use crate::report::{Better, Row, Sample};
use crate::schedule::{now, sleep_until};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use turnkeep::{Caller, Code, EmbeddedStore};

const SECONDS: f64 = 8.0;
const ORDINARY: Plan = Plan::Tokens { turn: 0, count: 100, stay: false };

pub async fn overload() -> Result<Vec<Row>> {
    Ok(vec![
        Row::new(
            "accepted turns at twice the capacity, p99",
            "ms",
            Better::Lower,
            repeat(twice).await?,
        ),
        Row::new(
            "turns beside a flooding one, p99",
            "ms",
            Better::Lower,
            repeat(beside_flood).await?,
        ),
    ])
}

async fn twice() -> Result<Sample> {
    const TOKENS: usize = 5000;
    let data = scratch()?;
    let (engine, _) = engine(EmbeddedStore::open(data.path())?).await?;
    let offered = 2.0 * 3000.0 / timed(fill(&engine, 0..3000, TOKENS)).await?;
    let (began, count, mut turns, mut memory) =
        (now(), (offered * SECONDS) as usize, Vec::new(), 0.0);
    for turn in 0..count {
        let (due, engine) = (began + turn as f64 / offered, engine.clone());
        sleep_until(due).await;
        turns.push(tokio::spawn(async move {
            let request =
                Plan::Tokens { turn, count: TOKENS, stay: false }.request(format!("x{turn}"));
            match engine.chat(&Caller::local(), request).await {
                Ok(stream) => ensure!(stream.view().await.failure.is_none()),
                Err(error) if error.code == Code::ResourceExhausted => return Ok(None),
                Err(error) => return Err(error.into()),
            }
            anyhow::Ok(Some((now() - due) * 1e3))
        }));
        if turn == count / 2 {
            memory = resident_bytes("self")?;
        }
    }
    let growth = (resident_bytes("self")? - memory) / 1e6;
    let accepted: Vec<f64> = try_join_all(turns)
        .await?
        .into_iter()
        .filter_map(Result::transpose)
        .collect::<Result<_>>()?;
    engine.shutdown().await;
    let refused = 100 - 100 * accepted.len() / count;
    let note = format!(
        "{offered:.0} turns/s offered, {refused}% refused; {growth:+.0} MB in the second half"
    );
    Ok(Sample { value: p99(accepted), cpu: None, note })
}

async fn beside_flood() -> Result<Sample> {
    let data = scratch()?;
    let (engine, _) = engine(EmbeddedStore::open(data.path())?).await?;
    let flood = async {
        for id in 0..20 {
            let plan = Plan::Tokens { turn: 0, count: 1_000_000, stay: false };
            open(&engine, format!("flood{id}"), &plan).await?.view().await;
        }
        anyhow::Ok(())
    };
    let mut times = Vec::new();
    let ordinary = async {
        for id in 0.. {
            times.push(
                timed(async { Ok(open(&engine, id, &ORDINARY).await?.view().await) }).await? * 1e3,
            );
        }
        anyhow::Ok(())
    };
    tokio::select! { done = flood => done?, failed = ordinary => failed? }
    engine.shutdown().await;
    Ok(p99(times).into())
}

pub async fn siege() -> Result<Vec<Row>> {
    Ok(vec![Row::new("turns under siege, p99", "ms", Better::Lower, repeat(besieged).await?)])
}

/// 5,000 stalled connections, 64 MB bodies and JSON nested 100,000 deep, under a cap on memory.
async fn besieged() -> Result<Sample> {
    let app = App::start(&[]).await?;
    let cap = std::process::Command::new("prlimit")
        .args(["--data=1200000000", "--pid", &app.child.id()])
        .status()?;
    ensure!(cap.success(), "the memory cannot be capped");
    let (port, path) = (app.child.port, Stream::path("s"));
    let head = |length: usize| {
        format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
        )
    };
    let mut stalled = Vec::new();
    for index in 0..5000 {
        let (mut socket, request) =
            (Socket::connect(port).await?, head(1 << 20) + "{\"message\":\"");
        socket.send(&request.as_bytes()[..if index % 2 == 0 { 40 } else { request.len() }]).await?;
        stalled.push(socket);
    }
    let (until, huge, deep) =
        (now() + 4.0, head(64 << 20) + &" ".repeat(64 << 20), "[".repeat(100_000));
    let abuse = async {
        while now() < until {
            // The refusal closes the connection before the body has been sent.
            _ = Socket::connect(port).await?.send(huge.as_bytes()).await;
            let status =
                Http::connect(port).await?.try_request("POST", &path, deep.as_bytes()).await?;
            ensure!(status == 400, "deep JSON got {status}");
        }
        anyhow::Ok(())
    };
    let client = |_| async move {
        let (mut stream, mut times) = (Stream::connect(port).await?, Vec::new());
        while now() < until {
            times.push(timed(stream.whole_turn(fastrand::u64(..), &ORDINARY)).await? * 1e3);
        }
        Ok(times)
    };
    let times = tokio::try_join!(side_by_side(4, client), abuse)?.0.concat();
    let note = format!(
        "{} turns served; {:.0} MB resident",
        times.len(),
        app.child.resident_bytes()? / 1e6
    );
    Ok(Sample { value: p99(times), cpu: None, note })
}
