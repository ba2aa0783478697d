//! `turnkeep serve`.

mod access;
mod agent;
mod flags;
mod telemetry;

pub use flags::Flags;

use anyhow::{Context, Result};
use std::io::Write;
use turnkeep::{EmbeddedOptions, Engine};
use turnkeep_agents::Demo;
use turnkeep_server::{Listener, ObjectArtifacts, Server};

pub async fn run(flags: Flags) -> Result<()> {
    let (traces, metrics) = (telemetry::start(&flags.telemetry)?, telemetry::record_metrics()?);
    let stop = stop_signal()?;

    // The store comes last, so that a mistake in any other flag leaves no folder behind.
    let config = flags.turns.config();
    config.check()?;
    let (auth, tls) = (access::auth(&flags.access).await?, access::tls(&flags.access)?);
    let scheme = if tls.is_some() { "https" } else { "http" };
    let listener = Listener::bind(flags.listen, &auth)
        .with_context(|| format!("cannot listen on {} (see --listen)", flags.listen))?;
    let model = agent::model_agent(&flags.agent).await?;
    let mut artifacts = open_artifacts(flags.artifacts).await?;
    let options =
        EmbeddedOptions { segment_bytes: flags.segment_bytes as usize, ..Default::default() };
    let store = flags.store.open(options).await?;
    let mut builder = match model {
        Some(model) => Engine::builder_shared(store, model),
        None => Engine::builder_shared(store, Demo::default()),
    };
    if artifacts.is_none() && flags.store.postgres.is_none() {
        let under_data = flags.store.folder.data.join("artifacts");
        artifacts = open_artifacts(Some(under_data.display().to_string())).await?;
    }
    if let Some(artifacts) = artifacts {
        builder = builder.artifacts(artifacts);
    }
    let engine = builder.config(config).start().await?;

    let agent = flags.agent.model.as_deref().unwrap_or("the demo agent");
    greet(agent, &format!("{scheme}://{}", listener.address()?), auth.is_local_only());
    let server = Server::new(engine, auth)
        .allow_origins(flags.access.allow_origin)
        .metrics(move || metrics.render());
    listener.with_tls(tls).serve(server, stop).await;
    traces.map(|provider| tokio::task::block_in_place(|| provider.shutdown()));
    Ok(())
}

async fn open_artifacts(location: Option<String>) -> Result<Option<ObjectArtifacts>> {
    let Some(location) = location else { return Ok(None) };
    let opened = ObjectArtifacts::open(&location).await;
    opened.map(Some).with_context(|| format!("cannot keep artifacts in {location}"))
}

/// A closed output is no reason not to serve.
fn greet(agent: &str, url: &str, local_only: bool) {
    let token = if local_only { "" } else { " -H \"Authorization: Bearer $TOKEN\"" };
    let session = "projects/p/locations/l/apps/a/assistantSessions/demo";
    _ = writeln!(
        std::io::stdout(),
        "Turnkeep is serving {agent} on {url}\n\nOpen that in a browser, or try:\n\n  \
         curl -N '{url}/v1beta/{session}:streamChatAiAssistant?alt=sse'{token} \
         -H 'Content-Type: application/json' -d '{{\"message\": \"Tell me a long story\"}}'\n"
    );
}

/// Ends at the first `SIGTERM` or `SIGINT`. A `SIGINT` after that ends the process at once.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let first = turnkeep_server::stop_signal()?;
    Ok(async move {
        first.await;
        tracing::info!("shutting down: running steps may finish, and then their turns are parked");
        tokio::spawn(async move {
            if tokio::signal::ctrl_c().await.is_ok() {
                std::process::exit(130);
            }
        });
    })
}
