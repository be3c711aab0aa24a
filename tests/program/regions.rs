//! `region`, `tiles` and `ignore`, and what a model sets for one camera alone.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fast_paths::{count, runtime, with_standins};
use crate::support::*;

const SIZE: [u32; 2] = [320, 180];
const ONCE: &str = "source = 'spots'\nfps = 10\nrealtime = false";
/// With 3 × 2 tiles, these are in one tile, on a seam, on a corner, and larger than a tile.
const SPOTS: [[u32; 4]; 4] = [[20, 20, 50, 60], [110, 20, 140, 60], [90, 70, 130, 110], [40, 30, 280, 160]];

fn write_spots(project: &Project, spots: &[[u32; 4]]) {
    Spot::write_detector(project);
    for (index, spot) in spots.iter().enumerate() {
        Spot::write_picture(project, &format!("spots/{index:02}.png"), SIZE, *spot);
    }
}

fn boxes(result: &Value) -> Vec<Vec<f64>> {
    result["detections"].as_array().unwrap().iter().map(|found| numbers(&found["box"])).collect()
}

#[track_caller]
fn assert_each_spot_is_one_box(results: &[Value]) {
    assert_eq!(results.len(), SPOTS.len());
    for (result, spot) in results.iter().zip(SPOTS) {
        assert_eq!(boxes(result).len(), 1, "{result}");
        assert_close(&boxes(result)[0], &spot.map(f64::from), 4.0);
    }
}

#[test]
fn run_and_infer_find_one_box_in_the_cameras_pixels_on_any_seam() {
    let project = Project::new();
    write_spots(&project, &SPOTS);
    for keys in [
        "tiles = 'auto'",
        "region = [0.05, 0.1, 0.9, 0.9]",
        "cameras.front = { tiles = [2, 3], region = [0.05, 0, 1, 1] }",
    ] {
        project.configure_with("backend = 'cpu'", ONCE, &format!("{}{keys}", Spot::TABLE));
        let run = project.run(&["run", "tasuki.toml", "--print"], 0).results("m");
        assert_each_spot_is_one_box(&run);
        let inferred = project.run(&["infer", "tasuki.toml", "spots"], 0).results("m");
        assert_eq!(inferred.iter().map(boxes).collect::<Vec<_>>(), run.iter().map(boxes).collect::<Vec<_>>());
        assert_eq!(boxes(&project.infer("spots/02.png")), boxes(&run[2]));
    }
}

#[test]
fn on_tensorrt_a_frame_is_uploaded_once_for_64_tiles_and_graphs_serve_each() {
    let (project, standin) = with_standins("8.2.1");
    write_spots(&project, &SPOTS);
    let frame_bytes = (3 * SIZE[0] * SIZE[1]).to_string();
    for fast_paths in [false, true] {
        project.configure_with(&runtime(fast_paths), ONCE, &format!("{}tiles = [8, 8]", Spot::TABLE));
        assert_each_spot_is_one_box(&project.run(&["run", "tasuki.toml", "--print"], 0).results("m"));
        let mut calls = standin.take_clean_calls();
        calls.retain(|call| call.thread.starts_with("model") || call.thread.starts_with("camera"));
        let uploads = Standin::details(&calls, "cuMemcpyHtoDAsync_v2");
        if fast_paths {
            assert_eq!(count(&calls, "cuGraphLaunch"), 65 * SPOTS.len());
        } else {
            assert_eq!(uploads, [&frame_bytes; SPOTS.len()]);
        }
        assert_eq!(count(&calls, "enqueue"), 65 * SPOTS.len());
    }
}

#[test]
fn each_camera_has_its_own_threshold_and_ignored_areas_and_a_client_has_neither() {
    let project = Project::new();
    write_spots(&project, &SPOTS[..1]);
    let still = "source = 'spots/00.png'\nfps = 5";
    let configure = |ignored: &str| {
        let cameras = format!("[cameras.strict]\n{still}\n[cameras.plain]\n{still}\n");
        let keys = format!(
            "camera = 'all'\nignore = {ignored}\ncameras.strict = {{ threshold = 0.9, ignore = [] }}\ncameras.plain.ignore = []"
        );
        project.configure_with(
            "backend = 'cpu'",
            still,
            &format!("{cameras}{}{keys}\nserve = {{}}\n{HTTP}", Spot::TABLE),
        );
    };
    configure("[[[0, 0.25], [0.25, 0.25], [0.25, 0.5], [0, 0.5]]]");
    let mut running = project.appliance();
    for (camera, expected) in [("front", 0), ("strict", 0), ("plain", 1)] {
        let inferred = project.run(&["infer", "tasuki.toml", "spots/00.png", "--camera", camera], 0).messages();
        let is_result = |message: &&Value| message["type"] == "result" && message["camera"] == camera;
        let result = wait_for("a result", || running.messages().iter().find(is_result).cloned());
        assert_eq!([boxes(&result).len(), boxes(&inferred[0]).len()], [expected; 2], "{camera}");
    }
    let picture = std::fs::read(project.path("spots/00.png")).unwrap();
    assert_eq!(boxes(&running.site().post("/api/models/m/infer", "", &picture).1).len(), 1);

    // This covers the box's top, and not the point on which it stands.
    configure("[[[0, 0], [0.25, 0], [0.25, 0.25], [0, 0.25]]]");
    running.signal(Signal::HUP);
    assert_eq!(running.wait_for_messages("event", "reloaded", 1)[0]["changed"], json!(["models.m.ignore"]));
    let is_found = |result: &Value| result["camera"] == "front" && !boxes(result).is_empty();
    wait_for("the spot", || running.results("m").into_iter().find(is_found));
}

#[test]
fn what_walks_over_seams_is_one_track_that_leaves_at_the_regions_edge() {
    let project = Project::new();
    let steps: Vec<[u32; 4]> = (0..50).map(|step| [6 * step, 70, 6 * step + 24, 120]).collect();
    write_spots(&project, &steps);
    let keys = "region = [0.1, 0.2, 0.7, 0.9]\ntiles = [2, 1]\nlines.gate = { from = [0.4, 1], to = [0.4, 0] }";
    project.configure_with("backend = 'cpu'", ONCE, &format!("{}{keys}", Spot::TABLE));
    let mut events = project.run(&["infer", "tasuki.toml", "spots"], 0).messages();
    events.retain(|message| message["type"] == "event");
    let names: Vec<&Value> = events.iter().map(|event| &event["event"]).collect();
    assert_eq!(json!([names, events[2]["reason"]]), json!([["track_start", "line_cross", "track_end"], "left"]));
}

#[test]
fn a_model_without_boxes_takes_a_region_and_no_tiles() {
    let project = Project::new();
    write_spots(&project, &[[160, 90, 320, 180]]);
    project.write("mean.onnx", MeanColor::default().onnx());
    let configure =
        |keys: &str| project.configure_with("backend = 'cpu'", ONCE, &format!("{}{keys}", MeanColor::TABLE));
    configure("resize = 'stretch'\nregion = [0.5, 0.5, 1, 1]");
    MeanColor::assert_sees(&project.infer("spots/00.png"), [255; 3], 1.0);
    MeanColor::assert_sees(&project.run(&["run", "tasuki.toml", "--print"], 0).results("m")[0], [255; 3], 1.0);
    for (keys, key) in [("cameras.front.tiles = [2, 1]", "tiles"), ("ignore = [[0, 0], [1, 0], [0, 1]]", "ignore")] {
        configure(keys);
        project.run(&["check", "tasuki.toml"], 2).assert_logged(&[&format!("gives no boxes, which `{key}` needs")]);
    }
}

#[test]
fn check_says_what_is_seen_and_draw_shows_it() {
    let project = Project::new();
    write_spots(&project, &SPOTS[..1]);
    let keys =
        "fps = 1\nmax_fps = 5\nregion = [0, 0, 0.75, 1]\ntiles = 'auto'\nignore = [[[0.5, 0.5], [0.7, 0.5], [0.6, 1]]]";
    project.configure_with("backend = 'cpu'", ONCE, &format!("{}{keys}", Spot::TABLE));
    let checked = project.run(&["check", "tasuki.toml"], 0).output();
    let expected = "on front: 1 FPS, and up to 5 while something happens; a region of 240 × 180 at (0, 0); 3 × 2 tiles, \
                    so 7 inferences for a result; 1 ignored area";
    assert!(checked.contains(expected), "{checked}");
    project.run(&["infer", "tasuki.toml", "spots/00.png", "--draw", "drawn.png"], 0);
    let drawn = image::open(project.path("drawn.png")).unwrap().into_rgb8();
    let [seen, outside, ignored] = [(100, 150), (300, 150), (192, 120)].map(|(x, y)| drawn.get_pixel(x, y).0);
    assert_eq!([seen, outside, ignored], [[30; 3], [20; 3], [105, 33, 33]]);
}

/// A small version of `benchmarks/tiles.py`, on two frames of its clip.
#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_region_and_tiles_find_the_far_people_that_the_whole_frame_misses() {
    let project = Project::new();
    let truth = std::fs::read_to_string(test_data().join("tasks/tracking/PETS09-S2L1/gt.txt")).unwrap();
    let rows: Vec<Vec<f64>> =
        truth.lines().map(|line| line.split(',').map(|number| number.trim().parse().unwrap()).collect()).collect();
    let mut people = Vec::new();
    for number in [200, 500] {
        let picture = image::open(test_data().join(format!("images/vtest_{number}.png"))).unwrap().into_rgb8();
        let mut frame = image::RgbImage::from_pixel(1920, 1080, image::Rgb([114; 3]));
        image::imageops::replace(&mut frame, &picture, 900, 300);
        frame.save(project.write(&format!("spots/{number}.bmp"), "")).unwrap();
        let in_frame = rows.iter().filter(|row| row[0] == f64::from(number + 1) && row[6] > 0.0);
        let corners =
            |row: &Vec<f64>| [900.0 + row[2], 300.0 + row[3], 900.0 + row[2] + row[4], 300.0 + row[3] + row[5]];
        people.push(in_frame.map(corners).collect::<Vec<_>>());
    }
    // Returns how many people have no box, and how many have more than one.
    let errors = |keys: &str| {
        let model = model_table(&test_data(), "m", "yolox_nano");
        project.configure_with("backend = 'cpu'", ONCE, &format!("{model}classes = ['person']\n{keys}"));
        let mut counts = Vec::new();
        for (result, people) in project.run(&["infer", "tasuki.toml", "spots"], 0).results("m").iter().zip(&people) {
            let found = boxes(result);
            counts.extend(people.iter().map(|person| found.iter().filter(|own| overlap(own, person) >= 0.5).count()));
        }
        [counts.iter().filter(|count| **count == 0).count(), counts.iter().filter(|count| **count > 1).count()]
    };
    let [whole, region, tiles] = ["", "region = [0.46875, 0.2778, 0.86875, 0.8111]", "tiles = 'auto'"].map(errors);
    assert!(
        whole[0] >= 3 && region <= [1, 0] && tiles <= [1, 0] && region[1] + tiles[1] == 0,
        "{whole:?} {region:?} {tiles:?}"
    );
}

#[test]
fn the_outputs_of_tiles_count_in_the_peak_and_against_the_limit() {
    let project = Project::new();
    // One output has 6 MiB.
    project.write("walker.onnx", people_detector(&vec![[2.0, 3.0, 9.0, 12.0, 0.0, 0.0]; 1 << 18], [[0.0; 6]; 3]));
    let configure = |tiles: &str| {
        let model = format!("{WALKER}tiles = {tiles}");
        project.configure_with("backend = 'cpu'\nmemory_limit = '400 MiB'", "source = 'test://'", &model);
    };
    configure("[3, 2]");
    let figures = project.report("memory")["models"]["m"].take();
    let total = |figure: &Value| figure["total_mb"].as_f64().unwrap();
    assert!(total(&figures["peak"]) >= total(&figures) + 36.0, "{figures}");
    configure("[8, 8]");
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["`tiles`: it needs 384.0 MiB more of RAM", "Fewer tiles"]);
}
