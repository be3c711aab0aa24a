//! The page's files, and the check of what is picked on it.

mod picked;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;

use crate::pipeline::StatusReader;
use crate::util::blocking::off_the_network_thread;
use crate::util::json::to_json;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 23] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/alerts.js", SCRIPT, include_str!("alerts.js")),
    ("/api.js", SCRIPT, include_str!("api.js")),
    ("/camera.js", SCRIPT, include_str!("camera.js")),
    ("/charts.js", SCRIPT, include_str!("charts.js")),
    ("/dom.js", SCRIPT, include_str!("dom.js")),
    ("/event-entry.js", SCRIPT, include_str!("event-entry.js")),
    ("/event-filters.js", SCRIPT, include_str!("event-filters.js")),
    ("/events.js", SCRIPT, include_str!("events.js")),
    ("/ground-form.js", SCRIPT, include_str!("ground-form.js")),
    ("/ground.js", SCRIPT, include_str!("ground.js")),
    ("/hours.js", SCRIPT, include_str!("hours.js")),
    ("/main.js", SCRIPT, include_str!("main.js")),
    ("/overlay.js", SCRIPT, include_str!("overlay.js")),
    ("/panels.js", SCRIPT, include_str!("panels.js")),
    ("/picker.js", SCRIPT, include_str!("picker.js")),
    ("/problems.js", SCRIPT, include_str!("problems.js")),
    ("/report.js", SCRIPT, include_str!("report.js")),
    ("/shapes.js", SCRIPT, include_str!("shapes.js")),
    ("/snippet.js", SCRIPT, include_str!("snippet.js")),
    ("/totals.js", SCRIPT, include_str!("totals.js")),
    ("/words.js", SCRIPT, include_str!("words.js")),
];

pub fn router<S: Clone + Send + Sync + 'static>(status: StatusReader) -> Router<S> {
    let mut router = Router::new().route("/api/check-place", get(check_place).with_state(status));
    for (path, kind, text) in FILES {
        router = router.route(path, get(([(CONTENT_TYPE, kind)], text)));
    }
    router
}

/// These files are the same on every appliance, and tell nothing of this one.
pub fn is_file(path: &str) -> bool {
    FILES.iter().any(|(file, ..)| *file == path)
}

async fn check_place(State(status): State<StatusReader>, RawQuery(query): RawQuery) -> impl IntoResponse {
    let verdict = off_the_network_thread(move || picked::check(&status, &query.unwrap_or_default())).await;
    ([(CONTENT_TYPE, "application/json")], to_json(&verdict))
}
