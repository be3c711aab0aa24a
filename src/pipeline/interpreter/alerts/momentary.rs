//! The alerts that have no end: a crossing, and going too fast.

use std::collections::BTreeSet;

use super::last_frames::LastFrames;
use super::rule::AlertRule;
use super::waiting::{Incident, WaitingAlerts};
use super::{AlertEvent, AlertPicture, Cooldowns, Observation};
use crate::pipeline::alert_spec::Trigger;
use crate::vision::{Happening, PlaceName};

pub struct MomentaryAlerts {
    pub rule: AlertRule,
    waiting: WaitingAlerts,
    /// The ids of the tracks that have gone too fast. A track does so only once.
    too_fast: BTreeSet<u64>,
}

impl MomentaryAlerts {
    pub fn new(rule: AlertRule) -> Self {
        Self { rule, waiting: WaitingAlerts::default(), too_fast: BTreeSet::new() }
    }

    pub fn is_at_a_line(&self) -> bool {
        matches!(self.rule.place, Some(PlaceName::Line(_)))
    }

    pub fn update(
        &mut self,
        observation: &Observation,
        last_frames: &LastFrames,
        cooldowns: &mut Cooldowns,
        events: &mut Vec<AlertEvent>,
    ) {
        match self.rule.spec.trigger {
            Trigger::FasterThan(limit) if !self.is_at_a_line() => self.note_speeding(limit, observation),
            _ => self.note_crossings(observation, last_frames),
        }
        self.waiting.update(&self.rule, observation, cooldowns, events);
    }

    fn note_speeding(&mut self, limit: f64, observation: &Observation) {
        self.too_fast.retain(|id| observation.track(*id).is_some());
        for track in observation.tracks.iter().filter(|track| track.is_seen && observation.has_new_frame) {
            let object = track.detection;
            // A fast car may pass through a zone between two results.
            let has_entered = |place: &PlaceName| {
                let mut own =
                    observation.occurrences.iter().filter(|occurrence| occurrence.detection.track_id == Some(track.id));
                own.any(|occurrence| matches!(&occurrence.happening, Happening::ZoneEnter { zone, .. } if zone == place.name()))
            };
            let is_in =
                |place: &PlaceName| track.stays.iter().any(|(zone, _)| *zone == place.name()) || has_entered(place);
            let is_speeding = object.speed.is_some_and(|speed| speed > limit)
                && self.rule.place.as_ref().is_none_or(is_in)
                && self.rule.takes_class_of(object);
            if is_speeding && !self.too_fast.contains(&track.id) {
                self.too_fast.insert(track.id);
                self.waiting.add(
                    Incident::Speeding,
                    object,
                    observation.when,
                    observation.picture_of(object),
                    observation.seconds,
                );
            }
        }
    }

    fn note_crossings(&mut self, observation: &Observation, last_frames: &LastFrames) {
        for (occurrence, when) in observation.occurrences.iter().zip(observation.times) {
            let Happening::LineCross { direction, .. } = occurrence.happening else { continue };
            let object = &occurrence.detection;
            let is_other_way = matches!(self.rule.spec.trigger, Trigger::Crosses(Some(wanted)) if wanted != direction);
            if occurrence.happening.place() != self.rule.place || is_other_way || !self.rule.takes_class_of(object) {
                continue;
            }
            let Some(id) = object.track_id else { continue };
            let is_in_frame = observation.has_new_frame && observation.track(id).is_some_and(|track| track.is_seen);
            let earlier_frame = if is_in_frame { None } else { last_frames.of(id) };
            let picture =
                AlertPicture { objects: vec![object.clone()], frame: earlier_frame.or_else(observation.pixels) };
            self.waiting.add(Incident::Crossing { direction }, object, *when, picture, observation.seconds);
        }
    }
}
