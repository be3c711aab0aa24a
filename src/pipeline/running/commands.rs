//! Commands that change one model while it runs, until the next reload.

use serde::Serialize;

use super::observer::StatusReader;
use super::planner::live_verdict;
use super::roster::MachineState;
use super::status::ReloadStatus;
use crate::error::{Result, refuse};
use crate::pipeline::messages::Event;
use crate::schedule::Verdict;
use crate::telemetry::Reading;
use crate::util::spelling::nearest;

/// What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Command {
    /// `Some(None)` is whatever time the others leave.
    pub fps: Option<Option<f64>>,
    pub threshold: Option<f32>,
    pub enabled: Option<bool>,
}

/// How a model stands after a command, and whether all the rates fit now.
#[derive(Debug, Serialize)]
pub struct Answer {
    pub fps: Option<f64>,
    pub threshold: Option<f64>,
    pub enabled: bool,
    pub fits: bool,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl std::fmt::Display for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rate = self.fps.map_or("in the time that the others leave".into(), |fps| format!("at {fps} FPS"));
        write!(f, "{} {rate}", if self.enabled { "running" } else { "paused, and otherwise" })?;
        self.threshold.map_or(Ok(()), |threshold| write!(f, ", with a threshold of {threshold}"))?;
        self.verdict.advice.iter().try_for_each(|advice| write!(f, ". The rates do not fit: {advice}"))
    }
}

#[derive(Clone)]
pub struct Control(pub(super) StatusReader);

impl Control {
    /// For good. Every request that is open is refused.
    pub fn stop_giving_turns(&self) {
        self.0.around.submitter.stop();
    }

    /// Takes in what telemetry says of the machine, and announces throttling.
    pub fn report_telemetry(&self, reading: &Reading) {
        let now =
            MachineState { is_throttled: reading.throttled.is_some(), cause_of_slowness: reading.cause_of_slowness() };
        let before = std::mem::replace(&mut *self.0.around.machine.lock(), now);
        match (before.is_throttled, reading.throttled.clone()) {
            (false, Some(reason)) => {
                tracing::warn!("{reason}. Check the fan and the airflow");
                self.0.around.events.publish(Event::Throttled { reason });
            }
            (true, None) => self.0.around.events.publish(Event::ThrottleEnded),
            _ => {}
        }
    }

    /// Both are lists of keys.
    pub fn announce_reload(&self, changed: Vec<String>, needs_restart: Vec<String>) {
        let mut status = self.0.reloads.lock();
        *status =
            ReloadStatus { reloads: status.reloads + 1, reload_error: None, needs_restart: needs_restart.clone() };
        self.0.around.events.publish(Event::Reloaded { changed, needs_restart });
    }

    pub fn announce_failed_reload(&self, reason: String) {
        let mut status = self.0.reloads.lock();
        (status.reloads, status.reload_error) = (status.reloads + 1, Some(reason.clone()));
        self.0.around.events.publish(Event::ReloadFailed { reason });
    }

    /// Rates that do not fit are applied too, and are then lowered as in any overload.
    pub fn run_command(&self, name: &str, command: Command) -> Result<Answer> {
        let (submitter, deployment) = (&self.0.around.submitter, self.0.around.roster.get().deployment.clone());
        let Some(model) = deployment.model_named(name) else {
            let nearest = nearest(name, deployment.spec.models.iter().map(|model| &*model.name)).unwrap_or_default();
            refuse!("there is no model {name:?}. The nearest is {nearest:?}");
        };
        if command.fps.is_some() && model.spec.cameras.is_empty() {
            refuse!("the model {name:?} is on no camera. Its budget for clients is the `fps` of its `serve` table");
        }
        if command.fps == Some(None) && model.spec.engine.express {
            refuse!("a model on the express lane must have an `fps`");
        }
        let reading = submitter.tell(|dispatcher, now| {
            if let Some(fps) = command.fps {
                dispatcher.handle_rate(model.id, fps, now);
            }
            if let Some(threshold) = command.threshold {
                dispatcher.handle_threshold(model.id, threshold);
            }
            if let Some(is_enabled) = command.enabled {
                dispatcher.handle_enabled(model.id, is_enabled, now);
            }
            dispatcher.model(model.id)
        });
        let Some(reading) = reading else { refuse!("the model {name:?} has just been removed") };
        let verdict = live_verdict(submitter, &deployment);
        Ok(Answer {
            fps: reading.fps,
            threshold: reading.threshold.map(|score| (f64::from(score) * 1e6).round() / 1e6),
            enabled: reading.is_enabled,
            fits: verdict.fits(),
            verdict,
        })
    }
}
