//! The flags of `turnkeep serve`.

use crate::store::StoreFlags;
use clap::{Args, ValueEnum};
use humantime::parse_duration;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;
use turnkeep::Config;
use turnkeep_server::Origin;

#[derive(Args)]
pub struct Flags {
    /// The address to serve on
    #[arg(long, env = "TURNKEEP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7430", value_parser = address)]
    pub listen: SocketAddr,
    /// A TOML file whose keys are these flags; flags and variables win over it
    #[arg(long, env = "TURNKEEP_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub store: StoreFlags,
    /// How much the embedded store writes between checkpoints
    #[arg(long, env = "TURNKEEP_SEGMENT_BYTES", value_name = "N", default_value_t = 16 << 20,
          value_parser = clap::value_parser!(u32).range(4096..=1 << 30))]
    pub segment_bytes: u32,
    /// Where artifacts are published: a folder, s3://... or gs://... [default: under --data; with --postgres, only in the database]
    #[arg(long, env = "TURNKEEP_ARTIFACTS", value_name = "URL")]
    pub artifacts: Option<String>,
    #[command(flatten, next_help_heading = "Agent")]
    pub agent: AgentFlags,
    #[command(flatten, next_help_heading = "Turns")]
    pub turns: TurnFlags,
    #[command(flatten, next_help_heading = "Access")]
    pub access: AccessFlags,
    #[command(flatten, next_help_heading = "Telemetry")]
    pub telemetry: TelemetryFlags,
}

#[derive(Args)]
pub struct AccessFlags {
    /// A web origin that may call the API; can be repeated
    #[arg(long, env = "TURNKEEP_ALLOW_ORIGIN", value_name = "URL", value_delimiter = ',')]
    pub allow_origin: Vec<Origin>,
    /// A file that holds the secret of HS256 tokens
    #[arg(long, env = "TURNKEEP_JWT_SECRET_FILE", value_name = "FILE")]
    pub jwt_secret_file: Option<PathBuf>,
    /// Where an issuer publishes its keys; needs --jwt-issuer and --jwt-audience
    #[arg(long, env = "TURNKEEP_JWKS_URL", value_name = "URL")]
    pub jwks_url: Option<String>,
    /// The `iss` that tokens must have
    #[arg(long, env = "TURNKEEP_JWT_ISSUER", value_name = "NAME")]
    pub jwt_issuer: Option<String>,
    /// The `aud` that tokens must have
    #[arg(long, env = "TURNKEEP_JWT_AUDIENCE", value_name = "NAME")]
    pub jwt_audience: Option<String>,
    /// The certificate chain, as PEM
    #[arg(long, env = "TURNKEEP_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its key, as PEM
    #[arg(long, env = "TURNKEEP_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct TelemetryFlags {
    /// What to log, such as debug
    #[arg(long, env = "TURNKEEP_LOG", value_name = "FILTER", default_value = "warn,turnkeep=info")]
    pub log: String,
    /// How to write the log
    #[arg(long, env = "TURNKEEP_LOG_FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    /// An OpenTelemetry collector that takes OTLP over HTTP
    #[arg(long, env = "TURNKEEP_OTLP_URL", value_name = "URL")]
    pub otlp_url: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct AgentFlags {
    /// The model that answers; without one, the demo does
    #[arg(long, env = "TURNKEEP_MODEL", value_name = "NAME")]
    pub model: Option<String>,
    /// An OpenAI-compatible server, ending in /v1
    #[arg(long, env = "TURNKEEP_MODEL_URL", value_name = "URL", hide_env_values = true)]
    pub model_url: Option<String>,
    /// The system prompt
    #[arg(long, env = "TURNKEEP_SYSTEM", value_name = "TEXT")]
    pub system: Option<String>,
    /// A file that holds the system prompt
    #[arg(long, env = "TURNKEEP_SYSTEM_FILE", value_name = "FILE")]
    pub system_file: Option<PathBuf>,
    /// Tools, in an {"mcpServers": {...}} file
    #[arg(long, env = "TURNKEEP_MCP_CONFIG", value_name = "FILE")]
    pub mcp_config: Option<PathBuf>,
}

#[derive(Args)]
pub struct TurnFlags {
    /// How long a silent node keeps its turns; it renews three times in this span
    #[arg(long, env = "TURNKEEP_LEASE", value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    lease: Duration,
    /// How long a shutdown waits for running steps before it parks them anyway
    #[arg(long, env = "TURNKEEP_DRAIN", value_name = "TIME", default_value = "20s", value_parser = parse_duration)]
    drain: Duration,
    /// How long a parked or lapsed turn waits for an attach
    #[arg(long, env = "TURNKEEP_PICKUP_AFTER", value_name = "TIME", default_value = "2s", value_parser = parse_duration)]
    pickup_after: Duration,
    /// How long a turn goes on with no client
    #[arg(long, env = "TURNKEEP_ORPHAN_AFTER", value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    orphan_after: Duration,
    /// What becomes of a turn whose node crashed
    #[arg(long, env = "TURNKEEP_ON_CRASH", default_value = "resume", ignore_case = true)]
    on_crash: OnCrash,
    /// What a message does to a session that has a live turn
    #[arg(long, env = "TURNKEEP_WHEN_BUSY", default_value = "reject", ignore_case = true)]
    when_busy: WhenBusy,
    /// Delete sessions that have been idle for this long, such as 90d; off by default
    #[arg(long, env = "TURNKEEP_RETENTION", value_name = "TIME", value_parser = parse_duration)]
    retention: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnCrash {
    Resume,
    Abandon,
}

#[derive(Clone, Copy, ValueEnum)]
enum WhenBusy {
    Reject,
    Interrupt,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min());
    found.ok_or_else(|| "an address is a host and a port, like 127.0.0.1:7430".into())
}

impl TurnFlags {
    pub fn config(&self) -> Config {
        let Self { lease, drain, pickup_after, orphan_after, retention, .. } = *self;
        let on_crash = match self.on_crash {
            OnCrash::Resume => turnkeep::OnCrash::Resume,
            OnCrash::Abandon => turnkeep::OnCrash::Abandon,
        };
        let when_busy = match self.when_busy {
            WhenBusy::Reject => turnkeep::WhenBusy::Reject,
            WhenBusy::Interrupt => turnkeep::WhenBusy::Interrupt,
        };
        Config {
            lease,
            drain,
            pickup_after,
            orphan_after,
            on_crash,
            when_busy,
            retention,
            ..Config::default()
        }
    }
}
