//! How long an object that is not seen is waited for.

use super::boxes::Size;
use super::events::Reason;
use super::object::{Track, edge_passed};
use super::size::cut_edges;

/// Something that vanished inside the picture is waited for this many seconds, unless `lost_after` is set.
const LOST_AFTER: f64 = 10.0;
/// What was at rest is most likely still there, so the wait grows with the time for which it had stood.
const WAIT_PER_SECOND_AT_REST: f64 = 3.0;
const MIN_WAIT_AT_REST: f64 = 30.0;
const MAX_WAIT_AT_REST: f64 = 300.0;
/// At any rate, an object may be missing from this many results.
const MISSED_RESULTS: u32 = 2;
/// For this many seconds it is only missed by the detector, and its prediction is good enough to match boxes.
const MISSED_SECONDS: f64 = 1.5;
/// A detector loses an object up to this many seconds before half of it is out of the picture.
const LEAVING_SECONDS: f32 = 0.5;
const LEAVING_SECONDS_IF_CUT: f32 = 1.0;

/// The time since an object was last seen.
#[derive(Clone, Debug, Default)]
pub struct Absence {
    /// The results that have lacked it.
    pub results: u32,
    /// Only the time in which the camera could have seen it counts.
    pub seconds: f64,
    /// It was in sight when results stopped. If it is not found again, it ends for this reason.
    pub outage: Option<Reason>,
    /// Its motion says nothing of where it is now, as when a file has started again.
    pub is_unpredictable: bool,
    /// Another object stands where it stood.
    pub is_displaced: bool,
    /// It was on its way over this edge of the frame.
    pub exit_edge: Option<usize>,
}

impl Track {
    /// Returns whether it was seen so lately that boxes are matched to its prediction.
    pub fn is_recent(&self, now: f64, usual_step: f64) -> bool {
        let limit = MISSED_SECONDS.max((f64::from(MISSED_RESULTS) + 1.5) * usual_step);
        !self.absence.is_unpredictable && now - self.last.at.seconds <= limit.min(super::object::MAX_PREDICTION)
    }

    /// Call this for the first result that lacks it, `step` seconds after the last that had it.
    pub fn find_exit(&mut self, step: f32, frame: Size) {
        if !self.is_at_rest() && self.absence.outage.is_none() {
            let is_cut = cut_edges(self.detection.corners, frame).contains(&true);
            let seconds = if is_cut { LEAVING_SECONDS_IF_CUT } else { LEAVING_SECONDS };
            self.absence.exit_edge = edge_passed(self.last.whole, self.motion.velocity(), step.max(seconds), frame);
        }
    }

    /// Returns whether its prediction leaves too little of it in the picture for a detector to find.
    pub fn is_out_of_picture(&self, frame: Size) -> bool {
        let predicted = self.predicted_box();
        let size = self.size.get();
        (0..2).any(|axis| predicted[axis + 2].min(frame[axis]) - predicted[axis].max(0.0) < size[axis] / 5.0)
    }

    pub fn wait(&self, lost_after: Option<f64>) -> f64 {
        if let Some(seconds) = lost_after {
            return seconds;
        }
        // It may well have left during an outage, however long it had stood.
        if self.is_at_rest() && self.absence.outage.is_none() && !self.absence.is_displaced {
            (LOST_AFTER + WAIT_PER_SECOND_AT_REST * self.rest_time()).clamp(MIN_WAIT_AT_REST, MAX_WAIT_AT_REST)
        } else {
            LOST_AFTER
        }
    }

    /// Returns why it is over, if it has been waited for long enough.
    pub fn reason_to_end(&self, lost_after: Option<f64>, frame: Size) -> Option<Reason> {
        let absence = &self.absence;
        let has_missed_too_many = absence.results > MISSED_RESULTS;
        let is_over = if !self.counts() {
            absence.results > 1 || absence.exit_edge.is_some() && self.is_out_of_picture(frame)
        } else if absence.exit_edge.is_some() {
            self.is_out_of_picture(frame) || has_missed_too_many && absence.seconds > MISSED_SECONDS
        } else {
            has_missed_too_many && absence.seconds > self.wait(lost_after)
        };
        is_over.then(|| self.reason_if_ended(Reason::Lost))
    }

    /// Returns the reason with which it ends when all tracks must, for `reason`. What has vanished earlier has its own.
    pub fn reason_if_ended(&self, reason: Reason) -> Reason {
        let absence = &self.absence;
        let is_hidden = absence.results > MISSED_RESULTS && absence.seconds > MISSED_SECONDS;
        match absence.outage {
            _ if absence.exit_edge.is_some() => Reason::Left,
            _ if reason == Reason::Removed => reason,
            Some(outage) if absence.results > 0 => outage,
            _ if is_hidden => Reason::Lost,
            _ => reason,
        }
    }
}
