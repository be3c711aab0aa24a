//! The last step: loads and warms up the engines, and makes the deployment.

use std::sync::Arc;

use super::{Draft, DraftEngine, DraftModel, Loaded};
use crate::error::{Result, fail};
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::loading::deployment::{DeployedEngine, DeployedModel, Deployment};
use crate::pipeline::loading::engine::LoadedEngine;
use crate::pipeline::loading::turns::Alone;
use crate::pipeline::memory::{MemoryReport, Need};
use crate::pipeline::spec::Spec;
use crate::schedule::{EngineId, Seconds, Workload};
use crate::vision::{Frame, TensorInfo};

impl Draft<'_> {
    /// Loads and warms up the engines that are not running as arranged.
    pub fn load(mut self) -> Result<Loaded> {
        let mut waiting = Vec::new();
        // All are loaded before any is warmed up, so that the scratch block is allocated once.
        for model in &mut self.models {
            for engine in &mut model.engines {
                let is_running = model.kept.is_some_and(|kept| kept.engine_as(engine).is_some());
                if !is_running {
                    let mut loaded = engine.loader.take_engine(engine.arrangement)?;
                    loaded.expected = engine.measured.slices.clone();
                    waiting.push(loaded);
                }
            }
        }
        let mut unclaimed = waiting.into_iter();
        let mut models = Vec::new();
        let mut new_engines = Vec::new();
        for model in &self.models {
            let mut engines = Vec::new();
            let mut first_new = None;
            for engine in &model.engines {
                if let Some(running) = model.kept.and_then(|kept| kept.engine_as(engine)) {
                    engines.push(running.clone());
                } else if let Some(mut loaded) = unclaimed.next() {
                    engine.loader.warm_up(&mut loaded, &model.sample)?;
                    let id = EngineId(self.loader.new_id());
                    engines.push(engine.deployed(id, &loaded));
                    first_new.get_or_insert(new_engines.len());
                    new_engines.push((id, loaded));
                }
            }
            for task in self.workload.tasks_of_mut(model.id) {
                task.engine = engines
                    .iter()
                    .find(|engine| engine.device == task.id.device)
                    .map_or(task.engine, |engine| engine.id);
            }
            let loaded = first_new.map(|index| &new_engines[index].1);
            let deployed = model.deployed(engines, loaded, &self.spec, &self.workload);
            models.push(Arc::new(deployed.map_err(|error| error.about(format!("model {}", model.spec.name)))?));
        }
        self.admit_tiles(&models)?;
        let deployment = Deployment { spec: self.spec, cameras: self.cameras, models, workload: self.workload };
        Ok(Loaded { deployment, new_engines })
    }

    /// Refuses tiles whose outputs could take the process past `memory_limit`. What runs already is not refused.
    fn admit_tiles(&self, models: &[Arc<DeployedModel>]) -> Result<()> {
        let bytes_of = |models: &[Arc<DeployedModel>]| models.iter().map(|model| model.tile_output_bytes).sum::<u64>();
        let bytes = bytes_of(models);
        if bytes <= self.running.map_or(0, |running| bytes_of(&running.deployment.models)) {
            return Ok(());
        }
        let admitted = self.loader.accounts.admit(Need::in_ram(bytes));
        admitted.map_err(|error| error.about("keeping the outputs of all `tiles`").with_remedy("Fewer tiles need less"))
    }

    /// Loads every model, runs each a few times, and counts the memory.
    pub fn weigh(self) -> Result<MemoryReport> {
        let accounts = self.loader.accounts.clone();
        let samples: Vec<Frame> =
            self.models.iter().flat_map(|model| model.engines.iter().map(|_| model.sample.clone())).collect();
        // With the draft go the models' files, as they do when the appliance starts.
        let Loaded { deployment, mut new_engines } = self.load()?;
        crate::util::heap::give_back_free_memory();
        for _ in 0..3 {
            for ((_, engine), sample) in new_engines.iter_mut().zip(&samples) {
                if !engine.facts.is_simulated() {
                    engine.run_and_decode(sample, &Alone)?;
                }
            }
        }
        Ok(deployment.memory(&accounts))
    }
}

impl DeployedModel {
    pub(super) fn engine_as(&self, draft: &DraftEngine) -> Option<&DeployedEngine> {
        self.engines
            .iter()
            .find(|engine| engine.device == draft.loader.device && engine.arrangement == draft.arrangement)
    }
}

impl DraftEngine<'_> {
    fn deployed(&self, id: EngineId, loaded: &LoadedEngine) -> DeployedEngine {
        DeployedEngine {
            id,
            device: self.loader.device,
            backend: self.loader.backend.clone(),
            arrangement: self.arrangement,
            uncut_share: self.uncut / self.measured.slices.iter().sum::<Seconds>(),
            memory: loaded.memory.clone(),
            proof: loaded.proof.clone(),
        }
    }
}

impl DraftModel<'_> {
    /// `loaded` is one of its engines that is not running yet, if there is any.
    fn deployed(
        &self,
        engines: Vec<DeployedEngine>,
        loaded: Option<&LoadedEngine>,
        spec: &Spec,
        workload: &Workload,
    ) -> Result<DeployedModel> {
        let facts = match (self.kept, loaded) {
            (Some(kept), _) => kept.facts.clone(),
            (None, Some(loaded)) => Arc::new(loaded.facts.clone()),
            (None, None) => fail!("it has no engine"),
        };
        let read_alike = self.kept.filter(|kept| kept.spec.is_read_like(&self.spec));
        let interpretation = match read_alike {
            Some(kept) => kept.interpretation.clone(),
            None => Interpretation::if_any(&self.spec, &facts)?.map(Arc::new),
        };
        if let Some(interpretation) = &interpretation {
            interpretation.check_users(&self.spec, spec)?;
            if read_alike.is_none() {
                interpretation.announce(&self.spec.name);
            }
        }
        let file = self.engines[0].loader.content.as_file();
        let shares = file.and_then(|file| file.shares.get().cloned());
        let tiles: usize = workload.tasks.iter().filter(|task| task.id.model == self.id).map(|task| task.tiles).sum();
        let output_values: usize = facts.signature.outputs.iter().map(TensorInfo::elements).sum();
        Ok(DeployedModel {
            tile_output_bytes: (tiles * output_values * size_of::<f32>()) as u64,
            id: self.id,
            spec: self.spec.clone(),
            placement: self.placement.clone(),
            engines,
            fingerprint: file.map(|file| file.fingerprint.clone()),
            facts,
            interpretation,
            shares: shares.or_else(|| self.kept?.shares.clone()),
        })
    }
}
