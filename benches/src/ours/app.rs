//! The application's process.

use super::Workload;
use crate::child::{Child, scratch};
use crate::prose::PROSE;
use anyhow::{Context, Result};
use std::path::Path;
use std::sync::LazyLock;
use tempfile::TempDir;
use turnkeep::Engine;
use turnkeep_agents::{Model, ModelAgent};
use turnkeep_server::{Auth, Listener, Server, stop_signal};

#[derive(clap::Args)]
pub struct AppFlags {
    /// A folder, or a PostgreSQL URL.
    store: String,
    /// Take the tokens from the model server on this port.
    #[arg(long)]
    model: Option<u16>,
}

pub async fn serve(flags: AppFlags) -> Result<()> {
    let (stop, prose) = (stop_signal()?, std::thread::spawn(|| LazyLock::force(&PROSE)));
    let store = turnkeep_tests::open_store(&flags.store).await?;
    let engine = match flags.model.map(|port| format!("http://127.0.0.1:{port}/v1")) {
        Some(url) => {
            Engine::builder_shared(store, ModelAgent::new(Model::new("m", Some(&url), None)?))
        }
        None => Engine::builder_shared(store, Workload::default()),
    };
    let server = Server::new(engine.start().await?, Auth::local_only());
    let listener = Listener::bind("127.0.0.1:0".parse()?, &Auth::local_only())?;
    _ = prose.join();
    println!("{}", listener.address()?.port());
    listener.serve(server, stop).await;
    Ok(())
}

/// A running application with a store of its own.
pub struct App {
    pub child: Child,
    pub data: TempDir,
}

impl App {
    pub async fn start(flags: &[&str]) -> Result<Self> {
        let data = scratch()?;
        Ok(Self { child: Self::on(data.path(), flags).await?, data })
    }

    pub async fn on(data: &Path, flags: &[&str]) -> Result<Child> {
        Child::role(&[&["app", data.to_str().context("a strange path")?], flags].concat()).await
    }
}
