//! What the pipeline tells the world.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::camera::{Captured, Stamp};
use crate::schedule::{Cause, Sample, Seconds, Turn};
use crate::util::wall_clock::{self, Dated, UnsetClock};
use crate::vision::{Detection, Drawing, Findings, Impairment, Occurrence, PrivacyMask, Shape, rounded, to_hundredths};

const SCHEMA: u32 = 1;

/// Where the pipeline's reports go. A live camera waits for none of it, but a recording does.
pub trait Sink: Send + Sync {
    /// This is called on the threads that make results and events, so it must never wait.
    fn send(&self, report: Report);

    /// Returns whether the reports of a few more frames can be sent without any being dropped. An outlet that
    /// cannot get room by waiting, such as one whose disk is full, counts as having room.
    fn wait_for_room(&self, _timeout: Duration) -> bool {
        true
    }

    /// Returns whether all that has been sent is stored or written, so that a stop has nothing left to wait for.
    fn wait_until_flushed(&self, _timeout: Duration) -> bool {
        true
    }
}

/// A function takes each report at once, so it always has room.
impl<F: Fn(Report) + Send + Sync> Sink for F {
    fn send(&self, report: Report) {
        self(report);
    }
}

#[derive(Clone)]
pub enum Report {
    Result { sample: Sample, message: ResultMessage },
    Event(EventMessage),
    Turn(TurnSpan),
}

/// Times count from the appliance's start, as do a `Sample`'s.
#[derive(Clone, Debug)]
pub struct TurnSpan {
    pub model: Arc<str>,
    /// `None` for a client's request.
    pub camera: Option<Arc<str>>,
    pub turn: Turn,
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
    /// This is `time` before it was rounded to the millisecond.
    #[serde(skip)]
    pub moment: SystemTime,
    /// This is the clock that gave `time`, if it cannot be right.
    #[serde(rename = "clock_unset", skip_serializing_if = "Option::is_none", serialize_with = "as_true")]
    pub unset_clock: Option<UnsetClock>,
}

fn as_true<S: Serializer>(_: &Option<UnsetClock>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(true)
}

/// A board with no battery can wake up before 1970, and RFC 3339 ends with the year 9999.
fn time_as_text(time: SystemTime) -> String {
    let latest = SystemTime::UNIX_EPOCH + wall_clock::LATEST;
    humantime::format_rfc3339_millis(time.clamp(SystemTime::UNIX_EPOCH, latest)).to_string()
}

/// Gives a stored message its true `time`, and takes `clock_unset` out. Returns `None` if it has no such mark.
pub fn redate(json: &[u8], correction_ms: i64) -> Option<String> {
    let mut fields: Map<String, Value> = serde_json::from_slice(json).ok()?;
    fields.shift_remove("clock_unset")?;
    let time = humantime::parse_rfc3339(fields.get("time")?.as_str()?).ok()?;
    fields.insert("time".into(), time_as_text(wall_clock::shifted(time, correction_ms)).into());
    Some(Value::Object(fields).to_string())
}

impl Identity {
    pub fn new(device: &str) -> Self {
        Self { device: device.into(), boot: format!("{:032x}", fastrand::u128(..)).into() }
    }

    pub fn header(&self, kind: &'static str, reading: SystemTime) -> Header {
        let Dated { time: moment, unset_clock } = wall_clock::date(reading);
        let time = time_as_text(moment);
        Header { schema: SCHEMA, kind, device: self.device.clone(), boot: self.boot.clone(), time, moment, unset_clock }
    }
}

/// Returns a position in a file, rounded to the millisecond.
fn position_s(position: Duration) -> f64 {
    (position.as_secs_f64() * 1e3).round() / 1e3
}

/// What a model made of one input.
pub struct Inference {
    pub findings: Findings,
    /// The sum of its turns.
    pub device_time: Seconds,
}

/// Whose result it is.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub model: &'a str,
    /// `None` for a client's picture.
    pub camera: Option<&'a str>,
    pub seq: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ResultMessage {
    #[serde(flatten)]
    pub header: Header,
    pub model: String,
    pub camera: Option<String>,
    pub seq: u64,
    pub frame: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position_s: Option<f64>,
    pub width: i32,
    pub height: i32,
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
    pub fn new(identity: &Identity, origin: Origin, stamp: Stamp, inference: Inference, now: Instant) -> Self {
        let Origin { model, camera, seq } = origin;
        let [width, height] = stamp.size;
        Self {
            header: identity.header("result", stamp.time),
            model: model.into(),
            camera: camera.map(String::from),
            seq,
            frame: stamp.number,
            position_s: stamp.position.map(|position| position_s(position.from_start)),
            width,
            height,
            infer_ms: rounded(inference.device_time * 1e3),
            latency_ms: rounded(now.duration_since(stamp.at).as_secs_f64() * 1e3),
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
    /// The camera sends frames, but they do not show its scene.
    CameraImpaired {
        camera: String,
        cause: Impairment,
    },
    CameraClear {
        camera: String,
    },
    /// A file that does not loop has given its last result.
    CameraEnded {
        camera: String,
    },
    RateLowered(Rate),
    /// Higher than it was, but not yet what was asked for.
    RateRaised(Rate),
    RateRestored(Rate),
    /// More than 2% under its target for 5 s, or with no target and no results.
    RateShort {
        #[serde(flatten)]
        rate: AchievedRate,
        cause: Cause,
        advice: String,
    },
    RateMet(AchievedRate),
    Reloaded {
        changed: Vec<String>,
        needs_restart: Vec<String>,
    },
    /// Everything stays as it was.
    ReloadFailed {
        reason: String,
    },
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
    Track(Box<TrackEvent>),
}

impl Event {
    /// The names of all but those in `Happening::NAMES`.
    pub const OTHER_NAMES: [&str; 19] = [
        "alert",
        "alert_ended",
        "camera_lost",
        "camera_back",
        "camera_impaired",
        "camera_clear",
        "camera_ended",
        "rate_lowered",
        "rate_raised",
        "rate_restored",
        "rate_short",
        "rate_met",
        "reloaded",
        "reload_failed",
        "throttled",
        "throttle_ended",
        "model_failed",
        "model_back",
        "failure",
    ];

    /// Returns the model that the event is about.
    pub fn model(&self) -> Option<&str> {
        match self {
            Self::RateLowered(rate) | Self::RateRaised(rate) | Self::RateRestored(rate) => Some(&rate.model),
            Self::RateShort { rate, .. } | Self::RateMet(rate) => Some(&rate.model),
            Self::ModelFailed { model, .. } | Self::ModelBack { model } => Some(model),
            Self::Track(event) => Some(&event.model),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct TrackEvent {
    #[serde(flatten)]
    pub occurrence: Occurrence,
    pub model: String,
    pub camera: String,
    pub frame: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    position_s: Option<f64>,
    /// The size of the frame that the box is in.
    width: i32,
    height: i32,
    /// A JPEG in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// Why a picture that was asked for is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_error: Option<&'static str>,
}

/// When something happened to a track.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventTime {
    pub time: SystemTime,
    pub frame: u64,
    /// For a file, this is the time from its first frame.
    pub position: Option<Duration>,
}

impl EventTime {
    pub fn of(stamp: Stamp) -> Self {
        Self { time: stamp.time, frame: stamp.number, position: stamp.position.map(|position| position.from_start) }
    }
}

impl TrackEvent {
    pub fn new(occurrence: Occurrence, model: &str, camera: &str, frame_size: [i32; 2], when: EventTime) -> Self {
        let [width, height] = frame_size;
        Self {
            width,
            height,
            occurrence,
            model: model.into(),
            camera: camera.into(),
            frame: when.frame,
            position_s: when.position.map(position_s),
            snapshot: None,
            snapshot_error: None,
        }
    }
}

/// An event that has no number yet. Its snapshot takes long to encode, so that has not been done either.
pub struct PendingEvent {
    pub time: SystemTime,
    pub event: Event,
    pub snapshot: Option<SnapshotRequest>,
}

pub struct SnapshotRequest {
    pub frame: Option<Arc<Captured>>,
    /// Their boxes are drawn, and so is the zone or line that the event is about.
    pub objects: Vec<Detection>,
    pub place: Option<Shape>,
    /// An alert's picture is a close-up, and is the last to be given up.
    pub is_for_alert: bool,
    pub max_bytes: usize,
}

impl SnapshotRequest {
    /// Returns the JPEG, or why there is none.
    fn encode(self, mask_for: impl FnOnce(Stamp) -> Option<PrivacyMask>) -> Result<Vec<u8>, &'static str> {
        let captured = self.frame.ok_or("the frame was no longer held")?;
        let mask = mask_for(captured.stamp).ok_or("the camera has been removed")?;
        let enclosing = |a: [f32; 4], b: [f32; 4]| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])];
        let bounds = self.objects.iter().map(|object| object.corners).reduce(enclosing);
        let drawing = Drawing {
            findings: &[&Findings::Detections(self.objects)],
            places: self.place.as_slice(),
            close_up_of: if self.is_for_alert { bounds } else { None },
            ..Drawing::of(&captured.frame, &mask)
        };
        drawing.jpeg_within(self.max_bytes).ok_or("no picture fits in `snapshot_limit`")
    }
}

impl PendingEvent {
    /// If the event was to have a snapshot, it says instead why it has none.
    pub fn give_up_snapshot(&mut self, reason: &'static str) {
        let request = self.snapshot.take();
        if request.is_some()
            && let Event::Track(event) = &mut self.event
        {
            event.snapshot_error = Some(reason);
        }
    }

    /// Returns the frame that is held for its snapshot.
    pub fn frame(&self) -> Option<&Arc<Captured>> {
        self.snapshot.as_ref()?.frame.as_ref()
    }

    /// `mask_for` gets the camera's name and the snapshot's frame. Without a mask, no picture is made.
    pub fn into_message(
        mut self,
        identity: &Identity,
        seq: u64,
        mask_for: impl FnOnce(&str, Stamp) -> Option<PrivacyMask>,
    ) -> EventMessage {
        if let (Event::Track(event), Some(request)) = (&mut self.event, self.snapshot) {
            match request.encode(|frame| mask_for(&event.camera, frame)) {
                Ok(jpeg) => event.snapshot = Some(STANDARD.encode(jpeg)),
                Err(cause) => event.snapshot_error = Some(cause),
            }
        }
        EventMessage { header: identity.header("event", self.time), seq, event: self.event }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct AchievedRate {
    pub model: String,
    /// `None` for the rate at which it serves clients.
    pub camera: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub served: bool,
    pub fps: f64,
    pub target_fps: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub model: String,
    /// This is given only for a model that has several cameras.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub camera: Option<String>,
    /// It is the budget for the model's clients.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub served: bool,
    pub fps: f64,
    pub target_fps: f64,
    /// What the target rates of all models would need of the device.
    pub utilization: f64,
    /// The likely cause, where telemetry shows one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}
