//! What the routes that run a client's request share, and the one that takes a picture.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::connections::{Caller, Occupation};
use super::upload::{self, Upload};
use crate::camera::{decode_picture, picture_size};
use crate::outlets::json::to_json;
use crate::pipeline::{Denial, Place, Reason, ServedModels, Visit};
use crate::vision::{Frame, check_frame_size};

pub const JSON: &str = "application/json";
pub const MAX_PICTURE_BYTES: u64 = 32 << 20;
/// An 8K picture has just fewer.
const MAX_PIXELS: usize = 1 << 25;
/// Pictures with more pixels are decoded one at a time, since each can take hundreds of MiB meanwhile.
const MANY_PIXELS: usize = 1 << 22;
/// An answer holds its place in the queue, so its client has only this long to read it.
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

/// A part of an answer's body, with what the answer holds until it has left.
struct Leaving {
    bytes: Bytes,
    _held: Arc<(Arc<Place>, Occupation)>,
}

impl AsRef<[u8]> for Leaving {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A body of these parts, one after another.
pub fn leaving(parts: Vec<Bytes>, visit: &Visit, occupation: Occupation) -> Response {
    occupation.must_end_within(READING_TIMEOUT);
    let (held, length) = (Arc::new((visit.place(), occupation)), parts.iter().map(Bytes::len).sum::<usize>());
    let part = move |bytes| Ok::<_, Infallible>(Bytes::from_owner(Leaving { bytes, _held: held.clone() }));
    ([(CONTENT_LENGTH, length)], Body::from_stream(stream::iter(parts.into_iter().map(part)))).into_response()
}

pub async fn infer_picture(
    State(serving): State<ServedModels>,
    Path(name): Path<String>,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
) -> Response {
    let upload = Upload::of(request);
    let mut visit = match serving.served_model(&name) {
        Ok(model) => model.visit(Some(caller.host)),
        Err(cause) => return error(StatusCode::NOT_FOUND, &cause),
    };
    let outcome = answer_picture(&mut visit, upload, caller.occupy()).await;
    visit.conclude(outcome).into_response()
}

async fn answer_picture(visit: &mut Visit, upload: Upload, occupation: Occupation) -> Result<Response, Denial> {
    if upload.header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("multipart/")) {
        return Err(
            Reason::Invalid.because("the body must be the picture itself, not a form. Use curl's --data-binary @FILE")
        );
    }
    let body = upload.read(MAX_PICTURE_BYTES, visit).await?;
    let result = visit.infer_picture(move || decode(&body)).await?;
    let json = visit.compute(move |_| Ok(to_json(&result) + "\n")).await?;
    Ok(([(CONTENT_TYPE, JSON)], leaving(vec![json.into()], visit, occupation)).into_response())
}

fn decode(body: &[u8]) -> Result<Frame, Denial> {
    static DECODING_LARGE_ONE: Mutex<()> = Mutex::new(());
    let invalid = |error: crate::error::Error| {
        Reason::Invalid.because(error.about("the body").with_remedy("With curl, send it with --data-binary @FILE"))
    };
    let [width, height] = picture_size(body).map_err(invalid)?;
    check_frame_size(width, height).map_err(|error| Reason::TooLarge.because(error))?;
    if width * height > MAX_PIXELS {
        return Err(Reason::TooLarge
            .because(format!("a picture of {width} × {height} is over the limit of 33 megapixels. Scale it down")));
    }
    let _alone = (width * height > MANY_PIXELS).then(|| DECODING_LARGE_ONE.lock());
    decode_picture(body).map_err(invalid)
}
