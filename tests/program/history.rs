//! The history: through HTTP and `tasuki events`, and across crashes, reloads and a full disk.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const LABEL: &str = "=1+1, \"猫\"";

fn configure(project: &Project, rest: &str) {
    let model = format!(
        "{WALKER}labels = ['{LABEL}']\nfps = 100\nsnapshots = ['line_cross']\n\
         [models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n{HTTP}{rest}"
    );
    project.configure_with("backend = 'cpu'", WALK, &model);
}

fn ask(site: &Site, query: &str) -> Value {
    let answer = || Some(site.ask(&format!("/api/events?{query}"), "")).filter(|(status, _)| *status == 200);
    serde_json::from_slice(&wait_for("the history", answer).1).unwrap()
}

fn wait_for_crossings(site: &Site, count: usize) -> Vec<Value> {
    wait_for("crossings", || {
        ask(site, "event=line_cross")["events"].as_array().filter(|found| found.len() >= count).cloned()
    })
}

#[test]
fn events_are_found_again_after_a_kill() {
    let project = Project::new();
    write_scene(&project);
    configure(&project, "[history]");
    project.run(&["events", "tasuki.toml"], 2).assert_logged(&["there is no history", "[history]"]);
    let running = project.appliance();
    let site = running.site();
    let crossings = wait_for_crossings(&site, 3);
    let first = crossings.last().unwrap();

    let picture =
        image::load_from_memory(&site.ask(first["snapshot_url"].as_str().unwrap(), "").1).unwrap().into_rgb8();
    let [on_the_line, beside_it] = [240, 200].map(|x| picture[(x, 300)].0[2]);
    assert!(on_the_line > 100 && beside_it < 40, "the line is drawn: {on_the_line} {beside_it}");
    let mut published = running.messages().into_iter().find(|message| message["event"] == "line_cross").unwrap();
    published.as_object_mut().unwrap().remove("snapshot").unwrap();
    (published["id"], published["snapshot_url"]) = (first["id"].clone(), first["snapshot_url"].clone());
    assert_eq!(&published, first);

    let until = format!("until={}", crossings[0]["time"].as_str().unwrap());
    let page = ask(&site, &format!("event=line_cross&model=m&camera=front&since=1h&limit=1&{until}"));
    let rest = ask(&site, &format!("event=line_cross&next={}", page["next"].as_str().unwrap()));
    assert_eq!((&page["events"], &rest), (&json!(crossings[1..2]), &json!({"events": crossings[2..], "next": null})));
    let label: String = url::form_urlencoded::byte_serialize(LABEL.as_bytes()).collect();
    assert_eq!(ask(&site, &format!("place=gate&label={label}&{until}"))["events"], json!(crossings[1..]));
    assert_eq!(
        ask(&site, &format!("direction=in&since=2026-05-01T14:00:00+02:00&{until}"))["events"],
        json!(crossings[1..])
    );
    assert_eq!(ask(&site, "direction=out")["events"], json!([]));
    assert_eq!(ask(&site, "label=%27+OR+1%3D1+--")["events"], json!([]));
    for query in ["since=soon", "until=2026-02-31", "limit=0", "next=x", "lable=person", "direction=up", "by=colour"] {
        assert_eq!(site.ask(&format!("/api/events?{query}"), "").0, 400, "{query}");
    }

    drop(running);
    let listed = |flags: &[&str]| {
        project.run(&[&["events", "tasuki.toml", "--event", "line_cross", "--since", "1h"], flags].concat(), 0)
    };
    assert!(listed(&["--json"]).messages().ends_with(&crossings));
    assert!(listed(&["--limit", "1"]).output().trim_end().ends_with("gate in"));
    assert!(listed(&["--direction", "out"]).output().is_empty());
    assert!(listed(&["--until", "20260501"]).output().is_empty());
    assert!(listed(&["--until", "20990501", "--direction", "in", "--json"]).messages().ends_with(&crossings));
    project.run(&["events", "tasuki.toml", "--since", "2026-02-31"], 2).assert_logged(&["that the calendar has"]);
    let csv = listed(&["--csv"]).output();
    let row: std::collections::BTreeMap<String, String> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().last().unwrap().unwrap();
    assert_eq!([&row["label"], &row["line"], &row["position_s"]], [&format!("'{LABEL}"), "gate", "2.125"]);
}

#[test]
fn a_reload_starts_the_history_and_a_damaged_file_stops_nothing() {
    let project = Project::new();
    write_scene(&project);
    configure(&project, "");
    project.write("state/history.sqlite", "not a database, but long enough to have a header");
    let mut running = project.appliance();
    let site = running.site();
    wait_for_crossings(&site, 1);
    assert!(site.status()["history"].is_null(), "without [history] they are in memory");

    configure(&project, "[history]\nlimit = '1MiB'\ndays = 30");
    running.signal(Signal::HUP);
    let status = site.wait_for_status("the history", |status| status["history"]["bytes"].as_u64() > Some(0));
    assert_eq!(status["history"]["limit_bytes"], 1 << 20);
    running.wait_for_log("has been set aside");
    wait_for_crossings(&site, 1);
    running.terminate();
    let last_printed = running.messages().into_iter().rfind(|message| message["type"] == "event").unwrap();
    let stored = project.run(&["events", "tasuki.toml", "--json"], 0).messages();
    assert!(stored.iter().any(|event| event["seq"] == last_printed["seq"]), "what waited is stored at the end");
}

#[test]
fn on_a_small_disk_it_leaves_the_spool_its_room_and_outlasts_the_disk_filling_up() {
    let project = Project::new();
    write_scene(&project);
    // There is room for the spool, and for about 150 KiB of history.
    let mqtt = format!("{}spool_limit = '16MiB'\n", Proxy::start(0, Traffic::IsCut).table());
    configure(&project, &format!("{mqtt}[history]\nlimit = '1MiB'"));
    let mut running = project.appliance_after("mkdir state; mount -t tmpfs -o size=18200k small state");
    let site = running.site();
    let disk = format!("/proc/{}/cwd/state", running.id());
    let status = site.wait_for_status("a cramped history", |status| status["history"]["error"].is_string());
    assert!(status["history"]["error"].as_str().unwrap().contains("kept free for the spool"), "{status}");
    let size = |name: &str| std::fs::metadata(format!("{disk}/{name}")).unwrap().len();
    let room = rustix::fs::statvfs(&disk).unwrap();
    assert!(room.f_bavail * room.f_frsize + size("spool.sqlite") >= 16 << 20);

    project.shell(&format!("! cat /dev/zero >{disk}/filler"));
    let results = site.status()["models"]["m"]["results"].as_u64().unwrap();
    running.wait_for_messages("type", "result", results as usize + 200);
    std::fs::remove_file(format!("{disk}/filler")).unwrap();
    let seq = running.messages().into_iter().rfind(|message| message["type"] == "event").unwrap()["seq"].as_u64();
    wait_for("new events", || (ask(&site, "limit=1")["events"][0]["seq"].as_u64() > seq).then_some(()));
    running.terminate();
}

#[test]
fn a_live_camera_loses_no_event_to_a_disk_with_slow_syncs() {
    let mut project = Project::new();
    write_swayers(&project, 100);
    // Twenty people cross each of these lines ten times a second.
    let lines = ["a", "b", "c"].map(|name| format!("lines.{name} = {{ from = [0.5, 1], to = [0.5, 0] }}\n")).concat();
    let camera = "source = 'sway'\nloop = true\nfps = 30";
    project.configure_with("backend = 'cpu'", camera, &format!("{SWAYERS}{lines}snapshots = true\n[history]"));
    let mut running = project.slow_down_syncs(Duration::from_millis(100)).appliance();
    running.wait_for_messages("type", "event", 3000);
    running.terminate();
    let printed = running.messages().iter().filter(|message| message["type"] == "event").count();
    assert_eq!(project.run(&["events", "tasuki.toml", "--json"], 0).messages().len(), printed);
}

#[test]
fn events_that_a_stuck_disk_has_not_taken_at_the_deadline_are_counted_and_the_status_is_1() {
    let mut project = Project::new();
    write_scene(&project);
    let mqtt = Proxy::start(0, Traffic::IsCut).table();
    let line = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n";
    project.configure_with("backend = 'cpu'", WALK, &format!("{WALKER}{line}{HTTP}{mqtt}[history]"));
    let mut running = project.slow_down_syncs(Duration::ZERO).appliance();
    let site = running.site();
    wait_for("a stored event", || ask(&site, "")["events"].get(0).map(drop));
    project.slow_down_syncs(Duration::from_secs(600));
    let tracks = running.wait_for_messages("event", "track_start", 1).len();
    running.wait_for_messages("event", "track_start", tracks + 2);
    running.signal(Signal::TERM);
    running.wait(1);
    running.assert_logged(&["the latest totals of zones and lines were lost"]);

    let log = running.log();
    let count_before = |phrase: &str| -> usize {
        let (before, _) = log.split_once(phrase).unwrap_or_else(|| panic!("{phrase:?} is not in: {log}"));
        before.rsplit(' ').next().unwrap().parse().unwrap()
    };
    let printed = running.messages();
    let printed_events = printed.iter().filter(|message| message["type"] == "event").count();
    let stored = project.slow_down_syncs(Duration::ZERO).run(&["events", "tasuki.toml", "--json"], 0).messages().len();
    // The transaction that is stuck counts as lost, though it may be in its last sync and have reached the file.
    let lost = count_before(" events were lost, since the history");
    assert!(stored < printed_events && (printed_events - stored..printed_events).contains(&lost), "{log}");
    assert!(count_before(" results and events were lost, since they could not be spooled") > 0);
}

/// Returns how many events the sums have of those that match.
fn count(site: &Site, query: &str) -> u64 {
    let counts: Value = serde_json::from_str(&site.text(&format!("/api/events/counts?{query}"))).unwrap();
    let hours = counts["hours"].as_array().unwrap();
    hours.iter().flat_map(|hour| hour["labels"].as_object().unwrap().values()).filter_map(Value::as_u64).sum()
}

fn stored(project: &Project, flags: &[&str]) -> Vec<Value> {
    project.run(&[&["events", "tasuki.toml", "--json"], flags].concat(), 0).messages()
}

fn printed_events(running: &Running) -> usize {
    running.messages().iter().filter(|message| message["type"] == "event").count()
}

#[test]
fn no_wall_clock_deletes_an_event_and_those_from_1970_get_their_true_time() {
    let mut project = Project::new();
    write_scene(&project);
    configure(&project, "[history]\ndays = 30");
    let began = SystemTime::now() - Duration::from_secs(1);
    let in_1970 = format!("-{}", began.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() - 1000);
    set_wall_clock(&mut project, &in_1970);
    let mut first = project.appliance();
    let crossing = wait_for_crossings(&first.site(), 1).pop().unwrap();
    assert!(crossing["time"].as_str().unwrap().starts_with("1970") && crossing["clock_unset"] == true, "{crossing}");
    first.terminate();

    // The clock is set during the next run, and is then wrong again in each direction.
    let mut second = project.appliance();
    let site = second.site();
    for clock in [in_1970.as_str(), "+0", "+10y", "+0", "+90d", "-10y", "+0"] {
        set_wall_clock(&mut project, clock);
        let seq = second.wait_for_messages("type", "event", printed_events(&second) + 1).pop().unwrap()["seq"].clone();
        let all_made = printed_events(&first) as u64 + seq.as_u64().unwrap();
        wait_for("the event in the history", || (count(&site, "") > all_made).then_some(()));
    }
    wait_for("the true times", || (count(&site, "until=1d") + count(&site, "since=2036-01-01") == 0).then_some(()));
    second.terminate();

    // A clock that is 90 days ahead is believed, so its events are found only with an `until`.
    let events = stored(&project, &["--since", "1h", "--until", "2036-01-01"]);
    assert_eq!(events.len(), printed_events(&first) + printed_events(&second));
    assert!(events.iter().all(|event| event.get("clock_unset").is_none()));
    let redated = events.iter().find(|event| event["id"] == crossing["id"]).unwrap();
    let time = humantime::parse_rfc3339(redated["time"].as_str().unwrap()).unwrap();
    assert!((began..SystemTime::now()).contains(&time), "{redated}");
}

#[test]
fn what_expires_is_erased_and_a_deleted_file_is_made_again() {
    let project = Project::new();
    write_scene(&project);
    configure(&project, "[history]");
    let mut running = project.appliance();
    let site = running.site();
    let crossing = wait_for_crossings(&site, 1).pop().unwrap();
    let snapshot_url = crossing["snapshot_url"].as_str().unwrap();
    std::fs::remove_file(project.path("state/history.sqlite")).unwrap();
    let status = site.wait_for_status("the new file", |status| status["history"]["replaced"] == 1);
    assert!(status["history"]["error"].as_str().unwrap().contains("was deleted"), "{status}");
    assert_eq!(status["history"]["whole_since"]["events"], Value::Null);
    let more = wait_for_crossings(&site, 1).len() + 1;
    assert_eq!(wait_for_crossings(&site, more).last(), Some(&crossing));
    let metrics = site.text("/metrics");
    assert!(metrics.contains("tasuki_history_replaced_total 1\n") && metrics.contains("tasuki_history_up 1\n"));
    assert_eq!(site.ask(snapshot_url, "").0, 200);
    running.terminate();

    let holds = |name: &str, trace: &str| {
        String::from_utf8_lossy(&std::fs::read(project.path("state").join(name)).unwrap()).contains(trace)
    };
    let traces = ["JFIF", "track_id"];
    assert!(traces.iter().all(|trace| holds("history.sqlite", trace)));
    let crossings = stored(&project, &["--event", "line_cross"]).len() as u64;
    project.configure("sim", &format!("[models.m]\nsim_ms = 1\nfps = 1\n{HTTP}[history]\ndays = 0.00001"));
    let running = project.appliance();
    let site = running.site();
    site.wait_for_status("the expiry", |status| status["history"]["whole_since"]["events"].is_string());
    for name in ["history.sqlite", "history.sqlite-journal"] {
        wait_for("the erasing", || (!traces.iter().any(|trace| holds(name, trace))).then_some(()));
    }
    assert_eq!(site.ask(snapshot_url, "").0, 404);
    assert_eq!(count(&site, "place=gate&direction=in"), crossings);
}

#[test]
fn on_a_full_disk_old_snapshots_and_events_make_room_and_each_is_counted() {
    let project = Project::new();
    write_swayers(&project, 30);
    let configure = |camera: &str| {
        let line = "lines.gate = { from = [0.5, 1], to = [0.5, 0] }\nsnapshots = ['track_start']\ncamera = 'front'\n";
        let live =
            "[cameras.live]\nsource = 'sway/0000.png'\nfps = 1\n[models.n]\ncamera = 'live'\nsim_ms = 1\nfps = 1\n";
        project.configure_with("backend = 'cpu'", camera, &format!("{SWAYERS}{line}{live}{HTTP}[history]"));
    };
    configure("source = 'sway/0000.png'\nfps = 10");
    // This leaves the file about 200 KiB, beside its journal and what is kept free.
    let mut running = project.appliance_after("mkdir state; mount -t tmpfs -o size=5360k small state");
    let site = running.site();
    wait_for("the snapshots", || ask(&site, "event=track_start")["events"].get(SWAYER_COUNT - 1).map(drop));
    project.shell(&format!("! cat /dev/zero >/proc/{}/cwd/state/filler", running.id()));
    configure("source = 'sway'\nfps = 30\nrealtime = false");
    running.signal(Signal::HUP);
    let ended = running.wait_for_messages("event", "camera_ended", 1).remove(0);
    wait_for("the last event", || ask(&site, "event=camera_ended")["events"].get(0).map(drop));

    let history = site.wait_for_status("an empty queue", |status| status["history"]["waiting"] == 0)["history"].clone();
    let dropped = history["dropped"].as_u64().unwrap();
    assert!(dropped > 0 && history["dropped_snapshots"].as_u64() >= Some(SWAYER_COUNT as u64), "{history}");
    assert!(history["error"].is_string() && site.text("/metrics").contains("tasuki_history_up 0\n"));
    let mut kept = ask(&site, "limit=1000")["events"].as_array().unwrap().clone();
    kept.retain(|event| event["seq"].as_u64() <= ended["seq"].as_u64());
    assert_eq!(kept.len() as u64 + dropped, ended["seq"].as_u64().unwrap() + 1);
    let crossings_each_way = 15 * SWAYER_COUNT as u64;
    assert_eq!([count(&site, "direction=in"), count(&site, "direction=out")], [crossings_each_way; 2]);
}
