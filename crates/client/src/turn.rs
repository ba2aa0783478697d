//! Following one turn to its end.

use crate::patience::Patience;
use crate::{ChatRequest, Client, Code, Error, Event, Payload, View};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use sse_stream::{Sse, SseStream};

const TURN_ID: &str = "turnkeep-turn-id";

/// One turn. Dropping it does not stop the turn.
///
/// After a reconnect, and after a retraction, the next event is a `resumeSnapshot`, which replaces
/// all that came before it. [`view`](Self::view) takes care of that.
pub struct Turn {
    client: Client,
    attach: ChatRequest,
    id: Option<String>,
    /// Absent while it must reconnect.
    events: Option<BoxStream<'static, Result<Sse, sse_stream::Error>>>,
    /// Since the last event that moved the turn on.
    patience: Option<Patience>,
    view: View,
}

impl Turn {
    pub(crate) async fn open(
        client: Client,
        request: ChatRequest,
        id: Option<String>,
    ) -> Result<Self, Error> {
        let attach = ChatRequest {
            client_capabilities: request.client_capabilities.clone(),
            ..ChatRequest::attach(&request.name)
        };
        let mut turn =
            Self { client, attach, id, events: None, patience: None, view: View::default() };
        turn.connect(&request).await.map(|()| turn)
    }

    async fn connect(&mut self, request: &ChatRequest) -> Result<(), Error> {
        let post =
            self.client.request(Method::POST, &format!("{}:streamChatAiAssistant", request.name));
        let post = post
            .header("accept", "text/event-stream")
            .header("idempotency-key", uuid::Uuid::new_v4().to_string());
        let response = self
            .client
            .get(self.id.iter().fold(post, |post, id| post.header(TURN_ID, id)).json(request))
            .await?;
        self.id = response
            .headers()
            .get(TURN_ID)
            .and_then(|id| id.to_str().ok())
            .map(str::to_owned)
            .or(self.id.take());
        self.events = Some(SseStream::from_bytes_stream(response.bytes_stream()).boxed());
        Ok(())
    }

    /// Its id, unless there was no turn to attach to.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The turn as the events so far describe it.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The next event, or `None` after `turnCompleted`.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        while self.view.end.is_none() {
            match self.read().await {
                Ok(event) => {
                    let before = self.view.sequence;
                    self.view.apply(event.clone());
                    self.patience.take_if(|_| self.view.sequence != before);
                    return Ok(Some(event));
                }
                Err(error) => {
                    self.events = None;
                    self.patience
                        .get_or_insert_with(|| Patience::new(self.client.patience))
                        .bear(error)
                        .await?;
                }
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> Result<Event, Error> {
        let cut = || Error::Unreachable("the stream was cut".into());
        if self.events.is_none() {
            self.connect(&self.attach.clone()).await?;
            // A turn may be quiet for long, and a proxy may cut it each time; that is no outage.
            self.patience.iter_mut().for_each(Patience::restart);
        }
        let events = self.events.as_mut().ok_or_else(cut)?;
        let data = loop {
            if let Some(data) = events.try_next().await.ok().flatten().ok_or_else(cut)?.data {
                break data;
            }
        };
        let event: Event = serde_json::from_str(&data)
            .map_err(|error| Error::Invalid(format!("an event cannot be read: {error}")))?;
        match event.event {
            Some(Payload::Status(why)) if why.code != 0 && event.sequence_number == 0 => {
                Err(Error::Refused {
                    code: Code::from_number(why.code),
                    message: why.message,
                    retry_after: None,
                })
            }
            _ => Ok(event),
        }
    }

    /// Reads to the end, and returns the whole turn.
    pub async fn finish(mut self) -> Result<View, Error> {
        while self.next().await?.is_some() {}
        Ok(self.view)
    }
}
