//! The one way from a model's outputs to results, events and crops: decode, merge, track, count, alert. `run`,
//! `infer` and serving all use it, and so give the same answers. It has no thread, clock or lock.

mod alerts;
mod clock;
mod details;
mod setup;
mod stays;
#[cfg(test)]
mod tests;
mod totals;
mod track_events;
mod tracking;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

pub use details::CascadeVote;
pub use setup::{CascadeSetup, Setup};
pub use stays::ModelStays;
pub use totals::{CountsByLabel, PlaceTotals, totals_key};
pub use tracking::Visibility;
use tracking::{CameraTracks, GoodResult};

use super::interpretation::Interpretation;
use super::item::EngineOutput;
use super::messages::{Identity, Inference, Origin, PendingEvent, ResultMessage, Subject};
use crate::camera::{Captured, Stamp};
use crate::error::{Error, Result};
use crate::schedule::Seconds;
use crate::vision::{
    BlurBoxes, BlurTracker, Detection, Findings, LatestBoxes, Moment, PartBoxes, Reason, Tally, Thumbnail, Vote,
};

/// Gives a job's frame, if that is still held. The frame is copied only when this is called.
pub type Pixels<'a> = &'a dyn Fn() -> Option<Arc<Captured>>;

pub struct Interpreter {
    identity: Identity,
    setup: Setup,
    /// This is a copy of the setup's, since decoding sets its threshold.
    interpretation: Option<Interpretation>,
    cameras: BTreeMap<String, CameraTracks>,
    /// By the camera's name.
    latest_boxes: BTreeMap<String, LatestBoxes>,
    /// There is one for each camera that blurs this model's boxes.
    blur_trackers: BTreeMap<String, BlurTracker>,
    /// A zone or line that is in use has its totals in its camera's counter. The others wait here, in case they return.
    unused_totals: PlaceTotals,
    numbering: Numbering,
    /// The model has been reported as failed, and has given no good result since.
    has_failed: bool,
}

/// The next numbers that a model gives out. They outlast its interpreter, so that a model that is removed and
/// added again repeats none within a `boot`.
#[derive(Clone, Copy)]
pub struct Numbering {
    pub next_result: u64,
    next_track_id: u64,
}

impl Default for Numbering {
    fn default() -> Self {
        Self { next_result: 0, next_track_id: 1 }
    }
}

/// What an engine has made of one job.
pub struct JobOutputs<'a> {
    /// A client's picture has no camera.
    pub camera: Option<&'a str>,
    pub stamp: Stamp,
    /// This is of the whole frame, and is given where `Setup::needs_thumbnail` says so.
    pub thumbnail: Option<Arc<Thumbnail>>,
    /// A cascade has run on this box of its parent's.
    pub subject: Option<&'a Detection>,
    /// `None` stands for the threshold in the model's settings.
    pub threshold: Option<f32>,
    pub device_time: Seconds,
    pub items: Vec<EngineOutput>,
}

pub struct Interpreted {
    pub result: Result<ResultMessage, DroppedResult>,
    pub events: Vec<PendingEvent>,
    /// A cascade's result has this for the interpreter of the model at the top.
    pub vote: Option<CascadeVote>,
    /// A good result of one of the camera's `blur` models has this.
    pub blur: Option<BlurBoxes>,
}

/// The outputs could not be read, or had values that no such model gives.
pub struct DroppedResult {
    pub cause: Error,
    /// This has lasted on every one of the model's cameras.
    pub fails_model: bool,
}

impl Interpreter {
    /// It goes on counting from `totals` and `numbering`.
    pub fn new(identity: Identity, setup: Setup, totals: PlaceTotals, numbering: Numbering) -> Self {
        let mut interpreter = Self {
            identity,
            interpretation: setup.interpretation.as_deref().cloned(),
            setup: setup.clone(),
            cameras: BTreeMap::new(),
            latest_boxes: BTreeMap::new(),
            blur_trackers: BTreeMap::new(),
            unused_totals: totals,
            numbering,
            has_failed: false,
        };
        interpreter.configure(setup);
        interpreter
    }

    /// Takes up the stays from before a restart. Returns the events of those that the setup has no place for.
    /// Call it before the first job.
    pub fn restore(&mut self, saved: &ModelStays) -> Result<Vec<PendingEvent>> {
        let mut restored = BTreeMap::new();
        for (name, stays) in &saved.cameras {
            restored.insert(name.clone(), CameraTracks::restore(name, stays)?);
        }
        for tracks in std::mem::replace(&mut self.cameras, restored).into_values() {
            totals::put_aside(tracks.into_tallies(), &mut self.unused_totals);
        }
        for tracks in self.cameras.values_mut() {
            totals::resume(tracks.tallies_mut(), &mut self.unused_totals);
            self.numbering.next_track_id = self.numbering.next_track_id.max(tracks.next_track_id());
        }
        // From here on it is like a reload, from the weights that were saved and a decoder that is not known.
        let setup = self.setup.clone();
        self.setup.weights = saved.weights.clone();
        self.setup.interpretation = None;
        Ok(self.configure(setup))
    }

    /// Goes on with the same tracks under another setup. Returns the events of the tracks and stays that this ends.
    pub fn configure(&mut self, setup: Setup) -> Vec<PendingEvent> {
        let mut events = Vec::new();
        let has_new_decoder =
            setup.interpretation.as_ref().map(Arc::as_ptr) != self.setup.interpretation.as_ref().map(Arc::as_ptr);
        if has_new_decoder {
            self.interpretation = setup.interpretation.as_deref().cloned();
        }
        self.latest_boxes.retain(|name, _| {
            let has_same_tiles = setup.model.tiling_on(name) == self.setup.model.tiling_on(name);
            setup.model.cameras.contains(name) && has_same_tiles && !has_new_decoder
        });
        self.blur_trackers.retain(|name, _| setup.finds_blur_on(name) && setup.model.cameras.contains(name));
        for (name, mut tracks) in std::mem::take(&mut self.cameras) {
            let is_kept = setup.cameras.iter().any(|camera| camera.name == name);
            if !is_kept || setup.model.tracking.is_none() {
                events.extend(tracks.end_all(Reason::Removed, &self.setup.model));
            } else if has_new_decoder && let Some(interpretation) = &self.interpretation {
                events.extend(tracks.follow_new_labels(
                    interpretation,
                    setup.weights != self.setup.weights,
                    &self.setup.model,
                ));
            }
            if is_kept {
                self.cameras.insert(name, tracks);
            } else {
                totals::put_aside(tracks.into_tallies(), &mut self.unused_totals);
            }
        }
        for camera in &setup.cameras {
            let tracks = self.cameras.entry(camera.name.clone()).or_insert_with(|| CameraTracks::new(&camera.name));
            let (ended_stays, removed) = tracks.configure(camera, &setup);
            events.extend(ended_stays);
            totals::put_aside(removed, &mut self.unused_totals);
        }
        // This comes last, since a zone or a line may have moved from one camera to another.
        for tracks in self.cameras.values_mut() {
            totals::resume(tracks.tallies_mut(), &mut self.unused_totals);
        }
        self.setup = setup;
        events
    }

    /// `now` is used only for the result's latency.
    pub fn interpret(&mut self, mut job: JobOutputs, pixels: Pixels, now: Instant) -> Interpreted {
        let model = self.setup.model.clone();
        let threshold = job.threshold.or(self.setup.threshold()).unwrap_or(0.0);
        let lowest_score = self.setup.lowest_score(threshold, job.camera);
        let mut findings = match self.find(&mut job, threshold, lowest_score) {
            Ok(findings) => findings,
            Err(cause) => return self.drop_result(job.camera, job.stamp, cause),
        };
        self.has_failed = false;

        let mut events = Vec::new();
        let mut blur = None;
        if let Some(camera) = job.camera {
            let to_blur = self.setup.finds_blur_on(camera).then(|| findings.detections().to_vec());
            self.drop_unwanted(&mut findings, camera, job.stamp);
            if let Some(tracks) = self.cameras.get_mut(camera) {
                let thumbnail = job.thumbnail.as_deref();
                let good_result =
                    GoodResult { findings: &mut findings, threshold, stamp: job.stamp, thumbnail, pixels };
                events = tracks.update(good_result, &model, &mut self.numbering.next_track_id);
            }
            blur = to_blur.map(|found| self.blur_boxes(found, threshold, camera, job.stamp));
        }
        if lowest_score < threshold
            && let Findings::Detections(detections) = &mut findings
        {
            detections.retain(|found| found.class.score >= threshold);
        }
        let vote = job.subject.and_then(|subject| self.vote_on(subject, &findings, threshold));
        let subject = self.subject_of(job.subject);
        if let Some(subject) = &subject
            && let Findings::Detections(detections) = &mut findings
        {
            for detection in detections {
                detection.track_id = Some(subject.track_id);
            }
        }
        let origin = Origin { model: &model.name, camera: job.camera, seq: self.numbering.next_result };
        self.numbering.next_result += 1;
        let inference = Inference { findings, device_time: job.device_time };
        let mut result = ResultMessage::new(&self.identity, origin, job.stamp, inference, now);
        result.subject = subject;
        Interpreted { result: Ok(result), events, vote, blur }
    }

    /// Decodes the job's items, and merges their boxes in the camera's pixels.
    fn find(&mut self, job: &mut JobOutputs, threshold: f32, lowest_score: f32) -> Result<Findings> {
        let mut objects = Vec::new();
        let mut parts = Vec::new();
        for EngineOutput { outputs, framing } in job.items.drain(..) {
            let Some(interpretation) = &mut self.interpretation else { continue };
            let Some(framing) = framing else { continue };
            interpretation.decoder.threshold = lowest_score;
            let findings = interpretation.decode(&self.setup.model.name, &outputs.read()?, &framing.sampling)?;
            // Classes, text and vectors describe one picture, so a job for those has one item.
            let Findings::Detections(mut detections) = findings else { return Ok(findings) };
            if let Some(to_camera) = &framing.to_camera {
                detections.iter_mut().for_each(|detection| detection.transform(to_camera));
            }
            match framing.part {
                Some(part) => parts.push(PartBoxes { part, detections, is_old: false }),
                None => objects.extend(detections),
            }
        }
        if let Some(camera) = job.camera {
            let latest = self.latest_boxes.entry(camera.into()).or_default();
            objects.extend(latest.update(parts, job.stamp.size, threshold));
        }
        Ok(Findings::Detections(objects))
    }

    /// Drops the objects that are in an ignored or a private area.
    fn drop_unwanted(&self, findings: &mut Findings, camera: &str, stamp: Stamp) {
        let Findings::Detections(objects) = findings else { return };
        let position = self.setup.model.track_settings(camera).position;
        let is_ignored = self.setup.model.tiling_on(camera).ignores(stamp.size, position);
        objects.retain(|found| !is_ignored(found));
        self.setup.scene(camera).privacy.remove_from(objects, stamp.size, position);
    }

    fn blur_boxes(&mut self, found: Vec<Detection>, threshold: f32, camera: &str, stamp: Stamp) -> BlurBoxes {
        let seconds = self.cameras.get(camera).map_or(0.0, |tracks| tracks.clock.seconds());
        let region = self.setup.model.tiling_on(camera).region_in(stamp.size);
        let tracker = self.blur_trackers.entry(camera.into()).or_insert_with(BlurTracker::new);
        tracker.update(found, threshold, stamp.size, region, Moment { seconds, frame: stamp.number })
    }

    /// A simulated cascade has no answer, and one that has cascades of its own only finds the place for them.
    fn vote_on(&self, subject: &Detection, findings: &Findings, threshold: f32) -> Option<CascadeVote> {
        if !self.setup.cascades.is_empty() || self.interpretation.as_ref()?.decoder.is_null() {
            return None;
        }
        let vote = Vote::of(findings, threshold, subject.corners)?;
        Some(CascadeVote { cascade: self.setup.model.name.as_str().into(), track_id: subject.track_id?, vote })
    }

    /// Takes a cascade's vote on one of this model's tracks. It shows from the next result on.
    pub fn add_vote(&mut self, camera: &str, vote: CascadeVote) {
        let is_wanted = self.setup.attributes.iter().any(|name| **name == *vote.cascade);
        if is_wanted && let Some(tracks) = self.cameras.get_mut(camera) {
            tracks.add_vote(vote);
        }
    }

    fn subject_of(&self, parent_box: Option<&Detection>) -> Option<Subject> {
        let parent_box = parent_box?;
        let on = self.setup.model.on.as_ref()?.parent.as_str().into();
        Some(Subject { on, track_id: parent_box.track_id?, corners: parent_box.corners })
    }

    fn drop_result(&mut self, camera: Option<&str>, stamp: Stamp, cause: Error) -> Interpreted {
        // The dropped result was the only one to show what has changed in its tiles.
        self.latest_boxes.retain(|name, _| Some(name.as_str()) != camera);
        let mut events = Vec::new();
        if let Some(tracks) = camera.and_then(|name| self.cameras.get_mut(name)) {
            events = tracks.note_dropped_result(stamp, &self.setup.model);
            self.has_failed |= self.cameras.values().all(CameraTracks::is_unusable);
        }
        let dropped = DroppedResult { cause, fails_model: self.has_failed };
        Interpreted { result: Err(dropped), events, vote: None, blur: None }
    }

    /// Returns each cascade with the boxes of the result that it is to run on. If the result is itself of a `subject`,
    /// they get the attributes of that track.
    pub fn crops_for_cascades(
        &self,
        findings: &Findings,
        subject: Option<&Detection>,
    ) -> Vec<(&CascadeSetup, Vec<Detection>)> {
        let crop =
            |found: &Detection| Detection { attributes: subject.unwrap_or(found).attributes.clone(), ..found.clone() };
        let crops_for = |cascade: &CascadeSetup| {
            findings.detections().iter().filter(|found| cascade.takes(found)).map(crop).collect()
        };
        self.setup.cascades.iter().map(|cascade| (cascade, crops_for(cascade))).collect()
    }

    /// Call this when the model stops seeing through the camera. Its tracks and stays are held until it sees again.
    pub fn interrupt(&mut self, camera: &str) -> Vec<PendingEvent> {
        self.latest_boxes.remove(camera);
        self.cameras.get_mut(camera).map_or(Vec::new(), |tracks| tracks.stop_seeing(&self.setup.model))
    }

    /// Ends all of the camera's tracks and stays.
    pub fn end_tracks(&mut self, camera: &str, reason: Reason) -> Vec<PendingEvent> {
        self.latest_boxes.remove(camera);
        self.cameras.get_mut(camera).map_or(Vec::new(), |tracks| tracks.end_all(reason, &self.setup.model))
    }

    /// Ends the camera's tracks but for those that `stays` returns.
    pub fn end_tracks_outside_zones(&mut self, camera: &str) -> Vec<PendingEvent> {
        self.cameras.get_mut(camera).map_or(Vec::new(), |tracks| tracks.end_tracks_outside_zones(&self.setup.model))
    }

    /// Returns what is in the model's zones, for `restore`.
    pub fn stays(&self) -> ModelStays {
        let cameras = self.cameras.iter().filter_map(|(name, tracks)| Some((name.clone(), tracks.save()?)));
        ModelStays { weights: self.setup.weights.clone(), cameras: cameras.collect() }
    }

    /// Returns the rate that would do, while the present one is too low for the motion on that camera.
    pub fn needed_fps(&self, camera: &str) -> Option<f64> {
        self.setup.model.tracking.as_ref().and(self.cameras.get(camera))?.needed_fps()
    }

    /// Returns the boxes of the camera's tracks that are moving or tentative.
    pub fn moving_boxes(&self, camera: &str) -> Vec<[f32; 4]> {
        self.cameras.get(camera).map_or(Vec::new(), CameraTracks::moving_boxes)
    }

    /// Returns how many alerts of that name are active on the camera.
    pub fn active_alerts(&self, camera: &str, alert: &str) -> usize {
        self.cameras.get(camera).map_or(0, |tracks| tracks.alerts.active_count(alert))
    }

    pub fn visibility(&self, camera: &str) -> Visibility {
        self.cameras.get(camera).map(CameraTracks::visibility).unwrap_or_default()
    }

    /// Returns the camera's zones and lines with their counts.
    pub fn tallies(&self, camera: &str) -> &[Tally] {
        self.cameras.get(camera).map_or(&[], CameraTracks::tallies)
    }

    /// Returns `None` for a model that does not track.
    pub fn track_count(&self, camera: &str) -> Option<usize> {
        self.setup.model.tracking.as_ref().and(self.cameras.get(camera)).map(CameraTracks::track_count)
    }

    /// Returns the totals of every zone and line at which the model has ever counted anything.
    pub fn totals(&self) -> PlaceTotals {
        let tallies = self.cameras.values().flat_map(CameraTracks::tallies).filter(|tally| !tally.totals.is_empty());
        let in_use = tallies.map(|tally| (totals_key(&tally.place.name, &tally.place.shape), tally.totals.clone()));
        self.unused_totals.clone().into_iter().chain(in_use).collect()
    }

    pub fn numbering(&self) -> Numbering {
        self.numbering
    }
}
