//! `/metrics`, in Prometheus's text format and base units.

use std::fmt::Write;

use crate::camera::CameraState;
use crate::pipeline::{Histogram, ModelStatus};
use crate::publish::live::Snapshot;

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
    status.models.iter().for_each(|model| add_model(&mut all, model));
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
    add_machine(&mut all, snapshot);
    all.0.into_iter().map(|(_, text)| text).collect()
}

fn add_model(all: &mut Families, model: &ModelStatus) {
    let labels = [("model", &*model.name), ("camera", &model.camera)];
    all.add("model_enabled", "Whether it is not paused", &labels, f64::from(model.enabled));
    all.add("model_failing", "Whether its turns fail", &labels, f64::from(model.error.is_some()));
    all.add("model_fps", "Results a second, over the last 10 s", &labels, model.fps);
    if model.on.is_some() {
        all.add("model_budget_fps", "The crops a second that a cascade may take", &labels, model.target_fps);
    } else {
        all.add("model_target_fps", "The rate that was asked for", &labels, model.target_fps);
    }
    all.add("model_granted_fps", "The rate that overload control allows", &labels, model.granted_fps);
    all.add(
        "model_jitter_p99_seconds",
        "How far an interval strays from the period",
        &labels,
        model.jitter_p99_ms.map(|ms| ms / 1e3),
    );
    all.add("model_results_total", "Results made", &labels, model.results as f64);
    all.add("model_missed_turns_total", "Ticks that had a frame but got no turn", &labels, model.missed as f64);
    all.add(
        "model_memory_bytes",
        "Its own RAM and GPU memory",
        &labels,
        model.memory_mb.map(|size| (size * MIB).round()),
    );
    all.histogram("model_latency_seconds", "From capture to result", &labels, &model.latency);
    all.histogram("model_inference_seconds", "Time on the device for a result", &labels, &model.inference);
    for (label, count) in &model.counts {
        all.add(
            "model_objects",
            "What the last result has",
            &[&labels[..], &[("label", label)]].concat(),
            *count as f64,
        );
    }
    for (zone, place) in &model.zones {
        for (label, tally) in &place.labels {
            let labels = [&labels[..], &[("zone", zone), ("label", label)]].concat();
            all.add("zone_occupancy", "Tracks in the zone", &labels, tally.occupancy.map(|count| count as f64));
            all.add("zone_entries_total", "Tracks that entered", &labels, tally.inward as f64);
            all.add("zone_dwell_seconds_total", "Time spent by those who have left", &labels, tally.seconds);
        }
    }
    for (line, place) in &model.lines {
        for (label, tally) in &place.labels {
            for (direction, count) in [("in", tally.inward), ("out", tally.outward)] {
                let labels = [&labels[..], &[("line", line), ("label", label), ("direction", direction)]].concat();
                all.add("line_crossings_total", "Tracks that crossed", &labels, count as f64);
            }
        }
    }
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
