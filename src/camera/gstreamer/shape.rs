//! The size and the way up in which frames come out of a pipeline.

use std::sync::Arc;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_video::{VideoCapsBuilder, VideoFormat};
use parking_lot::Mutex;

use super::sample::{DEEP_GREY, FORMATS, NVMM};
use crate::camera::orientation::{Orientation, swaps_sides};
use crate::camera::source::{CameraSettings, Source};

/// The values of GStreamer's tag for the orientation. It flips a frame first, and then rotates it.
const ORIENTATION_TAGS: [(Orientation, &str); 8] = [
    (Orientation::NoTransforms, "rotate-0"),
    (Orientation::Rotate90, "rotate-90"),
    (Orientation::Rotate180, "rotate-180"),
    (Orientation::Rotate270, "rotate-270"),
    (Orientation::FlipHorizontal, "flip-rotate-0"),
    (Orientation::Rotate270FlipH, "flip-rotate-90"),
    (Orientation::FlipVertical, "flip-rotate-180"),
    (Orientation::Rotate90FlipH, "flip-rotate-270"),
];

#[derive(Clone, Copy)]
pub struct Shape {
    /// This is the size after any turn that the stream's metadata ask for.
    size: Option<[usize; 2]>,
    has_square_pixels: bool,
    follows_metadata: bool,
    is_in_nvmm: bool,
}

impl Shape {
    /// Frames come out as a player would show them. A pipeline of the user's own already gives what the user wants.
    pub fn of(settings: &CameraSettings) -> Self {
        let is_as_given = matches!(settings.source, Source::Pipeline(_) | Source::Csi(_));
        Self {
            size: if matches!(settings.source, Source::Csi(_)) { None } else { settings.size },
            has_square_pixels: !is_as_given,
            follows_metadata: !is_as_given && settings.rotation.is_none(),
            is_in_nvmm: false,
        }
    }

    /// Returns the same shape for frames that stay in a Jetson's NVMM memory.
    pub fn in_nvmm(self) -> Self {
        Self { is_in_nvmm: true, ..self }
    }

    pub fn may_scale(&self) -> bool {
        self.size.is_some() || self.has_square_pixels
    }

    /// Returns the caps for frames that are then given that orientation.
    pub fn caps(&self, orientation: Orientation) -> gst::Caps {
        let caps = if self.is_in_nvmm {
            VideoCapsBuilder::new().format(VideoFormat::Nv12)
        } else {
            VideoCapsBuilder::new().format_list(FORMATS.map(|(format, _)| format).into_iter().chain([DEEP_GREY]))
        };
        let caps = match self.size {
            Some([width, height]) if swaps_sides(orientation) => caps.width(height as i32).height(width as i32),
            Some([width, height]) => caps.width(width as i32).height(height as i32),
            None if self.has_square_pixels => caps.pixel_aspect_ratio(gst::Fraction::new(1, 1)),
            None => caps,
        };
        if self.is_in_nvmm { caps.features([NVMM]).build() } else { caps.build() }
    }

    /// Sets `orientation` to the one that the stream asks for, which is known before its first frame
    /// passes `converter`. `filter` holds the caps.
    pub fn watch_orientation(
        self,
        converter: &gst::Element,
        filter: &gst::Element,
        orientation: &Arc<Mutex<Orientation>>,
    ) {
        if !self.follows_metadata {
            return;
        }
        let Some(pad) = converter.static_pad("sink") else { return };
        let found = orientation.clone();
        let filter = filter.downgrade();
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probed| {
            if let Some(asked) = probed.event().and_then(orientation_in)
                && let Some(filter) = filter.upgrade()
                && asked != *found.lock()
            {
                *found.lock() = asked;
                filter.set_property("caps", self.caps(asked));
            }
            gst::PadProbeReturn::Ok
        });
    }
}

fn orientation_in(event: &gst::Event) -> Option<Orientation> {
    let gst::EventView::Tag(event) = event.view() else { return None };
    let stated = event.tag().get::<gst::tags::ImageOrientation>()?;
    ORIENTATION_TAGS.iter().find(|(_, tag)| *tag == stated.get()).map(|(orientation, _)| *orientation)
}

pub fn orientation_tag(orientation: Orientation) -> &'static str {
    ORIENTATION_TAGS.iter().find(|(known, _)| *known == orientation).map_or("rotate-0", |(_, tag)| tag)
}
