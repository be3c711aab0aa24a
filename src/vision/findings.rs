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

fn to_hundredths<S: Serializer>(corners: &[f32; 4], serializer: S) -> Result<S::Ok, S::Error> {
    corners.map(|corner| (f64::from(corner) * 100.0).round() / 100.0).serialize(serializer)
}

impl Findings {
    /// A few words for a person, such as "4 person, 1 car".
    pub fn summary(&self) -> String {
        match self {
            Self::Detections(detections) if detections.is_empty() => "nothing".into(),
            Self::Detections(detections) => {
                let mut counts = BTreeMap::<&str, usize>::new();
                for detection in detections {
                    *counts.entry(&detection.class.label).or_default() += 1;
                }
                let mut counts: Vec<_> = counts.into_iter().collect();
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
