//! What a node does without being asked.

mod follow;
mod judge;
mod membership;
mod presence;
mod retention;
mod shutdown;
mod sweep;
mod tasks;

pub use judge::Leases;
pub use membership::Membership;
pub use tasks::Tasks;

use crate::commit::Committer;
use crate::node::Node;
use std::sync::Arc;

impl Node {
    pub fn start_loops(self: &Arc<Self>) {
        let host = &*self.host;
        self.loops.spawn_until_closed(host, Committer::run(self.clone()));
        self.loops.spawn_until_closed(host, self.clone().keep_lease());
        self.loops.spawn_until_closed(host, self.clone().keep_checking_epochs());
        self.loops.spawn_until_closed(host, self.clone().keep_following());
        self.loops.spawn_until_closed(host, self.clone().keep_taking_hints());
        self.loops.spawn_until_closed(host, self.clone().keep_sweeping());
        self.loops.spawn_until_closed(host, self.clone().keep_expiring());
        self.loops.spawn_until_closed(host, self.clone().keep_reviewing_operations());
    }
}
