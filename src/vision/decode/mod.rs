//! From a network's outputs to boxes or classes.

mod candidates;
mod guess;
mod layout;
#[allow(unsafe_code)]
mod scan;
mod suppress;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::findings::{Class, Detection, Findings, RawOutput};
use super::{Color, Element, InputLayout, Labels, Preprocess, Resize, Sampling, Tensor, TensorInfo};
use crate::error::{Result, refuse};
use layout::Layout;

const BEST_CLASSES: usize = 5;
const MAX_DETECTIONS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecoderKind {
    Yolov3,
    Yolov5,
    Yolov8,
    Yolov10,
    Yolox,
    Ssd,
    Nms,
    Detr,
    Classify,
    Raw,
}

impl DecoderKind {
    pub const NAMES: [(&str, Self); 10] = [
        ("yolov3", Self::Yolov3),
        ("yolov5", Self::Yolov5),
        ("yolov8", Self::Yolov8),
        ("yolov10", Self::Yolov10),
        ("yolox", Self::Yolox),
        ("ssd", Self::Ssd),
        ("nms", Self::Nms),
        ("detr", Self::Detr),
        ("classify", Self::Classify),
        ("raw", Self::Raw),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub fn usual_threshold(self) -> f32 {
        if self == Self::Classify { 0.0 } else { 0.25 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClassChoice {
    Id(usize),
    Label(String),
}

#[derive(Clone, Debug, Default)]
pub struct DecodeSettings {
    /// `None` is `auto`.
    pub kind: Option<DecoderKind>,
    pub threshold: Option<f32>,
    pub iou: Option<f32>,
    pub labels: Option<Labels>,
    pub classes: Option<Vec<ClassChoice>>,
    /// Width and height in input pixels, smallest first.
    pub anchors: Vec<[f32; 2]>,
}

/// What a model's file says about itself.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub labels: Option<Labels>,
    /// Ultralytics' exporter says `detect`, `classify`, `segment`, `pose` or `obb`.
    pub task: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Decoder {
    pub kind: DecoderKind,
    layout: Layout,
    input: InputLayout,
    from_ultralytics: bool,
    labels: Labels,
    pub threshold: f32,
    iou: f32,
    /// Sorted. `None` lets every class through.
    wanted: Option<Vec<usize>>,
}

impl Decoder {
    pub fn new(settings: &DecodeSettings, hints: &Hints, input: InputLayout, outputs: &[TensorInfo]) -> Result<Self> {
        let given = settings.labels.as_ref().or(hints.labels.as_ref());
        let kind = match settings.kind {
            Some(kind) => kind,
            None => guess::guess(input, outputs, given.map(Labels::count), hints.task.as_deref())?,
        };
        let layout = Layout::new(kind, input, outputs, &settings.anchors, given.map(Labels::count))?;
        let labels = match (given, layout.classes()) {
            (Some(labels), Some(classes)) if kind == DecoderKind::Ssd && labels.count() + 1 == classes => {
                labels.clone().after_background()
            }
            (Some(labels), Some(classes)) if labels.count() != classes => refuse!(
                "there are {} labels, but the {} decoder finds {classes} classes in the output. Set `labels` to the model's own, or choose another decoder",
                labels.count(),
                kind.name()
            ),
            (Some(labels), _) => labels.clone(),
            (None, _) if kind == DecoderKind::Classify => Labels::default(),
            (None, classes) => Labels::coco(classes.unwrap_or(80)).unwrap_or_default(),
        };
        let wanted =
            settings.classes.as_deref().map(|choices| class_ids(choices, &labels, layout.classes())).transpose()?;
        Ok(Self {
            kind,
            layout,
            input,
            from_ultralytics: hints.task.is_some(),
            labels,
            threshold: settings.threshold.unwrap_or(kind.usual_threshold()),
            iou: settings.iou.unwrap_or(0.45),
            wanted,
        })
    }

    pub fn finds_boxes(&self) -> bool {
        !matches!(self.kind, DecoderKind::Classify | DecoderKind::Raw)
    }

    /// The network sorts its boxes by score, so the least difference can reorder them all.
    pub fn ranks_its_outputs(&self) -> bool {
        matches!(self.kind, DecoderKind::Yolov10 | DecoderKind::Nms)
    }

    /// Sorted.
    pub fn class_ids(&self, choices: &[ClassChoice]) -> Result<Vec<usize>> {
        let ids = class_ids(choices, &self.labels, self.layout.classes())?;
        match ids.iter().find(|id| !self.is_wanted(**id)) {
            Some(id) => refuse!("the model's own `classes` leave out {:?}. Add it there", self.labels.name(*id)),
            None => Ok(ids),
        }
    }

    /// The labels that `classes` lets through, if it is set.
    pub fn wanted_labels(&self) -> Vec<Arc<str>> {
        self.wanted.iter().flatten().map(|id| self.labels.name(*id)).collect()
    }

    /// What networks of this kind are usually trained on.
    pub fn usual_preprocess(&self) -> Preprocess {
        use DecoderKind::*;
        let plain = Preprocess::plain(self.input);
        let unit = Preprocess { std: [255.0; 3], ..plain.clone() };
        let usual = match self.kind {
            Yolox => Preprocess { color: Color::Bgr, resize: Resize::Letterbox, centred: false, ..plain },
            Yolov3 | Yolov5 | Yolov8 | Yolov10 | Nms => Preprocess { resize: Resize::Letterbox, ..unit },
            Ssd => Preprocess { mean: [127.0; 3], std: [128.0; 3], ..plain },
            Classify if self.from_ultralytics => Preprocess { resize: Resize::Crop, ..unit },
            Detr | Classify => Preprocess { mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375], ..plain },
            Raw => unit,
        };
        // A network that takes bytes normalises them itself.
        if self.input.element == Element::U8 { Preprocess { mean: [0.0; 3], std: [1.0; 3], ..usual } } else { usual }
    }

    pub fn decode(&self, outputs: &[Tensor], sampling: &Sampling) -> Findings {
        match self.kind {
            DecoderKind::Classify => Findings::Classes(self.best_classes(&outputs[0].values)),
            DecoderKind::Raw => {
                let raw = |tensor: &Tensor| RawOutput {
                    name: tensor.info.name.clone(),
                    shape: tensor.info.shape.clone(),
                    values: tensor.values.clone(),
                };
                Findings::Outputs(outputs.iter().map(raw).collect())
            }
            _ => Findings::Detections(self.detections(outputs, sampling)),
        }
    }

    fn is_wanted(&self, class: usize) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.binary_search(&class).is_ok())
    }

    fn class(&self, class_id: usize, score: f32) -> Class {
        Class { label: self.labels.name(class_id), class_id, score }
    }

    fn detections(&self, outputs: &[Tensor], sampling: &Sampling) -> Vec<Detection> {
        let input_size = [self.input.width as f32, self.input.height as f32];
        let mut found = candidates::read(&self.layout, outputs, input_size, self.threshold);
        found.retain(|candidate| candidate.is_finite() && self.is_wanted(candidate.class));
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        // These three give each object once by themselves.
        if !matches!(self.kind, DecoderKind::Yolov10 | DecoderKind::Nms | DecoderKind::Detr) {
            found = suppress::by_class(found, self.iou, MAX_DETECTIONS);
        }
        let in_frame = found.iter().map(|found| Detection {
            class: self.class(found.class, found.score),
            corners: sampling.to_frame(found.corners),
            track_id: None,
        });
        in_frame
            .filter(|Detection { corners: [left, top, right, bottom], .. }| left < right && top < bottom)
            .take(MAX_DETECTIONS)
            .collect()
    }

    fn best_classes(&self, values: &[f32]) -> Vec<Class> {
        let are_probabilities =
            values.iter().all(|value| (0.0..=1.0).contains(value)) && (values.iter().sum::<f32>() - 1.0).abs() < 0.02;
        let scores = if are_probabilities { values.to_vec() } else { candidates::softmax(values).collect() };
        let mut ranked: Vec<_> = scores
            .into_iter()
            .enumerate()
            .filter(|(class, score)| *score >= self.threshold && self.is_wanted(*class))
            .collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().take(BEST_CLASSES).map(|(class, score)| self.class(class, score)).collect()
    }
}

fn class_ids(choices: &[ClassChoice], labels: &Labels, classes: Option<usize>) -> Result<Vec<usize>> {
    let mut ids = Vec::new();
    for choice in choices {
        match (choice, classes) {
            (ClassChoice::Id(id), Some(classes)) if *id >= classes => {
                refuse!("`classes` has the id {id}, but the model's ids go from 0 to {}", classes - 1)
            }
            (ClassChoice::Id(id), _) => ids.push(*id),
            (ClassChoice::Label(label), _) => {
                let before = ids.len();
                ids.extend(
                    labels
                        .names()
                        .enumerate()
                        .filter(|(_, name)| name.to_lowercase() == label.to_lowercase())
                        .map(|(id, _)| id),
                );
                if ids.len() == before {
                    match crate::spelling::nearest(label, labels.names()) {
                        Some(nearest) => refuse!(
                            "`classes` has {label:?}, which is not one of the model's labels. The nearest is {nearest:?}"
                        ),
                        None => {
                            refuse!("`classes` has {label:?}, but the model has no labels. Set `labels`, or give ids")
                        }
                    }
                }
            }
        }
    }
    ids.sort_unstable();
    Ok(ids)
}
