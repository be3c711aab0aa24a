//! Compares a rewritten graph with its original, by running both.

use super::{Lowered, QuantisedGraph};
use crate::error::{Error, Result};
use crate::model::Onnx;
use crate::model::inference::Inferred;
use crate::model::onnx::proto::{Graph, INT64, Tensor, UINT8, Value};

/// A value differs if it is off by this much, plus this share of what it should be.
const TOLERANCE: f32 = 1e-3;
/// A step such as `Floor` turns a difference in rounding into a large one, now and then.
const MAX_DIFFERING: f64 = 0.002;

#[derive(Debug)]
pub enum Comparison {
    Same,
    Different {
        output: String,
        by: f32,
    },
    /// The runtime cannot run the original.
    Unknown(Error),
}

impl Lowered {
    /// `run` gives a graph's outputs for its inputs. Its failure on the rewritten graph is an error.
    ///
    /// Where scores all but tie, the last bit of rounding decides what a `TopK` or an `ArgMax`
    /// picks, and everything after it differs. So the rewritten graph is given the original's
    /// picks, and the values that each picked from are compared as well.
    pub fn check(&self, run: impl Fn(&Onnx, &[Vec<f32>]) -> Result<Vec<Vec<f32>>>) -> Result<Comparison> {
        if !self.original.is_quantised() {
            return self.compare(run);
        }
        // Rounding to integers would turn the last bit of a difference into a whole step, so both go without it.
        let in_floats = |onnx| QuantisedGraph::of(onnx).map(|graph| graph.in_floats(0.0));
        match in_floats(&self.original) {
            Ok(original) => Self { onnx: in_floats(&self.onnx)?, changes: self.changes.clone(), original }.compare(run),
            Err(error) => Ok(Comparison::Unknown(error)),
        }
    }

    fn compare(&self, run: impl Fn(&Onnx, &[Vec<f32>]) -> Result<Vec<Vec<f32>>>) -> Result<Comparison> {
        let original = &self.original.proto.graph;
        let inferred = Inferred::of(&self.original);
        let is_computed = |name: &String| self.onnx.proto.graph.node.iter().any(|node| node.output.contains(name));
        let mut compared: Vec<&String> = original.output.iter().map(|output| &output.name).collect();
        let mut picks: Vec<&String> = Vec::new();
        for node in original.node.iter().filter(|node| ["TopK", "ArgMax", "ArgMin"].contains(&&*node.op_type)) {
            picks.extend(node.output.last().filter(|name| is_computed(name) && inferred.shape(name).is_some()));
            compared.extend(node.input.first().filter(|name| is_computed(name)));
        }
        compared.sort();
        compared.dedup();
        compared.retain(|name| !picks.contains(name));
        let giving = |graph: &Graph, names: &[&String]| {
            let output = names.iter().map(|name| Value::new(name, inferred.element(name), None)).collect();
            Graph { output, value_info: Vec::new(), ..graph.clone() }
        };

        let inputs = noise(&self.original);
        let probe = self.original.derived(giving(original, &[&compared[..], &picks].concat()), "probed");
        let expected = match run(&probe, &inputs) {
            Ok(expected) => expected,
            Err(error) => return Ok(Comparison::Unknown(error)),
        };
        let mut graph = giving(&self.onnx.proto.graph, &compared);
        for (name, values) in picks.iter().zip(expected.iter().skip(compared.len())) {
            for output in graph.node.iter_mut().flat_map(|node| &mut node.output).filter(|output| output == name) {
                output.push_str("/tasuki_unused");
            }
            let values: Vec<f64> = values.iter().map(|value| f64::from(*value)).collect();
            graph.initializer.extend(Tensor::of_numbers(
                name,
                INT64,
                inferred.shape(name).unwrap_or_default(),
                &values,
            ));
        }
        let actual = run(&self.onnx.derived(graph, "probed"), &inputs)?;
        let mut outputs = compared.iter().zip(expected.iter().zip(&actual));
        let different = outputs.find_map(|(name, (expected, actual))| Some((name, difference(expected, actual)?)));
        Ok(different.map_or(Comparison::Same, |(name, by)| Comparison::Different { output: name.to_string(), by }))
    }
}

fn noise(onnx: &Onnx) -> Vec<Vec<f32>> {
    let mut random = fastrand::Rng::with_seed(1);
    let values = |input: crate::model::Declared| {
        let count = input.shape.iter().map(|extent| extent.unwrap_or(1)).product();
        (0..count).map(|_| if input.element == UINT8 { random.u8(..).into() } else { random.f32() }).collect()
    };
    onnx.inputs().into_iter().map(values).collect()
}

/// The largest difference, if too many values differ.
fn difference(expected: &[f32], actual: &[f32]) -> Option<f32> {
    if expected.len() != actual.len() {
        return Some(f32::INFINITY);
    }
    let differs = |(expected, actual): &(&f32, &f32)| {
        expected.is_finite() && (actual.is_nan() || (*expected - *actual).abs() > TOLERANCE * (1.0 + expected.abs()))
    };
    let gaps: Vec<f32> = expected.iter().zip(actual).filter(differs).map(|(a, b)| (a - b).abs()).collect();
    (gaps.len() as f64 > MAX_DIFFERING * expected.len() as f64).then(|| gaps.into_iter().fold(f32::NAN, f32::max))
}
