//! Whether the rates fit, and what to change if they do not (rule 8).

use std::collections::BTreeMap;

use super::blocking::{Squeeze, blockings};
use super::cuts::CutTable;
use super::effort::trial_duration;
use super::ids::TaskId;
use super::measures::WARM_UP;
use super::simulator::{Scenario, simulate};
use super::suggestion::{Suggestion, decoding_load, rounded_down, suggest};
use super::workload::{CAPACITY, Lane, Policy, Task, Workload};

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Verdict {
    pub utilization: f64,
    /// One entry for each reason why the rates do not fit.
    pub advice: Vec<String>,
    /// By model, the keys to set so that they do. All the advice is drawn from this one remedy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub suggested: BTreeMap<String, Suggestion>,
}

impl Verdict {
    pub fn fits(&self) -> bool {
        self.advice.is_empty()
    }
}

/// Only advice needs to know how the models could be cut, so `find_cuts` is called only for that.
pub fn admit(workload: &Workload, find_cuts: impl FnOnce() -> CutTable) -> Verdict {
    let usable = workload.within_cameras();
    let utilization = (usable.load() * 1e4).round() / 1e4;
    let mut faults: Vec<Fault> = Vec::new();
    for holder in workload.rate_holders() {
        let tasks = workload.tasks.iter().filter(|task| task.shares_rate_with(holder));
        let limits = tasks.filter_map(|task| Some((task, workload.camera_limit(task)?)));
        faults.extend(limits.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(task, fps)| Fault::SlowCamera(task.id, fps)));
    }
    for tasks in usable.models() {
        let load = decoding_load(tasks);
        faults.extend((load > CAPACITY).then_some(Fault::SlowDecoding(tasks[0].id, load)));
    }
    let mut starving = Vec::new();
    for device in usable.devices() {
        let own = usable.on_device(device);
        if own.load() > CAPACITY {
            faults.push(Fault::Overload(device, own.load()));
        } else {
            let mut blockings = blockings(&own);
            blockings.dedup_by_key(|blocking| blocking.blocker.model);
            faults.extend(blockings.into_iter().map(Fault::Blocking));
        }
        starving.extend(without_a_gap(&own));
    }
    faults.extend(starving.iter().copied().map(Fault::NoGap));
    if faults.is_empty() {
        return Verdict { utilization, ..Verdict::default() };
    }

    let suggested = suggest(workload, &find_cuts(), &starving);
    let adviser = Adviser { workload, suggested: &suggested };
    let mut advice: Vec<String> = faults.iter().map(|fault| adviser.advise(fault)).collect();
    let is_named = |name: &str| faults.iter().any(|fault| adviser.concerns(fault).any(|task| task.name == name));
    let further: Vec<String> = suggested.keys().filter(|name| !is_named(name)).map(|name| adviser.keys(name)).collect();
    if !further.is_empty() {
        advice.push(format!("to make room for that, also set {}", further.join(", and ")));
    }
    Verdict { utilization, advice, suggested }
}

enum Fault {
    /// With the camera's rate.
    SlowCamera(TaskId, f64),
    /// With the share of a core that it needs.
    SlowDecoding(TaskId, f64),
    /// The device and its load.
    Overload(usize, f64),
    Blocking(Squeeze),
    NoGap(TaskId),
}

/// One task of each model with no `fps` that the others leave no gap for.
fn without_a_gap(workload: &Workload) -> Vec<TaskId> {
    let has_both_kinds = workload.load() > 0.0 && workload.tasks.iter().any(|task| task.fps.is_none());
    if workload.policy != Policy::Paced || !has_both_kinds {
        return Vec::new();
    }
    let outcome = simulate(workload, &Scenario::typical(trial_duration(workload, 4.0, 20.0)));
    let had_a_turn = |task: &Task| {
        let is_its = |id: TaskId| workload.task(id).is_some_and(|other| other.shares_rate_with(task));
        outcome.turns.iter().any(|record| record.end > WARM_UP && is_its(record.turn.task))
    };
    workload.rate_holders().filter(|task| task.fps.is_none() && !had_a_turn(task)).map(|task| task.id).collect()
}

/// Puts a fault and its part of the remedy into words.
struct Adviser<'a> {
    workload: &'a Workload,
    suggested: &'a BTreeMap<String, Suggestion>,
}

impl Adviser<'_> {
    /// The tasks of the models whose keys the fault's advice names.
    fn concerns(&self, fault: &Fault) -> impl Iterator<Item = &Task> {
        let firsts = self.workload.tasks.chunk_by(|a, b| a.id.shares_engine_with(b.id)).map(|tasks| &tasks[0]);
        firsts.filter(move |task| match fault {
            Fault::SlowCamera(id, _) | Fault::SlowDecoding(id, _) | Fault::NoGap(id) => task.id.model == id.model,
            Fault::Overload(device, _) => task.id.device == *device,
            Fault::Blocking(blocking) => {
                task.id.model == blocking.blocker.model || task.id.model == blocking.victim.model
            }
        })
    }

    /// As in `fps = 5 and slices = 3 on heavy`.
    fn keys(&self, name: &str) -> String {
        let Suggestion { fps, slices, lane, serve, cameras } = self.suggested.get(name).cloned().unwrap_or_default();
        let keys = [
            fps.map(|fps| format!("fps = {fps}")),
            serve.map(|serve| format!("serve.fps = {}", serve.fps)),
            slices.map(|count| format!("slices = {count} or more")),
            lane.filter(|lane| *lane == Lane::Express).map(|_| "lane = \"express\"".into()),
        ];
        let of_cameras = cameras.iter().map(|(camera, rate)| format!("cameras.{camera}.fps = {}", rate.fps));
        format!("{} on {name}", keys.into_iter().flatten().chain(of_cameras).collect::<Vec<_>>().join(" and "))
    }

    fn changed(&self, fault: &Fault) -> Vec<&Task> {
        let mut changed: Vec<&Task> =
            self.concerns(fault).filter(|task| self.suggested.contains_key(&task.name)).collect();
        changed.dedup_by_key(|task| task.id.model);
        changed
    }

    fn remedy(&self, fault: &Fault) -> String {
        let keys: Vec<String> = self.changed(fault).iter().map(|task| self.keys(&task.name)).collect();
        if keys.is_empty() {
            "make the other changes that are advised".into()
        } else {
            format!("set {}", keys.join(", and "))
        }
    }

    /// As in `lower light to 20 FPS, heavy to 5 FPS with slices = 3`.
    fn remedy_for_overload(&self, fault: &Fault) -> String {
        let mut lowered = Vec::new();
        let mut others = Vec::new();
        for task in self.changed(fault) {
            match &self.suggested[&task.name] {
                Suggestion { fps: Some(fps), slices, lane: None, serve: None, cameras }
                    if task.fps.is_some() && cameras.is_empty() =>
                {
                    let slices = slices.map_or(String::new(), |count| format!(" with slices = {count}"));
                    lowered.push(format!("{} to {fps} FPS{slices}", task.name));
                }
                _ => others.push(self.keys(&task.name)),
            }
        }
        let lower = (!lowered.is_empty()).then(|| format!("lower {}", lowered.join(", ")));
        let set = (!others.is_empty()).then(|| format!("set {}", others.join(", and ")));
        lower.into_iter().chain(set).collect::<Vec<_>>().join(", and ")
    }

    fn advise(&self, fault: &Fault) -> String {
        let name = |id: &TaskId| {
            let model = self.workload.task(*id).map_or("", |task| &task.name);
            if id.is_for_clients() { format!("{model}.serve") } else { model.into() }
        };
        let place = |device: usize| match self.workload.devices().len() {
            1 => String::new(),
            _ => format!("on GPU {device}, "),
        };
        let remedy = self.remedy(fault);
        match fault {
            Fault::SlowCamera(id, fps) => format!(
                "{} asks for {} FPS, but its camera gives {}: {remedy}, or make the camera {} faster",
                name(id),
                self.workload.fps_with_copies(*id).unwrap_or(0.0),
                rounded_down(*fps),
                self.workload.camera_of(*id).map_or("", |camera| &camera.name)
            ),
            Fault::SlowDecoding(id, load) => format!(
                "decoding the results of {} needs {:.0}% of a CPU core, and has one: {remedy}, or raise its threshold",
                name(id),
                load * 100.0
            ),
            Fault::Overload(device, load) => format!(
                "{}the models need {:.1}% of the device, and at most {:.0}% can be promised: {}, or use {}cheaper models",
                place(*device),
                load * 100.0,
                CAPACITY * 100.0,
                self.remedy_for_overload(fault),
                if self.workload.on_device(*device).tasks.iter().any(|task| task.tiles > 0) {
                    "fewer tiles or "
                } else {
                    ""
                }
            ),
            Fault::Blocking(Squeeze { blocker, victim, room, turn }) => format!(
                "{}{} blocks {}: one of its turns takes {:.1} ms, and {} can wait {:.1} ms; {remedy}",
                place(blocker.device),
                name(blocker),
                name(victim),
                turn * 1e3,
                name(victim),
                room.max(0.0) * 1e3
            ),
            Fault::NoGap(id) => format!(
                "{}{} has no fps, and its {:.1} ms turn fits none of the gaps that the others leave: {remedy}",
                place(id.device),
                name(id),
                self.workload.task(*id).map_or(0.0, Task::longest_turn) * 1e3
            ),
        }
    }
}
