//! `/api/events` with what lies below it, and `/api/report`.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;
use tokio::sync::Mutex;

use crate::error::{Result, refuse};
use crate::outlets::history::{Cursor, Field, Filter, History, Period};
use crate::util::json::to_json;
use crate::util::spelling::hint;

const KEYS: [&str; 13] = [
    "event",
    "model",
    "camera",
    "label",
    "place",
    "direction",
    "attribute",
    "alert",
    "by",
    "since",
    "until",
    "limit",
    "next",
];
const REPORT_KEYS: [&str; 8] = ["by", "since", "until", "model", "camera", "label", "place", "format"];
const DEFAULT_LIMIT: usize = 100;
const MAX_EVENTS: usize = 1000;

#[derive(Clone)]
struct HistoryReader {
    history: Arc<History>,
    /// One query runs at a time, so that a slow disk cannot take every thread that may block.
    query_lock: Arc<Mutex<()>>,
}

pub fn router<S>(history: Arc<History>) -> Router<S> {
    Router::new()
        .route("/api/events", get(page))
        .route("/api/events/counts", get(counts))
        .route("/api/events/{id}/snapshot.jpg", get(snapshot))
        .route("/api/report", get(report))
        .with_state(HistoryReader { history, query_lock: Arc::default() })
}

#[derive(Default)]
struct EventQuery {
    filter: Filter,
    by: Vec<Field>,
    limit: Option<usize>,
    next: Option<Cursor>,
}

impl EventQuery {
    fn parse(query: Option<String>) -> Result<Self> {
        let mut parsed = Self::default();
        for (key, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            parsed.set(&key, value.into_owned()).map_err(|error| error.about(format!("{key:?}")))?;
        }
        Ok(parsed)
    }

    fn set(&mut self, key: &str, value: String) -> Result<()> {
        match key {
            _ if !KEYS.contains(&key) => {
                refuse!("there is no such parameter. {}", hint(key, KEYS))
            }
            // A form sends a field that was left empty like this.
            _ if value.is_empty() => {}
            "event" => self.filter.events.push(value),
            "model" => self.filter.models.push(value),
            "camera" => self.filter.cameras.push(value),
            "label" => self.filter.labels.push(value),
            "place" => self.filter.places.push(value),
            "attribute" => self.filter.search.attributes.push(value),
            "alert" => self.filter.search.alerts.push(value),
            "direction" if Filter::DIRECTIONS.contains(&value.to_ascii_lowercase().as_str()) => {
                self.filter.directions.push(value);
            }
            "direction" => refuse!("give \"in\" or \"out\""),
            "by" => {
                for name in value.split(',') {
                    self.by.push(name.parse()?);
                }
            }
            "since" => self.filter.since = Some(value.parse()?),
            "until" => self.filter.until = Some(value.parse()?),
            "next" => self.next = Some(value.parse()?),
            _ => match value.parse::<usize>() {
                Ok(limit) if limit > 0 => self.limit = Some(limit.min(MAX_EVENTS)),
                _ => refuse!("give a whole number from 1 up"),
            },
        }
        Ok(())
    }
}

struct ReportQuery {
    events: EventQuery,
    period: Period,
    is_csv: bool,
}

impl ReportQuery {
    fn parse(query: Option<String>) -> Result<Self> {
        let mut parsed = Self { events: EventQuery::default(), period: Period::Day, is_csv: false };
        for (key, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            parsed.set(&key, value.into_owned()).map_err(|error| error.about(format!("{key:?}")))?;
        }
        Ok(parsed)
    }

    fn set(&mut self, key: &str, value: String) -> Result<()> {
        match (key, &*value) {
            _ if !REPORT_KEYS.contains(&key) => refuse!("there is no such parameter. {}", hint(key, REPORT_KEYS)),
            (_, "") => {}
            ("by", period) => self.period = period.parse()?,
            ("format", "json" | "csv") => self.is_csv = value == "csv",
            ("format", _) => refuse!("give \"json\" or \"csv\""),
            _ => self.events.set(key, value)?,
        }
        Ok(())
    }
}

impl HistoryReader {
    async fn ask(self, ask: impl FnOnce(&History) -> Result<Response> + Send + 'static) -> Response {
        let query_lock = self.query_lock.lock_owned().await;
        let answer = tokio::task::spawn_blocking(move || {
            let _query_lock = query_lock;
            ask(&self.history)
        });
        match answer.await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) if error.is_refusal() => (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
            Ok(Err(error)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    async fn answer<T: Serialize + 'static>(
        self,
        query: Option<String>,
        answer: fn(&History, EventQuery) -> Result<T>,
    ) -> Response {
        let parsed = match EventQuery::parse(query) {
            Ok(parsed) => parsed,
            Err(error) => return (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
        };
        self.ask(move |history| {
            Ok(([(CONTENT_TYPE, "application/json")], to_json(&answer(history, parsed)?)).into_response())
        })
        .await
    }
}

async fn page(State(reader): State<HistoryReader>, RawQuery(query): RawQuery) -> Response {
    let answer = |history: &History, EventQuery { filter, limit, next, .. }| {
        history.page(&filter, next, limit.unwrap_or(DEFAULT_LIMIT))
    };
    reader.answer(query, answer).await
}

async fn counts(State(reader): State<HistoryReader>, RawQuery(query): RawQuery) -> Response {
    reader.answer(query, |history, parsed| history.counts(&parsed.filter, &parsed.by)).await
}

async fn report(State(reader): State<HistoryReader>, RawQuery(query): RawQuery) -> Response {
    let answer = move |history: &History| {
        let ReportQuery { events, period, is_csv } = ReportQuery::parse(query)?;
        let report = history.report(&events.filter, period)?;
        if !is_csv {
            return Ok(([(CONTENT_TYPE, "application/json")], to_json(&report)).into_response());
        }
        let headers =
            [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment; filename=report.csv")];
        Ok((headers, report.to_csv()?).into_response())
    };
    reader.ask(answer).await
}

async fn snapshot(State(reader): State<HistoryReader>, Path(id): Path<i64>) -> Response {
    let answer = move |history: &History| {
        Ok(match history.snapshot(id)? {
            Some(jpeg) => ([(CONTENT_TYPE, "image/jpeg")], jpeg).into_response(),
            None => (StatusCode::NOT_FOUND, "That event has no picture, or has left the history.\n").into_response(),
        })
    };
    reader.ask(answer).await
}
