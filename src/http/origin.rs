//! Which host a request is for, and whose page has made it.

use std::net::{Ipv4Addr, Ipv6Addr};

use axum::extract::Request;
use axum::http::Method;
use axum::http::header::HeaderMap;
use axum::http::uri::Authority;

enum Header<'a> {
    Absent,
    One(&'a str),
    /// It is repeated, or has a byte beyond ASCII, so that two programs may read it differently.
    Unreadable,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Header<'a> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (None, _) => Header::Absent,
        (Some(value), None) => value.to_str().map_or(Header::Unreadable, Header::One),
        _ => Header::Unreadable,
    }
}

fn has(headers: &HeaderMap, name: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
    matches!(header(headers, name), Header::One(value) if is_wanted(value))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Missing,
    Loopback,
    Other,
    Malformed,
}

impl Host {
    pub fn of(request: &Request) -> Self {
        // A request may also name its host in its first line, as one for a proxy does.
        let in_target = request.uri().authority().map(Authority::as_str);
        match (header(request.headers(), "host"), in_target) {
            (Header::Absent, None) => Self::Missing,
            (Header::One(host), None) => Self::named(host),
            (Header::One(host), Some(target)) if host.eq_ignore_ascii_case(target) => Self::named(host),
            _ => Self::Malformed,
        }
    }

    fn named(host: &str) -> Self {
        let Ok(authority) = host.parse::<Authority>() else { return Self::Malformed };
        let name = authority.host();
        let is_port = |text: &str| text.bytes().all(|digit| digit.is_ascii_digit()) && text.parse::<u16>().is_ok();
        let is_well_formed =
            host.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.strip_prefix(':').is_some_and(is_port));
        let in_brackets = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        let is_loopback = name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
            || in_brackets.is_some_and(|text| text.parse().is_ok_and(|address: Ipv6Addr| address.is_loopback()));
        if !is_well_formed || name.is_empty() {
            Self::Malformed
        } else if is_loopback {
            Self::Loopback
        } else {
            Self::Other
        }
    }
}

/// A browser lets any page send a request, with the password that it remembers. It does say whose page that is:
/// in `Sec-Fetch-Site` over HTTPS and to localhost, and otherwise in `Origin` or `Referer`.
pub fn is_from_another_site(headers: &HeaderMap) -> bool {
    let names_another_site = |name| match header(headers, name) {
        Header::Absent => false,
        Header::One(url) => !is_at_own_host(url, headers),
        Header::Unreadable => true,
    };
    let is_cross_site = match header(headers, "sec-fetch-site") {
        Header::Absent => names_another_site("referer"),
        Header::One(site) => !["same-origin", "none"].contains(&site),
        Header::Unreadable => true,
    };
    is_cross_site || names_another_site("origin")
}

/// The scheme is not compared, since a proxy may add TLS.
fn is_at_own_host(url: &str, headers: &HeaderMap) -> bool {
    let Some(rest) = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")) else { return false };
    let authority = rest.split_once('/').map_or(rest, |(authority, _)| authority);
    has(headers, "host", |host| host.eq_ignore_ascii_case(authority))
}

/// Returns whether someone has followed a link. The answer then fills the window, and the linking page gets none of it.
pub fn is_navigation(request: &Request) -> bool {
    let headers = request.headers();
    let is_for_a_window = match header(headers, "sec-fetch-site") {
        // A frame asks in the same way here, but the answer's policy keeps it empty.
        Header::Absent => has(headers, "accept", |types| types.starts_with("text/html")),
        _ => {
            has(headers, "sec-fetch-mode", |mode| mode == "navigate")
                && has(headers, "sec-fetch-dest", |to| to == "document")
        }
    };
    is_for_a_window && request.method() == Method::GET && !headers.contains_key("origin")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_with_a_plain_port_is_a_host() {
        for host in ["localhost", "LOCALHOST:8420", "127.0.0.1:1", "127.8.9.10", "[::1]", "[::1]:8420"] {
            assert_eq!(Host::named(host), Host::Loopback, "{host}");
        }
        for host in ["gate_1.example:80", "localhost.example", "127.0.0.1.example", "0.0.0.0", "[localhost]", "[::2]"] {
            assert_eq!(Host::named(host), Host::Other, "{host}");
        }
        for host in [
            "",
            ":80",
            "a@localhost",
            "localhost@localhost",
            "localhost:a",
            "localhost:+1",
            "localhost:1:2",
            "localhost/",
            "::1",
        ] {
            assert_eq!(Host::named(host), Host::Malformed, "{host}");
        }
    }
}
