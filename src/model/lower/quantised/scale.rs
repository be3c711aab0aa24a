//! How the integers of a `QuantizeLinear` or a `DequantizeLinear` stand for real numbers.

use crate::model::inference::{Inferred, Site};
use crate::model::lower::constants::{Constants, numbers_of};
use crate::model::onnx::proto::{FLOAT, FLOAT16, INT8, INT16, INT32, UINT8, UINT16};

/// A real number is `(integer - zero point) * step`.
#[derive(Clone, PartialEq)]
pub struct Scale {
    /// One for the whole tensor, or one for each position along `axis`.
    pub steps: Vec<f64>,
    pub zero_points: Vec<f64>,
    pub axis: Option<usize>,
    /// The shape in which `steps` broadcasts to the tensor.
    pub broadcast_shape: Vec<i64>,
    pub integer_type: i32,
    pub float_type: i32,
    lowest: f64,
    highest: f64,
}

impl Scale {
    /// `None` for what is not plain integers with constant steps: FP8, INT4, or a step for each block.
    pub fn of(site: &Site, constants: &Constants, inferred: &Inferred) -> Option<Self> {
        let input = |index: usize| constants.get(site.node.input.get(index)?, inferred);
        let step_tensor = input(1).filter(|steps| [FLOAT, FLOAT16].contains(&steps.data_type))?;
        let steps = numbers_of(&step_tensor)?;
        let (integer_type, zero_points) = if site.has_input(2) {
            let zero_points = input(2)?;
            (zero_points.data_type, numbers_of(&zero_points)?)
        } else if site.operator() == "QuantizeLinear" {
            let stated = site.int("output_dtype", 0) as i32;
            (if stated == 0 { UINT8 } else { stated }, vec![0.0; steps.len()])
        } else {
            (site.element(0), vec![0.0; steps.len()])
        };
        let (lowest, highest) = match integer_type {
            INT8 => (i8::MIN.into(), i8::MAX.into()),
            UINT8 => (0.0, u8::MAX.into()),
            INT16 => (i16::MIN.into(), i16::MAX.into()),
            UINT16 => (0.0, u16::MAX.into()),
            INT32 => (i32::MIN.into(), i32::MAX.into()),
            _ => return None,
        };
        if steps.is_empty() || site.int("block_size", 0) != 0 {
            return None;
        }
        // PyTorch gives a bias a step for each channel, and one zero point for all.
        let zero_points = match zero_points[..] {
            [only] => vec![only; steps.len()],
            _ if zero_points.len() == steps.len() => zero_points,
            _ => return None,
        };
        let mut axis = None;
        let mut broadcast_shape = Vec::new();
        if steps.len() > 1 {
            let shape = site.shape(0)?;
            let along = if shape.len() == 1 { 0 } else { site.axis(1)? };
            if shape[along] != steps.len() as i64 {
                return None;
            }
            axis = Some(along);
            broadcast_shape = vec![1; shape.len() - along];
            broadcast_shape[0] = shape[along];
        }
        let float_type = step_tensor.data_type;
        Some(Self { steps, zero_points, axis, broadcast_shape, integer_type, float_type, lowest, highest })
    }

    /// The least and the greatest integer.
    pub fn integer_range(&self) -> (f64, f64) {
        (self.lowest, self.highest)
    }

    /// What one integer stands for, in each channel.
    pub fn meanings_of(&self, integer: f64) -> Vec<f64> {
        self.steps.iter().zip(&self.zero_points).map(|(step, zero)| (integer - zero) * step).collect()
    }

    /// Whether signed bytes with a zero point of 0 can stand for exactly the same numbers.
    pub fn is_symmetric_int8(&self) -> bool {
        let middle = match self.integer_type {
            INT8 => 0.0,
            UINT8 => 128.0,
            _ => return false,
        };
        self.zero_points.iter().all(|zero| *zero == middle) && self.steps.iter().all(|step| *step > 0.0)
    }

    pub fn quantise(&self, numbers: &mut [f64], shape: &[i64]) {
        self.apply(numbers, shape, |number, step, zero| {
            // In FP32, as runtimes divide. It decides which way a near tie goes.
            let steps = (number as f32 / step as f32).round_ties_even();
            (f64::from(steps) + zero).clamp(self.lowest, self.highest)
        });
    }

    pub fn dequantise(&self, numbers: &mut [f64], shape: &[i64]) {
        self.apply(numbers, shape, |integer, step, zero| (integer - zero) * step);
    }

    /// `convert` is given a number, and its channel's step and zero point.
    fn apply(&self, numbers: &mut [f64], shape: &[i64], convert: impl Fn(f64, f64, f64) -> f64) {
        let run_length: i64 = self.axis.map_or(1, |axis| shape.iter().skip(axis + 1).product());
        for (index, run) in numbers.chunks_mut(run_length.max(1) as usize).enumerate() {
            let channel = index % self.steps.len();
            for number in run {
                *number = convert(*number, self.steps[channel], self.zero_points[channel]);
            }
        }
    }
}
