//! The alerts that have no end: a crossing, and going too fast. Each is kept with its picture until its track's
//! attribute and speed are known.

use std::collections::BTreeSet;

use super::last_frames::LastFrames;
use super::rule::{ATTRIBUTE_TIMEOUT, AlertRule};
use super::{AlertEvent, AlertPicture, Cooldowns, Observation, decimal};
use crate::pipeline::alert_spec::Trigger;
use crate::pipeline::messages::EventTime;
use crate::schedule::Seconds;
use crate::vision::{AlertFields, Detection, Happening, PlaceName};

/// Only this many of those that wait keep their frames. The others get the frame in which they are decided.
const MAX_HELD_FRAMES: usize = 4;

/// Something that has happened, and that is an alert if its track turns out to match.
struct Candidate {
    /// This is its track as it was last seen.
    object: Detection,
    direction: Option<&'static str>,
    /// Its speed when it happened, or else the first that was measured afterwards.
    speed: Option<f64>,
    when: EventTime,
    since: Seconds,
    picture: AlertPicture,
}

pub struct MomentaryAlerts {
    pub rule: AlertRule,
    waiting: Vec<Candidate>,
    /// The ids of the tracks that have gone too fast. A track does so only once.
    too_fast: BTreeSet<u64>,
}

impl MomentaryAlerts {
    pub fn new(rule: AlertRule) -> Self {
        Self { rule, waiting: Vec::new(), too_fast: BTreeSet::new() }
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
        for mut candidate in std::mem::take(&mut self.waiting) {
            let id = candidate.object.track_id;
            let track = id.and_then(|id| observation.track(id));
            let ended = observation.occurrences.iter().rfind(|occurrence| occurrence.detection.track_id == id);
            if let Some(object) = track.map(|track| track.detection).or(ended.map(|ended| &ended.detection)) {
                candidate.object = object.clone();
                candidate.speed = candidate.speed.or(object.speed);
            }
            let is_last_chance = track.is_none() || observation.is_interruption;
            let waited = if is_last_chance { ATTRIBUTE_TIMEOUT } else { observation.seconds - candidate.since };
            let needs_speed = matches!(self.rule.spec.trigger, Trigger::FasterThan(_)) && candidate.speed.is_none();
            if self.rule.is_decided(&candidate.object, waited) && (!needs_speed || waited >= ATTRIBUTE_TIMEOUT) {
                events.extend(self.decide(candidate, observation, cooldowns));
                continue;
            }
            if self.waiting.len() >= MAX_HELD_FRAMES {
                candidate.picture.frame = None;
            }
            self.waiting.push(candidate);
        }
    }

    fn note_speeding(&mut self, limit: f64, observation: &Observation) {
        self.too_fast.retain(|id| observation.track(*id).is_some());
        for track in observation.tracks.iter().filter(|track| track.is_seen && observation.has_new_frame) {
            let object = track.detection;
            let is_in = |place: &PlaceName| track.stays.iter().any(|(zone, _)| *zone == place.name());
            let is_speeding = object.speed.is_some_and(|speed| speed > limit)
                && self.rule.place.as_ref().is_none_or(is_in)
                && self.rule.takes_class_of(object);
            if is_speeding && !self.too_fast.contains(&track.id) {
                self.too_fast.insert(track.id);
                let picture = AlertPicture { objects: vec![object.clone()], frame: (observation.pixels)() };
                self.wait_for(object, None, observation.when, picture, observation);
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
            self.wait_for(object, Some(direction), *when, picture, observation);
        }
    }

    fn wait_for(
        &mut self,
        object: &Detection,
        direction: Option<&'static str>,
        when: EventTime,
        picture: AlertPicture,
        observation: &Observation,
    ) {
        let since = observation.seconds;
        self.waiting.push(Candidate { object: object.clone(), direction, speed: object.speed, when, since, picture });
    }

    fn decide(&self, candidate: Candidate, observation: &Observation, cooldowns: &mut Cooldowns) -> Option<AlertEvent> {
        let Candidate { object, direction, speed, when, mut picture, .. } = candidate;
        let value = match self.rule.spec.trigger {
            Trigger::FasterThan(limit) => decimal(speed.filter(|speed| *speed > limit)?),
            _ => 1.into(),
        };
        if !self.rule.matches(&object) || !cooldowns.allow(&self.rule, when) {
            return None;
        }
        cooldowns.begin(&self.rule);
        if picture.frame.is_none() {
            picture = AlertPicture { objects: vec![object.clone()], frame: (observation.pixels)() };
        }
        // The box is where the picture has it, but the answers are those that have been waited for.
        let mut object = Detection { attributes: object.attributes, speed, ..picture.objects.pop()? };
        object.tentative = false;
        picture.objects.push(object.clone());
        let happening = Happening::Alert(AlertFields { direction, ..self.rule.fields(value) });
        Some(AlertEvent { happening, object, when, picture: Some(picture) })
    }
}
