//! Tells when a camera has stopped showing anything: its lens is covered, the lights are off, or it is dazzled.
//!
//! That is a change from detail to none. A picture that never had detail is not covered, and neither is a plain floor
//! that the only thing on it has left.

use serde::{Deserialize, Serialize};

use super::detail::{Cell, Detail, FLOOR_BRIGHTNESS, MIN_CELLS_IF_DETAILED, is_beyond_exposure};
use super::findings::Detection;
use super::thumbnail::Thumbnail;

/// Where boxes leave few cells, this share of those is enough.
const MIN_SHARE_IN_DETAILED_BACKDROP: f32 = 0.35;
/// Fewer cells than this around the boxes say nothing of the backdrop.
const MIN_CELLS_IN_BACKDROP: usize = 12;
/// With fewer, not even the things that were seen stand out.
const MIN_CELLS_FOR_ANY_DETAIL: usize = 4;
/// A hand comes over the lens bit by bit, and a detector may see a ghost in the dark. So a picture that has boxes but
/// less detail is the scene's new look only after this many seconds.
const SECONDS_TO_BELIEVE_LESS_DETAIL: f64 = 5.0;
/// For this many seconds after an empty floor was seen, any detail is taken to be things that pass over it.
const SECONDS_TO_REMEMBER_FLOOR: f64 = 3600.0;

/// What a camera's picture looked like around the things that were last seen in it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backdrop {
    Detailed,
    /// The things themselves filled the picture.
    Hidden,
    Plain {
        brightness: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CameraView {
    /// The picture has detail or a box.
    Clear,
    Covered,
    /// The picture is featureless, but the scene may be so itself.
    Unknown,
}

#[derive(Default)]
pub struct CoverWatch {
    /// This is `None` until something has been seen in a picture that has any detail.
    backdrop: Option<Backdrop>,
    /// Since this time, the pictures with boxes have had less detail than `backdrop`.
    less_detail_since: Option<f64>,
    /// The last picture that was featureless without being covered.
    floor: Option<Floor>,
}

#[derive(Clone, Copy)]
struct Floor {
    brightness: u8,
    seen_at: f64,
}

impl CoverWatch {
    /// It goes on from what another one knew, as after a restart.
    pub fn with_backdrop(backdrop: Option<Backdrop>) -> Self {
        Self { backdrop, ..Self::default() }
    }

    pub fn backdrop(&self) -> Option<Backdrop> {
        self.backdrop
    }

    /// Takes a picture, with the boxes that were found in it, at `now` seconds.
    pub fn update(&mut self, picture: &Thumbnail, boxes: &[&Detection], frame_size: [i32; 2], now: f64) -> CameraView {
        let detail = Detail::of(picture);
        if !boxes.is_empty() {
            self.note_backdrop(backdrop_of(detail, boxes, frame_size), now);
            return CameraView::Clear;
        }
        self.less_detail_since = None;
        if !detail.is_featureless() {
            return CameraView::Clear;
        }
        let brightness = detail.brightness();
        let is_covered = self.backdrop.is_some_and(|backdrop| backdrop.is_covered_by(brightness));
        if !is_covered && FLOOR_BRIGHTNESS.contains(&brightness) {
            self.floor = Some(Floor { brightness: brightness as u8, seen_at: now });
        }
        if is_covered { CameraView::Covered } else { CameraView::Unknown }
    }

    fn note_backdrop(&mut self, mut seen: Option<Backdrop>, now: f64) {
        if let Some(floor) = self.floor
            && now - floor.seen_at < SECONDS_TO_REMEMBER_FLOOR
            && seen.is_some()
        {
            seen = Some(Backdrop::Plain { brightness: floor.brightness });
        }
        let has_less_detail = match self.backdrop {
            Some(Backdrop::Detailed) => seen != Some(Backdrop::Detailed),
            Some(Backdrop::Hidden | Backdrop::Plain { .. }) => seen.is_none(),
            None => false,
        };
        let since = self.less_detail_since.unwrap_or(now);
        if has_less_detail && now - since < SECONDS_TO_BELIEVE_LESS_DETAIL {
            self.less_detail_since = Some(since);
        } else {
            self.backdrop = seen;
            self.less_detail_since = None;
        }
    }
}

impl Backdrop {
    /// Returns whether a featureless picture of that brightness cannot be this backdrop.
    pub(super) fn is_covered_by(self, now: f32) -> bool {
        match self {
            Self::Detailed => true,
            Self::Hidden => !FLOOR_BRIGHTNESS.contains(&now),
            Self::Plain { brightness } => is_beyond_exposure(brightness.into(), now),
        }
    }
}

fn backdrop_of(mut detail: Detail, boxes: &[&Detection], frame_size: [i32; 2]) -> Option<Backdrop> {
    let all_detail = detail.count();
    if all_detail < MIN_CELLS_FOR_ANY_DETAIL {
        return None;
    }
    let [width, height] = frame_size.map(|side| side as f32);
    let touches = |cell: &Cell, found: &Detection| {
        let [left, top, right, bottom] = cell.reach;
        let [box_left, box_top, box_right, box_bottom] = found.corners;
        box_left < right * width && box_right > left * width && box_top < bottom * height && box_bottom > top * height
    };
    detail.cells.retain(|cell| !boxes.iter().any(|found| touches(cell, found)));
    if detail.cells.len() < MIN_CELLS_IN_BACKDROP {
        return (all_detail >= MIN_CELLS_IF_DETAILED).then_some(Backdrop::Hidden);
    }
    let min_detail = (MIN_SHARE_IN_DETAILED_BACKDROP * detail.cells.len() as f32).ceil() as usize;
    if detail.count() < min_detail.min(MIN_CELLS_IF_DETAILED) {
        Some(Backdrop::Plain { brightness: detail.brightness() as u8 })
    } else if !detail.is_featureless() {
        Some(Backdrop::Detailed)
    } else {
        Some(Backdrop::Hidden)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::vision::Frame;
    use crate::vision::findings::Class;

    const SIZE: [i32; 2] = [128, 96];
    const CAR: [f32; 4] = [48.0, 40.0, 80.0, 64.0];

    /// Noise with that standard deviation is added to each pixel.
    fn picture(noise: f32, brightness: impl Fn(f32, f32) -> f32) -> Thumbnail {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pixels = Vec::new();
        for y in 0..SIZE[1] {
            for x in 0..SIZE[0] {
                let normal = 2.0 * (random.f32() + random.f32() + random.f32() - 1.5);
                pixels.extend([(brightness(x as f32, y as f32) + noise * normal) as u8; 3]);
            }
        }
        Thumbnail::of(&Frame::from_rgb(SIZE.map(|side| side as usize), Arc::new(pixels)).unwrap())
    }

    fn yard(x: f32, y: f32) -> f32 {
        120.0 + 50.0 * (x / 4.0).sin() * (y / 5.0).cos()
    }

    fn car_on(floor: f32, corners: [f32; 4]) -> Thumbnail {
        let [left, top, right, bottom] = corners;
        picture(
            2.0,
            |x, y| if (left..right).contains(&x) && (top..bottom).contains(&y) { yard(y, x) + 80.0 } else { floor },
        )
    }

    fn see(watch: &mut CoverWatch, picture: &Thumbnail, corners: [f32; 4], now: f64) {
        let car = Detection::new(Class { label: "car".into(), class_id: 2, score: 0.9 }, corners);
        assert_eq!(
            watch.update(picture, &[&car], SIZE, now),
            CameraView::Clear,
            "a picture with a box is never covered"
        );
    }

    fn is_covered(watch: &mut CoverWatch, picture: &Thumbnail) -> bool {
        watch.update(picture, &[], SIZE, 0.0) == CameraView::Covered
    }

    #[test]
    fn darkness_glare_a_bag_and_a_hand_cover_a_scene_with_any_noise_and_a_clock() {
        let hand = |x: f32, y: f32| 20.0 + 140.0 * (-((x - 40.0).powi(2) + (y - 60.0).powi(2)) / 2500.0).exp();
        let covers: [&dyn Fn(f32, f32) -> f32; 5] = [&|_, _| 0.0, &|_, _| 30.0, &|_, _| 120.0, &|_, _| 255.0, &hand];
        let is_text = |x: f32, y: f32| {
            let is_clock = (4.0..66.0).contains(&x) && (6.0..12.0).contains(&y);
            let is_name = (90.0..124.0).contains(&x) && (84.0..90.0).contains(&y);
            (is_clock || is_name) && (x + y) % 3.0 == 0.0
        };
        for (index, cover) in covers.into_iter().enumerate() {
            for noise in [0.0, 3.0, 12.0, 25.0] {
                let mut watch = CoverWatch::default();
                see(&mut watch, &picture(3.0, yard), CAR, 0.0);
                let covered = picture(noise, |x, y| if is_text(x, y) { 255.0 } else { cover(x, y) });
                assert!(is_covered(&mut watch, &covered), "cover {index}, noise {noise}");
                assert!(!is_covered(&mut watch, &picture(3.0, yard)));
                assert!(!is_covered(&mut watch, &picture(3.0, |x, y| yard(x, y) / 3.0)), "a dim scene still shows");
            }
        }
    }

    #[test]
    fn pictures_that_never_had_detail_are_never_covered() {
        let mut watch = CoverWatch::default();
        for level in [1.0, 128.0, 255.0] {
            see(&mut watch, &picture(0.0, |_, _| level), CAR, 0.0);
            assert!([0.0, 255.0].into_iter().all(|level| !is_covered(&mut watch, &picture(0.0, |_, _| level))));
        }
    }

    #[test]
    fn a_plain_floor_is_covered_by_darkness_but_not_by_its_car_leaving_or_by_a_new_exposure() {
        for corners in [CAR, [40.0, 4.0, 124.0, 92.0]] {
            let mut watch = CoverWatch::default();
            see(&mut watch, &car_on(100.0, corners), corners, 0.0);
            let verdicts = [100.0, 200.0, 2.0, 255.0].map(|level| is_covered(&mut watch, &picture(2.0, |_, _| level)));
            assert_eq!(verdicts, [false, false, true, true]);
        }
    }

    #[test]
    fn what_fills_the_picture_can_be_covered_and_can_also_drive_off_a_plain_floor() {
        const ALL: [f32; 4] = [0.0, 0.0, 128.0, 96.0];
        let grey = picture(2.0, |_, _| 100.0);
        let mut watch = CoverWatch::default();
        see(&mut watch, &car_on(100.0, ALL), ALL, 0.0);
        assert!([2.0, 255.0].into_iter().all(|level| is_covered(&mut watch, &picture(2.0, |_, _| level))));
        // Grey may be the floor that the car had hidden. Calling that covered would keep its bay occupied for good.
        assert_eq!(watch.update(&grey, &[], SIZE, 0.0), CameraView::Unknown);
        see(&mut watch, &car_on(100.0, CAR), CAR, 1.0);
        assert!(!is_covered(&mut watch, &grey));
    }

    #[test]
    fn things_that_the_detector_misses_are_no_backdrop_once_the_empty_floor_has_been_seen() {
        let floor = picture(2.0, |_, _| 110.0);
        let mut watch = CoverWatch::default();
        assert!(!is_covered(&mut watch, &floor));
        see(&mut watch, &picture(2.0, yard), CAR, 1.0);
        assert!(!is_covered(&mut watch, &floor));
        assert!(is_covered(&mut watch, &picture(2.0, |_, _| 20.0)));
    }

    #[test]
    fn a_ghost_in_the_dark_changes_nothing_but_things_that_go_on_being_seen_there_do() {
        let dark = picture(3.0, |_, _| 10.0);
        let mut watch = CoverWatch::default();
        see(&mut watch, &picture(3.0, yard), CAR, 0.0);
        for now in [100.0, 200.0] {
            see(&mut watch, &dark, CAR, now);
            assert!(is_covered(&mut watch, &dark));
        }
        for second in 300..310 {
            see(&mut watch, &dark, CAR, second.into());
        }
        assert!(!is_covered(&mut watch, &dark));
    }

    #[test_with::env(TASUKI_TEST_DATA)]
    #[test]
    fn photographs_have_detail_also_at_a_third_of_their_light_and_lose_it_in_the_dark() {
        let folder = std::path::PathBuf::from(std::env::var_os("TASUKI_TEST_DATA").unwrap()).join("images");
        for name in ["astronaut", "chelsea", "coffee", "vtest_000", "vtest_500"] {
            let photograph = image::open(folder.join(format!("{name}.png"))).unwrap().into_luma8();
            let lit = |gain: f32| {
                picture(3.0, |x, y| {
                    let column = x as u32 * photograph.width() / SIZE[0] as u32;
                    let row = y as u32 * photograph.height() / SIZE[1] as u32;
                    gain * f32::from(photograph[(column, row)].0[0])
                })
            };
            let mut watch = CoverWatch::default();
            see(&mut watch, &lit(1.0), CAR, 0.0);
            assert_eq!(watch.backdrop(), Some(Backdrop::Detailed), "{name}");
            assert_eq!(
                [1.0, 0.33, 0.03].map(|gain| is_covered(&mut watch, &lit(gain))),
                [false, false, true],
                "{name}"
            );
        }
    }
}
