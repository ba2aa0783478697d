//! Commits as they reach the store: the world records them, and hints the other nodes.

use super::World;
use crate::paths::FENCED;
use crate::{Evidence, Service};
use std::sync::Arc;
use turnkeep_store::{Change, Commit, Outcome, Store, StoreError};

impl World {
    /// Hands a commit to the store, and watches what it makes of it.
    pub(super) async fn apply(
        &self,
        slot: usize,
        commit: Arc<Commit>,
        is_repeat: bool,
    ) -> Result<Vec<Outcome>, StoreError> {
        let (store, mut doomed) = (self.state.lock().store.clone(), Evidence::default());
        for write in
            commit.writes.iter().filter(|write| matches!(write.change, Change::Delete { .. }))
        {
            doomed.read_logs(&*store, write.session).await?;
        }
        self.evidence.lock().logs.append(&mut doomed.logs);
        let outcomes = store.commit(commit.clone()).await;
        self.trace(format_args!("node {slot} commits #{}: {outcomes:?}", commit.number));
        let outcomes = outcomes?;
        if is_repeat {
            self.reach("a commit is sent again");
        }
        self.observe(&commit, &outcomes, is_repeat);

        let mut state = self.state.lock();
        state.busiest = slot;
        for other in state.nodes.iter().flatten().filter(|node| node.link.slot != slot) {
            other.link.hint(commit.writes.iter().map(|write| write.session));
        }
        self.committed.notify_waiters();
        Ok(outcomes)
    }

    fn observe(&self, commit: &Commit, outcomes: &[Outcome], is_repeat: bool) {
        let bytes = commit
            .writes
            .iter()
            .flat_map(|write| &write.append)
            .map(|it| it.block.bytes.len())
            .sum();
        let evidence = &mut *self.evidence.lock();
        evidence.largest_commit = evidence.largest_commit.max(bytes);
        for (write, outcome) in commit.writes.iter().zip(outcomes) {
            let known = self.state.lock().epochs.get(&write.session).copied().unwrap_or_default();
            // A repeat gets the answer that was true the first time.
            if write.epoch < known && *outcome != Outcome::Fenced && !is_repeat {
                let (epoch, known) = (write.epoch.0, known.0);
                evidence
                    .unfenced
                    .push(format!("a write of epoch {epoch} got {outcome:?} in epoch {known}"));
            }
            match (outcome, write.row()) {
                (Outcome::Applied, Some(row)) => {
                    _ = self.state.lock().epochs.insert(row.id, row.epoch.max(known))
                }
                (Outcome::Applied, None) => {}
                (Outcome::Fenced, _) => self.reach(FENCED),
                (Outcome::Conflict, _) => self.reach("a write conflicts"),
            }
        }
    }
}
