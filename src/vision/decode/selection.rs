//! Chooses one of a model's variants by the values that it gives. Once one is chosen, values can only raise doubts.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use super::assessment::{Assessment, Misfit};
use super::grid::Coding;
use super::levels::NEEDS_ANCHORS;
use super::naming::usual_coco_numbering;
use super::settings::CocoTest;
use super::support::Support;
use super::variants::{Method, ModelDescription, Variant};
use crate::error::{Error, Result, refuse};
use crate::vision::Tensor;

/// A test picture that gives fewer rows than this leaves a tie between variants to real pictures.
const MIN_ROWS_TO_ASK: usize = 50;
/// Variants that have found the same boxes in this many results are as good as each other, and the first is chosen.
const MAX_TIES: u32 = 8;

/// One result, as evidence of how a model's outputs are laid out.
#[derive(Clone, Copy)]
pub struct Specimen<'a> {
    pub outputs: &'a [Tensor],
    /// The part of the input that the picture fills. `None` for a test picture.
    pub picture: Option<[f32; 4]>,
}

/// A warning that the model may be read wrongly.
#[derive(Clone, Debug)]
pub struct Doubt {
    observation: String,
    /// Doubts of one kind have the same remedy.
    pub remedy: &'static str,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.observation, self.remedy)
    }
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub model: Arc<ModelDescription>,
    /// Those that no value has ruled out. The first is in use, and once it is chosen it is the only one.
    variants: Vec<Variant>,
    pub is_chosen: bool,
    /// Some outputs have been weighed, and could be read, though perhaps with nothing in them.
    pub has_seen_values: bool,
    /// The number of results in which the best variants found the same boxes.
    ties: u32,
    /// The decoders for which the file's names or metadata speak.
    named_by_file: Vec<&'static str>,
    doubts: Vec<Doubt>,
    /// The remedies of all doubts so far, so that each kind is raised once.
    raised: Vec<&'static str>,
}

/// A variant, with what one result says about it.
struct Assessed {
    variant: Variant,
    assessment: Assessment,
}

impl Assessed {
    /// Higher is better. An unlikely value outweighs shapes, but not names.
    fn rank(&self) -> impl Ord + use<> {
        let is_named = self.variant.support == Support::Names;
        let is_ordinary = self.assessment.misfit.is_none();
        // A row of boxes that fits is better evidence than a vector, which anything fits.
        let has_boxes = self.variant.layout().is_some() && self.assessment.evidence > 0;
        let uses_given_anchors = self.variant.family.grid.is_some_and(|grid| grid.needs_anchors());
        let is_in_order = self.variant.layout().is_none_or(|layout| layout.is_in_order);
        let has_its_labels = self.variant.naming.is_ok();
        (is_named, is_ordinary, self.variant.support, has_boxes, has_its_labels, uses_given_anchors, is_in_order)
    }
}

fn names<'a>(variants: impl Iterator<Item = &'a Variant>) -> Vec<&'static str> {
    let mut names = Vec::new();
    for variant in variants {
        if !names.contains(&variant.family.name) {
            names.push(variant.family.name);
        }
    }
    names
}

impl Selection {
    pub fn new(model: ModelDescription) -> Result<Self> {
        let mut variants = model.variants()?;
        variants.sort_by_key(|variant| Reverse((variant.naming.is_ok(), variant.support)));
        let named_by_file = names(variants.iter().filter(|variant| variant.support == Support::Names));
        // Labels that fit only a far-fetched variant of a file that names its family are the wrong labels.
        let is_usable = |variant: &Variant| {
            variant.naming.is_ok() && (named_by_file.is_empty() || variant.support > Support::Possible)
        };
        if !variants.iter().any(is_usable) {
            variants.sort_by_key(|variant| Reverse(variant.support));
            variants[0].naming.clone()?;
        }
        Ok(Self { named_by_file, ..Self::among(variants, model) })
    }

    pub fn null() -> Self {
        let model = ModelDescription::without_outputs();
        Self { is_chosen: true, ..Self::among(vec![model.null_variant()], model) }
    }

    fn among(variants: Vec<Variant>, model: ModelDescription) -> Self {
        Self {
            model: Arc::new(model),
            variants,
            is_chosen: false,
            has_seen_values: false,
            ties: 0,
            named_by_file: Vec::new(),
            doubts: Vec::new(),
            raised: Vec::new(),
        }
    }

    pub fn current(&self) -> &Variant {
        &self.variants[0]
    }

    /// The decoders that could still be chosen, the likeliest first.
    pub fn open_names(&self) -> Vec<&'static str> {
        names(self.variants.iter().filter(|variant| variant.support >= self.current().support))
    }

    pub fn depends_on_values(&self) -> bool {
        let is_known = self.model.is_stated() || self.current().support == Support::Names;
        !self.is_chosen && (!is_known && self.variants.len() > 1 || self.open_names().len() > 1)
    }

    pub fn needs_probe(&self, probe_outputs: &[Vec<Tensor>]) -> bool {
        self.variants.iter().filter_map(Variant::scorer).any(|scorer| scorer.needs_probe(probe_outputs))
    }

    pub fn choose_activation(&mut self, results: &[impl AsRef<[Tensor]>]) {
        for scorer in self.variants.iter_mut().filter_map(Variant::scorer_mut) {
            scorer.choose(results);
        }
    }

    pub fn take_doubts(&mut self) -> Vec<Doubt> {
        std::mem::take(&mut self.doubts)
    }

    fn doubt(&mut self, observation: String, remedy: &'static str) {
        if !self.raised.contains(&remedy) {
            self.raised.push(remedy);
            self.doubts.push(Doubt { observation, remedy });
        }
    }

    /// What an open selection becomes through this result.
    pub fn after(&self, specimen: Specimen) -> Result<Self> {
        let mut next = self.clone();
        // This counts only for a model that has not been probed.
        next.choose_activation(&[specimen.outputs]);
        next.weigh(specimen)?;
        Ok(next)
    }

    fn weigh(&mut self, specimen: Specimen) -> Result<()> {
        let assess = |variant: &Variant| Assessed { variant: variant.clone(), assessment: variant.assess(specimen) };
        let (impossible, mut possible): (Vec<_>, Vec<_>) =
            self.variants.iter().map(assess).partition(|assessed| assessed.assessment.is_impossible());
        if possible.is_empty() {
            self.ask_for_anchors_if_they_would_fit(specimen)?;
            return Err(self.none_fits(&impossible, specimen));
        }
        self.has_seen_values = true;
        // With nothing to go by, a variant that is ruled out by nothing is no better for it.
        let says_nothing =
            |assessed: &Assessed| assessed.assessment.evidence == 0 && assessed.assessment.misfit.is_none();
        if impossible.is_empty() && possible.iter().all(says_nothing) {
            return Ok(());
        }

        possible.sort_by_cached_key(|assessed| Reverse(assessed.rank()));
        let best = &possible[0];
        if best.variant.support != Support::Names {
            self.ask_for_anchors_if_they_would_fit(specimen)?;
        }
        let evidence = best.assessment.evidence;
        let tied: Vec<&Variant> =
            possible.iter().filter(|other| other.rank() == best.rank()).map(|other| &other.variant).collect();
        let is_test_picture = specimen.picture.is_none();
        let can_wait = evidence == 0 || is_test_picture && evidence < MIN_ROWS_TO_ASK;
        if tied.len() > 1 && !can_wait {
            if !tied[1..].iter().all(|other| best.variant.agrees_with(other, specimen.outputs)) {
                return Err(self.question(&tied));
            }
            self.ties += u32::from(best.variant.finds_a_box(specimen.outputs));
        }
        best.variant.naming.clone()?;

        self.is_chosen = tied.len() == 1 && evidence > 0 || self.ties >= MAX_TIES;
        let misfit = best.assessment.misfit.clone();
        self.variants = possible.into_iter().map(|assessed| assessed.variant).collect();
        if self.is_chosen {
            self.variants.truncate(1);
            self.doubt_the_choice(specimen);
        }
        if let Some(misfit) = misfit {
            self.doubt_the_values(&misfit, specimen);
        }
        Ok(())
    }

    /// A raw head in one table has the shape of many families' outputs, so only its values show that it needs anchors.
    fn ask_for_anchors_if_they_would_fit(&self, specimen: Specimen) -> Result<()> {
        let fits = |variant: &Variant| variant.assess(specimen).is_good_fit();
        match self.model.variants_with_any_anchors().into_iter().find(fits) {
            Some(variant) => refuse!(
                "the outputs {} look like those of {}, and {NEEDS_ANCHORS}",
                self.model.describe_outputs(),
                variant.family.name
            ),
            None => Ok(()),
        }
    }

    /// Looks for values that are unlikely for the chosen variant. They raise a doubt, and change nothing else.
    pub fn review(&mut self, specimen: Specimen) {
        if let Some(misfit) = self.current().assess(specimen).misfit {
            self.doubt_the_values(&misfit, specimen);
        }
    }

    fn doubt_the_values(&mut self, misfit: &Misfit, specimen: Specimen) {
        // Finding the alternatives takes long, so it is not done for a doubt that would be left out.
        if !self.raised.contains(&misfit.remedy) {
            let name = self.current().family.name;
            let alternatives = self.alternatives(specimen);
            self.doubt(format!("as the {name} decoder reads it, {}{alternatives}", misfit.observation), misfit.remedy);
        }
    }

    /// Which other decoders these values would fit, as a sentence to append.
    fn alternatives(&self, specimen: Specimen) -> String {
        let fits = |variant: &&Variant| {
            variant.family.name != self.current().family.name
                && variant.support > Support::Possible
                && variant.assess(specimen).is_good_fit()
        };
        match &names(self.model.automatic_variants().usable.iter().filter(fits))[..] {
            [] => String::new(),
            fitting => format!(". The values fit decoder = \"{}\"", fitting.join("\" or \"")),
        }
    }

    /// Says what is impossible for the variant that comes nearest to fitting.
    fn none_fits(&self, impossible: &[Assessed], specimen: Specimen) -> Error {
        // Of two that are alike, `max_by_key` takes the later, so the list is reversed.
        let nearest =
            impossible.iter().rev().max_by_key(|assessed| (assessed.variant.support, assessed.assessment.rules_passed));
        let Some(Assessed { variant, assessment: Assessment { misfit: Some(misfit), .. } }) = nearest else {
            return self.model.unknown();
        };
        if variant.support == Support::Possible && !self.model.is_stated() {
            return self.model.unknown();
        }
        let columns = variant.layout().and_then(|layout| layout.description.as_ref());
        Error::refusal(format!(
            "the {} decoder cannot be right for the outputs {}{}: {}{}. {}",
            variant.family.name,
            self.model.describe_outputs(),
            columns.map_or(String::new(), |columns| format!(", which it reads as columns = {columns}")),
            misfit.observation,
            self.alternatives(specimen),
            misfit.remedy
        ))
    }

    fn question(&self, tied: &[&Variant]) -> Error {
        let outputs = self.model.describe_outputs();
        let descriptions: Vec<&str> =
            tied.iter().filter_map(|variant| variant.layout()?.description.as_deref()).collect();
        Error::refusal(match &names(tied.iter().copied())[..] {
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

    /// Asks the user to look at what no value can show.
    fn doubt_the_choice(&mut self, specimen: Specimen) {
        const CONFIRM: &str = "Look at a result with `tasuki infer --draw`, and set `decoder` to confirm it";
        let variant = self.current().clone();
        let model = self.model.clone();
        let name = variant.family.name;
        if model.is_stated() {
            self.doubt_the_setting(&variant, specimen);
        } else if !self.named_by_file.is_empty() && !self.named_by_file.contains(&name) {
            self.doubt(format!("the values fit the {name} decoder, and not the family that the file names"), CONFIRM);
        } else if variant.support == Support::Possible {
            self.doubt(format!("only the values suggest the {name} decoder"), CONFIRM);
        } else if variant.support == Support::Shapes && variant.layout().is_some_and(|layout| !layout.conventions.nms) {
            let observation = format!(
                "the file does not name its family. It is read by the {name} decoder, though values cannot show that x comes before y"
            );
            self.doubt(observation, CONFIRM);
        }

        let has_labels = model.settings.labels.is_some() || model.hints.labels.is_some();
        let may_be_embedding = matches!(&variant.method, Method::Classes(classifier) if classifier.may_be_embedding);
        if may_be_embedding && !has_labels && !model.is_stated() {
            self.doubt(
                format!("the output {} has no labels, and is read as classes", model.describe_outputs()),
                "If it describes a face, a person or a vehicle, set decoder = \"embedding\"; otherwise decoder = \"classify\"",
            );
        }
        let is_keras =
            variant.family.grid.is_some_and(|grid| grid.coding == Coding::Yolov3 && !grid.anchors.is_empty());
        if is_keras && model.settings.anchors.is_none() {
            self.doubt("the anchors of Keras YOLOv3 are assumed".into(), "Set `anchors` to the model's own");
        }
        let is_darknet = variant.family.grid.is_some_and(|grid| grid.coding == Coding::Yolov3 && grid.needs_anchors());
        if is_darknet && !model.is_stated() && !model.is_known_to_be_darknets() {
            self.doubt(
                "the heads are read as Darknet's, though a YOLOv5 or a YOLOv7 without SiLU has the same shapes".into(),
                "Set decoder = \"yolov3\" to confirm it, or \"yolov7\" for those two",
            );
        }
        if let Some(fault) = &model.hints.labels_fault
            && model.settings.labels.is_none()
        {
            self.doubt(format!("the names in the file's metadata cannot be read: {fault}"), "Set `labels`");
        }
        let numbering = model.settings.labels.as_ref().and_then(|labels| labels.coco_numbering());
        let has_other_gaps = numbering.is_some_and(|numbering| numbering.has_gaps)
            && variant.layout().is_some_and(|layout| {
                layout.classes.is_none() && !usual_coco_numbering(variant.family, &layout.conventions).has_gaps
            });
        if has_other_gaps && model.hints.labels.is_none() && !matches!(model.hints.coco_test, CocoTest::Passed(_)) {
            self.doubt(
                format!("`labels` has COCO's ids up to 90, and models for the {name} decoder number its 80 classes without gaps"),
                "Remove `labels`, unless this model is an exception",
            );
        }
    }

    /// The decoder that the user has named is always used. It can fit the values and still be the wrong one, so the
    /// user is told if another fits them too and looks more like the file.
    fn doubt_the_setting(&mut self, variant: &Variant, specimen: Specimen) {
        if variant.layout().is_none() || variant.family.only_by_name || !self.model.settings.output.columns.is_empty() {
            return;
        }
        let is_likelier = |other: &Variant| {
            other.support > variant.support
                && other.family.name != variant.family.name
                && other.method != variant.method
                && other.assess(specimen).misfit.is_none()
        };
        if let Some(other) = self.model.automatic_variants().usable.into_iter().find(is_likelier) {
            self.doubt(
                format!(
                    "`decoder` is {}, but the outputs look like those of {}",
                    variant.family.name, other.family.name
                ),
                "Look at a result with `tasuki infer --draw`, or set decoder = \"auto\"",
            );
        }
    }
}
