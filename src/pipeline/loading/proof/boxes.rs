//! Compares two detectors' boxes. Among candidates that all but tie, NMS may keep another one on each side, so each
//! box is looked for among all the other side's candidates.

use super::Agreement;
use super::findings::Decoding;
use crate::vision::{Detection, Tensor, overlap};

/// Every confident box has to be found on both sides. Weaker ones count only where there is none.
const WEAK_THRESHOLDS: [f32; 2] = [0.05, 0.01];
const MAX_BOXES: usize = 20;
/// Two boxes that overlap by this much are of one object.
const SAME_OBJECT: f32 = 0.5;
/// Scores that are this close are taken for the same candidate's.
const SAME_SCORE: f32 = 0.02;
const MAX_AREA_RATIO: f32 = 1.3;

/// Which candidates a network gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BoxOrder {
    /// All of them, always in the same rows.
    Fixed,
    /// Only its best, so that the weakest on one side may be missing on the other.
    Ranked,
    /// Only what passes its own threshold and NMS, which may be nothing.
    Suppressed,
}

pub(super) fn has_confident_box(decoding: &Decoding, outputs: &[Tensor]) -> bool {
    !decoding.boxes(outputs, decoding.tolerance.confident_score).is_empty()
}

pub(super) fn compare(decoding: &Decoding, actual: &[Tensor], expected: &[Tensor]) -> Agreement {
    let confident_score = decoding.tolerance.confident_score;
    let invented = decoding.boxes(actual, confident_score);
    if let Some(invented) = decoding.first_missing(&invented, actual, &decoding.candidates_for(&invented, expected)) {
        return Agreement::Different(format!("it finds {}, which the CPU does not", described(invented)));
    }
    let thresholds =
        [confident_score].into_iter().chain(WEAK_THRESHOLDS).chain([decoding.tolerance.smallest_telling_value()]);
    let mut by_threshold = thresholds
        .filter(|threshold| *threshold >= decoding.tolerance.smallest_telling_value())
        .map(|threshold| decoding.boxes(expected, threshold));
    let Some(wanted) = by_threshold.find(|boxes| !boxes.is_empty()) else { return Agreement::Unknown };
    let is_confident = wanted[0].class.score >= confident_score;
    match look_for(decoding, &wanted, is_confident, actual, expected) {
        Agreement::Different(_) if !is_confident && !decoding.tolerance.are_weak_boxes_stable => Agreement::Unknown,
        agreement => agreement,
    }
}

/// `wanted` has the best boxes of `expected`, and at least one.
fn look_for(
    decoding: &Decoding,
    wanted: &[Detection],
    is_confident: bool,
    actual: &[Tensor],
    expected: &[Tensor],
) -> Agreement {
    let candidates = decoding.candidates_for(wanted, actual);
    let best = &wanted[0];
    let misses =
        |missed: &Detection| Agreement::Different(format!("it misses {}, which the CPU finds", described(missed)));

    if is_confident && let Some(missed) = decoding.first_missing(wanted, expected, &candidates) {
        return misses(missed);
    }
    // Whichever candidates a ranking has picked, the best of them scores the same.
    let has_best_score = candidates.iter().any(|other| decoding.are_scores_alike(best, other));
    if decoding.order != BoxOrder::Suppressed && !has_best_score {
        return misses(best);
    }
    decoding.compare_places(wanted, expected, &candidates, is_confident)
}

fn described(detection: &Detection) -> String {
    let [left, top, right, bottom] = detection.corners;
    let class = &detection.class;
    format!("{:?} with a score of {:.3} at [{left:.0}, {top:.0}, {right:.0}, {bottom:.0}]", class.label, class.score)
}

impl Decoding<'_> {
    /// The best come first.
    fn boxes(&self, outputs: &[Tensor], threshold: f32) -> Vec<Detection> {
        let findings = self.decoder.with_threshold(threshold).read(outputs, self.sampling);
        findings.detections().iter().take(MAX_BOXES).cloned().collect()
    }

    /// All that could be the counterpart of one of those boxes.
    fn candidates_for(&self, boxes: &[Detection], outputs: &[Tensor]) -> Vec<Detection> {
        let Some(weakest) = boxes.last().map(|weakest| weakest.class.score) else { return Vec::new() };
        let decoder = self.decoder.with_threshold(weakest - self.tolerance.for_score(weakest)).without_nms();
        decoder.read(outputs, self.sampling).detections().to_vec()
    }

    /// A box that scores no more than this may have been left out on the other side, by a right engine too.
    fn unsure_up_to(&self, outputs: &[Tensor]) -> f32 {
        if self.order == BoxOrder::Fixed {
            return 0.0;
        }
        let all = self.everything_in(outputs);
        all.detections()
            .last()
            .map_or(0.0, |weakest| weakest.class.score + self.tolerance.for_score(weakest.class.score))
    }

    fn are_scores_alike(&self, a: &Detection, b: &Detection) -> bool {
        self.tolerance.are_scores_alike(a.class.score, b.class.score)
    }

    fn is_same_object(&self, a: &Detection, b: &Detection) -> bool {
        let is_in_same_place = overlap(a.corners, b.corners) >= SAME_OBJECT || self.has_same_shape(a, b);
        is_in_same_place && self.are_scores_alike(a, b)
    }

    /// `boxes` are from `outputs`, and `candidates` from the other side.
    fn first_missing<'b>(
        &self,
        boxes: &'b [Detection],
        outputs: &[Tensor],
        candidates: &[Detection],
    ) -> Option<&'b Detection> {
        let has_same_class = |a: &Detection, b: &Detection| a.class.class_id == b.class.class_id;
        let has_same_score = |a: &Detection, b: &Detection| (a.class.score - b.class.score).abs() <= SAME_SCORE;
        let is_found = |wanted: &Detection| {
            candidates.iter().any(|other| has_same_class(wanted, other) && self.is_same_object(wanted, other))
        };
        // The other side has not left it out, but has it with another class or in another place.
        let is_changed = |wanted: &Detection| {
            let is_tied = boxes.iter().filter(|other| has_same_score(wanted, other)).count() > 1;
            let is_moved =
                |other: &Detection| !is_tied && has_same_class(wanted, other) && has_same_score(wanted, other);
            let is_own = |other: &Detection| {
                boxes.iter().any(|own| has_same_class(own, other) && self.is_same_object(own, other))
            };
            candidates
                .iter()
                .any(|other| !is_own(other) && (is_moved(other) || !is_tied && self.is_same_object(wanted, other)))
        };
        let mut missing = boxes.iter().filter(|wanted| !is_found(wanted)).peekable();
        missing.peek()?;
        let unsure_up_to = self.unsure_up_to(outputs);
        missing.find(|wanted| wanted.class.score > unsure_up_to || is_changed(wanted))
    }

    /// Most of the boxes must have a counterpart with the same edges, points and mask.
    fn compare_places(
        &self,
        wanted: &[Detection],
        outputs: &[Tensor],
        candidates: &[Detection],
        is_confident: bool,
    ) -> Agreement {
        let counterparts = |wanted: &Detection| {
            let is_counterpart = |other: &&Detection| {
                other.class.class_id == wanted.class.class_id && self.is_same_object(wanted, other)
            };
            candidates.iter().filter(is_counterpart).collect::<Vec<_>>()
        };
        let unsure_up_to = self.unsure_up_to(outputs);
        let mut in_place = 0;
        let mut out_of_place = Vec::new();
        for wanted in wanted {
            let counterparts = counterparts(wanted);
            if counterparts.iter().any(|other| self.has_same_shape(wanted, other)) {
                in_place += 1;
            } else if wanted.class.score > unsure_up_to || is_confident && !counterparts.is_empty() {
                out_of_place.push(wanted);
            }
        }
        if in_place > 0 && in_place >= out_of_place.len() {
            return Agreement::Same;
        }
        // In a transformer, rounding changes which weak boxes come out at all, but it leaves some as they were.
        let may_be_rounding =
            !is_confident && self.order != BoxOrder::Fixed && (in_place > 0 || out_of_place.len() < 3);
        match out_of_place.first() {
            Some(first) if !may_be_rounding => Agreement::Different(format!(
                "{} of its {} best boxes are not where the CPU's are, such as {}",
                out_of_place.len(),
                wanted.len(),
                described(first)
            )),
            _ => Agreement::Unknown,
        }
    }

    fn has_same_shape(&self, a: &Detection, b: &Detection) -> bool {
        let [left, top, right, bottom] = a.corners;
        let frame_pixels_in_one = self.sampling.to_frame().area_factor().sqrt();
        let allowed = |side: f32| self.tolerance.share_of_box * side + self.tolerance.pixels * frame_pixels_in_one;
        let allowed = [allowed(right - left), allowed(bottom - top)];
        let has_same_edges = (0..4).all(|edge| (a.corners[edge] - b.corners[edge]).abs() <= allowed[edge % 2]);

        // A point that is hidden is only guessed at, so half of them may be off.
        let points = a.keypoints.iter().zip(&b.keypoints);
        let points_in_place =
            points.filter(|(a, b)| (0..2).all(|axis| (a.at[axis] - b.at[axis]).abs() <= allowed[axis]));
        let has_same_points = 2 * points_in_place.count() >= a.keypoints.len();

        let area = |detection: &Detection| detection.mask.as_ref().map_or(0.0, |mask| mask.area as f32);
        let has_same_area = area(a).max(area(b)) <= MAX_AREA_RATIO * area(a).min(area(b)) + allowed[0] * allowed[1];
        has_same_edges && has_same_points && has_same_area
    }
}
