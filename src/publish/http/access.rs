//! Who may ask, and the headers that every answer gets.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use crate::publish::Secret;

const MAX_BODY_BYTES: u64 = 64 << 10;
const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'";

pub async fn guard(State(token): State<Option<Secret>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(token.as_ref(), request.headers()) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    let always = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(always.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn refusal(token: Option<&Secret>, headers: &HeaderMap) -> Option<Response> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    // Comparing digests takes a time that tells nothing of the token.
    let is_token = |token: &Secret| {
        text(header::AUTHORIZATION).and_then(offered_token).map(Sha256::digest) == Some(Sha256::digest(&token.0))
    };
    match token {
        Some(token) if !is_token(token) => {
            let advice = "Give the token of `token_file`: as a bearer token, or as the password with any user name.\n";
            Some(
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"tasuki\"")], advice)
                    .into_response(),
            )
        }
        // Otherwise any web page could read this one, by pointing its own name at 127.0.0.1.
        None if !text(header::HOST).is_none_or(is_loopback) => {
            Some((StatusCode::FORBIDDEN, "Without `token_file`, only localhost is served.\n").into_response())
        }
        _ => text(header::CONTENT_LENGTH)
            .is_some_and(|length| length.parse().is_ok_and(|length: u64| length > MAX_BODY_BYTES))
            .then(|| (StatusCode::PAYLOAD_TOO_LARGE, "The limit on a request's body is 64 KiB.\n").into_response()),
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

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<axum::http::uri::Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    !host.contains('@')
        && (name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
}
