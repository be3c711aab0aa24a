//! Follows tracks through zones and over lines. A box is where its bottom centre is.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::geometry::{Point, contains, distance_to, edges, length, passes_between, side};
use super::tracker::{Track, Tracker};
use crate::vision::Detection;

/// A track has crossed a line, or left a zone, once it is this many of its own heights beyond it.
/// So someone who dithers there is counted once.
const MARGIN: f32 = 0.25;
/// Or, for a zone, once it has been outside for this long.
const OUTSIDE_SECONDS: f64 = 1.0;

/// In fractions of the frame.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Shape {
    Zone { polygon: Vec<Point> },
    Line { from: Point, to: Point },
}

#[derive(Clone, Debug)]
pub struct Place {
    pub name: String,
    pub shape: Shape,
    /// `None` counts every class.
    pub class_ids: Option<Vec<usize>>,
}

/// For a zone, `in` counts those who entered it and `out` those who left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    #[serde(rename = "in")]
    pub inward: u64,
    #[serde(rename = "out")]
    pub outward: u64,
    /// Spent in the zone by those who have left it.
    #[serde(default)]
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happening {
    TrackStart,
    TrackEnd { duration_s: f64 },
    ZoneEnter { zone: String, occupancy: usize },
    ZoneLeave { zone: String, occupancy: usize, duration_s: f64 },
    LineCross { line: String, direction: &'static str },
}

impl Happening {
    pub const NAMES: [&str; 5] = ["track_start", "track_end", "zone_enter", "zone_leave", "line_cross"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::TrackStart => 0,
            Self::TrackEnd { .. } => 1,
            Self::ZoneEnter { .. } => 2,
            Self::ZoneLeave { .. } => 3,
            Self::LineCross { .. } => 4,
        }]
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Occurrence {
    #[serde(flatten)]
    pub happening: Happening,
    /// The track, as it was last seen.
    #[serde(flatten)]
    pub detection: Detection,
}

/// Where one track stands to one place.
#[derive(Clone, Copy, Debug, Default)]
struct Standing {
    /// When it entered the zone, and was last inside.
    visit: Option<[f64; 2]>,
    /// The side of the line that it counts as being on.
    is_right: Option<bool>,
    /// It last changed sides over the line itself, not around an end.
    went_through: bool,
}

#[derive(Default)]
struct Trail {
    previous: Option<Point>,
    standings: Vec<Standing>,
}

pub struct Tally {
    pub place: Place,
    /// Both by label.
    pub totals: BTreeMap<Arc<str>, Counts>,
    pub occupancy: BTreeMap<Arc<str>, usize>,
}

pub struct Counter {
    tracker: Tracker<Trail>,
    pub tallies: Vec<Tally>,
    frame_size: [f32; 2],
}

fn hundredths(seconds: f64) -> f64 {
    (seconds * 100.0).round() / 100.0
}

impl Counter {
    pub fn new(places: Vec<Place>) -> Self {
        let tally = |place| Tally { place, totals: BTreeMap::new(), occupancy: BTreeMap::new() };
        Self { tracker: Tracker::new(), tallies: places.into_iter().map(tally).collect(), frame_size: [1.0; 2] }
    }

    /// Sets each box's `track_id`. `now` is the capture time in seconds.
    pub fn update(
        &mut self,
        detections: &mut [Detection],
        threshold: f32,
        frame_size: [i32; 2],
        now: f64,
    ) -> Vec<Occurrence> {
        let size = frame_size.map(|side| side as f32);
        let mut occurrences = if size == self.frame_size { Vec::new() } else { self.end_all() };
        self.frame_size = size;
        for track in self.tracker.update(detections, threshold, now) {
            self.end(track, &mut occurrences);
        }
        for track in self.tracker.tracks.iter_mut().filter(|track| track.unseen == 0) {
            let point = foot(&track.detection, size);
            let path = [track.notes.previous.replace(point).unwrap_or(point), point];
            track.notes.standings.resize(self.tallies.len(), Standing::default());
            let Track { detection, sightings, notes, .. } = track;
            if *sightings < 2 {
                continue;
            }
            let mut tell = |happening| occurrences.push(Occurrence { happening, detection: detection.clone() });
            if *sightings == 2 {
                tell(Happening::TrackStart);
            }
            let step = Step { detection, path, size, now };
            let places = self.tallies.iter_mut().zip(&mut notes.standings);
            places.filter_map(|(tally, standing)| tally.follow(standing, &step)).for_each(tell);
        }
        occurrences
    }

    /// For when no more frames will come for a while.
    pub fn end_all(&mut self) -> Vec<Occurrence> {
        let mut occurrences = Vec::new();
        for track in std::mem::take(&mut self.tracker.tracks) {
            self.end(track, &mut occurrences);
        }
        occurrences
    }

    fn end(&mut self, mut track: Track<Trail>, occurrences: &mut Vec<Occurrence>) {
        let Some(point) = track.notes.previous.filter(|_| track.sightings > 1) else { return };
        let places = self.tallies.iter_mut().zip(&mut track.notes.standings);
        let label = &track.detection.class.label;
        let last = places.filter_map(|(tally, standing)| match tally.place.shape {
            Shape::Zone { .. } => tally.leave(standing, label),
            // It went out of sight just beyond the line.
            Shape::Line { from, to } => {
                tally.settle(standing, label, side(in_pixels([from, to], self.frame_size), point) > 0.0)
            }
        });
        let end = Happening::TrackEnd { duration_s: hundredths(track.last_seen - track.first_seen) };
        occurrences
            .extend(last.chain([end]).map(|happening| Occurrence { happening, detection: track.detection.clone() }));
    }

    pub fn live_tracks(&self) -> impl Iterator<Item = u64> {
        self.tracker.tracks.iter().map(|track| track.id)
    }
}

/// A box that the frame cuts off stands on its very edge, which must count as inside it.
fn foot(detection: &Detection, size: [f32; 2]) -> Point {
    let [left, _, right, bottom] = detection.corners;
    [left.midpoint(right), bottom.min(size[1] - 0.01)]
}

fn in_pixels<const N: usize>(points: [Point; N], size: [f32; 2]) -> [Point; N] {
    points.map(|[x, y]| [x * size[0], y * size[1]])
}

/// One track's move from one sighting to the next, in pixels.
struct Step<'a> {
    detection: &'a Detection,
    path: [Point; 2],
    size: [f32; 2],
    now: f64,
}

impl Tally {
    fn follow(&mut self, standing: &mut Standing, step: &Step) -> Option<Happening> {
        let Step { detection: Detection { class, corners, .. }, path, size, now } = *step;
        if self.place.class_ids.as_ref().is_some_and(|ids| !ids.contains(&class.class_id)) {
            return None;
        }
        let (margin, point) = (MARGIN * (corners[3] - corners[1]), path[1]);
        match (&self.place.shape, &mut standing.visit) {
            (Shape::Line { from, to }, _) => {
                let line = in_pixels([*from, *to], size);
                let [was, is] = path.map(|point| side(line, point) / length(line));
                standing.is_right.get_or_insert(was > 0.0);
                if (was > 0.0) != (is > 0.0) {
                    standing.went_through = passes_between(path, line);
                }
                (is.abs() > margin).then(|| self.settle(standing, &class.label, is > 0.0))?
            }
            (Shape::Zone { polygon }, visit) if contains(polygon, [point[0] / size[0], point[1] / size[1]]) => {
                let entered = visit.replace([visit.map_or(now, |[entered, _]| entered), now]).is_none();
                entered.then(|| self.enter(&class.label))
            }
            (Shape::Zone { polygon }, visit) => {
                let [_, last_inside] = (*visit)?;
                let is_clear = edges(polygon).all(|edge| distance_to(in_pixels(edge, size), point) > margin);
                (is_clear || now - last_inside > OUTSIDE_SECONDS).then(|| self.leave(standing, &class.label))?
            }
        }
    }

    fn enter(&mut self, label: &Arc<str>) -> Happening {
        self.totals.entry(label.clone()).or_default().inward += 1;
        *self.occupancy.entry(label.clone()).or_default() += 1;
        Happening::ZoneEnter { zone: self.place.name.clone(), occupancy: self.occupancy.values().sum() }
    }

    fn leave(&mut self, standing: &mut Standing, label: &Arc<str>) -> Option<Happening> {
        let [entered, last_inside] = standing.visit.take()?;
        let (duration_s, totals) = (hundredths(last_inside - entered), self.totals.entry(label.clone()).or_default());
        totals.outward += 1;
        totals.seconds = hundredths(totals.seconds + duration_s);
        *self.occupancy.get_mut(label)? -= 1;
        Some(Happening::ZoneLeave {
            zone: self.place.name.clone(),
            occupancy: self.occupancy.values().sum(),
            duration_s,
        })
    }

    fn settle(&mut self, standing: &mut Standing, label: &Arc<str>, is_right: bool) -> Option<Happening> {
        if standing.is_right.replace(is_right)? == is_right || !standing.went_through {
            return None;
        }
        let totals = self.totals.entry(label.clone()).or_default();
        *if is_right { &mut totals.inward } else { &mut totals.outward } += 1;
        Some(Happening::LineCross { line: self.place.name.clone(), direction: if is_right { "in" } else { "out" } })
    }
}
