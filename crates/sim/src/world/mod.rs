//! The simulated world: nodes, the store that they share, and the way to it.

mod cluster;
mod commits;
mod host;
mod link;
mod nemesis;

pub use cluster::Cluster;

use crate::{Evidence, Fact, Fault, Service, Stage, Stream};
use async_trait::async_trait;
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use host::{SimClock, SimHost};
use link::Link;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep};
use turnkeep::proto::CancelAssistantTurnRequest;
use turnkeep::*;
use turnkeep_log::{Epoch, SessionId};
use turnkeep_store::SimulatedDisk;

/// The nodes, and where their store is.
#[derive(Clone, Copy)]
pub enum Layout {
    /// With the real embedded store, on a simulated disk.
    OneNodeOnDisk,
    /// This many nodes, on a store in memory.
    Sharing(usize),
}

impl Layout {
    /// One of up to `most` nodes, which may be on a disk if `disk` allows it.
    pub fn pick(random: &mut Rng, most: usize, disk: bool) -> Self {
        match random.usize(usize::from(!disk)..most + 1) {
            0 => Self::OneNodeOnDisk,
            nodes => Self::Sharing(nodes),
        }
    }
}

/// Makes a node's engine from its store and its stage.
pub type Blueprint = Box<dyn Fn(Arc<dyn Store>, Arc<dyn Stage>) -> EngineBuilder + Send + Sync>;

pub struct World {
    pub evidence: Arc<Mutex<Evidence>>,
    pub state: Mutex<State>,
    pub config: Config,
    /// With a disk there is one node, whose store dies with it.
    disk: Option<SimulatedDisk>,
    blueprint: Blueprint,
    began: Instant,
    committed: Notify,
    this: Weak<Self>,
}

pub struct State {
    pub random: Rng,
    pub store: Arc<EmbeddedStore>,
    pub timeline: String,
    /// How often each fault and each rare path was reached.
    pub reached: BTreeMap<&'static str, u64>,
    nodes: Vec<Option<Arc<SimNode>>>,
    /// The slot of the node that committed last.
    busiest: usize,
    /// The epoch of each session, by the writes that were applied.
    epochs: BTreeMap<SessionId, Epoch>,
}

pub struct SimNode {
    host: Arc<SimHost>,
    link: Arc<Link>,
    engine: Mutex<Option<Engine>>,
}

/// What one node's agent can reach.
struct NodeStage(Weak<World>, usize);

impl Stage for NodeStage {
    fn note(&self, fact: Fact) {
        if let Some(world) = self.0.upgrade() {
            if !matches!(fact, Fact::Recalled(..)) {
                world.trace(format_args!("node {}: {fact:?}", self.1));
            }
            world.evidence.lock().facts.push(fact);
        }
    }

    fn random(&self) -> u64 {
        self.0.upgrade().map_or(0, |world| world.random(..))
    }

    fn crash(&self) {
        self.0.upgrade().inspect(|world| world.crash(self.1));
    }
}

fn cut() -> Error {
    Error::new(Code::Unavailable, "the connection is lost")
}

impl World {
    pub fn start(random: Rng, layout: Layout, config: Config, blueprint: Blueprint) -> Arc<Self> {
        let (nodes, disk) = match layout {
            Layout::OneNodeOnDisk => (1, Some(SimulatedDisk::default())),
            Layout::Sharing(nodes) => (nodes, None),
        };
        let began = Instant::now();
        let state = Mutex::new(State {
            random,
            store: Arc::new(EmbeddedStore::in_memory_with(Arc::new(SimClock(began)))),
            timeline: String::new(),
            reached: BTreeMap::new(),
            nodes: vec![None; nodes],
            busiest: 0,
            epochs: BTreeMap::new(),
        });
        let (evidence, committed) = (Arc::default(), Notify::new());
        let world = Arc::new_cyclic(|this| Self {
            evidence,
            state,
            config,
            disk,
            blueprint,
            began,
            committed,
            this: this.clone(),
        });
        (0..nodes).for_each(|slot| world.start_node(slot, Duration::ZERO));
        world
    }

    pub fn random(&self, range: impl std::ops::RangeBounds<u64>) -> u64 {
        self.state.lock().random.u64(range)
    }

    pub fn millis(&self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.random(range))
    }

    pub fn reach(&self, path: &'static str) {
        *self.state.lock().reached.entry(path).or_default() += 1;
    }

    /// Spawns a task that belongs to no node.
    #[allow(clippy::disallowed_methods, reason = "this is the simulation's own runtime")]
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        task: impl FnOnce(Arc<Self>) -> F,
    ) {
        self.this.upgrade().map(|world| tokio::spawn(task(world)));
    }

    fn start_node(&self, slot: usize, after: Duration) {
        self.spawn(|world| async move {
            sleep(after).await;
            if let Some(disk) = &world.disk {
                disk.segments.fail_after(None);
                let options = EmbeddedOptions {
                    segment_bytes: 4096,
                    clock: Arc::new(SimClock(world.began)),
                    ..Default::default()
                };
                match EmbeddedStore::simulated(disk, options) {
                    Ok(store) => world.state.lock().store = Arc::new(store),
                    Err(error) => return world.evidence.lock().surprises.push(error.to_string()),
                }
                // A commit that failed may have reached the disk all the same.
                world.state.lock().epochs.clear();
            }
            let (host, link) = (SimHost::new(&world), Link::new(&world, slot));
            let node = Arc::new(SimNode {
                host: host.clone(),
                link: link.clone(),
                engine: Mutex::default(),
            });
            world.state.lock().nodes[slot] = Some(node.clone());
            world.trace(format_args!("node {slot} starts"));
            let builder = (world.blueprint)(link, Arc::new(NodeStage(world.this.clone(), slot)));
            match host.run(builder.config(world.config.clone()).host(host.clone()).start()).await {
                Some(Ok(engine)) => *node.engine.lock() = Some(engine),
                Some(Err(_)) => world.crash(slot),
                None => {}
            }
        });
    }

    /// Kills the node in `slot`, if there is one, and starts another soon.
    fn crash(&self, slot: usize) {
        let Some(node) = self.state.lock().nodes[slot].take() else { return };
        self.trace(format_args!("node {slot} is gone"));
        node.host.kill();
        if let Some(disk) = self.disk.as_ref().filter(|_| self.random(..3) > 0) {
            let odds = self.random(..5);
            match disk.segments.lose_power(|| self.random(..4) < odds) {
                (1.., 1..) => self.reach("a frame is torn"),
                (0, 1..) => self.reach("an unsynced frame is lost"),
                _ => {}
            }
        }
        self.start_node(slot, self.millis(10..1500));
    }

    /// Runs a request on any node.
    pub async fn request<T, F>(
        &self,
        request: impl FnOnce(Engine, Arc<SimHost>) -> F,
    ) -> Result<T, Error>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        sleep(self.millis(0..3)).await;
        let node = {
            let state = &mut *self.state.lock();
            state.random.choice(&state.nodes).cloned().flatten().ok_or_else(cut)?
        };
        let engine = node.engine.lock().clone().ok_or_else(cut)?;
        node.host.run(request(engine, node.host.clone())).await.ok_or_else(cut)?
    }

    fn inject(&self, fault: Fault, slot: usize) {
        self.reach(fault.name());
        self.trace(format_args!("FAULT {} at node {slot}", fault.name()));
    }
}

#[async_trait]
impl Service for World {
    async fn chat(&self, chat: Chat) -> Result<Stream, Error> {
        self.request(|engine, host| async move {
            let mut events = engine.chat(&Caller::local(), chat).await?;
            let turn_id = events.turn_id().map(|id| id.to_string());
            // The socket: it holds little, and dies or freezes with its node.
            let (socket, mut received) = mpsc::channel(1);
            host.spawn(Box::pin(async move {
                loop {
                    let event = tokio::select! { biased; () = socket.closed() => return, event = events.next() => event };
                    let last = event.is_none();
                    if socket.send(event).await.is_err() || last {
                        return;
                    }
                }
            }));
            Ok((turn_id, stream::poll_fn(move |context| received.poll_recv(context)).boxed()))
        })
        .await
    }

    async fn cancel(&self, session: &str, turn_id: &str) -> Result<bool, Error> {
        self.reach(Fault::Cancel.name());
        let request =
            CancelAssistantTurnRequest { name: session.to_owned(), turn_id: turn_id.to_owned() };
        self.request(|engine, _| async move {
            Ok(engine.cancel(&Caller::local(), request).await?.cancelled)
        })
        .await
    }

    fn trace(&self, line: Arguments<'_>) {
        let millis = self.began.elapsed().as_millis();
        _ = writeln!(
            self.state.lock().timeline,
            "{:4}.{:03}s  {line}",
            millis / 1000,
            millis % 1000
        );
    }
}
