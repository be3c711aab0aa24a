//! A file that is damaged, deleted or replaced.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::*;

#[test]
fn a_damaged_or_later_file_is_set_aside() {
    let spoil: [fn(&Path); 3] = [
        |path| fs::write(path, "not a database, but long enough to have a header").unwrap(),
        |path| rusqlite::Connection::open(path).unwrap().execute_batch("PRAGMA user_version = 3").unwrap(),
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
