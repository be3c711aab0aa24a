//! A dense head's thousands of boxes cover the whole input, from left to right and then downwards, whatever the
//! picture shows. Boxes that are read from the wrong columns, or in the wrong unit, do not.

use super::assessment::{Misfit, SET_COLUMNS, SET_UNITS};

/// Centre x, centre y, width and height, in fractions of the input.
pub struct GridSample {
    pub this: [f32; 4],
    /// The box a few cells to the right.
    pub further_on: [f32; 4],
}

/// The value that `share` of them lie below.
fn quantile(values: impl Iterator<Item = f32>, share: f32) -> f32 {
    let mut values: Vec<f32> = values.collect();
    values.sort_by(f32::total_cmp);
    values.get((values.len() as f32 * share) as usize).copied().unwrap_or(f32::NAN)
}

pub fn misfit(samples: &[GridSample]) -> Option<Misfit> {
    let [across, down, wider, taller] = [0, 1, 2, 3]
        .map(|index| quantile(samples.iter().map(|sample| sample.further_on[index] - sample.this[index]), 0.5));
    let reach = [0, 1].map(|axis| quantile(samples.iter().map(|sample| sample.this[axis]), 0.97));
    if down > 0.01 && across.abs() < down / 4.0 {
        return Some(Misfit::impossible("the boxes run down the picture, so y comes before x", SET_COLUMNS));
    }
    if wider.abs().max(taller.abs()) > (across / 2.0).max(0.01) {
        return Some(Misfit::impossible(
            "the boxes' sizes change steadily from row to row, as positions would",
            SET_COLUMNS,
        ));
    }
    if reach.iter().all(|reach| *reach < 0.05) {
        return Some(Misfit::impossible("all the boxes crowd in one corner", SET_UNITS));
    }
    if across < 0.005 {
        // The rows are in no order, as when they are sorted by score.
        return None;
    }
    if down.abs() > across / 2.0 {
        return Some(Misfit::unusual("the boxes run across the picture at a slant", SET_COLUMNS));
    }
    if reach.iter().any(|reach| !(0.75..1.1).contains(reach)) {
        return Some(Misfit::unusual(
            format!(
                "the boxes span {:.0}% of the input's width and {:.0}% of its height",
                100.0 * reach[0],
                100.0 * reach[1]
            ),
            "Check `input_size`, and `units` and `columns` in the model's `output` table",
        ));
    }
    let mean = |value: &dyn Fn([f32; 4]) -> f32| {
        samples.iter().map(|sample| value(sample.this)).sum::<f32>() / samples.len() as f32
    };
    let offsets = [0, 1].map(|axis| mean(&|this| this[axis] - 0.5) / mean(&|this| this[axis + 2]));
    if offsets.iter().all(|offset| *offset < -0.3) || offsets.iter().all(|offset| *offset > 0.3) {
        return Some(Misfit::unusual(
            "the boxes are off by half their size, as if a corner were a centre",
            SET_COLUMNS,
        ));
    }
    // Networks learn to end their boxes at the picture's edge.
    let beyond = |centre: f32, side: f32| ((centre - 0.5).abs() + side / 2.0 - 0.5).max(0.0);
    let as_read = mean(&|[x, y, width, height]| beyond(x, width) + beyond(y, height));
    let swapped = mean(&|[x, y, width, height]| beyond(x, height) + beyond(y, width));
    (as_read > 0.002 && as_read > 1.4 * swapped)
        .then(|| Misfit::unusual("the boxes would fit the picture better with width and height swapped", SET_COLUMNS))
}
