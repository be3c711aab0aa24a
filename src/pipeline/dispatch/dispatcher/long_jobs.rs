//! What a reload does to a job that still has tiles to run. An interpreter takes a new configuration only after the
//! jobs that began before it, so such a job would hold up the model's results on every other camera for seconds.

use super::{Dispatcher, ModelPlan};
use crate::pipeline::dispatch::job::Recipient;
use crate::schedule::TaskId;

impl<C: Clone> Dispatcher<C> {
    /// Returns the tasks whose jobs the new configuration can read too, which are to be put behind it in the order.
    /// The other jobs are given up, except those on a recording, which loses no frame.
    pub(super) fn clear_way_for(&mut self, plan: &ModelPlan<C>) -> Vec<TaskId> {
        let Some(model) = self.models.get(&plan.id) else { return Vec::new() };
        let mut going_on = Vec::new();
        let mut withdrawn = Vec::new();
        for (task, job) in self.jobs.iter_mut().filter(|(task, job)| task.model == plan.id && !job.items.is_empty()) {
            let Recipient::Interpreter { id, .. } = job.recipient else { continue };
            let tiling_before = model.cameras.get(&id.camera).map(|state| &state.attention.plan.tiling);
            let has_same_tiling = tiling_before == plan.cameras.get(&id.camera).map(|camera| &camera.tiling);
            if plan.has_same_decoder && has_same_tiling && model.order.is_last(id.ticket) {
                going_on.push(*task);
            } else if !self.scheduler.is_recording(id.camera) {
                job.is_outdated = true;
                if job.turn.is_none() {
                    withdrawn.push(*task);
                }
            }
        }
        for task in withdrawn {
            self.withdraw_job(task);
        }
        going_on
    }

    pub(super) fn withdraw_job(&mut self, task: TaskId) {
        self.scheduler.handle_job_withdrawn(task);
        self.abandon_job(task);
    }
}
