//! Durable Streams: a JSON stream for each turn, a bare string for each token. That is its most
//! compact shape that keeps tokens apart.

use super::Orders;
use super::array::{self, check};
use crate::child::{Child, free_port, scratch, tool};
use crate::http::Http;
use crate::prose::{Checker, PROSE};
use anyhow::Result;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use tempfile::TempDir;
use tokio::process::Command;

pub const NAME: &str = "Durable Streams";
/// It loses the tokens' bounds, so no goal is held against it.
pub const AS_TEXT: &str = "Durable Streams, plain text";

/// What a stream holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Tokens,
    Text,
}

impl Content {
    fn media_type(self) -> &'static str {
        match self {
            Self::Tokens => "application/json",
            Self::Text => "text/plain",
        }
    }

    pub async fn append(self, http: &mut Http, turn: usize, tokens: Range<usize>) -> Result<()> {
        let body = match self {
            Self::Tokens => array::of(turn, tokens),
            Self::Text => PROSE.tokens(PROSE.first_of(turn) + tokens.start, tokens.len()).into(),
        };
        http.content_type = self.media_type();
        http.call("POST", &format!("/{turn}"), &body).await.map(drop)
    }

    /// Reads the next chunk of a subscription. Its control events are objects, and are passed over.
    pub async fn read(self, http: &mut Http, checker: &mut Checker) -> Result<bool> {
        http.events(|data| match self {
            _ if data.starts_with('{') => Ok(()),
            Self::Tokens => check(data, checker),
            Self::Text => checker.receive(data.as_bytes()),
        })
        .await
    }
}

pub struct DurableStreams {
    pub child: Child,
    pub data: TempDir,
}

impl DurableStreams {
    /// Starts a server with an empty stream for each turn.
    pub async fn start(turns: usize, content: Content) -> Result<Self> {
        let (data, port) = (scratch()?, free_port()?);
        let mut command = Command::new(tool("bin/durable-streams-server"));
        command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--wal-shards", "1"]);
        command.args([
            "--wal-checkpoint-wal-bytes",
            "1073741824",
            "--wal-checkpoint-interval-ms",
            "60000",
        ]);
        command.args(["--tail-cache-bytes", "65536", "--data-dir"]).arg(data.path());
        let child = Child::server(command.stderr(std::process::Stdio::null()), port).await?;
        let create = async |lane| {
            let mut http = Http::connect(port).await?;
            http.content_type = content.media_type();
            for turn in (lane..turns).step_by(32) {
                http.call("PUT", &format!("/{turn}"), b"").await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..32).map(create)).await?;
        Ok(Self { child, data })
    }
}

pub async fn subscribe(port: u16, turn: usize) -> Result<Http> {
    let mut http = Http::connect(port).await?;
    http.request("GET", &format!("/{turn}?offset=-1&live=sse"), b"").await?;
    Ok(http)
}

/// Reads all that a stream holds, in one response.
pub async fn get(port: u16, turn: usize, checker: &mut Checker) -> Result<Http> {
    let mut http = Http::connect(port).await?;
    check(str::from_utf8(&http.call("GET", &format!("/{turn}?offset=-1"), b"").await?)?, checker)?;
    Ok(http)
}

/// A connection for each turn, as the server answers each connection's appends one sync at a time.
pub async fn produce(Orders { port, schedule, batch, .. }: Orders, content: Content) -> Result<()> {
    let mut turns = Vec::new();
    for turn in 0..schedule.turns {
        let (mut http, mut sent) = (Http::connect(port).await?, 0);
        http.call("GET", "/health", b"").await?;
        turns.push(tokio::spawn(async move {
            while let Some(due) = schedule.next(turn, sent, batch).await {
                sent = due.end;
                content.append(&mut http, turn, due).await?;
            }
            anyhow::Ok(())
        }));
    }
    super::say_ready();
    try_join_all(turns).await?.into_iter().collect()
}
