//! Bringing faults upon the nodes.

use super::{SimNode, World};
use crate::Fault;
use std::sync::Arc;
use tokio::time::{sleep, timeout};

impl World {
    /// Strikes `times` times. Most blows follow a commit, and hit the node that made it.
    pub async fn torment(&self, faults: &[Fault], times: u64) {
        let applies = |fault: &&Fault| match fault {
            Fault::Crash | Fault::Freeze | Fault::ClockSkew | Fault::Deploy => true,
            Fault::Partition | Fault::LostReply | Fault::LostWakeUp => self.disk.is_none(),
            Fault::Disk => self.disk.is_some(),
            Fault::SlowClient | Fault::VanishingClient | Fault::Cancel | Fault::Delete => false,
        };
        let faults = Vec::from_iter(faults.iter().filter(applies));
        for _ in 0..times {
            for _ in 0..=self.random(..8) {
                _ = timeout(self.millis(1..1000), self.committed.notified()).await;
            }
            sleep(self.millis(0..3) * self.random(..10) as u32).await;
            let state = &mut *self.state.lock();
            let slot = if state.random.u8(..4) == 0 {
                state.random.usize(..state.nodes.len())
            } else {
                state.busiest
            };
            if let (Some(&&fault), Some(node)) =
                (state.random.choice(&faults), state.nodes[slot].clone())
            {
                self.spawn(|world| async move { world.strike(fault, slot, node).await });
            }
        }
    }

    /// Each fault heals by itself.
    async fn strike(&self, fault: Fault, slot: usize, node: Arc<SimNode>) {
        self.inject(fault, slot);
        let lasts = self.millis(1..2 * self.config.lease.as_millis() as u64 + 500);
        match fault {
            Fault::Freeze => {
                node.host.freeze();
                sleep(lasts).await;
                node.host.thaw();
            }
            Fault::Partition => {
                node.link.state.lock().partitioned = true;
                sleep(lasts).await;
                node.link.state.lock().partitioned = false;
            }
            Fault::LostReply => node.link.state.lock().replies_to_lose = self.random(1..4) as u32,
            Fault::LostWakeUp => node.link.state.lock().loses_hints = true,
            Fault::ClockSkew => node.host.skew(self.random(..4000) as i64 - 2000),
            Fault::Deploy => {
                let Some(engine) = node.engine.lock().clone() else { return };
                node.host.run(async move { engine.shutdown().await }).await;
                sleep(self.millis(1..10)).await;
                self.replace(slot, &node);
            }
            Fault::Disk => {
                self.disk
                    .iter()
                    .for_each(|disk| disk.segments.fail_after(Some(self.random(..4) as u32)));
                sleep(lasts / 4).await;
                self.replace(slot, &node);
            }
            _ => self.replace(slot, &node),
        }
    }

    fn replace(&self, slot: usize, node: &Arc<SimNode>) {
        let is_there =
            self.state.lock().nodes[slot].as_ref().is_some_and(|it| Arc::ptr_eq(it, node));
        if is_there {
            self.crash(slot);
        }
    }
}
