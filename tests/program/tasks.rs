//! Pose, masks, faces, text and embeddings from real models, on every back end, whole and cut.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

/// The mean red of the astronaut's face, as OpenCV's `warpAffine` aligns it to 16 × 16 by the reference's points.
const ALIGNED_RED: f64 = 160.1;

fn table(name: &str, model: &str) -> String {
    format!("[models.{name}]\nfile = {:?}\n", test_data().join(format!("tasks/models/{model}.onnx")))
}

fn picture(name: &str) -> PathBuf {
    test_data().join(match name {
        "bus" => "tasks/images/bus.jpg".into(),
        "plate_1" | "plate_2" => format!("tasks/images/{name}.png"),
        _ => format!("images/{name}.png"),
    })
}

fn reference(model: &str, picture: &str) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(test_data().join(format!("tasks/golden/{model}/{picture}.json"))).unwrap())
        .unwrap()
}

fn points(list: &Value) -> Vec<Vec<f64>> {
    list.as_array().map_or(Vec::new(), |list| list.iter().map(numbers).collect())
}

/// The pixels within the outlines and on them.
fn pixels(outlines: &Value) -> HashSet<[i64; 2]> {
    let mut pixels = HashSet::new();
    for outline in outlines.as_array().unwrap().iter().map(points) {
        let edges = || outline.iter().zip(outline.iter().cycle().skip(1));
        for y in 0..1080 {
            let level = f64::from(y);
            let mut crossings: Vec<f64> = edges()
                .filter(|(from, to)| (from[1] > level) != (to[1] > level))
                .map(|(from, to)| from[0] + (to[0] - from[0]) * (level - from[1]) / (to[1] - from[1]))
                .collect();
            crossings.sort_by(f64::total_cmp);
            let runs = crossings.chunks(2).flat_map(|run| run[0].round() as i64..=run[1].round() as i64);
            pixels.extend(runs.map(|x| [x, y.into()]));
        }
    }
    pixels
}

/// Points must be within `tolerance` of the box's height.
#[track_caller]
fn assert_same_objects(found: &Value, expected: &[Value], least_overlap: f64, tolerance: f64) {
    let found = found["detections"].as_array().unwrap();
    let is_sure = |object: &&Value| object["score"].as_f64().unwrap() >= 0.55;
    assert_eq!(found.iter().filter(is_sure).count(), expected.iter().filter(is_sure).count(), "{found:?}");
    for wanted in expected.iter().filter(is_sure) {
        let corners = numbers(&wanted["box"]);
        let is_it = |object: &&Value| {
            object["class_id"] == wanted["class_id"] && overlap(&numbers(&object["box"]), &corners) >= least_overlap
        };
        let object = found.iter().find(is_it).unwrap_or_else(|| panic!("{corners:?} is not in {found:?}"));
        let (ours, theirs) = (points(&object["keypoints"]), points(&wanted["keypoints"]));
        assert_eq!(ours.len(), theirs.len());
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let distance = (ours[0] - theirs[0]).hypot(ours[1] - theirs[1]);
            assert!(distance <= tolerance * (corners[3] - corners[1]), "{ours:?} and {theirs:?}");
            assert_close(&ours[2..], &theirs[2..], 0.1);
        }
        if let Some(area) = wanted["area"].as_f64() {
            let (ours, theirs) = (pixels(&object["outlines"]), pixels(&wanted["outlines"]));
            let iou = ours.intersection(&theirs).count() as f64 / ours.union(&theirs).count() as f64;
            assert!(iou >= 0.9, "the mask in {corners:?} has an IoU of {iou}");
            assert_close(&[object["area"].as_f64().unwrap()], &[area], 0.05 * area);
        }
    }
}

/// On the stand-ins the trials of fast paths are slow, so few runs have them.
fn configure(project: &Project, backend: &str, has_fast_paths: bool, models: &str) {
    let runtime = format!("backend = '{backend}'\nfallback = false\nfast_paths = {has_fast_paths}");
    project.configure_with(&runtime, "source = 'test://'", models);
}

fn gives_the_reference(backend: &str) {
    let project = Project::for_backend(backend);
    for model in ["yolo11n-pose", "yolov8n-seg", "yunet_n_320_320"] {
        for (name, slices) in [("bus", 1), ("astronaut", 1), ("vtest_000", 1), ("bus", 3)] {
            let has_fast_paths = model == "yolov8n-seg" && slices > 1;
            configure(&project, backend, has_fast_paths, &format!("{}slices = {slices}", table("m", model)));
            let run = project.run(&["infer", "tasuki.toml", "m", picture(name).to_str().unwrap()], 0);
            assert!(!run.log().contains("WARN model"), "{}", run.log());
            assert_same_objects(&run.messages()[0], &reference(model, name), 0.85, 0.03);
        }
    }
    // There is no reference for SCRFD, but it sees the faces that YuNet does.
    configure(&project, backend, false, &format!("{}slices = 2", table("m", "scrfd_500m_kps")));
    assert_same_objects(&project.infer(picture("astronaut")), &reference("yunet_n_320_320", "astronaut"), 0.85, 0.07);

    for (name, slices, text) in [("plate_1", 1, "AD799KB"), ("plate_2", 2, "KRN 301")] {
        configure(
            &project,
            backend,
            false,
            &format!("{}input_size = [320, 48]\nslices = {slices}", table("m", "ch_PP-OCRv4_rec_infer")),
        );
        assert_eq!(project.infer(picture(name))["text"], text);
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn cpu_gives_points_masks_and_text() {
    gives_the_reference("cpu");
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn tensorrt_gives_points_masks_and_text() {
    gives_the_reference("tensorrt");
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn onnxruntime_gives_points_masks_and_text() {
    gives_the_reference("onnxruntime");
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn embeddings_agree_with_onnx_runtimes_and_are_not_taken_for_classes_in_silence() {
    let osnet = table("m", "osnet_x0_25_msmt17");
    let output = |backend: &str, lines: &str| {
        let project = Project::for_backend(backend);
        configure(&project, backend, false, &format!("{osnet}{lines}"));
        let run = project.run(&["infer", "tasuki.toml", "m", picture("astronaut").to_str().unwrap()], 0);
        (run.messages().remove(0), run.log())
    };
    let imagenet = "decoder = 'raw'\nmean = [123.675, 116.28, 103.53]\nstd = [58.395, 57.12, 57.375]";
    let raw = numbers(&output("onnxruntime", imagenet).0["outputs"][0]["values"]);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for backend in ["cpu", "tensorrt"] {
        let embedding = numbers(&output(backend, "decoder = 'embedding'\nslices = 2").0["embedding"]);
        assert_close(&[dot(&embedding, &embedding), dot(&embedding, &raw) / dot(&raw, &raw).sqrt()], &[1.0; 2], 0.01);
    }
    assert!(output("cpu", "").1.contains("set decoder = \"embedding\""));
}

/// `scripts/benchmark tasks` compares these with Ultralytics itself. Here each form must be recognised.
#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn ultralytics_other_forms_are_known_by_their_metadata() {
    let project = Project::for_backend("onnxruntime");
    for (model, decoder, field) in [
        ("yolov8n-obb", "obb", "corners"),
        ("yolov8n-rtdetr", "rtdetr", "box"),
        ("yolov8n-nms", "yolov10", "box"),
        ("yolov8n-pose-nms", "pose", "keypoints"),
        ("yolo26n-e2e", "yolov10", "box"),
        ("yolo26n-seg-e2e", "segment", "outlines"),
    ] {
        project.configure("onnxruntime", &format!("{}threshold = 0.001", table("m", &format!("untrained-{model}"))));
        let run = project.run(&["infer", "tasuki.toml", "m", picture("bus").to_str().unwrap()], 0);
        run.assert_logged(&[&format!("the {decoder} decoder")]);
        assert!(run.messages()[0]["detections"][0][field].is_array(), "{model}");
    }
}

/// The first result of the model.
fn first_result(running: &Running, model: &str, is_it: impl Fn(&Value) -> bool) -> Value {
    wait_for("a result", || {
        running.messages().into_iter().find(|it| it["model"] == model && it["event"].is_null() && is_it(it))
    })
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_cascade_gets_a_margin_or_an_aligned_face_and_answers_in_the_cameras_pixels() {
    let project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    std::fs::create_dir(project.path("camera")).unwrap();
    std::fs::copy(picture("astronaut"), project.path("camera/1.png")).unwrap();
    let mean = |name: &str, lines: &str| {
        format!("{}on = 'faces'\n{lines}\n", MeanColor::TABLE.replace(".m]", &format!(".{name}]")))
    };
    let models = [
        table("faces", "yunet_n_320_320") + "fps = 5\n",
        table("again", "yunet_n_320_320") + "on = 'faces'\nmargin = 0.5\n",
        mean("aligned", "align = true"),
        mean("plain", ""),
    ];
    project.configure_with("backend = 'cpu'", "source = 'camera'\nloop = true", &models.concat());
    let running = project.appliance();
    let face = &reference("yunet_n_320_320", "astronaut");
    assert_same_objects(&first_result(&running, "again", |_| true), face, 0.8, 0.08);
    running.assert_logged(&["model again: the yunet decoder", "margin 0.5", "aligned"]);

    let red = |model: &str| first_result(&running, model, |_| true)["outputs"][0]["values"][0].as_f64().unwrap();
    assert_close(&[red("aligned")], &[ALIGNED_RED], 2.0);
    assert!((red("plain") - ALIGNED_RED).abs() > 4.0, "{}", red("plain"));

    let without_points = model_table(&test_data(), "faces", "version-RFB-320");
    project.configure("cpu", &(without_points + &mean("aligned", "align = true")));
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["lack the five points", "model aligned"]);
    project.configure("cpu", &format!("{}margin = 0.1", MeanColor::TABLE));
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["`margin` is for a model that runs `on` another"]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn inspect_describes_a_file_and_its_block_can_be_pasted() {
    let project = Project::new();
    let inspect = |model: &str, flags: &[&str]| {
        let file = test_data().join(format!("{model}.onnx"));
        project.run(&[&["inspect", file.to_str().unwrap()], flags].concat(), 0)
    };
    let pose = inspect("tasks/models/yolo11n-pose", &[]).output();
    for phrase in
        ["[1, 56, 8400] float32", "1 (the file's metadata): person", "pose, going by the file's metadata", "8.2"]
    {
        assert!(pose.contains(phrase), "{pose}");
    }
    for (model, decoder, is_doubted) in [
        ("models/version-RFB-320", "ssd", false),
        ("tasks/models/ch_PP-OCRv4_rec_infer", "text", false),
        ("tasks/models/osnet_x0_25_msmt17", "classify", true),
    ] {
        let report = inspect(model, &["--json"]).messages().remove(0);
        assert_eq!((&report["decoder"], report["doubts"][0].is_string()), (&decoder.into(), is_doubted), "{model}");
        project.configure("cpu", report["config"].as_str().unwrap());
        let checked = project.run(&["check", "tasuki.toml"], 0);
        assert!(
            checked.output().contains(&format!("with the {decoder} decoder")) && checked.output().contains("is fine")
        );
        assert_eq!(checked.log().contains("WARN"), is_doubted);
    }
    project.write("mean.onnx", MeanColor::default().onnx());
    let unknown = project.run(&["inspect", "mean.onnx", "--json"], 0).messages().remove(0);
    assert!(unknown["problem"].as_str().unwrap().contains("no decoder is known") && unknown["decoder"].is_null());
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn check_refuses_what_infer_would_where_the_file_leaves_its_shapes_open() {
    let (project, plate) = (Project::new(), picture("plate_1"));
    project.configure("cpu", &(table("m", "ch_PP-OCRv4_rec_infer") + "input_size = [320, 48]\nlabels = ['ABC']"));
    for arguments in [&["check", "tasuki.toml"][..], &["infer", "tasuki.toml", "m", plate.to_str().unwrap()]] {
        project.run(arguments, 2).assert_logged(&["the alphabet has 3 characters", "[1, 40, 6625]"]);
    }
}
