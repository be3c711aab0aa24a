//! Three facts about an MP4 that `qtdemux` keeps to itself: whether its track is mirrored, which it reports only
//! since GStreamer 1.24, whether it comes in fragments, and where its index is.

use std::sync::Arc;

use gstreamer as gst;
use gstreamer::prelude::*;
use parking_lot::Mutex;

use super::elements::{caps_of, carries_video, is_made_by, on_each_element};
use super::shape::orientation_tag;
use crate::camera::orientation::Orientation;

/// A box starts with its size and its name.
const BOX_HEADER: usize = 8;
/// A size of 1 means that the true size follows, in 64 bits.
const LONG_BOX_HEADER: usize = 16;
/// A track's header is at most this long. It ends with the matrix's nine numbers, the width and the height.
const MAX_TRACK_HEADER: usize = 104;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mp4Layout {
    IndexFirst,
    IndexLast,
    /// Only this kind can be a live stream.
    Fragments,
}

/// Returns whether a file that begins with these bytes is an MP4 or a QuickTime movie.
pub fn is_mp4(start: &[u8]) -> bool {
    matches!(start.get(4..BOX_HEADER), Some(b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free"))
}

/// Walks over a file's boxes as its bytes pass, in whatever pieces they come.
#[derive(Default)]
pub struct Mp4Outline {
    /// This is the first video track's.
    orientation: Option<Orientation>,
    has_index: bool,
    /// This is `None` until the boxes so far tell.
    pub layout: Option<Mp4Layout>,
    /// The offset of the next box in the file.
    next_box: u64,
    /// What has come of that box so far.
    held: Vec<u8>,
    is_finished: bool,
}

impl Mp4Outline {
    /// `offset` is where `bytes` lie in the file.
    pub fn take(&mut self, offset: u64, bytes: &[u8]) {
        while !self.is_finished {
            let missing = self.needed().saturating_sub(self.held.len());
            if missing == 0 {
                self.read_box();
                continue;
            }
            let start = self.next_box.saturating_add(self.held.len() as u64).checked_sub(offset);
            let rest = start.and_then(|start| bytes.get(usize::try_from(start).ok()?..)).unwrap_or_default();
            if rest.is_empty() {
                return;
            }
            self.held.extend(rest.iter().take(missing));
        }
    }

    /// Returns how many bytes of the next box are needed to read it.
    fn needed(&self) -> usize {
        match self.held[..] {
            [0, 0, 0, size, b't', b'k', b'h', b'd', ..] => usize::from(size).min(MAX_TRACK_HEADER),
            [0, 0, 0, 1, _, _, _, _, ..] => LONG_BOX_HEADER,
            _ => BOX_HEADER,
        }
    }

    fn read_box(&mut self) {
        let held = std::mem::take(&mut self.held);
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
        let mut step = number(if held.len() == LONG_BOX_HEADER { &held[BOX_HEADER..] } else { &held[..4] });
        match &held[4..BOX_HEADER] {
            b"moov" | b"trak" => {
                self.has_index = true;
                // The boxes inside it come next.
                step = held.len() as u64;
            }
            b"tkhd" if self.orientation.is_none() => self.orientation = orientation_of_track(&held),
            b"mvex" | b"moof" => self.layout = Some(Mp4Layout::Fragments),
            b"mdat" => {
                self.layout.get_or_insert(if self.has_index { Mp4Layout::IndexFirst } else { Mp4Layout::IndexLast });
                self.is_finished = self.has_index;
            }
            _ => {}
        }
        // A size of 0 means that the box lasts to the end of the file.
        self.is_finished |= step < BOX_HEADER as u64;
        self.next_box = self.next_box.saturating_add(step);
    }
}

/// Returns `None` for a track that has no picture.
fn orientation_of_track(header: &[u8]) -> Option<Orientation> {
    let numbers: &[[u8; 4]; 11] = header.as_chunks().0.last_chunk()?;
    let [a, b, _, c, d, _, _, _, _, width, _] = numbers.map(|number| i32::from_be_bytes(number).signum());
    if width == 0 {
        return None;
    }
    // The matrix takes the point (x, y) to (ax + cy, bx + dy).
    Some(match [a, b, c, d] {
        [0, 1, -1, 0] => Orientation::Rotate90,
        [-1, 0, 0, -1] => Orientation::Rotate180,
        [0, -1, 1, 0] => Orientation::Rotate270,
        [-1, 0, 0, 1] => Orientation::FlipHorizontal,
        [1, 0, 0, -1] => Orientation::FlipVertical,
        [0, 1, 1, 0] => Orientation::Rotate90FlipH,
        [0, -1, -1, 0] => Orientation::Rotate270FlipH,
        _ => Orientation::NoTransforms,
    })
}

/// Puts the orientation of any MP4 that the pipeline plays into its video's tags.
pub fn tag_orientation(bin: &gst::Pipeline) {
    on_each_element(bin, |element| {
        if is_made_by(element, "qtdemux") {
            let outline = Arc::<Mutex<Mp4Outline>>::default();
            outline_input(element, outline.clone());
            tag_video(element, outline);
        }
    });
}

fn outline_input(demuxer: &gst::Element, outline: Arc<Mutex<Mp4Outline>>) {
    let Some(input) = demuxer.static_pad("sink") else { return };
    input.add_probe(gst::PadProbeType::BUFFER, move |_, probed| {
        if let Some(buffer) = probed.buffer()
            && let Ok(bytes) = buffer.map_readable()
        {
            let is_pulled = probed.mask.contains(gst::PadProbeType::PULL);
            outline.lock().take(if is_pulled { probed.offset } else { buffer.offset() }, &bytes);
        }
        gst::PadProbeReturn::Ok
    });
}

fn tag_video(demuxer: &gst::Element, outline: Arc<Mutex<Mp4Outline>>) {
    demuxer.connect_pad_added(move |_, pad| {
        let Some(orientation) = outline.lock().orientation else { return };
        if orientation == Orientation::NoTransforms || !carries_video(&caps_of(pad)) {
            return;
        }
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probed| {
            if let Some(gst::EventView::Tag(event)) = probed.event().map(|event| event.view()) {
                let mut tags = event.tag_owned();
                let name = orientation_tag(orientation);
                tags.make_mut().add::<gst::tags::ImageOrientation>(&name, gst::TagMergeMode::Replace);
                probed.data = Some(gst::PadProbeData::Event(gst::event::Tag::new(tags)));
            }
            gst::PadProbeReturn::Ok
        });
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn boxed(name: &str, content: &[u8]) -> Vec<u8> {
        [&(content.len() as u32 + 8).to_be_bytes(), name.as_bytes(), content].concat()
    }

    fn track([a, b, c, d]: [i32; 4], width: i32) -> Vec<u8> {
        let numbers = [a, b, 0, c, d, 0, 0, 0, 1 << 14, width, width].map(|number| (number << 16).to_be_bytes());
        boxed("trak", &boxed("tkhd", &[&[0; 40], numbers.as_flattened()].concat()))
    }

    #[test]
    fn the_video_s_matrix_is_found_wherever_the_index_is_and_however_the_bytes_come() {
        let tracks = [track([1, 0, 0, 1], 0), track([-1, 0, 0, 1], 64)].concat();
        let index = boxed("moov", &tracks);
        let fragmented = boxed("moov", &[tracks, boxed("mvex", &[])].concat());
        let long_media = [&b"\0\0\0\x01mdat"[..], &108_u64.to_be_bytes(), &track([0, 1, 1, 0], 64)[8..]].concat();
        let media = boxed("mdat", &[7; 50]);
        for (boxes, layout) in [
            ([&index, &media], Mp4Layout::IndexFirst),
            ([&long_media, &index], Mp4Layout::IndexLast),
            ([&fragmented, &media], Mp4Layout::Fragments),
        ] {
            let file = [&boxed("ftyp", b"isom")[..], boxes[0], boxes[1]].concat();
            for length in 1..=file.len() {
                let mut outline = Mp4Outline::default();
                for (number, piece) in file.chunks(length).enumerate() {
                    outline.take((number * length) as u64, piece);
                }
                assert_eq!(outline.orientation, Some(Orientation::FlipHorizontal));
                assert_eq!(outline.layout, Some(layout));
            }
        }
    }
}
