//! Rates that are too low to count at, `infer --fps`, and the time that a crossing has.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const GATE: &str = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n";
const RECORDING: &str = "source = 'walk'\nfps = 10\nrealtime = false";
const TOO_SLOW: &str = "the line gate of the model m would count nothing at";

fn named(running: &Running, event: &str) -> Vec<Value> {
    running.messages().into_iter().filter(|message| message["event"] == event).collect()
}

#[test]
fn a_line_below_one_result_in_10_s_is_refused_wherever_its_rate_is_set_and_a_zone_is_not() {
    let project = Project::new();
    write_scene(&project);
    project.shell("ffmpeg -v error -framerate 1/20 -i walk/%02d.png -frames:v 6 -c:v mjpeg slow.avi");
    for (camera, model_fps, remedy) in [
        (
            "source = 'walk'",
            "fps = 0.09",
            "0.09 FPS, since a line needs a result at least every 10 s. Raise the model's",
        ),
        ("source = 'walk'\nfps = 0.09", "", "Raise the rate of the camera front to 0.1 FPS"),
        ("source = 'slow.avi'", "", "Raise the rate of the camera front to 0.1 FPS"),
    ] {
        project.configure_with("backend = 'cpu'", camera, &format!("{WALKER}{model_fps}\n{GATE}"));
        for command in ["check", "run"] {
            project.run(&[command, "tasuki.toml"], 2).assert_logged(&[TOO_SLOW, remedy]);
        }
        project.configure_with("backend = 'cpu'", camera, &format!("{WALKER}{model_fps}\n{BAYS}"));
        project.run(&["check", "tasuki.toml"], 0);
    }

    let mut broker = Broker::new();
    broker.start(true);
    let configure =
        |fps: f64| project.configure("cpu", &format!("{WALKER}fps = {fps}\n{GATE}{}commands = true", broker.table()));
    configure(0.1);
    project.run(&["infer", "tasuki.toml", "m", "slow.avi"], 2).assert_logged(&[TOO_SLOW, "the recording's rate"]);
    project.run(&["infer", "tasuki.toml", "m", "walk", "--fps", "0.09"], 2).assert_logged(&[TOO_SLOW, "`--fps`"]);
    let mut running = project.appliance();
    broker.wait_for_text("tasuki/gate/status", "online");
    broker.publish("tasuki/gate/models/m/set", r#"{"fps":0.09}"#, false);
    let reply = broker.wait_for_message("tasuki/gate/reply", |_| true);
    assert!(reply["ok"] == false && reply["error"].as_str().unwrap().contains(TOO_SLOW), "{reply}");
    configure(0.09);
    running.signal(Signal::HUP);
    assert!(running.wait_for_messages("event", "reload_failed", 1)[0]["reason"].as_str().unwrap().contains(TOO_SLOW));
}

#[test]
fn infer_takes_a_recordings_frames_at_the_rate_that_is_asked_for() {
    let project = Project::new();
    write_scene(&project);
    project.shell("ffmpeg -v error -framerate 10 -i walk/%02d.png -c:v mjpeg -q:v 2 walk.mkv");
    project.configure_with("backend = 'cpu'", RECORDING, &format!("{WALKER}{GATE}"));
    let infer = |rest: &[&str], status| project.run(&[&["infer", "tasuki.toml", "m"], rest].concat(), status);
    let taken = |running: &Running, field: &str| -> Value {
        running.results("m").iter().map(|result| result[field].clone()).collect()
    };
    let frames = [0, 3, 7, 10, 13, 17, 20, 23, 27, 30, 33, 37, 40, 43, 47, 50, 53, 57];
    for (input, copy) in [("walk", "drawn"), ("walk.mkv", "drawn.mkv")] {
        let slower = infer(&[input, "--fps", "3", "--draw", copy], 0);
        assert_eq!(taken(&slower, "frame"), json!(frames));
        assert_eq!(taken(&slower, "position_s"), json!(frames.map(|frame| f64::from(frame) / 10.0)));
        assert_no_gap(&slower.results("m"));
        assert_eq!(named(&slower, "line_cross").len(), 1);
    }
    assert_eq!(taken(&infer(&["drawn"], 0), "file"), json!(frames.map(|frame| format!("{frame:02}.png"))));
    assert_eq!(taken(&infer(&["drawn.mkv"], 0), "position_s"), json!(frames.map(|frame| f64::from(frame) / 10.0)));

    let faster = infer(&["walk", "--fps", "25"], 0);
    assert_eq!(faster.results("m").len(), 60);
    faster.assert_logged(&["walk has only 10 FPS"]);
    infer(&["walk/00.png", "--fps", "5"], 2).assert_logged(&["is one picture"]);
    for nonsense in ["0", "-1", "nan", "inf", "fast"] {
        infer(&["walk", "--fps", nonsense], 2).assert_logged(&["from 0.001 to 1000"]);
    }
}

#[test]
fn position_and_lost_after_are_set_for_each_camera_and_a_reload_of_them_ends_no_track() {
    let project = Project::new();
    CarPark::write_detector(&project);
    CarPark::LeftCar.write(&project, "front.png");
    let back = CarParkCamera::start();
    back.show(CarPark::LeftCar, 64);
    // The car's box reaches from 0.5 down to 0.69, so its centre is in these zones, and its bottom is not.
    let upper_part = "polygon = [[0, 0], [1, 0], [1, 0.63], [0, 0.63]]";
    let zones = ["front", "back"].map(|name| format!("[models.m.zones.{name}]\ncamera = '{name}'\n{upper_part}\n"));
    let configure = |keys: &str| {
        let rest = format!(
            "[cameras.back]\n{}{CARS}camera = 'all'\nfps = 10\n{keys}\n{}{HTTP}",
            back.source(),
            zones.concat()
        );
        project.configure_with("backend = 'cpu'", "source = 'front.png'", &rest);
    };
    configure("position = 'center'\nlost_after = '1h'\n[models.m.cameras.back]\nposition = 'bottom'");
    let mut running = project.appliance();
    let site = running.site();
    let status = site.wait_for_status("both cars", |status| {
        let model = &status["models"]["m"];
        model["zones"]["front"]["in"] == 1 && model["cameras"]["back"]["results"].as_u64() > Some(15)
    });
    assert_eq!(status["models"]["m"]["zones"]["back"]["in"], 0);

    configure("position = 'centre'\nlost_after = '1h'\n[models.m.cameras.back]\nlost_after = 0.3");
    running.signal(Signal::HUP);
    let changed = running.wait_for_messages("event", "reloaded", 1)[0]["changed"].clone();
    assert_eq!(
        changed,
        json!(["models.m.cameras.back.lost_after", "models.m.cameras.back.position", "models.m.position"])
    );
    running.wait_for_messages("event", "zone_enter", 2);
    assert_eq!([named(&running, "track_start").len(), named(&running, "track_end").len()], [2, 0]);

    // Without its own `lost_after`, it would be waited for longer than this test lasts.
    back.show(CarPark::Empty, 64);
    assert_eq!(running.wait_for_messages("event", "zone_leave", 1)[0]["camera"], "back");
}

#[test]
fn a_crossing_has_its_own_time_and_the_history_pages_and_sums_it_in_that_order() {
    let project = Project::new();
    write_scene(&project);
    // The walker passes the line between the frames 21 and 22, and leaves one of these zones before that is certain.
    let zone =
        |x| format!("[models.m.zones.z{x}]\ncamera = 'front'\npolygon = [[0, 0], [0.{x}, 0], [0.{x}, 1], [0, 1]]\n");
    let zones = [43, 46, 49, 52].map(zone).concat();
    // The second camera, which no file ends, keeps the history there to be asked.
    let live = "[cameras.live]\nsource = 'walk/59.png'\nfps = 1\n";
    let rest = format!("{live}{WALKER}camera = 'all'\n{GATE}camera = 'front'\n{zones}{HTTP}[history]");
    project.configure_with("backend = 'cpu'", RECORDING, &rest);
    let mut running = project.appliance();
    running.wait_for_messages("event", "camera_ended", 1);
    let crossing = named(&running, "line_cross").remove(0);
    assert_eq!(crossing["frame"], 22);
    assert_close(&[crossing["position_s"].as_f64().unwrap()], &[2.125], 0.01);
    let mut results = running.results("m");
    results.retain(|result| result["camera"] == "front");
    assert!((time_of(&results[21])..=time_of(&results[22])).contains(&time_of(&crossing)), "{crossing}");

    let mut published = running.messages();
    published.retain(|message| message["type"] == "event" && message["track_id"].is_u64());
    assert!(!published.is_sorted_by_key(|event| event["position_s"].as_f64()), "{published:?}");
    published.sort_by_key(time_of);
    let site = running.site();
    let ask = |path: &str| serde_json::from_str::<Value>(&site.text(path)).unwrap();
    let mut found = Vec::new();
    let mut next = Some(String::new());
    while let Some(cursor) = next {
        let page = ask(&format!("/api/events?label=person&limit=1&next={cursor}"));
        found.insert(0, page["events"][0]["seq"].clone());
        next = page["next"].as_str().map(String::from);
    }
    assert_eq!(found, published.iter().map(|event| event["seq"].clone()).collect::<Vec<_>>());
    let hours = ask("/api/events/counts?label=person");
    let counted = hours["hours"].as_array().unwrap().iter().map(|hour| hour["labels"]["person"].as_u64().unwrap());
    assert_eq!(counted.sum::<u64>(), published.len() as u64);
}

/// Writes the folder `belt`, in which a row of like things moves by each of these shares of their spacing in turn.
fn write_belt(project: &Project, steps: impl Iterator<Item = f32>) {
    let thing = |index: u8| [2.0 * f32::from(index), 7.0, 2.0 * f32::from(index) + 1.0, 9.0, 0.9, 0.0];
    let slopes = [[2.0, 0.0, 2.0, 0.0, 0.0, 0.0], [0.0; 6], [0.0; 6]];
    project.write("walker.onnx", detector(&(0..7).map(thing).collect::<Vec<_>>(), slopes));
    let mut shift = 0.0;
    for (frame, step) in steps.enumerate() {
        project.write_picture(&format!("belt/{frame:03}.png"), [(255.0 * shift) as u8, 0, 0]);
        shift = (shift + step).fract();
    }
}

#[test]
fn a_rate_that_is_too_low_for_the_motion_is_said_everywhere_with_the_rate_that_would_do() {
    let project = Project::new();
    write_belt(&project, std::iter::repeat_n(0.6, 60));
    let mut broker = Broker::new();
    broker.start(true);
    // The second camera, which no file ends, keeps the status there to be asked.
    let live = "[cameras.live]\nsource = 'belt/000.png'\nfps = 1\n";
    let rest = format!("{live}{WALKER}camera = 'all'\n{GATE}camera = 'front'\n{HTTP}{}", broker.table());
    project.configure_with("backend = 'cpu'", &RECORDING.replace("walk", "belt"), &rest);
    let mut running = project.appliance();
    running.wait_for_messages("event", "camera_ended", 1);
    let site = running.site();
    let model = site.status()["models"]["m"].take();
    let needed = model["cameras"]["front"]["needed_fps"].as_f64().unwrap();
    assert!(
        needed > 12.0 && model["needed_fps"] == needed && model["cameras"]["live"]["needed_fps"].is_null(),
        "{model}"
    );
    broker.wait_for_message("tasuki/gate/telemetry", |telemetry| telemetry["models"]["m"]["needed_fps"] == needed);
    assert!(
        site.text("/metrics").contains(&format!("tasuki_model_needed_fps{{model=\"m\",camera=\"front\"}} {needed}\n"))
    );
    let text = project.run(&["status", "--address", &site.0], 0).output();
    assert!(
        text.contains("model m on front may count wrongly") && text.contains(&format!("about {needed} FPS")),
        "{text}"
    );
    let browser = Browser::open(&format!("http://{}/", site.0));
    browser.wait_for_text("#warnings", &format!("it needs about {needed} FPS"));
    browser.choose("#events [name=event]", "track_end");
    browser.wait_for_text(".events li", "(the recording ended)");
    assert_eq!(running.log().matches("model m on front: 10 FPS is too low").count(), 1, "{}", running.log());
}

#[test]
fn infer_says_once_when_the_rate_becomes_too_low_and_when_that_is_over() {
    let project = Project::new();
    write_belt(&project, std::iter::repeat_n(0.6, 60).chain(std::iter::repeat_n(0.1, 300)));
    project.configure_with("backend = 'cpu'", &RECORDING.replace("walk", "belt"), &format!("{WALKER}{GATE}"));
    let log = project.run(&["infer", "tasuki.toml", "m", "belt"], 0).log();
    let phrases = ["10 FPS is too low", "FPS would do. That takes a recording with a higher rate", "is enough again"];
    assert_eq!(phrases.map(|phrase| log.matches(phrase).count()), [1; 3], "{log}");

    project.shell("rm belt/0[0-5]?.png");
    assert!(!project.run(&["infer", "tasuki.toml", "m", "belt"], 0).log().contains("too low"));
    let slower = project.run(&["infer", "tasuki.toml", "m", "belt", "--fps", "1.6667"], 0);
    slower.assert_logged(&["model m on front: 1.67 FPS is too low", "with a higher `--fps`"]);
}
