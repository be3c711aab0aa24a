//! The shop, the road and the yard of `deploy/examples`, on scripted video. Only their sources, their models' files and
//! their receivers' addresses are replaced.

use std::time::SystemTime;

use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use crate::support::*;

/// The machine's time zone is chosen so that it is between 23:00 and midnight.
fn at_night() -> Project {
    let hour = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 % 24;
    let mut project = Project::new();
    project.set("TZ", format!("NIGHT-{}", 23 - hour));
    project
}

/// Writes the example as `tasuki.toml`. Its camera plays the folder `video`, and `replaced` has keys for its models.
fn configure(project: &Project, example: &str, video: &str, receiver: &Receiver, replaced: &str) {
    let text = std::fs::read_to_string(format!("{}/deploy/examples/{example}.toml", env!("CARGO_MANIFEST_DIR")));
    let mut file: toml::Table =
        format!("state_dir = 'state'\nruntime.backend = 'cpu'\nhttp.listen = 'off'\n{}", text.unwrap())
            .parse()
            .unwrap();
    let mut set = |kind: &str, name: Option<&str>, keys: toml::Table| {
        let mut tables = file[kind].as_table_mut().unwrap().iter_mut();
        let table = tables.find(|(own, _)| name.is_none_or(|name| name == *own)).unwrap().1.as_table_mut().unwrap();
        table.remove("catalog");
        table.extend(keys);
    };
    set("cameras", None, format!("source = '{video}'\nfps = 10\nrealtime = false").parse().unwrap());
    set("webhooks", None, format!("url = '{}'", receiver.url()).parse().unwrap());
    for (name, keys) in replaced.parse::<toml::Table>().unwrap() {
        set("models", Some(&name), keys.as_table().unwrap().clone());
    }
    project.write("tasuki.toml", file.to_string());
}

fn run_to_the_end(project: &Project) -> Running {
    project.run(&["run", "tasuki.toml", "--print"], 0)
}

/// A notification's title and the start of its text. Its picture must be one.
fn notification(post: &Post) -> String {
    image::load_from_memory(&post.body).unwrap();
    format!(
        "{} | {}",
        post.header("x-title").unwrap(),
        post.header("x-message").unwrap().split(", camera").next().unwrap()
    )
}

fn report(project: &Project, fields: &[&str]) -> Value {
    let rows = project.report("report")["rows"].as_array().unwrap().clone();
    rows.iter().map(|row| fields.iter().map(|field| row[field].clone()).collect::<Value>()).collect()
}

#[test]
fn the_shop_tells_a_phone_of_each_visitor_at_night_and_of_the_queue() {
    let project = at_night();
    // Four people walk from the left edge to the till, as the picture turns red.
    let person = |row: u8| [1.0, 4.0 + 2.8 * f32::from(row), 2.5, 6.4 + 2.8 * f32::from(row), 0.9, 0.0];
    let walk = [[11.0, 0.0, 11.0, 0.0, 0.0, 0.0], [0.0; 6], [0.0; 6]];
    project.write("people.onnx", people_detector(&[0, 1, 2, 3].map(person), walk));
    project.write("faces.onnx", detector(&[[7.0, 1.0, 8.0, 2.0, 0.9, 0.0]], [[0.0; 6]; 3]));
    for step in 0..50_u8 {
        RgbImage::from_pixel(320, 240, Rgb([6 * step.min(40), 60, 60]))
            .save(project.write(&format!("day/{step}.png"), ""))
            .unwrap();
    }
    let models = "people = { file = 'people.onnx', decoder = 'yolov10', resize = 'stretch' }
                  faces = { file = 'faces.onnx', decoder = 'yolov10', resize = 'stretch' }";
    let receiver = Receiver::failing_after(2);
    configure(&project, "shop", "day", &receiver, models);
    run_to_the_end(&project).assert_logged(&["3 results and events wait in the spool"]);
    assert_eq!(report(&project, &["zone", "line", "in", "out"]), json!([["till", null, 4, 4], [null, "door", 4, 0]]));

    receiver.accept_all();
    project.write_picture("empty/0.png", [0; 3]);
    configure(&project, "shop", "empty", &receiver, models);
    run_to_the_end(&project);
    let mut expected = vec!["shop: after-hours | person crossed door (in)"; 4];
    expected.push("shop: queue | 4 in till");
    assert_eq!(receiver.wait_for(5).iter().map(notification).collect::<Vec<_>>(), expected);
}

/// Writes the models that find a white car and the plate in it, and returns their keys. `labels` begins with what the car
/// is taken for.
fn write_car_models(project: &Project, detector_name: &str, labels: &str) -> String {
    Spot::write_detector(project);
    project.write("plates.onnx", detector(&[[1.5, 2.2, 14.5, 13.8, 0.9, 0.0]], [[0.0; 6]; 3]));
    let reader = test_data().join("tasks/models/ch_PP-OCRv4_rec_infer.onnx");
    format!(
        "{detector_name} = {{ file = 'spot.onnx', decoder = 'yolov10', resize = 'stretch', labels = {labels}, lost_after = 1 }}
         plates = {{ decoder = 'yolov10', resize = 'stretch' }}
         plate.file = {reader:?}"
    )
}

/// Each car has a real plate's picture, and drives to the right by that many pixels in each frame.
fn write_traffic(project: &Project, cars: [(&str, usize); 2]) {
    let empty = RgbImage::from_pixel(640, 320, Rgb([30; 3]));
    let mut frames = Vec::new();
    for (plate, step) in cars {
        let plate = image::open(test_data().join("tasks/images").join(plate)).unwrap();
        let mut car = RgbImage::from_pixel(160, 70, Rgb([255; 3]));
        image::imageops::overlay(&mut car, &plate.resize_exact(140, 56, image::imageops::Triangle).into_rgb8(), 10, 7);
        for left in (240 - 6 * step as i64 + 10..).step_by(step).take(11) {
            let mut frame = empty.clone();
            image::imageops::overlay(&mut frame, &car, left, 180);
            frames.push(frame);
        }
        frames.extend(vec![empty.clone(); 15]);
    }
    for (number, frame) in frames.iter().enumerate() {
        frame.save(project.write(&format!("traffic/{number}.bmp"), "")).unwrap();
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_road_posts_each_vehicle_once_with_its_plate_and_its_speed_and_infer_gives_the_same() {
    let project = Project::new();
    let models = write_car_models(&project, "vehicles", "['car', 'truck', 'bus', 'motorcycle']");
    write_traffic(&project, [("plate_1.png", 20), ("plate_2.png", 40)]);
    let receiver = Receiver::failing_after(1);
    configure(&project, "road", "traffic", &receiver, &models);
    let running = run_to_the_end(&project);

    receiver.accept_all();
    let inferred = project.run(&["infer", "tasuki.toml", "vehicles", "traffic"], 0);
    project.write_picture("empty/0.png", [0; 3]);
    configure(&project, "road", "empty", &receiver, &models);
    run_to_the_end(&project);
    let events: Vec<Value> = receiver.wait_for(3).iter().map(Post::json).collect();
    let summary = |event: &Value| {
        let plate = event["attributes"]["plate"]["value"].as_str().unwrap().replace(' ', "");
        json!([event["event"], plate, event["snapshot"].is_string()])
    };
    let expected =
        json!([["line_cross", "AD799KB", false], ["line_cross", "KRN301", false], ["alert", "KRN301", true]]);
    assert_eq!(events.iter().map(summary).collect::<Value>(), expected);
    // At the height of the cars' wheels, the example's 24 m are 560 pixels.
    assert_close(&[0, 1, 2].map(|index| events[index]["speed"].as_f64().unwrap()), &[8.57, 17.14, 17.14], 0.1);

    let tracks_events = |running: &Running| {
        let events =
            running.messages().into_iter().filter(|message| message["type"] == "event" && message["label"].is_string());
        events
            .map(|event| ["event", "frame", "attributes", "speed", "snapshot"].map(|field| event[field].clone()))
            .collect::<Vec<_>>()
    };
    assert_eq!(tracks_events(&inferred), tracks_events(&running));
    let found = project.run(&["events", "tasuki.toml", "--attribute", "krn-301", "--json"], 0).messages();
    assert!(found.iter().all(|event| event["track_id"] == events[1]["track_id"]));
    assert_eq!(found.iter().filter(|event| event["event"] != "track_start").count(), 3);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_yard_tells_a_phone_of_a_loiterer_and_of_the_one_car_that_is_not_listed() {
    let project = at_night();
    let receiver = Receiver::failing_after(0);
    let models = write_car_models(&project, "objects", "['person', 'car', 'truck']");
    for number in 0..120 {
        Spot::write_picture(&project, &format!("night/{number}.png"), [128, 64], [50, 20, 60, 50]);
    }
    configure(&project, "yard", "night", &receiver, &models);
    run_to_the_end(&project);

    receiver.accept_all();
    let models = write_car_models(&project, "objects", "['car', 'person', 'truck']");
    write_traffic(&project, [("plate_1.png", 30), ("plate_2.png", 30)]);
    configure(&project, "yard", "traffic", &receiver, &models);
    run_to_the_end(&project);
    let notifications: Vec<String> =
        receiver.wait_for(2).iter().map(|post| notification(post).replace("KRN 3", "KRN3")).collect();
    let expected =
        ["yard: loitering | person in gate for 10s", "yard: unknown-vehicle | car crossed drive (in), plate KRN301"];
    assert_eq!(notifications, expected);
}
