//! `overload` and `siege`: what ordinary turns suffer when a node is asked for too much.

use super::{complete, engine, p99, repeat, side_by_side, timed};
use crate::child::scratch;
use crate::http::{Http, Socket};
use crate::ours::{App, Plan, Stream};
use crate::prose::Checker;
use crate::report::{Better, Row, Sample};
use crate::schedule::{now, sleep_until};
use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::json;
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::task::JoinSet;
use turnkeep::EmbeddedStore;

const SECONDS: usize = 160;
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

/// One turn, on a connection that is kept. `false` if it is refused.
async fn offer(stream: &mut Stream, turn: usize) -> Result<bool> {
    const TOKENS: usize = 5000;
    let body = json!({"message": Plan::Tokens { turn, count: TOKENS, stay: false }.text()});
    let (path, mut checker) = (Stream::path(fastrand::u64(..)), Checker::new(turn));
    let status = stream.http.try_request("POST", &path, body.to_string().as_bytes()).await?;
    if status == 429 && stream.http.says_when_to_retry {
        return stream.http.body().await.map(|_| false);
    }
    ensure!(status == 200, "a turn got {status}");
    while stream.read(&mut checker).await? {}
    ensure!(checker.tokens() == TOKENS, "an accepted turn is not whole");
    Ok(true)
}

/// Turns a second, from clients that each wait for their last.
async fn capacity(port: u16) -> Result<f64> {
    let (clients, turns) = (64, 150);
    let client = |client| async move {
        let mut stream = Stream::connect(port).await?;
        for turn in 0..turns {
            ensure!(offer(&mut stream, client * turns + turn).await?, "refused within capacity");
        }
        Ok(())
    };
    Ok((clients * turns) as f64 / timed(side_by_side(clients, client)).await?)
}

async fn twice() -> Result<Sample> {
    let app = App::start(&[]).await?;
    let (port, offered) = (app.child.port, 2 * capacity(app.child.port).await? as usize);
    let (idle, began) = (Arc::new(Mutex::new(VecDeque::new())), now());
    let (mut turns, mut memory) = (JoinSet::new(), Vec::new());
    for turn in 0..offered * SECONDS {
        let (due, idle) = (began + turn as f64 / offered as f64, idle.clone());
        sleep_until(due).await;
        turns.spawn(async move {
            // In turn, as the server closes a connection that is idle for long.
            let kept = idle.lock().pop_front();
            let mut stream = if let Some(it) = kept { it } else { Stream::connect(port).await? };
            let millis = offer(&mut stream, turn).await?.then(|| (now() - due) * 1e3);
            idle.lock().push_back(stream);
            anyhow::Ok(millis)
        });
        if (turn + 1) % (offered * SECONDS / 8) == 0 {
            memory.push(format!("{:.0}", app.child.resident_bytes()? / 1e6));
        }
    }
    let accepted = turns.join_all().await.into_iter().filter_map(Result::transpose);
    let accepted: Vec<f64> = accepted.collect::<Result<_>>()?;
    let (served, memory) = (accepted.len() / SECONDS, memory.join(", "));
    let note = format!("{offered} turns/s offered, {served} served; {memory} MB after each eighth");
    Ok(Sample { value: p99(accepted), cpu: None, note })
}

async fn beside_flood() -> Result<Sample> {
    let data = scratch()?;
    let (engine, _) = engine(EmbeddedStore::open(data.path())?).await?;
    let flood = async {
        for id in 0..20 {
            let plan = Plan::Tokens { turn: 0, count: 1_000_000, stay: false };
            complete(&engine, format!("flood{id}"), &plan).await?;
        }
        anyhow::Ok(())
    };
    let mut times = Vec::new();
    let ordinary = async {
        for id in 0.. {
            times.push(timed(complete(&engine, id, &ORDINARY)).await? * 1e3);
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
            let sent = Socket::connect(port).await?.send(huge.as_bytes()).await;
            ensure!(sent.is_err(), "a 64 MB body was read to its end");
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
