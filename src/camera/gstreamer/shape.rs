//! The size and the way up in which frames come out of a pipeline.

use std::sync::Arc;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_video::{VideoCapsBuilder, VideoFormat};
use parking_lot::Mutex;

use super::sample::{FORMATS, NVMM};
use crate::camera::source::{CameraSettings, Source};
use crate::vision::Rotation;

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

    /// Returns the caps for frames that are then turned by `rotation`.
    pub fn caps(&self, rotation: Rotation) -> gst::Caps {
        let caps = if self.is_in_nvmm {
            VideoCapsBuilder::new().format(VideoFormat::Nv12)
        } else {
            VideoCapsBuilder::new().format_list(FORMATS.map(|(format, _)| format))
        };
        let caps = match (self.size, rotation) {
            (Some([width, height]), Rotation::None | Rotation::Half) => caps.width(width as i32).height(height as i32),
            (Some([width, height]), _) => caps.width(height as i32).height(width as i32),
            (None, _) if self.has_square_pixels => caps.pixel_aspect_ratio(gst::Fraction::new(1, 1)),
            (None, _) => caps,
        };
        if self.is_in_nvmm { caps.features([NVMM]).build() } else { caps.build() }
    }

    /// Sets `rotation` to the turn that the stream asks for, which is known before its first frame
    /// passes `converter`. `filter` holds the caps.
    pub fn watch_rotation(self, converter: &gst::Element, filter: &gst::Element, rotation: &Arc<Mutex<Rotation>>) {
        if !self.follows_metadata {
            return;
        }
        let Some(pad) = converter.static_pad("sink") else { return };
        let found = rotation.clone();
        let filter = filter.downgrade();
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probed| {
            if let Some(asked) = probed.event().and_then(rotation_in)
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

fn rotation_in(event: &gst::Event) -> Option<Rotation> {
    let gst::EventView::Tag(event) = event.view() else { return None };
    match event.tag().get::<gst::tags::ImageOrientation>()?.get() {
        "rotate-90" => Some(Rotation::Quarter),
        "rotate-180" => Some(Rotation::Half),
        "rotate-270" => Some(Rotation::ThreeQuarters),
        "rotate-0" => Some(Rotation::None),
        _ => None,
    }
}
