//! A constant's numbers, read and written in its element type.

use half::f16;

use super::proto::{BOOL, DOUBLE, FLOAT, FLOAT16, INT8, INT16, INT32, INT64, Node, Tensor, UINT8, UINT16};

impl Tensor {
    /// `None` for an element type that is not a plain number.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        fn each<const SIZE: usize>(bytes: &[u8], read: impl Fn([u8; SIZE]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|chunk| read(*chunk)).collect()
        }
        let raw = self.raw_data.as_deref().filter(|bytes| !bytes.is_empty());
        Some(match (self.data_type, raw) {
            (FLOAT, Some(bytes)) => each(bytes, |chunk| f32::from_le_bytes(chunk).into()),
            (FLOAT16, Some(bytes)) => each(bytes, |chunk| f16::from_le_bytes(chunk).into()),
            (DOUBLE, Some(bytes)) => each(bytes, f64::from_le_bytes),
            (INT64, Some(bytes)) => each(bytes, |chunk| i64::from_le_bytes(chunk) as f64),
            (INT32, Some(bytes)) => each(bytes, |chunk| i32::from_le_bytes(chunk).into()),
            (INT16, Some(bytes)) => each(bytes, |chunk| i16::from_le_bytes(chunk).into()),
            (UINT16, Some(bytes)) => each(bytes, |chunk| u16::from_le_bytes(chunk).into()),
            (INT8, Some(bytes)) => each(bytes, |chunk| i8::from_le_bytes(chunk).into()),
            (UINT8 | BOOL, Some(bytes)) => each(bytes, |[byte]| byte.into()),
            (FLOAT, None) => self.float_data.iter().map(|value| f64::from(*value)).collect(),
            (FLOAT16, None) => self.int32_data.iter().map(|bits| f16::from_bits(*bits as u16).into()).collect(),
            (DOUBLE, None) => self.double_data.clone(),
            (INT64, None) => self.int64_data.iter().map(|value| *value as f64).collect(),
            (INT32 | INT16 | UINT16 | INT8 | UINT8 | BOOL, None) => {
                self.int32_data.iter().map(|value| f64::from(*value)).collect()
            }
            _ => return None,
        })
    }

    pub fn of_numbers(name: &str, element: i32, shape: &[i64], values: &[f64]) -> Option<Self> {
        fn each<const SIZE: usize>(values: &[f64], write: impl Fn(f64) -> [u8; SIZE]) -> Vec<u8> {
            values.iter().flat_map(|value| write(*value)).collect()
        }
        let bytes = match element {
            FLOAT => each(values, |value| (value as f32).to_le_bytes()),
            FLOAT16 => each(values, |value| f16::from_f64(value).to_le_bytes()),
            DOUBLE => each(values, f64::to_le_bytes),
            INT64 => each(values, |value| (value as i64).to_le_bytes()),
            INT32 => each(values, |value| (value as i32).to_le_bytes()),
            INT16 => each(values, |value| (value as i16).to_le_bytes()),
            UINT16 => each(values, |value| (value as u16).to_le_bytes()),
            INT8 => each(values, |value| (value as i8).to_le_bytes()),
            UINT8 | BOOL => each(values, |value| [value as u8]),
            _ => return None,
        };
        let dims = shape.to_vec();
        let raw_data = Some(bytes.into());
        Some(Self { name: name.into(), dims, data_type: element, raw_data, ..Self::default() })
    }
}

impl Node {
    /// What a `Constant` node gives, under its output's name.
    pub fn constant(&self) -> Option<Tensor> {
        let value = self.attribute.first().filter(|_| self.is_standard() && self.op_type == "Constant")?;
        let name = self.output.first()?;
        let list = |element, values: Vec<f64>| Tensor::of_numbers(name, element, &[values.len() as i64], &values);
        match &*value.name {
            "value" => Some(Tensor { name: name.clone(), ..*value.tensor.clone()? }),
            "value_float" => Tensor::of_numbers(name, FLOAT, &[], &[value.float.unwrap_or(0.0).into()]),
            "value_int" => Some(Tensor::of_integers(name.clone(), Vec::new(), &[value.int.unwrap_or(0)])),
            "value_floats" => list(FLOAT, value.floats.iter().map(|value| f64::from(*value)).collect()),
            "value_ints" => Some(Tensor::of_integers(name.clone(), vec![value.ints.len() as i64], &value.ints)),
            _ => None,
        }
    }
}
