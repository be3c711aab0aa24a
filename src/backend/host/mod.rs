//! Back ends that take their tensors in host memory. They differ only in how a part is run.

mod cpu;
mod onnxruntime;
mod suppression;
mod tail;

pub use cpu::{Cpu, run_on_cpu};
pub use onnxruntime::OnnxRuntime;
pub use tail::CpuTail;

use std::sync::Arc;

use super::ledger::Charge;
use super::{Engine, InFlight, Input, Ledger, MemoryKind, Outputs, Program, Signature, tensor_info};
use crate::error::{Result, refuse};
use crate::model::{Declared, Onnx, SIZE_INPUT};
use crate::vision::{Resampler, Tensor};

/// One loaded ONNX graph. Tensors come in the order in which the graph declares them.
trait Session: Send {
    /// Sets each output's shape and values.
    fn run(&mut self, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()>;
}

struct LoadedSlice {
    session: Box<dyn Session>,
    /// Indices into the engine's tensors, as are `outputs`.
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// Swapped with the engine's own while they are written.
    spares: Vec<Tensor>,
}

struct HostEngine {
    signature: Signature,
    slices: Vec<LoadedSlice>,
    /// The model's outputs, then its inputs, then what crosses cuts.
    tensors: Vec<Tensor>,
    output_count: usize,
    resampler: Resampler,
    charges: Vec<Charge>,
}

impl HostEngine {
    fn load(program: &Program, ledger: &Arc<Ledger>, open: impl Fn(&Onnx) -> Result<Box<dyn Session>>) -> Result<Self> {
        let Program::Onnx(sliced) = program else {
            refuse!(
                "a ready engine runs only on the tensorrt back end. Make that work, or name the model's .onnx file"
            );
        };
        let declared: Vec<Declared> = sliced.parts.iter().flat_map(Onnx::outputs).collect();
        let model_outputs =
            sliced.outputs.iter().filter_map(|name| declared.iter().find(|output| output.name == *name));
        let mut tensors =
            model_outputs.map(|output| tensor_info(output).map(Tensor::empty)).collect::<Result<Vec<_>>>()?;
        let output_count = tensors.len();
        let mut index_of = |declared: &Declared| -> Result<usize> {
            if let Some(index) = tensors.iter().position(|tensor| tensor.info.name == declared.name) {
                return Ok(index);
            }
            tensors.push(Tensor::empty(tensor_info(declared)?));
            Ok(tensors.len() - 1)
        };
        for input in &sliced.inputs {
            if index_of(input)? < output_count {
                refuse!("the model's output is its input. Export it again");
            }
        }
        let mut slices = Vec::new();
        let mut charges = Vec::new();
        for onnx in &sliced.parts {
            let inputs = onnx.inputs().iter().map(&mut index_of).collect::<Result<_>>()?;
            let outputs = onnx.outputs().iter().map(&mut index_of).collect::<Result<_>>()?;
            let spares =
                onnx.outputs().iter().map(|output| tensor_info(output).map(Tensor::empty)).collect::<Result<_>>()?;
            let (session, bytes) = crate::util::heap::kept_by(|| open(onnx));
            charges.push(ledger.charge(MemoryKind::HostWeights, bytes));
            slices.push(LoadedSlice { session: session?, inputs, outputs, spares });
        }
        let mut signature = Signature::default();
        for input in tensors[output_count..].iter_mut().take(sliced.inputs.len()) {
            input.values.resize(input.info.elements(), 0.0);
            signature.inputs.push(input.info.clone());
        }

        // Files often leave the outputs' shapes open, or state them wrongly. A run tells.
        let mut engine = Self { signature, slices, tensors, output_count, resampler: Resampler::default(), charges };
        (0..engine.slices.len()).try_for_each(|part| engine.run(part))?;
        engine.signature.outputs = engine.tensors[..output_count].iter().map(|tensor| tensor.info.clone()).collect();
        // Each result takes its outputs with it, so the engine does not hold those.
        engine.take_outputs();
        let values: usize = engine.tensors.iter().map(|tensor| tensor.values.capacity()).sum();
        engine.charges.push(ledger.charge(MemoryKind::HostBuffers, values * size_of::<f32>()));
        Ok(engine)
    }
}

impl Engine for HostEngine {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn submit<'a>(&'a mut self, slice: usize, input: Option<Input<'a>>) -> Result<InFlight<'a>> {
        Ok(InFlight::new(move || {
            input.map_or(Ok(()), |input| self.take_in(input))?;
            self.run(slice)?;
            Ok(if slice + 1 == self.slices.len() { Outputs::ready(self.take_outputs()) } else { Outputs::none() })
        }))
    }
}

impl HostEngine {
    fn take_in(&mut self, input: Input) -> Result<()> {
        let own = self.tensors[self.output_count..].iter_mut().take(self.signature.inputs.len());
        match input {
            Input::Picture { frame, sampling, .. } => {
                for tensor in own {
                    if tensor.info.name == SIZE_INPUT {
                        *tensor = Tensor::of_integers(tensor.info.clone(), sampling.tensor_size.map(i64::from).into());
                    } else {
                        self.resampler.fill(sampling, frame.bytes(), &mut tensor.values);
                    }
                }
            }
            Input::Tensors(given) => {
                self.signature.check(given)?;
                for (tensor, given) in own.zip(given) {
                    tensor.read_bytes(&given.bytes);
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, slice: usize) -> Result<()> {
        let LoadedSlice { session, inputs, outputs, spares } = &mut self.slices[slice];
        let swap = |tensors: &mut [Tensor], spares: &mut [Tensor]| {
            outputs.iter().zip(spares).for_each(|(index, spare)| std::mem::swap(&mut tensors[*index], spare));
        };
        swap(&mut self.tensors, spares);
        let outcome = session.run(&inputs.iter().map(|index| &self.tensors[*index]).collect::<Vec<_>>(), spares);
        swap(&mut self.tensors, spares);
        // What has crossed its last cut makes room for the next part's own tensors.
        let is_carried = |index: &&usize| **index >= self.output_count + self.signature.inputs.len();
        let is_needed = |index: &usize| self.slices[slice + 1..].iter().any(|later| later.inputs.contains(index));
        for index in self.slices[slice].inputs.iter().filter(is_carried).filter(|index| !is_needed(index)) {
            self.tensors[*index].values = Vec::new();
        }
        outcome
    }

    fn take_outputs(&mut self) -> Vec<Tensor> {
        let take = |output: &mut Tensor| std::mem::replace(output, Tensor::empty(output.info.clone()));
        self.tensors[..self.output_count].iter_mut().map(take).collect()
    }
}
