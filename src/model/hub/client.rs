//! Requests to the hub or to another server, and which of their failures are worth another try.

use std::time::Duration;

use ureq::Body;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

use super::environment;
use super::file::{HubFile, is_commit};
use super::web_file::WebFile;
use crate::error::{Context, Error, Result};
use crate::model::checksum::Checksum;

const MAX_REDIRECTS: u32 = 10;
const MAX_ATTEMPTS: u32 = 5;
const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
/// The hub counts requests in windows of five minutes.
const MAX_BACKOFF: Duration = Duration::from_secs(5 * 60);

/// Whom a request is for, which decides the login that it gets and the advice when it fails.
#[derive(Clone, Copy)]
pub enum Server<'a> {
    Hub,
    Of(&'a WebFile),
}

impl Server<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hub => "the hub",
            Self::Of(_) => "the server",
        }
    }

    fn network_failure(self, cause: impl std::fmt::Display) -> RequestError {
        let remedy = match self {
            Self::Hub => "Check the network and the clock, or set HF_ENDPOINT to a mirror",
            Self::Of(_) => "Check the address, the network and the clock",
        };
        Error::failure(cause).with_remedy(remedy).into()
    }

    fn endless_redirection(self) -> RequestError {
        self.network_failure(format!("{} redirects in a circle", self.name()))
    }

    fn authorization_for(self, url: &url::Url) -> Result<Option<String>> {
        Ok(match self {
            Self::Hub if is_the_hub(url)? => environment::token().map(|token| format!("Bearer {token}")),
            Self::Hub => None,
            Self::Of(file) => file.authorization_for(url),
        })
    }
}

pub enum RequestError {
    Permanent(Error),
    /// Another try may work, after the pause that the hub has asked for, if any.
    Transient(Error, Option<Duration>),
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self::Permanent(error)
    }
}

/// Counts the attempts that have failed in a row.
#[derive(Default)]
pub struct Retries {
    failures: u32,
}

impl Retries {
    /// Waits until it is time for the next try, or fails if there is to be none.
    pub fn wait_after(&mut self, failure: RequestError, file: impl std::fmt::Display) -> Result<()> {
        self.failures += 1;
        let (error, asked) = match failure {
            RequestError::Transient(error, asked) if self.failures < MAX_ATTEMPTS && asked <= Some(MAX_BACKOFF) => {
                (error, asked)
            }
            RequestError::Transient(error, _) => {
                return Err(error.with_remedy("Try again later: what has come is kept"));
            }
            RequestError::Permanent(error) => return Err(error),
        };
        let pause = asked.unwrap_or(INITIAL_BACKOFF * 2_u32.pow(self.failures - 1));
        tracing::warn!("{file}: {error}. It is tried again in {} s", pause.as_secs());
        std::thread::sleep(pause);
        Ok(())
    }
}

pub struct FileMetadata {
    /// `None` from a mirror that does not say.
    pub commit: Option<String>,
    pub bytes: Option<u64>,
    pub sha256: Option<Checksum>,
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    Some(response.headers().get(name)?.to_str().ok()?.trim_matches('"'))
}

/// A renamed repository redirects to its new name on the hub, which is followed. A large file
/// redirects to a store that knows none of this, which is not.
pub fn describe(file: &HubFile) -> Result<FileMetadata, RequestError> {
    let mut url = address(file, &file.revision)?;
    for _ in 0..MAX_REDIRECTS {
        let response = send(Server::Hub, Method::HEAD, &url, None)?;
        let commit = header(&response, "x-repo-commit").filter(|commit| is_commit(commit)).map(String::from);
        let next = header(&response, "location").and_then(|location| url.join(location).ok());
        let is_redirected = response.status().is_redirection();
        if is_redirected
            && commit.is_none()
            && let Some(next) = next
            && next.origin() == url.origin()
        {
            url = next;
            continue;
        }
        let of_file = |linked, own| {
            let own = if is_redirected { None } else { header(&response, own) };
            header(&response, linked).or(own)
        };
        return Ok(FileMetadata {
            commit,
            bytes: of_file("x-linked-size", "content-length").and_then(|bytes| bytes.parse().ok()),
            sha256: of_file("x-linked-etag", "etag").and_then(Checksum::parse),
        });
    }
    Err(Server::Hub.endless_redirection())
}

/// A server that cannot start at `offset` answers with the whole file, or with status 416.
pub fn fetch(server: Server, url: &url::Url, offset: u64) -> Result<Response<Body>, RequestError> {
    let mut url = url.clone();
    for _ in 0..MAX_REDIRECTS {
        let response = send(server, Method::GET, &url, Some(offset).filter(|offset| *offset > 0))?;
        if !response.status().is_redirection() {
            return Ok(response);
        }
        let next = header(&response, "location").and_then(|location| url.join(location).ok());
        let next = next.filter(|next| ["https", "http"].contains(&next.scheme()));
        url = next.ok_or_else(|| server.network_failure(format!("{} redirects to no web address", server.name())))?;
    }
    Err(server.endless_redirection())
}

fn is_the_hub(url: &url::Url) -> Result<bool> {
    Ok(url.origin() == endpoint()?.origin())
}

fn endpoint() -> Result<url::Url> {
    url::Url::parse(&environment::endpoint()).or_refuse("HF_ENDPOINT is not a URL")
}

pub fn address(file: &HubFile, revision: &str) -> Result<url::Url> {
    let mut url = endpoint()?;
    let segments = file.repository.split('/').chain(["resolve", revision]).chain(file.file.split('/'));
    url.path_segments_mut()
        .map_err(|()| Error::refusal("HF_ENDPOINT is not an http or https URL"))?
        .pop_if_empty()
        .extend(segments);
    Ok(url)
}

/// It follows no redirection, since ureq would take the token along to another port of the same host.
fn send(server: Server, method: Method, url: &url::Url, offset: Option<u64>) -> Result<Response<Body>, RequestError> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let timeout = Some(environment::timeout());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(crate::util::crypto::provider()).build())
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("tasuki/", env!("CARGO_PKG_VERSION")));
    let mut request = Request::builder().method(method).uri(url.as_str());
    if let Some(authorization) = server.authorization_for(url)? {
        request = request.header("authorization", authorization);
    }
    if let Some(offset) = offset {
        request = request.header("range", format!("bytes={offset}-"));
    }
    let request = request.body(()).or_refuse(match server {
        Server::Hub => "HF_TOKEN or HF_ENDPOINT cannot be sent",
        Server::Of(_) => "the address cannot be sent",
    })?;
    let has_left_the_hub = matches!(server, Server::Hub) && !is_the_hub(url)?;
    match config.build().new_agent().run(request) {
        Ok(response) if has_left_the_hub && response.status() == StatusCode::UNAUTHORIZED => {
            let cause = format!("the hub redirects to {}, which asks for a login", url.origin().ascii_serialization());
            Err(Error::refusal(cause)
                .with_remedy("HF_TOKEN goes only to HF_ENDPOINT, so set that if this is your hub")
                .into())
        }
        Ok(response) => check_status(server, response),
        Err(error) if has_broken_off(&error) => Err(RequestError::Transient(Error::failure(error), None)),
        Err(error) => Err(server.network_failure(error)),
    }
}

/// A server that cannot be reached at all is not waited for.
fn has_broken_off(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::Timeout(phase) => *phase != ureq::Timeout::Connect,
        ureq::Error::Io(error) => matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof),
        _ => false,
    }
}

fn check_status(server: Server, response: Response<Body>) -> Result<Response<Body>, RequestError> {
    let status = response.status();
    let answered = format!("{} answered {status}", server.name());
    Err(match status.as_u16() {
        401 | 403 | 404 | 410 if matches!(server, Server::Of(_)) => {
            Error::refusal(answered).with_remedy("Check the address, and any login or signature in it").into()
        }
        404 => Error::refusal("there is no such file. Check the owner, the repository and the file's name").into(),
        401 | 403 => {
            Error::refusal("the hub refused. Check the name; for a private or gated model, set HF_TOKEN").into()
        }
        408 | 429 | 500 | 502..=504 => RequestError::Transient(Error::failure(answered), retry_after(&response)),
        400.. if status != StatusCode::RANGE_NOT_SATISFIABLE => server.network_failure(answered),
        _ => return Ok(response),
    })
}

/// From `Retry-After: 55`, or the hub's own `RateLimit: "resolvers";r=0;t=55`.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let of_rate_limit = || header(response, "ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    header(response, "retry-after").or_else(of_rate_limit)?.parse().ok().map(Duration::from_secs)
}
