//! Redis Streams: a stream for each turn.

use super::{Orders, array};
use crate::child::{Child, free_port, scratch, tool};
use crate::http::Socket;
use crate::prose::{Checker, PROSE};
use crate::schedule::Rounds;
use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use memchr::memchr;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::ops::Range;
use tempfile::TempDir;
use tokio::process::Command;

pub const NAME: &str = "Redis Streams";
pub const WITH_PUB_SUB: &str = "Redis Streams and Pub/Sub";

/// How an entry holds its tokens.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// A field for each.
    Fields,
    /// One field, with a JSON array.
    Array,
}

/// How a live reader gets its tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Delivery {
    /// It asks for each entry with a blocking `XREAD`.
    Read,
    /// Each entry is also published. Redis sends that after the sync, as it does replies.
    Push,
}

pub struct Redis {
    pub child: Child,
    pub data: TempDir,
}

impl Redis {
    pub async fn start() -> Result<Self> {
        let (data, port) = (scratch()?, free_port()?);
        let mut command = Command::new(tool("conda/bin/redis-server"));
        command.args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--maxclients",
            "19000",
            "--save",
            "",
        ]);
        command.args(["--tcp-backlog", "4096"]);
        command.args([
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
            "--auto-aof-rewrite-percentage",
            "0",
        ]);
        Ok(Self { child: Child::server(command.arg("--dir").arg(data.path()), port).await?, data })
    }
}

/// A connection that pipelines.
pub struct Pipeline {
    socket: Socket,
    commands: Vec<u8>,
    unanswered: usize,
}

impl Pipeline {
    pub async fn connect(port: u16) -> Result<Self> {
        Ok(Self { socket: Socket::connect(port).await?, commands: Vec::new(), unanswered: 0 })
    }

    pub fn push(&mut self, words: &[impl AsRef<[u8]>]) {
        _ = write!(self.commands, "*{}\r\n", words.len());
        for word in words.iter().map(AsRef::as_ref) {
            _ = write!(self.commands, "${}\r\n", word.len());
            self.commands.extend_from_slice(word);
            self.commands.extend_from_slice(b"\r\n");
        }
        self.unanswered += 1;
    }

    /// Adds an entry. `id` is `*`, or a time in milliseconds and `-*`.
    pub fn append(&mut self, turn: usize, id: &str, tokens: Range<usize>, layout: Layout) {
        match layout {
            Layout::Fields => {
                self.append_fields(turn, id, PROSE.of(turn, tokens).map(|token| ["t", token]))
            }
            Layout::Array => self.append_array(turn, id, &array::of(turn, tokens)),
        }
    }

    pub fn append_fields<'a>(
        &mut self,
        turn: usize,
        id: &str,
        fields: impl Iterator<Item = [&'a str; 2]>,
    ) {
        let key = turn.to_string();
        let mut words = Vec::with_capacity(3 + 2 * fields.size_hint().0);
        words.extend(["XADD", &key, id]);
        fields.for_each(|field| words.extend(field));
        self.push(&words);
    }

    fn append_array(&mut self, turn: usize, id: &str, array: &[u8]) {
        self.push(&[b"XADD", turn.to_string().as_bytes(), id.as_bytes(), b"a", array]);
    }

    fn append_and_publish(&mut self, turn: usize, tokens: Range<usize>) {
        let array = array::of(turn, tokens);
        self.append_array(turn, "*", &array);
        self.push(&[b"PUBLISH", turn.to_string().as_bytes(), &array]);
    }

    pub async fn subscribe(&mut self, turn: usize) -> Result<()> {
        self.push(&["SUBSCRIBE", &turn.to_string()]);
        self.flush().await
    }

    /// Reads the next message of a subscription.
    pub async fn message(&mut self, checker: &mut Checker) -> Result<()> {
        self.reply(|text| match text {
            [b'[', ..] => array::check(str::from_utf8(text)?, checker),
            _ => Ok(()),
        })
        .await
    }

    pub async fn send(&mut self) -> Result<()> {
        self.socket.send(&self.commands).await?;
        self.commands.clear();
        Ok(())
    }

    /// Sends the commands, and waits for all their replies.
    pub async fn flush(&mut self) -> Result<()> {
        self.send().await?;
        while self.unanswered > 0 {
            self.reply(|_| Ok(())).await?;
        }
        Ok(())
    }

    /// Reads one reply, and hands over each string in it.
    pub async fn reply(&mut self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut values = 1;
        while values > 0 {
            match value(self.socket.unread())? {
                None => self.socket.fill().await?,
                Some(Value { length, children, text }) => {
                    let bytes = self.socket.take(length);
                    text.map_or(Ok(()), |start| each(&bytes[start..length - 2]))?;
                    values = values - 1 + children;
                }
            }
        }
        // A message is no answer.
        self.unanswered = self.unanswered.saturating_sub(1);
        Ok(())
    }

    /// Reads a reply of entries, each an id and then fields and tokens, after `skip` other strings.
    /// Leaves the last id in `last`.
    pub async fn entries(
        &mut self,
        skip: usize,
        checker: &mut Checker,
        last: &mut Vec<u8>,
    ) -> Result<()> {
        let (mut seen, mut is_token) = (0, false);
        self.reply(|text| {
            seen += 1;
            match text {
                _ if seen <= skip => {}
                _ if std::mem::take(&mut is_token) => checker.receive(text)?,
                b"t" => is_token = true,
                b"a" => {}
                [b'[', ..] => array::check(str::from_utf8(text)?, checker)?,
                id => id.clone_into(last),
            }
            Ok(())
        })
        .await
    }
}

struct Value {
    length: usize,
    children: usize,
    /// Where its text begins, if it is a string.
    text: Option<usize>,
}

fn value(bytes: &[u8]) -> Result<Option<Value>> {
    let Some(end) = memchr(b'\n', bytes) else { return Ok(None) };
    let number =
        || bytes[1..end - 1].iter().fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0'));
    let line = Value { length: end + 1, children: 0, text: None };
    let value = match bytes[..2] {
        [b'-', _] => bail!("Redis: {}", String::from_utf8_lossy(&bytes[..end])),
        [b'*', b'0'..=b'9'] => Value { children: number(), ..line },
        [b'$', b'0'..=b'9'] => Value { length: end + 3 + number(), text: Some(end + 1), ..line },
        _ => line,
    };
    Ok((value.length <= bytes.len()).then_some(value))
}

/// A few pipelines carry all the turns, each sending whatever has come due since its last reply.
pub async fn produce(
    Orders { port, schedule, batch, .. }: Orders,
    delivery: Delivery,
) -> Result<()> {
    const PIPELINES: usize = 2;
    // With shorter rounds Redis syncs more often, and carries no more turns.
    const PAUSE: f64 = 0.001;
    super::say_ready();
    let lanes = (0..PIPELINES.min(schedule.turns)).map(|lane| {
        tokio::spawn(async move {
            let mut pipeline = Pipeline::connect(port).await?;
            let mut rounds =
                Rounds::new(schedule, (lane..schedule.turns).step_by(PIPELINES), batch, PAUSE);
            while let Some(batches) = rounds.next().await {
                for (turn, tokens) in batches {
                    match delivery {
                        Delivery::Read => pipeline.append(turn, "*", tokens, Layout::Fields),
                        Delivery::Push => pipeline.append_and_publish(turn, tokens),
                    }
                }
                pipeline.flush().await?;
            }
            anyhow::Ok(())
        })
    });
    try_join_all(Vec::from_iter(lanes)).await?.into_iter().collect()
}
