//! How trials judge the fast paths, and which of their results outlast a start. Every time here is the stand-ins'
//! modelled one.

use std::process::Command;

use rustix::process::Signal;

use crate::fast_paths::{COLOR, FULL_HD, INFER, count, on_jetson, runtime, warnings, with_standins};
use crate::support::*;

const SMALL_CAMERA: &str = "source = 'test://'\nwidth = 64\nheight = 48";
const TRIALS: &str = "state/cache-v1/trials";

/// What the log last says of that path.
#[track_caller]
fn verdict(running: &Running, path: &str) -> String {
    let log = running.log();
    let verdict = log.lines().rev().find_map(|line| line.split_once(&format!("{path}: ")));
    verdict.unwrap_or_else(|| panic!("nothing of {path} in {log}")).1.into()
}

#[track_caller]
fn assert_verdict(running: &Running, path: &str, phrases: &[&str]) {
    let verdict = verdict(running, path);
    assert!(phrases.iter().all(|phrase| verdict.contains(phrase)), "{path}: {verdict}");
}

/// The number of processes that have timed something, since the calls were last taken.
fn trials_held(standin: &Standin) -> usize {
    let calls = standin.take_all_calls();
    let timing = calls.iter().filter(|call| call.name == "cuEventElapsedTime");
    timing.map(|call| call.process).collect::<std::collections::HashSet<u32>>().len()
}

#[test]
fn neither_a_slow_source_nor_an_idle_clock_changes_a_timing() {
    let (mut project, _) = on_jetson("8.2.1");
    project.configure_with(&runtime(true), "source = 'csi://0'\nwidth = 640\nheight = 480", MeanColor::TABLE);
    let verdicts = |project: &Project| {
        project.shell(&format!("rm -rf {TRIALS}"));
        let run = project.run(&INFER, 0);
        assert_verdict(&run, "NVMM frames", &["ms in place of", "frames of 640 × 480"]);
        ["mapped frames", "NVMM frames", "thinning"].map(|path| verdict(&run, path))
    };
    let undisturbed = verdicts(&project);
    assert_eq!(verdicts(project.set("STANDIN_CONVERTER_MS", "15").set("STANDIN_FAULT", "idle-clock")), undisturbed);
}

fn sized_model(name: &str, side: usize) -> String {
    let table = MeanColor::TABLE.replace("models.m", &format!("models.{name}"));
    format!("{table}input_size = [{side}, {side}]\nslices = 1\nfps = 5\n")
}

#[test]
fn mapped_frames_are_judged_by_the_turn_of_the_largest_input_in_use() {
    let (mut project, standin) = with_standins("8.2.1");
    project
        .set("STANDIN_FAULT", "mapped-uncached")
        .write("mean.onnx", MeanColor { dynamic: true, ..Default::default() }.onnx());
    let camera = format!("source = 'test://'\n{FULL_HD}");
    project.configure_with(&runtime(true), &camera, &sized_model("m", 32));
    let small = project.run(&INFER, 0);
    assert_verdict(&small, "mapped frames", &["ms in place of", "frames of 1920 × 1080 and an input of 32 × 32"]);
    assert!(count(&standin.take_clean_calls(), "read mapped frame") > 0);

    // Reading costs this input 0.13 ms more, which is less than the upload of 0.37 ms that it would save.
    project.configure_with(&runtime(true), &camera, &sized_model("m", 512));
    let large = project.run(&INFER, 0);
    assert_verdict(&large, "mapped frames", &["not in use", "within a turn", "an input of 512 × 512"]);
    MeanColor::assert_sees(&large.messages()[0], COLOR, 0.5);
    assert_eq!(count(&standin.take_clean_calls(), "read mapped frame"), 0);
}

#[test]
fn what_a_reload_brings_is_tried_again_when_nothing_else_runs() {
    let (mut project, standin) = with_standins("10.3.0");
    // On a Jetson, no build would start beside a running model.
    project.set("STANDIN_DEVICES", "4000").write("mean.onnx", MeanColor { dynamic: true, ..Default::default() }.onnx());
    project.configure_with(&runtime(true), SMALL_CAMERA, &sized_model("m", 16));
    let mut running = project.appliance();
    running.wait_for_results("m", 1);
    assert_eq!(trials_held(&standin), 2, "thinning, and the graphs of m");
    project.configure_with(&runtime(true), SMALL_CAMERA, &(sized_model("m", 16) + &sized_model("n", 32)));
    running.signal(Signal::HUP);
    running.wait_for_results("n", 1);
    running.terminate();
    assert_verdict(&running, "CUDA graphs for n", &["ms in place of"]);
    assert_eq!(trials_held(&standin), 1, "the graphs of n");

    for expected in [1, 0] {
        project.run(&["infer", "tasuki.toml", "n", "color.png"], 0);
        assert_eq!(trials_held(&standin), expected);
    }
}

#[test]
fn larger_sizes_that_a_reload_brings_wait_for_the_next_start() {
    let (project, standin) = with_standins("8.2.1");
    project.write("mean.onnx", MeanColor { dynamic: true, ..Default::default() }.onnx());
    let both = sized_model("m", 16) + &sized_model("n", 32);
    project.configure_with(&runtime(true), SMALL_CAMERA, &both);
    project.run(&["infer", "tasuki.toml", "n", "color.png"], 0);

    project.configure_with(&runtime(true), SMALL_CAMERA, &sized_model("m", 16));
    let mut running = project.appliance();
    running.wait_for_results("m", 1);
    standin.take_calls();
    project.configure_with(&runtime(true), "source = 'test://'\nwidth = 96\nheight = 64", &both);
    running.signal(Signal::HUP);
    running.wait_for_results("n", 1);
    running.terminate();
    assert_eq!(trials_held(&standin), 0);

    let next_start = project.run(&["infer", "tasuki.toml", "n", "color.png"], 0);
    assert_verdict(&next_start, "mapped frames", &["ms in place of", "frames of 96 × 64 and an input of 32 × 32"]);
    assert_eq!(trials_held(&standin), 1);
}

#[test]
fn a_crash_a_timeout_or_an_error_is_tried_again_at_the_next_start() {
    let (mut project, standin) = on_jetson("8.2.1");
    project.configure_with(&runtime(true), SMALL_CAMERA, MeanColor::TABLE);
    project.run(&INFER, 0);
    for (fault, path, entry, cause) in [
        ("mapped-crash", "mapped frames", "mapped_frames", "its trial crashed"),
        ("graph-hang", "CUDA graphs for m", "cuda_graphs", "its trial did not end in 120 s"),
        ("capture-refused", "CUDA graphs for m", "cuda_graphs", "cuStreamEndCapture failed"),
    ] {
        project.shell(&format!("rm $(grep -l {entry} {TRIALS}/*)"));
        assert_verdict(&project.set("STANDIN_FAULT", fault).run(&INFER, 0), path, &["not in use", cause]);
        assert_verdict(&project.set("STANDIN_FAULT", "").run(&INFER, 0), path, &["ms in place of"]);
    }

    project.shell(&format!("rm $(grep -l nvmm_frames {TRIALS}/*)"));
    project.set("STANDIN_FAULT", "display-unusable").set("DISPLAY", "localhost:10.0");
    assert_verdict(&project.run(&INFER, 0), "NVMM frames", &["not in use", "If DISPLAY names", "unset it"]);
    assert_verdict(&project.set("DISPLAY", "").run(&INFER, 0), "NVMM frames", &["ms in place of"]);
    standin.take_clean_calls();
}

#[test]
fn a_verdict_holds_only_for_the_build_that_made_it_and_old_ones_do_not_pile_up() {
    let (mut project, _) = with_standins("8.2.1");
    project.configure_with(&runtime(true), SMALL_CAMERA, MeanColor::TABLE);
    // That release found thinning quicker on this very stand-in.
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/82bdb43/cache-v1/trials");
    for index in 0..300 {
        project.write(&format!("{TRIALS}/{index}.json"), "");
    }
    project.shell(&format!("chmod -R go-rwx state; touch -t 202001010000 {TRIALS}/*; cp '{released}'/* {TRIALS}"));
    let first = project.set("STANDIN_FAULT", "thin-wrong").run(&INFER, 0);
    assert_verdict(&first, "thinning", &["not in use", "other values"]);
    assert_eq!(project.path(TRIALS).read_dir().unwrap().count(), 256);
    assert_eq!(warnings(&project.set("STANDIN_FAULT", "").run(&INFER, 0)).len(), 1);

    project.shell(&format!("cp '{}' rebuilt; echo >>rebuilt", binary().display()));
    let mut rebuilt = project.spawn(Command::new(project.path("rebuilt")), &INFER);
    rebuilt.wait(0);
    assert_verdict(&rebuilt, "thinning", &["ms in place of"]);
}

#[test]
fn a_capture_that_another_thread_breaks_is_made_again_and_costs_no_result() {
    let (mut project, standin) = with_standins("8.2.1");
    let model = format!("{}fps = 30\nslices = 1", MeanColor::TABLE);
    project.configure_with(&runtime(true), "source = 'color.png'", &model);
    // With the costs in the cache, the next start makes few runs before those for the camera.
    project.appliance().wait_for_results("m", 1);
    standin.take_calls();
    let mut running = project.set("STANDIN_FAULT", "device-wide-wait:4").appliance();
    let results = running.wait_for_results("m", 6);
    running.terminate();
    for result in &results {
        MeanColor::assert_sees(result, COLOR, 0.01);
    }
    assert!(!running.log().contains("WARN"), "{}", running.log());
    let calls = standin.take_clean_calls();
    assert_eq!(count(&calls, "device-wide wait"), 4);
    assert!(calls.iter().any(|call| call.thread == "model m" && call.name == "cuGraphLaunch"));
    // Each broken capture is followed at once by the same slice's layers.
    let steps = ["device-wide wait", "launch layers", "cuMemcpyDtoHAsync_v2"];
    let names: Vec<&str> = calls.iter().map(|call| &*call.name).filter(|name| steps.contains(name)).collect();
    assert_eq!(names.windows(2).filter(|pair| *pair == &steps[..2]).count(), 4);
}
