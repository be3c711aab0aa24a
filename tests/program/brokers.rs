//! The link adapts to brokers with other versions, quotas and limits, and to the way there.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const MODEL: &str = "[models.m]\nsim_ms = 1\nfps = 30\n";
const BACKLOG: &str = "backlog";

fn numbered(count: u32) -> Vec<String> {
    (0..count).map(|number| format!("message {number:04}")).collect()
}

/// Returns the appliance once the broker has acknowledged a backlog of that many.
fn drain(count: u32, port: u16, lines: &str) -> (Running, Project) {
    let project = idle_appliance(port, lines);
    fill_spool(&project, "results", BACKLOG, &numbered(count));
    let running = project.appliance();
    running.site().wait_for_status("an empty spool", |status| status["mqtt"]["waiting"] == 0);
    (running, project)
}

#[test]
fn mqtt_5_is_used_unless_the_broker_refuses_it() {
    for (mqtt_5, protocol) in [
        (Mqtt5::Spoken, "5"),
        (Mqtt5::SpokenOnceStarted, "5"),
        (Mqtt5::Refused, "3.1.1"),
        (Mqtt5::HungUpOn, "3.1.1"),
        (Mqtt5::AnsweredAsVersion3, "3.1.1"),
    ] {
        let broker = MockBroker { mqtt_5, ..MockBroker::default() };
        let (running, _files) = drain(3, broker.start(None), "");
        assert_eq!(broker.payloads(BACKLOG), numbered(3));
        assert_eq!(running.site().status()["mqtt"]["protocol"], protocol);
        assert_eq!(running.log().contains("cannot say when its ACL"), protocol == "3.1.1", "{}", running.log());
    }
    let old_broker = MockBroker { mqtt_5: Mqtt5::Refused, ..MockBroker::default() };
    idle_appliance(old_broker.start(None), "protocol = 5").appliance().wait_for_log("and `protocol` if it is set");
}

#[test]
fn a_quota_loses_nothing_and_needs_no_setting() {
    over_both_protocols(|protocol| {
        let broker = MockBroker { quota: Some(100), ..MockBroker::default() };
        let (running, _files) = drain(180, broker.start(None), protocol);
        assert_eq!(BTreeSet::from_iter(broker.payloads(BACKLOG)), BTreeSet::from_iter(numbered(180)));
        assert_eq!(running.site().status()["mqtt"]["dropped_oversized"], 0);
    });
}

#[test]
fn a_quota_that_the_broker_names_is_in_the_status_and_costs_no_connection() {
    let broker = MockBroker { quota: Some(10), ..MockBroker::default() };
    let project = idle_appliance(broker.start(None), "");
    fill_spool(&project, "results", BACKLOG, &numbered(1000));
    let running = project.appliance();
    let names_quota = |status: &Value| status["mqtt"]["error"].as_str().is_some_and(|error| error.contains("quota"));
    assert_eq!(running.site().wait_for_status("the cause", names_quota)["mqtt"]["connected"], true);
    wait_for("several seconds' worth", || (broker.payloads(BACKLOG).len() > 20).then_some(()));
    assert_eq!(broker.client_ids.lock().unwrap().len(), 1);
    running.wait_for_log("quota exceeded");
}

#[test]
fn answers_in_another_order_repeat_and_lose_nothing() {
    over_both_protocols(|protocol| {
        let broker = MockBroker { swaps_answers_on: Some(BACKLOG), ..MockBroker::default() };
        drain(41, broker.start(None), &format!("{protocol}max_rate = 10000"));
        assert_eq!(broker.payloads(BACKLOG), numbered(41));
    });
}

#[test]
fn a_long_link_has_many_messages_on_their_way_but_never_over_100() {
    over_both_protocols(|protocol| {
        let broker = MockBroker::default();
        let (port, most_held) = delaying_proxy(broker.start(None), Duration::from_millis(300));
        drain(1000, port, &format!("{protocol}max_rate = 10000"));
        assert_eq!(broker.payloads(BACKLOG), numbered(1000));
        // An acknowledgement has four bytes.
        let most_in_flight = most_held.load(Ordering::Relaxed) / 4;
        assert!((50..=100).contains(&most_in_flight), "{most_in_flight}");
    });
}

#[test]
fn a_broker_with_no_retained_messages_and_only_qos_0_is_obeyed() {
    let mut broker = Broker::new();
    let port = free_port();
    broker.start_with(true, &format!("listener {port} 127.0.0.1\nmax_qos 0"));
    let (running, _files) = drain(3, port, "");
    broker.wait_for_text(BACKLOG, "message 0002");
    running.wait_for_log("only QoS 0");

    let mut broker = Broker::new();
    broker.start_with(true, "retain_available false");
    drain(3, broker.port, "");
    broker.wait_for_text(BACKLOG, "message 0002");
    assert_eq!(broker.texts("tasuki/gate/status")[0], "online");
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
fn run_eight_models_under_a_limit(limit: &str, lines: &str) -> (Vec<Value>, Vec<Value>) {
    let project = Project::new();
    let mut broker = Broker::new();
    broker.start_with(true, &format!("{limit} 4000"));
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
    assert_no_gap(&broker.first_deliveries("tasuki/gate/models/m7/result"));
    (configs, parts)
}

#[test]
fn discovery_and_telemetry_come_in_parts_under_a_limit_that_was_not_set() {
    for (limit, protocol) in [("max_packet_size", "5"), ("message_size_limit", "5"), ("max_packet_size", "3.1.1")] {
        let (configs, parts) = run_eight_models_under_a_limit(limit, &format!("protocol = '{protocol}'"));
        assert!(configs.len() > 1 && parts.iter().any(|part| part["models"]["m7"]["fps"].is_number()));
    }
}

#[test_with::env(TASUKI_TEST_HOME_ASSISTANT_PYTHON)]
#[test]
fn home_assistant_reads_discovery_and_telemetry_in_parts() {
    let (configs, parts) = run_eight_models_under_a_limit("max_packet_size", "message_limit = '3800B'");
    let project = Project::new();
    let python = path_in("TASUKI_TEST_HOME_ASSISTANT_PYTHON");
    project.write("messages.json", json!({"configs": configs, "telemetry": parts}).to_string());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/home_assistant.py");
    project.shell(&format!("{python:?} {script:?} <messages.json >states.json"));
    let states: Value = serde_json::from_slice(&std::fs::read(project.path("states.json")).unwrap()).unwrap();
    let names = ["m0", "m7 rate", "Camera front", "Camera front view", "Throttled"];
    assert_eq!(names.map(|name| &states[name]), ["ON", "5.0", "ON", "clear", "OFF"], "{states}");
}
