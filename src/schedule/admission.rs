//! Whether the rates fit, and what to change if they do not (rule 8).

use super::share::{Demand, share};
use super::simulator::{Conditions, simulate};
use super::workload::{CAPACITY, Cuts, MAX_SLICES, Policy, Seconds, Task, Workload};

/// A 29.97 FPS camera serves a model that asks for 30: ticks slide that far to follow it.
const CAMERA_TOLERANCE: f64 = 1.002;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Verdict {
    pub utilization: f64,
    /// One entry for each reason why the rates do not fit.
    pub advice: Vec<String>,
}

impl Verdict {
    pub fn fits(&self) -> bool {
        self.advice.is_empty()
    }
}

/// `cuts` says, by task, how each could be cut.
pub fn admit(workload: &Workload, cuts: &[Cuts]) -> Verdict {
    let mut advice: Vec<String> = (0..cuts.len()).filter_map(|task| faster_than_camera(workload, task)).collect();
    let devices = workload.by_device();
    for (indices, own) in &devices {
        let cuts: Vec<Cuts> = indices.iter().map(|task| cuts[*task].clone()).collect();
        let place = if devices.len() > 1 { format!("on GPU {}, ", own.tasks[0].device) } else { String::new() };
        advice.extend(advice_for_one_device(own, &cuts).into_iter().map(|advice| format!("{place}{advice}")));
    }
    Verdict { utilization: workload.load(), advice }
}

fn advice_for_one_device(workload: &Workload, cuts: &[Cuts]) -> Vec<String> {
    let mut advice = if workload.load() > CAPACITY {
        vec![overload(workload, cuts)]
    } else {
        blockings(workload).iter().map(|blocking| blocking.advice(workload, &cuts[blocking.blocker])).collect()
    };
    advice.extend(without_a_gap(workload, cuts));
    advice
}

fn faster_than_camera(workload: &Workload, index: usize) -> Option<String> {
    let task = Some(&workload.tasks[index]).filter(|task| !task.on_crops && task.copy_of.is_none())?;
    let camera_fps = workload.camera_fps[task.camera];
    let fps =
        Some(task.fps? * workload.copies(index).count() as f64).filter(|fps| *fps > camera_fps * CAMERA_TOLERANCE)?;
    let limit = two_decimals_down(camera_fps);
    Some(format!(
        "{} asks for {fps} FPS, but its camera gives {limit}: set fps = {limit} or less, or use a faster camera",
        task.name
    ))
}

/// The rates that it gives leave room for the cuts that those rates then need.
fn overload(workload: &Workload, cuts: &[Cuts]) -> String {
    let mut lowered = workload.clone();
    for _ in 0..MAX_SLICES {
        let demands: Vec<Demand> =
            workload.tasks.iter().zip(&lowered.tasks).map(|(asked, cut)| Demand::new(asked, cut.cost())).collect();
        for (task, fps) in lowered.tasks.iter_mut().zip(share(&demands)) {
            task.fps = task.fps.map(|_| two_decimals_down(fps).max(1e-4));
        }
        let mend = |blocking: &Blocking| {
            let cuts = &cuts[blocking.blocker];
            Some((blocking.blocker, cuts.costs(cuts.fewest_within(blocking.room)?)?))
        };
        let Some((blocker, costs)) = blockings(&lowered).iter().find_map(mend) else { break };
        lowered.tasks[blocker].slices = costs.to_vec();
    }
    let change = |(asked, task): (&Task, &Task)| {
        let fps = task.fps.filter(|fps| Some(*fps) < asked.fps).map(|fps| format!(" to {fps} FPS"));
        let slices = (task.slices.len() != asked.slices.len()).then(|| format!(" with slices = {}", task.slices.len()));
        (fps.is_some() || slices.is_some())
            .then(|| format!("{}{}{}", task.name, fps.unwrap_or_default(), slices.unwrap_or_default()))
    };
    format!(
        "the models need {:.1}% of the device, and at most {:.0}% can be promised: lower {}, or use cheaper models",
        workload.load() * 100.0,
        CAPACITY * 100.0,
        workload.tasks.iter().zip(&lowered.tasks).filter_map(change).collect::<Vec<_>>().join(", ")
    )
}

/// Down, so that a rate which is copied from the advice fits.
fn two_decimals_down(fps: f64) -> f64 {
    let scale = if fps < 0.1 { 1e4 } else { 1e2 };
    (fps * scale + 1e-9).floor() / scale
}

/// One turn of `blocker` can make `victim` late.
pub struct Blocking {
    blocker: usize,
    victim: usize,
    /// The longest turn that the victim can wait for.
    room: Seconds,
}

pub fn blockings(workload: &Workload) -> Vec<Blocking> {
    let tasks = &workload.tasks;
    let rated = || tasks.iter().enumerate().filter_map(|(index, task)| Some((index, task, task.period()?)));
    let in_turns = || rated().filter(|(_, task, _)| !task.express);
    let demand_within = |window: Seconds| -> Seconds {
        rated().map(|(_, task, period)| (window / period + 1e-9).floor() * task.cost()).sum()
    };
    let worst_for = |(blocker, task, period): (usize, &Task, Seconds)| {
        // Beyond this, the spare share of the window alone is longer than the turn.
        let horizon = (period - 1e-9).min(task.longest_turn() / (1.0 - CAPACITY));
        let windows = in_turns().flat_map(|(victim, _, period)| {
            (1..).map(move |count| (victim, f64::from(count) * period)).take_while(move |(_, window)| *window < horizon)
        });
        let rooms = windows.map(|(victim, window)| Blocking { blocker, victim, room: window - demand_within(window) });
        rooms.min_by(|a, b| a.room.total_cmp(&b.room)).filter(|blocking| blocking.room < task.longest_turn())
    };
    in_turns().filter_map(worst_for).collect()
}

impl Blocking {
    fn advice(&self, workload: &Workload, cuts: &Cuts) -> String {
        let (blocker, victim) = (&workload.tasks[self.blocker], &workload.tasks[self.victim]);
        let remedy = match cuts.fewest_within(self.room) {
            Some(count) if load_with(workload, self.blocker, cuts, count) <= CAPACITY => {
                format!("set slices = {count} or more on {}", blocker.name)
            }
            Some(count) => {
                format!("{count} slices would mend it, but their cuts overload the device, so lower a rate as well")
            }
            None => format!(
                "{} cannot be cut that finely, so set lane = \"express\" on {}, or lower its fps",
                blocker.name, victim.name
            ),
        };
        format!(
            "{} blocks {}: one of its turns takes {:.1} ms, and {} can wait {:.1} ms; {remedy}",
            blocker.name,
            victim.name,
            blocker.longest_turn() * 1e3,
            victim.name,
            self.room * 1e3
        )
    }
}

fn load_with(workload: &Workload, task: usize, cuts: &Cuts, count: usize) -> f64 {
    let task = &workload.tasks[task];
    let cut = Task { slices: cuts.costs(count).unwrap_or(&task.slices).to_vec(), ..task.clone() };
    workload.load() - task.load() + cut.load()
}

/// Models with no `fps` that the others leave no gap for.
fn without_a_gap(workload: &Workload, cuts: &[Cuts]) -> Vec<String> {
    if workload.policy != Policy::Paced || workload.tasks.iter().all(|task| task.fps.is_some()) {
        return Vec::new();
    }
    let outcome = simulate(workload, &Conditions::typical(workload.time_for(4.0, 20.0, 120.0)));
    let rated: Vec<_> = outcome.turns.iter().filter(|record| workload.tasks[record.turn.task].fps.is_some()).collect();
    let gap = rated.windows(2).map(|pair| pair[1].start - pair[0].end).fold(0.0, f64::max);
    let shut_out = |index: usize| {
        !rated.is_empty()
            && outcome.turns.iter().all(|record| record.turn.task != index || record.start < super::WARM_UP)
    };
    let starved = workload.tasks.iter().enumerate().filter(|(index, task)| task.fps.is_none() && shut_out(*index));
    let advice = |(index, task): (usize, &Task)| {
        let count = cuts[index].fewest_within(0.8 * gap).filter(|count| *count > task.slices.len());
        format!(
            "{} has no fps, and its {:.1} ms turn fits none of the gaps that the others leave (at most {:.1} ms): {}give it an fps",
            task.name,
            task.longest_turn() * 1e3,
            gap * 1e3,
            count.map_or(String::new(), |count| format!("set slices = {count}, or "))
        )
    };
    starved.map(advice).collect()
}
