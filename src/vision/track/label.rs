//! What a track is, when the detector wavers between labels.

use std::cmp::Ordering;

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

struct Candidate {
    class: Class,
    sightings: u64,
    total_score: f64,
}

/// The labels that a track has had. The one that leads is first.
pub struct Votes(Vec<Candidate>);

impl Votes {
    pub fn new(class: &Class) -> Self {
        Self(vec![Candidate { class: class.clone(), sightings: 1, total_score: class.score.into() }])
    }

    pub fn add(&mut self, class: &Class) {
        let place = self.0.iter().position(|known| known.class.class_id == class.class_id).unwrap_or(self.0.len());
        if place == self.0.len() {
            self.0.push(Candidate { class: class.clone(), sightings: 0, total_score: 0.0 });
        }
        self.0[place].sightings += 1;
        self.0[place].total_score += f64::from(class.score);
        let standing = |candidate: &Candidate| (candidate.sightings, candidate.total_score);
        if standing(&self.0[place]).partial_cmp(&standing(&self.0[0])) == Some(Ordering::Greater) {
            self.0.swap(0, place);
        }
    }

    /// Forgets the labels for which `new_class` has no class. The leader must have one.
    pub fn replace_classes(&mut self, new_class: impl Fn(&Class) -> Option<Class>) {
        let replace = |candidate: &Candidate| Some(Candidate { class: new_class(&candidate.class)?, ..*candidate });
        self.0 = self.0.iter().filter_map(replace).collect();
    }

    /// The label that it has had most often, and of two such the one with the higher scores.
    pub fn leader(&self) -> &Class {
        &self.0[0].class
    }
}
