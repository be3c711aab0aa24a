//! Three objects, as the candidates of a dense head and as a short list, to be written out in any layout.

use fastrand::Rng;

use super::{SIDE, ScoreTable, Tensor, tensor};
pub use crate::vision::decode::scores::logit;

#[derive(Clone, Copy)]
pub struct Row {
    pub corners: [f32; 4],
    pub class: usize,
    pub score: f32,
}

pub const OBJECTS: [Row; 3] = [
    Row { corners: [150.0, 40.0, 190.0, 160.0], class: 0, score: 0.9 },
    Row { corners: [20.0, 170.0, 120.0, 230.0], class: 2, score: 0.8 },
    Row { corners: [60.0, 20.0, 100.0, 50.0], class: 16, score: 0.7 },
];

pub fn expected() -> Vec<(String, [f32; 4])> {
    ["person", "car", "dog"].into_iter().zip(OBJECTS).map(|(label, object)| (label.into(), object.corners)).collect()
}

fn nothing_at(random: &mut Rng, [x, y]: [f32; 2], reach: f32) -> Row {
    let [left, up, right, down] = [(); 4].map(|()| reach * (0.5 + 2.0 * random.f32()));
    Row {
        corners: [x - left, y - up, x + right, y + down].map(|edge| edge.clamp(0.0, SIDE as f32)),
        class: random.usize(..80),
        // As in trained networks, most are far below the highest.
        score: 0.01 * random.f32().powi(8) + 1e-4,
    }
}

/// A row for each anchor of each cell. Those near an object's centre all find it, so NMS is needed.
pub fn dense(random: &mut Rng, anchors: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for stride in [8, 16, 32] {
        let across = SIDE / stride;
        for cell in (0..across * across).cycle().take(anchors * across * across) {
            let centre = [cell % across, cell / across].map(|index| (index as f32 + 0.5) * stride as f32);
            let is_near = |object: &&Row| (0..2).all(|axis| (object.centre()[axis] - centre[axis]).abs() < 10.0);
            rows.push(match OBJECTS.iter().find(is_near) {
                Some(object) => Row { score: object.score - 0.02 * random.f32(), ..*object },
                None => nothing_at(random, centre, stride as f32),
            });
        }
    }
    rows
}

/// The objects, and then queries that have found nothing.
pub fn queries(random: &mut Rng) -> Vec<Row> {
    let mut nothing = |_| {
        let centre = [(); 2].map(|()| 20.0 + 216.0 * random.f32());
        nothing_at(random, centre, 8.0)
    };
    OBJECTS.into_iter().chain((3..300).map(&mut nothing)).collect()
}

/// The objects, and then rows of zeros.
pub fn padded() -> Vec<Row> {
    OBJECTS.into_iter().chain([Row { corners: [0.0; 4], class: 0, score: 0.0 }; 97]).collect()
}

impl Row {
    pub fn centre(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.corners[axis].midpoint(self.corners[axis + 2]))
    }

    pub fn size(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.corners[axis + 2] - self.corners[axis])
    }

    /// The values for one word of a layout. Lengths are multiplied by `unit`.
    pub fn values(&self, word: &str, unit: f32) -> Vec<f32> {
        let by_class = |own: f32, others: f32| -> Vec<f32> {
            (0..80).map(|class| if class == self.class { own } else { others }).collect()
        };
        let lengths = [&self.corners[..], &self.centre(), &self.size()].concat();
        if let Some(index) = ["x1", "y1", "x2", "y2", "cx", "cy", "w", "h"].iter().position(|name| *name == word) {
            return vec![lengths[index] * unit];
        }
        match word {
            "score" | "objectness" => vec![self.score],
            "class" => vec![self.class as f32],
            "class_from_one" => vec![self.class as f32 + 1.0],
            "coco_id" => vec![(self.class + if self.class < 11 { 1 } else { 2 }) as f32],
            "image" => vec![0.0],
            "one" => vec![1.0],
            "scores" => by_class(self.score, self.score / 1000.0),
            "given_object" => by_class(0.999, 0.02),
            "logits" => by_class(logit(self.score), -9.0),
            "softmax_logits" => [by_class(logit(self.score), -12.0), vec![0.0]].concat(),
            "with_background" => [vec![1.0 - self.score], by_class(self.score, 0.0)].concat(),
            _ => panic!("{word}"),
        }
    }
}

pub const PIXELS: f32 = 1.0;
pub const FRACTIONS: f32 = 1.0 / SIDE as f32;

/// `[1, rows, columns]`.
pub fn table(name: &str, rows: &[Row], columns: &str, unit: f32) -> Tensor {
    let values: Vec<f32> =
        rows.iter().flat_map(|row| columns.split(' ').flat_map(move |word| row.values(word, unit))).collect();
    tensor(name, &[1, rows.len(), values.len() / rows.len()], &values)
}

pub fn transposed(table: Tensor) -> Tensor {
    let [_, rows, columns] = table.info.shape[..] else { panic!("{}", table.info) };
    let values: Vec<f32> =
        (0..rows * columns).map(|index| table.values[index % rows * columns + index / rows]).collect();
    tensor(&table.info.name, &[1, columns, rows], &values)
}

pub fn reshaped(table: Tensor, shape: &[usize]) -> Tensor {
    tensor(&table.info.name, shape, &table.values)
}

/// As the GPU hands it over.
pub fn thinned(whole: &Tensor, table: &ScoreTable) -> Tensor {
    let value = |row: u32, column: usize| whole.values[row as usize * table.row_step + column * table.column_step];
    let is_kept = |row: &u32| table.score_columns.clone().any(|column| value(*row, column) >= table.floor);
    let kept: Vec<u32> = (0..table.rows as u32).filter(is_kept).collect();
    let columns = whole.values.len() / table.rows;
    let values = kept.iter().flat_map(|row| (0..columns).map(|column| value(*row, column))).collect();
    Tensor { kept_rows: Some(kept), ..Tensor::new(whole.info.clone(), values) }
}
