//! The Vercel AI SDK's chat protocol, as a translation of the same stream.

mod history;
mod input;
mod stream;
mod translate;

use crate::error::ApiError;
use crate::request::Call;
use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use input::Posted;
use stream::Relay;
use translate::Translator;
use turnkeep::proto::CancelAssistantTurnRequest;
use turnkeep::{
    Caller, CardState, Chat, ChatRequest, ClientCapability, Code, Engine, Error, PastTurn,
    card_states,
};

type Reply = Result<Response, ApiError>;
type Id = Result<Path<String>, PathRejection>;

pub fn routes() -> Vec<(String, MethodRouter<Engine>)> {
    let routes = [
        ("", post(send)),
        ("/{session}", get(read)),
        ("/{session}/stream", get(resume)),
        ("/{session}/stop", post(stop)),
    ];
    routes.map(|(rest, methods)| (format!("/api/chat{rest}"), methods)).into()
}

/// Each chat is a session of this one app.
fn session(id: &str) -> String {
    format!("projects/p/locations/l/apps/a/assistantSessions/{id}")
}

fn named(id: Id) -> Result<String, ApiError> {
    id.map(|id| session(&id)).map_err(ApiError::invalid)
}

/// A chat that has not begun is empty.
fn or_empty<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
    result.or_else(|error| if error.code == Code::NotFound { Ok(T::default()) } else { Err(error) })
}

/// The turns that make up the last assistant message.
async fn last_message(
    engine: &Engine,
    caller: &Caller,
    name: &str,
) -> Result<Vec<PastTurn>, Error> {
    let mut turns = or_empty(engine.turns(caller, name).await)?;
    turns.retain(|turn| turn.id.number > 0);
    Ok(turns.split_off(turns.iter().rposition(history::begins_message).unwrap_or(0)))
}

async fn send(State(engine): State<Engine>, mut call: Call) -> Reply {
    let (name, posted) = input::read(&call.raw_bytes().await?)?;
    let caller = &call.identity.caller;
    let (mut translator, mut chats) = (Translator::default(), Vec::new());
    match posted {
        Posted::Message(chat) => chats.push(*chat),
        // The log says which cards are open. What the client's history claims proves nothing.
        Posted::Approvals(approvals) => {
            let turns = last_message(&engine, caller, &name).await?;
            let cards = card_states(&turns, turnkeep::Time::default());
            let open =
                approvals.into_iter().filter(|(id, _)| cards.get(id) == Some(&CardState::Pending));
            chats.extend(
                open.map(|(id, approved)| Chat::from(ChatRequest::answer(&name, id, approved))),
            );
            turns.into_iter().for_each(|turn| translator.past_turn(turn));
            translator.take_chunks();
        }
    }
    let none = || {
        ApiError::new(
            Code::FailedPrecondition,
            "none of these approvals is for a card that is open",
        )
    };
    let mut chats = chats.into_iter().map(|chat| Chat {
        request: chat.request.with(ClientCapability::ConfirmationCards),
        ..chat
    });
    let first = chats.next().ok_or_else(none)?;
    Ok(Relay::open(engine, &call.identity, translator, first, chats.collect()).await?.respond())
}

async fn resume(State(engine): State<Engine>, id: Id, call: Call) -> Reply {
    let (name, caller) = (named(id)?, &call.identity.caller);
    let is_live = or_empty(engine.session_status(caller, &name).await)?.active_turn.is_some();
    let mut turns = if is_live { last_message(&engine, caller, &name).await? } else { Vec::new() };
    let Some(live) = turns.pop() else { return Ok(StatusCode::NO_CONTENT.into_response()) };
    let mut translator = Translator::default();
    turns.into_iter().for_each(|turn| translator.past_turn(turn));
    translator.begin_turn(live.id, history::verdicts(&live));
    let attach = ChatRequest::attach(name).with(ClientCapability::ConfirmationCards);
    let events =
        engine.chat(caller, Chat { turn_id: Some(live.id.to_string()), ..attach.into() }).await?;
    Ok(Relay::new(engine, &call.identity, translator, events, Vec::new()).respond())
}

async fn read(State(engine): State<Engine>, id: Id, call: Call) -> Reply {
    let turns = or_empty(engine.turns(&call.identity.caller, &named(id)?).await)?;
    Ok(Json(history::messages(turns)).into_response())
}

async fn stop(State(engine): State<Engine>, id: Id, call: Call) -> Reply {
    let request = CancelAssistantTurnRequest { name: named(id)?, turn_id: String::new() };
    Ok(Json(or_empty(engine.cancel(&call.identity.caller, request).await)?).into_response())
}
