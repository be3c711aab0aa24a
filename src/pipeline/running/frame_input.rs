//! Frames that a host program pushes.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::boards::CameraBoard;
use super::shared::Shared;
use crate::camera::Source;
use crate::error::{Result, fail, refuse};
use crate::pipeline::loading::DeployedCamera;
use crate::util::stop::STOP_TIMEOUT;
use crate::vision::Frame;

/// The handle through which frames are pushed.
#[derive(Clone)]
pub struct FrameInput {
    shared: Arc<Shared>,
}

impl FrameInput {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    /// For a camera that is not real time, this waits until the frame before has been taken. If it returns
    /// without taking the frame, the pipeline has stopped.
    pub fn push(&self, name: &str, frame: Frame, time: SystemTime) -> Result<()> {
        let stop = &self.shared.supervisor.stop;
        while !stop.is_requested() {
            let roster = self.shared.roster();
            let camera = roster.deployment.camera_named(name);
            let Some(camera) = camera.filter(|camera| camera.settings.source == Source::Pushed) else {
                refuse!("there is no camera {name:?} whose `source` is \"push://\"");
            };
            if !roster.deployment.workload.cameras.contains_key(&camera.id) {
                refuse!("no model uses the camera {name:?}. Name it in a model's `camera`");
            }
            let accepts_frames = self.shared.accepts_frames.read();
            if !*accepts_frames {
                drop(accepts_frames);
                stop.wait();
                break;
            }
            let pushed = &roster.cameras[&camera.id].pushed;
            if !camera.settings.on_demand || pushed.wait_for_room() {
                pushed.push(frame, time);
                break;
            }
        }
        Ok(())
    }
}

/// Takes no more frames, and waits for the results and events of those that cameras with `realtime = false` have
/// accepted. This comes before the stop's deadline begins, since such a camera promises every frame's result.
pub fn finish_pushed_frames(shared: &Shared) -> Result<()> {
    *shared.accepts_frames.write() = false;
    let roster = shared.roster();
    let is_exact = |camera: &&DeployedCamera| camera.settings.source == Source::Pushed && camera.settings.on_demand;
    for camera in roster.deployment.cameras.iter().filter(is_exact) {
        finish_camera(shared, camera, &roster.cameras[&camera.id])?;
        shared.events.flush(&shared.supervisor.stop);
    }
    Ok(())
}

fn finish_camera(shared: &Shared, camera: &DeployedCamera, board: &CameraBoard) -> Result<()> {
    const STEP: Duration = Duration::from_millis(50);
    let submitter = &shared.submitter;
    let start = Instant::now();
    // A frame that waits for a paused or failing model could wait for ever.
    while !shared.supervisor.stop.is_requested() && submitter.has_running_model(camera.id) {
        if board.pushed.wait_until_delivered(STEP) && submitter.wait_until_drained(camera.id, STEP) {
            break;
        }
        if start.elapsed() > STOP_TIMEOUT && submitter.idle_time() > STOP_TIMEOUT {
            fail!(
                "camera {}: its last frames have no results, since their turns are too far off. Raise the models' `fps`",
                camera.settings.name
            );
        }
    }
    Ok(())
}
