//! Several GPUs.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

/// GPU 0 is nearly full, and the least busy.
fn four_gpus() -> (Project, Standin) {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, "10.3.0");
    project.set("STANDIN_DEVICES", "90,4000,7000,4000").write("mean.onnx", MeanColor::default().onnx());
    (project, standin)
}

fn model(name: &str, lines: &str) -> String {
    format!("{}slices = 1\n{lines}\n", MeanColor::TABLE.replace("models.m", &format!("models.{name}")))
}

#[test]
fn auto_spreads_the_models_and_keeps_off_a_full_gpu() {
    let (project, standin) = four_gpus();
    project.configure("tensorrt", &["a", "b", "c"].map(|name| model(name, "")).concat());
    let placements = project.report("plan")["placements"].take();
    assert_eq!(["a", "b", "c"].map(|name| placements[name]["devices"][0].as_u64().unwrap()), [1, 2, 3]);
    let calls = standin.take_clean_calls();
    assert!(!Standin::details(&calls, "cuDevicePrimaryCtxRetain").contains(&"0"), "not even a context");

    project.configure("tensorrt", &model("m", "device = 'Most-Free-Memory'"));
    let devices = project.run(&["devices", "tasuki.toml"], 0);
    let reason = "is on device 2: it has the most free memory (42% busy, with 7000 MiB free)";
    assert!(
        devices.output().contains(reason) && devices.output().contains("0: Stand-in GPU, 8192 MiB, 90 free"),
        "{}",
        devices.output()
    );
    devices.assert_logged(&[reason]);
}

#[test]
fn cuda_visible_devices_is_obeyed_and_nvml_is_matched_by_bus_id() {
    let (mut project, _) = four_gpus();
    project.configure("tensorrt", &format!("{}{HTTP}", model("m", "fps = 5")));
    let running = project.set("CUDA_VISIBLE_DEVICES", "0,3").appliance();
    let status = running.site().wait_for_status("a reading", |status| status["gpus"][0]["load_pct"].is_number());
    let gpu = &status["gpus"][0];
    assert_eq!([&gpu["index"], &gpu["bus_id"], &gpu["load_pct"]], [&json!(1), &json!("0000:04:00.0"), &json!(43)]);
}

#[test]
fn copies_share_the_frames_and_results_stay_in_order_though_one_stalls() {
    let (mut project, standin) = four_gpus();
    (0..8).for_each(|step| project.write_picture(&format!("frames/{step}.png"), [step * 30 + 5, 0, 0]));
    project.configure_with(
        "backend = 'tensorrt'",
        "source = 'frames'\nloop = true\nrealtime = false",
        &model("m", "device = [0, 1, 2, 3]"),
    );
    let mut running = project.set("STANDIN_FAULT", "stall:200").appliance();
    let results = running.wait_for_messages("type", "result", 400);
    running.terminate();
    assert_no_gap(&results);
    for (frame, result) in results.iter().enumerate() {
        assert_eq!(result["frame"], frame);
        MeanColor::assert_sees(result, [frame as u8 % 8 * 30 + 5, 0, 0], 0.5);
    }
    assert!(results.iter().any(|result| result["latency_ms"].as_f64() >= Some(1000.0)), "one has stalled");
    let calls = standin.take_clean_calls();
    let streams: BTreeSet<_> = calls
        .iter()
        .filter(|call| call.name == "enqueue" && call.thread == "model m")
        .map(|call| &call.stream)
        .collect();
    assert_eq!(streams.len(), 4);
}

#[test]
fn a_live_camera_does_not_wait_for_a_stalled_copy_and_the_loss_is_logged() {
    let (mut project, _) = four_gpus();
    project.configure_with("backend = 'tensorrt'", "source = 'test://'\nfps = 120", &model("m", "device = [1, 2, 3]"));
    let mut running = project.set("STANDIN_FAULT", "stall:150").appliance();
    running.wait_for_log("WARN model m on front: dropping the result for frame");
    let results = running.wait_for_messages("type", "result", 300);
    assert_no_gap(&results);
    assert!(results.is_sorted_by_key(|result| result["frame"].as_u64()));
}

#[test]
fn a_missing_device_falls_back_loudly_or_is_refused() {
    let (project, _) = four_gpus();
    project.configure("tensorrt", &model("m", "device = 7"));
    project.run(&["build", "tasuki.toml"], 2).assert_logged(&["`device` names [7], but the back end has only 0 to 3"]);
    for (backend, warning) in [
        ("tensorrt", "WARN model m is on device 1: falling back"),
        ("cpu", "WARN model m is on device 0: falling back"),
    ] {
        project.configure_with(&format!("backend = '{backend}'"), "source = 'test://'", &model("m", "device = 7"));
        project.run(&["build", "tasuki.toml"], 0).assert_logged(&[warning]);
    }
}

#[test]
fn plan_gives_four_copies_four_times_the_rate() {
    let project = Project::new();
    let [one, four] = ["0", "[0, 1, 2, 3]"].map(|devices| {
        project.configure_with(
            "",
            "source = 'test://'\nfps = 60",
            &format!("[models.m]\nsim_ms = 100\ndevice = {devices}"),
        );
        project.report("plan")["modes"]["paced"]["models"]["m"]["fps"].as_f64().unwrap()
    });
    assert!(four >= 3.6 * one, "{one} and {four}");
}
