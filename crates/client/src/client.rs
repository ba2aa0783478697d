//! The methods of the API.

use crate::patience::Patience;
use crate::{Error, Turn};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::time::Duration;
use turnkeep_proto::*;

/// Three keep-alives in a row have failed to come.
const SILENCE: Duration = Duration::from_secs(45);

/// A connection to a server, or to a load balancer in front of several. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: Option<reqwest::header::HeaderValue>,
    pub(crate) patience: Duration,
}

impl Client {
    /// A client for the server at `url`, such as `http://127.0.0.1:7430`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            Error::Invalid("the server's URL must look like http://127.0.0.1:7430".into())
        })?;
        let http = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(SILENCE);
        // Plain HTTP has no use for the system's roots, which take long to load.
        let http = if url.scheme() == "http" { http.tls_certs_only([]) } else { http };
        Ok(Self { http: http.build()?, url, token: None, patience: Duration::from_secs(300) })
    }

    /// Sends this bearer token with each request.
    pub fn token(mut self, token: &str) -> Result<Self, Error> {
        let value = format!("Bearer {}", token.trim()).parse();
        self.token
            .insert(
                value.map_err(|_| Error::Invalid("the token cannot be sent in a header".into()))?,
            )
            .set_sensitive(true);
        Ok(self)
    }

    /// How long to keep trying while the server is away. Five minutes by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Opens a turn, or attaches to the latest if the request has no new input.
    pub async fn chat(&self, request: ChatRequest) -> Result<Turn, Error> {
        Turn::open(self.clone(), request, None).await
    }

    /// Attaches to the turn with this id.
    pub async fn attach(&self, request: ChatRequest, turn_id: &str) -> Result<Turn, Error> {
        Turn::open(self.clone(), request, Some(turn_id.to_owned())).await
    }

    /// Stops the turn with this id, or whichever is live if that is empty. Says whether it did.
    pub async fn cancel(&self, session: &str, turn_id: &str) -> Result<bool, Error> {
        let body = CancelAssistantTurnRequest { name: String::new(), turn_id: turn_id.to_owned() };
        let request =
            self.request(Method::POST, &format!("{session}:cancelAssistantTurn")).json(&body);
        Ok(read::<CancelAssistantTurnResponse>(send(request).await?).await?.cancelled)
    }

    /// Makes a session.
    pub async fn create_session(
        &self,
        request: &CreateAssistantSessionRequest,
    ) -> Result<AssistantSession, Error> {
        read(
            send(
                self.request(Method::POST, &format!("{}/assistantSessions", request.parent))
                    .json(request),
            )
            .await?,
        )
        .await
    }

    /// A session with its history.
    pub async fn get_session(&self, name: &str) -> Result<AssistantSession, Error> {
        read(self.get(self.request(Method::GET, name)).await?).await
    }

    /// A session without its history.
    pub async fn session_status(&self, name: &str) -> Result<AssistantSession, Error> {
        self.get_session(&format!("{name}:status")).await
    }

    /// A page of an app's sessions.
    pub async fn list_sessions(
        &self,
        request: &ListAssistantSessionsRequest,
    ) -> Result<ListAssistantSessionsResponse, Error> {
        read(
            self.get(
                self.request(Method::GET, &format!("{}/assistantSessions", request.parent))
                    .query(request),
            )
            .await?,
        )
        .await
    }

    /// Removes a session with all that it holds.
    pub async fn delete_session(&self, name: &str) -> Result<(), Error> {
        send(self.request(Method::DELETE, name)).await.map(drop)
    }

    /// How an operation stands.
    pub async fn get_operation(&self, name: &str) -> Result<Operation, Error> {
        read(self.get(self.request(Method::GET, name)).await?).await
    }

    /// The content of a finalized artifact.
    pub async fn download(&self, session: &str, artifact_id: &str) -> Result<String, Error> {
        let request =
            self.request(Method::GET, &format!("{session}/artifacts/{artifact_id}:download"));
        Ok(self.get(request).await?.text().await?)
    }

    /// The records of the turn with this number, or of the latest.
    pub async fn inspect(&self, session: &str, turn: Option<u32>) -> Result<Value, Error> {
        let request =
            self.request(Method::GET, &format!("{session}:inspect")).query(&[("turn", turn)]);
        read(self.get(request).await?).await
    }

    /// Each part of `name` is escaped, so none can reach into the query.
    pub(crate) fn request(&self, method: Method, name: &str) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1beta").extend(name.split('/'));
        }
        self.token.iter().fold(self.http.request(method, url), |request, token| {
            request.header("authorization", token)
        })
    }

    /// Sends a request that is safe to repeat, until it gets through.
    pub(crate) async fn get(&self, request: RequestBuilder) -> Result<Response, Error> {
        let mut patience = Patience::new(self.patience);
        loop {
            let Some(copy) = request.try_clone() else { return send(request).await };
            match send(copy).await {
                Err(error) => patience.bear(error).await?,
                response => return response,
            }
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Error> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = response
        .headers()
        .get("retry-after")
        .and_then(|it| it.to_str().ok()?.parse().ok())
        .map(Duration::from_secs);
    let body: Value = response.json().await.unwrap_or_default();
    Err(match (body["error"]["status"].as_str(), body["error"]["message"].as_str()) {
        (Some(code), Some(message)) => {
            Error::Refused { code: Code::from_name(code), message: message.into(), retry_after }
        }
        // A proxy with nothing behind it.
        _ if status.is_server_error() => Error::Unreachable(status.to_string()),
        _ => Error::Invalid(format!("what answers at this URL is not Turnkeep: it says {status}")),
    })
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T, Error> {
    serde_json::from_slice(&response.bytes().await?)
        .map_err(|error| Error::Invalid(format!("the answer cannot be read: {error}")))
}
