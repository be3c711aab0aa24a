//! Changes to a model while it runs.

use serde::Serialize;

use super::model::{Controls, Model};
use super::{Observer, Shared};
use crate::error::{Result, refuse};
use crate::schedule::{Cuts, Verdict, admit};
use crate::spelling::nearest;

/// What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    /// `Some(None)` is whatever time the others leave.
    pub fps: Option<Option<f64>>,
    /// `Some(None)` is the decoder's usual one.
    pub threshold: Option<Option<f32>>,
    pub enabled: Option<bool>,
}

/// How a model stands after a change, and whether all the rates fit now.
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
    pub fn change(&self, name: &str, change: Change) -> Result<Answer> {
        let shared = &*self.0;
        let Some(model) = shared.models.iter().find(|model| *model.name == *name) else {
            let nearest = nearest(name, shared.models.iter().map(|model| &*model.name)).unwrap_or_default();
            refuse!("there is no model {name:?}. The nearest is {nearest:?}");
        };
        if change.fps == Some(None) && shared.workload.tasks[model.tasks.start].express {
            refuse!("a model on the express lane must have an `fps`");
        }
        let mut controls = model.controls.lock();
        if let Some(fps) = change.fps.filter(|fps| *fps != controls.fps) {
            controls.fps = fps;
            let each = fps.map(|fps| fps / model.tasks.len() as f64);
            shared
                .submitter
                .adjust(|scheduler, now| model.tasks.clone().for_each(|task| scheduler.handle_rate(task, each, now)));
        }
        controls.threshold =
            change.threshold.map_or(controls.threshold, |threshold| threshold.or(model.usual_threshold));
        controls.enabled = change.enabled.unwrap_or(controls.enabled);
        shared.apply_pauses(model, &controls);
        let Controls { fps, threshold, enabled, .. } = *controls;
        drop(controls);
        if !enabled {
            shared.end_tracks(model);
        }
        let verdict = shared.verdict();
        Ok(Answer {
            fps,
            threshold: threshold.map(|score| (f64::from(score) * 1e6).round() / 1e6),
            enabled,
            fits: verdict.fits(),
            verdict,
        })
    }
}

impl Shared {
    pub(super) fn apply_pauses(&self, model: &Model, controls: &Controls) {
        let is_resting = |task| controls.faults.get(&task).is_some_and(|(_, is_resting)| *is_resting);
        self.submitter.adjust(|scheduler, now| {
            model
                .tasks
                .clone()
                .for_each(|task| scheduler.handle_pause(task, !controls.enabled || is_resting(task), now));
        });
    }

    /// On the rates that are asked for now, and the costs that were last seen.
    fn verdict(&self) -> Verdict {
        let mut workload = crate::schedule::Workload { tasks: Vec::new(), ..self.workload.clone() };
        for model in &self.models {
            let Controls { fps, enabled, .. } = *model.controls.lock();
            let first = workload.tasks.len();
            for index in model.tasks.clone().filter(|_| enabled) {
                let mut task = self.workload.tasks[index].clone();
                task.fps = fps.map(|fps| fps / model.tasks.len() as f64);
                task.copy_of = task.copy_of.and(Some(first));
                task.slices = self.submitter.inspect(|scheduler| scheduler.costs(index));
                workload.tasks.push(task);
            }
        }
        let mut verdict = admit(&workload, &vec![Cuts::default(); workload.tasks.len()]);
        verdict.utilization = (verdict.utilization * 1e4).round() / 1e4;
        verdict
    }
}
