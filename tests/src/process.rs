//! A real server process.

use crate::{Api, PATIENCE, Wire};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// A command for a program on `PATH`. It inherits none of the variables that would change what it
/// does, and so no credentials and no proxy.
pub fn tool(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::vars().filter(|(name, _)| ["PATH", "HOME"].contains(&name.as_str())));
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// A command for one of the workspace's binaries, which `cargo test --workspace` has built.
pub fn binary(name: &str) -> Command {
    let path: PathBuf = std::env::current_exe().unwrap().parent().unwrap().with_file_name(name);
    assert!(path.exists(), "{} is not built: run the tests with --workspace", path.display());
    tool(path)
}

/// What a command prints, which must succeed.
pub async fn output(command: &mut Command) -> String {
    let output = tokio::time::timeout(3 * PATIENCE, command.output()).await.unwrap().unwrap();
    let [printed, complaint] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(output.status.success(), "{command:?}\n{printed}\n{complaint}");
    printed
}

/// Has `openssl` make `NAME.crt` and `NAME.key`, for `localhost`.
pub fn certificate(mut openssl: Command, name: &str) -> Command {
    openssl.args(
        "req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=DNS:localhost".split(' '),
    );
    openssl.args([
        "-addext",
        "basicConstraints=critical,CA:FALSE",
        "-subj",
        &format!("/CN={name}"),
    ]);
    openssl.args(["-out", &format!("{name}.crt"), "-keyout", &format!("{name}.key")]);
    openssl
}

pub struct Process {
    pub api: Api,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    /// `turnkeep serve` with these flags, on a free port unless they name one.
    pub async fn serve(flags: &[&str]) -> Self {
        Self::start(
            binary("turnkeep").env("TURNKEEP_LISTEN", "127.0.0.1:0").arg("serve").args(flags),
        )
        .await
    }

    /// Starts a server whose first line of output ends with its URL.
    pub async fn start(command: &mut Command) -> Self {
        Self::try_start(command)
            .await
            .unwrap_or_else(|log| panic!("the server did not start: {log}"))
    }

    /// The error is its log.
    pub async fn try_start(command: &mut Command) -> Result<Self, String> {
        let log = NamedTempFile::new().unwrap();
        let mut child =
            command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let Some(line) = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap()
        else {
            return Err(std::fs::read_to_string(log.path()).unwrap());
        };
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        Ok(Self { api: Api::new(line.rsplit(' ').next().unwrap(), Wire::Sse), child, log })
    }

    /// The host and the port.
    pub fn address(&self) -> String {
        self.api.url.split_once("://").unwrap().1.to_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Sends a signal, and waits for the process to end.
    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        tokio::time::timeout(PATIENCE, self.child.wait()).await.unwrap().unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the end of the log of {}\n{}",
                self.api.url,
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}

impl std::ops::Deref for Process {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
