//! The status, the metrics and the snapshots.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::support::*;

const LABEL: &str = r#"<img src=x onerror="window.broken=1"> \ 猫"#;

fn start(project: &Project, http: &str) -> Running {
    write_scene(project);
    project.write_script(
        "tegrastats",
        "while echo 'RAM 5/9MB CPU [3%,off] GR3D_FREQ 7%@99 GPU@41.5C VDD_IN 2500/1'; do sleep 0.1; done",
    );
    let places = "[models.m.zones.door]\npolygon = [[0.6, 0.5], [1, 0.5], [1, 1], [0.6, 1]]\n[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]";
    let mqtt = Proxy::start(0, Traffic::IsCut).table();
    let models =
        format!("{WALKER}labels = ['{LABEL}']\n{places}\n[models.n]\nsim_ms = 5\nfps = 4\n{mqtt}{TEGRASTATS}{http}");
    project.configure_with(
        "backend = 'cpu'",
        "source = 'walk'\nloop = true\nfps = 20\nwidth = 480\nheight = 320",
        &models,
    );
    project.appliance()
}

#[test]
fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let project = Project::new();
    let running = start(&project, HTTP);
    let site = running.site();
    site.wait_for_status("counts", |status| {
        status["models"]["m"]["zones"]["door"]["out"].as_u64() > Some(0) && status["gpu_mhz"] == 99
    });
    let metrics = wait_for("the metrics", || {
        Some(site.text("/metrics")).filter(|text| text.contains("line_crossings") && text.contains("watts"))
    });
    assert!(
        metrics.contains(r#"tasuki_model_target_fps{model="n",camera="front"} 4"#)
            && metrics.contains("tasuki_power_watts{rail=\"VDD_IN\"} 2.5")
    );
    project.write("metrics", &metrics);

    let read = |name: &str| {
        std::fs::read_to_string(format!("{}/deploy/monitoring/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let alerts = read("alerts.yml");
    let dashboard = read("grafana.json");
    let panels: serde_json::Value = serde_json::from_str(&dashboard.replace("$__rate_interval", "5m")).unwrap();
    let queries = panels["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules: Vec<_> = queries
        .enumerate()
        .map(|(index, query)| json!({"record": format!("q{index}"), "expr": query["expr"]}))
        .collect();
    project.write("queries.yml", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    project.write("alerts.yml", &alerts);
    project.shell("promtool check metrics <metrics; promtool check rules alerts.yml queries.yml");
    for name in (alerts + &dashboard)
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("tasuki_"))
    {
        assert!(metrics.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "there is no metric {name}");
    }
}

#[test]
fn loopback_serves_only_localhost_and_idle_clients_shut_nobody_out() {
    let project = Project::new();
    let mut running = start(&project, HTTP);
    let site = running.site();
    let mut idle: Vec<TcpStream> = (0..300).map(|_| TcpStream::connect(&site.0).unwrap()).collect();
    idle.iter_mut().for_each(|stream| drop(stream.write_all(b"GET / HT")));
    assert_eq!(site.text("/healthz"), "ok\n");
    wait_for("the idle connections go", || (running.resources()[1] < 200).then_some(()));
    for (host, status) in [("localhost:1", 200), ("[::1]", 200), ("example.com", 403), ("127.0.0.1.example.com", 403)] {
        assert_eq!(site.ask("/api/status", &format!("Host: {host}\r\n")).0, status, "{host}");
    }
    assert_eq!(site.ask("/healthz", "Content-Length: 65537\r\n").0, 413);
    assert_eq!(site.ask("/cameras/back/snapshot.jpg", "").0, 404);
    running.wait_for_results("m", 2);
    let picture = site.picture("front");
    assert_eq!((picture.width(), picture.height()), (480, 320));

    let second = Project::new();
    second.configure("sim", &format!("[models.m]\nsim_ms = 1\n[http]\nlisten = '{}'", site.0));
    second.run(&["run", "tasuki.toml"], 1).assert_logged(&["is in use", "Set another `listen`"]);
    let shown = second.run(&["status", "tasuki.toml"], 0).output();
    assert!(
        ["gate: up", "m, line gate:", "camera front: running", "not connected"].iter().all(|part| shown.contains(part)),
        "{shown}"
    );
    let mut watching = second.start(&["status", "--address", &site.0, "--watch", "--json"]);
    watching.wait_for_messages("device", "gate", 2);
    running.terminate();
    wait_for("the loss", || watching.output().contains("no appliance answers").then_some(()));
    second.run(&["status", "tasuki.toml"], 1).assert_logged(&["no appliance answers"]);
}

#[test]
fn a_token_is_needed_where_one_is_set() {
    let project = Project::new();
    project.write("token", "\u{feff}hunter2\r\n");
    let running = start(&project, &format!("{HTTP}token_file = 'token'"));
    let site = running.site();
    for path in ["/", "/metrics", "/cameras/front/snapshot.jpg", "/absent"] {
        assert_eq!([site.ask(path, "").0, site.ask(path, "Authorization: Bearer hunter3\r\n").0], [401; 2]);
    }
    assert_eq!(site.ask("/", "Host: gate.example\r\nAuthorization: Basic eDpodW50ZXIy\r\n").0, 200);
    project.run(&["status", "--address", &site.0], 2).assert_logged(&["needs its token"]);
    let status = project.run(&["status", "tasuki.toml", "--address", &site.0, "--json"], 0).output();
    assert!(status.contains("\"models\"") && !(status + &running.log()).contains("hunter"));
}
