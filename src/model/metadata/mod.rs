//! What a model's file says about its network.

mod input;
mod literals;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use input::{Fitting, Normalisation, StatedInput};
pub use literals::{names_by_id, names_in, parse_yaml};
use literals::{parse_literal, whole_number};

use crate::error::Result;

/// The keys under which people put a list or a map of names into a file, besides the exporters' own.
const OTHER_KEYS_FOR_NAMES: [&str; 4] = ["id2label", "class_names", "classes", "labels"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// Ultralytics' exporter writes `detect`, `classify`, `segment`, `pose` or `obb`.
    pub task: Option<String>,
    /// The class of Ultralytics' last layer, such as `RTDETRDecoder`.
    pub head: Option<String>,
    /// By class id, with empty names for gaps.
    pub names: Option<Vec<String>>,
    /// Why the names that the file has cannot be read.
    pub names_fault: Option<String>,
    /// The characters of a text recogniser.
    pub alphabet: Option<Vec<String>>,
    /// The number of points, and of values for each.
    pub keypoint_shape: Option<[usize; 2]>,
    pub threshold: Option<f32>,
    pub iou: Option<f32>,
    pub input: StatedInput,
    /// The operator that computes the first output, apart from those that only reshape it.
    pub last_operator: Option<String>,
    /// The network uses SiLU or its hard form.
    pub has_silu: bool,
    /// Every key and text that the file has, for clients that read them by themselves.
    pub properties: Vec<(String, String)>,
    /// By output, the axes whose extents the file leaves open.
    pub open_axes: Vec<(String, Vec<usize>)>,
}

/// A file's keys and texts. Lists and maps are JSON, or Python literals.
struct Properties<'a> {
    pairs: &'a [(String, String)],
    /// RF-DETR puts all that it states under one key. This is null for other files.
    rf_detr: Value,
}

impl<'a> Properties<'a> {
    fn new(pairs: &'a [(String, String)]) -> Self {
        let properties = Self { pairs, rf_detr: Value::Null };
        Self { rf_detr: properties.literal("rfdetr_inference").unwrap_or_default(), ..properties }
    }

    /// ONNX's standard keys may be in any case.
    fn text(&self, key: &str) -> Option<&'a str> {
        self.pairs.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, text)| &**text)
    }

    fn literal(&self, key: &str) -> Option<Value> {
        parse_literal(self.text(key)?).ok()
    }

    fn number(&self, key: &str) -> Option<f32> {
        self.text(key)?.trim().parse().ok()
    }

    /// Exporters write 0 for a limit that they have no use for.
    fn fraction(&self, key: &str) -> Option<f32> {
        self.number(key).filter(|number| *number > 0.0 && *number <= 1.0)
    }

    fn whole_numbers(&self, key: &str) -> Option<Vec<usize>> {
        self.literal(key)?.as_array()?.iter().map(whole_number).collect()
    }

    fn names(&self) -> Option<Result<Vec<String>>> {
        if let Some(by_id) = self.rf_detr.get("class_id_to_name") {
            return Some(names_in(by_id));
        }
        if let Some(text) = self.text("names") {
            return Some(parse_literal(text).and_then(|names| names_in(&names)));
        }
        // OpenVINO's tools put spaces between the names, and underscores for the spaces within them.
        if let Some(text) = self.text("model_info labels") {
            return Some(Ok(text.split_whitespace().map(String::from).collect()));
        }
        OTHER_KEYS_FOR_NAMES.iter().find_map(|key| names_in(&self.literal(key)?).ok()).map(Ok)
    }
}

impl Metadata {
    pub fn from_properties(pairs: Vec<(String, String)>) -> Self {
        let properties = Properties::new(&pairs);
        let names = properties.names();
        Self {
            task: properties.text("task").map(String::from),
            head: properties.text("head").map(String::from),
            names_fault: names.as_ref().and_then(|names| names.as_ref().err()).map(ToString::to_string),
            names: names.and_then(Result::ok).filter(|names| !names.is_empty()),
            alphabet: properties.text("character").map(|lines| lines.lines().map(String::from).collect()),
            keypoint_shape: properties.whole_numbers("kpt_shape").and_then(|numbers| numbers.try_into().ok()),
            threshold: properties.fraction("model_info confidence_threshold"),
            iou: properties
                .fraction("model_info iou_threshold")
                .or(properties.fraction("CustomVision.Postprocess.Yolo.NmsThreshold")),
            input: StatedInput::of(&properties),
            last_operator: None,
            has_silu: false,
            open_axes: Vec::new(),
            properties: pairs,
        }
    }
}
