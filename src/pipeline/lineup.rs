//! All the models of a configuration, with their costs, slices and start offsets settled.

use std::sync::Arc;

use super::memory::{Accounts, Need};
use super::network::Network;
use super::runner::Runner;
use super::settings::Settings;
use super::workshop::Workshop;
use crate::backend::{Chosen, Placement};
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
    pub settings: Settings,
    pub chosen: Chosen,
    pub accounts: Arc<Accounts>,
    /// By model.
    pub placements: Vec<Placement>,
    /// By task: a model has one for each device that it runs on.
    pub networks: Vec<Network>,
    pub workload: Workload,
    /// The tasks as they were before `auto` cut any.
    pub as_configured: Vec<Task>,
    /// By camera.
    pub modes: Vec<Mode>,
    /// By camera: a frame of its size, to measure and warm up on.
    pub sample_frames: Vec<Frame>,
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
        let sample_frames = modes.iter().map(|mode| test_pattern(mode.size)).collect::<Result<Vec<_>>>()?;
        let homes = settings.models.iter().zip(workshop.place(settings, None)?);
        let mut firsts =
            homes.map(|(model, home)| Network::open(model, home.devices[0], workshop)).collect::<Result<Vec<_>>>()?;
        let measured = |network: &mut Network, may_use_cache| {
            let (task, count) = (network.settings.task.clone(), network.configured_slices());
            Ok(Task { slices: network.costs(count, &sample_frames[task.camera], may_use_cache)?, ..task })
        };
        let first_tasks =
            firsts.iter_mut().map(|first| measured(first, costs == Costs::Cached)).collect::<Result<Vec<_>>>()?;

        // Only now is it known what load each model brings.
        let placements = workshop.place(settings, Some(&first_tasks))?;
        let (mut networks, mut tasks) = (Vec::new(), Vec::new());
        for ((first, first_task), placement) in firsts.into_iter().zip(first_tasks).zip(&placements) {
            workshop.log_placement(&first_task.name, placement);
            let others = placement.devices.iter().filter(|device| **device != first_task.device);
            let mut copies = Vec::new();
            for device in others {
                let mut copy = first.copy_to(*device, workshop)?;
                copies.push((measured(&mut copy, true)?, copy));
            }
            if placement.devices.contains(&first_task.device) {
                copies.insert(0, (first_task, first));
            }
            let (start, count) = (tasks.len(), copies.len() as f64);
            for (task, network) in copies {
                let copy_of = (tasks.len() > start).then_some(start);
                tasks.push(Task { copy_of, fps: task.fps.map(|fps| fps / count), ..task });
                networks.push(network);
            }
        }
        Ok(Self {
            settings: settings.clone(),
            chosen: workshop.chosen(),
            accounts: workshop.accounts.clone(),
            placements,
            networks,
            as_configured: tasks.clone(),
            workload: Workload {
                policy: settings.policy,
                tasks,
                // A file that is not real time is as fast as any model may ask for.
                camera_fps: modes
                    .iter()
                    .zip(&settings.cameras)
                    .map(|(mode, camera)| if camera.on_demand { 1000.0 } else { mode.fps })
                    .collect(),
            },
            modes,
            sample_frames,
            costs,
        })
    }

    /// Chooses the slices in the simulator, builds them once, and measures what they really cost.
    pub fn arrange(&mut self) -> Result<()> {
        let Self { networks, workload, as_configured, .. } = self;
        schedule::choose_slices(workload, |task| {
            let network = &mut networks[task];
            let is_auto = network.settings.slices.is_none() && !network.settings.task.express;
            if is_auto { network.cuts(as_configured[task].inference_time()) } else { Cuts::default() }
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

    /// Loads the models as arranged, by task.
    pub fn take_runners(&mut self) -> Result<Vec<Runner>> {
        let load = |(network, task): (&mut Network, &Task)| network.take_runner(task.slices.len());
        let mut runners = self.networks.iter_mut().zip(&self.workload.tasks).map(load).collect::<Result<Vec<_>>>()?;
        for (runner, task) in runners.iter_mut().zip(&self.workload.tasks) {
            runner
                .warm_up(&self.sample_frames[task.camera])
                .and_then(|()| {
                    self.accounts.admit(Need::in_ram(if runner.is_on_gpu { 0 } else { runner.holdings.scratch }))
                })
                .map_err(|error| error.about(format!("model {}", task.name)))?;
        }
        Ok(runners)
    }
}
