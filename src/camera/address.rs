//! A network camera's URL. Cameras take passwords in the login, the query and even the path, so
//! only the scheme, the host and the port are ever shown.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::error::{Result, refuse};

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    /// Without the login.
    url: url::Url,
    pub login: Option<(String, String)>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let Some(mut url) =
            url::Url::parse(text).ok().filter(|url| url.has_host() && url.fragment().is_none() && !has_stray_at(url))
        else {
            refuse!(
                "the camera's URL cannot be read. In a password, write @ as %40, / as %2F, # as %23, ? as %3F and % as %25"
            );
        };
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().replace('\0', "");
        let login =
            (!url.username().is_empty()).then(|| (decoded(url.username()), decoded(url.password().unwrap_or(""))));
        url.set_username("").and(url.set_password(None)).ok();
        Ok(Self { url, login })
    }

    pub fn location(&self) -> &str {
        self.url.as_str()
    }
}

/// A password with an unescaped / or ? in it ends the host early, and leaves its `@` further on.
fn has_stray_at(url: &url::Url) -> bool {
    url[url::Position::BeforePath..].contains('@')
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.url.scheme(), self.url.authority())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// For another library's message, which may quote a URL.
pub fn without_urls(message: &str) -> String {
    message
        .split_whitespace()
        .map(|word| if word.contains("://") { "<URL>" } else { word })
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_is_decoded_and_no_secret_is_shown() {
        let address = Address::parse("rtsp://admin:p@ss%2F1@cam:8554/password=a?token=b").unwrap();
        assert_eq!(address.login, Some(("admin".into(), "p@ss/1".into())));
        assert_eq!(address.location(), "rtsp://cam:8554/password=a?token=b");
        assert_eq!(format!("{address} {address:?}"), "rtsp://cam:8554 rtsp://cam:8554");
        // Read as URLs, these would have a part of the password for a host or a port.
        for text in [
            "rtsp://admin:123#x@cam/",
            "rtsp://admin:123/x@cam/",
            "rtsp://admin:123?x@cam/",
            "rtsp://admin:p@ss/x@cam/",
        ] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
