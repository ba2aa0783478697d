//! Durable Streams: a JSON stream for each turn, a bare string for each token. That is its most
//! compact shape that keeps tokens apart.

use super::Orders;
use crate::child::{Child, free_port, scratch, tool};
use crate::http::Http;
use crate::prose::{Checker, PROSE};
use anyhow::Result;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use std::borrow::Cow;
use std::ops::Range;
use tempfile::TempDir;
use tokio::process::Command;

pub const NAME: &str = "Durable Streams";

pub struct DurableStreams {
    pub child: Child,
    pub data: TempDir,
}

impl DurableStreams {
    /// Starts a server with an empty stream for each turn.
    pub async fn start(turns: usize) -> Result<Self> {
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
            for turn in (lane..turns).step_by(32) {
                http.call("PUT", &format!("/{turn}"), b"").await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..32).map(create)).await?;
        Ok(Self { child, data })
    }
}

pub async fn append(http: &mut Http, turn: usize, tokens: Range<usize>) -> Result<()> {
    let mut body = Vec::with_capacity(tokens.len() * 10);
    serde::Serializer::collect_seq(
        &mut serde_json::Serializer::new(&mut body),
        PROSE.of(turn, tokens),
    )?;
    http.call("POST", &format!("/{turn}"), &body).await.map(drop)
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

/// Reads the next chunk of a subscription. Its control events are objects, and are passed over.
pub async fn read(http: &mut Http, checker: &mut Checker) -> Result<bool> {
    http.events(|data| if data.starts_with('[') { check(data, checker) } else { Ok(()) }).await
}

/// Makes a `text/plain` stream that holds a turn's first tokens.
pub async fn put_text(http: &mut Http, turn: usize, tokens: usize) -> Result<()> {
    http.content_type = "text/plain";
    let text = PROSE.tokens(PROSE.first_of(turn), tokens);
    http.call("PUT", &format!("/{turn}"), text.as_bytes()).await.map(drop)
}

pub async fn read_text(http: &mut Http, checker: &mut Checker) -> Result<bool> {
    http.events(
        |data| if data.starts_with('{') { Ok(()) } else { checker.receive(data.as_bytes()) },
    )
    .await
}

/// Checks an array of tokens, with no allocation.
pub fn check(array: &str, checker: &mut Checker) -> Result<()> {
    #[derive(Deserialize)]
    struct Token<'a>(#[serde(borrow)] Cow<'a, str>);
    struct Tokens<'a>(&'a mut Checker);

    impl<'de> Visitor<'de> for Tokens<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("tokens")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut tokens: A) -> Result<(), A::Error> {
            while let Some(Token(token)) = tokens.next_element()? {
                self.0.receive(token.as_bytes()).map_err(A::Error::custom)?;
            }
            Ok(())
        }
    }
    Ok(serde_json::Deserializer::from_str(array).deserialize_seq(Tokens(checker))?)
}

/// A connection for each turn, as the server answers each connection's appends one sync at a time.
pub async fn produce(Orders { port, schedule, batch, .. }: Orders) -> Result<()> {
    let mut turns = Vec::new();
    for turn in 0..schedule.turns {
        let (mut http, mut sent) = (Http::connect(port).await?, 0);
        http.call("GET", "/health", b"").await?;
        turns.push(tokio::spawn(async move {
            while let Some(due) = schedule.next(turn, sent, batch).await {
                sent = due.end;
                append(&mut http, turn, due).await?;
            }
            anyhow::Ok(())
        }));
    }
    super::say_ready();
    try_join_all(turns).await?.into_iter().collect()
}
