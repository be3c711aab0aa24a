//! Keeps a camera's password for the scheme, the host and the port of its URL. GStreamer's sources would follow a
//! redirection anywhere, and give the password to whatever asks for one there.

use std::sync::Arc;

use gstreamer as gst;
use gstreamer::prelude::*;
use parking_lot::Mutex;
use url::Url;

use super::cookies::Cookies;
use super::elements::is_made_by;
use super::network::set_login;
use super::referer;
use crate::camera::address::{Address, origin_of};
use crate::error::{Context, Error, Result, fail};

const MAX_REDIRECTS: u32 = 10;

fn watch_messages(bin: &gst::Pipeline, watch: impl Fn(&gst::Element, &gst::Message) + Send + Sync + 'static) {
    let Some(bus) = bin.bus() else { return };
    bus.enable_sync_message_emission();
    bus.connect_sync_message(None, move |_, message| {
        if let Some(element) = message.src().and_then(|source| source.downcast_ref::<gst::Element>()) {
            watch(element, message);
        }
    });
}

fn location_of(source: &gst::Element) -> Option<Url> {
    source.find_property("location")?;
    Url::parse(&source.property_value("location").get::<String>().ok()?).ok()
}

fn forget_login(source: &gst::Element) {
    for property in ["user-id", "user-pw"] {
        source.set_property(property, None::<&str>);
    }
}

/// `rtspsrc` announces each connection before it sends anything over it.
pub fn guard_rtsp_login(bin: &gst::Pipeline, address: &Address) {
    let address = address.clone();
    watch_messages(bin, move |source, message| {
        if let gst::MessageView::Progress(progress) = message.view()
            && progress.get().1 == "connect"
            && is_made_by(source, "rtspsrc")
            && !location_of(source).is_some_and(|location| address.is_origin_of(&location))
        {
            forget_login(source);
        }
    });
}

/// Explains a source's refused login, if it was not the camera that refused it.
pub fn explain_foreign_login(source: &gst::Element, address: &Address) -> Option<Error> {
    // HLS fetches playlists and keys with sources that are in no pipeline, and reports their errors as its own.
    if source.factory().is_some_and(|factory| factory.klass().contains("Adaptive")) {
        let cause = Error::failure("a playlist or another part of the stream asks for a login");
        return Some(cause.with_remedy(format!(
            "A password is sent only to {address}. If that part is at another address that you trust, put its \
             playlist into `source` with its login. Otherwise check the user's rights in the camera"
        )));
    }
    let location = location_of(source).filter(|location| !address.is_origin_of(location))?;
    // An RTSP camera may have only named another address for its stream, and then the login was sent.
    if source.find_property("user-id").is_some() && source.property::<Option<String>>("user-id").is_some() {
        return None;
    }
    let cause = Error::failure(format!("the camera redirects to {}, which asks for a login", origin_of(&location)));
    Some(cause.with_remedy(format!(
        "A password is sent only to {address}, so if you trust that other address, put it into `source` with its login"
    )))
}

/// Follows the redirections of an HTTP camera that has a login, in place of its source.
pub struct HttpRedirects {
    source: gst::Element,
    address: Address,
    /// What the source asks for now, without the login.
    current: Url,
    /// The `Location` of the latest answer, if that was a redirection.
    next: Arc<Mutex<Option<String>>>,
    cookies: Arc<Mutex<Cookies>>,
    followed: u32,
}

impl HttpRedirects {
    pub fn new(bin: &gst::Pipeline, source: &gst::Element, address: &Address) -> Self {
        let next = Arc::<Mutex<Option<String>>>::default();
        let cookies = Arc::<Mutex<Cookies>>::default();
        if address.login.is_some() {
            referer::keep_logins_out();
            source.set_property("automatic-redirect", false);
            let own = source.downgrade();
            let next = next.clone();
            let cookies = cookies.clone();
            watch_messages(bin, move |source, message| {
                if let Some(answer) = message.structure()
                    && answer.has_name("http-headers")
                    && own.upgrade().as_ref() == Some(source)
                {
                    let redirection = redirection_in(answer);
                    cookies.lock().note(answer, redirection.is_some());
                    *next.lock() = redirection;
                }
            });
        }
        Self {
            source: source.clone(),
            address: address.clone(),
            current: address.url().clone(),
            next,
            cookies,
            followed: 0,
        }
    }

    /// The source reports a redirection as an error.
    pub fn is_pending(&self) -> bool {
        self.next.lock().is_some()
    }

    /// Stops the pipeline, and points its source to where the latest answer leads.
    pub fn follow(&mut self, bin: &gst::Pipeline) -> Result<()> {
        let location = self.next.lock().take().unwrap_or_default();
        let Some(next) = self.current.join(&location).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
        else {
            fail!("the camera redirects to something that is no HTTP address. Use the URL of the stream itself");
        };
        self.followed += 1;
        if self.followed > MAX_REDIRECTS {
            fail!("the camera redirects in a circle. Use the URL of the stream itself");
        }
        self.point_to(next, bin)
    }

    /// Stops the pipeline, and points its source to the camera's own URL.
    pub fn start_again(&mut self, bin: &gst::Pipeline) -> Result<()> {
        self.followed = 0;
        self.point_to(self.address.url().clone(), bin)
    }

    fn point_to(&mut self, url: Url, bin: &gst::Pipeline) -> Result<()> {
        // The source may keep its connection and the logins that have worked, unless it is stopped fully.
        let state = if url.origin() == self.current.origin() { gst::State::Ready } else { gst::State::Null };
        // A redirection leaves errors, and one that comes while the pipeline is stopping makes that fail.
        bin.set_state(state).or_else(|_| bin.set_state(gst::State::Null)).or_fail("cannot make the next request")?;
        *self.next.lock() = None;
        self.source.set_property("location", self.address.with_login_if_own(&url));
        self.cookies.lock().give_to(&self.source, &url);
        if self.address.is_origin_of(&url) {
            set_login(&self.source, &self.address, "user-id", "user-pw");
        } else {
            forget_login(&self.source);
        }
        self.current = url;
        Ok(())
    }
}

fn redirection_in(answer: &gst::StructureRef) -> Option<String> {
    if ![301, 302, 303, 307, 308].contains(&answer.get::<u32>("http-status-code").ok()?) {
        return None;
    }
    let headers = answer.get::<gst::Structure>("response-headers").ok()?;
    let (_, location) = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("location"))?;
    location.get().ok()
}
