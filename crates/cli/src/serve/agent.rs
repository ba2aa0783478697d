//! The model agent that the flags describe.

use super::flags::AgentFlags;
use crate::text_file;
use anyhow::{Context, Result, ensure};
use turnkeep_agents::{Model, ModelAgent, Tools};

/// `None` if no model is named.
pub async fn model_agent(flags: &AgentFlags) -> Result<Option<ModelAgent>> {
    let Some(name) = &flags.model else {
        let texts = flags.model_url.is_some() || flags.system.is_some();
        let files = flags.system_file.is_some() || flags.mcp_config.is_some();
        ensure!(
            !texts && !files,
            "--model-url, --system, --system-file and --mcp-config need --model"
        );
        return Ok(None);
    };
    ensure!(
        flags.system.is_none() || flags.system_file.is_none(),
        "give either --system or --system-file"
    );
    let mut agent = ModelAgent::new(Model::from_env(name, flags.model_url.as_deref())?);
    if let Some(prompt) =
        flags.system_file.as_deref().map(text_file::read).transpose()?.or(flags.system.clone())
    {
        agent = agent.system(&prompt);
    }
    if let Some(path) = &flags.mcp_config {
        let tools = Tools::connect(&text_file::read(path)?).await;
        agent = agent
            .tools(tools.with_context(|| format!("cannot use the MCP config {}", path.display()))?);
    }
    Ok(Some(agent))
}
