//! Tells which parts of a camera's picture differ from the picture on which a model last looked at them.

use super::thumbnail::Thumbnail;

/// A sample has changed if it differs by more than this many levels.
const MIN_DIFFERENCE: u8 = 20;
const MIN_CHANGED_SAMPLES: usize = 2;

/// Watches one camera for one model. Call `changed_parts` once for each frame, and `note_inferred` for each frame
/// that the model is given.
pub struct ChangeDetector {
    parts: Vec<WatchedPart>,
}

struct WatchedPart {
    /// The indices of the samples that lie in the part and are not ignored.
    samples: Vec<usize>,
    last_inferred: Option<Thumbnail>,
}

impl ChangeDetector {
    /// Each part is its left, top, right and bottom. Those and the polygons are in fractions of the frame.
    pub fn new(parts: &[[f32; 4]], ignore: &[Vec<[f32; 2]>]) -> Self {
        let watched = |&[left, top, right, bottom]: &[f32; 4]| {
            let is_watched = |index: &usize| {
                let x = ((index % Thumbnail::WIDTH) as f32 + 0.5) / Thumbnail::WIDTH as f32;
                let y = ((index / Thumbnail::WIDTH) as f32 + 0.5) / Thumbnail::HEIGHT as f32;
                let is_ignored = ignore.iter().any(|polygon| is_inside(polygon, [x, y]));
                (left..right).contains(&x) && (top..bottom).contains(&y) && !is_ignored
            };
            WatchedPart { samples: (0..Thumbnail::SAMPLES).filter(is_watched).collect(), last_inferred: None }
        };
        Self { parts: parts.iter().map(watched).collect() }
    }

    /// Returns for each part whether it differs from the picture on which it was last inferred. A part that has
    /// never been inferred does. `now` is in seconds.
    pub fn changed_parts(&mut self, picture: &Thumbnail, _now: f64) -> Vec<bool> {
        let has_changed = |part: &WatchedPart| {
            let Some(before) = &part.last_inferred else { return true };
            let differs = |at: &&usize| picture.samples()[**at].abs_diff(before.samples()[**at]) > MIN_DIFFERENCE;
            part.samples.iter().filter(differs).count() >= MIN_CHANGED_SAMPLES
        };
        self.parts.iter().map(has_changed).collect()
    }

    /// Notes that the model is given those parts of this picture.
    pub fn note_inferred(&mut self, picture: &Thumbnail, parts: &[bool], _now: f64) {
        for (part, _) in self.parts.iter_mut().zip(parts).filter(|(_, is_inferred)| **is_inferred) {
            part.last_inferred = Some(picture.clone());
        }
    }
}

fn is_inside(polygon: &[[f32; 2]], [x, y]: [f32; 2]) -> bool {
    let edges = polygon.iter().zip(polygon.iter().cycle().skip(1));
    let is_crossed = |(from, to): &(&[f32; 2], &[f32; 2])| {
        (from[1] > y) != (to[1] > y) && x < from[0] + (y - from[1]) / (to[1] - from[1]) * (to[0] - from[0])
    };
    edges.filter(is_crossed).count() % 2 == 1
}
