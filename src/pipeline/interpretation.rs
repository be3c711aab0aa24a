//! How pictures go into a network, and how its outputs are read.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::alert_spec::AlertSpec;
use super::facts::ModelFacts;
use super::spec::{ModelSpec, Spec};
use crate::backend::Signature;
use crate::error::{Result, refuse};
use crate::model::ModelFile;
use crate::util::spelling::hint;
use crate::vision::{
    ClassChoice, Crop, Decoder, Findings, NOTHING_FOUND, PlaceName, Preprocess, Sampling, ScoreTable, Tensor,
    comparable,
};

/// One model's preprocessing and decoder. All its clones read results in the same way: the first of them to choose
/// a decoder chooses it for all.
#[derive(Clone)]
pub struct Interpretation {
    pub decoder: Decoder,
    pub preprocess: Preprocess,
    input_size: [usize; 2],
    shared: Arc<SharedByClones>,
}

#[derive(Default)]
struct SharedByClones {
    chosen: OnceLock<Decoder>,
    /// The first decoder that could take thinned tables, which may be before one is chosen.
    thinning: OnceLock<Decoder>,
    /// The remedies of the warnings that have been logged, so that each kind is logged once for the model.
    warned: Mutex<BTreeSet<&'static str>>,
}

impl Interpretation {
    pub fn new(model: &ModelSpec, facts: &ModelFacts) -> Result<Self> {
        let mut decoder = facts.decoder(model)?;
        let preprocess =
            if decoder.is_null() { decoder.usual_preprocess() } else { decoder.fix_preprocess(&model.preprocess) };
        if preprocess.align && decoder.finds_boxes() {
            refuse!(
                "`align` is for a model that describes a face, and the {} decoder finds boxes. Remove it",
                decoder.name()
            );
        }
        let own_size = [preprocess.layout.width, preprocess.layout.height];
        let input_size = if decoder.is_null() { model.engine.simulated_input_size() } else { own_size };
        let interpretation = Self { preprocess, decoder, input_size, shared: Arc::default() };
        interpretation.share_decoder();
        Ok(interpretation)
    }

    /// `None` for a model that is served for tensors only, and that no decoder fits.
    pub fn if_any(model: &ModelSpec, facts: &ModelFacts) -> Result<Option<Self>> {
        match Self::new(model, facts) {
            Err(_) if !model.needs_decoder() => Ok(None),
            made => made.map(Some),
        }
    }

    /// Returns false if another clone has chosen a decoder first.
    fn share_decoder(&self) -> bool {
        if self.decoder.takes_thinned_tables() {
            self.shared.thinning.get_or_init(|| self.decoder.clone());
        }
        !self.decoder.is_chosen() || self.shared.chosen.set(self.decoder.clone()).is_ok()
    }

    /// Returns the width and height of the picture that the network takes.
    pub fn input_size(&self) -> [usize; 2] {
        self.input_size
    }

    /// What an engine may thin, for a result that will be decoded with that threshold.
    pub fn score_tables(&self, threshold: f32) -> Vec<ScoreTable> {
        let decoder = self.shared.chosen.get().or(self.shared.thinning.get());
        decoder.map_or(Vec::new(), |decoder| decoder.score_tables(threshold))
    }

    /// The tables that will be thinned once results like this one have been decoded.
    pub fn score_tables_after(&self, outputs: &[Tensor]) -> Vec<ScoreTable> {
        let mut decoder = self.decoder.clone();
        decoder.study(outputs).map_or(Vec::new(), |()| decoder.score_tables(decoder.threshold))
    }

    /// Logs how the model is fed and read, since a mistake in either looks like a poor model.
    pub fn announce(&self, model: &str) {
        if !self.decoder.is_null() {
            tracing::info!("model {model}: {self}");
        }
    }

    /// Fails for a result with impossible values, which has no effect on any other result. The decoder's doubts are
    /// logged.
    pub fn decode(&mut self, model: &str, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let findings = match self.shared.chosen.get() {
            Some(chosen) => {
                if !self.decoder.is_chosen() {
                    self.decoder.adopt_choice_of(chosen);
                }
                self.decoder.decode(outputs, sampling)?
            }
            None => self.decode_while_open(model, outputs, sampling)?,
        };
        for doubt in self.decoder.take_doubts() {
            self.warn_once(model, doubt.remedy, &doubt);
        }
        let is_unaligned = sampling.is_warped == 0 && sampling.frame_size != sampling.tensor_size;
        if self.preprocess.align && is_unaligned {
            const REMEDY: &str = "Run it `on` a YuNet or an SCRFD, or set align = false";
            let cause = "it takes aligned faces, and got a picture with no five points to align it by";
            self.warn_once(model, REMEDY, &format_args!("{cause}. {REMEDY}"));
        }
        Ok(findings)
    }

    fn decode_while_open(&mut self, model: &str, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let had_several = self.decoder.open_names().len() > 1;
        let findings = self.decoder.decode(outputs, sampling)?;
        let is_first = self.share_decoder();
        if !is_first && let Some(chosen) = self.shared.chosen.get() {
            self.decoder.adopt_choice_of(chosen);
            return self.decoder.decode(outputs, sampling);
        }
        if had_several && self.decoder.open_names().len() == 1 {
            self.announce(model);
        }
        Ok(findings)
    }

    fn warn_once(&self, model: &str, remedy: &'static str, warning: &dyn fmt::Display) {
        let is_new = self.shared.warned.lock().insert(remedy);
        if is_new {
            tracing::warn!("model {model}: {warning}");
        }
    }

    /// Turns labels into class ids. `None` is every class. A simulated model has no labels, and accepts any.
    pub fn class_ids(&self, classes: Option<&Vec<ClassChoice>>) -> Result<Option<Vec<usize>>> {
        match classes {
            Some(classes) if !self.decoder.is_null() => self.decoder.class_ids(classes).map(Some),
            _ => Ok(None),
        }
    }

    /// Refuses zones, lines, alerts, tiles, cascades and a `blur` that this decoder could never serve.
    pub fn check_users(&self, model: &ModelSpec, spec: &Spec) -> Result<()> {
        // A simulated model stands for a model of any kind.
        if self.decoder.is_null() {
            return Ok(());
        }
        if !self.decoder.finds_boxes() && (model.tracking.is_some() || spec.cascades_on(&model.name).next().is_some()) {
            refuse!(
                "the {} decoder gives no boxes, which `track`, zones, lines, alerts and another model's `on` need. Use a detector",
                self.decoder.name()
            );
        }
        if !self.decoder.finds_boxes() && model.serve.as_ref().is_some_and(|serve| serve.needs_boxes) {
            refuse!("the {} decoder gives no boxes, which `frigate` needs. Use a detector", self.decoder.name());
        }
        if !self.decoder.finds_boxes() {
            self.check_tiling_without_boxes(model)?;
            if spec.scenes.values().any(|scene| scene.blur.contains(&model.name)) {
                refuse!("the {} decoder gives no boxes, which `blur` needs. Use a detector", self.decoder.name());
            }
        }
        for (watched, alert) in spec.alerts() {
            let about_alert = |error: crate::error::Error| error.about(format!("alert {}", alert.name));
            if watched.name == model.name {
                self.check_classes_of(alert, model, spec).map_err(about_alert)?;
            }
            if alert.attribute.as_ref().is_some_and(|filter| filter.cascade == model.name) {
                self.check_attribute_of(alert).map_err(about_alert)?;
            }
        }
        for place in model.places() {
            self.class_ids(place.classes.as_ref()).map_err(|error| error.about(&place.name))?;
        }
        for (other, cascade) in spec.cascades_on(&model.name) {
            if other.preprocess.align == Some(true) && self.decoder.keypoint_count() != Crop::FACE_POINTS {
                refuse!(
                    "its boxes lack the five points of a face, which `align` in model {} needs. Use a YuNet or an SCRFD",
                    other.name
                );
            }
            self.class_ids(cascade.classes.as_ref()).map_err(|error| error.about("another model's `on_classes`"))?;
        }
        Ok(())
    }

    /// Refuses an alert for which no class is at once wanted, read by its attribute's cascade, and counted at its place.
    fn check_classes_of(&self, alert: &AlertSpec, model: &ModelSpec, spec: &Spec) -> Result<()> {
        let cascade = alert.attribute.as_ref().and_then(|filter| spec.first_link_to(&filter.cascade));
        for site in &alert.sites {
            let place =
                model.places().iter().find(|place| Some(PlaceName::of(&place.name, &place.shape)) == site.place);
            let choices = [Some(&alert.classes), cascade.map(|on| &on.classes), place.map(|place| &place.classes)];
            let lists = choices.into_iter().flatten().flatten().map(|classes| self.decoder.class_ids(classes));
            let lists = lists.collect::<Result<Vec<_>>>()?;
            if lists.first().is_none_or(|first| first.iter().any(|id| lists.iter().all(|list| list.contains(id)))) {
                return Ok(());
            }
        }
        refuse!("it is for classes that its zone, its line or its attribute's `on_classes` leave out. Add them there")
    }

    /// Refuses a list with a value that this decoder never gives.
    fn check_attribute_of(&self, alert: &AlertSpec) -> Result<()> {
        if self.decoder.reads_text() {
            return Ok(());
        }
        if !self.decoder.finds_boxes() && !self.decoder.is_classifier() {
            let decoder = self.decoder.name();
            refuse!(
                "the {decoder} decoder gives neither text nor labels, so it has no `attribute`. Name another cascade"
            );
        }
        let (labels, _) = self.decoder.labels();
        let wanted = self.decoder.wanted_labels();
        let mut known: Vec<&str> = labels.names().collect();
        known.retain(|label| wanted.is_empty() || wanted.iter().any(|wanted| **wanted == **label));
        known.extend(self.decoder.finds_boxes().then_some(NOTHING_FOUND));
        let comparable_labels: BTreeSet<String> = known.iter().map(|label| comparable(label)).collect();
        // A class that has no label is given as its number.
        let is_number = |value: &str| value.parse().is_ok_and(|id| !labels.has(id));
        let mut values = alert.attribute.iter().flat_map(|filter| &filter.values);
        match values.find(|value| !comparable_labels.contains(*value) && !is_number(value)) {
            Some(value) => refuse!("its list has {value:?}, which this model never answers. {}", hint(value, known)),
            None => Ok(()),
        }
    }

    fn check_tiling_without_boxes(&self, model: &ModelSpec) -> Result<()> {
        for camera in &model.cameras {
            let tiling = model.tiling_on(camera);
            // With `max_fps`, `ignore` also says where a change does not count.
            let has_idle_ignore = !tiling.ignore.is_empty() && model.max_fps_on(camera).is_none();
            if tiling.tiles.is_some() || has_idle_ignore {
                refuse!(
                    "the {} decoder gives no boxes, which `{}` needs. Remove it, and use `region` to show the model \
                     a part of the frame",
                    self.decoder.name(),
                    if tiling.tiles.is_some() { "tiles" } else { "ignore" }
                );
            }
        }
        Ok(())
    }
}

impl fmt::Display for Interpretation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} decoder", self.decoder.name())?;
        if let [_, others @ ..] = &self.decoder.open_names()[..]
            && !others.is_empty()
        {
            write!(f, " (or {}, as its first boxes will show)", others.join(" or "))?;
        }
        write!(f, "; input {}", self.preprocess)
    }
}

/// Checks a model's decoder without loading it. `None` where the file does not state its shapes, or it needs none.
pub fn check_file(file: &ModelFile, model: &ModelSpec, spec: &Spec) -> Result<Option<Interpretation>> {
    let Some(signature) = Signature::declared(file)? else { return Ok(None) };
    let facts = ModelFacts::new(file.metadata(), signature);
    let Some(interpretation) = Interpretation::if_any(model, &facts)? else { return Ok(None) };
    interpretation.check_users(model, spec)?;
    Ok(Some(interpretation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::camera::test_pattern;
    use crate::model::Metadata;
    use crate::vision::{Element, TensorInfo};

    fn info(name: &str, shape: &[usize]) -> TensorInfo {
        TensorInfo { name: name.into(), shape: shape.to_vec(), element: Element::F32 }
    }

    /// One row of seven values, which is YOLOv7's if the class comes before the score, and otherwise YOLO-NAS's.
    fn decode(interpretation: &mut Interpretation, last_two: [f32; 2]) -> Result<String> {
        let row = [&[0.0, 10.0, 20.0, 40.0, 50.0][..], &last_two].concat();
        let sampling = interpretation.preprocess.sampling(&test_pattern([64, 64])?);
        let findings = interpretation.decode("m", &[Tensor::new(info("result", &[1, 7]), row)], &sampling)?;
        Ok(findings.detections().iter().map(|found| format!("{} {}", found.class.label, found.class.score)).collect())
    }

    #[test]
    fn the_first_decisive_result_chooses_the_decoder_for_every_clone() {
        let signature =
            Signature { inputs: vec![info("image", &[1, 3, 64, 64])], outputs: vec![info("result", &[0, 7])] };
        let facts = ModelFacts::new(Metadata::default(), signature);
        let original = Interpretation::new(&ModelSpec::default(), &facts).unwrap();
        let mut camera = original.clone();
        let mut client = original.clone();
        assert!(decode(&mut camera, [1.02, 2.0]).is_err(), "an impossible result chooses nothing");
        assert_eq!(decode(&mut client, [0.75, 2.0]).unwrap(), "car 0.75");
        for mut clone in [camera, original] {
            assert!(decode(&mut clone, [2.0, 0.75]).is_err());
            assert_eq!(decode(&mut clone, [0.75, 2.0]).unwrap(), "car 0.75");
            assert_eq!(clone.decoder.name(), "yolo-nas");
        }
    }
}
