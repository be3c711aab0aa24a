//! The latest boxes of each tile, so that a result need look again only at the tiles in which something happens.

use std::collections::BTreeMap;

use super::areas::{Areas, EVERYWHERE, area_within, intersection};
use super::merge::{PartBoxes, SAME_OBJECT, merge};
use crate::vision::Detection;

/// A part can tell that an object has gone if it shows this share of it.
const MIN_SHARE_IN_VIEW: f32 = 0.5;
/// The whole region finds small objects only now and then, so it must have been this sure of one to miss it.
const SURE_IN_REGION: f32 = 0.5;

/// One model's boxes on one camera. Start a new one whenever the tiles or the decoder change.
#[derive(Default)]
pub struct LatestBoxes {
    by_part: BTreeMap<usize, PartBoxes>,
    /// Boxes of another frame size or threshold are of no use.
    frame_size: [i32; 2],
    threshold: f32,
}

impl LatestBoxes {
    /// Takes the boxes of part 0 and of any tiles, and returns the objects of all tiles.
    pub fn update(&mut self, fresh: Vec<PartBoxes>, frame_size: [i32; 2], threshold: f32) -> Vec<Detection> {
        if (frame_size, threshold) != (self.frame_size, self.threshold) {
            *self = Self { frame_size, threshold, ..Self::default() };
        }
        let earlier: Vec<Option<PartBoxes>> = fresh.iter().map(|now| self.by_part.remove(&now.part.index)).collect();
        for old in self.by_part.values_mut() {
            old.is_old = true;
            for (before, now) in earlier.iter().zip(&fresh) {
                let Some(before) = before else { continue };
                let tile = old.part.corners;
                old.detections.retain(|found| !has_gone(found, tile, before, now, threshold));
            }
        }
        self.by_part.extend(fresh.into_iter().map(|now| (now.part.index, now)));
        let parts: Vec<PartBoxes> = self.by_part.values().cloned().collect();
        match &parts[..] {
            [] => Vec::new(),
            [only] => only.detections.clone(),
            [region, ..] => merge(&parts, region.part.corners, threshold),
        }
    }
}

/// Returns whether another part had also seen the object that was `found` in `tile`, and now sees that it is not there.
fn has_gone(found: &Detection, tile: [f32; 4], before: &PartBoxes, now: &PartBoxes, threshold: f32) -> bool {
    let common_view = intersection(tile, now.part.corners);
    if area_within(&[found], common_view) < MIN_SHARE_IN_VIEW * area_within(&[found], EVERYWHERE) {
        return false;
    }
    let is_same = |other: &Detection| {
        other.class.class_id == found.class.class_id
            && Areas::within(found, other, common_view).share_of_union() >= SAME_OBJECT
    };
    let min_score = if now.part.index == 0 { threshold.max(SURE_IN_REGION) } else { threshold };
    before.detections.iter().any(|other| other.class.score >= min_score && is_same(other))
        && !now.detections.iter().any(is_same)
}
