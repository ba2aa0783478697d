//! `attach`: the time and the bytes for an SSE reader to catch up on 100,000 tokens.

use super::{median, repeat};
use crate::http::Http;
use crate::ours::{App, Plan, Stream};
use crate::peers::durable_streams::{self, DurableStreams};
use crate::prose::Checker;
use crate::report::{Better, Row, Sample};
use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use std::time::Instant;

const TOKENS: usize = 100_000;
/// Each attach is to a turn of its own, so none finds what another has left in a cache.
const TURNS: usize = 31;

/// The median milliseconds, and the bytes.
type CatchUp = (f64, f64);

pub async fn rows() -> Result<Vec<Row>> {
    let (live, stored) =
        (repeat(|| ours(true, false)).await?, repeat(|| ours(false, false)).await?);
    let (packed, peer) = (repeat(|| ours(true, true)).await?, repeat(peer).await?);
    let times = |runs: &[CatchUp]| Vec::from_iter(runs.iter().map(|run| Sample::from(run.0)));
    let bytes = |runs: &[CatchUp]| Vec::from_iter(runs.iter().map(|run| Sample::from(run.1)));
    let row = |name, unit, mut ours: Vec<Sample>, peer, floor, target| {
        ours.iter_mut().for_each(|it| {
            it.note = "deltas merged; the peer's are apart, and uncompressed".into()
        });
        Row::new(name, unit, Better::Lower, ours).beside(durable_streams::NAME, peer, floor, target)
    };
    Ok(vec![
        row("attach to a live turn", "ms", times(&live), times(&peer), Some(2.0), Some(4.0)),
        row("attach after a restart", "ms", times(&stored), times(&peer), Some(2.0), Some(4.0)),
        row("attach, size", "bytes", bytes(&live), bytes(&peer), Some(2.0), None),
        row("attach with zstd", "ms", times(&packed), times(&peer), None, None),
        row("attach with zstd, size", "bytes", bytes(&packed), bytes(&peer), None, None),
    ])
}

/// Times `attach`, which connects, reads and checks a whole turn, and returns the bytes it read.
async fn measure<F: Future<Output = Result<usize>>>(
    attach: impl Fn(usize) -> F,
) -> Result<CatchUp> {
    let (mut times, mut sizes) = (Vec::new(), Vec::new());
    for turn in 0..TURNS {
        let began = Instant::now();
        sizes.push(attach(turn).await? as f64);
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Ok((median(&times), median(&sizes)))
}

async fn catch_up(stream: &mut Stream, turn: usize) -> Result<usize> {
    let mut checker = Checker::new(turn);
    while checker.tokens() < TOKENS {
        ensure!(stream.read(&mut checker).await?, "the stream ended early");
    }
    Ok(stream.http.socket.bytes_read)
}

async fn ours(live: bool, zstd: bool) -> Result<CatchUp> {
    let mut app = App::start(&[]).await?;
    for turn in 0..TURNS {
        let mut stream = Stream::connect(app.child.port).await?;
        stream.open(turn, &Plan::Tokens { turn, count: TOKENS, stay: live }).await?;
        catch_up(&mut stream, turn).await?;
    }
    if !live {
        app.child.stop(Signal::SIGTERM).await?;
        app.child = App::on(app.data.path(), &[]).await?;
    }
    let port = app.child.port;
    measure(|turn| async move {
        let mut stream = Stream::connect(port).await?;
        stream.http.zstd =
            zstd.then(|| zstd::stream::write::Decoder::new(Vec::new())).transpose()?;
        stream.attach(turn).await?;
        catch_up(&mut stream, turn).await
    })
    .await
}

async fn peer() -> Result<CatchUp> {
    let server = DurableStreams::start(TURNS).await?;
    let port = server.child.port;
    for turn in 0..TURNS {
        durable_streams::append(&mut Http::connect(port).await?, turn, 0..TOKENS).await?;
    }
    measure(|turn| async move {
        let (mut http, mut checker) =
            (durable_streams::subscribe(port, turn).await?, Checker::new(turn));
        while checker.tokens() < TOKENS {
            ensure!(
                durable_streams::read(&mut http, &mut checker).await?,
                "the stream ended early"
            );
        }
        Ok(http.socket.bytes_read)
    })
    .await
}
