//! Files that end: playing once, `position_s`, and `infer` on a video or a folder.

use serde_json::{Value, json};

use crate::support::*;

const GATE: &str = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n";

/// The folder `walk` and the video `walk.avi`, which both end while the walker is in sight.
fn walk(project: &Project) {
    write_scene(project);
    project.shell("rm walk/[45]?.png");
    project.launch(
        "multifilesrc location=walk/%02d.png caps=image/png,framerate=10/1 ! pngdec ! videoconvert ! jpegenc quality=98 \
         ! avimux ! filesink location=walk.avi",
    );
}

fn of_type(messages: &[Value], kind: &str) -> Vec<Value> {
    messages.iter().filter(|message| message["type"] == kind).cloned().collect()
}

#[track_caller]
fn assert_one_whole_walk(messages: &[Value]) {
    let results = of_type(messages, "result");
    assert_no_gap(&results);
    let positions: Vec<f64> = results.iter().map(|result| result["position_s"].as_f64().unwrap()).collect();
    assert_close(&positions, &(0..40).map(|frame| f64::from(frame) / 10.0).collect::<Vec<_>>(), 1e-3);
    assert_eq!([0, 1].map(|frame| &results[frame]["detections"][0]["tentative"]), [&json!(true), &Value::Null]);
    let mut events = of_type(messages, "event");
    events.retain(|event| event["track_id"] == 1);
    let field = |name: &str| -> Value { events.iter().map(|event| event[name].clone()).collect() };
    assert_eq!(field("event"), json!(["track_start", "line_cross", "track_end"]));
    // The walker is on the line at a quarter of the way from frame 21 to 22. A video's colours move that a little.
    assert_close(&numbers(&field("position_s")), &[0.1, 2.125, 3.9], 0.03);
}

#[test]
fn a_file_that_does_not_loop_is_worked_through_and_ends_the_run() {
    let project = Project::new();
    walk(&project);
    for source in ["source = 'walk.avi'", "source = 'walk'\nfps = 10"] {
        project.configure_with("backend = 'cpu'", &format!("{source}\nrealtime = false"), &format!("{WALKER}{GATE}"));
        let messages = project.run(&["run", "tasuki.toml", "--print"], 0).messages();
        assert_one_whole_walk(&messages);
        let last = messages.iter().rfind(|it| it["frame"].is_u64() || it["event"] == "camera_ended");
        assert_eq!(last.unwrap()["event"], "camera_ended");
    }
    project.configure_with("backend = 'cpu'", "source = 'test://'\nloop = false", WALKER);
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["`loop` is only for"]);
}

#[test]
fn a_video_or_a_folder_with_a_line_and_no_loop_is_counted_once_and_one_picture_goes_on() {
    for source in ["source = 'walk.avi'", "source = 'walk'\nfps = 10"] {
        let project = Project::new();
        walk(&project);
        project.configure_with("backend = 'cpu'", source, &format!("{WALKER}{GATE}"));
        let run = project.run(&["run", "tasuki.toml", "--print"], 0);
        assert_eq!(run.messages().iter().filter(|message| message["event"] == "line_cross").count(), 1);
        run.assert_logged(&["line gate: 1 in, 0 out"]);
    }
    let project = Project::new();
    write_scene(&project);
    project.configure_with("backend = 'cpu'", "source = 'walk/00.png'", WALKER);
    project.appliance().wait_for_results("m", 5);
    project.configure_with("backend = 'cpu'", "source = 'walk/00.png'\nloop = false", WALKER);
    assert_eq!(project.run(&["run", "tasuki.toml", "--print"], 0).results("m").len(), 1);
}

#[test]
fn a_video_whose_nvmm_frames_are_refused_goes_on_through_ram_with_each_frame_once() {
    let mut project = Project::new();
    Standin::install(&mut project, "8.2.1");
    Gstreamer::System.use_as_jetson_in(&mut project);
    project.set("STANDIN_JETPACK", "4").set("STANDIN_FAULT", "nvmm-refused-later");
    project.write("mean.onnx", MeanColor::default().onnx());
    project.shell("ffmpeg -v error -f lavfi -i color=blue:s=64x48:r=10:d=2 -pix_fmt yuv420p clip.mp4");
    project.configure_with(
        "backend = 'tensorrt'\nfallback = false",
        "source = 'clip.mp4'\nrealtime = false",
        MeanColor::TABLE,
    );
    let run = project.run(&["run", "tasuki.toml", "--print"], 0);
    run.assert_logged(&["cuGraphicsEGLRegisterImage failed", "skipping a damaged frame"]);
    let positions: Vec<f64> = run.results("m").iter().map(|result| result["position_s"].as_f64().unwrap()).collect();
    assert_close(&positions, &(0..20).map(|frame| f64::from(frame) / 10.0).collect::<Vec<_>>(), 1e-3);
    assert!(run.messages().iter().all(|message| message["event"] != "camera_lost"));
}

#[test]
fn bench_goes_on_with_a_file_that_has_no_loop() {
    let project = Project::new();
    project.write_picture("short/1.png", [0; 3]);
    project.write_picture("short/2.png", [0; 3]);
    project.configure_with("backend = 'sim'", "source = 'short'", "[models.m]\nsim_ms = 1\nfps = 10");
    let bench = project.run(&["bench", "tasuki.toml", "--json", "--duration", "1"], 0).messages().remove(0);
    let modes = bench["modes"].as_object().unwrap();
    assert_eq!(modes.len(), 4);
    assert!(modes.values().all(|mode| mode["models"]["m"]["fps"].as_f64() > Some(0.0)), "{bench}");
}

#[test]
fn the_run_goes_on_while_any_camera_does_and_a_file_that_is_cut_off_says_so() {
    let project = Project::new();
    walk(&project);
    let both = |other: &str| format!("{WALKER}camera = 'all'\n[cameras.other]\n{other}\n{HTTP}");
    project.configure_with("backend = 'cpu'", "source = 'walk'\nfps = 100", &both("source = 'test://'"));
    let mut running = project.appliance();
    running.site().wait_for_status("the end", |status| status["cameras"]["front"]["state"] == "ended");
    let so_far = running.wait_for_messages("camera", "other", 1).len();
    running.wait_for_messages("camera", "other", so_far + 10);
    running.terminate();

    project.configure_with("backend = 'cpu'", "source = 'walk.mkv'\nrealtime = false", WALKER);
    project.launch("filesrc location=walk.avi ! avidemux ! matroskamux ! filesink location=walk.mkv");
    let mut video = std::fs::read(project.path("walk.mkv")).unwrap();
    video.truncate(video.len() / 2);
    project.write("walk.mkv", video);
    project.run(&["run", "tasuki.toml"], 0).assert_logged(&["lasts 4.0 s", "cut off"]);
}

#[test]
fn no_moving_track_outlives_the_end_of_a_file_that_loops() {
    let project = Project::new();
    walk(&project);
    // Without an end between the rounds, this would be one walker who goes to and fro.
    project.shell("rm walk/[013]?.png walk/2[5-9].png");
    project.configure_with(
        "backend = 'cpu'",
        "source = 'walk'\nfps = 10\nrealtime = false\nloop = true",
        &format!("{WALKER}track = true"),
    );
    let ends = project.appliance().wait_for_messages("event", "track_end", 2);
    let summary = |end: &Value| json!([end["track_id"], end["duration_s"], end["reason"]]);
    assert_eq!([summary(&ends[0]), summary(&ends[1])], [json!([1, 0.4, "ended"]), json!([2, 0.4, "ended"])]);
}

#[test]
fn infer_turns_a_camera_s_own_file_as_run_does_and_says_when_it_does_not() {
    let project = Project::new();
    walk(&project);
    let camera = "source = 'walk.avi'\nrotate = 90\nrealtime = false";
    project.configure_with("backend = 'cpu'", camera, &format!("{WALKER}track = true"));
    let seen = |arguments: &[&str]| -> Vec<Value> {
        let results = of_type(&project.run(arguments, 0).messages(), "result");
        results.iter().map(|result| json!([result["width"], result["height"], result["detections"]])).collect()
    };
    let by_run = seen(&["run", "tasuki.toml", "--print"]);
    assert_eq!(seen(&["infer", "tasuki.toml", "m", "walk.avi", "--draw", "drawn.avi"]), by_run);
    assert_eq!(seen(&["infer", "tasuki.toml", "m", "drawn.avi"])[0][0], by_run[0][0]);
    project.run(&["infer", "tasuki.toml", "m", "walk"], 0).assert_logged(&["is not turned"]);
}

#[test]
fn infer_works_through_a_video_or_a_folder_once_and_draws_a_copy() {
    let project = Project::new();
    walk(&project);
    project.configure_with("backend = 'cpu'", "source = 'test://'\nfps = 10", &format!("{WALKER}{GATE}"));
    let infer = |input, output, status| project.run(&["infer", "tasuki.toml", "m", input, "--draw", output], status);

    let messages = infer("walk", "drawn", 0).messages();
    assert_one_whole_walk(&messages);
    assert_eq!(messages[0]["file"], "00.png");
    let drawn = image::open(project.path("drawn/39.png")).unwrap().into_rgb8();
    assert!(drawn[(24, 30)].0[2] > 100 && drawn[(10, 30)].0[2] == 0, "the line is drawn");

    for copy in ["copy.mp4", "copy.webm", "copy.avi"] {
        assert_one_whole_walk(&infer("walk.avi", copy, 0).messages());
        let of_the_copy = of_type(&project.run(&["infer", "tasuki.toml", "m", copy], 0).messages(), "result");
        assert_eq!(
            json!([of_the_copy.len(), of_the_copy[39]["position_s"], of_the_copy[0]["width"]]),
            json!([40, 3.9, 48])
        );
    }
    infer("walk.avi", "copy.gif", 2).assert_logged(&["must end in .mp4"]);
    infer("walk.avi", "./walk.avi", 2).assert_logged(&["is the input itself"]);
    infer("walk", "walk/", 2).assert_logged(&["is the input itself"]);
    assert!(!project.path("state/totals.json").exists());

    project.shell("cp walk/00.png picture.tmp");
    assert!(project.infer("picture.tmp")["position_s"].is_null(), "a picture is known by its content");

    project.write("walk/20.png", "half a picture");
    let skipping = project.run(&["infer", "tasuki.toml", "m", "walk"], 1);
    skipping.assert_logged(&["20.png", "1 of its frames"]);
    assert_eq!(of_type(&skipping.messages(), "result").len(), 39);
}
