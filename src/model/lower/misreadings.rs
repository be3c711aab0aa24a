//! Valid nodes for which a version of TensorRT builds something else, mostly without a word. Each
//! entry comes from that version's importer in onnx/onnx-tensorrt, or from its `NvInfer.h`.

use std::ops::RangeInclusive;

use super::forms::{restated, with_axes_as_attribute, with_older_mode_name, with_zero_bias};
use super::{Replacement, operators, resize};
use crate::error::{Result, refuse};
use crate::model::inference::{Site, output_shapes};
use crate::model::onnx::proto::{Attribute, FLOAT, FLOAT16};

/// A major and a minor version.
pub type Release = (i32, i32);
pub const EVERY_RELEASE: Release = (i32::MAX, 0);

type Rule = fn(&Site, i64) -> Option<Replacement>;

/// One way in which a node is misread.
pub struct Misreading {
    /// The part of the node that is misread. It is shown to people, and is part of engines' keys.
    pub part: &'static str,
    rule: Rule,
}

impl Misreading {
    /// For a node that is already in a form which the parser's opset has.
    pub fn of(site: &Site, release: Release) -> Option<Self> {
        let until = |last: Release| release <= last;
        let within = |releases: RangeInclusive<Release>| releases.contains(&release);
        let has = |attribute: &str| site.node.attribute(attribute).is_some();
        let no_way: Rule = |_, _| None;
        let (part, rule): (_, Rule) = match site.operator() {
            // Opset 20 renamed the modes, and a name that the parser does not know means `nearest` to it.
            "GridSample" if ["linear", "cubic"].contains(&site.text("mode", "")) => ("mode", with_older_mode_name),
            "Resize" | "Upsample" if resize::is_misread(site, release) => ("way of sampling", resize::by_gathering),
            "Gather" | "GatherElements" if until((8, 0)) && has_negative_index(site) => {
                ("negative indices", with_indices_from_front)
            }
            "Flatten" if until((8, 4)) && is_flattening_ignored(site) => ("axis", as_reshape),
            "ReduceSum" if until((8, 6)) && has_no_axes(site) && (site.has_input(1) || is_noop_without_axes(site)) => {
                ("empty axes", with_axes_as_attribute)
            }
            "Clip" if until((8, 4)) && site.node.input.len() > 1 && site.element(0) == FLOAT16 => {
                ("FP16 bounds", as_max_and_min)
            }
            "Pad" if until((8, 2)) && site.values(2).is_some() && site.element(2) != FLOAT => {
                ("value", with_value_in_fp32)
            }
            // These two make a fully connected layer of it, whose size they take from the bias.
            "Gemm" if within((8, 0)..=(8, 2)) && site.int("transA", 0) != 0 => ("transA", with_transpose_before),
            "Gemm" if within((8, 0)..=(8, 2)) && !site.has_input(2) => ("missing bias", with_zero_bias),
            "RoiAlign" if !has("sampling_ratio") => ("sampling_ratio", with_sampling_ratio_stated),
            "AveragePool" if until((6, 0)) && site.text("auto_pad", "").starts_with("SAME") => ("auto_pad", no_way),
            "AveragePool" if until((6, 0)) && counts_padding(site) => ("count_include_pad", with_pad_before),
            "InstanceNormalization" if until((6, 0)) && site.float("epsilon", 1e-5) < 1e-4 => {
                ("epsilon", operators::without)
            }
            "ScatterND" | "ScatterElements" if until((8, 6)) && site.text("reduction", "none") != "none" => {
                ("reduction", no_way)
            }
            "LSTM" | "GRU" | "RNN" if site.int("layout", 0) != 0 => ("layout", no_way),
            "BatchNormalization" if until((8, 4)) && site.int("training_mode", 0) != 0 => ("training_mode", no_way),
            "LpPool" if until((8, 6)) && site.int("ceil_mode", 0) != 0 => ("ceil_mode", no_way),
            "Shape" if until((8, 6)) && (site.int("start", 0) != 0 || has("end")) => ("start and end", no_way),
            _ => return None,
        };
        Some(Self { part, rule })
    }

    /// Nodes that mean the same and are read rightly, for a graph of `opset`.
    pub fn workaround(&self, site: &Site, opset: i64) -> Result<Replacement> {
        match (self.rule)(site, opset) {
            Some(replacement) if !site.node.output.is_empty() => Ok(replacement),
            _ => refuse!(
                "the node {:?} is a {}, whose {} it would get wrong",
                site.node.title(),
                site.operator(),
                self.part
            ),
        }
    }
}

fn has_negative_index(site: &Site) -> bool {
    site.values(1).is_some_and(|indices| indices.iter().any(|index| *index < 0.0))
}

fn with_indices_from_front(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let extent = site.shape(0)?[site.axis(0)?] as f64;
    let from_front =
        |index: &f64| Some(if *index < 0.0 { index + extent } else { *index }).filter(|index| *index >= 0.0);
    let indices: Vec<f64> = site.values(1)?.iter().map(from_front).collect::<Option<_>>()?;
    let indices = new.constant(site.element(1), site.shape(1)?, &indices);
    restated(new, site, &[&indices], &[], Vec::new())
}

/// The parser leaves a tensor of one or two axes as it is.
fn is_flattening_ignored(site: &Site) -> bool {
    let flattened = output_shapes(site).and_then(|mut shapes| shapes.pop());
    site.shape(0).zip(flattened).is_some_and(|(shape, flattened)| shape.len() <= 2 && shape != flattened)
}

fn as_reshape(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::of(site, opset);
    new.reshape(site.node.input.first()?, output_shapes(site)?.first()?);
    Some(new.finish())
}

fn has_no_axes(site: &Site) -> bool {
    site.list("axes", 1).is_some_and(|axes| axes.is_empty())
}

fn is_noop_without_axes(site: &Site) -> bool {
    site.int("noop_with_empty_axes", 0) != 0
}

fn as_max_and_min(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::of(site, opset);
    let mut clipped = new.node("Identity", &[site.node.input.first()?]);
    for (input, operator) in [(1, "Max"), (2, "Min")].into_iter().filter(|(input, _)| site.has_input(*input)) {
        clipped = new.node(operator, &[&clipped, &site.node.input[input]]);
    }
    Some(new.finish())
}

/// The parser takes the bytes of the value for those of an FP32 number, whatever their type.
fn with_value_in_fp32(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let [data, pads, value] = site.node.input.first_chunk()?;
    let number = *site.values(2)?.first()?;
    if number == 0.0 || site.text("mode", "constant") != "constant" {
        return restated(new, site, &[pads], &[], Vec::new());
    }
    if site.element(0) == FLOAT16 {
        let floats = new.cast(data, FLOAT);
        let value = new.constant(FLOAT, &[], &[number]);
        let padded = new.node("Pad", &[&floats, pads, &value]);
        new.cast(&padded, FLOAT16);
    } else {
        // Integers stay integers, since an engine may round any float to FP16.
        let lowered = new.node("Sub", &[data, value]);
        let padded = new.node("Pad", &[&lowered, pads]);
        new.node("Add", &[&padded, value]);
    }
    Some(new.finish())
}

/// The node with another first input, and without the attributes `dropped`.
fn reading_instead(mut new: Replacement, site: &Site, input: String, dropped: &[&str]) -> Option<Replacement> {
    let mut node = site.node.clone();
    *node.input.first_mut()? = input;
    node.attribute.retain(|attribute| !dropped.contains(&&*attribute.name));
    new.nodes.push(node);
    Some(new)
}

fn with_transpose_before(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let transposed = new.transpose(site.node.input.first()?, &[1, 0]);
    reading_instead(new, site, transposed, &["transA"])
}

/// Where it is left out, ONNX means 0, for as many samples as the region needs. The parser takes 1.
fn with_sampling_ratio_stated(site: &Site, opset: i64) -> Option<Replacement> {
    let [_, regions, batches] = site.node.input.as_array()?;
    let stated = vec![Attribute::of_int("sampling_ratio", 0)];
    restated(Replacement::in_forms_of(site, opset), site, &[regions, batches], &[], stated)
}

fn counts_padding(site: &Site) -> bool {
    site.int("count_include_pad", 0) != 0 && site.ints("pads").is_some_and(|pads| pads.iter().any(|pad| *pad != 0))
}

/// Only for TensorRT 6, whose `Pad` has its amounts as an attribute.
fn with_pad_before(site: &Site, opset: i64) -> Option<Replacement> {
    let mut new = Replacement::in_forms_of(site, opset);
    let pads = site.ints("pads")?;
    let (before, after) = pads.split_at(pads.len() / 2);
    let on_all_axes = [&[0, 0], before, &[0, 0], after].concat();
    let padded = new.node_with("Pad", &[site.node.input.first()?], vec![Attribute::of_ints("pads", &on_all_axes)]);
    reading_instead(new, site, padded, &["pads", "count_include_pad"])
}
