//! The sizes at which the fast paths of a whole GPU are tried: the largest that it has to handle.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::backend::cuda::THINNED_BYTES;
use crate::vision::{Element, InputLayout, TensorInfo};

const TYPICAL_FRAME: PictureSize = PictureSize { width: 1280, height: 720 };
/// These two are a YOLOv8's.
const TYPICAL_INPUT: PictureSize = PictureSize { width: 640, height: 640 };
const TYPICAL_TABLE: TableShape = TableShape { rows: 8400, columns: 84, is_row_major: false, is_half: false };
/// A smaller frame is tried at this size, which a hardware converter can be expected to take.
const MIN_FRAME_SIDE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PictureSize {
    pub width: usize,
    pub height: usize,
}

impl PictureSize {
    pub fn pixels(&self) -> usize {
        self.width * self.height
    }
}

impl fmt::Display for PictureSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.width, self.height)
    }
}

/// An output that has a row for each candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableShape {
    pub rows: usize,
    pub columns: usize,
    /// The values of one row are next to each other.
    pub is_row_major: bool,
    pub is_half: bool,
}

impl TableShape {
    /// `None` for an output that is no table of floats, or is too small ever to be thinned.
    fn of(output: &TensorInfo) -> Option<Self> {
        let extents: Vec<usize> = output.shape.iter().copied().filter(|extent| *extent > 1).collect();
        let [outer, inner] = extents[..] else { return None };
        if !output.element.is_float() || output.bytes() <= 2 * THINNED_BYTES {
            return None;
        }
        Some(Self {
            rows: outer.max(inner),
            columns: outer.min(inner),
            is_row_major: outer >= inner,
            is_half: output.element == Element::F16,
        })
    }

    pub fn element(&self) -> Element {
        if self.is_half { Element::F16 } else { Element::F32 }
    }

    fn bytes(&self) -> usize {
        self.rows * self.columns * self.element().size()
    }
}

impl fmt::Display for TableShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.rows, self.columns)
    }
}

/// Where nothing of a kind is in use, a typical size stands in for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrialSizes {
    frame: Option<PictureSize>,
    input: Option<PictureSize>,
    table: Option<TableShape>,
}

impl TrialSizes {
    pub const TYPICAL: Self =
        Self { frame: Some(TYPICAL_FRAME), input: Some(TYPICAL_INPUT), table: Some(TYPICAL_TABLE) };

    /// Those of an engine that has these inputs, and of which these outputs are fetched.
    pub fn of_engine(frame_size: Option<[usize; 2]>, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Self {
        // GStreamer's rows of NV12 have no padding where the width is a multiple of 4.
        let side = |side: usize| side.max(MIN_FRAME_SIDE) / 4 * 4;
        let layouts = inputs.iter().filter_map(|input| InputLayout::of(input).ok());
        let pictures = layouts.map(|layout| PictureSize { width: layout.width, height: layout.height });
        Self {
            frame: frame_size.map(|[width, height]| PictureSize { width: side(width), height: side(height) }),
            input: pictures.max_by_key(PictureSize::pixels),
            table: outputs.iter().filter_map(TableShape::of).max_by_key(TableShape::bytes),
        }
    }

    /// Takes over each of the other's sizes that is larger.
    pub fn include(&mut self, other: Self) {
        self.frame = other.frame.into_iter().chain(self.frame).max_by_key(PictureSize::pixels);
        self.input = other.input.into_iter().chain(self.input).max_by_key(PictureSize::pixels);
        self.table = other.table.into_iter().chain(self.table).max_by_key(TableShape::bytes);
    }

    pub fn frame(&self) -> PictureSize {
        self.frame.unwrap_or(TYPICAL_FRAME)
    }

    pub fn input(&self) -> PictureSize {
        self.input.unwrap_or(TYPICAL_INPUT)
    }

    pub fn table(&self) -> TableShape {
        self.table.unwrap_or(TYPICAL_TABLE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensor(shape: &[usize], element: Element) -> TensorInfo {
        TensorInfo { name: "tensor".into(), shape: shape.into(), element }
    }

    #[test]
    fn the_largest_of_each_kind_is_tried_in_whatever_order_the_engines_come() {
        let masks = tensor(&[1, 32, 320, 320], Element::F32);
        let detector = TrialSizes::of_engine(
            Some([1918, 1080]),
            &[tensor(&[1, 3, 320, 416], Element::F16), tensor(&[1, 2], Element::I64)],
            &[masks, tensor(&[1, 25200, 85], Element::F16)],
        );
        let classifier = TrialSizes::of_engine(
            Some([2, 2]),
            &[tensor(&[1, 512, 512, 3], Element::U8)],
            &[tensor(&[1, 1000], Element::F32), tensor(&[1, 300, 6], Element::F32)],
        );
        assert_eq!(classifier.table(), TYPICAL_TABLE);
        assert_eq!(classifier.frame(), PictureSize { width: 32, height: 32 });
        for [mut sizes, other] in [[detector, classifier], [classifier, detector]] {
            sizes.include(other);
            assert_eq!(sizes.frame(), PictureSize { width: 1916, height: 1080 });
            assert_eq!(sizes.input(), PictureSize { width: 512, height: 512 });
            assert_eq!(sizes.table(), TableShape { rows: 25200, columns: 85, is_row_major: true, is_half: true });
        }
    }
}
