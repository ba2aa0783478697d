//! `step`, `steps` and `turns`: durable execution, beside Restate. Both are called over HTTP.

use super::{at_best, rate, repeat, side_by_side};
use crate::http::Http;
use crate::ours::{App, Plan, Stream};
use crate::peers::restate::{self, Restate};
use crate::report::{Better, Row, Sample};
use crate::schedule::now;
use anyhow::Result;

const SECONDS: f64 = 5.0;

#[derive(Clone, Copy)]
enum System {
    Ours,
    OursWithEffects,
    Restate,
}

enum Server {
    Ours(App),
    Restate(Restate),
}

impl Server {
    /// Starts it, and warms it up.
    async fn start(system: System) -> Result<Self> {
        let server = match system {
            System::Restate => Self::Restate(Restate::start().await?),
            _ => Self::Ours(App::start(&[]).await?),
        };
        let port = server.port();
        side_by_side(
            32,
            |_| async move { run(system, &mut Stream::connect(port).await?, 20).await },
        )
        .await?;
        Ok(server)
    }

    fn port(&self) -> u16 {
        match self {
            Self::Ours(app) => app.child.port,
            Self::Restate(restate) => restate.server.port,
        }
    }

    fn cpu_seconds(&self) -> Result<f64> {
        match self {
            Self::Ours(app) => app.child.cpu_seconds(),
            Self::Restate(restate) => restate.cpu_seconds(),
        }
    }
}

/// One run of `count` steps, in a new session. Returns the seconds that its median step took.
async fn run(system: System, client: &mut Stream, count: usize) -> Result<f64> {
    let http: &mut Http = &mut client.http;
    if let System::Restate = system {
        return restate::steps(http, count).await;
    }
    let plan =
        Plan::Steps { count, effects: matches!(system, System::OursWithEffects), stay: false };
    client.whole_turn(fastrand::u64(..), &plan).await?;
    Ok(client.progress.parse()?)
}

pub async fn one_by_one() -> Result<Vec<Row>> {
    let measure = |system| async move {
        let server = Server::start(system).await?;
        let median = run(system, &mut Stream::connect(server.port()).await?, 2000).await?;
        Ok(Sample::from(median * 1e3))
    };
    let peer = repeat(|| measure(System::Restate)).await?;
    let steps = Row::new("step", "ms", Better::Lower, repeat(|| measure(System::Ours)).await?);
    let effects = Row::new(
        "effect (two syncs)",
        "ms",
        Better::Lower,
        repeat(|| measure(System::OursWithEffects)).await?,
    );
    Ok(vec![
        steps.beside(restate::NAME, peer.clone(), Some(2.0), Some(3.0)),
        effects.beside(restate::NAME, peer, None, None),
    ])
}

/// Keeps `clients` runs of `steps` steps going. Counts each run as `worth`.
async fn throughput(system: System, clients: usize, steps: usize, worth: usize) -> Result<Sample> {
    keep_going(&Server::start(system).await?, system, clients, steps, worth).await
}

/// The `steps` workload, on a PostgreSQL database.
pub async fn on_postgres(url: &str) -> Result<Sample> {
    let app = App { child: App::on(url.as_ref(), &[]).await?, data: crate::child::scratch()? };
    keep_going(&Server::Ours(app), System::Ours, 500, 100, 100).await
}

async fn keep_going(
    server: &Server,
    system: System,
    clients: usize,
    steps: usize,
    worth: usize,
) -> Result<Sample> {
    let (port, began, cpu) = (server.port(), now(), server.cpu_seconds()?);
    let runs = side_by_side(clients, |_| async move {
        let (mut client, mut runs) = (Stream::connect(port).await?, 0);
        while now() < began + SECONDS {
            run(system, &mut client, steps).await?;
            runs += 1;
        }
        Ok(runs * worth)
    });
    let (count, seconds) = (runs.await?.iter().sum(), now() - began);
    Ok(rate(count, seconds, server.cpu_seconds()? - cpu, format!("{clients} at a time")))
}

pub async fn many_runs() -> Result<Vec<Row>> {
    let measure = |system| repeat(move || throughput(system, 500, 100, 100));
    let ours = Row::new("steps", "steps/s", Better::Higher, measure(System::Ours).await?);
    Ok(vec![ours.beside(restate::NAME, measure(System::Restate).await?, Some(4.0), Some(10.0))])
}

pub async fn whole_turns() -> Result<Vec<Row>> {
    let measure =
        |system, clients| at_best(clients, move |clients| throughput(system, clients, 1, 1));
    // With more clients than these, Turnkeep refuses some turns rather than let all wait.
    let ours = measure(System::Ours, &[128, 512][..]).await?;
    let peer = measure(System::Restate, &[128, 512, 2048]).await?;
    let ours = Row::new("turns", "turns/s", Better::Higher, ours);
    Ok(vec![ours.beside(restate::NAME, peer, Some(2.0), Some(5.0))])
}
