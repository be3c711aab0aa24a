//! Reads the boxes that score at least the threshold out of each layout, in the input's pixels.

use super::layout::{Head, Layout, Table};
use super::scan::highest_by_row;
use crate::vision::Tensor;

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub corners: [f32; 4],
    pub class: usize,
    pub score: f32,
}

impl Candidate {
    pub fn is_finite(&self) -> bool {
        self.score.is_finite() && self.corners.iter().all(|corner| corner.is_finite())
    }
}

pub fn read(layout: &Layout, outputs: &[Tensor], input_size: [f32; 2], threshold: f32) -> Vec<Candidate> {
    let in_pixels = |fractions: [f32; 4]| std::array::from_fn(|index| fractions[index] * input_size[index % 2]);
    let fours = |output: usize| outputs[output].values.as_chunks::<4>().0.iter().copied();
    let values = &outputs[0].values;
    let scores_enough = |candidate: &Candidate| candidate.score >= threshold;
    match *layout {
        Layout::Heads { ref heads, classes } => heads
            .iter()
            .flat_map(|head| read_head(head, &outputs[head.output].values, classes, input_size, threshold))
            .collect(),
        Layout::Yolov5(table) => read_with_objectness(table, values, threshold, |_, centred| centred),
        Layout::Yolox { table, strides } => {
            read_with_objectness(table, values, threshold, |row, raw| place_in_cell(row, raw, strides, input_size))
        }
        Layout::Yolov8(table) => read_yolov8(table, values, threshold),
        Layout::Corners => {
            let candidate = |&[left, top, right, bottom, score, class]: &[f32; 6]| Candidate {
                corners: [left, top, right, bottom],
                class: class as usize,
                score,
            };
            values.as_chunks().0.iter().map(candidate).filter(scores_enough).collect()
        }
        Layout::Ssd { scores, boxes, classes } => {
            let candidate = |(scores, corners): (&[f32], [f32; 4])| {
                let (class, score) = best(scores[1..].iter().copied());
                Candidate { corners: in_pixels(corners), class: class + 1, score }
            };
            outputs[scores]
                .values
                .chunks_exact(classes)
                .zip(fours(boxes))
                .map(candidate)
                .filter(scores_enough)
                .collect()
        }
        Layout::Detr { logits, boxes, classes } => {
            let candidate = |(logits, centred): (&[f32], [f32; 4])| {
                let (class, score) = best(softmax(logits).take(classes));
                Candidate { corners: in_pixels(corners_of(centred)), class, score }
            };
            outputs[logits]
                .values
                .chunks_exact(classes + 1)
                .zip(fours(boxes))
                .map(candidate)
                .filter(scores_enough)
                .collect()
        }
        Layout::Nms { count, boxes, scores, classes } => {
            let count = outputs[count].values.first().map_or(0, |count| *count as usize);
            // One of TensorRT's NMS plugins gives pixels, and another fractions.
            let are_fractions = fours(boxes).take(count).flatten().all(|corner| corner <= 2.0);
            let candidate = |((corners, score), class): (([f32; 4], &f32), &f32)| Candidate {
                corners: if are_fractions { in_pixels(corners) } else { corners },
                class: *class as usize,
                score: *score,
            };
            fours(boxes)
                .zip(&outputs[scores].values)
                .zip(&outputs[classes].values)
                .take(count)
                .map(candidate)
                .filter(scores_enough)
                .collect()
        }
        Layout::Classify { .. } | Layout::Raw => Vec::new(),
    }
}

pub fn softmax(logits: &[f32]) -> impl Iterator<Item = f32> {
    let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total: f32 = logits.iter().map(|logit| (logit - highest).exp()).sum();
    logits.iter().map(move |logit| (logit - highest).exp() / total)
}

fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}

fn best(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}

fn corners_of([x, y, width, height]: [f32; 4]) -> [f32; 4] {
    [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
}

impl Table {
    fn row(self, values: &[f32], row: usize) -> impl Fn(usize) -> f32 {
        let (start, step) = if self.fields_first { (row, self.rows) } else { (row * self.fields, 1) };
        move |field| values.get(start + field * step).copied().unwrap_or(f32::NAN)
    }
}

fn read_with_objectness(
    table: Table,
    values: &[f32],
    threshold: f32,
    place: impl Fn(usize, [f32; 4]) -> [f32; 4],
) -> Vec<Candidate> {
    let candidate = |row: usize| {
        let field = table.row(values, row);
        // Class scores are at most 1, so this alone rules out nearly every row.
        let objectness = Some(field(4)).filter(|objectness| *objectness >= threshold)?;
        let (class, score) = best((5..table.fields).map(&field));
        let score = score * objectness;
        (score >= threshold).then(|| Candidate {
            corners: corners_of(place(row, [0, 1, 2, 3].map(field))),
            class,
            score,
        })
    };
    (0..table.rows).filter_map(candidate).collect()
}

fn place_in_cell(
    mut cell: usize,
    [x, y, width, height]: [f32; 4],
    strides: &[usize],
    input_size: [f32; 2],
) -> [f32; 4] {
    for &stride in strides {
        let [columns, rows] = input_size.map(|extent| (extent as usize).div_ceil(stride));
        if cell < columns * rows {
            return [x + (cell % columns) as f32, y + (cell / columns) as f32, width.exp(), height.exp()]
                .map(|value| value * stride as f32);
        }
        cell -= columns * rows;
    }
    [f32::NAN; 4]
}

fn read_yolov8(table: Table, values: &[f32], threshold: f32) -> Vec<Candidate> {
    let highest = if table.fields_first {
        highest_by_row(values.get(4 * table.rows..).unwrap_or_default(), table.rows)
    } else {
        values
            .chunks_exact(table.fields)
            .map(|fields| fields[4..].iter().copied().fold(f32::NEG_INFINITY, f32::max))
            .collect()
    };
    let candidate = |row: usize| {
        let field = table.row(values, row);
        let (class, score) = best((4..table.fields).map(&field));
        Candidate { corners: corners_of([0, 1, 2, 3].map(field)), class, score }
    };
    highest.iter().enumerate().filter(|(_, score)| **score >= threshold).map(|(row, _)| candidate(row)).collect()
}

fn read_head(head: &Head, values: &[f32], classes: usize, input_size: [f32; 2], threshold: f32) -> Vec<Candidate> {
    let [columns, rows] = head.grid;
    let table = Table { rows: columns * rows, fields: 5 + classes, fields_first: true };
    let mut found = Vec::new();
    for (anchor, values) in head.anchors.iter().zip(values.chunks_exact(table.rows * table.fields)) {
        for cell in 0..table.rows {
            let field = table.row(values, cell);
            let objectness = sigmoid(field(4));
            if objectness < threshold {
                continue;
            }
            let (class, logit) = best((5..table.fields).map(&field));
            let x = (sigmoid(field(0)) + (cell % columns) as f32) / columns as f32 * input_size[0];
            let y = (sigmoid(field(1)) + (cell / columns) as f32) / rows as f32 * input_size[1];
            let corners = corners_of([x, y, field(2).exp() * anchor[0], field(3).exp() * anchor[1]]);
            found.extend(
                Some(Candidate { corners, class, score: objectness * sigmoid(logit) })
                    .filter(|found| found.score >= threshold),
            );
        }
    }
    found
}
