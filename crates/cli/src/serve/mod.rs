//! `turnkeep serve`.

mod agent;
mod flags;

pub use flags::Flags;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::io::IsTerminal;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use turnkeep::{EmbeddedOptions, Engine};
use turnkeep_agents::Demo;
use turnkeep_server::{Auth, Listener, ObjectArtifacts, Server};

pub async fn run(flags: Flags) -> Result<()> {
    let filter =
        EnvFilter::try_from_env("TURNKEEP_LOG").unwrap_or_else(|_| "warn,turnkeep=info".into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    logs.with_ansi(std::io::stderr().is_terminal()).init();
    // Each stream is a socket, and the usual soft limit is 1,024.
    _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    let stop = stop_signal()?;

    // The store comes last, so that a mistake in any other flag leaves no folder behind.
    let (auth, config) = (Auth::local_only(), flags.turns.config());
    config.check()?;
    let listener = Listener::bind(flags.listen, &auth)
        .with_context(|| format!("cannot listen on {}", flags.listen))?;
    let model = agent::model_agent(&flags.agent).await?;
    let options =
        EmbeddedOptions { segment_bytes: flags.segment_bytes as usize, ..Default::default() };
    let store = flags.store.open(options).await?;
    let mut builder = match model {
        Some(model) => Engine::builder_shared(store, model),
        None => Engine::builder_shared(store, Demo::default()),
    };
    let under_data = flags
        .store
        .postgres
        .is_none()
        .then(|| flags.store.data.join("artifacts").display().to_string());
    if let Some(location) = flags.artifacts.or(under_data) {
        let opened = ObjectArtifacts::open(&location).await;
        builder = builder
            .artifacts(opened.with_context(|| format!("cannot keep artifacts in {location}"))?);
    }
    let engine = builder.config(config).start().await?;

    let url = format!("http://{}", listener.address()?);
    let agent = flags.agent.model.as_deref().unwrap_or("the demo agent");
    println!("Turnkeep is serving {agent} on {url}\n");
    println!(
        "  curl -N '{url}/v1beta/projects/p/locations/l/apps/a/assistantSessions/demo:streamChatAiAssistant?alt=sse' \
         -H 'Content-Type: application/json' -d '{{\"message\": \"Tell me a long story\"}}'\n"
    );
    listener.serve(Server::new(engine, auth).allow_origins(flags.allow_origin), stop).await;
    Ok(())
}

/// Ends at the first `SIGTERM` or `SIGINT`. A second `SIGINT` ends the process at once.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("shutting down: running steps may finish, and then their turns are parked");
        tokio::spawn(async move {
            interrupt.recv().await;
            std::process::exit(130);
        });
    })
}
