//! One seed, from the first message to the last check.

use crate::world::Layout;
use crate::world::{Blueprint, World};
use crate::{Client, Evidence, Fault, Habits, Service};
use fastrand::Rng;
use futures_util::future::{join, join_all};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use turnkeep::{Caller, Config, Store};

/// Simulated time costs little, and users' agents may sleep.
const TIME_TO_FINISH: Duration = Duration::from_secs(3 * 3600);

pub struct Scenario {
    pub layout: Layout,
    pub config: Config,
    pub faults: Vec<Fault>,
    pub strikes: u64,
    pub blueprint: Blueprint,
    /// Each client's session, and its messages.
    pub conversations: Vec<(usize, Vec<String>)>,
    pub contrary: bool,
}

pub struct Outcome {
    pub evidence: Evidence,
    pub timeline: String,
    pub reached: BTreeMap<&'static str, u64>,
}

pub fn run(scenario: Scenario, random: Rng) -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime with no I/O can always be built").block_on(play(scenario, random))
}

fn session(number: usize) -> String {
    format!("projects/p/locations/l/apps/a/assistantSessions/s{number}")
}

async fn play(scenario: Scenario, mut random: Rng) -> Outcome {
    let Scenario { layout, config, faults, strikes, blueprint, conversations, contrary } = scenario;
    let has = |fault| faults.contains(&fault);
    let vanishes_for = has(Fault::VanishingClient).then_some(Duration::from_secs(8));
    let habits = Habits { contrary, vanishes_for, cancels: has(Fault::Cancel) };
    let world = World::start(random.fork(), layout, config, blueprint);
    let mut client = |number| {
        let (service, evidence) = (world.clone(), world.evidence.clone());
        Client { service, evidence, session: session(number), habits, random: random.fork() }
    };

    // Closed once every turn has ended. Until then, slow clients read nothing.
    let stall = Semaphore::new(0);
    let owners = Vec::from_iter(
        conversations.iter().map(|(number, messages)| converse(client(*number), messages)),
    );
    let bystanders =
        conversations.iter().map(|(number, _)| stand_by(&world, client(*number), &faults, &stall));
    let bystanders = join_all(Vec::from_iter(bystanders));
    let main = async {
        let busy = join(join_all(owners), world.torment(&faults, strikes));
        if timeout(TIME_TO_FINISH, busy).await.is_err() {
            world.evidence.lock().stuck.push("a client's turn did not end".into());
        }
        stall.close();
    };
    join(main, bystanders).await;
    // The longest fault heals, and the node that it took comes back.
    sleep(2 * world.config.lease + world.config.drain + Duration::from_secs(2)).await;
    if timeout(Duration::from_secs(600), collect(&world)).await.is_err() {
        world.evidence.lock().stuck.push("a session never became quiet".into());
    }

    let evidence = std::mem::take(&mut *world.evidence.lock());
    let mut state = world.state.lock();
    Outcome {
        evidence,
        timeline: std::mem::take(&mut state.timeline),
        reached: std::mem::take(&mut state.reached),
    }
}

async fn converse(mut client: Client, messages: &[String]) {
    for message in messages {
        sleep(Duration::from_millis(client.random.u64(5..300))).await;
        client.converse(message).await;
    }
}

/// A second tab on a session, which may also stall or delete.
async fn stand_by(world: &Arc<World>, mut client: Client, faults: &[Fault], stall: &Semaphore) {
    for _ in 0..client.random.u8(..4) {
        sleep(world.millis(0..800)).await;
        let fault = client.random.choice([
            Fault::SlowClient,
            Fault::SlowClient,
            Fault::Delete,
            Fault::Crash,
        ]);
        match fault.filter(|fault| faults.contains(fault) && client.random.bool()) {
            Some(Fault::SlowClient) => {
                world.reach(Fault::SlowClient.name());
                client.look_in(async { drop(stall.acquire().await) }).await;
            }
            Some(Fault::Delete) => {
                world.reach(Fault::Delete.name());
                let name = client.session.clone();
                let deleted = world
                    .request(|engine, _| async move {
                        engine.delete_session(&Caller::local(), &name).await
                    })
                    .await;
                world.trace(format_args!("a client deletes {}: {deleted:?}", client.session));
            }
            _ => client.look_in(async {}).await,
        }
    }
}

/// Waits until no turn is live, and reads every session and its logs.
async fn collect(world: &Arc<World>) {
    while try_collect(world).await.is_none() {
        sleep(Duration::from_millis(500)).await;
    }
}

async fn try_collect(world: &Arc<World>) -> Option<()> {
    let (store, mut found) = (world.state.lock().store.clone(), Evidence::default());
    for row in store.list(None, None, usize::MAX).await.ok()? {
        let get = |engine: turnkeep::Engine, _| async move {
            engine.get_session(&Caller::local(), &row.name).await
        };
        let session =
            world.request(get).await.ok().filter(|session| session.active_turn.is_none())?;
        let turns = found.read_logs(&*store, row.id).await.ok()?;
        found.sessions.push((session, turns));
    }
    Arc::ptr_eq(&store, &world.state.lock().store).then_some(())?;
    let mut evidence = world.evidence.lock();
    evidence.logs.append(&mut found.logs);
    evidence.sessions = found.sessions;
    Some(())
}
