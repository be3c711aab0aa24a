//! The migration of a file that 82bdb43 wrote.

use std::fs;

use rusqlite::{Connection, params};

use super::*;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/82bdb43/history.sqlite");
const BY_ALL: [Field; 5] = [Field::Event, Field::Model, Field::Camera, Field::Place, Field::Direction];
/// These are the ids of the released file's kinds.
const CROSSING: i64 = 3;
const LEAVING: i64 = 4;

/// Replaces the released file's events with that many, a minute apart and up to now, as that release would have stored
/// them. Of every four, two cross in, one crosses out and one leaves after `seq` seconds. Every 20th has a snapshot.
fn write_version_1(folder: &Path, count: usize) -> Connection {
    fs::copy(RELEASED, path_in(folder)).unwrap();
    let database = Connection::open(path_in(folder)).unwrap();
    database.execute_batch("DELETE FROM events; DELETE FROM sqlite_sequence; VACUUM; BEGIN").unwrap();
    let now = Moment::now().0;
    for seq in 0..count {
        let (kind, mut json) = match seq % 4 {
            0 | 1 => (CROSSING, json!({"seq": seq, "direction": "in"})),
            2 => (CROSSING, json!({"seq": seq, "direction": "out"})),
            _ => (LEAVING, json!({"seq": seq, "duration_s": seq})),
        };
        json["rest"] = "x".repeat(300).into();
        let time = now - (count - seq) as i64 * 60_000;
        database.execute("INSERT INTO events VALUES (NULL, ?, ?, ?)", params![time, kind, json.to_string()]).unwrap();
        if seq % 20 == 0 {
            database.execute("INSERT INTO snapshots VALUES (last_insert_rowid(), ?)", [jpeg(seq, 5000)]).unwrap();
        }
    }
    database.execute_batch("COMMIT").unwrap();
    database
}

fn outward() -> Filter {
    Filter { directions: vec!["out".into()], ..Filter::default() }
}

/// Checks the sums of what `write_version_1` wrote, from the event `first` on.
fn assert_sums(rig: &Rig, first: u64, count: u64) {
    let hours = json!(rig.history.counts(&Filter::default(), &BY_ALL).unwrap().hours);
    let groups = hours.as_array().unwrap().iter().flat_map(|hour| hour["groups"].as_array().unwrap());
    let values = |key| groups.clone().filter_map(move |group| group[key].as_f64());
    let stays = (first..count).filter(|seq| seq % 4 == 3);
    assert_eq!(values("seconds").sum::<f64>(), stays.clone().sum::<u64>() as f64);
    assert_eq!(values("stays").sum::<f64>(), stays.count() as f64);
    assert_eq!(values("longest_s").fold(0.0, f64::max), (count - 1) as f64);
    assert_eq!([rig.total(), rig.count(&outward())], [count - first, (count - first) / 4]);
}

#[test]
fn the_released_file_gets_its_direction_and_its_stay_into_the_sums() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(RELEASED, path_in(folder.path())).unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.take_the_disk();
    rig.store([]);
    let places = Filter { places: vec!["gate".into(), "porch".into()], ..Filter::default() };
    let groups = json!([
        {"place": "gate", "direction": "in", "label": "person", "count": 1},
        {"place": "porch", "label": "person", "count": 2, "stays": 1, "seconds": 2.8, "longest_s": 2.8},
    ]);
    assert_eq!(
        json!(rig.history.counts(&places, &[Field::Place, Field::Direction]).unwrap()),
        json!({"hours": [{"start": "2026-12-31T05:00:00.000Z", "labels": {"person": 3}, "groups": groups}]})
    );
}

#[test]
fn every_answer_is_right_after_each_step_of_a_migration_and_what_was_deleted_before_is_erased() {
    let folder = tempfile::tempdir().unwrap();
    write_version_1(folder.path(), 1000).execute("DELETE FROM events WHERE id <= 204", []).unwrap();
    assert!(oldest_snapshot_in_files(folder.path()) < Some(200) && oldest_event_in_files(folder.path()) < Some(200));
    let read =
        |filter: &Filter| Reader::open(&path_in(folder.path())).unwrap().page(filter, None, 1000).unwrap().events;
    let all = read(&Filter::default());
    let crossings_out = read(&outward());
    assert_eq!([all.len(), crossings_out.len()], [796, 199]);

    let limit = 2 << 20;
    let mut steps = 0;
    loop {
        // Each step is taken by a new writer, as after a crash.
        let mut rig = Rig::open(folder.path(), limited_to(limit));
        rig.writer.pass_time = Duration::ZERO;
        rig.writer.pass();
        steps += 1;
        assert_sums(&rig, 204, 1000);
        assert!(read(&Filter::default()) == all && read(&outward()) == crossings_out);
        assert!(bytes_in(folder.path()) <= limit);
        if !rig.status().migrating {
            assert_eq!(rig.history.snapshot(221).unwrap(), Some(jpeg(220, 5000)));
            assert!(rig.status().whole_since.sums.is_some());
            break;
        }
    }
    assert!(steps > 5, "{steps}");
    assert_eq!(oldest_snapshot_in_files(folder.path()), Some(220));
    assert_eq!(oldest_event_in_files(folder.path()), Some(204));
}

#[test]
fn a_file_that_cannot_grow_is_migrated_with_all_its_sums() {
    for has_snapshots in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let database = write_version_1(folder.path(), 1000);
        if !has_snapshots {
            database.execute_batch("DELETE FROM snapshots; VACUUM").unwrap();
        }
        let size = bytes_in(folder.path());
        let mut rig = Rig::open(folder.path(), HistorySettings::default());
        rig.take_the_disk();
        rig.store([]);
        assert_sums(&rig, 0, 1000);
        let status = rig.status();
        assert!(!status.migrating && path_in(folder.path()).metadata().unwrap().len() <= size, "{status:?}");
        assert_eq!(rig.seqs().len() as u64 + status.losses.dropped_events, 1000);
        assert_eq!(status.losses.dropped_events == 0, has_snapshots);
    }
}

#[test]
fn old_events_expire_by_their_dates_once_the_clock_has_held() {
    let folder = tempfile::tempdir().unwrap();
    write_version_1(folder.path(), 2000);
    let mut rig = Rig::open(folder.path(), for_a_day());
    rig.store([]);
    assert_eq!(rig.seqs().len(), 2000);
    rig.writer.clocks = hours_later::<2>;
    rig.store([]);
    assert!((22 * 60 - 1..=23 * 60).contains(&rig.seqs().len()), "{}", rig.seqs().len());
    assert_sums(&rig, 0, 2000);
}

#[test]
fn a_date_in_the_future_changes_neither_the_expiry_of_others_nor_whole_since() {
    let folder = tempfile::tempdir().unwrap();
    let spoil = "DELETE FROM events WHERE id = 1; UPDATE events SET time_ms = 2 * time_ms WHERE id IN (2, 2000)";
    write_version_1(folder.path(), 2000).execute_batch(spoil).unwrap();
    let mut rig = Rig::open(folder.path(), for_a_day());
    rig.store([]);
    assert!(rig.status().whole_since.sums.unwrap() < Moment::now().shifted(-33 * HOUR));
    rig.writer.clocks = hours_later::<2>;
    rig.store([]);
    assert!((22 * 60 - 1..=23 * 60).contains(&rig.seqs().len()), "{}", rig.seqs().len());
}

#[test]
fn a_file_whose_migration_cannot_begin_still_answers() {
    let folder = tempfile::tempdir().unwrap();
    write_version_1(folder.path(), 100).execute("DELETE FROM events WHERE id <= 4", []).unwrap();
    // This leaves no way to make a journal, as a full disk does.
    let journal = folder.path().join("history.sqlite-journal");
    std::os::unix::fs::symlink("absent/journal", &journal).unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store([]);
    assert!(!rig.status().up);
    assert_sums(&rig, 4, 100);
    assert_eq!(rig.seqs().len(), 96);
    assert_eq!(rig.history.snapshot(21).unwrap(), Some(jpeg(20, 5000)));

    fs::remove_file(journal).unwrap();
    rig.store([]);
    assert!(rig.status().up);
    assert_sums(&rig, 4, 100);
}

#[test]
fn a_backup_that_is_copied_over_the_open_file_is_used() {
    let folder = tempfile::tempdir().unwrap();
    let backup = tempfile::tempdir().unwrap();
    write_version_1(backup.path(), 100);
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store([record(500, 0)]);
    fs::copy(path_in(backup.path()), path_in(folder.path())).unwrap();
    rig.store([record(501, 0)]);
    assert_eq!([rig.seqs().len() as u64, rig.total()], [101; 2]);
    assert!(rig.status().error.unwrap().contains("replaced by another file"));
}

#[test]
fn erasing_that_a_full_disk_has_put_off_is_no_migration() {
    let folder = tempfile::tempdir().unwrap();
    write_version_1(folder.path(), 100);
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store([]);
    Connection::open(path_in(folder.path())).unwrap().execute("UPDATE progress SET unerased_part = 0", []).unwrap();
    let storage = rig.history.shared.storage.lock();
    let store = storage.store.as_ref().unwrap();
    assert!(store.is_migrating_or_erasing().unwrap() && !store.is_migrating().unwrap());
}
