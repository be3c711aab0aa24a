//! How an engine that is being loaded gets the device, to be warmed up and measured.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::deadline::{Alarm, end_the_process, raise_after};
use crate::backend::CacheLock;
use crate::error::Result;
use crate::model::Cache;
use crate::schedule::{CameraId, Seconds, TrialTurn};
use crate::vision::Frame;

/// For a run on a GPU: an engine's first, in which libraries load, and any later one.
const FIRST_RUN_TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(8);

/// One slice of one run of such an engine.
pub struct Trial<'a> {
    pub model: &'a str,
    pub turn: TrialTurn,
    pub is_on_gpu: bool,
    pub is_first_run: bool,
}

impl Trial<'_> {
    /// After this long it has hung. A CPU can be starved for any time, and come back.
    pub fn timeout(&self) -> Option<Duration> {
        self.is_on_gpu.then_some(if self.is_first_run { FIRST_RUN_TIMEOUT } else { TIMEOUT })
    }
}

pub trait TrialTurns: Sync {
    /// Does `work` in a turn of its own, and returns what that cost.
    fn take(&self, trial: &Trial, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<Seconds>;

    /// Whether models are running, which loading must disturb as little as it can.
    fn is_beside_others(&self) -> bool;

    /// Whether another process with that cache is running models. Beside its own, this process cannot tell.
    fn is_another_process_running(&self, cache: &Cache) -> bool {
        !self.is_beside_others() && CacheLock::Running.is_held(cache)
    }

    /// A copy of the newest frame of a camera that is running.
    fn frame_of(&self, _camera: CameraId) -> Option<Frame> {
        None
    }
}

/// For when nothing else runs, and so no watchdog does either. A hang raises the alarm.
pub struct First(pub Alarm);

impl TrialTurns for First {
    fn take(&self, trial: &Trial, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<Seconds> {
        let _deadline = trial.timeout().map(|timeout| raise_after(timeout, trial.model, &self.0)).transpose()?;
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64())
    }

    fn is_beside_others(&self) -> bool {
        false
    }
}

/// As `First`, for a command that has nothing to flush: a hang ends the process.
pub struct Alone;

impl TrialTurns for Alone {
    fn take(&self, trial: &Trial, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<Seconds> {
        First(Arc::new(end_the_process)).take(trial, work)
    }

    fn is_beside_others(&self) -> bool {
        false
    }
}
