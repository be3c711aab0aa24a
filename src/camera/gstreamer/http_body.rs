//! Looks at what an HTTP camera sends. Pictures are taken out of the pipeline, and anything else
//! goes on to its decoder, over the same connection: many cameras allow only one.

use std::fs::File;
use std::io::Cursor;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;
use parking_lot::Mutex;

use super::download::Download;
use super::http_headers::AnswerHeaders;
use super::mp4::{Mp4Layout, Mp4Outline, is_mp4};
use crate::camera::jpeg::{END_OF_IMAGE, MAX_PICTURE_BYTES, PreviewFilter, START_OF_IMAGE, Splitter};
use crate::camera::picture::{FileKind, format_of};
use crate::error::{Error, Result, refuse};

/// When as many wait, the connection is not read, and the camera drops frames at its own end.
const MAX_QUEUED_PICTURES: usize = 4;
/// As an MP4 streams, `qtdemux` may lose frames at its end. Only one that is larger than this is streamed even so,
/// since its download would take too long and too much of the disk.
const MAX_MP4_BYTES_TO_PREFER_DOWNLOAD: u64 = 512 << 20;
/// The index of a day of video is smaller than this.
const MAX_MP4_INDEX_BYTES: usize = 64 << 20;
/// While a file comes that plays only once it is whole, the supervisor is told this often that the camera is not silent.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// A camera sends each JPEG by itself, and a file comes in blocks that end anywhere. So a body is live, whatever length
/// it states, if this many reads end with a picture before `MAX_PICTURES_TO_TELL` have come.
const READS_TO_TELL_LIVE: u32 = 3;
const MAX_PICTURES_TO_TELL: usize = 10;
pub const TOO_LARGE: &str = "a picture is larger than the limit of 32 MiB";

pub enum Part {
    Jpeg(Vec<u8>, Instant),
    /// A whole answer that is one picture in another format.
    OtherPicture(Vec<u8>, Instant),
    Damaged(String),
    /// It is for GStreamer to decode. Nothing follows this.
    Video {
        has_length: bool,
    },
    /// More has come of a file that can be played only once it is whole.
    Progress,
    /// That file. Nothing follows this.
    Downloaded(File),
    /// Nothing follows this.
    Failed(Error),
    /// An answer with pictures in it, or with nothing, has ended.
    End {
        was_stream: bool,
    },
}

#[derive(Default)]
enum Body {
    #[default]
    NotBegun,
    Jpegs(Splitter, PreviewFilter),
    /// Only the whole of it tells whether it is one picture or several.
    PictureFile(PictureFile),
    /// The start of an MP4, which is held back until it tells its layout.
    Mp4(Vec<u8>, Mp4Outline),
    Download(Download),
    /// It has all that has come so far, if some of that was held back.
    Video(Option<Vec<u8>>),
    Ignored,
}

impl Body {
    fn jpegs() -> Self {
        Self::Jpegs(Splitter::default(), PreviewFilter::default())
    }
}

#[derive(Default)]
struct PictureFile {
    bytes: Vec<u8>,
    reads_that_ended_a_jpeg: u32,
    last_read_ended_a_jpeg: bool,
}

impl PictureFile {
    fn is_jpeg(&self) -> bool {
        self.bytes.starts_with(&START_OF_IMAGE)
    }

    fn append(&mut self, read: &[u8]) {
        self.bytes.extend_from_slice(read);
        self.last_read_ended_a_jpeg = self.is_jpeg() && read.trim_ascii_end().ends_with(&END_OF_IMAGE);
        self.reads_that_ended_a_jpeg += u32::from(self.last_read_ended_a_jpeg);
    }

    /// Whether the last read has shown it to be a camera's stream, and no file.
    fn is_live(&self, stated_length: Option<u64>) -> bool {
        let is_time_to_tell = self.last_read_ended_a_jpeg && self.reads_that_ended_a_jpeg == READS_TO_TELL_LIVE;
        let is_more_due = stated_length > Some(self.bytes.len() as u64);
        let pictures = || self.bytes.array_windows().filter(|window| **window == END_OF_IMAGE).count();
        is_time_to_tell && is_more_due && pictures() <= MAX_PICTURES_TO_TELL
    }
}

struct Tap {
    parts: SyncSender<Part>,
    headers: AnswerHeaders,
    body: Body,
    pictures: u64,
    last_progress: Instant,
}

/// Dropping the receiver frees the source's thread, so that must come before the pipeline is stopped.
pub fn tap(source: &gst::Element) -> Receiver<Part> {
    let (parts, receiver) = sync_channel(MAX_QUEUED_PICTURES);
    let tap = Mutex::new(Tap {
        parts,
        headers: AnswerHeaders::default(),
        body: Body::NotBegun,
        pictures: 0,
        last_progress: Instant::now(),
    });
    if let Some(pad) = source.static_pad("src") {
        // Flushes are not probed, since they come from another thread while the lock may be held.
        pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probed| {
            let mut tap = tap.lock();
            if let Some(bytes) = probed.buffer().and_then(|buffer| buffer.clone().into_mapped_buffer_readable().ok()) {
                tap.receive(&bytes);
                let Body::Video(held) = &mut tap.body else { return gst::PadProbeReturn::Drop };
                if let Some(held) = held.take() {
                    let mut buffer = gst::Buffer::from_mut_slice(held);
                    buffer.make_mut().set_offset(0);
                    probed.data = Some(gst::PadProbeData::Buffer(buffer));
                }
                return gst::PadProbeReturn::Remove;
            }
            match probed.event() {
                Some(event) if event.type_() == gst::EventType::Eos => {
                    tap.end();
                    // With `Drop`, both the Rust bindings and GStreamer would release the event, and GStreamer would
                    // log a critical error.
                    return gst::PadProbeReturn::Handled;
                }
                Some(event) if event.has_name("http-headers") => tap.headers = AnswerHeaders::of(event),
                _ => {}
            }
            gst::PadProbeReturn::Ok
        });
    }
    receiver
}

impl Tap {
    fn send(&self, part: Part) {
        self.parts.send(part).ok();
    }

    /// The first bytes count for more than the stated type, which cameras get wrong.
    fn begin(&self, first: &[u8]) -> Result<Body> {
        let AnswerHeaders { content_type, length, is_stored_file, .. } = &self.headers;
        let text = first[..first.len().min(512)].trim_ascii_start().to_ascii_lowercase();
        let is_part = text.starts_with(b"--") || text.starts_with(b"content-");
        let is_page = text.starts_with(b"{") || text.starts_with(b"<") && !text.windows(4).any(|tag| tag == b"<mpd");
        let is_endless_jpeg = first.starts_with(&START_OF_IMAGE) && length.is_none();
        let is_multipart = content_type.starts_with("multipart/");
        // Ogg's demuxer needs to seek in anything that has a length.
        if is_part && *is_stored_file && !is_multipart || first.starts_with(b"OggS") && length.is_some() {
            return Download::start(*length).map(Body::Download);
        }
        if is_part || is_endless_jpeg || is_multipart {
            return Ok(Body::jpegs());
        }
        if is_page {
            return Err(Error::failure(format!(
                "it answers with a page or other text ({}), not with pictures. Use the URL of the stream itself, and \
                 check any login in it",
                content_type.escape_debug()
            )));
        }
        if format_of(first).is_some() {
            let is_large = length.is_some_and(|length| length > MAX_PICTURE_BYTES as u64);
            return Ok(if is_large && !first.starts_with(&START_OF_IMAGE) {
                Body::Download(Download::start(*length)?)
            } else {
                Body::PictureFile(PictureFile::default())
            });
        }
        if content_type.contains("jpeg") {
            return Ok(Body::jpegs());
        }
        if is_mp4(first) {
            return Ok(Body::Mp4(Vec::new(), Mp4Outline::default()));
        }
        Ok(self.hand_to_decoder(None))
    }

    fn hand_to_decoder(&self, held: Option<Vec<u8>>) -> Body {
        self.send(Part::Video { has_length: self.headers.length.is_some() });
        Body::Video(held)
    }

    fn continue_mp4(&self, start: Vec<u8>, layout: Mp4Layout) -> Result<Body> {
        let is_large = self.headers.length.is_some_and(|length| length > MAX_MP4_BYTES_TO_PREFER_DOWNLOAD);
        let is_streamed = match layout {
            Mp4Layout::Fragments => is_large || self.headers.length.is_none(),
            Mp4Layout::IndexFirst => is_large,
            Mp4Layout::IndexLast => is_large && self.headers.has_ranges,
        };
        if is_streamed {
            return Ok(self.hand_to_decoder(Some(start)));
        }
        Download::of(&start, self.headers.length).map(Body::Download)
    }

    fn receive(&mut self, bytes: &[u8]) {
        if let Err(error) = self.try_receive(bytes) {
            self.body = Body::Ignored;
            self.send(Part::Failed(error));
        }
    }

    fn try_receive(&mut self, bytes: &[u8]) -> Result<()> {
        if let Body::NotBegun = self.body {
            self.body = self.begin(bytes)?;
            self.last_progress = Instant::now();
        }
        match &mut self.body {
            Body::Jpegs(splitter, previews) => {
                splitter.push(bytes);
                while let Some(found) = splitter.next_picture().transpose() {
                    let part = match found {
                        Ok(jpeg) if !previews.is_frame(&jpeg, splitter.has_opened_part()) => continue,
                        Ok(jpeg) => Part::Jpeg(jpeg, Instant::now()),
                        Err(error) => Part::Damaged(error.to_string()),
                    };
                    self.pictures += 1;
                    self.parts.send(part).ok();
                }
            }
            Body::PictureFile(file) => {
                file.append(bytes);
                if file.is_live(self.headers.length) {
                    let held = std::mem::take(&mut file.bytes);
                    self.body = Body::jpegs();
                    return self.try_receive(&held);
                }
                if file.bytes.len() > MAX_PICTURE_BYTES {
                    if !file.is_jpeg() {
                        refuse!("{TOO_LARGE}");
                    }
                    self.body = Body::Download(Download::of(&file.bytes, self.headers.length)?);
                }
            }
            Body::Mp4(start, outline) => {
                outline.take(start.len() as u64, bytes);
                start.extend_from_slice(bytes);
                if outline.layout.is_some() || start.len() > MAX_MP4_INDEX_BYTES {
                    let layout = outline.layout.unwrap_or(Mp4Layout::IndexFirst);
                    let start = std::mem::take(start);
                    self.body = self.continue_mp4(start, layout)?;
                }
            }
            Body::Download(download) => download.append(bytes)?,
            Body::NotBegun | Body::Video(_) | Body::Ignored => {}
        }
        let is_held_back = matches!(self.body, Body::PictureFile(_) | Body::Mp4(..) | Body::Download(_));
        if is_held_back && self.last_progress.elapsed() > PROGRESS_INTERVAL {
            self.last_progress = Instant::now();
            self.send(Part::Progress);
        }
        Ok(())
    }

    fn end(&mut self) {
        let last = match std::mem::take(&mut self.body) {
            Body::Jpegs(mut splitter, _) => splitter.finish().map(|jpeg| Part::Jpeg(jpeg, Instant::now())),
            Body::PictureFile(file) => Some(part_of_picture_file(file.bytes)),
            Body::Download(download) => Some(Part::Downloaded(download.file)),
            // The decoder gets to say what is wrong with it.
            Body::Mp4(start, _) => Some(part_of_download(&start)),
            _ => None,
        };
        if let Some(last) = last {
            self.pictures += 1;
            self.send(last);
        }
        // What follows a photograph in its file, such as a short video, can look like the start of another picture.
        let is_one_picture = self.pictures == 1 || self.pictures > 1 && self.headers.content_type.starts_with("image/");
        self.send(Part::End { was_stream: !is_one_picture });
        self.pictures = 0;
    }
}

fn part_of_picture_file(bytes: Vec<u8>) -> Part {
    let is_jpeg = bytes.starts_with(&START_OF_IMAGE);
    match FileKind::of_content(Cursor::new(&bytes)) {
        FileKind::Picture if is_jpeg => Part::Jpeg(bytes, Instant::now()),
        FileKind::Picture => Part::OtherPicture(bytes, Instant::now()),
        FileKind::Other if !is_jpeg => Part::OtherPicture(bytes, Instant::now()),
        FileKind::Sequence | FileKind::Other => part_of_download(&bytes),
    }
}

fn part_of_download(whole: &[u8]) -> Part {
    Download::of(whole, None).map_or_else(Part::Failed, |download| Part::Downloaded(download.file))
}
