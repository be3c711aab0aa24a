//! How a counter's tracks stand after an update, for speeds, alerts and blurring.

use super::border::cut_edges;
use super::boxes::{Corners, box_around, centre_of, enclosing, size_of};
use super::counter::Counter;
use super::geometry::{Point, plus, times};
use super::object::Track;
use super::path::BoxPoint;
use super::trail::PlaceState;
use crate::vision::Detection;

/// A track that has been missing for less than this many seconds has only been overlooked by the detector.
const OVERLOOKED_SECONDS: f64 = 0.5;

/// A track that counts.
pub struct TrackState<'a> {
    pub id: u64,
    /// This is its last box.
    pub detection: &'a Detection,
    /// The latest result has it.
    pub is_seen: bool,
    /// It is seen, or was a moment ago. One that has been hidden for longer may have gone.
    pub is_present: bool,
    /// It may still be counted at a line, even if it is never seen again.
    pub may_yet_cross: bool,
    /// Each zone that it is in, with the seconds for which it has been seen there.
    pub stays: Vec<(&'a str, f64)>,
}

impl Counter {
    /// They are in the order of their ids.
    pub fn track_states(&self) -> Vec<TrackState<'_>> {
        let mut states = Vec::new();
        for track in &self.tracker.tracks {
            let Some(trail) = self.trails.get(&track.id) else { continue };
            let mut may_yet_cross = track.absence.exit_edge.is_some();
            let mut stays = Vec::new();
            for (tally, state) in self.tallies.iter().zip(&trail.states) {
                match state {
                    PlaceState::Line(side) => may_yet_cross |= side.is_crossing(),
                    PlaceState::Zone(presence) => {
                        stays.extend(
                            presence.stay.as_ref().map(|stay| (&*tally.place.name, stay.last_inside - stay.entered)),
                        );
                    }
                }
            }
            let is_seen = track.is_seen() && track.absence.outage.is_none();
            let is_present = is_seen || track.absence.outage.is_none() && track.absence.seconds < OVERLOOKED_SECONDS;
            states.push(TrackState {
                id: track.id,
                detection: &track.detection,
                is_seen,
                is_present,
                may_yet_cross,
                stays,
            });
        }
        states
    }

    /// Returns the id and the position of each track in the latest result, in fractions of the frame. A box that is cut
    /// by the edge of what the model sees does not move as its object does, so it is left out, as is one that may have jumped.
    pub fn positions(&self) -> impl Iterator<Item = (u64, Point)> {
        let is_whole = |track: &&Track| {
            let [left, top, right, bottom] = cut_edges(track.detection.corners, self.tracker.region);
            !(left || right || bottom || top && self.position == BoxPoint::Centre)
        };
        let [width, height] = self.tracker.frame;
        self.tracker.tracks.iter().filter(|track| track.is_seen() && track.before_jump.is_none()).filter(is_whole).map(
            move |track| {
                let [x, y] = self.position.of(track.last.whole);
                (track.id, [x / width, y / height])
            },
        )
    }

    /// Returns a box for each track that the latest result lacks: from where it was last seen to where it would be by now.
    pub fn hidden_boxes(&self) -> impl Iterator<Item = Corners> {
        self.tracker.tracks.iter().filter(|track| !track.is_seen()).map(|track| {
            let last = track.last.whole;
            let seconds = if track.is_at_rest() { 0.0 } else { track.absence.seconds as f32 };
            let expected = plus(centre_of(last), times(track.motion.velocity(), seconds));
            enclosing(last, box_around(expected, size_of(last)))
        })
    }
}
