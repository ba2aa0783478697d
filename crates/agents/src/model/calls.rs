//! Running the tools that a reply calls.

use super::context::{UNSHOWN_RESULT, unknown_outcome};
use crate::Tools;
use crate::mcp::{Handling, Lost};
use crate::provider::{Call, Reply};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use turnkeep::proto::ToolCall;
use turnkeep::{AgentError, Answer, Branch, Card, Code, Outcome, Turn};

const MAX_ARGUMENT_BYTES: usize = 512 << 10;

/// How one call is run.
#[derive(Serialize, Deserialize)]
pub enum Route {
    /// Not at all. The model is told why.
    Refused(String),
    Run(Handling),
}

pub fn routes(tools: &Tools, reply: &Reply) -> Vec<Route> {
    let route =
        |(index, call): (usize, &Call)| match (tools.handling(&call.name), call.parsed_arguments())
        {
            (None, _) => Route::Refused(format!("There is no tool called {:?}.", call.name)),
            _ if reply.truncated && index + 1 == reply.calls.len() => {
                Route::Refused("The call was cut off by the length limit.".into())
            }
            _ if call.arguments.len() > MAX_ARGUMENT_BYTES => Route::Refused(format!(
                "The arguments are over the limit of {MAX_ARGUMENT_BYTES} bytes."
            )),
            (_, Err(error)) => {
                Route::Refused(format!("The arguments are not a JSON object: {error}."))
            }
            (Some(handling), Ok(_)) => Route::Run(handling),
        };
    reply.calls.iter().enumerate().map(route).collect()
}

/// Gives each call a branch, and returns one result for each.
pub async fn run_all(
    tools: &Tools,
    turn: &mut Turn,
    calls: &[Call],
    routes: Vec<Route>,
) -> Result<Vec<(Call, Value)>, AgentError> {
    let mut all = Vec::new();
    for (call, route) in calls.iter().zip(routes) {
        let branch = turn.branch(&call.id)?;
        all.push(async move {
            Ok::<_, AgentError>((call.clone(), run(tools, branch, call, route).await?))
        });
    }
    try_join_all(all).await
}

async fn run(
    tools: &Tools,
    mut branch: Branch,
    call: &Call,
    route: Route,
) -> Result<Value, AgentError> {
    let arguments = if call.arguments.len() > MAX_ARGUMENT_BYTES {
        json!({})
    } else {
        call.arguments_or_empty()
    };
    if let Route::Run(Handling { gated: true, .. }) = route {
        let card =
            Card::tool(&call.name).context(format!("Run {} with these arguments?", call.name));
        let why = match branch.confirm(card.arguments(&arguments)).await? {
            Answer::Approved => None,
            Answer::Declined => Some("The user did not approve this call, so it was not run."),
            Answer::Cancelled => Some(
                "The user wrote something else instead of approving, so this call was not run.",
            ),
            Answer::Expired => Some("The user did not answer in time, so this call was not run."),
        };
        if let Some(result) = why.map(|why| json!({"error": why})) {
            branch.note(UNSHOWN_RESULT, &(&call.id, &result)).await?;
            return Ok(result);
        }
    }
    let shown = ToolCall::new(&call.id, &call.name, arguments.clone());
    branch.tool_call(&shown).await?;
    let send = || tools.call(&call.name, &arguments);
    let result = match route {
        Route::Refused(why) => json!({"error": why}),
        Route::Run(Handling { read_only: true, .. }) => {
            let read =
                |_| async { Ok(send().await.unwrap_or_else(|Lost(why)| json!({"error": why}))) };
            branch.step(&call.name, read).await?
        }
        Route::Run(_) => {
            let act = |_| async {
                send().await.map_err(|Lost(why)| AgentError::new(Code::Unknown, why).transient())
            };
            match branch.effect(&call.name, act).await? {
                Outcome::Done(result) => result,
                Outcome::Unknown => unknown_outcome("No answer came to this call."),
            }
        }
    };
    branch.tool_response(&shown, result.clone()).await?;
    Ok(result)
}
