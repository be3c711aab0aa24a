//! Real weights behind other exporters' outputs give the reference, or a message that says why not.

use rten_onnx::onnx::{DataType, GraphProto, ModelProto, OperatorSetIdProto, TensorProto};
use serde_json::Value;

use crate::support::*;

const ALL: i64 = Export::CANDIDATES;
const PIXELS: f32 = Export::PIXELS;
const FRACTIONS: f32 = Export::FRACTIONS;
/// Whatever its outputs look like, the network is YOLOv8n and needs that one's input.
const MODEL: &str = "[models.m]\nfile = 'm.onnx'\nresize = 'letterbox'\nmean = 0\nstd = 255\n";

fn infer(project: &Project, status: i32) -> Running {
    let picture = test_data().join("images/vtest_000.png");
    project.run(&["infer", "tasuki.toml", "m", picture.to_str().unwrap()], status)
}

#[track_caller]
fn assert_gives_the_reference(project: &Project, decoder: &str) {
    let run = infer(project, 0);
    run.assert_logged(&[&format!("the {decoder} decoder"), "640 × 640, rgb, letterbox, mean 0, std 255"]);
    assert!(!run.log().contains("WARN"), "{}", run.log());
    let mut result = run.messages().remove(0);
    let detections = result["detections"].as_array_mut().unwrap();
    let labels: Vec<&Value> = detections.iter().map(|found| &found["label"]).collect();
    assert_eq!(labels, ["person", "person", "person", "car", "truck"]);
    if decoder == "tensorflow" {
        // It keeps COCO's own ids, which for these classes are one higher.
        detections.iter_mut().for_each(|found| found["class_id"] = (found["class_id"].as_u64().unwrap() - 1).into());
    }
    assert_matches_reference(&test_data(), "yolov8n_float", "vtest_000", &result);
}

fn with_two_inputs() -> Export {
    let rows = Export::of_all_candidates(&test_data()).after_nms(Some(300));
    rows.output("labels", "class", PIXELS, &[1, 300])
        .output("boxes", "x1 y1 x2 y2", FRACTIONS, &[1, 300, 4])
        .times_size_input()
        .output("scores", "score", PIXELS, &[1, 300])
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn other_exporters_layouts_need_no_decoder_to_be_named() {
    let all = || Export::of_all_candidates(&test_data());
    let raw_heads =
        |export: Export, side: i64| export.constant_output(&format!("head{side}"), -4.0, &[1, 3, side, side, 85]);
    let cases = [
        ("deepstream-yolo", all().output("output", "x1 y1 x2 y2 score class", PIXELS, &[1, ALL, 6])),
        (
            "yolov4",
            all().output("boxes", "x1 y1 x2 y2", FRACTIONS, &[1, ALL, 1, 4]).output(
                "confs",
                "scores",
                PIXELS,
                &[1, ALL, 80],
            ),
        ),
        (
            "yolo-nas",
            all().output("912", "x1 y1 x2 y2", PIXELS, &[1, ALL, 4]).output("904", "scores", PIXELS, &[1, ALL, 80]),
        ),
        (
            "yolov8",
            [80, 40, 20].into_iter().fold(all().output("output", "cx cy w h scores", PIXELS, &[1, ALL, 84]), raw_heads),
        ),
        ("yolov7", all().after_nms(None).output("output", "zero x1 y1 x2 y2 class score", PIXELS, &[0, 7])),
        (
            "tensorflow",
            all()
                .after_nms(Some(100))
                .output("detection_boxes:0", "y1 x1 y2 x2", FRACTIONS, &[1, 100, 4])
                .output("detection_classes:0", "coco_id", PIXELS, &[1, 100])
                .output("detection_scores:0", "score", PIXELS, &[1, 100])
                .constant_output("num_detections:0", 100.0, &[1]),
        ),
        (
            "rtdetr",
            all()
                .after_nms(Some(300))
                .output("output0", "cx cy w h score class", FRACTIONS, &[1, 300, 6])
                .with_metadata("task", "detect")
                .with_metadata("head", "RTDETRDecoder"),
        ),
        (
            "rtdetr",
            all().after_nms(Some(300)).output("logits", "logits", PIXELS, &[1, 300, 80]).output(
                "pred_boxes",
                "cx cy w h",
                FRACTIONS,
                &[1, 300, 4],
            ),
        ),
        ("rtdetr", with_two_inputs()),
    ];
    let project = Project::for_backend("onnxruntime");
    project.configure("onnxruntime", MODEL);
    for (decoder, export) in cases {
        project.write("m.onnx", export.onnx());
        assert_gives_the_reference(&project, decoder);
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_second_input_is_supplied_on_tensorrt_and_across_cuts() {
    for (backend, slices) in [("cpu", 3), ("tensorrt", 1)] {
        let project = Project::for_backend(backend);
        project.write("m.onnx", with_two_inputs().onnx());
        let runtime = format!("backend = '{backend}'\nfallback = false\nfast_paths = false");
        project.configure_with(&runtime, "source = 'test://'", &format!("{MODEL}slices = {slices}"));
        assert_gives_the_reference(&project, "rtdetr");
    }
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn an_unknown_layout_is_refused_until_it_is_described() {
    let project = Project::for_backend("onnxruntime");
    let export = Export::of_all_candidates(&test_data()).output("out", "y1 x1 y2 x2 score class", PIXELS, &[1, ALL, 6]);
    project.write("m.onnx", export.onnx());
    project.configure("onnxruntime", MODEL);
    for command in ["check", "run"] {
        project.run(&[command, "tasuki.toml"], 2).assert_logged(&["y comes before x", "`columns`"]);
    }
    for (lines, phrases) in [
        ("columns = 'y1 x1 y2 x2 scor class'", ["tasuki.toml:18:", "The nearest is \"score\""]),
        ("columns = 'y1 x1 y2 score class'", ["tasuki.toml:18:", "needs one box"]),
        ("columns = 'y1 x1 y2 x2 score'", ["\"out\" [1, 8400, 6]", "skip"]),
        ("columns.boxes = 'y1 x1 y2 x2 score class'", ["names the output \"boxes\"", "\"out\""]),
        ("unit = 'pixels'", ["[models.m.output]", "The nearest is `units`"]),
    ] {
        project.configure("onnxruntime", &format!("{MODEL}[models.m.output]\n{lines}"));
        project.run(&["check", "tasuki.toml"], 2).assert_logged(&phrases);
    }
    project.configure("onnxruntime", &format!("{MODEL}[models.m.output]\ncolumns = 'y1 x1 y2 x2 score class'"));
    assert_gives_the_reference(&project, "custom");
}

/// A model of 64 × 64 whose outputs are these constants, whatever the picture. The first ends in `last_operator`.
fn constant_model(batch: i64, outputs: &[(&[i64], Vec<f32>)], last_operator: &str) -> Vec<u8> {
    let mut model = ConstantModel::taking(&[batch, 3, 64, 64]);
    for (shape, values) in outputs {
        model = model.giving_through(last_operator, shape, values);
    }
    model.onnx()
}

fn onnx_of(graph: GraphProto) -> Vec<u8> {
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
    ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() }.write_buf().unwrap()
}

#[test]
fn a_tiny_yolo_takes_its_anchors_from_its_cfg_or_by_head() {
    let project = Project::new();
    image::RgbImage::new(64, 64).save(project.path("black.png")).unwrap();
    let mut fine = vec![-9.0; 18 * 16];
    // The first anchor, in the third cell of the second row.
    for (field, value) in [0.0, 0.0, 0.0, 0.0, 9.0, 9.0].into_iter().enumerate() {
        fine[field * 16 + 6] = value;
    }
    project.write(
        "m.onnx",
        constant_model(1, &[(&[1, 18, 2, 2], vec![-9.0; 18 * 4]), (&[1, 18, 4, 4], fine)], "Identity"),
    );
    let section = |mask| {
        format!(
            "[yolo]\r\nmask = {mask}\r\nanchors = 10,14,  24,28,  37,58,  81,82,  135,169,  344,319\r\nclasses=1\r\n"
        )
    };
    let cfg = |net: &str| format!("\u{feff}[net]\r\n{net}{}{}", section("3,4,5"), section("1,2,3"));
    project.configure("cpu", "[models.m]\nfile = 'm.onnx'\nanchors = 'tiny.cfg'");
    for (net, resize) in [("letter_box=1\r\n", "rgb, letterbox"), ("", "rgb, stretch")] {
        project.write("tiny.cfg", cfg(net));
        project.run(&["infer", "tasuki.toml", "m", "black.png"], 0).assert_logged(&[resize]);
    }
    for anchors in ["'tiny.cfg'", "[[81, 82, 135, 169, 344, 319], [[24, 28], [37, 58], [81, 82]]]"] {
        project.configure("cpu", &format!("[models.m]\nfile = 'm.onnx'\nanchors = {anchors}"));
        assert_eq!(numbers(&project.infer("black.png")["detections"][0]["box"]), [28.0, 10.0, 52.0, 38.0]);
    }
}

#[test]
fn the_same_heads_behind_a_silu_are_read_with_yolov5s_formulas() {
    let project = Project::new();
    image::RgbImage::new(64, 64).save(project.path("black.png")).unwrap();
    let mut head = vec![-9.0; 18 * 16];
    // The first anchor, in the third cell of the second row. The sigmoid of ln 3 is 0.75.
    for (field, value) in [0.0, 0.0, 3_f32.ln(), 0.0, 9.0, 9.0].into_iter().enumerate() {
        head[field * 16 + 6] = value;
    }
    let heads = constant_model(1, &[(&[1, 18, 2, 2], vec![-9.0; 18 * 4]), (&[1, 18, 4, 4], head)], "Identity");
    let mut model = ModelProto::parse_buf(&heads).unwrap();
    let nodes = &mut model.graph.as_mut().unwrap().node;
    nodes[0].input[0] = "silu".into();
    nodes.splice(
        0..0,
        [node("Sigmoid", &["image"], "gate", Vec::new()), node("Mul", &["image", "gate"], "silu", Vec::new())],
    );
    project.write("m.onnx", model.write_buf().unwrap());
    project.configure("cpu", "[models.m]\nfile = 'm.onnx'\nanchors = [8, 8, 9, 9, 10, 10, 40, 40, 50, 50, 60, 60]");
    assert_eq!(numbers(&project.infer("black.png")["detections"][0]["box"]), [31.0, 20.0, 49.0, 28.0]);
}

#[test]
fn one_output_is_a_score_and_a_fixed_batch_says_how_to_export() {
    let project = Project::new();
    project.write_picture("any.png", [0; 3]);
    project.configure("cpu", "[models.m]\nfile = 'm.onnx'\nlabels = ['helmet']");
    for last_operator in ["Sigmoid", "Identity"] {
        project.write("m.onnx", constant_model(1, &[(&[1, 1], vec![0.0])], last_operator));
        assert_eq!(
            project.infer("any.png")["classes"],
            serde_json::json!([{"label": "helmet", "class_id": 0, "score": 0.5}])
        );
    }
    project.write("m.onnx", constant_model(4, &[(&[4, 1], vec![0.0; 4])], "Sigmoid"));
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["several pictures at once", "a batch of 1"]);
}

/// A classifier whose output is `last_operator` of these weights times the input's mean.
fn brightness_classifier(weights: &[f32], last_operator: &str) -> Vec<u8> {
    let shape = [1, weights.len() as i64];
    onnx_of(GraphProto {
        input: vec![value("image", DataType::FLOAT, &[1, 3, 16, 16])],
        node: vec![
            node("ReduceMean", &["image"], "mean", int("keepdims", 0)),
            node("Mul", &["weights", "mean"], "weighted", Vec::new()),
            node(last_operator, &["weighted"], "output", Vec::new()),
        ],
        output: vec![value("output", DataType::FLOAT, &shape)],
        initializer: vec![TensorProto {
            name: Some("weights".into()),
            dims: shape.into(),
            data_type: Some(DataType::FLOAT),
            float_data: weights.into(),
            ..TensorProto::default()
        }],
        ..GraphProto::default()
    })
}

/// The best class for a white picture, which is an input of all ones.
fn best_class(project: &Project, backend: &str, file: &str) -> String {
    project.write_picture("white.png", [255; 3]);
    let model = format!("[models.m]\nfile = '{file}'\nlabels = ['cat', 'dog']\nmean = 0\nstd = 255");
    project.configure_with(
        &format!("backend = '{backend}'\nfallback = false\nfast_paths = false"),
        "source = 'test://'",
        &model,
    );
    let best = project.infer("white.png")["classes"][0].take();
    format!("{} {:.2}", best["label"].as_str().unwrap(), best["score"].as_f64().unwrap())
}

#[test]
fn a_ready_engine_gets_the_activation_that_it_lacks_though_every_picture_looks_like_scores() {
    let project = Project::for_backend("tensorrt");
    for (onnx, best) in [
        (brightness_classifier(&[0.3], "Identity"), "dog 0.57"),
        (brightness_classifier(&[(0.3_f32 / 0.7).ln()], "Sigmoid"), "cat 0.70"),
        (brightness_classifier(&[0.9, 0.1], "Identity"), "cat 0.69"),
        (brightness_classifier(&[9_f32.ln(), 0.0], "Softmax"), "cat 0.90"),
        (brightness_classifier(&[9_f32.ln(), 1.0], "Sigmoid"), "cat 0.90"),
        (constant_model(1, &[(&[1, 1], vec![0.3])], "Identity"), "dog 0.57"),
    ] {
        project.write("m.engine", Standin::plan("version=8201", &onnx));
        assert_eq!(best_class(&project, "tensorrt", "m.engine"), best);
    }
}

#[test]
fn two_logits_that_add_up_to_one_get_a_softmax() {
    let project = Project::new();
    for onnx in
        [constant_model(1, &[(&[1, 2], vec![0.9, 0.1])], "Identity"), brightness_classifier(&[0.9, 0.1], "Identity")]
    {
        project.write("m.onnx", onnx);
        assert_eq!(best_class(&project, "cpu", "m.onnx"), "cat 0.69");
    }
}

#[test]
fn impossible_values_fail_a_running_model_and_leave_the_others() {
    let project = Project::new();
    project.write("m.onnx", constant_model(1, &[(&[1, 1, 6], vec![8.0, 8.0, 30.0, 30.0, 76.0, 0.0])], "Identity"));
    project.configure("cpu", "[models.m]\nfile = 'm.onnx'\ndecoder = 'yolov10'\n[models.other]\nsim_ms = 1\nfps = 10");
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["a score is 76"]);
    let running = project.appliance();
    let failure = wait_for("the failure", || running.messages().into_iter().find(|it| it["event"] == "model_failed"));
    assert!(failure["reason"].as_str().unwrap().contains("a score is 76, outside 0 to 1"), "{failure}");
    wait_for("the other model", || running.messages().into_iter().find(|it| it["model"] == "other"));
    assert!(!running.messages().iter().any(|it| it["model"] == "m" && it["detections"].is_array()));
}
