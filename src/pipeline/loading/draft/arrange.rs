//! The second step: chooses each model's slices, lane and offset.

use super::{Draft, DraftEngine, DraftModel};
use crate::error::Result;
use crate::pipeline::loading::content::cuts_of;
use crate::pipeline::loading::engine::Arrangement;
use crate::schedule::{self, CutTable, Lane, MAX_SLICES, Task, TaskId, Verdict, Workload};

impl<'a> Draft<'a> {
    fn engine_of(&self, task: TaskId) -> Option<(&DraftModel<'a>, &DraftEngine<'a>)> {
        let model = self.models.iter().find(|model| model.id == task.model)?;
        Some((model, model.engines.iter().find(|engine| engine.loader.device == task.device)?))
    }

    fn cuts(&self) -> CutTable {
        let mut table = CutTable::default();
        for model in &self.models {
            for engine in &model.engines {
                let mut cuts =
                    cuts_of(&model.spec, engine.loader.shares().as_ref(), engine.uncut, &engine.measured.slices);
                cuts.built =
                    (1..=MAX_SLICES).filter(|count| engine.loader.has_been_built(*count, &model.sample)).collect();
                cuts.is_limited_to_built = engine.loader.must_not_build;
                table.insert(TaskId { model: model.id, device: engine.loader.device, ..TaskId::default() }, cuts);
            }
        }
        table
    }

    /// The workload as it would be if `auto` cut nothing.
    pub fn as_configured(&self) -> Workload {
        let mut workload = self.workload.clone();
        for task in &mut workload.tasks {
            if let Some((_, engine)) = self.engine_of(task.id).filter(|(model, _)| model.spec.is_open()) {
                task.slices = vec![engine.uncut];
                task.lane = Lane::Shared;
            }
        }
        workload
    }

    fn chosen_afresh(&self) -> Workload {
        let mut workload = self.as_configured();
        let is_open = |task| self.engine_of(task).is_some_and(|(model, _)| model.spec.is_open());
        schedule::choose_slices(&mut workload, is_open, || self.cuts());
        workload
    }

    fn choose_offsets(&mut self) {
        let asked = self.workload.clone();
        let is_running = |id| {
            let running = self.running.and_then(|running| running.workload.task(id));
            running.zip(asked.task(id)).is_some_and(|(running, asked)| running.fps == asked.fps)
        };
        schedule::choose_offsets(&mut self.workload, is_running);
    }

    /// Chooses the slices in the simulator, builds and proves them, and measures what they really cost.
    pub fn arrange(&mut self) -> Result<()> {
        loop {
            self.arrange_by_present_costs()?;
            let has_new_costs = self.prove_engines()?;
            if !has_new_costs {
                return Ok(());
            }
        }
    }

    /// Returns whether any engine has had to take another precision, in which it costs more than was planned with.
    fn prove_engines(&mut self) -> Result<bool> {
        let mut has_new_costs = false;
        for model in &mut self.models {
            for engine in &mut model.engines {
                if model.kept.is_some_and(|kept| kept.engine_as(engine).is_some()) {
                    continue;
                }
                engine.loader.prove_ahead(engine.arrangement)?;
                if engine.fallback == engine.loader.fallback {
                    continue;
                }
                engine.fallback = engine.loader.fallback.clone();
                engine.measured = engine.loader.measure(engine.arrangement, &model.sample, self.costs)?;
                engine.uncut = engine.measured.slices.iter().sum();
                let device = engine.loader.device;
                for task in self.workload.tasks_of_mut(model.id).filter(|task| task.id.device == device) {
                    task.slices = engine.measured.slices.clone();
                }
                has_new_costs = true;
            }
        }
        Ok(has_new_costs)
    }

    fn arrange_by_present_costs(&mut self) -> Result<()> {
        if self.running.is_none() {
            self.workload = self.chosen_afresh();
        } else {
            self.choose_offsets();
            self.improve();
        }
        let has_new_figures = self.measure_as_arranged()?;
        self.choose_offsets();
        // Real slices are less even than their operation counts, which may call for finer ones.
        if has_new_figures && self.improve() {
            self.measure_as_arranged()?;
            self.choose_offsets();
        }
        Ok(())
    }

    /// Returns whether anything is arranged otherwise now.
    fn improve(&mut self) -> bool {
        if !self.models.iter().any(|model| model.spec.is_open()) || !schedule::is_worth_improving(&self.workload) {
            return false;
        }
        let fresh = self.chosen_afresh();
        schedule::improve_slices(&mut self.workload, &fresh)
    }

    /// Returns whether any real model has been cut anew.
    fn measure_as_arranged(&mut self) -> Result<bool> {
        let mut has_new_figures = false;
        for model in &mut self.models {
            for engine in &mut model.engines {
                let device = engine.loader.device;
                let mut tasks: Vec<&mut Task> =
                    self.workload.tasks_of_mut(model.id).filter(|task| task.id.device == device).collect();
                let Some(first) = tasks.first() else { continue };
                engine.arrangement = Arrangement { slices: first.slices.len(), lane: first.lane };
                if engine.arrangement.slices != engine.measured.slices.len() {
                    engine.measured = engine.loader.measure(engine.arrangement, &model.sample, self.costs)?;
                    has_new_figures |= engine.loader.content.as_file().is_some();
                }
                for task in &mut tasks {
                    task.slices = engine.measured.slices.clone();
                }
            }
        }
        Ok(has_new_figures)
    }

    /// The cores that the promised rates of the models on a CPU need, by the CPU time that they were measured to take.
    pub fn inference_cores(&self) -> f64 {
        let cores_of = |task: &Task| {
            let measured = &self.engine_of(task.id)?.1.measured;
            let cores_in_a_turn = measured.cpu_time / measured.slices.iter().sum::<f64>();
            Some(task.fps? * task.items() as f64 * task.inference_time() * cores_in_a_turn)
        };
        let usable = self.workload.within_cameras();
        usable.tasks.iter().filter(|task| task.is_on_cpu).filter_map(cores_of).fold(0.0, |sum, cores| sum + cores)
    }

    pub fn verdict_on(&self, workload: &Workload) -> Verdict {
        schedule::admit(workload, || self.cuts())
    }
}
