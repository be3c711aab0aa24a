//! The tasks of a model that has been measured: one for each of its inputs on each of its devices.

use super::{Draft, DraftEngine, DraftModel};
use crate::pipeline::loading::deployment::DeployedCamera;
use crate::schedule::{CAPACITY, Task, TaskId, TaskInput};

impl Draft<'_> {
    pub(super) fn tasks_of(&self, model: &DraftModel) -> Vec<Task> {
        let mut tasks = Vec::new();
        for engine in &model.engines {
            tasks.extend(self.cameras_of(&model.spec).map(|camera| self.task_on_camera(model, engine, camera)));
            if let Some(serve) = &model.spec.serve {
                tasks.push(Task { interpretation: 0.0, ..self.task(model, engine, TaskInput::Clients, serve.fps) });
            }
        }
        tasks
    }

    /// Returns the share of one device that the model needs. One with no rate takes all that it can get.
    pub(super) fn load_of(&self, model: &DraftModel) -> f64 {
        let tasks = self.tasks_of(model);
        let promised: f64 =
            tasks.iter().filter_map(|task| Some(task.fps? * task.items() as f64 * task.inference_time())).sum();
        let lacks_rate =
            |is_for_clients| tasks.iter().any(|task| task.fps.is_none() && task.id.is_for_clients() == is_for_clients);
        promised + [false, true].into_iter().filter(|kind| lacks_rate(*kind)).count() as f64 * CAPACITY
    }

    fn task_on_camera(&self, model: &DraftModel, engine: &DraftEngine, camera: &DeployedCamera) -> Task {
        let spec = &model.spec;
        let name = &camera.settings.name;
        let input = if spec.on.is_some() { TaskInput::Crops(camera.id) } else { TaskInput::Camera(camera.id) };
        let tiling = spec.tiling_on(name);
        let max_fps = spec.max_fps_on(name);
        // A recording waits for its models and leaves no frame out, so all that it has is a highest rate.
        let fps_of_recording = if camera.settings.on_demand { max_fps } else { None };
        let mut task = Task {
            has_own_fps: spec.has_own_fps_on(name) || fps_of_recording.is_some(),
            max_fps: if camera.settings.on_demand { None } else { max_fps },
            tiles: tiling.parts(camera.frame_size(), model.input_size.unwrap_or_default()).len() - 1,
            ..self.task(model, engine, input, fps_of_recording.or(spec.fps_on(name)))
        };
        // What runs has seen the real size of the frames, which holds as long as the camera and the tiling do.
        if let Some(running) = self.running
            && model.kept.is_some_and(|kept| kept.spec.tiling_on(name) == tiling)
            && running.deployment.camera(camera.id).is_some_and(|before| before.settings == camera.settings)
            && let Some(before) = running.workload.task(task.id)
        {
            task.tiles = before.tiles;
        }
        task
    }

    /// `fps` is for all of the model's copies together.
    fn task(&self, model: &DraftModel, engine: &DraftEngine, input: TaskInput, fps: Option<f64>) -> Task {
        let id = TaskId { model: model.id, input, device: engine.loader.device };
        let running = self.running.and_then(|running| running.workload.task(id));
        let device = engine.loader.backend.device();
        Task {
            id,
            name: model.spec.name.clone(),
            is_on_cpu: device.is_cpu(),
            fps: fps.map(|fps| fps / model.engines.len() as f64),
            priority: model.spec.priority,
            weight: model.spec.weight,
            lane: engine.arrangement.lane,
            slices: engine.measured.slices.clone(),
            variation: device.cost_variation(),
            interpretation: engine.measured.interpretation,
            offset: running.map_or(0.0, |running| running.offset),
            ..Task::default()
        }
    }
}
