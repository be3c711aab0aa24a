//! What users see of a model while it is being loaded, and of one that is only simulated.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// As `Site::status`, but it fails where that would wait for ever.
fn status_within_a_minute(site: &Site) -> Value {
    let mut stream = TcpStream::connect(&site.0).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    write!(stream, "GET /api/status HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", site.0).unwrap();
    Site::json_answer(stream).1
}

fn has_child(running: &Running) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{}/task", running.id())).unwrap();
    let children = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("children")).ok();
    threads.flatten().filter_map(children).any(|children| !children.is_empty())
}

#[test]
fn the_status_answers_while_a_reload_tries_the_fast_paths_of_another_gpu() {
    let mut project = Project::new();
    Standin::install(&mut project, "10.3.0");
    project.set("STANDIN_DEVICES", "4000,4000").write("mean.onnx", MeanColor::default().onnx());
    let on_gpu = |name: &str, gpu: usize| {
        let table = MeanColor::TABLE.replace("models.m", &format!("models.{name}"));
        format!("{table}slices = 1\nfps = 5\ndevice = {gpu}\n")
    };
    project.configure("tensorrt", &(on_gpu("first", 0) + HTTP));
    let mut running = project.appliance();
    let site = running.site();
    running.wait_for_results("first", 1);

    // A child opens the stand-ins' log as it starts, so with a pipe in its place a trial lasts until that is read.
    project.shell("rm -r state/cache-v1/trials standin.log; mkfifo standin.log");
    project.configure("tensorrt", &(on_gpu("first", 0) + &on_gpu("second", 1) + HTTP));
    running.signal(Signal::HUP);
    wait_for("the trial", || has_child(&running).then_some(()));
    let status = std::panic::catch_unwind(|| status_within_a_minute(&site));
    let mut log = std::fs::File::open(project.path("standin.log")).unwrap();
    std::fs::remove_file(project.path("standin.log")).unwrap();
    std::io::copy(&mut log, &mut std::io::sink()).unwrap();

    let status = status.unwrap();
    assert!(status["loading"].as_str().unwrap().contains("model second"), "{status}");
    assert_eq!(status["backend"]["name"], "tensorrt");
    assert!(status["fast_paths"].as_array().unwrap().iter().any(|path| path["gpu"] == 0), "{status}");
    running.wait_for_results("second", 1);
}

#[test]
fn a_simulated_model_accepts_any_class_and_finds_nothing() {
    let project = Project::new();
    let zone = "[models.m.zones.door]\npolygon = [[0, 0], [1, 0], [1, 1]]\nclasses = ['unicorn']\n";
    project.configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 10\n[models.m.serve]\n{zone}{HTTP}"));
    let mut running = project.appliance();
    let site = running.site();
    assert_eq!(running.wait_for_results("m", 1)[0]["detections"], json!([]));

    let model = site.status()["models"]["m"].take();
    assert_eq!(model["state"], "running");
    assert!(model["threshold"].is_null() && model["memory_mb"].is_null(), "{model}");
    let metadata: Value = serde_json::from_str(&site.text("/v2/models/m")).unwrap();
    assert_eq!(
        [&metadata["platform"], &metadata["inputs"], &metadata["outputs"]],
        [&json!("sim"), &json!([]), &json!([])]
    );
    assert!(!running.log().contains("decoder"), "{}", running.log());
}
