//! What each way of sharing the device would give, from the simulator.

use super::lineup::{Costs, Lineup};
use super::settings::Settings;
use crate::backend::Placement;
use crate::error::Result;
use crate::schedule::{Conditions, Outcome, Policy, Task, Verdict, Workload, simulate};

/// The ways to run several models that `plan` and `bench` compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Threads(Policy),
    Processes,
}

impl Mode {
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

pub struct Forecast {
    /// For the configuration's own policy.
    pub verdict: Verdict,
    /// What the costs were measured on, unless all are `sim_ms`.
    pub measured_on: Option<String>,
    /// By model.
    pub placements: Vec<Placement>,
    /// In the order of `Mode::ALL`.
    pub modes: Vec<(Mode, Workload, Outcome)>,
}

impl Forecast {
    pub fn of(settings: &Settings) -> Result<Self> {
        let mut paced = Settings { policy: Policy::Paced, ..settings.clone() };
        // A stated cost is for the device that is being planned, which need not be this one.
        paced.models.iter_mut().filter(|model| model.sim_cost.is_some()).for_each(|model| model.source = None);
        let mut lineup = Lineup::prepare(&paced, Costs::MeasuredAgain)?;
        let modes = Mode::ALL.map(|mode| {
            let workload = workload_for(&lineup, mode);
            let conditions = Conditions {
                separate_processes: mode == Mode::Processes,
                ..Conditions::typical(workload.time_for(20.0, 60.0, 3600.0))
            };
            let outcome = simulate(&workload, &conditions);
            (mode, workload, outcome)
        });
        lineup.workload = workload_for(&lineup, Mode::Threads(settings.policy));
        let any_real = lineup.networks.iter().any(|network| !network.is_simulated());
        Ok(Self {
            verdict: lineup.verdict(),
            measured_on: any_real.then(|| lineup.chosen.backend.description()),
            placements: lineup.placements,
            modes: modes.into(),
        })
    }
}

fn workload_for(lineup: &Lineup, mode: Mode) -> Workload {
    let whole = |task: &Task| Task { slices: vec![task.inference_time()], ..task.clone() };
    let tasks = match mode {
        Mode::Threads(Policy::Paced) => lineup.workload.tasks.clone(),
        Mode::Threads(_) => lineup.as_configured.clone(),
        Mode::Processes => lineup.as_configured.iter().map(whole).collect(),
    };
    Workload { policy: mode.policy(), tasks, camera_fps: lineup.workload.camera_fps.clone() }
}
