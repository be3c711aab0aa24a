//! The built-in back end, on `rten`. It computes in FP32 whatever the file's precision.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use rten::{DataType, Model, ModelOptions, NodeId, RunOptions, ThreadPool, Value, ValueOrView, ValueType};
use rten_tensor::{AsView, Layout, TensorView};

use super::suppression::Array;
use super::{CpuTail, HostEngine, Session};
use crate::backend::{Backend, DeviceInfo, DeviceKind, Engine, EngineSettings, Program, tensor_info};
use crate::error::{Error, Result, refuse};
use crate::model::{Onnx, split_off_tail};
use crate::vision::{Tensor, TensorInfo};

const REMEDY: &str = "Try backend = \"onnxruntime\", or export the model again at opset 17";

pub struct Cpu {
    device: DeviceInfo,
    threads: usize,
    pool: Arc<ThreadPool>,
}

impl Cpu {
    pub fn new(threads: usize) -> Self {
        let device = DeviceInfo::new("cpu", format!("cpu (rten, threads = {threads})"), DeviceKind::Cpu);
        Self { device, threads, pool: Arc::new(ThreadPool::with_num_threads(threads)) }
    }
}

impl Backend for Cpu {
    fn device(&self) -> &DeviceInfo {
        &self.device
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        // Loading, and the run that it ends with, must not hold up the threads of the models that are running.
        let pool = EngineThreads::with_threads(self.threads);
        let open = |onnx: &Onnx| -> Result<Box<dyn Session>> {
            if let Some((_, node)) = onnx.operators().find(|(operator, _)| *operator == "ConvInteger") {
                refuse!(
                    "the node {node:?} is a ConvInteger, for which the cpu back end gives wrong results. \
                     Use backend = \"onnxruntime\", or the model from before it was quantised"
                );
            }
            Ok(Box::new(RtenSession::open(onnx, pool.clone())?))
        };
        let engine = HostEngine::load(program, &settings.ledger, open)?;
        if !settings.own_threads {
            pool.replace(self.pool.clone());
        }
        Ok(Box::new(engine))
    }
}

/// The threads that the parts of one engine run on.
#[derive(Clone)]
pub struct EngineThreads(Arc<Mutex<Arc<ThreadPool>>>);

impl EngineThreads {
    pub fn with_threads(count: usize) -> Self {
        Self(Arc::new(Mutex::new(Arc::new(ThreadPool::with_num_threads(count)))))
    }

    fn threads(&self) -> Arc<ThreadPool> {
        self.0.lock().clone()
    }

    fn replace(&self, threads: Arc<ThreadPool>) {
        *self.0.lock() = threads;
    }
}

/// A graph's outputs, with the graph run just as it stands.
pub fn run_on_cpu(onnx: &Onnx, inputs: &[Vec<f32>]) -> Result<Vec<Vec<f32>>> {
    let declared = onnx.inputs().iter().map(tensor_info).collect::<Result<Vec<_>>>()?;
    let inputs = declared.iter().zip(inputs).map(|(input, values)| (&*input.name, &input.shape[..], &values[..]));
    let outputs = onnx.outputs();
    let model = RtenModel::open(onnx, false, EngineThreads::with_threads(2))?;
    let arrays = model.run(inputs, &outputs.iter().map(|output| &*output.name).collect::<Vec<_>>())?;
    Ok(arrays.into_iter().map(|array| array.values).collect())
}

fn cannot_run(cause: impl std::fmt::Display) -> Error {
    Error::refusal(cause).about("the cpu back end cannot run it").with_remedy(REMEDY)
}

/// Some malformed graphs make rten panic.
fn attempt<T, E: std::fmt::Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| cannot_run("its graph is malformed"))?.map_err(cannot_run)
}

pub struct RtenModel {
    model: Model,
    pool: EngineThreads,
}

impl RtenModel {
    pub fn open(onnx: &Onnx, optimise: bool, pool: EngineThreads) -> Result<Self> {
        let bytes = onnx.with_old_resize_as_upsample().with_windows_stated().to_bytes();
        let model =
            attempt(|| pool.threads().run(|| ModelOptions::with_all_ops().enable_optimization(optimise).load(bytes)))?;
        Ok(Self { model, pool })
    }

    /// Each input is a name, a shape and values. Only those that the wanted outputs depend on are needed.
    pub fn run<'a>(
        &self,
        inputs: impl Iterator<Item = (&'a str, &'a [usize], &'a [f32])>,
        wanted: &[&str],
    ) -> Result<Vec<Array>> {
        let inputs = inputs.map(|(name, shape, values)| self.input(name, shape, values)).collect::<Result<_>>()?;
        wanted.iter().zip(self.outputs(inputs, wanted)?).map(|(name, value)| as_floats(name, value)).collect()
    }

    /// As `run`, with integers kept exact.
    fn run_on_tensors(&self, inputs: &[&Tensor], wanted: &[TensorInfo]) -> Result<Vec<Tensor>> {
        let mut values = Vec::new();
        for tensor in inputs {
            let TensorInfo { name, shape, .. } = &tensor.info;
            values.push(if tensor.integers.is_some() && self.element_of(name) == Some(DataType::Int32) {
                let integers = tensor.to_i32()?;
                (self.id(name)?, attempt(|| rten_tensor::Tensor::try_from_data(&shape[..], integers))?.into())
            } else {
                self.input(name, shape, &tensor.values)?
            });
        }
        let tensor = |(info, value): (&TensorInfo, Value)| match value {
            Value::Int32Tensor(integers) => {
                let info = TensorInfo { shape: integers.shape().to_vec(), ..info.clone() };
                Ok(Tensor::of_integers(info, integers.iter().map(|integer| i64::from(*integer)).collect()))
            }
            other => {
                let Array { shape, values } = as_floats(&info.name, other)?;
                Ok(Tensor::new(TensorInfo { shape, ..info.clone() }, values))
            }
        };
        let names: Vec<&str> = wanted.iter().map(|output| &*output.name).collect();
        wanted.iter().zip(self.outputs(values, &names)?).map(tensor).collect()
    }

    fn id(&self, name: &str) -> Result<NodeId> {
        self.model.node_id(name).map_err(cannot_run)
    }

    fn element_of(&self, name: &str) -> Option<DataType> {
        match self.model.node_info(self.id(name).ok()?)?.dtype()? {
            ValueType::Tensor(element) => Some(element),
            _ => None,
        }
    }

    fn input<'a>(&self, name: &str, shape: &[usize], values: &'a [f32]) -> Result<(NodeId, ValueOrView<'a>)> {
        let view = attempt(|| TensorView::try_from_data(shape, values))?;
        let value = match self.element_of(name) {
            Some(DataType::UInt8) => view.map(|value| *value as u8).into(),
            Some(DataType::Int8) => view.map(|value| *value as i8).into(),
            Some(DataType::Int32) => view.map(|value| *value as i32).into(),
            _ => view.into(),
        };
        Ok((self.id(name)?, value))
    }

    fn outputs(&self, inputs: Vec<(NodeId, ValueOrView)>, wanted: &[&str]) -> Result<Vec<Value>> {
        let ids = wanted.iter().map(|name| self.id(name)).collect::<Result<Vec<_>>>()?;
        let options = RunOptions::default().with_thread_pool(Some(self.pool.threads()));
        attempt(|| self.model.run(inputs, &ids, Some(options)))
    }
}

fn as_floats(name: &str, value: Value) -> Result<Array> {
    let floats = match value {
        Value::FloatTensor(floats) => floats,
        Value::Int32Tensor(integers) => integers.map(|value| *value as f32),
        Value::Int8Tensor(bytes) => bytes.map(|value| f32::from(*value)),
        Value::UInt8Tensor(bytes) => bytes.map(|value| f32::from(*value)),
        _ => refuse!("the output {name:?} is not a tensor. Export the model with tensors as outputs"),
    };
    Ok(Array { shape: floats.shape().to_vec(), values: floats.into_data() })
}

struct RtenSession {
    head: RtenModel,
    head_outputs: Vec<TensorInfo>,
    tail: Option<CpuTail>,
}

impl RtenSession {
    fn open(onnx: &Onnx, pool: EngineThreads) -> Result<Self> {
        let (head, tail) = split_off_tail(onnx).map_or((onnx.clone(), None), |(head, tail)| (head, Some(tail)));
        Ok(Self {
            head_outputs: head.outputs().iter().map(tensor_info).collect::<Result<_>>()?,
            head: RtenModel::open(&head, true, pool)?,
            tail: tail.map(CpuTail::new).transpose()?,
        })
    }
}

impl Session for RtenSession {
    fn run(&mut self, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let mut results = self.head.run_on_tensors(inputs, &self.head_outputs)?;
        if let Some(tail) = &self.tail {
            results.extend(tail.finish(&results)?);
        }
        for result in results {
            if let Some(output) = outputs.iter_mut().find(|output| output.info.name == result.info.name) {
                *output = result;
            }
        }
        Ok(())
    }
}
