//! Frames that another program posts to a `push://` camera.

use serde_json::{Value, json};

use crate::serving::assert_refused;
use crate::support::*;

const ROUTE: &str = "/api/cameras/front/frame";
const GATE: &str = "lines.gate = { from = [0.5, 1], to = [0.5, 0] }\n";

fn walk_picture(project: &Project, number: u64) -> Vec<u8> {
    std::fs::read(project.path(&format!("walk/{number:02}.png"))).unwrap()
}

fn track_events(running: &Running) -> Vec<Value> {
    let of_tracks = running.messages().into_iter().filter(|message| message["track_id"].is_u64());
    of_tracks.map(|event| json!([event["event"], event["track_id"], event["direction"]])).collect()
}

#[test]
fn posted_frames_are_tracked_and_counted_as_a_recording_of_them_is() {
    let project = Project::new();
    write_scene(&project);
    let configure = |source: &str| {
        let camera = format!("source = '{source}'\nfps = 10\nrealtime = false");
        project.configure_with("backend = 'cpu'", &camera, &format!("{WALKER}{GATE}{HTTP}"));
    };
    configure("push://");
    let mut running = project.appliance();
    let site = running.site();
    for number in 0..60 {
        let route = format!("{ROUTE}?time={}.{}", 1_767_225_600 + number / 10, number % 10);
        let answer = site.post(&route, "", &walk_picture(&project, number));
        assert_eq!(answer, (200, json!({"camera": "front", "width": 48, "height": 32})));
    }
    // Every frame that has been answered has its result, however soon the signal comes.
    running.terminate();
    let results = running.results("m");
    assert_eq!((results.len(), &results[1]["time"]), (60, &json!("2026-01-01T00:00:00.100Z")));

    configure("walk");
    let recording = project.run(&["run", "tasuki.toml", "--print"], 0);
    let detections =
        |results: Vec<Value>| results.into_iter().map(|mut it| it["detections"].take()).collect::<Vec<_>>();
    assert_eq!(detections(results), detections(recording.results("m")));
    assert_eq!(track_events(&running), track_events(&recording));
    assert!(track_events(&running).iter().any(|event| event[0] == "line_cross"));
}

#[test]
fn a_live_camera_takes_posted_frames_and_a_wrong_post_is_told_what_is_wrong() {
    let project = Project::new();
    write_scene(&project);
    let others = "[cameras.real]\nsource = 'test://'\n[cameras.spare]\nsource = 'push://'\n";
    let model = format!("{others}{WALKER}camera = 'front'\nfps = 5\n");
    project.configure_with("backend = 'cpu'", "source = 'push://'", &model);
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["`listen` under [http] is off"]);

    project.configure_with("backend = 'cpu'", "source = 'push://'", &format!("{model}{HTTP}"));
    let mut running = project.appliance();
    let site = running.site();
    let picture = walk_picture(&project, 0);
    for (route, status, words) in [
        ("/api/cameras/back/frame", 404, "no such camera"),
        ("/api/cameras/real/frame", 400, "push://"),
        ("/api/cameras/spare/frame", 400, "no model uses"),
        ("/api/cameras/front/frame?time=noon", 400, "seconds since 1970"),
        ("/api/cameras/front/frame?time=1767225600000", 400, "seconds since 1970"),
        ("/api/cameras/front/frame?tiem=1", 400, "only `time`"),
    ] {
        assert_refused(site.post(route, "", &picture), status, words);
    }
    assert_refused(site.post(ROUTE, "", &picture[..60]), 400, "cannot read it");
    assert_refused(site.post(ROUTE, "", &vec![0; (32 << 20) + 1]), 413, "larger than");
    assert_eq!(site.post(ROUTE, "Origin: http://example.com\r\n", &picture).0, 403);
    assert_eq!(site.status()["cameras"]["front"]["frames"], 0);

    let large = [&b"P6 1280 720 255\n"[..], &[0, 230, 0].repeat(1280 * 720)].concat();
    let result = wait_for("a result", || {
        assert_eq!(site.post(ROUTE, "", &large).0, 200);
        running.results("m").pop()
    });
    assert_eq!((&result["camera"], &result["detections"][0]["label"]), (&json!("front"), &json!("person")));
    running.terminate();
}

#[test]
fn a_recording_that_is_posted_after_a_later_one_is_counted_too() {
    let project = Project::new();
    write_scene(&project);
    let camera = "source = 'push://'\nfps = 10\nrealtime = false";
    project.configure_with("backend = 'cpu'", camera, &format!("{WALKER}lost_after = '1s'\n{GATE}{HTTP}"));
    let mut running = project.appliance();
    let site = running.site();
    for start in [1_767_225_600, 1_767_125_600, 1_767_125_700] {
        for number in 0..60 {
            let route = format!("{ROUTE}?time={}.{}", start + number / 10, number % 10);
            assert_eq!(site.post(&route, "", &walk_picture(&project, number)).0, 200);
        }
    }
    running.terminate();
    let crossers: Vec<Value> = track_events(&running).into_iter().filter(|event| event[0] == "line_cross").collect();
    assert_eq!(crossers.iter().map(|event| &event[1]).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_frame_for_a_paused_model_is_refused_and_not_kept_for_later() {
    let project = Project::new();
    let mut broker = Broker::new();
    broker.start(true);
    write_scene(&project);
    let tables = format!("{WALKER}{HTTP}{}commands = true", broker.table());
    project.configure_with("backend = 'cpu'", "source = 'push://'\nrealtime = false", &tables);
    let mut running = project.appliance();
    let site = running.site();
    let switch = |is_on: bool| {
        wait_for("the command's effect", || {
            broker.publish("tasuki/gate/models/m/set", &json!({"enabled": is_on}).to_string(), false);
            (site.status()["models"]["m"]["enabled"] == is_on).then_some(())
        })
    };
    switch(false);
    for _ in 0..3 {
        assert_refused(site.post(ROUTE, "", &walk_picture(&project, 0)), 503, "paused");
    }
    switch(true);
    assert_eq!(site.post(ROUTE, "", &walk_picture(&project, 0)).0, 200);
    running.terminate();
    assert_eq!(running.results("m").len(), 1);
}
