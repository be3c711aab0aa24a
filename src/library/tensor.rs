//! Tensors, for a program that does its own preprocessing and decoding.

use crate::backend::Signature;
use crate::error::{Error, Result, refuse};
use crate::vision::{self, Element, RawTensor, TensorInfo};

/// One input or output of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tensor {
    /// As in the model's file.
    pub name: String,
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// Row after row.
    pub values: Values,
}

/// A tensor's values, in the widest type of their kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// For float32 and float16.
    Floats(Vec<f32>),
    /// For the integer types, and for booleans as 0 and 1.
    Integers(Vec<i64>),
}

impl Tensor {
    /// It is checked against the model when it is used.
    pub fn new(name: &str, shape: &[usize], values: Values) -> Self {
        Self { name: name.into(), shape: shape.into(), values }
    }

    pub(super) fn of_output(output: vision::Tensor) -> Self {
        let values = match output.info.element {
            Element::F32 | Element::F16 => Values::Floats(output.values),
            _ => Values::Integers(output.to_i64()),
        };
        Self { name: output.info.name, shape: output.info.shape, values }
    }

    /// Returns the tensors in the order of the model's inputs. A simulated model takes whatever it is given.
    pub(super) fn into_inputs(mut given: Vec<Self>, signature: Option<&Signature>) -> Result<Vec<RawTensor>> {
        let Some(Signature { inputs, .. }) = signature else { return Ok(Vec::new()) };
        let mut tensors = Vec::new();
        for input in inputs {
            let Some(place) = given.iter().position(|tensor| tensor.name == input.name) else {
                refuse!("the input {input} is missing");
            };
            tensors.push(given.swap_remove(place).into_input(input)?);
        }
        match given.first() {
            Some(extra) => refuse!("the tensor {:?} is no input of the model, or is given twice", extra.name),
            None => Ok(tensors),
        }
    }

    fn into_input(self, input: &TensorInfo) -> Result<RawTensor> {
        let wrong = |cause: String| Error::refusal(format!("the input {input}: {cause}"));
        let range = match input.element {
            Element::F32 | Element::F16 => None,
            Element::Bool => Some(0..=1),
            Element::U8 => Some(0..=u8::MAX.into()),
            Element::I8 => Some(i8::MIN.into()..=i8::MAX.into()),
            Element::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
            Element::I64 => Some(i64::MIN..=i64::MAX),
        };
        let tensor = match (self.values, range) {
            (Values::Floats(floats), None) => vision::Tensor::new(input.clone(), floats),
            (Values::Integers(integers), Some(range)) => match integers.iter().find(|value| !range.contains(*value)) {
                Some(outside) => return Err(wrong(format!("{outside} is not within {range:?}"))),
                None => vision::Tensor::of_integers(input.clone(), integers),
            },
            (_, range) => {
                return Err(wrong(format!("it takes {}", if range.is_some() { "integers" } else { "floats" })));
            }
        };
        if self.shape != input.shape || tensor.values.len() != input.elements() {
            return Err(wrong(format!("it was given {} values in the shape {:?}", tensor.values.len(), self.shape)));
        }
        tensor.into_raw()
    }
}
