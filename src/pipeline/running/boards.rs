//! A board is where a camera's thread or a model's interpreter writes what the status shows of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clients::{ClientBoard, QueueSlots};
use super::statistics::Recent;
use super::status::{AlertStatus, PlaceStatus};
use crate::camera::{CameraStatus, Captured, HealthCheck, PushedFrames, Stamp};
use crate::pipeline::blur_history::BlurHistory;
use crate::pipeline::interpreter::Visibility;
use crate::schedule::CameraId;
use crate::vision::Findings;

/// A camera counts as watched for this long after somebody has asked for its picture.
const WATCHED_FOR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct CameraBoard {
    pub status: Mutex<CameraStatus>,
    pub pushed: PushedFrames,
    /// The requests that are posting a frame to it.
    pub posts: Arc<QueueSlots>,
    /// This is `None` for a camera whose health is not watched.
    pub health: Mutex<Option<HealthCheck>>,
    watched_until: Mutex<Option<Instant>>,
}

impl CameraBoard {
    pub fn watch(&self) {
        *self.watched_until.lock() = Some(Instant::now() + WATCHED_FOR);
    }

    pub fn is_watched(&self) -> bool {
        self.watched_until.lock().is_some_and(|until| Instant::now() < until)
    }
}

#[derive(Default)]
pub struct ModelBoard {
    /// The number of results on all cameras since the start.
    pub results: AtomicU64,
    pub cameras: Mutex<BTreeMap<CameraId, CameraResults>>,
    /// There is one for each camera that blurs the model's boxes.
    pub blur_histories: Mutex<BTreeMap<CameraId, BlurHistory>>,
    /// By the alert's name.
    pub alerts: Mutex<BTreeMap<String, AlertStatus>>,
    pub clients: Arc<ClientBoard>,
}

/// What one model has given on one camera.
#[derive(Clone, Default)]
pub struct CameraResults {
    pub recent: Recent,
    pub dropped: u64,
    /// The new objects that promised turns have found in pictures that were judged quiet.
    pub gate_misses: u64,
    /// This is the size of the last result's frame.
    pub frame_size: Option<[i32; 2]>,
    /// This is `None` while the model does not see through the camera.
    pub latest: Option<LatestResult>,
    pub visibility: Visibility,
    /// This is `None` for a model that does not track.
    pub tracks: Option<usize>,
    /// This is set while the rate is too low for how fast things move.
    pub needed_fps: Option<f64>,
    pub places: Arc<Vec<(String, PlaceStatus)>>,
}

#[derive(Clone)]
pub struct LatestResult {
    pub stamp: Stamp,
    pub findings: Arc<Findings>,
    /// The frame is kept only while the camera is watched, and only if boxes were found in it or are blurred.
    pub pixels: Option<Arc<Captured>>,
}
