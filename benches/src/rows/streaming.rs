//! `live` and `fanout`: the highest load at which 99% of tokens reach their readers within 50 ms
//! of their scheduled emit.

use super::{repeat, side_by_side};
use crate::child::Child;
use crate::http::Http;
use crate::ours::{App, Plan, Stream};
use crate::peers::durable_streams::{self, Content, DurableStreams};
use crate::peers::redis::{self, Delivery, Pipeline, Redis};
use crate::peers::{Orders, Peer};
use crate::report::{Better, Row, Sample};
use crate::schedule::{Arrivals, Schedule, now, sleep_until};
use anyhow::{Result, ensure};
use std::time::Duration;

const FANOUT_READERS: usize = 1000;
/// More than a segment holds, and less than there is prose.
const MOST_TOKENS: f64 = 4e6;
/// A measurement steps by this factor, and then closes in to half of it.
const STEP: f64 = 1.08;

#[derive(Clone, Copy)]
enum System {
    /// With one loop that emits for all the turns.
    Ours,
    /// With a timer for each turn.
    OursTimed,
    /// With the tokens coming from a model server over HTTP.
    OursBehindModel,
    /// Whose producer holds tokens for up to this many milliseconds, to send them together.
    Peer(Peer, usize),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shape {
    /// The load is the number of turns, each at 50 tokens a second with one reader.
    Live,
    /// The load is the deliveries a second from one turn.
    Fanout,
}

pub async fn live() -> Result<Vec<Row>> {
    let peer =
        |peer, guess| best([40, 20].map(|hold| System::Peer(peer, hold)), Shape::Live, guess);
    let ours = |system, guess| best([system], Shape::Live, guess);
    let systems = [
        peer(Peer::DurableStreams(Content::Tokens), 1800.0).await?,
        peer(Peer::Redis(Delivery::Read), 2300.0).await?,
        peer(Peer::Redis(Delivery::Push), 4400.0).await?,
        ours(System::Ours, 4500.0).await?,
        ours(System::OursTimed, 4000.0).await?,
    ];
    let [streams, read, pushed, fed, timed] = in_turn(systems, Shape::Live).await?;
    let row = |name, samples| Row::new(name, "turns", Better::Higher, samples);
    // Each peer's goals are held against the kind of producer that it has itself.
    let (floor, target) = (Some(2.0), Some(4.0));
    Ok(vec![
        row("live, with one loop for all turns", fed)
            .beside(redis::NAME, read, floor, target)
            .beside(redis::WITH_PUB_SUB, pushed, floor, target),
        row("live, with a timer for each turn", timed).beside(
            durable_streams::NAME,
            streams,
            floor,
            target,
        ),
    ])
}

pub async fn behind_model() -> Result<Vec<Row>> {
    let system = best([System::OursBehindModel], Shape::Live, 1200.0).await?;
    let [samples] = in_turn([system], Shape::Live).await?;
    Ok(vec![Row::new("live, from a model over HTTP", "turns", Better::Higher, samples)])
}

pub async fn fanout() -> Result<Vec<Row>> {
    let peer = |content, hold| System::Peer(Peer::DurableStreams(content), hold);
    let systems = [
        best([20, 10, 30, 40].map(|hold| peer(Content::Tokens, hold)), Shape::Fanout, 60e6).await?,
        best([20, 10].map(|hold| peer(Content::Text, hold)), Shape::Fanout, 300e6).await?,
        best([System::OursTimed], Shape::Fanout, 350e6).await?,
    ];
    let [tokens, text, ours] = in_turn(systems, Shape::Fanout).await?;
    Ok(vec![
        Row::new("fanout", "deliveries/s", Better::Higher, ours)
            .beside(durable_streams::NAME, tokens, Some(2.0), Some(3.0))
            .beside(durable_streams::AS_TEXT, text, None, None),
    ])
}

pub async fn trials(shape: Shape, loads: Vec<f64>) -> Result<()> {
    for load in loads {
        trial(System::Ours, shape, load).await?;
    }
    Ok(())
}

/// The best of these settings, and about the load that it takes.
async fn best<const N: usize>(
    settings: [System; N],
    shape: Shape,
    guess: f64,
) -> Result<(System, f64)> {
    let about = async |system, load| capacity(system, shape, load, STEP.powi(4), STEP).await;
    let mut best = (settings[0], about(settings[0], guess).await?.value);
    for system in settings.into_iter().skip(1) {
        if carries(system, shape, best.1).await?.is_some() {
            let value = about(system, best.1).await?.value;
            if value > best.1 {
                best = (system, value);
            }
        }
    }
    Ok(best)
}

/// Each run measures all the systems, one after the other, as a machine's speed drifts.
async fn in_turn<const N: usize>(
    systems: [(System, f64); N],
    shape: Shape,
) -> Result<[Vec<Sample>; N]> {
    let run = || async move {
        let mut samples = Vec::new();
        for (system, load) in systems {
            samples.push(capacity(system, shape, load, STEP, STEP.sqrt()).await?);
        }
        Ok(samples)
    };
    let runs = repeat(run).await?;
    Ok(std::array::from_fn(|system| runs.iter().map(|run| run[system].clone()).collect()))
}

/// Steps from `load` until it has one that passes and one that fails, and closes in until they are
/// within a factor of `precision`.
async fn capacity(
    system: System,
    shape: Shape,
    mut load: f64,
    step: f64,
    precision: f64,
) -> Result<Sample> {
    let (mut passed, mut failed): (Option<Sample>, Option<f64>) = (None, None);
    loop {
        match carries(system, shape, load).await? {
            Some(sample) => passed = Some(sample),
            None => failed = Some(load),
        }
        load = match (&passed, failed) {
            (Some(passed), Some(failed)) if failed / passed.value <= precision + 0.01 => {
                return Ok(passed.clone());
            }
            (Some(passed), Some(failed)) => (passed.value * failed).sqrt(),
            (Some(_), None) => load * step,
            (None, _) => load / step,
        }
        .round();
        ensure!(load >= 10.0, "no load passes");
    }
}

/// A load fails only if it does so twice, as one stall of the machine can spoil a trial.
async fn carries(system: System, shape: Shape, load: f64) -> Result<Option<Sample>> {
    match trial(system, shape, load).await? {
        None => trial(system, shape, load).await,
        passed => Ok(passed),
    }
}

/// The processes of one trial. The first is the server.
struct Running {
    children: Vec<Child>,
    _data: tempfile::TempDir,
}

/// `None` if more than 1% of the tokens were late.
async fn trial(system: System, shape: Shape, load: f64) -> Result<Option<Sample>> {
    // Each lasts long enough for Turnkeep, at its highest load, to make a checkpoint.
    let (turns, readers, rate, seconds) = match shape {
        Shape::Live => (load as usize, load as usize, 50.0, 7.0),
        Shape::Fanout => {
            let rate = load / FANOUT_READERS as f64;
            (1, FANOUT_READERS, rate, (MOST_TOKENS / rate).min(10.0))
        }
    };
    let mut running = start(system, turns).await?;
    let port = running.children[0].port;
    let starting_in = |each: f64| {
        let start = now() + 0.6 + readers as f64 * each;
        Schedule { start, turns, rate, tokens: (rate * seconds) as usize }
    };
    // Our turns are told their schedule as their readers open them; a peer's producer, afterwards.
    let mut schedule = starting_in(if let System::OursBehindModel = system { 3e-4 } else { 1e-4 });
    let mut connected = Vec::new();
    for some in Vec::from_iter(0..readers).chunks(if turns == 1 { 1 } else { 100 }) {
        let connect = |n: usize| Reader::connect(system, port, schedule, some[n]);
        connected.extend(side_by_side(some.len(), connect).await?);
    }
    if let System::Peer(peer, hold) = system {
        schedule = starting_in(2e-4);
        let orders =
            Orders { peer, port, schedule, batch: 1 + (rate * hold as f64 / 1e3) as usize };
        running.children.push(Child::role(&["producer", &serde_json::to_string(&orders)?]).await?);
    }
    let start = schedule.start;
    ensure!(now() < start - 0.1, "the readers were not ready in time");
    sleep_until(start - 0.25).await;

    let cpu = || running.children.iter().map(Child::cpu_seconds).sum::<Result<f64>>();
    let (cpu_before, mut connected) = (cpu()?, connected.into_iter());
    let read = |_| {
        let reader = connected.next();
        async move { reader.expect("one for each task").read_all(schedule).await }
    };
    let patience = Duration::from_secs_f64(schedule.end() + 0.5 - now());
    let Ok(done) = tokio::time::timeout(patience, side_by_side(readers, read)).await else {
        eprintln!("  {load}: far behind");
        return Ok(None);
    };
    let done = done?;
    let sum =
        |count: fn(&Arrivals) -> usize| done.iter().map(|(it, _)| count(it)).sum::<usize>() as f64;
    let expected = (readers * schedule.tokens) as f64;
    let (in_time, merged) =
        (sum(|it| it.in_time) / expected, sum(|it| it.received) / sum(|it| it.deliveries));
    let note = match system {
        System::Peer(_, hold) => format!("{merged:.1} tokens a read; held for {hold} ms"),
        _ => format!("{merged:.1} tokens a read, merged"),
    };
    let sample = Sample { value: load, cpu: Some((cpu()? - cpu_before) / expected), note };
    eprintln!("  {load}: {:.2}% in time; {}", in_time * 100.0, sample.note);
    Ok((in_time >= 0.99).then_some(sample))
}

async fn start(system: System, turns: usize) -> Result<Running> {
    let (children, _data) = match system {
        System::Ours | System::OursTimed => {
            App::start(&[]).await.map(|app| (vec![app.child], app.data))?
        }
        System::OursBehindModel => {
            let model = Child::role(&["model"]).await?;
            let app = App::start(&["--model", &model.port.to_string()]).await?;
            (vec![app.child, model], app.data)
        }
        System::Peer(Peer::Redis(_), _) => {
            Redis::start().await.map(|it| (vec![it.child], it.data))?
        }
        System::Peer(Peer::DurableStreams(content), _) => {
            DurableStreams::start(turns, content).await.map(|it| (vec![it.child], it.data))?
        }
    };
    Ok(Running { children, _data })
}

struct Reader {
    turn: usize,
    source: Source,
}

enum Source {
    Ours(Stream),
    /// With the id of the last entry. Redis has no SSE, so it is read directly, which flatters it.
    Redis(Pipeline, Vec<u8>),
    RedisChannel(Pipeline),
    DurableStreams(Http, Content),
}

impl Reader {
    async fn connect(system: System, port: u16, schedule: Schedule, number: usize) -> Result<Self> {
        let turn = number % schedule.turns;
        let source = match system {
            System::Peer(Peer::Redis(Delivery::Read), _) => {
                Source::Redis(Pipeline::connect(port).await?, b"0".into())
            }
            System::Peer(Peer::Redis(Delivery::Push), _) => {
                let mut pipeline = Pipeline::connect(port).await?;
                pipeline.subscribe(turn).await?;
                Source::RedisChannel(pipeline)
            }
            System::Peer(Peer::DurableStreams(content), _) => {
                Source::DurableStreams(durable_streams::subscribe(port, turn).await?, content)
            }
            System::Ours | System::OursTimed | System::OursBehindModel => {
                let mut stream = Stream::connect(port).await?;
                let plan = match system {
                    System::Ours => Plan::Fed { turn, schedule },
                    _ => Plan::Paced { turn, schedule },
                };
                match number == turn {
                    true => stream.open(turn, &plan).await?,
                    false => stream.attach(turn).await?,
                }
                Source::Ours(stream)
            }
        };
        Ok(Self { turn, source })
    }

    /// Returns itself too, so that no connection closes while others still measure.
    async fn read_all(mut self, schedule: Schedule) -> Result<(Arrivals, Self)> {
        let mut arrivals = Arrivals::new(self.turn);
        while self.read(&mut arrivals).await? && !arrivals.note(&schedule) {}
        ensure!(arrivals.received == schedule.tokens, "a stream ended early");
        Ok((arrivals, self))
    }

    async fn read(&mut self, arrivals: &mut Arrivals) -> Result<bool> {
        match &mut self.source {
            Source::Ours(stream) => stream.read(&mut arrivals.checker).await,
            Source::DurableStreams(http, content) => {
                content.read(http, &mut arrivals.checker).await
            }
            Source::RedisChannel(pipeline) => {
                pipeline.message(&mut arrivals.checker).await.map(|()| true)
            }
            Source::Redis(pipeline, last) => {
                pipeline.push(&[
                    "XREAD",
                    "BLOCK",
                    "0",
                    "STREAMS",
                    &self.turn.to_string(),
                    str::from_utf8(last)?,
                ]);
                pipeline.send().await?;
                pipeline.entries(1, &mut arrivals.checker, last).await.map(|()| true)
            }
        }
    }
}
