//! The way that one track has come, and what it has been counted as at each zone and line.

use super::border::beyond_edge;
use super::boxes::{Corners, Size};
use super::events::{Happening, Moment, Occurrence, Reason};
use super::line::{Crossing, Line, LineSide};
use super::object::{Track, YOUNG_SIGHTINGS};
use super::path::{Waypoint, Waypoints};
use super::place::{Shape, Tally};
use super::zone::{Change, Presence, Zone};
use crate::vision::Detection;

/// A place in pixels.
pub enum Outline {
    Zone(Zone),
    Line(Line),
}

impl Outline {
    pub fn new(shape: &Shape, frame: Size, region: Corners) -> Self {
        match shape {
            Shape::Zone { polygon } => Self::Zone(Zone::new(polygon, frame, region)),
            Shape::Line { from, to } => Self::Line(Line::new(*from, *to, frame, region)),
        }
    }

    pub fn state_at(&self, start: Waypoint) -> PlaceState {
        match self {
            Self::Zone(zone) => PlaceState::Zone(Presence::new(zone, start)),
            Self::Line(line) => PlaceState::Line(LineSide::new(line, start)),
        }
    }

    pub fn state_at_origin(&self, origin: Waypoint) -> PlaceState {
        match self {
            Self::Zone(_) => self.state_at(origin),
            Self::Line(line) => PlaceState::Line(LineSide::at_origin(line, origin)),
        }
    }
}

/// Where one track stands to one place.
#[derive(Clone)]
pub enum PlaceState {
    Zone(Presence),
    Line(LineSide),
}

/// The way that a track which counts has come.
pub struct Trail {
    /// This is when the track began to count.
    pub started: Moment,
    pub path: Waypoints,
    /// There is one for each place.
    pub states: Vec<PlaceState>,
}

impl Trail {
    pub fn has_stay(&self) -> bool {
        self.states.iter().any(|state| matches!(state, PlaceState::Zone(presence) if presence.stay.is_some()))
    }
}

/// Counts one track at every place.
pub struct Counting<'a> {
    pub track: &'a Track,
    pub trail: &'a mut Trail,
    pub outlines: &'a [Outline],
    pub tallies: &'a mut [Tally],
    pub occurrences: &'a mut Vec<Occurrence>,
    pub now: Moment,
}

impl Counting<'_> {
    pub fn report(&mut self, happening: Happening) {
        self.report_at(happening, self.now);
    }

    fn report_at(&mut self, happening: Happening, at: Moment) {
        let detection = Detection { tentative: false, ..self.track.detection.clone() };
        self.occurrences.push(Occurrence { happening, detection, at });
    }

    /// Sides are followed under any label, since a track may get one that counts later on.
    fn count_crossing(&mut self, place: usize, crossing: Option<Crossing>) {
        let tally = &mut self.tallies[place];
        if let Some(crossing) = crossing
            && tally.place.counts(&self.track.detection)
        {
            let happening = tally.cross(&self.track.detection.class.label, crossing.is_inward);
            self.report_at(happening, crossing.at);
        }
    }

    fn count_change(&mut self, place: usize, change: Change, reason: Reason) {
        let tally = &mut self.tallies[place];
        match change {
            Change::Entered(at) => {
                let happening = tally.enter(&self.track.detection.class.label);
                // No entry is dated before its track's start.
                self.report_at(
                    happening,
                    if at.seconds < self.trail.started.seconds { self.trail.started } else { at },
                );
            }
            Change::Left(stay) => {
                let happening = tally.leave(
                    &stay.label,
                    &self.track.detection.class.label,
                    stay.last_inside - stay.entered,
                    reason,
                );
                self.report(happening);
            }
        }
    }

    /// Calls `judge` for each line, and counts the crossing that it returns.
    fn for_lines(&mut self, judge: impl Fn(&mut LineSide, &Line) -> Option<Crossing>) {
        for (place, outline) in self.outlines.iter().enumerate() {
            if let (Outline::Line(line), PlaceState::Line(side)) = (outline, &mut self.trail.states[place]) {
                let crossing = judge(side, line);
                self.count_crossing(place, crossing);
            }
        }
    }

    pub fn step(&mut self, to: Waypoint) {
        let from = std::mem::replace(&mut self.trail.path.last, to);
        self.for_lines(|side, line| side.step(line, from, to));
        let detection = &self.track.detection;
        for (place, outline) in self.outlines.iter().enumerate() {
            if let (Outline::Zone(zone), PlaceState::Zone(presence)) = (outline, &mut self.trail.states[place]) {
                let label = self.tallies[place].place.counts(detection).then_some(&detection.class.label);
                let mut changes = Vec::new();
                presence.step(zone, [from, to], label, |change| changes.push(change));
                for change in changes {
                    self.count_change(place, change, Reason::Left);
                }
            }
        }
    }

    /// An object that was first seen only in part may turn out to have started on the other side of a line.
    pub fn correct_origin(&mut self, mut origin: Waypoint, region: Corners) {
        self.trail.path.move_origin(origin);
        // What is fast may have passed a line near the edge before its first sighting.
        if let Some(edge) = self.track.entry_edge(region) {
            origin.point = beyond_edge(origin.point, edge, 0.0, region);
        }
        let last = self.trail.path.last;
        self.for_lines(|side, line| {
            if !side.started_elsewhere(line, origin) {
                return None;
            }
            *side = LineSide::at_origin(line, origin);
            side.step(line, origin, last)
        });
    }

    pub fn settle_lines(&mut self) {
        self.for_lines(|side, _| side.settle());
    }

    /// Counts what was still open when the track ended.
    pub fn finish_path(&mut self, reason: Reason, region: Corners) {
        // A second sighting cannot be foreseen, so nothing speaks against it.
        let is_believed = self.track.sightings == YOUNG_SIGHTINGS || self.track.absence.exit_edge.is_some();
        if is_believed && let Some(held_back) = self.trail.path.held_back.take() {
            self.step(held_back);
        }
        let last = self.trail.path.last;
        // What has left the picture is well beyond any line near that edge, even if it was last seen short of it.
        if let Some(edge) = self.track.absence.exit_edge {
            let outside = Waypoint { point: beyond_edge(last.point, edge, 2.0 * last.margin, region), ..last };
            self.for_lines(|side, line| side.step(line, last, outside));
        }
        self.settle_lines();
        if reason != Reason::Ended {
            return;
        }
        let detection = &self.track.detection;
        for (place, outline) in self.outlines.iter().enumerate() {
            if let (Outline::Zone(zone), PlaceState::Zone(presence)) = (outline, &mut self.trail.states[place])
                && self.tallies[place].place.counts(detection)
                && let Some(change) = presence.settle(zone, last, &detection.class.label)
            {
                self.count_change(place, change, reason);
            }
        }
    }

    pub fn leave_zones(&mut self, reason: Reason) {
        for place in 0..self.trail.states.len() {
            let PlaceState::Zone(presence) = &mut self.trail.states[place] else { continue };
            let reason = if presence.is_leaving() && reason != Reason::Removed { Reason::Left } else { reason };
            if let Some(stay) = presence.stay.take() {
                self.count_change(place, Change::Left(stay), reason);
            }
        }
    }
}
