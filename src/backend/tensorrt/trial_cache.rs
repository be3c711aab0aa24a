//! Keeps the results of trials from one start to the next.

use serde::{Deserialize, Serialize};

use crate::backend::cuda::Gpu;
use crate::backend::fast_paths::{TrialOutcome, TrialResult};
use crate::error::Result;
use crate::model::{Cache, digest};
use crate::util::build_id::build_id;

const FOLDER: &str = "trials";
/// Beyond this many the oldest are removed, since each build of tasuki and each model leaves its own.
const MAX_ENTRIES: usize = 256;

#[derive(Serialize, Deserialize)]
struct CachedTrial {
    conditions: String,
    result: TrialResult,
}

/// The results of one build of tasuki, with one driver and one kind of GPU.
pub struct TrialCache {
    cache: Cache,
    gpu: &'static Gpu,
}

impl TrialCache {
    pub fn new(cache: Cache, gpu: &'static Gpu) -> Self {
        Self { cache, gpu }
    }

    fn conditions(&self) -> String {
        let driver = Gpu::driver_version().unwrap_or(0);
        let l4t = std::fs::read_to_string("/etc/nv_tegra_release").unwrap_or_default();
        format!("tasuki build {}, CUDA {driver}, {} {}", build_id(), self.gpu.description(), l4t.trim())
    }

    fn entry(&self, key: &str) -> String {
        format!("{FOLDER}/{}.json", digest(&[self.conditions().as_bytes(), key.as_bytes()]))
    }

    pub fn get(&self, key: &str) -> Option<TrialOutcome> {
        self.cache.get_json::<CachedTrial>(&self.entry(key)).map(|cached| cached.result.outcome)
    }

    pub fn keep(&self, key: &str, result: &TrialResult) {
        let entry = self.entry(key);
        // The others go first, since the new entry would seem the oldest on a board whose clock is not set yet.
        for old in self.cache.entries_in(FOLDER).iter().rev().skip(MAX_ENTRIES - 1) {
            self.cache.remove(old);
        }
        self.cache.keep_json(&entry, &CachedTrial { conditions: self.conditions(), result: result.clone() });
    }
}

/// The results that earlier runs of this build on this GPU have left in the cache.
pub fn recorded_trials(cache: &Cache, device: usize) -> Result<Vec<TrialResult>> {
    let conditions = TrialCache::new(cache.clone(), Gpu::open(device)?).conditions();
    let records = cache.entries_in(FOLDER).into_iter().filter_map(|entry| cache.get_json::<CachedTrial>(&entry));
    let mut results: Vec<TrialResult> = Vec::new();
    for CachedTrial { result, .. } in records.filter(|record| record.conditions == conditions) {
        // The entries come oldest first, and there is one for each size, and for each way that a model has been cut.
        results.retain(|older| !older.is_about(result.path, result.model.as_deref()));
        results.push(result);
    }
    results.sort_by_key(|result| (result.path, result.model.clone()));
    Ok(results)
}
