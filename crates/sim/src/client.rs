//! Clients, which do as the protocol asks and record all that they see.

use crate::{Evidence, StreamRecord};
use async_trait::async_trait;
use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use turnkeep::proto::assistant_confirmation_response::Response;
use turnkeep::proto::turn_completed_event::Reason;
use turnkeep::proto::{AssistantConfirmationRequest, OperationCompletedEvent};
use turnkeep::{Chat, ChatRequest, ClientCapability, Code, Error, Event, Part, View};

/// A stream: its turn's id, and its events. `None` marks that the server ended it properly.
pub type Stream = (Option<String>, BoxStream<'static, Option<Event>>);

/// Nodes behind a load balancer. A lost connection is `UNAVAILABLE`.
#[async_trait]
pub trait Service: Send + Sync {
    /// Opens a turn or attaches to one.
    async fn chat(&self, chat: Chat) -> Result<Stream, Error>;
    /// Cancels a turn.
    async fn cancel(&self, session: &str, turn_id: &str) -> Result<bool, Error>;
    /// Adds a line to the timeline, if there is one.
    fn trace(&self, _line: std::fmt::Arguments<'_>) {}
}

/// How a client behaves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// It sometimes declines a card, writes back, or ignores it, where it would otherwise approve.
    pub contrary: bool,
    /// It sometimes drops its stream, for up to this long.
    pub vanishes_for: Option<Duration>,
    /// It sometimes cancels its turn.
    pub cancels: bool,
}

/// One user of one session.
pub struct Client {
    /// Where it sends its requests.
    pub service: Arc<dyn Service>,
    /// Where it records what it sees.
    pub evidence: Arc<Mutex<Evidence>>,
    /// The session's name.
    pub session: String,
    /// How it behaves.
    pub habits: Habits,
    /// The source of its whims.
    pub random: Rng,
}

/// How long a client waits for a response, or for the next event, before it tries another node.
const PATIENCE: Duration = Duration::from_secs(4);

enum Pending {
    Card(Box<AssistantConfirmationRequest>),
    Operation(String),
}

impl Client {
    /// Sends a message, and sees its run through its cards and operations.
    pub async fn converse(&mut self, message: &str) {
        let (mut request, mut pending) =
            (Some(ChatRequest::message(&self.session, message)), Vec::new());
        while let Some(next) = request.take() {
            match self.see_through(next).await {
                Some(view) if view.failure.is_some() => pending.clear(),
                Some(view) => pending.extend(view.parts.into_iter().filter_map(Pending::of)),
                None => {}
            }
            let ignores = self.habits.contrary && self.random.u8(..10) == 0;
            if !pending.is_empty() && !ignores {
                let wait = pending.swap_remove(self.random.usize(..pending.len()));
                sleep(Duration::from_millis(self.random.u64(..100))).await;
                request = Some(self.reply_to(wait));
            }
        }
    }

    fn reply_to(&mut self, pending: Pending) -> ChatRequest {
        let card = match pending {
            Pending::Card(card) => card,
            Pending::Operation(operation_name) => {
                let operation_completed_event =
                    Some(OperationCompletedEvent { operation_name, ..Default::default() });
                return ChatRequest {
                    operation_completed_event,
                    ..ChatRequest::message(&self.session, "")
                };
            }
        };
        let whim = if self.habits.contrary { self.random.u8(..5) } else { 2 };
        let mut request = ChatRequest::answer(&self.session, card.confirmation_id, whim > 1);
        if whim > 1 {
            self.evidence.lock().approved.insert(card.context);
        } else if let (0, Some(answer)) = (whim, &mut request.confirmation_response) {
            answer.response =
                Some(Response::AnswerText(format!("instead {:x}", self.random.u64(..))));
        }
        request
    }

    /// Repeats a request until it has a turn, and attaches until that has ended.
    async fn see_through(&mut self, mut request: ChatRequest) -> Option<View> {
        if self.random.bool() {
            request = request.with(ClientCapability::ClientManagedLro);
        }
        let key = format!("{:x}", self.random.u64(..));
        let mut chat = Chat {
            idempotency_key: Some(key),
            ..request.with(ClientCapability::ConfirmationCards).into()
        };
        loop {
            match self.open(&chat).await {
                Ok((Some(turn_id), events)) => {
                    let view = self.read(&turn_id, chat.idempotency_key, events).await;
                    if view.end.is_some() {
                        return Some(view);
                    }
                    chat = self.attach_request(Some(turn_id));
                }
                Ok((None, _)) => return None,
                Err(error) => match error.code {
                    Code::Unavailable | Code::Aborted | Code::ResourceExhausted => {}
                    // The session was deleted, or the card is no longer open.
                    Code::NotFound | Code::FailedPrecondition => return None,
                    _ => {
                        self.evidence.lock().surprises.push(error.message);
                        return None;
                    }
                },
            }
            sleep(Duration::from_millis(self.random.u64(10..200))).await;
        }
    }

    fn attach_request(&self, turn_id: Option<String>) -> Chat {
        Chat {
            turn_id,
            ..ChatRequest::attach(&self.session).with(ClientCapability::ConfirmationCards).into()
        }
    }

    async fn open(&self, chat: &Chat) -> Result<Stream, Error> {
        let opened = timeout(PATIENCE, self.service.chat(chat.clone())).await;
        let opened = opened.unwrap_or_else(|_| Err(Error::new(Code::Unavailable, "no answer")));
        let verb = if chat.request.attach_only { "attaches" } else { "submits" };
        match &opened {
            Ok((turn_id, _)) => {
                self.service.trace(format_args!("a client {verb}: turn {turn_id:?}"))
            }
            Err(error) => self.service.trace(format_args!("a client {verb}: {error}")),
        }
        opened
    }

    async fn read(
        &mut self,
        turn_id: &str,
        key: Option<String>,
        mut events: BoxStream<'_, Option<Event>>,
    ) -> View {
        let mut record =
            StreamRecord { turn_id: turn_id.to_owned(), key, ..StreamRecord::default() };
        let mut absence = Duration::ZERO;
        while let Ok(Some(event)) = timeout(PATIENCE, events.next()).await {
            record.ended = event.is_none();
            record.events.extend(event);
            match (self.random.u8(..60), self.habits) {
                (0 | 1, Habits { vanishes_for: Some(longest), .. }) => {
                    absence = longest.mul_f64(self.random.f64().powi(3));
                    record.left = true;
                    break;
                }
                (2, Habits { cancels: true, .. }) => self.cancel(turn_id).await,
                _ => {}
            }
        }
        drop(events);
        let view = View::from_iter(record.events.iter().cloned());
        let (number, reason) =
            (view.sequence, view.reason().as_ref().map_or("no end", Reason::as_str_name));
        self.service.trace(format_args!(
            "a client has turn {turn_id} up to {number}, {reason}: {:?}",
            view.text()
        ));
        self.evidence.lock().streams.push(record);
        sleep(absence).await;
        view
    }

    /// Cancels a turn, once.
    pub async fn cancel(&self, turn_id: &str) {
        let answer = timeout(PATIENCE, self.service.cancel(&self.session, turn_id)).await;
        self.service.trace(format_args!("a client cancels turn {turn_id}: {answer:?}"));
        if let Ok(Ok(true)) = answer {
            self.evidence.lock().cancelled.push(turn_id.to_owned());
        }
    }

    /// Attaches to the latest turn, as a second tab would, and reads once `stall` is over.
    pub async fn look_in(&mut self, stall: impl Future<Output = ()>) {
        if let Ok((Some(turn_id), events)) = self.open(&self.attach_request(None)).await {
            stall.await;
            self.read(&turn_id, None, events).await;
        }
    }
}

impl Pending {
    fn of(part: Part) -> Option<Self> {
        match part {
            Part::Card(card) => Some(Self::Card(Box::new(card))),
            Part::ToolResponse(result) => {
                Some(Self::Operation(result.response?.to_json()["operation"].as_str()?.to_owned()))
            }
            _ => None,
        }
    }
}
