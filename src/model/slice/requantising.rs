//! A runtime computes a layer in INT8 only if a `DequantizeLinear` feeds it. So what crosses a cut
//! after one goes through the same Q/DQ pair again, which changes no value.

use super::analysis::Analysis;
use crate::model::onnx::proto::{INT8, Node, UINT8};

pub struct Requantising {
    pub quantiser: Node,
    dequantiser: Node,
}

impl Requantising {
    /// For each dequantised tensor that the steps from `start` to `end` get from an earlier part.
    pub fn for_part(analysis: &Analysis, start: usize, end: usize) -> Vec<Self> {
        let Analysis { graph, steps, tensors, .. } = analysis;
        let is_read = |name: &String| steps[start..end].iter().any(|step| graph.node[*step].input.contains(name));
        let pair_after = |node: &Node| {
            let [integers, scale, zero_point] = node.input.as_array()?;
            let [output] = node.output.as_array()?;
            let is_bytes = [INT8, UINT8].contains(&tensors.get(integers)?.element);
            let has_constant_scale = !tensors.contains_key(scale) && !tensors.contains_key(zero_point);
            if !is_bytes || !has_constant_scale || zero_point.is_empty() || !is_read(output) {
                return None;
            }
            let step = |operator: &str, from: &String, suffix: &str| Node {
                op_type: operator.into(),
                name: format!("{output}/tasuki_{suffix}"),
                input: vec![from.clone(), scale.clone(), zero_point.clone()],
                output: vec![format!("{output}/tasuki_{suffix}")],
                ..node.clone()
            };
            let quantiser = step("QuantizeLinear", output, "quantised");
            let dequantiser = step("DequantizeLinear", &quantiser.output[0], "dequantised");
            Some(Self { quantiser, dequantiser })
        };
        let earlier = steps[..start].iter().map(|step| &graph.node[*step]);
        earlier.filter(|node| node.op_type == "DequantizeLinear").filter_map(pair_after).collect()
    }

    /// Makes the part's nodes read the pair's output in place of the tensor that crossed the cut.
    pub fn insert_into(&self, nodes: &mut Vec<Node>) {
        let crossed = &self.quantiser.input[0];
        let first_reader = nodes.iter().position(|node| node.input.contains(crossed)).unwrap_or(nodes.len());
        for name in nodes.iter_mut().flat_map(|node| &mut node.input).filter(|name| *name == crossed) {
            name.clone_from(&self.dequantiser.output[0]);
        }
        nodes.splice(first_reader..first_reader, [self.quantiser.clone(), self.dequantiser.clone()]);
    }
}
