//! Results and events, as types. They have the names and the meanings of the published fields.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::tensor::{Tensor, Values};
use crate::outlets::EventKind;
use crate::pipeline::{self, EventMessage, ResultMessage};
use crate::util::json::to_json;
use crate::vision::{self, findings};

/// What [`Appliance::receive`](crate::Appliance::receive) gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Message {
    /// What a model made of a camera's frame.
    Result(Inference),
    /// Something has happened to a track, a camera, a rate or the appliance.
    Event(Event),
    /// So many messages were given up here, since they were not received in time.
    Dropped(u64),
}

/// What a model made of one picture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inference {
    /// The model's name.
    pub model: String,
    /// `None` for a picture that was given to [`Appliance::infer`](crate::Appliance::infer).
    pub camera: Option<String>,
    /// Counts the model's results from 0. Those for clients are counted apart.
    pub seq: u64,
    /// Counts the camera's frames from 0.
    pub frame: u64,
    /// When the frame was captured. For a pushed frame, exactly the time that came with it.
    pub time: SystemTime,
    /// For a file: from its first frame to this one.
    pub position: Option<Duration>,
    /// From the frame's arrival to this result.
    pub latency: Duration,
    /// The picture's width and height.
    pub size: [usize; 2],
    /// For a model that runs on another's boxes: the track that this is about.
    pub track_id: Option<u64>,
    /// What was found.
    pub findings: Findings,
}

/// What was found, by the kind of the model's decoder.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Findings {
    /// From a detector.
    Detections(Vec<Detection>),
    /// From a classifier, the best first.
    Classes(Vec<Class>),
    /// From a text recogniser.
    #[non_exhaustive]
    Text {
        /// What it read.
        text: String,
        /// From 0 to 1.
        score: f32,
    },
    /// A vector of length 1.
    Embedding(Vec<f32>),
    /// From the `raw` decoder, with all values as floats.
    Outputs(Vec<Tensor>),
}

impl Findings {
    /// Empty for a model that is no detector.
    pub fn detections(&self) -> &[Detection] {
        if let Self::Detections(detections) = self { detections } else { &[] }
    }
}

/// What something is taken for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Class {
    /// Its number as text, where the model has no labels.
    pub label: String,
    /// Its number in the model.
    pub class_id: usize,
    /// From 0 to 1.
    pub score: f32,
}

/// One object. All its geometry is in the picture's pixels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// What it is.
    pub class: Class,
    /// Left, top, right and bottom.
    pub bounds: [f32; 4],
    /// Where the model tracks.
    pub track_id: Option<u64>,
    /// Its track does not count yet.
    pub tentative: bool,
    /// What the cascades say of its track, by their names.
    pub attributes: BTreeMap<String, Attribute>,
    /// Its track's speed in metres a second, where the camera has `ground`.
    pub speed: Option<f64>,
    /// Of a pose or a face.
    pub keypoints: Vec<Keypoint>,
    /// Its mask, as polygons.
    pub outlines: Vec<Vec<[f32; 2]>>,
    /// Its mask's pixels.
    pub area: Option<u64>,
    /// Of an oriented box, in order round it.
    pub corners: Option<[[f32; 2]; 4]>,
    /// Of an oriented box: radians from the x axis to its width, clockwise on the picture.
    pub angle: Option<f32>,
}

/// The answer that a cascade's readings of one track agree on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attribute {
    /// A text or a label.
    pub value: String,
    /// The mean score of the readings that had this value.
    pub score: f32,
    /// The number of those readings.
    pub votes: u32,
}

/// One point of a pose or a face.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Keypoint {
    /// x and y.
    pub at: [f32; 2],
    /// Where the model gives one.
    pub score: Option<f32>,
}

/// Something that has happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Such as `line_cross`, `camera_lost` or `rate_short`.
    pub name: String,
    /// When it happened.
    pub time: SystemTime,
    /// The model that it is about.
    pub model: Option<String>,
    /// The camera that it is about.
    pub camera: Option<String>,
    /// For a track's event, the track as it was last seen.
    pub detection: Option<Detection>,
    /// The whole message as it is published, with the fields that only its kind has.
    pub json: String,
}

impl Inference {
    pub(super) fn of(result: ResultMessage) -> Self {
        let raw = |output: &findings::RawOutput| {
            Tensor::new(&output.name, &output.shape, Values::Floats(output.values.clone()))
        };
        Self {
            findings: match &*result.findings {
                vision::Findings::Detections(all) => Findings::Detections(all.iter().map(Detection::of).collect()),
                vision::Findings::Classes(all) => Findings::Classes(all.iter().map(Class::of).collect()),
                vision::Findings::Text { text, score } => Findings::Text { text: text.clone(), score: *score },
                vision::Findings::Embedding(values) => Findings::Embedding(values.clone()),
                vision::Findings::Outputs(all) => Findings::Outputs(all.iter().map(raw).collect()),
            },
            model: result.model,
            camera: result.camera,
            seq: result.seq,
            frame: result.frame,
            time: result.header.moment,
            position: result.position_s.map(Duration::from_secs_f64),
            latency: Duration::from_secs_f64(result.latency_ms / 1e3),
            size: [result.width, result.height].map(|side| side as usize),
            track_id: result.subject.map(|subject| subject.track_id),
        }
    }
}

impl Class {
    fn of(class: &findings::Class) -> Self {
        Self { label: class.label.to_string(), class_id: class.class_id, score: class.score }
    }
}

impl Attribute {
    fn of(attribute: &vision::Attribute) -> Self {
        Self { value: attribute.value.to_string(), score: attribute.score as f32, votes: attribute.votes }
    }
}

impl Detection {
    fn of(found: &vision::Detection) -> Self {
        Self {
            class: Class::of(&found.class),
            bounds: found.corners,
            track_id: found.track_id,
            tentative: found.tentative,
            attributes: found
                .attributes
                .iter()
                .map(|(name, answer)| (name.to_string(), Attribute::of(answer)))
                .collect(),
            speed: found.speed,
            keypoints: found.keypoints.iter().map(|point| Keypoint { at: point.at, score: point.score }).collect(),
            outlines: found.mask.as_ref().map_or(Vec::new(), |mask| mask.outlines.clone()),
            area: found.mask.as_ref().map(|mask| mask.area),
            corners: found.oriented.as_ref().map(|oriented| oriented.corners),
            angle: found.oriented.as_ref().map(|oriented| oriented.angle),
        }
    }
}

impl Event {
    pub(super) fn of(message: &EventMessage) -> Self {
        let kind = EventKind::of(&message.event);
        Self {
            name: kind.name.into(),
            time: message.header.moment,
            model: kind.model.map(String::from),
            camera: kind.camera.map(String::from),
            detection: match &message.event {
                pipeline::Event::Track(event) => Some(Detection::of(&event.occurrence.detection)),
                _ => None,
            },
            json: to_json(message),
        }
    }
}
