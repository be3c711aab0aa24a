//! What each model costs.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::*;

fn assert_adds_up(report: &Value) -> f64 {
    let number = |value: &Value| value.as_f64().unwrap();
    let models: f64 = report["models"].as_object().unwrap().values().map(|model| number(&model["total_mb"])).sum();
    let rows = models
        + number(&report["shared"]["ram_mb"])
        + number(&report["shared"]["gpu_mb"])
        + number(&report["unattributed_mb"]);
    let process = number(&report["process"]["rss_mb"]) + number(&report["process"]["gpu_mb"]);
    assert_close(&[rows], &[process], 0.1);
    number(&report["unattributed_mb"]) / process
}

/// What the stand-in had handed out when the last engine ran, other than scratch blocks.
fn bytes_held(standin: &Standin) -> u64 {
    let calls = standin.take_clean_calls();
    let last = calls.iter().rposition(|call| call.name == "enqueue").unwrap();
    let mut held = BTreeMap::new();
    for call in calls[..=last].iter().filter(|call| call.process == calls[last].process) {
        match (&*call.name, call.detail.split_once([' ', '='])) {
            ("held", Some((address, bytes))) => held.insert(address, bytes.parse::<u64>().unwrap()),
            ("enqueue", Some((_, scratch))) => held.remove(scratch),
            ("released", _) => held.remove(&*call.detail),
            _ => None,
        };
    }
    held.values().sum()
}

#[test]
fn each_models_gpu_bytes_are_those_that_the_driver_handed_out() {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, "8.2.1");
    write_scene(&project);
    project.write("mean.onnx", MeanColor::default().onnx());
    let models =
        [format!("{}slices = 3\n", MeanColor::TABLE), format!("{}slices = 1\n", CROWD.replace("models.m", "models.n"))];
    let alone = models.each_ref().map(|model| {
        project.configure("tensorrt", model);
        project.report("memory");
        bytes_held(&standin)
    });
    project.configure("tensorrt", &models.concat());
    let report = project.report("memory");
    assert_eq!(["m", "n"].map(|model| report["models"][model]["gpu_bytes"].as_u64().unwrap()), alone);
    assert_eq!(bytes_held(&standin), alone[0] + alone[1]);
    assert!(report["unified"] == true && report["models"]["m"]["scratch_shared"] == true && alone[0] != alone[1]);
    assert_adds_up(&report);

    let report = project.set("STANDIN_DEVICES", "4000").report("memory");
    assert!(report["unified"] == false && report["process"]["gpu_source"] == "nvml", "{report}");
    assert_eq!(report["shared"]["runtime"]["gpu_mb"], 200.0, "the stand-in's context");
    assert_adds_up(&report);
    assert!(project.run(&["memory", "tasuki.toml"], 0).output().contains("As separate processes"));
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn copies_of_one_model_are_of_one_size_in_any_order_and_little_is_unattributed() {
    let data = test_data();
    let project = Project::new();
    let mut sizes = Vec::new();
    for order in [["a", "b", "c", "other"], ["other", "c", "a", "b"]] {
        let file =
            |name| data.join("models").join(if name == "other" { "version-RFB-320.onnx" } else { "yolox_nano.onnx" });
        project.configure(
            "cpu",
            &order.map(|name| format!("[models.{name}]\nfile = {:?}\nslices = 1\n", file(name))).concat(),
        );
        let report = project.report("memory");
        assert!(assert_adds_up(&report).abs() < 0.1, "{report}");
        sizes.extend(["a", "b", "c"].map(|name| report["models"][name]["total_mb"].as_f64().unwrap()));
    }
    assert!(sizes[0] > 3.5, "its file alone has that much");
    assert_close(&sizes, &[sizes[0]; 6], 0.01 * sizes[0]);
}

#[test]
fn a_model_that_would_pass_the_limit_is_refused_before_it_is_read() {
    let project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    std::fs::File::create(project.path("large.onnx")).unwrap().set_len(900 << 20).unwrap();
    let configure = |more: &str| {
        project.configure_with(
            "backend = 'cpu'\nmemory_limit = '0.5 GiB'",
            "source = 'test://'",
            &format!("{}{more}", MeanColor::TABLE),
        )
    };
    configure("");
    project.run(&["run", "tasuki.toml", "--duration", "0.1"], 0);
    configure("[models.large]\nfile = 'large.onnx'");
    project
        .run(&["run", "tasuki.toml"], 2)
        .assert_logged(&["model large: it needs 900.0 MiB more of RAM", "are left: `memory_limit` is 512 MiB"]);
}

#[test]
fn the_limit_holds_on_a_discrete_gpu_too() {
    let mut project = Project::new();
    Standin::install(&mut project, "10.3.0");
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure_with("backend = 'tensorrt'\nmemory_limit = '150MiB'", "source = 'test://'", MeanColor::TABLE);
    project
        .set("STANDIN_DEVICES", "4000")
        .run(&["memory", "tasuki.toml"], 2)
        .assert_logged(&["model m on GPU 0: it needs", "of GPU 0's memory"]);
}

#[test]
fn the_same_figures_are_in_telemetry_and_in_the_record() {
    let project = Project::new();
    project.write("mean.onnx", MeanColor { dynamic: true, ..MeanColor::default() }.onnx());
    project.configure(
        "cpu",
        &format!("{}input_size = 512\nfps = 2\n{HTTP}[telemetry]\ninterval = '100ms'", MeanColor::TABLE),
    );
    let expected = project.report("memory")["models"]["m"]["io_mb"].as_f64().unwrap();
    assert_eq!(expected, 3.0, "three planes of 512 × 512 floats");
    let mut running = project.start(&["run", "tasuki.toml", "--record", "memory.csv"]);
    let status = running.site().status();
    assert_eq!(status["memory"]["models"]["m"]["io_mb"], expected);
    assert_eq!(status["memory"]["models"]["m"]["total_mb"], status["models"]["m"]["memory_mb"]);
    wait_for("rows", || {
        (std::fs::read_to_string(project.path("memory.csv")).unwrap().lines().count() > 3).then_some(())
    });
    running.terminate();
    for row in csv::Reader::from_path(project.path("memory.csv")).unwrap().deserialize::<BTreeMap<String, String>>() {
        assert_eq!(row.unwrap()["models.m.io_mb"].parse(), Ok(expected));
    }
}

#[test]
fn separate_processes_each_pay_for_their_own_camera() {
    let project = Project::new();
    project.launch(
        "videotestsrc num-buffers=20 ! video/x-raw,width=1280,height=720 ! jpegenc ! avimux ! filesink location=a.avi",
    );
    let models = "[models.a]\nsim_ms = 1\n[models.b]\nsim_ms = 1";
    let separate_beyond_one = |source: &str| {
        project.configure_with("backend = 'sim'", &format!("source = '{source}'"), models);
        let report = project.report("memory");
        let one = report["process"]["rss_mb"].as_f64().unwrap() + report["cameras_mb"].as_f64().unwrap_or(0.0);
        report["separate_processes_mb"].as_f64().unwrap() - one
    };
    assert!(separate_beyond_one("a.avi") > separate_beyond_one("test://") + 1.3, "a picture alone has that much");
}
