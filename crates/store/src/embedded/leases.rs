//! The leases of the nodes that use, or have used, this store.

use super::format::StoredLease;
use crate::NodeLease;
use std::collections::BTreeMap;
use turnkeep_log::{NodeId, Time};

/// How many nodes are remembered. One that is forgotten counts as having lapsed long ago.
const REMEMBERED: usize = 64;

#[derive(Default)]
pub struct Leases(BTreeMap<NodeId, Lease>);

struct Lease {
    until: Time,
    /// Its holder is known to be gone, whatever the clock says.
    ended: bool,
}

impl Leases {
    pub fn is_held(&self, node: NodeId, now: Time) -> bool {
        self.0.get(&node).is_some_and(|lease| !lease.ended && now < lease.until)
    }

    pub fn set(&mut self, lease: StoredLease) {
        let until = Time::from_millis(lease.until);
        self.0.entry(NodeId(lease.node)).or_insert(Lease { until, ended: false }).until = until;
        if self.0.len() > REMEMBERED
            && let Some((&oldest, _)) = self.0.iter().min_by_key(|(_, lease)| lease.until)
        {
            self.0.remove(&oldest);
        }
    }

    /// The folder's lock proves that every earlier holder is gone.
    pub fn end_all(&mut self, now: Time) {
        for lease in self.0.values_mut() {
            *lease = Lease { until: lease.until.min(now), ended: true };
        }
    }

    pub fn stored(&self, node: NodeId) -> Option<StoredLease> {
        self.0.get(&node).map(|lease| StoredLease { node: node.0, until: lease.until.millis() })
    }

    pub fn all_stored(&self) -> Vec<StoredLease> {
        self.0.keys().filter_map(|node| self.stored(*node)).collect()
    }

    pub fn report(&self, now: Time) -> Vec<NodeLease> {
        let report = |(&node, lease): (&NodeId, &Lease)| NodeLease {
            node,
            lapsed_for: (!self.is_held(node, now)).then(|| now.since(lease.until)),
        };
        self.0.iter().map(report).collect()
    }
}
