//! What has been counted reaches every outlet, through stops, slow disks and slow readers.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::Value;
use tasuki::{Appliance, Message, Picture, PixelFormat, Spec};

use crate::support::*;

const GATE: &str = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n";
const EVERYWHERE: &str = "[models.m.zones.all]\npolygon = [[0, 0], [1, 0], [1, 1], [0, 1]]\n";
const RECORDING: &str = "source = 'sway'\nfps = 10\nrealtime = false\nwidth = 240\nheight = 160";

fn swaying(crossings: usize) -> Project {
    let project = Project::new();
    write_swayers(&project, crossings);
    project
}

/// The program's standard output goes to a reader that starts only after `delay`. The status is the program's.
fn run_with_late_reader(project: &Project, delay: Duration) -> Running {
    let mut command = Command::new("bash");
    let script = format!("exec \"$0\" \"$@\" > >(sleep {}; cat; touch reader-done)", delay.as_secs_f64());
    command.args(["-c", &script]).arg(binary());
    project.spawn(command, &["run", "tasuki.toml", "--print"])
}

fn wait_for_reader(project: &Project) {
    wait_for("the reader's end", || std::fs::remove_file(project.path("reader-done")).ok());
}

fn stored_events(project: &Project, file: &str, column: &str) -> Vec<Value> {
    let database = rusqlite::Connection::open(project.path("state").join(file)).unwrap();
    let mut statement = database.prepare(&format!("SELECT CAST({column} AS TEXT) FROM events")).unwrap();
    let texts = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
    texts.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}

fn history(project: &Project) -> Vec<Value> {
    stored_events(project, "history.sqlite", "json")
}

fn spool(project: &Project) -> Vec<Value> {
    stored_events(project, "spool.sqlite", "payload")
}

fn named<'a>(messages: &'a [Value], event: &str) -> Vec<&'a Value> {
    messages.iter().filter(|message| message["event"] == event).collect()
}

/// The keys are like `gate in`. A count of 0 is left out.
fn counts_in_events(events: &[Value]) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for event in events {
        let key = match event["event"].as_str() {
            Some("line_cross") => format!("gate {}", event["direction"].as_str().unwrap()),
            Some("zone_enter") => "all in".into(),
            Some("zone_leave") => "all out".into(),
            _ => continue,
        };
        *counts.entry(key).or_default() += 1;
    }
    counts
}

fn totals_file(project: &Project) -> Value {
    serde_json::from_slice(&std::fs::read(project.path("state/totals.json")).unwrap()).unwrap()
}

fn saved_tracks(project: &Project) -> u64 {
    let saved = &totals_file(project)["stays"]["models"]["m"]["cameras"]["front"]["tracks"];
    saved["tracks"].as_array().map_or(0, |tracks| tracks.len() as u64)
}

fn counts_in_totals(project: &Project) -> BTreeMap<String, u64> {
    let stored = totals_file(project);
    let mut counts = BTreeMap::new();
    for (place, by_label) in stored["totals"].as_object().unwrap() {
        for direction in ["in", "out"] {
            let name = place.rsplit('/').next().unwrap();
            counts.insert(format!("{name} {direction}"), by_label["person"][direction].as_u64().unwrap());
        }
    }
    counts.retain(|_, count| *count > 0);
    counts
}

/// Nothing listens there, so every message goes into the spool.
fn absent_broker() -> String {
    Broker::new().table()
}

#[test]
fn a_stop_while_a_crowd_enters_a_zone_in_4k_keeps_every_event() {
    let project = swaying(0);
    let camera = "source = 'test://'\nwidth = 3840\nheight = 2160\nfps = 5";
    let snapshots = "snapshots = ['track_start', 'zone_enter', 'zone_leave']\n";
    project.configure_with(
        "backend = 'cpu'",
        camera,
        &format!("{SWAYERS}{snapshots}{EVERYWHERE}{HTTP}[history]\n{}", absent_broker()),
    );
    let mut running = project.appliance();
    // The status shows the entries at once, and their snapshots take seconds.
    running.site().wait_for_status("the entries", |status| status["models"]["m"]["zones"]["all"]["in"] == SWAYER_COUNT);
    running.terminate();
    for events in [running.messages(), history(&project), spool(&project)] {
        let counts = ["track_start", "zone_enter", "zone_leave", "track_end"].map(|name| named(&events, name).len());
        assert_eq!(counts, [SWAYER_COUNT, SWAYER_COUNT, 0, 0]);
        assert_eq!(counts_in_events(&events), counts_in_totals(&project));
    }
    let has_picture_or_reason = |event: &&Value| event["snapshot"].is_string() != event["snapshot_error"].is_string();
    assert!(named(&running.messages(), "zone_enter").iter().all(has_picture_or_reason));
}

#[test]
fn a_recording_of_5000_crossings_waits_for_a_slow_disk_and_a_late_reader() {
    let mut project = swaying(250);
    project.slow_down_syncs(Duration::from_millis(100));
    project.configure_with("backend = 'cpu'", RECORDING, &format!("{SWAYERS}{GATE}[history]\n{}", absent_broker()));
    let mut running = run_with_late_reader(&project, Duration::from_secs(8));
    running.wait(0);
    wait_for_reader(&project);
    assert_eq!(running.results("m").len(), 751);
    for events in [running.messages(), history(&project), spool(&project)] {
        assert_eq!(counts_in_events(&events), [("gate in".into(), 2500), ("gate out".into(), 2500)].into());
    }
}

#[test]
fn a_recording_waits_for_every_snapshot() {
    let mut project = swaying(40);
    project.slow_down_syncs(Duration::from_millis(100));
    project.configure_with(
        "backend = 'cpu'",
        RECORDING,
        &format!("{SWAYERS}snapshots = ['line_cross']\n{GATE}[history]"),
    );
    let mut running = run_with_late_reader(&project, Duration::from_secs(3));
    running.wait(0);
    wait_for_reader(&project);
    let printed = running.messages();
    assert_eq!(named(&printed, "line_cross").iter().filter(|event| event["snapshot"].is_string()).count(), 800);
    let stored = project.run(&["events", "tasuki.toml", "--event", "line_cross", "--limit", "1000", "--json"], 0);
    assert_eq!(stored.messages().iter().filter(|event| event["snapshot_url"].is_string()).count(), 800);
}

#[test]
fn a_recordings_cascade_answers_every_box_and_no_rate_is_lowered() {
    let project = swaying(33);
    let person = |row: usize| [5.0, 5.0 * row as f32, 9.0, 5.0 * row as f32 + 4.0, 0.9, 0.0];
    project.write("swayers.onnx", people_detector(&(0..3).map(person).collect::<Vec<_>>(), [[0.0; 6]; 3]));
    let cascade = "[models.kind]\nsim_ms = 10\non = 'm'\nfps = 1000\n";
    project.configure_with("backend = 'cpu'", RECORDING, &format!("{SWAYERS}fps = 1000\n{cascade}"));
    let running = project.run(&["run", "tasuki.toml", "--print"], 0);
    let answered = |result: &Value| (result["frame"].as_u64().unwrap(), result["track_id"].as_u64().unwrap());
    let expected: Vec<_> = (0..100).flat_map(|frame| [(frame, 1), (frame, 2), (frame, 3)]).collect();
    assert_eq!(running.results("kind").iter().map(answered).collect::<Vec<_>>(), expected);
    assert!(!running.output().contains("\"rate_") && !running.log().contains("WARN"), "{}", running.log());
}

#[test]
fn the_librarys_stop_and_apply_wait_for_the_results_of_the_last_pushed_frames() {
    let folder = tempfile::tempdir().unwrap();
    let spec = |camera_fps: u32| {
        let spec = Spec::builder()
            .set("state_dir", folder.path())
            .camera("door", "push://")
            .set("cameras.door.fps", camera_fps);
        spec.set("cameras.door.realtime", false).set("models.m.sim_ms", 100).set("models.m.slices", 4).build().unwrap()
    };
    let appliance = Appliance::start(&spec(10)).unwrap();
    let times: Vec<_> = (0..8).map(|second| SystemTime::UNIX_EPOCH + Duration::from_secs(second)).collect();
    for (index, time) in times.iter().enumerate() {
        if index == 4 {
            appliance.apply(&spec(20)).unwrap();
        }
        appliance.push("door", Picture::new(8, 8, PixelFormat::Rgb, vec![0; 192]).unwrap(), *time).unwrap();
    }
    appliance.stop().unwrap();
    let mut received = Vec::new();
    while let Ok(Some(message)) = appliance.receive(Duration::ZERO) {
        if let Message::Result(result) = message {
            received.push(result.time);
        }
    }
    assert_eq!(received, times);
}

/// Each seed stops three runs on one state folder, so that totals and stores also carry over.
fn assert_totals_equal_the_stored_events(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut project = swaying(6);
    let broker = absent_broker();
    let mut printed = Vec::new();
    for _ in 0..3 {
        let pace = random.choice(["realtime = true", "realtime = false"]).unwrap();
        let camera = format!("{}\nloop = true", RECORDING.replace("realtime = false", pace));
        let snapshots = random.choice(["", "snapshots = true\n"]).unwrap();
        project.configure_with(
            "backend = 'cpu'",
            &camera,
            &format!("{SWAYERS}fps = 30\n{snapshots}{GATE}{EVERYWHERE}{HTTP}[history]\n{broker}"),
        );
        project.slow_down_syncs(Duration::from_millis(random.choice([0, 20, 100, 200]).unwrap()));
        let mut running = run_with_late_reader(&project, Duration::from_millis(random.u64(..2500)));
        let results = random.u64(14..30);
        running.site().wait_for_status("results", |status| status["models"]["m"]["results"].as_u64() >= Some(results));
        std::thread::sleep(Duration::from_millis(random.u64(..100)));
        running.signal(random.choice([Signal::TERM, Signal::INT]).unwrap());
        running.wait(0);
        wait_for_reader(&project);
        printed.extend(running.messages());

        let totals = counts_in_totals(&project);
        let inside = totals["all in"] - totals.get("all out").unwrap_or(&0);
        assert!(inside == saved_tracks(&project) && totals["gate in"] > 0, "seed {seed}: {totals:?}");
        for (outlet, events) in [("output", &printed), ("history", &history(&project)), ("spool", &spool(&project))] {
            assert_eq!(counts_in_events(events), totals, "seed {seed}: the {outlet}");
        }
    }
}

#[test]
fn over_random_stops_slow_disks_and_slow_readers_the_totals_equal_the_events_in_every_outlet() {
    std::thread::scope(|scope| {
        for seed in 0..3 {
            scope.spawn(move || assert_totals_equal_the_stored_events(seed));
        }
    });
}

#[test]
fn a_stop_that_cannot_store_everything_says_what_is_lost_and_exits_with_1() {
    let project = swaying(6);
    let camera = "source = 'sway'\nfps = 10\nloop = true";
    project.configure_with("backend = 'cpu'", camera, &format!("{SWAYERS}{GATE}{HTTP}"));
    let mut running = run_with_late_reader(&project, Duration::from_secs(30));
    // That many results and their events are more than a pipe holds.
    running.site().wait_for_status("results", |status| status["models"]["m"]["results"].as_u64() >= Some(30));
    running.signal(Signal::TERM);
    running.wait(1);
    running.assert_logged(&["standard output"]);
}
