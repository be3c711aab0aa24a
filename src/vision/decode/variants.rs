//! A model's variants: the ways in which its outputs could be read, going by its metadata, their names and their shapes.

use super::activation::Scorer;
use super::assessment::Assessment;
use super::candidates;
use super::families::{CUSTOM, FAMILIES, NULL};
use super::family::{Conventions, Family, Form};
use super::grid::{Grid, USUAL_ANCHORS_PER_HEAD};
use super::layout::Layout;
use super::naming::Naming;
use super::plausible;
use super::selection::Specimen;
use super::settings::{Anchors, DecodeSettings, Hints};
use super::support::Support;
use super::tables::{self, Fit, TableContext, Wanted};
use super::text::{self, Recogniser, StepSource};
use super::vectors::{self, Classifier};
use super::{DEFAULT_BOX_THRESHOLD, detectnet, first_values, grids};
use crate::error::{Error, Result, refuse};
use crate::vision::{Element, InputLayout, Labels, Preprocess, Tensor, TensorInfo};

/// `raw` results are JSON, at about 12 bytes a value.
const MAX_RAW_VALUES: usize = 65_536;
const CHECK_GRID_KEYS: &str =
    "Correct or remove `strides`, `bins` and the other keys of grids in the model's `output` table, or add `columns`";

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Boxes(Layout),
    Classes(Classifier),
    Embedding,
    Text(Recogniser),
    Raw,
    /// A simulated model finds nothing.
    Null,
}

#[derive(Clone, Debug)]
pub struct Variant {
    pub family: &'static Family,
    pub method: Method,
    pub support: Support,
    /// An error counts only if this variant is chosen.
    pub naming: Result<Naming>,
    pub usual_input: Preprocess,
}

/// The variants of some families that fit a model's shapes.
#[derive(Default)]
pub struct Fitting {
    pub usable: Vec<Variant>,
    /// The first reason for which a family that fits cannot be used.
    fault: Option<Error>,
}

/// All that is known about a model before it runs.
#[derive(Clone, Debug)]
pub struct ModelDescription {
    pub settings: DecodeSettings,
    pub hints: Hints,
    pub input: InputLayout,
    pub outputs: Vec<TensorInfo>,
}

impl Variant {
    pub fn layout(&self) -> Option<&Layout> {
        if let Method::Boxes(layout) = &self.method { Some(layout) } else { None }
    }

    pub fn scorer(&self) -> Option<&Scorer> {
        match &self.method {
            Method::Classes(Classifier { scorer, .. })
            | Method::Text(Recogniser { source: StepSource::Scores(scorer), .. }) => Some(scorer),
            _ => None,
        }
    }

    pub fn scorer_mut(&mut self) -> Option<&mut Scorer> {
        match &mut self.method {
            Method::Classes(Classifier { scorer, .. })
            | Method::Text(Recogniser { source: StepSource::Scores(scorer), .. }) => Some(scorer),
            _ => None,
        }
    }

    pub fn assess(&self, Specimen { outputs, picture }: Specimen) -> Assessment {
        match &self.method {
            Method::Boxes(layout) => {
                let labels = self.naming.as_ref().map(|naming| naming.labels.clone()).unwrap_or_default();
                plausible::assess(layout, &labels, outputs, picture)
            }
            Method::Classes(classifier) => classifier.assess(first_values(outputs)),
            Method::Embedding => vectors::assess_embedding(first_values(outputs)),
            Method::Text(recogniser) => recogniser.assess(outputs),
            Method::Raw | Method::Null => Assessment::of_one(None),
        }
    }

    pub fn finds_a_box(&self, outputs: &[Tensor]) -> bool {
        self.layout().is_some_and(|layout| !candidates::read(layout, outputs, DEFAULT_BOX_THRESHOLD).is_empty())
    }

    /// Whether the choice between the two makes no difference to the input, or to what these outputs give.
    pub fn agrees_with(&self, other: &Self, outputs: &[Tensor]) -> bool {
        let Some(this) = self.layout() else { return false };
        let Some(that) = other.layout() else { return false };
        let answer = |layout: &Layout| -> Vec<_> {
            let found = candidates::read(layout, outputs, f32::MIN_POSITIVE);
            found.iter().map(|found| (found.corners, found.angle, found.class, found.score)).collect()
        };
        self.usual_input == other.usual_input
            && this.conventions.nms == that.conventions.nms
            && answer(this) == answer(that)
    }
}

impl ModelDescription {
    /// A simulated model, which takes a picture of one pixel.
    pub fn without_outputs() -> Self {
        let input = InputLayout { width: 1, height: 1, channels: 3, channels_last: false, element: Element::F32 };
        Self { settings: DecodeSettings::default(), hints: Hints::default(), input, outputs: Vec::new() }
    }

    pub fn null_variant(&self) -> Variant {
        self.variant(&NULL, Method::Null, Support::Names)
    }

    pub fn labels(&self) -> Option<usize> {
        self.settings.labels.as_ref().or(self.hints.labels.as_ref()).map(Labels::count)
    }

    pub fn describe_outputs(&self) -> String {
        self.outputs.iter().map(TensorInfo::to_string).collect::<Vec<_>>().join(", ")
    }

    /// The user has named the decoder, or described the layout.
    pub fn is_stated(&self) -> bool {
        self.settings.kind.is_some() || !self.settings.output.columns.is_empty()
    }

    /// The variants that the settings allow. There is at least one.
    pub fn variants(&self) -> Result<Vec<Variant>> {
        let columns = &self.settings.output.columns;
        let named = |family: &&Family| self.settings.kind.is_some_and(|kind| kind.name() == family.name);
        let mut families: Vec<&'static Family> = FAMILIES.iter().filter(named).collect();
        if !columns.is_empty() {
            self.check_names_in_columns()?;
            families = self.rows_for_columns(&families)?;
        }
        let Some(first) = families.first() else {
            let Fitting { usable, fault } = self.automatic_variants();
            if usable.is_empty() {
                return Err(fault.unwrap_or_else(|| self.unknown()));
            }
            return Ok(usable);
        };
        let Fitting { usable, fault } = self.variants_of(families.iter().copied());
        if !usable.is_empty() {
            return Ok(usable);
        }
        let needs = if columns.is_empty() { first.needs } else { CUSTOM[0].needs };
        let likely = self.automatic_variants().usable.into_iter().max_by_key(|variant| variant.support);
        let remedy = match likely.filter(|variant| variant.support > Support::Possible) {
            Some(likely) if !columns.is_empty() && likely.family.grid.is_some() && !self.settings.output.has_grid() => {
                format!(
                    "These look like the raw heads of {0}: set decoder = \"{0}\" as well, or describe their grids with `strides` and `coding`",
                    likely.family.name
                )
            }
            _ if !columns.is_empty() => {
                "Give each of its columns a field, with skip for those that are not needed".into()
            }
            _ if self.settings.output.has_grid() => CHECK_GRID_KEYS.into(),
            Some(likely) => {
                format!("That could be {}: set `decoder` to the model's own kind, or to \"auto\"", likely.family.name)
            }
            None => "Set `decoder` to the model's own kind, or to \"auto\"".to_string(),
        };
        let message =
            format!("the {} decoder needs {needs}, but the model gives {}", first.name, self.describe_outputs());
        Err(fault.unwrap_or_else(|| Error::refusal(message).with_remedy(remedy)))
    }

    /// The rows of the named family that lend their input and their defaults to the user's `columns`.
    fn rows_for_columns(&self, named: &[&'static Family]) -> Result<Vec<&'static Family>> {
        let Some(first) = named.first() else { return Ok(CUSTOM.iter().collect()) };
        let tables = named.iter().copied().filter(|family| matches!(family.form, Form::Tables(_)));
        let (with_grid, without_grid): (Vec<_>, Vec<_>) = tables.partition(|family| family.grid.is_some());
        match without_grid.first() {
            Some(family) if with_grid.is_empty() || !self.settings.output.has_grid() => Ok(vec![family]),
            _ if with_grid.is_empty() => refuse!("the {} decoder has no `columns`. Remove one of the two", first.name),
            _ => Ok(with_grid),
        }
    }

    pub fn unknown(&self) -> Error {
        if self.settings.output.has_grid() && self.settings.output.columns.is_empty() {
            let outputs = self.describe_outputs();
            return Error::refusal(format!("no decoder is known for the outputs {outputs}"))
                .with_remedy(CHECK_GRID_KEYS);
        }
        let names: Vec<&str> = super::DecoderKind::choices().into_iter().map(|(name, _)| name).collect();
        Error::refusal(format!(
            "no decoder is known for the outputs {}. Set `decoder` to one of {}, or describe them with `columns` in the model's `output` table",
            self.describe_outputs(),
            names.join(", ")
        ))
    }

    fn check_names_in_columns(&self) -> Result<()> {
        let mut names = self.settings.output.columns.iter().filter_map(|columns| columns.output.as_ref());
        match names.find(|name| !self.outputs.iter().any(|output| output.name == **name)) {
            Some(name) => {
                refuse!("`columns` names the output {name:?}, but the model gives {}", self.describe_outputs())
            }
            None => Ok(()),
        }
    }

    /// The variants that `auto` would weigh.
    pub fn automatic_variants(&self) -> Fitting {
        let task = self.hints.task.as_deref().filter(|task| FAMILIES.iter().any(|family| family.task == *task));
        // Some detectors have their classes under the metadata key of an alphabet.
        let is_text = self.hints.alphabet.is_some() && self.outputs.len() == 1
            || task.is_none() && text::looks_like_a_recogniser(self.input, &self.outputs, &self.hints);
        let is_one_map = matches!(&self.outputs[..], [only] if only.shape.len() > 3);
        let is_considered = |family: &&Family| match family.form {
            Form::Embedding | Form::Raw => false,
            Form::Text { .. } | Form::Lprnet => is_text,
            // One map alone is too little to take for a YOLO head, and to ask for its anchors.
            _ if is_one_map && family.grid.is_some_and(|grid| grid.uses_anchors()) => false,
            _ => !is_text && task.is_none_or(|task| task == family.task),
        };
        let mut unstated = self.clone();
        unstated.settings.kind = None;
        unstated.settings.output.columns.clear();
        unstated.variants_of(FAMILIES.iter().filter(is_considered))
    }

    /// The variants that `auto` lacks only because `anchors` is not set. Their own anchors are made up.
    pub fn variants_with_any_anchors(&self) -> Vec<Variant> {
        if self.is_stated() || self.settings.anchors.is_some() {
            return Vec::new();
        }
        let mut variants = Vec::new();
        for family in FAMILIES {
            // The number of heads, and so of anchors, is known beforehand only where the family states its strides.
            let Some(grid) = family.grid.filter(|grid| grid.needs_anchors() && !grid.strides.is_empty()) else {
                continue;
            };
            let of_one_head = |stride: &usize| [[*stride as f32; 2]; USUAL_ANCHORS_PER_HEAD];
            let mut model = self.clone();
            model.settings.anchors = Some(Anchors::SmallestFirst(grid.strides.iter().flat_map(of_one_head).collect()));
            variants.extend(model.variants_of([family].into_iter()).usable);
        }
        variants
    }

    fn variants_of(&self, families: impl Iterator<Item = &'static Family>) -> Fitting {
        let mut fitting = Fitting::default();
        for family in families {
            match self.methods(family) {
                Ok(methods) => {
                    for (method, support) in methods {
                        let variant = self.variant(family, method, support);
                        // Settings can make two rows of a family the same.
                        let is_new =
                            |other: &Variant| other.family.name != family.name || other.method != variant.method;
                        if fitting.usable.iter().all(is_new) {
                            fitting.usable.push(variant);
                        }
                    }
                }
                Err(error) => fitting.fault = fitting.fault.or(Some(error)),
            }
        }
        fitting
    }

    fn methods(&self, family: &Family) -> Result<Vec<(Method, Support)>> {
        let Self { settings, hints, input, outputs } = self;
        let conventions = family.conventions.with(&settings.output);
        let boxes = |layout: Option<Layout>, support| layout.map(|layout| (Method::Boxes(layout), support));
        let text =
            |recogniser: Option<Recogniser>| recogniser.map(|recogniser| (Method::Text(recogniser), Support::Names));
        let found = match family.form {
            Form::Tables(_) => return self.tables(family, conventions),
            Form::DetectNet => boxes(detectnet::layout(conventions, *input, outputs), Support::Shapes),
            Form::Classes => vectors::only_vector(outputs).map(|output| {
                let is_named = hints.task.is_some() || self.labels() == Some(output.elements());
                (
                    Method::Classes(Classifier::new(output, settings, hints)),
                    if is_named { Support::Names } else { Support::Shapes },
                )
            }),
            Form::Embedding => vectors::only_vector(outputs).map(|_| (Method::Embedding, Support::Shapes)),
            Form::Lprnet => text(Recogniser::of_lprnet(settings, hints, *input, outputs)),
            Form::Text { .. } if Recogniser::of_lprnet(settings, hints, *input, outputs).is_some() => None,
            Form::Text { blank } => text(Recogniser::of_scores(blank, settings, hints, outputs)?),
            Form::ChosenText => text(Recogniser::of_choices(settings, hints, outputs)?),
            Form::Raw => {
                let values = outputs.iter().map(TensorInfo::elements).fold(0, usize::saturating_add);
                if values > MAX_RAW_VALUES {
                    refuse!(
                        "the raw decoder publishes at most {MAX_RAW_VALUES} values, and this model gives {values}. Choose another decoder"
                    );
                }
                Some((Method::Raw, Support::Shapes))
            }
        };
        Ok(found.into_iter().collect())
    }

    fn tables(&self, family: &Family, mut conventions: Conventions) -> Result<Vec<(Method, Support)>> {
        let output = &self.settings.output;
        let wanted: Vec<Wanted> = match family.form {
            Form::Tables(slots) if output.columns.is_empty() => slots.iter().map(Wanted::of_family).collect(),
            _ => output.columns.iter().map(Wanted::of_user).collect(),
        };
        let in_metadata = self.hints.keypoint_shape.filter(|[points, values]| *points > 0 && (2..=3).contains(values));
        conventions.keypoint_shape = output.keypoint_shape.or(in_metadata).unwrap_or(conventions.keypoint_shape);
        let context = TableContext {
            input: self.input,
            outputs: &self.outputs,
            conventions,
            labels: self.labels(),
            anchors: self.settings.anchors.as_ref(),
            transposed: output.transposed,
            is_activation_set: output.activation.is_some(),
            is_stated: self.is_stated(),
            is_described: !output.columns.is_empty(),
        };
        let grid =
            if context.is_described && output.has_grid() { family.grid.or(Some(Grid::PLAIN)) } else { family.grid };
        let fits = match grid {
            Some(grid) => grids::fits(&wanted, grid.with(output), context)?,
            None => tables::fits(&wanted, context),
        };
        if grid.is_none() && output.has_grid() && !fits.is_empty() {
            refuse!(
                "the `output` table describes grids, with a key such as `strides`, but not the columns of the outputs {}. \
                 Add `columns`, or remove those keys",
                self.describe_outputs()
            );
        }
        let supported = |fit: Fit| {
            let support = self.support(family, &fit)?;
            Some((Method::Boxes(fit.layout), support))
        };
        Ok(fits.into_iter().filter_map(supported).collect())
    }

    fn variant(&self, family: &'static Family, method: Method, support: Support) -> Variant {
        let Self { settings, hints, .. } = self;
        let naming = match &method {
            Method::Boxes(layout) => Naming::new(family, &layout.conventions, layout.classes, settings, hints),
            Method::Classes(classifier) => {
                Naming::new(family, &family.conventions, Some(classifier.classes), settings, hints)
            }
            Method::Embedding | Method::Text(_) | Method::Raw | Method::Null => Ok(Naming::default()),
        };
        let usual_input = self.usual_input(family, &method);
        Variant { family, method, support: self.support_among_namesakes(family, support), naming, usual_input }
    }
}
