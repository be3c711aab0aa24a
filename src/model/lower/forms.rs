//! Old operators in the forms of newer opsets, turned back into the older forms. A parser that is
//! older than a form seldom says so: it ignores the input or attribute that it does not know.

use super::{Replacement, operators};
use crate::error::{Result, refuse};
use crate::model::inference::{Site, output_shapes};
use crate::model::onnx::proto::{Attribute, FLOAT, Node};

/// The parsers that read up to this opset leave out some of it: `Shape`'s bounds, `TopK`'s
/// `largest`, and a `Constant` that is a plain number or list.
const LAST_WITH_GAPS: i64 = 17;
/// The parser that reads up to this opset has no `Cast` but from FP16 to FP32.
const LAST_WITHOUT_CAST: i64 = 10;

enum Usual {
    Int(i64),
    Text(&'static str),
    /// Whatever it says, the older form does the same.
    Any,
}

/// Operators, an attribute, the opset that brought it, and the value that means what was done before.
const NEWER_ATTRIBUTES: [(&str, &str, i64, Usual); 17] = [
    ("TopK", "largest", 11, Usual::Int(1)),
    ("TopK", "sorted", 11, Usual::Any),
    ("DepthToSpace", "mode", 11, Usual::Text("DCR")),
    ("ArgMax ArgMin", "select_last_index", 12, Usual::Int(0)),
    ("GatherND", "batch_dims", 12, Usual::Int(0)),
    ("ReduceSum", "noop_with_empty_axes", 13, Usual::Any),
    // It matters only for a tensor with no elements.
    ("Reshape", "allowzero", 14, Usual::Any),
    ("BatchNormalization", "training_mode", 14, Usual::Int(0)),
    ("LSTM GRU RNN", "layout", 14, Usual::Int(0)),
    ("ScatterND ScatterElements", "reduction", 16, Usual::Text("none")),
    ("Resize", "antialias", 18, Usual::Int(0)),
    ("Resize", "keep_aspect_ratio_policy", 18, Usual::Text("stretch")),
    ("Split", "num_outputs", 18, Usual::Any),
    (
        "ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare",
        "noop_with_empty_axes",
        18,
        Usual::Any,
    ),
    ("AveragePool", "dilations", 19, Usual::Int(1)),
    ("Cast CastLike QuantizeLinear", "saturate", 19, Usual::Any),
    ("Cast CastLike", "round_mode", 24, Usual::Any),
];

/// For a node whose value is known: whether a parser of opsets up to `newest` would get it wrong.
pub fn must_be_folded(node: &Node, newest: i64) -> bool {
    match &*node.op_type {
        "Shape" => newest <= LAST_WITH_GAPS && !node.attribute.is_empty(),
        "Constant" => newest <= LAST_WITH_GAPS && node.attribute("value").is_none(),
        "Cast" => newest <= LAST_WITHOUT_CAST,
        _ => false,
    }
}

/// An input that sets an output's size. The builders of opsets up to `newest` are safe with it only as weights.
pub fn input_that_sets_size(node: &Node, newest: i64) -> Option<&String> {
    let input = match (&*node.op_type, node.input.len()) {
        ("TopK" | "Resize" | "Upsample", 2) => node.input.get(1),
        ("Resize", 3) => node.input.get(2),
        _ => None,
    };
    input.filter(|_| newest <= LAST_WITH_GAPS)
}

/// The node as it is valid in `opset`, where it differs only by attributes that change nothing.
pub fn without_newer_attributes(site: &Site, opset: i64) -> Result<Node> {
    let mut node = site.node.clone();
    for (operators, name, since, usual) in &NEWER_ATTRIBUTES {
        let applies = opset < *since && operators.split(' ').any(|operator| operator == site.operator());
        let Some(attribute) = site.node.attribute(name).filter(|_| applies) else { continue };
        let is_usual = match usual {
            Usual::Int(usual) if attribute.ints.is_empty() => site.int(name, 0) == *usual,
            Usual::Int(usual) => attribute.ints.iter().all(|value| value == usual),
            Usual::Text(usual) => site.text(name, "") == *usual,
            Usual::Any => true,
        };
        if !is_usual {
            refuse!(
                "the node {:?} is a {} with `{name}` set, which opset {opset} does not have",
                node.title(),
                node.op_type
            );
        }
        node.attribute.retain(|attribute| attribute.name != *name);
    }
    while node.input.last().is_some_and(String::is_empty) {
        node.input.pop();
    }
    if let Some(rank) = site.shape(0).map(|shape| shape.len() as i64).filter(|_| opset < 11) {
        for axis in node.attribute.iter_mut().filter(|attribute| attribute.name == "axis") {
            axis.int = axis.int.map(|axis| if axis < 0 { axis + rank } else { axis });
        }
    }
    Ok(node)
}

type Rule = fn(&Site, i64) -> Option<Replacement>;

/// `None` if the node can stay as it is in a graph of `opset`, for a parser of opsets up to `newest`.
pub fn in_older_form(site: &Site, opset: i64, newest: i64) -> Result<Option<Replacement>> {
    let changed_in = |version: i64| opset < version && version <= site.opset;
    let has = |attribute: &str| site.node.attribute(attribute).is_some();
    let rule: Rule = match site.operator() {
        "ReduceSum" if changed_in(13) && (site.has_input(1) || site.int("noop_with_empty_axes", 0) != 0) => {
            with_axes_as_attribute
        }
        "ReduceSum" => return Ok(None),
        reduction
            if reduction.starts_with("Reduce")
                && changed_in(18)
                && (site.has_input(1) || site.int("noop_with_empty_axes", 0) != 0) =>
        {
            with_axes_as_attribute
        }
        "Squeeze" | "Unsqueeze" if changed_in(13) && site.has_input(1) => with_axes_as_attribute,
        "Split" if changed_in(13) && site.has_input(1) || changed_in(18) && is_split_unevenly(site) => split,
        "Softmax" | "LogSoftmax" if changed_in(13) && !states_last_axis(site) => along_last_axis,
        "Clip" if changed_in(11) && site.node.input.len() > 1 => clip,
        "Pad" if changed_in(11) || changed_in(18) && site.has_input(3) => pad,
        "Resize" if changed_in(11) || changed_in(13) && !(site.has_input(1) && site.has_input(2)) => resize,
        "Resize" if changed_in(18) && has("axes") => resize,
        "Gemm" if changed_in(11) && !site.has_input(2) => with_zero_bias,
        "Dropout" if changed_in(12) && site.node.outputs().count() == 1 => identity,
        "GridSample" if changed_in(20) && ["linear", "cubic"].contains(&site.text("mode", "")) => with_older_mode_name,
        "GroupNormalization" if changed_in(21) => operators::without,
        "TopK" if newest <= LAST_WITH_GAPS && site.int("largest", 1) == 0 => smallest_as_largest,
        "Cast" if newest <= LAST_WITHOUT_CAST && site.int("to", 0) == i64::from(site.element(0)) => identity,
        _ => return Ok(None),
    };
    match rule(site, opset).filter(|_| !site.node.output.is_empty()) {
        None => refuse!(
            "the node {:?} is a {} in a form that opset {opset} does not have",
            site.node.title(),
            site.operator()
        ),
        replacement => Ok(replacement),
    }
}

/// The same operator with these inputs after its first, and these attributes in place of `dropped`.
pub fn restated(
    mut new: Replacement,
    site: &Site,
    inputs: &[&str],
    dropped: &[&str],
    attributes: Vec<Attribute>,
) -> Option<Replacement> {
    let mut node = site.node.clone();
    node.input = std::iter::once(&**node.input.first()?).chain(inputs.iter().copied()).map(String::from).collect();
    node.attribute.retain(|attribute| !dropped.contains(&&*attribute.name));
    node.attribute.extend(attributes);
    new.nodes.push(node);
    Some(new)
}

fn identity(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::of(site, opset);
    new.node("Identity", &[site.node.input.first()?]);
    Some(new.finish())
}

pub fn with_axes_as_attribute(site: &Site, opset: i64) -> Option<Replacement> {
    let mut axes = site.list("axes", 1)?;
    if axes.is_empty() && site.int("noop_with_empty_axes", 0) != 0 {
        return identity(site, opset);
    }
    if let Some(shape) = site.shape(0) {
        let rank = shape.len() + if site.operator() == "Unsqueeze" { axes.len() } else { 0 };
        axes = site.axes(1, rank)?.into_iter().map(|axis| axis as i64).collect();
    }
    let attribute = if axes.is_empty() { Vec::new() } else { vec![Attribute::of_ints("axes", &axes)] };
    restated(Replacement::in_forms_of(site, opset), site, &[], &[], attribute)
}

fn split_lengths(site: &Site) -> Option<Vec<i64>> {
    if site.has_input(1) {
        return site.integers(1);
    }
    let axis = site.axis(0)?;
    Some(output_shapes(site)?.iter().map(|shape| shape[axis]).collect())
}

fn is_split_unevenly(site: &Site) -> bool {
    !site.has_input(1) && split_lengths(site).is_some_and(|lengths| lengths.first() != lengths.last())
}

fn split(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let lengths = split_lengths(site)?;
    if opset < 13 {
        return restated(new, site, &[], &[], vec![Attribute::of_ints("split", &lengths)]);
    }
    let lengths = new.list(&lengths);
    restated(new, site, &[&lengths], &[], Vec::new())
}

fn states_last_axis(site: &Site) -> bool {
    let last = site.shape(0).map(|shape| shape.len() as i64 - 1);
    site.node.attribute("axis").is_some() && (site.int("axis", 0) == -1 || Some(site.int("axis", 0)) == last)
}

/// Before opset 13, a softmax takes every axis from its own to the last together.
fn along_last_axis(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let axis = site.axis(-1)?;
    let last = site.shape(0)?.len() - 1;
    let on_last = vec![Attribute::of_int("axis", last as i64)];
    if axis == last {
        return restated(new, site, &[], &["axis"], on_last);
    }
    let mut order: Vec<i64> = (0..=last as i64).collect();
    order.swap(axis, last);
    let turned = new.transpose(site.node.input.first()?, &order);
    let result = new.node_with(site.operator(), &[&turned], on_last);
    new.transpose(&result, &order);
    Some(new.finish())
}

fn clip(site: &Site, opset: i64) -> Option<Replacement> {
    let mut bounds = Vec::new();
    for (input, name) in [(1, "min"), (2, "max")].into_iter().filter(|(input, _)| site.has_input(*input)) {
        bounds.push(Attribute::of_float(name, *site.values(input)?.first()? as f32));
    }
    restated(Replacement::in_forms_of(site, opset), site, &[], &[], bounds)
}

fn pad(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let rank = site.shape(0)?.len();
    let given = site.integers(1)?;
    let axes = site.axes_or_all(3, rank)?;
    let mut pads = vec![0; 2 * rank];
    for (index, axis) in axes.iter().enumerate() {
        pads[*axis] = *given.get(index)?;
        pads[rank + axis] = *given.get(axes.len() + index)?;
    }
    if opset < 11 {
        let value = if site.has_input(2) { *site.values(2)?.first()? } else { 0.0 };
        let attributes = vec![Attribute::of_ints("pads", &pads), Attribute::of_float("value", value as f32)];
        return restated(new, site, &[], &[], attributes);
    }
    let pads = new.list(&pads);
    restated(new, site, &[&pads, site.node.input.get(2).map_or("", String::as_str)], &[], Vec::new())
}

fn resize(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let input = site.shape(0)?;
    let output = output_shapes(site)?.pop()?;
    let transformation = site.text("coordinate_transformation_mode", "half_pixel");
    if transformation == "tf_crop_and_resize" {
        return None;
    }
    let by_sizes = site.has_input(3);
    let mut scales: Vec<f64> = input.iter().zip(&output).map(|(from, to)| *to as f64 / *from as f64).collect();
    if !by_sizes {
        for (axis, scale) in site.axes_or_all(usize::MAX, input.len())?.into_iter().zip(site.values(2)?) {
            scales[axis] = *scale;
        }
    }
    if opset < 11 {
        let is_whole = scales.iter().all(|scale| *scale >= 1.0 && scale.fract() == 0.0);
        let is_the_old_way = match (site.text("mode", "nearest"), transformation, site.text("nearest_mode", "round")) {
            ("linear", "asymmetric", _) => is_whole || !by_sizes,
            ("nearest", "asymmetric", "floor") => is_whole,
            // At a whole scale, the nearest centre is that of the pixel which one is in.
            ("nearest", "half_pixel" | "pytorch_half_pixel", rounding) => is_whole && rounding.starts_with("round"),
            _ => false,
        };
        let scales = is_the_old_way.then(|| new.constant(FLOAT, &[scales.len() as i64], &scales))?;
        let newer =
            "axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value nearest_mode";
        return restated(new, site, &[&scales], &newer.split(' ').collect::<Vec<_>>(), Vec::new());
    }
    // Opsets 11 and 12 take an empty tensor for an input that is not used.
    let unused = if opset < 13 { new.constant(FLOAT, &[0], &[]) } else { String::new() };
    if by_sizes {
        let sizes = new.list(&output);
        return restated(new, site, &[&unused, &unused, &sizes], &["axes"], Vec::new());
    }
    let scales = new.constant(FLOAT, &[scales.len() as i64], &scales);
    restated(new, site, &[&unused, &scales], &["axes"], Vec::new())
}

pub fn with_zero_bias(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let columns = *output_shapes(site)?.first()?.last().filter(|columns| **columns < 1 << 20)?;
    let bias = new.constant(site.element(0), &[columns], &vec![0.0; columns as usize]);
    restated(new, site, &[site.node.input.get(1)?, &bias], &[], Vec::new())
}

pub fn with_older_mode_name(site: &Site, opset: i64) -> Option<Replacement> {
    let mode = Attribute::of_text("mode", &format!("bi{}", site.text("mode", "")));
    restated(Replacement::in_forms_of(site, opset), site, &[site.node.input.get(1)?], &["mode"], vec![mode])
}

fn smallest_as_largest(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::of(site, opset);
    let [values, count] = site.node.input.as_array()?;
    let [_, indices] = site.node.output.as_array()?;
    let negated = new.node("Neg", &[values]);
    let largest = new.node_with("TopK", &[&negated, count], vec![Attribute::of_int("axis", site.int("axis", -1))]);
    new.nodes.last_mut()?.output.push(indices.clone());
    new.node("Neg", &[&largest]);
    Some(new.finish())
}
