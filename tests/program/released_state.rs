//! `tests/released/317eed8` is a state folder as that release wrote it, less the compiled shim and the
//! spool's empty journal. It ran the configuration below, with one more model called `old`,
//! and then lost its broker.

use serde_json::Value;

use crate::support::*;

const STATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/317eed8");
const DISCOVERY: &str = "homeassistant/device/tasuki-gate/config";

fn configure(project: &Project, broker: &Broker) {
    let line = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]";
    project.configure_with(
        "backend = 'tensorrt'\nfallback = false",
        "source = 'walk'\nfps = 10\nloop = true",
        &format!("{WALKER}fps = 10\nslices = 1\n{line}\n{HTTP}{}home_assistant = true", broker.table()),
    );
}

fn spooled(project: &Project) -> Vec<(String, String)> {
    let spool = rusqlite::Connection::open(project.path("state/spool.sqlite")).unwrap();
    let all = "SELECT topic, CAST(payload AS TEXT), number FROM results \
        UNION SELECT topic, CAST(payload AS TEXT), number FROM events ORDER BY number";
    let mut query = spool.prepare(all).unwrap();
    query.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_state_folder_of_the_first_release_opens_whole() {
    let (mut project, mut broker) = (Project::new(), Broker::new());
    let standin = Standin::install(&mut project, "8.2.1");
    write_scene(&project);
    // Nobody walks by now, so any crossing in the totals is the stored one.
    project.shell(&format!("cp -r '{STATE}' state; rm walk/[0-3]*.png"));
    let waiting = spooled(&project);
    assert!(waiting.iter().any(|(_, payload)| payload.contains("line_cross")));
    broker.start(true);
    configure(&project, &broker);
    let mut running = project.appliance();

    let gate = &running.site().wait_for_status("a result", |status| status["models"]["m"]["results"] != 0)["models"]["m"]
        ["lines"]["gate"];
    assert_eq!(gate["in"].as_u64().unwrap() + gate["out"].as_u64().unwrap(), 1);
    let removes_old =
        |config: &Value| config["components"]["models-old-fps"].as_object().is_some_and(|it| it.len() == 1);
    broker.wait_for_message(DISCOVERY, removes_old);
    let boot = running.wait_for_messages("type", "result", 1)[0]["boot"].clone();
    broker.wait_for_message("tasuki/gate/models/m/result", |result| result["boot"] == boot);
    running.terminate();

    let mut arrived = broker.take_all();
    arrived.retain(|(topic, _)| topic.ends_with("result") || topic.ends_with("events"));
    assert_eq!(arrived[..waiting.len()], waiting);
    assert_eq!(Standin::details(&standin.take_clean_calls(), "build"), [""; 0], "the cached engine is used");
    assert!(!running.log().contains("set aside"));
}
