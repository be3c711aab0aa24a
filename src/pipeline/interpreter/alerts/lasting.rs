//! The alerts that last, and then end: a stay that is too long, and too many in a zone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::rule::AlertRule;
use super::waiting::{Incident, WaitingAlerts};
use super::{AlertEvent, AlertPicture, Cooldowns, MAX_HELD_FRAMES, Observation, decimal};
use crate::pipeline::alert_spec::Trigger;
use crate::schedule::Seconds;
use crate::vision::{AlertFields, Detection, Happening, Reason, TrackState};

/// A crowd is over once it has been small enough for this long, so that one who leaves as another comes ends nothing.
const CROWD_END_DELAY: Seconds = 1.0;

/// An alert that has been raised and has not ended.
struct Active {
    /// The most that it has reached.
    value: f64,
    /// The track that it is about. For a crowd, that is the one that came last.
    object: Detection,
    /// A crowd has been small enough since this time.
    small_since: Option<Seconds>,
}

/// An active alert, in the form in which it outlasts a restart.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedAlert {
    pub alert: String,
    pub zone: String,
    /// A crowd has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub track_id: Option<u64>,
    value: f64,
}

impl SavedAlert {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.alert == other.alert && self.zone == other.zone && self.track_id == other.track_id
    }
}

pub struct LastingAlerts {
    pub rule: AlertRule,
    /// The key is the track's id, or `None` for a crowd.
    active: BTreeMap<Option<u64>, Active>,
    /// The stays that are long enough and have no active alert, by their tracks' ids.
    long_stays: BTreeMap<u64, LongStay>,
    waiting: WaitingAlerts,
}

enum LongStay {
    /// Its attribute is still to settle. The picture is for the case that it ends first.
    Undecided(AlertPicture),
    /// It did not match, or it was outside the hours or within the cool-down.
    NotRaised,
    /// Its alert has ended, since its attribute changed.
    Ended,
}

/// A track in the rule's zone.
struct Member<'a> {
    track: &'a TrackState<'a>,
    seconds: Seconds,
}

impl LastingAlerts {
    pub fn new(rule: AlertRule) -> Self {
        Self { rule, active: BTreeMap::new(), long_stays: BTreeMap::new(), waiting: WaitingAlerts::default() }
    }

    pub fn active_count(&self) -> usize {
        self.active.len()
    }

    pub fn save(&self) -> impl Iterator<Item = SavedAlert> {
        self.active.iter().map(|(track_id, active)| SavedAlert {
            alert: self.rule.spec.name.clone(),
            zone: self.zone().into(),
            track_id: *track_id,
            value: active.value,
        })
    }

    pub fn restore(&mut self, saved: &SavedAlert, tracks: &[TrackState]) {
        let members = self.members(tracks);
        if let Some(member) = members.iter().rfind(|member| saved.track_id.is_none_or(|id| id == member.track.id)) {
            let active = Active { value: saved.value, object: member.track.detection.clone(), small_since: None };
            self.active.insert(saved.track_id, active);
        }
    }

    fn zone(&self) -> &str {
        self.rule.place.as_ref().map_or("", |place| place.name())
    }

    fn members<'a>(&self, tracks: &'a [TrackState<'a>]) -> Vec<Member<'a>> {
        let member = |track: &'a TrackState<'a>| {
            let (_, seconds) = track.stays.iter().find(|(zone, _)| *zone == self.zone())?;
            Some(Member { track, seconds: *seconds })
        };
        tracks.iter().filter_map(member).collect()
    }

    pub fn update(&mut self, observation: &Observation, cooldowns: &mut Cooldowns, events: &mut Vec<AlertEvent>) {
        match self.rule.spec.trigger {
            Trigger::Stays(limit) => self.update_stays(limit, observation, cooldowns, events),
            Trigger::MoreThan(limit) => self.update_crowd(limit, observation, cooldowns, events),
            Trigger::Crosses(_) | Trigger::FasterThan(_) => {}
        }
    }

    fn update_stays(
        &mut self,
        limit: Seconds,
        observation: &Observation,
        cooldowns: &mut Cooldowns,
        events: &mut Vec<AlertEvent>,
    ) {
        self.end_stays(limit, observation, events);
        self.waiting.update(&self.rule, observation, cooldowns, events);
        for Member { track, seconds } in self.members(observation.tracks) {
            let object = track.detection;
            let is_of_its_class = self.rule.takes_class_of(object);
            if let Some(active) = self.active.get_mut(&Some(track.id)) {
                *active = Active { value: seconds, object: object.clone(), small_since: None };
                // Its attribute has changed, as when a helmet is put on.
                let is_over = is_of_its_class && self.rule.is_settled(object) && !self.rule.matches(object);
                if is_over && let Some(active) = self.active.remove(&Some(track.id)) {
                    events.push(self.ended(active, None, observation));
                    self.long_stays.insert(track.id, LongStay::Ended);
                }
                continue;
            }
            if seconds < limit || !is_of_its_class || !track.is_seen || !observation.has_new_frame {
                continue;
            }
            // Readings that waver must not raise one stay's alert again and again.
            let has_ended = matches!(self.long_stays.get(&track.id), Some(LongStay::Ended));
            if !self.rule.is_decided(object, if has_ended { 0.0 } else { seconds - limit }) {
                let is_undecided = |stay: &&LongStay| matches!(stay, LongStay::Undecided(_));
                let has_room = self.long_stays.values().filter(is_undecided).count() < MAX_HELD_FRAMES;
                let picture = || AlertPicture {
                    objects: vec![object.clone()],
                    frame: if has_room { (observation.pixels)() } else { None },
                };
                self.long_stays.entry(track.id).or_insert_with(|| LongStay::Undecided(picture()));
            } else if self.rule.matches(object) && cooldowns.allow(&self.rule, observation.when) {
                cooldowns.begin(&self.rule);
                self.long_stays.remove(&track.id);
                self.active
                    .insert(Some(track.id), Active { value: seconds, object: object.clone(), small_since: None });
                events.push(observation.raised(self.rule.fields(decimal(seconds)), object, vec![object.clone()]));
            } else if !has_ended {
                self.long_stays.insert(track.id, LongStay::NotRaised);
            }
        }
    }

    /// A stay may end before its attribute has settled, or even within the result in which it began.
    fn end_stays(&mut self, limit: Seconds, observation: &Observation, events: &mut Vec<AlertEvent>) {
        for occurrence in observation.occurrences {
            let Happening::ZoneLeave { zone, duration_s, reason, .. } = &occurrence.happening else { continue };
            if zone != self.zone() {
                continue;
            }
            let object = &occurrence.detection;
            let Some(id) = object.track_id else { continue };
            if let Some(active) = self.active.remove(&Some(id)) {
                let active = Active { value: *duration_s, object: object.clone(), ..active };
                events.push(self.ended(active, Some(*reason), observation));
                continue;
            }
            let is_unjudged = *duration_s >= limit && *reason == Reason::Left && self.rule.takes_class_of(object);
            let picture = match self.long_stays.remove(&id) {
                Some(LongStay::Undecided(picture)) if *reason != Reason::Removed => picture,
                None if is_unjudged => observation.picture_of(object),
                _ => continue,
            };
            let incident = Incident::PastStay { seconds: *duration_s, reason: *reason };
            self.waiting.add(incident, object, observation.when, picture, observation.seconds);
        }
    }

    fn update_crowd(
        &mut self,
        limit: usize,
        observation: &Observation,
        cooldowns: &mut Cooldowns,
        events: &mut Vec<AlertEvent>,
    ) {
        let mut members = self.members(observation.tracks);
        // Someone who is hidden, or whose readings waver, keeps a crowd from ending. Neither can begin one.
        members.retain(|member| {
            self.rule.matches(member.track.detection) || self.rule.is_wavering(member.track.detection)
        });
        let is_over = members.len() <= limit;
        members.retain(|Member { track, seconds }| {
            track.is_present && self.rule.matches(track.detection) && self.rule.is_decided(track.detection, *seconds)
        });
        let count = members.len();

        if let Some(active) = self.active.get_mut(&None) {
            active.value = active.value.max(count as f64);
            active.small_since = if is_over { active.small_since.or(Some(observation.seconds)) } else { None };
            let has_lasted = active.small_since.is_some_and(|since| observation.seconds - since >= CROWD_END_DELAY);
            if is_over && (has_lasted || !observation.has_new_frame) {
                self.end_all(None, observation, events);
            }
            return;
        }
        let Some(newest) = members.iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)) else { return };
        if count > limit && observation.has_new_frame && cooldowns.allow(&self.rule, observation.when) {
            cooldowns.begin(&self.rule);
            let object = newest.track.detection;
            self.active.insert(None, Active { value: count as f64, object: object.clone(), small_since: None });
            let shown = members.iter().map(|member| member.track.detection.clone()).collect();
            events.push(observation.raised(self.rule.fields(count.into()), object, shown));
        }
    }

    pub fn end_all(&mut self, reason: Option<Reason>, observation: &Observation, events: &mut Vec<AlertEvent>) {
        for active in std::mem::take(&mut self.active).into_values() {
            events.push(self.ended(active, reason, observation));
        }
    }

    fn ended(&self, active: Active, reason: Option<Reason>, observation: &Observation) -> AlertEvent {
        let value = match self.rule.spec.trigger {
            Trigger::MoreThan(_) => Number::from(active.value as u64),
            _ => decimal(active.value),
        };
        AlertEvent {
            happening: Happening::AlertEnded(AlertFields { reason, ..self.rule.fields(value) }),
            object: active.object,
            when: observation.when,
            picture: None,
        }
    }
}
