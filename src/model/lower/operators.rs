//! Operators written in terms of simpler ones.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::{Replacement, grid_sample};
use crate::model::inference::{Site, element_count};
use crate::model::onnx::proto::{Attribute, BOOL, INT32, INT64};

/// A rule that needs a constant the size of a tensor gives up beyond this many elements.
const MAX_CONSTANT: i64 = 1 << 22;

/// The node without its operator, for a graph of `opset`. `None` if there is no exact way.
pub fn without(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::of(site, opset);
    let x = site.node.input.first()?;
    let second = || site.node.input.get(1).filter(|name| !name.is_empty());
    match site.operator() {
        "HardSwish" => {
            let slope = vec![Attribute::of_float("alpha", 1.0 / 6.0), Attribute::of_float("beta", 0.5)];
            let gate = new.node_with("HardSigmoid", &[x], slope);
            new.node("Mul", &[x, &gate])
        }
        "Swish" => {
            let scaled = new.with_number("Mul", x, site.float("alpha", 1.0).into());
            let gate = new.node("Sigmoid", &[&scaled]);
            new.node("Mul", &[x, &gate])
        }
        "Mish" => {
            let softened = new.node("Softplus", &[x]);
            let gate = new.node("Tanh", &[&softened]);
            new.node("Mul", &[x, &gate])
        }
        "Celu" => {
            let alpha = site.float("alpha", 1.0).into();
            let scaled = new.with_number("Div", x, alpha);
            let bent = new.node("Elu", &[&scaled]);
            new.with_number("Mul", &bent, alpha)
        }
        "Gelu" => gelu(&mut new, x, site.text("approximate", "none") == "tanh"),
        "LayerNormalization" | "RMSNormalization" => layer_normalization(&mut new, site)?,
        "GroupNormalization" => group_normalization(&mut new, site, site.int("num_groups", 0))?,
        "InstanceNormalization" => group_normalization(&mut new, site, *site.shape(0)?.get(1)?)?,
        "GridSample" => grid_sample::by_gathering(&mut new, site)?,
        "GatherElements" => gather_elements(&mut new, site)?,
        "Trilu" => triangle(&mut new, site)?,
        // For floats, the rounding of the quotient could move the result by a whole divisor.
        "Mod" if [INT32, INT64].contains(&site.element(0)) => {
            remainder(&mut new, x, second()?, site.int("fmod", 0) == 0)
        }
        "Round" => round_to_even(&mut new, x),
        "Sign" => {
            let is_above = new.with_number("Greater", x, 0.0);
            let is_below = new.with_number("Less", x, 0.0);
            let one = new.number(1.0);
            let minus_one = new.number(-1.0);
            let unless_above = new.node("Where", &[&is_below, &minus_one, x]);
            new.node("Where", &[&is_above, &one, &unless_above])
        }
        "Xor" => {
            let either = new.node("Or", &[x, second()?]);
            let both = new.node("And", &[x, second()?]);
            let not_both = new.node("Not", &[&both]);
            new.node("And", &[&either, &not_both])
        }
        "GreaterOrEqual" | "LessOrEqual" => {
            let strictly = new.node(site.operator().trim_end_matches("OrEqual"), &[x, second()?]);
            let equal = new.node("Equal", &[x, second()?]);
            new.node("Or", &[&strictly, &equal])
        }
        "IsNaN" => {
            let equal = new.node("Equal", &[x, x]);
            new.node("Not", &[&equal])
        }
        "CastLike" if site.element(1) != 0 => new.cast(x, site.element(1)),
        _ => return None,
    };
    Some(new.finish())
}

fn gelu(new: &mut Replacement, x: &str, by_tanh: bool) -> String {
    let curve = if by_tanh {
        let square = new.node("Mul", &[x, x]);
        let term = new.with_number("Mul", &square, 0.044715 * FRAC_2_PI.sqrt());
        let factor = new.with_number("Add", &term, FRAC_2_PI.sqrt());
        let argument = new.node("Mul", &[x, &factor]);
        new.node("Tanh", &[&argument])
    } else {
        let argument = new.with_number("Mul", x, FRAC_1_SQRT_2);
        new.node("Erf", &[&argument])
    };
    let raised = new.with_number("Add", &curve, 1.0);
    let gate = new.with_number("Mul", &raised, 0.5);
    new.node("Mul", &[x, &gate])
}

/// `x / sqrt(mean(x²) + epsilon)`. An engine may compute this in FP16, where the square of 256
/// overflows, so values are first divided by the largest of them if that is above 1.
fn to_unit_size(new: &mut Replacement, x: &str, axes: &[i64], epsilon: f32) -> String {
    let unit = scale_for_squaring(new, x, axes);
    let scaled = new.node("Div", &[x, &unit]);
    let squares = new.node("Mul", &[&scaled, &scaled]);
    let mean_square = new.reduce("ReduceMean", &squares, axes);
    let scaled_epsilon = scaled_term(new, epsilon.into(), &unit);
    let padded = new.node("Add", &[&mean_square, &scaled_epsilon]);
    let size = new.node("Sqrt", &[&padded]);
    new.node("Div", &[&scaled, &size])
}

/// The largest size among the values along `axes`, and at least 1.
pub fn scale_for_squaring(new: &mut Replacement, x: &str, axes: &[i64]) -> String {
    let sizes = new.node("Abs", &[x]);
    let largest = new.reduce("ReduceMax", &sizes, axes);
    new.with_number("Max", &largest, 1.0)
}

/// `term / unit²`, for a term that goes with the squares of values which were divided by `unit`.
pub fn scaled_term(new: &mut Replacement, term: f64, unit: &str) -> String {
    // The root of the usual epsilon, 1e-5, is a normal number in FP16, and 1e-5 itself is not.
    let root = new.number(term.sqrt());
    let scaled_root = new.node("Div", &[&root, unit]);
    new.node("Mul", &[&scaled_root, &scaled_root])
}

fn centred(new: &mut Replacement, x: &str, axes: &[i64]) -> String {
    let mean = new.reduce("ReduceMean", x, axes);
    new.node("Sub", &[x, &mean])
}

fn layer_normalization(new: &mut Replacement, site: &Site) -> Option<String> {
    // Its further outputs are for training.
    let inputs = Some(&site.node.input).filter(|_| site.node.outputs().count() == 1)?;
    let axes: Vec<i64> = match (site.int("axis", -1), site.shape(0)) {
        (first @ -8..0, None) => (first..0).collect(),
        (_, shape) => (site.axis(-1)? as i64..shape?.len() as i64).collect(),
    };
    let x = if site.operator() == "RMSNormalization" { inputs[0].clone() } else { centred(new, &inputs[0], &axes) };
    let normalised = to_unit_size(new, &x, &axes, site.float("epsilon", 1e-5));
    let scaled = new.node("Mul", &[&normalised, inputs.get(1)?]);
    Some(if site.has_input(2) { new.node("Add", &[&scaled, &inputs[2]]) } else { scaled })
}

fn group_normalization(new: &mut Replacement, site: &Site, groups: i64) -> Option<String> {
    let [x, scale, bias] = site.node.input.as_array()?;
    let shape = site.shape(0)?;
    let batch = *shape.first()?;
    let grouped = new.reshape(x, &[batch, groups, -1]);
    let centred = centred(new, &grouped, &[2]);
    let normalised = to_unit_size(new, &centred, &[2], site.float("epsilon", 1e-5));
    // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
    let count = *site.shape(1)?.first()?;
    let by_scale = new.reshape(&normalised, &[batch, count, -1]);
    let scale = new.reshape(scale, &[1, count, 1]);
    let bias = new.reshape(bias, &[1, count, 1]);
    let scaled = new.node("Mul", &[&by_scale, &scale]);
    let shifted = new.node("Add", &[&scaled, &bias]);
    Some(new.reshape(&shifted, shape))
}

fn remainder(new: &mut Replacement, dividend: &str, divisor: &str, has_sign_of_divisor: bool) -> String {
    let truncated = |new: &mut Replacement, dividend: &str| {
        let quotient = new.node("Div", &[dividend, divisor]);
        let whole = new.node("Mul", &[&quotient, divisor]);
        new.node("Sub", &[dividend, &whole])
    };
    let with_sign_of_dividend = truncated(new, dividend);
    if !has_sign_of_divisor {
        return with_sign_of_dividend;
    }
    let shifted = new.node("Add", &[&with_sign_of_dividend, divisor]);
    truncated(new, &shifted)
}

fn round_to_even(new: &mut Replacement, x: &str) -> String {
    let below = new.node("Floor", &[x]);
    let above = new.with_number("Add", &below, 1.0);
    let half_above = new.with_number("Mul", &above, 0.5);
    let half_even = new.node("Floor", &[&half_above]);
    let even = new.with_number("Mul", &half_even, 2.0);
    let fraction = new.node("Sub", &[x, &below]);
    let is_low = new.with_number("Less", &fraction, 0.5);
    let is_high = new.with_number("Greater", &fraction, 0.5);
    let unless_low = new.node("Where", &[&is_high, &above, &even]);
    new.node("Where", &[&is_low, &below, &unless_low])
}

/// A `Gather` from the flattened data, at each element's own place but for one axis.
fn gather_elements(new: &mut Replacement, site: &Site) -> Option<String> {
    let [data, indices] = site.node.input.as_array()?;
    let axis = site.axis(0)?;
    let shape = site.shape(0)?;
    let wanted = site.shape(1)?;
    let element = site.element(1);
    let count = element_count(wanted).filter(|count| *count <= MAX_CONSTANT && wanted.len() == shape.len())?;
    let stride = |axis: usize| shape[axis + 1..].iter().product::<i64>();
    let place = |flat: i64| {
        let along = |other: usize| flat / wanted[other + 1..].iter().product::<i64>() % wanted[other] * stride(other);
        (0..shape.len()).filter(|other| *other != axis).map(along).sum::<i64>() as f64
    };
    let places = new.constant(element, wanted, &(0..count).map(place).collect::<Vec<_>>());
    let [extent, step] = [shape[axis], stride(axis)].map(|number| new.constant(element, &[], &[number as f64]));
    let from_front = new.node("Mod", &[indices, &extent]);
    let steps = new.node("Mul", &[&from_front, &step]);
    let positions = new.node("Add", &[&steps, &places]);
    let flat = new.reshape(data, &[-1]);
    Some(new.node("Gather", &[&flat, &positions]))
}

fn triangle(new: &mut Replacement, site: &Site) -> Option<String> {
    let &[.., rows, columns] = site.shape(0)? else { return None };
    let diagonal = if site.has_input(1) { *site.integers(1)?.first()? } else { 0 };
    let is_upper = site.int("upper", 1) != 0;
    let is_kept = |flat: i64| {
        let offset = flat % columns - flat / columns;
        if is_upper && offset >= diagonal || !is_upper && offset <= diagonal { 1.0 } else { 0.0 }
    };
    let count = Some(rows * columns).filter(|count| *count <= MAX_CONSTANT && site.element(0) != BOOL)?;
    let mask = new.constant(BOOL, &[rows, columns], &(0..count).map(is_kept).collect::<Vec<_>>());
    let zero = new.number(0.0);
    Some(new.node("Where", &[&mask, &site.node.input[0], &zero]))
}
