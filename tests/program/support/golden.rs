//! The reference results, which ONNX Runtime and OpenCV gave.

use std::path::Path;

use serde_json::Value;

use super::numbers;

pub const MODELS: [&str; 6] = ["yolox_nano", "yolov5n", "yolov8n_float", "version-RFB-320", "resnet18", "detr_512x384"];
pub const PICTURES: [&str; 6] = ["vtest_000", "vtest_200", "vtest_500", "astronaut", "chelsea", "coffee"];

/// The decoder and the preprocessing are left to `auto`, but the catalogue's models are resized as they were for
/// the golden files: stretched by OpenCV.
pub fn model_table(data: &Path, name: &str, model: &str) -> String {
    let source = match model {
        "resnet18" => "catalog = 'resnet18'\nresize = 'stretch'\nsmoothing = 'none'".into(),
        "detr_512x384" => "catalog = 'detr-resnet-50'\nsmoothing = 'none'".into(),
        file => format!("file = {:?}", data.join(format!("models/{file}.onnx"))),
    };
    format!("[models.{name}]\n{source}\n")
}

pub fn overlap(a: &[f64], b: &[f64]) -> f64 {
    let area = |corners: &[f64]| (corners[2] - corners[0]).max(0.0) * (corners[3] - corners[1]).max(0.0);
    let shared = area(&[a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}

/// Whatever is sure enough on either side must be on the other too.
#[track_caller]
pub fn assert_matches_reference(data: &Path, model: &str, picture: &str, result: &Value) {
    let text = std::fs::read_to_string(data.join(format!("golden/{model}/{picture}.json"))).unwrap();
    let reference: Vec<Value> = serde_json::from_str(&text).unwrap();
    let found = result.get("detections").unwrap_or(&result["classes"]).as_array().unwrap();
    let score = |item: &Value| item["score"].as_f64().unwrap();
    let is_same = |a: &Value, b: &Value| {
        let in_same_place = a["box"].is_null() || overlap(&numbers(&a["box"]), &numbers(&b["box"])) >= 0.85;
        a["class_id"] == b["class_id"] && (score(a) - score(b)).abs() <= 0.06 && in_same_place
    };
    // Clear of DETR's threshold of 0.95, across which rounding can move a box.
    let sure = match model {
        "detr_512x384" => 0.96,
        "resnet18" => 0.9 * score(&reference[0]),
        _ => 0.5,
    };
    for (these, those) in [(&reference, found), (found, &reference)] {
        for item in these.iter().filter(|item| score(item) >= sure) {
            assert!(
                those.iter().any(|other| is_same(item, other)),
                "{model} on {picture}: {item} is not in {}",
                Value::from(those.clone())
            );
        }
    }
}
