//! What each path answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use bytes::Bytes;
use tokio::sync::Mutex;

use super::access::AccessGrant;
use super::mjpeg::{Streams, Viewer};
use super::pictures::{EncodedView, ViewCache, ViewFormat};
use super::{access, events, metrics, page, stream};
use crate::outlets::StatusSource;
use crate::serving::{self, Caller, answer::JSON};
use crate::util::blocking::off_the_network_thread;
use crate::util::json::to_json;

/// However many ask, an answer is made only this often, since making it takes the locks that models need.
const CACHE_TIME: Duration = Duration::from_millis(100);
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const NO_SUCH_CAMERA: (StatusCode, &str) =
    (StatusCode::NOT_FOUND, "There is no such camera. /api/status lists them.\n");

struct Site {
    source: Arc<StatusSource>,
    views: ViewCache,
    streams: Streams,
}

pub fn router(source: Arc<StatusSource>, token: access::Token) -> Router {
    page::router(source.handles.status.clone())
        .merge(serving::router(source.handles.serving.clone(), source.handles.frames.clone()))
        .merge(events::router(source.outlets.history.clone()))
        .route("/api/stream", get(stream::follow).with_state(source.clone()))
        .route("/api/status", cached(JSON, |source| to_json(&source.message())))
        .route("/api/recent", cached(JSON, |source| source.recent_past().to_string()))
        .route("/metrics", cached(PROMETHEUS_TEXT, metrics::render))
        .route("/healthz", get(health))
        .route("/cameras/{camera}/snapshot.jpg", get(snapshot))
        .route("/cameras/{camera}/stream.mjpg", get(mjpeg))
        .route("/cameras/{camera}/view.json", get(view))
        .fallback((StatusCode::NOT_FOUND, "There is nothing here. Try /, /api/status, /metrics or /healthz.\n"))
        .layer(axum::middleware::from_fn_with_state(token, access::guard))
        .with_state(Arc::new(Site { source, views: ViewCache::default(), streams: Streams::new() }))
}

struct CachedAnswer {
    made_at: Instant,
    body: Bytes,
}

fn cached(content_type: &'static str, make: fn(&StatusSource) -> String) -> MethodRouter<Arc<Site>> {
    let cache = Arc::<Mutex<Option<CachedAnswer>>>::default();
    get(async move |State(site): State<Arc<Site>>| {
        let mut cache = cache.lock_owned().await;
        let body = match &*cache {
            Some(answer) if answer.made_at.elapsed() <= CACHE_TIME => answer.body.clone(),
            // The lock goes along, so that clients that hang up cannot have several answers made at once.
            _ => {
                let make_and_keep = move || {
                    let answer = CachedAnswer { made_at: Instant::now(), body: make(&site.source).into() };
                    cache.insert(answer).body.clone()
                };
                off_the_network_thread(make_and_keep).await
            }
        };
        ([(CONTENT_TYPE, content_type)], body)
    })
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, String) {
    match site.source.handles.status.health_error() {
        Some(error) => (StatusCode::SERVICE_UNAVAILABLE, error + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn snapshot(State(site): State<Arc<Site>>, Path(camera): Path<String>) -> Response {
    site.view(&camera, ViewFormat::Drawn).await
}

async fn mjpeg(
    State(site): State<Arc<Site>>,
    Path(camera): Path<String>,
    Extension(caller): Extension<Arc<Caller>>,
    Extension(grant): Extension<AccessGrant>,
) -> Response {
    let status = site.source.handles.status.clone();
    let Some(camera) = status.camera_id(&camera) else { return NO_SUCH_CAMERA.into_response() };
    site.streams.open(Viewer { status, views: site.views.clone(), camera, grant, occupation: caller.occupy() })
}

async fn view(State(site): State<Arc<Site>>, Path(camera): Path<String>, RawQuery(query): RawQuery) -> Response {
    let model = query.as_deref().and_then(|query| query.strip_prefix("model="));
    // Only a model that exists is passed on, so that made-up names cannot each have a picture encoded.
    let model = site.source.handles.status.model_names().into_iter().find(|name| Some(&**name) == model);
    site.view(&camera, ViewFormat::ForThePage { model }).await
}

impl Site {
    async fn view(&self, camera: &str, format: ViewFormat) -> Response {
        let status = &self.source.handles.status;
        let Some(camera) = status.camera_id(camera) else { return NO_SUCH_CAMERA.into_response() };
        match self.views.get(status, camera, format).await.map(|cached| cached.view) {
            Some(EncodedView::Jpeg(jpeg)) => ([(CONTENT_TYPE, "image/jpeg")], jpeg).into_response(),
            Some(EncodedView::ForThePage(view)) => ([(CONTENT_TYPE, JSON)], view.to_json()).into_response(),
            None => (StatusCode::SERVICE_UNAVAILABLE, "The camera gives no picture now. /api/status says why.\n")
                .into_response(),
        }
    }
}
