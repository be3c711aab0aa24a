//! What each way of sharing the device would give, from the simulator.

use super::cpu_budget::{CpuBudget, MeasuredCameras};
use super::loading::{Costs, Draft, Loader};
use super::spec::Spec;
use crate::backend::Placement;
use crate::error::Result;
use crate::schedule::{Outcome, Policy, Scenario, Verdict, Workload, forecast_duration, simulate};

/// The ways to run several models that `plan` and `bench` compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Threads(Policy),
    Processes,
}

impl Sharing {
    pub const ALL: [Self; 4] =
        [Self::Threads(Policy::Paced), Self::Threads(Policy::RoundRobin), Self::Threads(Policy::Free), Self::Processes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Threads(policy) => policy.name(),
            Self::Processes => "processes",
        }
    }

    pub fn policy(self) -> Policy {
        match self {
            Self::Threads(policy) => policy,
            Self::Processes => Policy::Free,
        }
    }
}

pub struct SimulatedRun {
    pub sharing: Sharing,
    pub workload: Workload,
    pub outcome: Outcome,
}

pub struct Forecast {
    /// For the specification's own policy.
    pub verdict: Verdict,
    /// What the costs were measured on, unless all are `sim_ms`.
    pub measured_on: Option<String>,
    /// By model.
    pub placements: Vec<Placement>,
    /// In the order of `Sharing::ALL`.
    pub runs: Vec<SimulatedRun>,
    pub cpu: CpuBudget,
}

impl Forecast {
    pub fn of(spec: &Spec) -> Result<Self> {
        let mut paced = Spec { policy: Policy::Paced, ..spec.clone() };
        // A stated cost is for the device that is being planned, which need not be this one.
        for model in paced.models.iter_mut().filter(|model| model.engine.sim_cost.is_some()) {
            model.engine.source = None;
        }
        let cameras = MeasuredCameras::measure(spec);
        let mut loader = Loader::open(&paced)?;
        loader.camera_modes.extend(cameras.live_modes());
        let draft = Draft::prepare(&loader, &paced, Costs::MeasuredAgain)?;
        let runs = Sharing::ALL.map(|sharing| {
            let workload = workload_for(&draft, sharing);
            let separate_processes = sharing == Sharing::Processes;
            let scenario = Scenario { separate_processes, ..Scenario::typical(forecast_duration(&workload)) };
            SimulatedRun { sharing, outcome: simulate(&workload, &scenario), workload }
        });
        let is_any_real = paced.models.iter().any(|model| model.engine.source.is_some());
        let mode_of = |name: &str| {
            let camera = draft.cameras.iter().find(|camera| camera.settings.name == name);
            camera.map(|camera| camera.mode).unwrap_or_default()
        };
        let cpu = CpuBudget {
            cameras: cameras.into_decoding(spec, mode_of),
            inference_cores: draft.inference_cores(),
            available_cores: std::thread::available_parallelism().map_or(1, usize::from),
            is_for_this_machine: is_any_real,
        };
        let mut verdict = draft.verdict_on(&workload_for(&draft, Sharing::Threads(spec.policy)));
        verdict.advice.extend(cpu.advice());
        Ok(Self {
            verdict,
            cpu,
            measured_on: is_any_real.then(|| loader.chosen().backend.description()),
            placements: draft.models.iter().map(|model| model.placement.clone()).collect(),
            runs: runs.into(),
        })
    }
}

fn workload_for(draft: &Draft, sharing: Sharing) -> Workload {
    let mut workload =
        if sharing == Sharing::Threads(Policy::Paced) { draft.workload.clone() } else { draft.as_configured() };
    workload.policy = sharing.policy();
    if sharing == Sharing::Processes {
        for task in &mut workload.tasks {
            task.slices = vec![task.inference_time()];
        }
    }
    workload
}
