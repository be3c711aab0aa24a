//! What goes into a network and what comes out.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use half::f16;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F16,
    U8,
    I8,
    I32,
    I64,
    Bool,
}

impl Element {
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::F16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16)
    }

    /// From a value of ONNX's `TensorProto.DataType`.
    pub fn from_onnx(code: i32) -> Option<Self> {
        Some(match code {
            1 => Self::F32,
            2 => Self::U8,
            3 => Self::I8,
            6 => Self::I32,
            7 => Self::I64,
            9 => Self::Bool,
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
            Self::U8 | Self::Bool => extend(values, bytes, |[byte]| f32::from(byte)),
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

/// A tensor in its own type: little-endian, row after row.
#[derive(Clone, Debug)]
pub struct RawTensor {
    pub info: TensorInfo,
    pub bytes: Bytes,
}

impl RawTensor {
    pub fn zeros(info: &TensorInfo) -> Self {
        Self { info: info.clone(), bytes: vec![0; info.bytes()].into() }
    }

    /// The same values every time, of a kind that a network is likely to take.
    pub fn noise(info: &TensorInfo) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let value = |_| match info.element {
            Element::F32 | Element::F16 => random.f32(),
            Element::U8 => random.u8(..).into(),
            Element::I8 => random.i8(..).into(),
            // These may be indices, sizes or masks, and 1 is valid as any of them.
            Element::I32 | Element::I64 | Element::Bool => 1.0,
        };
        Tensor::new(info.clone(), (0..info.elements()).map(value).collect()).into_raw()
    }
}

/// A tensor, widened to `f32`.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub info: TensorInfo,
    pub values: Vec<f32>,
    /// The same values, where they are integers of 32 bits or more: an `f32` holds only 24.
    pub integers: Option<Vec<i64>>,
    /// Set where a `ScoreTable` was thinned: the rows that are left, ascending. `values` then holds only
    /// those, row after row.
    pub kept_rows: Option<Vec<u32>>,
}

/// An output in which a row matters only if one of its scores is not below `floor`.
#[derive(Clone, Debug, PartialEq)]
pub struct ScoreTable {
    pub output: usize,
    pub rows: usize,
    /// In elements, as is `column_step`.
    pub row_step: usize,
    pub column_step: usize,
    pub score_columns: Range<usize>,
    pub floor: f32,
}

impl Tensor {
    pub fn new(info: TensorInfo, values: Vec<f32>) -> Self {
        Self { info, values, integers: None, kept_rows: None }
    }

    pub fn empty(info: TensorInfo) -> Self {
        Self::new(info, Vec::new())
    }

    pub fn of_integers(info: TensorInfo, integers: Vec<i64>) -> Self {
        let values = integers.iter().map(|integer| *integer as f32).collect();
        Self { integers: Some(integers), ..Self::new(info, values) }
    }

    /// Replaces its values with those in `bytes`, which are of its own type.
    pub fn read_bytes(&mut self, bytes: &[u8]) {
        self.info.element.widen(bytes, &mut self.values);
        self.integers = match self.info.element {
            Element::I32 => Some(bytes.as_chunks().0.iter().map(|chunk| i32::from_le_bytes(*chunk).into()).collect()),
            Element::I64 => Some(bytes.as_chunks().0.iter().map(|chunk| i64::from_le_bytes(*chunk)).collect()),
            _ => None,
        };
    }

    pub fn to_i64(&self) -> Vec<i64> {
        self.integers.clone().unwrap_or_else(|| self.values.iter().map(|value| *value as i64).collect())
    }

    pub fn to_i32(&self) -> Result<Vec<i32>> {
        let name = &self.info.name;
        let narrow = |integer: i64| {
            let too_large = |_| format!("{name:?} has the value {integer}, and is computed with 32-bit integers");
            i32::try_from(integer).map_err(too_large).map_err(Error::bad_input)
        };
        self.to_i64().into_iter().map(narrow).collect()
    }

    /// Fills `bytes` with its values as that type.
    pub fn write_bytes(&self, element: Element, bytes: &mut [u8]) -> Result<()> {
        fn fill<T: Copy, const SIZE: usize>(bytes: &mut [u8], values: &[T], write: impl Fn(T) -> [u8; SIZE]) {
            for (chunk, value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
                *chunk = write(*value);
            }
        }
        match element {
            Element::F32 => fill(bytes, &self.values, f32::to_le_bytes),
            Element::F16 => fill(bytes, &self.values, |value| f16::from_f32(value).to_le_bytes()),
            Element::U8 => fill(bytes, &self.values, |value| [value as u8]),
            Element::I8 => fill(bytes, &self.values, |value| (value as i8).to_le_bytes()),
            Element::Bool => fill(bytes, &self.values, |value| [u8::from(value != 0.0)]),
            Element::I32 => fill(bytes, &self.to_i32()?, i32::to_le_bytes),
            Element::I64 => fill(bytes, &self.to_i64(), i64::to_le_bytes),
        }
        Ok(())
    }

    /// Floats are not copied.
    pub fn into_raw(self) -> Result<RawTensor> {
        if self.info.element == Element::F32 && cfg!(target_endian = "little") {
            return Ok(RawTensor { info: self.info, bytes: Bytes::from_owner(Floats(self.values)) });
        }
        let mut bytes = vec![0; self.values.len() * self.info.element.size()];
        self.write_bytes(self.info.element, &mut bytes)?;
        Ok(RawTensor { info: self.info, bytes: bytes.into() })
    }
}

struct Floats(Vec<f32>);

impl AsRef<[u8]> for Floats {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
