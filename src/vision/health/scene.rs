//! Judges whether one picture shows the camera's scene, by what the camera has shown before.

use std::collections::VecDeque;

use super::edges::Edges;
use super::impairment::Impairment;
use super::views::{Fit, Outlines, Recognition, Views};
use crate::vision::cover::Backdrop;
use crate::vision::detail::{Detail, FLOOR_BRIGHTNESS, MIN_CELLS_IF_DETAILED, is_beyond_exposure, median};
use crate::vision::thumbnail::Thumbnail;

/// A picture is compared with those of about this many seconds before, since a hand comes over the lens bit by bit.
const RECENT_SECONDS: f64 = 3.0;
const EARLIER_SECONDS: f64 = 15.0;
/// If the brightness has fallen to this share between those two, and below this level, the dark that follows is dusk.
const MAX_BRIGHTNESS_SHARE_AT_DUSK: f32 = 0.6;
const MAX_HIGHLIGHT_AT_DUSK: f32 = 70.0;
/// A turn takes a view away within this many seconds. A lorry or a crowd takes longer.
const SUDDEN_SECONDS: f64 = 1.0;
/// A view that has been faint for this many seconds before it is lost has faded, as at dusk or behind a crowd.
const FADING_SECONDS: f64 = 3.0;
/// A camera that is being turned shows something steady again within this many seconds.
const TURNING_SECONDS: f64 = 5.0;
/// What lies on the lens is out of focus. It has at most this share of the scene's sharpness, or twice that if it has
/// only soft slopes.
const MAX_SHARPNESS_OF_COVER: f32 = 0.25;
/// Cells of an even surface are within this many levels of each other.
const EVEN_LEVELS: f32 = 3.0;
/// A picture with this share of its cells on one even surface may be things on a plain floor.
const MIN_SHARE_OF_FLOOR: f32 = 0.3;
/// A floor that has been seen is known again if its brightness has changed by at most this share.
const MAX_CHANGE_OF_FLOOR: f32 = 0.2;
/// The cells of a blank picture differ by no more than this many levels, or by this share of its noise.
const MAX_BLANK_DEVIATION: f32 = 1.0;
const MAX_BLANK_DEVIATION_PER_NOISE: f32 = 0.45;
/// A blank picture with this much noise comes from a sensor that gets no light, and has turned its gain up.
const MIN_NOISE_AT_FULL_GAIN: f32 = 6.0;
/// Even over a plain floor that is a cover, if the noise has suddenly become this many times stronger.
const MIN_RISE_OF_NOISE: f32 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Showing {
    Scene,
    /// The scene has sunk into darkness or glare bit by bit, which is no fault of the camera's.
    Nothing,
    Fault(Impairment),
}

/// What a picture of the scene was like.
#[derive(Clone, Copy)]
struct Appearance {
    time: f64,
    backdrop: Backdrop,
    /// The view fitted well and had detail, so the scene was more than something that could leave.
    has_detailed_view: bool,
    is_featureless: bool,
    brightness: f32,
    /// A quarter of the picture is brighter than this. That is so of the scene while a cover is only half over it.
    highlight: f32,
    sharpness: f32,
    noise: f32,
}

pub struct Scene {
    views: Views,
    /// A known view should be in the picture. That is not so before one is learnt, or after a night without light.
    expects_view: bool,
    /// The last few seconds' pictures that had no fault, the oldest first.
    appearances: VecDeque<Appearance>,
    /// The brightness at which the scene was last featureless itself, as an empty floor is.
    floor: Option<f32>,
    /// The time of the last picture that had the view in place.
    in_place_at: f64,
    /// The time of the last picture in which it was more than faint.
    distinct_at: f64,
    /// Until this time, a strange picture is taken for a turn of the camera even if it does not stand still.
    turning_until: f64,
    /// The time of the last picture that fitted a view with detail well.
    fitted_at: f64,
    judged_at: f64,
    /// Since this time the view has been found elsewhere, or something else has stood in its place.
    away_since: Option<f64>,
}

impl Appearance {
    /// Returns whether a featureless picture of that brightness cannot be what is left of this one.
    fn is_covered_by(&self, brightness: f32) -> bool {
        match self.backdrop {
            Backdrop::Plain { brightness: floor } if self.has_detailed_view => !is_like_floor(brightness, floor.into()),
            backdrop => backdrop.is_covered_by(brightness),
        }
    }
}

impl Scene {
    /// If the camera is known to be covered, any featureless picture is that cover.
    pub fn new(is_covered: bool) -> Self {
        let before = Appearance {
            time: 0.0,
            backdrop: Backdrop::Detailed,
            has_detailed_view: true,
            is_featureless: false,
            brightness: 128.0,
            highlight: 255.0,
            sharpness: 0.0,
            noise: 0.0,
        };
        Self {
            views: Views::default(),
            expects_view: false,
            appearances: if is_covered { [before].into() } else { VecDeque::new() },
            floor: None,
            in_place_at: f64::NEG_INFINITY,
            distinct_at: f64::NEG_INFINITY,
            turning_until: f64::NEG_INFINITY,
            fitted_at: f64::NEG_INFINITY,
            judged_at: 0.0,
            away_since: None,
        }
    }

    pub fn knows_view(&self) -> bool {
        !self.views.is_empty()
    }

    pub fn quick_correlation(&self, fine: &Edges) -> f32 {
        self.views.quick_correlation(fine)
    }

    /// Takes whatever the camera shows from now on for its view. The earlier ones stay right too.
    pub fn accept_any_view(&mut self) {
        self.expects_view = false;
        self.away_since = None;
        self.appearances.clear();
    }

    /// Takes a picture that seemed covered for the scene, which is a plain floor of its brightness.
    pub fn accept_floor(&mut self, picture: &Thumbnail) {
        self.accept_any_view();
        self.floor = Some(Detail::of(picture).brightness());
    }

    /// `fine` is from `Outlines::fine_edges`. Only the `causes` are faults.
    pub fn judge(&mut self, picture: &Thumbnail, fine: Edges, causes: &[Impairment], now: f64) -> Showing {
        let outlines = Outlines::new(picture, fine);
        let detail = Detail::of(picture);
        let is_featureless = detail.is_featureless() || is_blank(&detail);
        let recognition = self.recognise(&outlines, is_featureless, now);
        let standing = self.views.find_standing_blocks(&outlines, now);
        let is_in_place = matches!(recognition, Recognition::InPlace { .. });
        let fits_well = recognition == Recognition::InPlace { fit: Fit::Good };
        let appearance = Appearance {
            time: now,
            backdrop: backdrop_of(&detail, fits_well),
            has_detailed_view: fits_well && !is_featureless,
            is_featureless,
            brightness: detail.brightness(),
            highlight: highlight_of(&detail),
            sharpness: outlines.fine.sharpness(),
            noise: detail.noise,
        };
        let fault = match recognition {
            Recognition::InPlace { .. } => None,
            Recognition::Shifted => self.expects_view.then_some(Impairment::Moved),
            Recognition::NotFound if is_featureless => self.is_covered(&detail, now).then_some(Impairment::Covered),
            Recognition::NotFound => self.judge_strange_picture(appearance, outlines.is_blurred()),
        };
        let is_certain = recognition == Recognition::Shifted || self.views.is_steady_after(self.in_place_at);
        if fault == Some(Impairment::Moved) && is_certain {
            self.away_since.get_or_insert(now);
        }
        if fault.is_some() && (recognition == Recognition::Shifted || is_featureless) {
            self.turning_until = now + TURNING_SECONDS;
        }
        // Whatever goes on in the new view, a camera that has been turned stays so until its own view is back. But if
        // only a plain floor is left, what moved was something on it.
        let is_floor = is_featureless && self.appearances.back().is_some_and(|last| !last.is_featureless);
        let fault = fault.or((!is_in_place && !is_floor && self.has_been_turned(now)).then_some(Impairment::Moved));
        if let Some(cause) = fault.filter(|cause| causes.contains(cause)) {
            return Showing::Fault(cause);
        }

        self.away_since = None;
        self.note_appearance(appearance);
        if is_in_place {
            self.expects_view = true;
        } else if is_featureless || fault.is_some() {
            self.expects_view = false;
        }
        if let Some(standing) = standing {
            if !is_in_place && !self.expects_view && !is_blank(&detail) {
                self.views.learn_view(&outlines, standing);
            } else if matches!(recognition, Recognition::InPlace { fit: Fit::Faint | Fit::Partial }) {
                self.views.learn_look(&outlines, standing);
            }
        }
        let shows_anything = is_in_place || !is_featureless || FLOOR_BRIGHTNESS.contains(&appearance.brightness);
        if shows_anything { Showing::Scene } else { Showing::Nothing }
    }

    fn has_been_turned(&self, now: f64) -> bool {
        self.away_since.is_some_and(|since| now - since >= TURNING_SECONDS)
    }

    /// Also notes when the view was in place, and whether it has been lost suddenly or has faded.
    fn recognise(&mut self, outlines: &Outlines, is_featureless: bool, now: f64) -> Recognition {
        let mut recognition = self.views.recognise(outlines, is_featureless, now);
        if self.has_been_turned(now) && recognition == (Recognition::InPlace { fit: Fit::Faint }) {
            recognition = Recognition::NotFound;
        }
        let previous = std::mem::replace(&mut self.judged_at, now);
        if let Recognition::InPlace { fit } = recognition {
            self.in_place_at = now;
            self.turning_until = now;
            if fit != Fit::Faint {
                self.distinct_at = now;
            }
            if fit == Fit::Good && !is_featureless {
                self.fitted_at = now;
            }
        } else if self.fitted_at >= previous.min(now - SUDDEN_SECONDS) {
            self.turning_until = now + TURNING_SECONDS;
        }
        if recognition == Recognition::NotFound && self.in_place_at - self.distinct_at >= FADING_SECONDS {
            self.expects_view = false;
        }
        recognition
    }

    /// Returns whether a featureless picture cannot be the scene.
    fn is_covered(&self, detail: &Detail, now: f64) -> bool {
        let brightness = detail.brightness();
        let is_noise = is_blank(detail) && detail.noise >= MIN_NOISE_AT_FULL_GAIN;
        let is_known_floor = self.floor.is_some_and(|floor| is_like_floor(brightness, floor));
        let (Some(earlier), Some(last)) = (self.appearances.front(), self.appearances.back()) else {
            let is_texture = self.views.is_steady_after(now - EARLIER_SECONDS);
            return is_noise && !is_texture
                || is_blank(detail) && !FLOOR_BRIGHTNESS.contains(&brightness) && !is_known_floor;
        };
        let recent =
            self.appearances.iter().rfind(|before| last.time - before.time >= RECENT_SECONDS).unwrap_or(earlier);
        let is_dusk = recent.highlight < MAX_BRIGHTNESS_SHARE_AT_DUSK * earlier.highlight
            && recent.highlight < MAX_HIGHLIGHT_AT_DUSK
            && brightness <= recent.highlight;
        // Where an empty floor has just been seen, any detail since then was something that passed over it.
        let empty_floor = self.appearances.iter().rfind(|before| {
            before.time <= recent.time && before.is_featureless && FLOOR_BRIGHTNESS.contains(&before.brightness)
        });
        let scene = empty_floor.map_or([earlier, recent], |floor| [floor; 2]);
        let is_unlike_scene = scene.iter().any(|before| before.is_covered_by(brightness));
        let has_turned_to_noise = is_noise && detail.noise > MIN_RISE_OF_NOISE * recent.noise.max(earlier.noise);
        has_turned_to_noise || is_unlike_scene && !is_dusk && !is_known_floor
    }

    /// Judges a picture that has detail, but none of the known view's.
    fn judge_strange_picture(&mut self, now: Appearance, is_blurred: bool) -> Option<Impairment> {
        let before = self.appearances.front().filter(|_| self.expects_view)?;
        let max_share = if is_blurred { 2.0 * MAX_SHARPNESS_OF_COVER } else { MAX_SHARPNESS_OF_COVER };
        if now.sharpness < max_share * before.sharpness {
            return Some(Impairment::Covered);
        }
        let darker = before.brightness.min(now.brightness);
        let brighter = before.brightness.max(now.brightness);
        if darker < *FLOOR_BRIGHTNESS.start() && is_beyond_exposure(brighter, darker) {
            // The lights have gone on or off, and in the dark a scene may show nothing but its lamps.
            self.expects_view = false;
            return None;
        }
        (self.views.is_steady_after(self.in_place_at) || now.time < self.turning_until).then_some(Impairment::Moved)
    }

    fn note_appearance(&mut self, appearance: Appearance) {
        while self.appearances.get(1).is_some_and(|next| appearance.time - next.time >= EARLIER_SECONDS) {
            self.appearances.pop_front();
        }
        self.appearances.push_back(appearance);
        // A few grey pictures are no floor: a decoder gives those as it starts.
        let mut featureless = self.appearances.iter().rev().take_while(|before| before.is_featureless);
        let has_lasted = featureless.any(|before| appearance.time - before.time >= RECENT_SECONDS);
        if has_lasted && FLOOR_BRIGHTNESS.contains(&appearance.brightness) {
            self.floor = Some(appearance.brightness);
        }
    }
}

/// Returns whether the picture has no more than noise in it, not even a slope of light.
fn is_blank(detail: &Detail) -> bool {
    let brightness = detail.brightness();
    let squares: f32 = detail.cells.iter().map(|cell| (cell.brightness - brightness).powi(2)).sum();
    let deviation = (squares / detail.cells.len() as f32).sqrt();
    deviation <= MAX_BLANK_DEVIATION.max(MAX_BLANK_DEVIATION_PER_NOISE * detail.noise)
}

fn is_like_floor(brightness: f32, floor: f32) -> bool {
    (brightness - floor).abs() <= MAX_CHANGE_OF_FLOOR * floor
}

fn highlight_of(detail: &Detail) -> f32 {
    let brightness = detail.brightness();
    median(detail.cells.iter().map(|cell| cell.brightness).filter(|cell| *cell >= brightness).collect())
}

fn backdrop_of(detail: &Detail, shows_view: bool) -> Backdrop {
    let Detail { cells, .. } = detail;
    let even_with = |brightness: f32| {
        cells.iter().filter(|cell| !cell.has_detail && (cell.brightness - brightness).abs() <= EVEN_LEVELS).count()
    };
    let largest_surface = cells.iter().map(|cell| (even_with(cell.brightness), cell.brightness as u8)).max();
    if let Some((count, brightness)) = largest_surface
        && count as f32 >= MIN_SHARE_OF_FLOOR * cells.len() as f32
    {
        return Backdrop::Plain { brightness };
    }
    let brightness = detail.brightness();
    let has_detail = detail.count() >= MIN_CELLS_IF_DETAILED && !is_blank(detail);
    if has_detail || shows_view && FLOOR_BRIGHTNESS.contains(&brightness) {
        Backdrop::Detailed
    } else {
        Backdrop::Plain { brightness: brightness as u8 }
    }
}
