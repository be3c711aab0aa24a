//! `/metrics`, in Prometheus's text format and base units.

use crate::camera::CameraState;
use crate::outlets::{Labels, Metrics, StatusSource, TelemetryMessage};
use crate::pipeline::{CameraFigures, ModelStatus, ProofState, ServeStatus};
use crate::schedule::{Busy, Cause};
use crate::vision::Impairment;

const MIB: f64 = 1_048_576.0;

fn scaled(value: Option<u64>, factor: f64) -> Option<f64> {
    value.map(|value| value as f64 * factor)
}

pub fn render(source: &StatusSource) -> String {
    let message = &source.message();
    let mut metrics = Metrics::default();
    let TelemetryMessage { header, version, status, .. } = message;
    let about = [("device", &*header.device), ("version", version), ("backend", status.backend.name)];
    metrics.add("info", "Which appliance this is", &about, 1.0);
    if let Some(sha256) = &status.reloads.digests.config_sha256 {
        metrics.add("config_info", "The checksum of the configuration in effect", &[("sha256", sha256)], 1.0);
    }
    metrics.add("uptime_seconds", "Time since the models were loaded", &[], status.uptime_s as f64);
    metrics.add(
        "fallback",
        "Whether it runs on another back end than the one tried first",
        &[],
        f64::from(status.backend.fallback_reason.is_some()),
    );
    metrics.add("plan_fits", "Whether the rates that are asked for fit", &[], f64::from(status.plan.fits));
    metrics.add(
        "plan_utilization_ratio",
        "What those rates need of the busiest device",
        &[],
        status.plan.verdict.utilization,
    );
    metrics.add(
        "reload_failed",
        "Whether the last reload was refused",
        &[],
        f64::from(status.reloads.reload_error.is_some()),
    );
    for model in &status.models {
        add_model(&mut metrics, model);
    }
    for (name, camera) in &status.cameras {
        let labels = [("camera", &**name)];
        metrics.add("camera_up", "Whether it gives frames", &labels, f64::from(camera.state == CameraState::Running));
        for cause in Impairment::ALL {
            let labels = [("camera", &**name), ("cause", cause.name())];
            let is_impaired = f64::from(camera.impaired == Some(cause));
            metrics.add(
                "camera_impaired",
                "Whether its frames fail to show the scene for that cause",
                &labels,
                is_impaired,
            );
        }
        metrics.add("camera_fps", "Frames a second", &labels, camera.fps);
        metrics.add("camera_frames_total", "Frames that came", &labels, camera.frames as f64);
        metrics.add("camera_dropped_frames_total", "Frames that were damaged or lost", &labels, camera.dropped as f64);
        metrics.add("camera_reconnections_total", "Times that it came back", &labels, camera.reconnections as f64);
    }
    for (name, alert) in &message.status.alerts {
        let labels = [("alert", &**name)];
        metrics.add("alerts_total", "Times that it has been raised", &labels, alert.count as f64);
        metrics.add("alerts_active", "Those that have not ended", &labels, alert.active.map(|active| active as f64));
    }
    add_losses(&mut metrics, message);
    source.outlets.add_metrics(message, &mut metrics);
    add_machine(&mut metrics, message);
    metrics.into_text()
}

/// Adds what is lost or cannot be stored, apart from what the outlets say of themselves.
fn add_losses(metrics: &mut Metrics, TelemetryMessage { header, status, .. }: &TelemetryMessage) {
    let totals = &status.totals_file;
    let others = &status.state_files;
    metrics.add(
        "totals_up",
        "Whether the totals of zones and lines can be written",
        &[],
        f64::from(!totals.is_failing),
    );
    metrics.add(
        "totals_replaced_total",
        "Times that their file was deleted or set aside",
        &[],
        totals.replacements as f64,
    );
    metrics.add(
        "state_files_up",
        "Whether the other small state files can be written",
        &[],
        f64::from(!others.is_failing),
    );
    metrics.add(
        "state_files_replaced_total",
        "Times that one was deleted or set aside",
        &[],
        others.replacements as f64,
    );
    metrics.add("dropped_events_total", "Events that were lost before any output", &[], status.events_dropped as f64);
    metrics.add("clock_unset", "Whether the wall clock cannot be right", &[], f64::from(header.unset_clock.is_some()));
}

fn add_model(metrics: &mut Metrics, model: &ModelStatus) {
    for (camera, figures) in &model.cameras {
        add_model_on_camera(metrics, model, &[("model", &model.name), ("camera", camera)], figures);
    }
    // A model's memory belongs to none of several cameras, and must not be summed once for each.
    let mut labels = vec![("model", &*model.name)];
    if let Some(camera) = &model.camera
        && model.cameras.len() == 1
    {
        labels.push(("camera", camera));
    }
    let bytes = model.memory_mb.map(|size| (size * MIB).round());
    metrics.add("model_memory_bytes", "Its own RAM and GPU memory", &labels, bytes);
    let is_unchecked = model.proof.as_ref().map(|proof| f64::from(proof.state != ProofState::Proved));
    let help = "Whether its TensorRT engine could not be compared with the CPU";
    metrics.add("model_unchecked", help, &[("model", &model.name)], is_unchecked);
    if let Some(sha256) = &model.sha256 {
        metrics.add("model_info", "The checksum of its file", &[("model", &model.name), ("sha256", sha256)], 1.0);
    }
    if let Some(serve) = &model.serve {
        add_serving(metrics, &[("model", &model.name)], serve);
    }

    for (zone, place) in &model.zones {
        let camera = place.camera.as_deref().or(model.camera.as_deref()).unwrap_or_default();
        let is_seen = matches!(place.current_occupancy, Some(Some(_)));
        for (label, counts) in &place.labels {
            let labels = [("model", &*model.name), ("camera", camera), ("zone", zone), ("label", label)];
            if is_seen {
                let occupancy = counts.occupancy.map(|count| count as f64);
                metrics.add("zone_occupancy", "Tracks in the zone, while the model sees", &labels, occupancy);
            }
            metrics.add("zone_entries_total", "Tracks that entered", &labels, counts.inward as f64);
            metrics.add("zone_dwell_seconds_total", "Time spent by those who have left", &labels, counts.seconds);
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
                metrics.add("line_crossings_total", "Tracks that crossed", &labels, count as f64);
            }
        }
    }
}

fn add_model_on_camera(metrics: &mut Metrics, model: &ModelStatus, labels: &Labels, figures: &CameraFigures) {
    metrics.add("model_enabled", "Whether it is not paused", labels, f64::from(model.enabled));
    metrics.add("model_failing", "Whether its turns fail", labels, f64::from(model.error.is_some()));
    metrics.add("model_fps", "Results a second, over the last 10 s", labels, figures.fps);
    if model.on.is_some() {
        metrics.add("model_budget_fps", "The crops a second that a cascade may take", labels, figures.target_fps);
    } else {
        metrics.add("model_target_fps", "The rate that was asked for", labels, figures.target_fps);
    }
    metrics.add(
        "model_granted_fps",
        "The rate that overload control and the camera allow",
        labels,
        figures.granted_fps,
    );
    metrics.add(
        "model_needed_fps",
        "The rate that would do, while the present one is too low to follow what moves",
        labels,
        figures.needed_fps,
    );
    for cause in Cause::ALL {
        let is_short = figures.short.as_ref().is_some_and(|short| short.cause == cause);
        let labels = [labels, &[("cause", cause.name())]].concat();
        metrics.add("model_rate_short", "Whether it is short of its rate for that cause", &labels, f64::from(is_short));
    }
    if let Some(lending) = &figures.lending {
        metrics.add("model_max_fps", "The rate up to which time is lent", labels, lending.max_fps);
        metrics.add("model_lent_fps", "The part of its rate that is lent", labels, lending.lent_fps);
        metrics.add("model_lent_results_total", "Results made in lent time", labels, lending.lent_results as f64);
        let help = "New objects that were found in a picture that was judged quiet";
        metrics.add("model_gate_misses_total", help, labels, lending.gate_misses as f64);
        for busy in Busy::ALL {
            let labels = [labels, &[("reason", busy.name())]].concat();
            let help = "Whether the camera is busy for that reason, and so may be lent time";
            metrics.add("model_busy", help, &labels, f64::from(lending.busy == Some(busy)));
        }
    }
    let jitter = figures.jitter_p99_ms.map(|ms| ms / 1e3);
    metrics.add("model_jitter_p99_seconds", "How far an interval strays from the period", labels, jitter);
    metrics.add("model_results_total", "Results made", labels, figures.results as f64);
    metrics.add("model_missed_turns_total", "Ticks that had a frame but got no turn", labels, figures.missed as f64);
    metrics.add(
        "model_dropped_results_total",
        "Results with impossible values, or too late",
        labels,
        figures.dropped_results as f64,
    );
    metrics.histogram("model_latency_seconds", "From capture to result", labels, &figures.latency);
    metrics.histogram("model_inference_seconds", "Time on the device for a result", labels, &figures.inference);
    let is_seeing = figures.current_counts.is_some();
    metrics.add("model_seeing", "Whether its results tell what is there now", labels, f64::from(is_seeing));
    if !is_seeing {
        return;
    }
    for (label, count) in &figures.counts {
        metrics.add(
            "model_objects",
            "What the last result has, while it sees",
            &[labels, &[("label", label)]].concat(),
            *count as f64,
        );
    }
}

fn add_serving(metrics: &mut Metrics, labels: &Labels, serve: &ServeStatus) {
    metrics.add("served_fps", "Clients' requests that ran in a second, over the last 10 s", labels, serve.fps);
    metrics.add("served_budget_fps", "The requests a second that clients may take", labels, serve.target_fps);
    metrics.add("served_granted_fps", "The budget that overload control allows", labels, serve.granted_fps);
    metrics.add(
        "served_rate_short",
        "Whether requests wait for time that is theirs",
        labels,
        f64::from(serve.short.is_some()),
    );
    metrics.add("served_waiting_requests", "Requests that wait for their turn", labels, serve.waiting as f64);
    metrics.add("served_answers_total", "Requests that were answered", labels, serve.answered as f64);
    for (reason, count) in &serve.refused {
        metrics.add(
            "served_refusals_total",
            "Requests that were not",
            &[labels, &[("reason", reason)]].concat(),
            *count as f64,
        );
    }
    let silence = serve.frigate.as_ref().and_then(|frigate| frigate.last_asked_s).map(|seconds| seconds as f64);
    metrics.add("served_frigate_idle_seconds", "Time since Frigate last sent a picture", labels, silence);
    metrics.histogram("served_wait_seconds", "A request's wait for its first turn", labels, &serve.wait);
}

fn add_machine(metrics: &mut Metrics, TelemetryMessage { reading, memory, status, .. }: &TelemetryMessage) {
    metrics.add("process_resident_bytes", "The process's RAM", &[], (memory.process.rss_mb * MIB).round());
    metrics.add("process_gpu_bytes", "The process's GPU memory", &[], (memory.process.gpu_mb * MIB).round());
    metrics.add("shared_memory_bytes", "What all models share", &[], (memory.shared.all.total_mb * MIB).round());
    metrics.add("ram_used_bytes", "The machine's RAM in use", &[], scaled(reading.ram_used_mb, MIB));
    metrics.add("ram_size_bytes", "The machine's RAM", &[], scaled(reading.ram_total_mb, MIB));
    metrics.add("swap_used_bytes", "Swap in use", &[], scaled(reading.swap_used_mb, MIB));
    metrics.add("throttled", "Whether a clock is held down for heat", &[], f64::from(reading.throttled.is_some()));
    for (core, load) in reading.cpu_load_pct.iter().flatten().enumerate() {
        metrics.add("cpu_load_ratio", "A core's load", &[("core", &core.to_string())], scaled(*load, 0.01));
    }
    for (sensor, degrees) in reading.real_temps_c() {
        metrics.add("temperature_celsius", "A sensor's reading", &[("sensor", sensor)], degrees);
    }
    for (rail, milliwatts) in &reading.power_mw {
        metrics.add("power_watts", "A rail's power", &[("rail", rail)], *milliwatts as f64 / 1e3);
    }
    for gpu in &status.gpus {
        if let Some(discrete) = &gpu.reading {
            add_gpu(metrics, gpu.index, discrete.load_pct, discrete.mhz, discrete.memory_used_mb);
        }
    }
    if status.gpus.iter().all(|gpu| gpu.reading.is_none()) {
        add_gpu(metrics, 0, reading.gpu_load_pct, reading.gpu_mhz, None);
    }
}

fn add_gpu(metrics: &mut Metrics, index: usize, load_pct: Option<u64>, mhz: Option<u64>, used_mb: Option<u64>) {
    let labels = [("gpu", &*index.to_string())];
    metrics.add("gpu_load_ratio", "A GPU's load", &labels, scaled(load_pct, 0.01));
    metrics.add("gpu_clock_hertz", "A GPU's clock", &labels, scaled(mhz, 1e6));
    metrics.add("gpu_memory_used_bytes", "A GPU's memory in use by all processes", &labels, scaled(used_mb, MIB));
}
