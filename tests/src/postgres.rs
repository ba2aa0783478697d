//! Throwaway PostgreSQL servers and poolers, from the programs on `PATH`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const PASSWORD: &str = "hunter2-secret";

/// A port that was free a moment ago. It lies below the range that the system hands out, so no
/// client takes it while its server restarts.
pub fn spare_port() -> u16 {
    let free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000)).find(free).unwrap()
}

/// These programs refuse to run as root.
fn unprivileged(program: &str, folder: &Path) -> Command {
    use std::os::unix::process::CommandExt;
    let mut command = Command::new(program);
    if Uid::effective().is_root() {
        let nobody = User::from_name("nobody").unwrap().unwrap();
        std::os::unix::fs::chown(folder, Some(nobody.uid.as_raw()), None).unwrap();
        command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    command.current_dir(folder).env("PGPASSWORD", PASSWORD).env("LC_ALL", "C").stdin(Stdio::null());
    command
}

async fn run(command: Command) -> Result<String, String> {
    let mut command = tokio::process::Command::from(command);
    let output = command.output().await.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// A server on loopback that wants a password.
pub struct Postgres {
    pub port: u16,
    pub folder: TempDir,
    process: Option<Child>,
}

impl Postgres {
    fn new() -> Self {
        Self { port: spare_port(), folder: TempDir::new().unwrap(), process: None }
    }

    pub fn command(&self, program: &str) -> Command {
        unprivileged(program, self.folder.path())
    }

    pub async fn start(settings: &[&str]) -> Self {
        let mut server = Self::new();
        std::fs::write(server.folder.path().join("password"), PASSWORD).unwrap();
        let mut initdb = server.command("initdb");
        initdb.args([
            "-D",
            "data",
            "-U",
            "turnkeep",
            "-E",
            "UTF8",
            "--no-sync",
            "--auth=scram-sha-256",
            "--pwfile=password",
        ]);
        run(initdb).await.unwrap();
        server.boot(settings).await;
        server
    }

    /// A standby of this server, which calls itself `standby`.
    pub async fn standby(&self) -> Self {
        let mut standby = Self::new();
        let mut backup = standby.command("pg_basebackup");
        backup.args([
            "-D",
            "data",
            "-R",
            "-c",
            "fast",
            "--no-sync",
            "-d",
            &format!("{}?application_name=standby", self.url()),
        ]);
        run(backup).await.unwrap();
        standby.boot(&[]).await;
        standby
    }

    /// PgBouncer in transaction mode, in front of this server.
    pub async fn pooler(&self) -> Self {
        let mut pooler = Self::new();
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 10\nserver_login_retry = 1\n",
            self.port, pooler.port
        );
        std::fs::write(pooler.folder.path().join("pgbouncer.ini"), config).unwrap();
        std::fs::write(
            pooler.folder.path().join("users"),
            format!("\"turnkeep\" \"{PASSWORD}\"\n"),
        )
        .unwrap();
        let mut command = pooler.command("pgbouncer");
        pooler.launch(command.arg("pgbouncer.ini")).await;
        pooler
    }

    /// Starts the server on its data, with these `name=value` settings.
    pub async fn boot(&mut self, settings: &[&str]) {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        self.launch(command.args(settings.iter().flat_map(|setting| ["-c", setting]))).await;
    }

    async fn launch(&mut self, command: &mut Command) {
        let log = self.folder.path().join("log");
        let file = std::fs::File::options().append(true).create(true).open(&log).unwrap();
        self.process = Some(command.stdout(Stdio::null()).stderr(file).spawn().unwrap());
        let began = Instant::now();
        while let Err(error) = self.try_sql("SELECT").await {
            assert!(
                began.elapsed().as_secs() < 60,
                "{error}\n{}",
                std::fs::read_to_string(&log).unwrap()
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// `SIGINT` is a fast shutdown, and `SIGQUIT` a crash.
    pub fn stop(&mut self, signal: Signal) {
        if let Some(mut process) = self.process.take() {
            kill(Pid::from_raw(process.id() as i32), signal).unwrap();
            process.wait().unwrap();
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://turnkeep:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    async fn try_sql(&self, sql: &str) -> Result<String, String> {
        let mut psql = self.command("psql");
        psql.args(["-XAtq", "-d", &self.url(), "-c", sql]);
        run(psql).await
    }

    pub async fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).await.unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // PgBouncer keeps a SIGQUIT that a background shell has told it to ignore.
        let is_pooler = self.folder.path().join("pgbouncer.ini").exists();
        self.stop(if is_pooler { Signal::SIGKILL } else { Signal::SIGQUIT });
    }
}
