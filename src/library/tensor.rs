//! Tensors, for a program that does its own preprocessing and decoding.

use crate::backend::Signature;
use crate::error::{Result, refuse};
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

/// What a model takes as one of its inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Input {
    /// As in the model's file.
    pub name: String,
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// The type of its values.
    pub value_type: ValueType,
}

/// The type of an [`Input`]'s values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are those of ONNX")]
pub enum ValueType {
    Float32,
    Float16,
    Uint8,
    Int8,
    Int32,
    Int64,
    Bool,
}

impl Input {
    pub(super) fn of(input: &TensorInfo) -> Self {
        let value_type = match input.element {
            Element::F32 => ValueType::Float32,
            Element::F16 => ValueType::Float16,
            Element::U8 => ValueType::Uint8,
            Element::I8 => ValueType::Int8,
            Element::I32 => ValueType::Int32,
            Element::I64 => ValueType::Int64,
            Element::Bool => ValueType::Bool,
        };
        Self { name: input.name.clone(), shape: input.shape.clone(), value_type }
    }
}

/// A tensor's values. Outputs come in the widest type of their kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// For float32 and float16.
    Floats(Vec<f32>),
    /// For the integer types, and for booleans as 0 and 1.
    Integers(Vec<i64>),
    /// For an input, as `Integers`. A picture of uint8 goes in this way with no conversion.
    Bytes(Vec<u8>),
}

impl Values {
    fn count(&self) -> usize {
        match self {
            Self::Floats(floats) => floats.len(),
            Self::Integers(integers) => integers.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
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
        if self.shape != input.shape || self.values.count() != input.elements() {
            refuse!("the input {input}: it was given {} values in the shape {:?}", self.values.count(), self.shape);
        }
        to_raw(self.values, input).map_err(|error| error.about(format!("the input {input}")))
    }
}

fn to_raw(values: Values, input: &TensorInfo) -> Result<RawTensor> {
    let range = match input.element {
        Element::F32 | Element::F16 => None,
        Element::Bool => Some(0..=1),
        Element::U8 => Some(0..=u8::MAX.into()),
        Element::I8 => Some(i8::MIN.into()..=i8::MAX.into()),
        Element::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
        Element::I64 => Some(i64::MIN..=i64::MAX),
    };
    match (values, range) {
        (Values::Floats(floats), None) => vision::Tensor::new(input.clone(), floats).into_raw(),
        (Values::Bytes(bytes), _) if input.element == Element::U8 => {
            Ok(RawTensor { info: input.clone(), bytes: bytes.into() })
        }
        (Values::Bytes(bytes), Some(_)) => to_raw(Values::Integers(bytes.into_iter().map(i64::from).collect()), input),
        (Values::Integers(integers), Some(range)) => match integers.iter().find(|value| !range.contains(*value)) {
            Some(outside) => refuse!("{outside} is not within {range:?}"),
            None => vision::Tensor::of_integers(input.clone(), integers).into_raw(),
        },
        (_, Some(_)) => refuse!("it takes integers"),
        (_, None) => refuse!("it takes floats"),
    }
}
