//! The response: one or more turns, relayed as chunks.
//!
//! The SDK takes any clean end for a success. So this ends only after `finish` or `error`.

use super::translate::Translator;
use crate::Identity;
use crate::budget::UNREAD_EVENTS;
use crate::framing::{SSE, unbuffered};
use crate::pulse::{Beat, Pulse};
use axum::body::Body;
use axum::http::HeaderValue;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::json;
use std::convert::Infallible;
use std::fmt::Write;
use std::future::poll_fn;
use tokio::time::Instant;
use turnkeep::proto::assistant_confirmation_response::Response::Confirmed;
use turnkeep::{Caller, Chat, Engine, Error, TurnStream};

pub struct Relay {
    engine: Engine,
    caller: Caller,
    translator: Translator,
    events: TurnStream,
    /// Answers to further cards. Each opens a turn of its own once the one before has ended.
    queued: std::vec::IntoIter<Chat>,
    pulse: Pulse,
}

async fn open(
    engine: &Engine,
    caller: &Caller,
    translator: &mut Translator,
    chat: Chat,
) -> Result<TurnStream, Error> {
    let answers = chat.request.confirmation_response.iter();
    let verdicts = answers
        .map(|it| (it.confirmation_id.clone(), it.response == Some(Confirmed(true))))
        .collect();
    let events = engine.chat(caller, chat).await?;
    events
        .turn_id()
        .into_iter()
        .zip([verdicts])
        .for_each(|(turn, verdicts)| translator.begin_turn(turn, verdicts));
    Ok(events)
}

impl Relay {
    pub async fn open(
        engine: Engine,
        identity: &Identity,
        mut translator: Translator,
        first: Chat,
        rest: Vec<Chat>,
    ) -> Result<Self, Error> {
        let events = open(&engine, &identity.caller, &mut translator, first).await?;
        Ok(Self::new(engine, identity, translator, events, rest))
    }

    pub fn new(
        engine: Engine,
        identity: &Identity,
        translator: Translator,
        events: TurnStream,
        queued: Vec<Chat>,
    ) -> Self {
        let (caller, queued, pulse) =
            (identity.caller.clone(), queued.into_iter(), Pulse::new(identity));
        Self { engine, caller, translator, events, queued, pulse }
    }

    pub fn respond(self) -> Response {
        let turn = self.events.turn_id();
        let pieces = stream::unfold(Some(self), async |relay| {
            let mut relay = relay?;
            let (piece, goes_on) = relay.next().await;
            Some((Ok::<_, Infallible>(UNREAD_EVENTS.count(piece)), goes_on.then_some(relay)))
        });
        let mut response = unbuffered(Body::from_stream(pieces), SSE.content_type, turn);
        response
            .headers_mut()
            .insert("x-vercel-ai-ui-message-stream", HeaderValue::from_static("v1"));
        response
    }

    /// The next bytes, and whether more follow.
    async fn next(&mut self) -> (Bytes, bool) {
        let error = |text: String| json!({"type": "error", "errorText": text});
        let last = tokio::select! {
            biased;
            beat = poll_fn(|context| self.pulse.poll(context, Instant::now())) => match beat {
                Beat::KeepAlive => return (SSE.keep_alive.into(), true),
                Beat::Expired(why) => Some(error(why.message)),
            },
            event = self.events.next() => match event {
                Some(event) => self.translator.event(event).map(error),
                None => match self.queued.next() {
                    None => Some(json!({"type": "finish"})),
                    Some(chat) => {
                        let opened = open(&self.engine, &self.caller, &mut self.translator, chat).await;
                        opened.map(|events| self.events = events).err().map(|why| error(why.message))
                    }
                },
            },
        };
        let goes_on = last.map(|last| self.translator.push(last)).is_none();
        let mut text = String::new();
        self.translator
            .take_chunks()
            .iter()
            .for_each(|chunk| _ = write!(text, "data: {chunk}\n\n"));
        if !goes_on {
            text.push_str("data: [DONE]\n\n");
        }
        if !text.is_empty() {
            self.pulse.note_sent(Instant::now());
        }
        (text.into(), goes_on)
    }
}
