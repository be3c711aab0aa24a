//! Keeps the scheduler told of the cameras that are busy for each model that has a `max_fps`.

use super::Dispatcher;
use crate::camera::Captured;
use crate::pipeline::dispatch::attention::Attention;
use crate::schedule::{CameraId, ModelId, Seconds};

impl<C: Clone> Dispatcher<C> {
    pub(super) fn look_for_change(&mut self, camera: CameraId, captured: &Captured, now: Seconds) {
        let enabled: Vec<ModelId> =
            self.models.iter().filter(|(_, model)| model.is_enabled).map(|(id, _)| *id).collect();
        for id in enabled {
            self.update_attention(id, camera, now, |attention| attention.note_frame(captured, now));
        }
    }

    /// Each of the model's cameras is busy from its next frame until the model has seen all of that frame.
    pub(super) fn forget_pictures(&mut self, id: ModelId, now: Seconds) {
        let Some(model) = self.models.get(&id) else { return };
        for camera in model.cameras.keys().copied().collect::<Vec<_>>() {
            self.update_attention(id, camera, now, Attention::forget);
        }
    }

    /// Does nothing unless the model looks for change on that camera.
    pub(super) fn update_attention(
        &mut self,
        id: ModelId,
        camera: CameraId,
        now: Seconds,
        update: impl FnOnce(&mut Attention),
    ) {
        let Some(state) = self.models.get_mut(&id).and_then(|model| model.cameras.get_mut(&camera)) else { return };
        let attention = &mut state.attention;
        if attention.plan.looks_for_change {
            update(attention);
            self.scheduler.handle_busy(id, camera, attention.busy(), attention.busy_tiles(), now);
        }
    }
}
