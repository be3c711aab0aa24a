//! Results in each second: a panel for each mode, and a line for each model.

use std::path::Path;

use crate::cli::comparison::{ModeFigures, ModelFigures};
use crate::cli::svg::{self, Svg};
use crate::cli::terminal::table;
use crate::error::Result;

const SECONDS_IN_TERMINAL: usize = 60;

fn highest(model: &ModelFigures) -> f64 {
    f64::from(model.measures.per_second.iter().copied().max().unwrap_or(0))
        .max(model.target_fps.unwrap_or(0.0))
        .max(1.0)
}

pub fn to_text(modes: &[ModeFigures]) -> String {
    const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let mut rows = Vec::new();
    for mode in modes {
        for (index, model) in mode.models.iter().enumerate() {
            let full = model.target_fps.map_or(highest(model), f64::ceil);
            let seconds = &model.measures.per_second;
            // Where several seconds share a letter, it shows the worst.
            let worst = seconds
                .chunks(seconds.len().div_ceil(SECONDS_IN_TERMINAL).max(1))
                .filter_map(|counts| counts.iter().min());
            let bars = worst.map(|count| LEVELS[((f64::from(*count) / full * 8.0) as usize).min(8)]).collect();
            rows.push(vec![if index == 0 { mode.mode.name().into() } else { String::new() }, model.title(), bars]);
        }
    }
    table(&["mode", "model", "FPS over time (█ is the target)"], &rows)
}

pub fn save_svg(modes: &[ModeFigures], backend: &str, path: &Path) -> Result<()> {
    const PANEL: [f64; 2] = [400.0, 170.0];
    let models = || modes.iter().flat_map(|mode| &mode.models);
    let ceiling = (models().map(highest).fold(0.0, f64::max) * 1.1 / 4.0).ceil() * 4.0;
    let seconds = models().map(|model| model.measures.per_second.len()).max().unwrap_or(1).max(1) as f64;
    let mut picture = Svg::default();
    picture.text([16.0, 26.0], &format!("Results in each second, on {backend}"), svg::BOLD);
    let legend = modes.first().map_or(&[][..], |mode| &mode.models);
    for (index, model) in legend.iter().enumerate() {
        let [x, y] = [16.0 + 230.0 * (index % 4) as f64, 50.0 + 20.0 * (index / 4) as f64];
        picture.rectangle([x, y - 10.0], [12.0, 12.0], svg::color(index));
        picture.text(
            [x + 18.0, y],
            &model.target_fps.map_or(model.title().clone(), |fps| format!("{}, target {fps} FPS", model.name)),
            "",
        );
    }
    let panels_top = 76.0 + 20.0 * legend.len().div_ceil(4) as f64;
    for (index, mode) in modes.iter().enumerate() {
        let [left, top] =
            [56.0 + (PANEL[0] + 70.0) * (index % 2) as f64, panels_top + (PANEL[1] + 64.0) * (index / 2) as f64];
        let at = |second: f64, fps: f64| [left + PANEL[0] * second / seconds, top + PANEL[1] * (1.0 - fps / ceiling)];
        picture.text(
            [left, top - 10.0],
            &format!("{}: {:.0} MiB", mode.mode.name(), mode.memory_mb.unwrap_or(0.0)),
            svg::BOLD,
        );
        for fps in (0..=4).map(|step| ceiling * f64::from(step) / 4.0) {
            picture.line([at(0.0, fps), at(seconds, fps)], "#e4e4e4", "");
            picture.text([left - 8.0, at(0.0, fps)[1] + 4.0], &fps.to_string(), svg::RIGHT_ALIGNED);
        }
        for second in [0.0, seconds] {
            picture.text([at(second, 0.0)[0], top + PANEL[1] + 18.0], &format!("{second} s"), svg::CENTRED);
        }
        for (index, model) in mode.models.iter().enumerate() {
            if let Some(target) = model.target_fps {
                picture.line([at(0.0, target), at(seconds, target)], svg::color(index), r#"stroke-dasharray="2 4""#);
            }
            let steps = (0..)
                .zip(&model.measures.per_second)
                .flat_map(|(second, count)| [second, second + 1].map(|edge| at(f64::from(edge), f64::from(*count))));
            picture.line(steps, svg::color(index), r#"stroke-width="2" stroke-opacity="0.85""#);
        }
    }
    picture.save(path, panels_top + 2.0 * PANEL[1] + 100.0)
}
