//! What the process and each model take in memory, and the limit on it.

mod cameras;
mod report;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::{Charge, Gpu, Ledger, MemoryKind, Usage};
use crate::error::{Result, refuse};
use crate::telemetry::{DiscreteGpus, Resident, memory_info, nvmap_bytes_of_this_process};
use crate::util::heap::give_back_free_memory;
pub use cameras::CameraMemory;
pub use report::{Amount, MemoryReport, ModelMemory, mebibytes};

/// On RAM with an integrated GPU's memory, and on each discrete GPU's by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryLimit {
    Share(f64),
    Bytes(u64),
}

/// What one engine holds.
#[derive(Clone)]
pub struct EngineMemory {
    pub ledger: Arc<Ledger>,
    pub after_load: Usage,
    pub after_first_inference: Option<Usage>,
    /// What it needs while it runs, wherever that is counted.
    pub scratch: u64,
    /// Counts the outputs that are kept to choose a decoder by.
    pub kept_outputs: Option<Arc<Charge>>,
    pub takes_turns: bool,
    pub is_on_gpu: bool,
}

#[derive(Clone, Copy)]
pub struct Need {
    pub ram: u64,
    pub on_gpu: Option<(&'static Gpu, u64)>,
}

impl Need {
    pub fn in_ram(ram: u64) -> Self {
        Self { ram, on_gpu: None }
    }
}

/// What is paid once, however many models there are.
#[derive(Default)]
struct Overhead {
    anonymous: u64,
    /// What the heap had handed out by then.
    heap_in_use: u32,
    /// The size of each GPU's context, by its index, once an engine has been loaded on it.
    contexts: BTreeMap<usize, u64>,
}

pub struct Accounts {
    limit: Option<MemoryLimit>,
    overhead: Mutex<Overhead>,
}

/// How much resident memory `work` needs beyond what the heap has in use.
pub fn heap_growth<T>(work: impl FnOnce() -> T) -> (T, u64) {
    give_back_free_memory();
    let before = Resident::now().anonymous();
    (work(), Resident::now().anonymous().saturating_sub(before))
}

/// How much resident memory is still in use after `work`.
pub fn resident_kept_by<T>(work: impl FnOnce() -> T) -> (T, u64) {
    heap_growth(|| {
        let outcome = work();
        give_back_free_memory();
        outcome
    })
}

/// The driver's own figure for this process on that GPU.
fn driver_bytes(gpu: &Gpu) -> Option<u64> {
    match &gpu.bus_id {
        Some(bus_id) => DiscreteGpus::bytes_of_this_process(bus_id),
        // Page-locked memory comes from nvmap too, and is counted as RAM.
        None => nvmap_bytes_of_this_process().map(|all| all.saturating_sub(gpu.ledger.now().of(&[MemoryKind::Pinned]))),
    }
}

fn bytes_on(gpu: &Gpu) -> u64 {
    driver_bytes(gpu).unwrap_or_else(|| gpu.ledger.now().on_gpu())
}

impl Accounts {
    /// It is opened after the back end, and before any model is read.
    pub fn open(limit: Option<MemoryLimit>) -> Self {
        give_back_free_memory();
        Self {
            limit,
            overhead: Mutex::new(Overhead {
                anonymous: Resident::now().anonymous(),
                heap_in_use: crate::util::heap::in_use(),
                ..Overhead::default()
            }),
        }
    }

    /// Does work whose memory is no model's, such as opening a back end after the start.
    pub fn as_overhead<T>(&self, work: impl FnOnce() -> T) -> T {
        let (outcome, kept) = crate::util::heap::kept_by(work);
        let mut overhead = self.overhead.lock();
        overhead.anonymous += kept as u64;
        overhead.heap_in_use = overhead.heap_in_use.wrapping_add(kept as u32);
        outcome
    }

    /// The first engine on a GPU makes TensorRT load its libraries. That is not the model's cost.
    pub fn loading<T>(&self, gpu: Option<&Gpu>, ledger: &Ledger, load: impl FnOnce() -> T) -> T {
        let Some(gpu) = gpu.filter(|gpu| !self.overhead.lock().contexts.contains_key(&gpu.index)) else {
            return load();
        };
        let (loaded, growth) = resident_kept_by(load);
        // The status takes this lock too, so the driver is asked first.
        let context = bytes_on(gpu).saturating_sub(gpu.ledger.now().on_gpu());
        let mut overhead = self.overhead.lock();
        overhead.anonymous += growth.saturating_sub(ledger.now().in_ram());
        overhead.contexts.insert(gpu.index, context);
        loaded
    }

    /// Refuses what would take the process past `memory_limit`.
    pub fn admit(&self, need: Need) -> Result<()> {
        let Some(limit) = self.limit else { return Ok(()) };
        give_back_free_memory();
        let integrated: u64 = Gpu::in_use().into_iter().filter(|gpu| gpu.integrated).map(bytes_on).sum();
        let ram = need.ram + need.on_gpu.filter(|(gpu, _)| gpu.integrated).map_or(0, |(_, bytes)| bytes);
        check(limit, "RAM", memory_info("MemTotal").unwrap_or(u64::MAX), Resident::now().total + integrated, ram)?;
        let Some((gpu, bytes)) = need.on_gpu.filter(|(gpu, _)| !gpu.integrated) else { return Ok(()) };
        check(limit, &format!("GPU {}'s memory", gpu.index), gpu.total_memory as u64, bytes_on(gpu), bytes)
    }
}

fn check(limit: MemoryLimit, memory: &str, total: u64, used: u64, needed: u64) -> Result<()> {
    let allowed = match limit {
        MemoryLimit::Share(share) => (total as f64 * share) as u64,
        MemoryLimit::Bytes(bytes) => bytes,
    };
    if used + needed > allowed {
        let [needed, left, allowed, used] = [needed, allowed.saturating_sub(used), allowed, used].map(mebibytes);
        refuse!(
            "it needs {needed:.1} MiB more of {memory}, and {left:.1} MiB are left: `memory_limit` is {allowed:.0} MiB, \
             and the process has {used:.1}. Raise the limit, or run fewer or smaller models"
        );
    }
    Ok(())
}
