//! Text recognisers: CTC, and a fixed slot for each character.

use super::description::Background;
use super::scores::{best, is_distribution, is_probability, softmax_divisor};
use super::settings::{DecodeSettings, Hints};
use super::tables::is_named;
use super::verdict::{Misfit, Verdict};
use crate::error::{Result, refuse};
use crate::vision::{Element, Findings, Labels, Tensor, TensorInfo};

/// What fills the slots after a short plate.
const SLOT_PADDING: &str = "_";
/// What alphabets call the blank, where they list it.
const BLANK_NAMES: [&str; 5] = ["blank", "<blank>", "[blank]", "<blk>", "[ctcblank]"];
/// LPRNet's own parser drops plates that are shorter.
const LPRNET_SHORTEST: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Recogniser {
    /// What each index stands for. The blank's is empty.
    letters: Vec<String>,
    blank: Option<usize>,
    /// Only the values can tell whether the blank is at this end or the other.
    blank_is_guessed: bool,
    /// The outputs of each step's index and of its score, for a model that chooses by itself.
    chosen: Option<[usize; 2]>,
}

/// One label alone is the whole alphabet, and an empty one is a space.
fn alphabet(settings: &DecodeSettings, hints: &Hints) -> Result<Vec<String>> {
    let labels = settings.labels.as_ref().or(hints.alphabet.as_ref()).or(hints.labels.as_ref());
    match &labels.iter().flat_map(|labels| Labels::names(labels)).collect::<Vec<_>>()[..] {
        [] => refuse!("the text decoder needs an alphabet, and the model's file has none. Give it in `labels`"),
        [all] => Ok(all.chars().map(String::from).collect()),
        letters => Ok(letters.iter().map(|letter| if letter.is_empty() { " " } else { letter }.to_string()).collect()),
    }
}

impl Recogniser {
    /// For scores `[1, steps, letters]`. `None` if the blank cannot be there.
    pub fn of_scores(
        blank: Background,
        settings: &DecodeSettings,
        hints: &Hints,
        outputs: &[TensorInfo],
    ) -> Result<Option<Self>> {
        let [only] = outputs else { return Ok(None) };
        let (&[1, _, width] | &[_, 1, width] | &[1, width]) = &only.shape[..] else { return Ok(None) };
        let mut letters = alphabet(settings, hints)?;
        let is_blank = |letter: &String| BLANK_NAMES.contains(&&*letter.to_lowercase());
        let mut stated = settings.output.blank;
        if letters.first().is_some_and(is_blank) {
            letters.remove(0);
            stated = stated.or(Some(Background::First));
        } else if letters.pop_if(|letter| is_blank(letter)).is_some() {
            stated = stated.or(Some(Background::Last));
        }
        let count = letters.len().max(1);
        let is_in_slots = width == count || only.shape.len() == 2 && width.is_multiple_of(count);
        // PP-OCR adds a space to its alphabet, whose file may end with one as well.
        let possible: &[Background] = match width.saturating_sub(count) {
            _ if is_in_slots => &[Background::None],
            1 => &[Background::First, Background::Last],
            2 | 3 if stated == Some(Background::Last) => &[Background::Last],
            2 | 3 => &[Background::First],
            _ => &[],
        };
        if !possible.iter().any(|possible| stated.is_none_or(|stated| stated == *possible)) {
            refuse!(
                "the alphabet has {count} characters, which does not fit the output {only}: CTC has one more for its blank. Set `labels` to the model's own"
            );
        }
        if !possible.contains(&blank) || stated.is_some_and(|stated| stated != blank) {
            return Ok(None);
        }
        let blank = match blank {
            Background::None => None,
            Background::First => Some(0),
            Background::Last => Some(width - 1),
        };
        match blank {
            Some(blank) => {
                letters.resize(width - 1, " ".into());
                letters.insert(blank, String::new());
            }
            None => letters.iter_mut().filter(|letter| *letter == SLOT_PADDING).for_each(String::clear),
        }
        Ok(Some(Self { letters, blank, blank_is_guessed: possible.len() > 1 && stated.is_none(), chosen: None }))
    }

    /// For LPRNet, whose blank is last.
    pub fn of_choices(settings: &DecodeSettings, hints: &Hints, outputs: &[TensorInfo]) -> Result<Option<Self>> {
        let is_indices = |output: &TensorInfo| {
            matches!(output.element, Element::I32 | Element::I64) || is_named(output, &["argmax"])
        };
        let chosen = match outputs {
            [first, second] if first.shape != second.shape || first.elements() < 2 || first.shape.len() > 3 => {
                return Ok(None);
            }
            [first, second] if is_indices(first) && !is_indices(second) => [0, 1],
            [first, second] if is_indices(second) && !is_indices(first) => [1, 0],
            _ => return Ok(None),
        };
        let mut letters = alphabet(settings, hints)?;
        let blank = if settings.output.blank == Some(Background::First) { 0 } else { letters.len() };
        letters.insert(blank, String::new());
        Ok(Some(Self { letters, blank: Some(blank), blank_is_guessed: true, chosen: Some(chosen) }))
    }

    /// The best index of each step, and its probability.
    fn steps(&self, outputs: &[Tensor]) -> Vec<(usize, f32)> {
        let values = |output: usize| outputs.get(output).map_or(&[][..], |output| &output.values);
        if let Some([indices, scores]) = self.chosen {
            return values(indices)
                .iter()
                .zip(values(scores))
                .map(|(index, score)| (*index as usize, *score))
                .collect();
        }
        let steps = values(0).chunks_exact(self.letters.len().max(1));
        let are_probabilities = steps.clone().next().is_some_and(is_distribution);
        let best_of = |step: &[f32]| {
            let (index, value) = best(step.iter().copied());
            (index, if are_probabilities { value } else { softmax_divisor(step.iter().copied()).1.recip() })
        };
        steps.map(best_of).collect()
    }

    pub fn judge(&self, outputs: &[Tensor]) -> Verdict {
        let steps = self.steps(outputs);
        if steps.iter().any(|(_, score)| !score.is_finite()) {
            return Verdict::of_one(Some(Misfit::not_numbers()));
        }
        if let Some((index, score)) =
            steps.iter().find(|(index, score)| *index >= self.letters.len() || !is_probability(*score))
        {
            let observation = format!(
                "a step has character {index} with the score {score}, and the alphabet has {}",
                self.letters.len() - 1
            );
            return Verdict::of_one(Some(Misfit::impossible(observation, "Set `labels` to the model's own alphabet")));
        }
        let Some(blank) = self.blank.filter(|_| self.blank_is_guessed) else { return Verdict::of_one(None) };
        // Most steps of CTC are blank.
        let wins = |wanted: usize| steps.iter().filter(|(index, _)| *index == wanted).count();
        let at_other_end = wins(self.letters.len() - 1 - blank);
        let is_never_blank = self.chosen.is_some() && wins(blank) == 0;
        let misfit = (at_other_end > wins(blank) || is_never_blank).then(|| {
            Misfit::unusual(
                "the blank is not where it is expected",
                "Check `labels`, or set `blank` in the model's `output` table",
            )
        });
        Verdict { evidence: wins(blank) + at_other_end + usize::from(is_never_blank), ..Verdict::of_one(misfit) }
    }

    /// Text that scores below the threshold is published as none.
    pub fn read(&self, outputs: &[Tensor], threshold: f32) -> Findings {
        let mut steps = self.steps(outputs);
        if self.blank.is_some() {
            steps.dedup_by_key(|(index, _)| *index);
        }
        let letter =
            |(index, score): &(usize, f32)| Some((self.letters.get(*index).filter(|it| !it.is_empty())?, *score));
        let (letters, scores): (Vec<&String>, Vec<f32>) = steps.iter().filter_map(letter).unzip();
        let (score, shortest) = match self.chosen {
            Some(_) => (scores.iter().product(), LPRNET_SHORTEST),
            None => (scores.iter().sum::<f32>() / scores.len() as f32, 1),
        };
        if letters.len() >= shortest && score >= threshold && score.is_finite() {
            Findings::Text { text: letters.into_iter().map(String::as_str).collect(), score }
        } else {
            Findings::Text { text: String::new(), score: 0.0 }
        }
    }
}
