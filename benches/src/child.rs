//! Other processes: starting them, and measuring what they use.

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

/// Something that `benches/run` has installed.
pub fn tool(path: &str) -> PathBuf {
    Path::new(&std::env::var("BENCH_TOOLS").unwrap_or_default()).join(path)
}

/// A new folder. All systems write to the disk that holds the temporary folder.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::with_prefix("turnkeep-bench-")?)
}

pub fn free_port() -> Result<u16> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// A process that is killed when this is dropped.
pub struct Child {
    process: tokio::process::Child,
    pub port: u16,
}

impl Child {
    /// Starts a server, and waits until it listens on `port`.
    pub async fn server(command: &mut Command, port: u16) -> Result<Self> {
        let process = command.stdout(Stdio::null()).kill_on_drop(true).spawn();
        let process = process.with_context(|| format!("cannot start {command:?}"))?;
        let began = Instant::now();
        while tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_err() {
            ensure!(began.elapsed().as_secs() < 60, "{command:?} does not listen");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(Self { process, port })
    }

    /// Starts this binary in another role, and waits for its first line, which is its port.
    pub async fn role(arguments: &[&str]) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process =
            command.args(arguments).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let output = process.stdout.take().context("no output")?;
        let line = BufReader::new(output).lines().next_line().await?;
        Ok(Self {
            process,
            port: line.with_context(|| format!("{arguments:?} did not start"))?.parse()?,
        })
    }

    pub fn id(&self) -> String {
        self.process.id().unwrap_or_default().to_string()
    }

    pub async fn stop(&mut self, signal: Signal) -> Result<()> {
        kill(Pid::from_raw(self.id().parse()?), signal)?;
        self.process.wait().await?;
        Ok(())
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(&self.id())
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        Ok(kibibytes.context("no VmRSS")?.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    }
}

/// The user and system time of a process: an id, or `self`.
pub fn cpu_seconds(process: &str) -> Result<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    ensure!(fields.clone().next() != Some("Z"), "process {process} has died");
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// The space that the files under `path` take.
pub fn disk_bytes(path: &Path) -> Result<f64> {
    // A running server may remove a file at any moment.
    let Ok(metadata) = path.metadata() else { return Ok(0.0) };
    match metadata.is_dir() {
        true => path.read_dir()?.map(|entry| disk_bytes(&entry?.path())).sum(),
        false => Ok(metadata.blocks() as f64 * 512.0),
    }
}
