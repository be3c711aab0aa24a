//! Hands each model's notices to its interpreter, and takes the answers.

use super::Dispatcher;
use crate::pipeline::dispatch::attention::Attention;
use crate::pipeline::dispatch::model::FailedPart;
use crate::pipeline::dispatch::notice::{Notice, ResultOutcome, ResultReview};
use crate::schedule::{ModelId, Seconds};

/// The weight of the latest result in the moving average of an interpreter's CPU time.
const AVERAGING: f64 = 0.1;

impl<C: Clone> Dispatcher<C> {
    /// Returns the models whose interpreters must be woken. The notice of a camera's turn wakes nobody,
    /// since the job's result will follow it.
    pub fn poll_models_with_notices(&mut self) -> impl Iterator<Item = ModelId> {
        while let Some(change) = self.scheduler.poll_rate_change() {
            let Some(target_fps) = self.scheduler.asked_fps_of(change.task) else { continue };
            let fps = self.scheduler.fps_with_copies_after(&change).min(target_fps);
            let notice = Notice::RateChanged { change, fps, target_fps };
            self.models.entry(change.task.model).and_modify(|model| model.notify(notice));
        }
        let can_wait = |notice: &Notice<C>| matches!(notice, Notice::Turn { turn, .. } if !turn.task.is_for_clients());
        self.models.iter().filter(move |(_, model)| !model.order.ready.iter().all(can_wait)).map(|(id, _)| *id)
    }

    pub fn poll_notice(&mut self, id: ModelId) -> Option<Notice<C>> {
        let model = self.models.get_mut(&id)?;
        model.interpreting = model.order.ready.front().and_then(Notice::camera);
        let notice = model.order.ready.pop_front()?;
        if matches!(notice, Notice::Retire) && model.is_removed {
            self.models.remove(&id);
        }
        Some(notice)
    }

    pub fn handle_review(&mut self, id: ModelId, review: ResultReview, now: Seconds) {
        let Some(model) = self.models.get_mut(&id) else { return };
        let average = model.interpretation_time.get_or_insert(review.cpu_time);
        *average += AVERAGING * (review.cpu_time - *average);
        self.scheduler.handle_hold(id, model.hold());
        match review.outcome {
            ResultOutcome::Published { for_cascades, activity, vote } => {
                let has_recovered = model.succeed(review.id.device, review.id.ticket);
                if has_recovered {
                    self.update_pauses(id, now);
                }
                self.update_attention(id, review.id.camera, now, |attention| attention.note_result(activity));
                for offer in for_cascades {
                    self.queue_crops(id, review.id, offer, now);
                }
                let top = std::iter::successors(Some(id), |id| self.models.get(id)?.parent).last();
                if let (Some(vote), Some(top)) = (vote, top.and_then(|top| self.models.get_mut(&top))) {
                    top.notify(Notice::Vote(review.id.camera, vote));
                }
            }
            ResultOutcome::Dropped => self.update_attention(id, review.id.camera, now, Attention::forget),
            ResultOutcome::ModelFailed(reason) => self.fail_model(id, FailedPart::Decoder, review.id, reason, now),
        }
    }

    pub fn handle_reconfigured(&mut self, id: ModelId) {
        self.models.entry(id).and_modify(|model| model.unapplied_configurations -= 1);
    }
}
