//! Restate, with a service written against its Rust SDK.

use crate::child::{Child, free_port, scratch, tool};
use crate::http::Http;
use crate::rows::median;
use anyhow::{Result, ensure};
use restate_sdk::prelude::*;
use serde_json::json;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::process::Command;

pub const NAME: &str = "Restate";

struct Bench;

#[service]
impl Bench {
    /// Runs steps, and returns how long the median one took.
    #[handler]
    async fn steps(&self, context: Context<'_>, count: u32) -> HandlerResult<f64> {
        let mut seconds = Vec::with_capacity(count as usize);
        for index in 0..count {
            let began = Instant::now();
            context.run(|| async move { Ok(index) }).await?;
            seconds.push(began.elapsed().as_secs_f64());
        }
        Ok(median(&seconds))
    }
}

pub async fn serve() -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    // The SDK leaves Nagle's delay on. Accepted sockets inherit this.
    socket.set_nodelay(true)?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(1024)?;
    println!("{}", listener.local_addr()?.port());
    let server = HttpServer::new(Endpoint::builder().bind(Bench).build());
    server.serve_with_cancel(listener, std::future::pending::<()>()).await;
    Ok(())
}

pub struct Restate {
    /// Its port is the ingress.
    pub server: Child,
    pub service: Child,
    _data: TempDir,
}

impl Restate {
    pub async fn start() -> Result<Self> {
        let (data, [node, admin, ingress]) =
            (scratch()?, [free_port()?, free_port()?, free_port()?]);
        let section = |name, port| {
            format!(
                "[{name}]\nbind-address = '127.0.0.1:{port}'\nadvertised-address = 'http://127.0.0.1:{port}/'\n"
            )
        };
        let config = format!(
            "base-dir = 'data'\nnode-name = 'bench'\ndefault-num-partitions = 2\ndisable-telemetry = true\n\
             log-filter = 'off'\nlisten-mode = 'tcp'\nbind-ip = '127.0.0.1'\nbind-port = {node}\n\
             advertised-host = '127.0.0.1'\nadvertised-address = 'http://127.0.0.1:{node}/'\n{}{}",
            section("admin", admin),
            section("ingress", ingress),
        );
        std::fs::write(data.path().join("restate.toml"), config)?;
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let mut command = Command::new(tool(&format!(
            "node_modules/@restatedev/restate-server-linux-{arch}/bin/restate-server"
        )));
        command.current_dir(data.path()).args(["-c", "restate.toml", "--no-logo"]);
        let server = Child::server(&mut command, ingress).await?;
        let service = Child::role(&["restate-service"]).await?;

        let deployment = json!({"uri": format!("http://127.0.0.1:{}", service.port)}).to_string();
        let register = async || {
            Http::connect(admin).await?.call("POST", "/deployments", deployment.as_bytes()).await?;
            steps(&mut Http::connect(ingress).await?, 1).await
        };
        let began = Instant::now();
        while let Err(error) = register().await {
            ensure!(began.elapsed().as_secs() < 60, "Restate does not come up: {error}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(Self { server, service, _data: data })
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        Ok(self.server.cpu_seconds()? + self.service.cpu_seconds()?)
    }
}

pub async fn steps(http: &mut Http, count: usize) -> Result<f64> {
    Ok(serde_json::from_slice(
        &http.call("POST", "/Bench/steps", count.to_string().as_bytes()).await?,
    )?)
}
