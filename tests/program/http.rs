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
    let models = format!(
        "{WALKER}labels = ['{LABEL}']\n{places}\n[models.n]\nsim_ms = 5\nfps = 4\n{mqtt}{TEGRASTATS}[webhooks.w]\nurl = 'http://127.0.0.1:1/'\n[history]\n{http}"
    );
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
fn each_loss_and_each_failure_to_write_fires_one_alert_and_health_fires_none() {
    let rules = format!("{}/deploy/monitoring/alerts.yml", env!("CARGO_MANIFEST_DIR"));
    let mut cases = Vec::new();
    let mut add = |metric: &str, values: &str, fires: bool| {
        let firing = if fires { json!([{"labels": "{}", "value": 1}]) } else { json!([]) };
        cases.push(json!({
            "name": format!("{metric} {values}"),
            "interval": "1m",
            "input_series": [
                {"series": format!("tasuki_{metric}{{instance='a'}}"), "values": values},
                {"series": "tasuki_uptime_seconds{instance='a'}", "values": "10+60x15"},
            ],
            "promql_expr_test": [{"expr": "count(ALERTS{alertstate='firing'})", "eval_time": "15m", "exp_samples": firing}],
        }));
    };
    for metric in ["spool_up", "history_up", "totals_up", "state_files_up", "webhook_up"] {
        add(metric, "0x15", true);
        add(metric, "1x15", false);
    }
    let replaced = ["spool", "history", "totals", "state_files"].map(|file| format!("{file}_replaced_total"));
    for metric in replaced.iter().map(String::as_str).chain(["mqtt_refusing", "clock_unset", "camera_impaired"]) {
        add(metric, "1x15", true);
        add(metric, "0x15", false);
    }
    for lost in [
        "dropped_events",
        "model_dropped_results",
        "webhook_dropped_events",
        "webhook_dropped_snapshots",
        "mqtt_dropped_messages",
        "mqtt_dropped_snapshots",
        "history_dropped_events",
        "history_dropped_snapshots",
        "print_dropped_lines",
    ] {
        add(&format!("{lost}_total"), "0+1x15", true);
        add(&format!("{lost}_total"), "0x15", false);
    }
    let project = Project::new();
    project.write("cases.yml", json!({"rule_files": [rules], "tests": cases}).to_string());
    project.shell("promtool test rules cases.yml");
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

/// Returns the status of the answer to a request with that head.
fn status_of(site: &Site, head: &[u8]) -> u16 {
    let mut stream = TcpStream::connect(&site.0).unwrap();
    stream.write_all(&[head, b"\r\nConnection: close\r\n\r\n"].concat()).unwrap();
    Site::answer(stream).0
}

#[test]
fn a_host_that_is_odd_and_a_request_from_another_sites_page_are_refused() {
    let project = Project::new();
    project.configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 2\n{HTTP}"));
    let running = project.appliance();
    let site = running.site();
    site.picture("front");
    for head in [
        &b"GET /api/status HTTP/1.1\r\nHost: ex\xe4mple.com"[..],
        b"GET / HTTP/1.1\r\nHost: localhost\xc2\xa0",
        b"GET /api/status HTTP/1.1\r\nHost:",
        b"GET /api/status HTTP/1.1\r\nHost: localhost\r\nHost: example.com",
        b"GET /api/status HTTP/1.1\r\nHost: localhost:example.com",
        b"GET http://example.com/api/status HTTP/1.1\r\nHost: localhost",
        b"GET /api/status HTTP/1.1\r\nHost: localhost\r\nOrigin: http://localhost\r\nOrigin: http://example.com",
        b"GET /api/status HTTP/1.1\r\nHost: localhost\r\nReferer: http://ex\xe4mple.com/",
    ] {
        assert_eq!(status_of(&site, head), 403, "{}", head.escape_ascii());
    }
    assert_eq!(status_of(&site, b"GET http://localhost/healthz HTTP/1.1\r\nHost: localhost"), 200);
    for without_host in ["GET /healthz HTTP/1.0", "GET /metrics HTTP/1.0", "GET /api/status HTTP/1.1"] {
        assert_eq!(status_of(&site, without_host.as_bytes()), 200, "{without_host}");
    }

    let link = "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: navigate\r\nSec-Fetch-Dest: document";
    let embedded = [
        "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: no-cors\r\nSec-Fetch-Dest: image".into(),
        link.replace("document", "iframe"),
        "Sec-Fetch-Site: same-site".into(),
        "Referer: http://example.com/".into(),
        format!("Referer: http://{}.example.com/", site.0),
        "Origin: null".into(),
    ];
    let allowed = [
        link.into(),
        "Referer: http://example.com/\r\nAccept: text/html,*/*".into(),
        format!("Referer: http://{}/", site.0),
        // A proxy has changed `Host`.
        "Sec-Fetch-Site: same-origin\r\nReferer: https://gate.example/".into(),
    ];
    let data = ["/cameras/front/snapshot.jpg", "/cameras/front/view.json", "/api/status", "/api/events", "/metrics"];
    for path in data {
        for headers in &embedded {
            assert_eq!(site.ask(path, &format!("{headers}\r\n")).0, 403, "{path}: {headers}");
        }
    }
    for path in ["/", "/cameras/front/snapshot.jpg", "/api/status"] {
        for headers in &allowed {
            assert_eq!(site.ask(path, &format!("{headers}\r\n")).0, 200, "{path}: {headers}");
        }
    }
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
    for headers in ["Sec-Fetch-Site: cross-site", "Host: g\u{e4}te.example"] {
        let headers = format!("{headers}\r\nAuthorization: Bearer hunter2\r\n");
        assert_eq!(site.ask("/cameras/front/snapshot.jpg", &headers).0, 403, "{headers}");
    }
    project.run(&["status", "--address", &site.0], 2).assert_logged(&["needs its token"]);
    let status = project.run(&["status", "tasuki.toml", "--address", &site.0, "--json"], 0).output();
    assert!(status.contains("\"models\"") && !(status + &running.log()).contains("hunter"));
}
