//! Non-maximum suppression, as the operators in models' files define it.

use crate::error::{Result, refuse};
use crate::model::{Suppression, SuppressionKind};
use crate::vision::overlap;

/// TensorRT's plugin looks at no more candidates than this, the best first.
const MAX_EFFICIENT_CANDIDATES: usize = 4096;

pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Clone, Copy)]
struct ScoredBox {
    index: usize,
    class: usize,
    score: f32,
    corners: [f32; 4],
}

/// The operator's outputs, in its order.
pub fn suppress(operator: &Suppression, boxes: &Array, scores: &Array) -> Result<Vec<Array>> {
    let all_boxes = boxes.values.as_chunks::<4>().0;
    let (classes, count) = match (operator.kind, &scores.shape[..]) {
        (SuppressionKind::Standard, &[1, classes, count]) => (classes, count),
        (SuppressionKind::Efficient { .. }, &[1, count, classes] | &[1, count, classes, 1]) => (classes, count),
        _ => refuse!("its NMS has scores of shape {:?}. Export the model for one picture at a time", scores.shape),
    };
    let has_box_for_each_class = all_boxes.len() != count;
    if has_box_for_each_class && all_boxes.len() != count * classes {
        refuse!("its NMS has boxes of shape {:?} for scores of {:?}. Export it again", boxes.shape, scores.shape);
    }
    let candidate = |index: usize, class: usize, score: f32| {
        let raw = all_boxes[if has_box_for_each_class { index * classes + class } else { index }];
        ScoredBox { index, class, score, corners: corners_of(raw, operator.centred) }
    };

    let SuppressionKind::Efficient { background, needs_sigmoid, across_classes } = operator.kind else {
        let mut indices = Vec::new();
        for (class, scores) in scores.values.chunks(count.max(1)).enumerate() {
            let passing = scores.iter().enumerate().filter(|(_, score)| **score > operator.score_threshold);
            let candidates = best_first(passing.map(|(index, score)| candidate(index, class, *score)).collect());
            let kept = greedily(candidates, operator, true);
            indices.extend(kept.iter().flat_map(|kept| [0.0, class as f32, kept.index as f32]));
        }
        return Ok(vec![Array { shape: vec![indices.len() / 3, 3], values: indices }]);
    };
    let mut candidates = Vec::new();
    for (place, raw) in scores.values.iter().enumerate() {
        let score = if needs_sigmoid { (1.0 + (-raw).exp()).recip() } else { *raw };
        if score >= operator.score_threshold && Some(place % classes) != background {
            candidates.push(candidate(place / classes, place % classes, score));
        }
    }
    let mut candidates = best_first(candidates);
    candidates.truncate(MAX_EFFICIENT_CANDIDATES);
    let kept = greedily(candidates, operator, across_classes);
    let padded = |shape: Vec<usize>, mut values: Vec<f32>| {
        values.resize(shape.iter().product(), 0.0);
        Array { shape, values }
    };
    Ok(vec![
        Array { shape: vec![1, 1], values: vec![kept.len() as f32] },
        padded(vec![1, operator.most, 4], kept.iter().flat_map(|kept| kept.corners).collect()),
        padded(vec![1, operator.most], kept.iter().map(|kept| kept.score).collect()),
        padded(vec![1, operator.most], kept.iter().map(|kept| kept.class as f32).collect()),
    ])
}

fn corners_of([a, b, c, d]: [f32; 4], centred: bool) -> [f32; 4] {
    if centred {
        [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0]
    } else {
        [a.min(c), b.min(d), a.max(c), b.max(d)]
    }
}

/// Equal scores keep their order.
fn best_first(mut candidates: Vec<ScoredBox>) -> Vec<ScoredBox> {
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    candidates
}

fn greedily(candidates: Vec<ScoredBox>, operator: &Suppression, across_classes: bool) -> Vec<ScoredBox> {
    let mut kept: Vec<ScoredBox> = Vec::new();
    for candidate in candidates {
        if kept.len() >= operator.most {
            break;
        }
        let covers = |better: &ScoredBox| {
            (across_classes || better.class == candidate.class)
                && overlap(better.corners, candidate.corners) > operator.iou_threshold
        };
        if !kept.iter().any(covers) {
            kept.push(candidate);
        }
    }
    kept
}
