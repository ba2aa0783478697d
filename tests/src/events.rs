//! Reading a stream, strictly.

use crate::{PATIENCE, Wire};
use turnkeep::proto::from_json;
use turnkeep::{Event, View};

pub struct Events {
    /// From the response's header.
    pub turn_id: Option<String>,
    /// All that has been read.
    pub seen: Vec<Event>,
    /// The stream ended as its framing says it should, and was not cut.
    pub ended_cleanly: bool,
    source: Source,
}

enum Source {
    Rest { response: reqwest::Response, wire: Wire, unread: Vec<u8>, searched: usize },
    Grpc(Box<tonic::Streaming<Event>>),
}

impl Events {
    pub(crate) fn rest(response: reqwest::Response, wire: Wire) -> Self {
        let turn_id =
            response.headers().get("turnkeep-turn-id").map(|id| id.to_str().unwrap().to_owned());
        Self::new(turn_id, Source::Rest { response, wire, unread: Vec::new(), searched: 0 })
    }

    pub(crate) fn grpc(response: tonic::Response<tonic::Streaming<Event>>) -> Self {
        let turn_id =
            response.metadata().get("turnkeep-turn-id").map(|id| id.to_str().unwrap().to_owned());
        Self::new(turn_id, Source::Grpc(Box::new(response.into_inner())))
    }

    fn new(turn_id: Option<String>, source: Source) -> Self {
        Self { turn_id, seen: Vec::new(), ended_cleanly: false, source }
    }

    /// The next event, or `None` when the stream has ended or was cut.
    pub async fn next(&mut self) -> Option<Event> {
        let event =
            tokio::time::timeout(PATIENCE, self.read()).await.expect("the stream is silent")?;
        self.seen.push(event.clone());
        Some(event)
    }

    async fn read(&mut self) -> Option<Event> {
        let (response, wire, unread, searched) = match &mut self.source {
            Source::Rest { response, wire, unread, searched } => {
                (response, *wire, unread, searched)
            }
            Source::Grpc(stream) => {
                let message = stream.message().await.ok()?;
                self.ended_cleanly = message.is_none();
                return message;
            }
        };
        loop {
            let Some(end) = unread[*searched..].iter().position(|byte| *byte == b'\n') else {
                *searched = unread.len();
                let chunk = response.chunk().await.ok()?;
                self.ended_cleanly |= chunk.is_none() && wire == Wire::Sse && unread.is_empty();
                unread.extend(chunk?);
                continue;
            };
            let line = Vec::from_iter(unread.drain(..=std::mem::take(searched) + end));
            let prefix = match (wire, self.seen.is_empty()) {
                (Wire::Sse, _) => "data: ",
                (_, true) => "[",
                (_, false) => ",",
            };
            match line.as_slice() {
                b"\n" | b": keep-alive\n" => {}
                b"]\n" => self.ended_cleanly = true,
                line => {
                    return Some(from_json(line.strip_prefix(prefix.as_bytes()).unwrap()).unwrap());
                }
            }
        }
    }

    pub fn so_far(&self) -> View {
        self.seen.iter().cloned().collect()
    }

    /// Reads until the answer has this text in it.
    pub async fn until_text(&mut self, text: &str) {
        let mut view = self.so_far();
        while !view.text().contains(text) {
            view.apply(
                self.next()
                    .await
                    .unwrap_or_else(|| panic!("the stream ended before {text:?}: {view:?}")),
            );
        }
    }

    /// Reads until the stream ends or is cut.
    pub async fn drain(&mut self) {
        while self.next().await.is_some() {}
    }

    /// All the events of a stream that ends cleanly.
    pub async fn all(mut self) -> Vec<Event> {
        self.drain().await;
        assert!(self.ended_cleanly, "the stream was cut after {:?}", self.seen.last());
        self.seen
    }

    pub async fn view(self) -> View {
        self.all().await.into_iter().collect()
    }
}
