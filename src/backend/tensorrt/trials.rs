//! Which fast paths one GPU uses: each result comes from the cache, or from a trial in a child.

use std::mem::discriminant;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::builder::Builder;
use super::child::{self, ChildCommand, ChildExit, ChildReply};
use super::log::tells_of_no_memory;
use super::serve::MAX_TRIAL_SECONDS;
use super::trial_cache::TrialCache;
use crate::backend::EngineSettings;
use crate::backend::cuda::Graph;
use crate::backend::fast_paths::{FastPath, TrialOutcome, TrialResult, TrialSizes};
use crate::error::{Error, Result};
use crate::model::digest;

/// One trial that may have to be held.
struct Trial<'a> {
    path: FastPath,
    model: Option<&'a str>,
    sizes: Option<String>,
    /// Why this machine cannot have the path.
    absence: Option<&'static str>,
    command: ChildCommand,
    attachment: &'a [u8],
    settings: &'a EngineSettings,
}

/// The result that is in force for one path, or for one model's graphs.
struct CurrentResult {
    /// It changes with anything that the trial was given.
    key: String,
    result: TrialResult,
}

pub struct Trials {
    builder: Builder,
    cache: TrialCache,
    pub are_enabled: bool,
    sizes: Mutex<TrialSizes>,
    /// The status reads these, so the lock is never held through a trial or while logging.
    current: Mutex<Vec<CurrentResult>>,
    /// A turn reads this in place of `current`, whose lock a thread of low priority may hold.
    uses_thinning: AtomicBool,
}

impl Trials {
    pub fn new(builder: Builder, are_enabled: bool) -> Self {
        let cache = TrialCache::new(builder.cache.clone(), builder.gpu);
        Self {
            builder,
            cache,
            are_enabled,
            sizes: Mutex::default(),
            current: Mutex::default(),
            uses_thinning: AtomicBool::new(false),
        }
    }

    /// Has later trials held at these sizes, unless larger ones are in use.
    pub fn include_sizes(&self, sizes: TrialSizes) {
        self.sizes.lock().include(sizes);
    }

    /// Tries the paths that all models on the GPU share, unless they have been tried at the sizes that are now in use.
    pub fn try_shared_paths(&self, is_beside_others: bool) {
        let sizes = *self.sizes.lock();
        let frame = sizes.frame();
        let input = sizes.input();
        let table = sizes.table();
        let settings = &EngineSettings { is_beside_others, ..EngineSettings::default() };
        let trial = |path, sizes, absence, command| Trial {
            path,
            model: None,
            sizes: Some(sizes),
            absence,
            command,
            attachment: &[],
            settings,
        };
        let not_a_jetson = (!self.builder.gpu.integrated).then_some("this GPU has memory of its own");
        for trial in [
            trial(
                FastPath::MappedFrames,
                format!("frames of {frame} and an input of {input}"),
                not_a_jetson,
                ChildCommand::TryMappedFrames { frame, input },
            ),
            trial(
                FastPath::NvmmFrames,
                format!("frames of {frame}"),
                not_a_jetson,
                ChildCommand::TryNvmmFrames { frame },
            ),
            trial(FastPath::Thinning, format!("a table of {table}"), None, ChildCommand::TryThinning { table }),
        ] {
            // Larger sizes can change only a timing. Beside running models they wait for the next start, since a
            // trial would disturb the models and its timing would be worthless.
            let is_open = |earlier: TrialResult| earlier.outcome.is_timing() && !is_beside_others;
            if self.result(trial.path, None).is_none_or(is_open) {
                self.decide(trial);
            }
        }
        self.uses_thinning.store(self.is_used(FastPath::Thinning, None), Ordering::Relaxed);
    }

    /// This can change while an engine runs, when a model with a larger table is loaded.
    pub fn uses_thinning(&self) -> bool {
        self.uses_thinning.load(Ordering::Relaxed)
    }

    /// Tries CUDA graphs for a model whose plans are in those entries of the cache, or else is `ready_plan`.
    pub fn try_graphs(&self, settings: &EngineSettings, plan_entries: Vec<String>, ready_plan: &[u8]) {
        self.decide(Trial {
            path: FastPath::CudaGraphs,
            model: Some(&settings.name),
            sizes: None,
            absence: (!Graph::is_supported()).then_some("they need CUDA 10.1, which came with JetPack 4.4"),
            command: ChildCommand::TryGraphs { plan_entries, input_size: settings.input_size },
            attachment: ready_plan,
            settings,
        });
    }

    pub fn is_used(&self, path: FastPath, model: Option<&str>) -> bool {
        self.current.lock().iter().any(|current| current.result.is_about(path, model) && current.result.is_used())
    }

    /// Turns off, until the next start, a path that passed its trial and has now failed all the same.
    pub fn withdraw(&self, path: FastPath, model: Option<&str>, error: &Error) {
        let outcome = TrialOutcome::Failed(error.to_string());
        let result = TrialResult { path, model: model.map(String::from), sizes: None, outcome };
        self.announce(CurrentResult { key: self.key_in_force(path, model).unwrap_or_default(), result });
    }

    pub fn results(&self) -> Vec<TrialResult> {
        let mut results: Vec<TrialResult> = self.current.lock().iter().map(|current| current.result.clone()).collect();
        results.sort_by_key(|result| result.path);
        results
    }

    fn result(&self, path: FastPath, model: Option<&str>) -> Option<TrialResult> {
        self.results().into_iter().find(|result| result.is_about(path, model))
    }

    fn key_in_force(&self, path: FastPath, model: Option<&str>) -> Option<String> {
        let all = self.current.lock();
        all.iter().find(|current| current.result.is_about(path, model)).map(|current| current.key.clone())
    }

    fn decide(&self, trial: Trial) {
        let subject = format!("{} {:?} {:?}", self.builder.version, trial.command, trial.settings.plugins);
        let key = digest(&[subject.as_bytes(), trial.attachment]);
        if self.key_in_force(trial.path, trial.model).is_some_and(|in_force| in_force == key) {
            return;
        }
        let result_of = |outcome| TrialResult {
            path: trial.path,
            model: trial.model.map(String::from),
            sizes: trial.sizes.clone(),
            outcome,
        };
        let absence = if self.are_enabled { trial.absence } else { Some("`fast_paths` is false") };
        let result = if let Some(cause) = absence {
            result_of(TrialOutcome::Absent(cause.into()))
        } else if let Some(outcome) = self.cache.get(&key) {
            result_of(outcome)
        } else {
            let request = self.builder.request(trial.command, trial.settings);
            let ending = child::run(&request, trial.attachment, &format!("trying {}", trial.path.title()));
            let result = result_of(outcome_of(ending));
            // A failure may have come from the moment or from the environment, and what is absent may be installed.
            let is_sound_timing = result.outcome.is_timing() && !trial.settings.is_beside_others;
            if is_sound_timing || result.outcome == TrialOutcome::WrongValues {
                self.cache.keep(&key, &result);
            }
            result
        };
        self.announce(CurrentResult { key, result });
    }

    /// Puts a result in force, and logs it unless it only repeats the last: a model is loaded again when it is cut
    /// otherwise.
    fn announce(&self, new: CurrentResult) {
        let result = new.result.clone();
        let earlier = self.replace(new);
        let is_repeat = earlier.is_some_and(|earlier| {
            discriminant(&earlier.outcome) == discriminant(&result.outcome) && earlier.sizes == result.sizes
        });
        if !self.are_enabled || is_repeat {
            return;
        }
        if result.is_fault() {
            tracing::warn!("{result}");
        } else {
            tracing::info!("{result}");
        }
    }

    /// Returns the earlier result for the same path and model.
    fn replace(&self, new: CurrentResult) -> Option<TrialResult> {
        let mut all = self.current.lock();
        match all.iter_mut().find(|earlier| earlier.result.is_about(new.result.path, new.result.model.as_deref())) {
            Some(earlier) => Some(std::mem::replace(earlier, new).result),
            None => {
                all.push(new);
                None
            }
        }
    }
}

fn outcome_of(ending: Result<ChildExit>) -> TrialOutcome {
    match ending {
        Ok(ChildExit::Replied(ChildReply::Tried(TrialOutcome::Failed(cause)))) if tells_of_no_memory(&cause) => {
            TrialOutcome::Untried(cause)
        }
        Ok(ChildExit::Replied(ChildReply::Tried(outcome))) => outcome,
        Ok(ChildExit::Replied(
            ChildReply::Refused(cause) | ChildReply::OutOfMemory(cause) | ChildReply::Failed(cause),
        )) => TrialOutcome::Untried(cause),
        Ok(ChildExit::Replied(ChildReply::Built | ChildReply::NotBuilt(_) | ChildReply::GpuFailed(_))) => {
            TrialOutcome::Untried("the child built an engine instead".into())
        }
        Ok(ChildExit::Killed) => TrialOutcome::Untried("it was killed, most likely for lack of memory".into()),
        Ok(ChildExit::Interrupted) => TrialOutcome::Untried("it was interrupted".into()),
        Ok(ChildExit::TimedOut) => TrialOutcome::Failed(format!("its trial did not end in {MAX_TRIAL_SECONDS} s")),
        Ok(ChildExit::Crashed(status)) => TrialOutcome::Failed(format!("its trial crashed ({status})")),
        Err(error) => TrialOutcome::Untried(error.to_string()),
    }
}
