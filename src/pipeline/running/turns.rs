//! The thread of one copy of a model.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::model::{Finished, Model};
use super::submitter::{Grant, Input};
use crate::backoff::Backoff;
use crate::camera::{CameraState, Captured, Stamp};
use crate::error::{Error, Result};
use crate::pipeline::messages::{Event, Rate, Report, Subject, TurnSpan, rounded};
use crate::pipeline::runner::Runner;
use crate::schedule::RateChange;
use crate::vision::Findings;

/// A result between its first slice and its last.
struct UnderWay {
    ticket: u64,
    stamp: Stamp,
    kept: Option<Arc<Captured>>,
    subject: Option<Subject>,
    /// Of the crop, in the frame.
    top_left: [i32; 2],
}

impl Shared {
    fn model_of(&self, task: usize) -> &Model {
        &self.models[self.models.partition_point(|model| model.tasks.end <= task)]
    }

    pub(super) fn take_turns(&self, task: usize, mut runner: Runner) -> Result<()> {
        let model = self.model_of(task);
        let (mut under_way, mut backoff, mut is_failing) = (None, Backoff::up_to(Duration::from_secs(30)), false);
        while let Some(Grant { turn, input }) = self.submitter.wait_for_turn(task) {
            let start = self.submitter.now();
            let crop =
                input.as_ref().and_then(|input| Some(input.captured.frame.cropped(input.subject.as_ref()?.corners)));
            let frame = crop.as_ref().map(|(frame, _)| frame).or(input.as_ref().map(|input| &input.captured.frame));
            let outcome = match runner.run(turn.slice, frame) {
                Err(error) if error.is_fatal() => return Err(error),
                outcome => outcome,
            };
            let end = self.submitter.now();
            let changes = match &outcome {
                Ok(cost) => self.submitter.end_turn(task, Some(*cost)),
                Err(error) => {
                    self.set_fault(model, task, Some((error, true)));
                    self.submitter.end_turn(task, None)
                }
            };

            // All that follows overlaps the next model's turn.
            let top_left = crop.map_or([0; 2], |(_, top_left)| top_left);
            under_way = input.map(|input| self.begin(model, input, top_left)).or(under_way);
            let frame = under_way.as_ref().map_or(turn.frame, |job: &UnderWay| job.stamp.number);
            (self.sink)(Report::Turn(TurnSpan { task, model: model.index, slice: turn.slice, frame, start, end }));
            if let Err(error) = outcome {
                under_way.take().inspect(|job| self.hand_in(model, job.ticket, None));
                self.end_tracks_if_blind(model);
                self.stop.sleep(backoff.after_attempt(!std::mem::replace(&mut is_failing, true)));
                self.set_fault(model, task, Some((&error, false)));
            } else if let Some(job) = under_way.take_if(|_| turn.slice + 1 == runner.slices) {
                if std::mem::take(&mut is_failing) {
                    self.set_fault(model, task, None);
                }
                self.hand_in(model, job.ticket, Some(finish(model, job, &mut runner)));
                self.end_tracks_if_blind(model);
            }
            changes.iter().for_each(|change| self.announce(change));
        }
        Ok(())
    }

    /// A result that was under way when the model stopped seeing must not stand for ever.
    fn end_tracks_if_blind(&self, model: &Model) {
        let mut sources = std::iter::successors(Some(model), |model| model.on.map(|parent| &self.models[parent]));
        if sources.any(|model| model.is_paused() || model.is_failing())
            || self.cameras[model.camera].status.lock().state == CameraState::Lost
        {
            self.end_tracks(model);
        }
    }

    fn begin(&self, model: &Model, input: Input, top_left: [i32; 2]) -> UnderWay {
        let Input { ticket, captured, subject } = input;
        let is_needed = model.needs_pixels_afterwards() || subject.is_none() && self.cameras[model.camera].is_watched();
        // A crop's frame is a copy already.
        let kept = is_needed.then(|| if subject.is_some() { captured.clone() } else { Arc::new(captured.detached()) });
        UnderWay { ticket, stamp: captured.stamp, kept, subject, top_left }
    }

    /// `fault` has the error, and whether the copy rests for now. A change between working and
    /// failing is announced.
    fn set_fault(&self, model: &Model, task: usize, fault: Option<(&Error, bool)>) {
        let (name, mut controls) = (model.name.to_string(), model.controls.lock());
        match fault {
            Some((error, is_resting)) => {
                if controls.faults.insert(task, (error.to_string(), is_resting)).is_none() {
                    tracing::warn!("model {name}: {error}. It will be tried again while the others go on");
                    self.events.publish(Event::ModelFailed { model: name, reason: error.to_string() });
                }
            }
            None => {
                controls.faults.remove(&task);
                tracing::info!("model {name} works again");
                self.events.publish(Event::ModelBack { model: name });
            }
        }
        self.apply_pauses(model, &controls);
    }

    fn announce(&self, change: &RateChange) {
        let model = self.model_of(change.task);
        let target_fps = model.controls.lock().fps.unwrap_or(change.asked_fps);
        let others = model.tasks.clone().filter(|task| *task != change.task);
        let of_others: f64 =
            self.submitter.inspect(|scheduler| others.filter_map(|task| scheduler.granted_fps(task)).sum());
        let own_target = target_fps / model.tasks.len() as f64;
        let fps = of_others + if change.fps >= change.asked_fps { own_target } else { change.fps };
        let is_restored = fps >= target_fps * (1.0 - 1e-9);
        let fps = if is_restored { target_fps } else { rounded(fps) };
        let cause = self.conditions.lock().cause_of_slowness.clone().filter(|_| !is_restored);
        let why = cause.as_ref().map_or(String::new(), |cause| format!(", and {cause}"));
        let load = format!("the target rates need {:.0}% of the device{why}", change.load * 100.0);
        let rate = Rate { model: model.name.to_string(), fps, target_fps, utilization: rounded(change.load), cause };
        self.events.publish(if is_restored {
            tracing::info!("model {}: back at {fps} FPS", model.name);
            Event::RateRestored(rate)
        } else if change.fps > change.previous_fps {
            tracing::info!("model {}: raised to {fps} of {target_fps} FPS; {load}", model.name);
            Event::RateRaised(rate)
        } else {
            tracing::warn!("model {}: lowered to {fps} of {target_fps} FPS; {load}", model.name);
            Event::RateLowered(rate)
        });
    }
}

fn finish(model: &Model, job: UnderWay, runner: &mut Runner) -> Finished {
    let (threshold, lowest_score) = model.thresholds();
    runner.interpretation.iter_mut().for_each(|it| it.decoder.threshold = lowest_score);
    let mut inference = runner.finish();
    if let Findings::Detections(detections) = &mut inference.findings {
        for corners in detections.iter_mut().map(|detection| &mut detection.corners) {
            *corners = std::array::from_fn(|index| corners[index] + job.top_left[index % 2] as f32);
        }
    }
    Finished { stamp: job.stamp, kept: job.kept, subject: job.subject, inference, threshold }
}
