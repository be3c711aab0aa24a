//! Counts the objects that the gate of `max_fps` has missed. The promised turns come whatever the gate says, so a
//! new object that they find in a picture that was judged quiet is such a miss.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::vision::{Detection, Findings, overlap};

/// An object that stands still may be found only now and then, so this many results of quiet pictures are remembered.
const REMEMBERED_RESULTS: usize = 30;
/// A box is of a known object if it overlaps a remembered box by this much.
const SAME_OBJECT: f32 = 0.3;

/// It is for one model on one camera.
#[derive(Default)]
pub struct GateAudit {
    previous: Option<Arc<Findings>>,
    while_quiet: VecDeque<Arc<Findings>>,
}

impl GateAudit {
    /// Returns how many of the result's objects the gate has missed.
    pub fn count_misses(&mut self, findings: &Arc<Findings>, was_quiet: bool) -> u64 {
        let previous = self.previous.replace(findings.clone());
        let Some(previous) = previous.filter(|_| was_quiet) else { return 0 };
        if self.while_quiet.len() == REMEMBERED_RESULTS {
            self.while_quiet.pop_back();
        }
        self.while_quiet.push_front(previous);
        let known = || self.while_quiet.iter().flat_map(|earlier| earlier.detections());
        let is_new = |found: &&Detection| !known().any(|other| overlap(other.corners, found.corners) >= SAME_OBJECT);
        findings.detections().iter().filter(is_new).count() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vision::findings::Class;

    fn boxes_at(lefts: &[f32]) -> Arc<Findings> {
        let class = Class { label: "car".into(), class_id: 0, score: 1.0 };
        let boxes = lefts.iter().map(|left| Detection::new(class.clone(), [*left, 0.0, left + 10.0, 10.0]));
        Arc::new(Findings::Detections(boxes.collect()))
    }

    #[test]
    fn only_an_object_that_is_new_in_a_quiet_picture_is_a_miss() {
        let results: [(&[f32], bool); 6] = [
            (&[0.0], false),
            (&[1.0], true),
            (&[], true),
            (&[0.0, 50.0], true),
            (&[0.0, 50.0, 80.0], false),
            (&[0.0, 50.0, 80.0], true),
        ];
        let mut audit = GateAudit::default();
        assert_eq!(
            results.map(|(lefts, was_quiet)| audit.count_misses(&boxes_at(lefts), was_quiet)),
            [0, 0, 0, 1, 0, 0]
        );
    }
}
