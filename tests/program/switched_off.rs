//! A model that a command has switched off, across reloads and restarts.

use rustix::process::Signal;

use crate::support::*;

const MODELS: &str = "[models.faces]\nsim_ms = 1\nfps = 20\n[models.cars]\nsim_ms = 1\nfps = 20\n";

fn switch(broker: &Broker, model: &str, is_enabled: bool) {
    broker.wait_for_text("tasuki/gate/status", "online");
    let replies = broker.messages("tasuki/gate/reply").len();
    broker.publish(&format!("tasuki/gate/models/{model}/set"), &format!("{{\"enabled\":{is_enabled}}}"), false);
    let reply = wait_for("a reply", || broker.messages("tasuki/gate/reply").get(replies).cloned());
    assert!(reply["ok"] == true && reply["enabled"] == is_enabled, "{reply}");
}

fn reload(running: &mut Running) {
    let reloads = running.output().matches("\"reloaded\"").count();
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reloaded", reloads + 1);
}

#[track_caller]
fn assert_faces_are_off(running: &mut Running) {
    running.wait_for_results("cars", running.results("cars").len() + 3);
    let before = running.results("faces").len();
    running.wait_for_results("cars", running.results("cars").len() + 5);
    let faces = &running.site().status()["models"]["faces"];
    assert!(
        running.results("faces").len() == before && faces["state"] == "paused" && faces["enabled"] == false,
        "{faces}"
    );
}

#[test]
fn it_stays_off_until_a_command_switches_it_on_or_commands_are_turned_off() {
    let project = Project::new();
    let mut broker = Broker::new();
    broker.start(true);
    let mqtt = broker.table();
    let configure =
        |models: &str, commands: bool| project.configure("sim", &format!("{models}{HTTP}{mqtt}commands = {commands}"));
    configure(MODELS, true);
    let mut running = project.appliance();
    switch(&broker, "faces", false);
    configure(&MODELS.replace("sim_ms = 1", "sim_ms = 2"), true);
    reload(&mut running);
    assert_faces_are_off(&mut running);

    drop(running);
    let mut running = project.appliance();
    assert_faces_are_off(&mut running);
    assert!(running.results("faces").is_empty());
    running.assert_logged(&["model faces stays switched off"]);
    for models in [&MODELS.replace("faces", "other"), MODELS] {
        configure(models, true);
        reload(&mut running);
    }
    assert_faces_are_off(&mut running);

    for commands in [false, true] {
        configure(MODELS, commands);
        reload(&mut running);
        running.wait_for_results("faces", running.results("faces").len() + 3);
    }
    running.terminate();
    project.appliance().wait_for_results("faces", 3);
}

#[test]
fn the_stored_format_opens_and_a_damaged_one_is_refused() {
    let project = Project::new();
    project.configure("sim", &format!("{MODELS}{}commands = true", Broker::new().table()));
    project.write("state/commands.json", r#"{"version":1,"switched_off":["cars","faces"]}"#);
    let running = project.run(&["run", "tasuki.toml", "--print", "--duration", "0.5"], 0);
    assert_eq!(running.output(), "");
    project.write("state/commands.json", "{\"vers");
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["commands.json", "Remove it"]);
}
