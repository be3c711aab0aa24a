//! The figures of `tasuki memory` and of telemetry. The rows add up to the process.

use std::sync::Arc;

use serde::Serialize;

use super::{Accounts, EngineMemory, bytes_on, driver_bytes};
use crate::backend::MemoryKind::{Buffers, HostBuffers, HostWeights, Pinned, Scratch, Weights};
use crate::backend::{Gpu, Ledger, Usage};
use crate::telemetry::Resident;
use crate::vision::rounded;

pub fn mebibytes(bytes: u64) -> f64 {
    rounded(bytes as f64 / f64::from(1 << 20))
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Amount {
    pub ram_mb: f64,
    pub gpu_mb: f64,
    pub total_mb: f64,
}

impl Amount {
    fn new(ram: u64, gpu: u64) -> Self {
        Self { ram_mb: mebibytes(ram), gpu_mb: mebibytes(gpu), total_mb: mebibytes(ram + gpu) }
    }

    fn of(usage: Usage) -> Self {
        Self::new(usage.in_ram(), usage.on_gpu())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ModelFigures {
    #[serde(skip)]
    pub name: String,
    pub weights_mb: f64,
    pub scratch_mb: f64,
    /// Its scratch is then in the shared row, and not in its own total.
    pub scratch_shared: bool,
    pub io_mb: f64,
    #[serde(flatten)]
    pub now: Amount,
    pub gpu_bytes: u64,
    pub after_load: Amount,
    pub after_first_inference: Amount,
    pub peak: Amount,
    /// The names of the figures that are not exact.
    pub estimated: &'static [&'static str],
}

#[derive(Clone, Debug, Serialize)]
pub struct SharedMemory {
    #[serde(flatten)]
    pub all: Amount,
    /// The program, the CUDA context and the libraries. Always estimated.
    pub runtime: Amount,
    /// Exact on a GPU, and estimated in RAM.
    pub scratch: Amount,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProcessMemory {
    pub rss_mb: f64,
    pub gpu_mb: f64,
    /// `nvmap` or `nvml`; or `allocations` where neither tells, which leaves out the context.
    pub gpu_source: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MemoryReport {
    /// RAM and GPU memory are the same chips, as on a Jetson or with no GPU.
    pub unified: bool,
    pub shared: SharedMemory,
    #[serde(serialize_with = "by_name")]
    pub models: Vec<ModelFigures>,
    pub process: ProcessMemory,
    pub unattributed_mb: f64,
    /// What cameras would add to a process that has none open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cameras_mb: Option<f64>,
    /// An estimate for the same models in a process each, with their cameras.
    pub separate_processes_mb: f64,
}

fn by_name<S: serde::Serializer>(models: &[ModelFigures], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(models.iter().map(|model| (&model.name, model)))
}

/// What one model holds, with all its engines.
pub struct ModelMemory {
    pub name: String,
    pub engines: Vec<EngineMemory>,
    /// The most that the outputs of tiles take while they wait for the rest of their jobs.
    pub tile_output_bytes: u64,
}

impl ModelMemory {
    pub fn bytes(&self) -> u64 {
        self.now().total()
    }

    fn is_on_gpu(&self) -> bool {
        self.engines.iter().any(|engine| engine.is_on_gpu)
    }

    fn sum(&self, usage: impl Fn(&EngineMemory) -> Usage) -> Usage {
        self.engines.iter().map(usage).sum()
    }

    fn now(&self) -> Usage {
        self.sum(|engine| engine.ledger.now())
    }

    fn scratch(&self) -> u64 {
        self.engines.iter().map(|engine| engine.scratch).sum()
    }

    fn figures(&self) -> ModelFigures {
        let now = self.now();
        let peak = if self.is_on_gpu() {
            let counted = self.sum(|engine| engine.ledger.peak());
            Amount::new(counted.in_ram().max(now.in_ram() + self.tile_output_bytes), counted.on_gpu())
        } else {
            Amount::new(now.total() + self.scratch() + self.tile_output_bytes, 0)
        };
        ModelFigures {
            name: self.name.clone(),
            weights_mb: mebibytes(now.of(&[Weights, HostWeights])),
            scratch_mb: mebibytes(self.scratch()),
            scratch_shared: now.of(&[Scratch]) == 0,
            io_mb: mebibytes(now.of(&[Buffers, Pinned, HostBuffers])),
            now: Amount::of(now),
            gpu_bytes: now.on_gpu(),
            after_load: Amount::of(self.sum(|engine| engine.after_load)),
            after_first_inference: Amount::of(
                self.sum(|engine| engine.after_first_inference.unwrap_or(engine.after_load)),
            ),
            peak,
            // TensorRT's own objects in RAM cannot be counted; a CPU runtime is read off the heap's books.
            estimated: if self.is_on_gpu() {
                &["ram_mb", "total_mb"]
            } else {
                &["weights_mb", "scratch_mb", "ram_mb", "total_mb"]
            },
        }
    }
}

impl MemoryReport {
    /// `gpus` are those in use, each with the ledger of its shared scratch block.
    pub fn new(accounts: &Accounts, models: &[ModelMemory], gpus: &[(&'static Gpu, Arc<Ledger>)]) -> Self {
        let resident = Resident::now();
        let on_gpus: u64 = gpus.iter().map(|(gpu, _)| bytes_on(gpu)).sum();
        let gpu_source = gpus.first().map(|(gpu, _)| match (driver_bytes(gpu), gpu.integrated) {
            (None, _) => "allocations",
            (Some(_), true) => "nvmap",
            (Some(_), false) => "nvml",
        });
        let overhead = accounts.overhead.lock();
        let contexts: u64 = gpus.iter().filter_map(|(gpu, _)| overhead.contexts.get(&gpu.index)).sum();
        let runtime_ram = resident.from_files + overhead.anonymous;

        let on_cpu = |takes_turns: bool| {
            let models =
                models.iter().filter(move |model| !model.is_on_gpu() && model.engines[0].takes_turns == takes_turns);
            models.map(ModelMemory::scratch)
        };
        let mut scratch_ram = on_cpu(true).max().unwrap_or(0) + on_cpu(false).sum::<u64>();
        if scratch_ram > 0 {
            // Between runs that is free space in the heap, and runs of different models leave more of it.
            let in_use = overhead.anonymous + crate::util::heap::growth_since(overhead.heap_in_use) as u64;
            scratch_ram = scratch_ram.max(resident.anonymous().saturating_sub(in_use));
        }
        let scratch_gpu: u64 = gpus.iter().map(|(_, shared)| shared.now().total()).sum();
        let shared_ram = runtime_ram + scratch_ram;
        let shared_gpu = contexts + scratch_gpu;
        let attributed = shared_ram + shared_gpu + models.iter().map(|model| model.now().total()).sum::<u64>();

        // Each further process pays again for all that is no model's own, except the pages that come
        // from files, and each has a scratch block of its own.
        let unattributed = (resident.total + on_gpus).saturating_sub(attributed);
        let context = contexts / gpus.len().max(1) as u64;
        let contexts_apart: u64 = models.iter().map(|model| context * model.engines.len() as u64).sum();
        let further_processes = models.len().saturating_sub(1) as u64 * (overhead.anonymous + unattributed);
        let shared_scratches = models.iter().filter(|model| model.engines.iter().all(|engine| engine.takes_turns));
        let scratches: Vec<u64> = shared_scratches.map(ModelMemory::scratch).collect();
        let further_scratch = scratches.iter().sum::<u64>() - scratches.iter().max().unwrap_or(&0);
        let further = further_processes + contexts_apart.saturating_sub(contexts) + further_scratch;
        Self {
            unified: gpus.iter().all(|(gpu, _)| gpu.integrated),
            shared: SharedMemory {
                all: Amount::new(shared_ram, shared_gpu),
                runtime: Amount::new(runtime_ram, contexts),
                scratch: Amount::new(scratch_ram, scratch_gpu),
            },
            models: models.iter().map(ModelMemory::figures).collect(),
            process: ProcessMemory { rss_mb: mebibytes(resident.total), gpu_mb: mebibytes(on_gpus), gpu_source },
            unattributed_mb: rounded(mebibytes(resident.total + on_gpus) - mebibytes(attributed)),
            cameras_mb: None,
            separate_processes_mb: mebibytes(resident.total + on_gpus + further),
        }
    }

    pub fn add_cameras(&mut self, cameras: super::CameraMemory) {
        self.cameras_mb = Some(mebibytes(cameras.in_one_process));
        self.separate_processes_mb = rounded(self.separate_processes_mb + mebibytes(cameras.in_separate_processes));
    }
}
