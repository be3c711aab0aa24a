//! A stretch of the simulated turns, a row for each model.

use std::path::Path;

use crate::cli::svg::{self, Svg};
use crate::error::Result;
use crate::schedule::{Outcome, Seconds, Task, WARM_UP, Workload};

struct Bar {
    task: usize,
    /// Both as fractions of the timeline.
    start: f64,
    end: f64,
    gives_result: bool,
}

pub struct Timeline<'a> {
    workload: &'a Workload,
    length: Seconds,
    bars: Vec<Bar>,
}

impl<'a> Timeline<'a> {
    pub fn new(workload: &'a Workload, outcome: &Outcome) -> Self {
        // Two rounds of the slowest model, unless the fastest would then be a blur.
        let periods = || workload.tasks.iter().filter_map(Task::period);
        let shortest = periods().reduce(f64::min).unwrap_or(0.1);
        let length = (2.0 * periods().fold(0.0, f64::max)).min(20.0 * shortest).max(0.2);
        let from = outcome
            .turns
            .iter()
            .map(|record| record.start)
            .filter(|start| *start >= WARM_UP)
            .reduce(f64::min)
            .unwrap_or(WARM_UP);
        let shown = outcome.turns.iter().filter(|record| record.end > from && record.start < from + length);
        let bars = shown.map(|record| Bar {
            task: workload.tasks.iter().position(|task| task.id == record.turn.task).unwrap_or_default(),
            start: ((record.start - from) / length).max(0.0),
            end: ((record.end - from) / length).min(1.0),
            gives_result: record.ends_result && record.end <= from + length,
        });
        Self { workload, length, bars: bars.collect() }
    }

    fn title(&self) -> String {
        format!("Turns under {}, simulated", self.workload.policy.name())
    }

    fn name_width(&self) -> usize {
        self.workload.tasks.iter().map(|task| self.workload.title(task.id).len()).max().unwrap_or(0)
    }

    pub fn to_text(&self, terminal_width: usize) -> String {
        let name_width = self.name_width();
        let cells = terminal_width.saturating_sub(name_width + 3).clamp(20, 160);
        let mut lines = vec![format!("{} (█ ends in a result, ▒ is an earlier slice):", self.title())];
        for (index, task) in self.workload.tasks.iter().enumerate() {
            let mut row = vec!['·'; cells];
            for bar in self.bars.iter().filter(|bar| bar.task == index) {
                let first = ((bar.start * cells as f64).round() as usize).min(cells - 1);
                let last = ((bar.end * cells as f64).round() as usize).clamp(first + 1, cells);
                row[first..last].fill(if bar.gives_result || task.slices.len() == 1 { '█' } else { '▒' });
            }
            lines.push(format!("{:name_width$}  {}", self.workload.title(task.id), String::from_iter(row)));
        }
        lines.push(format!("{:name_width$}  0{:>rest$}", "", format!("{:.0} ms", self.length * 1e3), rest = cells - 1));
        lines.join("\n")
    }

    pub fn save_svg(&self, path: &Path) -> Result<()> {
        const ROW: f64 = 34.0;
        let left = (24.0 + 8.0 * self.name_width() as f64).min(300.0);
        let x = |fraction: f64| left + fraction * (svg::WIDTH - left - 36.0);
        let top = |task: usize| 52.0 + ROW * task as f64;
        let bottom = top(self.workload.tasks.len());
        let mut picture = Svg::default();
        picture.text([16.0, 26.0], &format!("{}. A dark edge is a result.", self.title()), svg::BOLD);
        for fraction in (0..=8).map(|step| f64::from(step) / 8.0) {
            picture.line([[x(fraction), top(0) - 8.0], [x(fraction), bottom]], "#ddd", "");
            picture.text(
                [x(fraction), bottom + 18.0],
                &format!("{:.0} ms", fraction * self.length * 1e3),
                svg::CENTRED,
            );
        }
        for (index, task) in self.workload.tasks.iter().enumerate() {
            picture.text([left - 10.0, top(index) + 17.0], &self.workload.title(task.id), svg::RIGHT_ALIGNED);
        }
        for bar in &self.bars {
            picture.rectangle(
                [x(bar.start), top(bar.task)],
                [(x(bar.end) - x(bar.start) - 1.0).max(0.5), ROW - 10.0],
                svg::color(bar.task),
            );
            if bar.gives_result {
                picture.rectangle([x(bar.end) - 2.0, top(bar.task) - 2.0], [2.0, ROW - 6.0], "#222");
            }
        }
        picture.save(path, bottom + 34.0)
    }
}
