//! What the user and the model's file say about how its outputs are to be read.

use super::description::OutputSettings;
use super::family::DecoderKind;
use crate::vision::Labels;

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

/// What a model's file says about itself.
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
    pub normalises_its_input: bool,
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
}

impl Head {
    pub fn with_anchors(anchors: Vec<[f32; 2]>) -> Self {
        Self { anchors, centre_scale: None, new_coords: None, classes: None }
    }
}
