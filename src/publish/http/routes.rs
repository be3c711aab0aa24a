//! What each path answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use parking_lot::Mutex;

use super::pictures::{Form, Pictures};
use super::{access, metrics};
use crate::publish::Secret;
use crate::publish::live::Live;
use crate::publish::outlets::to_json;

const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/camera.js", SCRIPT, include_str!("page/camera.js")),
    ("/charts.js", SCRIPT, include_str!("page/charts.js")),
    ("/panels.js", SCRIPT, include_str!("page/panels.js")),
];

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

pub fn router(live: Arc<Live>, token: Option<Secret>) -> Router {
    let made_by = |kind: &'static str, make: fn(&Live) -> String| {
        let reused = Arc::<Reused>::default();
        get(async move |State(site): State<Arc<Site>>| ([(CONTENT_TYPE, kind)], reused.or_make(|| make(&site.live))))
    };
    let picture = |form: Form| {
        get(async move |State(site): State<Arc<Site>>, Path(camera): Path<String>| site.picture(&camera, form).await)
    };
    let page = PAGE
        .into_iter()
        .fold(Router::new(), |router, (path, kind, text)| router.route(path, get(([(CONTENT_TYPE, kind)], text))));
    page.route("/api/status", made_by(JSON, |live| to_json(&live.snapshot())))
        .route("/api/recent", made_by(JSON, |live| live.recent_past().to_string()))
        .route(
            "/metrics",
            made_by("text/plain; version=0.0.4; charset=utf-8", |live| metrics::render(&live.snapshot())),
        )
        .route("/healthz", get(health))
        .route("/cameras/{camera}/snapshot.jpg", picture(Form::Drawn))
        .route("/cameras/{camera}/view.json", picture(Form::ForThePage))
        .fallback((StatusCode::NOT_FOUND, "There is nothing here. Try /, /api/status, /metrics or /healthz.\n"))
        .layer(axum::middleware::from_fn_with_state(token, access::guard))
        .with_state(Arc::new(Site { live, pictures: Pictures::default() }))
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, String) {
    site.live
        .observer
        .illness()
        .map_or((StatusCode::OK, "ok\n".into()), |illness| (StatusCode::SERVICE_UNAVAILABLE, illness + "\n"))
}

impl Site {
    async fn picture(&self, camera: &str, form: Form) -> Response {
        let Some(camera) = self.live.observer.camera_index(camera) else {
            return (StatusCode::NOT_FOUND, "There is no such camera. /api/status lists them.\n").into_response();
        };
        match self.pictures.get(&self.live.observer, camera, form).await {
            Some(bytes) => {
                ([(CONTENT_TYPE, if form == Form::Drawn { "image/jpeg" } else { JSON })], bytes).into_response()
            }
            None => (StatusCode::SERVICE_UNAVAILABLE, "The camera gives no picture now. /api/status says why.\n")
                .into_response(),
        }
    }
}
