//! Gets a plan for each part of a model: from the cache, or from a child process that builds it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::build_job::BuildSettings;
use super::child::{self, ChildCommand, ChildExit, ChildReply, ChildRequest};
use super::operators::{self, Adapted, Target};
use super::runtime::{LoadedPlan, Runtime};
use super::version::Version;
use crate::backend::cuda::Gpu;
use crate::backend::{EngineBuild, EngineSettings, Precision};
use crate::error::{Error, Result, refuse};
use crate::model::{Cache, HalfPrecision, Onnx, Sliced, Tail, digest};

/// Where the cache counts each build's deaths.
const DEATHS_FOLDER: &str = "deaths";
/// A build that has died this often is not started again by a service that restarts.
const MAX_DEATHS: u32 = 2;
const NEEDS_MEMORY: &str = "A build needs up to 2 GB: stop other programs, or add swap";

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

/// Lets builds that have died too often be started again.
pub fn forget_failed_builds(cache: &Cache) {
    for entry in cache.entries_in(DEATHS_FOLDER) {
        cache.remove(&entry);
    }
}

impl Builder {
    pub fn request(&self, command: ChildCommand, settings: &EngineSettings) -> ChildRequest {
        ChildRequest {
            device: self.gpu.index,
            shim: self.shim.clone(),
            plugins: settings.plugins.clone(),
            cache: self.cache.clone(),
            command,
        }
    }

    pub fn load_parts(&self, runtime: &Arc<Runtime>, sliced: &Sliced, settings: &EngineSettings) -> Result<Built> {
        // All are adapted first, so that no slice is built for a model whose last is refused.
        let target = Target { version: self.version, has_plugins: !settings.plugins.is_empty(), has_int8: false };
        let adapt = |part| Adapted::new(part, target);
        let parts: Vec<Adapted> = sliced.parts.iter().map(adapt).collect::<Result<_>>()?;
        let mut built = Built::default();
        for (index, part) in parts.into_iter().enumerate() {
            let build = self.build_settings(&part.lowered.onnx, sliced, settings);
            let load_cached =
                || self.cache.get(&build.plan_entry).map(|plan| runtime.load(&plan, true, &settings.ledger));
            let cached = match load_cached() {
                Some(Err(error)) if error.is_refusal() => {
                    tracing::warn!("{}: the cached engine will be built again: {error}", settings.name);
                    None
                }
                // Out of memory, say: a new plan would do no better.
                loaded => loaded.transpose()?,
            };
            let plan = match cached {
                Some(plan) => plan,
                None => {
                    let count = sliced.parts.len();
                    let of_parts =
                        if count > 1 { format!(" for slice {} of {count}", index + 1) } else { String::new() };
                    let precision = if build.fp16 { "FP16" } else { "FP32" };
                    part.prove(&settings.name, self.version)?;
                    let title = format!("{}: building an {precision} engine{of_parts}", settings.name);
                    self.build(&part, &build, settings, &title)?;
                    let missing = || Error::failure("the engine that was just built is not in the cache");
                    load_cached().ok_or_else(missing)??
                }
            };
            built.plans.push(plan);
            built.build.is_int8 |= part.is_int8();
            built.entries.push(build.plan_entry);
            built.tails.extend(part.tail);
        }
        Ok(built)
    }

    fn build_settings(&self, part: &Onnx, sliced: &Sliced, settings: &EngineSettings) -> BuildSettings {
        let fp16 = settings.precision == Precision::Fp16;
        let boundaries = part.inputs().into_iter().chain(part.outputs()).map(|tensor| tensor.name);
        let half_tensors: Vec<String> = boundaries.filter(|name| fp16 && sliced.carried.contains(name)).collect();
        let machine = format!("{} {}", self.version, self.gpu.description());
        let mut key = digest(&[part.digest(), &machine, &format!("{fp16} {half_tensors:?}")].map(str::as_bytes));
        for plugin in &settings.plugins {
            // One that the system's search finds has no path to read, and goes by its name.
            let content = std::fs::read(plugin).unwrap_or_else(|_| plugin.as_os_str().as_encoded_bytes().to_vec());
            key = digest(&[key.as_bytes(), &content]);
        }
        BuildSettings {
            plan_entry: format!("engines/{key}.plan"),
            timings_entry: format!("timings/{}.bin", digest(&[machine.as_bytes()])),
            fp16,
            half_tensors,
            // Only 8 has the choice; and plugins may count on being handed cuDNN and cuBLAS.
            without_libraries: self.version.major == 8 && settings.plugins.is_empty(),
        }
    }

    fn build(&self, part: &Adapted, build: &BuildSettings, settings: &EngineSettings, title: &str) -> Result<()> {
        // More RAM or swap is reason enough to try again.
        let system = rustix::system::sysinfo();
        let circumstances = format!("{} {} {}", build.plan_entry, system.totalram, system.totalswap);
        let deaths_entry = format!("{DEATHS_FOLDER}/{}.json", digest(&[circumstances.as_bytes()]));
        let deaths: u32 = self.cache.get_json(&deaths_entry).unwrap_or(0);
        if deaths >= MAX_DEATHS {
            refuse!(
                "the engine builder has died {deaths} times on this model, and is not started again unasked. \
                 {NEEDS_MEMORY}; then run `tasuki build`"
            );
        }
        tracing::info!("{title}. On a Jetson this takes minutes, once");
        let start = Instant::now();
        let half = HalfPrecision { carried: build.half_tensors.iter().cloned().collect(), ..HalfPrecision::default() };
        let bytes = part.for_parser(build.fp16.then_some(&half));
        let attempt =
            |build: BuildSettings| child::run(&self.request(ChildCommand::Build(build), settings), &bytes, title);
        let ending = match attempt(build.clone())? {
            ChildExit::Replied(ChildReply::Failed(cause)) if build.without_libraries => {
                tracing::warn!(
                    "{title} again, now with cuDNN and cuBLAS, which take more memory. Without them: {cause}"
                );
                attempt(BuildSettings { without_libraries: false, ..build.clone() })?
            }
            ending => ending,
        };
        let death = match ending {
            ChildExit::Replied(ChildReply::Built | ChildReply::Tried(_)) => {
                self.cache.remove(&deaths_entry);
                tracing::info!("{title}: done in {:.0} s", start.elapsed().as_secs_f64());
                return Ok(());
            }
            ChildExit::Replied(ChildReply::Refused(cause)) => {
                return Err(
                    Error::refusal(cause).with_remedy(operators::export_remedy(&part.lowered.onnx, self.version))
                );
            }
            ChildExit::Replied(ChildReply::Failed(cause)) => return Err(Error::failure(cause)),
            ChildExit::Interrupted => return Err(Error::failure("the build was interrupted")),
            ChildExit::Replied(ChildReply::OutOfMemory(cause)) => cause,
            ChildExit::Killed | ChildExit::TimedOut => {
                "the engine builder died: it was killed, most likely for lack of memory".into()
            }
            ChildExit::Crashed(status) => format!("the engine builder died ({status})"),
        };
        self.cache.keep_json(&deaths_entry, &(deaths + 1));
        Err(Error::failure(death).with_remedy(NEEDS_MEMORY))
    }
}
