//! `turnkeep chat` and `turnkeep tail`.

use super::printer::Printer;
use super::{Remote, harmless, print_json};
use anyhow::{Result, bail};
use clap::Args;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;
use turnkeep_client::proto::artifact_chunk::State;
use turnkeep_client::proto::turn_completed_event::Reason;
use turnkeep_client::{ChatRequest, ClientCapability, Code, Turn, View};

/// The exit code of a turn that was cancelled or has failed.
const ABANDONED: u8 = 3;
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct ChatFlags {
    /// The session's id or full name
    session: String,
    /// What to say; without it, messages are read from the terminal, or all of standard input is one
    message: Option<String>,
    /// Approve the card with this id
    #[arg(long, value_name = "CARD", conflicts_with = "decline")]
    approve: Option<String>,
    /// Decline the card with this id
    #[arg(long, value_name = "CARD")]
    decline: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct TailFlags {
    /// The session's id or full name
    session: String,
    /// The turn's id; the latest by default
    #[arg(long, value_name = "ID")]
    turn: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

pub async fn chat(
    ChatFlags { session, message, approve, decline, remote }: ChatFlags,
) -> Result<ExitCode> {
    let name = remote.session(&session);
    let request = match (approve.map(|id| (id, true)).or(decline.map(|id| (id, false))), message) {
        (Some((card, yes)), text) => ChatRequest {
            message: text.unwrap_or_default(),
            ..ChatRequest::answer(name, card, yes)
        },
        (None, Some(text)) => ChatRequest::message(name, text),
        (None, None) if std::io::stdin().is_terminal() => return converse(&remote, &name).await,
        (None, None) => {
            ChatRequest::message(name, std::io::read_to_string(std::io::stdin())?.trim())
        }
    };
    let view = follow(&remote, open(&remote, request, None).await?).await?;
    say_how_to_answer(&remote, &session, &view);
    exit_code(&view)
}

pub async fn tail(TailFlags { session, turn, remote }: TailFlags) -> Result<ExitCode> {
    let turn =
        open(&remote, ChatRequest::attach(remote.session(&session)), turn.as_deref()).await?;
    let view = follow(&remote, turn).await?;
    say_how_to_answer(&remote, &session, &view);
    exit_code(&view)
}

fn say_how_to_answer(remote: &Remote, session: &str, view: &View) {
    if let Some(card) = view.cards().next().filter(|_| !remote.json) {
        let id = harmless(&card.confirmation_id);
        eprintln!("Answer with: turnkeep chat {session} --approve {id} (or --decline)");
    }
}

async fn converse(remote: &Remote, name: &str) -> Result<ExitCode> {
    let ask = |prompt: &str| {
        eprint!("{}", harmless(prompt));
        std::io::stdin().lines().next().transpose()
    };
    let (mut cards, mut code) = (Vec::<String>::new(), ExitCode::SUCCESS);
    while let Some(line) =
        ask(&cards.first().map_or("> ".into(), |card| format!("Approve {card}? [y/n] ")))?
    {
        let (request, settles) = match (line.trim().to_lowercase().as_str(), cards.first()) {
            ("", _) => continue,
            (word @ ("y" | "yes" | "n" | "no"), Some(card)) => {
                (ChatRequest::answer(name, card, word.starts_with('y')), 1)
            }
            _ => (ChatRequest::message(name, line), cards.len()),
        };
        match open(remote, request, None).await {
            Ok(turn) => {
                let view = follow(remote, turn).await?;
                cards.drain(..settles);
                cards.extend(view.cards().map(|card| card.confirmation_id.clone()));
                code = exit_code(&view)?;
            }
            Err(error) => {
                // After any other refusal the card is still open.
                let refusal = error.downcast_ref().and_then(turnkeep_client::Error::code);
                if matches!(refusal, Some(Code::NotFound | Code::FailedPrecondition)) {
                    cards.drain(..settles);
                }
                eprintln!("error: {}", harmless(&error.to_string()));
            }
        }
    }
    Ok(code)
}

async fn open(remote: &Remote, request: ChatRequest, turn: Option<&str>) -> Result<Turn> {
    // A server that is not there at all is reported at once.
    let client = remote.client()?;
    client
        .session_status(&request.name)
        .await
        .err()
        .filter(|error| error.code().is_none())
        .map_or(Ok(()), Err)?;
    let (client, request) =
        (client.patience(PATIENCE), request.with(ClientCapability::ConfirmationCards));
    Ok(if let Some(id) = turn {
        client.attach(request, id).await
    } else {
        client.chat(request).await
    }?)
}

async fn follow(remote: &Remote, mut turn: Turn) -> Result<View> {
    let mut printer = Printer::default();
    while let Some(event) = turn.next().await? {
        if remote.json { print_json(&event) } else { printer.show(&event, turn.view()) }?;
    }
    printer.end()?;
    for artifact in
        turn.view().artifacts().filter(|it| it.state != State::Finalized && !remote.json)
    {
        printer.aside(&format!("[the artifact {} was not stored]", artifact.display_name));
    }
    turn.view().failure.iter().for_each(|failure| printer.aside(&format!("[{}]", failure.message)));
    Ok(turn.finish().await?)
}

fn exit_code(view: &View) -> Result<ExitCode> {
    match view.reason() {
        Some(Reason::Completed) => Ok(ExitCode::SUCCESS),
        Some(Reason::ResumeUnavailable) => bail!("the session has no such turn"),
        _ => Ok(ExitCode::from(ABANDONED)),
    }
}
