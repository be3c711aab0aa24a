//! Finds the second sighting of something whose speed is not known yet.
//!
//! It may be anywhere, so the nearest box of the same size is taken, and a long step is doubted until the next one
//! repeats it. A step that follows a flow comes first, and then one that shows the object to have come over an edge.

use super::border::edge_passed;
use super::boxes::{Corners, box_around, centre_of, is_same_size, scale_of, size_of, widened};
use super::flows::{Flow, Flows};
use super::geometry::{Point, along_and_across, length, minus, norm, times};
use super::motion::measurement_error;
use super::object::{Track, YOUNG_SIGHTINGS};
use super::pace::ResultContext;
use super::pairs::{Pair, best_first, free_boxes};
use crate::vision::Detection;

/// At any rate, a step of this many scales is short.
const SHORT_STEP: f32 = 0.25;
/// A short step may be this many scales longer for each second that it takes.
const SHORT_STEP_PER_SECOND: f32 = 3.0;
const MAX_SHORT_STEP: f32 = 1.5;
/// No step is longer than this share of the frame, since then hardly anything would be seen twice.
const MAX_STEP: f32 = 0.6;
/// Nor does anything cross the frame more often than this in a second.
const MAX_CROSSINGS_PER_SECOND: f32 = 8.0;
const MAX_SIZE_MISFIT_OF_SHORT_STEP: f32 = 5.0;
const MAX_SIZE_MISFIT_OF_LONG_STEP: f32 = 2.0;
/// This is added to the cost of a step by which the object would have appeared from nowhere.
const FROM_NOWHERE: f32 = 5.0;
/// A step follows a flow if it differs from the flow's by less than this share of its length.
const FLOW_TOLERANCE: f32 = 0.25;
/// In a larger crowd of new boxes, long steps would be guesses, and take too long to try.
const MAX_PAIRS_FOR_LONG_STEPS: usize = 400;
/// In a row of like things, a step is ambiguous from this share of their spacing on.
const AMBIGUOUS_FROM: f32 = 0.27;
/// The things of a row are evenly spaced to within this share.
const ROW_TOLERANCE: f32 = 0.15;

/// Which first steps are tried.
#[derive(Clone, Copy, PartialEq)]
pub enum Steps {
    /// These are short, follow a flow or come over an edge.
    Likely,
    /// These may be of any length. A track whose first step has led nowhere also tries again, from its last box.
    Any,
}

pub fn match_first_steps(
    tracks: &mut [&mut Track],
    detections: &mut [Detection],
    threshold: f32,
    steps: Steps,
    flows: &Flows,
    context: ResultContext,
) {
    let is_searching = |track: &Track| {
        let may_try = match steps {
            Steps::Likely => track.sightings == 1,
            Steps::Any => track.sightings <= YOUNG_SIGHTINGS && track.absence.results == 1,
        };
        may_try && !track.is_seen() && track.is_recent(context)
    };
    let searching: Vec<usize> = (0..tracks.len()).filter(|index| is_searching(tracks[*index])).collect();
    if searching.is_empty() {
        return;
    }
    let free = free_boxes(detections, threshold, true);
    let is_crowded = searching.len() * free.len() > MAX_PAIRS_FOR_LONG_STEPS;
    if steps == Steps::Any && is_crowded {
        return;
    }
    let mut pairs = Vec::new();
    for index in searching {
        let search = Search::new(tracks[index], flows, context);
        for found in free.touching(search.reach(is_crowded)) {
            let step = search.step_to(&detections[found]).filter(|step| match step.kind {
                Kind::Short | Kind::AlongFlow => true,
                Kind::LongFromEdge => !search.track.counts(),
                Kind::Long => !search.track.counts() && steps == Steps::Any,
            });
            pairs.extend(step.map(|step| Pair { cost: step.cost, track: index, other: found }));
        }
    }
    for pair in best_first(pairs) {
        let track = &mut *tracks[pair.track];
        if track.is_seen() || detections[pair.other].track_id.is_some() {
            continue;
        }
        let search = Search::new(track, flows, context);
        let Some(step) = search.step_to(&detections[pair.other]) else { continue };
        track.start.needed_speedup = match step.kind {
            Kind::AlongFlow => search.flow.and_then(|flow| flow.needed_speedup),
            _ => speedup_if_ambiguous(track, &detections[pair.other], detections),
        };
        let is_long = matches!(step.kind, Kind::Long | Kind::LongFromEdge);
        track.start.is_doubtful = is_long || track.absence.results > 1 || track.sightings > 1;
        if track.sightings > 1 {
            track.start_again();
            track.start.unseen_for = None;
        }
        let detection = &mut detections[pair.other];
        track.move_to(&track.size.fit(detection.corners, None, context.region), false, context.now);
        track.claim(detection, threshold);
    }
}

#[derive(Clone, Copy)]
enum Kind {
    AlongFlow,
    Short,
    LongFromEdge,
    Long,
}

struct FirstStep {
    /// Lower is better.
    cost: f32,
    kind: Kind,
}

/// One track's search for its second sighting.
struct Search<'a> {
    track: &'a Track,
    context: ResultContext,
    seconds: f32,
    flow: Option<Flow>,
    /// In pixels.
    short_step: f32,
}

impl<'a> Search<'a> {
    fn new(track: &'a Track, flows: &Flows, context: ResultContext) -> Self {
        let seconds = (context.now.seconds - track.last.at.seconds) as f32;
        let short_step = (SHORT_STEP + SHORT_STEP_PER_SECOND * seconds).min(MAX_SHORT_STEP) * track.size.scale();
        Self { track, context, seconds, flow: flows.under(track), short_step }
    }

    fn longest_step(&self) -> f32 {
        // Things are no slower for being watched in a small region.
        let [region, frame] =
            [size_of(self.context.region), self.context.frame].map(|[width, height]| width.max(height));
        (region * MAX_STEP).min(frame * MAX_CROSSINGS_PER_SECOND * self.seconds)
    }

    /// Returns a box that is touched by every box to which a step could lead.
    fn reach(&self, is_crowded: bool) -> Corners {
        let along_flow = self.flow.map_or(0.0, |flow| norm(flow.velocity) * self.seconds * (1.0 + FLOW_TOLERANCE));
        let distance = if is_crowded { self.short_step.max(along_flow) } else { self.longest_step() };
        // The other box reaches half its size nearer than its centre is.
        widened(self.track.last.whole, self.track.size.get().map(|side| (distance - side / 2.0).max(0.0)))
    }

    fn step_to(&self, found: &Detection) -> Option<FirstStep> {
        let track = self.track;
        let label_cost = track.label_cost(found)?;
        let fit = track.size.fit(found.corners, None, self.context.region);
        let step = track.step_to(&fit);
        let distance = norm(step);
        let size_misfit = track.size.misfit(&fit, distance)?;
        let is_alike = size_misfit < MAX_SIZE_MISFIT_OF_LONG_STEP;

        if is_alike && let Some(flow) = self.flow {
            let expected = times(flow.velocity, self.seconds);
            let miss = length([expected, step]) / (FLOW_TOLERANCE * norm(expected));
            if miss < 1.0 {
                return Some(FirstStep { cost: label_cost + miss - 1.0, kind: Kind::AlongFlow });
            }
        }
        let [width, height] = size_of(fit.whole());
        let is_short = distance <= self.short_step && size_misfit < MAX_SIZE_MISFIT_OF_SHORT_STEP
            || is_alike && distance <= width.max(height);
        if !(is_short || is_alike && label_cost == 0.0 && distance <= self.longest_step()) {
            return None;
        }
        let is_from_edge = self.is_from_edge(fit.whole(), step);
        let kind = match is_from_edge {
            _ if is_short => Kind::Short,
            Some(true) => Kind::LongFromEdge,
            _ => Kind::Long,
        };
        // Things mostly move along the ground, which is more across a picture than up it. Speeds are spread over
        // orders of magnitude, so a step's cost grows with its logarithm.
        let scales = norm([step[0], 1.5 * step[1]]) / track.size.scale().max(scale_of(size_of(found.corners)));
        let step_cost = 3.0 * (1.0 + scales / SHORT_STEP).ln();
        let origin_cost = if is_from_edge == Some(false) { FROM_NOWHERE } else { 0.0 };
        Some(FirstStep { cost: label_cost + size_misfit + step_cost + origin_cost, kind })
    }

    /// Returns whether a step to that box puts the object outside the picture in the result before its first, or
    /// `None` if there was no such result, or it may have come from another track.
    fn is_from_edge(&self, whole: Corners, step: Point) -> Option<bool> {
        if self.track.sightings > 1 || self.track.start.may_be_missing_one {
            return None;
        }
        let first = box_around(minus(centre_of(whole), step), size_of(whole));
        let backwards = times(step, -1.0 / self.seconds);
        Some(edge_passed(first, backwards, self.track.start.unseen_for?, self.context.region).is_some())
    }
}

/// In a row of like things, a short step one way looks the same as a long one the other way. If the step to `found` is
/// ambiguous so, this returns by how much the rate would have to rise for the long one to be a quarter of the spacing.
fn speedup_if_ambiguous(track: &Track, found: &Detection, all: &[Detection]) -> Option<f32> {
    let end = centre_of(found.corners);
    let size = size_of(found.corners);
    let step = minus(end, centre_of(track.last.whole));
    if norm(step) < 2.0 * measurement_error(scale_of(size)) {
        return None;
    }
    let in_line = all.iter().filter_map(|other| {
        let [along, across] = along_and_across(minus(centre_of(other.corners), end), step);
        (across < along.abs() / 5.0 && is_same_size(size_of(other.corners), size)).then_some((along, other))
    });
    let in_line: Vec<(f32, &Detection)> = in_line.collect();
    let spacing = in_line.iter().map(|(along, _)| along.abs()).min_by(f32::total_cmp)?;
    let box_at = |spacings: f32| {
        in_line.iter().find(|(along, _)| (along / spacing - spacings).abs() < ROW_TOLERANCE).map(|(_, other)| other)
    };
    let is_row = [-2.0, -1.0, 1.0, 2.0].into_iter().filter_map(box_at).count() >= 2;
    // A row that gains a box at one end while it seems to move towards the other is most likely going the first way.
    let is_growing = track.start.unseen_for.is_some()
        && box_at(-1.0).is_some_and(|behind| behind.track_id.is_none())
        && box_at(-2.0).is_none();
    let share = norm(step) / spacing;
    (is_row && (share >= AMBIGUOUS_FROM || is_growing)).then_some(share.max(1.0 - share) * 4.0)
}
