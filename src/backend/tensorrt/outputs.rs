//! From the tensors that come off the GPU to the outputs that the model's file states.

use super::bound::differs_across_a_cut;
use super::version::Version;
use crate::backend::host::CpuTail;
use crate::backend::{Finisher, Signature, tensor_info};
use crate::error::{Result, fail, refuse};
use crate::model::{Declared, Onnx, Sliced, Tail};
use crate::vision::{Element, ScoreTable, Tensor, TensorInfo};

const FAULTY_NMS: &str = "in FP16, the EfficientNMS plugin of this TensorRT gives each score less 1, so that nothing is \
                          detected. Name the model's .onnx file instead of the engine, or build the engine in FP32";

#[derive(Default)]
pub struct Assembly {
    /// The model's outputs, in its order. Empty at first for a ready engine, which tells them itself.
    names: Vec<String>,
    /// What comes off the GPU: the outputs that no tail computes, then what the tails read.
    fetched: Vec<String>,
    tails: Vec<CpuTail>,
    /// The inputs and outputs as the file has them, whatever the engine carries them as. A ready engine has none.
    inputs: Vec<TensorInfo>,
    declared_outputs: Vec<Declared>,
    may_have_faulty_nms: bool,
}

impl Assembly {
    pub fn of_onnx(sliced: &Sliced, tails: Vec<Tail>) -> Result<Self> {
        let is_fetched =
            |name: &&String| tails.iter().flat_map(|tail| &tail.outputs).all(|output| output.name != **name);
        let read_by_tails = tails.iter().flat_map(|tail| &tail.inputs).map(|input| &input.name);
        Ok(Self {
            names: sliced.outputs.clone(),
            fetched: sliced.outputs.iter().filter(is_fetched).chain(read_by_tails).cloned().collect(),
            inputs: sliced.inputs.iter().map(tensor_info).collect::<Result<_>>()?,
            declared_outputs: sliced.parts.iter().flat_map(Onnx::outputs).collect(),
            tails: tails.into_iter().map(CpuTail::new).collect::<Result<_>>()?,
            may_have_faulty_nms: false,
        })
    }

    /// A plan does not say in which precision it was built, so its scores have to tell.
    pub fn of_plan(plan: &[u8], version: Version, model: &str) -> Self {
        let plugin = b"EfficientNMS_TRT";
        let may_have_faulty_nms =
            version.major == 8 && !version.at_least((8, 4)) && plan.windows(plugin.len()).any(|name| name == plugin);
        if may_have_faulty_nms {
            tracing::warn!("{model}: if the engine was built so, it will fail at its first detection: {FAULTY_NMS}");
        }
        Self { may_have_faulty_nms, ..Self::default() }
    }

    /// The names of the tensors to fetch, from an engine whose last slice has these outputs.
    pub fn fetch_from(&mut self, engine_outputs: &[String]) -> &[String] {
        if self.names.is_empty() {
            self.names = engine_outputs.to_vec();
            self.fetched = engine_outputs.to_vec();
        }
        &self.fetched
    }

    /// `bound` are the tensors that the engine reads and does not make.
    pub fn signature(&self, bound: Vec<TensorInfo>, fetched: &[TensorInfo]) -> Result<Signature> {
        let is_foreign = |tensor: &&TensorInfo| self.inputs.iter().all(|input| input.name != tensor.name);
        let inputs = match bound.iter().find(is_foreign) {
            _ if self.inputs.is_empty() => bound.clone(),
            Some(foreign) => return Err(differs_across_a_cut(foreign)),
            None => self.inputs.clone(),
        };
        // What a tail gives has a shape only once it has run.
        let zeros = |info: &TensorInfo| Tensor::new(info.clone(), vec![0.0; info.elements()]);
        let outputs = self.finish(fetched.iter().map(zeros).collect())?;
        Ok(Signature { inputs, outputs: outputs.into_iter().map(|output| output.info).collect() })
    }

    fn as_in_file(&self, info: TensorInfo) -> TensorInfo {
        let declared = self.declared_outputs.iter().find(|output| output.name == info.name);
        let element = declared.and_then(|output| Element::from_onnx(output.element));
        TensorInfo { element: element.unwrap_or(info.element), ..info }
    }

    /// The tables that are fetched as they are, each with its place among the fetched tensors.
    pub fn as_fetched(&self, tables: &[ScoreTable]) -> Vec<ScoreTable> {
        let placed = |table: &ScoreTable| {
            let name = self.names.get(table.output)?;
            Some(ScoreTable { output: self.fetched.iter().position(|fetched| fetched == name)?, ..table.clone() })
        };
        tables.iter().filter_map(placed).collect()
    }
}

impl Finisher for Assembly {
    fn finish(&self, mut tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
        if self.may_have_faulty_nms && has_negative_scores(&tensors) {
            refuse!("{FAULTY_NMS}");
        }
        for tail in &self.tails {
            tensors.extend(tail.finish(&tensors)?);
        }
        let take = |name: &String| {
            let Some(place) = tensors.iter().position(|tensor| tensor.info.name == *name) else {
                fail!("the engine has no output {name:?}")
            };
            let tensor = tensors.swap_remove(place);
            Ok(Tensor { info: self.as_in_file(tensor.info), ..tensor })
        };
        self.names.iter().map(take).collect()
    }
}

/// The plugin's scores are its one output of floats with two axes.
fn has_negative_scores(tensors: &[Tensor]) -> bool {
    let is_scores =
        |tensor: &&Tensor| tensor.info.shape.len() == 2 && matches!(tensor.info.element, Element::F32 | Element::F16);
    let count = tensors.iter().find(|tensor| tensor.values.len() == 1).map_or(1.0, |count| count.values[0]);
    count > 0.0 && tensors.iter().filter(is_scores).any(|scores| scores.values.first().is_some_and(|best| *best < 0.0))
}
