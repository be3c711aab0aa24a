//! Real models on real pictures, whole and cut, on every back end.

use std::path::Path;

use serde_json::Value;

use crate::support::*;

const DETR: &str = "detr_512x384";

/// On the stand-ins, the trial of a large model takes long. `fast_paths.rs` has the other way.
fn plain_way(backend: &str) -> String {
    format!("backend = '{backend}'\nfallback = false\nfast_paths = false")
}

fn picture(data: &Path, name: &str) -> std::path::PathBuf {
    data.join(format!("images/{name}.png"))
}

fn gives_the_reference(backend: &str) {
    let data = test_data();
    let project = Project::for_backend(backend);
    // Loading a model takes longer than running it, so each one gets all the pictures as a folder.
    for name in PICTURES {
        project.write(&format!("pictures/{name}.png"), std::fs::read(picture(&data, name)).unwrap());
    }
    for model in MODELS {
        project.configure_with(&plain_way(backend), "source = 'test://'", &model_table(&data, "m", model));
        let results = project.run(&["infer", "tasuki.toml", "m", "pictures"], 0).messages();
        for name in PICTURES {
            let result = results.iter().find(|result| result["file"] == format!("{name}.png")).unwrap();
            assert_matches_reference(&data, model, name, result);
        }
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn cpu_gives_the_reference() {
    gives_the_reference("cpu");
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn tensorrt_gives_the_reference() {
    gives_the_reference("tensorrt");
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn onnxruntime_gives_the_reference() {
    gives_the_reference("onnxruntime");
}

/// Every output value where `raw` can publish them all; for the YOLOs, every box down to a score of 0.01.
fn figures(result: &Value) -> Vec<f64> {
    match result.get("outputs") {
        Some(outputs) => outputs.as_array().unwrap().iter().flat_map(|output| numbers(&output["values"])).collect(),
        None => {
            // Corners are published in hundredths of a pixel, so they are compared in tens of pixels.
            let of_box = |found: &Value| {
                numbers(&found["box"]).into_iter().map(|corner| corner / 20.0).chain(found["score"].as_f64())
            };
            result["detections"].as_array().unwrap().iter().flat_map(of_box).collect()
        }
    }
}

fn slices_change_nothing(backend: &str, models: &[&str], counts: &[usize]) {
    let data = test_data();
    let project = Project::for_backend(backend);
    for &model in models {
        let name = if model == "version-RFB-320" { "astronaut" } else { "vtest_200" };
        let infer = |slices: usize, lines: &str| {
            let table = format!("{}slices = {slices}\n{lines}", model_table(&data, "m", model));
            project.configure_with(&plain_way(backend), "source = 'test://'", &table);
            let run = project.run(&["infer", "tasuki.toml", "m", picture(&data, name).to_str().unwrap()], 0);
            assert!(!run.log().contains("cannot be cut"), "{}", run.log());
            run.messages().remove(0)
        };
        let exact = if model.starts_with("yolo") {
            "precision = 'fp32'\nthreshold = 0.01"
        } else {
            "precision = 'fp32'\ndecoder = 'raw'"
        };
        let whole = figures(&infer(1, exact));
        assert!(whole.len() > 50);
        for &slices in counts {
            assert_matches_reference(&data, model, name, &infer(slices, ""));
            // This one's file is FP16 throughout.
            if model != "yolov5n" {
                assert_close(&figures(&infer(slices, exact)), &whole, 1e-3);
            }
        }
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn slices_change_nothing_on_cpu() {
    slices_change_nothing("cpu", &MODELS, &[4, 12]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn slices_change_nothing_on_tensorrt() {
    let others: Vec<_> = MODELS.into_iter().filter(|model| *model != DETR).collect();
    slices_change_nothing("tensorrt", &others, &[2, 12]);
}

/// This model takes as long as all the others together, so it has a test of its own that can run beside them.
#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn detr_s_slices_change_nothing_on_tensorrt() {
    slices_change_nothing("tensorrt", &[DETR], &[12]);
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn a_quantised_model_is_refused_where_it_would_be_wrong_and_runs_where_it_is_right() {
    let data = test_data();
    let coffee = picture(&data, "coffee");
    for (backend, remedy) in [("cpu", "onnxruntime"), ("tensorrt", "before it was quantised"), ("onnxruntime", "")] {
        let project = Project::for_backend(backend);
        project.configure(backend, &format!("{}slices = 1", model_table(&data, "m", "yolov8n_int8")));
        match remedy {
            "" => assert_eq!(project.infer(&coffee)["detections"][0]["label"], "cup"),
            _ => project
                .run(&["infer", "tasuki.toml", "m", coffee.to_str().unwrap()], 2)
                .assert_logged(&["the node", remedy]),
        }
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn labels_come_from_a_file_the_model_or_coco_and_draw_marks_the_box() {
    let data = test_data();
    let (project, astronaut) = (Project::new(), picture(&data, "astronaut"));
    project.write("labels.txt", "\u{feff}顔\r\n\r\n");
    for (model, lines, label) in
        [("yolox_nano", "", "person"), ("yolov5n", "", "person"), ("version-RFB-320", "labels = 'labels.txt'", "顔")]
    {
        project.configure("cpu", &(model_table(&data, "m", model) + lines));
        let result = project
            .run(&["infer", "tasuki.toml", "m", astronaut.to_str().unwrap(), "--draw", "out.png"], 0)
            .messages()
            .remove(0);
        assert_eq!(result["detections"][0]["label"], label);
        let corners = numbers(&result["detections"][0]["box"]);
        let [drawn, original] =
            [project.path("out.png"), astronaut.clone()].map(|path| image::open(path).unwrap().into_rgb8());
        let is_changed =
            |x: f64| drawn[(x as u32, corners[3] as u32 - 20)] != original[(x as u32, corners[3] as u32 - 20)];
        assert!(is_changed(corners[0]) && !is_changed(corners[0] + 20.0));
    }
}
