//! Finds the second sighting of something whose speed is not known yet.
//!
//! It may be anywhere, so the nearest box of the same size is taken, and a long step is doubted until the next one
//! repeats it. Where things have lately gone the same way at the same speed, a box that does so too comes first.

use std::collections::VecDeque;

use super::boxes::{Corners, Size, box_around, centre_of, is_same_size, scale_of, size_of, widened};
use super::geometry::{Point, along_and_across, length, minus, norm, times};
use super::matching::Context;
use super::motion::measurement_error;
use super::object::{Track, edge_passed};
use super::size::Expected;
use crate::vision::Detection;

/// A short step is within the first share of the scale, and the second for each second, up to the third.
const SHORT_STEP: f32 = 0.25;
const SHORT_STEP_PER_SECOND: f32 = 3.0;
const MAX_SHORT_STEP: f32 = 1.5;
/// No step is longer than this share of the frame, since then nothing would be seen twice.
const MAX_STEP: f32 = 0.6;
/// Nor does anything cross the frame more often than this in a second.
const MAX_FRAMES_PER_SECOND: f32 = 6.0;
const MAX_SIZE_MISFIT_OF_SHORT_STEP: f32 = 5.0;
const MAX_SIZE_MISFIT_OF_LONG_STEP: f32 = 2.0;
/// A step follows a flow if it differs from the flow's by less than this share of its length.
const FLOW_TOLERANCE: f32 = 0.25;
const APPEARING: f32 = 5.0;
const MAX_FLOWS: usize = 24;
/// In a row of like things, a step is ambiguous from this share of their spacing on.
const AMBIGUOUS_FROM: f32 = 0.24;
/// The things of a row are evenly spaced to within this share.
const ROW_TOLERANCE: f32 = 0.15;

/// The way in which a fast object went lately. Others on the same line are likely to follow it.
#[derive(Clone, Copy)]
struct Flow {
    start: Point,
    velocity: Point,
    scale: f32,
    /// It may be the wrong one of two ways to match a row of like things. See `FirstStep::speedup`.
    speedup: Option<f32>,
}

#[derive(Default)]
pub struct Flows(VecDeque<Flow>);

pub struct FirstStep {
    pub cost: f32,
    /// A step that is neither short nor follows a flow must be repeated before it is believed.
    pub is_doubtful: bool,
    /// If the step is ambiguous, this is by how much the rate would have to rise to settle it.
    pub speedup: Option<f32>,
    /// The step shows that the object had been outside the picture in the result before its first.
    pub is_entry: bool,
    follows_flow: bool,
}

impl Flows {
    /// Remembers the motion of a track that has just proved itself, if it is fast enough to matter.
    pub fn add(&mut self, track: &Track, speedup: Option<f32>, context: Context) {
        let velocity = track.motion.velocity();
        let [width, height] = track.size.get();
        if norm(velocity) * (context.usual_step as f32) < width.min(height) / 3.0 && speedup.is_none() {
            return;
        }
        if self.0.len() == MAX_FLOWS {
            self.0.pop_back();
        }
        self.0.push_front(Flow { start: centre_of(track.first.whole), velocity, scale: track.size.scale(), speedup });
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Returns the newest flow whose line the object is on.
    fn under(&self, track: &Track) -> Option<&Flow> {
        let centre = centre_of(track.last.whole);
        self.0.iter().find(|flow| {
            let [along, across] = along_and_across(minus(centre, flow.start), flow.velocity);
            across < flow.scale / 4.0 && along.abs() < norm(flow.velocity) + 2.0 * flow.scale
        })
    }
}

/// One track's search for its second sighting.
pub struct Search<'a> {
    track: &'a Track,
    frame: Size,
    seconds: f32,
    flow: Option<&'a Flow>,
    short_step: f32,
}

impl<'a> Search<'a> {
    pub fn new(track: &'a Track, flows: &'a Flows, context: Context) -> Self {
        let seconds = (context.now - track.last.at.seconds) as f32;
        let short_step = (SHORT_STEP + SHORT_STEP_PER_SECOND * seconds).min(MAX_SHORT_STEP) * track.size.scale();
        Self { track, frame: context.frame, seconds, flow: flows.under(track), short_step }
    }

    /// Returns a box that is touched by every box to which a step could lead.
    pub fn reach(&self, allows_doubt: bool) -> Corners {
        let distance = if allows_doubt {
            self.longest_step()
        } else {
            let of_flow = self.flow.map_or(0.0, |flow| norm(flow.velocity) * self.seconds * (1.0 + FLOW_TOLERANCE));
            self.short_step.max(of_flow).max(self.track.size.get()[0] / 4.0)
        };
        widened(self.track.last.whole, [distance; 2])
    }

    fn longest_step(&self) -> f32 {
        self.frame[0].max(self.frame[1]) * MAX_STEP.min(MAX_FRAMES_PER_SECOND * self.seconds)
    }

    pub fn step_to(&self, found: &Detection) -> Option<FirstStep> {
        let track = self.track;
        let label_cost = track.label_cost(found)?;
        let fit = track.size.fit(found.corners, Expected::at(centre_of(found.corners)), self.frame);
        let step = track.step_to(&fit);
        let size_misfit = track.size.misfit(&fit, norm(step))?;
        let scale = track.size.scale().max(scale_of(size_of(found.corners)));
        let is_alike = size_misfit < MAX_SIZE_MISFIT_OF_LONG_STEP;

        if is_alike && let Some(flow) = self.flow {
            let expected = times(flow.velocity, self.seconds);
            let miss = length([expected, step]) / (FLOW_TOLERANCE * norm(expected));
            if miss < 1.0 {
                let cost = label_cost + miss - 1.0;
                return Some(FirstStep {
                    cost,
                    is_doubtful: false,
                    speedup: flow.speedup,
                    is_entry: false,
                    follows_flow: true,
                });
            }
        }
        let is_short = norm(step) <= self.short_step && size_misfit < MAX_SIZE_MISFIT_OF_SHORT_STEP
            || is_alike && norm(step) <= size_of(fit.whole)[0].max(size_of(fit.whole)[1]);
        let is_possible = is_short || is_alike && label_cost == 0.0 && norm(step) <= self.longest_step();
        // Things mostly move along the ground, which is more across a picture than up it.
        let distance = norm([step[0], 1.5 * step[1]]) / scale;
        let mut cost = label_cost + size_misfit + 3.0 * (1.0 + distance * 4.0).ln();
        let mut is_entry = false;
        if track.sightings == 1
            && let Some(seconds) = track.step_before_first
        {
            let backwards = times(step, -1.0 / self.seconds);
            let first = box_around(minus(centre_of(fit.whole), step), size_of(fit.whole));
            is_entry = edge_passed(first, backwards, seconds, self.frame).is_some();
            if !is_entry {
                cost += APPEARING;
            }
        }
        is_possible.then_some(FirstStep { cost, is_doubtful: !is_short, speedup: None, is_entry, follows_flow: false })
    }

    /// In a row of like things, a short step one way looks the same as a long one the other way. If the step is
    /// ambiguous so, this returns by how much the rate would have to rise for the long one to be a quarter of the spacing.
    pub fn speedup(&self, step: &FirstStep, found: &Detection, all: &[Detection]) -> Option<f32> {
        if step.follows_flow {
            return step.speedup;
        }
        let end = centre_of(found.corners);
        let size = size_of(found.corners);
        let taken = minus(end, centre_of(self.track.last.whole));
        if norm(taken) < 3.0 * measurement_error(scale_of(size)) {
            return None;
        }
        let in_line = all.iter().filter(|other| is_same_size(size_of(other.corners), size)).filter_map(|other| {
            let [along, across] = along_and_across(minus(centre_of(other.corners), end), taken);
            (across < along.abs() / 5.0).then_some((along, other))
        });
        let in_line: Vec<(f32, &Detection)> = in_line.collect();
        let spacing = in_line.iter().map(|(along, _)| along.abs()).min_by(f32::total_cmp)?;
        let box_at = |spacings: f32| {
            in_line.iter().find(|(along, _)| (along / spacing - spacings).abs() < ROW_TOLERANCE).map(|(_, other)| other)
        };
        let is_row = [-2.0, -1.0, 1.0, 2.0].into_iter().filter_map(box_at).count() >= 2;
        // A row that grows at its end in mid-picture, while it seems to move the other way, is most likely aliased.
        let is_growing = self.track.step_before_first.is_some()
            && box_at(-1.0).is_some_and(|behind| behind.track_id.is_none())
            && box_at(-2.0).is_none();
        let share = norm(taken) / spacing;
        (is_row && (share >= AMBIGUOUS_FROM || is_growing)).then_some(4.0 * share.max(1.0 - share))
    }
}
