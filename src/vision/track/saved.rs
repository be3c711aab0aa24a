//! What a counter must remember across a restart, so that what stands in a zone keeps its stay.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::boxes::{Corners, Size, are_in_same_place, scaled};
use super::counter::Counter;
use super::events::{Moment, Reason};
use super::geometry::{Point, check_polygon};
use super::motion::Motion;
use super::object::{Stage, Track, YOUNG_SIGHTINGS};
use super::path::{Waypoint, Waypoints};
use super::place::{Place, Shape};
use super::tracker::MAX_TRACKS;
use super::trail::{PlaceState, Trail};
use super::waiting::Absence;
use super::zone::{Presence, Stay};
use crate::error::{Result, refuse};
use crate::vision::findings::{Class, rounded};
use crate::vision::{Detection, overlap};

/// A whole box that overlaps the detector's this much is not worth saving.
const SAME_BOX_OVERLAP: f32 = 0.95;
/// No saved number is larger than this, which keeps every sum of them finite.
const MAX_NUMBER: f64 = 1e10;

/// The tracks that are in a zone. Each time is the number of seconds before the counter's latest result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedStays {
    /// The boxes are in the pixels of a frame of this size.
    frame_size: Size,
    zones: BTreeMap<String, Vec<Point>>,
    tracks: Vec<SavedTrack>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedTrack {
    id: u64,
    label: Arc<str>,
    class_id: usize,
    score: f32,
    #[serde(rename = "box")]
    corners: Corners,
    /// This is left out if it is the same as `box`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    whole_box: Option<Corners>,
    first_seen: f64,
    last_seen: f64,
    /// It had stayed in one place from this time on.
    last_moved: f64,
    is_at_rest: bool,
    /// It was hidden when it was saved, and had been waited for this many seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waited_for: Option<f64>,
    /// By the zone's name.
    stays: BTreeMap<String, SavedStay>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedStay {
    label: Arc<str>,
    entered: f64,
    last_inside: f64,
}

impl SavedStays {
    pub fn is_empty(&self) -> bool {
        self.tracks.is_empty()
    }

    pub fn track_ids(&self) -> impl Iterator<Item = u64> {
        self.tracks.iter().map(|track| track.id)
    }

    /// Returns whether these have the same stays as earlier ones, and nothing has come to rest elsewhere since.
    pub fn is_like(&self, other: &Self) -> bool {
        let factors = [0, 1].map(|axis| self.frame_size[axis] / other.frame_size[axis]);
        let is_like = |(a, b): (&SavedTrack, &SavedTrack)| {
            let is_same_place = are_in_same_place(a.whole(), scaled(b.whole(), factors));
            let has_come_to_rest = (a.is_at_rest || b.is_at_rest) && !is_same_place;
            a.id == b.id && a.stays.keys().eq(b.stays.keys()) && !has_come_to_rest
        };
        self.tracks.len() == other.tracks.len() && self.tracks.iter().zip(&other.tracks).all(is_like)
    }

    fn check(&self) -> Result<()> {
        let is_plausible = |number: f64| number.abs() <= MAX_NUMBER;
        let is_sound = |track: &SavedTrack| {
            let times = track.stays.values().flat_map(|stay| [stay.entered, stay.last_inside]);
            let pixels = track.corners.into_iter().chain(track.whole()).map(f64::from);
            let mut numbers = times
                .chain(pixels)
                .chain([track.first_seen, track.last_seen, track.last_moved])
                .chain(track.waited_for);
            numbers.all(is_plausible)
                && track.id < u64::MAX / 2
                && track.stays.keys().all(|zone| self.zones.contains_key(zone))
        };
        let has_frame = self.frame_size.iter().all(|side| *side >= 1.0 && is_plausible(f64::from(*side)));
        let is_in_order = self.tracks.is_sorted_by(|a, b| a.id < b.id);
        if !(has_frame && is_in_order && self.tracks.len() <= MAX_TRACKS && self.tracks.iter().all(is_sound)) {
            refuse!("the saved stays have values that no counter gives");
        }
        self.zones.values().try_for_each(|polygon| check_polygon(polygon.clone()).map(drop))
    }
}

impl Counter {
    pub fn save(&self) -> SavedStays {
        let ago = |time: f64| rounded(self.tracker.pace.now.seconds - time);
        let mut saved = SavedStays { frame_size: self.tracker.frame, ..SavedStays::default() };
        for track in &self.tracker.tracks {
            let Some(trail) = self.trails.get(&track.id) else { continue };
            let mut stays = BTreeMap::new();
            for (tally, state) in self.tallies.iter().zip(&trail.states) {
                if let PlaceState::Zone(Presence { stay: Some(stay), .. }) = state
                    && let Shape::Zone { polygon } = &tally.place.shape
                {
                    saved.zones.entry(tally.place.name.clone()).or_insert_with(|| polygon.clone());
                    let label = stay.label.clone();
                    let stay = SavedStay { label, entered: ago(stay.entered), last_inside: ago(stay.last_inside) };
                    stays.insert(tally.place.name.clone(), stay);
                }
            }
            if stays.is_empty() {
                continue;
            }
            // The file is on flash, so its numbers are kept short.
            let corners = track.detection.corners.map(f32::round);
            let whole = track.last.whole.map(f32::round);
            let is_hidden = !track.is_seen() && track.absence.outage.is_none();
            saved.tracks.push(SavedTrack {
                id: track.id,
                label: track.detection.class.label.clone(),
                class_id: track.detection.class.class_id,
                score: rounded(track.detection.class.score.into()) as f32,
                corners,
                whole_box: (overlap(whole, corners) < SAME_BOX_OVERLAP).then_some(whole),
                first_seen: ago(track.first.at.seconds),
                last_seen: ago(track.last.at.seconds),
                last_moved: ago(track.rest.since),
                is_at_rest: track.is_at_rest(),
                waited_for: is_hidden.then(|| rounded(track.absence.seconds)),
                stays,
            });
        }
        saved
    }

    /// Returns a counter whose places are the saved zones, with their occupancy but no totals. `saved_at` is the time
    /// of the saved counter's latest result, on the new counter's clock.
    pub fn restore(saved: &SavedStays, saved_at: f64) -> Result<Self> {
        if saved.is_empty() {
            return Ok(Self::new(Vec::new()));
        }
        saved.check()?;
        let place = |(name, polygon): (&String, &Vec<Point>)| Place {
            name: name.clone(),
            shape: Shape::Zone { polygon: polygon.clone() },
            class_ids: None,
        };
        let mut counter = Self::new(saved.zones.iter().map(place).collect());
        counter.resize(saved.frame_size);
        counter.tracker.pace.now.seconds = saved_at;
        for saved_track in &saved.tracks {
            let track = saved_track.restore(counter.tracker.region, saved_at);
            let mut states = Vec::new();
            for tally in &mut counter.tallies {
                let stay = saved_track.stays.get(&tally.place.name).map(|stay| Stay {
                    label: stay.label.clone(),
                    entered: saved_at - stay.entered,
                    last_inside: saved_at - stay.last_inside,
                });
                if let Some(stay) = &stay {
                    *tally.occupancy.entry(stay.label.clone()).or_default() += 1;
                }
                states.push(PlaceState::Zone(Presence::with_stay(stay)));
            }
            let path = Waypoints::new(Waypoint::new(&track, track.last, counter.position));
            counter.trails.insert(track.id, Trail { started: track.first.at, path, states });
            counter.tracker.next_id = track.id + 1;
            counter.tracker.tracks.push(track);
        }
        counter.tracker.interrupt(Reason::Lost);
        Ok(counter)
    }
}

impl SavedTrack {
    fn whole(&self) -> Corners {
        self.whole_box.unwrap_or(self.corners)
    }

    fn restore(&self, region: Corners, saved_at: f64) -> Track {
        let class = Class { label: self.label.clone(), class_id: self.class_id, score: self.score };
        let last_seen = Moment { seconds: saved_at - self.last_seen, frame: 0 };
        let mut track = Track::new(self.id, &mut Detection::new(class, self.whole()), region, last_seen);
        track.detection.corners = self.corners;
        track.detection.tentative = false;
        track.stage = Stage::Confirmed;
        track.first.at.seconds = saved_at - self.first_seen;
        track.rest.since = saved_at - self.last_moved;
        if track.is_at_rest() {
            track.motion = Motion::at_rest(track.rest.centre, track.size.scale());
        }
        track.has_lasted = true;
        track.sightings = YOUNG_SIGHTINGS + 1;
        if let Some(seconds) = self.waited_for {
            track.absence = Absence::hidden_for(seconds);
        }
        track
    }
}
