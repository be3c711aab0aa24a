//! Gets a plan for each part of a model: from the cache, or by having it built.

use std::path::PathBuf;
use std::sync::Arc;

use super::build_attempts::BuildOutcome;
use super::build_job::BuildSettings;
use super::build_needs::BuildNeeds;
use super::child::{ChildCommand, ChildRequest};
use super::operators::{Adapted, Target};
use super::runtime::{LoadedPlan, Runtime};
use super::version::Version;
use crate::backend::cuda::Gpu;
use crate::backend::{CacheLock, EngineBuild, EngineSettings, Precision};
use crate::error::{Error, Result, refuse};
use crate::model::{Cache, Onnx, Sliced, Tail, digest, in_single_precision};

#[derive(Clone)]
pub struct Builder {
    pub gpu: &'static Gpu,
    pub version: Version,
    pub shim: PathBuf,
    pub cache: Cache,
}

#[derive(Default)]
pub struct Built {
    pub plans: Vec<LoadedPlan>,
    /// Where the plans are in the cache.
    pub entries: Vec<String>,
    pub tails: Vec<Tail>,
    pub build: EngineBuild,
}

/// One slice on its way to being a plan.
struct SliceBuild {
    adapted: Adapted,
    build: BuildSettings,
    plan: Option<LoadedPlan>,
}

impl Builder {
    pub fn request(&self, command: ChildCommand, settings: &EngineSettings) -> ChildRequest {
        ChildRequest {
            release: env!("CARGO_PKG_VERSION").into(),
            device: self.gpu.index,
            shim: self.shim.clone(),
            plugins: settings.plugins.clone(),
            cache: self.cache.clone(),
            command,
        }
    }

    /// Refuses a model that has never been built here, and that this TensorRT could not read.
    pub fn check(&self, onnx: &Onnx, settings: &EngineSettings) -> Result<()> {
        if self.cache.path(&self.needs_entry(settings)).exists() {
            return Ok(());
        }
        Adapted::new(onnx, self.target(settings, BuildNeeds::default())).map(drop)
    }

    pub fn load_parts(&self, runtime: &Arc<Runtime>, sliced: &Sliced, settings: &EngineSettings) -> Result<Built> {
        let needs = self.needs_of(settings);
        // All are adapted first, so that no slice is built for a model whose last is refused.
        let mut parts = Vec::new();
        for onnx in &sliced.parts {
            let adapted = Adapted::new(onnx, self.target(settings, needs))?;
            parts.push(SliceBuild { build: self.build_settings(&adapted, sliced, settings), adapted, plan: None });
        }
        // Nothing is loaded during a build, which needs all the memory that it can get.
        let is_cached = |part: &SliceBuild| self.cache.path(&part.build.plan_entry).exists();
        let mut missing: Vec<usize> = (0..parts.len()).filter(|index| !is_cached(&parts[*index])).collect();
        if missing.is_empty() {
            missing = self.load_cached(runtime, &mut parts, settings)?;
        }
        // The second round is for cached plans that turn out to be unusable.
        for _ in 0..2 {
            if missing.is_empty() {
                break;
            }
            if let BuildOutcome::Rejected(error) = self.build_parts(&parts, &missing, settings)? {
                if !parts.iter().any(|part| part.build.int8) {
                    return Err(error);
                }
                tracing::warn!("{}: it will be built in floats, since it cannot be in INT8: {error}", settings.name);
                drop(parts);
                let built =
                    self.load_parts(runtime, sliced, &EngineSettings { must_use_floats: true, ..settings.clone() })?;
                // Only now is it known that INT8 was to blame.
                let needs = BuildNeeds { needs_floats: true, ..self.needs_of(settings) };
                self.cache.keep_json(&self.needs_entry(settings), &needs);
                return Ok(built);
            }
            missing = self.load_cached(runtime, &mut parts, settings)?;
        }

        let mut built = Built::default();
        for SliceBuild { adapted, build, plan } in parts {
            let unusable = || Error::failure("TensorRT cannot load the engine that it has just built");
            built.plans.push(plan.ok_or_else(unusable)?);
            let checksum = self.cache.checksum(&build.plan_entry).ok_or_else(unusable)?;
            built.build.digest = digest(&[built.build.digest.as_bytes(), &checksum]);
            built.build.is_int8 |= build.int8;
            built.entries.push(build.plan_entry);
            built.tails.extend(adapted.tail);
        }
        Ok(built)
    }

    /// Loads the parts that have no plan yet. Returns the indices of those that have to be built.
    fn load_cached(
        &self,
        runtime: &Arc<Runtime>,
        parts: &mut [SliceBuild],
        settings: &EngineSettings,
    ) -> Result<Vec<usize>> {
        let mut missing = Vec::new();
        for (index, part) in parts.iter_mut().enumerate().filter(|(_, part)| part.plan.is_none()) {
            let cached = self.cache.get(&part.build.plan_entry);
            match cached.map(|plan| runtime.load(&plan, true, &settings.ledger)) {
                Some(Ok(plan)) => part.plan = Some(plan),
                Some(Err(error)) if error.is_refusal() => {
                    tracing::warn!("{}: the cached engine will be built again: {error}", settings.name);
                    missing.push(index);
                }
                // Out of memory, say: a new plan would do no better.
                Some(Err(error)) => return Err(error),
                None => missing.push(index),
            }
        }
        Ok(missing)
    }

    fn build_parts(&self, parts: &[SliceBuild], missing: &[usize], settings: &EngineSettings) -> Result<BuildOutcome> {
        let name = &settings.name;
        if settings.must_not_build {
            refuse!("its engine is not in the cache, and on a Jetson none is built unasked beside running models");
        }
        let checksum = |index: &usize| self.cache.checksum(&parts[*index].build.plan_entry);
        let checksums_before: Vec<_> = missing.iter().map(checksum).collect();
        for index in missing {
            parts[*index].adapted.check_rewrites(name, self.version)?;
        }
        let _building = CacheLock::Building.hold(&self.cache, &settings.activity)?;
        let mut needs = self.needs_of(settings);
        for (index, checksum_before) in missing.iter().zip(checksums_before) {
            // Another process may have built it while this one waited.
            if checksum(index) != checksum_before {
                continue;
            }
            let SliceBuild { adapted, build, .. } = &parts[*index];
            let slice = match parts.len() {
                1 => String::new(),
                count => format!(" for slice {} of {count}", index + 1),
            };
            let engine = format!("an {} engine{slice}", precision_name(build));
            let has_plugins = !settings.plugins.is_empty();
            let foreseen = needs.for_graph(&adapted.lowered.onnx, self.version, has_plugins, self.gpu.total_memory);
            let build = BuildSettings { needs: foreseen, ..build.clone() };
            let title = format!("{name}: building {engine}");
            let activity = format!("building model {name}: {engine}");
            match settings.activity.while_doing(activity, || self.build(adapted, build, settings, &title))? {
                BuildOutcome::Built(enough) if enough != foreseen => needs = enough,
                BuildOutcome::Built(_) => {}
                rejected @ BuildOutcome::Rejected(_) => return Ok(rejected),
            }
            self.cache.keep_json(&self.needs_entry(settings), &needs);
        }
        Ok(BuildOutcome::Built(needs))
    }

    fn machine(&self) -> String {
        format!("{} {}", self.version, self.gpu.description())
    }

    /// What failed builds have shown holds for the model in any number of slices, and in any precision.
    fn needs_entry(&self, settings: &EngineSettings) -> String {
        format!("build-needs-v1/{}.json", digest(&[settings.model_digest.as_bytes(), self.machine().as_bytes()]))
    }

    fn needs_of(&self, settings: &EngineSettings) -> BuildNeeds {
        self.cache.get_json(&self.needs_entry(settings)).unwrap_or_default()
    }

    fn target(&self, settings: &EngineSettings, needs: BuildNeeds) -> Target {
        // Of the Jetsons, the Nano (5.3) and the TX2 (6.2) have no instructions for INT8.
        let has_int8 = self.gpu.compute_capability == [6, 1] || self.gpu.compute_capability >= [7, 0];
        let wants_int8 = settings.precision == Precision::Fp16 && !settings.must_use_floats && !needs.needs_floats;
        Target { version: self.version, has_plugins: !settings.plugins.is_empty(), has_int8: has_int8 && wants_int8 }
    }

    fn build_settings(&self, part: &Adapted, sliced: &Sliced, settings: &EngineSettings) -> BuildSettings {
        let onnx = &part.lowered.onnx;
        let fp16 = settings.precision == Precision::Fp16;
        let overflows = |name: &String| settings.overflowing_tensors.contains(name);
        let boundaries = onnx.inputs().into_iter().chain(onnx.outputs()).map(|tensor| tensor.name);
        let half_tensors: Vec<String> =
            boundaries.filter(|name| fp16 && sliced.carried.contains(name) && !overflows(name)).collect();
        let overflowing_tensors: Vec<String> =
            onnx.tensor_names().into_iter().filter(|name| fp16 && overflows(name)).cloned().collect();

        let machine = self.machine();
        let widened = if fp16 { None } else { in_single_precision(onnx) };
        let graph = widened.as_ref().unwrap_or(onnx).digest();
        let mut key = digest(&[graph, &machine, &format!("{fp16} {half_tensors:?}")].map(str::as_bytes));
        for tensor in &overflowing_tensors {
            key = digest(&[key.as_bytes(), tensor.as_bytes()]);
        }
        for plugin in &settings.plugins {
            // One that the system's search finds has no path to read, and goes by its name.
            let content = std::fs::read(plugin).unwrap_or_else(|_| plugin.as_os_str().as_encoded_bytes().to_vec());
            key = digest(&[key.as_bytes(), &content]);
        }
        BuildSettings {
            plan_entry: format!("engines/{key}.plan"),
            timings_entry: format!("timings/{}.bin", digest(&[machine.as_bytes()])),
            keeps_timings: false,
            fp16,
            int8: part.is_int8(),
            half_tensors,
            overflowing_tensors,
            needs: BuildNeeds::default(),
        }
    }
}

fn precision_name(build: &BuildSettings) -> &'static str {
    match build {
        BuildSettings { int8: true, .. } => "INT8",
        BuildSettings { fp16: false, .. } => "FP32",
        _ if build.overflowing_tensors.is_empty() => "FP16",
        _ => "FP16 and FP32",
    }
}
