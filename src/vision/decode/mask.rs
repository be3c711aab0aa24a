//! A detection's mask. Its logits are computed only within its box, and enlarged only where their sign changes.

use std::ops::Range;

use super::layout::MaskSource;
use super::outline::Bitmap;
use crate::vision::findings::Mask;
use crate::vision::{Tensor, Transform};

/// `corners` are in a picture's pixels, and `to_input` leads from those to the input's, along the same axes.
/// `None` if no pixel is inside.
pub fn mask_of(
    source: &MaskSource,
    outputs: &[Tensor],
    row: usize,
    corners: [f32; 4],
    to_input: &Transform,
    input_size: [f32; 2],
) -> Option<Mask> {
    let [across, down] = [0, 1].map(|axis| {
        let zoom = source.size[axis] as f32 / input_size[axis];
        let scale = to_input.0[axis][axis] * zoom;
        Axis {
            pixels: corners[axis].ceil() as usize..corners[axis + 2].ceil() as usize,
            scale,
            // Centres are at half pixels, in the picture and in the map.
            shift: to_input.0[axis][2] * zoom + scale / 2.0 - 0.5,
            last_cell: source.size[axis] - 1,
        }
    });
    if across.pixels.is_empty() || down.pixels.is_empty() {
        return None;
    }
    let columns = across.cells();
    let rows = down.cells();
    let logits = logits_within(source, outputs, row, &columns, &rows)?;
    let mut bitmap = Bitmap::new([across.pixels.start, down.pixels.start], [across.pixels.len(), down.pixels.len()]);
    let mut line = vec![0.0; columns.len()];
    for (y, pixel) in down.pixels.clone().enumerate() {
        let position = down.position(pixel);
        let upper = position as usize - rows.start;
        let lower = (upper + 1).min(rows.len() - 1);
        let [upper, lower] = [upper, lower].map(|row| &logits[row * columns.len()..][..columns.len()]);
        for ((value, upper), lower) in line.iter_mut().zip(upper).zip(lower) {
            *value = upper + (lower - upper) * position.fract();
        }
        let mut start = (line[0] > 0.0).then_some(0);
        for (index, pair) in line.windows(2).enumerate().filter(|(_, pair)| (pair[0] > 0.0) != (pair[1] > 0.0)) {
            let x = across.first_pixel_beyond((columns.start + index) as f32 + pair[0] / (pair[0] - pair[1]));
            match start.take() {
                Some(start) => bitmap.fill(y, start..x),
                None => start = Some(x),
            }
        }
        if let Some(start) = start {
            bitmap.fill(y, start..across.pixels.len());
        }
    }
    bitmap.into_mask()
}

/// Where the pixels of a box lie in the map of logits, along one axis.
struct Axis {
    pixels: Range<usize>,
    scale: f32,
    shift: f32,
    last_cell: usize,
}

impl Axis {
    fn position(&self, pixel: usize) -> f32 {
        (pixel as f32 * self.scale + self.shift).clamp(0.0, self.last_cell as f32)
    }

    fn cells(&self) -> Range<usize> {
        let last = self.position(self.pixels.end - 1) as usize + 1;
        self.position(self.pixels.start) as usize..last.min(self.last_cell) + 1
    }

    /// Counted from the box's edge.
    fn first_pixel_beyond(&self, position: f32) -> usize {
        let pixel = ((position - self.shift) / self.scale).ceil() as usize;
        pixel.clamp(self.pixels.start, self.pixels.end) - self.pixels.start
    }
}

/// Row after row.
fn logits_within(
    source: &MaskSource,
    outputs: &[Tensor],
    row: usize,
    columns: &Range<usize>,
    rows: &Range<usize>,
) -> Option<Vec<f32>> {
    let [width, height] = source.size;
    let maps = &outputs.get(source.output)?.values;
    let weights: Vec<(usize, f32)> = match source.coefficients.map(|column| column.view(outputs)) {
        Some(coefficients) => (0..source.maps).map(|map| (map, coefficients.get(row, map))).collect(),
        None => vec![(row, 1.0)],
    };
    let mut logits = vec![0.0; columns.len() * rows.len()];
    for (map, weight) in weights {
        let map = maps.get(map * width * height..(map + 1) * width * height)?;
        for (sums, y) in logits.chunks_exact_mut(columns.len()).zip(rows.clone()) {
            for (sum, value) in sums.iter_mut().zip(&map[y * width..][columns.clone()]) {
                *sum += weight * value;
            }
        }
    }
    Some(logits)
}
