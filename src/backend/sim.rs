//! A device that only takes time. Work that is submitted together queues for it, as on a real
//! one, so that `free` and separate processes are not given a device each.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use super::{Backend, DeviceInfo, DeviceKind, Engine, EngineSettings, InFlight, Input, Outputs, Program, Signature};
use crate::error::{Context, Result, refuse};

/// Holds the time until which each device is taken.
enum Timeline {
    Own(BTreeMap<usize, f64>),
    BetweenProcesses(File),
}

impl Timeline {
    /// Takes the device for `length`, as soon after `earliest` as it is free. Returns the end.
    fn reserve(&mut self, device: usize, earliest: f64, length: f64) -> std::io::Result<f64> {
        match self {
            Self::Own(devices) => {
                let until = devices.entry(device).or_default();
                *until = until.max(earliest) + length;
                Ok(*until)
            }
            Self::BetweenProcesses(file) => {
                let mut until = [0; 8];
                file.lock()?;
                file.read_at(&mut until, 8 * device as u64)?;
                let end = f64::from_le_bytes(until).max(earliest) + length;
                file.write_all_at(&end.to_le_bytes(), 8 * device as u64)?;
                file.unlock().map(|()| end)
            }
        }
    }
}

pub struct Sim {
    device: DeviceInfo,
    timeline: Arc<Mutex<Timeline>>,
}

impl Sim {
    pub fn new() -> Self {
        Self::with(Timeline::Own(BTreeMap::new()))
    }

    fn with(timeline: Timeline) -> Self {
        let description = "sim (simulated: each model only takes its sim_ms)".into();
        let device = DeviceInfo::new("sim", description, DeviceKind::Simulated);
        Self { device, timeline: Arc::new(Mutex::new(timeline)) }
    }

    /// One device for all the processes that name the same file.
    pub fn shared_through(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path).or_fail(path.display())?;
        Ok(Self::with(Timeline::BetweenProcesses(file)))
    }
}

impl Backend for Sim {
    fn device(&self) -> &DeviceInfo {
        &self.device
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        let Program::Costs(costs) = program else {
            refuse!("the sim back end runs no network. Give the model a `sim_ms`")
        };
        Ok(Box::new(SimEngine {
            timeline: self.timeline.clone(),
            device: settings.device,
            costs: costs.clone(),
            quantum: settings.quantum.unwrap_or(f64::INFINITY),
        }))
    }
}

struct SimEngine {
    timeline: Arc<Mutex<Timeline>>,
    device: usize,
    costs: Vec<f64>,
    quantum: f64,
}

/// This clock is the same in every process.
fn now() -> f64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

impl Engine for SimEngine {
    fn signature(&self) -> &Signature {
        Signature::EMPTY
    }

    fn submit<'a>(&'a mut self, slice: usize, _input: Option<Input<'a>>) -> Result<InFlight<'a>> {
        Ok(InFlight::new(move || self.run(slice).map(|()| Outputs::none())))
    }
}

impl SimEngine {
    fn run(&mut self, slice: usize) -> Result<()> {
        let mut left = self.costs[slice];
        let mut end = now();
        while left > 0.0 {
            let length = left.min(self.quantum);
            // It counts from the last quantum's end, not from now, so that oversleeping does not add up.
            end = self.timeline.lock().reserve(self.device, end, length).or_fail("the simulated device")?;
            std::thread::sleep(Duration::from_secs_f64((end - now()).max(0.0)));
            left -= length;
        }
        Ok(())
    }
}
