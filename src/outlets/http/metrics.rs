//! `/metrics`, in Prometheus's text format and base units.

use std::fmt::Write;

use crate::camera::CameraState;
use crate::outlets::live::Snapshot;
use crate::pipeline::{CameraFigures, Histogram, ModelStatus, ServeStatus};
use crate::schedule::Cause;

const MIB: f64 = 1_048_576.0;

type Labels<'a> = [(&'a str, &'a str)];

/// Each family's text, in the order of first use: a family's samples must stand together.
#[derive(Default)]
struct Families(Vec<(&'static str, String)>);

impl Families {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut String {
        let index = self.0.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            self.0.push((name, format!("# HELP tasuki_{name} {help}.\n# TYPE tasuki_{name} {kind}\n")));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    /// A name that ends in `_total` is a counter's. What was not read is left out.
    fn add(&mut self, name: &'static str, help: &str, labels: &Labels, value: impl Into<Option<f64>>) {
        if let Some(value) = value.into() {
            sample(
                self.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help),
                name,
                labels,
                value,
            );
        }
    }

    fn histogram(&mut self, name: &'static str, help: &str, labels: &Labels, histogram: &Histogram) {
        let text = self.family(name, "histogram", help);
        let bounded = Histogram::BOUNDS.iter().map(f64::to_string).zip(histogram.within);
        for (bound, count) in bounded.chain([("+Inf".into(), histogram.count)]) {
            sample(text, &format!("{name}_bucket"), &[labels, &[("le", &bound)]].concat(), count as f64);
        }
        sample(text, &format!("{name}_sum"), labels, histogram.sum);
        sample(text, &format!("{name}_count"), labels, histogram.count as f64);
    }
}

fn sample(text: &mut String, name: &str, labels: &Labels, value: f64) {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let labels: Vec<String> = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
    let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
    writeln!(text, "tasuki_{name}{labels} {value}").ok();
}

fn scaled(value: Option<u64>, factor: f64) -> Option<f64> {
    value.map(|value| value as f64 * factor)
}

pub fn render(snapshot: &Snapshot) -> String {
    let mut all = Families::default();
    let Snapshot { header, version, status, .. } = snapshot;
    let about = [("device", &*header.device), ("version", version), ("backend", status.backend.name)];
    all.add("info", "Which appliance this is", &about, 1.0);
    all.add("uptime_seconds", "Time since the models were loaded", &[], status.uptime_s as f64);
    all.add(
        "fallback",
        "Whether it runs on another back end than the one tried first",
        &[],
        f64::from(status.backend.fallback_reason.is_some()),
    );
    all.add("plan_fits", "Whether the rates that are asked for fit", &[], f64::from(status.plan.fits));
    all.add(
        "plan_utilization_ratio",
        "What those rates need of the busiest device",
        &[],
        status.plan.verdict.utilization,
    );
    all.add(
        "reload_failed",
        "Whether the last reload was refused",
        &[],
        f64::from(status.reloads.reload_error.is_some()),
    );
    for model in &status.models {
        add_model(&mut all, model);
    }
    for (name, camera) in &status.cameras {
        let labels = [("camera", &**name)];
        all.add("camera_up", "Whether it gives frames", &labels, f64::from(camera.state == CameraState::Running));
        all.add("camera_fps", "Frames a second", &labels, camera.fps);
        all.add("camera_frames_total", "Frames that came", &labels, camera.frames as f64);
        all.add("camera_dropped_frames_total", "Frames that were damaged or lost", &labels, camera.dropped as f64);
        all.add("camera_reconnections_total", "Times that it came back", &labels, camera.reconnections as f64);
    }
    if let Some(link) = &snapshot.mqtt {
        all.add("mqtt_connected", "Whether the broker is connected", &[], f64::from(link.connected));
        all.add(
            "mqtt_waiting_messages",
            "Results and events that are not acknowledged",
            &[],
            link.outbox.waiting as f64,
        );
        all.add("spool_bytes", "What the spool holds", &[], link.outbox.spool_bytes as f64);
        all.add("spool_limit_bytes", "What the spool may hold", &[], link.outbox.spool_limit_bytes as f64);
        for (kind, count) in [
            ("oversized", link.outbox.dropped_oversized),
            ("result", link.outbox.dropped_results),
            ("event", link.outbox.dropped_events + status.events_dropped),
        ] {
            all.add("mqtt_dropped_messages_total", "Messages given up", &[("kind", kind)], count as f64);
        }
    }
    if let Some(history) = &snapshot.history {
        all.add("history_up", "Whether the history works", &[], f64::from(history.error.is_none()));
        all.add("history_bytes", "What the history holds", &[], history.bytes as f64);
        all.add("history_dropped_events_total", "Events that could not be stored", &[], history.dropped as f64);
    }
    add_machine(&mut all, snapshot);
    all.0.into_iter().map(|(_, text)| text).collect()
}

fn add_model(all: &mut Families, model: &ModelStatus) {
    for (camera, figures) in &model.cameras {
        add_model_on_camera(all, model, &[("model", &model.name), ("camera", camera)], figures);
    }
    // A model's memory belongs to none of several cameras, and must not be summed once for each.
    let mut labels = vec![("model", &*model.name)];
    labels.extend(model.camera.as_deref().filter(|_| model.cameras.len() == 1).map(|camera| ("camera", camera)));
    let bytes = model.memory_mb.map(|size| (size * MIB).round());
    all.add("model_memory_bytes", "Its own RAM and GPU memory", &labels, bytes);
    if let Some(serve) = &model.serve {
        add_serving(all, &[("model", &model.name)], serve);
    }

    for (zone, place) in &model.zones {
        let camera = place.camera.as_deref().or(model.camera.as_deref()).unwrap_or_default();
        for (label, counts) in &place.labels {
            let labels = [("model", &*model.name), ("camera", camera), ("zone", zone), ("label", label)];
            all.add("zone_occupancy", "Tracks in the zone", &labels, counts.occupancy.map(|count| count as f64));
            all.add("zone_entries_total", "Tracks that entered", &labels, counts.inward as f64);
            all.add("zone_dwell_seconds_total", "Time spent by those who have left", &labels, counts.seconds);
        }
    }
    for (line, place) in &model.lines {
        let camera = place.camera.as_deref().or(model.camera.as_deref()).unwrap_or_default();
        for (label, counts) in &place.labels {
            for (direction, count) in [("in", counts.inward), ("out", counts.outward)] {
                let labels = [
                    ("model", &*model.name),
                    ("camera", camera),
                    ("line", line),
                    ("label", label),
                    ("direction", direction),
                ];
                all.add("line_crossings_total", "Tracks that crossed", &labels, count as f64);
            }
        }
    }
}

fn add_model_on_camera(all: &mut Families, model: &ModelStatus, labels: &Labels, figures: &CameraFigures) {
    all.add("model_enabled", "Whether it is not paused", labels, f64::from(model.enabled));
    all.add("model_failing", "Whether its turns fail", labels, f64::from(model.error.is_some()));
    all.add("model_fps", "Results a second, over the last 10 s", labels, figures.fps);
    if model.on.is_some() {
        all.add("model_budget_fps", "The crops a second that a cascade may take", labels, figures.target_fps);
    } else {
        all.add("model_target_fps", "The rate that was asked for", labels, figures.target_fps);
    }
    all.add("model_granted_fps", "The rate that overload control and the camera allow", labels, figures.granted_fps);
    for cause in Cause::ALL {
        let is_short = figures.short.as_ref().is_some_and(|short| short.cause == cause);
        let labels = [labels, &[("cause", cause.name())]].concat();
        all.add("model_rate_short", "Whether it is short of its rate for that cause", &labels, f64::from(is_short));
    }
    let jitter = figures.jitter_p99_ms.map(|ms| ms / 1e3);
    all.add("model_jitter_p99_seconds", "How far an interval strays from the period", labels, jitter);
    all.add("model_results_total", "Results made", labels, figures.results as f64);
    all.add("model_missed_turns_total", "Ticks that had a frame but got no turn", labels, figures.missed as f64);
    all.histogram("model_latency_seconds", "From capture to result", labels, &figures.latency);
    all.histogram("model_inference_seconds", "Time on the device for a result", labels, &figures.inference);
    for (label, count) in &figures.counts {
        all.add("model_objects", "What the last result has", &[labels, &[("label", label)]].concat(), *count as f64);
    }
}

fn add_serving(all: &mut Families, labels: &Labels, serve: &ServeStatus) {
    all.add("served_fps", "Clients' requests that ran in a second, over the last 10 s", labels, serve.fps);
    all.add("served_budget_fps", "The requests a second that clients may take", labels, serve.target_fps);
    all.add("served_granted_fps", "The budget that overload control allows", labels, serve.granted_fps);
    all.add(
        "served_rate_short",
        "Whether requests wait for time that is theirs",
        labels,
        f64::from(serve.short.is_some()),
    );
    all.add("served_waiting_requests", "Requests that wait for their turn", labels, serve.waiting as f64);
    all.add("served_answers_total", "Requests that were answered", labels, serve.answered as f64);
    for (reason, count) in &serve.refused {
        all.add(
            "served_refusals_total",
            "Requests that were not",
            &[labels, &[("reason", reason)]].concat(),
            *count as f64,
        );
    }
    all.histogram("served_wait_seconds", "A request's wait for its first turn", labels, &serve.wait);
}

fn add_machine(all: &mut Families, Snapshot { reading, memory, status, .. }: &Snapshot) {
    all.add("process_resident_bytes", "The process's RAM", &[], (memory.process.rss_mb * MIB).round());
    all.add("process_gpu_bytes", "The process's GPU memory", &[], (memory.process.gpu_mb * MIB).round());
    all.add("shared_memory_bytes", "What all models share", &[], (memory.shared.all.total_mb * MIB).round());
    all.add("ram_used_bytes", "The machine's RAM in use", &[], scaled(reading.ram_used_mb, MIB));
    all.add("ram_size_bytes", "The machine's RAM", &[], scaled(reading.ram_total_mb, MIB));
    all.add("swap_used_bytes", "Swap in use", &[], scaled(reading.swap_used_mb, MIB));
    all.add("throttled", "Whether a clock is held down for heat", &[], f64::from(reading.throttled.is_some()));
    for (core, load) in reading.cpu_load_pct.iter().flatten().enumerate() {
        all.add("cpu_load_ratio", "A core's load", &[("core", &core.to_string())], scaled(*load, 0.01));
    }
    for (sensor, degrees) in reading.real_temps_c() {
        all.add("temperature_celsius", "A sensor's reading", &[("sensor", sensor)], degrees);
    }
    for (rail, milliwatts) in &reading.power_mw {
        all.add("power_watts", "A rail's power", &[("rail", rail)], *milliwatts as f64 / 1e3);
    }
    let discrete = status
        .gpus
        .iter()
        .filter_map(|gpu| gpu.reading.as_ref().map(|it| (gpu.index, it.load_pct, it.mhz, it.memory_used_mb)));
    let integrated =
        status.gpus.iter().all(|gpu| gpu.reading.is_none()).then_some((0, reading.gpu_load_pct, reading.gpu_mhz, None));
    for (index, load, megahertz, used) in discrete.chain(integrated) {
        let labels = [("gpu", &*index.to_string())];
        all.add("gpu_load_ratio", "A GPU's load", &labels, scaled(load, 0.01));
        all.add("gpu_clock_hertz", "A GPU's clock", &labels, scaled(megahertz, 1e6));
        all.add("gpu_memory_used_bytes", "A GPU's memory in use by all processes", &labels, scaled(used, MIB));
    }
}
