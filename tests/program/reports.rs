//! `tasuki report`, `/api/report` and `today`.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_command_the_route_and_today_agree_in_local_time_and_outlast_a_restart() {
    let mut project = Project::new();
    // It is 23:50 on 4 January there.
    set_wall_clock(&mut project, "@2027-01-04 23:50:00");
    project.set("TZ", "IST-5:30");
    write_scene(&project);
    let rest = format!(
        "[cameras.idle]\nsource = 'test://'\nwidth = 64\nheight = 48\nfps = 1\n[models.idle]\nsim_ms = 1\ncamera = 'idle'\n\
         {WALKER}camera = 'front'\nlabels = ['=1+1']\nzones.middle.polygon = [[0.3, 0], [0.7, 0], [0.7, 1], [0.3, 1]]\n\
         lines.door = {{ from = [0.5, 1], to = [0.5, 0] }}\n[history]\n{HTTP}"
    );
    project.configure_with("backend = 'cpu'", &WALK.replace("loop = true\n", ""), &rest);
    let walk = || {
        let mut running = project.appliance();
        let stay = running.wait_for_messages("event", "zone_leave", 1)[0]["duration_s"].clone();
        running.wait_for_messages("event", "camera_ended", 1);
        (running, stay)
    };
    walk().0.terminate();
    let (mut running, stay) = walk();
    let site = running.site();
    let today =
        json!({"in": 2, "out": 2, "mean_stay_s": stay, "longest_stay_s": stay, "since": "2027-01-03T18:30:00.000Z"});
    let model = &site.status()["models"]["m"];
    assert_eq!([&model["zones"]["middle"]["today"], &model["lines"]["door"]["today"]["in"]], [&today, &json!(2)]);

    let report: Value = serde_json::from_str(&site.text("/api/report?by=hour")).unwrap();
    let zone = json!({
        "start": "2027-01-04T23:00:00+05:30", "model": "m", "camera": "front", "zone": "middle", "label": "=1+1",
        "in": 2, "out": 2, "mean_stay_s": stay, "longest_stay_s": stay,
    });
    assert_eq!(
        [&report["rows"][0], &report["rows"][1]["line"], &report["rows"][2]],
        [&zone, &json!("door"), &Value::Null]
    );
    assert_eq!(project.run(&["report", "tasuki.toml", "--by", "hour", "--json"], 0).messages(), [report]);
    let csv = project.run(&["report", "tasuki.toml", "--by", "day", "--place", "door", "--csv"], 0).output();
    let heading = "start,model,camera,zone,line,label,in,out,mean_stay_s,longest_stay_s";
    assert_eq!(csv, format!("{heading}\n2027-01-04T00:00:00+05:30,m,front,,door,'=1+1,2,0,,\n"));
    assert_eq!(site.text("/api/report?by=day&place=door&format=csv"), csv);
    assert_eq!(project.run(&["report", "tasuki.toml", "--since", "2027-01-05"], 0).output(), "");
    for path in ["/api/report?by=week", "/api/report?attribute=a", "/api/events/counts?attribute=a"] {
        assert_eq!(site.ask(path, "").0, 400, "{path}");
    }

    set_wall_clock(&mut project, "@2027-01-05 00:00:10");
    let status = site.wait_for_status("midnight", |status| status["models"]["m"]["lines"]["door"]["today"]["in"] == 0);
    assert_eq!(status["models"]["m"]["lines"]["door"]["in"], 2);
    running.terminate();
}

#[test]
fn a_released_history_is_reported_without_being_changed() {
    let project = Project::new();
    let released =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/82bdb43/history.sqlite")).unwrap();
    let path = project.write("state/history.sqlite", &released);
    project.configure("sim", "[models.m]\nsim_ms = 1\n[history]");
    let count =
        |event: &str| project.run(&["events", "tasuki.toml", "--json", "--event", event], 0).messages().len() as u64;
    let report = project.report("report");
    let total =
        |field: &str| report["rows"].as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!(total("in") + total("out"), count("line_cross") + count("zone_enter") + count("zone_leave"));
    assert!(total("in") > 0 && std::fs::read(path).unwrap() == released);
}
