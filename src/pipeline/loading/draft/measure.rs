//! The first step: reads the models, gives each its devices, and learns what it costs.

use std::sync::Arc;

use super::{Draft, DraftEngine, DraftModel, Running};
use crate::backend::Placement;
use crate::camera::{VideoMode, test_pattern};
use crate::error::Result;
use crate::pipeline::loading::content::{Content, FileContent};
use crate::pipeline::loading::deployment::{DeployedCamera, DeployedModel};
use crate::pipeline::loading::devices::{DeviceNeed, UNKNOWN_LOAD, largest_size};
use crate::pipeline::loading::engine::{Arrangement, Measured};
use crate::pipeline::loading::engine_loader::{Costs, EngineLoader};
use crate::pipeline::loading::loader::Loader;
use crate::pipeline::loading::proof::{CameraFrames, ProofState};
use crate::pipeline::loading::turns::TrialTurns;
use crate::pipeline::spec::{ModelSpec, Spec};
use crate::schedule::{Camera, CameraId, Lane, ModelId, Task, Workload};
use crate::util::priority::at_low_priority;
use crate::vision::Tiles;

/// A model that has been read, and has no device yet.
struct ReadModel<'a> {
    spec: &'a ModelSpec,
    content: Arc<Content>,
    /// What runs under its name.
    before: Option<&'a DeployedModel>,
    is_kept: bool,
}

impl<'a> Draft<'a> {
    /// Reads, places and measures the models.
    pub fn measure(
        loader: &'a Loader,
        spec: &Spec,
        running: Option<Running<'a>>,
        turns: &'a dyn TrialTurns,
        costs: Costs,
    ) -> Result<Self> {
        let workload = Workload::empty(spec.policy);
        let mut draft = Self {
            loader,
            running,
            turns,
            camera_frames: Arc::new(CameraFrames::new(spec.cameras.clone(), running, turns, &loader.cache)),
            costs,
            is_same_work: false,
            spec: spec.clone(),
            cameras: Vec::new(),
            models: Vec::new(),
            workload,
        };
        // Every file is checked before the first build, which takes minutes.
        draft.find_cameras()?;
        loader.open_devices(spec)?;
        let read = spec.models.iter().map(|model| draft.read(model)).collect::<Result<Vec<_>>>()?;

        let place = |loads: &[f64]| {
            let mut needs = Vec::new();
            for (model, load) in read.iter().zip(loads) {
                let is_settled = |before: &&DeployedModel| before.spec.engine.device == model.spec.engine.device;
                let placed = model.before.filter(is_settled).map(|before| &before.placement);
                needs.push(DeviceNeed { model: model.spec, load: *load, placed });
            }
            loader.place(spec, &needs)
        };
        draft.is_same_work = running.is_some_and(|running| {
            !running.is_reload
                || read.iter().all(|model| model.is_kept) && spec.asks_for_same_work(&running.deployment.spec)
        });
        let first_placements = place(&vec![UNKNOWN_LOAD; read.len()])?;
        // The first new model is checked by its own build.
        for (model, placement) in read.iter().zip(&first_placements).filter(|(model, _)| !model.is_kept).skip(1) {
            draft.engine_loader(model, placement.devices[0])?.check()?;
        }
        for (model, placement) in read.iter().zip(first_placements) {
            let drafted = draft.measure_on_first_device(model, placement)?;
            draft.models.push(drafted);
        }
        // Only now is it known what load each model brings.
        let placements = place(&draft.models.iter().map(|model| draft.load_of(model)).collect::<Vec<_>>())?;
        for (index, (model, placement)) in read.iter().zip(placements).enumerate() {
            draft.spread_over_devices(index, model, placement)?;
        }
        draft.workload.tasks = draft.models.iter().flat_map(|model| draft.tasks_of(model)).collect();
        Ok(draft)
    }

    fn find_cameras(&mut self) -> Result<()> {
        for settings in &self.spec.cameras {
            let before = self.running.and_then(|running| running.deployment.camera_named(&settings.name));
            let id = before.map_or_else(|| CameraId(self.loader.new_id()), |before| before.id);
            let kept = before.filter(|before| before.settings == *settings);
            let known_mode = kept.map(|kept| kept.mode).or(self.loader.camera_modes.get(&settings.name).copied());
            let mode = known_mode.map_or_else(|| settings.expected_mode(), Ok)?;
            self.cameras.push(DeployedCamera { id, settings: settings.clone(), mode });
            if self.spec.models.iter().any(|model| model.cameras.contains(&settings.name)) {
                // A file that is not real time is as fast as any model may ask for.
                let fps = if settings.on_demand { 1000.0 } else { mode.fps };
                let stated = Camera { name: settings.name.clone(), fps, on_demand: settings.on_demand };
                let seen = self.running.zip(kept).and_then(|(running, _)| running.workload.cameras.get(&id));
                self.workload.cameras.insert(id, seen.cloned().unwrap_or(stated));
            }
        }

        Ok(())
    }

    fn read<'s>(&self, model: &'s ModelSpec) -> Result<ReadModel<'s>>
    where
        'a: 's,
    {
        let before = self.running.and_then(|running| running.deployment.model_named(&model.name)).map(Arc::as_ref);
        let is_reload = self.running.is_some_and(|running| running.is_reload);
        let same_settings = before.filter(|before| {
            // FP16 may overflow with another scale of input, and a camera that was absent may be there now.
            let needs_new_proof = before.proof().is_some_and(|proof| {
                let is_built_and_unchecked = proof.precision.is_some() && proof.state != ProofState::Proved;
                before.spec.preprocess != model.preprocess || is_reload && is_built_and_unchecked
            });
            let needs_examining = before.facts.are_outdated(&before.spec, model);
            before.spec.engine == model.engine && !needs_new_proof && !needs_examining
        });
        if let Some(before) = same_settings
            && let Some(fingerprint) = &before.fingerprint
            && (!is_reload || fingerprint.is_surely_current())
        {
            let content = FileContent::unread(model, fingerprint.clone(), before.shares.clone());
            let content = Arc::new(Content::File(Box::new(content)));
            return Ok(ReadModel { spec: model, content, before: Some(before), is_kept: true });
        }
        let loader = self.loader;
        let spec = &self.spec;
        let read = || loader.read(model, spec);
        let content = if self.running.is_some() { at_low_priority(read) } else { read() }?;
        let digest = content.as_file().map(|file| &file.fingerprint.digest);
        let is_kept =
            same_settings.is_some_and(|before| before.fingerprint.as_ref().map(|file| &file.digest) == digest);
        Ok(ReadModel { spec: model, content: Arc::new(content), before, is_kept })
    }

    pub(super) fn cameras_of<'s>(&'s self, model: &'s ModelSpec) -> impl Iterator<Item = &'s DeployedCamera> {
        model.cameras.iter().filter_map(|name| self.cameras.iter().find(|camera| camera.settings.name == *name))
    }

    fn measure_on_first_device(&self, model: &ReadModel, placement: Placement) -> Result<DraftModel<'a>> {
        let sizes = self.cameras_of(model.spec).map(|camera| camera.mode.size);
        let size = largest_size(sizes).unwrap_or(VideoMode::default().size);
        let id = model.before.map_or_else(|| ModelId(self.loader.new_id()), |before| before.id);
        let kept = if model.is_kept { self.running.and_then(|running| running.deployment.model(id)) } else { None };
        // Nothing is run for a model that is kept, unless it comes to be cut anew.
        let sample = match self.models.iter().find(|other| other.sample.size() == size.map(|side| side as i32)) {
            Some(other) => other.sample.clone(),
            None => test_pattern(size)?,
        };
        let mut drafted = DraftModel {
            id,
            spec: model.spec.clone(),
            placement,
            kept: kept.map(Arc::as_ref),
            sample,
            input_size: None,
            engines: Vec::new(),
        };
        let mut engine = self.measure_engine(&drafted, model, drafted.placement.devices[0], self.costs)?;
        if model.spec.cameras.iter().any(|camera| model.spec.tiling_on(camera).tiles == Some(Tiles::Auto)) {
            drafted.input_size = Some(match kept {
                Some(kept) => kept.input_size(),
                None => engine.loader.input_size(engine.arrangement, &self.spec)?,
            });
        }
        drafted.engines.push(engine);
        Ok(drafted)
    }

    fn spread_over_devices(&mut self, index: usize, model: &ReadModel, placement: Placement) -> Result<()> {
        if !model.is_kept {
            self.loader.log_placement(&model.spec.name, &placement);
        }
        let mut first =
            self.models[index].engines.pop().filter(|engine| placement.devices.contains(&engine.loader.device));
        for device in &placement.devices {
            let engine = match first.take_if(|first| first.loader.device == *device) {
                Some(first) => first,
                None => self.measure_engine(&self.models[index], model, *device, Costs::Cached)?,
            };
            self.models[index].engines.push(engine);
        }
        self.models[index].placement = placement;
        Ok(())
    }

    fn engine_loader(&self, model: &ReadModel, device: usize) -> Result<EngineLoader<'a>> {
        let content = model.content.clone();
        let frames = self.camera_frames.clone();
        let mut loader = EngineLoader::new(self.loader, self.turns, model.spec, &self.spec, content, frames, device)?;
        loader.frame_size = largest_size(self.cameras.iter().map(|camera| camera.mode.size));
        // A build takes a Jetson's only GPU, and much of its memory, from the running models for many minutes.
        loader.must_not_build = self.is_same_work && loader.backend.device().gpu().is_some_and(|gpu| gpu.integrated);
        Ok(loader)
    }

    fn measure_engine(
        &self,
        model: &DraftModel,
        read: &ReadModel,
        device: usize,
        costs: Costs,
    ) -> Result<DraftEngine<'a>> {
        let mut loader = self.engine_loader(read, device)?;
        let before = read.before.and_then(|before| before.engines.iter().find(|engine| engine.device == device));
        let is_of_this_engine = |task: &&Task| task.id.model == model.id && task.id.device == device;
        let live = self.running.and_then(|running| running.workload.tasks.iter().find(is_of_this_engine));
        if read.is_kept
            && let Some(before) = before
            && let Some(live) = live
        {
            let measured = Measured { slices: live.slices.clone(), interpretation: live.interpretation, cpu_time: 0.0 };
            let uncut = before.uncut_share * live.inference_time();
            return Ok(DraftEngine {
                fallback: loader.fallback.clone(),
                loader,
                arrangement: before.arrangement,
                measured,
                uncut,
            });
        }

        // A replacement is likely to be as heavy as the model that it replaces, so it is tried in the
        // same slices: those fit the gaps, and one build may be enough.
        let inherited = if model.spec.is_open() { before.map(|before| before.arrangement) } else { None };
        let slices = model.spec.engine.slices.or(inherited.map(|inherited| inherited.slices)).unwrap_or(1);
        let mut arrangement = loader.arrangement(slices);
        let is_on_cpu = loader.backend.device().is_cpu();
        if is_on_cpu && inherited.is_some_and(|inherited| inherited.lane == Lane::Background) {
            arrangement.lane = Lane::Background;
        }
        // A new model's turn could be of any length, and only in the background does that matter to nobody.
        let is_new_on_cpu = is_on_cpu && self.running.is_some() && before.is_none();
        let tried =
            Arrangement { lane: if is_new_on_cpu { Lane::Background } else { arrangement.lane }, ..arrangement };
        let measured = loader.measure(tried, &model.sample, costs)?;
        let uncut = match *read.content {
            Content::Cost(cost) => cost,
            Content::File(_) => measured.slices.iter().sum(),
        };
        Ok(DraftEngine { fallback: loader.fallback.clone(), loader, arrangement, measured, uncut })
    }
}
