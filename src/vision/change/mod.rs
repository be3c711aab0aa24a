//! Tells which parts of a camera's picture differ from the picture on which a model last looked at them.
//!
//! Comparing with that picture, rather than with the last frame or a running background, lets slow change add up and
//! leaves no ghost where something has stood. Noise, slow light and a ticking clock are not change.

mod flicker;
mod grid;
mod kernels;
#[cfg(test)]
mod tests;
mod tolerance;
mod watched;

use super::thumbnail::Thumbnail;
use super::track::Point;
use flicker::{FlickerWatch, Step};
use grid::{Rectangle, SampleSet};
use tolerance::ToleranceMeter;
use watched::IgnoredSamples;

/// Flicker fades out over this many samples around the place in which it is plain to see.
const FLICKER_MARGIN: usize = 2;
/// A frame can wait this many seconds for its turn, while later ones are looked at.
const MAX_SECONDS_TO_INFERENCE: f64 = 0.5;

/// Watches one camera for one model. Call `changed_parts` once for each frame, and `note_inferred` for each frame
/// that the model is given. Times are in seconds.
pub struct ChangeDetector {
    parts: Vec<WatchedPart>,
    /// The blurred thumbnails on which parts were last inferred. One that no part uses is replaced by the next.
    references: Vec<Vec<u8>>,
    last_frame: Option<LastFrame>,
    tolerance: ToleranceMeter,
    flicker: FlickerWatch,
    /// The places that have flickered of late, and when.
    recent_flicker: Vec<(Rectangle, f64)>,
}

struct WatchedPart {
    samples: SampleSet,
    /// This is an index into `references`.
    reference: Option<usize>,
}

struct LastFrame {
    blurred: Vec<u8>,
    at: f64,
    number: u64,
}

impl ChangeDetector {
    /// Each part is its left, top, right and bottom. Those and the polygons are in fractions of the frame.
    pub fn new(parts: &[[f32; 4]], ignore: &[Vec<Point>]) -> Self {
        let ignored = IgnoredSamples::new(ignore);
        let mut watched = SampleSet::default();
        let mut watched_parts = Vec::new();
        for part in parts {
            let indices = ignored.watched_in(*part);
            let mut samples = SampleSet::default();
            samples.extend(indices.iter().copied());
            watched.extend(indices);
            watched_parts.push(WatchedPart { samples, reference: None });
        }
        let indices: Vec<usize> = (0..Thumbnail::SAMPLES).filter(|index| watched.contains(*index)).collect();
        Self {
            parts: watched_parts,
            references: Vec::new(),
            last_frame: None,
            tolerance: ToleranceMeter::new(&indices),
            flicker: FlickerWatch::new(watched),
            recent_flicker: Vec::new(),
        }
    }

    /// Returns for each part whether it differs from the picture on which it was last inferred. A part that has
    /// never been inferred does.
    pub fn changed_parts(&mut self, picture: &Thumbnail, now: f64) -> Vec<bool> {
        let blurred = kernels::blurred(picture);
        self.excuse_flicker(&blurred, now);

        let mut changed = vec![true; self.parts.len()];
        for (index, reference) in self.references.iter().enumerate() {
            if !self.is_in_use(index) {
                continue;
            }
            let differing = kernels::differing(reference, &blurred, &self.tolerance.measure(reference, &blurred));
            for (part, has_changed) in self.parts.iter().zip(&mut changed) {
                if part.reference == Some(index) {
                    *has_changed = differing.intersects(&part.samples);
                }
            }
        }
        self.tolerance.finish_frame(now);
        let number = self.last_frame.as_ref().map_or(0, |last| last.number + 1);
        self.last_frame = Some(LastFrame { blurred, at: now, number });
        changed
    }

    /// Notes that the model is given those parts of this picture.
    pub fn note_inferred(&mut self, picture: &Thumbnail, parts: &[bool], now: f64) {
        let mut reference = kernels::blurred(picture);
        if let Some(last_frame) = &self.last_frame {
            for (place, _) in self.recent_flicker.iter().filter(|(_, at)| now - at <= MAX_SECONDS_TO_INFERENCE) {
                copy_within(place, &last_frame.blurred, &mut reference);
            }
        }
        let index = (0..self.references.len()).find(|index| !self.is_in_use(*index)).unwrap_or_else(|| {
            self.references.push(Vec::new());
            self.references.len() - 1
        });
        self.references[index] = reference;
        for (part, is_inferred) in self.parts.iter_mut().zip(parts) {
            if *is_inferred {
                part.reference = Some(index);
            }
        }
    }

    fn is_in_use(&self, reference: usize) -> bool {
        self.parts.iter().any(|part| part.reference == Some(reference))
    }

    /// Writes what has only flickered since the last frame into the references, as if the model had seen it.
    fn excuse_flicker(&mut self, blurred: &[u8], now: f64) {
        self.recent_flicker.retain(|(_, at)| *at < now && now - at <= MAX_SECONDS_TO_INFERENCE);
        let Some(LastFrame { blurred: before, at: before_at, number }) = &self.last_frame else { return };
        let stepped = kernels::differing(before, blurred, &self.tolerance.measure(before, blurred));
        let step = Step { before, before_at: *before_at, now: blurred, at: now, frame: *number };
        for place in self.flicker.update(&step, &stepped) {
            let place = place.grown(FLICKER_MARGIN);
            for reference in &mut self.references {
                copy_within(&place, blurred, reference);
            }
            self.recent_flicker.push((place, now));
        }
    }
}

fn copy_within(place: &Rectangle, from: &[u8], to: &mut [u8]) {
    for row in place.row_ranges() {
        to[row.clone()].copy_from_slice(&from[row]);
    }
}
