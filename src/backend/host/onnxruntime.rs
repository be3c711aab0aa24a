//! ONNX Runtime, where its library is installed: on its CUDA provider if it has one that works,
//! and otherwise on the CPU.

use half::f16;
use half::slice::HalfFloatSliceExt;
use ort::environment::{Environment, EnvironmentBuilder, GlobalThreadPoolOptions};
use ort::ep::{CPU, CUDA, ExecutionProvider};
use ort::session::SessionInputValue;
use ort::session::builder::SessionBuilder;
use ort::value::{DynValue, PrimitiveTensorElementType, TensorElementType, TensorRef};
use parking_lot::Mutex;

use super::{HostEngine, Session};
use crate::backend::{Backend, DeviceInfo, DeviceKind, Engine, EngineSettings, Program};
use crate::error::{Context, Error, Result, refuse};
use crate::model::Onnx;
use crate::vision::{Element, Tensor};

pub struct OnnxRuntime {
    device: DeviceInfo,
    environment: Environment,
    threads: usize,
}

/// ONNX Runtime allows one environment in a process, even after that has been dropped. So a later appliance of a host
/// program gets the first one's. Returns it with its number of threads.
fn process_environment(builder: EnvironmentBuilder, threads: usize) -> ort::Result<(Environment, usize)> {
    static FIRST: Mutex<Option<(Environment, usize)>> = Mutex::new(None);
    let mut first = FIRST.lock();
    if let Some(first) = &*first {
        return Ok(first.clone());
    }
    // One pool for all models, which sleeps between turns instead of spinning.
    let pool = GlobalThreadPoolOptions::default()
        .with_intra_threads(threads)?
        .with_inter_threads(1)?
        .with_spin_control(false)?;
    let environment = builder.with_name("tasuki").with_telemetry(false).with_global_thread_pool(pool).build()?;
    environment.set_log_level(ort::logging::LogLevel::Error);
    Ok(first.insert((environment, threads)).clone())
}

impl OnnxRuntime {
    pub fn open(threads: usize) -> Result<Self> {
        let names = match std::env::var("ORT_DYLIB_PATH") {
            Ok(path) if !path.is_empty() => vec![path],
            _ => vec!["libonnxruntime.so.1".into(), "libonnxruntime.so".into()],
        };
        let builder = names[1..].iter().fold(ort::init_from(&names[0]), |found, name| {
            found.or_else(|first| ort::init_from(name).map_err(|_| first))
        });
        let builder = builder.map_err(|cause| {
            let cause = match cause {
                ort::LoadDynamicError::Dlopen { path, .. } => {
                    format!("{} is not installed, or cannot be loaded", path.display())
                }
                other => other.to_string(),
            };
            Error::refusal(cause)
                .with_remedy("Set ORT_DYLIB_PATH to the library of ONNX Runtime 1.17 or later, as in its Python wheel")
        })?;
        let open = || -> ort::Result<_> {
            let (environment, threads) = process_environment(builder, threads)?;
            let on_cuda = CUDA::is_available()? && {
                let registered = CUDA::default().register(&mut SessionBuilder::new(&environment)?);
                registered
                    .inspect_err(|cause| {
                        tracing::warn!("ONNX Runtime's CUDA provider does not work, so it runs on the CPU: {cause}")
                    })
                    .is_ok()
            };
            let device = if on_cuda {
                DeviceInfo::new("onnxruntime", "onnxruntime (CUDA provider)".into(), DeviceKind::Gpu)
            } else {
                DeviceInfo::new(
                    "onnxruntime",
                    format!("onnxruntime (CPU provider, threads = {threads})"),
                    DeviceKind::Cpu,
                )
            };
            Ok(Self { device, environment, threads })
        };
        let runtime = open().or_fail("ONNX Runtime cannot start")?;
        // Its first session sets up tables that all share, and that no model should be charged for.
        runtime.session(&crate::model::catalog::passing_through([1, 1]), false).or_fail("ONNX Runtime cannot start")?;
        Ok(runtime)
    }

    fn session(&self, onnx: &Onnx, own_threads: bool) -> ort::Result<ort::session::Session> {
        let mut builder = SessionBuilder::new(&self.environment)?;
        if self.device.kind == DeviceKind::Gpu {
            CUDA::default().register(&mut builder)?;
        }
        if own_threads {
            builder = builder
                .with_independent_thread_pool()?
                .with_intra_threads(self.threads)?
                .with_intra_op_spinning(false)?;
        }
        // Engines that take turns share the heap, since an arena for each would keep all their peaks
        // at once. One that runs beside them would only break that heap into pieces.
        CPU::default().with_arena_allocator(own_threads).register(&mut builder)?;
        builder.with_memory_pattern(false)?.commit_from_memory(&onnx.to_bytes())
    }
}

impl Backend for OnnxRuntime {
    fn device(&self) -> &DeviceInfo {
        &self.device
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        let open = |onnx: &Onnx| -> Result<Box<dyn Session>> {
            let session = self.session(onnx, settings.own_threads).or_refuse("ONNX Runtime cannot load it");
            Ok(Box::new(session.map_err(|error| {
                error.with_remedy("Export the model again at opset 17, with standard operators only")
            })?))
        };
        Ok(Box::new(HostEngine::load(program, &settings.ledger, open)?))
    }
}

impl Session for ort::session::Session {
    fn run(&mut self, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let doing = "ONNX Runtime cannot run it";
        let values = inputs.iter().map(|input| to_value(input)).collect::<ort::Result<Vec<_>>>().or_fail(doing)?;
        let results = Self::run(self, &values[..]).or_fail(doing)?;
        outputs.iter_mut().zip(results.values()).try_for_each(|(output, result)| read_value(&result, output))
    }
}

fn to_value(tensor: &Tensor) -> ort::Result<SessionInputValue<'_>> {
    fn narrowed<T: PrimitiveTensorElementType + std::fmt::Debug + Clone + 'static>(
        tensor: &Tensor,
        values: impl Iterator<Item = T>,
    ) -> ort::Result<SessionInputValue<'static>> {
        Ok(ort::value::Tensor::from_array((tensor.info.shape.clone(), values.collect::<Vec<T>>()))?.into())
    }
    let shape = tensor.info.shape.clone();
    let values = &tensor.values[..];
    match tensor.info.element {
        Element::F32 => Ok(TensorRef::from_array_view((shape, values))?.into()),
        Element::F16 => {
            let mut halves = vec![f16::ZERO; values.len()];
            halves.convert_from_f32_slice(values);
            Ok(ort::value::Tensor::from_array((shape, halves))?.into())
        }
        Element::U8 => narrowed(tensor, values.iter().map(|value| *value as u8)),
        Element::I8 => narrowed(tensor, values.iter().map(|value| *value as i8)),
        Element::Bool => narrowed(tensor, values.iter().map(|value| *value != 0.0)),
        Element::I32 => narrowed(tensor, tensor.to_i64().into_iter().map(|integer| integer as i32)),
        Element::I64 => narrowed(tensor, tensor.to_i64().into_iter()),
    }
}

fn read_value(value: &DynValue, output: &mut Tensor) -> Result<()> {
    fn widen<T: PrimitiveTensorElementType + Copy>(
        value: &DynValue,
        output: &mut Tensor,
        to_float: impl Fn(T) -> f32,
    ) -> Result<()> {
        let (shape, numbers) = value.try_extract_tensor::<T>().or_fail(&output.info.name)?;
        output.info.shape = shape.iter().map(|extent| *extent as usize).collect();
        output.values.clear();
        output.values.extend(numbers.iter().copied().map(to_float));
        Ok(())
    }
    fn integers<T: PrimitiveTensorElementType + Copy + Into<i64>>(value: &DynValue, output: &mut Tensor) -> Result<()> {
        let (shape, numbers) = value.try_extract_tensor::<T>().or_fail(&output.info.name)?;
        output.info.shape = shape.iter().map(|extent| *extent as usize).collect();
        *output = Tensor::of_integers(output.info.clone(), numbers.iter().map(|number| (*number).into()).collect());
        Ok(())
    }
    match value.dtype().tensor_type() {
        Some(TensorElementType::Float32) => widen(value, output, |number: f32| number),
        Some(TensorElementType::Float16) => widen(value, output, f16::to_f32_const),
        Some(TensorElementType::Int64) => integers::<i64>(value, output),
        Some(TensorElementType::Int32) => integers::<i32>(value, output),
        Some(TensorElementType::Int8) => widen::<i8>(value, output, f32::from),
        Some(TensorElementType::Uint8) => widen::<u8>(value, output, f32::from),
        Some(TensorElementType::Bool) => widen::<bool>(value, output, f32::from),
        _ => refuse!(
            "the output {:?} is not a tensor of numbers. Export the model with float or integer outputs",
            output.info.name
        ),
    }
}
