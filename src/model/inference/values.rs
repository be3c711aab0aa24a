//! The values of nodes whose inputs are constants or shapes: the arithmetic that exporters leave
//! in a graph in place of fixed numbers.

use super::elements::is_float;
use super::shapes::described_axes;
use super::site::axis_of;
use super::{Site, element_count};
use crate::model::onnx::proto::{BOOL, DOUBLE, FLOAT, FLOAT16};

/// The first output, whose shape and element type are known.
pub fn of(site: &Site, shape: &[i64], element: i32) -> Option<Vec<f64>> {
    let count = element_count(shape)? as usize;
    let values = match site.operator() {
        "Shape" => described_axes(site)?.iter().map(|extent| *extent as f64).collect(),
        "Size" => vec![element_count(site.shape(0)?)? as f64],
        "Identity" | "Cast" | "CastLike" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => site.values(0)?.to_vec(),
        "ConstantOfShape" => match site.node.attribute("value") {
            Some(value) => vec![*value.tensor.as_ref()?.numbers()?.first()?; count],
            None => vec![0.0; count],
        },
        "Range" => {
            let start = site.values(0)?.first()?;
            let step = site.values(2)?.first()?;
            (0..count).map(|index| start + index as f64 * step).collect()
        }
        "ReduceProd" if count == 1 => vec![site.values(0)?.iter().product()],
        "ReduceSum" if count == 1 => vec![site.values(0)?.iter().sum()],
        _ => {
            site.values(0)?;
            let value_at =
                |flat: usize| moved(site, &index_of(flat, shape)).or_else(|| computed(site, &index_of(flat, shape)));
            (0..count).map(value_at).collect::<Option<_>>()?
        }
    };
    let in_type = |value: f64| match element {
        DOUBLE => value,
        FLOAT => f64::from(value as f32),
        FLOAT16 => half::f16::from_f64(value).to_f64(),
        BOOL => truth(value != 0.0),
        _ => value.trunc(),
    };
    Some(values.into_iter().map(in_type).collect())
}

fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

fn index_of(mut flat: usize, shape: &[i64]) -> Vec<i64> {
    let mut index = vec![0; shape.len()];
    for (position, extent) in index.iter_mut().zip(shape).rev() {
        *position = flat as i64 % extent;
        flat /= *extent as usize;
    }
    index
}

/// An input's value at an index, which wraps around: that is how both broadcasting and `Tile` read.
fn read(site: &Site, input: usize, index: &[i64]) -> Option<f64> {
    let shape = site.shape(input)?;
    let own = index.get(index.len().checked_sub(shape.len())?..)?;
    let flat = own
        .iter()
        .zip(shape)
        .try_fold(0, |flat, (at, extent)| Some(flat * extent + at.checked_rem_euclid(*extent)?))?;
    site.values(input)?.get(flat as usize).copied()
}

/// For operators that only choose among their inputs' values.
fn moved(site: &Site, index: &[i64]) -> Option<f64> {
    let mut source = index.to_vec();
    match site.operator() {
        "Expand" | "Tile" => {}
        "Transpose" => {
            for (at, axis) in index.iter().zip(site.permutation()?) {
                source[axis] = *at;
            }
        }
        "Slice" => source = index.iter().zip(site.runs()?).map(|(at, run)| run.start + at * run.step).collect(),
        "Gather" => {
            let axis = site.axis(0)?;
            let rank = site.shape(1)?.len();
            let chosen =
                axis_of(read(site, 1, &index[axis..axis + rank])? as i32 as i64, site.shape(0)?[axis] as usize)?;
            source.splice(axis..axis + rank, [chosen as i64]);
        }
        "Concat" => {
            let axis = site.axis(0)?;
            let mut input = 0;
            while source[axis] >= *site.shape(input)?.get(axis)? {
                source[axis] -= site.shape(input)?[axis];
                input += 1;
            }
            return read(site, input, &source);
        }
        "Where" => return read(site, if read(site, 0, index)? != 0.0 { 1 } else { 2 }, index),
        _ => return None,
    }
    read(site, 0, &source)
}

fn computed(site: &Site, index: &[i64]) -> Option<f64> {
    let a = read(site, 0, index)?;
    let unary = match site.operator() {
        "Neg" => Some(-a),
        "Abs" => Some(a.abs()),
        "Floor" => Some(a.floor()),
        "Ceil" => Some(a.ceil()),
        "Sqrt" => Some(a.sqrt()),
        "Reciprocal" => Some(a.recip()),
        "Not" => Some(truth(a == 0.0)),
        _ => None,
    };
    if unary.is_some() || site.node.input.len() != 2 {
        return unary;
    }
    let b = read(site, 1, index)?;
    Some(match site.operator() {
        "Add" => a + b,
        "Sub" => a - b,
        "Mul" => a * b,
        "Div" if b != 0.0 || is_float(site.element(0)) => a / b,
        "Mod" if b != 0.0 && site.int("fmod", 0) == 0 => a - (a / b).floor() * b,
        "Mod" if b != 0.0 => a % b,
        "Pow" => a.powf(b),
        "Min" => a.min(b),
        "Max" => a.max(b),
        "Equal" => truth(a == b),
        "Less" => truth(a < b),
        "LessOrEqual" => truth(a <= b),
        "Greater" => truth(a > b),
        "GreaterOrEqual" => truth(a >= b),
        "And" => truth(a != 0.0 && b != 0.0),
        "Or" => truth(a != 0.0 || b != 0.0),
        "Xor" => truth((a != 0.0) != (b != 0.0)),
        _ => return None,
    })
}
