//! Tells a camera's frames from the pictures that are attached to them. A photograph can be followed by a preview,
//! a depth map or a gain map, each of which is a whole JPEG too.

use std::io::BufRead;

use super::decode::Headers;
use super::split::{MAX_PICTURE_BYTES, Splitter};

/// After this many, a smaller picture is taken for a frame, since the camera may have changed its size.
const MAX_ATTACHED: u8 = 4;

#[derive(Default)]
pub struct PreviewFilter {
    last_frame: Option<Headers>,
    attached: u8,
}

impl PreviewFilter {
    /// Call this for each JPEG of a stream, in order. One that opens a part of a multipart stream is always a frame.
    pub fn is_frame(&mut self, jpeg: &[u8], opens_part: bool) -> bool {
        let Ok(headers) = Headers::of(jpeg) else { return true };
        let belongs_to = |frame: &Headers| {
            let is_smaller = headers.size[0] * headers.size[1] < frame.size[0] * frame.size[1];
            is_smaller || frame.lists_attachments && !headers.lists_attachments
        };
        if !opens_part && self.attached < MAX_ATTACHED && self.last_frame.as_ref().is_some_and(belongs_to) {
            self.attached += 1;
            return false;
        }
        *self = Self { last_frame: Some(headers), attached: 0 };
        true
    }
}

/// Returns whether a file that begins as a JPEG is raw MJPEG: its second picture has the size of its first.
pub fn is_video(file: impl BufRead) -> bool {
    let mut file = file.take(2 * MAX_PICTURE_BYTES as u64);
    let mut splitter = Splitter::default();
    let mut next_headers = || loop {
        if let Some(picture) = splitter.next_picture().ok()? {
            return Headers::of(&picture).ok();
        }
        let bytes = file.fill_buf().ok().filter(|bytes| !bytes.is_empty())?;
        splitter.push(bytes);
        let length = bytes.len();
        file.consume(length);
    };
    let Some(first) = next_headers() else { return false };
    !first.lists_attachments && next_headers().is_some_and(|second| second.size == first.size)
}
