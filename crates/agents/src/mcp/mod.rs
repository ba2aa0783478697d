//! Tools from MCP servers.

mod config;
mod server;

use crate::provider::ToolSpec;
use config::Policy;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use server::Server;
use std::collections::BTreeMap;

/// The longest tool name that every provider takes.
const MAX_NAME_BYTES: usize = 64;

/// The tools of some MCP servers. The default is none.
#[derive(Default)]
pub struct Tools {
    servers: Vec<Server>,
    specs: Vec<ToolSpec>,
    /// By the name that the model sees. A denied tool is not here.
    offered: BTreeMap<String, Offered>,
}

struct Offered {
    server: usize,
    name: String,
    handling: Handling,
}

/// How calls to a tool are run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Handling {
    /// It is a step, and not an effect.
    pub read_only: bool,
    /// It needs a card.
    pub gated: bool,
}

/// A call was sent, and whether it was carried out is not known. This says why.
pub(crate) struct Lost(pub String);

/// Why an MCP config cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum McpError {
    /// It is not JSON.
    #[error("it is not valid JSON: {0}")]
    Json(serde_json::Error),
    /// It has no `mcpServers`.
    #[error("it must be an object with the key \"mcpServers\"")]
    NoServers,
    /// One entry is wrong, or its server does not start.
    #[error("the entry {entry:?}: {why}")]
    Entry {
        /// Its name.
        entry: String,
        /// What is wrong.
        why: String,
    },
}

impl McpError {
    fn entry(name: &str, why: String) -> Self {
        Self::Entry { entry: name.to_owned(), why }
    }
}

impl Tools {
    /// Starts the servers in `config`, the text of an `{"mcpServers": {...}}` file, and lists their
    /// tools.
    pub async fn connect(config: &str) -> Result<Self, McpError> {
        let servers = Vec::from_iter(config::parse(config)?.into_iter().map(Server::new));
        let list = async |server: &Server| {
            server.tools().await.map_err(|why| McpError::entry(&server.entry.name, why))
        };
        let listed = try_join_all(servers.iter().map(list)).await?;
        let mut all = Self::default();
        for (index, (Server { entry, .. }, tools)) in servers.iter().zip(&listed).enumerate() {
            if let Some(missing) =
                entry.policies.keys().find(|name| tools.iter().all(|tool| tool.name != **name))
            {
                let known = Vec::from_iter(tools.iter().map(|tool| &*tool.name)).join(", ");
                return Err(McpError::entry(
                    &entry.name,
                    format!("it has no tool {missing:?}, only {known}"),
                ));
            }
            for tool in tools {
                let read_only =
                    tool.annotations.as_ref().and_then(|it| it.read_only_hint) == Some(true);
                let gated = match entry.policies.get(&*tool.name) {
                    Some(Policy::Deny) => continue,
                    policy => policy.map_or(!read_only, |policy| *policy == Policy::Gate),
                };
                let is_shared =
                    listed.iter().flatten().filter(|other| other.name == tool.name).count() > 1;
                let name = model_name(&if is_shared {
                    format!("{}__{}", entry.name, tool.name)
                } else {
                    tool.name.to_string()
                });
                let offered = Offered {
                    server: index,
                    name: tool.name.to_string(),
                    handling: Handling { read_only, gated },
                };
                if all.offered.insert(name.clone(), offered).is_some() {
                    return Err(McpError::entry(
                        &entry.name,
                        format!("two tools would be called {name:?}; deny one"),
                    ));
                }
                let description = tool.description.as_deref().unwrap_or_default().to_owned();
                all.specs.push(ToolSpec { name, description, schema: json!(*tool.input_schema) });
            }
        }
        Ok(Self { servers, ..all })
    }

    pub(crate) fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub(crate) fn handling(&self, name: &str) -> Option<Handling> {
        self.offered.get(name).map(|tool| tool.handling)
    }

    /// A tool that has been denied since its card was shown does not run.
    pub(crate) async fn call(&self, name: &str, arguments: &Value) -> Result<Value, Lost> {
        match self.offered.get(name) {
            Some(tool) => self.servers[tool.server].call(&tool.name, arguments).await,
            None => Ok(json!({"error": "This tool is no longer available."})),
        }
    }
}

fn model_name(name: &str) -> String {
    name.chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
        .take(MAX_NAME_BYTES)
        .collect()
}
