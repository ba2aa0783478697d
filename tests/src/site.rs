//! A [`Puppet`] served in this process, over a real socket and a real store.

use crate::{Api, Puppet, Wire};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use turnkeep::{Config, EmbeddedStore, Engine};
use turnkeep_server::{Auth, Listener, Server};

pub struct Site {
    pub api: Api,
    pub puppet: Puppet,
    pub config: Config,
    folder: TempDir,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Site {
    pub async fn start(wire: Wire, configure: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        configure(&mut config);
        let (api, puppet, folder) =
            (Api::new("", wire), Puppet::default(), TempDir::new().unwrap());
        let mut site = Self { api, puppet, config, folder, running: None };
        site.restart().await;
        site
    }

    /// Shuts the server down, if it runs, and starts another on the same store.
    pub async fn restart(&mut self) {
        if let Some((stop, serving)) = self.running.take() {
            drop(stop);
            serving.await.unwrap();
        }
        // The old server's last connections may hold its store for a moment longer.
        let mut store = None;
        crate::eventually("the store is free", async || {
            store = EmbeddedStore::open(self.folder.path()).ok();
            store.is_some()
        })
        .await;
        let engine =
            Engine::builder(store.unwrap(), self.puppet.clone()).config(self.config.clone());
        let server = Server::new(engine.start().await.unwrap(), Auth::local_only());
        let server = server.allow_origins(["https://app.example".parse().unwrap()]);
        let listener = Listener::bind("127.0.0.1:0".parse().unwrap(), &Auth::local_only()).unwrap();
        self.api.url = format!("http://{}", listener.address().unwrap());
        let (stop, stopped) = oneshot::channel();
        self.running =
            Some((stop, tokio::spawn(listener.serve(server, async { _ = stopped.await }))));
    }
}

impl std::ops::Deref for Site {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
