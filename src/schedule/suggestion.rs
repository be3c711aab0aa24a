//! Keys to set so that a workload fits. They are found by changing it until it does.

use std::collections::BTreeMap;

use super::blocking::{Squeeze, blockings, mend_by_cutting, squeezes};
use super::cuts::CutTable;
use super::ids::{ModelId, TaskId};
use super::share::as_granted;
use super::workload::{CAPACITY, Lane, Task, Workload};

/// The advice must still hold when the costs are measured again, and come out a little higher.
const COST_MARGIN: f64 = 1.035;
/// A rate that is in the way is lowered by this factor at a time.
const STEP: f64 = 0.95;
const MAX_STEPS: usize = 400;
const LOWEST_FPS: f64 = 0.001;
/// Only a model that leaves the device to the others most of the time is put on the express lane.
const MAX_EXPRESS_LOAD: f64 = 0.5;
/// What a model with no rate is given where nothing else gets it a turn.
const MODEST_FPS: f64 = 0.5;

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Suggestion {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fps: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slices: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lane: Option<Lane>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serve: Option<RateSuggestion>,
    /// These cameras have an `fps` of their own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cameras: BTreeMap<String, RateSuggestion>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct RateSuggestion {
    pub fps: f64,
}

/// Down, so that a rate which is copied from the advice fits.
pub fn rounded_down(fps: f64) -> f64 {
    let scale = if fps < 0.1 { 1e4 } else { 1e2 };
    ((fps * scale + 1e-9).floor() / scale).max(LOWEST_FPS)
}

/// By the model's name. `starving` are the tasks with no rate that get no turn.
pub fn suggest(workload: &Workload, cuts: &CutTable, starving: &[TaskId]) -> BTreeMap<String, Suggestion> {
    let mut mended = workload.with_costs_times(COST_MARGIN);
    let cuts = cuts.with_costs_times(COST_MARGIN);
    for task in &workload.tasks {
        lower_to(&mut mended, task.id, workload.camera_limit(task).unwrap_or(f64::INFINITY));
    }
    let within_cameras = mended.clone();
    for tasks in within_cameras.models() {
        let affordable_share = CAPACITY / COST_MARGIN / decoding_load(tasks);
        for task in tasks.iter().filter(|task| !task.id.is_for_clients()) {
            let limit = within_cameras.fps_with_copies(task.id).map(|fps| fps * affordable_share);
            lower_to(&mut mended, task.id, limit.unwrap_or(f64::INFINITY));
        }
    }
    for task in starving {
        feed(&mut mended, *task, &cuts);
    }
    for _ in 0..MAX_STEPS {
        mend_by_cutting(&mut mended, &cuts);
        if mended.load() > CAPACITY {
            let granted = as_granted(&mended);
            for task in &granted.tasks {
                lower_to(&mut mended, task.id, task.fps.unwrap_or(0.0) * granted.copies(task.id).count() as f64);
            }
            continue;
        }
        let Some(blocking) = blockings(&mended).into_iter().min_by(|a, b| a.room.total_cmp(&b.room)) else { break };
        make_room(&mut mended, &blocking);
    }

    let mut suggestions = BTreeMap::new();
    for (before, after) in workload.models().zip(mended.models()) {
        let max_slices = |tasks: &[Task]| tasks.iter().map(|task| task.slices.len()).max();
        let new_rate = |task: &Task| {
            let fps = mended.fps_with_copies(task.id).filter(|fps| Some(*fps) != workload.fps_with_copies(task.id))?;
            Some(RateSuggestion { fps })
        };
        let camera_rate = |task: &Task| Some((workload.camera_of(task.id)?.name.clone(), new_rate(task)?));
        let lane = after[0].lane;
        let suggestion = Suggestion {
            fps: after.iter().find(|task| task.has_models_fps()).and_then(new_rate).map(|rate| rate.fps),
            serve: after.iter().find(|task| task.id.is_for_clients()).and_then(new_rate),
            cameras: after.iter().filter(|task| task.has_own_fps).filter_map(camera_rate).collect(),
            slices: max_slices(after).filter(|count| Some(*count) != max_slices(before)),
            lane: (lane != before[0].lane).then_some(lane),
        };
        if suggestion != Suggestion::default() {
            suggestions.insert(before[0].name.clone(), suggestion);
        }
    }
    suggestions
}

/// The share of a core that a model's one interpreter needs for the results that its tasks are promised.
pub fn decoding_load(tasks: &[Task]) -> f64 {
    tasks.iter().map(|task| task.fps.unwrap_or(0.0) * task.items() as f64 * task.interpretation).sum()
}

fn lower_to(workload: &mut Workload, task: TaskId, limit: f64) {
    if workload.fps_with_copies(task).is_some_and(|fps| fps > limit * (1.0 + 1e-9)) {
        workload.set_rate_of(task, Some(rounded_down(limit)));
    }
}

/// Cuts a model with no rate so that it fits the gaps, or else gives it a rate.
fn feed(workload: &mut Workload, id: TaskId, cuts: &CutTable) {
    let room = squeezes(workload).into_iter().find(|squeeze| squeeze.blocker == id).map_or(0.0, |squeeze| squeeze.room);
    let finer = workload.task(id).and_then(|task| cuts.of(id)?.min_count_within(0.5 * room, task.slices.len() + 1));
    match finer {
        Some(count) if workload.load() < 0.8 * CAPACITY => drop(cuts.cut(workload, id, count)),
        _ => workload
            .set_rate_of(id, Some(workload.camera_of(id).map_or(MODEST_FPS, |camera| camera.fps.min(MODEST_FPS)))),
    }
}

/// For a blocker that cannot be cut any finer.
fn make_room(workload: &mut Workload, blocking: &Squeeze) {
    let has_express = workload.tasks.iter().any(|task| task.lane == Lane::Express);
    let model = blocking.victim.model;
    let own_load: f64 = workload.tasks_of_mut(model).map(|task| task.load()).sum();
    let has_only_fixed_rates = workload.tasks_of_mut(model).all(|task| task.fps.is_some() && task.max_fps.is_none());
    if !has_express && has_only_fixed_rates && own_load <= MAX_EXPRESS_LOAD && model != blocking.blocker.model {
        set_express(workload, model);
    } else if let Some(fps) = workload.fps_with_copies(blocking.victim) {
        // The victim's period must hold the blocker's turn at the least.
        lower_to(
            workload,
            blocking.victim,
            (STEP * fps).min(workload.copies(blocking.victim).count() as f64 / blocking.turn),
        );
    }
}

fn set_express(workload: &mut Workload, model: ModelId) {
    for task in workload.tasks_of_mut(model) {
        task.lane = Lane::Express;
    }
}
