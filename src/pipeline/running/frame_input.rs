//! Frames that a host program pushes, or a client posts.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::boards::CameraBoard;
use super::clients::{Denial, Host, QueueSlot, Reason};
use super::shared::{Roster, Shared};
use crate::camera::Source;
use crate::error::{Result, fail, refuse};
use crate::pipeline::dispatch::Unserved;
use crate::pipeline::loading::DeployedCamera;
use crate::pipeline::spec::Serving;
use crate::schedule::CameraId;
use crate::util::stop::STOP_TIMEOUT;
use crate::util::wall_clock;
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

    /// For a camera that is not real time, this waits until the frame before has been taken. Returns false if the
    /// pipeline has stopped without taking the frame.
    pub fn push(&self, name: &str, frame: Frame, time: SystemTime) -> Result<bool> {
        if !time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| since <= wall_clock::LATEST) {
            refuse!("a frame's time must lie between the years 1970 and 9999");
        }
        let stop = &self.shared.supervisor.stop;
        while !stop.is_requested() {
            let accepts_frames = self.shared.accepts_frames.read();
            if !*accepts_frames {
                drop(accepts_frames);
                stop.wait();
                break;
            }
            let roster = self.shared.roster();
            let camera = pushed_camera(&roster, name)?;
            let pushed = &roster.cameras[&camera.id].pushed;
            if !camera.settings.on_demand || pushed.wait_for_room() {
                pushed.push(frame, time);
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn has_camera(&self, name: &str) -> bool {
        self.shared.deployment().camera_named(name).is_some()
    }

    /// Returns the slot of a request that posts a frame to that camera. The queue has the limits that a model's has
    /// by default.
    pub fn begin_post(&self, name: &str, host: Host) -> Result<QueueSlot> {
        let roster = self.shared.roster();
        let posts = &roster.cameras[&pushed_camera(&roster, name)?.id].posts;
        Ok(QueueSlot::new(posts, host, Serving::default(), self.shared.workers.clone()))
    }

    /// As `push`, for a client. With `realtime = false` it waits for the frame's results too, since a signal stops
    /// the command at once, and a client must know which of its frames have been counted.
    pub async fn post(&self, slot: &QueueSlot, name: String, frame: Frame, time: SystemTime) -> Result<(), Denial> {
        let input = self.clone();
        slot.run_on(&self.shared.pushers, move || input.push_and_finish(&name, frame, time)).await
    }

    fn push_and_finish(&self, name: &str, frame: Frame, time: SystemTime) -> Result<(), Denial> {
        // `push` would wait for as long as the models take no frames, long after the client has given up.
        if let Err(cause) = self.wait_for_results(name) {
            return Err(Reason::Unavailable.because(cause.about("the frame was not taken")));
        }
        if !self.push(name, frame, time)? {
            return Err(Unserved::Stopping.into());
        }
        let about = "the frame was taken, but may get no result";
        self.wait_for_results(name).map_err(|cause| Reason::Failed.because(cause.about(about)))
    }

    /// Returns once all the frames of a camera with `realtime = false` have their results, and at once for any other.
    fn wait_for_results(&self, name: &str) -> Result<()> {
        let roster = self.shared.roster();
        let Some(camera) = roster.deployment.camera_named(name) else { return Ok(()) };
        if camera.settings.on_demand && !finish_camera(&self.shared, camera, &roster.cameras[&camera.id])? {
            fail!("the appliance is stopping, or the camera's models have been paused by a command");
        }
        Ok(())
    }
}

fn pushed_camera<'a>(roster: &'a Roster, name: &str) -> Result<&'a DeployedCamera> {
    let camera = roster.deployment.camera_named(name);
    let Some(camera) = camera.filter(|camera| camera.settings.source == Source::Pushed) else {
        refuse!("there is no camera {name:?} whose `source` is \"push://\"");
    };
    if !roster.deployment.workload.cameras.contains_key(&camera.id) {
        refuse!("no model uses the camera {name:?}. Name it in a model's `camera`");
    }
    Ok(camera)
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

/// Returns whether all its frames have their results.
fn finish_camera(shared: &Shared, camera: &DeployedCamera, board: &CameraBoard) -> Result<bool> {
    const CHECK_INTERVAL: Duration = Duration::from_millis(50);
    let submitter = &shared.submitter;
    let start = Instant::now();
    // A frame would wait for ever for a model that is switched off.
    while !shared.supervisor.stop.is_requested() && submitter.has_enabled_model(camera.id) {
        if board.pushed.wait_until_delivered(CHECK_INTERVAL)
            && submitter.wait_until(CHECK_INTERVAL, |dispatcher| dispatcher.is_finished_with(camera.id))
        {
            return Ok(true);
        }
        if start.elapsed() > STOP_TIMEOUT && submitter.idle_time(camera.id) > STOP_TIMEOUT {
            fail!(
                "camera {}: its last frames have no results, since a model is failing or its `fps` is very low",
                camera.settings.name
            );
        }
    }
    Ok(false)
}
