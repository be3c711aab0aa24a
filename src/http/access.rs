//! Who may ask, and the headers that every answer gets.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::origin::{Host, is_from_another_site, is_navigation};
use super::page;
use crate::serving::{Upload, answer};
use crate::util::secret::Secret;

const MAX_BODY_BYTES: u64 = 64 << 10;
const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'";

/// A reload may change it.
pub type Token = Arc<Mutex<Option<Secret>>>;

/// The token under which a request was let in, for an answer that goes on for long.
#[derive(Clone)]
pub struct AccessGrant {
    token: Token,
    token_at_grant: Option<Secret>,
}

impl AccessGrant {
    pub fn still_holds(&self) -> bool {
        *self.token.lock() == self.token_at_grant
    }
}

struct Refusal {
    status: StatusCode,
    advice: &'static str,
    challenge: Option<&'static str>,
}

impl Refusal {
    fn new(status: StatusCode, advice: &'static str) -> Self {
        Self { status, advice, challenge: None }
    }

    fn into_response(self, path: &str) -> Response {
        let challenge = self.challenge.map(|challenge| [(header::WWW_AUTHENTICATE, challenge)]);
        if is_for_programs(path) {
            (challenge, answer::error(self.status, self.advice)).into_response()
        } else {
            (self.status, challenge, format!("{}\n", self.advice)).into_response()
        }
    }
}

fn is_for_programs(path: &str) -> bool {
    path == "/v2"
        || ["/v2/", "/api/models/", "/api/cameras/", "/api/stream"].iter().any(|start| path.starts_with(start))
}

pub async fn guard(State(token): State<Token>, mut request: Request, next: Next) -> Response {
    let token_at_grant = token.lock().clone();
    let mut response = match refusal(token_at_grant.as_ref(), &request) {
        Some(refusal) => {
            let response = refusal.into_response(request.uri().path());
            drop(Upload::of(request));
            response
        }
        None => {
            request.extensions_mut().insert(AccessGrant { token, token_at_grant });
            next.run(request).await
        }
    };
    let always = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        // With this, a browser withholds the answer even from a page that has not said who it is.
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        // Behind a proxy that changes `Host`, the page's own `Referer` would look like another site's.
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    response.headers_mut().extend(always.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn refusal(token: Option<&Secret>, request: &Request) -> Option<Refusal> {
    let path = request.uri().path();
    let headers = request.headers();
    let host = Host::of(request);
    let is_open_to_other_sites = page::is_file(path) || is_navigation(request) && !is_for_programs(path);
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    // Comparing digests takes a time that tells nothing of the token.
    let is_token = |token: &Secret| {
        text(header::AUTHORIZATION).and_then(offered_token).map(Sha256::digest) == Some(Sha256::digest(&token.0))
    };
    match token {
        _ if host == Host::Malformed => Some(Refusal::new(
            StatusCode::FORBIDDEN,
            "Send one `Host` header, with a name in ASCII and perhaps a port.",
        )),
        // This comes before the token, or another site could make the browser ask for the password.
        _ if !is_open_to_other_sites && is_from_another_site(headers) => {
            Some(Refusal::new(StatusCode::FORBIDDEN, "A page from another origin may not use this route."))
        }
        Some(token) if !is_token(token) => {
            let advice = "Give the token of `token_file`: as a bearer token, or as the password with any user name.";
            // The page asks twice a second, and `Basic` would bring the browser's dialog each time.
            let is_from_page = headers.contains_key("x-requested-with");
            let challenge = if is_from_page { "Bearer realm=\"tasuki\"" } else { "Basic realm=\"tasuki\"" };
            Some(Refusal { challenge: Some(challenge), ..Refusal::new(StatusCode::UNAUTHORIZED, advice) })
        }
        // Otherwise any web page could read this one, by pointing its own name at 127.0.0.1. Health checks
        // and small devices may send no `Host`, but a browser always does.
        None if host == Host::Other => Some(Refusal::new(
            StatusCode::FORBIDDEN,
            "Without `token_file`, only requests whose `Host` is localhost are served.",
        )),
        // These have limits of their own.
        _ if is_for_programs(path) && (path.ends_with("/infer") || path.ends_with("/frame")) => None,
        _ => text(header::CONTENT_LENGTH)
            .is_some_and(|length| length.parse().is_ok_and(|length: u64| length > MAX_BODY_BYTES))
            .then(|| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "The limit on a request's body is 64 KiB.")),
    }
}

fn offered_token(authorization: &str) -> Option<String> {
    let (scheme, credentials) = authorization.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => Some(String::from_utf8(STANDARD.decode(credentials.trim()).ok()?).ok()?.split_once(':')?.1.into()),
        _ => None,
    }
}
