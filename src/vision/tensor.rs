//! What goes into a network and what comes out.

use std::fmt;

use half::f16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F16,
    U8,
    I8,
    I32,
    I64,
}

impl Element {
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::F16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    /// From a value of ONNX's `TensorProto.DataType`. Booleans are bytes.
    pub fn from_onnx(code: i32) -> Option<Self> {
        Some(match code {
            1 => Self::F32,
            2 | 9 => Self::U8,
            3 => Self::I8,
            6 => Self::I32,
            7 => Self::I64,
            10 => Self::F16,
            _ => return None,
        })
    }

    /// Replaces `values` with the numbers in `bytes`.
    pub fn widen(self, bytes: &[u8], values: &mut Vec<f32>) {
        fn extend<const SIZE: usize>(values: &mut Vec<f32>, bytes: &[u8], read: impl Fn([u8; SIZE]) -> f32) {
            values.extend(bytes.as_chunks().0.iter().map(|chunk| read(*chunk)));
        }
        values.clear();
        match self {
            Self::F32 => extend(values, bytes, f32::from_le_bytes),
            Self::F16 => extend(values, bytes, |chunk| f16::from_le_bytes(chunk).to_f32_const()),
            Self::U8 => extend(values, bytes, |[byte]| f32::from(byte)),
            Self::I8 => extend(values, bytes, |chunk| f32::from(i8::from_le_bytes(chunk))),
            Self::I32 => extend(values, bytes, |chunk| i32::from_le_bytes(chunk) as f32),
            Self::I64 => extend(values, bytes, |chunk| i64::from_le_bytes(chunk) as f32),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: Element,
}

impl TensorInfo {
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, extent| count.saturating_mul(*extent))
    }

    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.element.size())
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.name, self.shape)
    }
}

/// An output, widened to `f32`.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub info: TensorInfo,
    pub values: Vec<f32>,
}

impl Tensor {
    pub fn empty(info: TensorInfo) -> Self {
        Self { info, values: Vec::new() }
    }
}
