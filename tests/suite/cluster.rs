//! Three real nodes on a real PostgreSQL, under real faults, judged by the simulator's checkers.
//!
//! `TURNKEEP_CHAOS_SECONDS` sets how long the faults go on.

use crate::restarts::facts;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;
use tokio::time::{sleep, timeout};
use turnkeep::{Chat, Error, Store, async_trait};
use turnkeep_sim::{Client, Evidence, Fact, Habits, Service, Stream, check};
use turnkeep_store::PostgresStore;
use turnkeep_tests::*;

/// Sends each request to any node, dead or alive.
struct Balancer(Mutex<Vec<Api>>);

impl Balancer {
    fn any(&self) -> Api {
        fastrand::choice(&*self.0.lock()).unwrap().clone()
    }
}

#[async_trait]
impl Service for Balancer {
    async fn chat(&self, chat: Chat) -> Result<Stream, Error> {
        let events = self.any().chat(chat).await?;
        let turn_id = events.turn_id.clone();
        let next = async |events: Option<Events>| {
            let mut events = events?;
            match events.next().await {
                Some(event) => Some((Some(event), Some(events))),
                None => events.ended_cleanly.then_some((None, None)),
            }
        };
        Ok((turn_id, stream::unfold(Some(events), next).boxed()))
    }

    async fn cancel(&self, session: &str, turn_id: &str) -> Result<bool, Error> {
        self.any().cancel(session, turn_id).await
    }
}

struct Nodes {
    url: String,
    lease_millis: u64,
    ledger: NamedTempFile,
    processes: Vec<Process>,
    balancer: Arc<Balancer>,
    evidence: Arc<Mutex<Evidence>>,
}

impl Nodes {
    /// They start together, on an empty database.
    async fn start(url: String, lease_millis: u64) -> Self {
        let (ledger, balancer) =
            (NamedTempFile::new().unwrap(), Arc::new(Balancer(Mutex::default())));
        let mut nodes = Self {
            url,
            lease_millis,
            ledger,
            processes: Vec::new(),
            balancer,
            evidence: Arc::default(),
        };
        nodes.processes = join_all([0; 3].map(|_| nodes.launch()))
            .await
            .into_iter()
            .map(Result::unwrap)
            .collect();
        *nodes.balancer.0.lock() =
            nodes.processes.iter().map(|process| process.api.clone()).collect();
        nodes
    }

    async fn launch(&self) -> Result<Process, String> {
        Process::try_start(
            binary("ledger-node")
                .arg(&self.url)
                .arg(self.ledger.path())
                .arg(self.lease_millis.to_string()),
        )
        .await
    }

    async fn restart(&mut self, node: usize, signal: Signal) {
        self.processes[node].stop(signal).await;
        // The pooler may still be finding its way back to the database.
        let mut process = None;
        eventually("a node starts", async || process.insert(self.launch().await).is_ok()).await;
        self.processes[node] = process.unwrap().unwrap();
        self.balancer.0.lock()[node] = self.processes[node].api.clone();
    }

    fn client(&self, name: String, habits: Habits, seed: u64) -> Client {
        let (service, evidence) = (self.balancer.clone(), self.evidence.clone());
        Client { service, evidence, session: name, habits, random: fastrand::Rng::with_seed(seed) }
    }

    async fn judge(self) -> Evidence {
        let store = PostgresStore::connect(&self.url).await.unwrap();
        let mut evidence = std::mem::take(&mut *self.evidence.lock());
        for row in store.list(None, None, usize::MAX).await.unwrap() {
            let mut session = None;
            eventually("the session is quiet", async || {
                session = self
                    .balancer
                    .any()
                    .get(&row.name)
                    .await
                    .ok()
                    .filter(|it| it.active_turn.is_none());
                session.is_some()
            })
            .await;
            let turns = evidence.read_logs(&store, row.id).await.unwrap();
            evidence.sessions.push((session.unwrap(), turns));
        }
        evidence.facts = facts(&self.ledger);
        check::all(&evidence).and_then(|()| check::only_scripted_failures(&evidence)).unwrap();
        evidence
    }
}

const SYNCHRONOUS: &[&str] = &["synchronous_standby_names=standby", "synchronous_commit=off"];

/// With a standby, the primary is killed half-way and the standby promoted.
async fn chaos(url: String, mut database: Postgres, mut standby: Option<Postgres>) {
    let seconds =
        std::env::var("TURNKEEP_CHAOS_SECONDS").map_or(25, |seconds| seconds.parse().unwrap());
    let (mut nodes, span, began) =
        (Nodes::start(url, 2000).await, Duration::from_secs(seconds), Instant::now());
    let habits =
        Habits { contrary: true, vanishes_for: Some(Duration::from_secs(1)), cancels: true };
    let clients = (0..12).map(|number| {
        let mut client = nodes.client(String::new(), habits, number);
        tokio::spawn(async move {
            for round in (0..).take_while(|_| began.elapsed() < span) {
                client.session = session(format!("{number}-{}", round / 4));
                client.converse(&format!("script {number} {round}")).await;
            }
        })
    });
    let (clients, mut random, mut faults) =
        (Vec::from_iter(clients), fastrand::Rng::with_seed(5), [0, 1, 2, 3, 4]);
    let mut strikes = 0;
    while began.elapsed() < span || strikes < faults.len() || standby.is_some() {
        sleep(Duration::from_millis(random.u64(500..2000))).await;
        if let Some(standby) = standby.take_if(|_| began.elapsed() > span / 2) {
            std::mem::replace(&mut database, standby).stop(Signal::SIGQUIT);
            database.sql("SELECT pg_promote()").await;
        }
        if strikes % faults.len() == 0 {
            random.shuffle(&mut faults);
        }
        let node = random.usize(..3);
        match faults[strikes % faults.len()] {
            0 => nodes.restart(node, Signal::SIGKILL).await,
            1 => nodes.restart(node, Signal::SIGTERM).await,
            2 => {
                nodes.processes[node].signal(Signal::SIGSTOP);
                sleep(Duration::from_millis(random.u64(1000..4000))).await;
                nodes.processes[node].signal(Signal::SIGCONT);
            }
            3 => {
                let others = "backend_type = 'client backend' AND pid <> pg_backend_pid()";
                database
                    .sql(&format!(
                        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"
                    ))
                    .await;
            }
            _ => {
                database.stop(if random.bool() { Signal::SIGQUIT } else { Signal::SIGINT });
                database.boot(if standby.is_some() { SYNCHRONOUS } else { &[] }).await;
            }
        }
        strikes += 1;
    }
    timeout(2 * PATIENCE, join_all(clients))
        .await
        .expect("a client is stuck")
        .into_iter()
        .for_each(Result::unwrap);
    let evidence = nodes.judge().await;
    let is_takeover =
        |it: &&turnkeep_log::Record| matches!(it.entry, Some(turnkeep_log::Entry::Resumed(_)));
    let (turns, takeovers) =
        (evidence.logs.len(), evidence.logs.values().flatten().filter(is_takeover).count());
    println!(
        "{strikes} faults, {turns} turns, {takeovers} takeovers, {} cancels, {} approvals",
        evidence.cancelled.len(),
        evidence.approved.len()
    );
    assert!(takeovers > 0 && !evidence.cancelled.is_empty() && !evidence.approved.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn no_promise_breaks_under_chaos() {
    let database = Postgres::start(&[]).await;
    chaos(database.url(), database, None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn no_promise_breaks_under_chaos_while_a_synchronous_standby_is_promoted() {
    let primary = Postgres::start(SYNCHRONOUS).await;
    let standby = primary.standby().await;
    let url = primary.url().replacen(
        &format!("{}/", primary.port),
        &format!("{},127.0.0.1:{}/", primary.port, standby.port),
        1,
    );
    chaos(url, primary, Some(standby)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer: use tests/run"]
async fn no_promise_breaks_under_chaos_through_pgbouncer() {
    let database = Postgres::start(&[]).await;
    let pooler = database.pooler().await;
    chaos(pooler.url(), database, None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn a_rolling_restart_under_a_thousand_live_turns_completes_each_and_repeats_no_effect() {
    const TURNS: usize = 1000;
    nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| {
            nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, hard, hard)
        })
        .unwrap();
    let database = Postgres::start(&[]).await;
    let mut nodes = Nodes::start(database.url(), 10_000).await;
    let going_on = NamedTempFile::new().unwrap();
    let mut clients = Vec::new();
    // A hundred at a time, so that a slow machine is not buried under requests that time out.
    while clients.len() < TURNS {
        for number in clients.len()..clients.len() + 100 {
            let mut client = nodes.client(session(number), Habits::default(), number as u64);
            let message = format!("3000 while {}", going_on.path().display());
            clients.push(tokio::spawn(async move { client.converse(&message).await }));
        }
        eventually("those turns are live", async || {
            let surprises = nodes.evidence.lock().surprises.clone();
            assert!(!clients.iter().any(|it| it.is_finished()), "a turn is over: {surprises:?}");
            let live = database.sql("SELECT count(*) FROM turnkeep.sessions WHERE live").await;
            live == clients.len().to_string()
        })
        .await;
    }
    for node in 0..3 {
        nodes.restart(node, Signal::SIGTERM).await;
    }
    drop(going_on);
    timeout(3 * PATIENCE, join_all(clients)).await.unwrap().into_iter().for_each(Result::unwrap);

    let evidence = nodes.judge().await;
    let effects = evidence.facts.iter().filter(|it| matches!(it, Fact::EffectRan(_))).count();
    let sessions = Vec::from_iter(evidence.sessions.iter().map(|it| &it.0));
    let said = serde_json::json!(sessions).to_string();
    assert_eq!((evidence.logs.len(), said.matches(" paid").count()), (TURNS, effects));
    assert!(effects >= TURNS && !said.contains(" unknown"));
}
