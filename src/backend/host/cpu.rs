//! The built-in back end, on `rten`. It computes in FP32 whatever the file's precision.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value, ValueOrView};
use rten_tensor::{AsView, Layout, TensorView};

use super::{HostEngine, Session};
use crate::backend::{Backend, Engine, EngineSettings, Program, tensor_info};
use crate::error::{Error, Result, refuse};
use crate::model::Onnx;
use crate::vision::{Element, Tensor};

const REMEDY: &str = "Try backend = \"onnxruntime\", or export the model again at opset 11 to 17";

pub struct Cpu {
    threads: usize,
    pool: Arc<ThreadPool>,
}

impl Cpu {
    pub fn new(threads: usize) -> Self {
        Self { threads, pool: Arc::new(ThreadPool::with_num_threads(threads)) }
    }
}

impl Backend for Cpu {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn description(&self) -> String {
        format!("cpu (rten, threads = {})", self.threads)
    }

    fn cost_variation(&self) -> f64 {
        super::CPU_COST_VARIATION
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        let open = |onnx: &Onnx| -> Result<Box<dyn Session>> {
            if let Some((_, node)) = onnx.operators().find(|(operator, _)| *operator == "ConvInteger") {
                refuse!(
                    "the node {node:?} is a ConvInteger, for which the cpu back end gives wrong results. \
                     Use backend = \"onnxruntime\", or the model from before it was quantised"
                );
            }
            Ok(Box::new(RtenSession::open(onnx, true, self.pool.clone())?))
        };
        Ok(Box::new(HostEngine::load(program, &settings.ledger, open)?))
    }
}

/// The model's outputs for an input of zeros, with its graph run just as it stands.
pub fn run_once_on_cpu(onnx: &Onnx) -> Result<Vec<Vec<f32>>> {
    let zeros = |info: crate::vision::TensorInfo| Tensor { values: vec![0.0; info.elements()], info };
    let inputs = onnx.inputs().iter().map(|input| tensor_info(input).map(zeros)).collect::<Result<Vec<_>>>()?;
    let mut outputs =
        onnx.outputs().iter().map(|output| tensor_info(output).map(Tensor::empty)).collect::<Result<Vec<_>>>()?;
    RtenSession::open(onnx, false, Arc::new(ThreadPool::with_num_threads(2)))?
        .run(&inputs.iter().collect::<Vec<_>>(), &mut outputs)?;
    Ok(outputs.into_iter().map(|output| output.values).collect())
}

struct RtenSession {
    model: Model,
    pool: Arc<ThreadPool>,
}

fn cannot_run(cause: impl std::fmt::Display) -> Error {
    Error::refusal(cause).about("the cpu back end cannot run it").with_remedy(REMEDY)
}

/// Some malformed graphs make rten panic.
fn attempt<T, E: std::fmt::Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| cannot_run("its graph is malformed"))?.map_err(cannot_run)
}

impl RtenSession {
    fn open(onnx: &Onnx, optimise: bool, pool: Arc<ThreadPool>) -> Result<Self> {
        let model =
            attempt(|| pool.run(|| ModelOptions::with_all_ops().enable_optimization(optimise).load(onnx.to_bytes())))?;
        Ok(Self { model, pool })
    }
}

impl Session for RtenSession {
    fn run(&mut self, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let values = inputs.iter().map(|input| -> ValueOrView {
            let view = TensorView::from_data(&input.info.shape[..], &input.values[..]);
            if input.info.element == Element::U8 { view.map(|value| *value as u8).into() } else { view.into() }
        });
        let options = RunOptions::default().with_thread_pool(Some(self.pool.clone()));
        let inputs = self.model.input_ids().iter().copied().zip(values).collect();
        let results = attempt(|| self.model.run(inputs, self.model.output_ids(), Some(options)))?;
        for (output, result) in outputs.iter_mut().zip(results) {
            let result = match result {
                Value::FloatTensor(floats) => floats,
                Value::Int32Tensor(integers) => integers.map(|value| *value as f32),
                Value::Int8Tensor(bytes) => bytes.map(|value| f32::from(*value)),
                Value::UInt8Tensor(bytes) => bytes.map(|value| f32::from(*value)),
                _ => refuse!(
                    "the output {:?} is not a tensor. Export the model with tensors as outputs",
                    output.info.name
                ),
            };
            output.info.shape = result.shape().to_vec();
            output.values = result.into_data();
        }
        Ok(())
    }
}
