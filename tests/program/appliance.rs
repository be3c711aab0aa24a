//! `run`, with a real broker.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use crate::support::*;

const TELEMETRY: &str = "tasuki/gate/telemetry";
const STATUS: &str = "tasuki/gate/status";
const ONE_MODEL: &str =
    "[models.m]\nsim_ms = 1\nfps = 30\n[telemetry]\ninterval = '200ms'\ntegrastats = './tegrastats'\n";

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn video_in_two_engines_in_turn_and_results_and_telemetry_out() {
    let data = test_data();
    let (mut project, mut broker) = (Project::new(), Broker::new());
    let standin = Standin::install(&mut project, "8.2.1");
    broker.start(true);
    std::fs::copy(data.join("images/vtest_200.png"), project.path("frame.png")).unwrap();
    project.launch(
        "filesrc location=frame.png ! pngdec ! imagefreeze num-buffers=8 ! videoconvert ! video/x-raw,format=I420,framerate=10/1,colorimetry=bt601 \
         ! matroskamux ! filesink location=clip.mkv",
    );
    let cases = std::fs::read_to_string(data.join("tegrastats.jsonl")).unwrap();
    let replayed: Value = serde_json::from_str(cases.lines().nth(3).unwrap()).unwrap();
    project.write("line", format!("{}\n", replayed["line"].as_str().unwrap()));
    project.write_script("tegrastats", "while cat line; do sleep 0.5; done");
    let models = [("people", "yolox_nano"), ("faces", "version-RFB-320")];
    let tables = models.map(|(name, model)| model_table(&data, name, model) + "fps = 2\nslices = 1\n").concat();
    project.configure_with(
        "backend = 'tensorrt'",
        "source = 'clip.mkv'\nloop = true",
        &format!("{tables}{}[telemetry]\ntegrastats = './tegrastats'", broker.table()),
    );

    let mut running = project.appliance();
    let telemetry = broker.wait_for_message(TELEMETRY, |message| {
        message["source"].as_str().unwrap().starts_with("tegrastats")
            && models.iter().all(|(name, _)| message["models"][name]["results"].as_u64() >= Some(6))
    });
    running.terminate();
    broker.wait_for_text(STATUS, "offline");
    assert_eq!(broker.texts(STATUS), ["online", "offline"]);

    for (name, model) in models {
        let results = broker.messages(&format!("tasuki/gate/models/{name}/result"));
        assert_eq!(results, running.results(name));
        assert_no_gap(&results);
        for result in &results {
            assert_matches_reference(&data, model, "vtest_200", result);
            assert_eq!(
                [&result["device"], &result["camera"], &result["width"], &result["boot"]],
                [&json!("gate"), &json!("front"), &json!(768), &telemetry["boot"]]
            );
        }
        assert!(results.last().unwrap()["frame"].as_u64() > Some(8), "the video loops");
        let status = &telemetry["models"][name];
        assert!(
            status["fps"].as_f64() > Some(0.0)
                && status["target_fps"] == 2.0
                && status["memory_mb"].as_f64() > Some(1.0),
            "{status}"
        );
    }
    for field in ["ram_used_mb", "cpu_load_pct", "gpu_load_pct", "gpu_mhz", "power_mw"] {
        assert_eq!(telemetry[field], replayed["expect"][field]);
    }
    assert_eq!(
        (&telemetry["backend"]["name"], &telemetry["gpus"][0]["name"]),
        (&json!("tensorrt"), &json!("Stand-in TX2"))
    );

    let mut calls = standin.take_clean_calls();
    assert_eq!(Standin::details(&calls, "build"), ["fp16 libraries=cudnn timings=0", "fp16 libraries=none timings=1"]);
    calls.retain(|call| call.process == running.id());
    // There is a stream for each engine, and one for the frames.
    for (name, count) in [("cuDevicePrimaryCtxRetain", 1), ("createInferRuntime", 1), ("cuStreamCreateWithPriority", 3)]
    {
        assert_eq!(Standin::details(&calls, name).len(), count, "{name}");
    }
    let in_turns: Vec<_> = calls.iter().filter(|call| call.thread.starts_with("model") && call.stream != "0").collect();
    let lanes: BTreeSet<_> = in_turns.iter().map(|call| (&*call.thread, &call.stream)).collect();
    assert_eq!(lanes.iter().map(|(thread, _)| *thread).collect::<Vec<_>>(), ["model faces", "model people"]);
    assert_eq!(lanes.iter().map(|(_, stream)| stream).collect::<HashSet<_>>().len(), 2);
    // From a turn's first call until its wait returns, no other stream is touched.
    let mut holder = None;
    for call in in_turns.iter().take_while(|call| call.name != "cuStreamDestroy_v2") {
        let is_work = call.name.starts_with("cuMemcpy") || ["cuLaunchKernel", "enqueue"].contains(&&*call.name);
        if is_work {
            assert_eq!(*holder.get_or_insert(&call.stream), &call.stream, "{call:?}");
        }
        holder.take_if(|stream| call.name == "cuEventSynchronize" && **stream == call.stream);
    }
    let from_first_turn = calls.iter().skip_while(|call| !(call.name == "enqueue" && call.thread.starts_with("model")));
    let steady_state: Vec<&str> = from_first_turn.skip(40).map(|call| &*call.name).collect();
    assert!(steady_state.contains(&"enqueue"), "{steady_state:?}");
    assert!(steady_state.iter().all(|name| !name.contains("Alloc")), "the steady state allocates nothing");
}

#[test]
fn a_login_is_used_and_a_refusal_is_named_without_the_password() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(false);
    project.configure(
        "sim",
        &format!("{ONE_MODEL}{}prefix = 'site/a'\nusername = 'gate'\npassword_file = 'secret'", broker.table()),
    );
    project.write("secret", "hunter3\r\n");
    let refused = project.start(&["run", "tasuki.toml", "--verbose"]);
    refused.wait_for_log("refused the login");
    assert!(!refused.log().contains("hunter"));
    drop(refused);
    project.write("secret", "hunter2\r\n");
    let _running = project.appliance();
    broker.wait_for_text("site/a/gate/status", "online");
}

#[test]
fn tegrastats_is_restarted_when_it_dies_or_falls_silent_and_proc_fills_in() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    project.write_script("tegrastats", "echo >>starts; n=$(wc -l <starts); for _ in 1 2 3 4 5; do echo \"RAM $n/9MB\"; sleep 0.2; done; [ $n = 1 ] || exec sleep 60");
    project.configure("sim", &format!("{ONE_MODEL}{}", broker.table()));
    let mut running = project.appliance();
    broker.wait_for_message(TELEMETRY, |message| message["ram_used_mb"] == 3);
    running.terminate();
    running.assert_logged(&["it ended", "gave no reading"]);
    let after_second = broker.messages(TELEMETRY).into_iter().skip_while(|message| message["ram_used_mb"] != 2);
    let from_proc =
        after_second.into_iter().find(|message| message["source"].as_str().unwrap().starts_with("proc")).unwrap();
    assert!(from_proc["ram_total_mb"].as_u64() > Some(100) && from_proc["gpu_load_pct"].is_null());
}

#[test]
fn falling_back_is_logged_and_published_and_a_discrete_gpu_is_read_through_nvml() {
    let (mut project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    Standin::install(&mut project, "10.3.0");
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure_with(
        "backend = 'tensorrt'",
        "source = 'test://'",
        &format!("{}fps = 5\n{}", MeanColor::TABLE, broker.table()),
    );
    let mut running = project.set("STANDIN_FAULT", "no-device").appliance();
    let backend = broker.wait_for_message(TELEMETRY, |_| true)["backend"].take();
    assert!(
        backend["name"] == "cpu" && backend["fallback_reason"].as_str().unwrap().contains("CUDA_ERROR_NO_DEVICE"),
        "{backend}"
    );
    running.assert_logged(&["WARN the tensorrt back end cannot run", "WARN falling back to cpu"]);
    running.terminate();

    let _running = project.set("STANDIN_FAULT", "").set("STANDIN_DEVICES", "4000,4000").appliance();
    let reading = broker.wait_for_message(TELEMETRY, |message| message["backend"]["name"] == "tensorrt");
    assert_eq!((&reading["gpu_load_pct"], &reading["temps_c"]["GPU"]), (&json!(40), &json!(60.0)));
}

#[test]
fn overload_is_logged_and_published_as_events() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    project.configure(
        "sim",
        &format!("[models.a]\nsim_ms = 100\nfps = 10\n[models.b]\nsim_ms = 100\nfps = 10\n{}", broker.table()),
    );
    let mut running = project.appliance();
    let event = broker.wait_for_message("tasuki/gate/events", |event| event["model"] == "b");
    assert!(
        event["event"] == "rate_lowered" && event["fps"].as_f64().unwrap() < 5.0 && event["target_fps"] == 10.0,
        "{event}"
    );
    assert_no_gap(&running.wait_for_messages("type", "event", 2));
    running.assert_logged(&["the rates do not fit", "model b: lowered to"]);
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["another tasuki is running"]);
}

#[test]
fn a_stuck_camera_does_not_keep_it_from_ending_and_a_lost_trace_is_a_failure() {
    let project = Project::new();
    let stuck = "[cameras.stuck]\nsource = 'gst://videotestsrc is-live=true ! identity sleep-time=2000000000'";
    let models = "[models.m]\nsim_ms = 1\ncamera = 'front'\n[models.n]\nsim_ms = 1\ncamera = 'stuck'";
    project.configure("sim", &format!("{stuck}\n[cameras.idle]\nsource = 'test://'\n{models}"));
    let run = project.run(&["run", "tasuki.toml", "--duration", "2", "--trace", "/dev/full"], 1);
    run.assert_logged(&["camera idle is not opened", "without waiting for camera stuck", "cannot write to the trace"]);
}
