//! A driver's last write: seal, pause or park.

use crate::commit::{Draft, Stopped, Writer};
use crate::node::Node;
use crate::proto::{AssistantConfirmationRequest, Status, Struct, ToolResponse};
use crate::session::{IssuedRow, RowKey, Wait};
use crate::{AgentError, Operation, Payload, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use turnkeep_log::record::{Emitted, Parked, Sealed, StepKind, StepStarted};
use turnkeep_log::{Entry, Origin};
use turnkeep_store::Driver;

pub enum Ending {
    Completed,
    Failed(AgentError),
    /// With what each waiting branch waits for.
    Paused(Vec<Issue>),
    Parked,
    Lost,
}

/// What a branch waits for.
pub enum Issue {
    /// Something that an earlier turn sent.
    Pending,
    Card(NewWait, Box<AssistantConfirmationRequest>),
    /// With the response that tells the client to poll.
    Operation(NewWait, Operation, Box<ToolResponse>),
}

pub struct NewWait {
    pub origin: Origin,
    pub fingerprint: String,
    pub expires_after: Duration,
}

/// The `detail` of a wait's step.
#[derive(Serialize, Deserialize)]
pub struct WaitDetail {
    /// Empty for an operation that the server polls.
    pub id: String,
    /// A digest of what was shown, so that an answer holds for nothing else.
    pub fingerprint: String,
    pub expires: u64,
}

impl Node {
    pub(super) async fn end(self: &Arc<Self>, writer: &Arc<Writer>, ending: Ending) {
        let counter = match &ending {
            Ending::Parked => metrics::counter!("turnkeep_handoffs_total"),
            Ending::Failed(error) => {
                metrics::counter!("turnkeep_turns_total", "status" => error.code().name())
            }
            _ => metrics::counter!("turnkeep_turns_total", "status" => "OK"),
        };
        let write = || -> Result<_, Stopped> {
            // Only a turn that is still ours has failed; any other was merely told to stop.
            drop(writer.draft()?);
            let (failure, issues) = match ending {
                Ending::Lost => return Err(Stopped),
                Ending::Parked => return Ok(self.park(writer.draft()?).close()),
                Ending::Completed => (None, Vec::new()),
                Ending::Paused(issues) => (None, issues),
                Ending::Failed(error) => {
                    let turn = writer.turn;
                    (
                        Some(self.failure(turn, error.code(), error.reason(), error.detail())),
                        Vec::new(),
                    )
                }
            };
            Ok(self.seal(writer, failure, issues)?.close())
        };
        if let Ok(ticket) = write()
            && writer.durable(ticket).await.is_ok()
        {
            counter.increment(1);
        }
    }

    fn park<'a>(&self, mut draft: Draft<'a>) -> Draft<'a> {
        let (now, me) = (self.now(), self.membership.id());
        draft.record(Entry::Parked(Parked {}));
        draft.edit(move |session| {
            session.hand_to(Driver::Parked);
            session.edit_live(|live| {
                live.parked_at = now.millis();
                live.set_watched_from(me, false, now);
            });
        });
        draft
    }

    /// With issues, this is a pause: they, their rows and the seal are one write.
    fn seal<'a>(
        self: &Arc<Self>,
        writer: &'a Arc<Writer>,
        failure: Option<Status>,
        issues: Vec<Issue>,
    ) -> Result<Draft<'a>, Stopped> {
        let (now, paused) = (self.now(), !issues.is_empty());
        let mut draft = writer.draft()?;
        let issued = issues.into_iter().enumerate();
        let waits =
            Vec::from_iter(issued.filter_map(|(n, it)| issue(writer, &mut draft, n, it, now)));
        let touched_apps = draft.touched_apps().clone();
        draft.record(Entry::Sealed(Sealed { failure, paused, touched_apps }));
        let node = self.clone();
        draft.edit(move |session| {
            session.seal(now, node.is_attended(session));
            session.head.waits.extend_from_slice(&waits);
            session.head.waits.retain(|_| paused);
        });
        Ok(draft)
    }
}

fn issue(
    writer: &Writer,
    draft: &mut Draft<'_>,
    index: usize,
    issue: Issue,
    now: Time,
) -> Option<Wait> {
    let id = format!("{}-w{index}", writer.turn);
    let (wait, kind, name, row, payload) = match issue {
        Issue::Pending => return None,
        Issue::Card(wait, mut card) => {
            card.confirmation_id = id.clone();
            card.expire_time = Some((now + wait.expires_after).into());
            let tool = card.tool.clone();
            (wait, StepKind::Card, tool, IssuedRow::default(), Payload::ConfirmationRequest(*card))
        }
        Issue::Operation(wait, Operation { kind, handle, .. }, mut response) => {
            let operation = writer.name.operation(&id);
            let pending =
                json!({"status": "PENDING", "operation": operation, "operation_type": kind});
            response.response = Some(Struct::from_json(pending));
            let row = IssuedRow { is_operation: true, kind: kind.clone(), handle };
            (wait, StepKind::Operation, kind, row, Payload::ToolResponse(*response))
        }
    };
    let NewWait { origin, fingerprint, expires_after } = wait;
    let expires = (now + expires_after).millis();
    let detail = WaitDetail { id: id.clone(), fingerprint, expires }.encode();
    draft.record(Entry::StepStarted(StepStarted {
        origin: origin.clone(),
        kind: kind.into(),
        name,
        detail,
    }));
    draft.record(Entry::Event(Box::new(Emitted { origin, event: payload.into() })));
    draft.row(RowKey::Issued(&id).with(&row));
    Some(Wait { id, expires, running: row.is_operation })
}

impl WaitDetail {
    pub fn encode(&self) -> bytes::Bytes {
        // Strings and a number always encode.
        rmp_serde::to_vec_named(self).unwrap_or_default().into()
    }
}
