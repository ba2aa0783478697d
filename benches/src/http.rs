//! A bare HTTP/1.1 client. The readers share two cores with the servers, so every system is read
//! through this same thin code.

use anyhow::{Context, Result, ensure};
use memchr::{memchr, memmem};
use std::io::Write;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// A socket, and what has been read from it and not used yet.
pub struct Socket {
    stream: TcpStream,
    buffer: Vec<u8>,
    used: usize,
    pub bytes_read: usize,
}

impl Socket {
    pub async fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        // No port stays taken after a close, as many thousands are opened.
        socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO))?;
        Ok(Self { stream, buffer: Vec::with_capacity(2048), used: 0, bytes_read: 0 })
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(bytes).await?)
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.used..]
    }

    pub fn take(&mut self, length: usize) -> &[u8] {
        self.used += length;
        &self.buffer[self.used - length..self.used]
    }

    pub async fn fill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        self.buffer.reserve(1024);
        let read = self.stream.read_buf(&mut self.buffer).await?;
        self.bytes_read += read;
        ensure!(read > 0, "the server closed the connection");
        Ok(())
    }

    pub async fn exactly(&mut self, length: usize) -> Result<&[u8]> {
        self.buffer.reserve(length.saturating_sub(self.unread().len()));
        while self.unread().len() < length {
            self.fill().await?;
        }
        Ok(self.take(length))
    }

    /// The text up to the next `end`, without it.
    pub async fn until(&mut self, end: &[u8]) -> Result<&str> {
        loop {
            if let Some(at) = memmem::find(self.unread(), end) {
                return Ok(std::str::from_utf8(&self.take(at + end.len())[..at])?);
            }
            self.fill().await?;
        }
    }
}

pub struct Http {
    pub socket: Socket,
    /// The length of the response's body, unless it is chunked.
    length: Option<usize>,
    pub content_type: &'static str,
    /// Whether the response has a `Retry-After`.
    pub says_when_to_retry: bool,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// If it is set, requests accept zstd, and a stream must come in it.
    pub zstd: Option<zstd::stream::write::Decoder<'static, Vec<u8>>>,
}

impl Http {
    pub async fn connect(port: u16) -> Result<Self> {
        Ok(Self {
            socket: Socket::connect(port).await?,
            length: None,
            content_type: "application/json",
            says_when_to_retry: false,
            line: Vec::new(),
            zstd: None,
        })
    }

    /// Sends a request, and reads the status of its response.
    pub async fn try_request(&mut self, method: &str, path: &str, body: &[u8]) -> Result<u16> {
        let (length, accepts) = (body.len(), if self.zstd.is_some() { "zstd" } else { "identity" });
        let head = format!(
            "{method} {path} HTTP/1.1\r\nhost: localhost\r\naccept-encoding: {accepts}\r\n\
             content-type: {}\r\ncontent-length: {length}\r\n\r\n",
            self.content_type
        );
        self.socket.send(&[head.as_bytes(), body].concat()).await?;
        let head = self.socket.until(b"\r\n\r\n").await?.to_ascii_lowercase();
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        self.length = (!head.contains("transfer-encoding: chunked")).then_some(length.unwrap_or(0));
        self.says_when_to_retry = head.contains("\nretry-after: ");
        Ok(head.get(9..12).context("no status")?.parse()?)
    }

    pub async fn request(&mut self, method: &str, path: &str, body: &[u8]) -> Result<()> {
        let status = self.try_request(method, path, body).await?;
        ensure!(
            status < 300,
            "{method} {path}: {status} {}",
            String::from_utf8_lossy(&self.body().await?)
        );
        Ok(())
    }

    pub async fn call(&mut self, method: &str, path: &str, body: &[u8]) -> Result<Vec<u8>> {
        self.request(method, path, body).await?;
        self.body().await
    }

    pub async fn body(&mut self) -> Result<Vec<u8>> {
        if let Some(length) = self.length {
            return Ok(self.socket.exactly(length).await?.to_vec());
        }
        let mut body = Vec::new();
        while let Some(chunk) = Self::chunk(&mut self.socket).await? {
            body.extend_from_slice(chunk);
        }
        Ok(body)
    }

    async fn chunk(socket: &mut Socket) -> Result<Option<&[u8]>> {
        let length = usize::from_str_radix(socket.until(b"\r\n").await?, 16)?;
        Ok(Some(&socket.exactly(length + 2).await?[..length]).filter(|_| length > 0))
    }

    /// Hands over each `data:` line in the next chunk of an SSE stream. `false` at its end.
    pub async fn events(&mut self, mut each: impl FnMut(&str) -> Result<()>) -> Result<bool> {
        let Some(mut rest) = Self::chunk(&mut self.socket).await? else { return Ok(false) };
        if let Some(decoder) = &mut self.zstd {
            decoder.get_mut().clear();
            decoder.get_mut().reserve(2 * rest.len());
            decoder.write_all(rest)?;
            decoder.flush()?;
            rest = decoder.get_ref();
        }
        while let Some(end) = memchr(b'\n', rest) {
            let mut line = &rest[..end];
            if !self.line.is_empty() {
                self.line.extend_from_slice(line);
                line = &self.line;
            }
            if let Some(data) = line.strip_prefix(b"data:") {
                each(std::str::from_utf8(data)?)?;
            }
            self.line.clear();
            rest = &rest[end + 1..];
        }
        self.line.extend_from_slice(rest);
        Ok(true)
    }
}
