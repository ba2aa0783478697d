//! A [`Puppet`] served in this process, over a real socket and a real store.

use crate::{Api, Puppet, Wire};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use turnkeep::{Config, Engine};
use turnkeep_server::{Auth, Listener, Server};

pub struct Site {
    pub api: Api,
    pub puppet: Puppet,
    pub config: Config,
    /// A folder or a URL.
    store: String,
    _folder: Option<TempDir>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Site {
    pub async fn start(wire: Wire, configure: impl FnOnce(&mut Config)) -> Self {
        let (mut config, folder) = (Config::default(), TempDir::new().unwrap());
        configure(&mut config);
        Self::new(wire, config, folder.path().display().to_string(), Some(folder)).await
    }

    /// On a store of the caller's: a folder or a URL.
    pub async fn on(store: &str) -> Self {
        Self::new(Wire::Sse, Config::default(), store.to_owned(), None).await
    }

    async fn new(wire: Wire, config: Config, store: String, _folder: Option<TempDir>) -> Self {
        let mut site = Self {
            api: Api::new("", wire),
            puppet: Puppet::default(),
            config,
            store,
            _folder,
            running: None,
        };
        site.restart().await;
        site
    }

    pub async fn stop(&mut self) {
        if let Some((stop, serving)) = self.running.take() {
            drop(stop);
            serving.await.unwrap();
        }
    }

    /// Shuts the server down, if it runs, and starts another on the same store.
    pub async fn restart(&mut self) {
        self.stop().await;
        // The old server's last connections may hold its store for a moment longer.
        let mut store = None;
        crate::eventually("the store is free", async || {
            store = crate::open_store(&self.store).await.ok();
            store.is_some()
        })
        .await;
        let engine =
            Engine::builder_shared(store.unwrap(), self.puppet.clone()).config(self.config.clone());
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
