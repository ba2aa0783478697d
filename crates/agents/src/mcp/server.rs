//! The connection to one MCP server.

use super::Lost;
use super::config::{Entry, Transport};
use rmcp::model::{CallToolRequestParams, CallToolResult, ErrorCode, Tool};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::timeout;

/// A launcher such as `npx` may download its server first.
const TIME_TO_START: Duration = Duration::from_secs(60);
const MAX_RESULT_BYTES: usize = 256 << 10;
/// All that a child gets of our environment, which holds the model's key.
const INHERITED: [&str; 2] = ["PATH", "HOME"];
/// The errors with which a server says that it has not begun the work.
const REFUSALS: [ErrorCode; 4] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
];

type Connection = Arc<RunningService<RoleClient, ()>>;

pub struct Server {
    pub entry: Entry,
    connection: Mutex<Option<Connection>>,
}

impl Server {
    pub fn new(entry: Entry) -> Self {
        Self { entry, connection: Mutex::default() }
    }

    /// The connection, made again if the last one has ended.
    async fn connection(&self) -> Result<Connection, String> {
        let connect = async {
            let mut slot = self.connection.lock().await;
            if let Some(open) = slot.as_ref().filter(|it| !it.is_transport_closed()) {
                return Ok(open.clone());
            }
            Ok(slot.insert(Arc::new(self.start().await?)).clone())
        };
        // The wait for the lock counts too, or callers would sit out a hung start one by one.
        let late = |_| format!("it did not answer within {TIME_TO_START:?}");
        timeout(TIME_TO_START, connect).await.map_err(late)?
    }

    async fn start(&self) -> Result<RunningService<RoleClient, ()>, String> {
        match &self.entry.transport {
            Transport::Stdio { command, args, env, cwd } => {
                let mut child = tokio::process::Command::new(command);
                let inherited =
                    INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
                child
                    .args(args)
                    .env_clear()
                    .envs(inherited)
                    .envs(env)
                    .current_dir(cwd.as_deref().unwrap_or("."));
                let child = TokioChildProcess::new(child)
                    .map_err(|error| format!("{command:?} cannot be run: {error}"))?;
                ().serve(child)
                    .await
                    .map_err(|error| format!("{command:?} did not start as an MCP server: {error}"))
            }
            Transport::Http { url, headers } => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone());
                let served = ().serve(StreamableHttpClientTransport::from_config(config)).await;
                // A URL may hold a secret.
                served.map_err(|error| {
                    format!("it cannot be reached: {}", error.to_string().replace(url, "its URL"))
                })
            }
        }
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, String> {
        let listed = timeout(TIME_TO_START, self.connection().await?.list_all_tools()).await;
        listed
            .map_err(|_| "it does not list its tools".to_owned())?
            .map_err(|error| format!("it does not list its tools: {error}"))
    }

    /// The tool's result or its error, for the model. [`Lost`] if the call may have been carried out.
    pub async fn call(&self, tool: &str, arguments: &Value) -> Result<Value, Lost> {
        let connection = match self.connection().await {
            Ok(connection) => connection,
            Err(why) => {
                tracing::warn!(server = self.entry.name, why, "an MCP server is down");
                return Ok(
                    json!({"error": "The tool's server is down, so the call was not sent."}),
                );
            }
        };
        let mut request = CallToolRequestParams::new(tool.to_owned());
        request.arguments = arguments.as_object().cloned();
        match timeout(self.entry.timeout, connection.call_tool(request)).await {
            Ok(Ok(result)) => Ok(render(result)),
            Ok(Err(ServiceError::McpError(error))) if REFUSALS.contains(&error.code) => {
                Ok(json!({"error": clip(error.message.into())}))
            }
            // The client library reports some lost connections with the code for a server's own fault.
            Ok(Err(ServiceError::McpError(error))) => Err(Lost(clip(error.message.into()))),
            Ok(Err(_)) => {
                self.connection.lock().await.take_if(|present| Arc::ptr_eq(present, &connection));
                Err(Lost("The connection to the tool was lost.".into()))
            }
            Err(_) => {
                Err(Lost(format!("The tool did not answer within {:?}.", self.entry.timeout)))
            }
        }
    }
}

fn render(result: CallToolResult) -> Value {
    let blocks = result.content.iter().map(|block| json!(block)).map(|block| {
        let text =
            block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str());
        text.map_or_else(
            || format!("[{} content, which you cannot read]", block["type"]),
            str::to_owned,
        )
    });
    let text = match result.structured_content {
        Some(structured) if result.content.is_empty() => structured.to_string(),
        _ => Vec::from_iter(blocks).join("\n"),
    };
    json!({if result.is_error == Some(true) { "error" } else { "output" }: clip(text)})
}

fn clip(mut text: String) -> String {
    if text.len() > MAX_RESULT_BYTES {
        let whole = text.len();
        text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
        text += &format!("\n[cut after {MAX_RESULT_BYTES} of {whole} bytes]");
    }
    text
}
