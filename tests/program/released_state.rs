//! State folders as earlier releases wrote them, less the compiled shim, the lock and SQLite's idle journals.
//!
//! For `tests/released/317eed8`, that release ran the configuration in `configure` with one more model called `old`,
//! and then lost its broker.
//!
//! For `tests/released/82bdb43`, that release first exited once for its camera `front`. It then ran the configuration
//! in `configure_82bdb43` with one more model called `old`, lost its broker, and played the folder `walk` once.
//! `82bdb43-events.jsonl` is what its own `tasuki events --json` printed afterwards.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
const DISCOVERY: &str = "homeassistant/device/tasuki-gate/config";

fn configure(project: &Project, broker: &Broker) {
    let line = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]";
    project.configure_with(
        "backend = 'tensorrt'\nfallback = false",
        "source = 'walk'\nfps = 10\nloop = true",
        &format!(
            "{WALKER}labels = 'coco'\nfps = 10\nslices = 1\n{line}\n{HTTP}{}home_assistant = true",
            broker.table()
        ),
    );
}

fn spooled(project: &Project) -> Vec<(String, String)> {
    let spool = rusqlite::Connection::open(project.path("state/spool.sqlite")).unwrap();
    let all = "SELECT topic, CAST(payload AS TEXT), number FROM results \
        UNION SELECT topic, CAST(payload AS TEXT), number FROM events ORDER BY number";
    let mut query = spool.prepare(all).unwrap();
    query.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap().map(Result::unwrap).collect()
}

/// Events go ahead of old results, and each of the two keeps its own order.
fn assert_arrived_first(arrived: &[(String, String)], waiting: &[(String, String)]) {
    for topic_end in ["result", "events"] {
        let is_of_kind = |(topic, _): &&(String, String)| topic.ends_with(topic_end);
        let waiting: Vec<_> = waiting.iter().filter(is_of_kind).collect();
        let arrived: Vec<_> = arrived.iter().filter(is_of_kind).take(waiting.len()).collect();
        assert_eq!(arrived, waiting);
    }
}

#[test]
fn a_state_folder_of_the_first_release_opens_whole() {
    let mut project = Project::new();
    let mut broker = Broker::new();
    let standin = Standin::install(&mut project, "8.2.1");
    write_scene_without_names(&project);
    // Nobody walks by now, so any crossing in the totals is the stored one.
    project.shell(&format!("cp -r '{RELEASED}/317eed8' state; rm walk/[0-3]*.png"));
    let waiting = spooled(&project);
    assert!(waiting.iter().any(|(_, payload)| payload.contains("line_cross")));
    broker.start(true);
    configure(&project, &broker);
    let mut running = project.appliance();

    let gate = &running.site().wait_for_status("a result", |status| status["models"]["m"]["results"] != 0)["models"]["m"]
        ["lines"]["gate"];
    assert_eq!(gate["in"].as_u64().unwrap() + gate["out"].as_u64().unwrap(), 1);
    let removes_old = |config: &Value| {
        config["components"]["models-old-fps"].as_object().is_some_and(|component| component.len() == 1)
    };
    broker.wait_for_message(DISCOVERY, removes_old);
    let boot = running.wait_for_messages("type", "result", 1)[0]["boot"].clone();
    broker.wait_for_message("tasuki/gate/models/m/result", |result| result["boot"] == boot);
    running.terminate();

    assert_arrived_first(&broker.take_all(), &waiting);
    assert_eq!(Standin::details(&standin.take_clean_calls(), "build"), [""; 0], "the cached engine is used");
    assert!(!running.log().contains("set aside"));
}

fn configure_82bdb43(project: &Project, broker: &Broker) {
    let places = "[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n\
        [models.m.zones.porch]\npolygon = [[0.2, 0], [0.8, 0], [0.8, 1], [0.2, 1]]\n";
    let model = format!(
        "{WALKER}labels = 'coco'\nfps = 10\nslices = 1\npublish = 'changes'\nsnapshots = ['line_cross']\n{places}"
    );
    project.configure_with(
        "backend = 'tensorrt'\nfallback = false",
        // Nobody is in this picture, so every count is a stored one.
        "source = 'walk/59.png'\nfps = 10",
        &format!("{model}{HTTP}[history]\n{}home_assistant = true", broker.table()),
    );
}

fn project_with_82bdb43_state() -> Project {
    let project = Project::new();
    write_scene_without_names(&project);
    project.shell(&format!("cp -r '{RELEASED}/82bdb43' state"));
    project
}

#[test]
fn a_state_folder_of_82bdb43_opens_whole_with_its_history() {
    let mut project = project_with_82bdb43_state();
    let mut broker = Broker::new();
    let standin = Standin::install(&mut project, "8.2.1");
    let waiting = spooled(&project);
    assert_eq!(waiting.len(), 11);
    let printed_then = std::fs::read_to_string(format!("{RELEASED}/82bdb43-events.jsonl")).unwrap();
    let events_then: Vec<Value> = printed_then.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let snapshot_then: Vec<u8> = rusqlite::Connection::open(project.path("state/history.sqlite"))
        .and_then(|history| history.query_row("SELECT jpeg FROM snapshots", [], |row| row.get(0)))
        .unwrap();

    configure_82bdb43(&project, &broker);
    let events_now = || project.run(&["events", "tasuki.toml", "--json"], 0).messages();
    assert_eq!(events_now(), events_then);
    broker.start(true);
    let mut running = project.appliance();
    let site = running.site();

    let status = site.wait_for_status("a result", |status| status["models"]["m"]["results"] != 0);
    let gate = &status["models"]["m"]["lines"]["gate"];
    let porch = &status["models"]["m"]["zones"]["porch"];
    assert_eq!(json!([gate["in"], gate["out"], gate["labels"]["person"]["in"]]), json!([1, 0, 1]));
    assert_eq!(json!([porch["in"], porch["out"], porch["occupancy"], porch["seconds"]]), json!([1, 1, 0, 2.8]));
    assert_eq!(gate["since"], "2026-12-31T05:57:38Z");

    let crossing = events_then.iter().find(|event| event["event"] == "line_cross").unwrap();
    let found: Value = wait_for("the history", || {
        serde_json::from_slice(&site.ask("/api/events?event=line_cross", "").1)
            .ok()
            .filter(|page: &Value| page["events"].is_array())
    });
    assert_eq!(found["events"], json!([crossing]));
    assert_eq!(site.ask(crossing["snapshot_url"].as_str().unwrap(), ""), (200, snapshot_then));

    // An entity that has only its platform is one that Home Assistant is told to remove.
    broker
        .wait_for_message(DISCOVERY, |config| config["components"]["models-old-fps"] == json!({"platform": "sensor"}));
    broker.wait_for_message("tasuki/gate/models/m/result", |result| result["boot"] == status["boot"]);
    running.terminate();

    assert_arrived_first(&broker.take_all(), &waiting);
    assert!(events_now().ends_with(&events_then));
    assert_eq!(Standin::details(&standin.take_clean_calls(), "build"), [""; 0], "the cached engine is used");
    assert!(!running.log().contains("set aside") && !running.log().contains("damaged"), "{}", running.log());
}

#[test]
fn an_exit_that_82bdb43_recorded_delays_the_next_one() {
    let mut project = project_with_82bdb43_state();
    Gstreamer::System.use_as_jetson_in(&mut project);
    project.configure_with("backend = 'sim'", "source = 'csi://0'\nwidth = 64\nheight = 48", "[models.m]\nsim_ms = 1");
    let daemon = project.write("daemon", "first");
    let mut running = project.set("STANDIN_ARGUS_DAEMON", daemon).appliance();
    running.wait_for_results("m", 1);
    project.write("daemon", "second");
    running.wait_for_log("that waits until 10m after");
    running.terminate();
}

const COPIES: u64 = 2000;

/// Adds copies of the released events, each time a minute earlier, and of the snapshot to every 20th crossing.
fn project_with_a_long_82bdb43_history(limit: &str) -> Project {
    let project = project_with_82bdb43_state();
    let copy = format!(
        "WITH RECURSIVE copies(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < {COPIES} - 1)
         INSERT INTO events SELECT NULL, time_ms - number * 60000, kind, json FROM copies, events ORDER BY number, id;
         INSERT INTO snapshots SELECT events.id, jpeg FROM events, snapshots WHERE events.id % 120 = 9;"
    );
    rusqlite::Connection::open(project.path("state/history.sqlite")).unwrap().execute_batch(&copy).unwrap();
    project.configure("sim", &format!("[models.n]\nsim_ms = 1\nfps = 1\n{HTTP}[history]\nlimit = '{limit}'"));
    project
}

fn assert_migrated_with_all_sums(site: &Site) -> Value {
    let is_migrated = |status: &Value| status["history"]["bytes"] != 0 && status["history"]["migrating"] == false;
    let status = site.wait_for_status("the migration's end", is_migrated);
    let total = |query: &str, field: &str| -> f64 {
        let counts: Value = serde_json::from_str(&site.text(&format!("/api/events/counts?by=place&{query}"))).unwrap();
        counts["hours"].as_array().unwrap().iter().map(|hour| hour["groups"][0][field].as_f64().unwrap()).sum()
    };
    assert_eq!(total("direction=in", "count"), COPIES as f64);
    assert_eq!(total("place=porch", "count"), 2.0 * COPIES as f64);
    assert_eq!(total("place=porch", "seconds").round(), (2.8 * COPIES as f64).round());
    status["history"].clone()
}

#[test]
fn a_history_of_82bdb43_is_migrated_whole_though_it_is_killed_again_and_again() {
    let mut project = project_with_a_long_82bdb43_history("8MiB");
    project.slow_down_syncs(Duration::from_millis(10));
    let crossings = || project.run(&["events", "tasuki.toml", "--direction", "in", "--json"], 0).output();
    let before = crossings();
    assert_eq!(before.lines().count() as u64, COPIES);
    let mut random = fastrand::Rng::with_seed(7);
    let mut interrupted = 0;
    for _ in 0..6 {
        let running = project.appliance();
        running.site();
        std::thread::sleep(Duration::from_millis(random.u64(..100)));
        drop(running);
        assert!(crossings() == before);
        let history = rusqlite::Connection::open(project.path("state/history.sqlite")).unwrap();
        let is_done = history.query_row("SELECT unerased_part IS NULL FROM progress", [], |row| row.get(0));
        interrupted += usize::from(is_done != Ok(true));
    }
    assert!(interrupted > 0);
    let running = project.appliance();
    assert_eq!(assert_migrated_with_all_sums(&running.site())["replaced"], 0);
    assert!(crossings() == before);
}

#[test]
fn a_history_of_82bdb43_is_migrated_on_a_disk_that_is_all_but_full() {
    // The second is too large for what is left to the journal.
    for snapshot_bytes in [1000, 200_000] {
        let project = project_with_a_long_82bdb43_history("256MiB");
        let resize = "UPDATE snapshots SET jpeg = zeroblob(?) WHERE id < 1000";
        let history = rusqlite::Connection::open(project.path("state/history.sqlite")).unwrap();
        history.execute(resize, [snapshot_bytes]).unwrap();
        history.execute_batch("VACUUM").unwrap();
        project.shell("mkdir old; mv state/history.sqlite old");
        let fill = "mount -t tmpfs -o size=8m small state; cp old/* state; head -c 160k /dev/zero >state/room; \
            ! cat /dev/zero >state/filler; rm state/room";
        let running = project.appliance_after(fill);
        let history = assert_migrated_with_all_sums(&running.site());
        assert_eq!(history["replaced"], 0);
        assert!(snapshot_bytes == 1000 || history["dropped"] == 0, "{history}");
    }
}
