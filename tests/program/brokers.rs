//! The link adapts to brokers with quotas, limits and rules, and to the way there.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const MODEL: &str = "[models.m]\nsim_ms = 1\nfps = 30\n";
const BACKLOG: &str = "backlog";

/// An appliance that makes next to nothing, with the numbers below `count` in its spool.
fn with_backlog(count: u32, port: u16, lines: &str) -> Project {
    let project = Project::new();
    let configure = |port| {
        let mqtt = format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n{lines}");
        project.configure("sim", &format!("[models.m]\nsim_ms = 1\npublish = 'none'\n{HTTP}{mqtt}"));
    };
    configure(free_port());
    project.run(&["run", "tasuki.toml", "--duration", "0.01"], 0);
    let fill = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?1) \
        INSERT INTO results SELECT 1000 + i, ?2, CAST('message ' || i || '.' AS BLOB) FROM n";
    let spool = rusqlite::Connection::open(project.path("state/spool.sqlite")).unwrap();
    spool.execute(fill, rusqlite::params![count, BACKLOG]).unwrap();
    configure(port);
    project
}

/// Waits for the last, and returns the numbers without the repeats of one that came early.
fn drained(broker: &MockBroker, running: &Running) -> Vec<u32> {
    running.site().wait_for_status("an empty spool", |status| status["mqtt"]["waiting"] == 0);
    let mut numbers: Vec<u32> = Vec::new();
    for payload in broker.payloads(BACKLOG) {
        let number = payload.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap();
        numbers.truncate(numbers.partition_point(|earlier| *earlier < number));
        numbers.push(number);
    }
    numbers
}

#[test]
fn a_quota_is_found_with_no_setting_and_no_new_connection() {
    let broker = MockBroker { quota: Some(100), ..MockBroker::default() };
    let project = with_backlog(300, broker.start(None), "");
    let running = project.appliance();
    assert_eq!(drained(&broker, &running), (0..300).collect::<Vec<_>>());
    assert_eq!(broker.client_ids.lock().unwrap().len(), 1);
    assert!(running.site().status()["mqtt"]["rate_limit"].is_number());
    running.assert_logged(&["as above a quota"]);
}

#[test]
fn a_message_that_the_broker_ignores_holds_up_no_other() {
    let broker = MockBroker { ignores: Some("message 3."), ..MockBroker::default() };
    let project = with_backlog(8, broker.start(None), "");
    let running = project.appliance();
    assert_eq!(drained(&broker, &running), [0, 1, 2, 4, 5, 6, 7]);
    assert_eq!(running.site().status()["mqtt"]["dropped_oversized"], 1);
    running.assert_logged(&["refuses a message of 10 bytes on backlog"]);
}

/// Puts an event of over 6000 bytes into the spool, nearly all of it in `field`.
fn spool_large_event(project: &Project, field: &str) -> String {
    let event = json!({"event": "line_cross", field: "x".repeat(6000)}).to_string();
    let spool = rusqlite::Connection::open(project.path("state/spool.sqlite")).unwrap();
    spool.execute("INSERT INTO events VALUES (9000, 'stored/events', ?1)", [event.as_bytes()]).unwrap();
    event
}

#[test]
fn discovery_that_the_broker_forbids_costs_no_stored_message() {
    let broker = MockBroker { forbids: Some("homeassistant/"), ..MockBroker::default() };
    let models: String = (0..4).map(|index| format!("[models.m{index}]\nsim_ms = 1\npublish = 'none'\n")).collect();
    // At this rate, discovery comes before the large event's turn.
    let lines = format!("home_assistant = true\nmessage_limit = '9000B'\nmax_rate = 10\n{models}");
    let project = with_backlog(30, broker.start(None), &lines);
    let event = spool_large_event(&project, "line");
    let running = project.appliance();
    assert_eq!(drained(&broker, &running), (0..30).collect::<Vec<_>>());
    assert_eq!(broker.payloads("stored/events"), [event]);
    running.assert_logged(&["on homeassistant/device/tasuki-gate", "may publish there"]);
}

#[test]
fn an_event_whose_snapshot_is_too_large_comes_without_it() {
    let broker = MockBroker::default();
    let project = with_backlog(1, broker.start(None), "message_limit = '5KiB'");
    spool_large_event(&project, "snapshot");
    drained(&broker, &project.appliance());
    let event: Value = serde_json::from_str(&broker.payloads("stored/events")[0]).unwrap();
    assert!(event["event"] == "line_cross" && event["snapshot"].is_null() && event["snapshot_error"].is_string());
}

#[test]
fn the_window_widens_on_a_long_link() {
    let broker = MockBroker::default();
    let (port, most_held) = delaying_proxy(broker.start(None), Duration::from_millis(300));
    let project = with_backlog(4000, port, "");
    assert_eq!(drained(&broker, &project.appliance()), (0..4000).collect::<Vec<_>>());
    // An acknowledgement has four bytes, and the window starts at 32.
    assert!(most_held.load(Ordering::Relaxed) / 4 > 64);
}

#[test]
fn a_slow_answer_is_waited_for_and_a_refused_subscription_and_a_growing_backlog_are_reported() {
    let slow = MockBroker { answers_after: Duration::from_secs(6), ..MockBroker::default() };
    let limited = MockBroker::default();
    let start = |broker: &MockBroker, lines: &str| {
        let project = Project::new();
        project.configure(
            "sim",
            &format!("{MODEL}{HTTP}[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\n{lines}", broker.start(None)),
        );
        (project.appliance(), project)
    };
    let (patient, _files) = start(&slow, "commands = true");
    let (growing, _files) = start(&limited, "max_rate = 3");
    let status = patient.site().wait_for_status("the refusal", |status| status["mqtt"]["commands_error"].is_string());
    assert_eq!(status["mqtt"]["connected"], true);
    patient.assert_logged(&["refused the subscription to tasuki/gate/models/+/set"]);
    growing.wait_for_log("the backlog is growing");
}

#[test]
fn two_appliances_with_one_name_are_told_of_the_client_id() {
    let mut broker = Broker::new();
    broker.start(true);
    let start = |lines: &str| {
        let project = Project::new();
        project.configure("sim", &format!("{MODEL}{}{lines}", broker.table()));
        (project.appliance(), project)
    };
    let twins = [start(""), start("")];
    for (running, _) in &twins {
        running.wait_for_log("another client may have the client id \"tasuki-gate\"");
        assert!(!running.log().contains("message_limit"), "{}", running.log());
    }
}

#[test]
fn the_client_id_and_alpn_reach_the_broker() {
    let project = Project::new();
    let broker = MockBroker::default();
    let mut tls = Arc::unwrap_or_clone(mocks::self_signed(&project).unwrap());
    tls.alpn_protocols = vec![b"x-amzn-mqtt-ca".into()];
    let url = format!("mqtts://127.0.0.1:{}", broker.start(Some(tls.into())));
    let start = |alpn: &str| {
        let mqtt = format!("[mqtt]\nurl = '{url}'\nca_file = 'camera.pem'\nclient_id = 'thing 7'\nalpn = '{alpn}'");
        project.configure("sim", &format!("{MODEL}{mqtt}"));
        project.appliance()
    };
    start("h2").wait_for_log("none of the protocols in `alpn`");
    let _running = start("x-amzn-mqtt-ca");
    wait_for("a result", || broker.payloads("tasuki/gate/models/m/result").pop());
    assert_eq!(broker.client_ids.lock().unwrap()[0], "thing 7");
}

/// Returns the last message on each topic of discovery, and the parts of one reading.
fn run_eight_models_under_a_limit(lines: &str) -> (Vec<Value>, Vec<Value>) {
    let project = Project::new();
    let mut broker = Broker::new();
    broker.start_with(true, "max_packet_size 4000");
    let models: String = (0..8).map(|index| format!("[models.m{index}]\nsim_ms = 1\nfps = 5\n")).collect();
    project.configure("sim", &format!("{models}{}commands = true\nhome_assistant = true\n{lines}", broker.table()));
    let _running = project.appliance();
    let configs = wait_for("all discovery", || {
        let topics = (1..40).map(|part| if part == 1 { String::new() } else { format!("/part-{part}") });
        let last = |part| broker.texts(&format!("homeassistant/device/tasuki-gate{part}/config")).pop();
        let configs: Vec<Value> = topics.filter_map(last).filter_map(|text| serde_json::from_str(&text).ok()).collect();
        let has = |key: &str| configs.iter().any(|config| config["components"][key]["name"].is_string());
        (0..8).all(|index| has(&format!("models-m{index}-threshold"))).then_some(configs)
    });
    let parts = wait_for("a whole reading", || {
        let all = broker.messages("tasuki/gate/telemetry");
        let mut readings = all.chunk_by(|a, b| a["time"] == b["time"]);
        readings.rfind(|parts| parts.len() > 1 && parts[0]["parts"] == parts.len()).map(<[Value]>::to_vec)
    });
    broker.wait_for_message("tasuki/gate/models/m7/result", |result| result["seq"] == 15);
    let mut results = broker.messages("tasuki/gate/models/m7/result");
    results.sort_by_key(|result| result["seq"].as_u64());
    results.dedup();
    assert_no_gap(&results);
    (configs, parts)
}

#[test]
fn discovery_and_telemetry_come_in_parts_under_a_limit_that_was_not_set() {
    let (configs, parts) = run_eight_models_under_a_limit("");
    assert!(configs.len() > 1 && parts.iter().any(|part| part["models"]["m7"]["fps"].is_number()));
}

#[test_with::env(TASUKI_TEST_HOME_ASSISTANT_PYTHON)]
#[test]
fn home_assistant_reads_discovery_and_telemetry_in_parts() {
    let (configs, parts) = run_eight_models_under_a_limit("message_limit = '3800B'");
    let project = Project::new();
    let python = path_in("TASUKI_TEST_HOME_ASSISTANT_PYTHON");
    project.write("messages.json", json!({"configs": configs, "telemetry": parts}).to_string());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/home_assistant.py");
    project.shell(&format!("{python:?} {script:?} <messages.json >states.json"));
    let states: Value = serde_json::from_slice(&std::fs::read(project.path("states.json")).unwrap()).unwrap();
    let names = ["m0", "m7 rate", "Camera front", "Throttled"];
    assert_eq!(names.map(|name| &states[name]), ["ON", "5.0", "ON", "OFF"], "{states}");
}
