//! `turnkeep sessions` and `turnkeep cancel`.

use super::{Remote, print, print_json};
use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use turnkeep_client::proto::ListAssistantSessionsRequest;

#[derive(Args)]
pub struct ListFlags {
    /// Such as 'state = PROCESSING'
    #[arg(long, default_value = "")]
    filter: String,
    /// The most to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct CancelFlags {
    /// The session's id or full name
    session: String,
    /// Only if the live turn has this id
    #[arg(long, value_name = "ID")]
    turn: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

pub async fn list(ListFlags { filter, mut limit, remote }: ListFlags) -> Result<()> {
    let (client, mut request) = (
        remote.client()?,
        ListAssistantSessionsRequest { parent: remote.app.clone(), filter, ..Default::default() },
    );
    while limit > 0 {
        request.page_size = limit.min(1000) as i32;
        let page = client.list_sessions(&request).await?;
        for session in &page.assistant_sessions {
            let id = session.name.rsplit('/').next().unwrap_or_default();
            let state = session
                .active_turn
                .as_ref()
                .map_or(session.state().as_str_name(), |turn| turn.status().as_str_name());
            let (updated, title) =
                (json!(session.update_time), session.display_name.replace(['\n', '\t'], " "));
            let line = format!(
                "{id:<32}  {state:<14}  {:.19}Z  {title}\n",
                updated.as_str().unwrap_or_default()
            );
            if remote.json { print_json(session) } else { print(line) }?;
        }
        limit = if page.next_page_token.is_empty() {
            0
        } else {
            limit.saturating_sub(page.assistant_sessions.len())
        };
        request.page_token = page.next_page_token;
    }
    Ok(())
}

pub async fn cancel(CancelFlags { session, turn, remote }: CancelFlags) -> Result<()> {
    let cancelled = remote
        .client()?
        .cancel(&remote.session(&session), turn.as_deref().unwrap_or_default())
        .await?;
    match remote.json {
        true => print_json(&json!({"cancelled": cancelled}))?,
        false if cancelled => print("cancelled\n")?,
        false => {}
    }
    ensure!(cancelled, "no such turn is live, so nothing was cancelled");
    Ok(())
}
