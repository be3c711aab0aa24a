//! A stay in a zone outlasts the appliance's own troubles, and says why when it ends.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};
use tasuki::{Appliance, Message, Picture, PixelFormat, Spec};

use crate::support::*;

const STILL: &str = "source = 'now.png'\nfps = 20";
/// Each trouble lasts longer than this, so no stay outlasts one only because the tracker waits.
const SHORT_WAIT: &str = "lost_after = '300ms'\n";

fn car_park(scene: CarPark) -> Project {
    let project = Project::new();
    CarPark::write_detector(&project);
    scene.write(&project, "now.png");
    project
}

fn configure(project: &Project, camera: &str, rest: &str) {
    project.configure_with("backend = 'cpu'", camera, &format!("{rest}\n{HTTP}"));
}

/// Returns the name, the track and the reason of each event of a track.
fn track_events(messages: &[Value]) -> Value {
    let events = messages.iter().filter(|message| message["type"] == "event" && message["track_id"].is_u64());
    events.map(|event| json!([event["event"], event["track_id"], event["reason"]])).collect()
}

/// Returns `in`, `out` and `occupancy`.
fn bays(running: &Running) -> Value {
    let zone = &running.site().status()["models"]["m"]["zones"]["bays"];
    json!([zone["in"], zone["out"], zone["occupancy"]])
}

/// Waits for that many new results for which the condition holds, and returns the last.
#[track_caller]
fn wait_for_new(running: &Running, count: usize, is_it: impl Fn(&Value) -> bool) -> Value {
    let before = running.results("m").len();
    wait_for("new results", || running.results("m").into_iter().skip(before).filter(&is_it).nth(count - 1))
}

fn has_car(result: &Value) -> bool {
    result["detections"][0].is_object()
}

fn reload(running: &mut Running) {
    let reloads = running.output().matches("\"reloaded\"").count();
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", reloads + 1);
}

fn stored(project: &Project) -> Value {
    let bytes = std::fs::read(project.path("state/totals.json")).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

/// Returns `in` and `out`, and whether the file has stays.
fn stored_bays(project: &Project) -> Value {
    let stored = stored(project);
    let counts = &stored["totals"]["m/zones/bays"]["car"];
    json!([counts["in"], counts["out"], stored["stays"].is_object()])
}

/// Runs until both cars are in the zone, and stops.
fn park_both(project: &Project) {
    CarPark::BothCars.write(project, "now.png");
    configure(project, STILL, &format!("{CARS}{SHORT_WAIT}{BAYS}"));
    let mut running = project.appliance();
    running.wait_for_messages("event", "zone_enter", 2);
    running.terminate();
    assert!(!running.output().contains("zone_leave") && !running.output().contains("track_end"));
    assert_eq!(stored_bays(project), json!([2, 0, true]));
}

#[test]
fn a_parked_car_stays_through_a_covered_lens_a_break_a_new_frame_size_reloads_and_a_pause() {
    let project = car_park(CarPark::Empty);
    let mut broker = Broker::new();
    broker.start(true);
    let camera = CarParkCamera::start();
    camera.show(CarPark::LeftCar, 64);
    let configure = |camera_keys: &str, model_keys: &str| {
        let outlets = format!("[history]\n{}commands = true", broker.table());
        configure(
            &project,
            &(camera.source() + camera_keys),
            &format!("{CARS}{SHORT_WAIT}{model_keys}{BAYS}{outlets}"),
        );
    };
    configure("", "slices = 1\n");
    let mut running = project.appliance();
    let entry = running.wait_for_messages("event", "zone_enter", 1).remove(0);
    let assert_still_there = |running: &Running, after: &str| {
        let result = wait_for_new(running, 8, has_car);
        assert_eq!(result["detections"][0]["track_id"], 1, "after {after}");
        assert_eq!(bays(running), json!([1, 0, 1]), "after {after}");
        result
    };
    let cover = |running: &Running| {
        camera.show(CarPark::Covered, 64);
        wait_for_new(running, 15, |result| !has_car(result));
        assert_eq!(bays(running), json!([1, 0, 1]), "under the cover");
        camera.show(CarPark::LeftCar, 64);
        assert_still_there(running, "a covered lens");
    };
    cover(&running);

    camera.hang_up();
    running.wait_for_messages("event", "camera_lost", 1);
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(bays(&running), json!([1, 0, 1]), "while the camera is lost");
    camera.show(CarPark::LeftCar, 64);
    assert_still_there(&running, "a break");

    camera.show(CarPark::LeftCar, 160);
    wait_for_new(&running, 1, |result| result["width"] == 160);
    assert_still_there(&running, "a new size");

    configure("fps = 20", "slices = 1\n");
    reload(&mut running);
    assert_still_there(&running, "a reload of the camera's fps");

    // A model in slices has given the frame back to the camera by the time of its result.
    configure("fps = 20", "slices = 2\n");
    reload(&mut running);
    assert_still_there(&running, "a reload of the engine");
    cover(&running);

    for is_enabled in [false, true] {
        broker.wait_for_text("tasuki/gate/status", "online");
        broker.publish("tasuki/gate/models/m/set", &json!({"enabled": is_enabled}).to_string(), false);
        broker.wait_for_message("tasuki/gate/reply", |reply| reply["enabled"] == is_enabled);
        assert_eq!(bays(&running), json!([1, 0, 1]));
    }
    let last_seen = assert_still_there(&running, "a pause");

    // It drives off while the camera is away.
    camera.hang_up();
    running.wait_for_messages("event", "camera_lost", 2);
    camera.show(CarPark::Empty, 64);
    let leave = broker.wait_for_message("tasuki/gate/events", |event| event["event"] == "zone_leave");
    assert!(leave["duration_s"].as_f64().unwrap() > seconds_between(&entry, &last_seen) - 0.1, "{leave}");
    assert_eq!(leave["reason"], "lost");
    running.terminate();
    assert_eq!(
        track_events(&running.messages()),
        json!([["track_start", 1, null], ["zone_enter", 1, null], ["zone_leave", 1, "lost"], ["track_end", 1, "lost"]])
    );
    assert_eq!(stored_bays(&project), json!([1, 1, false]));
    let listed =
        |flags: &[&str]| project.run(&[&["events", "tasuki.toml", "--event", "zone_leave"], flags].concat(), 0);
    assert!(listed(&[]).output().ends_with(" s  lost\n") && listed(&["--csv"]).output().contains(",lost,"));
}

#[test]
fn after_a_stop_or_kill_9_the_car_that_stands_goes_on_and_the_one_that_went_is_lost() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut project = car_park(CarPark::BothCars);
        set_wall_clock(&mut project, "@2030-01-01 12:00:00");
        if signal == Signal::TERM {
            park_both(&project);
        } else {
            configure(&project, STILL, &format!("{CARS}{SHORT_WAIT}{BAYS}"));
            let running = project.appliance();
            wait_for("both cars in the file", || (stored_bays(&project) == json!([2, 0, true])).then_some(()));
            running.signal(signal);
        }

        set_wall_clock(&mut project, "@2030-01-01 13:00:00");
        let camera = CarParkCamera::start();
        configure(&project, &camera.source(), &format!("{CARS}{SHORT_WAIT}{BAYS}"));
        let mut running = project.appliance();
        assert_eq!(bays(&running), json!([2, 0, 2]), "before any frame");
        camera.show(CarPark::Covered, 96);
        running.wait_for_results("m", 15);
        assert_eq!(bays(&running), json!([2, 0, 2]), "after a start in the dark");
        camera.show(CarPark::RightCar, 96);
        let went = running.wait_for_messages("event", "zone_leave", 1).remove(0);
        assert_eq!(bays(&running), json!([2, 1, 1]));
        let stands = wait_for_new(&running, 1, has_car)["detections"][0]["track_id"].clone();
        assert!(went["box"][0].as_f64() < Some(48.0) && went["duration_s"].as_f64() < Some(600.0), "{went}");

        camera.show(CarPark::Empty, 96);
        let stood = running.wait_for_messages("event", "zone_leave", 2).remove(1);
        assert!((3000.0..4200.0).contains(&stood["duration_s"].as_f64().unwrap()), "{stood}");
        camera.show(CarPark::LeftCar, 96);
        running.wait_for_messages("event", "zone_enter", 1);
        running.terminate();
        let went = &went["track_id"];
        assert_eq!(
            track_events(&running.messages()),
            json!([
                ["zone_leave", went, "lost"],
                ["track_end", went, "lost"],
                ["zone_leave", stands, "lost"],
                ["track_end", stands, "lost"],
                ["track_start", 3, null],
                ["zone_enter", 3, null],
            ])
        );
        assert_eq!(stored_bays(&project), json!([3, 2, true]));
    }
}

#[test]
fn a_clock_that_was_not_set_adds_nothing_to_a_stay_and_ids_stay_unique_over_cameras() {
    let mut project = car_park(CarPark::Empty);
    set_wall_clock(&mut project, "@2018-01-28 16:00:00");
    park_both(&project);
    set_wall_clock(&mut project, "@2030-01-01 12:00:00");
    CarPark::LeftCar.write(&project, "once/0.png");
    CarPark::LeftCar.write(&project, "once/1.png");
    // The camera `back` comes first in every order, and has no stays of its own.
    let models = format!("{CARS}camera = 'all'\n{BAYS}camera = 'front'");
    configure(&project, STILL, &format!("[cameras.back]\nsource = 'once'\nrealtime = false\n{models}"));
    let mut running = project.appliance();
    assert_eq!(running.wait_for_messages("event", "track_start", 1)[0]["track_id"], 3);
    wait_for_new(&running, 8, |result| result["camera"] == "front");
    configure(&project, STILL, CARS);
    reload(&mut running);
    for leave in running.wait_for_messages("event", "zone_leave", 2) {
        assert!(leave["reason"] == "removed" && leave["duration_s"].as_f64() < Some(600.0), "{leave}");
    }
}

#[test]
fn what_a_reload_or_a_restart_no_longer_has_leaves_as_removed() {
    let other_camera = format!("[cameras.back]\n{STILL}\n{CARS}camera = 'back'\ntrack = true");
    let changes = [
        ("the zone", format!("{CARS}track = true"), 0),
        ("tracking", CARS.into(), 2),
        ("the camera", other_camera, 2),
        ("the model", "[models.other]\nsim_ms = 1\nfps = 5".into(), 2),
        ("the label", format!("{CARS}classes = ['van']\n{BAYS}"), 2),
    ];
    let project = car_park(CarPark::Empty);
    park_both(&project);
    let parked = stored(&project).to_string();
    for (removed, tables, ended_tracks) in changes {
        for is_reload in [false, true] {
            project.write("state/totals.json", &parked);
            configure(&project, STILL, &if is_reload { format!("{CARS}{BAYS}") } else { tables.clone() });
            let mut running = project.appliance();
            if is_reload {
                running.wait_for_results("m", 1);
                configure(&project, STILL, &tables);
                reload(&mut running);
            }
            running.wait_for_messages("reason", "removed", 2 + ended_tracks);
            running.terminate();
            let count = |event: &str| {
                let is_it = |message: &&Value| message["event"] == event && message["reason"] == "removed";
                running.messages().iter().filter(is_it).count()
            };
            assert_eq!([count("zone_leave"), count("track_end")], [2, ended_tracks], "{removed}, {is_reload}");
            assert_eq!(stored_bays(&project), json!([2, 2, false]), "{removed}, {is_reload}");
        }
    }
}

#[test]
fn stays_that_are_damaged_or_of_a_later_version_are_set_aside_and_cost_no_totals() {
    let project = car_park(CarPark::Empty);
    park_both(&project);
    let parked = stored(&project);
    CarPark::Empty.write(&project, "now.png");
    let faults = [
        ("/stays", json!({"version": 2, "cars": []}), "the version 2, from a later release"),
        ("/stays", json!("none"), "its stays are damaged"),
        ("/stays/models/m/cameras/front/time", json!(1e300), "its stays are damaged"),
        ("/stays/models/m/cameras/front/tracks/frame_size", json!([0, -1]), "its stays are damaged"),
    ];
    for (index, (pointer, value, cause)) in faults.into_iter().enumerate() {
        let mut damaged = parked.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        project.write("state/totals.json", damaged.to_string());
        let mut running = project.appliance();
        assert_eq!(bays(&running), json!([2, 0, 0]));
        running.terminate();
        running.assert_logged(&["set aside", cause]);
        let copy = std::fs::read_to_string(project.path(&format!("state/totals.json.damaged-{}", index + 1)));
        assert_eq!(copy.unwrap(), damaged.to_string());
        assert_eq!(stored_bays(&project), json!([2, 0, false]));
    }
}

#[test]
fn a_car_that_just_stands_is_written_once_and_again_at_the_stop() {
    let project = car_park(CarPark::LeftCar);
    configure(&project, "source = 'now.png'\nfps = 5", &format!("{CARS}{BAYS}"));
    let mut running = project.appliance();
    let written_at = || project.path("state/totals.json").metadata().ok().map(|file| (file.mtime(), file.mtime_nsec()));
    let first_write = wait_for("the file", written_at);
    // These take 11 s, in which the file would be written twice if anything in it counted as changed.
    let results = running.results("m").len();
    wait_for_every(Duration::from_millis(500), "55 results", || running.results("m").get(results + 55).map(drop));
    assert_eq!(written_at(), Some(first_write));
    running.terminate();
    assert!(written_at() > Some(first_write));
}

#[test]
fn a_stay_goes_on_through_hours_of_darkness_and_ends_with_its_file_in_run_and_infer_alike() {
    let project = car_park(CarPark::Empty);
    for frame in 0..30 {
        let scene = if (5..25).contains(&frame) { CarPark::Covered } else { CarPark::LeftCar };
        scene.write(&project, &format!("night/{frame:02}.png"));
    }
    configure(&project, "source = 'night'\nfps = 0.001\nrealtime = false", &format!("{CARS}{BAYS}"));
    for command in [&["run", "tasuki.toml", "--print"][..], &["infer", "tasuki.toml", "m", "night"]] {
        let messages = project.run(command, 0).messages();
        assert_eq!(
            track_events(&messages),
            json!([
                ["track_start", 1, null],
                ["zone_enter", 1, null],
                ["zone_leave", 1, "ended"],
                ["track_end", 1, "ended"]
            ])
        );
        assert_eq!(messages.iter().find(|message| message["event"] == "zone_leave").unwrap()["duration_s"], 29_000.0);
    }
    assert_eq!(stored_bays(&project), json!([1, 1, false]));
}

#[test]
fn a_stay_goes_on_through_a_file_that_loops_and_a_stop_in_mid_file() {
    let project = car_park(CarPark::Empty);
    for frame in 0..5 {
        CarPark::LeftCar.write(&project, &format!("clip/{frame}.png"));
    }
    let clip = "source = 'clip'\nfps = 10\nrealtime = false";
    configure(&project, &format!("{clip}\nloop = true"), &format!("{CARS}{SHORT_WAIT}{BAYS}"));
    let mut running = project.appliance();
    running.wait_for_results("m", 30);
    running.terminate();
    assert_eq!(track_events(&running.messages()), json!([["track_start", 1, null], ["zone_enter", 1, null]]));

    configure(&project, clip, &format!("{CARS}{SHORT_WAIT}{BAYS}"));
    let messages = project.run(&["run", "tasuki.toml", "--print"], 0).messages();
    assert_eq!(track_events(&messages), json!([["zone_leave", 1, "ended"], ["track_end", 1, "ended"]]));
    let played = running.results("m").len() as f64 / 10.0;
    let leave = messages.iter().find(|message| message["event"] == "zone_leave").unwrap();
    assert!(leave["duration_s"].as_f64() >= Some(played), "{leave} after {played} s");
}

#[test]
fn a_files_end_also_ends_the_stays_of_a_model_that_is_switched_off() {
    let project = car_park(CarPark::Empty);
    park_both(&project);
    project.write("state/commands.json", r#"{"version":1,"switched_off":["m"]}"#);
    let mut broker = Broker::new();
    broker.start(true);
    let rest = format!("{CARS}{BAYS}[models.other]\nsim_ms = 1\n{}commands = true", broker.table());
    configure(&project, "source = 'now.png'\nloop = false", &rest);
    let run = project.run(&["run", "tasuki.toml", "--print"], 0);
    assert!(run.results("m").is_empty());
    assert_eq!(stored_bays(&project), json!([2, 2, false]));
}

#[test]
fn the_librarys_stop_keeps_a_stay_for_its_next_start() {
    let project = car_park(CarPark::Empty);
    configure(&project, "source = 'push://'\nrealtime = false", &format!("{CARS}{BAYS}"));
    let spec = Spec::load(project.path("tasuki.toml")).unwrap();
    // The time is that of the frames, from the year 2030 on.
    let events_of = |first_second: u64, scenes: &[CarPark]| {
        let appliance = Appliance::start(&spec).unwrap();
        for (second, scene) in (first_second..).zip(scenes) {
            let picture = Picture::new(64, 48, PixelFormat::Rgb, scene.picture(64).into_raw()).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_900_000_000 + second);
            appliance.push("front", picture, time).unwrap();
        }
        appliance.stop().unwrap();
        let mut events = Vec::new();
        while let Ok(Some(message)) = appliance.receive(Duration::ZERO) {
            if let Message::Event(event) = message {
                events.push(serde_json::from_str::<Value>(&event.json).unwrap());
            }
        }
        events
    };
    let first = events_of(0, &[CarPark::LeftCar; 5]);
    assert_eq!(track_events(&first), json!([["track_start", 1, null], ["zone_enter", 1, null]]));
    let mut second = events_of(100, &[&[CarPark::LeftCar; 5][..], &[CarPark::Empty; 400]].concat());
    assert_eq!(track_events(&second), json!([["zone_leave", 1, "lost"], ["track_end", 1, "lost"]]));
    second.retain(|event| event["event"] == "zone_leave");
    assert_eq!(second[0]["duration_s"], 104.0);
}
