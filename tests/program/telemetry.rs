//! `tasuki telemetry`, and what the appliance makes of its readings.

use crate::support::*;

#[test]
fn a_log_is_parsed_however_it_was_saved() {
    let project = Project::new();
    let log = "RAM 10/20MB CPU [5%@1,off] GPU@40C\n\nnot a reading\nRAM 11/20MB CPU [6%@1,off] GPU@41.5C VDD_IN 5/6\n";
    let windows = format!("\u{feff}{}", log.replace('\n', "\r\n"));
    let parse = |bytes: &[u8], flag: &str| {
        project.write("log", bytes);
        project.run(&["telemetry", "--parse", "log", flag], 0)
    };
    let clean = parse(log.as_bytes(), "--json");
    assert_eq!(
        clean.messages().iter().map(|it| it["temps_c"]["GPU"].as_f64().unwrap()).collect::<Vec<_>>(),
        [40.0, 41.5]
    );
    clean.assert_logged(&["1 lines had no reading"]);
    let from_a_terminal = log.replace("RAM ", "\x1b[1mRAM\x1b[0m\u{a0}").replace('\n', "\r");
    for bytes in [
        from_a_terminal.into_bytes(),
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(parse(&bytes, "--json").output(), clean.output());
    }
    let csv = parse(log.as_bytes(), "--csv").output();
    assert!(csv.ends_with("temps_c.GPU,power_mw.VDD_IN\ntegrastats,11,20,,6,,,,,41.5,5\n"), "{csv}");
}

#[test]
fn live_readings_come_from_proc_where_there_is_no_tegrastats() {
    let readings = Project::new().run(&["telemetry", "--json", "--count", "2", "--interval", "0.1"], 0).messages();
    assert_eq!(readings.len(), 2);
    assert!(
        readings[1]["source"].as_str().unwrap().starts_with("proc") && readings[1]["ram_total_mb"].as_u64() > Some(100)
    );
}

#[test]
fn a_lowered_rate_names_the_power_mode() {
    let (mut project, mut broker) = (Project::new(), Broker::new());
    broker.start(true);
    project.write_script("nvpmodel", "echo 'NVPM WARN: fan'; echo 'NV Power Mode: MAXQ'; echo 1");
    let path = format!("{}:{}", project.path("").display(), std::env::var("PATH").unwrap());
    project
        .set("PATH", path)
        .configure("sim", &format!("[models.m]\nsim_ms = 60\nfps = 1\n{}commands = true", broker.table()));
    let _running = project.appliance();
    broker.wait_for_message("tasuki/gate/telemetry", |reading| reading["board"]["power_mode"] == "MAXQ");
    broker.publish("tasuki/gate/models/m/set", r#"{"fps":30}"#, false);
    let event = broker.wait_for_message("tasuki/gate/events", |event| event["event"] == "rate_lowered");
    assert_eq!(event["cause"], "the power mode is MAXQ, not MAXN");
}
