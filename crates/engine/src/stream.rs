//! What a client reads.

use crate::admission::Permit;
use crate::node::Node;
use crate::{Event, Format, SessionName, TurnId, View};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use turnkeep_hub::Tail;

/// The events of one turn, each already durable.
///
/// It ends with `turnCompleted`, unless it ends early with `handoff` or with a `status` that has no
/// number. Then the turn goes on, and the client attaches again.
pub struct TurnStream {
    unread: VecDeque<Event>,
    source: Option<Source>,
}

struct Source {
    tail: Tail,
    /// Dropped after the tail, so that it sees the count without it.
    watching: Watching,
}

struct Watching {
    node: Arc<Node>,
    name: SessionName,
    turn: TurnId,
    /// The turn has ended, so nobody needs to hear that its client left.
    sealed: bool,
    _permit: Permit,
}

impl TurnStream {
    pub(crate) fn new(node: Arc<Node>, name: SessionName, tail: Tail, permit: Permit) -> Self {
        let turn = tail.feed().turn();
        let watching = Watching { node, name, turn, sealed: false, _permit: permit };
        Self { unread: VecDeque::new(), source: Some(Source { tail, watching }) }
    }

    /// A stream of one event that belongs to no turn.
    pub(crate) fn once(event: Event) -> Self {
        Self { unread: [event].into(), source: None }
    }

    /// The turn, unless there was none to attach to.
    pub fn turn_id(&self) -> Option<TurnId> {
        self.source.as_ref().map(|source| source.watching.turn)
    }

    /// Reads to the end of the stream, and folds it.
    pub async fn view(self) -> View {
        self.collect().await
    }

    /// For transports: the next events, encoded once for all the streams that share `format`.
    pub fn poll_encoded(
        &mut self,
        context: &mut Context<'_>,
        format: &Format,
    ) -> Poll<Option<Bytes>> {
        match (self.unread.pop_front(), &mut self.source) {
            (Some(event), _) => Poll::Ready(Some(format.encode_all(&[event]))),
            (None, Some(source)) => source.tail.poll_encoded(context, format),
            (None, None) => Poll::Ready(None),
        }
    }
}

impl Stream for TurnStream {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        if self.unread.is_empty()
            && let Some(source) = &mut self.source
        {
            self.unread = ready!(source.tail.poll_events(context)).unwrap_or_default().into();
        }
        Poll::Ready(self.unread.pop_front())
    }
}

impl std::fmt::Debug for TurnStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TurnStream").field("turn", &self.turn_id()).finish_non_exhaustive()
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.watching.sealed = self.tail.feed().inspect(|timeline| timeline.is_sealed());
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        if !self.sealed && self.node.tails_of(self.turn) == 0 {
            self.node.report_presence_soon(self.name.clone(), self.turn);
        }
    }
}
