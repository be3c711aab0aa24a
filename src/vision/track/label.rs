//! What a track is, when the detector wavers between labels.

use crate::vision::findings::Class;

/// A person's box can be nearly that of what they ride, or sit or lie on.
const PEOPLE: [&str; 4] = ["person", "people", "pedestrian", "rider"];
const OCCUPIED: [&str; 14] = [
    "bicycle",
    "bike",
    "motorcycle",
    "motorbike",
    "motor",
    "scooter",
    "tricycle",
    "horse",
    "wheelchair",
    "chair",
    "bench",
    "couch",
    "sofa",
    "bed",
];

/// Whether two different labels could both be meant for one object.
pub fn may_be_confused(a: &Class, b: &Class) -> bool {
    let is_one_of =
        |labels: &[&str], class: &Class| labels.iter().any(|label| label.eq_ignore_ascii_case(&class.label));
    let occupies = |person, thing| is_one_of(&PEOPLE, person) && is_one_of(&OCCUPIED, thing);
    a.class_id != b.class_id && !occupies(a, b) && !occupies(b, a)
}

/// A sighting's vote fades over about this many seconds, so that a label which wavers can still change.
const VOTE_SECONDS: f64 = 15.0;
/// A label takes over once every sighting has had it for this many seconds, however long the last one had led.
const TAKEOVER_SECONDS: f64 = 1.9;
const TAKEOVER_SIGHTINGS: u32 = 3;

/// A label must lead by this many votes, so that the fading of older votes alone does not decide.
const MIN_LEAD: f64 = 0.3;

struct Candidate {
    class: Class,
    votes: f64,
}

/// The latest sightings in a row that have had one label.
struct Streak {
    class_id: usize,
    since: f64,
    sightings: u32,
}

/// The labels that a track has had.
pub struct Votes {
    /// The one that leads is first.
    candidates: Vec<Candidate>,
    streak: Streak,
    last_vote: f64,
}

/// Each sighting counts about the same, and its score decides between labels that are otherwise level.
fn vote_of(class: &Class) -> f64 {
    1.0 + f64::from(class.score) / 2.0
}

impl Votes {
    pub fn new(class: &Class, now: f64) -> Self {
        Self {
            candidates: vec![Candidate { class: class.clone(), votes: vote_of(class) }],
            streak: Streak { class_id: class.class_id, since: now, sightings: 1 },
            last_vote: now,
        }
    }

    pub fn add(&mut self, class: &Class, now: f64) {
        // Time without sightings says nothing of the label, so only a second of it counts.
        let kept = 1.0 - (now - self.last_vote).clamp(0.0, 1.0) / VOTE_SECONDS;
        self.last_vote = now;
        for candidate in &mut self.candidates {
            candidate.votes *= kept;
        }
        let known = self.candidates.iter().position(|known| known.class.class_id == class.class_id);
        let place = known.unwrap_or(self.candidates.len());
        if known.is_none() {
            self.candidates.push(Candidate { class: class.clone(), votes: 0.0 });
        }
        self.candidates[place].votes += vote_of(class);

        if self.streak.class_id != class.class_id {
            self.streak = Streak { class_id: class.class_id, since: now, sightings: 0 };
        }
        self.streak.sightings = self.streak.sightings.saturating_add(1);
        let has_lasted = self.streak.sightings >= TAKEOVER_SIGHTINGS && now - self.streak.since >= TAKEOVER_SECONDS;
        if has_lasted && place != 0 {
            // The old votes go, or one stray sighting would bring the old label back.
            self.candidates = vec![self.candidates.swap_remove(place)];
        } else if self.candidates[place].votes > self.candidates[0].votes + MIN_LEAD {
            self.candidates.swap(0, place);
        }
    }

    /// Forgets the labels for which `new_class` has no class. The leader must have one.
    pub fn replace_classes(&mut self, new_class: impl Fn(&Class) -> Option<Class>) {
        let replace = |candidate: &Candidate| Some(Candidate { class: new_class(&candidate.class)?, ..*candidate });
        self.candidates = self.candidates.iter().filter_map(replace).collect();
        self.streak = Streak { class_id: self.leader().class_id, since: self.last_vote, sightings: 1 };
    }

    pub fn leader(&self) -> &Class {
        &self.candidates[0].class
    }
}
