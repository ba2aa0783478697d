//! The public face of a node.

use crate::admission::Quota;
use crate::agent::ErasedAgent;
use crate::node::Node;
use crate::proto::*;
use crate::upkeep::Membership;
use crate::{Agent, Artifact, ArtifactStore, Authorizer, Caller, Chat, Config, Error, Host};
use crate::{OwnerOnly, PastTurn, SessionName, Store, SystemHost, TurnStream};
use std::sync::Arc;
use turnkeep_hub::Hub;

/// One node: it runs an [`Agent`]'s turns and serves their logs. Clones share it.
///
/// Its turns go on until [`shutdown`](Self::shutdown), whether or not anybody holds it.
#[derive(Clone)]
pub struct Engine(Arc<Node>);

/// An [`Engine`] that has not started.
pub struct EngineBuilder {
    store: Arc<dyn Store>,
    agent: Box<dyn ErasedAgent>,
    config: Config,
    authorizer: Arc<dyn Authorizer>,
    artifacts: Option<Arc<dyn ArtifactStore>>,
    host: Option<Arc<dyn Host>>,
}

impl EngineBuilder {
    /// Replaces the default settings.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Replaces [`OwnerOnly`].
    pub fn authorizer(self, authorizer: impl Authorizer) -> Self {
        Self { authorizer: Arc::new(authorizer), ..self }
    }

    /// Publishes a copy of each finished artifact.
    pub fn artifacts(self, store: impl ArtifactStore) -> Self {
        Self { artifacts: Some(Arc::new(store)), ..self }
    }

    /// Replaces [`SystemHost`].
    pub fn host(self, host: Arc<dyn Host>) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Takes a lease, and starts to pick up the turns that other nodes have left.
    pub async fn start(self) -> Result<Engine, Error> {
        let Self { store, agent, config, authorizer, artifacts, host } = self;
        config.check()?;
        let host = host.unwrap_or_else(|| Arc::new(SystemHost::current()));
        let limits = &config.limits;
        let node = Arc::new(Node {
            membership: Membership::join(&*store, &*host, config.lease).await?,
            hub: Hub::new(host.clone(), config.orphan_after),
            turn_quota: Quota::new("live turns", limits.node_turns, limits.user_turns),
            tail_quota: Quota::new("open streams", limits.node_tails, limits.user_tails),
            committer: Arc::default(),
            turns: Default::default(),
            work: Default::default(),
            loops: Default::default(),
            draining: Default::default(),
            has_suspect: Default::default(),
            sessions_made: Default::default(),
            store,
            agent,
            host,
            authorizer,
            artifacts,
            config,
        });
        node.start_loops();
        Ok(Engine(node))
    }
}

impl Engine {
    /// An engine that runs `agent` and keeps its turns in `store`.
    pub fn builder(store: impl Store, agent: impl Agent) -> EngineBuilder {
        Self::builder_shared(Arc::new(store), agent)
    }

    /// [`builder`](Self::builder), for a store that others hold too.
    pub fn builder_shared(store: Arc<dyn Store>, agent: impl Agent) -> EngineBuilder {
        EngineBuilder {
            store,
            agent: Box::new(agent),
            config: Config::default(),
            authorizer: Arc::new(OwnerOnly),
            artifacts: None,
            host: None,
        }
    }

    /// Opens a turn if the request has new input, and otherwise attaches to one. Dropping the
    /// stream does not stop the turn.
    pub async fn chat(&self, caller: &Caller, chat: impl Into<Chat>) -> Result<TurnStream, Error> {
        self.0.chat(caller, chat.into()).await
    }

    /// Stops a live turn, on whichever node it runs. Once answered, the stop is durable.
    pub async fn cancel(
        &self,
        caller: &Caller,
        request: CancelAssistantTurnRequest,
    ) -> Result<CancelAssistantTurnResponse, Error> {
        let cancelled = self.0.detached(self.0.clone().cancel(caller.clone(), request)).await?;
        Ok(CancelAssistantTurnResponse { cancelled })
    }

    /// Makes a session. A first message makes one too.
    pub async fn create_session(
        &self,
        caller: &Caller,
        request: CreateAssistantSessionRequest,
    ) -> Result<AssistantSession, Error> {
        self.0.detached(self.0.clone().create(caller.clone(), request)).await
    }

    /// A session with its history.
    pub async fn get_session(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<AssistantSession, Error> {
        self.0.get(caller, &SessionName::parse(name)?).await
    }

    /// A session without its history, which is cheap enough to poll.
    pub async fn session_status(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<AssistantSession, Error> {
        self.0.status(caller, &SessionName::parse(name)?).await
    }

    /// The records of the turn with this number, or of the latest: its steps, retries, retractions
    /// and handoffs, and each delta with its time.
    pub async fn inspect(
        &self,
        caller: &Caller,
        name: &str,
        turn: Option<u32>,
    ) -> Result<serde_json::Value, Error> {
        self.0.inspect(caller, &SessionName::parse(name)?, turn).await
    }

    /// A session's turns, with what the API's history leaves out: usage and private notes.
    pub async fn turns(&self, caller: &Caller, name: &str) -> Result<Vec<PastTurn>, Error> {
        let session =
            self.0.find_for(caller, crate::Action::Read, &SessionName::parse(name)?).await?;
        Ok(self.0.past_turns(&session).await?)
    }

    /// A page of an app's sessions, newest first, without their histories.
    pub async fn list_sessions(
        &self,
        caller: &Caller,
        request: ListAssistantSessionsRequest,
    ) -> Result<ListAssistantSessionsResponse, Error> {
        self.0.list(caller, request).await
    }

    /// Stops a session's live turn and removes all that it holds.
    pub async fn delete_session(&self, caller: &Caller, name: &str) -> Result<(), Error> {
        self.0.detached(self.0.clone().delete(caller.clone(), SessionName::parse(name)?)).await
    }

    /// How an operation stands, by the agent's [poller](Agent::poll).
    pub async fn get_operation(&self, caller: &Caller, name: &str) -> Result<Operation, Error> {
        self.0.get_operation(caller, name).await
    }

    /// A finalized artifact with its content.
    pub async fn artifact(
        &self,
        caller: &Caller,
        session: &str,
        id: &str,
    ) -> Result<Artifact, Error> {
        self.0.artifact(caller, &SessionName::parse(session)?, id).await
    }

    /// Whether this node can take on turns, and if not, why.
    pub fn ready(&self) -> Result<(), Error> {
        self.0.ready()
    }

    /// Reports this node's live turns and tails to the `metrics` recorder. Call it before a scrape.
    pub fn record_gauges(&self) {
        let drivers = self.0.turns.drivers();
        let running =
            drivers.iter().filter(|writer| writer.session(|it| self.0.is_attended(it))).count();
        metrics::gauge!("turnkeep_live_turns", "status" => "RUNNING").set(running as f64);
        metrics::gauge!("turnkeep_live_turns", "status" => "DISCONNECTED")
            .set((drivers.len() - running) as f64);
        metrics::gauge!("turnkeep_tails").set(self.0.tail_quota.taken() as f64);
    }

    /// Lets running steps finish for up to [`Config::drain`], parks every turn for another node,
    /// ends each stream with `handoff`, and closes the store.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
    }
}
