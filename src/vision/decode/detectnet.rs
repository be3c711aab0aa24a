//! DetectNet_v2, which has a box for each class in each cell.

use super::cells::Cells;
use super::description::BoxForm;
use super::family::Conventions;
use super::layout::{ClassSource, Column, Layout, Part, grid_at};
use crate::vision::{InputLayout, TensorInfo};

/// It is trained to give distances in this many pixels.
const UNIT: f32 = 35.0;

pub fn layout(conventions: Conventions, input: InputLayout, outputs: &[TensorInfo]) -> Option<Layout> {
    let [first, second] = outputs else { return None };
    let (coverage, boxes) = if first.elements() < second.elements() { (0, 1) } else { (1, 0) };
    let [1, classes @ (1..), down, across] = outputs[coverage].shape[..] else { return None };
    let stride = [8, 16].into_iter().find(|stride| grid_at(input, *stride) == [across, down])?;
    if outputs[boxes].shape != [1, 4 * classes, down, across] {
        return None;
    }
    let part = |class: usize| {
        let edges = Column { output: boxes, index: 4 * class, width: 4 * classes, transposed: true };
        let score = Column { output: coverage, index: class, width: classes, transposed: true };
        Part {
            cells: Some(Cells::linear(across, stride as f32, 0.5, UNIT)),
            class: ClassSource::Fixed(class),
            ..Part::new(BoxForm::Corners, [0, 1, 2, 3].map(|edge| edges.plus(edge)), score, 1)
        }
    };
    Some(Layout::new((0..classes).map(part).collect(), conventions, input, Some(classes)))
}
