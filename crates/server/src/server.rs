//! Putting the routes together.

use crate::error::ApiError;
use crate::guard::{Guard, admit};
use crate::request::TURN_ID;
use crate::{Auth, Origin, rest};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::routing::{MethodRouter, get};
use std::sync::Arc;
use std::time::Duration;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use turnkeep::{Code, Engine};

/// An engine's HTTP interface.
#[derive(Clone)]
pub struct Server {
    pub(crate) engine: Engine,
    pub(crate) auth: Auth,
    origins: Vec<Origin>,
    metrics: Option<Arc<dyn Fn() -> String + Send + Sync>>,
}

impl Server {
    /// Serves `engine` to the callers that `auth` lets in.
    pub fn new(engine: Engine, auth: Auth) -> Self {
        Self { engine, auth, origins: Vec::new(), metrics: None }
    }

    /// Lets pages from these origins call the API.
    pub fn allow_origins(mut self, origins: impl IntoIterator<Item = Origin>) -> Self {
        self.origins.extend(origins);
        self
    }

    /// Serves what `render` returns at `/metrics`, to any authenticated caller. The engine reports
    /// to the `metrics` crate's global recorder.
    pub fn metrics(self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { metrics: Some(Arc::new(render)), ..self }
    }

    /// The API's routes and nothing else, to merge into your own router.
    pub fn router(&self) -> Router {
        let wrong_method = || async {
            let error =
                ApiError::new(Code::Unimplemented, "this path does not take that HTTP method");
            error.with_status(StatusCode::METHOD_NOT_ALLOWED)
        };
        let guard = Arc::new(Guard { auth: self.auth.clone(), origins: self.origins.clone() });
        let router = self
            .routes()
            .into_iter()
            .fold(Router::new(), |all, (path, methods)| {
                all.route(&path, methods.fallback(wrong_method))
            })
            .route_layer(axum::middleware::from_fn_with_state(guard, admit));
        let router = if self.origins.is_empty() { router } else { router.route_layer(self.cors()) };
        router.with_state(self.engine.clone())
    }

    /// The paths of [`router`](Self::router), in axum's notation.
    pub fn paths(&self) -> Vec<String> {
        self.routes().into_iter().map(|(path, _)| path).collect()
    }

    /// A whole application: the API, the console, `/healthz` and `/readyz`.
    pub fn app(&self) -> Router {
        let engine = self.engine.clone();
        let ready =
            move || std::future::ready(engine.ready().map(|()| "ready\n").map_err(ApiError::from));
        let app = self.router().merge(crate::console::router());
        #[cfg(feature = "grpc")]
        let app = app.merge(crate::grpc::health(self.engine.clone()));
        app.route("/healthz", get(|| async { "ok\n" })).route("/readyz", get(ready)).fallback(
            || async {
                let paths = "/v1beta/projects/*/locations/*/apps/*/assistantSessions";
                ApiError::new(Code::NotFound, format!("no such path; sessions are under {paths}"))
            },
        )
    }

    /// Every guarded path with its methods.
    fn routes(&self) -> Vec<(String, MethodRouter<Engine>)> {
        let mut routes = rest::routes();
        routes.extend(crate::ai_sdk::routes());
        #[cfg(feature = "grpc")]
        routes.extend(crate::grpc::routes());
        if let Some(render) = self.metrics.clone() {
            let scrape = async move |State(engine): State<Engine>| {
                engine.record_gauges();
                render()
            };
            routes.push(("/metrics".into(), get(scrape)));
        }
        routes
    }

    fn cors(&self) -> CorsLayer {
        CorsLayer::new()
            .allow_origin(AllowOrigin::list(self.origins.iter().map(|origin| origin.0.clone())))
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([HeaderName::from_static(TURN_ID), header::RETRY_AFTER])
            .max_age(Duration::from_secs(3600))
    }
}
