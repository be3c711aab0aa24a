//! Finds out how a detector is to be fed, where detectors with several inputs have the same outputs.
//!
//! Each usual input is tried on the drawing, which settles it for a detector of COCO's classes. For any other, they are
//! tried on a frame of its cameras.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::drawing::Recognition;
use super::{Run, detections_in};
use crate::error::Result;
use crate::vision::{CocoNumbering, Decoder, Detection, Frame, Preprocess, PreprocessSettings, overlap};

/// With values that are far too large, a network finds things everywhere. The drawing has eleven.
const MAX_SURE_BOXES: usize = 30;
const SURE: f32 = 0.5;
/// No wrong input comes near this weight on the drawing, so the rest need not be tried.
const CONVINCING_WEIGHT: f32 = 7.0;
/// A weight is a sum of the squares of scores. Below these, the drawing or a frame says nothing.
const MIN_WEIGHT_OF_DRAWING: f32 = 1.0;
const MIN_WEIGHT_OF_FRAME: f32 = SURE * SURE;
/// The inputs are in the order of how common they are, and a later one has to be better by these factors.
const LEAD_ON_DRAWING: f32 = 1.1;
const LEAD_ON_FRAME: f32 = 1.2;
/// It also has to be ahead by this weight, which is more than one doubtful box in an empty scene has.
const MIN_GAP: f32 = 0.5;
/// A frame is also tried without this share of its left and its top. Real objects are found in both, and noise is not.
const SHIFT: f32 = 0.06;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundInput {
    /// The family whose input it is. `None` for the decoder's own.
    pub name: Option<String>,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Drawing,
    Frames,
    /// Nothing was found, but the inputs that are left are near enough for the detector to see with each.
    Assumed {
        question: String,
    },
    /// Nothing was found, and with the wrong one of the inputs that are left, nothing ever would be.
    Lacking {
        question: String,
    },
}

impl FoundInput {
    /// Where the cache has what frames have shown of the model with that digest. The next start may be at night.
    pub fn cache_entry(model_digest: &str) -> String {
        format!("inputs-v1/{model_digest}.json")
    }
}

struct Candidate {
    name: Option<&'static str>,
    preprocess: Preprocess,
    scores_on_drawing: Vec<f32>,
    weight: f32,
}

impl Candidate {
    fn takes_bytes(&self) -> bool {
        self.preprocess.std == [1.0; 3]
    }

    fn found(&self, evidence: Evidence) -> FoundInput {
        FoundInput { name: self.name.map(String::from), evidence }
    }
}

/// As the keys that choose it.
impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "For {}: {}", self.name.unwrap_or("most"), self.preprocess.as_keys())
    }
}

/// `frames` is called only if the drawing does not settle it.
pub fn search(
    decoder: &Decoder,
    settings: &PreprocessSettings,
    run: &mut Run,
    drawing: &Frame,
    frames: &dyn Fn() -> Vec<Frame>,
) -> Result<FoundInput> {
    let mut candidates = Vec::new();
    for (name, input) in decoder.possible_inputs() {
        let preprocess = input.with(settings);
        let Some(found) = detections_in(drawing, decoder, &preprocess, run) else { continue };
        let scores_on_drawing: Vec<f32> = found.iter().map(|found| found.class.score).collect();
        if scores_on_drawing.iter().filter(|score| **score >= SURE).count() > MAX_SURE_BOXES {
            continue;
        }
        let weights = CocoNumbering::ALL.map(|numbering| Recognition::of(&found, numbering).weight());
        let weight = weights.into_iter().fold(0.0, f32::max);
        let candidate = Candidate { name, preprocess, scores_on_drawing, weight };
        // A network that is trained on small values would have found things everywhere in bytes.
        let is_own_with_bytes = name.is_none() && candidate.takes_bytes();
        if weight >= CONVINCING_WEIGHT || is_own_with_bytes {
            return Ok(candidate.found(Evidence::Drawing));
        }
        candidates.push(candidate);
    }
    let Some(first) = candidates.first() else { return Ok(FoundInput { name: None, evidence: Evidence::Drawing }) };
    let answers_alike = |other: &Candidate| other.scores_on_drawing == first.scores_on_drawing;
    if candidates.len() == 1 || !first.scores_on_drawing.is_empty() && candidates.iter().all(answers_alike) {
        return Ok(first.found(Evidence::Drawing));
    }
    if let Some(best) = best_of(&candidates, MIN_WEIGHT_OF_DRAWING, LEAD_ON_DRAWING) {
        return Ok(best.found(Evidence::Drawing));
    }

    let frames = frames();
    for candidate in &mut candidates {
        let weights = frames.iter().filter_map(|frame| weight_of(frame, decoder, &candidate.preprocess, run));
        candidate.weight = weights.sum();
    }
    if let Some(best) = best_of(&candidates, MIN_WEIGHT_OF_FRAME, LEAD_ON_FRAME) {
        return Ok(best.found(Evidence::Frames));
    }
    let choices: Vec<String> = candidates.iter().map(Candidate::to_string).collect();
    let question = format!(
        "its outputs do not tell how it is to be fed, and with none of the usual inputs does it find anything in the \
         pictures at hand. Run `tasuki infer` once, as the same user, on a picture of something that it should find, \
         or set the keys of the input that it was trained on. {}",
        choices.join(". ")
    );
    let first = &candidates[0];
    let differ_in_range = candidates.iter().any(|other| other.takes_bytes() != first.takes_bytes());
    Ok(first.found(if differ_in_range { Evidence::Lacking { question } } else { Evidence::Assumed { question } }))
}

fn best_of(candidates: &[Candidate], min_weight: f32, lead: f32) -> Option<&Candidate> {
    let best = candidates.iter().reduce(|best, later| {
        if later.weight > (lead * best.weight).max(best.weight + MIN_GAP) { later } else { best }
    });
    best.filter(|best| best.weight >= min_weight)
}

fn weight_of(frame: &Frame, decoder: &Decoder, preprocess: &Preprocess, run: &mut Run) -> Option<f32> {
    let [width, height] = frame.size().map(|side| side as f32);
    let (part, origin) = frame.cropped([SHIFT * width, SHIFT * height, width, height]);
    let in_whole = detections_in(frame, decoder, preprocess, run)?;
    let in_part = detections_in(&part, decoder, preprocess, run)?;
    let confirmed_score = |found: &Detection| {
        let corners = std::array::from_fn(|index| (found.corners[index] - origin[index % 2] as f32).max(0.0));
        let is_same =
            |other: &&Detection| other.class.class_id == found.class.class_id && overlap(other.corners, corners) > 0.7;
        let again = in_part.iter().filter(is_same).map(|other| other.class.score).fold(0.0, f32::max);
        found.class.score.min(again)
    };
    Some(in_whole.iter().map(|found| confirmed_score(found).powi(2)).sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vision::{Element, InputLayout};

    fn index_of_best(weights: [f32; 2]) -> Option<usize> {
        let layout = InputLayout { width: 8, height: 8, channels: 3, channels_last: false, element: Element::F32 };
        let candidates = weights.map(|weight| Candidate {
            name: None,
            preprocess: Preprocess::plain(layout),
            scores_on_drawing: Vec::new(),
            weight,
        });
        let best = best_of(&candidates, MIN_WEIGHT_OF_FRAME, LEAD_ON_FRAME)?;
        weights.iter().position(|weight| *weight == best.weight)
    }

    #[test]
    fn one_doubtful_box_in_an_empty_scene_chooses_no_input_and_a_sure_one_does() {
        assert_eq!(index_of_best([0.0, 0.6_f32.powi(2)]), None);
        assert_eq!(index_of_best([0.0, 0.9_f32.powi(2)]), Some(1));
        assert_eq!(index_of_best([5.0, 5.8]), Some(0));
    }
}
