//! Downloading an artifact.

use super::settle::unknown;
use crate::names::MAX_ID_BYTES;
use crate::node::Node;
use crate::proto::artifact_chunk::State;
use crate::session::{RowKey, TurnRow};
use crate::{Action, Artifact, Caller, Error, Part, PastTurn, SessionName};

impl Node {
    pub async fn artifact(
        &self,
        caller: &Caller,
        name: &SessionName,
        id: &str,
    ) -> Result<Artifact, Error> {
        let session = self.find_for(caller, Action::Read, name).await?;
        let missing = || unknown("finalized artifact", id);
        if id.len() > MAX_ID_BYTES {
            return Err(missing());
        }
        let row =
            self.row::<TurnRow>(session.id, RowKey::Artifact(id)).await?.ok_or_else(missing)?;
        let logs = self.logs(session.id, row.turn..=row.turn).await?;
        let mut parts =
            logs.into_iter().flat_map(|(turn, log)| PastTurn::fold(turn, log).view.parts);
        let wanted = |part| match part {
            Part::Artifact(it) if it.id == id && it.state == State::Finalized => Some(it),
            _ => None,
        };
        parts.find_map(wanted).ok_or_else(missing)
    }
}
