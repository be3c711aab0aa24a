//! Tracks, zones, lines and cascades, through real back ends.

use std::collections::BTreeSet;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::*;

const PLACES: &str = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\nclasses = ['Person']\n\
    [models.m.zones.door]\npolygon = [[0.6, 0.5], [0.8, 0.5], [0.8, 1], [0.6, 1]]\n";

#[test]
fn a_walk_gives_its_events_in_order_and_totals_survive_restarts() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    write_scene(&project);
    let model = format!(
        "{WALKER}fps = 100\nlost_after = '1.45s'\nsnapshots = ['line_cross']\nsnapshot_limit = '3KiB'\n{PLACES}"
    );
    project.configure_with("backend = 'cpu'", WALK, &format!("{model}{}", broker.table()));
    let mut running = project.appliance();
    broker.wait_for_message("tasuki/gate/events", |event| event["event"] == "track_end");
    running.terminate();
    let of_type =
        |kind: &str| running.messages().into_iter().filter(|message| message["type"] == kind).collect::<Vec<_>>();
    let (results, mut events) = (of_type("result"), broker.messages("tasuki/gate/events"));
    // A busy machine adds events about the rate.
    events.retain(|event| event["track_id"].is_u64());
    assert_no_gap(&of_type("event"));
    let summary = |event: &Value| json!([event["event"], event["track_id"], event["label"], event["frame"]]);
    let expected = [("track_start", 1), ("line_cross", 22), ("zone_enter", 27), ("zone_leave", 39), ("track_end", 54)];
    assert_eq!(
        events[..5].iter().map(summary).collect::<Vec<_>>(),
        expected.map(|(name, frame)| json!([name, 1, "person", frame]))
    );
    assert!(
        events[1]["direction"] == "in" && events[1]["line"] == "gate" && events[3]["duration_s"] == 0.8,
        "{events:?}"
    );
    let snapshot = base64::engine::general_purpose::STANDARD.decode(events[1]["snapshot"].as_str().unwrap()).unwrap();
    assert!(snapshot.len() <= 3072 && image::load_from_memory(&snapshot).is_ok() && events[0]["snapshot"].is_null());
    let ids: Vec<Value> = results[8..16].iter().map(|result| result["detections"][0]["track_id"].clone()).collect();
    assert_eq!(
        json!(ids),
        json!([1, 1, null, null, null, null, 1, 1]),
        "an unsure box keeps the track, but is not published"
    );

    let crossed = of_type("event").iter().filter(|event| event["event"] == "line_cross").count();
    let total = |project: &Project| {
        project.configure("cpu", &format!("{WALKER}threshold = 1\n{PLACES}{HTTP}"));
        let running = project.appliance();
        (running.site().status()["models"]["m"]["lines"]["gate"]["labels"]["person"]["in"].as_u64(), running.log())
    };
    assert_eq!(total(&project).0, Some(crossed as u64));
    project.write(
        "state/totals.json",
        r#"{"version":1,"totals":{"m/lines/gate":{"person":{"in":41,"out":0,"seconds":0.0}}}}"#,
    );
    assert_eq!(total(&project).0, Some(41), "the format as it was released");
    project.write("state/totals.json", "{\"vers");
    let (count, log) = total(&project);
    assert!(count.is_none() && log.contains("set aside") && project.path("state/totals.json.damaged-1").exists());
}

#[test]
fn a_cascade_sees_each_crop_of_a_crowd_and_new_tracks_first() {
    for backend in ["cpu", "tensorrt"] {
        let mut project = Project::new();
        let standin = Standin::install(&mut project, "8.2.1");
        write_scene(&project);
        project.write("mean.onnx", MeanColor::default().onnx());
        // Each of the crowd stands on a colour of its own.
        let color = |x: u32, y: u32| [x / 32 * 25 + 2, y / 32 * 25 + 3, 1].map(|level| level as u8);
        image::RgbImage::from_fn(320, 320, |x, y| image::Rgb(color(x, y))).save(project.path("grid.png")).unwrap();
        let cascade = MeanColor::TABLE.replace("models.m", "models.kind");
        let models = format!("{cascade}on = 'm'\nfps = 200\nslices = 1\n{CROWD}fps = 2\nslices = 1\n");
        project.configure_with(&format!("backend = '{backend}'\nfallback = false"), "source = 'grid.png'", &models);
        let mut running = project.appliance();
        let answers = running.wait_for_messages("on", "m", 150);
        running.terminate();
        assert_no_gap(&answers);
        let found = running
            .messages()
            .into_iter()
            .filter(|message| message["type"] == "result" && message["model"] == "m")
            .collect::<Vec<_>>();
        for answer in &answers {
            let parent = found.iter().find(|result| result["frame"] == answer["frame"]).unwrap();
            let track = parent["detections"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["track_id"] == answer["track_id"])
                .unwrap();
            assert!(answer["on"] == "m" && answer["box"] == track["box"], "{answer}");
            let corners = numbers(&answer["box"]);
            MeanColor::assert_sees(answer, color(corners[0] as u32, corners[1] as u32), 0.5);
        }
        assert_eq!(answers[..100].iter().map(|answer| answer["track_id"].as_u64()).collect::<BTreeSet<_>>().len(), 100);
        if backend == "tensorrt" {
            let calls = standin.take_clean_calls();
            let uploads =
                calls.iter().filter(|call| call.thread == "model kind" && call.name == "cuMemcpyHtoDAsync_v2").count();
            assert!(uploads <= found.len(), "a frame is not uploaded again for each crop");
        }
    }
}

#[test]
fn a_cascades_answer_goes_when_its_subject_does() {
    let project = Project::new();
    write_scene(&project);
    let cascade = WALKER.replace("models.m", "models.kind");
    project.configure_with(
        "backend = 'cpu'",
        "source = 'walk'\nfps = 10\nloop = true",
        &format!("{WALKER}snapshots = true\n{cascade}on = 'm'\n{HTTP}"),
    );
    let running = project.appliance();
    for sees in ["1 person", ""] {
        running.site().wait_for_status(sees, |status| status["models"]["kind"]["sees"] == sees);
    }
}

#[test]
fn plan_counts_a_cascade_in() {
    let project = Project::new();
    let configure = |fps: u32| {
        project.configure(
            "sim",
            &format!("[models.m]\nsim_ms = 20\nfps = 10\n[models.kind]\nsim_ms = 5\non = 'm'\nfps = {fps}"),
        )
    };
    configure(60);
    let plan = project.report("plan");
    assert_close(
        &numbers(&json!([plan["utilization"], plan["modes"]["paced"]["models"]["m"]["fps"]])),
        &[0.51, 10.0],
        0.03,
    );
    configure(200);
    assert!(project.run(&["plan", "tasuki.toml"], 3).output().contains("kind to"));
}

#[test]
fn check_refuses_unknown_labels_and_a_model_with_no_boxes() {
    let project = Project::new();
    write_scene_without_names(&project);
    project.write("mean.onnx", MeanColor::default().onnx());
    let walker = format!("{WALKER}labels = 'coco'\n");
    for (models, error) in [
        (
            format!("{walker}{}", PLACES.replace("Person", "persn")),
            "gate: `classes` has \"persn\", which is not one of the model's labels",
        ),
        (format!("{walker}classes = ['car']\n{PLACES}"), "own `classes` leave out \"person\""),
        (format!("{walker}[models.n]\nsim_ms = 1\non = 'm'\non_classes = ['cta']"), "`on_classes`"),
        (format!("{}track = true", MeanColor::TABLE), "the raw decoder gives no boxes"),
    ] {
        project.configure("cpu", &models);
        project.run(&["check", "tasuki.toml"], 2).assert_logged(&[error]);
    }
}
