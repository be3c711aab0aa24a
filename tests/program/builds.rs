//! How engines are built: what a build is given, what is kept of it, and when none may start.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

const COLOR: [u8; 3] = [30, 200, 90];
const INFER: [&str; 4] = ["infer", "tasuki.toml", "m", "color.png"];

fn set_up(version: &str, lines: &str) -> (Project, Standin) {
    Standin::with_mean_color(version, COLOR, lines)
}

fn configure(project: &Project, models: &str) {
    Standin::configure(project, "source = 'color.png'\nfps = 30", models);
}

fn builds(standin: &Standin) -> Vec<String> {
    Standin::details(&standin.take_calls(), "build").into_iter().map(String::from).collect()
}

#[test]
fn a_graph_that_pools_gets_cudnn_at_once_where_tensorrt_needs_it() {
    for (version, with_pool) in [("8.0.1", "cudnn"), ("8.2.1", "cudnn"), ("8.5.2", "none"), ("10.3.0", "none")] {
        let (project, standin) = set_up(version, "slices = 3");
        let run = project.run(&INFER, 0);
        assert!(!run.log().contains("WARN"), "{}", run.log());
        // Only the last slice has the pool.
        let last = format!("fp16 libraries={with_pool} timings=2");
        assert_eq!(builds(&standin), ["fp16 libraries=none timings=0", "fp16 libraries=none timings=1", &last]);
    }
}

#[test]
fn a_failed_build_keeps_its_timings_and_later_slices_do_not_fail_as_it_did() {
    for version in ["8.5.2", "8.6.2"] {
        let (mut project, standin) = set_up(version, "slices = 3");
        project.set("STANDIN_FAULT", "needs-cudnn").run(&INFER, 0).assert_logged(&["now with cuDNN"]);
        let with_cudnn = |timings: usize| format!("fp16 libraries=cudnn timings={timings}");
        assert_eq!(builds(&standin), ["fp16 libraries=none timings=0", &with_cudnn(1), &with_cudnn(2), &with_cudnn(3)]);

        configure(&project, MeanColor::TABLE);
        MeanColor::assert_sees(&project.infer("color.png"), COLOR, 0.01);
        assert_eq!(builds(&standin), [with_cudnn(4)]);
    }
}

#[test]
fn cublas_is_added_only_when_nothing_else_has_helped() {
    let (mut project, standin) = set_up("8.2.1", "");
    project.set("STANDIN_FAULT", "needs-cublas").run(&INFER, 0).assert_logged(&["now with cuBLAS"]);
    let libraries: Vec<String> = builds(&standin).iter().map(|build| build.split(' ').nth(1).unwrap().into()).collect();
    assert_eq!(libraries, ["libraries=cudnn", "libraries=cudnn", "libraries=all"]);
}

#[test]
fn a_build_that_lacks_workspace_gets_more_and_no_library() {
    for version in ["7.1.3", "8.5.2", "10.3.0"] {
        let (mut project, standin) = set_up(version, "");
        let run = project.set("STANDIN_FAULT", "needs-workspace").run(&INFER, 0);
        run.assert_logged(&["now with a larger workspace"]);
        MeanColor::assert_sees(&run.messages()[0], COLOR, 0.01);
        let calls = standin.take_clean_calls();
        let [usual, larger] = Standin::details(&calls, "workspace")[..] else { panic!("{version}: {calls:?}") };
        assert_eq!(larger.parse::<usize>().unwrap(), 4 * usual.parse::<usize>().unwrap());
        assert!(version == "7.1.3" || Standin::details(&calls, "build")[1].contains("libraries=none"));
    }
}

#[test]
fn a_graph_that_no_attempt_can_build_is_refused_and_not_blamed_on_memory() {
    let (mut project, _) = set_up("8.2.1", "");
    let run = project.set("STANDIN_FAULT", "no-kernel").run(&INFER, 2);
    run.assert_logged(&["Could not find any implementation for node Conv", "onnxsim"]);
    assert!(!run.log().contains("swap"), "{}", run.log());
}

#[test]
fn a_builder_that_lacks_memory_is_not_given_more_to_hold_nor_started_for_ever() {
    for (fault, cause) in [("builder-crash", "the engine builder died"), ("builder-oom", "OutOfMemory")] {
        let (mut project, standin) = set_up("8.5.2", "");
        project.set("STANDIN_FAULT", fault);
        for _ in 0..2 {
            project.run(&INFER, 1).assert_logged(&[cause, "add swap"]);
        }
        // Status 2 is the one after which the service is not restarted.
        project.run(&["run", "tasuki.toml"], 2).assert_logged(&["has died 2 times", "`tasuki build`"]);
        assert_eq!(builds(&standin), ["fp16 libraries=none timings=0"; 2]);
        project.set("STANDIN_FAULT", "").run(&["build", "tasuki.toml"], 0);
        MeanColor::assert_sees(&project.infer("color.png"), COLOR, 0.01);
    }
}

#[test]
fn a_fault_of_the_gpu_in_a_build_is_not_blamed_on_the_model() {
    let (mut project, standin) = set_up("8.5.2", "");
    project.set("STANDIN_FAULT", "builder-cuda-error").run(&INFER, 1).assert_logged(&["timed out", "try again"]);
    project.set("STANDIN_FAULT", "").run(&INFER, 0);
    assert_eq!(builds(&standin), ["fp16 libraries=none timings=0"; 2]);
}

#[test]
fn a_model_that_tensorrt_cannot_read_is_refused_before_any_other_is_built() {
    let second = MeanColor::TABLE.replace("models.m", "models.n").replace("mean.onnx", "hardmax.onnx");
    let (project, standin) = set_up("8.2.1", &second);
    project.write("hardmax.onnx", MeanColor { extra: Some(("", "Hardmax")), ..Default::default() }.onnx());
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["model n", "Hardmax"]);
    assert!(builds(&standin).is_empty());
}

/// While the file is there, every build waits, and engines are as slow as beside a builder.
fn hold_builds(project: &mut Project) -> std::path::PathBuf {
    let file = project.write("hold", "");
    project.set("STANDIN_BUILD_WAITS_FOR", &file);
    file
}

#[test]
fn the_first_start_shows_what_is_being_built_and_for_how_long() {
    let (mut project, _) = set_up("8.2.1", "slices = 2\nfps = 5");
    let notify = project.path("notify");
    let socket = UnixDatagram::bind(&notify).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let hold = hold_builds(project.set("NOTIFY_SOCKET", notify));
    let mut running = project.appliance();
    wait_for("systemd to be told", || {
        let mut bytes = [0; 512];
        let length = socket.recv(&mut bytes).unwrap();
        let status = String::from_utf8_lossy(&bytes[..length]).into_owned();
        let (_, time) = status.split_once("building model m: an FP16 engine for slice 1 of 2, ")?;
        Some(()).filter(|()| time.contains("s so far") && !time.starts_with("0s"))
    });
    drop(socket);
    std::fs::remove_file(hold).unwrap();
    running.wait_for_results("m", 1);
    running.assert_logged(&["can take 20 minutes or more", "for slice 2 of 2: done in "]);
}

#[test]
fn a_build_beside_running_models_is_shown_and_blamed_and_keeps_no_timings() {
    let first = format!("{}fps = 30\nslices = 1\n{HTTP}", MeanColor::TABLE);
    let second = MeanColor::TABLE.replace("models.m", "models.n") + "fps = 1\nslices = 2\n";
    let (mut project, standin) = set_up("8.5.2", "");
    configure(&project, &first);
    let hold = hold_builds(&mut project);
    std::fs::remove_file(&hold).unwrap();
    let mut running = project.appliance();
    let site = running.site();

    std::fs::write(&hold, "").unwrap();
    configure(&project, &format!("{first}{second}"));
    running.signal(Signal::HUP);
    let is_building = |status: &Value| status["loading"] == "building model n: an FP16 engine for slice 1 of 2";
    site.wait_for_status("the build", |status| is_building(status) && status["loading_s"].as_u64() > Some(0));
    let blames_build = |event: &Value| event["event"] == "rate_short" && event["cause"] == "build";
    wait_for("the build to be blamed", || running.messages().into_iter().find(blames_build));
    std::fs::remove_file(&hold).unwrap();
    running.wait_for_results("n", 1);

    // A build in another process is disturbed just as much.
    project.write(
        "other.toml",
        std::fs::read_to_string(project.path("tasuki.toml")).unwrap().replace("slices = 2", "slices = 3"),
    );
    project.run(&["build", "other.toml"], 0);
    let builds = builds(&standin);
    assert!(builds.len() > 3 && builds[1..].iter().all(|build| build.ends_with("timings=1")), "{builds:?}");
}

/// A heavy model beside a light one whose rate a command raises, so that the heavy one would be better in slices.
fn run_until_slices_are_wanted(project: &mut Project, broker: &Broker) -> Running {
    let heavy = MeanColor::TABLE.replace("models.m", "models.heavy");
    let models =
        format!("[models.light]\nsim_ms = 1\nfps = 1\n{heavy}fps = 1\n{HTTP}{}commands = true", broker.table());
    configure(project, &models);
    let mut running = project.set("STANDIN_NODE_MS", "8").appliance();
    running.wait_for_results("heavy", 1);
    assert_eq!(running.site().status()["models"]["heavy"]["slices"], 1);
    wait_for("the command to be heard", || {
        broker.publish("tasuki/gate/models/light/set", r#"{"fps":20}"#, false);
        broker.texts("tasuki/gate/reply").pop()
    });
    running
}

#[test]
fn on_a_jetson_no_build_starts_by_itself_beside_running_models() {
    let (mut project, standin) = set_up("8.2.1", "");
    let mut broker = Broker::new();
    broker.start(true);
    let mut running = run_until_slices_are_wanted(&mut project, &broker);
    let advises_slices = |status: &Value| status["plan"]["advice"].to_string().contains("slices");
    running.site().wait_for_status("advice", advises_slices);
    // Neither does a reload that asks for nothing new start one.
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    let count = running.results("heavy").len();
    running.wait_for_results("heavy", count + 3);
    assert_eq!(running.site().status()["models"]["heavy"]["slices"], 1);
    running.terminate();
    assert_eq!(builds(&standin).len(), 1);
}

#[test]
fn on_a_discrete_gpu_better_slices_are_built_beside_running_models() {
    let (mut project, _) = set_up("10.3.0", "");
    let mut broker = Broker::new();
    broker.start(true);
    let running = run_until_slices_are_wanted(project.set("STANDIN_DEVICES", "4000"), &broker);
    running.site().wait_for_status("slices", |status| status["models"]["heavy"]["slices"].as_u64() > Some(1));
}
