//! The ways in which fast objects have gone lately. What appears on the same line is likely to go the same way.

use std::collections::VecDeque;

use super::boxes::centre_of;
use super::geometry::{Point, along_and_across, minus, norm};
use super::object::Track;

const MAX_FLOWS: usize = 24;

#[derive(Clone, Copy)]
pub struct Flow {
    start: Point,
    scale: f32,
    pub velocity: Point,
    /// A flow that came from an ambiguous step passes that doubt on. See `Start::needed_speedup`.
    pub needed_speedup: Option<f32>,
}

/// The newest is first.
#[derive(Default)]
pub struct Flows(VecDeque<Flow>);

impl Flows {
    /// Remembers the motion of a track that has just repeated its first step. What is slow is followed without that.
    pub fn add(&mut self, track: &Track, usual_step: f64) {
        let velocity = track.motion.velocity();
        let [width, height] = track.size.get();
        let needed_speedup = track.start.needed_speedup;
        let is_slow = norm(velocity) * (usual_step as f32) < width.min(height) / 3.0;
        if is_slow && needed_speedup.is_none() {
            return;
        }
        self.0.truncate(MAX_FLOWS - 1);
        let start = centre_of(track.first.whole);
        self.0.push_front(Flow { start, scale: track.size.scale(), velocity, needed_speedup });
    }

    /// Returns the newest flow on whose line a track is, within about a second of where the flow started.
    pub fn under(&self, track: &Track) -> Option<Flow> {
        let centre = centre_of(track.last.whole);
        self.0.iter().copied().find(|flow| {
            let [along, across] = along_and_across(minus(centre, flow.start), flow.velocity);
            across < flow.scale / 4.0 && along.abs() < norm(flow.velocity) + 2.0 * flow.scale
        })
    }
}
