//! Makes one list of objects from the boxes that were found in a region and in its tiles.
//!
//! A tile shows an object best, so a box that is whole in a tile comes first. The whole region's boxes come next: they
//! are coarse, but only they hold what is larger than a tile. Last come the pieces that a tile's edge has cut off.
//! Those that belong to no whole box are joined with each other.

use std::collections::BTreeMap;

use super::Part;
use super::areas::{Areas, EVERYWHERE, area_within, intersection};
use super::join::join;
use crate::vision::Detection;
use crate::vision::decode::MAX_DETECTIONS;
use crate::vision::track::boxes::{Neighbours, enclosing};
use crate::vision::track::label::may_be_confused;

/// Two whole boxes from different parts are on one object if they share this much of their union.
pub const SAME_OBJECT: f32 = 0.5;
/// A coarse box or a piece belongs to a better box if they share this much of the smaller.
const SHARE_OF_SMALLER: f32 = 0.5;
/// That holds only if the better box has this share of its area. A smaller one is on a thing in front of it.
const MIN_SIZE_OF_BETTER: f32 = 0.25;
/// A part of a bus is easily taken for a car. So pieces that make no whole object are dropped if this share of them is
/// within a whole box of another label.
const SHARE_IN_OTHER_LABEL: f32 = 0.8;
/// A box that ends within this share of a tile's side from its edge is cut there.
const AT_EDGE: f32 = 0.01;
/// Detectors often stop further short of the edge. Within this share, a box is cut if another shows that it goes on.
const NEAR_EDGE: f32 = 0.06;
/// That other box must have this share of its area beyond the tile.
const MIN_SHARE_BEYOND: f32 = 0.1;
/// Every box may be compared with every other, so only this many of the best are looked at.
const MAX_BOXES: usize = 5 * MAX_DETECTIONS;

/// What was found in one part of a frame, in the camera's pixels.
#[derive(Clone)]
pub struct PartBoxes {
    pub part: Part,
    pub detections: Vec<Detection>,
    /// They are from an earlier frame, since the tile was not looked at again.
    pub is_old: bool,
}

/// In the order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    WholeInTile,
    InRegion,
    Piece,
}

struct Found<'a> {
    detection: &'a Detection,
    source: &'a PartBoxes,
    kind: Kind,
}

struct Merger<'a> {
    /// These are in the order of their precedence.
    all: Vec<Found<'a>>,
    neighbours: Neighbours,
    parts: &'a [PartBoxes],
    region: [f32; 4],
}

/// Returns the objects, best first. `region` is the corners of part 0. The boxes under `threshold`, which only a
/// tracker wants, never change what becomes of the others.
pub fn merge(parts: &[PartBoxes], region: [f32; 4], threshold: f32) -> Vec<Detection> {
    let merger = Merger::new(parts, region, threshold);
    let sure_count = merger.all.partition_point(|found| found.detection.class.score >= threshold);
    let mut is_kept = vec![false; merger.all.len()];
    let mut objects = Vec::new();
    for range in [0..sure_count, sure_count..merger.all.len()] {
        let mut pieces = Vec::new();
        for index in range {
            let found = &merger.all[index];
            let mut better = merger.around(found).filter(|other| is_kept[*other]);
            if better.any(|other| merger.belongs_to(found, &merger.all[other])) {
                continue;
            }
            if found.kind == Kind::Piece {
                pieces.push(index);
            } else {
                is_kept[index] = true;
                objects.push(found.detection.clone());
            }
        }
        for group in merger.group_pieces(&pieces) {
            let Some(object) = join(&group) else { continue };
            let tiles = group.iter().map(|(_, tile)| tile.corners).fold(group[0].1.corners, enclosing);
            let is_still_cut = reaches_seam(object.corners, tiles, region, AT_EDGE);
            let mut wholes = merger.neighbours.touching(object.corners).filter(|other| is_kept[*other]);
            if !(is_still_cut && wholes.any(|whole| is_mislabelled_part(&object, merger.all[whole].detection))) {
                objects.push(object);
            }
        }
        for index in pieces {
            is_kept[index] = true;
        }
    }
    objects.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
    objects.truncate(MAX_DETECTIONS);
    objects
}

/// Returns whether a box ends within `margin` of an edge of the tile that is not the region's, or beyond that edge.
/// `margin` is a share of the tile's side.
fn reaches_seam(corners: [f32; 4], tile: [f32; 4], region: [f32; 4], margin: f32) -> bool {
    (0..4).any(|edge| {
        let axis = edge % 2;
        let room = if edge < 2 { corners[edge] - tile[edge] } else { tile[edge] - corners[edge] };
        tile[edge] != region[edge] && room <= margin * (tile[axis + 2] - tile[axis])
    })
}

fn is_mislabelled_part(part: &Detection, whole: &Detection) -> bool {
    let areas = Areas::of(part, whole);
    may_be_confused(&part.class, &whole.class) && areas.shared >= SHARE_IN_OTHER_LABEL * areas.first
}

impl Found<'_> {
    fn has_class_of(&self, other: &Self) -> bool {
        self.detection.class.class_id == other.detection.class.class_id
    }

    /// Compares the two only where both of their parts could see them.
    fn in_common_view(&self, other: &Self) -> Areas {
        Areas::within(
            self.detection,
            other.detection,
            intersection(self.source.part.corners, other.source.part.corners),
        )
    }

    /// Returns whether the other is the same object, and goes on beyond this one's tile.
    fn is_continued_by(&self, other: &Self) -> bool {
        let areas = self.in_common_view(other);
        let goes_on = areas.second < (1.0 - MIN_SHARE_BEYOND) * area_within(&[other.detection], EVERYWHERE);
        self.has_class_of(other) && goes_on && areas.share_of_union() >= SAME_OBJECT
    }
}

impl<'a> Merger<'a> {
    fn new(parts: &'a [PartBoxes], region: [f32; 4], threshold: f32) -> Self {
        let mut all = Vec::new();
        for source in parts {
            let kind = if source.part.index == 0 { Kind::InRegion } else { Kind::WholeInTile };
            all.extend(source.detections.iter().map(|detection| Found { detection, source, kind }));
        }
        all.sort_by(|a, b| b.detection.class.score.total_cmp(&a.detection.class.score));
        all.truncate(MAX_BOXES);
        let neighbours_of =
            |all: &[Found]| Neighbours::new(all.iter().map(|found| found.detection.corners).enumerate());
        let mut merger = Self { neighbours: neighbours_of(&all), all, parts, region };
        for index in 0..merger.all.len() {
            if merger.is_cut(&merger.all[index], threshold) {
                merger.all[index].kind = Kind::Piece;
            }
        }
        merger.all.sort_by_key(|found| (found.detection.class.score < threshold, found.kind, found.source.is_old));
        merger.neighbours = neighbours_of(&merger.all);
        merger
    }

    /// Returns the boxes of other parts that touch this one. Those of its own part are other objects, or the decoder
    /// would have suppressed them.
    fn around(&self, found: &Found) -> impl Iterator<Item = usize> {
        let part = found.source.part.index;
        self.neighbours
            .touching(found.detection.corners)
            .filter(move |other| self.all[*other].source.part.index != part)
    }

    fn is_cut(&self, found: &Found, threshold: f32) -> bool {
        let is_within = |margin| reaches_seam(found.detection.corners, found.source.part.corners, self.region, margin);
        let is_witness = |other: &Found| other.detection.class.score >= threshold && found.is_continued_by(other);
        is_within(AT_EDGE) || is_within(NEAR_EDGE) && self.around(found).any(|other| is_witness(&self.all[other]))
    }

    fn fits_in_a_tile(&self, found: &Found) -> bool {
        let mut tiles = self.parts.iter().map(|source| source.part).filter(|part| part.index > 0);
        tiles.any(|tile| !reaches_seam(found.detection.corners, tile.corners, self.region, AT_EDGE))
    }

    /// Returns whether it is a second box on the object of one that has precedence.
    fn belongs_to(&self, found: &Found, better: &Found) -> bool {
        if !found.has_class_of(better) {
            return false;
        }
        let areas = Areas::of(found.detection, better.detection);
        let is_mostly_shared =
            areas.share_of_smaller() >= SHARE_OF_SMALLER && areas.second >= MIN_SIZE_OF_BETTER * areas.first;
        areas.share_of_union() >= SAME_OBJECT
            || match found.kind {
                Kind::WholeInTile => false,
                // Where no tile could hold it, no tile's box can stand in for it.
                Kind::InRegion => is_mostly_shared && self.fits_in_a_tile(found),
                Kind::Piece => is_mostly_shared,
            }
    }

    /// Groups the pieces that agree where their tiles overlap. `pieces` is in ascending order.
    fn group_pieces(&self, pieces: &[usize]) -> Vec<Vec<(&'a Detection, Part)>> {
        let alone = |found: &Found<'a>| vec![(found.detection, found.source.part)];
        let mut groups: Vec<_> = pieces.iter().map(|index| alone(&self.all[*index])).collect();
        let mut group_of: Vec<usize> = (0..pieces.len()).collect();
        for [first, second] in self.matching_pieces(pieces) {
            let [kept, absorbed] = [group_of[first], group_of[second]];
            // An object has one piece in each tile. This also keeps a row of neighbours from becoming one.
            let has_piece_in = |tile: &Part| groups[kept].iter().any(|(_, own)| own.index == tile.index);
            if groups[absorbed].iter().any(|(_, tile)| has_piece_in(tile)) {
                continue;
            }
            let members = std::mem::take(&mut groups[absorbed]);
            groups[kept].extend(members);
            group_of.iter_mut().filter(|group| **group == absorbed).for_each(|group| *group = kept);
        }
        groups.retain(|group| !group.is_empty());
        groups
    }

    /// Returns pairs of positions in `pieces`, the best match first. Each piece has at most one match in each tile.
    fn matching_pieces(&self, pieces: &[usize]) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for (position, found) in pieces.iter().map(|index| &self.all[*index]).enumerate() {
            let mut best_by_tile = BTreeMap::new();
            for other_position in self.around(found).filter_map(|other| pieces.binary_search(&other).ok()) {
                let other = &self.all[pieces[other_position]];
                let areas = found.in_common_view(other);
                if !found.has_class_of(other) || areas.share_of_smaller() < SHARE_OF_SMALLER {
                    continue;
                }
                let pair = (areas.share_of_union(), [position, other_position]);
                let best = best_by_tile.entry(other.source.part.index).or_insert(pair);
                if pair.0 > best.0 {
                    *best = pair;
                }
            }
            pairs.extend(best_by_tile.into_values());
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        pairs.into_iter().map(|(_, pair)| pair).collect()
    }
}
