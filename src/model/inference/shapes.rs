//! The shapes of each operator's outputs, by the rules of the ONNX specification.

use super::site::axis_of;
use super::{Site, element_count};

type Shape = Vec<i64>;

const KEEPING_THE_SHAPE: &str = "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization Cast CastLike Ceil Celu Clip \
    Cos Cosh CumSum DequantizeLinear Dropout Elu Erf Exp EyeLike Floor Gelu GroupNormalization \
    HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log \
    LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg Not PRelu QuantizeLinear RMSNormalization \
    Reciprocal Relu ReverseSequence Round Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax \
    Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu";
const BROADCASTING: &str =
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor";
/// How many elements these give depends on the values that they are given.
const DATA_DEPENDENT: [&str; 4] = ["NonZero", "NonMaxSuppression", "Unique", "Compress"];

/// `None` if there is no rule for the operator. The list is short where a rule lacks what it needs.
pub fn of_outputs(site: &Site) -> Option<Vec<Shape>> {
    let operator = site.operator();
    let is_among = |operators: &str| operators.split(' ').any(|known| known == operator);
    let first = match operator {
        _ if !site.node.is_standard() && !site.node.is_quantising() => return None,
        _ if DATA_DEPENDENT.contains(&operator) => None,
        _ if is_among(KEEPING_THE_SHAPE) => site.shape(0).map(<[i64]>::to_vec),
        _ if is_among(BROADCASTING) => {
            (0..site.node.input.len()).try_fold(Vec::new(), |shape, input| broadcast(&shape, site.shape(input)?))
        }
        _ if operator.starts_with("Reduce") => reduced(site),
        "DynamicQuantizeLinear" => {
            return Some(site.shape(0).map_or(Vec::new(), |shape| vec![shape.to_vec(), vec![], vec![]]));
        }
        "Split" => return Some(split(site).unwrap_or_default()),
        "TopK" => return Some(top(site).map(|shape| vec![shape; 2]).unwrap_or_default()),
        "LSTM" | "GRU" | "RNN" => return Some(recurrent(site).unwrap_or_default()),
        "Conv" | "ConvInteger" | "ConvTranspose" | "MaxPool" | "AveragePool" | "LpPool" => windowed(site),
        "GlobalAveragePool" | "GlobalMaxPool" | "GlobalLpPool" => site
            .shape(0)
            .map(|shape| shape.iter().enumerate().map(|(axis, extent)| if axis < 2 { *extent } else { 1 }).collect()),
        "ArgMax" | "ArgMin" => site.axis(0).and_then(|axis| without(site, &[axis])),
        "MatMul" | "MatMulInteger" => matrix_product(site),
        "Gemm" => general_product(site),
        "Einsum" => einstein_sum(site),
        "Reshape" => reshaped(site),
        "Flatten" => flattened(site),
        "Squeeze" => squeezed(site),
        "Unsqueeze" => unsqueezed(site),
        "Transpose" => {
            site.permutation().and_then(|order| order.iter().map(|axis| Some(site.shape(0)?[*axis])).collect())
        }
        "Concat" => concatenated(site),
        "Slice" => site.runs().map(|runs| runs.iter().map(|run| run.count).collect()),
        "Pad" => padded(site),
        "Resize" | "Upsample" => resized(site),
        "DepthToSpace" | "SpaceToDepth" => moved_between_depth_and_space(site),
        "Gather" => gathered(site),
        "GatherElements" => site.shape(1).map(<[i64]>::to_vec),
        "GatherND" => gathered_by_tuples(site),
        "GridSample" => sampled(site),
        "OneHot" => one_hot(site),
        "Expand" => site.shape(0).zip(site.integers(1)).and_then(|(shape, wanted)| broadcast(shape, &wanted)),
        "Tile" => site
            .shape(0)
            .zip(site.integers(1))
            .map(|(shape, repeats)| shape.iter().zip(repeats).map(|(extent, times)| extent * times).collect()),
        "ConstantOfShape" => site.integers(0),
        "Range" => range(site),
        "Shape" => described_axes(site).map(|axes| vec![axes.len() as i64]),
        "Size" => Some(Vec::new()),
        _ => return None,
    };
    Some(first.into_iter().collect())
}

pub fn broadcast(a: &[i64], b: &[i64]) -> Option<Shape> {
    let rank = a.len().max(b.len());
    let extent = |shape: &[i64], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |own| shape[own]);
    let joined = |axis| match (extent(a, axis), extent(b, axis)) {
        (1, other) | (other, 1) => Some(other),
        (first, second) => (first == second).then_some(first),
    };
    (0..rank).map(joined).collect()
}

/// The extents that a `Shape` node gives.
pub fn described_axes<'a>(site: &Site<'a>) -> Option<&'a [i64]> {
    let shape = site.shape(0)?;
    let rank = shape.len() as i64;
    let bound = |position: i64| (if position < 0 { position + rank } else { position }).clamp(0, rank) as usize;
    Some(shape.get(bound(site.int("start", 0))..bound(site.int("end", rank))).unwrap_or_default())
}

fn without(site: &Site, axes: &[usize]) -> Option<Shape> {
    let keeps_axes = site.int("keepdims", 1) != 0;
    let left =
        |(axis, extent): (usize, &i64)| if axes.contains(&axis) { keeps_axes.then_some(1) } else { Some(*extent) };
    Some(site.shape(0)?.iter().enumerate().filter_map(left).collect())
}

fn reduced(site: &Site) -> Option<Shape> {
    let rank = site.shape(0)?.len();
    let axes = if site.int("noop_with_empty_axes", 0) == 0 { site.axes_or_all(1, rank) } else { site.axes(1, rank) };
    without(site, &axes?)
}

fn with_extent(shape: &[i64], axis: usize, extent: i64) -> Shape {
    let mut shape = shape.to_vec();
    shape[axis] = extent;
    shape
}

fn split(site: &Site) -> Option<Vec<Shape>> {
    let shape = site.shape(0)?;
    let axis = site.axis(0)?;
    let mut lengths = site.list("split", 1)?;
    if lengths.is_empty() {
        let parts = site.node.output.len().max(1) as i64;
        let each = (shape[axis] + parts - 1) / parts;
        lengths = (0..parts).map(|part| each.min(shape[axis] - part * each)).collect();
    }
    Some(lengths.into_iter().map(|length| with_extent(shape, axis, length)).collect())
}

fn top(site: &Site) -> Option<Shape> {
    let count = if site.has_input(1) { *site.integers(1)?.first()? } else { site.int("k", -1) };
    Some(with_extent(site.shape(0)?, site.axis(-1)?, count))
}

fn recurrent(site: &Site) -> Option<Vec<Shape>> {
    let &[first, second, _] = site.shape(0)? else { return None };
    let &[directions, _, hidden] = site.shape(2)? else { return None };
    let (all, last) = if site.int("layout", 0) == 0 {
        (vec![first, directions, second, hidden], vec![directions, second, hidden])
    } else {
        (vec![first, second, directions, hidden], vec![first, directions, hidden])
    };
    Some(vec![all, last.clone(), last])
}

/// Convolutions and pools.
fn windowed(site: &Site) -> Option<Shape> {
    let (&[batch, channels], sides) = site.shape(0)?.split_first_chunk()?;
    let is_transposed = site.operator() == "ConvTranspose";
    let (channels, window) = if site.operator().starts_with("Conv") {
        let (&[first, second], window) = site.shape(1)?.split_first_chunk()?;
        (if is_transposed { second * site.int("group", 1) } else { first }, window.to_vec())
    } else {
        (channels, site.ints("kernel_shape")?)
    };
    let setting =
        |name: &str, index: usize, default: i64| site.ints(name).map_or(Some(default), |all| all.get(index).copied());
    let side = |axis: usize| {
        let input = sides[axis];
        let stride = setting("strides", axis, 1).filter(|stride| *stride > 0)?;
        let reach = (window.get(axis)? - 1) * setting("dilations", axis, 1)? + 1;
        let before = setting("pads", axis, 0)?;
        let after = setting("pads", sides.len() + axis, 0)?;
        let is_same = site.text("auto_pad", "").starts_with("SAME");
        if is_transposed {
            if let Some(stated) = site.ints("output_shape") {
                return stated.get((stated.len() + axis).checked_sub(sides.len())?).copied();
            }
            let grown = (stride * (input - 1)).checked_add(reach + setting("output_padding", axis, 0)?)?;
            return if is_same { Some(input * stride) } else { grown.checked_sub(before + after) };
        }
        let room = Some(input + before + after - reach).filter(|room| *room >= 0);
        if is_same {
            Some((input + stride - 1) / stride)
        } else if site.int("ceil_mode", 0) == 0 {
            Some(room? / stride + 1)
        } else {
            // A window that would start in the padding at the end is left out.
            let last = (room? + stride - 1) / stride;
            Some(if last * stride >= input + before { last } else { last + 1 })
        }
    };
    [Some(batch), Some(channels)].into_iter().chain((0..sides.len()).map(side)).collect()
}

fn matrix_product(site: &Site) -> Option<Shape> {
    let left = site.shape(0)?;
    let right = site.shape(1)?;
    let mut shape = broadcast(&left[..left.len().saturating_sub(2)], &right[..right.len().saturating_sub(2)])?;
    if let [.., rows, _] = left {
        shape.push(*rows);
    }
    if let [.., _, columns] = right {
        shape.push(*columns);
    }
    Some(shape)
}

fn general_product(site: &Site) -> Option<Shape> {
    let rows = site.shape(0)?.get(if site.int("transA", 0) == 0 { 0 } else { 1 })?;
    let columns = site.shape(1)?.get(if site.int("transB", 0) == 0 { 1 } else { 0 })?;
    Some(vec![*rows, *columns])
}

/// Only with a stated result and no ellipsis, as exporters write it.
fn einstein_sum(site: &Site) -> Option<Shape> {
    let equation = site.text("equation", "").replace(' ', "");
    let (terms, result) = equation.split_once("->").filter(|_| !equation.contains('.'))?;
    let extent = |letter: char| {
        let in_term = |(input, term): (usize, &str)| site.shape(input)?.get(term.find(letter)?).copied();
        terms.split(',').enumerate().filter_map(in_term).max()
    };
    result.chars().map(extent).collect()
}

fn reshaped(site: &Site) -> Option<Shape> {
    // The wanted shape may be stated in full while the input's depends on the picture. It then
    // stays unknown: what follows such a tensor is to stay in one part with it.
    let input = site.shape(0)?;
    let mut shape = site.list("shape", 1)?;
    for (axis, extent) in shape.iter_mut().enumerate() {
        if *extent == 0 && site.int("allowzero", 0) == 0 {
            *extent = *input.get(axis)?;
        }
    }
    if let Some(open) = shape.iter().position(|extent| *extent == -1) {
        shape[open] = 1;
        shape[open] = element_count(input)?.checked_div(element_count(&shape)?)?;
    }
    (element_count(&shape) == element_count(input)).then_some(shape)
}

fn flattened(site: &Site) -> Option<Shape> {
    let shape = site.shape(0)?;
    let axis = if site.int("axis", 1) == shape.len() as i64 { shape.len() } else { site.axis(1)? };
    Some(vec![element_count(&shape[..axis])?, element_count(&shape[axis..])?])
}

fn squeezed(site: &Site) -> Option<Shape> {
    let shape = site.shape(0)?;
    let axes = site.axes_or_all(1, shape.len())?;
    let is_kept = |(axis, extent): &(usize, &i64)| **extent != 1 || !axes.contains(axis);
    Some(shape.iter().enumerate().filter(is_kept).map(|(_, extent)| *extent).collect())
}

fn unsqueezed(site: &Site) -> Option<Shape> {
    let mut old = site.shape(0)?.iter().copied();
    let rank = old.len() + site.list("axes", 1)?.len();
    let axes = site.axes(1, rank)?;
    (0..rank).map(|axis| if axes.contains(&axis) { Some(1) } else { old.next() }).collect()
}

fn concatenated(site: &Site) -> Option<Shape> {
    let axis = site.axis(0)?;
    let total = (0..site.node.input.len()).map(|input| site.shape(input)?.get(axis).copied()).sum::<Option<i64>>()?;
    Some(with_extent(site.shape(0)?, axis, total))
}

fn padded(site: &Site) -> Option<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let pads = site.list("pads", 1)?;
    let axes = site.axes_or_all(3, shape.len())?;
    for (index, axis) in axes.iter().enumerate() {
        shape[*axis] += pads.get(index)? + pads.get(axes.len() + index)?;
    }
    Some(shape)
}

fn resized(site: &Site) -> Option<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let axes = site.axes_or_all(usize::MAX, shape.len())?;
    if site.has_input(3) && site.shape(3)? != [0] {
        let sizes = site.integers(3).filter(|_| site.text("keep_aspect_ratio_policy", "stretch") == "stretch")?;
        for (axis, size) in axes.into_iter().zip(sizes) {
            shape[axis] = size;
        }
        return Some(shape);
    }
    let scales: Vec<f32> = match site.node.attribute("scales") {
        Some(scales) => scales.floats.clone(),
        None => site.values(if site.has_input(2) { 2 } else { 1 })?.iter().map(|scale| *scale as f32).collect(),
    };
    for (index, axis) in axes.into_iter().enumerate() {
        shape[axis] = (shape[axis] as f32 * scales.get(index)?).floor() as i64;
    }
    Some(shape)
}

fn moved_between_depth_and_space(site: &Site) -> Option<Shape> {
    let &[batch, depth, height, width] = site.shape(0)? else { return None };
    let block = Some(site.int("blocksize", 0)).filter(|block| (1..1 << 15).contains(block))?;
    Some(if site.operator() == "DepthToSpace" {
        vec![batch, depth / (block * block), height * block, width * block]
    } else {
        vec![batch, depth * block * block, height / block, width / block]
    })
}

fn gathered(site: &Site) -> Option<Shape> {
    let shape = site.shape(0)?;
    let axis = site.axis(0)?;
    Some([&shape[..axis], site.shape(1)?, &shape[axis + 1..]].concat())
}

fn gathered_by_tuples(site: &Site) -> Option<Shape> {
    let (tuple, tuples) = site.shape(1)?.split_last()?;
    let first_kept = usize::try_from(tuple + site.int("batch_dims", 0)).ok()?;
    Some([tuples, site.shape(0)?.get(first_kept..)?].concat())
}

fn sampled(site: &Site) -> Option<Shape> {
    let [_, sides @ .., _] = site.shape(1)? else { return None };
    Some([site.shape(0)?.get(..2)?, sides].concat())
}

fn one_hot(site: &Site) -> Option<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    shape.insert(axis_of(site.int("axis", -1), shape.len() + 1)?, *site.integers(1)?.first()?);
    Some(shape)
}

fn range(site: &Site) -> Option<Shape> {
    let number = |input| site.values(input)?.first();
    let count = ((number(1)? - number(0)?) / number(2)?).ceil();
    count.is_finite().then(|| vec![count.max(0.0) as i64])
}
