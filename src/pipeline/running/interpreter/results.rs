//! From an engine's outputs to a published result, and to crops for the model's cascades.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::time::{ClockId, clock_gettime};

use super::Interpreter;
use crate::camera::{Captured, Stamp};
use crate::error::Result;
use crate::pipeline::dispatch::{Crop, Interpreted, MAX_WAITING, Made, RawResult, Receipt};
use crate::pipeline::messages::{Inference, Origin, Report, ResultMessage, Subject};
use crate::pipeline::running::figures::Latest;
use crate::schedule::{CameraId, ModelId, Sample, Seconds};
use crate::vision::{Detection, Findings, Occurrence};

/// Unlike the time on a clock, this leaves out the time for which other threads had the core.
fn cpu_time_of_this_thread() -> Seconds {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

impl Interpreter {
    fn is_watched(&self, camera: CameraId) -> bool {
        self.around.roster.get().cameras.get(&camera).is_some_and(|board| board.is_watched())
    }

    pub(super) fn keep_pixels(&mut self, receipt: Receipt, captured: Arc<Captured>) {
        // A crop's frame is a copy already, and comes with its result.
        let takes_snapshots = self.model.spec.tracking.as_ref().is_some_and(|it| !it.snapshots.is_empty());
        let is_needed = takes_snapshots || !self.cascades.is_empty() || self.is_watched(receipt.camera);
        if is_needed && self.model.spec.on.is_none() {
            self.pixels.insert(receipt.ticket, Arc::new(captured.detached()));
        }
        // Those of results that failed or were given up.
        while self.pixels.len() > MAX_WAITING {
            self.pixels.pop_first();
        }
    }

    pub(super) fn interpret(&mut self, result: RawResult) {
        let (receipt, start) = (result.receipt, cpu_time_of_this_thread());
        let outcome = self.publish(result).map_err(|error| error.to_string());
        let interpreted = Interpreted { receipt, cpu_time: cpu_time_of_this_thread() - start, outcome };
        self.around.submitter.tell(|dispatcher, now| dispatcher.handle_interpreted(self.model.id, interpreted, now));
    }

    /// Returns the crops for each cascade.
    fn publish(&mut self, result: RawResult) -> Result<Vec<(ModelId, Vec<Crop>)>> {
        let RawResult { receipt, stamp, crop, threshold, device_time, made } = result;
        self.pixels = self.pixels.split_off(&receipt.ticket);
        let pixels = self.pixels.remove(&receipt.ticket).or_else(|| crop.as_ref().map(|crop| crop.captured.clone()));
        let (camera, threshold) = (receipt.camera, threshold.unwrap_or(0.0));
        let Some(camera_name) = self.cameras.get(&camera).map(|watch| watch.name.clone()) else {
            return Ok(Vec::new());
        };

        let (mut findings, mut occurrences) = (self.decode(made, threshold)?, Vec::new());
        if let Findings::Detections(detections) = &mut findings {
            self.end_tracks_if_rewound(camera, stamp);
            occurrences = self.track(camera, detections, threshold, stamp);
            for detection in detections {
                detection.track_id = crop.as_ref().map(|crop| crop.track_id).or(detection.track_id);
            }
        }
        let origin = Origin {
            model: &self.name,
            camera: Some(&camera_name),
            seq: self.board.numbering.results.fetch_add(1, Relaxed),
        };
        let mut message = ResultMessage::new(&self.around.identity, origin, stamp, Inference { findings, device_time });
        message.subject = crop.zip(self.model.spec.on.as_ref()).map(|(crop, on)| Subject {
            on: on.parent.as_str().into(),
            track_id: crop.track_id,
            corners: crop.detection.corners,
        });
        let findings = message.findings.clone();
        let sample = Sample { at: self.around.submitter.now(), latency: message.latency_ms / 1e3 };
        let shown = pixels.clone().filter(|_| self.is_watched(camera));
        self.show_result(camera, sample, device_time, Latest { stamp, findings: findings.clone(), pixels: shown });
        if !occurrences.is_empty() {
            self.show_counts(camera);
        }
        self.around.sink.send(Report::Result { sample, message });
        self.announce_tracks(camera, occurrences, stamp, pixels.as_ref());
        Ok(pixels.map_or(Vec::new(), |pixels| self.crops(findings.detections(), &pixels)))
    }

    fn decode(&mut self, made: Made, threshold: f32) -> Result<Findings> {
        let (Some(interpretation), Some(sampling)) = (&mut self.interpretation, made.sampling) else {
            return Ok(Findings::Detections(Vec::new()));
        };
        interpretation.decoder.threshold = self.model.lowest_score(threshold);
        let mut findings = interpretation.decode(&self.name, &made.outputs.read()?, &sampling)?;
        if let (Findings::Detections(detections), Some(to_camera)) = (&mut findings, &made.to_camera) {
            for detection in detections {
                detection.transform(to_camera);
            }
        }
        Ok(findings)
    }

    /// Gives the boxes their tracks, and takes out the unsure ones.
    fn track(
        &mut self,
        camera: CameraId,
        detections: &mut Vec<Detection>,
        threshold: f32,
        stamp: Stamp,
    ) -> Vec<Occurrence> {
        let Some(watch) = self.cameras.get_mut(&camera) else { return Vec::new() };
        let Some(counter) = &mut watch.counter else { return Vec::new() };
        let now = match (watch.own_fps, stamp.position) {
            (Some(_), Some(position)) => position.from_start.as_secs_f64(),
            (Some(fps), None) => stamp.number as f64 / fps,
            (None, _) => self.around.submitter.since_start(stamp.at),
        };
        let next_track_id = &self.board.numbering.next_track_id;
        *counter.next_track_id() = next_track_id.load(Relaxed);
        let occurrences = counter.update(detections, threshold, stamp.size, now);
        next_track_id.store(*counter.next_track_id(), Relaxed);
        detections.retain(|detection| detection.class.score >= threshold);
        occurrences
    }

    fn show_result(&self, camera: CameraId, sample: Sample, device_time: Seconds, latest: Latest) {
        let counter = self.cameras.get(&camera).and_then(|watch| watch.counter.as_ref());
        let tracks = counter.map(|counter| counter.live_tracks().count());
        let mut cameras = self.board.cameras.lock();
        let seen = cameras.entry(camera).or_default();
        seen.recent.record(sample, device_time);
        (seen.latest, seen.tracks) = (Some(latest), tracks);
    }

    fn crops(&self, detections: &[Detection], captured: &Arc<Captured>) -> Vec<(ModelId, Vec<Crop>)> {
        let crop = |found: &Detection| {
            Some(Crop { captured: captured.clone(), track_id: found.track_id?, detection: found.clone() })
        };
        let mut offers = Vec::new();
        for cascade in &self.cascades {
            let is_taken =
                |found: &&Detection| cascade.class_ids.as_ref().is_none_or(|ids| ids.contains(&found.class.class_id));
            offers.push((cascade.id, detections.iter().filter(is_taken).filter_map(crop).collect()));
        }
        offers
    }
}
