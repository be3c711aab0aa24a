//! `/api/models/NAME/infer`, which takes a picture and answers with its result.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::answer::{JSON, body_holding_slot, error};
use super::caller::{Caller, Occupation};
use super::picture_body::{decode, read_body};
use super::upload::Upload;
use crate::pipeline::{ClientCall, Denial, ServedModels};
use crate::util::json::to_json;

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
    let body = read_body(upload, &call.slot).await?;
    let result = call.infer_picture(move || decode(&body)).await?;
    let json = call.compute(move |_| Ok(to_json(&result) + "\n")).await?;
    Ok(([(CONTENT_TYPE, JSON)], body_holding_slot(vec![json.into()], call, occupation)).into_response())
}
