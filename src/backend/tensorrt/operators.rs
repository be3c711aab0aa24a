//! What each TensorRT's ONNX parser understands, and a model as that parser needs it. What cannot
//! be rewritten is named before a build of several minutes, not after.

use super::version::Version;
use crate::backend::host::run_on_cpu;
use crate::error::{Error, Result, refuse};
use crate::model::{
    Comparison, Dialect, HalfPrecision, Lowered, Onnx, QuantisedGraph, Tail, in_half_precision, in_single_precision,
    lower, split_off_tail_for, top_k_above,
};

/// The last version known to lack each, of those that JetPack has shipped. Where a version is
/// not known to lack an operator, the parser itself gets to say. The order is part of engines' keys.
const LACKING: [((i32, i32), &str); 13] = [
    (
        (6, 0),
        "And ConstantOfShape DequantizeLinear Equal Erf Expand GRU GlobalLpPool Greater If LSTM Less Loop Not Or \
         QuantizeLinear RNN Range Scan Sin Sinh Tile Where",
    ),
    (
        (7, 1),
        "Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool NonMaxSuppression \
         ReverseSequence",
    ),
    ((8, 0), "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign"),
    ((8, 4), "GridSample"),
    ((8, 2), "HardSwish"),
    ((8, 4), "MeanVarianceNormalization Mod NonZero OneHot RoiAlign"),
    ((8, 2), "Shrink"),
    ((8, 4), "Trilu"),
    ((8, 2), "Xor"),
    // 8.6 has an importer for `GroupNormalization`, but not the opset that defines it.
    ((8, 6), "CastLike Gelu GroupNormalization Hardmax"),
    ((8, 5), "IsInf LayerNormalization"),
    ((8, 6), "Mish"),
    ((i32::MAX, 0), "RMSNormalization Swish"),
];
const INTEGER_OPERATORS: [&str; 5] =
    ["ConvInteger", "DynamicQuantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"];
/// The first that keeps a layer normalisation in one node. Older TensorRTs get it rewritten.
const ADVISED_OPSET: i64 = 17;
/// Each with the JetPack that has it.
pub(super) const SHIPPED: [(i32, &str); 9] = [
    (6001, "4.3"),
    (7103, "4.4"),
    (8001, "4.6"),
    (8201, "4.6.1"),
    (8401, "5.0.2"),
    (8502, "5.1"),
    (8602, "6.0"),
    (100300, "6.2"),
    (110401, "7.2.2"),
];

/// What a graph is adapted for.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub version: Version,
    /// A plugin may have an operator that TensorRT lacks.
    pub has_plugins: bool,
    /// Whether a quantised graph may run in INT8.
    pub has_int8: bool,
}

/// A graph in the form in which it is built.
pub struct Adapted {
    pub lowered: Lowered,
    pub tail: Option<Tail>,
    pub target: Target,
    /// For a quantised graph that was folded to floats, why it was.
    obstacle_to_int8: Option<&'static str>,
}

impl Adapted {
    pub fn new(onnx: &Onnx, target: Target) -> Result<Self> {
        let Target { version, has_plugins, .. } = target;
        let (head, tail) = split_off_tail_for(onnx, version.top_k_limit())
            .map_or((onnx.clone(), None), |(head, tail)| (head, Some(tail)));
        // A plugin may supply any operator.
        let integer_node = head.operators().find(|(operator, _)| INTEGER_OPERATORS.contains(operator));
        if !has_plugins && let Some((operator, node)) = integer_node {
            refuse!(
                "the node {node:?} is a {operator}, which TensorRT does not have. Quantise the model statically, in the \
                 QDQ format, or use it from before it was quantised"
            );
        }
        let (head, obstacle_to_int8) = if head.is_quantised() && integer_node.is_none() {
            in_int8_or_floats(&head, target)?
        } else {
            (head, None)
        };
        let is_lacked = |(until, _): &&((i32, i32), &str)| (version.major, version.minor) <= *until;
        let dialect = Dialect {
            release: (version.major, version.minor),
            opset: version.highest_opset(),
            lacking: LACKING.iter().filter(is_lacked).flat_map(|(_, operators)| operators.split(' ')).collect(),
            takes_bytes: version.at_least((8, 5)),
        };
        let lowered = lower(&head, &dialect).map_err(|error| {
            error.about(format!("TensorRT {version} cannot read it")).with_remedy(export_remedy(onnx, version))
        })?;
        let lacked_node = lowered.onnx.operators().find(|(operator, _)| dialect.lacking.contains(operator));
        if !has_plugins && let Some((operator, node)) = lacked_node {
            refuse!(
                "the node {node:?} is a {operator}, which TensorRT {version} does not have. {}",
                export_remedy(onnx, version)
            );
        }
        let limit = version.top_k_limit();
        if let Some((node, count)) = top_k_above(&lowered.onnx, limit) {
            refuse!(
                "the node {node:?} is a TopK that keeps {count} values, and TensorRT {version} keeps at most {limit}. \
                 Export the model with at most {limit} queries or candidates, or use backend = \"onnxruntime\""
            );
        }
        Ok(Self { lowered, tail, target, obstacle_to_int8 })
    }

    /// Whether it has quantising nodes left, which TensorRT builds only in INT8.
    pub fn is_int8(&self) -> bool {
        self.target.has_int8 && self.lowered.onnx.is_quantised()
    }

    /// The file that the parser gets. `half` is given for an engine that is to compute in FP16.
    pub fn for_parser(&self, half: Option<&HalfPrecision>) -> Vec<u8> {
        let widened = if half.is_none() { in_single_precision(&self.lowered.onnx) } else { None };
        let onnx = widened.as_ref().unwrap_or(&self.lowered.onnx);
        match (self.target.version.major, half) {
            (6, _) => onnx.with_weights_as_inputs().to_bytes(),
            (8, _) => onnx.with_allowzero_stated().to_bytes(),
            (11.., Some(half)) => in_half_precision(onnx, half).to_bytes(),
            _ => onnx.to_bytes(),
        }
    }

    /// What was rewritten, for people to read.
    pub fn changes(&self) -> Vec<String> {
        let mut changes: Vec<String> = self.lowered.changes.iter().cloned().collect();
        changes.extend(self.tail.as_ref().map(|tail| format!("{} on the CPU", tail.title())));
        changes.extend(self.obstacle_to_int8.map(|obstacle| format!("Q/DQ in floats, since {obstacle}")));
        if self.is_int8() {
            changes.push("Q/DQ in INT8, or in floats on a GPU without it".into());
        }
        changes
    }

    /// Runs a rewritten graph and its original on the CPU, and refuses it if they differ.
    pub fn check_rewrites(&self, model: &str, version: Version) -> Result<()> {
        if let Some(tail) = &self.tail {
            tracing::info!("{model}: its embedded {} will run on the CPU, after the engine", tail.title());
        }
        if let Some(obstacle) = self.obstacle_to_int8 {
            tracing::info!("{model}: it is quantised, and will run in floats, since {obstacle}");
        }
        if self.lowered.changes.is_empty() {
            return Ok(());
        }
        let operators = self.lowered.changes.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        let rewritten = format!("rewritten for TensorRT {version} ({operators})");
        let fault = match self.lowered.check(run_on_cpu) {
            Ok(Comparison::Same) => {
                tracing::info!("{model}: {rewritten}, which on the CPU gives the original's outputs");
                return Ok(());
            }
            Ok(Comparison::Unknown(error)) => {
                tracing::warn!("{model}: {rewritten}, and that cannot be checked against the original: {error}");
                return Ok(());
            }
            Ok(Comparison::Different { output, by }) => format!("its {output:?} is off by {by} on the CPU"),
            Err(error) => error.to_string(),
        };
        let remedy = format!("That is a bug in tasuki. {}", export_remedy(&self.lowered.onnx, version));
        Err(Error::refusal(format!("when the model is {rewritten}, {fault}")).with_remedy(remedy))
    }
}

/// A quantised graph as the target is to have it and, if that is in floats, the reason.
fn in_int8_or_floats(onnx: &Onnx, target: Target) -> Result<(Onnx, Option<&'static str>)> {
    let is_recent = target.version.at_least((10, 0));
    let graph = match QuantisedGraph::of(onnx) {
        Ok(graph) => graph,
        // These versions have FP8 and INT4 for some GPUs, so the builder gets to say.
        Err(_) if is_recent && target.has_int8 => return Ok((onnx.clone(), None)),
        Err(error) => return Err(error),
    };
    let obstacle = if !target.version.at_least((8, 0)) {
        Some("INT8 needs TensorRT 8")
    } else if !target.has_int8 {
        Some("INT8 is not in use on this GPU")
    } else {
        graph.obstacle_to_int8(is_recent)
    };
    Ok((if obstacle.is_some() { graph.folded() } else { graph.in_int8() }, obstacle))
}

/// Whether one TensorRT can run a model.
pub struct TensorRtSupport {
    pub tensorrt: String,
    pub jetpack: &'static str,
    /// What is rewritten for it, or why it cannot.
    pub outcome: Result<Vec<String>>,
}

/// For each TensorRT that JetPack has shipped, as far as its operators tell. None need be installed.
pub fn support_for(onnx: &Onnx) -> Vec<TensorRtSupport> {
    let support = |(number, jetpack): (i32, &'static str)| {
        let version = Version::from_number(number);
        let outcome =
            Adapted::new(onnx, Target { version, has_plugins: false, has_int8: true }).map(|adapted| adapted.changes());
        TensorRtSupport { tensorrt: version.to_string(), jetpack, outcome }
    };
    SHIPPED.map(support).into()
}

pub fn export_remedy(onnx: &Onnx, version: Version) -> String {
    let opset = if onnx.opset() == ADVISED_OPSET { String::new() } else { format!(" at opset {ADVISED_OPSET}") };
    format!(
        "Export the model again{opset}, and simplify it with `onnxsim`; or name a library that has the operator for \
         TensorRT {version} in `plugins`"
    )
}
