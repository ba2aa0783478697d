//! Asking the user before an action.

use super::branch::Branch;
use super::events::check_sendable;
use super::wait::{DEFAULT_EXPIRY, fingerprint};
use crate::proto::AssistantConfirmationRequest;
use crate::proto::assistant_confirmation_request::Target;
use crate::proto::option_questions_chunk::Question;
use crate::run::Issue;
use crate::{AgentError, Payload};
use prost::Message;
use std::time::Duration;
use turnkeep_log::record::{StepKind, Verdict};

/// A question that the user must answer before the run goes on.
#[derive(Clone, Debug)]
#[must_use]
pub struct Card {
    request: AssistantConfirmationRequest,
    arguments: String,
    expires_after: Duration,
}

/// What became of a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the user may not have approved"]
pub enum Answer {
    /// The user approved.
    Approved,
    /// The user declined, or their client cannot show cards.
    Declined,
    /// The user wrote something instead. [`take_input`](crate::Turn::take_input) has it.
    Cancelled,
    /// Nobody answered in time.
    Expired,
}

impl Answer {
    /// Whether to go ahead.
    pub fn is_approved(self) -> bool {
        self == Self::Approved
    }
}

impl Card {
    /// A card that gates the tool or action with this name. It expires after 24 hours.
    pub fn tool(name: impl Into<String>) -> Self {
        let request = AssistantConfirmationRequest { tool: name.into(), ..Default::default() };
        Self { request, arguments: String::new(), expires_after: DEFAULT_EXPIRY }
            .labels("Approve", "Decline")
    }

    /// Says what would happen, in plain text. An approval holds only for this text.
    pub fn context(mut self, text: impl Into<String>) -> Self {
        self.request.context = text.into();
        self
    }

    /// Shows the arguments below the context. An approval holds only for these.
    pub fn arguments(self, arguments: &serde_json::Value) -> Self {
        Self { arguments: format!("{arguments:#}"), ..self }
    }

    /// Names the two buttons.
    pub fn labels(mut self, approve: impl Into<String>, decline: impl Into<String>) -> Self {
        (self.request.positive_label, self.request.negative_label) =
            (approve.into(), decline.into());
        self
    }

    /// Asks a question in place of the buttons. The pick comes back as text.
    pub fn question(mut self, question: Question) -> Self {
        self.request.questions.push(question);
        self
    }

    /// Names a resource that the action would touch.
    pub fn target(mut self, target: Target) -> Self {
        self.request.targets.push(target);
        self
    }

    /// Names the agent that asks.
    pub fn agent_name(mut self, name: impl Into<String>) -> Self {
        self.request.agent_name = name.into();
        self
    }

    /// Sets how long the card can be answered.
    pub fn expires_after(self, expires_after: Duration) -> Self {
        Self { expires_after, ..self }
    }

    fn into_request(self) -> AssistantConfirmationRequest {
        let Self { mut request, arguments, .. } = self;
        let parts = [request.context.as_str(), &arguments];
        request.context =
            Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("\n\n");
        if !request.questions.is_empty() {
            (request.positive_label, request.negative_label) = Default::default();
        }
        request
    }
}

impl Branch {
    /// Shows `card` and pauses the run, which then holds no task and no memory. The answer opens a
    /// new turn, in which the run is replayed and this returns.
    pub async fn confirm(&mut self, card: Card) -> Result<Answer, AgentError> {
        let (expires_after, request) = (card.expires_after, card.into_request());
        let (slot, run) = (self.next(StepKind::Card, &request.tool)?, &*self.out.run);
        if slot.log.result.is_some() {
            return Ok(Answer::Declined);
        }
        // Labels may change between two versions of an agent; what was asked may not.
        let (positive_label, negative_label, agent_name) = Default::default();
        let asked = AssistantConfirmationRequest {
            positive_label,
            negative_label,
            agent_name,
            ..request.clone()
        };
        let shown = fingerprint(&asked.encode_to_vec());
        match slot.begun_wait(run, &shown)? {
            Some(wait) => Ok(match self.verdict(&wait.id).await? {
                Verdict::Approved => Answer::Approved,
                Verdict::Declined => Answer::Declined,
                Verdict::Expired => Answer::Expired,
                Verdict::Answered | Verdict::Cancelled | Verdict::Reported => Answer::Cancelled,
            }),
            None if run.given.capabilities.cards => {
                let event = Payload::ConfirmationRequest(request.clone()).into();
                check_sendable(&event).map_err(AgentError::misuse)?;
                self.pause(Issue::Card(slot.new_wait(shown, expires_after), Box::new(request)))
                    .await
            }
            None => self.record_value(slot, ()).map(|()| Answer::Declined),
        }
    }
}
