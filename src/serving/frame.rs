//! `/api/cameras/NAME/frame`, which takes a picture as the next frame of a `push://` camera.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Extension;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::answer::{error, json_answer};
use super::caller::Caller;
use super::picture_body::{decode, read_body};
use super::upload::Upload;
use crate::error::{Result, refuse};
use crate::pipeline::{Denial, FrameInput};
use crate::util::wall_clock;

pub async fn post(
    State(frames): State<FrameInput>,
    Path(camera): Path<String>,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
) -> Response {
    let time = time_in(request.uri().query().unwrap_or_default());
    let upload = Upload::of(request);
    if !frames.has_camera(&camera) {
        return error(StatusCode::NOT_FOUND, "there is no such camera. /api/status lists them");
    }
    let _occupation = caller.occupy();
    let answer = async {
        let time = time?;
        let slot = frames.begin_post(&camera, Some(caller.host))?;
        let body = read_body(upload, &slot).await?;
        let frame = slot.compute(move || decode(&body)).await?;
        slot.reserve(frame.bytes().len() as u64)?;
        let [width, height] = frame.size();
        frames.post(&slot, camera.clone(), frame, time).await?;
        Ok::<_, Denial>(json_answer(&json!({"camera": camera, "width": width, "height": height})))
    };
    answer.await.into_response()
}

/// Returns the frame's time, which is now unless the query gives one.
fn time_in(query: &str) -> Result<SystemTime> {
    let mut time = wall_clock::now();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        if key != "time" {
            refuse!("the query may have only `time`, in seconds since 1970");
        }
        let seconds = value.parse::<f64>().unwrap_or(f64::NAN);
        if !(0.0..=wall_clock::LATEST.as_secs_f64()).contains(&seconds) {
            refuse!("`time` must be the seconds since 1970, such as 1767225600.25");
        }
        // A float holds today's time only to a fraction of a microsecond, so .1 would be published as .099.
        time = SystemTime::UNIX_EPOCH + Duration::from_micros((seconds * 1e6).round() as u64);
    }
    Ok(time)
}
