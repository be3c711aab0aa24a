//! Commands over MQTT, and Home Assistant.

use serde_json::{Value, json};

use crate::support::*;

const TELEMETRY: &str = "tasuki/gate/telemetry";

fn command(broker: &Broker, model: &str, payload: &str) -> Value {
    let before = broker.messages("tasuki/gate/reply").len();
    broker.publish(&format!("tasuki/gate/models/{model}/set"), payload, false);
    wait_for("a reply", || broker.messages("tasuki/gate/reply").get(before).cloned())
}

#[test]
fn rates_thresholds_and_pauses_are_changed_and_bad_commands_are_refused() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    write_scene(&project);
    project.configure(
        "cpu",
        &format!(
            "{CROWD}fps = 5\n[models.heavy]\nsim_ms = 100\nfps = 1\nslices = 10\n{HTTP}{}commands = true",
            broker.table()
        ),
    );
    broker.publish("tasuki/gate/models/m/set", r#"{"enabled":false}"#, true);
    let mut running = project.appliance();
    let site = running.site();
    let reply = broker.wait_for_message("tasuki/gate/reply", |_| true);
    assert!(reply["ok"] == false && reply["error"].as_str().unwrap().contains("retained"), "{reply}");

    let reply = command(&broker, "m", r#"{"fps":10,"threshold":0.95,"id":"a"}"#);
    assert_eq!(
        ["ok", "id", "fps", "threshold", "fits"].map(|key| reply[key].clone()),
        [json!(true), json!("a"), json!(10.0), json!(0.95), json!(true)]
    );
    site.wait_for_status("the change", |status| {
        status["models"]["m"]["target_fps"] == 10.0 && status["models"]["m"]["sees"] == "nothing"
    });
    let reply = command(&broker, "heavy", r#"{"fps":20}"#);
    assert!(reply["fits"] == false && reply["advice"][0].as_str().unwrap().contains("heavy to"), "{reply}");
    assert_eq!(command(&broker, "heavy", r#"{"enabled":false}"#)["fits"], true);

    let made = |model: &str| site.status()["models"][model]["results"].as_u64().unwrap();
    site.wait_for_status("the pause", |status| status["models"]["heavy"]["state"] == "paused");
    let (heavy, light) = (made("heavy"), made("m"));
    running.wait_for_results("m", light as usize + 15);
    assert!(made("heavy") <= heavy + 1, "only the one that was under way");
    command(&broker, "heavy", r#"{"enabled":true,"fps":2}"#);
    wait_for("it resume", || (made("heavy") > heavy + 2).then_some(()));

    command(&broker, "m", r#"{"threshold":0.5}"#);
    site.wait_for_status("boxes", |status| status["models"]["m"]["sees"] == "100 person");
    command(&broker, "m", r#"{"enabled":false}"#);
    site.wait_for_status("them go", |status| status["models"]["m"]["sees"] == "");
    assert_eq!(site.ask("/cameras/front/snapshot.jpg", "").0, 200);

    let padded = |bytes: usize| format!("{{\"fps\":1{}}}", " ".repeat(bytes));
    for (model, payload, error) in [
        ("m", "5", "a JSON object"),
        ("m", r#"{"fps":0}"#, "from 0.001 to 1000"),
        ("m", r#"{"fps":1,"treshold":1}"#, "The nearest is `threshold`"),
        ("m", "{}", "changes nothing"),
        ("hevy", r#"{"fps":1}"#, "The nearest is \"heavy\""),
        ("m", &padded(64 << 10), "limit of 64 KiB"),
        ("m", &padded(3 << 20), "limit of 64 KiB"),
    ] {
        let reply = command(&broker, model, payload);
        assert!(reply["ok"] == false && reply["error"].as_str().unwrap().contains(error), "{reply}");
    }
    assert_eq!(site.status()["models"]["m"]["target_fps"], 10.0);
}

#[test]
fn commands_are_off_unless_asked_for() {
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    project.configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 20\n{}", broker.table()));
    broker.publish("tasuki/gate/models/m/set", r#"{"enabled":false}"#, true);
    let _running = project.appliance();
    broker.wait_for_message(TELEMETRY, |reading| reading["models"]["m"]["results"].as_u64() > Some(20));
    assert!(broker.texts("tasuki/gate/reply").is_empty());
}

#[test_with::env(TASUKI_TEST_HOME_ASSISTANT_PYTHON)]
#[test]
fn home_assistant_accepts_the_discovery_and_reads_the_right_values() {
    const CONFIG: &str = "homeassistant/device/tasuki-gate/config";
    const ALERT: &str = "[alerts.full]\nmodel = 'm'\nmore_than = 49";
    let (project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    write_scene(&project);
    project.write_script(
        "tegrastats",
        "while echo 'RAM 5/9MB GR3D_FREQ 7% PMIC@100C GPU@41.5C VDD_IN 2500/1'; do sleep 0.1; done",
    );
    let places = "[models.m.zones.left]\npolygon = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]\n[models.m.lines.gate]\nfrom = [0, 0]\nto = [1, 1]";
    let configure = |more: &str| {
        let mqtt = format!("{}commands = true\nhome_assistant = true", broker.table());
        project.configure(
            "cpu",
            &format!("{CROWD}fps = 10\nlabels = ['\"}}}} 猫 \\\\']\n{places}\n{ALERT}\n{more}\n{TEGRASTATS}{mqtt}"),
        );
    };
    configure("[models.old]\nsim_ms = 1\nfps = 1");
    let mut running = project.appliance();
    let has =
        |config: &Value, part: &str| config["components"].as_object().unwrap().keys().any(|key| key.contains(part));
    let config = broker.wait_for_message(CONFIG, |config| has(config, "counts") && has(config, "temps_c-GPU"));
    let reading = broker.wait_for_message(TELEMETRY, |reading| {
        reading["models"]["m"]["zones"]["left"]["in"] == 50 && reading["gpu_load_pct"] == 7
    });
    assert!(!has(&config, "PMIC"));
    let alert = broker.wait_for_message("tasuki/gate/events", |event| event["event"] == "alert");
    let picture_topic = config["components"]["alerts-full-picture"]["image_topic"].as_str().unwrap();
    broker.wait_for_text(picture_topic, alert["snapshot"].as_str().unwrap());
    let switch = &config["components"]["models-m-enabled"];
    broker.publish(switch["command_topic"].as_str().unwrap(), switch["payload_off"].as_str().unwrap(), false);
    broker.wait_for_message(TELEMETRY, |reading| reading["models"]["m"]["enabled"] == false);
    running.terminate();

    configure("");
    let _running = project.appliance();
    let removal = broker
        .wait_for_message(CONFIG, |config| config["components"]["models-old-fps"] == json!({"platform": "sensor"}));
    broker.wait_for_message(CONFIG, |config| !has(config, "-old-") && has(config, "counts"));

    let python = path_in("TASUKI_TEST_HOME_ASSISTANT_PYTHON");
    project.write("messages.json", json!({"configs": [removal, config], "telemetry": reading, "events": broker.first_deliveries("tasuki/gate/events")}).to_string());
    project.shell(&format!(
        "{python:?} {:?} <messages.json >states.json",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/home_assistant.py")
    ));
    let states: Value = serde_json::from_slice(&std::fs::read(project.path("states.json")).unwrap()).unwrap();
    let fired = states["Alert full"].as_array().unwrap();
    assert!(fired.len() == 1 && fired[0]["value"] == 50 && fired[0]["zone"] == "left", "{fired:?}");
    let expected = json!({
        "GPU temperature": "41.5", "VDD_IN power": "2.5", "RAM used": "5", "Throttled": "OFF", "Camera front": "ON", "m": "ON",
        "Camera front impaired": "OFF", "Camera front view": "clear", "Alert full active": "ON",
        "m rate": "10.0", "m \"}} 猫 \\\\": "100", "m left occupancy": "50", "m gate in": "0", "old memory": "None",
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, state)| assert_eq!(&states[name], state, "{name} in {states}"));
}
