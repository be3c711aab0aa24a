//! The true crossings, entries and leaves, from an object's true path.

use super::*;

/// The true path is sampled this many seconds apart.
const STEP: f64 = 0.05;

/// An object passes a line or the edge of a zone.
pub struct Passage {
    /// This is as in `Event::kind`.
    pub kind: &'static str,
    pub seconds: f64,
}

impl std::fmt::Debug for Passage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{:.2}", self.kind, self.seconds)
    }
}

pub struct Sample {
    pub seconds: f64,
    pub rect: Rect,
    /// This is as `depth_in` returns it.
    pub depth: f64,
}

pub fn samples(scene: &Scene, object: &Object, place: &Place) -> Vec<Sample> {
    let times =
        (0..).map(|step| object.start() + f64::from(step) * STEP).take_while(|seconds| *seconds < scene.seconds);
    let sample = |seconds| {
        let rect = scene.true_box(object, seconds)?;
        Some(Sample { seconds, rect, depth: depth_in(place, rect.foot()) })
    };
    times.map_while(sample).collect()
}

/// Splits the samples wherever the object changes sides.
pub fn sides(samples: &[Sample]) -> impl Iterator<Item = &[Sample]> {
    samples.chunk_by(|a, b| (a.depth > 0.0) == (b.depth > 0.0))
}

pub fn passages(scene: &Scene, object: &Object) -> Vec<Passage> {
    let mut passages = Vec::new();
    for place in &scene.places {
        for (index, side) in sides(&samples(scene, object, place)).enumerate() {
            let is_inside = side[0].depth > 0.0;
            let kind = match place.shape {
                Shape::Zone { .. } if is_inside => "zone_enter",
                _ if index == 0 => continue,
                Shape::Zone { .. } => "zone_leave",
                Shape::Line { .. } if is_inside => "in",
                Shape::Line { .. } => "out",
            };
            passages.push(Passage { kind, seconds: side[0].seconds });
        }
    }
    passages.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    passages
}
