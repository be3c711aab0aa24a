//! The state folder is private, and its small files outlast a full disk, a deletion and a wrong clock.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::*;

const SMALL_DISK: &str = "mkdir state; mount -t tmpfs -o size=512k small state";

fn car_park(camera: &str, rest: &str) -> Project {
    let project = Project::new();
    CarPark::write_detector(&project);
    CarPark::LeftCar.write(&project, "now.png");
    project.configure_with("backend = 'cpu'", camera, &format!("{CARS}fps = 5\n{BAYS}{rest}\n{HTTP}"));
    project
}

fn with_parked_car(rest: &str) -> Project {
    car_park("source = 'now.png'\nfps = 5", rest)
}

fn bays(status: &Value) -> &Value {
    &status["models"]["m"]["zones"]["bays"]
}

fn wait_for_entries(running: &Running, entries: u64) -> Value {
    running.site().wait_for_status("an entry", |status| bays(status)["in"] == entries)
}

fn stored(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("totals.json")).unwrap_or_default()).unwrap_or_default()
}

fn wait_for_stored_entries(folder: &Path, entries: u64) {
    wait_for("the totals", || (stored(folder)["totals"]["m/zones/bays"]["car"]["in"] == entries).then_some(()));
}

fn wait_for_metric(running: &Running, line: &str) {
    wait_for(line, || running.site().text("/metrics").lines().any(|other| other == line).then_some(()));
}

fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o7777
}

fn everything_in(path: &Path) -> Vec<PathBuf> {
    let inside = path.read_dir().into_iter().flatten().flat_map(|entry| everything_in(&entry.unwrap().path()));
    inside.chain([path.into()]).collect()
}

#[track_caller]
fn assert_private(path: &Path) {
    for path in everything_in(path) {
        assert_eq!(mode_of(&path), if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
}

fn count_a_car_under_umask(project: &Project, umask: &str) {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("umask {umask}; exec \"$0\" \"$@\"")]).arg(binary());
    let mut running = project.spawn(command, &["run", "tasuki.toml"]);
    wait_for_entries(&running, 1);
    running.terminate();
}

#[test]
fn a_new_folder_and_one_that_an_earlier_release_left_open_are_private_under_any_umask() {
    let project = with_parked_car("");
    count_a_car_under_umask(&project, "000");
    assert!(project.path("state/totals.json").exists() && project.path("state/cache-v1").exists());
    assert_private(&project.path("state"));

    project.shell(&format!("rm -r state; cp -r '{}/tests/released/82bdb43' state", env!("CARGO_MANIFEST_DIR")));
    project.write("state/history.sqlite.damaged-1", "pictures");
    project.write("state/totals.json", r#"{"version":1,"totals":{},"stays":"damaged"}"#);
    project.shell("chmod -R a+rX state");
    count_a_car_under_umask(&project, "022");
    assert!(project.path("state/totals.json.damaged-1").exists());
    assert_private(&project.path("state"));
}

#[test]
fn a_folder_that_holds_other_things_keeps_its_mode_and_theirs() {
    let project = with_parked_car("");
    let others = [project.write("state/notes.txt", ""), project.write("state/hub/readme", ""), project.path("state")];
    project.write("state/spool.sqlite", "");
    project.shell("chmod -R a+rX state; ln -s ../now.png state/totals.json.spare; chmod 644 now.png");
    let picture = fs::read(project.path("now.png")).unwrap();
    let modes = others.each_ref().map(|path| mode_of(path));
    count_a_car_under_umask(&project, "022");
    assert_eq!(others.each_ref().map(|path| mode_of(path)), modes);
    assert!(mode_of(&project.path("now.png")) == 0o644 && fs::read(project.path("now.png")).unwrap() == picture);
    for own in ["totals.json", "spool.sqlite", "cache-v1"] {
        assert_private(&project.path("state").join(own));
    }

    // Such a folder is for everyone even while it is empty, as /tmp is.
    project.shell("rm -r state; mkdir state");
    fs::set_permissions(project.path("state"), fs::Permissions::from_mode(0o1777)).unwrap();
    count_a_car_under_umask(&project, "022");
    assert_eq!(mode_of(&project.path("state")), 0o1777);
}

#[test]
fn what_root_makes_in_another_users_folder_is_that_users() {
    let project = with_parked_car("");
    project.shell("mkdir -m 750 state");
    // Only root can give the folder away. For anyone else, this shows that the files stay their own.
    std::os::unix::fs::chown(project.path("state"), Some(4321), Some(4321)).ok();
    let owner = project.path("state").metadata().unwrap().uid();
    count_a_car_under_umask(&project, "022");
    for path in everything_in(&project.path("state")) {
        assert_eq!(path.metadata().unwrap().uid(), owner, "{path:?}");
    }
}

#[test]
fn totals_are_written_on_a_disk_that_has_filled_up() {
    let camera = CarParkCamera::start();
    camera.show(CarPark::Empty, 64);
    let project = car_park(&camera.source(), "");
    let mut running = project.appliance_after(SMALL_DISK);
    running.wait_for_results("m", 1);
    let folder = PathBuf::from(format!("/proc/{}/cwd/state", running.id()));
    for (entries, scene) in [(1, CarPark::LeftCar), (2, CarPark::BothCars)] {
        // Whatever room a write has given up is taken at once.
        assert!(fs::write(folder.join(format!("filler-{entries}")), vec![1; 1 << 20]).is_err());
        camera.show(scene, 64);
        wait_for_stored_entries(&folder, entries);
    }
    assert_eq!(running.site().status().get("totals_error"), Some(&Value::Null));
    running.terminate();
}

#[test]
fn a_disk_that_was_full_from_the_start_is_reported_until_the_files_have_been_written() {
    let mut broker = Broker::new();
    broker.start(true);
    let project = with_parked_car(&format!("{}commands = true\nhome_assistant = true", broker.table()));
    let running = project.appliance_after(&format!("{SMALL_DISK}; ! cat /dev/zero >state/filler"));
    let site = running.site();
    broker.wait_for_text("tasuki/gate/status", "online");
    site.wait_for_status("the error", |status| status["totals_error"].is_string());
    broker.publish("tasuki/gate/models/m/set", r#"{"enabled":false}"#, false);
    let names = |status: &Value, file: &str| status["state_error"].as_str().is_some_and(|error| error.contains(file));
    site.wait_for_status("both files", |status| names(status, "commands.json") && names(status, "home-assistant.json"));
    wait_for_metric(&running, "tasuki_totals_up 0");
    wait_for_metric(&running, "tasuki_state_files_up 0");

    let folder = PathBuf::from(format!("/proc/{}/cwd/state", running.id()));
    fs::remove_file(folder.join("filler")).unwrap();
    site.wait_for_status("no error", |status| status["totals_error"].is_null() && status["state_error"].is_null());
    wait_for_stored_entries(&folder, 1);
    assert!(fs::read_to_string(folder.join("commands.json")).unwrap().contains(r#"["m"]"#));
    wait_for_metric(&running, "tasuki_totals_up 1");
}

#[test]
fn totals_that_are_set_aside_or_deleted_are_reported_and_written_again() {
    let project = with_parked_car("");
    project.write("state/totals.json", "{\"vers");
    let running = project.appliance();
    let status = wait_for_entries(&running, 1);
    assert!(status["totals_error"].as_str().unwrap().contains("totals.json.damaged-1"), "{status}");
    let folder = project.path("state");
    wait_for_stored_entries(&folder, 1);

    fs::rename(&folder, project.path("gone")).unwrap();
    wait_for_stored_entries(&folder, 1);
    wait_for_metric(&running, "tasuki_totals_replaced_total 2");
    assert!(running.site().status()["totals_error"].as_str().unwrap().contains("was deleted"));
    assert_private(&folder);
    project.run(&["run", "tasuki.toml"], 2).assert_logged(&["another tasuki is running"]);
}

#[track_caller]
fn assert_since_is_between(status: &Value, earliest: SystemTime, latest: SystemTime) {
    let since = humantime::parse_rfc3339(bays(status)["since"].as_str().unwrap()).unwrap();
    assert!(since + Duration::from_secs(3) >= earliest && since <= latest + Duration::from_secs(1), "{status}");
}

#[test]
fn counting_that_began_in_1970_gets_its_true_time_with_or_without_a_restart() {
    for restarts in [false, true] {
        let mut project = with_parked_car("");
        set_wall_clock(&mut project, "-56y");
        let started = SystemTime::now();
        let mut running = project.appliance();
        assert_eq!(bays(&wait_for_entries(&running, 1))["since"], Value::Null);
        let counted = SystemTime::now();
        wait_for_metric(&running, "tasuki_clock_unset 1");
        if restarts {
            running.terminate();
        }
        set_wall_clock(&mut project, "+0");
        if restarts {
            running = project.appliance();
        }
        let status = running.site().wait_for_status("the time", |status| bays(status)["since"].is_string());
        assert_since_is_between(&status, started, counted);
        wait_for_metric(&running, "tasuki_clock_unset 0");
        running.terminate();
        assert!(stored(&project.path("state"))["since"]["m/zones/bays"].as_str() > Some("2026"));
    }
}

#[test]
fn a_start_time_that_cannot_be_true_is_not_shown() {
    let project = with_parked_car("");
    let earlier_boot = json!({"seconds": 40, "machine_boot": "earlier", "offset_ms": 0});
    for (field, time) in [
        ("since", json!("1970-01-01T00:00:40Z")),
        ("since", json!("2199-01-01T00:00:00Z")),
        ("since_by_unset_clock", earlier_boot),
    ] {
        let totals = json!({"m/zones/bays": {"car": {"in": 7, "out": 7, "seconds": 1.0}}});
        let file = json!({"version": 1, "totals": totals, field: {"m/zones/bays": time}});
        project.write("state/totals.json", file.to_string());
        assert_eq!(bays(&wait_for_entries(&project.appliance(), 8))["since"], Value::Null, "{file}");
    }
}
