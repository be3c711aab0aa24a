//! What a model's file states of its input and its classes is believed, and what it does not state is not made up.

use rten_onnx::onnx::*;
use serde_json::Value;

use crate::support::*;

const FLOAT: DataType = DataType::FLOAT;

fn project_of(onnx: Vec<u8>, keys: &str) -> Project {
    let project = Project::new();
    project.write("m.onnx", onnx);
    image::RgbImage::from_pixel(100, 100, image::Rgb([255, 0, 0])).save(project.path("red.png")).unwrap();
    configure(&project, keys);
    project
}

fn configure(project: &Project, keys: &str) {
    project.configure("cpu", &format!("[models.m]\nfile = 'm.onnx'\n{keys}"));
}

fn detections(project: &Project) -> Vec<Value> {
    project.infer("red.png")["detections"].as_array().unwrap().clone()
}

fn labels(project: &Project) -> Vec<String> {
    detections(project).iter().map(|found| found["label"].as_str().unwrap().into()).collect()
}

fn refusal(project: &Project) -> Running {
    project.run(&["infer", "tasuki.toml", "m", "red.png"], 2)
}

/// Its first queries are sure of those slots, each a little less than the one before. The next is only 0.38 sure.
fn rf_detr(slots: usize, sure_slots: &[usize]) -> ConstantModel {
    let boxes: Vec<f32> = (0..60_u8).flat_map(|row| [0.2 + 0.01 * f32::from(row), 0.5, 0.1, 0.2]).collect();
    let mut logits = vec![-6.0; 60 * slots];
    for (row, slot) in sure_slots.iter().enumerate() {
        logits[row * slots + slot] = 3.0 - 0.1 * row as f32;
    }
    logits[sure_slots.len() * slots] = -0.5;
    let model = ConstantModel::taking(&[1, 3, 64, 64]).giving("dets", FLOAT, &[1, 60, 4], &boxes);
    model.giving("labels", FLOAT, &[1, 60, slots as i64], &logits)
}

#[test]
fn no_slot_of_an_rf_detr_is_dropped_and_labels_that_are_one_short_are_asked_about() {
    assert_eq!(labels(&project_of(rf_detr(2, &[1]).onnx(), "")), ["1"]);

    const PETS: &str = "labels = ['cat', 'dog', 'fox']\n";
    let project = project_of(rf_detr(4, &[1, 2, 3]).onnx(), PETS);
    refusal(&project).assert_logged(&["3 labels for 4 scores", "background = \"first\"", "background = \"last\""]);
    configure(&project, &format!("{PETS}output.background = 'first'"));
    assert_eq!(labels(&project), ["cat", "dog", "fox"]);
    project.write("m.onnx", rf_detr(4, &[0, 2]).onnx());
    configure(&project, &format!("{PETS}output.background = 'last'"));
    assert_eq!(labels(&project), ["cat", "fox"]);

    let stated = r#"{"class_id_to_name": {"0": "cat", "1": "dog", "2": "fox"}}"#;
    assert_eq!(labels(&project_of(rf_detr(4, &[0, 2]).stating("rfdetr_inference", stated).onnx(), "")), ["cat", "fox"]);
    assert_eq!(labels(&project_of(rf_detr(91, &[1, 90]).onnx(), "labels = 'coco'")), ["person", "toothbrush"]);
}

#[test]
fn a_column_of_classes_gives_numbers_unless_the_model_is_known_to_be_of_coco() {
    let model = ConstantModel::taking(&[1, 3, 64, 64])
        .giving("labels", DataType::INT64, &[1, 2], &[0.0, 1.0])
        .giving("boxes", FLOAT, &[1, 2, 4], &[4.0, 4.0, 30.0, 30.0, 34.0, 34.0, 60.0, 60.0])
        .giving("scores", FLOAT, &[1, 2], &[0.93, 0.88]);
    let project = project_of(model.onnx(), "");
    assert_eq!(labels(&project), ["0", "1"]);
    configure(&project, "classes = ['person']");
    refusal(&project).assert_logged(&["the model has no labels", "\"coco\""]);
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["the model has no labels"]);
    configure(&project, "classes = ['person']\nlabels = 'coco'");
    assert_eq!(labels(&project), ["person"]);
}

#[test]
fn nvidias_efficientdet_has_y_first_classes_from_zero_and_takes_bytes() {
    for scale in [64.0, 1.0] {
        let boxes = [0.1, 0.6, 0.9, 0.8, 0.5, 0.1, 0.7, 0.4].map(|edge| edge * scale);
        let model = ConstantModel::taking(&[1, 64, 64, 3])
            .giving("num_detections", DataType::INT32, &[1, 1], &[2.0])
            .giving("detection_boxes", FLOAT, &[1, 2, 4], &boxes)
            .giving("detection_scores", FLOAT, &[1, 2], &[0.9, 0.8])
            .giving("detection_classes", DataType::INT32, &[1, 2], &[0.0, 12.0]);
        let project = project_of(model.onnx(), "labels = 'coco'");
        let run = project.run(&["infer", "tasuki.toml", "m", "red.png"], 0);
        run.assert_logged(&["the efficientdet decoder", "mean 0, std 1,"]);
        assert_close(&numbers(&run.messages()[0]["detections"][0]["box"]), &[60.0, 10.0, 80.0, 90.0], 0.01);
        assert_eq!(labels(&project), ["person", "stop sign"]);
    }
}

#[test]
fn the_threshold_is_the_users_then_the_files_and_then_the_familys() {
    // With two classes and the background, these logits are the scores 0.96, 0.79 and 0.58.
    let logits = [4.0, 0.0, 0.0, 2.0, 0.0, 0.0, 1.0, 0.0, 0.0];
    let boxes = [0.2, 0.5, 0.1, 0.1, 0.5, 0.5, 0.1, 0.1, 0.8, 0.5, 0.1, 0.1];
    let detr = || {
        let model = ConstantModel::taking(&[1, 3, 64, 64]).giving("logits", FLOAT, &[1, 3, 3], &logits);
        model.giving("pred_boxes", FLOAT, &[1, 3, 4], &boxes)
    };
    let stating = || detr().stating("model_info confidence_threshold", "0.7");
    for (model, keys, count) in [(detr(), "", 1), (stating(), "", 2), (stating(), "threshold = 0.5", 3)] {
        assert_eq!(detections(&project_of(model.onnx(), &format!("decoder = 'detr'\n{keys}"))).len(), count);
    }
}

#[test]
fn a_classifier_is_cropped_only_if_it_is_imagenets_or_says_so() {
    let classifier = |classes: usize| {
        ConstantModel::taking(&[1, 3, 32, 32]).giving("logits", FLOAT, &[1, classes as i64], &vec![2.0; classes])
    };
    for (model, input) in [
        (classifier(1000), "rgb, crop 0.875, smoothing bilinear"),
        (classifier(3), "rgb, stretch, smoothing bilinear"),
        (classifier(3).stating("crop_pct", "0.95").stating("interpolation", "bicubic"), "crop 0.95, smoothing bicubic"),
    ] {
        project_of(model.onnx(), "").run(&["infer", "tasuki.toml", "m", "red.png"], 0).assert_logged(&[input]);
    }
}

#[test]
fn a_classifier_of_grey_pictures_does_not_get_the_numbers_of_imagenets_colours() {
    let model = ConstantModel::taking(&[1, 1, 28, 28]).giving("logits", FLOAT, &[1, 10], &[2.0; 10]);
    let project = project_of(model.onnx(), "");
    project
        .run(&["infer", "tasuki.toml", "m", "red.png"], 0)
        .assert_logged(&["grey, stretch, smoothing bilinear, mean 0, std 255"]);
}

#[test]
fn onnxs_standard_metadata_give_the_order_and_the_range_of_the_colours() {
    for (format, range, expected) in
        [("Bgr8", "NominalRange_0_255", [0.0, 0.0, 255.0]), ("Rgb8", "Normalized_1_1", [1.0, -1.0, -1.0])]
    {
        let mut model = ConstantModel::taking(&[1, 3, 8, 8]).stating("Image.BitmapPixelFormat", format);
        model = model.stating("Image.NominalPixelRange", range).giving_mean_color();
        let result = project_of(model.onnx(), "decoder = 'raw'").infer("red.png");
        assert_close(&numbers(&result["outputs"][0]["values"]), &expected, 0.01);
    }
}

#[test]
fn names_under_the_key_of_an_alphabet_are_a_classifiers_labels() {
    let model = ConstantModel::taking(&[1, 3, 8, 8]).giving("logits", FLOAT, &[1, 3], &[0.0, 5.0, 0.0]);
    let result = project_of(model.stating("character", "0\n90\n180").onnx(), "").infer("red.png");
    assert_eq!(result["classes"][0]["label"], "90");
}

#[test]
fn a_map_of_the_picture_is_not_taken_for_boxes() {
    let model = ConstantModel::taking(&[1, 3, 32, 32]).giving("map", FLOAT, &[1, 1, 32, 32], &[0.1; 1024]);
    refusal(&project_of(model.onnx(), "")).assert_logged(&["no decoder is known"]);
}

#[test]
fn a_size_that_the_graph_leaves_open_is_taken_from_the_metadata() {
    let model = ConstantModel::taking(&[1, 3, 0, 0]).giving_mean_color().stating("imgsz", "[24, 40]");
    let project = project_of(model.onnx(), "decoder = 'raw'");
    project.run(&["infer", "tasuki.toml", "m", "red.png"], 0).assert_logged(&["input 40 × 24"]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_network_that_normalises_inside_gives_the_same_embedding() {
    let original = std::fs::read(test_data().join("tasks/models/osnet_x0_25_msmt17.onnx")).unwrap();
    let embedding = |onnx: Vec<u8>| {
        let result = project_of(onnx, "decoder = 'embedding'").infer(test_data().join("images/astronaut.png"));
        numbers(&result["embedding"])
    };
    let expected = embedding(original.clone());
    for white in [1.0, 255.0] {
        let mut model = ModelProto::parse_buf(&original).unwrap();
        let graph = model.graph.as_mut().unwrap();
        graph.node[0].input[0] = "normalised".into();
        graph.node.insert(0, node("Div", &["centred", "std"], "normalised", Vec::new()));
        graph.node.insert(0, node("Sub", &["images", "mean"], "centred", Vec::new()));
        for (name, values) in [("mean", [0.485, 0.456, 0.406]), ("std", [0.229, 0.224, 0.225])] {
            graph.initializer.push(floats(name, &[1, 3, 1, 1], &values.map(|value: f32| value * white)));
        }
        assert_close(&embedding(model.write_buf().unwrap()), &expected, 0.002);
    }
}

#[test]
fn mmdeploys_boxes_have_their_scores_beside_them() {
    let model = ConstantModel::taking(&[1, 3, 100, 100])
        .giving("dets", FLOAT, &[1, 2, 5], &[10.0, 20.0, 30.0, 60.0, 0.9, 50.0, 50.0, 70.0, 90.0, 0.28])
        .giving("labels", DataType::INT64, &[1, 2], &[3.0, 0.0]);
    let expected = serde_json::json!({"label": "3", "class_id": 3, "score": 0.9, "box": [10.0, 20.0, 30.0, 60.0]});
    assert_eq!(detections(&project_of(model.onnx(), "")), [expected]);
}
