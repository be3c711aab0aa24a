//! What the owner of many boxes does, by the steps of `docs/fleet.md`.

use std::os::unix::fs::symlink;

use image::ImageFormat::Jpeg;
use serde_json::Value;

use crate::sources::{BLUE, watching};
use crate::support::mocks::*;
use crate::support::*;

fn sha256sum(project: &Project, files: &str) -> String {
    project.shell(&format!("cat {files} | sha256sum >sum"));
    std::fs::read_to_string(project.path("sum")).unwrap()[..64].into()
}

/// Changes the files in `mount` as Kubernetes changes those of a ConfigMap.
fn mount(project: &Project, version: u32, files: &[(&str, &str)]) {
    for (name, text) in files {
        project.write(&format!("mount/..{version}/{name}"), text);
    }
    symlink(format!("..{version}"), project.path("mount/..data_tmp")).unwrap();
    std::fs::rename(project.path("mount/..data_tmp"), project.path("mount/..data")).unwrap();
    for (name, _) in files {
        symlink(format!("..data/{name}"), project.path(&format!("mount/{name}"))).ok();
    }
    std::fs::remove_dir_all(project.path(&format!("mount/..{}", version - 1))).ok();
}

#[test]
fn a_swapped_link_is_applied_with_no_signal_and_the_check_follows_the_rates() {
    let project = Project::new();
    let main = format!(
        "include = ['site.toml']\nname = 'gate'\nstate_dir = '../state'\n[http]\nlisten = '127.0.0.1:{}'\n",
        free_port()
    );
    let configure = |version: u32, model: &str| {
        let site = format!("[cameras.front]\nsource = 'test://'\nwidth = 64\nheight = 48\n[models.m]\n{model}\n");
        mount(&project, version, &[("box.toml", &main), ("site.toml", &site)]);
    };
    let check = |more: &[&str], status| project.run(&[&["status", "mount/box.toml", "--check"], more].concat(), status);
    configure(1, "sim_ms = 1\nfps = 1");
    check(&[], 1).assert_logged(&["no appliance answers"]);
    let mut running = project.start(&["run", "mount/box.toml", "--watch", "--print"]);
    let site = running.site();
    let first = check(&["--wait", "100", "--json"], 0).messages().remove(0);
    assert_eq!(first["config_sha256"], sha256sum(&project, "mount/site.toml mount/box.toml"));

    configure(2, "sim_ms = 200\nfps = 20");
    check(&[], 1);
    let reloaded = running.wait_for_messages("event", "reloaded", 1).remove(0);
    assert_eq!(reloaded["changed"], serde_json::json!(["models.m.fps", "models.m.sim_ms"]));
    let overloaded = sha256sum(&project, "mount/site.toml mount/box.toml");
    site.wait_for_status("the new checksum", |status| status["config_sha256"] == overloaded);
    check(&[], 1).assert_logged(&["model m", "FPS"]);

    configure(3, "sim_ms = 1\nfsp = 1");
    running.wait_for_messages("event", "reload_failed", 1);
    assert_eq!(site.wait_for_status("the error", |status| status["reloads"] == 2)["config_sha256"], overloaded);
    check(&[], 1).assert_logged(&["the last reload failed", "site.toml:7"]);

    configure(4, "sim_ms = 1\nfps = 1");
    assert_eq!(check(&["--wait", "100", "--json"], 0).messages()[0]["config_sha256"], first["config_sha256"]);
    running.terminate();
    assert_no_gap(&running.results("m"));
}

#[test]
fn a_model_or_its_weights_that_are_replaced_are_loaded_and_show_in_its_checksum() {
    let project = Project::new();
    write_scene(&project);
    project.configure("cpu", &format!("{WALKER}fps = 2\n[models.n]\nsim_ms = 1\nfps = 1\n{HTTP}"));
    let mut running = project.start(&["run", "tasuki.toml", "--watch"]);
    let site = running.site();
    let status = site.status();
    assert_eq!(status["config_sha256"], sha256sum(&project, "tasuki.toml"));
    assert_eq!(status["models"]["m"]["sha256"], sha256sum(&project, "walker.onnx"));
    assert_eq!(status["models"]["n"]["sha256"], Value::Null);

    project.shell("cp crowd.onnx walker.onnx");
    let replaced = sha256sum(&project, "walker.onnx");
    site.wait_for_status("the new model", |status| status["models"]["m"]["sha256"] == replaced);

    project.write("mean.onnx", MeanColor { external: true, ..MeanColor::default() }.onnx());
    project.configure("cpu", &format!("{}fps = 2\n{HTTP}", MeanColor::TABLE));
    site.wait_for_status("the missing weights", |status| status["reload_error"].is_string());
    project.write("mean.onnx.data", [0; 4096]);
    let both = sha256sum(&project, "mean.onnx mean.onnx.data");
    site.wait_for_status("the weights", |status| status["models"]["m"]["sha256"] == both);
    wait_for("the metric", || site.text("/metrics").contains(&format!("sha256=\"{both}\"}} 1")).then_some(()));
    running.terminate();
}

#[test]
fn the_check_waits_for_a_new_token_and_does_not_pass_a_broken_model_that_is_about_to_be_loaded() {
    let project = Project::new();
    write_scene(&project);
    project.write("token", "first");
    let http = format!("[http]\nlisten = '127.0.0.1:{}'\ntoken_file = 'token'", free_port());
    project.configure("cpu", &format!("{WALKER}fps = 1\n{http}"));
    let running = project.start(&["run", "tasuki.toml", "--watch"]);
    running.site();
    project.write("token", "second");
    project.run(&["status", "tasuki.toml", "--check", "--wait", "100"], 0);
    project.shell("head -c 100 crowd.onnx >walker.onnx");
    project.run(&["status", "tasuki.toml", "--check", "--wait", "3"], 1);
}

#[test]
fn a_camera_s_password_comes_from_a_file_or_a_variable_and_is_never_shown() {
    let mut project = watching("");
    project.write("snapshot", picture(BLUE, Jpeg));
    let source = format!("source = 'http://127.0.0.1:{}/snapshot'\n", file_server(&project, None));
    let configure = |project: &Project, camera: &str| {
        project.configure_with("backend = 'cpu'", camera, &format!("{}{HTTP}", MeanColor::TABLE))
    };
    project.write("password", "wrong-one\n");
    configure(&project, &format!("{source}username = 'admin'\npassword_file = 'password'"));
    let mut running = project.start(&["run", "tasuki.toml", "--watch", "--print"]);
    running.wait_for_messages("event", "camera_lost", 1);
    project.write("password", "\u{feff}secret\r\n");
    MeanColor::assert_sees(&running.wait_for_results("m", 1)[0], BLUE, 5.0);
    let shown = running.site().text("/api/status") + &running.log() + &running.output();
    assert!(!shown.contains("secret") && !shown.contains("wrong-one"), "{shown}");
    running.terminate();

    // This server's password has characters that a URL would have to escape.
    let mut server = RtspServer::new(H264);
    server.start();
    let rtsp = format!("source = 'rtsp://127.0.0.1:{}/stream'\n", server.port);
    configure(&project, &format!("{rtsp}username = 'admin'\npassword_env = 'DOOR'"));
    project.set("DOOR", "p@ss/1").appliance().wait_for_results("m", 1);

    for (camera, words) in [
        (format!("{source}password_env = 'DOOR'"), "no `username`"),
        (format!("{source}username = 'admin'\npassword_file = 'secret'"), "and not its content"),
        (format!("{source}username = 'admin'\npassword_env = 'secret'"), "is not set"),
        (server.source() + "username = 'admin'", "a login in its `source` too"),
        ("source = 'test://'\nusername = 'admin'".into(), "`username` is only for an rtsp://"),
    ] {
        configure(&project, &camera);
        let refused = project.run(&["check", "tasuki.toml"], 2);
        refused.assert_logged(&[words]);
        assert!(!refused.log().contains("secret"), "{}", refused.log());
    }
}

/// Runs the commands of that block under that heading of the manual, with the project's folder as the box's root.
fn follow_steps(project: &Project, heading: &str, block: usize) {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/fleet.md")).unwrap();
    let section = page.split_once(&format!("## {heading}\n")).unwrap().1.split("\n## ").next().unwrap();
    let steps = section.split("```sh\n").nth(1 + block).unwrap().split("```").next().unwrap();
    let steps: Vec<&str> = steps.lines().filter(|line| !line.contains("systemctl")).collect();
    project.shell(&steps.join("\n").replace("sudo ", "").replace(" /var/", " var/").replace("-C / ", "-C . "));
}

/// A box whose files are where the package has them.
fn new_box(name: &str, tables: &str) -> (Project, Standin) {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, "8.2.1");
    write_scene(&project);
    project.write("mean.onnx", MeanColor::default().onnx());
    project.shell("mkdir -p etc/tasuki var/lib/tasuki && mv walk *.onnx etc/tasuki");
    let top = format!("name = '{name}'\nstate_dir = '../../var/lib/tasuki'\n{HTTP}");
    let runtime = "[runtime]\nbackend = 'tensorrt'\nfallback = false\nfast_paths = false\n";
    project.write("etc/tasuki/tasuki.toml", format!("{top}{runtime}[cameras.front]\n{tables}"));
    (project, standin)
}

fn start(project: &Project) -> Running {
    project.start(&["run", "etc/tasuki/tasuki.toml", "--print"])
}

fn count_builds(standin: &Standin) -> usize {
    Standin::details(&standin.take_clean_calls(), "build").len()
}

#[test]
fn engines_that_one_box_has_built_serve_its_twin_with_no_build_and_no_compiler() {
    let sliced = MeanColor::TABLE.replace("models.m", "models.sliced");
    let tables = format!("source = 'walk'\nloop = true\n{WALKER}fps = 5\n{sliced}fps = 5\nslices = 2\n");
    let (first, first_standin) = new_box("first", &tables);
    first.run(&["build", "etc/tasuki/tasuki.toml"], 0);
    assert!(count_builds(&first_standin) >= 3);
    follow_steps(&first, "Engines for twins", 0);

    let (mut twin, twin_standin) = new_box("twin", &tables);
    std::fs::rename(first.path("engines.tar.gz"), twin.path("engines.tar.gz")).unwrap();
    drop(first);
    follow_steps(&twin, "Engines for twins", 1);
    let mut running = start(twin.set("CXX", "absent"));
    running.wait_for_results("m", 2);
    running.wait_for_results("sliced", 2);
    let models = running.site().status()["models"].take();
    assert_eq!([&models["m"]["proof"], &models["sliced"]["proof"]], ["proved"; 2]);
    running.terminate();
    assert_eq!(count_builds(&twin_standin), 0);
}

#[test]
fn a_back_up_gives_a_new_box_the_totals_the_history_the_spool_and_the_engines() {
    let mut broker = Broker::new();
    let line = "lines.gate = { from = [0.5, 1], to = [0.5, 0] }";
    let camera = "source = 'walk'\nfps = 10\nrealtime = false";
    let (old, _) = new_box("gate", &format!("{camera}\n{WALKER}{line}\n[history]\n{}", broker.table()));
    let mut running = start(&old);
    running.wait(0);
    let crossing = running.messages().into_iter().find(|message| message["event"] == "line_cross").unwrap();
    follow_steps(&old, "Back-up and restore", 0);
    old.shell("test $(stat -c %a backup.tar.gz) = 600");

    // This box has run with settings of its own, and has lost power, so it has state that must not be mixed in.
    let (new, standin) = new_box("spare", "source = 'test://'\n[models.m]\nsim_ms = 1\n[history]\n");
    new.shell("sed -i \"s/'tensorrt'/'sim'/\" etc/tasuki/tasuki.toml");
    start(&new).wait_for_results("m", 3);
    std::fs::rename(old.path("backup.tar.gz"), new.path("backup.tar.gz")).unwrap();
    drop(old);
    follow_steps(&new, "Back-up and restore", 1);
    broker.start(true);
    // Nobody walks by now, so any crossing is the restored one.
    new.shell("rm etc/tasuki/walk/[0-3]*.png; sed -i 's/realtime = false/loop = true/' etc/tasuki/tasuki.toml");
    let mut running = start(&new);
    let status = running.site().wait_for_status("a result", |status| status["models"]["m"]["results"] != 0);
    let gate = &status["models"]["m"]["lines"]["gate"];
    assert_eq!(gate["in"].as_u64().unwrap() + gate["out"].as_u64().unwrap(), 1);
    assert_eq!(broker.wait_for_message("tasuki/gate/events", |event| event["event"] == "line_cross"), crossing);
    let stored = new.run(&["events", "etc/tasuki/tasuki.toml", "--json"], 0).messages();
    assert!(stored.iter().any(|event| event["event"] == "line_cross" && event["time"] == crossing["time"]));
    running.terminate();
    assert_eq!(count_builds(&standin), 0);
    assert!(!running.log().contains("set aside"));
}
