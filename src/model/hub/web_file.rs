//! A model's file at any https:// or http:// address. Its checksum identifies it, and the address only says where to
//! get it.

use std::fmt;
use std::path::Path;

use base64::Engine;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use crate::error::{Error, Result, refuse};
use crate::model::checksum::Checksum;
use crate::model::format::Format;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "Stated")]
pub struct WebFile {
    /// The login has been removed from this URL.
    url: Url,
    /// The value of an `Authorization` header, if the address had a login.
    authorization: Option<String>,
    pub sha256: Checksum,
}

/// A file as the catalogue states it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stated {
    url: String,
    sha256: String,
}

impl TryFrom<Stated> for WebFile {
    type Error = Error;

    fn try_from(stated: Stated) -> Result<Self> {
        let sha256 = Checksum::parse(&stated.sha256).ok_or_else(|| Error::refusal("`sha256` is not a SHA-256"))?;
        Self::new(&stated.url, sha256)
    }
}

impl WebFile {
    /// No error quotes the address, which may hold a secret.
    pub fn new(address: &str, sha256: Checksum) -> Result<Self> {
        // A password with an unescaped / ? or # in it ends the host early, and would be taken for the host or the port.
        let has_broken_login = |url: &Url| {
            let has_colon = address.split(['/', '?', '#']).nth(2).is_some_and(|authority| authority.contains(':'));
            has_colon && url[url::Position::BeforePath..].contains('@')
        };
        let Some(mut url) = Url::parse(address).ok().filter(|url| url.has_host() && !has_broken_login(url)) else {
            refuse!(
                "the address cannot be read. After a login or a port, write @ as %40, / as %2F, # as %23 and ? as %3F"
            );
        };
        let login = format!("{}:{}", url.username(), url.password().unwrap_or(""));
        let encoded = base64::prelude::BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>());
        let authorization = if login == ":" { None } else { Some(format!("Basic {encoded}")) };
        url.set_username("").and(url.set_password(None)).ok();
        url.set_fragment(None);
        Ok(Self { url, authorization, sha256 })
    }

    /// The path and the query may hold a secret, so this is not for messages unless the address is known to be public.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The login goes only to the scheme, host and port that it was given for.
    pub(super) fn authorization_for(&self, url: &Url) -> Option<String> {
        if url.origin() == self.url.origin() { self.authorization.clone() } else { None }
    }

    fn file_name(&self) -> &str {
        self.url.path().rsplit('/').next().unwrap_or_default()
    }

    /// Returns `None` if the address does not end as a model's file does.
    pub fn format(&self) -> Option<Format> {
        Format::of(Path::new(self.file_name()))
    }
}

/// Shows only the server, and the last part of the path if that is a model's name.
impl fmt::Display for WebFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = self.url.origin().ascii_serialization();
        match self.format() {
            Some(_) => write!(f, "{server}/…/{}", self.file_name()),
            None => write!(f, "{server}/…"),
        }
    }
}

impl fmt::Debug for WebFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} with SHA-256 {}", self.sha256)
    }
}

#[test]
fn no_secret_of_an_address_is_shown() {
    let file = |address: &str| WebFile::new(address, Checksum::of(b""));
    let signed = file("https://me:hunter%32@host:8443/hunter2/best.onnx?key=hunter2#hunter2").unwrap();
    assert_eq!(signed.to_string(), "https://host:8443/…/best.onnx");
    assert!(!format!("{signed:?}").contains("hunter"));
    assert_eq!(signed.url().as_str(), "https://host:8443/hunter2/best.onnx?key=hunter2");
    assert_eq!(signed.authorization_for(signed.url()).unwrap(), "Basic bWU6aHVudGVyMg==");
    assert_eq!(signed.authorization_for(&"https://host/".parse().unwrap()), None);
    assert_eq!(file("https://host/s/hunter2").unwrap().to_string(), "https://host/…");
    assert!(file("https://host/nets@1.2/best.onnx").is_ok());
    for broken in ["https://me:1234/5@host/best.onnx", "https://me:443#5@host/", "https://me:a@b/c@host/", "https://"] {
        assert!(file(broken).is_err(), "{broken}");
    }
}
