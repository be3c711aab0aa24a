//! Stands kernels of a given cost in for networks, so that `bench` needs the driver alone.

use std::time::Instant;

use super::{DeviceBuffer, Gpu, Stream};
use crate::backend::{
    Backend, DeviceInfo, DeviceKind, Engine, EngineSettings, InFlight, Input, MemoryKind, Outputs, Program, Signature,
};
use crate::error::{Result, refuse};

/// Long enough to drown the time that a launch takes, and to bring the GPU's clock up.
const CALIBRATION_SECONDS: f64 = 0.05;

pub struct Synthetic {
    device: DeviceInfo,
    gpu: &'static Gpu,
    rounds_per_second: f64,
}

impl Synthetic {
    /// Measures the GPU, which must be idle.
    pub fn open() -> Result<Self> {
        let gpu = Gpu::open(0)?;
        let mut engine = SyntheticEngine::new(gpu, &EngineSettings::default())?;
        let mut time = |rounds: u32| {
            engine.slices = vec![Kernels { count: 1, rounds }];
            let start = Instant::now();
            engine.submit(0, None)?.wait().map(|_| start.elapsed().as_secs_f64())
        };
        let mut rounds = 64;
        while rounds < 1 << 30 && time(rounds)? < CALIBRATION_SECONDS {
            rounds *= 2;
        }
        let quickest =
            (0..5).try_fold(f64::INFINITY, |quickest, _| time(rounds).map(|seconds| quickest.min(seconds)))?;
        let description = format!("synthetic CUDA kernels on {}", gpu.description());
        let device = DeviceInfo::new("synthetic", description, DeviceKind::Gpu);
        Ok(Self { device, gpu, rounds_per_second: f64::from(rounds) / quickest })
    }
}

impl Backend for Synthetic {
    fn device(&self) -> &DeviceInfo {
        &self.device
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        let Program::Costs(costs) = program else { refuse!("--synthetic runs no network. Give the model a `sim_ms`") };
        let kernels = |cost: &f64| {
            let count = (cost / settings.quantum.unwrap_or(*cost)).round().max(1.0);
            Kernels { count: count as u32, rounds: (cost / count * self.rounds_per_second).round() as u32 }
        };
        let mut engine = SyntheticEngine::new(self.gpu, settings)?;
        engine.slices = costs.iter().map(kernels).collect();
        Ok(Box::new(engine))
    }
}

struct SyntheticEngine {
    /// It is dropped before the buffer, so that its work has ended when that is freed.
    stream: Stream,
    sink: DeviceBuffer,
    slices: Vec<Kernels>,
}

/// What one slice launches.
#[derive(Clone, Copy)]
struct Kernels {
    count: u32,
    rounds: u32,
}

impl SyntheticEngine {
    fn new(gpu: &'static Gpu, settings: &EngineSettings) -> Result<Self> {
        let sink = DeviceBuffer::new(gpu, size_of::<f32>(), &settings.ledger, MemoryKind::Buffers)?;
        Ok(Self { stream: Stream::new(gpu, settings.express)?, sink, slices: Vec::new() })
    }
}

impl Engine for SyntheticEngine {
    fn signature(&self) -> &Signature {
        Signature::EMPTY
    }

    fn submit<'a>(&'a mut self, slice: usize, _input: Option<Input<'a>>) -> Result<InFlight<'a>> {
        let Kernels { count, rounds } = self.slices[slice];
        let in_flight = InFlight::new(|| self.stream.wait().map(|()| Outputs::none()));
        for _ in 0..count {
            // SAFETY: nothing else touches the sink, and it outlives the stream.
            unsafe { self.stream.burn(rounds, &self.sink)? };
        }
        Ok(in_flight)
    }
}
