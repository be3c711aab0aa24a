//! A TensorRT engine is compared with the CPU before it is used, and built again if it is wrong.

use std::path::Path;

use rten_onnx::onnx::*;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

const COLOR: [u8; 3] = [30, 200, 90];
const INFER: [&str; 4] = ["infer", "tasuki.toml", "m", "color.png"];
const WAS_WRONG: &str = "engine was wrong";

fn set_up(version: &str, lines: &str) -> (Project, Standin) {
    Standin::with_mean_color(version, COLOR, lines)
}

fn configure(project: &Project, source: &str, rest: &str) {
    Standin::configure(project, &format!("source = {source:?}"), rest);
}

fn status_of_m(project: &Project) -> Value {
    let mut running = project.appliance();
    let status = running.site().status()["models"]["m"].take();
    running.terminate();
    status
}

#[test]
fn a_right_engine_is_built_once_and_proved_once() {
    let (project, standin) = set_up("8.2.1", &format!("fps = 5\n{HTTP}"));
    let first = project.run(&["build", "tasuki.toml"], 0);
    first.assert_logged(&["the engine agrees with the CPU on the test pattern"]);
    let row: Vec<String> = first.output().lines().last().unwrap().split_whitespace().map(String::from).collect();
    assert_eq!(row[..6], ["m", "tensorrt", "0", "1", "fp16", "proved"]);

    let running = project.appliance();
    let site = running.site();
    let model = &site.status()["models"]["m"];
    assert_eq!([&model["precision"], &model["proof"]], ["fp16", "proved"]);
    assert!(site.text("/metrics").contains("tasuki_model_unchecked{model=\"m\"} 0\n"));
    assert!(!running.log().contains("agrees with the CPU"), "{}", running.log());
    assert_eq!(standin.take_precisions_built(), ["fp16"]);
}

#[test]
fn an_fp16_engine_that_finds_nothing_is_built_again_in_fp32_and_that_is_remembered() {
    for version in ["7.1.3", "8.2.1", "11.4.1"] {
        let (mut project, standin) = set_up(version, &format!("fps = 5\n{HTTP}"));
        project.set("STANDIN_FAULT", "fp16-finds-nothing");
        let mut running = project.appliance();
        MeanColor::assert_sees(&running.wait_for_results("m", 1)[0], COLOR, 0.01);
        running.assert_logged(&["its FP16 engine was wrong", "\"mean\" is all zeros", "built again in FP32"]);
        running.terminate();
        assert_eq!(standin.take_precisions_built(), ["fp16", "fp32"], "{version}");

        let model = status_of_m(&project);
        assert_eq!([&model["precision"], &model["proof"]], ["fp32", "proved"]);
        assert!(model["precision_reason"].as_str().unwrap().contains("is all zeros"), "{model}");
        configure(&project, "color.png", &format!("{}slices = 2", MeanColor::TABLE));
        MeanColor::assert_sees(&project.infer("color.png"), COLOR, 0.01);
        assert_eq!(standin.take_precisions_built(), ["fp32", "fp32"], "only the two slices");
    }
}

#[test]
fn an_engine_that_is_wrong_in_fp32_too_fails_its_model_and_is_not_built_for_ever() {
    for (fault, difference) in [("finds-nothing", "is all zeros"), ("nan", "NaN or infinite")] {
        let (mut project, standin) = set_up("8.2.1", "fps = 5");
        project.set("STANDIN_FAULT", fault);
        for _ in 0..2 {
            // Status 2 is the one after which the service is not restarted.
            let run = project.run(&["run", "tasuki.toml", "--print"], 2);
            run.assert_logged(&["model m: its engine is wrong even in FP32", difference]);
            assert!(run.results("m").is_empty());
        }
        assert_eq!(standin.take_precisions_built(), ["fp16", "fp32"]);

        // Once the cause has gone, the engine that was built first is good after all.
        project.set("STANDIN_FAULT", "").run(&INFER, 0).assert_logged(&["agrees with the CPU"]);
        assert!(standin.take_precisions_built().is_empty());
    }
}

#[test]
fn an_engine_from_before_there_were_proofs_is_proved_when_it_is_next_loaded() {
    let (mut project, standin) = set_up("8.2.1", "");
    project.run(&["build", "tasuki.toml"], 0);
    project.shell("rm -r state/cache-v1/proofs-v1");
    let mut running = project.set("STANDIN_FAULT", "fp16-finds-nothing").appliance();
    MeanColor::assert_sees(&running.wait_for_results("m", 1)[0], COLOR, 0.01);
    running.terminate();
    assert_eq!(standin.take_precisions_built(), ["fp16", "fp32"]);
}

/// The mean colour, by way of a tensor `large` that is a thousand times the pixels.
fn network_that_overflows() -> Vec<u8> {
    let mut model = ModelProto::parse_buf(&MeanColor::default().onnx()).unwrap();
    let graph = model.graph.as_mut().unwrap();
    for (output, weights, factor) in [("second", "up", 1e3), ("third", "down", 1e-3)] {
        let unit = graph.initializer[0].clone();
        let float_data = unit.float_data.iter().map(|weight| weight * factor).collect();
        graph.initializer.push(TensorProto { name: Some(weights.into()), float_data, ..unit });
        graph.node.iter_mut().find(|node| node.output == [output]).unwrap().input[1] = weights.into();
    }
    // The skip connection would carry the right colour past the fault.
    graph.node.iter_mut().find(|node| node.output == ["joined"]).unwrap().input[0] = "fourth".into();
    let names = graph.node.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
    names.filter(|name| *name == "second").for_each(|name| *name = "large".into());
    model.write_buf().unwrap()
}

#[test]
fn only_the_layers_that_overflow_are_built_again_in_fp32() {
    for (version, slices) in [("7.1.3", 1), ("8.2.1", 1), ("8.2.1", 3), ("8.2.1", 4), ("10.3.0", 1), ("11.4.1", 1)] {
        let (mut project, standin) = set_up(version, &format!("slices = {slices}\nfps = 5\n{HTTP}"));
        project.write("mean.onnx", network_that_overflows());
        let run = project.set("STANDIN_FAULT", "fp16-overflows-at:large").run(&INFER, 0);
        run.assert_logged(&["built again with the layers that overflow in FP32"]);
        MeanColor::assert_sees(&run.messages()[0], COLOR, 0.01);
        assert!(!run.log().contains("built again in FP32"), "{}", run.log());
        standin.take_clean_calls();
        assert_eq!(status_of_m(&project)["precision"], "mixed");
    }
}

#[test]
fn where_those_layers_are_not_enough_or_cannot_be_built_all_of_it_is_built_in_fp32() {
    for fault in ["fp16-finds-nothing", "no-mixed-kernel"] {
        let (mut project, standin) = set_up("10.3.0", "");
        project.write("mean.onnx", network_that_overflows());
        let run = project.set("STANDIN_FAULT", fault).run(&INFER, 0);
        run.assert_logged(&["built again with the layers that overflow in FP32", "built again in FP32"]);
        MeanColor::assert_sees(&run.messages()[0], COLOR, 0.01);
        assert_eq!(standin.take_precisions_built().last().unwrap(), "fp32");
    }
}

#[test]
fn a_file_that_was_exported_in_fp16_can_fall_back_to_fp32_too() {
    let mut model = ModelProto::parse_buf(&MeanColor { fp16: true, ..Default::default() }.onnx()).unwrap();
    let graph = model.graph.as_mut().unwrap();
    graph.node[0].attribute = int("to", DataType::FLOAT16.0);
    let unit = &mut graph.initializer[0];
    unit.data_type = Some(DataType::FLOAT16);
    unit.int32_data = unit.float_data.drain(..).map(|weight| half::f16::from_f32(weight).to_bits().into()).collect();
    for version in ["8.2.1", "11.4.1"] {
        let (mut project, standin) = set_up(version, "");
        project.set("STANDIN_FAULT", "fp16-finds-nothing").write("mean.onnx", model.write_buf().unwrap());
        MeanColor::assert_sees(&project.infer("color.png"), COLOR, 0.01);
        assert_eq!(standin.take_precisions_built(), ["fp16", "fp32"], "{version}");
    }
}

#[test]
fn a_new_model_whose_engine_is_wrong_does_not_replace_the_running_one() {
    let (mut project, _) = set_up("8.2.1", &format!("fps = 5\n{HTTP}"));
    let mut running = project.set("STANDIN_FAULT", "finds-nothing-at:large").appliance();
    running.wait_for_results("m", 1);
    project.write("mean.onnx", network_that_overflows());
    running.signal(Signal::HUP);
    let failed = running.wait_for_messages("event", "reload_failed", 1).remove(0);
    assert!(failed.to_string().contains("wrong even in FP32"), "{failed}");
    let count = running.results("m").len();
    for result in running.wait_for_results("m", count + 1) {
        MeanColor::assert_sees(&result, COLOR, 0.01);
    }
}

/// It gives only `mean`.
fn network_with_one_output() -> Vec<u8> {
    let mut model = ModelProto::parse_buf(&MeanColor::default().onnx()).unwrap();
    let graph = model.graph.as_mut().unwrap();
    graph.output.retain(|output| output.name.as_deref() == Some("mean"));
    graph.node.retain(|node| node.output != ["strongest"]);
    model.write_buf().unwrap()
}

#[track_caller]
fn assert_unchecked(project: &Project, reason: &str) {
    let running = project.appliance();
    let site = running.site();
    let model = &site.status()["models"]["m"];
    assert_eq!(model["proof"], "unchecked", "{model}");
    assert!(model["proof_reason"].as_str().unwrap().contains(reason), "{model}");
    assert!(site.text("/metrics").contains("tasuki_model_unchecked{model=\"m\"} 1\n"));
    let status = project.run(&["status", "--address", &site.0], 0).output();
    assert!(status.contains("model m is unchecked"), "{status}");
    assert!(!running.log().contains("agrees"), "{}", running.log());
}

#[test]
fn an_engine_that_cannot_be_compared_shows_as_unchecked() {
    let (project, _) = set_up("8.2.1", "");
    project.write("ready.engine", Standin::plan("version=8201", &MeanColor::default().onnx()));
    configure(
        &project,
        "color.png",
        &format!("{}fps = 5\n{HTTP}", MeanColor::TABLE.replace("mean.onnx", "ready.engine")),
    );
    assert_unchecked(&project, "a ready engine");

    // With so faint an input, an engine that gave only zeros could not be told from a right one.
    project.write("mean.onnx", network_with_one_output());
    configure(&project, "color.png", &format!("{}fps = 5\n{HTTP}", MeanColor::TABLE.replace("std = 1", "std = 1e5")));
    assert_unchecked(&project, "gives nothing to compare on the test pattern or on a frame of the camera front");
}

#[test]
fn no_frame_of_a_pipe_is_spent_on_a_proof() {
    let (project, _) = set_up("8.2.1", "");
    project.write("mean.onnx", network_with_one_output());
    project.shell("mkfifo 'a pipe'");
    let faint = MeanColor::TABLE.replace("std = 1", "std = 1e5");
    configure(&project, "gst://filesrc location=\"a pipe\" ! pngdec", &faint);
    let pipe = project.path("a pipe");
    let picture = std::fs::read(project.path("color.png")).unwrap();
    let writer = std::thread::spawn(move || std::fs::write(pipe, picture).unwrap());
    let mut running = project.appliance();
    assert_eq!(running.wait_for_results("m", 1)[0]["seq"], 0);
    running.assert_logged(&["the engine is unchecked"]);
    writer.join().unwrap();
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_detector_is_proved_on_its_camera_and_is_unchecked_until_that_gives_a_frame() {
    let (mut project, _) = set_up("8.2.1", "");
    let table = format!("{}fps = 1\nslices = 1\n{HTTP}", model_table(&test_data(), "m", "version-RFB-320"));
    configure(&project, "/dev/video99", &table);
    assert_unchecked(&project, "finds nothing in the test pattern, and the camera front gave no frame");

    // This is a live source, which is opened for the proof and then again for the run.
    let picture = test_data().join("images/astronaut.png");
    let live = format!("gst://multifilesrc location={picture:?} loop=true caps=image/png,framerate=5/1 ! pngdec");
    project.set("STANDIN_DAMAGE", "boxes 2 0 4 add 0.1");
    configure(&project, &live, &table);
    let mut running = project.appliance();
    assert_matches_reference(&test_data(), "version-RFB-320", "astronaut", &running.wait_for_results("m", 1)[0]);
    running.assert_logged(&[WAS_WRONG, "agrees with the CPU on a frame of the camera front"]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn an_empty_scene_proves_a_detector_only_for_now_and_clears_none_that_was_wrong() {
    let (mut project, _) = set_up("8.2.1", "");
    configure(&project, "test://", &file_table("exports/deimv2_hgnetv2_atto_coco.onnx"));
    project.set("STANDIN_DAMAGE", "labels 0 0 1 exchange 0 1").write_picture("dark.png", [5, 5, 5]);
    let log_on = |picture: &Path| project.run(&["infer", "tasuki.toml", "m", picture.to_str().unwrap()], 0).log();
    assert!(!log_on(Path::new("dark.png")).contains(WAS_WRONG));
    assert!(log_on(&test_data().join(BUS)).contains(WAS_WRONG));
    project.shell("rm -r state/cache-v1/fallbacks-v1");
    assert!(log_on(Path::new("dark.png")).contains(WAS_WRONG));
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_reload_proves_an_engine_whose_camera_has_come_since() {
    let (project, _) = set_up("8.2.1", "");
    let table = format!("{}fps = 2\nslices = 1\n{HTTP}", model_table(&test_data(), "m", "version-RFB-320"));
    configure(&project, "gst://multifilesrc location=late.png loop=true caps=image/png,framerate=5/1 ! pngdec", &table);
    let mut running = project.appliance();
    assert_eq!(running.site().status()["models"]["m"]["proof"], "unchecked");
    std::os::unix::fs::symlink(test_data().join(ASTRONAUT), project.path("late.png")).unwrap();
    running.wait_for_results("m", 1);
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    assert_eq!(running.site().status()["models"]["m"]["proof"], "proved");
}

/// Each of `damages` is planted in the FP16 engine's outputs in turn, as `tests/standin/damage.h` describes.
#[track_caller]
fn assert_each_is_caught(project: &mut Project, table: &str, picture: &str, damages: &[&str]) {
    let picture = test_data().join(picture);
    configure(project, "test://", table);
    let mut answer = |damage: &str| {
        project.shell("rm -rf state/cache-v1/proofs-v1 state/cache-v1/fallbacks-v1");
        let run =
            project.set("STANDIN_DAMAGE", damage).run(&["infer", "tasuki.toml", "m", picture.to_str().unwrap()], 0);
        run.assert_logged(&["the engine agrees with the CPU"]);
        assert_eq!(run.log().contains(WAS_WRONG), !damage.is_empty(), "{table} with {damage:?}: {}", run.log());
        let result = run.messages().remove(0);
        ["detections", "classes", "embedding", "text", "outputs"].map(|key| result[key].clone())
    };
    let right = answer("");
    for damage in damages {
        assert_eq!(answer(damage), right, "{table} with {damage:?}");
    }
}

fn file_table(file: &str) -> String {
    format!("[models.m]\nfile = {:?}\n", test_data().join(file))
}

const ASTRONAUT: &str = "images/astronaut.png";
const BUS: &str = "tasks/images/bus.jpg";

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_planted_fault_is_caught_in_detectors() {
    let project = &mut Project::for_backend("tensorrt");
    // Scores zeroed, boxes shifted, and two classes swapped.
    let damages = ["output 2 4 5 set 0", "output 2 0 2 add 1", "output 2 5 7 swap"];
    assert_each_is_caught(project, &file_table("models/yolox_nano.onnx"), BUS, &damages);
    let damages = ["scores 2 1 2 set 0", "boxes 2 0 4 add 0.05", "scores 2 0 2 swap"];
    assert_each_is_caught(project, &file_table("models/version-RFB-320.onnx"), ASTRONAUT, &damages);
    let damages = [
        "cls_8 2 0 1 set 0;cls_16 2 0 1 set 0;cls_32 2 0 1 set 0",
        "bbox_8 2 0 2 add 1;bbox_16 2 0 2 add 1;bbox_32 2 0 2 add 1",
        "kps_8 2 0 10 add 1;kps_16 2 0 10 add 1;kps_32 2 0 10 add 1",
    ];
    assert_each_is_caught(project, &file_table("tasks/models/yunet_n_320_320.onnx"), ASTRONAUT, &damages);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_planted_fault_is_caught_in_networks_that_rank_or_suppress_their_own_boxes() {
    let project = &mut Project::for_backend("tensorrt");
    let damages = ["scores 0 0 1 set 0", "boxes 2 0 4 add 20", "labels 0 0 1 exchange 0 1"];
    assert_each_is_caught(project, &file_table("exports/deimv2_hgnetv2_atto_coco.onnx"), BUS, &damages);
    // With untrained weights nothing is found on any picture, and still the engine is held to the CPU's scores.
    let damages = ["output0 2 4 5 set 0", "output0 2 0 4 add 20", "output0 2 5 6 add 1"];
    assert_each_is_caught(project, &file_table("tasks/models/untrained-yolov8n-rtdetr.onnx"), BUS, &damages);
    let damages = ["output0 2 4 5 set 0", "output0 2 0 6 set 0"];
    assert_each_is_caught(project, &file_table("tasks/models/untrained-yolo26n-e2e.onnx"), BUS, &damages);
    // The engine ends where the NMS begins.
    let export = Export::of_all_candidates(&test_data()).after_nms(Some(20));
    let onnx = export.output("boxes", "x1 y1 x2 y2 score class", Export::PIXELS, &[1, 20, 6]).onnx();
    let nodes = ModelProto::parse_buf(&onnx).unwrap().graph.unwrap().node;
    let table = &nodes.iter().find(|node| node.input.len() == 10).unwrap().output[0];
    // Its columns are those of `Export`.
    let damages =
        ["8 9 set 0", "4 8 add 30", "9 10 exchange 0 5"].map(|step| format!("{table}/tasuki_to_cpu 2 {step}"));
    project.write("nms.onnx", onnx);
    assert_each_is_caught(project, "[models.m]\nfile = 'nms.onnx'\n", BUS, &damages.each_ref().map(String::as_str));
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_planted_fault_is_caught_in_poses_masks_and_turned_boxes() {
    let project = &mut Project::for_backend("tensorrt");
    let damages = ["output0 1 4 5 set 0", "output0 1 0 2 add 30", "output0 1 5 7 swap"];
    assert_each_is_caught(project, &file_table("tasks/models/yolo11n-pose.onnx"), BUS, &damages);
    let damages = ["output0 1 4 84 set 0", "output0 1 0 2 add 30", "output0 1 4 10 swap", "output1 1 0 32 set 0"];
    assert_each_is_caught(project, &file_table("tasks/models/yolov8n-seg.onnx"), BUS, &damages);
    let damages = ["output0 1 4 7 set 0", "output0 1 0 2 add 20", "output0 1 7 8 add 0.5"];
    assert_each_is_caught(project, &file_table("tasks/models/untrained-yolov8n-obb.onnx"), BUS, &damages);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_planted_fault_is_caught_in_classes_embeddings_text_and_raw_outputs() {
    let project = &mut Project::for_backend("tensorrt");
    project.write("mean.onnx", network_with_one_output());
    let damages = ["mean 1 0 3 set 0", "mean 1 0 1 add 80", "mean 1 0 3 swap"];
    let raw = format!("{}mean = [0, 40, 80]\n", MeanColor::TABLE);
    assert_each_is_caught(project, &raw, ASTRONAUT, &damages);
    let classifier = raw.replace("'raw'", "'classify'").replace("std = 1", "std = 30");
    assert_each_is_caught(project, &classifier, ASTRONAUT, &damages);

    let damages = ["output 1 0 512 set 0", "output 1 0 512 add 0.5", "output 1 0 100 set 0"];
    let table = file_table("tasks/models/osnet_x0_25_msmt17.onnx") + "decoder = 'embedding'\ninput_size = [128, 256]";
    assert_each_is_caught(project, &table, ASTRONAUT, &damages);

    let output = "save_infer_model/scale_0.tmp_1";
    // The second exchanges a 4 for a 7.
    let damages = [format!("{output} 2 1 97 set 0"), format!("{output} 2 5 9 swap")];
    let alphabet = test_data().join("exports/en_dict.txt");
    let table = file_table("exports/en_number_mobile_v2.0_rec_infer.onnx")
        + &format!("input_size = [160, 32]\nlabels = {alphabet:?}");
    assert_each_is_caught(project, &table, "tasks/images/plate_1.png", &damages.each_ref().map(String::as_str));
}
