//! How long an object that is not seen is waited for.

use super::border::{cut_edges, edge_passed, edge_reached, is_out_of_picture};
use super::boxes::{Corners, are_in_same_place};
use super::events::Reason;
use super::object::Track;
use super::pace::{MAX_PREDICTION, ResultContext};

/// Something that vanished inside the picture is waited for this many seconds, unless `lost_after` is set.
const LOST_AFTER: f64 = 10.0;
/// What was at rest is most likely still there, so the wait grows with the time for which it had stood.
const WAIT_PER_SECOND_AT_REST: f64 = 3.0;
const MIN_WAIT_AT_REST: f64 = 30.0;
const MAX_WAIT_AT_REST: f64 = 300.0;
/// At any rate, an object may be missing from this many results.
const MISSED_RESULTS: u32 = 2;
/// For this many seconds, it is only missed by the detector, and its prediction is good enough to match boxes.
const MISSED_SECONDS: f64 = 1.5;
/// A detector may lose an object this many seconds before half of it is out of the picture, and earlier once the
/// frame cuts its box.
const LEAVING_SECONDS: f32 = 0.5;
const LEAVING_SECONDS_IF_CUT: f32 = 1.0;
/// Some detectors give no box at all for what the frame would cut. They lose it this many seconds before it is.
const LEAVING_SECONDS_IF_WHOLE: f32 = 0.1;
/// A tentative track may be missed once, or twice within this many seconds.
const MAX_TENTATIVE_GAP: f64 = 0.45;

/// The time since an object was last seen.
#[derive(Clone, Debug, Default)]
pub struct Absence {
    /// This is the number of results that have lacked it.
    pub results: u32,
    /// Only the time in which the camera could have seen it counts.
    pub seconds: f64,
    /// It was in sight when results stopped. If it is not found again, it ends for this reason.
    pub outage: Option<Reason>,
    /// Its motion says nothing of where it is now, as when a file has started again.
    pub is_unpredictable: bool,
    /// Another object has come to rest where it stood.
    pub is_displaced: bool,
    /// It was on its way over this edge of the frame.
    pub exit_edge: Option<usize>,
}

impl Absence {
    pub fn hidden_for(seconds: f64) -> Self {
        Self { results: MISSED_RESULTS, seconds, ..Self::default() }
    }

    /// Returns whether this is more than a detector's usual misses.
    fn is_long(&self) -> bool {
        self.results > MISSED_RESULTS && self.seconds > MISSED_SECONDS
    }
}

impl Track {
    /// Returns whether it was seen so lately that boxes are matched to its prediction.
    pub fn is_recent(&self, context: ResultContext) -> bool {
        // Half a step more allows for jitter.
        let max_seconds =
            ((f64::from(MISSED_RESULTS) + 1.5) * context.usual_step).clamp(MISSED_SECONDS, MAX_PREDICTION);
        !self.absence.is_unpredictable && context.now.seconds - self.last.at.seconds <= max_seconds
    }

    /// Returns whether it was in the result just before the one in hand.
    pub fn was_in_last_result(&self) -> bool {
        self.absence.results == 1 && self.absence.outage.is_none()
    }

    /// Call this for the first result that lacks it, `step` seconds after the last that had it.
    pub fn find_exit(&mut self, step: f32, region: Corners) {
        if !self.is_at_rest() {
            let is_cut = cut_edges(self.detection.corners, region).contains(&true);
            let seconds = if is_cut { LEAVING_SECONDS_IF_CUT } else { LEAVING_SECONDS };
            let velocity = self.motion.velocity();
            let reached = || edge_reached(self.last.whole, velocity, step.max(LEAVING_SECONDS_IF_WHOLE), region);
            self.absence.exit_edge = edge_passed(self.last.whole, velocity, step.max(seconds), region).or_else(reached);
        }
    }

    /// Returns whether it is waited for longer than what was moving. It may well have left during an outage, however
    /// long it had stood.
    pub fn is_waited_for_longer(&self) -> bool {
        self.is_at_rest() && self.absence.outage.is_none() && !self.absence.is_displaced
    }

    pub fn stands_in_place_of(&self, hidden: &Self) -> bool {
        self.is_seen() && self.is_at_rest() && are_in_same_place(self.last.whole, hidden.last.whole)
    }

    /// Returns the seconds for which it is waited for, unless it has left by an edge.
    pub fn wait(&self, lost_after: Option<f64>) -> f64 {
        match lost_after {
            Some(seconds) => seconds,
            None if self.is_waited_for_longer() => {
                (LOST_AFTER + WAIT_PER_SECOND_AT_REST * self.rest_time()).clamp(MIN_WAIT_AT_REST, MAX_WAIT_AT_REST)
            }
            None => LOST_AFTER,
        }
    }

    /// Returns whether it has been waited for long enough.
    pub fn is_overdue(&self, lost_after: Option<f64>, region: Corners) -> bool {
        let absence = &self.absence;
        if absence.exit_edge.is_some() && is_out_of_picture(self.predicted_box(), region) {
            true
        } else if !self.counts() {
            absence.results > MISSED_RESULTS || absence.results > 1 && absence.seconds > MAX_TENTATIVE_GAP
        } else if absence.exit_edge.is_some() || absence.outage == Some(Reason::Ended) {
            // What is not there when a file starts again is not hidden, and would be counted beside its next run.
            absence.is_long()
        } else {
            (absence.results > MISSED_RESULTS || lost_after.is_some()) && absence.seconds > self.wait(lost_after)
        }
    }

    /// Returns why it ends if it must end now, for `reason`. What had vanished before has a reason of its own.
    pub fn reason_if_ended(&self, reason: Reason) -> Reason {
        let absence = &self.absence;
        match absence.outage {
            _ if absence.exit_edge.is_some() => Reason::Left,
            _ if reason == Reason::Removed => reason,
            Some(outage) if absence.results > 0 => outage,
            _ if absence.is_long() => Reason::Lost,
            _ => reason,
        }
    }
}
