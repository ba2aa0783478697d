//! `attach`: the time and the bytes for an SSE reader to catch up on 100,000 tokens.

use super::{median, repeat};
use crate::http::Http;
use crate::ours::{App, Plan, Stream};
use crate::peers::durable_streams::{self, AS_TEXT, Content, DurableStreams, NAME};
use crate::prose::Checker;
use crate::report::{Better, Row, Sample};
use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};

const TOKENS: usize = 100_000;
/// Each attach is to a turn of its own, so none finds its text in the processor's cache.
const TURNS: usize = 31;

/// The median milliseconds, and the bytes.
type CatchUp = (f64, f64);

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Live,
    /// It has ended, and the server has been restarted.
    Stored,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// As a browser asks for. The peer has no compression.
    Zstd,
    Identity,
}

#[derive(Clone, Copy, PartialEq)]
enum Read {
    Sse(Content),
    Plain,
}

const ROWS: [(&str, Turn, Encoding); 4] = [
    ("attach", Turn::Live, Encoding::Zstd),
    ("attach, uncompressed", Turn::Live, Encoding::Identity),
    ("attach after a restart", Turn::Stored, Encoding::Zstd),
    ("attach after a restart, uncompressed", Turn::Stored, Encoding::Identity),
];

/// One measurement of each system, close together, as a machine's speed drifts.
struct Run {
    plain: CatchUp,
    text: CatchUp,
    tokens: CatchUp,
    /// One for each of the rows.
    ours: Vec<CatchUp>,
}

async fn run() -> Result<Run> {
    let (plain, text) = (peer(Read::Plain).await?, peer(Read::Sse(Content::Text)).await?);
    let mut run =
        Run { plain, text, tokens: peer(Read::Sse(Content::Tokens)).await?, ours: Vec::new() };
    for (_, turn, encoding) in ROWS {
        run.ours.push(ours(turn, encoding).await?);
    }
    Ok(run)
}

pub async fn rows() -> Result<Vec<Row>> {
    let runs = repeat(run).await?;
    let samples = |pick: &dyn Fn(&Run) -> f64, note: &str| {
        Vec::from_iter(runs.iter().map(|run| Sample { note: note.into(), ..pick(run).into() }))
    };
    let mut rows = Vec::new();
    for (index, (name, turn, encoding)) in ROWS.into_iter().enumerate() {
        // The goals are for one reader in both time and size, and plain text cannot be half the peer's.
        let (floor, target) = ((index == 0).then_some(2.0), (index == 0).then_some(4.0));
        let note = if encoding == Encoding::Zstd { "deltas merged; zstd" } else { "deltas merged" };
        let row = |name: &str, unit, pick: fn(CatchUp) -> f64, target| {
            Row::new(name, unit, Better::Lower, samples(&|run| pick(run.ours[index]), note))
                .beside(NAME, samples(&|run| pick(run.tokens), "deltas apart"), floor, target)
                .beside(AS_TEXT, samples(&|run| pick(run.text), ""), None, None)
        };
        let mut time = row(name, "ms", |it| it.0, target);
        if index == 0 {
            time =
                time.beside(NAME, samples(&|run| run.plain.0, "a plain GET, not SSE"), None, None);
        }
        rows.push(time);
        rows.extend(
            (turn == Turn::Live).then(|| row(&format!("{name}, size"), "bytes", |it| it.1, None)),
        );
    }
    Ok(rows)
}

/// Times `attach`, which connects, reads and checks a whole turn, and returns the bytes it read.
async fn measure<F: Future<Output = Result<usize>>>(
    attach: impl Fn(usize) -> F,
) -> Result<CatchUp> {
    // The server may still be putting away what it was filled with.
    tokio::time::sleep(Duration::from_secs(1)).await;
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

async fn ours(turn: Turn, encoding: Encoding) -> Result<CatchUp> {
    let (live, zstd) = (turn == Turn::Live, encoding == Encoding::Zstd);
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

async fn peer(read: Read) -> Result<CatchUp> {
    let content = if let Read::Sse(content) = read { content } else { Content::Tokens };
    let server = DurableStreams::start(TURNS, content).await?;
    let port = server.child.port;
    for turn in 0..TURNS {
        content.append(&mut Http::connect(port).await?, turn, 0..TOKENS).await?;
    }
    let attach = |turn| async move {
        let mut checker = Checker::new(turn);
        let mut http = match read {
            Read::Sse(_) => durable_streams::subscribe(port, turn).await?,
            Read::Plain => durable_streams::get(port, turn, &mut checker).await?,
        };
        while checker.tokens() < TOKENS {
            ensure!(content.read(&mut http, &mut checker).await?, "the stream ended early");
        }
        Ok(http.socket.bytes_read)
    };
    // Our turns too have been read once, by the client that opened them.
    measure(attach).await?;
    measure(attach).await
}
