//! Frames that a host program pushes.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::boards::CameraBoard;
use super::shared::Shared;
use crate::camera::Source;
use crate::error::{Result, fail, refuse};
use crate::pipeline::loading::DeployedCamera;
use crate::schedule::CameraId;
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
            let accepts_frames = self.shared.accepts_frames.read();
            if !*accepts_frames {
                drop(accepts_frames);
                stop.wait();
                break;
            }
            let roster = self.shared.roster();
            let camera = roster.deployment.camera_named(name);
            let Some(camera) = camera.filter(|camera| camera.settings.source == Source::Pushed) else {
                refuse!("there is no camera {name:?} whose `source` is \"push://\"");
            };
            if !roster.deployment.workload.cameras.contains_key(&camera.id) {
                refuse!("no model uses the camera {name:?}. Name it in a model's `camera`");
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

/// Waits for the results and events of the frames that cameras with `realtime = false` have accepted, since those
/// promise a result for every frame. It does so for the cameras that are `about_to_stop`. The caller must keep
/// further frames out, through `accepts_frames`.
pub fn finish_pushed_frames(shared: &Shared, about_to_stop: impl Fn(&CameraId) -> bool) -> Result<()> {
    let roster = shared.roster();
    for camera in roster.deployment.cameras.iter().filter(|camera| about_to_stop(&camera.id)) {
        if camera.settings.source == Source::Pushed && camera.settings.on_demand {
            finish_camera(shared, camera, &roster.cameras[&camera.id])?;
            shared.events.flush(&shared.supervisor.stop);
        }
    }
    Ok(())
}

fn finish_camera(shared: &Shared, camera: &DeployedCamera, board: &CameraBoard) -> Result<()> {
    const CHECK_INTERVAL: Duration = Duration::from_millis(50);
    let submitter = &shared.submitter;
    let start = Instant::now();
    // A frame would wait for ever for a model that is switched off.
    while !shared.supervisor.stop.is_requested() && submitter.has_enabled_model(camera.id) {
        if board.pushed.wait_until_delivered(CHECK_INTERVAL)
            && submitter.wait_until(CHECK_INTERVAL, |dispatcher| dispatcher.is_finished_with(camera.id))
        {
            break;
        }
        if start.elapsed() > STOP_TIMEOUT && submitter.idle_time(camera.id) > STOP_TIMEOUT {
            fail!(
                "camera {}: its last frames have no results, since a model is failing or its `fps` is very low",
                camera.settings.name
            );
        }
    }
    Ok(())
}
