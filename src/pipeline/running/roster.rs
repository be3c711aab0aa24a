//! What is running now, for those who only look: each part writes on a board of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::figures::ModelBoard;
use crate::camera::{CameraStatus, PushedFrames};
use crate::pipeline::loading::Deployment;
use crate::schedule::{CameraId, ModelId};

const WATCHED_FOR: Duration = Duration::from_secs(3);

/// It has a board for every camera and model of its deployment. A reload makes another.
pub struct Roster {
    pub deployment: Arc<Deployment>,
    pub cameras: BTreeMap<CameraId, Arc<CameraBoard>>,
    pub models: BTreeMap<ModelId, Arc<ModelBoard>>,
}

pub struct CurrentRoster(Mutex<Arc<Roster>>);

impl CurrentRoster {
    pub fn new(deployment: Deployment) -> Self {
        let roster = Roster { deployment: Arc::new(deployment), cameras: BTreeMap::new(), models: BTreeMap::new() };
        Self(Mutex::new(Arc::new(roster)))
    }

    pub fn get(&self) -> Arc<Roster> {
        self.0.lock().clone()
    }

    pub fn set(&self, roster: Roster) {
        *self.0.lock() = Arc::new(roster);
    }
}

#[derive(Default)]
pub struct CameraBoard {
    pub status: Mutex<CameraStatus>,
    pub pushed: PushedFrames,
    /// Until then, somebody wants its pictures.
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

/// What telemetry last said of the machine.
#[derive(Default)]
pub struct MachineState {
    pub is_throttled: bool,
    pub cause_of_slowness: Option<String>,
}
