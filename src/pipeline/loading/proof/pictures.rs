//! Pictures for a model that finds nothing in the test pattern.

use std::collections::BTreeMap;
use std::sync::Arc;

use font8x8::{BASIC_FONTS, UnicodeFonts};
use parking_lot::Mutex;

use crate::camera::{CameraSettings, Source, sample_frame};
use crate::error::{Error, Result};
use crate::model::Cache;
use crate::pipeline::loading::draft::Running;
use crate::pipeline::loading::turns::TrialTurns;
use crate::schedule::CameraId;
use crate::vision::Frame;

/// A model is tried on at most this many of its cameras. Each costs runs, and may cost the wait for one that is absent.
pub const MAX_CAMERAS: usize = 3;
/// Capitals and digits are in every alphabet, that of number plates too.
const TEXT: &str = "HK4827";
const GLYPH_SIDE: usize = 8;
const ZOOM: usize = 4;
const MARGIN: usize = 2;

/// Black letters on white, for a model that reads text.
pub(super) fn text_picture() -> Result<Frame> {
    let glyphs: Vec<[u8; GLYPH_SIDE]> = TEXT.chars().filter_map(|letter| BASIC_FONTS.get(letter)).collect();
    let is_ink = |x: usize, y: usize| {
        let column = (x / ZOOM).checked_sub(MARGIN)?;
        let bits = glyphs.get(column / GLYPH_SIDE)?.get((y / ZOOM).checked_sub(MARGIN)?)?;
        Some(bits >> (column % GLYPH_SIDE) & 1 == 1)
    };
    let [width, height] = [glyphs.len(), 1].map(|count| (count * GLYPH_SIDE + 2 * MARGIN) * ZOOM);
    let level = |pixel: usize| if is_ink(pixel % width, pixel / width) == Some(true) { 0 } else { u8::MAX };
    let pixels: Vec<u8> = (0..width * height).flat_map(|pixel| [level(pixel); 3]).collect();
    Frame::from_rgb([width, height], Arc::new(pixels))
}

/// A frame from each camera, taken when it is first asked for and shared by all models.
pub struct CameraFrames<'a> {
    cameras: Vec<CameraSettings>,
    /// The cameras whose source is open already, and so may not open a second time.
    running: BTreeMap<String, CameraId>,
    turns: &'a dyn TrialTurns,
    cache: &'a Cache,
    taken: Mutex<BTreeMap<String, Result<Frame>>>,
}

impl<'a> CameraFrames<'a> {
    pub fn new(
        cameras: Vec<CameraSettings>,
        running: Option<Running>,
        turns: &'a dyn TrialTurns,
        cache: &'a Cache,
    ) -> Self {
        let id_if_open = |settings: &CameraSettings| {
            let Running { deployment, workload, .. } = running?;
            let mut open = deployment.cameras.iter().filter(|camera| workload.cameras.contains_key(&camera.id));
            let same_source =
                open.find(|camera| camera.settings.source == settings.source && settings.source.is_live())?;
            Some((settings.name.clone(), same_source.id))
        };
        let running = cameras.iter().filter_map(id_if_open).collect();
        Self { cameras, running, turns, cache, taken: Mutex::default() }
    }

    /// `None` for a camera that shows the test pattern.
    pub fn of(&self, name: &str) -> Option<Result<Frame>> {
        let settings = self.cameras.iter().find(|camera| camera.name == name && camera.source != Source::Test)?;
        let take = || match self.running.get(name) {
            Some(id) => self.turns.frame_of(*id).ok_or_else(|| Error::failure("none came in time")),
            None if settings.source.has_one_reader() && self.turns.is_another_process_running(self.cache) => {
                Err(Error::failure("another tasuki may be reading it"))
            }
            None => sample_frame(settings),
        };
        Some(self.taken.lock().entry(name.into()).or_insert_with(take).clone())
    }
}
