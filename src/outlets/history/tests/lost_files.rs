//! A file that is damaged, deleted or replaced.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};

use rusqlite::Connection;

use super::*;
use crate::outlets::history::sums::{self, QUARTERS_PER_DAY, Sum};

#[test]
fn a_damaged_or_later_file_is_set_aside() {
    let spoil: [fn(&Path); 3] = [
        |path| fs::write(path, "not a database, but long enough to have a header").unwrap(),
        |path| Connection::open(path).unwrap().execute_batch("PRAGMA user_version = 3").unwrap(),
        |path| {
            let mut bytes = fs::read(path).unwrap();
            bytes[12 * 4096..].fill(0xa5);
            fs::write(path, bytes).unwrap();
        },
    ];
    for spoil in spoil {
        let folder = tempfile::tempdir().unwrap();
        Rig::open(folder.path(), HistorySettings::default()).store((0..500).map(|seq| record(seq, 0)));
        spoil(&folder.path().join("history.sqlite"));
        let mut rig = Rig::open(folder.path(), HistorySettings::default());
        rig.store([record(500, 1)]);
        assert_eq!(rig.seqs(), [500]);
        assert!(folder.path().join("history.sqlite.damaged-1").exists());
        let status = rig.status();
        assert!(status.up && status.replaced == 1 && status.whole_since.events.is_some(), "{status:?}");
        assert!(status.error.unwrap().contains("set aside"));
    }
}

#[test]
fn a_deleted_file_is_made_again_with_all_that_it_held() {
    let removals: [fn(&Path); 3] = [
        |state| fs::remove_file(path_in(state)).unwrap(),
        |state| fs::remove_dir_all(state).unwrap(),
        |state| fs::rename(path_in(state), state.join("moved")).unwrap(),
    ];
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    let mut rig = Rig::open(&state, HistorySettings::default());
    rig.store([with_snapshot(0, 9000)]);
    for (index, remove) in removals.into_iter().enumerate() {
        remove(&state);
        rig.store([record(index + 1, 1)]);
        let status = rig.status();
        assert!(status.up && status.replaced == index as u64 + 1 && status.losses.dropped_events == 0, "{status:?}");
        assert!(status.error.unwrap().contains("was deleted"));
        let in_the_file = Reader::open(&path_in(&state)).unwrap().page(&Filter::default(), None, 10).unwrap();
        assert_eq!([in_the_file.events.len() as u64, rig.total()], [index as u64 + 2; 2]);
        assert_eq!(rig.history.snapshot(1).unwrap(), Some(jpeg(0, 9000)));
        assert_eq!([&state, &path_in(&state)].map(|path| path.metadata().unwrap().mode() & 0o777), [0o700, 0o600]);
    }
}

#[test]
fn a_file_that_is_deleted_to_free_the_disk_leaves_its_sums_and_its_events_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store((0..50).map(|seq| record(seq, seq as i64 * HOUR)));
    rig.take_the_disk();
    fs::remove_file(path_in(folder.path())).unwrap();
    rig.store([record(50, 0)]);
    assert!(!rig.status().up);
    rig.free_the_disk();
    rig.store([]);
    let status = rig.status();
    assert_eq!([rig.total(), status.losses.dropped_events], [51, 50]);
    assert!(rig.seqs() == [50] && status.whole_since.events.is_some() && status.whole_since.sums.is_none());
}

#[test]
fn a_file_that_takes_its_place_is_used_and_left_whole() {
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup");
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store([record(0, 0)]);
    fs::copy(path_in(folder.path()), &backup).unwrap();
    rig.store([record(1, 1)]);
    fs::rename(backup, path_in(folder.path())).unwrap();
    rig.store([record(2, 2)]);
    assert!(rig.seqs() == [2, 0] && rig.total() == 2);
    assert!(rig.status().error.unwrap().contains("replaced by another file"));
}

/// Returns a history that has one event, and one more in the sums for each quarter of that many days.
fn with_sums_of(folder: &Path, days: i64) -> Rig {
    let mut rig = Rig::open(folder, HistorySettings::default());
    rig.store([record(0, days * 24 * HOUR)]);
    let whole_day = sums::pack(&(0..QUARTERS_PER_DAY).map(|quarter| (quarter, Sum::of_one(0.0))).collect());
    let database = Connection::open(path_in(folder)).unwrap();
    database.execute_batch("BEGIN").unwrap();
    for day in 0..days {
        database.execute("INSERT INTO sums VALUES (?, 1, 0, ?)", rusqlite::params![day, whole_day]).unwrap();
    }
    database.execute_batch("COMMIT").unwrap();
    rig
}

#[test]
fn more_sums_are_rescued_than_may_otherwise_wait_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = with_sums_of(folder.path(), 2100);
    rig.take_the_disk();
    fs::remove_file(path_in(folder.path())).unwrap();
    rig.store([]);
    rig.free_the_disk();
    let last_day = Filter { since: Some(Moment(2099 * 24 * HOUR)), ..Filter::default() };
    rig.store([]);
    assert_eq!([rig.total(), rig.count(&last_day)], [2100 * 96 + 1, 97]);
    assert!(rig.history.shared.state.lock().unsaved.is_empty() && rig.status().whole_since.sums.is_none());
}

#[test]
fn the_sums_on_both_sides_of_a_damaged_page_are_rescued() {
    let folder = tempfile::tempdir().unwrap();
    drop(with_sums_of(folder.path(), 200));
    let middle = "SELECT pgoffset, ncell FROM dbstat WHERE name = 'sums' AND pagetype = 'leaf' LIMIT 1 OFFSET 3";
    let database = Connection::open(path_in(folder.path())).unwrap();
    let (offset, lost_days): (u32, u32) = database.query_row(middle, [], |row| row.try_into()).unwrap();
    let file = fs::File::options().write(true).open(path_in(folder.path())).unwrap();
    file.write_all_at(&[0xa5; 4096], offset.into()).unwrap();

    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store([]);
    rig.history.counts(&Filter::default(), &[]).unwrap_err();
    rig.store([]);
    assert_eq!(rig.total(), u64::from(200 - lost_days) * 96 + 1);
    assert!(rig.status().whole_since.sums.is_some());
}

#[test]
fn an_event_that_cannot_be_read_is_skipped_and_costs_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), for_a_day());
    rig.store((0..4).map(|seq| record(seq, 0)));
    let spoil = "UPDATE events SET json = iif(id = 2, '{bad', CAST(x'ff' AS TEXT)) WHERE id IN (2, 3)";
    Connection::open(path_in(folder.path())).unwrap().execute_batch(spoil).unwrap();
    assert_eq!(rig.seqs(), [3, 0]);
    rig.writer.clocks = hours_later::<25>;
    rig.store([]);
    assert!(rig.seqs().is_empty() && rig.status().replaced == 0);
}

#[test]
fn a_file_behind_a_link_is_erased_restored_and_set_aside_where_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let ssd = folder.path().join("ssd");
    fs::create_dir(&ssd).unwrap();
    symlink("ssd/history.sqlite", path_in(folder.path())).unwrap();
    let mut rig = Rig::open(folder.path(), for_a_day());
    rig.store([with_snapshot(0, 9000)]);
    fs::remove_file(path_in(&ssd)).unwrap();
    rig.store([with_snapshot(1, 9000)]);
    assert!(rig.seqs() == [1, 0] && oldest_snapshot_in_files(&ssd) == Some(0));
    rig.writer.clocks = hours_later::<25>;
    rig.store([]);
    assert_eq!(oldest_snapshot_in_files(&ssd), None);

    fs::write(path_in(&ssd), "not a database, but long enough to have a header").unwrap();
    rig.store([record(2, 2)]);
    assert!(rig.seqs() == [2] && ssd.join("history.sqlite.damaged-1").exists());
    assert!(path_in(folder.path()).is_symlink() && folder.path().read_dir().unwrap().count() == 2);
}
