//! What is known of each track beyond its box: the cascades' answers, and its speed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::schedule::Seconds;
use crate::vision::{AttributeVotes, Counter, Detection, Ground, SpeedWindow, ValueVotes, Vote};

/// A cascade's vote on a track of the model at the top.
#[derive(Clone, Debug)]
pub struct CascadeVote {
    pub cascade: Arc<str>,
    pub track_id: u64,
    pub vote: Vote,
}

/// By the track's id, and then by the cascade's name.
pub type SavedAttributes = BTreeMap<u64, BTreeMap<Arc<str>, ValueVotes>>;

#[derive(Default)]
pub struct TrackDetails {
    /// The keys of both are tracks' ids.
    votes: BTreeMap<u64, BTreeMap<Arc<str>, AttributeVotes>>,
    speeds: BTreeMap<u64, SpeedWindow>,
    ground: Option<Ground>,
}

impl TrackDetails {
    pub fn restore(saved: &SavedAttributes) -> Self {
        let mut details = Self::default();
        for (id, attributes) in saved {
            for (cascade, leader) in attributes {
                details
                    .votes
                    .entry(*id)
                    .or_default()
                    .insert(cascade.clone(), AttributeVotes::with_leader(leader.clone()));
            }
        }
        details
    }

    pub fn save(&self, ids: impl Iterator<Item = u64>) -> SavedAttributes {
        let leaders = |votes: &BTreeMap<Arc<str>, AttributeVotes>| {
            votes.iter().map(|(cascade, votes)| (cascade.clone(), votes.leader().clone())).collect()
        };
        ids.filter_map(|id| Some((id, leaders(self.votes.get(&id)?)))).collect()
    }

    /// The answers of cascades that are not among `attributes` are forgotten.
    pub fn configure(&mut self, ground: Option<&Ground>, attributes: &[String]) {
        if self.ground.as_ref() != ground {
            self.ground = ground.cloned();
            self.forget_speeds();
        }
        for votes in self.votes.values_mut() {
            votes.retain(|cascade, _| attributes.iter().any(|name| **name == **cascade));
        }
    }

    pub fn forget_speeds(&mut self) {
        self.speeds.clear();
    }

    pub fn add_vote(&mut self, CascadeVote { cascade, track_id, vote }: CascadeVote, now: Seconds) {
        let votes = self.votes.entry(track_id).or_default().entry(cascade);
        votes.and_modify(|votes| votes.add(&vote, now)).or_insert_with(|| AttributeVotes::new(&vote, now));
    }

    /// Call this after each of the counter's updates.
    pub fn measure_speeds(&mut self, counter: &Counter, now: Seconds) {
        let Some(ground) = &self.ground else { return };
        for (id, point) in counter.positions() {
            if let Some(metres) = ground.locate(point) {
                self.speeds.entry(id).or_default().add(now, metres);
            }
        }
    }

    pub fn add_to(&self, detection: &mut Detection) {
        let Some(id) = detection.track_id else { return };
        let votes = self.votes.get(&id).into_iter().flatten();
        detection.attributes = votes.map(|(cascade, votes)| (cascade.clone(), votes.answer())).collect();
        detection.speed = self.speeds.get(&id).and_then(SpeedWindow::speed).map(crate::vision::rounded);
    }

    pub fn forget_ended_tracks(&mut self, counter: &Counter) {
        if self.votes.is_empty() && self.speeds.is_empty() {
            return;
        }
        let live: BTreeSet<u64> = counter.live_tracks().collect();
        self.votes.retain(|id, _| live.contains(id));
        self.speeds.retain(|id, _| live.contains(id));
    }
}
