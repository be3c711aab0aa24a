//! How the dispatcher stands.

use super::Dispatcher;
use crate::schedule::{Account, ModelId, Seconds, Turn, Workload};

#[derive(Clone, Debug)]
pub struct ModelReading {
    pub fps: Option<f64>,
    pub threshold: Option<f32>,
    pub is_enabled: bool,
    /// Whether every one of its engines is failing.
    pub is_failing: bool,
    /// Why any of them is.
    pub error: Option<String>,
    pub waiting_requests: usize,
}

impl<C> Dispatcher<C> {
    pub fn model(&self, id: ModelId) -> Option<ModelReading> {
        let model = self.models.get(&id).filter(|model| !model.is_removed)?;
        Some(ModelReading {
            fps: self.scheduler.asked_fps(id),
            threshold: model.threshold,
            is_enabled: model.is_enabled,
            is_failing: model.is_enabled && model.is_failing(),
            error: model.faults.values().next().map(|fault| fault.reason.clone()),
            waiting_requests: model.requests.count(),
        })
    }

    pub fn accounts(&self) -> Vec<Account> {
        self.scheduler.accounts()
    }

    /// Every task, with the rate that it asks for and the costs that it has now.
    pub fn workload(&self) -> Workload {
        let mut workload = self.scheduler.workload();
        for task in workload.tasks.iter_mut().filter(|task| !task.id.is_for_clients()) {
            let measured = self.models.get(&task.id.model).and_then(|model| model.interpretation);
            task.interpretation = measured.unwrap_or(task.interpretation);
        }
        workload
    }

    /// The same without the tasks that are paused, or whose camera is lost.
    pub fn active_workload(&self) -> Workload {
        let mut workload = self.workload();
        workload.tasks.retain(|task| !self.scheduler.is_idle(task.id));
        workload
    }

    /// Each with the time at which it was granted.
    pub fn turns_in_progress(&self) -> impl Iterator<Item = (Turn, Seconds)> {
        self.jobs.values().filter_map(|job| job.turn).chain(self.client_jobs.values().filter_map(|job| job.turn))
    }

    /// Whether the last `apply` has taken effect everywhere.
    pub fn is_settled(&self) -> bool {
        self.models.values().all(|model| model.unapplied_configurations == 0 && !model.is_removed)
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }
}
