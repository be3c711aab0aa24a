//! Chooses among the readings of a model by the values that it gives, and goes on checking the one that it chose.

use super::family::{Form, HeadAxes};
use super::reading::{Method, Model, Reading, Support};
use super::verdict::{Misfit, Verdict};
use crate::error::{Error, Result};
use crate::vision::Tensor;

/// Fewer rows than this from a test picture leave the question to real pictures.
const ENOUGH_TO_ASK: usize = 50;

/// One result, as evidence.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub outputs: &'a [Tensor],
    /// The part of the input that the picture fills. `None` for a test picture.
    pub picture: Option<[f32; 4]>,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub model: Model,
    /// Those that no value has ruled out. The first is in use.
    readings: Vec<Reading>,
    /// The values have spoken for one reading, which is now the only one.
    pub is_settled: bool,
    /// Some outputs have been weighed, and could be read, though perhaps with nothing in them.
    pub has_seen_values: bool,
    /// The decoders for which the file's names or metadata speak.
    named: Vec<&'static str>,
    doubts: Vec<String>,
    /// Each kind of doubt is raised once. Its remedy stands for its kind.
    raised: Vec<&'static str>,
}

/// Higher is better. An oddity outweighs shapes, but not names.
fn rank(reading: &Reading, verdict: &Verdict) -> impl Ord + use<> {
    let is_named = reading.support == Support::Names;
    let is_ordinary = verdict.misfit.is_none();
    // A row of boxes that fits is better evidence than a vector, which anything fits.
    let has_boxes = reading.layout().is_some() && verdict.evidence > 0;
    (is_named, is_ordinary, reading.support, has_boxes, reading.naming.is_ok())
}

fn names<'a>(readings: impl Iterator<Item = &'a Reading>) -> Vec<&'static str> {
    let mut names = Vec::new();
    for reading in readings {
        if !names.contains(&reading.family.name) {
            names.push(reading.family.name);
        }
    }
    names
}

impl Choice {
    pub fn new(model: Model) -> Result<Self> {
        let mut readings = model.readings()?;
        readings.sort_by_key(|reading| {
            std::cmp::Reverse((
                reading.naming.is_ok(),
                reading.support,
                model.is_straight_from_tensorflow(reading.family),
            ))
        });
        let named = names(readings.iter().filter(|reading| reading.support == Support::Names));
        // Labels that fit only a far-fetched reading of a file that names its family are the wrong labels.
        let is_usable =
            |reading: &Reading| reading.naming.is_ok() && (named.is_empty() || reading.support > Support::Possible);
        if !readings.iter().any(is_usable) {
            readings.sort_by_key(|reading| std::cmp::Reverse(reading.support));
            readings[0].naming.clone()?;
        }
        Ok(Self {
            model,
            readings,
            is_settled: false,
            has_seen_values: false,
            named,
            doubts: Vec::new(),
            raised: Vec::new(),
        })
    }

    pub fn current(&self) -> &Reading {
        &self.readings[0]
    }

    /// The decoders that could still be chosen, the likeliest first.
    pub fn open_names(&self) -> Vec<&'static str> {
        names(self.readings.iter().filter(|reading| reading.support >= self.current().support))
    }

    /// Only values can say whether it fits, and with which decoder.
    pub fn depends_on_values(&self) -> bool {
        let is_known = self.model.is_stated() || self.current().support == Support::Names;
        !self.is_settled && (!is_known && self.readings.len() > 1 || self.open_names().len() > 1)
    }

    pub fn take_doubts(&mut self) -> Vec<String> {
        std::mem::take(&mut self.doubts)
    }

    fn doubt(&mut self, observation: String, remedy: &'static str) {
        if !self.raised.contains(&remedy) {
            self.raised.push(remedy);
            self.doubts.push(format!("{observation}. {remedy}"));
        }
    }

    pub fn weigh(&mut self, sample: Sample) -> Result<()> {
        let verdicts: Vec<Verdict> = self.readings.iter().map(|it| it.judge(sample.outputs, sample.picture)).collect();
        let mut possible: Vec<(Reading, Verdict)> =
            self.readings.iter().cloned().zip(verdicts.iter().cloned()).filter(|(_, it)| !it.is_impossible()).collect();
        if possible.is_empty() {
            // Of two that are alike, `max_by_key` takes the later.
            let ruled_out = self
                .readings
                .iter()
                .zip(&verdicts)
                .filter_map(|(it, verdict)| Some((it, verdict, verdict.misfit.as_ref()?)));
            let nearest = ruled_out.rev().max_by_key(|(reading, verdict, _)| (reading.support, verdict.rules_passed));
            return Err(nearest.map_or_else(
                || self.model.unknown(),
                |(reading, _, misfit)| self.impossible(reading, misfit, sample),
            ));
        }
        self.has_seen_values = true;
        // With nothing to go by, a reading that is ruled out by nothing is no better for it.
        if verdicts.iter().all(|verdict| verdict.evidence == 0 && verdict.misfit.is_none()) {
            return Ok(());
        }
        possible.sort_by_cached_key(|(reading, verdict)| std::cmp::Reverse(rank(reading, verdict)));
        let (best, verdict) = possible[0].clone();
        let is_rival =
            |(reading, its_verdict): &&(Reading, Verdict)| rank(reading, its_verdict) == rank(&best, &verdict);
        let rivals: Vec<&Reading> = possible.iter().filter(is_rival).map(|(reading, _)| reading).collect();
        let is_same =
            |rival: &&Reading| rival.usual_input == best.usual_input && best.agrees_with(rival, sample.outputs);
        let can_wait = sample.picture.is_none() && verdict.evidence < ENOUGH_TO_ASK || verdict.evidence == 0;
        if !can_wait && !rivals[1..].iter().all(is_same) {
            return Err(self.question(&rivals));
        }
        best.naming.clone()?;

        let is_decided = rivals.len() == 1 && verdict.evidence > 0;
        self.readings = possible.into_iter().map(|(reading, _)| reading).collect();
        if is_decided && !self.is_settled {
            self.readings.truncate(1);
            self.is_settled = true;
            self.doubt_the_choice(sample);
        }
        if let Some(misfit) = verdict.misfit {
            let observation = format!(
                "as the {} decoder reads it, {}{}",
                best.family.name,
                misfit.observation,
                self.alternatives(sample)
            );
            self.doubt(observation, misfit.remedy);
        }
        Ok(())
    }

    /// Which other decoders these values would fit, as a sentence to append.
    fn alternatives(&self, sample: Sample) -> String {
        let fits = |reading: &&Reading| {
            let verdict = reading.judge(sample.outputs, sample.picture);
            reading.family.name != self.current().family.name
                && reading.support > Support::Possible
                && verdict.misfit.is_none()
                && verdict.evidence > 0
        };
        match &names(self.model.automatic_readings().0.iter().filter(fits))[..] {
            [] => String::new(),
            fitting => format!(". The values fit decoder = \"{}\"", fitting.join("\" or \"")),
        }
    }

    fn impossible(&self, reading: &Reading, misfit: &Misfit, sample: Sample) -> Error {
        if reading.support == Support::Possible && !self.model.is_stated() && !self.is_settled {
            return self.model.unknown();
        }
        let columns = reading.layout().and_then(|layout| layout.description.as_ref());
        Error::refusal(format!(
            "the {} decoder cannot be right for the outputs {}{}: {}{}. {}",
            reading.family.name,
            self.model.describe_outputs(),
            columns.map_or(String::new(), |columns| format!(", which it reads as columns = {columns}")),
            misfit.observation,
            self.alternatives(sample),
            misfit.remedy
        ))
    }

    fn question(&self, rivals: &[&Reading]) -> Error {
        let outputs = self.model.describe_outputs();
        let descriptions: Vec<&str> = rivals.iter().filter_map(|it| it.layout()?.description.as_deref()).collect();
        Error::refusal(match &names(rivals.iter().copied())[..] {
            [_] if descriptions.len() > 1 => format!(
                "the outputs {outputs} could be columns = {}. Say which in the model's `output` table",
                descriptions.join(" or ")
            ),
            [name] => format!(
                "the {name} decoder can read the outputs {outputs} in two ways. Say which with `columns` or `blank` in the model's `output` table"
            ),
            names => format!("the outputs {outputs} could be {}. Say which with `decoder`", names.join(" or ")),
        })
    }

    /// What no value can show, the user is asked to look at.
    fn doubt_the_choice(&mut self, sample: Sample) {
        const CONFIRM: &str = "Look at a result with `tasuki infer --draw`, and set `decoder` to confirm it";
        let (reading, model) = (self.current().clone(), self.model.clone());
        let name = reading.family.name;
        if model.is_stated() {
            self.doubt_the_user(&reading, sample);
        } else if !self.named.is_empty() && !self.named.contains(&name) {
            self.doubt(format!("the values fit the {name} decoder, and not the family that the file names"), CONFIRM);
        } else if reading.support == Support::Possible {
            self.doubt(format!("only the values suggest the {name} decoder"), CONFIRM);
        } else if reading.support == Support::Shapes && !reading.layout().is_none_or(|layout| layout.conventions.nms) {
            let observation = format!(
                "the file does not name its family. It is read by the {name} decoder, though values cannot show that x comes before y"
            );
            self.doubt(observation, CONFIRM);
        }

        let has_labels = model.settings.labels.is_some() || model.hints.labels.is_some();
        if matches!(&reading.method, Method::Classes(it) if it.may_be_embedding()) && !has_labels && !model.is_stated()
        {
            self.doubt(
                format!("the output {} has no labels, and is read as classes", model.describe_outputs()),
                "If it describes a face, a person or a vehicle, set decoder = \"embedding\"; otherwise decoder = \"classify\"",
            );
        }
        if reading.family.form == Form::Heads(HeadAxes::ChannelsLast) && model.settings.anchors.is_none() {
            self.doubt("the anchors of Keras YOLOv3 are assumed".into(), "Set `anchors` to the model's own");
        }
        if let (Some(fault), None) = (&model.hints.labels_fault, &model.settings.labels) {
            self.doubt(format!("the names in the file's metadata cannot be read: {fault}"), "Set `labels`");
        }
        let counts_from_zero =
            reading.layout().is_some_and(|it| it.classes.is_none() && !it.conventions.counts_from_one);
        let is_sparse_coco =
            |labels: &crate::vision::Labels| (90..=91).contains(&labels.count()) && labels.starts_like_coco();
        if counts_from_zero
            && model.hints.labels.is_none()
            && model.settings.labels.as_ref().is_some_and(is_sparse_coco)
        {
            self.doubt(
                format!("`labels` has COCO's ids up to 90, and models for the {name} decoder number its 80 classes without gaps"),
                "Remove `labels`, unless this model is an exception",
            );
        }
    }

    /// A decoder can fit the values and still be the wrong one, if another fits them too and looks more like the file.
    fn doubt_the_user(&mut self, reading: &Reading, sample: Sample) {
        if reading.layout().is_none() || reading.family.only_by_name || !self.model.settings.output.columns.is_empty() {
            return;
        }
        let is_likelier = |other: &Reading| {
            other.support > reading.support
                && other.family.name != reading.family.name
                && other.method != reading.method
                && other.judge(sample.outputs, sample.picture).misfit.is_none()
        };
        if let Some(other) = self.model.automatic_readings().0.into_iter().find(is_likelier) {
            self.doubt(
                format!(
                    "`decoder` is {}, but the outputs look like those of {}",
                    reading.family.name, other.family.name
                ),
                "Look at a result with `tasuki infer --draw`, or set decoder = \"auto\"",
            );
        }
    }
}
