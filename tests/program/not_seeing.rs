//! While a model cannot see, nothing says that nobody is there.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tasuki::{Appliance, Picture, PixelFormat, Spec};

use crate::support::*;

const TELEMETRY: &str = "tasuki/gate/telemetry";
const LONG_NAME: &str = "the-bays-under-a-name-that-fills-a-message";

fn current(figures: &Value) -> Value {
    json!([figures["current_counts"], figures["zones"]["bays"]["current_occupancy"]])
}

#[test]
fn the_status_and_the_metrics_have_no_count_while_the_camera_is_absent_or_covered() {
    let project = Project::new();
    CarPark::write_detector(&project);
    let camera = CarParkCamera::start();
    project.configure_with("backend = 'cpu'", &camera.source(), &format!("{CARS}classes = ['car']\n{BAYS}{HTTP}"));
    let running = project.appliance();
    let site = running.site();
    let expect = |expected: Value| {
        site.wait_for_status(&expected.to_string(), |status| current(&status["models"]["m"]) == expected);
        let is_seeing = !expected[0].is_null();
        wait_for("the metrics", || {
            let metrics = site.text("/metrics");
            let has_counts = ["tasuki_model_objects{", "tasuki_zone_occupancy{"].map(|name| metrics.contains(name));
            let seeing = format!("tasuki_model_seeing{{model=\"m\",camera=\"front\"}} {}", u8::from(is_seeing));
            (has_counts == [is_seeing; 2] && metrics.contains(&seeing)).then_some(())
        });
    };
    expect(json!([null, null]));
    let shown = project.run(&["status", "--address", &site.0], 0).output();
    assert!(shown.contains("zone bays: ? inside"), "{shown}");
    camera.show(CarPark::LeftCar, 64);
    expect(json!([{"car": 1}, 1]));
    camera.show(CarPark::Covered, 64);
    expect(json!([null, null]));
    camera.show(CarPark::Empty, 64);
    expect(json!([{}, 0]));
    camera.hang_up();
    expect(json!([null, null]));
}

#[test]
fn a_detector_with_no_zone_has_no_count_while_the_lens_is_covered() {
    let project = Project::new();
    CarPark::write_detector(&project);
    let camera = CarParkCamera::start();
    project.configure_with("backend = 'cpu'", &camera.source(), &format!("{CARS}{HTTP}"));
    let running = project.appliance();
    let site = running.site();
    for (scene, counts) in
        [(CarPark::LeftCar, json!({"car": 1})), (CarPark::Covered, Value::Null), (CarPark::Empty, json!({}))]
    {
        camera.show(scene, 64);
        site.wait_for_status(&counts.to_string(), |status| status["models"]["m"]["current_counts"] == counts);
    }
}

#[test]
fn an_old_result_is_no_count_and_a_cascade_sees_as_long_as_its_parent_does() {
    let project = Project::new();
    CarPark::write_detector(&project);
    let site = Site(format!("127.0.0.1:{}", free_port()));
    let cascade = CARS.replace("models.m", "models.kind");
    let tables = format!("{CARS}{BAYS}{cascade}on = 'm'\n[http]\nlisten = '{}'", site.0);
    project.configure_with("backend = 'cpu'", "source = 'push://'\nrealtime = false", &tables);
    let appliance = Appliance::start(&Spec::load(project.path("tasuki.toml")).unwrap()).unwrap();
    let push = |scene: CarPark| {
        let picture = Picture::new(64, 48, PixelFormat::Rgb, scene.picture(64).into_raw()).unwrap();
        appliance.push("front", picture, SystemTime::now()).unwrap();
    };
    let expect = |parent: Value, cascade: Value| {
        site.wait_for_status(&format!("{parent} and {cascade}"), |status| {
            current(&status["models"]["m"]) == parent && status["models"]["kind"]["current_counts"] == cascade
        })
    };
    expect(json!([null, null]), Value::Null);
    push(CarPark::Empty);
    expect(json!([{}, 0]), json!({}));
    // The car is in the zone, but one result is too few for it to have been counted.
    push(CarPark::LeftCar);
    expect(json!([{"car": 1}, null]), json!({"car": 1}));
    let stale = expect(json!([null, null]), Value::Null);
    assert_eq!(stale["cameras"]["front"]["state"], "running");
}

/// Each reading is the list of its parts. One that has not come whole is left out.
fn readings(broker: &Broker) -> Vec<Vec<Value>> {
    let all = broker.messages(TELEMETRY);
    let readings = all.chunk_by(|first, second| first["time"] == second["time"]);
    readings.filter(|parts| parts[0]["parts"].as_u64().unwrap_or(1) == parts.len() as u64).map(<[_]>::to_vec).collect()
}

/// Waits for a new reading that has these values, each under the model at its pointer.
fn wait_for_reading(broker: &Broker, expected: &[(&str, Value)]) {
    let before = readings(broker).len();
    let has = |parts: &[Value], (pointer, value): &(&str, Value)| {
        parts.iter().any(|part| part["models"]["m"].pointer(pointer) == Some(value))
    };
    wait_for_every(Duration::from_millis(200), &format!("{expected:?}"), || {
        readings(broker).iter().skip(before).any(|parts| expected.iter().all(|field| has(parts, field))).then_some(())
    });
}

fn states_in_home_assistant(mqtt: &str) -> Value {
    let project = Project::new();
    let mut broker = Broker::new();
    broker.start(true);
    CarPark::write_detector(&project);
    CarPark::BothCars.write(&project, "back.png");
    let camera = CarParkCamera::start();
    let long_zone = BAYS.replace("bays", LONG_NAME);
    let tables = format!(
        "{CARS}classes = ['car']\ncamera = ['front', 'back']\nfps = 5\n{BAYS}camera = 'front'\n{long_zone}camera = 'front'\n\
         [cameras.back]\nsource = 'back.png'\nfps = 5\n[telemetry]\ninterval = '300ms'\n\
         {}commands = true\nhome_assistant = true\n{mqtt}",
        broker.table()
    );
    project.configure_with("backend = 'cpu'", &camera.source(), &tables);
    let running = project.appliance();
    let occupancy = |count: Value| ("/zones/bays/current_occupancy", count);
    wait_for_reading(&broker, &[occupancy(Value::Null), ("/cameras/back/current_counts/car", json!(2))]);
    for _ in 0..2 {
        camera.show(CarPark::LeftCar, 64);
        wait_for_reading(&broker, &[occupancy(json!(1))]);
        camera.hang_up();
        wait_for_reading(&broker, &[occupancy(Value::Null)]);
    }
    broker.publish("tasuki/gate/models/m/set", r#"{"enabled":false}"#, false);
    wait_for_reading(&broker, &[("/enabled", json!(false))]);
    drop(running);

    let topics = (1..60).map(|part| if part == 1 { String::new() } else { format!("/part-{part}") });
    let last = |part| broker.texts(&format!("homeassistant/device/tasuki-gate{part}/config")).pop();
    let configs: Vec<Value> = topics.filter_map(last).filter_map(|text| serde_json::from_str(&text).ok()).collect();
    for key in ["models-m-counts-car", "models-m-cameras-back-counts-car", "models-m-zones-bays-occupancy"] {
        assert!(configs.iter().any(|config| config["components"][key]["unique_id"] == format!("tasuki-gate-{key}")));
    }
    let mut history = readings(&broker);
    if history[0].len() == 1 {
        // A reload takes a model away before Home Assistant has heard that its entities are removed.
        let mut without_model = history[0].clone();
        without_model[0]["models"] = json!({});
        history.push(without_model);
    }
    project.write("messages.json", json!({"configs": configs, "history": history}).to_string());
    let python = path_in("TASUKI_TEST_HOME_ASSISTANT_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/home_assistant.py");
    project.shell(&format!("{python:?} {script:?} <messages.json >states.json"));
    serde_json::from_slice(&std::fs::read(project.path("states.json")).unwrap()).unwrap()
}

#[test_with::env(TASUKI_TEST_HOME_ASSISTANT_PYTHON)]
#[test]
fn home_assistant_has_a_count_as_unavailable_and_never_as_0_in_whole_telemetry_and_in_parts() {
    const BLIND: &str = "unavailable";
    for mqtt in ["", "message_limit = '1KiB'"] {
        let states = states_in_home_assistant(mqtt);
        let known = |name: &str| {
            let mut all = states[name].as_array().unwrap().clone();
            all.retain(|state| state != "unknown");
            Value::Array(all)
        };
        assert_eq!(known("m bays occupancy"), json!([BLIND, "1", BLIND, "1", BLIND]), "{states}");
        assert_eq!(known("m front car"), json!([BLIND, "1", BLIND, "1", BLIND]), "{states}");
        assert!(known("m car").as_array().unwrap().iter().all(|state| ["3", BLIND].map(Value::from).contains(state)));
        let of_other_camera = known("m back car");
        assert!([json!([BLIND, "2", BLIND]), json!(["2", BLIND])].contains(&of_other_camera), "{states}");
        // Under the smallest limit, the message for so long a name has no room for the zone's own availability.
        let none = if mqtt.is_empty() { BLIND } else { "None" };
        assert_eq!(known(&format!("m {LONG_NAME} occupancy")), json!([none, "1", none, "1", none]), "{states}");
        let entries = if mqtt.is_empty() { json!(["0", "1", "None"]) } else { json!(["0", "1"]) };
        assert_eq!(known("m bays entries"), entries, "{states}");
    }
}
