//! Runs the end of a graph that has an NMS in it. `rten` runs its other nodes, but not the NMS
//! itself, for which it keeps other boxes than the standard says.

use super::cpu::{EngineThreads, RtenModel};
use super::suppression::{Array, suppress};
use crate::backend::tensor_info;
use crate::error::{Result, fail};
use crate::model::Tail;
use crate::vision::{Tensor, TensorInfo};

pub struct CpuTail {
    tail: Tail,
    model: RtenModel,
}

impl CpuTail {
    pub fn new(tail: Tail) -> Result<Self> {
        let model = RtenModel::open(&tail.onnx, false, EngineThreads::with_threads(1));
        Ok(Self { model: model.map_err(|error| error.about("its embedded NMS"))?, tail })
    }

    /// The names of the tensors that `finish` needs.
    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        self.tail.inputs.iter().map(|input| &input.name)
    }

    /// The outputs that it computes, from tensors among which its inputs are.
    pub fn finish(&self, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut known: Vec<(&str, Array)> = Vec::new();
        for name in self.inputs() {
            let Some(tensor) = tensors.iter().find(|tensor| tensor.info.name == *name) else {
                fail!("the engine has no output {name:?}")
            };
            known.push((name, Array { shape: tensor.info.shape.clone(), values: tensor.values.clone() }));
        }
        let run = |known: &[(&str, Array)], wanted: &[&str]| {
            let inputs = known.iter().map(|(name, array)| (*name, &array.shape[..], &array.values[..]));
            self.model.run(inputs, wanted)
        };
        for suppression in &self.tail.suppressions {
            let read = run(&known, &[&suppression.boxes, &suppression.scores])?;
            let kept = suppress(suppression, &read[0], &read[1])?;
            known.extend(suppression.outputs.iter().map(String::as_str).zip(kept));
        }
        let names: Vec<&str> = self.tail.outputs.iter().map(|output| &*output.name).collect();
        let tensor = |(declared, Array { shape, values })| {
            Ok(Tensor::new(TensorInfo { shape, ..tensor_info(declared)? }, values))
        };
        self.tail.outputs.iter().zip(run(&known, &names)?).map(tensor).collect()
    }
}
