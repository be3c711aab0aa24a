//! `/api/stream`: results and events as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::access::AccessGrant;
use crate::error::{Result, refuse};
use crate::outlets::subscribers::{Interest, MAX_SUBSCRIBERS, StreamMessage, Subscription};
use crate::outlets::{StatusSource, dropped_notice};
use crate::serving::answer::error;
use crate::serving::{Caller, Occupation};
use crate::util::spelling::hint;

/// After this long a comment is sent, which keeps proxies from closing the stream and shows a reader that has gone.
const MAX_SILENCE: Duration = Duration::from_secs(15);
const READING_TIMEOUT: Duration = Duration::from_secs(60);

fn interest(query: &str, models: &[String]) -> Result<Interest> {
    let mut interest = Interest::default();
    for (key, values) in url::form_urlencoded::parse(query.as_bytes()) {
        let (chosen, known) = match &*key {
            "type" => (&mut interest.types, vec!["result", "event"]),
            "model" => (&mut interest.models, models.iter().map(String::as_str).collect()),
            _ => refuse!("{key:?} is not known. A stream takes `model` and `type`"),
        };
        for value in values.split(',') {
            if !known.contains(&value) {
                refuse!("there is no {key} {value:?}. {}", hint(value, known));
            }
            chosen.push(value.into());
        }
    }
    Ok(interest)
}

struct StreamReader {
    subscription: Arc<Subscription>,
    grant: AccessGrant,
    occupation: Occupation,
}

impl StreamReader {
    /// Returns `None` once the token that it came with has been changed.
    async fn next(self) -> Option<(String, Self)> {
        let text = match tokio::time::timeout(MAX_SILENCE, self.subscription.next()).await {
            Ok(StreamMessage { json, dropped: 0 }) => format!("data: {json}\n\n"),
            Ok(StreamMessage { json, dropped }) => {
                format!("data: {}\n\ndata: {json}\n\n", dropped_notice(dropped))
            }
            Err(_) => ":\n\n".into(),
        };
        self.occupation.must_end_within(READING_TIMEOUT);
        self.grant.still_holds().then_some((text, self))
    }
}

pub async fn follow(
    State(source): State<Arc<StatusSource>>,
    RawQuery(query): RawQuery,
    Extension(caller): Extension<Arc<Caller>>,
    Extension(grant): Extension<AccessGrant>,
) -> Response {
    let interest = match interest(&query.unwrap_or_default(), &source.handles.status.model_names()) {
        Ok(interest) => interest,
        Err(cause) => return error(StatusCode::BAD_REQUEST, &cause.to_string()),
    };
    let Some(subscription) = source.outlets.subscribers.subscribe(interest) else {
        let cause = format!("{MAX_SUBSCRIBERS} streams are open, which is the limit. Close one, or use MQTT");
        return error(StatusCode::TOO_MANY_REQUESTS, &cause);
    };
    let messages =
        stream::unfold(StreamReader { subscription, grant, occupation: caller.occupy() }, StreamReader::next);
    // Some clients report the stream as open only with its first bytes.
    let texts = stream::iter([":\n\n".to_string()]).chain(messages).map(Ok::<_, Infallible>);
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(texts)).into_response()
}
