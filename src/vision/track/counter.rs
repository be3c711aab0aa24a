//! Follows tracks through zones and over lines.

use std::collections::BTreeMap;

use super::border::is_out_of_picture;
use super::boxes::Size;
use super::events::{Happening, Moment, Occurrence, Reason};
use super::object::{Stage, Track};
use super::path::{BoxPoint, DWELL_SECONDS, Waypoint, Waypoints};
use super::place::{Place, PlaceName, Shape, Tally};
use super::tracker::{Ended, Tracker};
use super::trail::{Counting, Outline, PlaceState, Trail};
use crate::vision::findings::{Class, rounded};
use crate::vision::{Detection, Tiling};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrackSettings {
    pub position: BoxPoint,
    /// The seconds for which a hidden object is waited for. `None` leaves that to the tracker.
    pub lost_after: Option<f64>,
    /// The model has a `max_fps`, so results come seldom while nothing moves.
    pub is_rate_varying: bool,
}

pub struct Counter {
    pub(super) tracker: Tracker,
    pub tallies: Vec<Tally>,
    /// There is one for each tally.
    outlines: Vec<Outline>,
    /// By track id.
    pub(super) trails: BTreeMap<u64, Trail>,
    pub(super) position: BoxPoint,
    tiling: Tiling,
}

impl Counter {
    pub fn new(places: Vec<Place>) -> Self {
        let mut counter = Self {
            tracker: Tracker::new(),
            tallies: Vec::new(),
            outlines: Vec::new(),
            trails: BTreeMap::new(),
            position: BoxPoint::default(),
            tiling: Tiling::default(),
        };
        counter.set_places(places);
        counter
    }

    pub fn set_settings(&mut self, settings: TrackSettings) {
        self.tracker.lost_after = settings.lost_after;
        self.tracker.pace.is_rate_varying = settings.is_rate_varying;
        if settings.position == self.position {
            return;
        }
        // Every position changes, but nobody has moved, so sides of lines are taken anew.
        self.position = settings.position;
        for track in &self.tracker.tracks {
            let Some(trail) = self.trails.get_mut(&track.id) else { continue };
            trail.path = Waypoints::new(Waypoint::new(track, track.first, self.position));
            trail.path.last = Waypoint::new(track, track.last, self.position);
            for (state, outline) in trail.states.iter_mut().zip(&self.outlines) {
                if let PlaceState::Line(_) = state {
                    *state = outline.state_at(trail.path.last);
                }
            }
        }
    }

    /// Ends the tracks that the model can no longer report, since they are outside its region or are ignored.
    pub fn set_tiling(&mut self, tiling: Tiling) -> Vec<Occurrence> {
        if tiling == self.tiling {
            return Vec::new();
        }
        self.tiling = tiling;
        self.lay_out();
        let region = self.tracker.region;
        let is_ignored = self.tiling.ignores(self.tracker.frame.map(|side| side as i32), self.position);
        let is_unseen = |found: &Detection| is_out_of_picture(found.corners, region) || is_ignored(found);
        self.end_where(|track, _| is_unseen(&track.detection), Reason::Removed)
    }

    /// Works out the region, the zones and the lines in the frame's pixels.
    fn lay_out(&mut self) {
        let frame = self.tracker.frame;
        let region = self.tiling.region_in(frame.map(|side| side as i32));
        self.tracker.region = region;
        self.outlines = self.tallies.iter().map(|tally| Outline::new(&tally.place.shape, frame, region)).collect();
    }

    /// Gives each box its track's id and label, and removes an object's second box.
    pub fn update(
        &mut self,
        detections: &mut Vec<Detection>,
        threshold: f32,
        frame_size: [i32; 2],
        now: Moment,
    ) -> Vec<Occurrence> {
        self.resize(frame_size.map(|side| side.max(1) as f32));
        let mut occurrences = Vec::new();
        for ended in self.tracker.update(detections, threshold, now) {
            self.end(ended, &mut occurrences);
        }
        let tracks = std::mem::take(&mut self.tracker.tracks);
        for track in tracks.iter().filter(|track| track.counts()) {
            if track.is_seen() {
                self.follow(track, &mut occurrences);
            } else if track.absence.seconds >= DWELL_SECONDS
                && let Some(mut counting) = self.counting(track, &mut occurrences)
            {
                counting.settle_lines();
            }
        }
        self.tracker.tracks = tracks;
        occurrences
    }

    pub(super) fn resize(&mut self, frame: Size) {
        let old = self.tracker.frame;
        if frame == old {
            return;
        }
        self.tracker.resize(frame);
        for trail in self.trails.values_mut() {
            trail.path.rescale([frame[0] / old[0], frame[1] / old[1]]);
        }
        self.lay_out();
    }

    fn counting<'a>(&'a mut self, track: &'a Track, occurrences: &'a mut Vec<Occurrence>) -> Option<Counting<'a>> {
        let trail = self.trails.get_mut(&track.id)?;
        let now = self.tracker.pace.now;
        Some(Counting { track, trail, outlines: &self.outlines, tallies: &mut self.tallies, occurrences, now })
    }

    /// Takes a track's latest sighting. Once a track counts, its first step is all the way from where it began.
    fn follow(&mut self, track: &Track, occurrences: &mut Vec<Occurrence>) {
        let position = self.position;
        let region = self.tracker.region;
        let origin = Waypoint::new(track, track.first, position);
        if track.stage == Stage::JustConfirmed {
            let states = self.outlines.iter().map(|outline| outline.state_at_origin(origin)).collect();
            self.trails
                .insert(track.id, Trail { started: self.tracker.pace.now, path: Waypoints::new(origin), states });
        }
        let Some(mut counting) = self.counting(track, occurrences) else { return };
        if track.stage == Stage::JustConfirmed {
            counting.report(Happening::TrackStart);
        }
        if track.stage == Stage::JustConfirmed || counting.trail.path.origin.point != origin.point {
            counting.correct_origin(origin, region);
        }
        for next in counting.trail.path.add(Waypoint::new(track, track.last, position), track.before_jump.is_some()) {
            counting.step(next);
        }
    }

    fn end(&mut self, ended: Ended, occurrences: &mut Vec<Occurrence>) {
        let Ended { track, reason, was_double } = ended;
        if track.stage == Stage::JustConfirmed && !self.trails.contains_key(&track.id) {
            self.follow(&track, occurrences);
        }
        let region = self.tracker.region;
        let Some(mut counting) = self.counting(&track, occurrences) else { return };
        if !was_double {
            counting.finish_path(reason, region);
        }
        counting.leave_zones(reason);
        counting.report(Happening::TrackEnd { duration_s: rounded(track.age()), reason });
        self.trails.remove(&track.id);
    }

    fn end_where(&mut self, is_over: impl Fn(&Track, Option<&Trail>) -> bool, reason: Reason) -> Vec<Occurrence> {
        let over = self.tracker.tracks.extract_if(.., |track| is_over(track, self.trails.get(&track.id)));
        let mut occurrences = Vec::new();
        for track in over.collect::<Vec<_>>() {
            self.end(Ended { reason: track.reason_if_ended(reason), track, was_double: false }, &mut occurrences);
        }
        occurrences
    }

    pub fn end_all(&mut self, reason: Reason) -> Vec<Occurrence> {
        self.tracker.interrupt(reason);
        self.end_where(|_, _| true, reason)
    }

    /// Call this at a stop. The tracks that are left are those that `save` keeps.
    pub fn end_tracks_outside_zones(&mut self) -> Vec<Occurrence> {
        let mut occurrences = self.interrupt(Reason::Lost);
        occurrences.extend(self.end_where(|_, trail| !trail.is_some_and(Trail::has_stay), Reason::Lost));
        occurrences
    }

    /// Call this when results stop for a while. Tracks and stays are held, and what is not found again afterwards
    /// ends for that reason. After `Reason::Ended`, only what stands where it stood is found again.
    pub fn interrupt(&mut self, reason: Reason) -> Vec<Occurrence> {
        self.tracker.interrupt(reason);
        let mut occurrences = self.end_where(|track, _| reason == Reason::Ended && track.is_moving(), reason);
        let tracks = std::mem::take(&mut self.tracker.tracks);
        for track in &tracks {
            if let Some(mut counting) = self.counting(track, &mut occurrences) {
                counting.settle_lines();
            }
        }
        self.tracker.tracks = tracks;
        occurrences
    }

    /// Counts at those places from now on, with the same tracks. A place keeps its totals by its
    /// name, and whoever is inside a zone that has only moved stays inside until seen outside.
    /// Also returns the last tallies of the places that have gone.
    pub fn set_places(&mut self, places: Vec<Place>) -> (Vec<Occurrence>, Vec<Tally>) {
        let earlier = |place: &Place| {
            let is_same = |tally: &Tally| tally.place.name == place.name && tally.place.is_zone() == place.is_zone();
            self.tallies.iter().position(is_same)
        };
        let earlier: Vec<Option<usize>> = places.iter().map(earlier).collect();
        let outlines: Vec<Outline> =
            places.iter().map(|place| Outline::new(&place.shape, self.tracker.frame, self.tracker.region)).collect();

        let mut occurrences = Vec::new();
        let tracks = std::mem::take(&mut self.tracker.tracks);
        for track in &tracks {
            let Some(mut counting) = self.counting(track, &mut occurrences) else { continue };
            let mut states = Vec::new();
            for ((place, outline), index) in places.iter().zip(&outlines).zip(&earlier) {
                let is_kept = |index: &usize| {
                    let old = &counting.tallies[*index].place;
                    let has_same_classes = old.class_ids == place.class_ids;
                    if place.is_zone() {
                        has_same_classes || place.counts(&track.detection)
                    } else {
                        old.shape == place.shape
                    }
                };
                let mut state = outline.state_at(counting.trail.path.last);
                if let Some(index) = index.filter(is_kept) {
                    std::mem::swap(&mut state, &mut counting.trail.states[index]);
                }
                states.push(state);
            }
            counting.leave_zones(Reason::Removed);
            counting.trail.states = states;
        }
        self.tracker.tracks = tracks;

        let mut old: Vec<Option<Tally>> = std::mem::take(&mut self.tallies).into_iter().map(Some).collect();
        for (place, index) in places.into_iter().zip(earlier) {
            self.tallies.push(match index.and_then(|index| old[index].take()) {
                Some(tally) => Tally { place, ..tally },
                None => Tally::new(place),
            });
        }
        self.outlines = outlines;
        (occurrences, old.into_iter().flatten().collect())
    }

    /// Gives each track the class that `new_class` returns for its present one. A track for which there is none ends.
    pub fn replace_classes(&mut self, new_class: impl Fn(&Class) -> Option<Class>) -> Vec<Occurrence> {
        let occurrences = self.end_where(|track, _| new_class(&track.detection.class).is_none(), Reason::Removed);
        for track in &mut self.tracker.tracks {
            track.replace_classes(&new_class);
        }
        occurrences
    }

    /// Returns the id that the next new track gets.
    pub fn next_track_id(&self) -> u64 {
        self.tracker.next_id
    }

    /// Gives no new track an id under that one. Counters that must not share an id hand it on so.
    pub fn skip_track_ids_under(&mut self, id: u64) {
        self.tracker.next_id = self.tracker.next_id.max(id);
    }

    /// Says whether the picture is known to show the scene. Otherwise, things that vanish together are taken to be
    /// behind a cover on the lens.
    pub fn set_view_is_clear(&mut self, is_clear: bool) {
        self.tracker.view_is_clear = is_clear;
    }

    /// Returns the rate that would do, while results come too seldom for the motion in the picture.
    pub fn needed_fps(&self) -> Option<f64> {
        self.tracker.needed_fps()
    }

    /// Returns the shape of the zone or line at which it happened.
    pub fn shape_of(&self, happening: &Happening) -> Option<&Shape> {
        let name = happening.place()?;
        let mut places = self.tallies.iter().map(|tally| &tally.place);
        places.find(|place| PlaceName::of(&place.name, &place.shape) == name).map(|place| &place.shape)
    }

    /// Returns where the tracks that are moving or tentative are expected to be.
    pub fn moving_boxes(&self) -> impl Iterator<Item = [f32; 4]> {
        /// An object that is hidden for a moment is still expected to come out again at once.
        const MAX_UNSEEN_SECONDS: f64 = 1.0;
        let now = self.tracker.pace.now.seconds;
        let recent = self.tracker.tracks.iter().filter(move |track| now - track.last.at.seconds <= MAX_UNSEEN_SECONDS);
        recent.filter(|track| track.keeps_camera_busy()).map(|track| track.predicted_box())
    }

    pub fn position(&self) -> BoxPoint {
        self.position
    }

    /// Returns the size of the frame that the tracks' boxes are in.
    pub fn frame_size(&self) -> [i32; 2] {
        self.tracker.frame.map(|side| side as i32)
    }

    pub fn live_tracks(&self) -> impl Iterator<Item = u64> {
        self.tracker.tracks.iter().map(|track| track.id)
    }
}
