//! Faults, signals, systemd, and the commands that look at a machine.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;

use crate::support::*;

fn on_tensorrt(more: &str) -> Project {
    let mut project = Project::new();
    Standin::install(&mut project, "8.2.1");
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure("tensorrt", &format!("{}fps = 30\nslices = 1\n{more}", MeanColor::TABLE));
    project
}

#[test]
fn a_hang_or_a_sticky_error_is_published_or_spooled_and_ends_it_with_status_1() {
    let mut broker = Broker::new();
    broker.start(true);
    let proxy = Proxy::start(broker.port, Traffic::IsCut);
    let mut project = on_tensorrt(&proxy.table());
    let hung = project.set("STANDIN_FAULT", "hang:12").run(&["run", "tasuki.toml", "--print"], 1);
    hung.assert_logged(&["error: model m: an inference has hung", "wait in the spool"]);

    proxy.set(Traffic::Passes);
    let lost = project.set("STANDIN_FAULT", "sticky:60").run(&["run", "tasuki.toml", "--print"], 1);
    let _again = project.set("STANDIN_FAULT", "").appliance();
    for (run, cause) in [(hung, "has hung"), (lost, "CUDA_ERROR_ILLEGAL_ADDRESS")] {
        let printed = run.messages();
        let is_its = |message: &serde_json::Value| message["boot"] == printed[0]["boot"];
        let event = broker.wait_for_message("tasuki/gate/events", |event| is_its(event) && event["event"] == "failure");
        assert!(event["reason"].as_str().unwrap().contains(cause), "{event}");
        let delivered = broker.messages("tasuki/gate/models/m/result");
        let results = run.results("m");
        assert!(!results.is_empty() && results.iter().all(|result| delivered.contains(result)));
    }
}

#[test]
fn a_hang_before_the_start_ends_it_too() {
    on_tensorrt("")
        .set("STANDIN_FAULT", "hang-at-start:2")
        .run(&["run", "tasuki.toml"], 1)
        .assert_logged(&["model m: an inference has hung"]);
}

#[test]
fn a_model_that_fails_alone_is_retried_while_the_other_goes_on() {
    let mut project =
        on_tensorrt(&format!("{}fps = 30\nslices = 2\n{HTTP}", MeanColor::TABLE.replace("models.m", "models.n")));
    let broken = project.path("broken");
    let mut running = project.set("STANDIN_BROKEN", &broken).appliance();
    running.wait_for_results("n", 3);
    project.write("broken", "model n");
    let failed = running.wait_for_messages("event", "model_failed", 1).remove(0);
    assert!(failed["model"] == "n" && failed["reason"].as_str().unwrap().contains("cuGraphLaunch failed"), "{failed}");
    let status = running.site().wait_for_status("the failure", |status| status["models"]["n"]["state"] == "failing");
    running.wait_for_results("m", status["models"]["m"]["results"].as_u64().unwrap() as usize + 40);
    assert_eq!(running.site().text("/healthz"), "ok\n");
    std::fs::remove_file(broken).unwrap();
    running.wait_for_messages("event", "model_back", 1);
    running.terminate();
    let of_n: Vec<_> = running.messages().into_iter().filter(|message| message["model"] == "n").collect();
    assert_eq!(of_n.iter().filter(|message| message["event"] == "model_failed").count(), 1);
    assert_no_gap(&of_n.into_iter().filter(|message| message["type"] == "result").collect::<Vec<_>>());
}

#[test]
fn a_model_that_failed_on_its_camera_is_ready_once_it_only_serves() {
    let model = MeanColor::TABLE.replace("models.m", "models.n");
    let mut project = on_tensorrt(&format!("{model}fps = 30\nslices = 1\n{HTTP}"));
    let broken = project.path("broken");
    let mut running = project.set("STANDIN_BROKEN", &broken).appliance();
    running.wait_for_results("n", 1);
    project.write("broken", "model n");
    running.wait_for_messages("event", "model_failed", 1);
    let text = std::fs::read_to_string(project.path("tasuki.toml")).unwrap();
    project.write("tasuki.toml", text.replace("fps = 30\nslices = 1", "slices = 1\ncamera = []\nserve = {}"));
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    wait_for("readiness", || (running.site().ask("/v2/models/n/ready", "").0 == 200).then_some(()));
}

#[test]
fn running_out_of_memory_later_is_a_failure_of_that_model() {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, "8.2.1");
    project.write("mean.onnx", MeanColor::default().onnx());
    // Its frames are larger than those that it warmed up on, so the first needs a new buffer.
    let camera =
        "source = 'gst://videotestsrc is-live=true ! video/x-raw,format=BGRx,width=1920,height=1080,framerate=5/1'";
    let runtime = "backend = 'tensorrt'\nfast_paths = false";
    project.configure_with(runtime, camera, &format!("{}slices = 1\n{HTTP}", MeanColor::TABLE));
    project.run(&["build", "tasuki.toml"], 0);
    let rehearsal = project.run(&["run", "tasuki.toml", "--duration", "0.1"], 0);
    let mut calls = standin.take_calls();
    calls.retain(|call| call.process == rehearsal.id() && call.thread == "starting");
    let allocations_at_the_start = Standin::details(&calls, "cuMemAlloc_v2").len();
    let mut running = project.set("STANDIN_FAULT", format!("oom:{allocations_at_the_start}")).appliance();
    let failed = running.wait_for_messages("event", "model_failed", 1).remove(0);
    assert!(failed["reason"].as_str().unwrap().contains("CUDA_ERROR_OUT_OF_MEMORY"), "{failed}");
    assert_eq!(running.site().ask("/healthz", ""), (503, b"every model is failing\n".into()));
    running.terminate();
}

#[test]
fn sighup_applies_rates_and_thresholds_and_a_wrong_file_changes_nothing() {
    let project = Project::new();
    write_scene(&project);
    let configure = |lines: &str| project.configure("cpu", &format!("{CROWD}{lines}\n{HTTP}"));
    configure("fps = 5\nthreshold = 0.95");
    let running = project.appliance();
    let site = running.site();
    site.wait_for_status("a result", |status| status["models"]["m"]["sees"] == "nothing");
    configure("fps = 15");
    running.signal(Signal::HUP);
    site.wait_for_status("the reload", |status| {
        status["models"]["m"]["target_fps"] == 15.0 && status["models"]["m"]["sees"] == "100 person"
    });
    assert!(!running.log().contains("take a restart"));
    configure("fps = 2\ntreshold = 1");
    running.signal(Signal::HUP);
    running.wait_for_log("The running settings are kept");
    assert_eq!(site.status()["models"]["m"]["target_fps"], 15.0);
    configure("fps = 2\nclasses = ['persn']");
    running.signal(Signal::HUP);
    running.wait_for_log("The nearest is \"person\". The running settings are kept");
    assert_eq!(site.status()["models"]["m"]["target_fps"], 15.0);
}

#[test]
fn a_step_of_the_wall_clock_moves_only_the_times_that_are_published() {
    let mut project = Project::new();
    project.configure("sim", "[models.m]\nsim_ms = 1\nfps = 10");
    set_wall_clock(&mut project, "+0");
    let mut running = project.appliance();
    let mut results = running.wait_for_messages("type", "result", 5);
    for step in ["-9y", "+9y"] {
        set_wall_clock(&mut project, step);
        results = running.wait_for_messages("type", "result", results.len() + 10);
    }
    let years = results.chunk_by(|a, b| a["time"].as_str().unwrap()[..4] == b["time"].as_str().unwrap()[..4]);
    assert!(years.count() >= 3);
    // Ticks that had followed the clock would have stopped, or would now take every frame.
    assert!(results.last().unwrap()["frame"].as_u64() >= Some(3 * results.len() as u64 - 8));
    assert!(running.messages().iter().all(|message| message["type"] == "result"));
}

#[test]
fn systemd_hears_of_the_start_and_is_fed_even_with_no_camera() {
    let mut project = Project::new();
    let socket = UnixDatagram::bind(project.path("notify")).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    project.configure_with("", "source = '/dev/video99'", "[models.m]\nsim_ms = 1");
    let path = project.path("notify");
    let running = project.set("NOTIFY_SOCKET", path).appliance();
    let hear = |text: &str| {
        let mut bytes = [0; 512];
        while !socket.recv(&mut bytes).map(|length| String::from_utf8_lossy(&bytes[..length]).contains(text)).unwrap() {
        }
    };
    ["EXTEND_TIMEOUT_USEC=", "READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
    running.signal(Signal::TERM);
    hear("STOPPING=1");
}

#[test]
fn selftest_passes_on_a_sound_gpu_and_fails_on_a_broken_one() {
    let mut project = on_tensorrt("");
    let report = project.run(&["selftest"], 0).output();
    assert!(
        ["tensorrt 8.2.1 on Stand-in TX2", "ok    preprocessing", "ok    FP16, sliced", "ok    two in turn"]
            .iter()
            .all(|part| report.contains(part)),
        "{report}"
    );
    let report = project.set("STANDIN_FAULT", "nan").run(&["selftest"], 1).output();
    assert!(report.contains("FAIL  preprocessing") && report.contains("FAIL  FP16, whole"), "{report}");
    assert!(project.set("STANDIN_FAULT", "no-device").run(&["selftest"], 1).output().contains("FAIL  back end"));
}

#[test]
fn doctor_names_what_is_missing_with_the_command_that_mends_it() {
    let mut project = on_tensorrt("");
    assert!(project.run(&["doctor"], 0).output().contains("the shim compiles"));
    project.write_script("nvpmodel", "echo 'NV Power Mode: MAXQ'");
    let path = format!("{}:{}", project.path("").display(), std::env::var("PATH").unwrap());
    project
        .set("PATH", path)
        .set("CXX", "absent")
        .set("GST_PLUGIN_SYSTEM_PATH_1_0", "/absent")
        .set("GST_REGISTRY", "/dev/null");
    set_wall_clock(&mut project, "-9y");
    let report = project.run(&["doctor"], 1).output();
    for remedy in
        ["apt install g++", "apt install gstreamer1.0-plugins-base", "nvpmodel -m 0", "timedatectl set-ntp true"]
    {
        assert!(report.contains(remedy), "{report}");
    }
}
