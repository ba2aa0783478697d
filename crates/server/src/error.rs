//! Errors as Google's REST APIs write them.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use turnkeep::{Code, Error};

pub struct ApiError {
    pub error: Error,
    status: StatusCode,
}

impl ApiError {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Error::new(code, message).into()
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Code::InvalidArgument, message.to_string())
    }

    /// For the cases in which HTTP has a more exact status than the code's own.
    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = StatusCode::from_u16(error.code.http_status());
        Self { error, status: status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR) }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { error, status } = self;
        let body =
            json!({"code": status.as_u16(), "message": error.message, "status": error.code.name()});
        let mut response = (status, Json(json!({"error": body}))).into_response();
        if let Some(wait) = error.retry_after() {
            response.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
        }
        if error.code == Code::Unauthenticated {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
