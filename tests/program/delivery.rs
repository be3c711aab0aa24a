//! Results reach a real Mosquitto, whatever happens on the way.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

const MODEL: &str = "[models.m]\nsim_ms = 1\nfps = 30\n";
const RESULTS: &str = "tasuki/gate/models/m/result";
const EVENTS: &str = "tasuki/gate/events";
const STATUS: &str = "tasuki/gate/status";

/// Returns a `seq` up to which all is on the broker or on disk.
fn wait_until_spooled(site: &Site) -> u64 {
    let before = site.status();
    let made = before["models"]["m"]["results"].as_u64().unwrap();
    let waiting = before["mqtt"]["waiting"].as_u64().unwrap();
    site.wait_for_status("the spool grow", |status| status["mqtt"]["spooled"].as_u64() > Some(waiting + 10));
    made
}

#[test]
fn nothing_is_lost_to_swallowed_traffic_cuts_broker_restarts_or_kill_9() {
    over_both_protocols(|protocol| {
        let project = Project::new();
        let mut broker = Broker::new();
        broker.start(true);
        let proxy = Proxy::start(broker.port, Traffic::Passes);
        project.configure("sim", &format!("{MODEL}{HTTP}{}{protocol}", proxy.table()));
        let mut boots = Vec::new();
        for _ in 0..2 {
            let running = project.appliance();
            let site = running.site();
            let boot = site.status()["boot"].take();
            let arrives = |broker: &Broker, seq| {
                broker.wait_for_message(RESULTS, |result| result["boot"] == boot && result["seq"] == seq)
            };
            proxy.set(Traffic::Passes);
            arrives(&broker, 5);
            site.wait_for_status("an empty spool", |status| status["mqtt"]["spooled"] == 0);

            proxy.set(Traffic::IsSwallowed);
            wait_until_spooled(&site);
            proxy.set(Traffic::IsCut);
            broker.wait_for_text(STATUS, "offline");
            broker.catch_up();
            broker.kill();
            let made = wait_until_spooled(&site);
            broker.start(true);
            proxy.set(Traffic::Passes);
            arrives(&broker, made + 20);
            site.wait_for_status("an empty spool", |status| status["mqtt"]["spooled"] == 0);

            proxy.set(Traffic::IsSwallowed);
            boots.push((boot, wait_until_spooled(&site)));
            drop(running);
            broker.wait_for_text(STATUS, "offline");
            assert_eq!(broker.retained(STATUS), "offline", "the last will");
        }
        // A clean stop during an outage loses nothing at all.
        let mut running = project.appliance();
        running.wait_for_messages("type", "result", 5);
        running.terminate();
        let printed = running.messages();
        boots.push((printed[0]["boot"].clone(), printed.len() as u64));
        proxy.set(Traffic::Passes);
        let running = project.appliance();
        let boot = running.site().status()["boot"].take();
        broker.wait_for_message(RESULTS, |result| result["boot"] == boot);

        let results = broker.first_deliveries(RESULTS);
        let by_boot: Vec<&[Value]> = results.chunk_by(|a, b| a["boot"] == b["boot"]).collect();
        assert_eq!(by_boot.len(), 4, "each boot's come after those of the one before");
        for (results, (boot, safe)) in by_boot.into_iter().zip(boots) {
            assert_no_gap(results);
            assert!(results[0]["boot"] == boot && results.len() as u64 >= safe);
        }
    });
}

#[test]
fn a_reload_of_mqtt_on_a_disk_with_slow_syncs_takes_effect_whole_and_loses_nothing() {
    over_both_protocols(|protocol| {
        let mut project = Project::new();
        let mut broker = Broker::new();
        broker.start(true);
        project.configure("sim", &format!("{MODEL}{HTTP}{}{protocol}", Proxy::start(0, Traffic::IsCut).table()));
        let mut running = project.slow_down_syncs(Duration::ZERO).appliance();
        let site = running.site();
        wait_until_spooled(&site);
        // From here on the spool is always in the middle of a write.
        project.slow_down_syncs(Duration::from_millis(800));
        wait_until_spooled(&site);

        project.configure("sim", &format!("{MODEL}{HTTP}{}{protocol}spool_limit = '32MiB'", broker.table()));
        running.signal(Signal::HUP);
        let status = site.wait_for_status("the reload", |status| status["reloads"] == 1);
        assert_eq!(status["reload_error"], Value::Null);
        assert_eq!(status["mqtt"]["spool_limit_bytes"], 32 << 20);
        let last = status["models"]["m"]["results"].as_u64().unwrap() + 30;
        broker.wait_for_message(RESULTS, |result| result["seq"] == last);
        running.terminate();
        assert_no_gap(&broker.first_deliveries(RESULTS));
    });
}

#[test]
fn messages_that_vanish_from_a_connection_that_stays_up_are_sent_again() {
    over_both_protocols(|protocol| {
        let project = Project::new();
        let mut broker = Broker::new();
        broker.start(true);
        let proxy = Proxy::start(broker.port, Traffic::Passes);
        project.configure("sim", &format!("{MODEL}{HTTP}{}{protocol}", proxy.table()));
        let running = project.appliance();
        broker.wait_for_message(RESULTS, |_| true);
        proxy.set(Traffic::IsSwallowed);
        let made = wait_until_spooled(&running.site());
        proxy.set(Traffic::Passes);
        broker.wait_for_message(RESULTS, |result| result["seq"] == made + 200);
        let mut results = broker.first_deliveries(RESULTS);
        results.sort_by_key(|result| result["seq"].as_u64());
        assert_no_gap(&results);
    });
}

#[test]
fn at_the_limit_every_missing_result_is_counted_and_events_are_kept() {
    over_both_protocols(|protocol| {
        let project = Project::new();
        let mut broker = Broker::new();
        broker.start(true);
        let proxy = Proxy::start(broker.port, Traffic::IsCut);
        let models = "[models.m]\nsim_ms = 0.1\n[models.slow]\nsim_ms = 50\nfps = 100\ndevice = 1\npublish = 'none'\n";
        project.configure_with(
            "",
            "source = 'test://'\nwidth = 8\nheight = 8\nfps = 200",
            &format!("{models}{HTTP}{}{protocol}spool_limit = '64KiB'", proxy.table()),
        );
        let running = project.appliance();
        let site = running.site();
        let made = site.wait_for_status("drops", |status| status["mqtt"]["dropped_results"].as_u64() > Some(100))["models"]
        ["m"]["results"]
        .take();
        proxy.set(Traffic::Passes);
        let last = broker.wait_for_message(RESULTS, |result| result["seq"].as_u64() > made.as_u64());
        let status = site.wait_for_status("an empty spool", |status| status["mqtt"]["spooled"] == 0);
        let received = broker
            .first_deliveries(RESULTS)
            .iter()
            .filter(|result| result["seq"].as_u64() < last["seq"].as_u64())
            .count() as u64;
        let missing = last["seq"].as_u64().unwrap() - received;
        assert!(
            missing > 100 && Some(missing) <= status["mqtt"]["dropped_results"].as_u64(),
            "{missing}: {}",
            status["mqtt"]
        );
        assert_eq!(broker.messages(EVENTS)[0]["seq"], 0);
        assert!(broker.messages("tasuki/gate/models/slow/result").is_empty());
        running.assert_logged(&["the oldest results are being dropped"]);
    });
}

#[test]
fn on_a_full_disk_messages_wait_in_memory_and_the_status_says_so() {
    let mut broker = Broker::new();
    broker.start(true);
    let proxy = Proxy::start(broker.port, Traffic::IsCut);
    let project = Project::new();
    project.configure("sim", &format!("{MODEL}{HTTP}{}", proxy.table()));
    let running = project.appliance_after("mkdir state; mount -t tmpfs -o size=2m tmpfs state");
    let site = running.site();
    wait_until_spooled(&site);
    let filler = format!("/proc/{}/cwd/state/filler", running.id());
    project.shell(&format!("! cat /dev/zero >{filler}"));
    let status = site.wait_for_status("the fault, and messages in memory", |status| {
        let count = |field: &str| status["mqtt"][field].as_u64().unwrap();
        status["mqtt"]["spool_error"].is_string() && count("waiting") > count("spooled") + 100
    });
    assert!(site.text("/metrics").contains("tasuki_spool_up 0"));
    proxy.set(Traffic::Passes);
    broker.wait_for_message(RESULTS, |result| result["seq"] == status["models"]["m"]["results"]);
    assert_no_gap(&broker.first_deliveries(RESULTS));
    assert_eq!(site.status()["mqtt"]["dropped_results"], 0);
}

#[test]
fn a_backlog_reaches_a_subscriber_that_takes_a_millisecond_for_each_and_events_come_first() {
    over_both_protocols(|protocol| {
        let mut broker = Broker::new();
        broker.start(true);
        let received = broker.subscribe_slowly("backlog/#", Duration::from_millis(1));
        let project = idle_appliance(broker.port, protocol);
        let messages = |kind: &str, count| (0..count).map(|seq| format!("{kind} {seq:500}")).collect::<Vec<_>>();
        let results = messages("result", 3000);
        let events = messages("event", 100);
        fill_spool(&project, "results", "backlog/results", &results);
        fill_spool(&project, "events", "backlog/events", &events);
        let _running = project.appliance();
        wait_for("the last result", || (received.lock().unwrap().last() == results.last()).then_some(()));
        assert!(*received.lock().unwrap() == [events, results].concat());
    });
}

#[test]
fn a_recording_that_is_read_flat_out_reaches_such_a_subscriber_before_the_run_ends() {
    let mut broker = Broker::new();
    broker.start(true);
    let received = broker.subscribe_slowly(EVENTS, Duration::from_millis(1));
    let project = Project::new();
    write_swayers(&project, 150);
    let line = "publish = 'none'\n[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n";
    let camera = "source = 'sway'\nfps = 10\nrealtime = false";
    project.configure_with("backend = 'cpu'", camera, &format!("{SWAYERS}{line}{}", broker.table()));
    let mut printed = project.run(&["run", "tasuki.toml", "--print"], 0).messages();
    printed.retain(|message| message["type"] == "event");
    assert!(printed.len() > 150 * SWAYER_COUNT);
    let is_last = |text: &String| serde_json::from_str::<Value>(text).ok().as_ref() == printed.last();
    wait_for("the last event", || received.lock().unwrap().last().is_some_and(is_last).then_some(()));
    assert_eq!(received.lock().unwrap().len(), printed.len());
}

#[test]
fn what_was_spooled_in_1970_is_sent_with_its_true_time_also_after_a_restart() {
    let mut broker = Broker::new();
    broker.start(true);
    let proxy = Proxy::start(broker.port, Traffic::Passes);
    let mut project = Project::new();
    project.configure("sim", &format!("{MODEL}{HTTP}{}", proxy.table()));
    let began = SystemTime::now();
    set_wall_clock(&mut project, "@1970-01-01 00:01:00");
    let mut first_run = project.appliance();
    let marked = broker.wait_for_message(RESULTS, |_| true);
    assert!(marked["clock_unset"] == true && marked["time"].as_str().unwrap().starts_with("1970"), "{marked}");
    proxy.set(Traffic::IsCut);
    wait_until_spooled(&first_run.site());
    first_run.terminate();
    broker.catch_up();
    let sent_before = broker.first_deliveries(RESULTS).len();

    let second_run = project.appliance();
    let site = second_run.site();
    wait_until_spooled(&site);
    set_wall_clock(&mut project, "+0");
    let status = site.wait_for_status("the clock set", |status| status.get("clock_unset").is_none());
    proxy.set(Traffic::Passes);
    let made = &status["models"]["m"]["results"];
    broker.wait_for_message(RESULTS, |result| result["boot"] == status["boot"] && result["seq"] == *made);
    let results = broker.first_deliveries(RESULTS).split_off(sent_before);
    assert_eq!(results[0]["boot"], marked["boot"]);
    for result in &results {
        assert!(
            result.get("clock_unset").is_none() && (began..SystemTime::now()).contains(&time_of(result)),
            "{result}"
        );
    }
}

#[test]
fn a_model_can_publish_only_detections_or_changes() {
    let project = Project::new();
    let mut broker = Broker::new();
    broker.start(true);
    write_scene(&project);
    let models = ["detections", "changes"]
        .map(|mode| format!("{}publish = '{mode}'\n", WALKER.replace("models.m", &format!("models.{mode}"))));
    project.configure_with(
        "backend = 'cpu'",
        "source = 'walk'\nloop = true\nrealtime = false",
        &format!("{}{}", models.concat(), broker.table()),
    );
    let _running = project.appliance();
    let first_round = |model: &str| {
        let topic = format!("tasuki/gate/models/{model}/result");
        broker.wait_for_message(&topic, |result| result["frame"] == 60);
        broker
            .messages(&topic)
            .iter()
            .map(|result| result["frame"].as_u64().unwrap())
            .filter(|frame| *frame < 60)
            .collect::<Vec<_>>()
    };
    assert_eq!(first_round("detections"), (0..10).chain(14..40).collect::<Vec<_>>());
    assert_eq!(first_round("changes"), [0, 10, 14, 40]);
}

const CERTIFICATES: &str = r#"
make() { # NAME AUTHORITY EXTENSION
  openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$1" -keyout $1.key -out $1.csr
  echo "$3" >$1.ext
  if [ $1 = $2 ]; then signer="-signkey $1.key"; else signer="-CA $2.pem -CAkey $2.key"; fi
  openssl x509 -req -in $1.csr $signer -set_serial 1 -days 30 -extfile $1.ext -out $1.pem
}
make ca ca basicConstraints=CA:true
make stranger stranger basicConstraints=CA:true
make broker ca subjectAltName=IP:127.0.0.1
make client ca extendedKeyUsage=clientAuth
"#;

#[test]
fn tls_works_with_a_client_certificate_and_each_failure_is_named() {
    over_both_protocols(|protocol| {
        let mut project = Project::new();
        let mut broker = Broker::new();
        let port = free_port();
        project.shell(CERTIFICATES);
        let [ca, certificate, key] =
            ["ca.pem", "broker.pem", "broker.key"].map(|name| project.path(name).display().to_string());
        broker.start_with(
        false,
        &format!(
            "listener {port} 127.0.0.1\ncafile {ca}\ncertfile {certificate}\nkeyfile {key}\nrequire_certificate true\n"
        ),
    );
        let identity = "cert_file = 'client.pem'\nkey_file = 'client.key'\n";
        let start = |project: &Project, host: &str, lines: &str| {
            let login = "username = 'gate'\npassword_env = 'BROKER_PASSWORD'";
            project
                .configure("sim", &format!("{MODEL}[mqtt]\nurl = 'mqtts://{host}:{port}'\n{protocol}{login}\n{lines}"));
            project.start(&["run", "tasuki.toml", "--verbose"])
        };
        let trusting = format!("ca_file = 'ca.pem'\n{identity}");
        let mut unset = start(&project, "127.0.0.1", &trusting);
        unset.wait(2);
        unset.assert_logged(&["`password_env` names is not set"]);

        project.set("BROKER_PASSWORD", "hunter2");
        start(&project, "127.0.0.1", &format!("ca_file = 'stranger.pem'\n{identity}"))
            .wait_for_log("not from a trusted authority");
        start(&project, "localhost", &trusting).wait_for_log("not valid for name");
        start(&project, "127.0.0.1", "ca_file = 'ca.pem'").wait_for_log("Check `cert_file` and `key_file`");
        let mut working = start(&project, "127.0.0.1", &trusting);
        broker.wait_for_message(RESULTS, |result| result["seq"] == 3);
        working.terminate();
        assert!(!working.log().contains("hunter"));

        set_wall_clock(&mut project, "@2018-01-28 16:00:00");
        start(&project, "127.0.0.1", &trusting)
            .wait_for_log("not valid yet by this machine's clock, which says 2018-01-28");
    });
}
