//! Looks at what an HTTP camera sends. Pictures are taken out of the pipeline, and anything else
//! goes on to its decoder, over the same connection: many cameras allow only one.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Instant;

use gstreamer as gst;
use gstreamer::prelude::*;
use parking_lot::Mutex;

use crate::camera::jpeg::{MAX_PICTURE_BYTES, START_OF_IMAGE, Splitter};

/// When as many wait, the connection is not read, and the camera drops frames at its own end.
const MAX_QUEUED_PICTURES: usize = 4;

pub enum Part {
    Jpeg(Vec<u8>, Instant),
    /// A whole answer that is a PNG, a BMP or a WebP.
    OtherPicture(Vec<u8>, Instant),
    Damaged(String),
    /// It is for GStreamer to decode. Nothing follows this.
    Video,
    /// It is a page or other text, of this type. Nothing follows this.
    Text(String),
    /// An answer with pictures in it, or with nothing, has ended.
    End {
        was_stream: bool,
    },
}

#[derive(Default)]
enum Body {
    #[default]
    NotBegun,
    Jpegs(Splitter),
    OtherPicture(Vec<u8>),
    Video,
    Ignored,
}

struct Tap {
    parts: SyncSender<Part>,
    /// In lower case, without its parameters.
    content_type: String,
    body: Body,
    pictures: u64,
}

/// Dropping the receiver frees the source's thread, so that must come before the pipeline is stopped.
pub fn tap(source: &gst::Element) -> Receiver<Part> {
    let (parts, receiver) = sync_channel(MAX_QUEUED_PICTURES);
    let tap = Mutex::new(Tap { parts, content_type: String::new(), body: Body::NotBegun, pictures: 0 });
    if let Some(pad) = source.static_pad("src") {
        // Flushes are not probed, since they come from another thread while the lock may be held.
        pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probed| {
            let mut tap = tap.lock();
            if let Some(bytes) = probed.buffer().and_then(|buffer| buffer.map_readable().ok()) {
                tap.receive(&bytes);
                return if matches!(tap.body, Body::Video) {
                    gst::PadProbeReturn::Remove
                } else {
                    gst::PadProbeReturn::Drop
                };
            }
            match probed.event() {
                Some(event) if event.type_() == gst::EventType::Eos => {
                    tap.end();
                    return gst::PadProbeReturn::Drop;
                }
                Some(event) if event.has_name("http-headers") => {
                    tap.content_type = content_type(event).unwrap_or_default()
                }
                _ => {}
            }
            gst::PadProbeReturn::Ok
        });
    }
    receiver
}

fn content_type(event: &gst::Event) -> Option<String> {
    let headers = event.structure()?.get::<gst::Structure>("response-headers").ok()?;
    let (_, value) = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"))?;
    Some(value.get::<&str>().ok()?.split(';').next()?.trim().to_lowercase())
}

impl Tap {
    fn send(&self, part: Part) {
        self.parts.send(part).ok();
    }

    /// The first bytes count for more than the stated type, which cameras get wrong.
    fn begin(&self, first: &[u8]) -> Body {
        let text = first[..first.len().min(512)].trim_ascii_start().to_ascii_lowercase();
        let is_part = text.starts_with(b"--") || text.starts_with(b"content-");
        let is_page = text.starts_with(b"{") || text.starts_with(b"<") && !text.windows(4).any(|tag| tag == b"<mpd");
        let is_multipart = self.content_type.starts_with("multipart/");
        if first.starts_with(&START_OF_IMAGE) || is_part || is_multipart {
            Body::Jpegs(Splitter::default())
        } else if is_page {
            self.send(Part::Text(self.content_type.clone()));
            Body::Ignored
        } else if self.content_type.contains("jpeg") {
            Body::Jpegs(Splitter::default())
        } else if image::guess_format(first).is_ok_and(|format| format.reading_enabled()) {
            Body::OtherPicture(Vec::new())
        } else {
            self.send(Part::Video);
            Body::Video
        }
    }

    fn receive(&mut self, bytes: &[u8]) {
        if let Body::NotBegun = self.body {
            self.body = self.begin(bytes);
        }
        match &mut self.body {
            Body::Jpegs(splitter) => {
                splitter.push(bytes);
                while let Some(found) = splitter.next_picture().transpose() {
                    let part = match found {
                        Ok(jpeg) => Part::Jpeg(jpeg, Instant::now()),
                        Err(error) => Part::Damaged(error.to_string()),
                    };
                    self.pictures += 1;
                    self.parts.send(part).ok();
                }
            }
            Body::OtherPicture(picture) if picture.len() > MAX_PICTURE_BYTES => {
                self.body = Body::Ignored;
                self.send(Part::Damaged("a picture is larger than the limit of 32 MiB".into()));
            }
            Body::OtherPicture(picture) => picture.extend_from_slice(bytes),
            Body::NotBegun | Body::Video | Body::Ignored => {}
        }
    }

    fn end(&mut self) {
        let last = match std::mem::take(&mut self.body) {
            Body::Jpegs(mut splitter) => splitter.finish().map(|jpeg| Part::Jpeg(jpeg, Instant::now())),
            Body::OtherPicture(picture) => Some(Part::OtherPicture(picture, Instant::now())),
            _ => None,
        };
        if let Some(last) = last {
            self.pictures += 1;
            self.send(last);
        }
        // A photograph can have a second picture inside it, such as a preview.
        let is_one_picture = self.pictures == 1 || self.pictures > 1 && self.content_type.starts_with("image/");
        self.send(Part::End { was_stream: !is_one_picture });
        self.pictures = 0;
    }
}
