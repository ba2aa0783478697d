//! One client interface over all three wires.

use crate::{APP, Events, eventually};
use prost::Message;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tonic::transport::Channel;
use tonic_prost::ProstCodec;
use turnkeep::proto::*;
use turnkeep::{Chat, Error, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Sse,
    JsonArray,
    Grpc,
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub wire: Wire,
    pub token: Option<String>,
    pub http: reqwest::Client,
}

const TURNS: &str = "/google.cloud.ces.v1beta.SessionService";
const SESSIONS: &str = "/google.cloud.ces.v1beta.AssistantService";

fn cut(error: impl std::fmt::Display) -> Error {
    Error::new(Code::Unavailable, format!("no connection: {error}"))
}

fn refused(status: tonic::Status) -> Error {
    Error::new(Code::from_number(status.code() as i32), status.message())
}

impl Api {
    pub fn new(url: &str, wire: Wire) -> Self {
        // No test speaks TLS through this client, so it is spared loading the system's roots.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url: url.to_owned(), wire, token: None, http }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/v1beta/{path}", self.url));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn send(request: RequestBuilder) -> Result<reqwest::Response, Error> {
        let response = request.send().await.map_err(cut)?;
        let status = response.status().as_u16();
        if status == 200 {
            return Ok(response);
        }
        let body: Value = response.json().await.map_err(cut)?;
        let error = &body["error"];
        assert_eq!(error["code"], status);
        let code = Code::from_name(error["status"].as_str().unwrap());
        assert!([code.http_status(), 405, 408, 413, 415].contains(&status), "{body}");
        Err(Error::new(code, error["message"].as_str().unwrap()))
    }

    async fn grpc<T>(
        &self,
        message: T,
    ) -> Result<(tonic::client::Grpc<Channel>, tonic::Request<T>), Error> {
        let channel =
            Channel::from_shared(self.url.clone()).unwrap().connect().await.map_err(cut)?;
        let (mut client, mut request) =
            (tonic::client::Grpc::new(channel), tonic::Request::new(message));
        client.ready().await.map_err(cut)?;
        if let Some(token) = &self.token {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        Ok((client, request))
    }

    async fn unary<Asked, Answer>(
        &self,
        rest: RequestBuilder,
        method: String,
        asked: Asked,
    ) -> Result<Answer, Error>
    where
        Asked: Message + 'static,
        Answer: Message + Default + DeserializeOwned + 'static,
    {
        if self.wire != Wire::Grpc {
            return Ok(from_json(&Self::send(rest).await?.bytes().await.map_err(cut)?).unwrap());
        }
        let (mut client, request) = self.grpc(asked).await?;
        let answer = client.unary(request, method.parse().unwrap(), ProstCodec::default()).await;
        answer.map(tonic::Response::into_inner).map_err(refused)
    }

    pub async fn chat(&self, chat: impl Into<Chat>) -> Result<Events, Error> {
        let Chat { request, idempotency_key, turn_id, .. } = chat.into();
        let headers = [("idempotency-key", idempotency_key), ("turnkeep-turn-id", turn_id)];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        if self.wire == Wire::Grpc {
            let (mut client, mut request) = self.grpc(request).await?;
            headers.for_each(|(name, value)| {
                _ = request.metadata_mut().insert(name, value.parse().unwrap())
            });
            let method = format!("{TURNS}/StreamChatAiAssistant").parse().unwrap();
            let response = client.server_streaming(request, method, ProstCodec::default()).await;
            return response.map(Events::grpc).map_err(refused);
        }
        let alt = if self.wire == Wire::Sse { "sse" } else { "json" };
        let post = self
            .request(Method::POST, &format!("{}:streamChatAiAssistant?alt={alt}", request.name));
        let post = headers.fold(post, |post, (name, value)| post.header(name, value));
        Ok(Events::rest(Self::send(post.json(&request)).await?, self.wire))
    }

    pub async fn say(&self, name: &str, text: &str) -> Events {
        self.chat(ChatRequest::message(name, text)).await.unwrap()
    }

    pub async fn attach(&self, name: &str) -> Events {
        self.chat(ChatRequest::attach(name)).await.unwrap()
    }

    /// Sends a request and reads its turn to the end.
    pub async fn turn(&self, chat: impl Into<Chat>) -> View {
        self.chat(chat).await.unwrap().view().await
    }

    pub async fn cancel(&self, name: &str, turn_id: &str) -> Result<bool, Error> {
        let asked = CancelAssistantTurnRequest { name: name.into(), turn_id: turn_id.into() };
        let rest = self.request(Method::POST, &format!("{name}:cancelAssistantTurn")).json(&asked);
        let answer = self.unary(rest, format!("{TURNS}/CancelAssistantTurn"), asked).await;
        answer.map(|answer: CancelAssistantTurnResponse| answer.cancelled)
    }

    pub async fn create(
        &self,
        id: &str,
        messages: Vec<AssistantMessage>,
    ) -> Result<AssistantSession, Error> {
        let asked = CreateAssistantSessionRequest {
            parent: APP.into(),
            assistant_session_id: id.into(),
            assistant_session_messages: messages,
        };
        let rest = self.request(Method::POST, &format!("{APP}/assistantSessions")).json(&asked);
        self.unary(rest, format!("{SESSIONS}/CreateAssistantSession"), asked).await
    }

    pub async fn get(&self, name: &str) -> Result<AssistantSession, Error> {
        let asked = GetAssistantSessionRequest { name: name.into() };
        self.unary(
            self.request(Method::GET, name),
            format!("{SESSIONS}/GetAssistantSession"),
            asked,
        )
        .await
    }

    pub async fn list(
        &self,
        size: i32,
        token: &str,
        filter: &str,
    ) -> Result<ListAssistantSessionsResponse, Error> {
        let (parent, page_token, filter) = (APP.into(), token.into(), filter.into());
        let asked = ListAssistantSessionsRequest { parent, page_size: size, page_token, filter };
        let rest = self.request(Method::GET, &format!("{APP}/assistantSessions")).query(&asked);
        self.unary(rest, format!("{SESSIONS}/ListAssistantSessions"), asked).await
    }

    pub async fn delete(&self, name: &str) -> Result<Empty, Error> {
        let asked = DeleteAssistantSessionRequest { name: name.into() };
        self.unary(
            self.request(Method::DELETE, name),
            format!("{SESSIONS}/DeleteAssistantSession"),
            asked,
        )
        .await
    }

    pub async fn operation(&self, name: &str) -> Result<Operation, Error> {
        let method = "/google.longrunning.Operations/GetOperation".to_owned();
        self.unary(
            self.request(Method::GET, name),
            method,
            GetOperationRequest { name: name.into() },
        )
        .await
    }

    /// The status of the live turn, if there is one.
    pub async fn status(&self, name: &str) -> Option<active_turn_info::Status> {
        self.get(name).await.unwrap().active_turn.map(|turn| turn.status())
    }

    pub async fn until_status(&self, name: &str, status: Option<active_turn_info::Status>) {
        eventually(&format!("{name} is {status:?}"), async || self.status(name).await == status)
            .await;
    }

    /// The history as JSON, without its times.
    pub async fn history(&self, name: &str) -> Value {
        let mut messages = self.get(name).await.unwrap().messages;
        for message in &mut messages {
            assert!(message.event_time.take().is_some());
            message.chunks.iter_mut().for_each(|chunk| chunk.create_time = None);
        }
        serde_json::to_value(messages).unwrap()
    }
}
