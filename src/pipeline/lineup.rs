//! All the models of a configuration, with their costs, slices and start offsets settled.

use super::network::{Network, Workshop};
use super::runner::Runner;
use super::settings::Settings;
use crate::backend::Chosen;
use crate::camera::{CameraSettings, Mode, test_pattern};
use crate::error::Result;
use crate::schedule::{self, Cuts, Task, Verdict, Workload};
use crate::vision::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Costs {
    /// From the cache where it has them, so that a restart is quick and cuts as before.
    Cached,
    MeasuredAgain,
}

pub struct Lineup {
    pub device_name: String,
    pub chosen: Chosen,
    pub cameras: Vec<CameraSettings>,
    pub networks: Vec<Network>,
    pub workload: Workload,
    /// The tasks as they were before `auto` cut any.
    pub as_configured: Vec<Task>,
    /// By camera: a frame of its size, to measure and warm up on.
    sample_frames: Vec<Frame>,
    costs: Costs,
}

impl Lineup {
    pub fn prepare(settings: &Settings, costs: Costs) -> Result<Self> {
        let mut lineup = Self::measure(settings, &Workshop::open(settings)?, costs)?;
        lineup.arrange()?;
        Ok(lineup)
    }

    /// Reads and measures the models. Rates may still be changed before `arrange`.
    pub fn measure(settings: &Settings, workshop: &Workshop, costs: Costs) -> Result<Self> {
        // Every file is checked before the first build, which takes minutes.
        let modes = settings.cameras.iter().map(CameraSettings::expected_mode).collect::<Result<Vec<Mode>>>()?;
        let mut networks =
            settings.models.iter().map(|model| Network::open(model, workshop)).collect::<Result<Vec<_>>>()?;
        let sample_frames = modes.iter().map(|mode| test_pattern(mode.size)).collect::<Result<Vec<_>>>()?;
        let measured = |network: &mut Network| {
            let (task, count) = (network.settings.task.clone(), network.configured_slices());
            Ok(Task { slices: network.costs(count, &sample_frames[task.camera], costs == Costs::Cached)?, ..task })
        };
        let tasks = networks.iter_mut().map(measured).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            device_name: settings.name.clone(),
            chosen: workshop.chosen(),
            cameras: settings.cameras.clone(),
            networks,
            as_configured: tasks.clone(),
            workload: Workload {
                policy: settings.policy,
                tasks,
                camera_fps: modes.iter().map(|mode| mode.fps).collect(),
            },
            sample_frames,
            costs,
        })
    }

    /// Chooses the slices in the simulator, builds them once, and measures what they really cost.
    pub fn arrange(&mut self) -> Result<()> {
        let Self { networks, workload, as_configured, .. } = self;
        schedule::choose_slices(workload, || {
            let is_auto = |network: &Network| network.settings.slices.is_none() && !network.settings.task.express;
            let cuts = |(network, task): (&mut Network, &Task)| {
                if is_auto(network) { network.cuts(task.inference_time()) } else { Cuts::default() }
            };
            networks.iter_mut().zip(&*as_configured).map(cuts).collect()
        });
        for ((network, task), before) in networks.iter_mut().zip(&mut workload.tasks).zip(&*as_configured) {
            if task.slices.len() != before.slices.len() {
                task.slices =
                    network.costs(task.slices.len(), &self.sample_frames[task.camera], self.costs == Costs::Cached)?;
            }
        }
        schedule::choose_offsets(workload);
        Ok(())
    }

    pub fn verdict(&mut self) -> Verdict {
        let verdict = schedule::admit(&self.workload, &vec![Cuts::default(); self.networks.len()]);
        if verdict.fits() {
            return verdict;
        }
        // Only advice needs to know how the models could be cut.
        let cuts: Vec<Cuts> = self
            .networks
            .iter_mut()
            .zip(&self.as_configured)
            .map(|(network, task)| network.cuts(task.inference_time()))
            .collect();
        schedule::admit(&self.workload, &cuts)
    }

    /// Loads the models as arranged. A first run is slow, and is made here rather than in a turn.
    pub fn take_runners(&mut self) -> Result<Vec<Runner>> {
        let load = |(network, task): (&mut Network, &Task)| network.take_runner(task.slices.len());
        let mut runners = self.networks.iter_mut().zip(&self.workload.tasks).map(load).collect::<Result<Vec<_>>>()?;
        for (runner, task) in
            runners.iter_mut().zip(&self.workload.tasks).filter(|(runner, _)| runner.interpretation.is_some())
        {
            runner
                .run_whole(&self.sample_frames[task.camera])
                .map_err(|error| error.about(format!("model {}", task.name)))?;
        }
        Ok(runners)
    }
}
