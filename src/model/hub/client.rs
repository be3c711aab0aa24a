//! Requests to the hub, and which of their failures are worth another try.

use std::time::Duration;

use ureq::Body;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

use super::environment;
use super::file::HubFile;
use crate::error::{Context, Error, Result};

const MAX_REDIRECTS: u32 = 10;
const MAX_ATTEMPTS: u32 = 5;
const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
/// The hub counts requests in windows of five minutes.
const MAX_BACKOFF: Duration = Duration::from_secs(5 * 60);
const NETWORK_REMEDY: &str = "Check the network and the clock, or set HF_ENDPOINT to a mirror";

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
    pub fn wait_after(&mut self, failure: RequestError, file: &HubFile) -> Result<()> {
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
    pub sha256: Option<String>,
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    Some(response.headers().get(name)?.to_str().ok()?.trim_matches('"'))
}

fn hex_of_length(text: Option<&str>, digits: usize) -> Option<String> {
    text.filter(|text| text.len() == digits && text.bytes().all(|digit| digit.is_ascii_hexdigit())).map(String::from)
}

/// A renamed repository redirects to its new name on the hub, which is followed. A large file
/// redirects to a store that knows none of this, which is not.
pub fn describe(file: &HubFile) -> Result<FileMetadata, RequestError> {
    let mut url = address(file, &file.revision)?;
    for _ in 0..MAX_REDIRECTS {
        let response = send(Method::HEAD, &url, None)?;
        let commit = hex_of_length(header(&response, "x-repo-commit"), 40);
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
            sha256: hex_of_length(of_file("x-linked-etag", "etag"), 64),
        });
    }
    Err(endless_redirection())
}

/// A server that cannot start at `offset` answers with the whole file, or with status 416.
pub fn fetch(file: &HubFile, revision: &str, offset: u64) -> Result<Response<Body>, RequestError> {
    let mut url = address(file, revision)?;
    for _ in 0..MAX_REDIRECTS {
        let response = send(Method::GET, &url, Some(offset).filter(|offset| *offset > 0))?;
        if !response.status().is_redirection() {
            return Ok(response);
        }
        let next = header(&response, "location").and_then(|location| url.join(location).ok());
        url = next.ok_or_else(|| Error::failure("the hub redirects to no address").with_remedy(NETWORK_REMEDY))?;
    }
    Err(endless_redirection())
}

fn endless_redirection() -> RequestError {
    Error::failure("the hub redirects in a circle").with_remedy("Check HF_ENDPOINT").into()
}

fn endpoint() -> Result<url::Url> {
    url::Url::parse(&environment::endpoint()).or_refuse("HF_ENDPOINT is not a URL")
}

fn address(file: &HubFile, revision: &str) -> Result<url::Url> {
    let mut url = endpoint()?;
    let segments = file.repository.split('/').chain(["resolve", revision]).chain(file.file.split('/'));
    url.path_segments_mut()
        .map_err(|()| Error::refusal("HF_ENDPOINT is not an http or https URL"))?
        .pop_if_empty()
        .extend(segments);
    Ok(url)
}

/// It follows no redirection, since ureq would take the token along to another port of the same host.
fn send(method: Method, url: &url::Url, offset: Option<u64>) -> Result<Response<Body>, RequestError> {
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
    let is_the_hub = url.origin() == endpoint()?.origin();
    if is_the_hub && let Some(token) = environment::token() {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    if let Some(offset) = offset {
        request = request.header("range", format!("bytes={offset}-"));
    }
    let request = request.body(()).or_refuse("HF_TOKEN or HF_ENDPOINT cannot be sent")?;
    match config.build().new_agent().run(request) {
        Ok(response) if !is_the_hub && response.status() == StatusCode::UNAUTHORIZED => {
            let cause = format!("the hub redirects to {}, which asks for a login", url.origin().ascii_serialization());
            Err(Error::refusal(cause)
                .with_remedy("HF_TOKEN goes only to HF_ENDPOINT, so set that if this is your hub")
                .into())
        }
        Ok(response) => check_status(response),
        Err(error) if has_broken_off(&error) => Err(RequestError::Transient(Error::failure(error), None)),
        Err(error) => Err(Error::failure(error).with_remedy(NETWORK_REMEDY).into()),
    }
}

/// A hub that cannot be reached at all is not waited for.
fn has_broken_off(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::Timeout(phase) => *phase != ureq::Timeout::Connect,
        ureq::Error::Io(error) => matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof),
        _ => false,
    }
}

fn check_status(response: Response<Body>) -> Result<Response<Body>, RequestError> {
    let status = response.status();
    let answered = || Error::failure(format!("the hub answered {status}"));
    Err(match status.as_u16() {
        404 => Error::refusal("there is no such file. Check the owner, the repository and the file's name").into(),
        401 | 403 => {
            Error::refusal("the hub refused. Check the name; for a private or gated model, set HF_TOKEN").into()
        }
        408 | 429 | 500 | 502..=504 => RequestError::Transient(answered(), retry_after(&response)),
        400.. if status != StatusCode::RANGE_NOT_SATISFIABLE => answered().with_remedy(NETWORK_REMEDY).into(),
        _ => return Ok(response),
    })
}

/// From `Retry-After: 55`, or the hub's own `RateLimit: "resolvers";r=0;t=55`.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let of_rate_limit = || header(response, "ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    header(response, "retry-after").or_else(of_rate_limit)?.parse().ok().map(Duration::from_secs)
}
