//! The REST routes.

use crate::error::ApiError;
use crate::framing::{JSON_ARRAY, SSE, respond};
use crate::request::{Call, chat};
use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use turnkeep::Engine;
use turnkeep::proto::*;

type Reply = Result<Response, ApiError>;
type Ids = Result<Path<Vec<String>>, PathRejection>;

const SESSION: [&str; 4] = ["projects", "locations", "apps", "assistantSessions"];

/// Each path with its methods.
pub fn routes() -> Vec<(String, MethodRouter<Engine>)> {
    let sessions = "apps/{app}/assistantSessions";
    let routes = [
        (sessions.to_owned(), get(list).post(create)),
        (format!("{sessions}/{{session}}"), get(read).delete(delete).post(custom_method)),
        (format!("{sessions}/{{session}}/artifacts/{{artifact}}"), get(download)),
        ("operations/{operation}".to_owned(), get(operation)),
    ];
    let under = |version| {
        let path =
            move |rest| format!("/{version}/projects/{{project}}/locations/{{location}}/{rest}");
        routes.clone().map(|(rest, methods)| (path(rest), methods))
    };
    ["v1beta", "v1"].into_iter().flat_map(under).collect()
}

/// The resource name that the path's ids make with `collections`, and the ids that are left.
fn name(ids: Ids, collections: &[&str]) -> Result<(String, Vec<String>), ApiError> {
    let mut ids = ids.map_err(ApiError::invalid)?.0.into_iter();
    let parts =
        collections.iter().zip(&mut ids).map(|(collection, id)| format!("{collection}/{id}"));
    Ok((Vec::from_iter(parts).join("/"), ids.collect()))
}

async fn create(State(engine): State<Engine>, ids: Ids, mut call: Call) -> Reply {
    let in_query: CreateAssistantSessionRequest = call.query()?;
    let mut request: CreateAssistantSessionRequest = call.body().await?;
    request.parent = name(ids, &SESSION)?.0;
    match (in_query.assistant_session_id, &mut request.assistant_session_id) {
        (id, in_body) if in_body.is_empty() => *in_body = id,
        (id, in_body) if id.is_empty() || id == *in_body => {}
        _ => {
            return Err(ApiError::invalid(
                "assistantSessionId differs between the query and the body",
            ));
        }
    }
    Ok(Json(engine.create_session(&call.identity.caller, request).await?).into_response())
}

async fn list(State(engine): State<Engine>, ids: Ids, mut call: Call) -> Reply {
    let request = ListAssistantSessionsRequest { parent: name(ids, &SESSION)?.0, ..call.query()? };
    Ok(Json(engine.list_sessions(&call.identity.caller, request).await?).into_response())
}

async fn read(State(engine): State<Engine>, ids: Ids, mut call: Call) -> Reply {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Which {
        turn: Option<String>,
    }
    let (name, _) = name(ids, &SESSION)?;
    if let Some(name) = name.strip_suffix(":inspect") {
        let turn = call.query::<Which>()?.turn.map(|number| number.parse()).transpose();
        let turn = turn.map_err(|_| ApiError::invalid("`turn` must be a turn's number"))?;
        return Ok(Json(engine.inspect(&call.identity.caller, name, turn).await?).into_response());
    }
    call.no_query()?;
    let session = match name.strip_suffix(":status") {
        Some(name) => engine.session_status(&call.identity.caller, name).await,
        None => engine.get_session(&call.identity.caller, &name).await,
    };
    Ok(Json(session?).into_response())
}

async fn delete(State(engine): State<Engine>, ids: Ids, call: Call) -> Reply {
    call.no_query()?;
    engine.delete_session(&call.identity.caller, &name(ids, &SESSION)?.0).await?;
    Ok(Json(Empty {}).into_response())
}

async fn custom_method(State(engine): State<Engine>, ids: Ids, mut call: Call) -> Reply {
    match name(ids, &SESSION)?.0.rsplit_once(':') {
        Some((name, "streamChatAiAssistant")) => {
            let request = ChatRequest { name: name.to_owned(), ..call.body().await? };
            let events = engine.chat(&call.identity.caller, chat(request, &call.headers)).await?;
            Ok(respond(events, if call.wants_sse { &SSE } else { &JSON_ARRAY }, &call)?)
        }
        Some((name, "cancelAssistantTurn")) => {
            let request =
                CancelAssistantTurnRequest { name: name.to_owned(), ..call.body().await? };
            Ok(Json(engine.cancel(&call.identity.caller, request).await?).into_response())
        }
        _ => Err(ApiError::new(
            Code::NotFound,
            "a session's methods are :streamChatAiAssistant and :cancelAssistantTurn",
        )),
    }
}

async fn operation(State(engine): State<Engine>, ids: Ids, call: Call) -> Reply {
    call.no_query()?;
    let (name, _) = name(ids, &["projects", "locations", "operations"])?;
    Ok(Json(engine.get_operation(&call.identity.caller, &name).await?).into_response())
}

async fn download(State(engine): State<Engine>, ids: Ids, call: Call) -> Reply {
    call.no_query()?;
    let (session, rest) = name(ids, &SESSION)?;
    let id = rest.first().and_then(|it| it.strip_suffix(":download"));
    let id =
        id.ok_or_else(|| ApiError::new(Code::NotFound, "an artifact's method is :download"))?;
    let artifact = engine.artifact(&call.identity.caller, &session, id).await?;

    // A model chose the type, the name and the content, so no browser may treat it as a page.
    let is_type = |it: &&str| {
        it.contains('/') && it.bytes().all(|b| b.is_ascii_alphanumeric() || b"/+-.".contains(&b))
    };
    let media_type = Some(artifact.mime_type.as_str()).filter(is_type).unwrap_or("text/plain");
    let file_name =
        String::from_iter(url::form_urlencoded::byte_serialize(artifact.display_name.as_bytes()));
    let file_name = file_name.replace('+', "%20").replace('*', "%2A");
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{file_name}")),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
    ];
    Ok((headers, artifact.content).into_response())
}
