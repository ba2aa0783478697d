//! What a run leaves behind for the checkers. Real clusters are judged on the same evidence.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use turnkeep::proto::AssistantSession;
use turnkeep::{Event, Store, StoreError};
use turnkeep_log::{Position, Record, SessionId, TurnId};
use turnkeep_store::LogRange;

/// What clients saw, what agents did, and what the store holds at the end.
#[derive(Debug, Default)]
pub struct Evidence {
    /// Each stream that a client opened.
    pub streams: Vec<StreamRecord>,
    /// The turns for which a cancel answered `cancelled`, once for each such answer.
    pub cancelled: Vec<String>,
    /// The contexts of the cards that a client approved.
    pub approved: BTreeSet<String>,
    /// What agents did, in order.
    pub facts: Vec<Fact>,
    /// Each turn's log, by its id.
    pub logs: BTreeMap<String, Vec<Record>>,
    /// Each session at the end, with the ids of its turns.
    pub sessions: Vec<(AssistantSession, Vec<String>)>,
    /// The writes with a stale epoch that the store did not fence.
    pub unfenced: Vec<String>,
    /// The size of the largest commit.
    pub largest_commit: usize,
    /// What did not come to an end once the faults were healed.
    pub stuck: Vec<String>,
    /// Refusals that no fault explains, and panics in the engine.
    pub surprises: Vec<String>,
}

/// One stream, as its client saw it.
#[derive(Clone, Debug, Default)]
pub struct StreamRecord {
    /// The turn that the response named.
    pub turn_id: String,
    /// The idempotency key of its request, if it had new input.
    pub key: Option<String>,
    /// Its events.
    pub events: Vec<Event>,
    /// The server ended it, rather than dying or being left.
    pub ended: bool,
    /// The client walked away from it.
    pub left: bool,
}

/// Something that an agent did. A label names one place in one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// The work of the step with this label began.
    StepRan(String),
    /// The engine returned this result for the step with this label.
    StepReturned(String, u64),
    /// The effect with this label happened.
    EffectRan(String),
    /// The engine returned `Done` for the effect with this label.
    EffectDone(String),
    /// The idempotent effect with this label was called with this key.
    IdempotentRan(String, String),
    /// The run went on as if the card with this context was approved.
    Approved(String),
    /// A run found this text in the history of the turn with this id.
    Recalled(String, String),
    /// The run that began in the turn with this id returned without an error.
    Returned(String),
}

impl Evidence {
    /// Reads a session's logs, and returns the ids of its turns.
    pub async fn read_logs(
        &mut self,
        store: &dyn Store,
        session: SessionId,
    ) -> Result<Vec<String>, StoreError> {
        let mut ids = Vec::new();
        for log in
            store.read(&[LogRange::turns(session, 1..=u32::MAX)]).await?.into_iter().flatten()
        {
            let id = TurnId { session, number: log.turn }.to_string();
            self.logs.insert(id.clone(), log.records(Position(0))?);
            ids.push(id);
        }
        Ok(ids)
    }
}
