//! SIGHUP applies the whole file, or none of it.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const STILL: &str = "source = 'still.png'\nfps = 20";
const LEFT_HALF: &str = "polygon = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]";

/// Returns the event that answers it.
#[track_caller]
fn reload(running: &Running) -> Value {
    let answers = || {
        let is_answer = |message: &Value| message["event"].as_str().is_some_and(|event| event.starts_with("reload"));
        running.messages().into_iter().filter(is_answer).collect::<Vec<_>>()
    };
    let before = answers().len();
    running.signal(Signal::HUP);
    wait_for("an answer to SIGHUP", || answers().get(before).cloned())
}

/// The first result of the model that is printed from now on.
fn next_result(running: &Running, model: &str) -> Value {
    let before = running.results(model).len();
    wait_for("a result", || running.results(model).get(before).cloned())
}

fn events(running: &Running, name: &str) -> usize {
    running.messages().iter().filter(|message| message["event"] == name).count()
}

fn scene() -> Project {
    let project = Project::new();
    write_scene(&project);
    project.write_picture("still.png", [60, 230, 0]);
    project
}

#[test]
fn a_new_token_shuts_the_old_one_out_and_new_weights_answer_with_seq_and_tracks_going_on() {
    let project = scene();
    project.write("token", "old-secret");
    project.configure_with(
        "backend = 'cpu'",
        STILL,
        &format!("{WALKER}fps = 10\ntrack = true\n{HTTP}token_file = 'token'"),
    );
    let mut running = project.appliance();
    let ask = |token: &str| running.site().ask("/healthz", &format!("Authorization: Bearer {token}\r\n")).0;
    assert_eq!((ask("old-secret"), next_result(&running, "m")["detections"].as_array().unwrap().len()), (200, 1));
    assert_eq!(reload(&running)["changed"], json!([]));

    project.write("token", "new-secret");
    // The same model with a field added at its end: another file, with the same boxes.
    let walker = std::fs::read(project.path("walker.onnx")).unwrap();
    project.write("walker.onnx", [&walker[..], b"\x32\x01x"].concat());
    let event = reload(&running);
    assert_eq!(
        [&event["changed"], &event["needs_restart"]],
        [&json!(["http.token_file", "models.m.file"]), &json!([])]
    );
    assert_eq!([ask("old-secret"), ask("new-secret")], [401, 200]);
    assert_eq!(
        (&next_result(&running, "m")["detections"][0]["track_id"], events(&running, "track_end")),
        (&json!(1), 0)
    );

    std::fs::copy(project.path("crowd.onnx"), project.path("walker.onnx")).unwrap();
    assert_eq!(reload(&running)["changed"], json!(["models.m.file"]));
    assert_eq!(next_result(&running, "m")["detections"].as_array().unwrap().len(), 100);
    running.terminate();
    assert_no_gap(&running.results("m"));
    assert!(!running.log().contains("-secret"));
}

#[test]
fn cameras_models_zones_and_labels_come_and_go_and_totals_go_on() {
    let project = scene();
    let configure =
        |tables: &str| project.configure_with("backend = 'cpu'", STILL, &format!("{CROWD}fps = 5\n{tables}\n{HTTP}"));
    configure(&format!("[models.m.zones.left]\n{LEFT_HALF}"));
    let mut running = project.appliance();
    let site = running.site();
    let zone = |name: &str, field: &str, count: u64| {
        site.wait_for_status(name, |status| status["models"]["m"]["zones"][name][field] == count)
    };
    zone("left", "in", 50);

    // The zone shrinks: those who are still inside are not counted again.
    project.write("labels.txt", "guest");
    let narrow = format!("[models.m.zones.left]\ncamera = 'front'\n{}", LEFT_HALF.replace("0.5", "0.2"));
    let back =
        format!("[cameras.back]\n{STILL}\n[models.m.zones.all]\ncamera = 'back'\n{}", LEFT_HALF.replace("0.5", "1"));
    let other = "[models.other]\nsim_ms = 1\nfps = 5\ncamera = 'back'";
    configure(&format!("camera = 'all'\nlabels = 'labels.txt'\n{narrow}\n{back}\n{other}"));
    let changed = [
        "cameras.back",
        "models.m.camera",
        "models.m.labels",
        "models.m.zones.all",
        "models.m.zones.left.camera",
        "models.m.zones.left.polygon",
        "models.other",
    ];
    assert_eq!(reload(&running)["changed"], json!(changed));
    zone("all", "occupancy", 100);
    let model = zone("left", "occupancy", 20)["models"]["m"].take();
    assert_eq!([&model["zones"]["left"]["in"], &model["counts"]], [&json!(50), &json!({"guest": 200})]);
    next_result(&running, "other");
    project.write("labels.txt", "visitor");
    assert_eq!(reload(&running)["changed"], json!(["models.m.labels"]));
    assert_eq!(next_result(&running, "m")["detections"][0]["label"], "visitor");

    configure(&format!("[models.m.zones.left]\n{LEFT_HALF}"));
    reload(&running);
    let status = zone("left", "in", 80);
    assert!(
        status["models"]["other"].is_null()
            && status["cameras"]["back"].is_null()
            && status["models"]["m"]["cameras"].is_null()
    );
    assert_eq!(site.ask("/cameras/back/snapshot.jpg", "").0, 404);
    wait_for("the other camera's tracks end", || (events(&running, "track_end") == 100).then_some(()));

    configure(&format!("camera = 'all'\n{back}\n{other}"));
    reload(&running);
    assert_eq!(zone("all", "in", 200)["models"]["m"]["zones"]["all"]["out"], 100);
    next_result(&running, "other");
    running.terminate();
    assert_no_gap(&running.results("m"));
    assert_no_gap(&running.results("other"));
    assert_eq!(events(&running, "camera_lost"), 0);
}

#[test]
fn a_camera_that_is_mended_is_back_one_that_is_left_is_unused_and_another_state_dir_touches_none() {
    let project = scene();
    let configure = |back: &str, watched: &str| {
        let tables = format!("{WALKER}fps = 5\ntrack = true\ncamera = '{watched}'\n[cameras.back]\n{back}\n{HTTP}");
        project.configure_with("backend = 'cpu'", STILL, &tables);
    };
    configure(&format!("source = 'http://127.0.0.1:{}/'", free_port()), "all");
    let mut running = project.appliance();
    running.wait_for_messages("event", "camera_lost", 1);
    configure("source = 'test://'", "all");
    reload(&running);
    running.wait_for_messages("event", "camera_back", 1);

    configure("source = 'test://'", "front");
    reload(&running);
    let text = std::fs::read_to_string(project.path("tasuki.toml")).unwrap();
    let track = || next_result(&running, "m")["detections"][0]["track_id"].take();
    let before = [track(), track(), track()];
    project.write("tasuki.toml", text.replace("state_dir = 'state'", "state_dir = 'elsewhere'"));
    assert_eq!(reload(&running)["needs_restart"], json!(["state_dir"]));
    assert_eq!([track(), track()][1], before[2]);
    assert_eq!(running.site().status()["cameras"]["back"]["state"], "unused");
}

#[test]
fn a_change_that_fails_anywhere_changes_nothing_and_says_why() {
    let project = scene();
    project.write("token", "old-secret");
    let configure = |tables: &str, listen: &str| {
        let http = format!("[http]\nlisten = '{listen}'\ntoken_file = 'token'");
        project.configure_with("backend = 'cpu'\nmemory_limit = '512MiB'", STILL, &format!("{WALKER}{tables}\n{http}"));
    };
    configure("fps = 5", "127.0.0.1:0");
    let running = project.appliance();
    let site = running.site();
    let status =
        || serde_json::from_slice::<Value>(&site.ask("/api/status", "Authorization: Bearer old-secret\r\n").1).unwrap();

    project.write("token", "new-secret");
    project.write("damaged.onnx", b"\x08\x07cut short");
    std::fs::File::create(project.path("large.onnx")).unwrap().set_len(900 << 20).unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (tables, listen, reason) in [
        ("treshold = 1", "127.0.0.1:0", "The nearest is `threshold`"),
        ("classes = ['persn']", "127.0.0.1:0", "The nearest is \"person\""),
        ("[models.n]\nfile = 'damaged.onnx'", "127.0.0.1:0", "model n: "),
        ("[models.n]\nfile = 'large.onnx'", "127.0.0.1:0", "`memory_limit` is 512 MiB"),
        ("[models.n]\nfile = 'crowd.onnx'\ndecoder = 'yolov10'", &taken.local_addr().unwrap().to_string(), "is in use"),
    ] {
        configure(&format!("fps = 7\n{tables}"), listen);
        let event = reload(&running);
        assert!(event["event"] == "reload_failed" && event["reason"].as_str().unwrap().contains(reason), "{event}");
        let status =
            wait_for("the reason", || Some(status()).filter(|status| status["reload_error"] == event["reason"]));
        assert!(status["models"]["m"]["target_fps"] == 5.0 && status["models"]["n"].is_null(), "{status}");
    }
    next_result(&running, "m");

    let text = std::fs::read_to_string(project.path("tasuki.toml")).unwrap();
    drop(taken);
    project.write("tasuki.toml", text.replace("'gate'", "'door'").replace("512MiB", "1GiB"));
    assert_eq!(reload(&running)["needs_restart"], json!(["name", "runtime.memory_limit"]));
    running.wait_for_log("changes to name, runtime.memory_limit take a restart");
    assert_eq!(next_result(&running, "n")["device"], "gate");
    assert!(TcpStream::connect(&site.0).is_err(), "the page has moved");
}

#[test]
fn a_listener_moves_to_another_address_on_its_port_only_if_no_other_program_is_there() {
    let (project, http_port, frigate_port) = (Project::new(), free_port(), free_port());
    project.write("token", "secret");
    let configure = |http_host: &str, frigate_host: &str| {
        let serve = format!("frigate = 'tcp://{frigate_host}:{frigate_port}'\nallow = ['127.0.0.0/8']");
        let http = format!("listen = '{http_host}:{http_port}'\ntoken_file = 'token'");
        project
            .configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 10\n[models.m.serve]\n{serve}\n[http]\n{http}"));
    };
    let both_listen_at =
        |host: &str| [http_port, frigate_port].iter().all(|port| TcpStream::connect((host, *port)).is_ok());
    configure("127.0.0.1", "127.0.0.1");
    let mut running = project.appliance();
    running.site();
    running.wait_for_results("m", 1);

    for (taken_port, http_host, frigate_host) in
        [(http_port, "127.0.0.2", "127.0.0.1"), (http_port, "0.0.0.0", "0.0.0.0"), (frigate_port, "0.0.0.0", "0.0.0.0")]
    {
        let other_program = TcpListener::bind(("127.0.0.2", taken_port)).unwrap();
        configure(http_host, frigate_host);
        let event = reload(&running);
        assert!(event["event"] == "reload_failed" && event["reason"].as_str().unwrap().contains("in use"), "{event}");
        assert!(both_listen_at("127.0.0.1"));
        next_result(&running, "m");
        stop_listening(other_program);
    }

    configure("0.0.0.0", "0.0.0.0");
    assert_eq!(reload(&running)["event"], "reloaded");
    assert!(both_listen_at("127.0.0.2"));
    running.terminate();
}

#[test]
fn results_go_on_at_another_broker_and_with_another_password_with_none_lost() {
    const RESULTS: &str = "tasuki/gate/models/m/result";
    let (project, mut first, mut second) = (Project::new(), Broker::new(), Broker::new());
    first.start(true);
    second.start(false);
    let configure = |mqtt: String| project.configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 30\n{mqtt}"));
    configure(first.table());
    let running = project.appliance();
    first.wait_for_message(RESULTS, |result| result["seq"] == 5);

    project.write("secret", "wrong");
    configure(format!("{}username = 'gate'\npassword_file = 'secret'", second.table()));
    reload(&running);
    running.wait_for_log("refused the login");
    first.wait_for_text("tasuki/gate/status", "offline");
    project.write("secret", "hunter2");
    assert_eq!(reload(&running)["changed"], json!(["mqtt.password_file"]));
    let last = next_result(&running, "m")["seq"].as_u64().unwrap();
    second.wait_for_message(RESULTS, |result| result["seq"] == last);
    let arrived = [&first, &second].map(|broker| broker.messages(RESULTS)).concat();
    assert!((0..=last).all(|seq| arrived.iter().any(|result| result["seq"] == seq)));
}

#[test]
fn on_the_gpu_a_swap_and_a_new_camera_leave_the_other_engine_alone_and_nothing_leaks() {
    let mut project = scene();
    let standin = Standin::install(&mut project, "8.2.1");
    project.write("mean.onnx", MeanColor::default().onnx());
    let configure = |project: &Project, slices: usize, more: &str| {
        let steady = format!("{}camera = 'front'\nfps = 10\nslices = 1", WALKER.replace("models.m", "models.steady"));
        let swapped = format!("{}camera = 'all'\nfps = 10\nslices = {slices}", MeanColor::TABLE);
        project.configure_with(
            "backend = 'tensorrt'\nfallback = false",
            STILL,
            &format!("{steady}\n{swapped}\n{more}"),
        );
    };
    configure(&project, 1, "");
    let mut running = project.appliance();
    let mut resources = Vec::new();
    for round in 0..8 {
        next_result(&running, "m");
        resources.push(running.resources());
        configure(&project, 2 - round % 2, if round % 2 == 0 { "[cameras.back]\nsource = 'still.png'" } else { "" });
        assert_eq!(reload(&running)["event"], "reloaded", "{}", running.log());
    }
    let is_as_before = |now: [usize; 3]| now[..2].iter().zip(resources[2]).all(|(now, before)| *now <= before);
    wait_for("threads and descriptors as before", || is_as_before(running.resources()).then_some(()));
    running.terminate();
    assert_no_gap(&running.results("m"));
    running.results("m").iter().for_each(|result| MeanColor::assert_sees(result, [60, 230, 0], 0.5));

    let calls = standin.take_clean_calls();
    let streams_of = |thread: &str| {
        let its = calls.iter().filter(|call| call.thread == thread && call.name == "cuEventSynchronize");
        its.map(|call| &call.stream).collect::<std::collections::BTreeSet<_>>().len()
    };
    assert!(streams_of("model steady") == 1 && streams_of("model m") > 1);
}

#[test]
fn a_command_that_calls_for_other_slices_gets_them_while_it_runs() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    let models = "[models.light]\nsim_ms = 4\nfps = 2\n[models.heavy]\nsim_ms = 120\nfps = 2";
    project.configure("sim", &format!("{models}\n{HTTP}{}commands = true", broker.table()));
    let running = project.appliance();
    let site = running.site();
    assert_eq!(site.status()["models"]["heavy"]["slices"], 1);
    wait_for("the command to be heard", || {
        broker.publish("tasuki/gate/models/light/set", r#"{"fps":30}"#, false);
        broker.texts("tasuki/gate/reply").pop()
    });
    let status = site.wait_for_status("slices", |status| status["models"]["heavy"]["slices"].as_u64() > Some(4));
    assert_eq!(status["models"]["light"]["target_fps"], 30.0, "the command still holds");
    running.assert_logged(&["building model heavy in "]);
    next_result(&running, "heavy");
    assert_no_gap(&running.results("heavy"));
}
