//! Where a webhook sends, and what.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use ureq::http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::error::{Error, Result, refuse};
use crate::outlets::outbox::SpoolSettings;

#[derive(Clone, Debug, PartialEq)]
pub struct WebhookSettings {
    pub name: String,
    pub endpoint: Endpoint,
    /// With `None`, the system's authorities are trusted.
    pub authorities: Option<Vec<CertificateDer<'static>>>,
    /// The names of the events that it sends.
    pub events: Vec<&'static str>,
    pub format: WebhookFormat,
    pub spool_limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WebhookFormat {
    Json,
    Ntfy,
}

impl WebhookSettings {
    pub(in crate::outlets) fn spool(&self) -> SpoolSettings {
        SpoolSettings {
            outlet: format!("webhook {}", self.name).into(),
            file_name: format!("webhook-spool-{}.sqlite", self.name),
            limit_bytes: self.spool_limit,
        }
    }
}

/// An address with its headers. The path is often the only secret, so just the scheme, the host and the port are shown.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    /// A login has been moved from this into the headers.
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    origin: String,
}

impl Endpoint {
    /// No error quotes the text.
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            Error::refusal("the address must look like https://host/path, on one line")
                .with_remedy("Write @ as %40, and in a password also / as %2F, # as %23, ? as %3F and % as %25")
        };
        let mut url = url::Url::parse(text).map_err(|_| wrong())?;
        // A / in a password ends the host early, and its first part would then be shown as a port.
        let has_torn_login = url.port().is_some() && url.path().contains('@');
        let is_whole = !text.contains(char::is_control) && !has_torn_login && url.fragment().is_none();
        if !["http", "https"].contains(&url.scheme()) || !is_whole {
            return Err(wrong());
        }
        let mut headers = HeaderMap::new();
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or(""));
            let basic = format!("Basic {}", STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>()));
            headers.insert(AUTHORIZATION, basic.parse().map_err(|_| wrong())?);
            url.set_username("").and(url.set_password(None)).map_err(|()| wrong())?;
        }
        Ok(Self {
            uri: url.as_str().parse().map_err(|_| wrong())?,
            headers,
            origin: url.origin().ascii_serialization(),
        })
    }

    /// Takes a line such as `Authorization: Bearer …`. No error quotes it.
    pub fn add_header(&mut self, line: &str) -> Result<()> {
        let parse = |(name, value): (&str, &str)| {
            Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
        };
        let Some((name, value)) = line.split_once(':').and_then(parse) else {
            refuse!("this is no header. Write one on each line, such as `Authorization: Bearer TOKEN`");
        };
        if [CONTENT_LENGTH, TRANSFER_ENCODING, CONNECTION].contains(&name) {
            refuse!("tasuki sets `{name}` itself. Remove the line");
        }
        if self.headers.contains_key(&name) {
            refuse!("this header is set already, by an earlier line or by the login in the address. Remove one");
        }
        self.headers.insert(name, value);
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    pub fn has_path(&self) -> bool {
        self.uri.path() != "/"
    }

    pub(super) fn is_on_this_machine(&self) -> bool {
        let host = self.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
