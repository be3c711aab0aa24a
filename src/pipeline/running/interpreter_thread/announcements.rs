//! Logs and publishes the changes that overload makes to a model's rate.

use super::InterpreterThread;
use crate::pipeline::messages::{Event, Rate};
use crate::schedule::RateChange;
use crate::vision::rounded;

impl InterpreterThread<'_> {
    pub(super) fn announce_rate(&self, change: &RateChange, fps: f64, target_fps: f64) {
        let is_restored = fps >= target_fps * (1.0 - 1e-9);
        let fps = if is_restored { target_fps } else { rounded(fps) };
        let camera = match change.task.input.camera() {
            Some(camera) if self.cameras().len() > 1 => self.camera_name(camera).map(String::from),
            _ => None,
        };
        let served = change.task.is_for_clients();
        let subject = match &camera {
            Some(camera) => format!("model {} on {camera}", self.name),
            None if served => format!("model {} for clients", self.name),
            None => format!("model {}", self.name),
        };
        let cause = if is_restored { None } else { self.shared.machine.lock().cause_of_slowness.clone() };
        let why = cause.as_ref().map_or(String::new(), |cause| format!(", and {cause}"));
        let load = format!("the target rates need {:.0}% of the device{why}", change.load * 100.0);
        let rate = Rate {
            model: self.name.to_string(),
            camera,
            served,
            fps,
            target_fps,
            utilization: rounded(change.load),
            cause,
        };
        self.shared.events.publish(if is_restored {
            tracing::info!("{subject}: back at {fps} FPS");
            Event::RateRestored(rate)
        } else if change.fps > change.previous_fps {
            tracing::info!("{subject}: raised to {fps} of {target_fps} FPS; {load}");
            Event::RateRaised(rate)
        } else {
            tracing::warn!("{subject}: lowered to {fps} of {target_fps} FPS; {load}");
            Event::RateLowered(rate)
        });
    }
}
