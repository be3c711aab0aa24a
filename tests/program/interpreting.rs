//! One interpreter behind `run`, `infer` and serving, and what it does with odd outputs and new weights.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const ONCE: &str = "source = 'walk'\nfps = 10\nrealtime = false";
const WHOLE_PICTURE: &str = "polygon = [[0, 0], [1, 0], [1, 1], [0, 1]]";

/// What a message says, without when and by which process it was said.
fn content(message: &Value) -> Value {
    let mut fields = message.as_object().unwrap().clone();
    fields.retain(|key, _| !["boot", "time", "infer_ms", "latency_ms", "file"].contains(&key.as_str()));
    fields.into()
}

#[test]
fn run_on_a_recording_and_infer_give_the_same_results_and_events() {
    let project = Project::new();
    write_scene(&project);
    let places =
        format!("[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n[models.m.zones.all]\n{WHOLE_PICTURE}");
    project.configure_with("backend = 'cpu'", ONCE, &format!("{WALKER}snapshots = true\n{places}"));
    let run = project.run(&["run", "tasuki.toml", "--print"], 0).messages();
    let inferred = project.run(&["infer", "tasuki.toml", "m", "walk"], 0).messages();
    for (kind, count) in [("result", 60), ("event", 5)] {
        let of_kind = |messages: &[Value]| -> Vec<Value> {
            messages.iter().filter(|message| message["type"] == kind && message["model"] == "m").map(content).collect()
        };
        assert_eq!(of_kind(&run).len(), count);
        assert_eq!(of_kind(&run), of_kind(&inferred));
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn run_infer_and_a_posted_picture_give_the_same_detections() {
    let project = Project::new();
    let picture = std::fs::read(test_data().join("images/vtest_200.png")).unwrap();
    project.write("walk/0.png", &picture);
    let model = format!("[models.m]\nfile = '{}'\n", test_data().join("models/yolox_nano.onnx").display());
    project.configure_with("backend = 'cpu'", ONCE, &model);
    let detections = project.run(&["run", "tasuki.toml", "--print"], 0).results("m")[0]["detections"].clone();
    assert!(detections.as_array().unwrap().len() >= 3, "{detections}");
    assert_eq!(project.infer("walk")["detections"], detections);
    assert_eq!(project.infer("walk/0.png")["detections"], detections);

    project.configure("cpu", &format!("{model}fps = 0.1\n[models.m.serve]\n{HTTP}"));
    let running = project.appliance();
    let (status, posted) = running.site().post("/api/models/m/infer", "", &picture);
    assert_eq!((status, &posted["detections"]), (200, &detections));
}

#[test]
fn a_score_above_1_on_one_camera_drops_that_result_and_counts_nobody_again() {
    let project = Project::new();
    let slopes = [[0.0; 6], [0.0; 6], [0.0, 0.0, 0.0, 0.0, 0.12, 0.0]];
    project.write("walker.onnx", detector(&[[4.0, 4.0, 8.0, 12.0, 0.9, 0.0]], slopes));
    for index in 0..200 {
        project.write_picture(&format!("walk/{index:03}.png"), [0; 3]);
        project.write_picture(&format!("odd/{index:03}.png"), [0, 0, if index % 20 == 10 { 255 } else { 0 }]);
    }
    let zones =
        ["front", "back"].map(|camera| format!("[models.m.zones.{camera}]\ncamera = '{camera}'\n{WHOLE_PICTURE}\n"));
    // The third camera, which no file ends, keeps the status there to be asked.
    let cameras =
        format!("[cameras.back]\n{}\n[cameras.live]\nsource = 'walk/000.png'\nfps = 1\n", ONCE.replace("walk", "odd"));
    project.configure_with(
        "backend = 'cpu'",
        ONCE,
        &format!("{cameras}{WALKER}camera = 'all'\n{}{HTTP}", zones.concat()),
    );
    let mut running = project.appliance();
    running.wait_for_messages("event", "camera_ended", 2);
    let model = running.site().status()["models"]["m"].clone();
    for (camera, dropped) in [("front", 0), ("back", 10)] {
        let figures = &model["cameras"][camera];
        assert_eq!(
            json!([figures["results"], figures["dropped_results"], model["zones"][camera]["in"]]),
            json!([200 - dropped, dropped, 1])
        );
    }
    assert_eq!(model["dropped_results"], 10);
    assert!(
        running.site().text("/metrics").contains("tasuki_model_dropped_results_total{model=\"m\",camera=\"back\"} 10")
    );
    assert!(!running.output().contains("model_failed"));
    running.assert_logged(&["model m on back: dropping the result for frame 10"]);
}

#[test]
fn a_reload_to_weights_that_number_the_classes_differently_leaves_a_person_in_the_zone_for_people() {
    let project = Project::new();
    let configure = |class_id: u8, labels: &str| {
        project.write("walker.onnx", detector(&[[4.0, 4.0, 8.0, 12.0, 0.9, class_id.into()]], [[0.0; 6]; 3]));
        let zones = ["person", "car"]
            .map(|label| format!("[models.m.zones.{label}]\nclasses = ['{label}']\n{WHOLE_PICTURE}\n"));
        project.configure("cpu", &format!("{WALKER}fps = 20\nlabels = {labels}\n{}{HTTP}", zones.concat()));
    };
    configure(0, "['person', 'car']");
    let mut running = project.appliance();
    running.wait_for_messages("event", "zone_enter", 1);
    configure(1, "['car', 'person']");
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    let results = running.wait_for_results("m", running.results("m").len() + 10);
    let found = &results.last().unwrap()["detections"][0];
    assert_eq!(json!([found["label"], found["class_id"], found["track_id"]]), json!(["person", 1, 1]));
    let zones = running.site().status()["models"]["m"]["zones"].clone();
    assert_eq!(json!([zones["person"]["in"], zones["person"]["occupancy"], zones["car"]["in"]]), json!([1, 1, 0]));
}

#[test]
fn a_recording_goes_on_at_once_after_a_long_run_of_impossible_results() {
    let project = Project::new();
    let slopes = [[0.0; 6], [0.0; 6], [0.0, 0.0, 0.0, 0.0, 0.5, 0.0]];
    project.write("walker.onnx", detector(&[[4.0, 4.0, 8.0, 12.0, 0.9, 0.0]], slopes));
    for index in 0..100 {
        project.write_picture(&format!("walk/{index:03}.png"), [0, 0, if (20..80).contains(&index) { 255 } else { 0 }]);
    }
    project.configure_with("backend = 'cpu'", ONCE, &format!("{WALKER}track = true\n[models.other]\nsim_ms = 1"));
    let run = project.run(&["run", "tasuki.toml", "--print"], 0);
    let frames: Vec<_> = run.results("m").iter().map(|result| result["frame"].as_u64().unwrap()).collect();
    assert_eq!(frames, (0..20).chain(80..100).collect::<Vec<_>>());
    assert_eq!(["model_failed", "model_back"].map(|event| run.output().matches(event).count()), [1, 1]);
    let inferred = project.run(&["infer", "tasuki.toml", "m", "walk"], 2);
    inferred.assert_logged(&["the results of 60 of its 100 frames were dropped"]);
    assert!(inferred.results("m").iter().map(content).eq(run.results("m").iter().map(content)));
}
