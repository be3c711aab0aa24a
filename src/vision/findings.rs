//! What a model saw in one frame, in the form in which it is published.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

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
}

pub fn to_hundredths<S: Serializer>(corners: &[f32; 4], serializer: S) -> Result<S::Ok, S::Error> {
    corners.map(|corner| (f64::from(corner) * 100.0).round() / 100.0).serialize(serializer)
}

impl Findings {
    /// How many there are of each label. A classifier has one of its best.
    pub fn counts(&self) -> BTreeMap<Arc<str>, usize> {
        let mut counts = BTreeMap::new();
        let mut count = |class: &Class| *counts.entry(class.label.clone()).or_default() += 1;
        match self {
            Self::Detections(detections) => detections.iter().for_each(|detection| count(&detection.class)),
            Self::Classes(classes) => classes.iter().take(1).for_each(count),
            Self::Outputs(_) => {}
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
        }
    }

    /// A few words for a person, such as "4 person, 1 car".
    pub fn summary(&self) -> String {
        match self {
            Self::Detections(detections) if detections.is_empty() => "nothing".into(),
            Self::Detections(_) => {
                let mut counts: Vec<_> = self.counts().into_iter().collect();
                counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
                counts.iter().take(4).map(|(label, count)| format!("{count} {label}")).collect::<Vec<_>>().join(", ")
            }
            Self::Classes(classes) => {
                classes.first().map_or("nothing".into(), |best| format!("{} ({:.2})", best.label, best.score))
            }
            Self::Outputs(outputs) => {
                format!("{} values", outputs.iter().map(|output| output.values.len()).sum::<usize>())
            }
        }
    }
}
