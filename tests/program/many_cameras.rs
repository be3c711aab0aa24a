//! One model on several cameras, and what is said when a model is short of its rate.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::*;

fn cameras(names: &[&str], lines: &str) -> String {
    names.iter().map(|name| format!("[cameras.{name}]\n{lines}\n")).collect()
}

#[test]
fn each_camera_has_its_own_tracks_and_zones_and_a_cascade_follows_over_all() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    write_scene(&project);
    project.write("mean.onnx", MeanColor::default().onnx());
    // The walker stands on the left in one picture, and on the right in the other.
    let colors = BTreeMap::from([("front", [30, 230, 0]), ("yard", [220, 230, 0])]);
    colors.iter().for_each(|(name, color)| project.write_picture(&format!("{name}.png"), *color));
    let left = "polygon = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]";
    let zones = format!("[models.m.zones.a]\ncamera = 'front'\n{left}\n[models.m.zones.b]\ncamera = 'yard'\n{left}");
    let cascade = format!("{}on = 'm'\nfps = 5", MeanColor::TABLE.replace("models.m", "models.kind"));
    let others = "[cameras.yard]\nsource = 'yard.png'\n[cameras.gone]\nsource = '/dev/video99'";
    let outlets = format!("{HTTP}{}home_assistant = true", broker.table());
    project.configure_with(
        "backend = 'cpu'",
        "source = 'front.png'",
        &format!("{others}\n{WALKER}camera = 'all'\nfps = 5\n{zones}\n{cascade}\n{outlets}"),
    );
    let mut running = project.appliance();
    let site = running.site();
    let status = site.wait_for_status("every camera", |status| {
        let is_answered = |camera: &&str| status["models"]["kind"]["cameras"][camera]["results"].as_u64() > Some(2);
        colors.keys().all(is_answered) && status["models"]["m"]["cameras"]["gone"]["short"]["cause"] == "camera"
    });
    let model = &status["models"]["m"];
    assert_eq!(
        json!([model["zones"]["a"]["in"], model["zones"]["b"]["in"], model["zones"]["b"]["camera"]]),
        json!([1, 0, "yard"])
    );
    assert_eq!(
        json!([model["camera"], model["fps"], model["counts"], model["tracks"]]),
        json!(["gone", 0.0, {"person": 2}, 2])
    );
    assert_eq!(
        json!([model["cameras"]["yard"]["granted_fps"], model["cameras"]["gone"]["granted_fps"]]),
        json!([5.0, 0.0])
    );

    let metrics = site.text("/metrics");
    for line in [
        "tasuki_model_target_fps{model=\"m\",camera=\"yard\"} 5",
        "tasuki_model_rate_short{model=\"m\",camera=\"gone\",cause=\"camera\"} 1",
        "tasuki_zone_entries_total{model=\"m\",camera=\"front\",zone=\"a\",label=\"person\"} 1",
        "tasuki_model_memory_bytes{model=\"m\"} ",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
    let text = project.run(&["status", "--address", &site.0], 0).output();
    assert!(text.contains("m on yard") && text.contains("model m on gone is short"), "{text}");
    broker.wait_for_message("homeassistant/device/tasuki-gate/config", |config| {
        config["components"]["models-m-cameras-yard-fps"]["name"] == "m yard FPS"
    });

    running.terminate();
    let results = |model: &str| -> Vec<Value> {
        running.messages().into_iter().filter(|it| it["type"] == "result" && it["model"] == model).collect()
    };
    assert_no_gap(&results("m"));
    let track = |result: &Value| (result["camera"].to_string(), result["detections"][0]["track_id"].as_u64());
    let tracks: BTreeSet<_> = results("m").iter().map(track).collect();
    assert_eq!((tracks.len(), tracks.iter().map(|(_, id)| id).collect::<BTreeSet<_>>().len()), (2, 2), "{tracks:?}");
    for answer in results("kind") {
        assert!(tracks.contains(&(answer["camera"].to_string(), answer["track_id"].as_u64())));
        MeanColor::assert_sees(&answer, colors[answer["camera"].as_str().unwrap()], 0.5);
    }
}

#[test]
fn one_detector_on_three_cameras_beside_another_model_has_one_engine_thread_and_stream() {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, "8.2.1");
    write_scene(&project);
    project.write("mean.onnx", MeanColor::default().onnx());
    let other = format!("{}camera = 'front'\nfps = 10\nslices = 2", MeanColor::TABLE.replace("models.m", "models.n"));
    let more =
        cameras(&["small"], "source = 'test://'\nwidth = 32\nheight = 32") + &cameras(&["large"], "source = 'test://'");
    project.configure("tensorrt", &format!("{more}{WALKER}camera = 'all'\nfps = 10\nslices = 1\n{other}"));
    project.run(&["build", "tasuki.toml"], 0);
    standin.take_clean_calls();
    let mut running = project.appliance();
    for camera in ["front", "small", "large"] {
        running.wait_for_messages("camera", camera, 8);
    }
    running.terminate();

    let calls = standin.take_clean_calls();
    assert_eq!(Standin::details(&calls, "cuDevicePrimaryCtxRetain").len(), 1);
    assert_eq!(
        Standin::details(&calls, "deserializeCudaEngine").len(),
        1 + 2,
        "one for each slice, and none for a camera"
    );
    let in_turns: Vec<_> = calls.iter().filter(|call| call.thread.starts_with("model") && call.stream != "0").collect();
    let lanes: BTreeSet<_> = in_turns.iter().map(|call| (&*call.thread, &call.stream)).collect();
    assert_eq!(lanes.iter().map(|(thread, _)| *thread).collect::<Vec<_>>(), ["model m", "model n"]);
    assert_eq!(lanes.iter().map(|(_, stream)| stream).collect::<BTreeSet<_>>().len(), 2);
    let mut holder = None;
    for call in in_turns.iter().take_while(|call| call.name != "cuStreamDestroy_v2") {
        if ["cuLaunchKernel", "cuGraphLaunch", "enqueue"].contains(&&*call.name) {
            assert_eq!(*holder.get_or_insert(&call.stream), &call.stream, "{call:?}");
        }
        holder.take_if(|stream| call.name == "cuEventSynchronize" && **stream == call.stream);
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_model_on_six_cameras_takes_the_memory_of_one() {
    let mut project = Project::new();
    Standin::install(&mut project, "8.2.1");
    let model = model_table(&test_data(), "m", "version-RFB-320") + "slices = 1\nfps = 1\ncamera = 'all'\n";
    for backend in ["cpu", "tensorrt"] {
        let [one, six] = [&[][..], &["b", "c", "d", "e", "f"]].map(|more| {
            project.configure(backend, &(cameras(more, "source = 'test://'\nwidth = 64\nheight = 48") + &model));
            project.report("memory")["models"]["m"].take()
        });
        let figure = |report: &Value, name: &str| report[name].as_f64().unwrap();
        assert!(
            figure(&one, "total_mb") > 1.0 && figure(&six, "total_mb") <= 1.25 * figure(&one, "total_mb"),
            "{one} {six}"
        );
        assert!(backend == "cpu" || one["weights_mb"] == six["weights_mb"], "{one} {six}");
    }
}

#[test]
fn plan_and_bench_give_each_camera_s_figures() {
    let project = Project::new();
    let more = cameras(&["b", "c", "d", "e", "f"], "source = 'test://'\nwidth = 64\nheight = 48");
    let models = "[models.m]\nsim_ms = 20\nfps = 5\ncamera = 'all'\n[models.n]\nsim_ms = 8\nfps = 30\ncamera = 'front'";
    project.configure("sim", &(more + models));
    let plan = project.report("plan");
    let model = &plan["modes"]["paced"]["models"]["m"];
    assert_close(
        &numbers(&json!([plan["utilization"], model["fps"], model["cameras"]["f"]["fps"]])),
        &[0.85, 5.0, 5.0],
        0.01,
    );
    assert!(model["missed"] == 0 && plan["modes"]["paced"]["models"]["n"]["cameras"].is_null());
    let bench = project.run(&["bench", "tasuki.toml", "--json", "--duration", "1"], 0).messages().remove(0);
    for mode in bench["modes"].as_object().unwrap().values() {
        assert_eq!(mode["models"]["m"]["cameras"].as_object().unwrap().len(), 6);
    }
}

#[test]
fn a_lost_camera_has_no_picture_and_a_resumed_model_takes_no_old_frame() {
    let (project, mut broker, mut camera) = (Project::new(), Broker::new(), RtspServer::new(H264));
    broker.start(true);
    camera.start();
    project.configure_with(
        "",
        &camera.source(),
        &format!("[models.m]\nsim_ms = 1\nfps = 5\n{HTTP}{}commands = true", broker.table()),
    );
    let mut running = project.appliance();
    let site = running.site();
    let set_enabled = |is_enabled: bool| {
        wait_for("the command", || {
            broker.publish("tasuki/gate/models/m/set", &json!({"enabled": is_enabled}).to_string(), false);
            (site.status()["models"]["m"]["enabled"] == is_enabled).then_some(())
        });
    };
    running.wait_for_messages("type", "result", 2);
    set_enabled(false);
    // Being watched, the camera goes on giving frames that the paused model has not seen.
    wait_for("a picture", || (site.ask("/cameras/front/snapshot.jpg", "").0 == 200).then_some(()));
    camera.kill();
    running.wait_for_messages("event", "camera_lost", 1);
    assert_eq!(site.ask("/cameras/front/snapshot.jpg", "").0, 503);

    let results = site.status()["models"]["m"]["results"].as_u64().unwrap();
    set_enabled(true);
    let short = running.wait_for_messages("event", "rate_short", 1).pop().unwrap();
    assert!(short["cause"] == "camera" && short["advice"].as_str().unwrap().contains("front"), "{short}");
    assert!(site.status()["models"]["m"]["results"].as_u64().unwrap() <= results + 1);
}

#[test]
fn a_slow_camera_and_an_overload_are_announced_with_their_remedies() {
    let project = Project::new();
    let slow = "source = 'gst://videotestsrc is-live=true ! video/x-raw,width=64,height=48,framerate=10/1'";
    let models = "[models.m]\nsim_ms = 1\nfps = 30\ncamera = 'front'\n[models.n]\nsim_ms = 200\nfps = 10\ncamera = 'back'\ndevice = 1";
    project.configure_with(
        "",
        slow,
        &format!("[cameras.back]\nsource = 'test://'\nwidth = 64\nheight = 48\n{models}\n{HTTP}"),
    );
    let running = project.appliance();
    for (model, cause, advice) in [("m", "camera", "the camera front gives"), ("n", "overload", "lower n to ")] {
        let is_it = |it: &Value| it["event"] == "rate_short" && it["model"] == model && it["cause"] == cause;
        let event = wait_for(cause, || running.messages().into_iter().find(is_it));
        assert!(event["advice"].as_str().unwrap().contains(advice) && event["fps"].as_f64().unwrap() < 15.0, "{event}");
        running.wait_for_log(&format!("({cause}): "));
    }
    let status = running
        .site()
        .wait_for_status("the camera's rate", |status| status["models"]["m"]["granted_fps"].as_f64().unwrap() < 11.0);
    assert!(
        status["plan"]["fits"] == false && status["plan"]["suggested"]["n"]["fps"].as_f64().unwrap() < 4.75,
        "{status}"
    );
}

#[test]
fn the_closing_summary_has_a_crossing_that_is_counted_at_the_end() {
    let project = Project::new();
    write_scene(&project);
    // The walker stops just beyond the line, and is counted only after a hundred more frames or when its track ends.
    for step in 0..200_u8 {
        project.write_picture(&format!("stop/{step:03}.png"), [100 + step.min(6) * 5, 230, 0]);
    }
    let line = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]";
    project.configure_with(
        "backend = 'cpu'",
        "source = 'stop'\nloop = true\nfps = 100\nrealtime = false",
        &format!("{WALKER}fps = 5\n{line}"),
    );
    let mut running = project.appliance();
    running.wait_for_messages("type", "result", 9);
    assert!(running.messages().iter().all(|message| message["event"] != "line_cross"));
    running.terminate();
    assert_eq!(running.messages().iter().filter(|message| message["event"] == "line_cross").count(), 1);
    running.assert_logged(&["  1 person\n", "m, line gate: 1 in, 0 out"]);
}
