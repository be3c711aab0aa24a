//! Live cameras that freeze, are covered and are turned, side by side.

use image::{Rgb, RgbImage};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const CAMERAS: [&str; 4] = ["front", "turned", "frozen", "quiet"];

/// Returns a few pictures of a car park, which differ by their noise. It is turned by that many pixels, and the
/// detector finds a car in it if it is red.
fn car_park(turn: u32, red: u8) -> Vec<RgbImage> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut picture = |_| {
        RgbImage::from_fn(160, 96, |x, y| {
            let patch = (x + turn + y / 11 * 5) / 13 + 100 * (y / 11);
            Rgb([red, 0, fastrand::Rng::with_seed(patch.into()).u8(..225) + random.u8(..30)])
        })
    };
    (0..7).map(&mut picture).collect()
}

/// Returns one picture, with a clock that ticks in its corner.
fn frozen_car_park() -> Vec<RgbImage> {
    let mut pictures = vec![car_park(0, 230).remove(0); 7];
    for (second, picture) in (0..).zip(&mut pictures) {
        picture.put_pixel(4 + second, 4, Rgb([255; 3]));
    }
    pictures
}

/// Returns the events of each camera that concern its health or its stays. An impairment is named by its cause.
fn events(running: &Running) -> Value {
    let messages = running.messages();
    let of_camera = |camera: &str| {
        let events = messages.iter().filter(|message| message["type"] == "event" && message["camera"] == camera);
        let names = events.filter_map(|event| match event["event"].as_str()? {
            "camera_impaired" => event["cause"].as_str(),
            name @ ("camera_clear" | "zone_enter" | "zone_leave" | "track_end") => Some(name),
            _ => None,
        });
        names.collect::<Value>()
    };
    CAMERAS.into_iter().map(of_camera).collect()
}

fn impairments(status: &Value) -> Value {
    CAMERAS.into_iter().map(|camera| status["cameras"][camera]["impaired"].clone()).collect()
}

#[test]
fn a_covered_a_turned_and_a_frozen_camera_are_reported_once_hold_their_stays_and_clear() {
    let project = Project::new();
    CarPark::write_detector(&project);
    let cameras = CAMERAS.map(|_| CarParkCamera::start());
    let [covered, turned, frozen, quiet] = &cameras;
    for camera in &cameras {
        camera.play(car_park(0, 230));
    }
    let configure = |turned_keys: &str, slow_cameras: &str| {
        let tables = format!(
            "{CARS}camera = ['front', 'turned']\nfps = 4\nlost_after = '300ms'\n{BAYS}camera = 'front'\n{}camera = 'turned'\n\
             [models.slow]\nsim_ms = 1\nfps = 0.01\ncamera = {slow_cameras}\n\
             [cameras.turned]\n{}{turned_keys}[cameras.frozen]\n{}[cameras.quiet]\n{}[history]\n{HTTP}",
            BAYS.replace("bays", "far"),
            turned.source(),
            frozen.source(),
            quiet.source(),
        );
        project.configure_with("backend = 'cpu'", &covered.source(), &tables);
    };
    configure("", "['frozen', 'quiet']");
    frozen.play(frozen_car_park());
    let mut running = project.appliance();
    let site = running.site();
    running.wait_for_messages("event", "zone_enter", 2);
    // The watch needs a few seconds to learn a view.
    site.wait_for_status("some results", |status| {
        status["models"]["m"]["cameras"]["turned"]["results"].as_u64() > Some(14)
    });
    covered.play([RgbImage::new(160, 96)]);
    turned.play(car_park(24, 60));

    let status =
        site.wait_for_status("the faults", |status| impairments(status) == json!(["covered", "moved", "frozen", null]));
    let model = &status["models"]["m"];
    for zone in ["bays", "far"].map(|zone| &model["zones"][zone]) {
        assert_eq!(json!([zone["occupancy"], zone["current_occupancy"]]), json!([1, null]));
    }
    assert!(model["cameras"]["turned"]["fps"].as_f64() > Some(0.0), "inference goes on: {model}");
    assert_eq!(status["models"]["slow"]["cameras"]["frozen"]["current_counts"], Value::Null);
    wait_for("the metric", || {
        site.text("/metrics").contains("tasuki_camera_impaired{camera=\"frozen\",cause=\"frozen\"} 1").then_some(())
    });
    let shown = project.run(&["status", "--address", &site.0], 0).output();
    assert!(shown.contains("camera turned: running, impaired (moved)"), "{shown}");

    // Neither a break nor a reload that reopens the camera makes its new view the right one.
    turned.hang_up();
    running.wait_for_messages("event", "camera_lost", 1);
    configure("fps = 20\n", "['frozen', 'quiet']");
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    turned.play(car_park(24, 60));
    running.wait_for_messages("event", "camera_back", 1);
    let results = |status: &Value| status["models"]["m"]["cameras"]["turned"]["results"].as_u64().unwrap();
    let before = results(&site.status());
    let status = site.wait_for_status("more results", |status| results(status) > before + 12);
    assert_eq!(status["cameras"]["turned"]["impaired"], "moved");

    turned.play(car_park(0, 230));
    site.wait_for_status("the car", |status| status["models"]["m"]["zones"]["far"]["current_occupancy"] == 1);
    running.terminate();
    assert_eq!(
        events(&running),
        json!([["zone_enter", "covered"], ["zone_enter", "moved", "camera_clear"], ["frozen"], []])
    );
    assert!(running.log().contains("camera front is impaired (covered)"), "{}", running.log());
    let listed = |flags: &[&str]| {
        let filter = ["events", "tasuki.toml", "--event", "camera_impaired", "--camera", "turned"];
        project.run(&[&filter, flags].concat(), 0).output()
    };
    assert!(listed(&[]).ends_with("turned  moved\n") && listed(&["--csv"]).ends_with(",moved,,,,\n"));

    // After a restart, one camera is still covered and the other is no longer used. The car leaves under the cover.
    configure("", "['quiet']");
    let mut running = project.appliance();
    running.site().wait_for_status("results under the cover", |status| {
        let results = status["models"]["m"]["cameras"]["front"]["results"].as_u64();
        results > Some(4) && impairments(status) == json!(["covered", null, null, null])
    });
    covered.play(car_park(0, 60));
    running.wait_for_messages("event", "track_end", 1);
    running.terminate();
    assert_eq!(events(&running), json!([["camera_clear", "zone_leave", "track_end"], [], ["camera_clear"], []]));
}
