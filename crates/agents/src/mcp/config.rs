//! The `{"mcpServers": {...}}` file.

use super::McpError;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// An unknown key is refused, since a misspelt `tools` would silently drop a `deny`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(alias = "transport")]
    r#type: Option<String>,
    #[serde(default)]
    tools: BTreeMap<String, String>,
    timeout: Option<String>,
    #[serde(default)]
    disabled: bool,
    // Other programs keep these in the same file. What they would let through is still gated here.
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    #[serde(rename = "alwaysAllow")]
    _always_allow: Option<IgnoredAny>,
    #[serde(rename = "autoApprove")]
    _auto_approve: Option<IgnoredAny>,
}

pub struct Entry {
    pub name: String,
    pub transport: Transport,
    pub policies: BTreeMap<String, Policy>,
    pub timeout: Duration,
}

pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: Option<String> },
    Http { url: String, headers: HashMap<HeaderName, HeaderValue> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Allow,
    Gate,
    Deny,
}

pub fn parse(text: &str) -> Result<Vec<Entry>, McpError> {
    let file: Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(McpError::Json)?;
    let servers = file.get("mcpServers").and_then(Value::as_object).ok_or(McpError::NoServers)?;
    let read = |(name, written): (&String, &Value)| {
        entry(name, written).map_err(|why| McpError::entry(name, why)).transpose()
    };
    servers.iter().filter_map(read).collect()
}

fn entry(name: &str, written: &Value) -> Result<Option<Entry>, String> {
    let written: Written =
        serde_path_to_error::deserialize(written).map_err(|error| error.to_string())?;
    if written.disabled {
        return Ok(None);
    }
    let Written { command, args, env, cwd, url, headers, r#type, tools, timeout, .. } = written;
    if r#type.is_some_and(|kind| kind.eq_ignore_ascii_case("sse")) {
        return Err(
            "the old SSE transport is not supported; use the server's streamable HTTP endpoint"
                .into(),
        );
    }
    let header = |(name, value): (String, String)| {
        let parsed = name.parse().ok().zip(value.parse().ok());
        parsed.ok_or_else(|| format!("the header {name:?} cannot be sent"))
    };
    let transport = match (command, url) {
        (Some(command), None) => Transport::Stdio { command, args, env, cwd },
        (None, Some(url)) => Transport::Http {
            url,
            headers: headers.into_iter().map(header).collect::<Result<_, _>>()?,
        },
        _ => return Err("it needs either a `command` or a `url`".into()),
    };
    let policy =
        |(tool, policy): (String, String)| match policy.trim().to_ascii_lowercase().as_str() {
            "allow" => Ok((tool, Policy::Allow)),
            "gate" => Ok((tool, Policy::Gate)),
            "deny" => Ok((tool, Policy::Deny)),
            _ => Err(format!("the tool {tool:?} must be set to \"allow\", \"gate\" or \"deny\"")),
        };
    let timeout = timeout.map(|text| humantime::parse_duration(&text)).transpose();
    let timeout =
        timeout.map_err(|error| format!("its `timeout` must read like \"30s\": {error}"))?;
    let policies = tools.into_iter().map(policy).collect::<Result<_, _>>()?;
    Ok(Some(Entry {
        name: name.to_owned(),
        transport,
        policies,
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
    }))
}
