//! Simulated nodes whose faults a test chooses itself.

use super::{SimNode, World};
use crate::Probe;
use crate::world::Layout;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use turnkeep::{Agent, Config, Engine};

/// Nodes that share one store, for a test of one particular failure. Use it on a paused runtime,
/// as in `#[tokio::test(start_paused = true)]`.
pub struct Cluster(Arc<World>);

impl Cluster {
    /// Starts `nodes` nodes, numbered from 0. `make_agent` is called for each node that starts.
    pub fn start<A: Agent>(
        nodes: usize,
        config: Config,
        make_agent: impl Fn(Probe) -> A + Send + Sync + 'static,
    ) -> Self {
        let blueprint = move |store, stage| Engine::builder_shared(store, make_agent(Probe(stage)));
        Self(World::start(
            fastrand::Rng::with_seed(0),
            Layout::Sharing(nodes.max(1)),
            config,
            Box::new(blueprint),
        ))
    }

    async fn running(&self, node: usize) -> (Arc<SimNode>, Engine) {
        loop {
            let found = self.0.state.lock().nodes[node].clone();
            if let Some(running) =
                found.and_then(|it| Some((it.clone(), it.engine.lock().clone()?)))
            {
                return running;
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// The node's engine, once it runs.
    pub async fn engine(&self, node: usize) -> Engine {
        self.running(node).await.1
    }

    /// Kills the node. Another starts in its place within two seconds.
    pub fn crash(&self, node: usize) {
        self.0.crash(node);
    }

    /// Shuts the node down. Another starts in its place within two seconds.
    pub async fn deploy(&self, node: usize) {
        self.engine(node).await.shutdown().await;
        self.crash(node);
    }

    /// Stops the node's tasks, or lets them go on.
    pub async fn set_frozen(&self, node: usize, frozen: bool) {
        let host = &self.running(node).await.0.host;
        if frozen { host.freeze() } else { host.thaw() }
    }

    /// Cuts the node off from the store, or joins it again.
    pub async fn set_partitioned(&self, node: usize, partitioned: bool) {
        self.running(node).await.0.link.state.lock().partitioned = partitioned;
    }

    /// Has the node's next commits applied, and tells it that they failed.
    pub async fn lose_replies(&self, node: usize, commits: u32) {
        self.running(node).await.0.link.state.lock().replies_to_lose = commits;
    }

    /// Loses every hint to the node of what the others commit.
    pub async fn lose_wake_ups(&self, node: usize) {
        self.running(node).await.0.link.state.lock().loses_hints = true;
    }

    /// How many writes the store has refused for a stale epoch.
    pub fn fenced_writes(&self) -> u64 {
        self.0.state.lock().reached.get(crate::paths::FENCED).copied().unwrap_or(0)
    }
}
