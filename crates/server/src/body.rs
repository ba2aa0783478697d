//! Reading a request's body, within its limits.

use crate::budget::UNFINISHED_BODIES;
use crate::error::ApiError;
use axum::body::Body;
use axum::http::StatusCode;
use futures_util::StreamExt;
use hyper::body::Body as _;
use std::time::Duration;
use turnkeep::Code;

pub const MAX_BODY_BYTES: usize = 8 << 20;
const TIME_TO_SEND_BODY: Duration = Duration::from_secs(60);
/// A parsed value takes many times the memory of its text.
const MAX_JSON_VALUES: usize = 200_000;

pub async fn read(body: Body, limit: usize) -> Result<Vec<u8>, ApiError> {
    let too_large = || {
        ApiError::invalid(format!("the limit is {limit} bytes in a body"))
            .with_status(StatusCode::PAYLOAD_TOO_LARGE)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut pieces, mut bytes, mut claim) =
        (body.into_data_stream(), Vec::new(), UNFINISHED_BODIES.claim());
    let read = async {
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|_| ApiError::invalid("the body was cut off"))?;
            if bytes.len() + piece.len() > limit {
                return Err(too_large());
            }
            UNFINISHED_BODIES.admit(bytes.len() + piece.len())?;
            bytes.extend_from_slice(&piece);
            claim.grow_to(bytes.capacity());
        }
        Ok(bytes)
    };
    tokio::time::timeout(TIME_TO_SEND_BODY, read).await.unwrap_or_else(|_| {
        let message = format!("the limit is {TIME_TO_SEND_BODY:?} to send a body");
        Err(ApiError::new(Code::DeadlineExceeded, message).with_status(StatusCode::REQUEST_TIMEOUT))
    })
}

/// Refuses JSON with too many values, before it is parsed.
pub fn check_values(json: &[u8]) -> Result<(), ApiError> {
    let (mut values, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next().filter(|_| json.len() > MAX_JSON_VALUES) {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b',' | b':' | b'[', false) => values += 1,
            _ => {}
        }
    }
    if values > MAX_JSON_VALUES {
        Err(ApiError::invalid(format!("the limit is {MAX_JSON_VALUES} JSON values in a body")))
    } else {
        Ok(())
    }
}
