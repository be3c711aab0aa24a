//! DeepStream-Yolo gives the same outputs to detectors that take different inputs. Each has to be found.

use rten_onnx::onnx::*;

use crate::support::*;

const MODEL: &str = "[models.m]\nfile = 'm.onnx'\n";

/// The real YOLOX-nano in DeepStream-Yolo's layout. Unless it `is_of_coco`, every class has the id 0.
fn yolox_for_deepstream(is_of_coco: bool) -> ModelProto {
    let mut model = ModelProto::parse_buf(&std::fs::read(test_data().join("models/yolox_nano.onnx")).unwrap()).unwrap();
    let graph = model.graph.as_mut().unwrap();
    let cells_of = |stride: u16| {
        let side = 416 / stride;
        (0..side * side).map(move |cell| [cell % side, cell / side, stride].map(f32::from))
    };
    let cells: Vec<[f32; 3]> = [8, 16, 32].into_iter().flat_map(cells_of).collect();
    let columns = |name: &str, columns: &[i32]| integers(name, DataType::INT32, &[columns.len() as i64], columns);
    graph.initializer.extend([
        floats("cells", &[3549, 2], &cells.iter().flat_map(|[x, y, _]| [*x, *y]).collect::<Vec<_>>()),
        floats("strides", &[3549, 1], &cells.iter().map(|[_, _, stride]| *stride).collect::<Vec<_>>()),
        floats("half", &[1], &[0.5]),
        floats("class factor", &[1], &[f32::from(is_of_coco)]),
        columns("offset columns", &[0, 1]),
        columns("size columns", &[2, 3]),
        columns("objectness columns", &[4]),
        columns("class columns", &(5..85).collect::<Vec<_>>()),
    ]);
    for part in ["offset", "size", "objectness", "class"] {
        graph.node.push(node("Gather", &["output", &format!("{part} columns")], part, int("axis", 2)));
    }
    graph.node.extend([
        node("Add", &["offset", "cells"], "centre", Vec::new()),
        node("Exp", &["size"], "sides", Vec::new()),
        node("Mul", &["sides", "half"], "reach", Vec::new()),
        node("Sub", &["centre", "reach"], "first corner", Vec::new()),
        node("Add", &["centre", "reach"], "second corner", Vec::new()),
        node("Concat", &["first corner", "second corner"], "corners in cells", int("axis", 2)),
        node("Mul", &["corners in cells", "strides"], "corners", Vec::new()),
        node("ReduceMax", &["class"], "best", ints("axes", &[2])),
        node("Mul", &["best", "objectness"], "score", Vec::new()),
        node("ArgMax", &["class"], "index", int("axis", 2)),
        node("Cast", &["index"], "coco id", int("to", DataType::FLOAT.0)),
        node("Mul", &["coco id", "class factor"], "id", Vec::new()),
        node("Concat", &["corners", "score", "id"], "rows", int("axis", 2)),
    ]);
    graph.output = vec![value("rows", DataType::FLOAT, &[1, 3549, 6])];
    model
}

/// The same network, as if it had been trained on RGB with ImageNet's normalisation: a first layer undoes that.
fn as_if_trained_on_imagenets_input(mut model: ModelProto) -> ModelProto {
    let graph = model.graph.as_mut().unwrap();
    for input in graph.node.iter_mut().flat_map(|node| &mut node.input).filter(|input| *input == "images") {
        *input = "bytes".into();
    }
    graph.node.insert(0, node("Conv", &["images", "undo std", "undo mean"], "bytes", ints("kernel_shape", &[1, 1])));
    graph.initializer.extend([
        floats("undo std", &[3, 3, 1, 1], &[0.0, 0.0, 57.375, 0.0, 57.12, 0.0, 58.395, 0.0, 0.0]),
        floats("undo mean", &[3], &[103.53, 116.28, 123.675]),
    ]);
    model
}

fn infer(project: &Project, picture: &str, status: i32) -> Running {
    project.run(&["infer", "tasuki.toml", "m", picture], status)
}

fn street() -> String {
    test_data().join("images/vtest_000.png").to_str().unwrap().into()
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_detector_of_coco_gets_its_input_and_its_labels_with_nothing_in_sight() {
    for backend in ["cpu", "tensorrt"] {
        let project = Project::for_backend(backend);
        project.write("m.onnx", yolox_for_deepstream(true).write_buf().unwrap());
        project.configure_with(
            &format!("backend = '{backend}'\nfallback = false\nfast_paths = false"),
            "source = 'test://'",
            MODEL,
        );
        let run = infer(&project, &street(), 0);
        run.assert_logged(&["the deepstream-yolo decoder", "bgr, letterbox, mean 0, std 1, not centred"]);
        assert_matches_reference(&test_data(), "yolox_nano", "vtest_000", &run.messages()[0]);
        assert_eq!(run.messages()[0]["detections"][0]["label"], "person");
    }
    let project = Project::new();
    project.write("m.onnx", as_if_trained_on_imagenets_input(yolox_for_deepstream(true)).write_buf().unwrap());
    project.write_picture("grey.png", [90; 3]);
    project.configure("cpu", MODEL);
    infer(&project, "grey.png", 0).assert_logged(&["rgb, stretch, mean [123.675, 116.28, 103.53]"]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn any_other_detector_is_asked_about_until_it_has_seen_something_once() {
    let project = Project::new();
    project.write("m.onnx", yolox_for_deepstream(false).write_buf().unwrap());
    project.write_picture("grey.png", [90; 3]);
    project.configure("cpu", MODEL);
    assert!(project.run(&["check", "tasuki.toml"], 0).output().contains("are not checked"));
    let log = infer(&project, "grey.png", 2).log();
    let (_, advice) = log.split_once("For YOLOX: ").unwrap();
    let (keys, _) = advice.split_once(". For").unwrap();
    project.configure("cpu", &format!("{MODEL}{}", keys.replace(", ", "\n")));
    let as_advised = infer(&project, &street(), 0).messages().remove(0);
    assert_eq!(as_advised["detections"][0]["label"], "0");

    project.configure("cpu", MODEL);
    assert_eq!(infer(&project, &street(), 0).messages()[0]["detections"], as_advised["detections"]);
    infer(&project, "grey.png", 0).assert_logged(&["bgr, letterbox, mean 0, std 1"]);
    assert!(project.run(&["check", "tasuki.toml"], 0).output().contains("bgr, letterbox, mean 0, std 1"));
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_question_names_a_camera_that_gave_no_frame_and_a_model_that_is_only_served_starts() {
    let project = Project::new();
    project.write("m.onnx", yolox_for_deepstream(false).write_buf().unwrap());
    let absent = format!("source = 'http://127.0.0.1:{}/video'", free_port());
    project.configure_with("backend = 'cpu'", &absent, MODEL);
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["For YOLOX: ", "The camera front gave no frame to try: "]);

    project.configure("cpu", &format!("{MODEL}camera = []\n[models.m.serve]\n{HTTP}"));
    let running = project.appliance();
    running.site().wait_for_status("the model", |status| status["models"]["m"]["state"] == "running");
    running.assert_logged(&["Until then the first of those is used"]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_reload_that_mends_the_input_gives_cocos_labels_back() {
    let project = Project::new();
    project.write("m.onnx", yolox_for_deepstream(true).write_buf().unwrap());
    let camera = format!("source = {:?}", street());
    project.configure_with("backend = 'cpu'", &camera, &format!("{MODEL}fps = 2\nstd = 255"));
    let mut running = project.appliance();
    assert_eq!(running.wait_for_results("m", 1)[0]["detections"], serde_json::json!([]));

    project.configure_with("backend = 'cpu'", &camera, &format!("{MODEL}fps = 2"));
    running.signal(rustix::process::Signal::HUP);
    let has_boxes = |result: &serde_json::Value| result["detections"][0].is_object();
    let result = wait_for("boxes", || running.results("m").into_iter().find(has_boxes));
    assert_eq!(result["detections"][0]["label"], "person");
}
