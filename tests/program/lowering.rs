//! Today's models on TensorRTs that lack their operators.

use rten_onnx::onnx::*;
use serde_json::{Value, json};

use crate::support::*;

const UNTRAINED: [&str; 6] =
    ["yolo26n-e2e", "yolo26n-seg-e2e", "yolov8n-nms", "yolov8n-obb", "yolov8n-pose-nms", "yolov8n-rtdetr"];

fn is_near(actual: &[f64], expected: &[f64]) -> bool {
    actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-3 * b.abs().max(1.0))
}

/// An output of 300 rows is ranked by its fifth column. Rows that tie may come in any order, and
/// of those that tie with the last, any may be left out.
#[track_caller]
fn assert_same_but_for_ties(actual: &Value, expected: &Value, case: &str) {
    assert_eq!([&actual["name"], &actual["shape"]], [&expected["name"], &expected["shape"]], "{case}");
    let (shape, actual, expected) =
        (numbers(&actual["shape"]), numbers(&actual["values"]), numbers(&expected["values"]));
    if shape[1] != 300.0 {
        return assert!(is_near(&actual, &expected), "{case}");
    }
    let columns = shape[2] as usize;
    let last_score = expected[expected.len() - columns + 4];
    for (row, in_its_place) in expected.chunks(columns).zip(actual.chunks(columns)) {
        assert!((row[4] - in_its_place[4]).abs() < 1e-4, "{case}: {row:?} and {in_its_place:?}");
        let is_found = actual.chunks(columns).any(|other| is_near(other, row));
        assert!(is_found || row[4] - last_score < 1e-6, "{case}: {row:?} is missing");
    }
}

fn gives_onnx_runtime_s_answer(backend: &str, version: &str, models: &[&str], slices: &[usize]) {
    let (data, mut project) = (test_data().join("tasks"), Project::new());
    let standin = Standin::install(&mut project, version);
    project.set("ORT_DYLIB_PATH", path_in("ORT_DYLIB_PATH"));
    for model in models {
        let outputs = |backend: &str, slices: usize| {
            let file = data.join(format!("models/untrained-{model}.onnx"));
            let table = format!("[models.m]\nfile = {file:?}\ndecoder = 'raw'\nprecision = 'fp32'\nslices = {slices}");
            project.configure(backend, &table);
            let run = project.run(&["infer", "tasuki.toml", "m", data.join("images/bus.jpg").to_str().unwrap()], 0);
            assert!(!run.log().contains("WARN"), "{}", run.log());
            run.messages().remove(0)["outputs"].as_array().unwrap().clone()
        };
        let expected = outputs("onnxruntime", 1);
        for slices in slices {
            let actual = outputs(backend, *slices);
            assert_eq!(actual.len(), expected.len());
            for (actual, expected) in actual.iter().zip(&expected) {
                assert_same_but_for_ties(actual, expected, &format!("{model} in {slices} on {backend} {version}"));
            }
            if backend == "tensorrt" {
                assert_eq!(Standin::details(&standin.take_clean_calls(), "build").len(), *slices);
            }
        }
    }
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn new_models_run_on_a_tx2_s_tensorrt_whole_and_sliced() {
    gives_onnx_runtime_s_answer("tensorrt", "8.2.1", &UNTRAINED, &[1, 5]);
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn new_models_run_on_older_and_newer_ones_too() {
    for version in ["7.1.3", "8.5.2", "11.4.1"] {
        gives_onnx_runtime_s_answer("tensorrt", version, &["yolo26n-e2e", "yolov8n-nms", "yolov8n-rtdetr"], &[2]);
    }
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn jetpack_5_0_runs_models_that_have_mod_and_grid_sample() {
    gives_onnx_runtime_s_answer("tensorrt", "8.4.1", &["yolo26n-e2e", "yolov8n-rtdetr"], &[1]);
}

#[test]
fn jetpack_6_0_runs_a_model_that_has_gelu() {
    let mut project = Project::new();
    Standin::install(&mut project, "8.6.2");
    // Of numbers this large, `Gelu` gives the number itself.
    project.write("mean.onnx", MeanColor { extra: Some(("", "Gelu")), ..Default::default() }.onnx());
    project.write_picture("color.png", [30, 200, 90]);
    project.configure("tensorrt", MeanColor::TABLE);
    MeanColor::assert_sees(&project.infer("color.png"), [30, 200, 90], 0.01);
    let report = project.run(&["inspect", "mean.onnx", "--json"], 0).messages().remove(0);
    let rewrites = |jetpack: &str| {
        report["tensorrt"].as_array().unwrap().iter().find(|row| row["jetpack"] == jetpack).unwrap()["rewrites"].clone()
    };
    assert_eq!(["5.0.2", "6.0", "6.2"].map(rewrites), [json!(["Gelu"]), json!(["Gelu"]), json!([])]);
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn an_embedded_nms_is_right_on_the_cpu_back_end() {
    gives_onnx_runtime_s_answer("cpu", "8.2.1", &["yolov8n-nms", "yolov8n-pose-nms"], &[1, 3]);
}

/// Whatever the picture, it has these outputs, each of which may go through `then`.
fn constant_network(outputs: &[(&str, &[i64], &[f32])], then: Vec<NodeProto>, ports: Vec<ValueInfoProto>) -> Vec<u8> {
    let mut nodes = vec![
        node("ReduceMin", &["image"], "least", int("keepdims", 0)),
        node("Sub", &["least", "least"], "zero", vec![]),
    ];
    let mut initializer = Vec::new();
    for (name, shape, values) in outputs {
        let weights = format!("{name} weights");
        nodes.push(node("Add", &[&weights, "zero"], name, vec![]));
        let (dims, float_data) = (shape.to_vec(), values.to_vec());
        initializer.push(TensorProto {
            name: Some(weights),
            dims,
            data_type: Some(DataType::FLOAT),
            float_data,
            ..Default::default()
        });
    }
    nodes.extend(then);
    let input = vec![value("image", DataType::FLOAT, &[1, 3, 64, 64])];
    let graph = GraphProto { node: nodes, initializer, input, output: ports, value_info: Vec::new() };
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(12) }];
    ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() }.write_buf().unwrap()
}

fn nms_ports(kinds: [DataType; 4]) -> Vec<ValueInfoProto> {
    let ports: [(&str, &[i64]); 4] =
        [("num_dets", &[1, 1]), ("det_boxes", &[1, 3, 4]), ("det_scores", &[1, 3]), ("det_classes", &[1, 3])];
    ports.into_iter().zip(kinds).map(|((name, shape), kind)| value(name, kind, shape)).collect()
}

const NMS_TABLE: &str = "[models.m]\nfile = 'nms.onnx'\ndecoder = 'nms'\nresize = 'stretch'\n";
const NMS_TYPES: [DataType; 4] = [DataType::INT32, DataType::FLOAT, DataType::FLOAT, DataType::INT32];

#[test]
fn efficient_nms_runs_on_the_cpu_where_the_plugin_would_find_nothing() {
    // Centres and sizes. The second lies on the first, and the third on it too but as another class.
    let boxes = [20.0, 20.0, 16.0, 16.0, 21.0, 20.0, 16.0, 16.0, 20.0, 21.0, 16.0, 16.0, 50.0, 50.0, 8.0, 8.0];
    let scores = [0.9, 0.0, 0.8, 0.0, 0.0, 0.7, 0.2, 0.0];
    let float = |name: &str, value| AttributeProto {
        name: Some(name.into()),
        f: Some(value),
        r#type: Some(AttributeType::FLOAT),
        ..Default::default()
    };
    let mut settings = vec![float("score_threshold", 0.3), float("iou_threshold", 0.5)];
    settings
        .extend([int("max_output_boxes", 3), int("box_coding", 1), int("background_class", -1)].into_iter().flatten());
    let nms = NodeProto {
        domain: Some("TRT".into()),
        output: ["num_dets", "det_boxes", "det_scores", "det_classes"].map(String::from).into(),
        ..node("EfficientNMS_TRT", &["boxes", "scores"], "nms", settings)
    };
    let mut project = Project::new();
    Standin::install(&mut project, "8.2.1");
    project.write(
        "nms.onnx",
        constant_network(
            &[("boxes", &[1, 4, 4], &boxes), ("scores", &[1, 4, 2], &scores)],
            vec![nms],
            nms_ports(NMS_TYPES),
        ),
    );
    image::RgbImage::new(64, 64).save(project.path("black.png")).unwrap();
    for backend in ["tensorrt", "cpu"] {
        project.configure(backend, NMS_TABLE);
        let result = project.infer("black.png");
        let figures = |found: &Value| {
            [numbers(&found["box"]), ["class_id", "score"].map(|key| found[key].as_f64().unwrap()).into()].concat()
        };
        let found: Vec<f64> = result["detections"].as_array().unwrap().iter().flat_map(figures).collect();
        assert_close(&found, &[12.0, 12.0, 28.0, 28.0, 0.0, 0.9, 12.0, 13.0, 28.0, 29.0, 1.0, 0.7], 1e-3);
    }
}

#[test]
fn a_ready_engine_whose_nms_loses_its_scores_says_so() {
    let outputs: [(&str, &[i64], &[f32]); 4] = [
        ("num_dets", &[1, 1], &[1.0]),
        ("det_boxes", &[1, 3, 4], &[8.0, 8.0, 30.0, 30.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        ("det_scores", &[1, 3], &[0.9, 0.0, 0.0]),
        ("det_classes", &[1, 3], &[2.0, 0.0, 0.0]),
    ];
    let onnx = constant_network(&outputs, Vec::new(), nms_ports(NMS_TYPES));
    for (version, number, fp16, is_faulty) in
        [("8.2.1", 8201, 1, true), ("8.2.1", 8201, 0, false), ("8.5.2", 8502, 1, false)]
    {
        let mut project = Project::new();
        Standin::install(&mut project, version);
        project.write(
            "nms.engine",
            Standin::plan(&format!("version={number}\nplugin=EfficientNMS_TRT\nfp16={fp16}"), &onnx),
        );
        project.write_picture("color.png", [9, 9, 9]);
        project.configure("tensorrt", &NMS_TABLE.replace(".onnx", ".engine"));
        if is_faulty {
            project
                .run(&["infer", "tasuki.toml", "m", "color.png"], 2)
                .assert_logged(&["each score less 1", "in FP32"]);
        } else {
            assert_eq!(project.infer("color.png")["detections"][0]["class_id"], 2);
        }
    }
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn a_model_that_the_built_in_runtime_cannot_run_is_cut_all_the_same() {
    let mut project = Project::new();
    project.set("ORT_DYLIB_PATH", path_in("ORT_DYLIB_PATH"));
    project.write("mean.onnx", MeanColor { extra: Some(("", "ThresholdedRelu")), ..Default::default() }.onnx());
    project.write_picture("color.png", [30, 200, 90]);
    let table = format!("{}slices = 3", MeanColor::TABLE);
    project.configure("cpu", &table);
    project.run(&["infer", "tasuki.toml", "m", "color.png"], 2).assert_logged(&["the cpu back end cannot run it"]);
    project.configure("onnxruntime", &table);
    let run = project.run(&["infer", "tasuki.toml", "m", "color.png"], 0);
    assert!(!run.log().contains("cannot be cut"), "{}", run.log());
    MeanColor::assert_sees(&run.messages()[0], [30, 200, 90], 0.01);
}
