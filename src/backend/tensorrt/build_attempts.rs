//! Builds one part of a model, and tries again with more to work with where that can help.

use std::time::Instant;

use super::build_job::BuildSettings;
use super::build_needs::BuildNeeds;
use super::builder::Builder;
use super::child::{self, ChildCommand, ChildExit, ChildReply};
use super::operators::{self, Adapted};
use crate::backend::{CacheLock, EngineSettings};
use crate::error::{Error, Result, refuse};
use crate::model::{Cache, HalfPrecision, digest};
use crate::util::activity::in_whole_seconds;

/// Where the cache counts each build's deaths.
const DEATHS_FOLDER: &str = "deaths";
/// A build that has died this often is not started again by a service that restarts.
const MAX_DEATHS: u32 = 2;
const NEEDS_MEMORY: &str = "A build needs up to 2 GB: stop other programs, or add swap";

pub enum BuildOutcome {
    /// With the needs that were enough.
    Built(BuildNeeds),
    /// TensorRT has no way to build this graph.
    Rejected(Error),
}

/// Lets builds that have died too often be started again.
pub fn forget_failed_builds(cache: &Cache) {
    for entry in cache.entries_in(DEATHS_FOLDER) {
        cache.remove(&entry);
    }
}

impl Builder {
    /// Leaves the plan in the cache.
    pub(super) fn build(
        &self,
        part: &Adapted,
        mut build: BuildSettings,
        settings: &EngineSettings,
        title: &str,
    ) -> Result<BuildOutcome> {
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
        let half = HalfPrecision {
            carried: build.half_tensors.iter().cloned().collect(),
            overflowing: build.overflowing_tensors.iter().cloned().collect(),
        };
        let bytes = part.for_parser(build.fp16.then_some(&half));
        self.cache.check_room(if build.fp16 { bytes.len() / 2 } else { bytes.len() } as u64)?;

        tracing::info!("{title}. That is done once, and can take 20 minutes or more on a Jetson");
        let start = Instant::now();
        let death = loop {
            build.keeps_timings = !settings.is_beside_others && !CacheLock::Running.is_held(&self.cache);
            match child::run(&self.request(ChildCommand::Build(build.clone()), settings), &bytes, title)? {
                ChildExit::Replied(ChildReply::Built | ChildReply::Tried(_)) => {
                    self.cache.remove(&deaths_entry);
                    tracing::info!("{title}: done in {}", in_whole_seconds(start.elapsed()));
                    return Ok(BuildOutcome::Built(build.needs));
                }
                ChildExit::Replied(ChildReply::NotBuilt(cause)) => {
                    let Some((needs, addition)) = build.needs.after_failure(&cause, self.version) else {
                        return Ok(BuildOutcome::Rejected(no_way_to_build(cause, &build)));
                    };
                    tracing::warn!("{title} again, now with {addition}, which takes more memory. Without: {cause}");
                    build.needs = needs;
                }
                ChildExit::Replied(ChildReply::Refused(cause)) => {
                    let remedy = operators::export_remedy(&part.lowered.onnx, self.version);
                    return Ok(BuildOutcome::Rejected(Error::refusal(cause).with_remedy(remedy)));
                }
                ChildExit::Replied(ChildReply::Failed(cause)) => return Err(Error::failure(cause)),
                ChildExit::Interrupted => return Err(Error::failure("the build was interrupted")),
                ChildExit::Replied(ChildReply::OutOfMemory(cause)) => {
                    break Error::failure(cause).with_remedy(NEEDS_MEMORY);
                }
                ChildExit::Replied(ChildReply::GpuFailed(cause)) => {
                    break Error::failure(cause).with_remedy("Stop other programs that use the GPU, and try again");
                }
                ChildExit::Killed | ChildExit::TimedOut => {
                    let cause = "the engine builder died: it was killed, most likely for lack of memory";
                    break Error::failure(cause).with_remedy(NEEDS_MEMORY);
                }
                ChildExit::Crashed(status) => {
                    break Error::failure(format!("the engine builder died ({status})")).with_remedy(NEEDS_MEMORY);
                }
            }
        };
        self.cache.keep_json(&deaths_entry, &(deaths + 1));
        Err(death)
    }
}

/// This is a refusal, since a service that restarted would spend the same time on the same end.
fn no_way_to_build(cause: String, build: &BuildSettings) -> Error {
    let in_fp32 = if build.fp16 { ", or try precision = \"fp32\"" } else { "" };
    Error::refusal(cause).with_remedy(format!("Simplify the model with `onnxsim`{in_fp32}"))
}
