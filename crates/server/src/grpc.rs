//! The gRPC routes. They share a port, a guard and an encoding cache with REST.

use crate::Identity;
use crate::body::MAX_BODY_BYTES;
use crate::framing::{Frames, Framing, unbuffered};
use crate::request::chat;
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use axum::routing::{MethodRouter, post, post_service};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use prost::Message;
use std::convert::Infallible;
use tonic::codec::{Codec, Streaming};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tonic_prost::ProstCodec;
use tonic_reflection::server::Builder;
use turnkeep::proto::*;
use turnkeep::{Caller, Engine, Error, Format, TurnId};

const PACKAGE: &str = "google.cloud.ces.v1beta";

/// HTTP/2 pings keep a quiet stream alive.
const GRPC: Framing = Framing {
    format: Format { name: "grpc", encode: frame },
    content_type: "application/grpc",
    opening: None,
    keep_alive: b"",
    closing: b"",
};

/// Each path with its method.
pub fn routes() -> Vec<(String, MethodRouter<Engine>)> {
    let turns = |method| format!("/{PACKAGE}.SessionService/{method}");
    let sessions = |method| format!("/{PACKAGE}.AssistantService/{method}");
    let mut routes = vec![
        (turns("StreamChatAiAssistant"), post(stream_chat)),
        (
            turns("CancelAssistantTurn"),
            unary(|engine, caller, it| async move { engine.cancel(&caller, it).await }),
        ),
        (
            sessions("CreateAssistantSession"),
            unary(|engine, caller, it| async move { engine.create_session(&caller, it).await }),
        ),
        (
            sessions("GetAssistantSession"),
            unary(|engine, caller, it: GetAssistantSessionRequest| async move {
                engine.get_session(&caller, &it.name).await
            }),
        ),
        (
            sessions("ListAssistantSessions"),
            unary(|engine, caller, it| async move { engine.list_sessions(&caller, it).await }),
        ),
        (
            sessions("DeleteAssistantSession"),
            unary(|engine, caller, it: DeleteAssistantSessionRequest| async move {
                engine.delete_session(&caller, &it.name).await
            }),
        ),
        (
            "/google.longrunning.Operations/GetOperation".to_owned(),
            unary(|engine, caller, it: GetOperationRequest| async move {
                engine.get_operation(&caller, &it.name).await
            }),
        ),
    ];
    let reflection = || {
        let api = Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
        api.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let path =
        |version| format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
    routes.extend(reflection().build_v1().map(|service| (path("v1"), post_service(service))));
    routes.extend(
        reflection().build_v1alpha().map(|service| (path("v1alpha"), post_service(service))),
    );
    routes
}

/// The standard health check, which answers like `/readyz`.
pub fn health(engine: Engine) -> Router {
    let check = async |State(engine): State<Engine>, request: Request| {
        let status =
            if engine.ready().is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        let asked = read::<HealthCheckRequest>(request.into_body(), 1024).await;
        answer(asked.map(|_| HealthCheckResponse { status: status.into() }))
    };
    Router::new().route("/grpc.health.v1.Health/Check", post(check)).with_state(engine)
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

pub fn refuse(error: Error) -> Response {
    let mut response = tonic::Status::new((error.code as i32).into(), &error.message).into_http();
    if let Some(wait) = error.retry_after() {
        response.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
    }
    response
}

fn unary<Asked, Answer, F>(call: fn(Engine, Caller, Asked) -> F) -> MethodRouter<Engine>
where
    Asked: Message + Default + 'static,
    Answer: Message + 'static,
    F: Future<Output = Result<Answer, Error>> + Send + 'static,
{
    post(async move |State(engine), identity: axum::Extension<Identity>, body: Body| {
        answer(
            async { call(engine, identity.0.caller, read(body, MAX_BODY_BYTES).await?).await }
                .await,
        )
    })
}

async fn stream_chat(
    State(engine): State<Engine>,
    identity: axum::Extension<Identity>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let open = async {
        let events = engine
            .chat(&identity.caller, chat(read(body, MAX_BODY_BYTES).await?, &headers))
            .await?;
        let (turn, mut frames) = (events.turn_id(), Frames::new(events, &GRPC, &identity));
        Ok(succeed(turn, stream::iter(frames.first()?.map(Ok)).chain(frames)))
    };
    open.await.unwrap_or_else(refuse)
}

async fn read<T: Message + Default + 'static>(body: Body, limit: usize) -> Result<T, Error> {
    let bytes = crate::body::read(body, limit).await.map_err(|refusal| refusal.error)?;
    let decoder = ProstCodec::<(), T>::default().decoder();
    let message =
        Streaming::new_request(decoder, Body::from(bytes), None, Some(limit)).message().await;
    let message = message.map_err(|status| Error::new(Code::InvalidArgument, status.message()))?;
    message.ok_or_else(|| Error::new(Code::InvalidArgument, "the request has no message"))
}

/// A message with gRPC's prefix: no compression, and its length.
fn frame(message: &impl Message, out: &mut Vec<u8>) {
    out.push(0);
    out.extend((message.encoded_len() as u32).to_be_bytes());
    message.encode_raw(out);
}

fn answer(result: Result<impl Message, Error>) -> Response {
    result.map_or_else(refuse, |message| {
        let mut bytes = Vec::new();
        frame(&message, &mut bytes);
        succeed(None, stream::iter([Ok(bytes.into())]))
    })
}

fn succeed(
    turn: Option<TurnId>,
    frames: impl Stream<Item = Result<Bytes, Infallible>> + Send + 'static,
) -> Response {
    let ok = HeaderMap::from_iter([(tonic::Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let frames = frames.map_ok(Frame::data).chain(stream::iter([Ok(Frame::trailers(ok))]));
    unbuffered(Body::new(StreamBody::new(frames)), GRPC.content_type, turn)
}
