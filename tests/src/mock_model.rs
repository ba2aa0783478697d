//! A model server that sends exactly the bytes that a test asks for.

use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone)]
pub enum Piece {
    Bytes(Vec<u8>),
    Wait(Duration),
}

/// One response.
#[derive(Clone, Default)]
pub struct Script(pub Vec<Piece>);

impl Script {
    /// The head of a stream, whose end is the end of the connection.
    pub fn stream() -> Self {
        Self::default()
            .raw("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
    }

    pub fn status(status: u16, headers: &str, body: &str) -> Self {
        Self::default()
            .raw(format!("HTTP/1.1 {status} X\r\n{headers}connection: close\r\n\r\n{body}"))
    }

    /// A whole answer in OpenAI's format.
    pub fn answer(text: &str) -> Self {
        Self::stream().text(text).finish()
    }

    /// A whole reply in OpenAI's format that calls these tools with these arguments.
    pub fn calls(calls: &[(&str, &str)]) -> Self {
        let call = |(index, (name, arguments))| json!({"index": index, "id": "same", "function": {"name": name, "arguments": arguments}});
        let calls = Value::from_iter(calls.iter().copied().enumerate().map(call));
        Self::stream().delta(json!({"tool_calls": calls})).finish()
    }

    pub fn raw(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.0.push(Piece::Bytes(bytes.into()));
        self
    }

    pub fn wait(mut self, span: Duration) -> Self {
        self.0.push(Piece::Wait(span));
        self
    }

    pub fn hang(self) -> Self {
        self.wait(Duration::from_secs(3600))
    }

    pub fn event(self, event: Value) -> Self {
        self.raw(format!("data: {event}\n\n"))
    }

    pub fn delta(self, delta: Value) -> Self {
        self.event(json!({"choices": [{"delta": delta}]}))
    }

    pub fn text(self, text: &str) -> Self {
        self.delta(json!({"content": text}))
    }

    pub fn finish(self) -> Self {
        self.event(json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}))
            .raw("data: [DONE]\n\n")
    }
}

#[derive(Clone)]
pub struct MockModel {
    /// It ends in `/v1`.
    pub url: String,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
    open: Arc<AtomicUsize>,
}

impl MockModel {
    /// Answers with the scripts in order, and then repeats the last.
    pub async fn playing(scripts: impl Into<Vec<Script>>) -> Self {
        let scripts = scripts.into();
        Self::start(move |number, _| scripts[number.min(scripts.len() - 1)].clone()).await
    }

    /// `respond` gets each request's number, from 0, and its body.
    pub async fn start(respond: impl Fn(usize, &Value) -> Script + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let model = Self { url, requests: Arc::default(), open: Arc::default() };
        let (shared, respond) = (model.clone(), Arc::new(respond));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (model, respond) = (shared.clone(), respond.clone());
                tokio::spawn(async move {
                    model.open.fetch_add(1, SeqCst);
                    _ = model.serve(socket, &*respond).await;
                    model.open.fetch_sub(1, SeqCst);
                });
            }
        });
        model
    }

    async fn serve(
        &self,
        socket: TcpStream,
        respond: &impl Fn(usize, &Value) -> Script,
    ) -> std::io::Result<()> {
        socket.set_nodelay(true)?;
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while socket.read_line(&mut head).await? > 2 {}
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        socket.read_exact(&mut body).await?;
        let body: Value = serde_json::from_slice(&body)?;
        let script = {
            let mut requests = self.requests.lock();
            requests.push((head, body.clone()));
            respond(requests.len() - 1, &body)
        };
        for piece in script.0 {
            match piece {
                Piece::Bytes(bytes) => socket.write_all(&bytes).await?,
                Piece::Wait(span) => {
                    _ = tokio::time::timeout(span, socket.read_u8()).await.ok().transpose()?
                }
            }
        }
        Ok(())
    }

    /// The flags of a server that keeps its data in `data` and answers with this model.
    pub fn flags<'a>(&'a self, data: &'a TempDir, more: &[&'a str]) -> Vec<&'a str> {
        let data = data.path().to_str().unwrap();
        [&["--data", data, "--model", "m", "--model-url", &self.url], more].concat()
    }

    /// The body of each request so far.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().iter().map(|(_, body)| body.clone()).collect()
    }

    /// The request line and the headers of the first request.
    pub fn first_head(&self) -> String {
        self.requests.lock()[0].0.clone()
    }

    pub fn open_connections(&self) -> usize {
        self.open.load(SeqCst)
    }
}
