//! The table and the JSON in which `plan` and `bench` set the modes side by side.

use serde_json::{Map, Value, json};

use super::config_source::{ConfigSource, KEYS_NEED_A_FILE, RATE_FOR_EACH};
use super::terminal::{optional, table};
use crate::pipeline::Sharing;
use crate::schedule::{BusyRates, Measures, Verdict};
use crate::vision::rounded;

/// One model on one camera, or for its clients.
pub struct ModelFigures {
    pub name: String,
    /// For a model that has several.
    pub camera: Option<String>,
    pub is_for_clients: bool,
    pub target_fps: Option<f64>,
    pub slices: usize,
    /// A result looks at this many tiles beside the whole region. Only `plan` counts them.
    pub tiles: usize,
    /// Only `plan` gives these, under `paced`.
    pub busy_rates: Option<BusyRates>,
    pub missed: u64,
    pub measures: Measures,
}

impl ModelFigures {
    pub fn title(&self) -> String {
        match &self.camera {
            _ if self.is_for_clients => format!("{} for clients", self.name),
            Some(camera) => format!("{} on {camera}", self.name),
            None => self.name.clone(),
        }
    }

    /// Only `bench` has the results of each second.
    fn to_json(&self, is_measured: bool) -> Value {
        let measures = &self.measures;
        let mut figures = json!({
            "fps": (measures.fps * 1e3).round() / 1e3,
            "target_fps": self.target_fps,
            "worst_second": measures.worst_second(),
            "jitter_p99_ms": measures.jitter_p99_ms.map(rounded),
            "latency_p99_ms": measures.latency_p99_ms.map(rounded),
            "missed": self.missed,
            "slices": self.slices,
        });
        if self.tiles > 0 {
            figures["turns_per_result"] = json!((1 + self.tiles) * self.slices);
        }
        add_busy_rates(&mut figures, self.busy_rates.into_iter());
        if is_measured {
            figures["per_second"] = measures.per_second.clone().into();
        }
        figures
    }
}

/// Adds the figures of the camera that would get the least if only it were busy.
fn add_busy_rates(figures: &mut Value, cameras: impl Iterator<Item = BusyRates>) {
    if let Some(rates) = cameras.min_by(|a, b| a.one_busy_fps.total_cmp(&b.one_busy_fps)) {
        figures["max_fps"] = json!(rates.max_fps);
        figures["one_busy_fps"] = json!(rounded(rates.one_busy_fps));
        figures["all_busy_fps"] = json!(rounded(rates.all_busy_fps));
    }
}

/// As in the status, a model that only serves has the figures of its clients.
fn model_to_json(tasks: &[ModelFigures], is_measured: bool) -> Value {
    let (cameras, clients) = tasks.split_at(tasks.partition_point(|task| !task.is_for_clients));
    let mut figures = cameras_to_json(if cameras.is_empty() { clients } else { cameras }, is_measured);
    if let Some(clients) = clients.first() {
        figures["serve"] = clients.to_json(is_measured);
    }
    figures
}

/// As in the status: the worst camera's rate, jitter and latency, the sum of the missed turns, and each camera's own.
fn cameras_to_json(cameras: &[ModelFigures], is_measured: bool) -> Value {
    let slowest = cameras.iter().min_by(|a, b| a.measures.fps.total_cmp(&b.measures.fps)).unwrap_or(&cameras[0]);
    let mut figures = slowest.to_json(is_measured);
    if cameras.len() > 1 {
        let highest = |of: fn(&Measures) -> Option<f64>| {
            cameras.iter().filter_map(|camera| of(&camera.measures)).reduce(f64::max)
        };
        figures["worst_second"] = json!(cameras.iter().map(|camera| camera.measures.worst_second()).min());
        figures["jitter_p99_ms"] = json!(highest(|measures| measures.jitter_p99_ms).map(rounded));
        figures["latency_p99_ms"] = json!(highest(|measures| measures.latency_p99_ms).map(rounded));
        figures["missed"] = json!(cameras.iter().map(|camera| camera.missed).sum::<u64>());
        add_busy_rates(&mut figures, cameras.iter().filter_map(|camera| camera.busy_rates));
        figures["cameras"] = cameras
            .iter()
            .map(|camera| (camera.camera.clone().unwrap_or_default(), camera.to_json(is_measured)))
            .collect();
    }
    figures
}

pub struct ModeFigures {
    pub mode: Sharing,
    /// What to add to its name in the table.
    pub mark: &'static str,
    pub simulated: bool,
    pub memory_mb: Option<f64>,
    pub models: Vec<ModelFigures>,
}

pub fn verdict_text(verdict: &Verdict, config: &ConfigSource) -> String {
    let load = format!("the models need {:.1}% of the device", verdict.utilization * 100.0);
    if verdict.fits() {
        return format!("The rates fit: {load}.");
    }
    let mut text = String::from("The rates do not fit:");
    for advice in &verdict.advice {
        text += &format!("\n  - {advice}");
    }
    if config.is_generated() {
        text += &format!("\n{RATE_FOR_EACH}. {KEYS_NEED_A_FILE}.");
    }
    text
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
    let columns = if has_memory { headings.len() } else { headings.len() - 1 };
    let mut rows = Vec::new();
    for mode in modes {
        for (index, model) in mode.models.iter().enumerate() {
            let once = |text: String| if index == 0 { text } else { String::new() };
            let row = [
                once(format!("{}{}", mode.mode.name(), mode.mark)),
                model.title(),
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
    let of_mode = |mode: &ModeFigures| {
        let models = mode.models.chunk_by(|a, b| a.name == b.name);
        let models = models.map(|cameras| (cameras[0].name.clone(), model_to_json(cameras, mode.memory_mb.is_some())));
        let mut figures = json!({"simulated": mode.simulated, "models": models.collect::<Map<_, _>>()});
        if let Some(memory_mb) = mode.memory_mb {
            figures["memory_mb"] = rounded(memory_mb).into();
        }
        (mode.mode.name().to_string(), figures)
    };
    let mut report = json!({
        "fits": verdict.fits(),
        "utilization": verdict.utilization,
        "advice": verdict.advice,
        "backend": backend,
        "modes": modes.iter().map(of_mode).collect::<Map<_, _>>(),
    });
    if !verdict.fits() {
        report["suggested"] = json!(verdict.suggested);
    }
    report
}
