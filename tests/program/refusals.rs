//! What a broker refuses is kept, or goes without its picture, or is counted.

use serde_json::{Value, json};

use crate::support::*;

const EVENTS: &str = "tasuki/gate/events";
const RESULTS: &str = "tasuki/gate/models/m/result";
const OTHER_RESULTS: &str = "tasuki/gate/models/other/result";
const ALLOW_ALL: &str = "topic readwrite tasuki/#";

fn wait_for_cause(running: &Running, words: &str) -> Value {
    let has_cause = |status: &Value| {
        status["mqtt"]["connected"] == true
            && status["mqtt"]["error"].as_str().is_some_and(|error| error.contains(words))
    };
    running.site().wait_for_status(words, has_cause)["mqtt"].take()
}

fn assert_nothing_dropped(mqtt: &Value) {
    let counters = ["dropped_results", "dropped_events", "dropped_oversized", "dropped_snapshots"];
    assert!(counters.iter().all(|counter| mqtt[counter] == 0), "{mqtt}");
}

/// Returns messages in which `field` has those lengths.
fn messages(field: &str, lengths: &[usize]) -> Vec<String> {
    let message = |(seq, length): (usize, &usize)| json!({"seq": seq, field: "x".repeat(*length)}).to_string();
    lengths.iter().enumerate().map(message).collect()
}

fn seqs(messages: &[Value]) -> Vec<u64> {
    messages.iter().map(|message| message["seq"].as_u64().unwrap()).collect()
}

#[test]
fn what_an_acl_denies_stays_in_the_spool_with_its_cause_and_arrives_once_it_is_allowed() {
    let mut broker = Broker::new();
    broker
        .set_acl(&format!("topic write tasuki/gate/status\ntopic write tasuki/gate/telemetry\ntopic write {RESULTS}"));
    broker.start_with_acl();
    let project = idle_appliance(broker.port, "");
    fill_spool(&project, "events", EVENTS, &messages("snapshot", &[5000; 19]));
    let models = "[models.m]\nsim_ms = 1\nfps = 30\n[models.other]\nsim_ms = 1\nfps = 30\n";
    project.configure("sim", &format!("{models}{HTTP}{}", broker.table()));

    let mut running = project.appliance();
    assert_nothing_dropped(&wait_for_cause(&running, "not authorized"));
    broker.wait_for_message(RESULTS, |result| result["seq"] == 45);
    assert!(running.site().text("/metrics").contains("tasuki_mqtt_refusing 1"));
    running.terminate();
    running.assert_logged(&["not authorized", "Allow this client to publish there"]);
    assert!(broker.texts(EVENTS).is_empty() && broker.texts(OTHER_RESULTS).is_empty());
    let denied = running.results("other");

    let running = project.appliance();
    wait_for_cause(&running, "not authorized");
    broker.set_acl(ALLOW_ALL);
    let status = running.site().wait_for_status("the refusal end", |status| {
        status["mqtt"]["error"].is_null() && status["mqtt"]["spooled"] == 0
    });
    assert_nothing_dropped(&status["mqtt"]);
    broker.catch_up();
    let events = broker.first_deliveries(EVENTS);
    assert_no_gap(&events[..19]);
    assert!(events[..19].iter().all(|event| event["snapshot"].is_string()));
    let mut results = broker.first_deliveries(OTHER_RESULTS);
    assert_no_gap(&results.split_off(denied.len()));
    assert!(results == denied);
}

#[test]
fn an_acl_that_is_tightened_in_the_middle_of_a_connection_loses_nothing() {
    let mut broker = Broker::new();
    broker.set_acl(ALLOW_ALL);
    broker.start_with_acl();
    let project = Project::new();
    project.configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 30\n{HTTP}{}", broker.table()));
    let running = project.appliance();
    broker.wait_for_message(RESULTS, |result| result["seq"] == 5);
    broker.set_acl("");
    wait_for_cause(&running, "not authorized");
    let status =
        running.site().wait_for_status("the spool grow", |status| status["mqtt"]["spooled"].as_u64() > Some(10));
    broker.set_acl(ALLOW_ALL);
    broker.wait_for_message(RESULTS, |result| result["seq"] == status["models"]["m"]["results"]);
    assert_no_gap(&broker.first_deliveries(RESULTS));
}

/// The manual says that MQTT 3.1.1 cannot tell. What the ACL allows still arrives.
#[test]
fn over_mqtt_3_1_1_mosquitto_acknowledges_what_its_acl_denies() {
    let mut broker = Broker::new();
    broker.set_acl(&format!("topic write {RESULTS}"));
    broker.start_with_acl();
    let project = idle_appliance(broker.port, "protocol = '3.1.1'");
    fill_spool(&project, "events", EVENTS, &messages("line", &[1; 3]));
    fill_spool(&project, "results", RESULTS, &messages("line", &[1; 3]));
    let running = project.appliance();
    running.site().wait_for_status("an empty spool", |status| status["mqtt"]["waiting"] == 0);
    broker.catch_up();
    assert!(broker.texts(EVENTS).is_empty() && seqs(&broker.messages(RESULTS)) == [0, 1, 2]);
}

/// Spools events and results, some of which are above the broker's limit of 6000 bytes. Returns the appliance once
/// the last of each has arrived, and has checked that every event did, in order.
fn send_large_messages(limit: &str, lines: &str) -> (Broker, Running, Project) {
    let mut broker = Broker::new();
    broker.start_with(true, &format!("{limit} 6000"));
    let project = idle_appliance(broker.port, lines);
    let lengths = [100, 9000, 3000, 12_000, 7000, 5000, 100];
    fill_spool(&project, "events", EVENTS, &messages("snapshot", &lengths));
    fill_spool(&project, "results", RESULTS, &messages("outputs", &lengths));
    let running = project.appliance();
    broker.wait_for_message(RESULTS, |result| result["seq"] == 6);

    let events = &broker.first_deliveries(EVENTS)[..lengths.len()];
    assert_no_gap(events);
    for (event, length) in events.iter().zip(lengths) {
        assert_eq!(
            [event["snapshot"].is_string(), event["snapshot_error"].is_string()],
            [length < 6000, length > 6000]
        );
    }
    assert_eq!(seqs(&broker.first_deliveries(RESULTS)), [0, 2, 5, 6]);
    (broker, running, project)
}

#[test]
fn above_either_size_limit_an_event_goes_without_its_picture_and_a_result_is_counted() {
    let told = "protocol = '3.1.1'\nmessage_limit = '5900B'";
    for (limit, lines) in
        [("max_packet_size", ""), ("message_size_limit", ""), ("max_packet_size", told), ("message_size_limit", told)]
    {
        let (_broker, running, _files) = send_large_messages(limit, lines);
        let status = running.site().wait_for_status("an empty spool", |status| status["mqtt"]["waiting"] == 0);
        assert!(
            status["mqtt"]["dropped_oversized"] == 3 && status["mqtt"]["dropped_snapshots"] == 3,
            "{}",
            status["mqtt"]
        );
        running.wait_for_log("is above the limit");
    }
}

#[test]
fn a_status_that_is_denied_does_not_keep_a_size_limit_from_being_found() {
    let mut broker = Broker::new();
    broker.set_acl(&format!("topic write {EVENTS}"));
    broker.start_with(true, "acl_file acl\nmessage_size_limit 6000");
    let project = idle_appliance(broker.port, "");
    fill_spool(&project, "events", EVENTS, &messages("snapshot", &[9000]));
    let _running = project.appliance();
    assert!(broker.wait_for_message(EVENTS, |_| true)["snapshot_error"].is_string());
}

#[test]
fn a_message_that_was_passed_over_is_tried_again_on_a_link_that_is_never_idle() {
    let broker = MockBroker { dislikes: Some("disliked"), ..MockBroker::default() };
    let (port, _) = delaying_proxy(broker.start(None), std::time::Duration::from_millis(200));
    let project = idle_appliance(port, "[models.other]\nsim_ms = 1\nfps = 30");
    let disliked = messages("disliked", &[1]);
    fill_spool(&project, "results", OTHER_RESULTS, &disliked);
    let _running = project.appliance();
    wait_for("a later result", || broker.payloads(OTHER_RESULTS).pop());
    broker.has_relented.store(true, std::sync::atomic::Ordering::Relaxed);
    wait_for("the first result", || broker.payloads(OTHER_RESULTS).contains(&disliked[0]).then_some(()));
}

#[test]
fn a_large_result_that_the_broker_only_hangs_up_on_stays_in_the_spool_and_holds_up_no_other() {
    let (mut broker, mut running, project) = send_large_messages("max_packet_size", "protocol = '3.1.1'");
    assert_eq!(wait_for_cause(&running, "set `message_limit`")["dropped_oversized"], 0);
    running.terminate();
    broker.kill();
    broker.start(true);
    let _running = project.appliance();
    broker.wait_for_message(RESULTS, |result| result["seq"] == 4);
    assert_eq!(seqs(&broker.first_deliveries(RESULTS)), [0, 2, 5, 6, 1, 3, 4]);
}

#[test]
fn one_message_that_the_broker_will_not_take_stays_in_the_spool_and_holds_up_no_other() {
    over_both_protocols(|protocol| {
        let broker = MockBroker { dislikes: Some(r#""seq":3"#), ..MockBroker::default() };
        let project = idle_appliance(broker.start(None), protocol);
        let mut results = messages("outputs", &[1; 8]);
        fill_spool(&project, "results", RESULTS, &results);
        let running = project.appliance();
        running.site().wait_for_status("one left", |status| status["mqtt"]["waiting"] == 1);
        assert_nothing_dropped(&wait_for_cause(&running, &format!("refuses a message on {RESULTS}")));
        results.remove(3);
        let mut arrived = broker.payloads(RESULTS);
        arrived.sort();
        arrived.dedup();
        assert_eq!(arrived, results);
    });
}

#[test]
fn a_broker_that_hangs_up_on_every_event_for_a_while_costs_none_and_no_snapshot() {
    let broker = MockBroker { forbids: Some(EVENTS), ..MockBroker::default() };
    let project = idle_appliance(broker.start(None), "protocol = '3.1.1'");
    let events = messages("snapshot", &[5000; 4]);
    fill_spool(&project, "events", EVENTS, &events);
    fill_spool(&project, "results", RESULTS, &messages("outputs", &[1]));
    let running = project.appliance();
    wait_for("the result", || broker.payloads(RESULTS).pop());
    broker.has_relented.store(true, std::sync::atomic::Ordering::Relaxed);
    let status = running.site().wait_for_status("an empty spool", |status| status["mqtt"]["waiting"] == 0);
    assert_nothing_dropped(&status["mqtt"]);
    assert!(events.iter().all(|event| broker.payloads(EVENTS).contains(event)));
}

#[test]
fn discovery_that_the_broker_hangs_up_on_costs_no_stored_message() {
    over_both_protocols(|protocol| {
        let broker = MockBroker { forbids: Some("homeassistant/"), ..MockBroker::default() };
        // At this rate, discovery comes before the large event's turn.
        let project = idle_appliance(broker.start(None), &format!("{protocol}home_assistant = true\nmax_rate = 10"));
        let events = messages("snapshot", &[[1; 20].as_slice(), &[50_000]].concat());
        fill_spool(&project, "events", EVENTS, &events);
        let running = project.appliance();
        wait_for("the last event", || broker.payloads(EVENTS).contains(&events[20]).then_some(()));
        assert!(events.iter().all(|event| broker.payloads(EVENTS).contains(event)));
        running.assert_logged(&["on homeassistant/device/tasuki-gate", "may publish there"]);
    });
}
