//! The answers that the routes for other programs have in common.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use serde_json::{Value, json};

use super::caller::Occupation;
use super::upload;
use crate::pipeline::{ClientCall, Denial, QueueSlot, Reason};

pub const JSON: &str = "application/json";
/// An answer holds its slot in the queue, so its client has only this long to read it.
const READING_TIMEOUT: Duration = Duration::from_secs(30);

pub fn json_answer(value: &Value) -> Response {
    ([(CONTENT_TYPE, JSON)], value.to_string()).into_response()
}

pub fn error(status: StatusCode, message: &str) -> Response {
    (status, json_answer(&json!({"error": message}))).into_response()
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let status = match self.reason {
            Reason::Full => {
                return (
                    [(RETRY_AFTER, upload::RETRY_AFTER.as_secs())],
                    error(StatusCode::TOO_MANY_REQUESTS, &self.message),
                )
                    .into_response();
            }
            Reason::Invalid | Reason::Gone => StatusCode::BAD_REQUEST,
            Reason::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Reason::Slow => StatusCode::REQUEST_TIMEOUT,
            Reason::Expired => StatusCode::GATEWAY_TIMEOUT,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Reason::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        error(status, &self.message)
    }
}

/// What an answer holds until all of it has been sent.
struct Held {
    _slot: QueueSlot,
    _occupation: Occupation,
}

struct BodyPart {
    bytes: Bytes,
    _held: Arc<Held>,
}

impl AsRef<[u8]> for BodyPart {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Makes a body of these parts, one after another. The request keeps its slot in the queue until they are sent.
pub fn body_holding_slot(parts: Vec<Bytes>, call: &ClientCall, occupation: Occupation) -> Response {
    occupation.must_end_within(READING_TIMEOUT);
    let held = Arc::new(Held { _slot: call.slot.clone(), _occupation: occupation });
    let length: usize = parts.iter().map(Bytes::len).sum();
    let part = move |bytes| Ok::<_, Infallible>(Bytes::from_owner(BodyPart { bytes, _held: held.clone() }));
    ([(CONTENT_LENGTH, length)], Body::from_stream(stream::iter(parts.into_iter().map(part)))).into_response()
}
