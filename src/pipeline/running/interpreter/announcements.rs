//! Logs and publishes what the dispatcher has decided about a model.

use super::Interpreter;
use crate::pipeline::dispatch::MAX_WAITING;
use crate::pipeline::messages::{Event, Rate, rounded};
use crate::schedule::RateChange;

impl Interpreter {
    pub(super) fn announce_rate(&self, change: &RateChange, fps: f64, target_fps: f64) {
        let is_restored = fps >= target_fps * (1.0 - 1e-9);
        let fps = if is_restored { target_fps } else { rounded(fps) };
        let camera = self.cameras.get(&change.task.camera).filter(|_| self.cameras.len() > 1);
        let camera = camera.map(|watch| watch.name.to_string());
        let served = change.task.is_for_clients();
        let subject = match &camera {
            Some(camera) => format!("model {} on {camera}", self.name),
            None if served => format!("model {} for clients", self.name),
            None => format!("model {}", self.name),
        };
        let cause = self.around.machine.lock().cause_of_slowness.clone().filter(|_| !is_restored);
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
        self.around.events.publish(if is_restored {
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

    pub(super) fn announce_failure(&self, reason: String) {
        tracing::warn!("model {}: {reason}. It will be tried again while the others go on", self.name);
        self.around.events.publish(Event::ModelFailed { model: self.name.to_string(), reason });
    }

    pub(super) fn announce_recovery(&self) {
        tracing::info!("model {} works again", self.name);
        self.around.events.publish(Event::ModelBack { model: self.name.to_string() });
    }

    pub(super) fn warn_of_lateness(&mut self, frame: u64) {
        if !self.has_warned_of_lateness {
            tracing::warn!(
                "model {}: dropping the result for frame {frame}, and any more that {MAX_WAITING} later ones overtake. \
                 If one of its GPUs is much slower than the others, take that out of `device`",
                self.name
            );
        }
        self.has_warned_of_lateness = true;
    }
}
