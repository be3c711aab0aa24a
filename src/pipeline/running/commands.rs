//! Commands that change one model while it runs, until the next reload.

use serde::Serialize;

use super::observer::Observer;
use super::planner::live_verdict;
use crate::error::{Result, refuse};
use crate::schedule::Verdict;
use crate::spelling::nearest;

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

impl Observer {
    /// Rates that do not fit are applied too, and are then lowered as in any overload.
    pub fn obey(&self, name: &str, command: Command) -> Result<Answer> {
        let (submitter, deployment) = (&self.around.submitter, self.around.roster.get().deployment.clone());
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
