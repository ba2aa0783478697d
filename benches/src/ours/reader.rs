//! Reading a turn over SSE.

use super::{Plan, session};
use crate::http::Http;
use crate::prose::Checker;
use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use std::borrow::Cow;
use std::fmt::Display;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    #[serde(borrow, default)]
    text_chunk: Cow<'a, str>,
    #[serde(borrow)]
    resume_snapshot: Option<Snapshot<'a>>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Snapshot<'a> {
    #[serde(borrow)]
    events: Vec<Event<'a>>,
}

#[derive(Deserialize)]
struct Status {
    #[serde(default)]
    code: i32,
    message: String,
}

pub struct Stream {
    pub http: Http,
    /// The latest progress message.
    pub progress: String,
}

impl Event<'_> {
    fn deliver(self, checker: &mut Checker, progress: &mut String) -> Result<()> {
        if let Some(status) = self.status {
            ensure!(status.code == 0, "the turn failed: {}", status.message);
            *progress = status.message;
        }
        for event in self.resume_snapshot.into_iter().flat_map(|snapshot| snapshot.events) {
            event.deliver(checker, progress)?;
        }
        checker.receive(self.text_chunk.as_bytes())
    }
}

impl Stream {
    pub async fn connect(port: u16) -> Result<Self> {
        Ok(Self { http: Http::connect(port).await?, progress: String::new() })
    }

    pub fn path(id: impl Display) -> String {
        format!("/v1beta/{}:streamChatAiAssistant?alt=sse", session(id))
    }

    pub async fn open(&mut self, id: impl Display, plan: &Plan) -> Result<()> {
        let body = json!({"message": plan.text()}).to_string();
        self.http.request("POST", &Self::path(id), body.as_bytes()).await
    }

    pub async fn attach(&mut self, id: impl Display) -> Result<()> {
        self.http.request("POST", &Self::path(id), br#"{"attachOnly":true}"#).await
    }

    /// Reads the next chunk. `false` at the end of the stream.
    pub async fn read(&mut self, checker: &mut Checker) -> Result<bool> {
        let deliver =
            |data: &str| serde_json::from_str::<Event>(data)?.deliver(checker, &mut self.progress);
        self.http.events(deliver).await
    }

    /// Opens a turn and reads it to its end. All the tokens that it plans must come.
    pub async fn whole_turn(&mut self, id: impl Display, plan: &Plan) -> Result<()> {
        self.open(id, plan).await?;
        let (turn, count) =
            if let Plan::Tokens { turn, count, .. } = *plan { (turn, count) } else { (0, 0) };
        let mut checker = Checker::new(turn);
        while self.read(&mut checker).await? {}
        ensure!(checker.tokens() == count, "a turn is not whole");
        Ok(())
    }
}
