//! Which fast paths one GPU uses: each verdict comes from the cache, or from a trial in a child.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::child::{self, Answer, Ending, Job};
use super::log::tells_of_no_memory;
use super::serve::MAX_TRIAL_SECONDS;
use crate::backend::EngineSettings;
use crate::backend::cuda::{Gpu, Graph};
use crate::backend::fast_paths::{FastPath, Outcome, Verdict};
use crate::error::{Error, Result};
use crate::model::{Cache, digest};

const FOLDER: &str = "trials";

/// A verdict in the cache.
#[derive(Serialize, Deserialize)]
struct Record {
    conditions: String,
    verdict: Verdict,
}

pub struct Trials {
    builder: Builder,
    are_enabled: bool,
    verdicts: Mutex<Vec<Verdict>>,
}

/// A verdict holds for one release of tasuki, one driver and one kind of GPU.
fn conditions_on(gpu: &Gpu) -> String {
    let driver = Gpu::driver_version().unwrap_or(0);
    let l4t = std::fs::read_to_string("/etc/nv_tegra_release").unwrap_or_default();
    format!("tasuki {}, CUDA {driver}, {} {}", env!("CARGO_PKG_VERSION"), gpu.description(), l4t.trim())
}

/// The verdicts that earlier runs on this GPU have left in the cache.
pub fn recorded_verdicts(cache: &Cache, device: usize) -> Result<Vec<Verdict>> {
    let conditions = conditions_on(Gpu::open(device)?);
    let records = cache.entries_in(FOLDER).into_iter().filter_map(|entry| cache.get_json::<Record>(&entry));
    let mut verdicts: Vec<Verdict> = Vec::new();
    for Record { verdict, .. } in records.filter(|record| record.conditions == conditions) {
        // The entries come oldest first, and a model has one for each way that it has been cut.
        verdicts.retain(|older| (older.path, &older.model) != (verdict.path, &verdict.model));
        verdicts.push(verdict);
    }
    verdicts.sort_by_key(|verdict| (verdict.path, verdict.model.clone()));
    Ok(verdicts)
}

impl Trials {
    /// Settles the paths that do not depend on a model.
    pub fn hold(builder: Builder, are_enabled: bool) -> Self {
        let this = Self { builder, are_enabled, verdicts: Mutex::default() };
        let not_a_jetson = (!this.builder.gpu.integrated).then_some("this GPU has memory of its own");
        let settings = EngineSettings::default();
        for (path, job, absence) in [
            (FastPath::MappedFrames, Job::TryMappedFrames, not_a_jetson),
            (FastPath::NvmmFrames, Job::TryNvmmFrames, not_a_jetson),
            (FastPath::Thinning, Job::TryThinning, None),
        ] {
            let outcome = this.outcome(path, None, absence, job, &settings, &[]);
            this.announce(Verdict { path, model: None, outcome });
        }
        this
    }

    /// For a model whose plans are in those entries of the cache, or else is `ready_plan`.
    pub fn try_graphs(&self, settings: &EngineSettings, plan_entries: Vec<String>, ready_plan: &[u8]) {
        let absence = (!Graph::is_supported()).then_some("they need CUDA 10.1, which came with JetPack 4.4");
        let job = Job::TryGraphs { plan_entries, input_size: settings.input_size };
        let (path, model) = (FastPath::CudaGraphs, Some(settings.name.clone()));
        let outcome = self.outcome(path, model.clone(), absence, job, settings, ready_plan);
        self.announce(Verdict { path, model, outcome });
    }

    pub fn is_used(&self, path: FastPath, model: Option<&str>) -> bool {
        self.verdicts.lock().iter().any(|it| it.path == path && it.model.as_deref() == model && it.is_used())
    }

    /// For a path that passed its trial and has now failed all the same. It is off until the next start.
    pub fn withdraw(&self, path: FastPath, model: Option<&str>, error: &Error) {
        self.announce(Verdict { path, model: model.map(String::from), outcome: Outcome::Faulty(error.to_string()) });
    }

    pub fn verdicts(&self) -> Vec<Verdict> {
        self.verdicts.lock().clone()
    }

    fn outcome(
        &self,
        path: FastPath,
        model: Option<String>,
        absence: Option<&str>,
        job: Job,
        settings: &EngineSettings,
        attachment: &[u8],
    ) -> Outcome {
        if let Some(cause) = if self.are_enabled { absence } else { Some("`fast_paths` is false") } {
            return Outcome::Absent(cause.into());
        }
        let (cache, conditions) = (&self.builder.cache, conditions_on(self.builder.gpu));
        let subject = format!("{conditions} {} {job:?}", self.builder.version);
        let entry = format!("{FOLDER}/{}.json", digest(&[subject.as_bytes(), attachment]));
        if let Some(record) = cache.get_json::<Record>(&entry) {
            return record.verdict.outcome;
        }
        let ending = child::run(&self.builder.request(job, settings), attachment, &format!("trying {}", path.title()));
        let outcome = match ending {
            Ok(Ending::Answered(Answer::Tried(Outcome::Faulty(cause)))) if tells_of_no_memory(&cause) => {
                Outcome::Untried(cause)
            }
            Ok(Ending::Answered(Answer::Tried(outcome))) => outcome,
            Ok(Ending::Answered(Answer::Refused(cause) | Answer::OutOfMemory(cause) | Answer::Failed(cause))) => {
                Outcome::Untried(cause)
            }
            Ok(Ending::Answered(Answer::Built)) => Outcome::Untried("the child did another job".into()),
            Ok(Ending::Killed) => Outcome::Untried("it was killed, most likely for lack of memory".into()),
            Ok(Ending::Interrupted) => Outcome::Untried("it was interrupted".into()),
            Ok(Ending::TimedOut) => Outcome::Faulty(format!("its trial did not end in {MAX_TRIAL_SECONDS} s")),
            Ok(Ending::Crashed(status)) => Outcome::Faulty(format!("its trial crashed ({status})")),
            Err(error) => Outcome::Untried(error.to_string()),
        };
        // What is absent may be installed, and is quick to look for again.
        if !matches!(outcome, Outcome::Untried(_) | Outcome::Absent(_)) {
            cache.keep_json(&entry, &Record { conditions, verdict: Verdict { path, model, outcome: outcome.clone() } });
        }
        outcome
    }

    /// Logs a verdict, unless it only repeats the last: a model is loaded again when it is cut otherwise.
    fn announce(&self, verdict: Verdict) {
        let mut verdicts = self.verdicts.lock();
        let earlier = verdicts.iter().position(|it| it.path == verdict.path && it.model == verdict.model);
        let kind = |verdict: &Verdict| std::mem::discriminant(&verdict.outcome);
        if earlier.is_none_or(|earlier| kind(&verdicts[earlier]) != kind(&verdict)) && self.are_enabled {
            if verdict.is_fault() {
                tracing::warn!("{verdict}");
            } else {
                tracing::info!("{verdict}");
            }
        }
        match earlier {
            Some(earlier) => verdicts[earlier] = verdict,
            None => verdicts.push(verdict),
        }
    }
}
