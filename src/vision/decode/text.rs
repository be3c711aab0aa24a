//! Text recognisers: CTC, and a fixed slot for each character.

use super::activation::Scorer;
use super::assessment::{Assessment, Misfit};
use super::description::{Activation, Background};
use super::first_values;
use super::scores::{best, is_probability, sigmoid, softmax_divisor};
use super::settings::{DecodeSettings, Hints};
use super::tables::is_named;
use crate::error::{Result, refuse};
use crate::vision::{Element, Findings, InputLayout, Labels, Tensor, TensorInfo};

/// What fills the slots after a short plate.
const SLOT_PADDING: &str = "_";
/// What alphabets call the blank, where they list it.
const BLANK_NAMES: [&str; 5] = ["blank", "<blank>", "[blank]", "<blk>", "[ctcblank]"];
/// The parser of TAO's LPRNet drops plates that are shorter.
const LPRNET_MIN_LETTERS: usize = 3;
/// The width and the height of the input of PyTorch's LPRNet.
const LPRNET_SIZE: [usize; 2] = [94, 24];
/// The last character of its alphabet stands for the blank.
const LPRNET_BLANK: &str = "-";
/// An input that is no higher than this, and at least three times as wide, is for one line of text.
const MAX_LINE_HEIGHT: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Recogniser {
    /// What each index stands for. The blank's is empty.
    letters: Vec<String>,
    blank: Option<usize>,
    /// Only the values can tell whether the blank is at this end or the other.
    blank_is_guessed: bool,
    /// The scores are `[1, characters, steps]`.
    transposed: bool,
    pub source: StepSource,
}

/// How a model gives the character of each step.
#[derive(Clone, Debug, PartialEq)]
pub enum StepSource {
    /// One output has a value for every character of every step.
    Scores(Scorer),
    /// The model chooses by itself, and these outputs have each step's best character and its probability.
    Chosen { indices: usize, scores: usize },
}

struct Step {
    index: usize,
    score: f32,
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

fn ends_in_softmax(hints: &Hints) -> bool {
    hints.last_operator.as_deref() == Some("Softmax")
}

/// Whether the model gives scores for each step of a text. No detector's only output ends in a softmax.
pub fn looks_like_a_recogniser(input: InputLayout, outputs: &[TensorInfo], hints: &Hints) -> bool {
    let [only] = outputs else { return false };
    let takes_a_line = input.height <= MAX_LINE_HEIGHT && input.width >= 3 * input.height;
    match only.shape[..] {
        [1, (2..), (2..)] | [(2..), 1, (2..)] => takes_a_line || ends_in_softmax(hints),
        [(2..), (2..)] => takes_a_line,
        _ => false,
    }
}

fn is_blank(letter: &str) -> bool {
    BLANK_NAMES.contains(&&*letter.to_lowercase())
}

impl Recogniser {
    /// For scores `[1, letters, steps]`, or the other way round with the input of PyTorch's LPRNet. `None` unless the
    /// alphabet fits them.
    pub fn of_lprnet(
        settings: &DecodeSettings,
        hints: &Hints,
        input: InputLayout,
        outputs: &[TensorInfo],
    ) -> Option<Self> {
        let [only] = outputs else { return None };
        let (&[1, first, second] | &[first, second]) = &only.shape[..] else { return None };
        let mut letters = alphabet(settings, hints).ok()?;
        let lists_its_blank = letters.last().is_some_and(|last| last == LPRNET_BLANK || is_blank(last));
        let fits =
            |width: usize| width > 1 && (width == letters.len() + 1 || width == letters.len() && lists_its_blank);
        let has_its_size = [input.width, input.height] == LPRNET_SIZE;
        // Another recogniser's number of steps can fit the alphabet by chance.
        let may_be_another = ends_in_softmax(hints) || (0..=3).any(|more| second == letters.len() + more);
        let transposed = settings.output.transposed.unwrap_or(fits(first) && (has_its_size || !may_be_another));
        let width = if transposed { first } else { second };
        if !fits(width) || !transposed && !has_its_size {
            return None;
        }
        let blank = match settings.output.blank {
            None | Some(Background::Last) => width - 1,
            Some(Background::First) if transposed => 0,
            Some(_) => return None,
        };
        letters.truncate(width - 1);
        letters.insert(blank, String::new());
        let source = StepSource::Scores(Scorer::new(width, only, settings, hints));
        Some(Self {
            letters,
            blank: Some(blank),
            blank_is_guessed: settings.output.blank.is_none(),
            transposed,
            source,
        })
    }

    /// For scores `[1, steps, letters]`. `None` if the blank cannot be there.
    pub fn of_scores(
        blank: Background,
        settings: &DecodeSettings,
        hints: &Hints,
        outputs: &[TensorInfo],
    ) -> Result<Option<Self>> {
        let [only] = outputs else { return Ok(None) };
        let (&[1, _, width] | &[_, 1, width] | &[_, width]) = &only.shape[..] else { return Ok(None) };
        let mut letters = alphabet(settings, hints)?;
        let mut stated = settings.output.blank;
        if letters.first().is_some_and(|letter| is_blank(letter)) {
            letters.remove(0);
            stated = stated.or(Some(Background::First));
        } else if letters.last().is_some_and(|letter| is_blank(letter)) {
            letters.pop();
            stated = stated.or(Some(Background::Last));
        }
        let count = letters.len().max(1);
        let is_in_slots = width == count || only.shape == [1, width] && width.is_multiple_of(count);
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
        let source = StepSource::Scores(Scorer::new(letters.len(), only, settings, hints));
        Ok(Some(Self {
            letters,
            blank,
            blank_is_guessed: possible.len() > 1 && stated.is_none(),
            transposed: false,
            source,
        }))
    }

    /// For TAO's LPRNet, whose blank is last.
    pub fn of_choices(settings: &DecodeSettings, hints: &Hints, outputs: &[TensorInfo]) -> Result<Option<Self>> {
        let is_indices = |output: &TensorInfo| {
            matches!(output.element, Element::I32 | Element::I64) || is_named(output, &["argmax"])
        };
        let source = match outputs {
            [first, second] if first.shape != second.shape || first.elements() < 2 || first.shape.len() > 3 => {
                return Ok(None);
            }
            [first, second] if is_indices(first) && !is_indices(second) => StepSource::Chosen { indices: 0, scores: 1 },
            [first, second] if is_indices(second) && !is_indices(first) => StepSource::Chosen { indices: 1, scores: 0 },
            _ => return Ok(None),
        };
        let mut letters = alphabet(settings, hints)?;
        let blank = if settings.output.blank == Some(Background::First) { 0 } else { letters.len() };
        letters.insert(blank, String::new());
        Ok(Some(Self { letters, blank: Some(blank), blank_is_guessed: true, transposed: false, source }))
    }

    fn chooses_by_itself(&self) -> bool {
        matches!(self.source, StepSource::Chosen { .. })
    }

    fn steps(&self, outputs: &[Tensor]) -> Result<Vec<Step>, Misfit> {
        let steps: Vec<Step> = match &self.source {
            StepSource::Chosen { indices, scores } => {
                let values = |output: usize| outputs.get(output).map_or(&[][..], |output| &output.values);
                if values(*indices).iter().any(|index| !index.is_finite()) {
                    return Err(Misfit::not_numbers());
                }
                let step = |(index, score): (&f32, &f32)| Step { index: *index as usize, score: *score };
                values(*indices).iter().zip(values(*scores)).map(step).collect()
            }
            StepSource::Scores(scorer) => {
                let values = first_values(outputs);
                scorer.check(values)?;
                let step = |values: &[f32]| {
                    let (index, value) = best(values.iter().copied());
                    let score = match scorer.activation() {
                        Activation::None => value,
                        Activation::Sigmoid => sigmoid(value),
                        Activation::Softmax => softmax_divisor(values.iter().copied()).1.recip(),
                    };
                    Step { index, score }
                };
                let width = self.letters.len().max(1);
                if self.transposed {
                    let steps = values.len() / width;
                    let of_step = |index| values.iter().skip(index).step_by(steps).copied().collect::<Vec<f32>>();
                    (0..steps).map(|index| step(&of_step(index))).collect()
                } else {
                    values.chunks_exact(width).map(step).collect()
                }
            }
        };
        if steps.iter().any(|step| !step.score.is_finite()) {
            return Err(Misfit::not_numbers());
        }
        let is_impossible = |step: &&Step| step.index >= self.letters.len() || !is_probability(step.score);
        if let Some(Step { index, score }) = steps.iter().find(is_impossible) {
            let count = self.letters.len() - 1;
            let observation =
                format!("a step has character {index} with the score {score}, and the alphabet has {count}");
            return Err(Misfit::impossible(observation, "Set `labels` to the model's own alphabet"));
        }
        Ok(steps)
    }

    pub fn assess(&self, outputs: &[Tensor]) -> Assessment {
        let steps = match self.steps(outputs) {
            Ok(steps) => steps,
            Err(misfit) => return Assessment::of_one(Some(misfit)),
        };
        let blank = match self.blank {
            Some(blank) if self.blank_is_guessed => blank,
            _ => return Assessment::of_one(None),
        };
        // Most steps of CTC are blank.
        let wins = |wanted: usize| steps.iter().filter(|step| step.index == wanted).count();
        let at_other_end = wins(self.letters.len() - 1 - blank);
        let is_never_blank = self.chooses_by_itself() && wins(blank) == 0;
        let misfit = (at_other_end > wins(blank) || is_never_blank).then(|| {
            Misfit::unusual(
                "the blank is not where it is expected",
                "Check `labels`, or set `blank` in the model's `output` table",
            )
        });
        Assessment { evidence: wins(blank) + at_other_end + usize::from(is_never_blank), ..Assessment::of_one(misfit) }
    }

    /// Text that scores below the threshold is published as none.
    pub fn read(&self, outputs: &[Tensor], threshold: f32) -> Result<Findings, Misfit> {
        let mut steps = self.steps(outputs)?;
        if self.blank.is_some() {
            steps.dedup_by_key(|step| step.index);
        }
        steps.retain(|step| !self.letters[step.index].is_empty());
        let scores = steps.iter().map(|step| step.score.clamp(0.0, 1.0));
        let score = if self.chooses_by_itself() { scores.product() } else { scores.sum::<f32>() / steps.len() as f32 };
        let min_letters = if self.chooses_by_itself() { LPRNET_MIN_LETTERS } else { 1 };
        Ok(if steps.len() >= min_letters && score >= threshold {
            Findings::Text { text: steps.iter().map(|step| self.letters[step.index].as_str()).collect(), score }
        } else {
            Findings::Text { text: String::new(), score: 0.0 }
        })
    }
}
