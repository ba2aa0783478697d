//! An OpenAI-compatible server that streams the turn which its last message describes.

use super::Plan;
use crate::prose::PROSE;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

pub async fn serve_model() -> Result<()> {
    std::sync::LazyLock::force(&PROSE);
    let socket = TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(8192)?;
    println!("{}", listener.local_addr()?.port());
    loop {
        tokio::spawn(answer(listener.accept().await?.0));
    }
}

async fn answer(socket: TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    let (mut socket, mut head) = (BufReader::with_capacity(1024, socket), String::new());
    while socket.read_line(&mut head).await? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.context("no length")?];
    socket.read_exact(&mut body).await?;
    let body: Value = serde_json::from_slice(&body)?;
    let message = body["messages"].as_array().and_then(|all| all.last()?["content"].as_str());
    let Plan::Paced { turn, schedule } = serde_json::from_str(message.context("no message")?)?
    else {
        bail!("not a schedule")
    };
    socket
        .write_all(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n",
        )
        .await?;
    let (first, mut sent) = (PROSE.first_of(turn), 0);
    while let Some(due) = schedule.next(turn, sent, 1).await {
        sent = due.end;
        let event = |n| {
            format!(
                "data: {{\"choices\":[{{\"delta\":{{\"content\":{}}}}}]}}\n\n",
                json!(PROSE.token(first + n))
            )
        };
        socket.write_all(String::from_iter(due.map(event)).as_bytes()).await?;
    }
    schedule.outlast().await;
    Ok(socket.write_all(b"data: [DONE]\n\n").await?)
}
