//! Posts one event to a webhook's receiver, and tells what its answer means.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::http::{Request, Response, StatusCode};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::ntfy;
use super::settings::{WebhookFormat, WebhookSettings};
use crate::outlets::outbox::Message;
use crate::util::{crypto, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);
/// An answer's body is read only so that the connection can be used again.
const BODY_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BODY_BYTES: u64 = 64 << 10;
/// A receiver with a wrong clock must not silence a webhook for days.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A request's body, and the headers that go with it.
pub struct Content {
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

/// Why an event has not been delivered.
#[derive(Clone)]
pub struct Undelivered {
    /// It quotes neither the address nor the answer's body, which may repeat the address.
    pub cause: String,
    /// The receiver may object to just this event, and take others.
    pub may_be_the_event: bool,
    pub may_be_the_picture: bool,
    pub retry_after: Option<Duration>,
}

pub struct Client {
    pub settings: WebhookSettings,
    agent: Agent,
}

impl Client {
    pub fn new(settings: WebhookSettings) -> Self {
        let roots = match &settings.authorities {
            Some(authorities) => RootCerts::from(authorities.iter().map(|der| Certificate::from_der(der).to_owned())),
            None => RootCerts::PlatformVerifier,
        };
        let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(crypto::provider());
        let mut config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(TIMEOUT))
            .timeout_recv_body(Some(BODY_TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("tasuki/", env!("CARGO_PKG_VERSION")));
        if settings.endpoint.is_on_this_machine() {
            config = config.proxy(None);
        }
        Self { settings, agent: config.build().new_agent() }
    }

    pub fn post(&self, event: &Message) -> Result<(), Undelivered> {
        let Content { headers, body } = match self.settings.format {
            WebhookFormat::Json => {
                Content { headers: vec![("content-type", "application/json".into())], body: event.payload.clone() }
            }
            WebhookFormat::Ntfy => ntfy::content_of(&event.payload),
        };
        let endpoint = &self.settings.endpoint;
        let mut request = Request::post(&endpoint.uri);
        for (name, value) in headers.iter().filter(|(name, _)| !endpoint.headers.contains_key(*name)) {
            request = request.header(*name, value);
        }
        for (name, value) in &endpoint.headers {
            request = request.header(name, value);
        }
        let sent = request.body(&body[..]).map_err(ureq::Error::from).and_then(|request| self.agent.run(request));
        let mut response = sent.map_err(|error| Undelivered {
            cause: explain(&error),
            may_be_the_event: false,
            may_be_the_picture: false,
            retry_after: None,
        })?;
        response.body_mut().with_config().limit(MAX_BODY_BYTES).read_to_vec().ok();
        if response.status().is_success() { Ok(()) } else { Err(self.judge(&response)) }
    }

    fn judge(&self, response: &Response<Body>) -> Undelivered {
        let status = response.status();
        let remedy = match status.as_u16() {
            300..=399 => ". Redirects are not followed, so give the final address",
            401 | 403 | 407 => ". Check the login or the token, in the address or in `headers_file`",
            404 | 405 | 410 => ". Check the address",
            _ => "",
        };
        // An ntfy server that keeps no attachments answers 400.
        let refuses_attachments = self.settings.format == WebhookFormat::Ntfy && status == StatusCode::BAD_REQUEST;
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(|text| parse_retry_after(text, SystemTime::now()));
        let is_about_any_event =
            matches!(status.as_u16(), 401 | 403..=405 | 407 | 408 | 410 | 425 | 429) || retry_after.is_some();
        Undelivered {
            cause: format!("the receiver answered {status}{remedy}"),
            may_be_the_event: status.is_client_error() && !is_about_any_event,
            may_be_the_picture: !is_about_any_event && (status == StatusCode::PAYLOAD_TOO_LARGE || refuses_attachments),
            retry_after,
        }
    }
}

/// It is a number of seconds, or a date.
fn parse_retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let wait = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            SystemTime::try_from(DateTimeParser::new().parse_timestamp(text).ok()?).ok()?.duration_since(now).ok()?
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

fn explain(error: &ureq::Error) -> String {
    let tls_fault = match error {
        ureq::Error::Rustls(fault) => Some(fault),
        ureq::Error::Io(error) => tls::cause_of(error),
        _ => None,
    };
    match (tls_fault, error) {
        (Some(rustls::Error::InvalidCertificate(fault)), _) => tls::explain_certificate("receiver", fault),
        (Some(fault), _) => format!("TLS has failed: {fault}. Check that the receiver speaks https"),
        (_, ureq::Error::Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve)) => {
            "the receiver cannot be reached in time. Check the address and the network".into()
        }
        (_, ureq::Error::Timeout(_)) => format!("the receiver has not answered within {} s", TIMEOUT.as_secs()),
        (_, ureq::Error::Io(error)) => format!("the receiver cannot be reached: {error}"),
        (_, ureq::Error::HostNotFound | ureq::Error::ConnectionFailed) => {
            "the receiver cannot be reached. Check the address and the network".into()
        }
        // The other errors may quote the address.
        _ => "the receiver's answer is not HTTP. Check the address, and whether it is http or https".into(),
    }
}

#[test]
fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
    let now = humantime::parse_rfc3339("2027-01-02T10:00:00Z").unwrap();
    let texts = ["7", "Sat, 02 Jan 2027 10:01:30 GMT", "Sat, 02 Jan 2027 09:00:00 GMT", "99999999999999999", "soon"];
    let seconds = texts.map(|text| parse_retry_after(text, now).map(|wait| wait.as_secs()));
    assert_eq!(seconds, [Some(7), Some(90), None, Some(3600), None]);
}
