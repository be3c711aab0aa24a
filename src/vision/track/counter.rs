//! Follows tracks through zones and over lines. An object's position is the bottom centre of its box.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::followed::{Stage, Track};
use super::geometry::{Point, contains, distance_to, edges, length, passes_between, side};
use super::tracker::Tracker;
use crate::vision::Detection;
use crate::vision::findings::Class;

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

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub name: String,
    pub shape: Shape,
    /// `None` counts every class.
    pub class_ids: Option<Vec<usize>>,
}

impl Place {
    fn counts(&self, detection: &Detection) -> bool {
        self.class_ids.as_ref().is_none_or(|ids| ids.contains(&detection.class.class_id))
    }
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
#[derive(Clone, Debug, Default)]
struct Standing {
    stay: Option<Stay>,
    /// The side of the line that it counts as being on.
    is_right: Option<bool>,
    /// It last changed sides over the line itself, not around an end.
    went_through: bool,
}

/// One track's stay in a zone.
#[derive(Clone, Debug)]
struct Stay {
    /// The label under which it was counted in, and so must be counted out.
    label: Arc<str>,
    entered: f64,
    last_inside: f64,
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

    /// Gives each box its track's id and label, and removes an object's second box. `now` is the capture time in seconds.
    pub fn update(
        &mut self,
        detections: &mut Vec<Detection>,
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
            let path = [*track.notes.previous.get_or_insert(point), point];
            // Once it counts, its first step is all the way from where it was first seen.
            if !track.counts() {
                continue;
            }
            let Track { detection, stage, notes, .. } = track;
            notes.previous = Some(point);
            notes.standings.resize(self.tallies.len(), Standing::default());
            let mut tell = |happening| occurrences.push(Occurrence { happening, detection: detection.clone() });
            if *stage == Stage::JustConfirmed {
                tell(Happening::TrackStart);
            }
            let step = Step { detection, path, size, now };
            let places = self.tallies.iter_mut().zip(&mut notes.standings);
            places.filter_map(|(tally, standing)| tally.follow(standing, &step)).for_each(tell);
        }
        occurrences
    }

    /// Counts at those places from now on, with the same tracks. A place keeps its totals by its
    /// name, and whoever is inside a zone that has only moved stays inside until seen outside.
    /// Also returns the last tallies of the places that have gone.
    pub fn set_places(&mut self, places: Vec<Place>) -> (Vec<Occurrence>, Vec<Tally>) {
        let is_same_kind =
            |a: &Place, b: &Place| matches!(a.shape, Shape::Zone { .. }) == matches!(b.shape, Shape::Zone { .. });
        let earlier = |place: &Place| {
            self.tallies.iter().position(|tally| tally.place.name == place.name && is_same_kind(&tally.place, place))
        };
        let earlier: Vec<Option<usize>> = places.iter().map(earlier).collect();

        let mut occurrences = Vec::new();
        for track in &mut self.tracker.tracks {
            let mut old = std::mem::take(&mut track.notes.standings);
            old.resize(self.tallies.len(), Standing::default());
            for (place, index) in places.iter().zip(&earlier) {
                let stays = |index: &usize| match place.shape {
                    Shape::Zone { .. } => place.counts(&track.detection),
                    Shape::Line { .. } => self.tallies[*index].place.shape == place.shape,
                };
                let standing = index.filter(stays).map(|index| std::mem::take(&mut old[index]));
                track.notes.standings.push(standing.unwrap_or_default());
            }
            let left = self.tallies.iter_mut().zip(&mut old).filter_map(|(tally, standing)| tally.leave(standing));
            occurrences.extend(left.map(|happening| Occurrence { happening, detection: track.detection.clone() }));
        }

        let mut old: Vec<Option<Tally>> = std::mem::take(&mut self.tallies).into_iter().map(Some).collect();
        for (place, index) in places.into_iter().zip(earlier) {
            self.tallies.push(match index.and_then(|index| old[index].take()) {
                Some(tally) => Tally { place, ..tally },
                None => Tally { place, totals: BTreeMap::new(), occupancy: BTreeMap::new() },
            });
        }
        (occurrences, old.into_iter().flatten().collect())
    }

    /// Gives each track the class that `new_class` returns for its present one. A track for which there is none ends.
    pub fn replace_classes(&mut self, new_class: impl Fn(&Class) -> Option<Class>) -> Vec<Occurrence> {
        let mut occurrences = Vec::new();
        for mut track in std::mem::take(&mut self.tracker.tracks) {
            if new_class(&track.detection.class).is_some() {
                track.replace_classes(&new_class);
                self.tracker.tracks.push(track);
            } else {
                self.end(track, &mut occurrences);
            }
        }
        occurrences
    }

    /// The id that the next new track gets. Counters that must not share an id hand this on.
    pub fn next_track_id(&mut self) -> &mut u64 {
        &mut self.tracker.next_id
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
        if !track.counts() {
            return;
        }
        let Some(point) = track.notes.previous else { return };
        let places = self.tallies.iter_mut().zip(&mut track.notes.standings);
        let last = places.filter_map(|(tally, standing)| match tally.place.shape {
            Shape::Zone { .. } => tally.leave(standing),
            Shape::Line { .. } if track.was_double => None,
            // It went out of sight just beyond the line.
            Shape::Line { from, to } => {
                tally.settle(standing, &track.detection, side(in_pixels([from, to], self.frame_size), point) > 0.0)
            }
        });
        let end = Happening::TrackEnd { duration_s: hundredths(track.last_seen - track.first_seen) };
        occurrences
            .extend(last.chain([end]).map(|happening| Occurrence { happening, detection: track.detection.clone() }));
    }

    /// Of the zone or line at which it happened.
    pub fn shape_of(&self, happening: &Happening) -> Option<&Shape> {
        let is_it = |place: &&Place| match (happening, &place.shape) {
            (Happening::ZoneEnter { zone, .. } | Happening::ZoneLeave { zone, .. }, Shape::Zone { .. }) => {
                *zone == place.name
            }
            (Happening::LineCross { line, .. }, Shape::Line { .. }) => *line == place.name,
            _ => false,
        };
        self.tallies.iter().map(|tally| &tally.place).find(is_it).map(|place| &place.shape)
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
        let margin = MARGIN * (corners[3] - corners[1]);
        let point = path[1];
        match (&self.place.shape, &mut standing.stay) {
            (Shape::Line { from, to }, _) => {
                let line = in_pixels([*from, *to], size);
                let [was, is] = path.map(|point| side(line, point) / length(line));
                standing.is_right.get_or_insert(was > 0.0);
                if (was > 0.0) != (is > 0.0) {
                    standing.went_through = passes_between(path, line);
                }
                (is.abs() > margin).then(|| self.settle(standing, step.detection, is > 0.0))?
            }
            // Its label may have changed while it was inside.
            (Shape::Zone { .. }, _) if !self.place.counts(step.detection) => self.leave(standing),
            (Shape::Zone { polygon }, stay) if contains(polygon, [point[0] / size[0], point[1] / size[1]]) => {
                if let Some(stay) = stay {
                    stay.last_inside = now;
                    return None;
                }
                *stay = Some(Stay { label: class.label.clone(), entered: now, last_inside: now });
                Some(self.enter(&class.label))
            }
            (Shape::Zone { polygon }, stay) => {
                let last_inside = stay.as_ref()?.last_inside;
                let is_clear = edges(polygon).all(|edge| distance_to(in_pixels(edge, size), point) > margin);
                (is_clear || now - last_inside > OUTSIDE_SECONDS).then(|| self.leave(standing))?
            }
        }
    }

    fn enter(&mut self, label: &Arc<str>) -> Happening {
        self.totals.entry(label.clone()).or_default().inward += 1;
        *self.occupancy.entry(label.clone()).or_default() += 1;
        Happening::ZoneEnter { zone: self.place.name.clone(), occupancy: self.occupancy.values().sum() }
    }

    fn leave(&mut self, standing: &mut Standing) -> Option<Happening> {
        let Stay { label, entered, last_inside } = standing.stay.take()?;
        let duration_s = hundredths(last_inside - entered);
        let totals = self.totals.entry(label.clone()).or_default();
        totals.outward += 1;
        totals.seconds = hundredths(totals.seconds + duration_s);
        *self.occupancy.get_mut(&label)? -= 1;
        Some(Happening::ZoneLeave {
            zone: self.place.name.clone(),
            occupancy: self.occupancy.values().sum(),
            duration_s,
        })
    }

    /// Sides are followed under any label, since a track may get one that counts later on.
    fn settle(&mut self, standing: &mut Standing, detection: &Detection, is_right: bool) -> Option<Happening> {
        if standing.is_right.replace(is_right)? == is_right || !standing.went_through || !self.place.counts(detection) {
            return None;
        }
        let totals = self.totals.entry(detection.class.label.clone()).or_default();
        if is_right {
            totals.inward += 1;
        } else {
            totals.outward += 1;
        }
        Some(Happening::LineCross { line: self.place.name.clone(), direction: if is_right { "in" } else { "out" } })
    }
}
