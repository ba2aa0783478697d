//! Lists the sessions of an empty engine.

use std::sync::LazyLock;
use tokio::runtime::{Builder, Runtime};
use turnkeep::proto::ListAssistantSessionsRequest;
use turnkeep::{Agent, AgentError, Caller, Code, EmbeddedStore, Engine, Turn};

struct Silent;

impl Agent for Silent {
    async fn run(&self, _: &mut Turn) -> Result<(), AgentError> {
        Ok(())
    }
}

static ENGINE: LazyLock<(Runtime, Engine)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let start = async { Engine::builder(EmbeddedStore::in_memory(), Silent).start().await };
    let engine = runtime.block_on(start).unwrap();
    (runtime, engine)
});

pub fn is_served_or_invalid(filter: &str, page_token: &str) {
    let request = ListAssistantSessionsRequest {
        parent: "projects/p/locations/l/apps/a".into(),
        page_size: 1,
        page_token: page_token.into(),
        filter: filter.into(),
    };
    if let Err(error) = ENGINE.0.block_on(ENGINE.1.list_sessions(&Caller::local(), request)) {
        assert_eq!(error.code, Code::InvalidArgument);
    }
}
