//! What has happened, and is an alert if its track turns out to match. It is kept with its picture until the track's
//! attribute and speed are known.

use super::rule::{ATTRIBUTE_TIMEOUT, AlertRule};
use super::{AlertEvent, AlertPicture, Cooldowns, MAX_HELD_FRAMES, Observation, decimal};
use crate::pipeline::alert_spec::Trigger;
use crate::pipeline::messages::EventTime;
use crate::schedule::Seconds;
use crate::vision::{AlertFields, Detection, Happening, Reason};

#[derive(Clone, Copy)]
pub enum Incident {
    Crossing {
        direction: &'static str,
    },
    Speeding,
    /// A stay that was long enough has ended before its alert could be raised.
    PastStay {
        seconds: Seconds,
        reason: Reason,
    },
}

struct Candidate {
    incident: Incident,
    /// This is its track as it was last seen.
    object: Detection,
    /// Its speed when it happened, or else the first that was measured afterwards.
    speed: Option<f64>,
    when: EventTime,
    since: Seconds,
    picture: AlertPicture,
}

#[derive(Default)]
pub struct WaitingAlerts {
    candidates: Vec<Candidate>,
}

impl WaitingAlerts {
    /// `now` is on the tracks' clock.
    pub fn add(
        &mut self,
        incident: Incident,
        object: &Detection,
        when: EventTime,
        picture: AlertPicture,
        now: Seconds,
    ) {
        self.candidates.push(Candidate {
            incident,
            object: object.clone(),
            speed: object.speed,
            when,
            since: now,
            picture,
        });
    }

    pub fn update(
        &mut self,
        rule: &AlertRule,
        observation: &Observation,
        cooldowns: &mut Cooldowns,
        events: &mut Vec<AlertEvent>,
    ) {
        for mut candidate in std::mem::take(&mut self.candidates) {
            let id = candidate.object.track_id;
            let track = id.and_then(|id| observation.track(id));
            let ended = observation.occurrences.iter().rfind(|occurrence| occurrence.detection.track_id == id);
            if let Some(object) = track.map(|track| track.detection).or(ended.map(|ended| &ended.detection)) {
                candidate.object = object.clone();
                candidate.speed = candidate.speed.or(object.speed);
            }
            let is_last_chance = track.is_none() || observation.is_interruption;
            let waited = if is_last_chance { ATTRIBUTE_TIMEOUT } else { observation.seconds - candidate.since };
            let needs_speed = matches!(rule.spec.trigger, Trigger::FasterThan(_)) && candidate.speed.is_none();
            if rule.is_decided(&candidate.object, waited) && (!needs_speed || waited >= ATTRIBUTE_TIMEOUT) {
                if candidate.is_alert_by(rule) && cooldowns.allow(rule, candidate.when) {
                    cooldowns.begin(rule);
                    candidate.raise(rule, observation, events);
                }
                continue;
            }
            if self.candidates.len() >= MAX_HELD_FRAMES {
                candidate.picture.frame = None;
            }
            self.candidates.push(candidate);
        }
    }
}

impl Candidate {
    fn is_alert_by(&self, rule: &AlertRule) -> bool {
        let is_too_slow = matches!(rule.spec.trigger, Trigger::FasterThan(limit) if self.speed <= Some(limit));
        rule.matches(&self.object) && !is_too_slow
    }

    fn raise(self, rule: &AlertRule, observation: &Observation, events: &mut Vec<AlertEvent>) {
        let Self { incident, mut object, speed, when, mut picture, .. } = self;
        if picture.frame.is_none() {
            picture = observation.picture_of(&object);
        }
        // The box is where the picture has it, but the answers are those that have been waited for.
        if let Some(shown) = picture.objects.first_mut() {
            *shown = Detection { attributes: object.attributes, speed, ..shown.clone() };
            object = shown.clone();
        }
        let value = match (incident, rule.spec.trigger) {
            (Incident::PastStay { seconds, .. }, _) => decimal(seconds),
            (_, Trigger::FasterThan(_)) => decimal(speed.unwrap_or_default()),
            _ => 1.into(),
        };
        let direction = if let Incident::Crossing { direction } = incident { Some(direction) } else { None };
        let fields = AlertFields { direction, ..rule.fields(value) };
        let happening = Happening::Alert(fields.clone());
        events.push(AlertEvent { happening, object: object.clone(), when, picture: Some(picture) });
        if let Incident::PastStay { reason, .. } = incident {
            let happening = Happening::AlertEnded(AlertFields { reason: Some(reason), ..fields });
            events.push(AlertEvent { happening, object, when, picture: None });
        }
    }
}
