//! A network camera's URL. Cameras take passwords in the login, the query and even the path, so
//! only the scheme, the host and the port are ever shown.

use std::fmt;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::error::{Result, refuse};

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    /// The login has been removed from this URL.
    url: url::Url,
    pub login: Option<Login>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub password: String,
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
        let login = match url.username() {
            "" => None,
            user => Some(Login { user: decoded(user), password: decoded(url.password().unwrap_or("")) }),
        };
        url.set_username("").and(url.set_password(None)).ok();
        Ok(Self { url, login })
    }

    pub fn location(&self) -> &str {
        self.url.as_str()
    }

    pub fn scheme(&self) -> &str {
        self.url.scheme()
    }

    pub fn is_encrypted(&self) -> bool {
        ["rtsps", "https", "rtmps"].contains(&self.scheme())
    }

    pub(super) fn url(&self) -> &url::Url {
        &self.url
    }

    /// Returns whether the URL has the same scheme, host and port.
    pub(super) fn is_origin_of(&self, url: &url::Url) -> bool {
        let own = &self.url;
        let is_same_host =
            own.host_str().zip(url.host_str()).is_some_and(|(own, other)| own.eq_ignore_ascii_case(other));
        own.scheme() == url.scheme() && is_same_host && tcp_port(own) == tcp_port(url)
    }

    /// HLS derives the URLs of its playlists and segments from the camera's, so the login has to be in it.
    pub(super) fn with_login_if_own(&self, url: &url::Url) -> String {
        let mut url = url.clone();
        if let Some(login) = &self.login
            && self.is_origin_of(&url)
        {
            let encoded = |part: &str| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string();
            url.set_username(&encoded(&login.user)).and(url.set_password(Some(&encoded(&login.password)))).ok();
        }
        url.into()
    }

    /// Returns the host and the port, or `None` for a camera that is reached over UDP.
    pub(super) fn tcp_endpoint(&self) -> Option<(String, u16)> {
        // An IPv6 address has brackets only in a URL.
        Some((self.url.host_str()?.trim_matches(['[', ']']).into(), tcp_port(&self.url)?))
    }

    /// Cleans a message from a library or from the camera, which may quote a part of the path or the query.
    pub(super) fn without_secrets(&self, message: &str) -> String {
        let parts: Vec<&str> = self.url[url::Position::BeforePath..].split(['/', '?', '&', '=', ';']).collect();
        let password = self.login.as_ref().map(|login| login.password.as_str());
        // A plain word in lower case, such as "stream", is also in ordinary sentences.
        let is_plain = |part: &&str| part.len() <= 8 && part.bytes().all(|letter| letter.is_ascii_lowercase());
        let is_value = |part: &&str| self.url.query_pairs().any(|(_, value)| value == *part);
        let secrets = parts.into_iter().filter(|part| !is_plain(part) || is_value(part)).chain(password);
        let mut message = without_urls(message);
        for secret in secrets.filter(|secret| secret.len() >= 4) {
            message = message.replace(secret, "…");
        }
        message
    }
}

fn tcp_port(url: &url::Url) -> Option<u16> {
    let default_port = match url.scheme() {
        "srt" | "udp" => return None,
        "rtsp" | "rtsps" => Some(554),
        "rtmp" => Some(1935),
        "rtmps" => Some(443),
        _ => url.port_or_known_default(),
    };
    url.port().or(default_port)
}

/// Returns the part of a URL that may be shown.
pub(super) fn origin_of(url: &url::Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort])
}

/// A password with an unescaped / or ? in it ends the host early, and leaves its `@` further on.
fn has_stray_at(url: &url::Url) -> bool {
    url[url::Position::BeforePath..].contains('@')
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&origin_of(&self.url))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Cleans another library's message, which may quote a URL.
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
        assert!(address.login == Some(Login { user: "admin".into(), password: "p@ss/1".into() }));
        assert_eq!(address.location(), "rtsp://cam:8554/password=a?token=b");
        assert_eq!(format!("{address} {address:?}"), "rtsp://cam:8554 rtsp://cam:8554");
        let keyed = Address::parse("rtmp://cam/stream/K3y-1?password=swordfish").unwrap();
        assert_eq!(keyed.without_secrets("no stream K3y-1?password=swordfish"), "no stream …?password=…");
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
