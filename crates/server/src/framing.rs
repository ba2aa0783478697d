//! A turn's stream as a response body.

use crate::budget::UNREAD_EVENTS;
use crate::pulse::{Beat, Pulse};
use crate::request::{Call, TURN_ID};
use crate::{Identity, compress};
use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::iter;
use futures_util::{FutureExt, Stream, StreamExt};
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::time::Instant;
use turnkeep::{Error, Event, Format, Payload, TurnStream};

/// How events are laid out in a body.
pub struct Framing {
    pub format: Format,
    pub content_type: &'static str,
    /// Takes the place of the first byte, where events begin with a separator.
    pub opening: Option<u8>,
    pub keep_alive: &'static [u8],
    pub closing: &'static [u8],
}

pub const SSE: Framing = Framing {
    format: Format {
        name: "sse",
        encode: |event, out| json_between(b"data: ", event, b"\n\n", out),
    },
    content_type: "text/event-stream",
    opening: None,
    keep_alive: b": keep-alive\n\n",
    closing: b"",
};

pub const JSON_ARRAY: Framing = Framing {
    format: Format { name: "array", encode: |event, out| json_between(b",", event, b"\n", out) },
    content_type: "application/json",
    opening: Some(b'['),
    keep_alive: b"\n",
    closing: b"]\n",
};

fn json_between(before: &[u8], event: &Event, after: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(before);
    // The engine has refused every event that does not serialize.
    if let Err(error) = sonic_rs::to_writer(&mut *out, event) {
        tracing::error!(%error, "an event does not serialize");
    }
    out.extend_from_slice(after);
}

/// The bytes of a stream.
pub struct Frames {
    events: Option<TurnStream>,
    framing: &'static Framing,
    opening: Option<u8>,
    closing: &'static [u8],
    pulse: Pulse,
}

impl Frames {
    pub fn new(events: TurnStream, framing: &'static Framing, identity: &Identity) -> Self {
        let Framing { opening, closing, .. } = *framing;
        Self { events: Some(events), framing, opening, closing, pulse: Pulse::new(identity) }
    }

    /// What is ready at once, as a snapshot is. Its size can still decide the response.
    pub fn first(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(Some(Ok(first))) = self.next().now_or_never() else { return Ok(None) };
        UNREAD_EVENTS.admit(first.len()).map(|()| Some(first))
    }
}

impl Stream for Frames {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        let Some(events) = &mut this.events else {
            let closing = std::mem::take(&mut this.closing);
            return Poll::Ready((!closing.is_empty()).then(|| Ok(Bytes::from_static(closing))));
        };
        let now = Instant::now();
        let mut bytes = match this.pulse.poll(context, now) {
            Poll::Ready(Beat::KeepAlive) if this.framing.keep_alive.is_empty() => {
                return self.poll_next(context);
            }
            Poll::Ready(Beat::KeepAlive) => {
                return Poll::Ready(Some(Ok(this.framing.keep_alive.into())));
            }
            Poll::Ready(Beat::Expired(status)) => {
                this.events = None;
                this.framing.format.encode_all(&[Payload::Status(status).into()])
            }
            Poll::Pending => match ready!(events.poll_encoded(context, &this.framing.format)) {
                Some(bytes) => bytes,
                None => {
                    this.events = None;
                    return self.poll_next(context);
                }
            },
        };
        if let Some(opening) = this.opening.take() {
            bytes = [&[opening], &bytes[1..]].concat().into();
        }
        this.pulse.note_sent(now);
        Poll::Ready(Some(Ok(UNREAD_EVENTS.count(bytes))))
    }
}

pub fn respond(
    events: TurnStream,
    framing: &'static Framing,
    call: &Call,
) -> Result<Response, Error> {
    let turn = events.turn_id();
    let mut frames = Frames::new(events, framing, &call.identity);
    let first = frames.first()?;
    let is_large = |first: &&Bytes| first.len() >= compress::WORTHWHILE_BYTES;
    let large = first.as_ref().filter(is_large).filter(|_| compress::is_accepted(&call.headers));
    let Some(Ok(compressed)) = large.map(|first| compress::begin(first.clone())) else {
        return Ok(unbuffered(
            Body::from_stream(iter(first.map(Ok)).chain(frames)),
            framing.content_type,
            turn,
        ));
    };
    let rest = frames.map(|Ok(piece)| Ok(UNREAD_EVENTS.count(compress::raw_blocks(&piece))));
    let body = iter(compressed).chain(rest).chain(iter([Ok(compress::END.into())]));
    let mut response = unbuffered(Body::from_stream(body), framing.content_type, turn);
    response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("zstd"));
    Ok(response)
}

/// A response with the headers that stop proxies from holding a stream back.
pub fn unbuffered(
    body: Body,
    content_type: &'static str,
    turn: Option<turnkeep::TurnId>,
) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(
        header::CACHE_CONTROL,
        HeaderValue::from_static("no-cache, no-store, no-transform"),
    );
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    if let Some(turn) = turn.and_then(|turn| HeaderValue::try_from(turn.to_string()).ok()) {
        headers.insert(TURN_ID, turn);
    }
    response
}
