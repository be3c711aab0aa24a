//! What each path below `/v2` answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use bytes::Bytes;
use serde_json::{Value, json};

use super::request::{InferRequest, Ports, parse};
use super::response::{InferResponse, encode};
use super::{VERSION, batch, description};
use crate::pipeline::{ClientCall, Denial, Reason, ServedModel, ServedModels};
use crate::serving::answer::{JSON, body_holding_slot, error, json_answer};
use crate::serving::picture_body::MAX_PICTURE_BYTES;
use crate::serving::{Caller, Occupation, Upload};

const JSON_LENGTH: &str = "inference-header-content-length";
/// This is allowed for all of a request's JSON but its values.
const ENVELOPE_BYTES: u64 = 64 << 10;
const QUICKLY_READ_BYTES: usize = 4 << 10;
/// One value as text takes at most this much as Python writes it, with a comma and some space.
const BYTES_AS_TEXT: u64 = 32;
/// One value as text takes at most this much in an answer.
const BYTES_AS_OUR_TEXT: u64 = 16;

/// The model that the path names, or why there is none.
struct NamedModel(Result<ServedModel, String>);

impl FromRequestParts<ServedModels> for NamedModel {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, serving: &ServedModels) -> Result<Self, Response> {
        let path = Path::<BTreeMap<String, String>>::from_request_parts(parts, serving).await;
        let path = path.map_err(|cause| error(StatusCode::BAD_REQUEST, &cause.body_text()))?;
        let is_our_version = path.get("version").is_none_or(|version| version == VERSION);
        Ok(Self(match serving.served_model(path.get("model").map_or("", |name| name)) {
            Ok(_) if !is_our_version => Err(format!("a model has only the version {VERSION}")),
            found => found,
        }))
    }
}

impl NamedModel {
    fn answer(self, answer: impl FnOnce(&ServedModel) -> Response) -> Response {
        self.0.map_or_else(|cause| error(StatusCode::NOT_FOUND, &cause), |model| answer(&model))
    }
}

pub fn router() -> Router<ServedModels> {
    let mut router = Router::new()
        .route("/v2", get(async |State(serving)| if_serving(&serving, |_| json_answer(&about_server()))))
        .route(
            "/v2/health/live",
            get(async |State(serving)| if_serving(&serving, |_| json_answer(&json!({"live": true})))),
        )
        .route("/v2/health/ready", get(server_ready))
        .route("/v2/repository/index", post(index))
        .route("/v2/models/stats", any(not_offered))
        .route("/v2/{*rest}", any(not_offered));
    for model in ["/v2/models/{model}", "/v2/models/{model}/versions/{version}"] {
        let described_by = |describe: fn(&ServedModel) -> Value| {
            get(async move |named: NamedModel| named.answer(|model| json_answer(&describe(model))))
        };
        router = router
            .route(model, described_by(description::metadata))
            .route(&format!("{model}/config"), described_by(description::config))
            .route(&format!("{model}/ready"), get(async |named: NamedModel| named.answer(model_ready)))
            .route(&format!("{model}/infer"), post(infer));
    }
    router
}

fn about_server() -> Value {
    json!({"name": "tasuki", "version": env!("CARGO_PKG_VERSION"), "extensions": ["binary_tensor_data", "model_configuration"]})
}

fn if_serving(serving: &ServedModels, answer: impl FnOnce(&[ServedModel]) -> Response) -> Response {
    match &serving.served_models()[..] {
        [] => error(StatusCode::NOT_FOUND, "no model is served. Give one a table [models.NAME.serve]"),
        models => answer(models),
    }
}

/// `answer` has the fields that the protocol asks for beside `ready`.
fn ready(mut answer: Value, unavailable_reason: Option<String>) -> Response {
    answer["ready"] = unavailable_reason.is_none().into();
    let Some(cause) = unavailable_reason else { return json_answer(&answer) };
    answer["error"] = cause.into();
    (StatusCode::SERVICE_UNAVAILABLE, json_answer(&answer)).into_response()
}

fn model_ready(model: &ServedModel) -> Response {
    ready(json!({"name": model.name()}), model.unavailable_reason())
}

async fn server_ready(State(serving): State<ServedModels>) -> Response {
    let unavailable_reason =
        |model: &ServedModel| Some(format!("model {}: {}", model.name(), model.unavailable_reason()?));
    if_serving(&serving, |models| {
        ready(json!({}), serving.health_error().or_else(|| models.iter().find_map(unavailable_reason)))
    })
}

async fn index(State(serving): State<ServedModels>) -> Response {
    if_serving(&serving, |models| json_answer(&models.iter().map(description::index_entry).collect()))
}

async fn not_offered(uri: Uri) -> Response {
    let parts: Vec<&str> = uri.path().split('/').skip(2).collect();
    let cause = match parts[..] {
        ["systemsharedmemory" | "cudasharedmemory", ..] => "shared memory is not offered. Send the tensors in the body",
        ["repository", "models", ..] => "clients cannot load or unload models. Change the configuration, and reload it",
        ["models", .., "stats"] => "statistics are not offered here. See /api/status and /metrics",
        _ => return error(StatusCode::NOT_FOUND, "there is nothing here. Try /v2/models/NAME"),
    };
    error(StatusCode::BAD_REQUEST, cause)
}

async fn infer(named: NamedModel, Extension(caller): Extension<Arc<Caller>>, request: Request) -> Response {
    let upload = Upload::of(request);
    let call = match named.0 {
        Ok(model) => model.begin_call(Some(caller.host)),
        Err(cause) => return error(StatusCode::NOT_FOUND, &cause),
    };
    let outcome = answer(&call, upload, caller.occupy()).await;
    call.conclude(outcome).into_response()
}

/// The most that a request for the model's inputs can need.
fn body_limit(model: &ServedModel, json_length: Option<usize>) -> u64 {
    let Some(signature) = model.signature() else { return MAX_PICTURE_BYTES };
    let max_items = batch::max_items(model) as u64;
    let item_as_text = BYTES_AS_TEXT * signature.inputs.iter().map(|input| input.elements() as u64).sum::<u64>();
    let as_text = (max_items * item_as_text).min(model.queue_limit().max(item_as_text));
    let as_binary = max_items * model.input_bytes();
    ENVELOPE_BYTES + json_length.map_or(as_text, |length| as_text.min(length as u64) + as_binary)
}

async fn read_request(call: &ClientCall, body: Bytes, json_length: Option<usize>) -> Result<InferRequest, Denial> {
    let read = move |model: &ServedModel| {
        let ports = Ports {
            inputs: model.signature().map_or(&[], |signature| &signature.inputs),
            outputs: model.signature().map_or(&[], |signature| &signature.outputs),
            max_items: batch::max_items(model),
        };
        Ok(parse(&body, json_length, ports)?)
    };
    // Binary tensors are not even looked at, so that is quicker than handing it to a worker.
    let is_quickly_read = json_length.is_some_and(|length| length <= QUICKLY_READ_BYTES);
    if is_quickly_read { read(&call.model) } else { call.compute(read).await }
}

async fn answer(call: &ClientCall, upload: Upload, occupation: Occupation) -> Result<Response, Denial> {
    let json_length = upload.header(JSON_LENGTH).map(str::parse::<usize>).transpose();
    let json_length =
        json_length.map_err(|_| Reason::Invalid.because("Inference-Header-Content-Length is not a number"))?;
    // An item holds its outputs, and its inputs once more if they come as text.
    let item_bytes = call.model.output_bytes() + json_length.map_or(call.model.input_bytes(), |_| 0);
    call.slot.reserve(item_bytes)?;
    let body = upload.read(body_limit(&call.model, json_length), &call.slot).await;
    let body = body.map_err(|denial| batch::with_limit_explained(denial, &call.model))?;
    let arrived = Instant::now();
    let InferRequest { id, items, outputs: wanted, timeout } = read_request(call, body, json_length).await?;
    if items.len() > 1 {
        batch::check_outputs(&call.model, &wanted)?;
    }
    call.slot.reserve((items.len() as u64 - 1) * item_bytes)?;
    if wanted.iter().any(|output| !output.is_binary) {
        call.slot.reserve(items.len() as u64 * call.model.output_values() * BYTES_AS_OUR_TEXT)?;
    }
    // Each item waits for a turn of its own, so a batch costs the cameras and other clients what single requests do.
    let mut item_outputs = Vec::new();
    for tensors in items {
        // The client's own time-out is for the whole request, and the usual one for each item.
        let waits_from = if timeout.is_some() { arrived } else { Instant::now() };
        item_outputs.push(call.infer_tensors(tensors, waits_from, timeout).await?);
    }
    let write = move |model: &ServedModel| {
        let item_outputs = item_outputs.into_iter().map(|outputs| outputs.read()).collect::<Result<_, _>>()?;
        Ok(encode(model.name(), id.as_deref(), &wanted, batch::join(item_outputs, &wanted)?)?)
    };
    let InferResponse { json, binary_tensors } = call.compute(write).await?;
    Ok(if binary_tensors.is_empty() {
        ([(CONTENT_TYPE, JSON)], body_holding_slot(vec![json], call, occupation)).into_response()
    } else {
        ([(JSON_LENGTH, json.len())], body_holding_slot([vec![json], binary_tensors].concat(), call, occupation))
            .into_response()
    })
}
