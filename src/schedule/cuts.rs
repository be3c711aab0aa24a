//! The ways in which a model can be cut, and what its slices would then cost.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::{ModelId, TaskId};
use super::workload::{HAND_OVER, Seconds, Workload};

pub const MAX_SLICES: usize = 64;
/// Allowed for each cut, until the parts themselves have been measured.
const CUT_COST: Seconds = 0.000_5;

#[derive(Clone, Debug, Default)]
pub struct Cuts {
    /// Entry `n - 1` holds the costs of `n` slices, or none if that number is ruled out.
    costs: Vec<Vec<Seconds>>,
    /// The numbers of slices whose engines are in the cache, and so take no time to build.
    pub built: BTreeSet<usize>,
    /// No engine may be built now, so only advice may name a number that is not `built`.
    pub is_limited_to_built: bool,
    /// The configuration sets the number, so only advice may name another.
    pub is_fixed: bool,
}

impl Cuts {
    /// `shares` yields, for 1, 2, 3 … slices, each slice's fraction of the uncut cost.
    pub fn from_shares(uncut: Seconds, shares: impl IntoIterator<Item = Vec<f64>>) -> Self {
        let costs = |shares: Vec<f64>| {
            let cut = |index| if index == 0 { 0.0 } else { CUT_COST };
            shares.iter().enumerate().map(|(index, share)| uncut * share + cut(index)).collect()
        };
        Self { costs: shares.into_iter().map(costs).collect(), ..Self::default() }
    }

    pub fn even(uncut: Seconds) -> Self {
        Self::from_shares(uncut, (1..=MAX_SLICES).map(|count| vec![1.0 / count as f64; count]))
    }

    /// Takes in what some slices really cost. Operation counts foretell the longest one only
    /// roughly, so finer cuts are taken to be off by as much as this one was.
    pub fn correct(&mut self, measured: &[Seconds]) {
        let Some(foretold) = self.costs(measured.len()) else { return };
        let longest = |costs: &[Seconds]| costs.iter().copied().fold(0.0, f64::max);
        let error = longest(measured) / longest(foretold);
        if error <= 1.0 || error.is_nan() {
            return;
        }
        for costs in self.costs.iter_mut().skip(measured.len()) {
            let limit = longest(costs);
            if let Some(cost) = costs.iter_mut().find(|cost| **cost == limit) {
                *cost *= error;
            }
        }
        self.costs[measured.len() - 1] = measured.to_vec();
    }

    pub fn costs(&self, count: usize) -> Option<&[Seconds]> {
        self.costs.get(count.checked_sub(1)?).map(Vec::as_slice).filter(|costs| !costs.is_empty())
    }

    /// The fewest slices, and at least `least`, with which no turn is longer than `limit`.
    pub fn min_count_within(&self, limit: Seconds, least: usize) -> Option<usize> {
        let mut enough = self.costs.iter().filter(|costs| costs.len() >= least.max(1));
        enough.find(|costs| costs.iter().all(|cost| cost + HAND_OVER <= limit)).map(Vec::len)
    }

    fn without_those_ruled_out(&self) -> Self {
        let mut cuts = self.clone();
        for costs in
            cuts.costs.iter_mut().filter(|costs| self.is_limited_to_built && !self.built.contains(&costs.len()))
        {
            costs.clear();
        }
        cuts
    }

    fn times(&self, factor: f64) -> Self {
        let costs = self.costs.iter().map(|costs| costs.iter().map(|cost| cost * factor).collect()).collect();
        Self { costs, ..self.clone() }
    }
}

/// The cuts of each model on each device. A model that is not here cannot be cut.
#[derive(Clone, Debug, Default)]
pub struct CutTable(BTreeMap<(ModelId, usize), Cuts>);

impl CutTable {
    pub fn insert(&mut self, task: TaskId, cuts: Cuts) {
        self.0.insert((task.model, task.device), cuts);
    }

    pub fn of(&self, task: TaskId) -> Option<&Cuts> {
        self.0.get(&(task.model, task.device))
    }

    /// Those that may be chosen from without the user.
    pub fn open_ones(&self) -> Self {
        let open = self.0.iter().filter(|(_, cuts)| !cuts.is_fixed);
        Self(open.map(|(key, cuts)| (*key, cuts.without_those_ruled_out())).collect())
    }

    pub fn with_costs_times(&self, factor: f64) -> Self {
        Self(self.0.iter().map(|(key, cuts)| (*key, cuts.times(factor))).collect())
    }

    /// Cuts the task's engine, and so every task that shares it. Returns whether that can be done.
    pub fn cut(&self, workload: &mut Workload, id: TaskId, count: usize) -> bool {
        let Some(costs) = self.of(id).and_then(|cuts| cuts.costs(count)) else { return false };
        for task in workload.tasks.iter_mut().filter(|task| task.id.shares_engine_with(id)) {
            task.slices = costs.to_vec();
        }
        true
    }
}
