//! What a model saw in one frame, in the form in which it is published.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::attribute::Attributes;
use super::transform::{Transform, enclosing};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Class {
    pub label: Arc<str>,
    pub class_id: usize,
    pub score: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Detection {
    #[serde(flatten)]
    pub class: Class,
    /// Left, top, right, bottom, in the camera's pixels.
    #[serde(rename = "box", serialize_with = "to_hundredths")]
    pub corners: [f32; 4],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub track_id: Option<u64>,
    /// Its track does not count yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tentative: bool,
    /// The label that the detector gave this box, if that is not its track's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_as: Option<Arc<str>>,
    /// What the cascades say of its track.
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    /// Its track's speed over the ground, in metres a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keypoints: Vec<Keypoint>,
    #[serde(flatten)]
    pub mask: Option<Box<Mask>>,
    #[serde(flatten)]
    pub oriented: Option<Box<OrientedBox>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keypoint {
    pub at: [f32; 2],
    pub score: Option<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mask {
    /// A polygon through the outermost pixels of each connected part.
    #[serde(serialize_with = "polygons_to_hundredths")]
    pub outlines: Vec<Vec<[f32; 2]>>,
    /// In pixels. Holes do not count.
    pub area: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct OrientedBox {
    /// In order round the box. Its width runs from the last to the first.
    #[serde(serialize_with = "points_to_hundredths")]
    pub corners: [[f32; 2]; 4],
    /// Radians from the x axis to the box's width, clockwise on the picture.
    pub angle: f32,
}

/// Rounds to two decimals, since no measured rate or time is more exact.
pub fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

impl Detection {
    pub fn new(class: Class, corners: [f32; 4]) -> Self {
        Self {
            class,
            corners,
            track_id: None,
            tentative: false,
            seen_as: None,
            attributes: Attributes::new(),
            speed: None,
            keypoints: Vec::new(),
            mask: None,
            oriented: None,
        }
    }

    /// Moves all its geometry into another picture's pixels, such as from a crop's to the camera's.
    pub fn transform(&mut self, transform: &Transform) {
        let [left, top, right, bottom] = self.corners;
        let upright = [[left, top], [right, top], [right, bottom], [left, bottom]];
        let corners =
            self.oriented.as_ref().map_or(upright, |oriented| oriented.corners).map(|point| transform.apply(point));
        self.corners = enclosing(&corners);
        if let Some(oriented) = &mut self.oriented {
            let [first, .., last] = corners;
            **oriented = OrientedBox { corners, angle: (first[1] - last[1]).atan2(first[0] - last[0]) };
        }
        for keypoint in &mut self.keypoints {
            keypoint.at = transform.apply(keypoint.at);
        }
        if let Some(mask) = &mut self.mask {
            for point in mask.outlines.iter_mut().flatten() {
                *point = transform.apply(*point);
            }
            mask.area = (mask.area as f64 * f64::from(transform.area_factor())).round() as u64;
        }
    }
}

impl Serialize for Keypoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.at.into_iter().chain(self.score).map(hundredths))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RawOutput {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Findings {
    Detections(Vec<Detection>),
    Classes(Vec<Class>),
    Outputs(Vec<RawOutput>),
    /// Of length 1, so that the dot product of two is their cosine.
    Embedding(Vec<f32>),
    #[serde(untagged)]
    Text {
        text: String,
        score: f32,
    },
}

/// A model with no labels has only numbers for its classes, and "2 1" would say nothing.
fn counted(count: usize, label: &str) -> String {
    if label.parse::<usize>().is_ok() { format!("{count} of class {label}") } else { format!("{count} {label}") }
}

fn hundredths(value: f32) -> f64 {
    rounded(value.into())
}

fn points_to_hundredths<S: Serializer>(points: &[[f32; 2]], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(points.iter().map(|point| point.map(hundredths)))
}

fn polygons_to_hundredths<S: Serializer>(polygons: &[Vec<[f32; 2]>], serializer: S) -> Result<S::Ok, S::Error> {
    let rounded = |polygon: &Vec<[f32; 2]>| polygon.iter().map(|point| point.map(hundredths)).collect::<Vec<_>>();
    serializer.collect_seq(polygons.iter().map(rounded))
}

pub fn to_hundredths<S: Serializer>(corners: &[f32; 4], serializer: S) -> Result<S::Ok, S::Error> {
    corners.map(hundredths).serialize(serializer)
}

impl Findings {
    /// How many there are of each label. A classifier has one of its best.
    pub fn counts(&self) -> BTreeMap<Arc<str>, usize> {
        let mut counts = BTreeMap::new();
        let mut count = |class: &Class| *counts.entry(class.label.clone()).or_default() += 1;
        match self {
            Self::Detections(detections) => detections.iter().for_each(|detection| count(&detection.class)),
            Self::Classes(classes) => classes.iter().take(1).for_each(count),
            Self::Outputs(_) | Self::Embedding(_) | Self::Text { .. } => {}
        }
        counts
    }

    pub fn detections(&self) -> &[Detection] {
        if let Self::Detections(detections) = self { detections } else { &[] }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Detections(detections) => detections.is_empty(),
            Self::Classes(classes) => classes.is_empty(),
            Self::Outputs(outputs) => outputs.is_empty(),
            Self::Embedding(values) => values.is_empty(),
            Self::Text { text, .. } => text.is_empty(),
        }
    }

    /// A few words for a person, such as "4 person, 1 car".
    pub fn summary(&self) -> String {
        match self {
            Self::Detections(detections) if detections.is_empty() => "nothing".into(),
            Self::Detections(_) => {
                let mut counts: Vec<_> = self.counts().into_iter().collect();
                counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
                counts.iter().take(4).map(|(label, count)| counted(*count, label)).collect::<Vec<_>>().join(", ")
            }
            Self::Classes(classes) => {
                classes.first().map_or("nothing".into(), |best| format!("{} ({:.2})", best.label, best.score))
            }
            Self::Outputs(outputs) => {
                format!("{} values", outputs.iter().map(|output| output.values.len()).sum::<usize>())
            }
            Self::Embedding(values) => format!("an embedding of {} values", values.len()),
            Self::Text { text, .. } if text.is_empty() => "nothing".into(),
            Self::Text { text, score } => format!("{text} ({score:.2})"),
        }
    }
}
