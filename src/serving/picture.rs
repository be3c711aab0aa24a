//! `/api/models/NAME/infer`, which takes a picture and answers with its result.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

use super::answer::{JSON, body_holding_slot, error};
use super::caller::{Caller, Occupation};
use super::upload::Upload;
use crate::camera::{decode_picture, picture_size};
use crate::pipeline::{ClientCall, Denial, Reason, ServedModels};
use crate::util::json::to_json;
use crate::vision::{Frame, check_frame_size};

pub const MAX_PICTURE_BYTES: u64 = 32 << 20;
/// An 8K picture has just fewer.
const MAX_PIXELS: usize = 1 << 25;
/// Pictures with more pixels are decoded one at a time, since each can take hundreds of MiB meanwhile.
const MANY_PIXELS: usize = 1 << 22;

pub async fn infer(
    State(serving): State<ServedModels>,
    Path(name): Path<String>,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
) -> Response {
    let upload = Upload::of(request);
    let mut call = match serving.served_model(&name) {
        Ok(model) => model.begin_call(Some(caller.host)),
        Err(cause) => return error(StatusCode::NOT_FOUND, &cause),
    };
    let outcome = answer(&mut call, upload, caller.occupy()).await;
    call.conclude(outcome).into_response()
}

async fn answer(call: &mut ClientCall, upload: Upload, occupation: Occupation) -> Result<Response, Denial> {
    if upload.header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("multipart/")) {
        return Err(
            Reason::Invalid.because("the body must be the picture itself, not a form. Use curl's --data-binary @FILE")
        );
    }
    let body = upload.read(MAX_PICTURE_BYTES, call).await?;
    let result = call.infer_picture(move || decode(&body)).await?;
    let json = call.compute(move |_| Ok(to_json(&result) + "\n")).await?;
    Ok(([(CONTENT_TYPE, JSON)], body_holding_slot(vec![json.into()], call, occupation)).into_response())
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
