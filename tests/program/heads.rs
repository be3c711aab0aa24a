//! Other people's exports with raw heads: each gives its family's own answer, by itself and when it is described with keys.

use rten_onnx::onnx::*;
use serde_json::{Value, json};

use crate::support::*;

/// A file, with the best object that the family's own rules find on the astronaut, on ONNX Runtime.
struct Case {
    file: &'static str,
    anchors: &'static str,
    label: &'static str,
    score: f64,
    corners: [f64; 4],
    keypoints: &'static [[f64; 2]],
    /// The same layout and input in keys, for a program that would not know the family.
    keys: &'static str,
}

const CASES: [Case; 5] = [
    Case {
        file: "nanodet_m_320",
        anchors: "",
        label: "person",
        score: 0.68,
        corners: [11.0, 11.0, 358.0, 508.0],
        keypoints: &[],
        keys:
            "color = 'bgr'\nmean = [103.53, 116.28, 123.675]\nstd = [57.375, 57.12, 58.395]\nthreshold = 0.35\niou = 0.6
            output = { columns = 'scores | distributions', strides = [8, 16, 32], bins = 8, cell_offset = 0.5 }",
    },
    Case {
        file: "FastestDet",
        anchors: "",
        label: "person",
        score: 0.81,
        corners: [1.0, 12.0, 378.0, 512.0],
        keypoints: &[],
        keys: "color = 'bgr'\nmean = 0\nstd = 255\nresize = 'stretch'\nsmoothing = 'bilinear'\nthreshold = 0.65
            output = { columns = 'objectness cx cy w h scores', coding = 'fastestdet', objectness_weight = 0.6 }",
    },
    Case {
        file: "yolov5n-0.5",
        anchors: "anchors = [[4, 5, 8, 10, 13, 16], [23, 29, 43, 55, 73, 105], [146, 217, 231, 300, 335, 433]]",
        label: "face",
        score: 0.88,
        corners: [176.0, 53.0, 275.0, 180.0],
        keypoints: &[[204.1, 100.8], [247.2, 103.9], [223.9, 127.7], [201.2, 138.5], [246.0, 141.2]],
        keys: "labels = ['face']\nmean = 0\nstd = 255\nthreshold = 0.3\niou = 0.5\n[models.m.output]
            columns = 'cx cy w h objectness keypoints scores'\nactivation = 'sigmoid'\ncoding = 'yolov5'
            keypoints = [5, 2]\nkeypoint_coding = 'anchors'",
    },
    Case {
        file: "blazeface",
        anchors: "",
        label: "face",
        score: 0.92,
        corners: [179.1, 81.3, 271.7, 173.9],
        keypoints: &[[205.2, 100.5], [249.4, 108.5], [223.9, 123.9], [220.5, 144.6], [178.0, 109.2], [271.0, 125.1]],
        keys: "labels = ['face']\nmean = 127.5\nstd = 127.5\nthreshold = 0.5\niou = 0.3\n[models.m.output]
            columns = 'score | cx cy w h keypoints'\nactivation = 'sigmoid'\nkeypoints = [6, 2]\nblend = true
            strides = [8, 16]\nrows_per_cell = [2, 6]\ncell_offset = 0.5\nunits = 'pixels'",
    },
    Case {
        file: "version-slim-320_simplified",
        anchors: "",
        label: "face",
        score: 1.0,
        corners: [178.2, 62.4, 272.8, 173.5],
        keypoints: &[],
        keys: "labels = ['face']\nresize = 'stretch'\nmean = 127\nstd = 128\nthreshold = 0.7\niou = 0.3
            anchors = [[10, 10, 16, 16, 24, 24], [32, 32, 48, 48], [64, 64, 96, 96], [128, 128, 192, 192, 256, 256]]
            [models.m.output]\ncolumns = 'scores | cx cy w h'\nbackground = 'first'\nstrides = [8, 16, 32, 64]
            coding = 'priors'\nvariances = [0.1, 0.2]\neven_cells = true\nclip_anchors = true",
    },
];

fn configure(project: &Project, backend: &str, file: &str, keys: &str) {
    let runtime = format!("backend = '{backend}'\nfallback = false\nfast_paths = false");
    let file = test_data().join(format!("exports/{file}.onnx"));
    project.configure_with(&runtime, "source = 'test://'", &format!("[models.m]\nfile = {file:?}\n{keys}"));
}

/// The result, which must come with no warning about the model.
fn infer(project: &Project, picture: &str) -> Value {
    let run = project.run(&["infer", "tasuki.toml", "m", test_data().join(picture).to_str().unwrap()], 0);
    assert!(!run.log().contains("WARN model"), "{}", run.log());
    run.messages().remove(0)
}

fn detections(project: &Project) -> Value {
    infer(project, "images/astronaut.png")["detections"].take()
}

#[track_caller]
fn assert_is(found: &Value, label: &str, score: f64, corners: [f64; 4]) {
    assert_eq!(found["label"], label, "{found}");
    assert_close(&[found["score"].as_f64().unwrap()], &[score], 0.02);
    assert_close(&numbers(&found["box"]), &corners, 3.0);
}

fn gives_each_family_s_answer(backend: &str) {
    let project = Project::for_backend(backend);
    for case in &CASES {
        configure(&project, backend, case.file, case.anchors);
        let found = detections(&project);
        assert_is(&found[0], case.label, case.score, case.corners);
        let keypoints: Vec<f64> = found[0]["keypoints"].as_array().into_iter().flatten().flat_map(numbers).collect();
        assert_eq!(keypoints.len(), 2 * case.keypoints.len());
        assert_close(&keypoints, case.keypoints.as_flattened(), 1.0);
        if backend == "cpu" {
            configure(&project, backend, case.file, &format!("{}\n{}", case.anchors, case.keys));
            assert_eq!(detections(&project), found, "{}", case.file);
        }
    }
    configure(&project, backend, "deimv2_hgnetv2_atto_coco", "");
    let person = &detections(&project)[0];
    assert_eq!(person["class_id"], 0);
    assert_close(&numbers(&person["box"]), &[6.9, 15.2, 364.8, 506.9], 3.0);

    let alphabet = format!("labels = {:?}", test_data().join("exports/en_dict.txt"));
    configure(&project, backend, "en_number_mobile_v2.0_rec_infer", &alphabet);
    assert_eq!(infer(&project, "tasks/images/plate_1.png")["text"], "AD799KB");
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn cpu_gives_each_family_s_answer_and_keys_alone_give_the_same() {
    gives_each_family_s_answer("cpu");
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn tensorrt_gives_each_family_s_answer() {
    gives_each_family_s_answer("tensorrt");
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn onnxruntime_gives_each_family_s_answer() {
    gives_each_family_s_answer("onnxruntime");
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_recogniser_with_no_alphabet_asks_for_it() {
    let project = Project::new();
    configure(&project, "cpu", "en_number_mobile_v2.0_rec_infer", "");
    project.write_picture("red.png", [255, 0, 0]);
    let run = project.run(&["infer", "tasuki.toml", "m", "red.png"], 2);
    run.assert_logged(&["needs an alphabet", "`labels`"]);
}

/// Runs the graph on a picture of 64 × 32 that is 3 in every channel.
fn result_of(graph: GraphProto, keys: &str) -> Value {
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
    let model = ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() };
    let project = Project::new();
    project.write("m.onnx", model.write_buf().unwrap());
    project.write("grey.ppm", [&b"P6 64 32 255\n"[..], &[3; 64 * 32 * 3]].concat());
    project.configure("cpu", &format!("[models.m]\nfile = 'm.onnx'\n{keys}"));
    project.infer("grey.ppm")
}

fn picture_input() -> ValueInfoProto {
    value("image", DataType::FLOAT, &[1, 3, 32, 64])
}

#[test]
fn convolutions_and_pools_may_leave_out_their_optional_attributes() {
    let window = || ints("kernel_shape", &[2, 2]);
    let nodes = vec![
        node("Conv", &["image", "sum"], "a", ints("strides", &[8, 16])),
        node("Identity", &["square"], "computed", Vec::new()),
        node("Conv", &["a", "computed"], "b", Vec::new()),
        node("MaxPool", &["b"], "c", window()),
        node("AveragePool", &["c"], "d", window()),
        node("ConvTranspose", &["d", "square"], "out", Vec::new()),
    ];
    let graph = GraphProto {
        node: nodes,
        initializer: vec![
            floats("sum", &[1, 3, 1, 1], &[1.0; 3]),
            floats("square", &[1, 1, 2, 2], &[1.0, 2.0, 3.0, 4.0]),
        ],
        input: vec![picture_input()],
        output: vec![value("out", DataType::FLOAT, &[1, 1, 2, 2])],
        value_info: Vec::new(),
    };
    let result = result_of(graph, "decoder = 'raw'\nstd = 1");
    assert_eq!(result["outputs"][0]["values"], json!([90.0, 180.0, 270.0, 360.0]));
}

#[test]
fn paddledetection_s_inputs_for_the_size_are_supplied() {
    // The box ends at half of `im_shape`, and is divided by `scale_factor`. Both have the height first.
    let nodes = vec![
        node("ReduceMean", &["image"], "mean", int("keepdims", 0)),
        node("Mul", &["mean", "zero"], "nothing", Vec::new()),
        node("Add", &["nothing", "one"], "count", Vec::new()),
        node("Div", &["im_shape", "scale_factor"], "size", Vec::new()),
        node("MatMul", &["size", "to_corner"], "corner", Vec::new()),
        node("Concat", &["start", "corner"], "row", int("axis", 1)),
        node("Add", &["row", "nothing"], "multiclass_nms3_0.tmp_0", Vec::new()),
    ];
    let pair = |name| value(name, DataType::FLOAT, &[0, 2]);
    let graph = GraphProto {
        node: nodes,
        initializer: vec![
            floats("zero", &[1], &[0.0]),
            floats("one", &[1], &[1.0]),
            floats("to_corner", &[2, 2], &[0.0, 0.5, 0.5, 0.0]),
            floats("start", &[1, 4], &[2.0, 0.75, 8.0, 4.0]),
        ],
        input: vec![pair("im_shape"), picture_input(), pair("scale_factor")],
        output: vec![value("multiclass_nms3_0.tmp_0", DataType::FLOAT, &[1, 6]), value("count", DataType::FLOAT, &[1])],
        value_info: Vec::new(),
    };
    let result = result_of(graph, "labels = ['a', 'b', 'c']");
    assert_is(&result["detections"][0], "c", 0.75, [8.0, 4.0, 32.0, 16.0]);
}
