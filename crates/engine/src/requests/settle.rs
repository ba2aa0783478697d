//! What a request does to a paused run's cards and operations.

use super::chat::Submission;
use crate::names::quoted;
use crate::node::Node;
use crate::session::{IssuedRow, RowKey, Session, TurnRow};
use crate::{Code, Error};
use turnkeep_log::record::{Settled, Verdict};

pub enum Settlement {
    /// The waits that end if the request opens a turn.
    Waits(Vec<Settled>),
    /// The request reports an operation a second time. The first opened this turn.
    AlreadyOpened(u32),
}

/// Where a card or an operation stands.
enum Standing {
    Pending,
    Over(Verdict, u32),
}

impl Node {
    pub(super) async fn settle(
        &self,
        session: &Session,
        request: &Submission,
    ) -> Result<Settlement, Error> {
        let now = self.now().millis();
        let mut named = Vec::new();
        if let Some((id, verdict)) = &request.answer {
            match self.standing(session, id, false, now).await? {
                Some(Standing::Pending) => named.push((id.as_str(), *verdict)),
                Some(Standing::Over(verdict, _)) => return Err(over("card", id, verdict)),
                None => return Err(unknown("card", id)),
            }
        }
        if let Some(name) = &request.operation {
            let id = session.name.operation_id(name).ok_or_else(|| unknown("operation", name))?;
            match self.standing(session, id, true, now).await? {
                Some(Standing::Pending) => named.push((id, Verdict::Reported)),
                // Whatever else a second report carries must not be dropped with it.
                Some(Standing::Over(Verdict::Reported, _))
                    if request.supersedes || !named.is_empty() => {}
                Some(Standing::Over(Verdict::Reported, turn)) => {
                    return Ok(Settlement::AlreadyOpened(turn));
                }
                Some(Standing::Over(verdict, _)) => return Err(over("operation", name, verdict)),
                None => return Err(unknown("operation", name)),
            }
        }
        let settled = session.head.waits.iter().filter_map(|wait| {
            let verdict = match named.iter().find(|(id, _)| *id == wait.id) {
                Some((_, verdict)) => *verdict,
                None if wait.expires <= now => Verdict::Expired,
                None if request.supersedes => Verdict::Cancelled,
                None => return None,
            };
            Some(Settled { id: wait.id.clone(), verdict: verdict.into() })
        });
        Ok(Settlement::Waits(settled.collect()))
    }

    /// `None` if no such thing was ever issued in this session.
    async fn standing(
        &self,
        session: &Session,
        id: &str,
        is_operation: bool,
        now: u64,
    ) -> Result<Option<Standing>, Error> {
        let issued = self.row::<IssuedRow>(session.id, RowKey::Issued(id)).await?;
        if issued.is_none_or(|issued| issued.is_operation != is_operation) {
            return Ok(None);
        }
        // The row first: another request may have settled the wait since the session was read.
        let settled = self.row::<TurnRow>(session.id, RowKey::Settled(id)).await?;
        let wait = session.head.waits.iter().find(|wait| wait.id == id);
        Ok(Some(match (settled, wait) {
            (Some(row), _) => Standing::Over(row.verdict(), row.turn),
            (None, Some(wait)) if wait.expires > now => Standing::Pending,
            (None, Some(_)) => Standing::Over(Verdict::Expired, 0),
            (None, None) => Standing::Over(Verdict::Cancelled, 0),
        }))
    }
}

pub(super) fn unknown(what: &str, id: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no {what} {}", quoted(id)))
}

fn over(what: &str, id: &str, verdict: Verdict) -> Error {
    let why = match verdict {
        Verdict::Expired => "has expired",
        Verdict::Cancelled => "was cancelled by a later message or a stop",
        _ => "was already answered",
    };
    Error::new(Code::FailedPrecondition, format!("the {what} {} {why}", quoted(id)))
}
