//! The table and the JSON in which `plan` and `bench` set the modes side by side.

use serde_json::{Map, Value, json};

use super::terminal::{optional, table};
use crate::pipeline::{Mode, rounded};
use crate::schedule::{Measures, Verdict};

pub struct ModelFigures {
    pub name: String,
    pub target_fps: Option<f64>,
    pub slices: usize,
    pub missed: u64,
    pub measures: Measures,
}

pub struct ModeFigures {
    pub mode: Mode,
    /// What to add to its name in the table.
    pub mark: &'static str,
    pub simulated: bool,
    pub memory_mb: Option<f64>,
    pub models: Vec<ModelFigures>,
}

pub fn verdict_text(verdict: &Verdict) -> String {
    let load = format!("the models need {:.1}% of the device", verdict.utilization * 100.0);
    if verdict.fits() {
        return format!("The rates fit: {load}.");
    }
    verdict.advice.iter().fold("The rates do not fit:".into(), |text, advice| format!("{text}\n  - {advice}"))
}

pub fn to_table(modes: &[ModeFigures]) -> String {
    let has_memory = modes.iter().any(|mode| mode.memory_mb.is_some());
    let headings = [
        "mode",
        "model",
        ">target",
        ">FPS",
        ">worst second",
        ">jitter ms",
        ">latency ms",
        ">missed",
        ">slices",
        ">memory MiB",
    ];
    let columns = headings.len() - usize::from(!has_memory);
    let mut rows = Vec::new();
    for mode in modes {
        for (index, model) in mode.models.iter().enumerate() {
            let once = |text: String| if index == 0 { text } else { String::new() };
            let row = [
                once(format!("{}{}", mode.mode.name(), mode.mark)),
                model.name.clone(),
                model.target_fps.map_or("-".into(), |fps| fps.to_string()),
                format!("{:.2}", model.measures.fps),
                model.measures.worst_second().to_string(),
                optional(model.measures.jitter_p99_ms, 1),
                optional(model.measures.latency_p99_ms, 1),
                model.missed.to_string(),
                model.slices.to_string(),
                once(optional(mode.memory_mb, 0)),
            ];
            rows.push(row[..columns].to_vec());
        }
    }
    table(&headings[..columns], &rows)
}

pub fn to_json(verdict: &Verdict, backend: &str, modes: &[ModeFigures]) -> Value {
    let of_model = |model: &ModelFigures| {
        let measures = &model.measures;
        let figures = json!({
            "fps": (measures.fps * 1e3).round() / 1e3,
            "target_fps": model.target_fps,
            "worst_second": measures.worst_second(),
            "jitter_p99_ms": measures.jitter_p99_ms.map(rounded),
            "latency_p99_ms": measures.latency_p99_ms.map(rounded),
            "missed": model.missed,
            "slices": model.slices,
        });
        (model.name.clone(), figures)
    };
    let of_mode = |mode: &ModeFigures| {
        let mut figures =
            json!({"simulated": mode.simulated, "models": mode.models.iter().map(of_model).collect::<Map<_, _>>()});
        // Only `bench` has these.
        if let Some(memory_mb) = mode.memory_mb {
            figures["memory_mb"] = rounded(memory_mb).into();
            for model in &mode.models {
                figures["models"][&model.name]["per_second"] = model.measures.per_second.clone().into();
            }
        }
        (mode.mode.name().to_string(), figures)
    };
    json!({
        "fits": verdict.fits(),
        "utilization": (verdict.utilization * 1e4).round() / 1e4,
        "advice": verdict.advice,
        "backend": backend,
        "modes": modes.iter().map(of_mode).collect::<Map<_, _>>(),
    })
}
