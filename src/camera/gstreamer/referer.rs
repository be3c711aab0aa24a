//! HLS tells each host that a playlist names where that playlist came from, with the login that is in its URL. The
//! sources that fetch playlists and keys are in no pipeline, so only a tracer, which hears of every new element, can
//! take the login out.

use std::sync::LazyLock;

use gstreamer as gst;
use gstreamer::glib;
use gstreamer::prelude::*;
use gstreamer::subclass::prelude::*;
use url::Url;

/// This holds for the whole process from the first call on.
pub fn keep_logins_out() {
    static TRACER: LazyLock<RefererTracer> = LazyLock::new(glib::Object::new);
    LazyLock::force(&TRACER);
}

fn remove_login(source: &gst::Element) {
    let Some(mut headers) = source.property::<Option<gst::Structure>>("extra-headers") else { return };
    let Some(mut referer) = headers.get::<&str>("Referer").ok().and_then(|text| Url::parse(text).ok()) else { return };
    if !referer.username().is_empty() && referer.set_username("").and(referer.set_password(None)).is_ok() {
        headers.set("Referer", referer.as_str());
        source.set_property("extra-headers", headers);
    }
}

glib::wrapper! {
    pub struct RefererTracer(ObjectSubclass<Hooks>) @extends gst::Tracer, gst::Object;
}

#[derive(Default)]
pub struct Hooks;

#[glib::object_subclass]
impl ObjectSubclass for Hooks {
    const NAME: &str = "TasukiRefererTracer";
    type Type = RefererTracer;
    type ParentType = gst::Tracer;
}

impl ObjectImpl for Hooks {
    fn constructed(&self) {
        self.parent_constructed();
        self.register_hook(TracerHook::ElementNew);
    }
}

impl GstObjectImpl for Hooks {}

impl TracerImpl for Hooks {
    fn element_new(&self, _time: u64, element: &gst::Element) {
        if element.type_().name() == "GstSoupHTTPSrc" {
            element.connect_notify(Some("extra-headers"), |source, _| remove_login(source));
        }
    }
}
