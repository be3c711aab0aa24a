//! Which of the tasks that are due goes first (rule 3).

use super::state::TaskState;
use super::workload::{HAND_OVER, Seconds};

/// Deadlines closer than this are the same deadline, reached by different arithmetic.
const SAME_TIME: Seconds = 1e-5;
/// Costs are taken to be this much higher when a turn is moved ahead of an earlier deadline.
const MARGIN: f64 = 1.1;

fn is_more_urgent(task: &TaskState, other: &TaskState) -> bool {
    let gap = task.deadline() - other.deadline();
    let rank = |state: &TaskState| (state.task.priority, state.cost(|cost| cost.at_start));
    if gap.abs() > SAME_TIME { gap < 0.0 } else { rank(task) < rank(other) }
}

fn outranks(task: &TaskState, other: &TaskState) -> bool {
    let has_higher_priority = task.task.priority < other.task.priority;
    let has_same_priority = task.task.priority == other.task.priority;
    !task.is_lowered() && (has_higher_priority || has_same_priority && other.is_lowered())
}

fn earliest<'a>(tasks: impl Iterator<Item = (usize, &'a TaskState)>) -> Option<(usize, &'a TaskState)> {
    tasks.reduce(|best, next| if is_more_urgent(next.1, best.1) { next } else { best })
}

/// The earliest deadline among `due`, unless a task that outranks it can go first at no cost to any
/// promise. `expecting` has every task of the lane that has a rate and will have an input.
pub fn most_urgent<'a>(
    due: impl Iterator<Item = (usize, &'a TaskState)> + Clone,
    expecting: impl Iterator<Item = &'a TaskState> + Clone,
    elapsed: Seconds,
) -> Option<usize> {
    let (index, first) = earliest(due.clone())?;
    let Some((higher_index, higher)) = earliest(due.filter(|(_, task)| outranks(task, first))) else {
        return Some(index);
    };
    let is_owed = |task: &&TaskState| !task.is_lowered() || task.task.priority < higher.task.priority;
    let owed = expecting.filter(is_owed).filter(|task| task.task.id != higher.task.id);
    let delayed_to = elapsed + MARGIN * (higher.costs_left()[0].expected + HAND_OVER);
    let is_safe = |deadline: Seconds| {
        let needed: Seconds = owed.clone().map(|task| work_due_by(task, deadline)).sum();
        needed == 0.0 || delayed_to + MARGIN * needed <= deadline
    };
    let deadlines = owed.clone().flat_map(|task| {
        let period = task.granted_fps().map_or(0.0, f64::recip);
        [task.deadline(), task.next_tick() + period]
    });
    let costs_nothing = deadlines.filter(|deadline| *deadline < higher.deadline()).all(is_safe);
    Some(if costs_nothing { higher_index } else { index })
}

/// The device time that the task needs before `deadline`, for results that are due by then.
pub fn work_due_by(task: &TaskState, deadline: Seconds) -> Seconds {
    let under_way = task.job.filter(|job| job.deadline <= deadline + SAME_TIME);
    let rest = under_way.map_or(0.0, |_| task.cost_left(|cost| cost.expected));
    let whole_periods = ((deadline + SAME_TIME - task.next_tick()) * task.granted_fps().unwrap_or(0.0)).floor();
    let results = if task.due.is_some() { whole_periods + 1.0 } else { whole_periods };
    rest + results.max(0.0) * task.cost(|cost| cost.expected)
}
