//! What the user and the model's file say about how its outputs are to be read.

use super::description::OutputSettings;
use super::family::DecoderKind;
use crate::vision::{CocoNumbering, Labels, PreprocessSettings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClassChoice {
    Id(usize),
    Label(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecodeSettings {
    /// `None` is `auto`.
    pub kind: Option<DecoderKind>,
    pub threshold: Option<f32>,
    pub iou: Option<f32>,
    pub labels: Option<Labels>,
    pub classes: Option<Vec<ClassChoice>>,
    pub anchors: Option<Anchors>,
    pub output: OutputSettings,
}

/// What is known about a model besides its `DecodeSettings`. Most of it is what its file states.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hints {
    pub labels: Option<Labels>,
    /// Why the labels that the file has cannot be read.
    pub labels_fault: Option<String>,
    /// Ultralytics' exporter says `detect`, `classify`, `segment`, `pose` or `obb`.
    pub task: Option<String>,
    /// The class of Ultralytics' last layer.
    pub head: Option<String>,
    pub alphabet: Option<Labels>,
    pub keypoint_shape: Option<[usize; 2]>,
    /// The ONNX operator that computes the first output.
    pub last_operator: Option<String>,
    /// The network uses SiLU or its hard form.
    pub has_silu: bool,
    pub threshold: Option<f32>,
    pub iou: Option<f32>,
    pub input: PreprocessSettings,
    /// The graph begins by reversing the order of the channels.
    pub reverses_channels: bool,
    /// The graph begins by subtracting a mean.
    pub centres_its_input: bool,
    /// The name of the family whose input has been found to suit it.
    pub found_input: Option<String>,
    pub coco_test: CocoTest,
    /// It runs on another model's boxes, and not on whole frames.
    pub is_on_boxes: bool,
}

/// Whether a model has found COCO's objects in a picture of some. A column of class ids shows it in no other way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CocoTest {
    /// The test is run when a model is loaded. Until then COCO's labels stand in, so that settings can be checked.
    #[default]
    NotRun,
    Passed(CocoNumbering),
    Failed,
}

/// Widths and heights, in the input's pixels.
#[derive(Clone, Debug, PartialEq)]
pub enum Anchors {
    /// To be shared out evenly among the heads.
    SmallestFirst(Vec<[f32; 2]>),
    ByHead(Vec<Head>),
}

/// One `[yolo]` layer. What is `None` is the family's.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub anchors: Vec<[f32; 2]>,
    /// Darknet's `scale_x_y`.
    pub centre_scale: Option<f32>,
    /// The values are already through a sigmoid, and sizes are squares rather than exponentials.
    pub new_coords: Option<bool>,
    pub classes: Option<usize>,
    /// Darknet's `letter_box`, which holds for the whole network.
    pub letter_box: bool,
}

impl Head {
    pub fn with_anchors(anchors: Vec<[f32; 2]>) -> Self {
        Self { anchors, centre_scale: None, new_coords: None, classes: None, letter_box: false }
    }
}
