//! Raises and ends one model's alerts on one camera, from its tracks and from what its counter reports.

mod last_frames;
mod lasting;
mod momentary;
mod rule;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Number;

use super::Pixels;
use crate::camera::Captured;
use crate::pipeline::alert_spec::{AlertSpec, Trigger};
use crate::pipeline::messages::EventTime;
use crate::schedule::Seconds;
use crate::vision::{AlertFields, Detection, Happening, Occurrence, PlaceName, Reason, TrackState, rounded};
use last_frames::LastFrames;
use lasting::LastingAlerts;
pub use lasting::SavedAlert;
use momentary::MomentaryAlerts;
pub use rule::AlertRule;

/// Only this many of an alert's objects keep a frame while they wait. The others get the one in which they are decided.
const MAX_HELD_FRAMES: usize = 4;

/// How a camera's tracks stand, and what has just happened to them.
pub struct Observation<'a> {
    /// These are in the order of their ids. Their boxes have their attributes and speeds, as have the occurrences'.
    pub tracks: &'a [TrackState<'a>],
    pub occurrences: &'a [Occurrence],
    /// When each of the occurrences happened.
    pub times: &'a [EventTime],
    /// The latest frame, as it is published and on the tracks' clock.
    pub when: EventTime,
    pub seconds: Seconds,
    /// Otherwise tracks have been ended or held without a result, as by a reload.
    pub has_new_frame: bool,
    /// Results stop, so no reading is worth waiting for.
    pub is_interruption: bool,
    pub pixels: Pixels<'a>,
}

/// An `alert` or an `alert_ended`.
pub struct AlertEvent {
    pub happening: Happening,
    pub object: Detection,
    pub when: EventTime,
    pub picture: Option<AlertPicture>,
}

pub struct AlertPicture {
    /// These are shown close up.
    pub objects: Vec<Detection>,
    pub frame: Option<Arc<Captured>>,
}

impl<'a> Observation<'a> {
    fn track(&self, id: u64) -> Option<&'a TrackState<'a>> {
        self.tracks.binary_search_by_key(&id, |track| track.id).ok().map(|index| &self.tracks[index])
    }

    fn picture_of(&self, object: &Detection) -> AlertPicture {
        AlertPicture { objects: vec![object.clone()], frame: (self.pixels)() }
    }

    fn raised(&self, fields: AlertFields, object: &Detection, shown: Vec<Detection>) -> AlertEvent {
        let picture = AlertPicture { objects: shown, frame: (self.pixels)() };
        AlertEvent {
            happening: Happening::Alert(fields),
            object: object.clone(),
            when: self.when,
            picture: Some(picture),
        }
    }
}

fn decimal(value: f64) -> Number {
    Number::from_f64(rounded(value)).unwrap_or(0.into())
}

/// When each alert may be raised.
#[derive(Default)]
struct Cooldowns {
    now: Seconds,
    /// By the alert's name.
    raised_at: BTreeMap<String, Seconds>,
}

impl Cooldowns {
    /// Returns whether it is within the alert's hours, and past its cool-down.
    fn allow(&self, rule: &AlertRule, when: EventTime) -> bool {
        let AlertSpec { name, cooldown, between, .. } = &*rule.spec;
        self.raised_at.get(name).is_none_or(|raised_at| self.now - raised_at >= *cooldown)
            && between.as_ref().is_none_or(|hours| hours.include(when.time))
    }

    fn begin(&mut self, rule: &AlertRule) {
        self.raised_at.insert(rule.spec.name.clone(), self.now);
    }
}

#[derive(Default)]
pub struct Alerts {
    lasting: Vec<LastingAlerts>,
    momentary: Vec<MomentaryAlerts>,
    /// A reload has removed these. They end with the next update.
    removed: Vec<LastingAlerts>,
    cooldowns: Cooldowns,
    last_frames: LastFrames,
}

impl Alerts {
    /// Its rules have only what it takes to end their alerts, until `configure` is called.
    pub fn restore(saved: &[SavedAlert], tracks: &[TrackState]) -> Self {
        let mut alerts = Self::default();
        for alert in saved {
            let spec = AlertSpec {
                name: alert.alert.clone(),
                trigger: if alert.track_id.is_some() { Trigger::Stays(f64::MAX) } else { Trigger::MoreThan(0) },
                sites: Vec::new(),
                classes: None,
                attribute: None,
                between: None,
                cooldown: 0.0,
            };
            let place = Some(PlaceName::Zone(alert.zone.clone()));
            let rule = AlertRule { spec: Arc::new(spec), place, class_ids: Vec::new() };
            let mut lasting = alerts.take_lasting(&rule);
            lasting.restore(alert, tracks);
            alerts.lasting.push(lasting);
        }
        alerts
    }

    pub fn save(&self) -> Vec<SavedAlert> {
        self.lasting.iter().flat_map(LastingAlerts::save).collect()
    }

    fn take_lasting(&mut self, rule: &AlertRule) -> LastingAlerts {
        let earlier = self.lasting.extract_if(.., |old| old.rule.is_same_as(rule)).next();
        earlier.unwrap_or_else(|| LastingAlerts::new(rule.clone()))
    }

    /// An alert that is only given other limits goes on as it stands. Call `update` next.
    pub fn configure(&mut self, rules: &[AlertRule]) {
        let mut lasting = Vec::new();
        let mut momentary = Vec::new();
        for rule in rules {
            if rule.spec.trigger.has_an_end() {
                let mut alerts = self.take_lasting(rule);
                alerts.rule = rule.clone();
                lasting.push(alerts);
            } else {
                let earlier = self.momentary.extract_if(.., |old| old.rule.is_same_as(rule)).next();
                let mut alerts = earlier.unwrap_or_else(|| MomentaryAlerts::new(rule.clone()));
                alerts.rule = rule.clone();
                momentary.push(alerts);
            }
        }
        self.removed.extend(std::mem::replace(&mut self.lasting, lasting));
        self.momentary = momentary;
        self.last_frames = LastFrames::default();
        self.cooldowns.raised_at.retain(|name, _| rules.iter().any(|rule| rule.spec.name == *name));
    }

    pub fn is_empty(&self) -> bool {
        self.lasting.is_empty() && self.momentary.is_empty() && self.removed.is_empty()
    }

    pub fn update(&mut self, observation: &Observation) -> Vec<AlertEvent> {
        let mut events = Vec::new();
        self.cooldowns.now = observation.seconds;
        for mut alerts in self.removed.drain(..) {
            alerts.end_all(Some(Reason::Removed), observation, &mut events);
        }
        for alerts in &mut self.lasting {
            alerts.update(observation, &mut self.cooldowns, &mut events);
        }
        for alerts in &mut self.momentary {
            alerts.update(observation, &self.last_frames, &mut self.cooldowns, &mut events);
        }
        if observation.is_interruption {
            self.last_frames = LastFrames::default();
        } else if observation.has_new_frame && self.momentary.iter().any(MomentaryAlerts::is_at_a_line) {
            self.last_frames.update(observation.tracks, observation.pixels);
        }
        events
    }

    /// Returns how many of that name have been raised and have not ended.
    pub fn active_count(&self, name: &str) -> usize {
        self.lasting.iter().filter(|alerts| alerts.rule.spec.name == name).map(LastingAlerts::active_count).sum()
    }
}
