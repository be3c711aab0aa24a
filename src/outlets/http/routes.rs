//! What each path answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use parking_lot::Mutex;

use super::pictures::{Form, Picture, Pictures};
use super::serving::{self, JSON};
use super::{access, events, kserve, metrics, page, stream};
use crate::outlets::json::to_json;
use crate::outlets::live::Live;

/// However many ask, an answer is made only so often: making it takes the locks that models need.
#[derive(Default)]
struct Reused(Mutex<Option<(Instant, Bytes)>>);

impl Reused {
    fn or_make(&self, make: impl FnOnce() -> String) -> Bytes {
        let mut kept = self.0.lock();
        kept.take_if(|(made, _)| made.elapsed() > Duration::from_millis(100));
        kept.get_or_insert_with(|| (Instant::now(), make().into())).1.clone()
    }
}

struct Site {
    live: Arc<Live>,
    pictures: Pictures,
}

pub fn router(live: Arc<Live>, token: access::Token) -> Router {
    let made_by = |kind: &'static str, make: fn(&Live) -> String| {
        let reused = Arc::<Reused>::default();
        get(async move |State(site): State<Arc<Site>>| ([(CONTENT_TYPE, kind)], reused.or_make(|| make(&site.live))))
    };
    let drawn =
        async |State(site): State<Arc<Site>>, Path(camera): Path<String>| site.picture(&camera, Form::Drawn).await;
    let for_clients = kserve::router().route("/api/models/{model}/infer", post(serving::infer_picture));
    let for_clients = for_clients.method_not_allowed_fallback(async || {
        let advice = "`infer` and the repository's index take POST, and the other routes GET";
        serving::error(StatusCode::METHOD_NOT_ALLOWED, advice)
    });
    page::router()
        .merge(for_clients.with_state(live.handles.serving.clone()))
        .route("/api/stream", get(stream::follow).with_state(live.clone()))
        .merge(events::router(live.destinations.history.clone()))
        .route("/api/status", made_by(JSON, |live| to_json(&live.snapshot())))
        .route("/api/recent", made_by(JSON, |live| live.recent_past().to_string()))
        .route(
            "/metrics",
            made_by("text/plain; version=0.0.4; charset=utf-8", |live| metrics::render(&live.snapshot())),
        )
        .route("/healthz", get(health))
        .route("/cameras/{camera}/snapshot.jpg", get(drawn))
        .route("/cameras/{camera}/view.json", get(view))
        .fallback((StatusCode::NOT_FOUND, "There is nothing here. Try /, /api/status, /metrics or /healthz.\n"))
        .layer(axum::middleware::from_fn_with_state(token, access::guard))
        .with_state(Arc::new(Site { live, pictures: Pictures::default() }))
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, String) {
    site.live
        .handles
        .status
        .health_error()
        .map_or((StatusCode::OK, "ok\n".into()), |illness| (StatusCode::SERVICE_UNAVAILABLE, illness + "\n"))
}

async fn view(State(site): State<Arc<Site>>, Path(camera): Path<String>, RawQuery(query): RawQuery) -> Response {
    let model = query.as_deref().and_then(|query| query.strip_prefix("model="));
    // Only a model that exists, so that made-up names cannot each have a picture encoded.
    let model = site.live.handles.status.model_names().into_iter().find(|name| Some(&**name) == model);
    site.picture(&camera, Form::ForThePage { model }).await
}

impl Site {
    async fn picture(&self, camera: &str, form: Form) -> Response {
        let Some(camera) = self.live.handles.status.camera_id(camera) else {
            return (StatusCode::NOT_FOUND, "There is no such camera. /api/status lists them.\n").into_response();
        };
        match self.pictures.get(&self.live.handles.status, camera, form).await {
            Some(Picture::Drawn(jpeg)) => ([(CONTENT_TYPE, "image/jpeg")], jpeg).into_response(),
            Some(Picture::ForThePage(picture)) => ([(CONTENT_TYPE, JSON)], picture.to_json()).into_response(),
            None => (StatusCode::SERVICE_UNAVAILABLE, "The camera gives no picture now. /api/status says why.\n")
                .into_response(),
        }
    }
}
