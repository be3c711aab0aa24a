//! The figures of `tasuki memory` and of telemetry. The rows add up to the process.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Accounts, Holdings, bytes_on, driver_bytes};
use crate::backend::Purpose::{Buffers, HostBuffers, HostWeights, Pinned, Scratch, Weights};
use crate::backend::{Gpu, Ledger, Usage};
use crate::error::Result;
use crate::pipeline::runner::Runner;
use crate::pipeline::{Lineup, rounded};
use crate::telemetry::Resident;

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
pub struct ModelMemory {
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
    pub models: Vec<ModelMemory>,
    pub process: ProcessMemory,
    pub unattributed_mb: f64,
    /// An estimate for the same models in a process each.
    pub separate_processes_mb: f64,
}

fn by_name<S: serde::Serializer>(models: &[ModelMemory], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(models.iter().map(|model| (&model.name, model)))
}

struct Member {
    name: String,
    copies: Vec<Holdings>,
    is_on_gpu: bool,
}

/// All that is loaded, to be counted at any time.
pub struct Census {
    accounts: Arc<Accounts>,
    models: Vec<Member>,
    /// Each with the ledger of its shared scratch block.
    pub gpus: Vec<(&'static Gpu, Arc<Ledger>)>,
}

impl Lineup {
    pub fn census(&self, runners: &[Runner]) -> Census {
        let member = |tasks: std::ops::Range<usize>| Member {
            name: self.workload.tasks[tasks.start].name.clone(),
            is_on_gpu: runners[tasks.start].is_on_gpu,
            copies: runners[tasks].iter().map(|runner| runner.holdings.clone()).collect(),
        };
        let gpus = self.networks.iter().filter_map(|network| network.backend.gpu());
        let gpus: BTreeMap<usize, _> = gpus.map(|used| (used.0.index, used)).collect();
        let models = self.workload.models().into_iter().map(member).collect();
        Census { accounts: self.accounts.clone(), models, gpus: gpus.into_values().collect() }
    }

    /// Loads every model, runs each a few times, and counts.
    pub fn weigh(mut self) -> Result<MemoryReport> {
        let mut runners = self.take_runners()?;
        let (census, frames) = (self.census(&runners), std::mem::take(&mut self.sample_frames));
        let cameras: Vec<usize> = self.workload.tasks.iter().map(|task| task.camera).collect();
        // With it go the models' files, as they do when the appliance starts.
        drop(self);
        crate::heap::give_back_free_memory();
        for _ in 0..3 {
            for (runner, camera) in
                runners.iter_mut().zip(&cameras).filter(|(runner, _)| runner.interpretation.is_some())
            {
                runner.run_whole(&frames[*camera])?;
                runner.finish();
            }
        }
        Ok(census.report())
    }
}

impl Member {
    fn sum(&self, usage: impl Fn(&Holdings) -> Usage) -> Usage {
        self.copies.iter().map(usage).sum()
    }

    fn now(&self) -> Usage {
        self.sum(|copy| copy.ledger.now())
    }

    fn scratch(&self) -> u64 {
        self.copies.iter().map(|copy| copy.scratch).sum()
    }

    fn figures(&self) -> ModelMemory {
        let now = self.now();
        let mut peak = Amount::of(self.sum(|copy| copy.ledger.peak()));
        if !self.is_on_gpu {
            peak = Amount::new(now.total() + self.scratch(), 0);
        }
        ModelMemory {
            name: self.name.clone(),
            weights_mb: mebibytes(now.of(&[Weights, HostWeights])),
            scratch_mb: mebibytes(self.scratch()),
            scratch_shared: now.of(&[Scratch]) == 0,
            io_mb: mebibytes(now.of(&[Buffers, Pinned, HostBuffers])),
            now: Amount::of(now),
            gpu_bytes: now.on_gpu(),
            after_load: Amount::of(self.sum(|copy| copy.after_load)),
            after_first_inference: Amount::of(self.sum(|copy| copy.after_first_inference.unwrap_or(copy.after_load))),
            peak,
            // TensorRT's own objects in RAM cannot be counted; a CPU runtime is read off the heap's books.
            estimated: if self.is_on_gpu {
                &["ram_mb", "total_mb"]
            } else {
                &["weights_mb", "scratch_mb", "ram_mb", "total_mb"]
            },
        }
    }
}

impl Census {
    pub fn bytes_of(&self, model: usize) -> u64 {
        self.models[model].now().total()
    }

    pub fn report(&self) -> MemoryReport {
        let resident = Resident::now();
        let on_gpus: u64 = self.gpus.iter().map(|(gpu, _)| bytes_on(gpu)).sum();
        let gpu_source = self.gpus.first().map(|(gpu, _)| match (driver_bytes(gpu), gpu.integrated) {
            (None, _) => "allocations",
            (Some(_), true) => "nvmap",
            (Some(_), false) => "nvml",
        });
        let overhead = self.accounts.overhead.lock();
        let contexts: u64 = self.gpus.iter().filter_map(|(gpu, _)| overhead.contexts.get(&gpu.index)).sum();
        let runtime_ram = resident.from_files + overhead.anonymous;

        let on_cpu = |takes_turns: bool| {
            let models =
                self.models.iter().filter(move |model| !model.is_on_gpu && model.copies[0].takes_turns == takes_turns);
            models.map(Member::scratch)
        };
        let mut scratch_ram = on_cpu(true).max().unwrap_or(0) + on_cpu(false).sum::<u64>();
        if scratch_ram > 0 {
            // Between runs that is free space in the heap, and runs of different models leave more of it.
            let in_use = overhead.anonymous + crate::heap::growth_since(overhead.heap_in_use) as u64;
            scratch_ram = scratch_ram.max(resident.anonymous().saturating_sub(in_use));
        }
        let scratch_gpu: u64 = self.gpus.iter().map(|(_, shared)| shared.now().total()).sum();
        let shared = [runtime_ram + scratch_ram, contexts + scratch_gpu];
        let attributed = shared[0] + shared[1] + self.models.iter().map(|model| model.now().total()).sum::<u64>();

        // Pages that come from files are shared between processes too.
        let context = contexts / self.gpus.len().max(1) as u64;
        let runtime = |model: &Member| overhead.anonymous + context * model.copies.len() as u64;
        let alone =
            |model: &Member| runtime(model) + model.now().total() - model.now().of(&[Scratch]) + model.scratch();
        let unattributed = (resident.total + on_gpus).saturating_sub(attributed);
        MemoryReport {
            unified: self.gpus.iter().all(|(gpu, _)| gpu.integrated),
            shared: SharedMemory {
                all: Amount::new(shared[0], shared[1]),
                runtime: Amount::new(runtime_ram, contexts),
                scratch: Amount::new(scratch_ram, scratch_gpu),
            },
            models: self.models.iter().map(Member::figures).collect(),
            process: ProcessMemory { rss_mb: mebibytes(resident.total), gpu_mb: mebibytes(on_gpus), gpu_source },
            unattributed_mb: rounded(mebibytes(resident.total + on_gpus) - mebibytes(attributed)),
            separate_processes_mb: mebibytes(
                resident.from_files + unattributed + self.models.iter().map(alone).sum::<u64>(),
            ),
        }
    }
}
