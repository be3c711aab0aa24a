//! Which fast paths one GPU uses: each result comes from the cache, or from a trial in a child.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::child::{self, ChildCommand, ChildExit, ChildReply};
use super::log::tells_of_no_memory;
use super::serve::MAX_TRIAL_SECONDS;
use crate::backend::EngineSettings;
use crate::backend::cuda::{Gpu, Graph};
use crate::backend::fast_paths::{FastPath, TrialOutcome, TrialResult};
use crate::error::{Error, Result};
use crate::model::{Cache, digest};

const FOLDER: &str = "trials";

/// A result in the cache.
#[derive(Serialize, Deserialize)]
struct CachedTrial {
    conditions: String,
    #[serde(rename = "verdict")]
    result: TrialResult,
}

pub struct Trials {
    builder: Builder,
    pub are_enabled: bool,
    /// The status reads these, so the lock is never held through a trial or while logging.
    results: Mutex<Vec<TrialResult>>,
}

/// A result holds for one release of tasuki, one driver and one kind of GPU.
fn conditions_on(gpu: &Gpu) -> String {
    let driver = Gpu::driver_version().unwrap_or(0);
    let l4t = std::fs::read_to_string("/etc/nv_tegra_release").unwrap_or_default();
    format!("tasuki {}, CUDA {driver}, {} {}", env!("CARGO_PKG_VERSION"), gpu.description(), l4t.trim())
}

/// The results that earlier runs on this GPU have left in the cache.
pub fn recorded_trials(cache: &Cache, device: usize) -> Result<Vec<TrialResult>> {
    let conditions = conditions_on(Gpu::open(device)?);
    let records = cache.entries_in(FOLDER).into_iter().filter_map(|entry| cache.get_json::<CachedTrial>(&entry));
    let mut results: Vec<TrialResult> = Vec::new();
    for CachedTrial { result, .. } in records.filter(|record| record.conditions == conditions) {
        // The entries come oldest first, and a model has one for each way that it has been cut.
        results.retain(|older| !older.is_about(result.path, result.model.as_deref()));
        results.push(result);
    }
    results.sort_by_key(|result| (result.path, result.model.clone()));
    Ok(results)
}

impl Trials {
    /// Tries the paths that do not depend on a model.
    pub fn run(builder: Builder, are_enabled: bool) -> Self {
        let this = Self { builder, are_enabled, results: Mutex::default() };
        let not_a_jetson = (!this.builder.gpu.integrated).then_some("this GPU has memory of its own");
        let settings = EngineSettings::default();
        for (path, command, absence) in [
            (FastPath::MappedFrames, ChildCommand::TryMappedFrames, not_a_jetson),
            (FastPath::NvmmFrames, ChildCommand::TryNvmmFrames, not_a_jetson),
            (FastPath::Thinning, ChildCommand::TryThinning, None),
        ] {
            let outcome = this.outcome(path, None, absence, command, &settings, &[]);
            this.announce(TrialResult { path, model: None, outcome });
        }
        this
    }

    /// Tries CUDA graphs for a model whose plans are in those entries of the cache, or else is `ready_plan`.
    pub fn try_graphs(&self, settings: &EngineSettings, plan_entries: Vec<String>, ready_plan: &[u8]) {
        let absence = (!Graph::is_supported()).then_some("they need CUDA 10.1, which came with JetPack 4.4");
        let command = ChildCommand::TryGraphs { plan_entries, input_size: settings.input_size };
        let path = FastPath::CudaGraphs;
        let model = Some(settings.name.clone());
        let outcome = self.outcome(path, model.clone(), absence, command, settings, ready_plan);
        self.announce(TrialResult { path, model, outcome });
    }

    pub fn is_used(&self, path: FastPath, model: Option<&str>) -> bool {
        self.results.lock().iter().any(|result| result.is_about(path, model) && result.is_used())
    }

    /// Turns off, until the next start, a path that passed its trial and has now failed all the same.
    pub fn withdraw(&self, path: FastPath, model: Option<&str>, error: &Error) {
        self.announce(TrialResult {
            path,
            model: model.map(String::from),
            outcome: TrialOutcome::Faulty(error.to_string()),
        });
    }

    pub fn results(&self) -> Vec<TrialResult> {
        self.results.lock().clone()
    }

    fn outcome(
        &self,
        path: FastPath,
        model: Option<String>,
        absence: Option<&str>,
        command: ChildCommand,
        settings: &EngineSettings,
        attachment: &[u8],
    ) -> TrialOutcome {
        if let Some(cause) = if self.are_enabled { absence } else { Some("`fast_paths` is false") } {
            return TrialOutcome::Absent(cause.into());
        }
        let cache = &self.builder.cache;
        let conditions = conditions_on(self.builder.gpu);
        let subject = format!("{conditions} {} {command:?}", self.builder.version);
        let entry = format!("{FOLDER}/{}.json", digest(&[subject.as_bytes(), attachment]));
        if let Some(record) = cache.get_json::<CachedTrial>(&entry) {
            return record.result.outcome;
        }
        let ending =
            child::run(&self.builder.request(command, settings), attachment, &format!("trying {}", path.title()));
        let outcome = match ending {
            Ok(ChildExit::Replied(ChildReply::Tried(TrialOutcome::Faulty(cause)))) if tells_of_no_memory(&cause) => {
                TrialOutcome::Untried(cause)
            }
            Ok(ChildExit::Replied(ChildReply::Tried(outcome))) => outcome,
            Ok(ChildExit::Replied(
                ChildReply::Refused(cause) | ChildReply::OutOfMemory(cause) | ChildReply::Failed(cause),
            )) => TrialOutcome::Untried(cause),
            Ok(ChildExit::Replied(ChildReply::Built)) => {
                TrialOutcome::Untried("the child built an engine instead".into())
            }
            Ok(ChildExit::Killed) => TrialOutcome::Untried("it was killed, most likely for lack of memory".into()),
            Ok(ChildExit::Interrupted) => TrialOutcome::Untried("it was interrupted".into()),
            Ok(ChildExit::TimedOut) => TrialOutcome::Faulty(format!("its trial did not end in {MAX_TRIAL_SECONDS} s")),
            Ok(ChildExit::Crashed(status)) => TrialOutcome::Faulty(format!("its trial crashed ({status})")),
            Err(error) => TrialOutcome::Untried(error.to_string()),
        };
        // What is absent may be installed, and is quick to look for again.
        if !matches!(outcome, TrialOutcome::Untried(_) | TrialOutcome::Absent(_)) {
            cache.keep_json(
                &entry,
                &CachedTrial { conditions, result: TrialResult { path, model, outcome: outcome.clone() } },
            );
        }
        outcome
    }

    /// Keeps a result, and logs it unless it only repeats the last: a model is loaded again when it is cut otherwise.
    fn announce(&self, result: TrialResult) {
        let earlier = self.replace(result.clone());
        let kind = |result: &TrialResult| std::mem::discriminant(&result.outcome);
        if !self.are_enabled || earlier.is_some_and(|earlier| kind(&earlier) == kind(&result)) {
            return;
        }
        if result.is_fault() {
            tracing::warn!("{result}");
        } else {
            tracing::info!("{result}");
        }
    }

    /// Returns the earlier result for the same path and model.
    fn replace(&self, result: TrialResult) -> Option<TrialResult> {
        let mut results = self.results.lock();
        match results.iter_mut().find(|earlier| earlier.is_about(result.path, result.model.as_deref())) {
            Some(earlier) => Some(std::mem::replace(earlier, result)),
            None => {
                results.push(result);
                None
            }
        }
    }
}
