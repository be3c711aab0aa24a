//! The ways in which other programs hand in their work: KServe's protocol, a posted picture or frame, and Frigate's
//! detector.

pub mod answer;
mod caller;
mod frame;
mod frigate;
mod kserve;
mod picture;
mod picture_body;
mod upload;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;

use crate::pipeline::{FrameInput, ServedModels};
pub use caller::{Caller, Occupation};
pub use frigate::{Endpoint, Frigate, FrigateChange, FrigateSettings, Subnet};
pub use upload::Upload;
#[cfg(any(test, fuzzing))]
pub use {
    frigate::protocol::Question,
    frigate::zmtp::FrameReader,
    kserve::request::{Ports, parse as parse_infer_request},
};

/// The server must give each request an `Arc<Caller>` as an extension.
pub fn router<S>(models: ServedModels, frames: FrameInput) -> Router<S> {
    let wrong_method = async || {
        let advice = "`infer`, `frame` and the repository's index take POST, and the other routes GET";
        answer::error(StatusCode::METHOD_NOT_ALLOWED, advice)
    };
    let routes = kserve::router()
        .route("/api/models/{model}/infer", post(picture::infer))
        .route("/api/cameras/{camera}/frame", post(frame::post).with_state(frames));
    routes.method_not_allowed_fallback(wrong_method).with_state(models)
}
