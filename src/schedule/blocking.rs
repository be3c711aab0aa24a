//! Whether one task's turn can make another late (rule 8).

use super::cuts::{CutTable, MAX_SLICES};
use super::ids::TaskId;
use super::share::as_granted;
use super::workload::{CAPACITY, Lane, Seconds, Task, Workload};

/// The longest that `blocker` may keep the device, for the sake of `victim`.
#[derive(Clone, Copy, Debug)]
pub struct Squeeze {
    pub blocker: TaskId,
    pub victim: TaskId,
    pub room: Seconds,
    /// How long the blocker does keep it.
    pub turn: Seconds,
}

/// For each task that can be in another's way, the one with the least room. A task with no rate
/// can be in the way of any that has one.
pub fn squeezes(workload: &Workload) -> Vec<Squeeze> {
    let mut squeezes = Vec::new();
    for device in workload.devices() {
        for lane in [Lane::Shared, Lane::Background] {
            let here = || workload.tasks.iter().filter(|task| task.id.device == device);
            let rooms = rooms(here().filter(|task| task.lane <= lane).collect(), lane);
            for blocker in here().filter(|task| task.lane == lane) {
                let period = blocker.period().unwrap_or(f64::INFINITY);
                let squeeze = |room: &Room| {
                    // An engine finishes one camera's item before it begins another's.
                    let is_same_engine = room.victim.shares_engine_with(blocker.id);
                    let turn = if is_same_engine { blocker.item_cost() } else { blocker.longest_turn() };
                    Squeeze { blocker: blocker.id, victim: room.victim, room: room.spare, turn }
                };
                // A task with no rate begins only when its own engine can be spared, which no cut changes.
                let can_block = |room: &&Room| blocker.fps.is_some() || !room.victim.shares_engine_with(blocker.id);
                let shorter = rooms.iter().filter(|room| room.window < period - 1e-9).filter(can_block).map(squeeze);
                squeezes.extend(shorter.min_by(|a, b| (a.room - a.turn).total_cmp(&(b.room - b.turn))));
            }
        }
    }
    squeezes
}

/// What is left of a window that ends with a deadline of `victim`, after all the work due within it.
struct Room {
    victim: TaskId,
    window: Seconds,
    spare: Seconds,
}

/// `tasks` are those of the lane, and those that go before it.
fn rooms(tasks: Vec<&Task>, lane: Lane) -> Vec<Room> {
    let rated: Vec<(&Task, Seconds)> = tasks.into_iter().filter_map(|task| Some((task, task.period()?))).collect();
    let costs: Vec<(Seconds, Seconds)> = rated.iter().map(|(task, period)| (task.cost(), *period)).collect();
    let mut victims: Vec<(&Task, Seconds)> = rated.into_iter().filter(|(task, _)| task.lane == lane).collect();
    victims.dedup_by(|(task, period), (other, other_period)| task.shares_rate_with(other) && period == other_period);
    // Beyond this, the share of a window that is never promised is more than the shortest window.
    let horizon = victims.iter().map(|(_, period)| *period).fold(f64::INFINITY, f64::min) / (1.0 - CAPACITY);
    let mut rooms = Vec::new();
    for (victim, period) in victims {
        for window in (1..).map(|count| f64::from(count) * period).take_while(|window| *window <= horizon) {
            let demand: Seconds = costs.iter().map(|(cost, period)| (window / period + 1e-9).floor() * cost).sum();
            rooms.push(Room { victim: victim.id, window, spare: window - demand });
        }
    }
    rooms
}

/// The turns that are too long. A task with no rate starts only turns that fit, so it blocks nobody.
pub fn blockings(workload: &Workload) -> Vec<Squeeze> {
    let has_rate = |id| workload.task(id).is_some_and(|task| task.fps.is_some());
    squeezes(workload).into_iter().filter(|squeeze| squeeze.turn > squeeze.room && has_rate(squeeze.blocker)).collect()
}

/// The fewest slices, beyond those that it has, with which the blocker would be out of the way.
pub fn slices_that_mend(squeeze: &Squeeze, workload: &Workload, cuts: &CutTable) -> Option<usize> {
    if squeeze.blocker.shares_engine_with(squeeze.victim) {
        return None;
    }
    let blocker = workload.task(squeeze.blocker)?;
    cuts.of(blocker.id)?.min_count_within(squeeze.room, blocker.slices.len() + 1)
}

/// Cuts just finely enough that no turn is too long at the rates that will be granted, where cuts
/// can do that. Cuts cost time, which may call for more of them.
pub fn mend_by_cutting(workload: &mut Workload, cuts: &CutTable) {
    for _ in 0..MAX_SLICES {
        let granted = as_granted(workload);
        let mut is_changed = false;
        for blocking in blockings(&granted) {
            if let Some(count) = slices_that_mend(&blocking, &granted, cuts) {
                is_changed |= cuts.cut(workload, blocking.blocker, count);
            }
        }
        if !is_changed {
            return;
        }
    }
}
