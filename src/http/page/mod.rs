//! The page's files, and the check of what is picked on it.

use axum::Router;
use axum::extract::RawQuery;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use serde_json::json;

use crate::error::{Context, Result};
use crate::vision::{Point, check_line, check_polygon};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 13] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/api.js", SCRIPT, include_str!("api.js")),
    ("/camera.js", SCRIPT, include_str!("camera.js")),
    ("/charts.js", SCRIPT, include_str!("charts.js")),
    ("/dom.js", SCRIPT, include_str!("dom.js")),
    ("/events.js", SCRIPT, include_str!("events.js")),
    ("/main.js", SCRIPT, include_str!("main.js")),
    ("/overlay.js", SCRIPT, include_str!("overlay.js")),
    ("/panels.js", SCRIPT, include_str!("panels.js")),
    ("/picker.js", SCRIPT, include_str!("picker.js")),
    ("/problems.js", SCRIPT, include_str!("problems.js")),
    ("/words.js", SCRIPT, include_str!("words.js")),
];

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new().route("/api/check-place", get(check_place));
    for (path, kind, text) in FILES {
        router = router.route(path, get(([(CONTENT_TYPE, kind)], text)));
    }
    router
}

/// These files are the same on every appliance, and tell nothing of this one.
pub fn is_file(path: &str) -> bool {
    FILES.iter().any(|(file, ..)| *file == path)
}

async fn check_place(RawQuery(query): RawQuery) -> impl IntoResponse {
    let error = check_points(&query.unwrap_or_default()).err().map(|error| error.to_string());
    ([(CONTENT_TYPE, "application/json")], json!({"error": error}).to_string())
}

/// Checks them with the functions that check the configuration.
fn check_points(query: &str) -> Result<()> {
    let (_, points) =
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "points").unwrap_or_default();
    let points: Vec<Point> = serde_json::from_str(&points).or_refuse("`points` must be a list of [x, y]")?;
    match points[..] {
        [from, to] => check_line(from, to),
        _ => check_polygon(points).map(drop),
    }
}
