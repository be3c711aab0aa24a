//! The cookies of an HTTP camera whose redirections we follow ourselves. Its source forgets its own at each of those.

use cookie_store::CookieStore;
use gstreamer as gst;
use gstreamer::glib;
use gstreamer::prelude::*;
use url::Url;

/// A camera that keeps inventing names has all its cookies dropped at this many.
const MAX_COOKIES: usize = 100;

#[derive(Default)]
pub struct Cookies {
    /// This is `None` until the first redirection, since the source's own cookies do until then.
    store: Option<CookieStore>,
}

impl Cookies {
    /// `answer` is a source's `http-headers` message.
    pub fn note(&mut self, answer: &gst::StructureRef, is_redirection: bool) {
        if self.store.is_none() && !is_redirection {
            return;
        }
        let Some(url) = answer.get::<&str>("uri").ok().and_then(|text| Url::parse(text).ok()) else { return };
        let store = self.store.get_or_insert_default();
        if store.iter_any().count() >= MAX_COOKIES {
            store.clear();
        }
        // The source answers a challenge by itself, so a cookie that came with one shows only in the request.
        let attributes = if url.scheme() == "https" { "Path=/; Secure" } else { "Path=/" };
        for header in values_of(answer, "request-headers", "cookie") {
            for cookie in header.split(';').map(str::trim) {
                if !sent_to(store, &url).iter().any(|known| known == cookie) {
                    store.parse(&format!("{cookie}; {attributes}"), &url).ok();
                }
            }
        }
        for cookie in values_of(answer, "response-headers", "set-cookie") {
            // A browser also ignores a cookie that is malformed or is for another host.
            store.parse(&cookie, &url).ok();
        }
    }

    /// Sets the cookies that the source sends with its request for that URL.
    pub fn give_to(&self, source: &gst::Element, url: &Url) {
        let Some(store) = &self.store else { return };
        let cookies = sent_to(store, url);
        if cookies.is_empty() {
            source.set_property("cookies", glib::Value::from_type(glib::StrV::static_type()));
        } else {
            source.set_property("cookies", vec![cookies.join("; ")]);
        }
    }
}

fn sent_to(store: &CookieStore, url: &Url) -> Vec<String> {
    store.get_request_values(url).map(|(name, value)| format!("{name}={value}")).collect()
}

fn values_of(answer: &gst::StructureRef, part: &str, header: &str) -> Vec<String> {
    let Ok(headers) = answer.get::<gst::Structure>(part) else { return Vec::new() };
    let mut values = Vec::new();
    for (_, value) in headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(header)) {
        // A header that is repeated comes as an array.
        match value.get::<gst::Array>() {
            Ok(array) => values.extend(array.iter().filter_map(|value| value.get::<String>().ok())),
            Err(_) => values.extend(value.get::<String>().ok()),
        }
    }
    values
}
