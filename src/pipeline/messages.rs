//! What the pipeline tells the world.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use super::runner::Inference;
use crate::camera::Stamp;
use crate::schedule::{Sample, Seconds};
use crate::vision::{Findings, Occurrence, to_hundredths};

const SCHEMA: u32 = 1;

/// Called on camera and model threads, so it must never wait.
pub type Sink = Arc<dyn Fn(Report) + Send + Sync>;

pub enum Report {
    Result { model: usize, sample: Sample, message: ResultMessage },
    Event(EventMessage),
    Turn(TurnSpan),
}

/// Times count from the appliance's start, as do a `Sample`'s.
#[derive(Clone, Copy, Debug)]
pub struct TurnSpan {
    pub task: usize,
    pub model: usize,
    pub slice: usize,
    pub frame: u64,
    pub start: Seconds,
    pub end: Seconds,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub device: Arc<str>,
    /// New at each start; `seq` counts within one.
    pub boot: Arc<str>,
}

/// The fields that every message starts with.
#[derive(Clone, Debug, Serialize)]
pub struct Header {
    schema: u32,
    #[serde(rename = "type")]
    kind: &'static str,
    pub device: Arc<str>,
    boot: Arc<str>,
    pub time: String,
}

impl Identity {
    pub fn new(device: &str) -> Self {
        Self { device: device.into(), boot: format!("{:032x}", fastrand::u128(..)).into() }
    }

    pub fn header(&self, kind: &'static str, time: SystemTime) -> Header {
        // A board with no battery can wake up before 1970, which cannot be written.
        let time = humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string();
        Header { schema: SCHEMA, kind, device: self.device.clone(), boot: self.boot.clone(), time }
    }
}

/// To two decimals, which is all that a measured rate or a time in ms has.
pub fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

#[derive(Clone, Debug, Serialize)]
pub struct ResultMessage {
    #[serde(flatten)]
    header: Header,
    pub model: String,
    camera: String,
    seq: u64,
    frame: u64,
    width: i32,
    height: i32,
    infer_ms: f64,
    pub latency_ms: f64,
    #[serde(flatten)]
    pub subject: Option<Subject>,
    #[serde(flatten)]
    pub findings: Arc<Findings>,
}

/// The box that a cascade's result is about.
#[derive(Clone, Debug, Serialize)]
pub struct Subject {
    /// The model that found it.
    pub on: Arc<str>,
    pub track_id: u64,
    #[serde(rename = "box", serialize_with = "to_hundredths")]
    pub corners: [f32; 4],
}

impl ResultMessage {
    pub fn new(identity: &Identity, [model, camera]: [&str; 2], seq: u64, stamp: Stamp, inference: Inference) -> Self {
        let [width, height] = stamp.size;
        Self {
            header: identity.header("result", stamp.time),
            model: model.into(),
            camera: camera.into(),
            seq,
            frame: stamp.number,
            width,
            height,
            infer_ms: rounded(inference.device_time * 1e3),
            latency_ms: rounded(stamp.at.elapsed().as_secs_f64() * 1e3),
            subject: None,
            findings: Arc::new(inference.findings),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct EventMessage {
    #[serde(flatten)]
    pub header: Header,
    pub seq: u64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    CameraLost {
        camera: String,
        reason: String,
    },
    CameraBack {
        camera: String,
    },
    RateLowered(Rate),
    /// Higher than it was, but not yet what was asked for.
    RateRaised(Rate),
    RateRestored(Rate),
    Throttled {
        reason: String,
    },
    ThrottleEnded,
    /// It is tried again, while the others go on.
    ModelFailed {
        model: String,
        reason: String,
    },
    ModelBack {
        model: String,
    },
    /// The process is about to end with status 1.
    Failure {
        reason: String,
    },
    #[serde(untagged)]
    Track(TrackEvent),
}

#[derive(Clone, Debug, Serialize)]
pub struct TrackEvent {
    #[serde(flatten)]
    pub occurrence: Occurrence,
    pub model: String,
    pub camera: String,
    pub frame: u64,
    /// A JPEG in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// Why a picture that was asked for is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_error: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub model: String,
    pub fps: f64,
    pub target_fps: f64,
    /// What the target rates of all models would need of the device.
    pub utilization: f64,
    /// The likely one, where telemetry shows any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}
