//! What describes a family of models, and the defaults that the rows of `families` start from.

use super::description::{Activation, Background, OutputSettings, Units};
use super::families::FAMILIES;
use super::grid::Grid;
use super::usual_input::{LETTERBOXED, OtherInput, UsualInput};

pub const EFFICIENTDET: &str = "efficientdet";
pub const TENSORFLOW_NAME: &str = "tensorflow";

/// A value of `decoder`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecoderKind(&'static str);

impl DecoderKind {
    pub const RAW: Self = Self("raw");

    pub fn choices() -> Vec<(&'static str, Self)> {
        let mut choices: Vec<_> = FAMILIES.iter().map(|family| (family.name, Self(family.name))).collect();
        choices.dedup();
        choices
    }

    pub fn named(name: &str) -> Option<Self> {
        FAMILIES.iter().find(|family| family.name == name).map(|family| Self(family.name))
    }

    pub fn name(self) -> &'static str {
        self.0
    }
}

#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    /// Its outputs, in words.
    pub needs: &'static str,
    pub form: Form,
    /// Set if its boxes are relative to the cells of grids.
    pub grid: Option<Grid<'static>>,
    pub rows: RowCount,
    pub conventions: Conventions,
    pub input: UsualInput,
    /// These are tried as well as `input`, unless the file or the user states the range of its values.
    pub other_inputs: &'static [OtherInput],
    /// The lowest score that the family's own code keeps.
    pub threshold: f32,
    /// The overlap above which its own code suppresses a box.
    pub iou: f32,
    /// The classes, for a family that is made for one job. They are used only for a model that has as many.
    pub labels: &'static [&'static str],
    /// Its models keep the gaps in COCO's ids, though their classes may count from 0.
    pub keeps_coco_gaps: bool,
    /// As Ultralytics' metadata would have it.
    pub task: &'static str,
    /// Set if Ultralytics exports this form, so that its metadata speaks for it.
    pub ultralytics: Option<Architecture>,
    /// Its shapes are another family's too, and its exporter always gives its outputs the same names.
    pub only_by_name: bool,
    /// Its raw heads have no anchors, but with some numbers of classes they have the shapes of heads that have.
    pub resembles_anchored_heads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Yolo,
    RtDetr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Outputs with a row for each candidate.
    Tables(&'static [Slot]),
    DetectNet,
    Classes,
    Embedding,
    /// Scores for each step. With no blank, a step is a character's slot.
    Text {
        blank: Background,
    },
    /// PyTorch's LPRNet, which has the characters before the steps, and its blank last.
    Lprnet,
    /// Each step's best character and its score, as two outputs.
    ChosenText,
    Raw,
}

/// One output of a family.
#[derive(Debug, PartialEq)]
pub struct Slot {
    /// Parts of the names that the family's own exporters give it.
    pub names: &'static [&'static str],
    /// As users write `columns`.
    pub columns: &'static str,
}

/// How many candidates the family gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowCount {
    /// One for each cell of the usual strides.
    Cells,
    /// One for each cell of these strides.
    CellsAt(&'static [usize]),
    /// Three for each cell.
    AnchoredCells,
    /// One or three for each cell.
    Grid,
    /// Queries, or what NMS has left.
    Few,
    /// Few, behind a batch axis.
    Batched,
    /// Few, with no batch axis.
    Unbatched,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conventions {
    pub units: Units,
    pub activation: Activation,
    pub background: Background,
    pub nms: bool,
    pub class_offset: usize,
    /// A row counts for every class that scores enough, not only for its best.
    pub every_class: bool,
    /// Classes count from 1, and COCO's go up to 90.
    pub counts_from_one: bool,
    /// The number of points, and of values for each.
    pub keypoint_shape: [usize; 2],
    /// With a weight w, the score is objectness ^ w × class score ^ (1 − w), and not their plain product.
    pub objectness_weight: Option<f32>,
    /// A box is averaged with those that it suppresses.
    pub blends: bool,
}

impl Conventions {
    pub fn with(self, settings: &OutputSettings) -> Self {
        Self {
            units: settings.units.unwrap_or(self.units),
            activation: settings.activation.unwrap_or(self.activation),
            background: settings.background.unwrap_or(self.background),
            nms: settings.nms.unwrap_or(self.nms),
            class_offset: settings.class_offset.unwrap_or(self.class_offset),
            counts_from_one: self.counts_from_one && settings.class_offset.is_none(),
            keypoint_shape: settings.keypoint_shape.unwrap_or(self.keypoint_shape),
            objectness_weight: settings.objectness_weight.or(self.objectness_weight),
            blends: settings.blend.unwrap_or(self.blends),
            ..self
        }
    }
}

pub const PIXELS: Conventions = Conventions {
    units: Units::Pixels,
    activation: Activation::None,
    background: Background::None,
    nms: true,
    class_offset: 0,
    every_class: false,
    counts_from_one: false,
    // COCO's points of a body.
    keypoint_shape: [17, 3],
    objectness_weight: None,
    blends: false,
};
pub const LOGITS: Conventions = Conventions { activation: Activation::Sigmoid, ..PIXELS };

pub const fn unnamed(columns: &'static str) -> Slot {
    Slot { names: &[], columns }
}

pub const fn named(names: &'static [&'static str], columns: &'static str) -> Slot {
    Slot { names, columns }
}

pub const DETECTOR: Family = Family {
    name: "custom",
    needs: "the outputs that `columns` describes",
    form: Form::Tables(&[]),
    grid: None,
    rows: RowCount::Any,
    conventions: PIXELS,
    input: LETTERBOXED,
    other_inputs: &[],
    threshold: 0.25,
    iou: 0.45,
    labels: &[],
    keeps_coco_gaps: false,
    task: "detect",
    ultralytics: None,
    only_by_name: false,
    resembles_anchored_heads: false,
};
