//! What a turn holds, and each fast path with its trial, by the stand-ins' log.

use std::collections::HashSet;

use serde_json::Value;

use crate::sources::BLUE;
use crate::support::*;

pub const INFER: [&str; 4] = ["infer", "tasuki.toml", "m", "color.png"];
pub const COLOR: [u8; 3] = [30, 200, 90];
pub const FULL_HD: &str = "width = 1920\nheight = 1080";
const NV12_BYTES: &str = "3110400";
const THUMBNAIL_BYTES: &str = "15360";

pub fn with_standins(version: &str) -> (Project, Standin) {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, version);
    project.write("mean.onnx", MeanColor::default().onnx());
    project.write_picture("color.png", COLOR);
    (project, standin)
}

pub fn on_jetson(version: &str) -> (Project, Standin) {
    let (mut project, standin) = with_standins(version);
    Gstreamer::System.use_as_jetson_in(&mut project);
    project.set("STANDIN_JETPACK", if ["8.0.1", "8.2.1"].contains(&version) { "4" } else { "6" });
    (project, standin)
}

pub fn runtime(fast_paths: bool) -> String {
    format!("backend = 'tensorrt'\nfallback = false\nfast_paths = {fast_paths}")
}

fn doctor(project: &Project) -> Running {
    project.run(&["doctor"], 0)
}

pub fn warnings(running: &Running) -> Vec<String> {
    running
        .log()
        .lines()
        .filter(|line| line.contains("WARN") && line.contains("not in use"))
        .map(String::from)
        .collect()
}

/// The calls between the third and the sixth result of the model `m`, in whole turns.
fn steady_calls(project: &Project, standin: &Standin) -> (Vec<Call>, Vec<Value>) {
    let mut running = project.appliance();
    running.wait_for_results("n", 3);
    let so_far = running.wait_for_results("m", 3).len();
    standin.take_calls();
    running.wait_for_results("m", so_far + 4);
    let mut calls = standin.take_calls();
    running.terminate();
    let is_end_of_turn = |call: &Call| call.name == "cuEventSynchronize" && call.thread.starts_with("model");
    calls.truncate(calls.iter().rposition(is_end_of_turn).unwrap());
    calls.drain(..calls.iter().position(is_end_of_turn).unwrap());
    (calls, running.messages())
}

pub fn count(calls: &[Call], name: &str) -> usize {
    Standin::details(calls, name).len()
}

#[track_caller]
fn assert_turns_hold_only_gpu_work(calls: &[Call], allowed: &[&str]) {
    let in_turns: HashSet<&str> =
        calls.iter().filter(|call| call.thread.starts_with("model")).map(|call| &*call.name).collect();
    let usual = ["cuLaunchKernel", "enqueue", "cuMemcpyDtoHAsync_v2", "cuEventRecord", "cuEventSynchronize"];
    assert_eq!(in_turns, usual.iter().chain(allowed).copied().collect());
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_yolov8_s_turn_is_one_graph_launch_and_brings_back_only_candidates() {
    let (project, standin) = with_standins("8.2.1");
    let second = MeanColor::TABLE.replace("models.m", "models.n");
    let models =
        format!("{}fps = 2\nslices = 2\n{second}fps = 2\nslices = 1", model_table(&test_data(), "m", "yolov8n_float"));
    project.configure_with(&runtime(true), &format!("source = 'test://'\n{FULL_HD}\nfps = 2"), &models);
    let (calls, _) = steady_calls(&project, &standin);
    assert_turns_hold_only_gpu_work(&calls, &["cuGraphLaunch", "cuMemsetD8Async", "read mapped frame"]);
    assert_eq!(count(&calls, "cuGraphLaunch"), count(&calls, "enqueue"));
    assert_eq!(count(&calls, "cuMemcpyHtoDAsync_v2") + count(&calls, "cuMemAlloc_v2"), 0);
    let back: HashSet<&str> = calls
        .iter()
        .filter(|call| call.name == "cuMemcpyDtoHAsync_v2" && call.thread == "model m")
        .map(|call| &*call.detail)
        .collect();
    assert_eq!(back, HashSet::from(["196608"]));
}

fn two_models() -> String {
    format!(
        "{0}fps = 5\nslices = 1\n{1}fps = 5\nslices = 1",
        MeanColor::TABLE,
        MeanColor::TABLE.replace("models.m", "models.n")
    )
}

#[test]
fn on_the_plain_way_a_frame_is_uploaded_once_and_before_any_turn() {
    let (project, standin) = on_jetson("8.2.1");
    project.configure_with(&runtime(false), &format!("source = 'csi://0'\n{FULL_HD}\nfps = 5"), &two_models());
    let (calls, results) = steady_calls(&project, &standin);
    MeanColor::assert_sees(results.iter().rfind(|message| message["type"] == "result").unwrap(), BLUE, 4.0);
    assert_turns_hold_only_gpu_work(&calls, &["launch layers"]);
    assert_eq!(
        HashSet::from_iter(Standin::details(&calls, "cuMemcpyHtoDAsync_v2")),
        HashSet::<&str>::from([NV12_BYTES])
    );
}

#[test]
fn nvmm_frames_never_pass_through_ram_on_any_jetpack() {
    for (version, is_tiled) in [("8.0.1", false), ("8.2.1", true), ("8.5.2", true), ("10.3.0", false)] {
        let (mut project, standin) = on_jetson(version);
        if version == "8.0.1" {
            let board = project.path("board");
            project.shell(
                "mkdir -p board/etc; echo '# R32 (release), REVISION: 6.1, GCID: 1' >board/etc/nv_tegra_release",
            );
            project
                .set("STANDIN_BEFORE_L4T_32_7", "1")
                .set("STANDIN_BOARD", board)
                .set("LD_PRELOAD", standin.root.join("../common/libboard_files.so"));
        }
        if is_tiled {
            project.set("STANDIN_ALWAYS_TILED", "1");
        }
        project.configure_with(&runtime(true), &format!("source = 'csi://0'\n{FULL_HD}\nfps = 5"), &two_models());
        let (calls, results) = steady_calls(&project, &standin);
        MeanColor::assert_sees(results.iter().rfind(|message| message["type"] == "result").unwrap(), BLUE, 4.0);
        assert_turns_hold_only_gpu_work(&calls, &["cuGraphLaunch"]);
        assert!(count(&calls, "cuMemcpy2DAsync_v2") > 0 && count(&calls, "cuMemcpyHtoDAsync_v2") == 0);
        assert!(!Standin::details(&calls, "cuMemcpyDtoHAsync_v2").contains(&NV12_BYTES));
        let is_outside_turns = |call: &&Call| call.name == "cuMemcpyDtoHAsync_v2" && !call.thread.starts_with("model");
        let fetched: HashSet<&str> = calls.iter().filter(is_outside_turns).map(|call| &*call.detail).collect();
        assert_eq!(fetched, HashSet::from([THUMBNAIL_BYTES]));
        assert_eq!(count(&calls, "cuMemAlloc_v2") + count(&calls, "cuMemHostAlloc"), 0);
    }
}

#[test]
fn an_nvmm_frame_whose_thumbnail_the_gpu_refuses_is_fetched_with_one_warning() {
    let (mut project, standin) = on_jetson("8.2.1");
    let model = format!("{}fps = 30", MeanColor::TABLE);
    project.configure_with(&runtime(true), "source = 'csi://0'\nwidth = 64\nheight = 48", &model);
    let mut running = project.set("STANDIN_FAULT", "thumbnail-refused-later").appliance();
    MeanColor::assert_sees(&running.wait_for_messages("type", "result", 5)[4], BLUE, 4.0);
    running.terminate();
    assert_eq!(running.log().matches("the GPU could not make its thumbnail").count(), 1, "{}", running.log());
    standin.take_clean_calls();
}

#[test]
fn an_nvmm_frame_is_scaled_where_it_is_and_fetched_for_a_picture() {
    let mut server = RtspServer::new(H264);
    server.start();
    let (project, standin) = on_jetson("8.2.1");
    project.configure_with(
        &runtime(true),
        &(server.source() + "width = 160\nheight = 90"),
        &format!("{}smoothing = 'bicubic'\n{HTTP}", MeanColor::TABLE),
    );
    // This holds the trial, whose plain way goes through RAM.
    project.infer("color.png");
    let mut running = project.appliance();
    MeanColor::assert_sees(&running.wait_for_messages("type", "result", 9)[8], BLUE, 4.0);
    let site = running.site();
    let picture = site.picture("front");
    assert_eq!(picture.dimensions(), (160, 90));
    assert_close(&picture.get_pixel(150, 80).0.map(f64::from), &BLUE.map(f64::from), 8.0);
    let paths = site.status()["fast_paths"].clone();
    assert!(
        paths.as_array().unwrap().len() == 4 && paths.as_array().unwrap().iter().all(|path| path["used"] == true),
        "{paths}"
    );
    running.terminate();
    assert!(!running.log().contains("copies frames to RAM"), "{}", running.log());
    standin.take_clean_calls();
}

#[test]
fn a_faulty_path_gives_way_to_the_plain_one_with_one_warning() {
    let cases = [
        ("mapped-wrong", "mapped frames: not in use, so frames are uploaded: in its trial it gave other values"),
        ("mapped-crash", "mapped frames: not in use, so frames are uploaded: its trial crashed"),
        ("nvmm-wrong", "NVMM frames: not in use, so frames pass through RAM: in its trial it gave other values"),
        ("thumbnail-wrong", "NVMM frames: not in use, so frames pass through RAM: in its trial it gave other values"),
        ("nvmm-crash", "NVMM frames: not in use, so frames pass through RAM: its trial crashed"),
        (
            "nvmm-refused-later",
            "NVMM frames: not in use, so frames pass through RAM: cuGraphicsEGLRegisterImage failed",
        ),
        ("thin-wrong", "thinning: not in use, so whole outputs come back: in its trial it gave other values"),
        ("thin-crash", "thinning: not in use, so whole outputs come back: its trial crashed"),
        (
            "graph-wrong",
            "CUDA graphs for m: not in use, so each layer is launched by itself: in its trial it gave other",
        ),
        ("graph-crash", "CUDA graphs for m: not in use, so each layer is launched by itself: its trial crashed"),
        ("capture-refused", "in its trial, cuStreamEndCapture failed with CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"),
        ("capture-refused-later", "launched by itself: cuStreamEndCapture failed"),
    ];
    let (mut project, standin) = on_jetson("8.2.1");
    for (fault, warning) in cases {
        let source = if warning.starts_with("NVMM") {
            "csi://0"
        } else {
            "gst://videotestsrc is-live=true pattern=solid-color foreground-color=0xff0a3cdc ! video/x-raw,format=NV12"
        };
        project.configure_with(
            &runtime(true),
            &format!("source = '{source}'\nwidth = 64\nheight = 48"),
            &format!("{}fps = 30\nslices = 2", MeanColor::TABLE),
        );
        project.shell("rm -rf state/cache-v1/trials");
        let mut running = project.set("STANDIN_FAULT", fault).appliance();
        MeanColor::assert_sees(&running.wait_for_messages("type", "result", 5)[4], BLUE, 4.0);
        running.terminate();
        assert!(matches!(&warnings(&running)[..], [only] if only.contains(warning)), "{fault}: {}", running.log());
        standin.take_clean_calls();
    }
}

#[test]
fn a_verdict_is_kept_and_shown_and_a_slow_path_is_not_used() {
    let (mut project, standin) = with_standins("8.2.1");
    let home = project.path("home");
    project.set("XDG_STATE_HOME", &home).configure_with(&runtime(true), "source = 'test://'", MeanColor::TABLE);
    project.shell("mkdir home && ln -s ../state home/tasuki");
    project
        .set("STANDIN_FAULT", "graph-slow")
        .run(&INFER, 0)
        .assert_logged(&["CUDA graphs for m: not in use", "is no gain on"]);
    assert_eq!(count(&standin.take_clean_calls(), "cuGraphLaunch"), 0);

    project.shell("rm -r state/cache-v1/trials");
    assert_eq!(warnings(&project.set("STANDIN_FAULT", "mapped-wrong").run(&INFER, 0)).len(), 1);
    standin.take_calls();
    assert_eq!(warnings(&project.set("STANDIN_FAULT", "").run(&INFER, 0)).len(), 1);
    assert_eq!(count(&standin.take_all_calls(), "cuEventElapsedTime"), 0, "no trial was held again");
    let report = doctor(&project).output();
    assert!(report.contains("warn  mapped frames    not in use") && report.contains("for m, in use: "), "{report}");
}

#[test]
fn selftest_reports_each_path_and_what_it_saves() {
    let (project, _) = on_jetson("8.2.1");
    let report = project.run(&["selftest"], 0).output();
    for path in ["mapped frames", "NVMM frames", "thinning", "CUDA graphs"] {
        assert!(
            report.lines().any(|line| line.contains(path) && line.contains("ms in place of")),
            "{path} in {report}"
        );
    }
    assert!(report.lines().any(|line| line.contains("thumbnails") && line.contains("the same as")), "{report}");
    assert!(report.contains("frames of 1280 × 720 and an input of 640 × 640"), "{report}");
}

#[test]
fn a_graph_is_captured_again_when_the_scratch_block_moves() {
    let (project, standin) = with_standins("8.2.1");
    let first = format!("{}fps = 30\nslices = 1\n", MeanColor::TABLE);
    project.configure_with(&runtime(true), "source = 'color.png'", &first);
    let mut running = project.appliance();
    running.wait_for_results("m", 5);
    standin.take_calls();
    // On the stand-in, a larger graph needs more scratch, and a launch aborts on a block that is gone.
    project.write("larger.onnx", MeanColor { bytes: true, ..Default::default() }.onnx());
    project.configure_with(
        &runtime(true),
        "source = 'color.png'",
        &(first.clone() + &first.replace("models.m", "models.n").replace("mean.onnx", "larger.onnx")),
    );
    running.signal(rustix::process::Signal::HUP);
    running.wait_for_results("n", 5);
    let so_far = running.wait_for_results("m", 1).len();
    MeanColor::assert_sees(&running.wait_for_results("m", so_far + 3)[so_far + 2], COLOR, 0.01);
    running.terminate();
    let calls = standin.take_clean_calls();
    let of_first = calls.iter().filter(|call| call.thread == "model m" && call.name.starts_with("cuGraph"));
    let mut steps: Vec<&str> = of_first.map(|call| &*call.name).skip_while(|name| *name == "cuGraphLaunch").collect();
    steps.dedup();
    assert_eq!(steps[..4], ["cuGraphExecDestroy", "cuGraphInstantiate", "cuGraphDestroy", "cuGraphLaunch"]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_golden_boxes_come_on_every_version_with_and_without_fast_paths() {
    let data = test_data();
    for (version, _) in Standin::VERSIONS {
        let (project, standin) = with_standins(version);
        for fast_paths in [true, false] {
            project.configure_with(&runtime(fast_paths), "source = 'test://'", &model_table(&data, "m", "yolox_nano"));
            assert_matches_reference(
                &data,
                "yolox_nano",
                "vtest_200",
                &project.infer(data.join("images/vtest_200.png")),
            );
            let has_graphs = fast_paths && version != "6.0.1";
            let calls = standin.take_clean_calls();
            assert_eq!(
                [count(&calls, "read mapped frame") > 0, count(&calls, "cuGraphLaunch") > 0],
                [fast_paths, has_graphs]
            );
        }
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn thinning_changes_no_box_however_many_pass() {
    let data = test_data();
    let (project, standin) = with_standins("8.2.1");
    let picture = data.join("images/vtest_200.png");
    // The first has a row for each candidate, in FP16, and the second a column.
    for (model, whole_bytes, shape) in [("yolov5n", "4284000", "25200 × 85"), ("yolov8n_float", "2822400", "8400 × 84")]
    {
        for (threshold, is_a_crowd) in [(0.25, false), (0.0002, true)] {
            let configure = |fast_paths| {
                let table = format!("{}threshold = {threshold}\nslices = 1", model_table(&data, "m", model));
                project.configure_with(&runtime(fast_paths), &format!("source = {picture:?}"), &table);
            };
            configure(false);
            let plain = project.infer(&picture)["detections"].clone();
            configure(true);
            // The first results come whole, for the decoder to check.
            let mut running = project.appliance();
            let results = running.wait_for_messages("type", "result", 4);
            assert!(results[3]["detections"] == plain && plain.as_array().unwrap().len() > 5, "{model} at {threshold}");
            running.assert_logged(&[&format!("with the same outputs, for a table of {shape}")]);
            drop(running);
            let mut calls = standin.take_calls();
            calls.retain(|call| call.thread == "model m");
            let copies = Standin::details(&calls, "cuMemcpyDtoHAsync_v2");
            let thinned: Vec<&str> = copies.into_iter().skip_while(|bytes| *bytes != "196608").collect();
            assert!(!thinned.is_empty() && thinned.contains(&whole_bytes) == is_a_crowd, "{model}: {thinned:?}");
        }
    }
}

#[test]
fn a_cost_is_measured_at_the_full_clock_and_kept_for_one_state_of_the_clocks() {
    let (mut project, standin) = with_standins("8.2.1");
    let board = project.path("board");
    project
        .set("STANDIN_GOVERNOR", "0.3")
        .set("STANDIN_BOARD", board)
        .set("LD_PRELOAD", standin.root.join("../common/libboard_files.so"));
    project.configure_with(
        &runtime(false),
        "source = 'test://'\nwidth = 64\nheight = 48",
        &format!("{}fps = 10\nslices = 1", MeanColor::TABLE),
    );
    let plan = |lowest: u64, mode: &str| {
        let gpu = "board/sys/class/devfreq/17000000.gp10b";
        project.shell(&format!(
            "mkdir -p {gpu} board/var/lib/nvpmodel && echo {lowest} >{gpu}/min_freq && echo 1300500000 >{gpu}/max_freq"
        ));
        project.write("board/var/lib/nvpmodel/status", format!("pmode:{mode} fmode:quiet"));
        let run = project.run(&["plan", "tasuki.toml"], 0);
        let clocks: Vec<String> =
            Standin::details(&standin.take_calls(), "clock").into_iter().map(String::from).collect();
        (run.output() + &run.log(), clocks)
    };
    let (said, clocks) = plan(114_750_000, "0000");
    assert!(said.contains("not locked, but moves from 114 to 1300 MHz") && said.contains("jetson_clocks"), "{said}");
    assert!(clocks[..15].iter().all(|mhz| mhz == "114"), "fifteen cold runs would have been far too slow");
    // How far it has risen depends on how busy this machine is. `Settling` is tested on a virtual clock.
    assert_ne!(clocks.last().unwrap(), "114");
    assert!(doctor(&project).output().contains("warn  GPU clock"));

    let costs_kept = || project.path("state/cache-v1/costs").read_dir().unwrap().count();
    plan(114_750_000, "0000");
    assert_eq!(costs_kept(), 1);
    plan(114_750_000, "0002");
    assert_eq!(costs_kept(), 2);
    let (said, _) = plan(1_300_500_000, "0002");
    assert!(costs_kept() == 3 && !said.contains("not locked"), "{said}");
}

#[test]
fn doctor_shows_why_a_gstreamer_plugin_cannot_load() {
    let (mut project, _) = with_standins("8.2.1");
    project.shell("mkdir plugins && echo > empty.cpp && g++ -shared empty.cpp -o libgone.so");
    project.shell("g++ -shared empty.cpp -Wl,--no-as-needed -L. -lgone -o plugins/libgstbroken.so");
    let (plugins, registry) = (project.path("plugins"), project.path("registry"));
    project.set("GST_PLUGIN_SYSTEM_PATH", plugins).set("GST_REGISTRY", registry);
    // The second time, GStreamer has given the plugin up and is silent about it.
    for _ in 0..2 {
        let report = doctor(&project).output();
        assert!(report.contains("a plugin cannot be loaded") && report.contains("libgone.so: cannot open"), "{report}");
    }
}

#[test]
fn the_libraries_that_need_static_tls_are_loaded_before_tensorrt() {
    let (mut project, _) = with_standins("8.2.1");
    let log = doctor(project.set("LD_DEBUG", "files")).log();
    let order =
        ["libgomp.so.1", "libGLdispatch.so.0", "libnvinfer.so"].map(|name| log.find(&format!("file={name} ")).unwrap());
    assert!(order.is_sorted(), "{order:?}");
}
