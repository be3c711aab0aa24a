//! One answer for a track from a cascade's many readings of it, such as a plate's text or whether a helmet is worn.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::findings::{Findings, rounded};
use super::track::boxes::size_of;

/// The value of a detector's attribute while it finds nothing in the track's box.
pub const NOTHING_FOUND: &str = "none";
/// The votes together weigh no more than this many of the best reading, so old ones fade as new ones come.
const MAX_TOTAL_READINGS: f64 = 32.0;
const MAX_CANDIDATES: usize = 16;
/// A value takes over at once when this many readings in a row, over this many seconds, have had it.
const TAKEOVER_READINGS: u32 = 6;
const TAKEOVER_SECONDS: f64 = 1.0;
/// A plate is misread in the same way again and again as the car drives off. So text takes over only if its readings
/// weigh at least this share of what those of the present answer did.
const MIN_WEIGHT_FOR_TEXT_TAKEOVER: f64 = 0.8;
/// An answer is settled with this many votes, if they have this share of all the weight.
const SETTLED_VOTES: u32 = 3;
const SETTLED_SHARE: f64 = 0.6;
/// A spelling gets this share of the weight of another, times their similarity. The right one is near to all the wrong ones.
const SUPPORT_FROM_SIMILAR_TEXT: f64 = 0.25;

/// The keys are the names of the cascades.
pub type Attributes = BTreeMap<Arc<str>, Attribute>;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Attribute {
    pub value: Arc<str>,
    /// The mean score of the readings that had this value.
    pub score: f64,
    /// The number of those readings.
    pub votes: u32,
    /// Enough readings agree, the latest among them.
    #[serde(skip)]
    pub is_settled: bool,
}

/// Returns the form in which values are compared with a list or a search, so that "ad 799-KB" finds "AD799KB".
pub fn comparable(value: &str) -> String {
    value.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// What a cascade has made of one crop.
#[derive(Clone, Debug, PartialEq)]
pub struct Vote {
    pub value: Arc<str>,
    pub score: f32,
    pub is_text: bool,
    /// The square root of the crop's area in pixels. A nearer object is read better, so its vote weighs more.
    pub crop_size: f32,
}

impl Vote {
    /// Returns `None` if nothing could be read, or for findings such as an embedding, which have no value to agree on.
    pub fn of(findings: &Findings, threshold: f32, crop: [f32; 4]) -> Option<Self> {
        let (value, score) = match findings {
            Findings::Text { text, score } if !text.trim().is_empty() => (text.trim().into(), *score),
            Findings::Classes(classes) => classes.first().map(|best| (best.label.clone(), best.score))?,
            Findings::Detections(all) => match all.iter().max_by(|a, b| a.class.score.total_cmp(&b.class.score)) {
                Some(best) => (best.class.label.clone(), best.class.score),
                None => (NOTHING_FOUND.into(), 1.0 - threshold),
            },
            _ => return None,
        };
        let [width, height] = size_of(crop);
        let is_text = matches!(findings, Findings::Text { .. });
        Some(Self { value, score, is_text, crop_size: (width * height).max(1.0).sqrt() })
    }

    fn weight(&self) -> f64 {
        f64::from(self.score.clamp(0.01, 1.0) * self.crop_size)
    }
}

/// The votes for one value. A recogniser puts spaces in now here and now there, so those make no other value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValueVotes {
    /// This is spaced as most of its votes were.
    value: Arc<str>,
    /// This many more votes have had that spacing than another, since it last changed.
    spacing_lead: u32,
    count: u32,
    /// These two are sums over all its votes.
    score_sum: f64,
    weight_sum: f64,
    /// This is `weight_sum` less what has faded.
    weight: f64,
}

impl ValueVotes {
    fn none_for(value: &Arc<str>) -> Self {
        Self { value: value.clone(), spacing_lead: 0, count: 0, score_sum: 0.0, weight_sum: 0.0, weight: 0.0 }
    }

    fn is_for(&self, value: &str) -> bool {
        let is_no_space = |letter: &char| !letter.is_whitespace();
        self.value.chars().filter(is_no_space).eq(value.chars().filter(is_no_space))
    }

    fn add(&mut self, vote: &Vote) {
        if self.spacing_lead == 0 {
            self.value = vote.value.clone();
        }
        self.spacing_lead = self.spacing_lead.saturating_add_signed(if self.value == vote.value { 1 } else { -1 });
        self.count = self.count.saturating_add(1);
        self.score_sum += f64::from(vote.score);
        self.weight_sum += vote.weight();
        self.weight += vote.weight();
    }

    fn mean_weight(&self) -> f64 {
        self.weight_sum / f64::from(self.count.max(1))
    }
}

/// One cascade's votes on one track.
pub struct AttributeVotes {
    /// The one that leads is first.
    candidates: Vec<ValueVotes>,
    /// The latest votes in a row that have had one value, and the time of the first of them.
    streak: ValueVotes,
    streak_since: f64,
    max_vote_weight: f64,
}

impl AttributeVotes {
    pub fn new(vote: &Vote, now: f64) -> Self {
        let mut first = ValueVotes::none_for(&vote.value);
        first.add(vote);
        Self { streak_since: now, ..Self::with_leader(first) }
    }

    /// Goes on from what `leader` has returned, as after a restart.
    pub fn with_leader(leader: ValueVotes) -> Self {
        Self {
            max_vote_weight: leader.mean_weight(),
            streak: leader.clone(),
            streak_since: 0.0,
            candidates: vec![leader],
        }
    }

    pub fn leader(&self) -> &ValueVotes {
        &self.candidates[0]
    }

    pub fn add(&mut self, vote: &Vote, now: f64) {
        if !self.streak.is_for(&vote.value) {
            self.streak = ValueVotes::none_for(&vote.value);
            self.streak_since = now;
        }
        self.streak.add(vote);
        if self.has_changed(vote.is_text, now) {
            // The old votes go, or they would bring the old value back.
            *self = Self { streak_since: self.streak_since, ..Self::with_leader(self.streak.clone()) };
            return;
        }
        self.candidate_for(&vote.value).add(vote);
        self.max_vote_weight = self.max_vote_weight.max(vote.weight());
        let kept = (MAX_TOTAL_READINGS * self.max_vote_weight / self.total_weight()).min(1.0);
        for candidate in &mut self.candidates {
            candidate.weight *= kept;
        }
        self.elect(vote.is_text);
    }

    fn has_changed(&self, is_text: bool, now: f64) -> bool {
        let has_lasted = self.streak.count >= TAKEOVER_READINGS && now - self.streak_since >= TAKEOVER_SECONDS;
        let is_seen_as_well = self.streak.mean_weight() >= MIN_WEIGHT_FOR_TEXT_TAKEOVER * self.leader().mean_weight();
        has_lasted && !self.streak.is_for(&self.leader().value) && (is_seen_as_well || !is_text)
    }

    fn candidate_for(&mut self, value: &Arc<str>) -> &mut ValueVotes {
        if let Some(index) = self.candidates.iter().position(|candidate| candidate.is_for(value)) {
            return &mut self.candidates[index];
        }
        self.candidates[1..].sort_by(|a, b| b.weight.total_cmp(&a.weight));
        self.candidates.truncate(MAX_CANDIDATES - 1);
        let index = self.candidates.len();
        self.candidates.push(ValueVotes::none_for(value));
        &mut self.candidates[index]
    }

    fn total_weight(&self) -> f64 {
        self.candidates.iter().map(|candidate| candidate.weight).sum()
    }

    /// In a tie the present leader stays.
    fn elect(&mut self, is_text: bool) {
        let support = |candidate: &ValueVotes| {
            let others = self.candidates.iter().filter(|other| is_text && other.value != candidate.value);
            let from_similar: f64 =
                others.map(|other| other.weight * strsim::normalized_levenshtein(&other.value, &candidate.value)).sum();
            candidate.weight + SUPPORT_FROM_SIMILAR_TEXT * from_similar
        };
        let supports: Vec<f64> = self.candidates.iter().map(support).collect();
        let best = (0..supports.len()).rev().max_by(|a, b| supports[*a].total_cmp(&supports[*b])).unwrap_or(0);
        self.candidates.swap(0, best);
    }

    pub fn answer(&self) -> Attribute {
        let leader = self.leader();
        let has_majority = leader.count >= SETTLED_VOTES && leader.weight >= SETTLED_SHARE * self.total_weight();
        Attribute {
            value: leader.value.clone(),
            score: rounded(leader.score_sum / f64::from(leader.count.max(1))),
            votes: leader.count,
            is_settled: has_majority && self.streak.is_for(&leader.value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLATE: &str = "AD799KB";

    fn text(value: &str, crop_size: f32) -> Vote {
        Vote { value: value.into(), score: 0.9, is_text: true, crop_size }
    }

    fn class(value: &str) -> Vote {
        Vote { is_text: false, ..text(value, 50.0) }
    }

    /// Returns the answer after each vote. The votes come five times a second.
    fn answers(votes: &[Vote]) -> Vec<Attribute> {
        let mut counted = AttributeVotes::new(&votes[0], 0.0);
        let mut answers = vec![counted.answer()];
        for (index, vote) in votes.iter().enumerate().skip(1) {
            counted.add(vote, index as f64 / 5.0);
            answers.push(counted.answer());
        }
        answers
    }

    /// A letter is replaced, lost or added.
    fn misread(random: &mut fastrand::Rng) -> String {
        let mut letters: Vec<char> = PLATE.chars().collect();
        let at = random.usize(..letters.len());
        let other = char::from(random.choice(*b"0148EHRZ").unwrap());
        match random.u8(..4) {
            0 => drop(letters.remove(at)),
            1 => letters.insert(at, other),
            _ => letters[at] = other,
        }
        letters.into_iter().collect()
    }

    /// Returns how many of 2,000 tracks end with the right text. Wrong readings score as well as right ones.
    fn right_tracks(readings: usize, wrong: impl Fn(&mut fastrand::Rng) -> String) -> usize {
        let mut random = fastrand::Rng::with_seed(readings as u64);
        let is_right = |_: &usize| {
            let vote = |index: usize| {
                let value = if random.f32() < 0.2 { wrong(&mut random) } else { PLATE.into() };
                Vote { score: 0.8 + 0.2 * random.f32(), ..text(&value, 40.0 + index as f32) }
            };
            let votes: Vec<Vote> = (0..readings).map(vote).collect();
            &*answers(&votes)[readings - 1].value == PLATE
        };
        (0..2000).filter(is_right).count()
    }

    #[test]
    fn with_a_fifth_of_its_readings_wrong_a_text_is_right_99_times_in_100() {
        for readings in [5, 6, 12, 40] {
            let right = right_tracks(readings, misread);
            println!("{readings} readings: {right} of 2000");
            assert!(right >= 1980, "{right} of 2000 with {readings} readings");
        }
        // When every wrong reading is the same, only a majority can tell, and that takes more readings.
        for readings in [15, 40] {
            let right = right_tracks(readings, |_| "A0799KB".into());
            println!("{readings} readings, with one wrong spelling: {right} of 2000");
            assert!(right >= 1980, "{right} of 2000 with {readings} readings");
        }
    }

    #[test]
    fn near_readings_outweigh_far_ones_as_a_car_comes_and_as_it_goes() {
        let coming = [vec![text("A0799K8", 15.0); 5], vec![text(PLATE, 60.0); 3]].concat();
        let last = answers(&coming).pop().unwrap();
        assert_eq!(last, Attribute { value: PLATE.into(), score: 0.9, votes: 3, is_settled: true });
        let going = [vec![text(PLATE, 60.0); 8], vec![text("A0799K8", 15.0); 25]].concat();
        assert!(answers(&going).iter().all(|answer| &*answer.value == PLATE));
    }

    #[test]
    fn a_state_that_really_changes_takes_over_and_stray_readings_do_not() {
        let mut votes = vec![class("helmet"); 300];
        votes[100..103].fill(class("bare"));
        votes.extend(vec![class("bare"); 10]);
        votes.push(class("helmet"));
        let answers = answers(&votes);
        let change = answers.iter().position(|answer| &*answer.value == "bare").unwrap();
        assert_eq!(change, 305);
        assert!(answers[change..].iter().all(|answer| &*answer.value == "bare"));
        let is_settled = |index: usize| answers[index].is_settled;
        assert_eq!([1, 2, 100, 103, 304, 305].map(is_settled), [false, true, false, true, false, true]);

        let display = [vec![text("1234", 50.0); 100], vec![text("1235", 50.0); 6]].concat();
        assert_eq!(&*self::answers(&display)[105].value, "1235");
    }

    #[test]
    fn readings_that_differ_only_in_spaces_agree() {
        let votes = ["AD 799 KB", PLATE, "AD799 KB", PLATE, PLATE].map(|value| text(value, 50.0));
        assert_eq!(answers(&votes)[4], Attribute { value: PLATE.into(), score: 0.9, votes: 5, is_settled: true });
    }

    #[test]
    fn endless_different_readings_take_no_more_room() {
        let mut votes = AttributeVotes::new(&text(PLATE, 50.0), 0.0);
        for index in 1..1000 {
            let value = if index % 2 == 0 { PLATE.into() } else { index.to_string() };
            votes.add(&text(&value, 50.0), f64::from(index));
        }
        assert_eq!((votes.candidates.len(), &*votes.answer().value), (MAX_CANDIDATES, PLATE));
    }
}
