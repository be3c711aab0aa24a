use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use super::record::{Record, Snapshot};
use super::writer::{Wanted, Writer};
use super::*;
use crate::outlets::outbox::SpoolSettings;
use crate::outlets::outgoing::BareEvent;
use crate::outlets::tests::event;
use crate::outlets::{Outgoing, Outlet};
use crate::pipeline::Report;

const HOUR: i64 = 3_600_000;

fn record(seq: usize, time_ms: i64) -> Record {
    let mut record = Record::of(&Outgoing::new(Report::Event(event(seq, time_ms)))).unwrap();
    record.kind.label = "person".into();
    record
}

fn with_snapshot(seq: usize, jpeg_bytes: usize) -> Record {
    let snapshot = Snapshot { jpeg: vec![seq as u8; jpeg_bytes], event: BareEvent(Box::new(event(seq, seq as i64))) };
    Record { snapshot: Some(snapshot), ..record(seq, seq as i64) }
}

/// The history with its writer stepped by hand.
struct Rig {
    history: History,
    writer: Writer,
}

impl Rig {
    fn new(folder: &Path) -> Self {
        let writer = Writer::new(folder);
        Self { history: History { shared: writer.shared.clone(), thread: None }, writer }
    }

    fn open(folder: &Path, settings: HistorySettings) -> Self {
        let rig = Self::new(folder);
        rig.history.configure(Wanted { settings: Some(settings), spools: Vec::new() });
        rig
    }

    fn queue(&self, events: impl IntoIterator<Item = Record>) {
        for event in events {
            self.history.shared.state.lock().push(event);
        }
    }

    fn store(&mut self, events: impl IntoIterator<Item = Record>) {
        self.queue(events);
        self.writer.pass();
    }

    fn is_flushed(&self) -> bool {
        self.history.wait_until_flushed(Instant::now(), Instant::now())
    }
}

/// Reads them page by page.
fn seqs(history: &History, filter: &Filter, limit: usize) -> Vec<u64> {
    let mut seqs = Vec::new();
    let mut after = None;
    loop {
        let page = history.page(filter, after, limit).unwrap();
        assert!(after.is_none() || !page.events.is_empty(), "`next` promised more");
        seqs.extend(page.events.iter().map(|event| event["seq"].as_u64().unwrap()));
        after = page.next;
        if after.is_none() {
            return seqs;
        }
    }
}

fn bytes_in(folder: &Path) -> u64 {
    folder.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn every_filter_gives_what_a_plain_search_does() {
    const LABELS: [&str; 3] = ["person", "'; DROP TABLE events; --", "猫%"];
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    // Out of order, and many at the same time.
    let times: Vec<i64> = (0..600).map(|_| random.i64(0..40) * HOUR / 4).collect();
    let event = |(seq, time): (usize, &i64)| {
        let mut event = record(seq, *time);
        event.kind.label = LABELS[seq % 3].into();
        event.kind.camera = ["front", "yard"][seq % 2].into();
        event
    };
    rig.store(times.iter().enumerate().map(event));
    for _ in 0..40 {
        let label = random.usize(..4);
        let since = random.i64(0..20) * HOUR / 4;
        let until = random.i64(0..50) * HOUR / 4;
        let filter = Filter {
            labels: LABELS.get(label).map(|label| label.to_string()).into_iter().collect(),
            cameras: vec!["yard".into()],
            since: Some(Moment(since)),
            until: Some(Moment(until)),
            ..Filter::default()
        };
        let matches =
            |seq: &usize| seq % 2 == 1 && (label == 3 || seq % 3 == label) && (since..until).contains(&times[*seq]);
        let mut expected: Vec<usize> = (0..times.len()).filter(matches).collect();
        expected.sort_by_key(|seq| std::cmp::Reverse((times[*seq], *seq)));
        assert_eq!(json!(seqs(&rig.history, &filter, random.usize(1..30))), json!(expected));

        let hours = rig.history.hours(&filter).unwrap();
        assert_eq!(hours.iter().flat_map(|hour| hour.labels.values()).sum::<i64>(), expected.len() as i64);
        for hour in hours {
            let start = hour.start.parse::<Moment>().unwrap().0;
            let within = expected.iter().filter(|seq| (start..start + HOUR).contains(&times[**seq])).count();
            assert_eq!([(start - since) % HOUR, hour.labels.values().sum()], [0, within as i64]);
        }
    }
}

#[test]
fn the_files_stay_within_the_limit_and_the_oldest_go_first() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(4);
    let mut count = 0;
    // The second limit is below what the file then has.
    for limit in [1 << 20, HistorySettings::MIN_LIMIT] {
        let mut rig = Rig::open(folder.path(), HistorySettings { limit, max_age: None });
        for _ in 0..12 {
            let mut event = |seq| {
                let mut event = record(seq, seq as i64);
                if seq % 10 == 9 {
                    event = with_snapshot(seq, random.usize(100..40_000));
                }
                event
            };
            rig.store((count..count + 50).map(&mut event));
            count += 50;
            assert!(bytes_in(folder.path()) <= limit, "{} of {limit}", bytes_in(folder.path()));
        }
        let kept = seqs(&rig.history, &Filter::default(), 100);
        let status = rig.history.status().unwrap();
        assert!(kept.iter().copied().eq((count - kept.len()..count).rev().map(|seq| seq as u64)), "{kept:?}");
        assert!(status.bytes > limit / 2 && status.dropped == 0 && status.error.is_none(), "{status:?}");
        assert_eq!(rig.history.hours(&Filter::default()).unwrap()[0].labels["person"], kept.len() as i64);
        assert_eq!(rig.history.snapshot(count as i64).unwrap().unwrap()[0], (count - 1) as u8);
        assert_eq!(rig.history.snapshot(10).unwrap(), None);
    }
}

#[test]
fn events_go_when_they_are_too_old() {
    let folder = tempfile::tempdir().unwrap();
    let max_age = Some(Duration::from_secs(86_400));
    let mut rig = Rig::open(folder.path(), HistorySettings { max_age, ..HistorySettings::default() });
    let now = Moment::of(SystemTime::now()).0;
    rig.store([30, 2, 25, 1].into_iter().enumerate().map(|(seq, age)| record(seq, now - age * HOUR)));
    assert_eq!(seqs(&rig.history, &Filter::default(), 10), [3, 1]);
}

#[test]
fn a_damaged_or_later_file_is_set_aside() {
    let spoil: [fn(&Path); 3] = [
        |path| std::fs::write(path, "not a database, but long enough to have a header").unwrap(),
        |path| rusqlite::Connection::open(path).unwrap().execute_batch("PRAGMA user_version = 2").unwrap(),
        |path| {
            let mut bytes = std::fs::read(path).unwrap();
            bytes[12 * 4096..].fill(0xa5);
            std::fs::write(path, bytes).unwrap();
        },
    ];
    for spoil in spoil {
        let folder = tempfile::tempdir().unwrap();
        Rig::open(folder.path(), HistorySettings::default()).store((0..500).map(|seq| record(seq, 0)));
        spoil(&folder.path().join("history.sqlite"));
        let mut rig = Rig::open(folder.path(), HistorySettings::default());
        rig.store([record(500, 1)]);
        assert_eq!(seqs(&rig.history, &Filter::default(), 10), [500]);
        assert!(folder.path().join("history.sqlite.damaged-1").exists());
    }
}

#[test]
fn it_leaves_the_spool_its_room_and_events_wait_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::new(folder.path());
    let settings = Some(HistorySettings::default());
    let whole_disk = SpoolSettings { outlet: "test", file_name: "spool.sqlite".into(), limit_bytes: 1 << 60 };
    rig.history.configure(Wanted { settings: settings.clone(), spools: vec![whole_disk] });
    rig.store([record(0, 0)]);
    assert!(rig.history.status().unwrap().error.unwrap().contains("spool") && bytes_in(folder.path()) == 0);
    assert!(rig.is_flushed(), "a recording does not wait for a disk that has no room");
    rig.history.configure(Wanted { settings, spools: Vec::new() });
    rig.store([record(1, 0)]);
    assert_eq!((seqs(&rig.history, &Filter::default(), 10), rig.history.status().unwrap().error), (vec![1, 0], None));
}

#[test]
fn without_a_file_the_last_few_are_kept() {
    let mut rig = Rig::new(Path::new("/absent"));
    rig.store((0..20_000).map(|seq| record(seq, 0)));
    let kept = seqs(&rig.history, &Filter::default(), 1000);
    assert!(kept[0] == 19_999 && (1000..10_000).contains(&kept.len()) && rig.history.status().is_none());
}

#[test]
fn times_are_read_as_people_write_them() {
    let noon = Moment(1_777_636_800_000);
    for text in ["2026-05-01T12:00:00Z", "2026-05-01 14:00+02:00", "2026-05-01T12:00:00.000+00:00", "1777636800"] {
        assert_eq!(text.parse::<Moment>().unwrap(), noon, "{text}");
    }
    let before = Moment::ago(Duration::from_secs(5400));
    let ages = ["1h 30min", "5400"].map(|text| text.parse::<Moment>().unwrap());
    assert!(ages.iter().all(|age| (before..=Moment::ago(Duration::from_secs(5400))).contains(age)));
    for text in ["", "yesterday", "12:00", "-5", "NaN", "1e30", "2026-13-01"] {
        assert!(text.parse::<Moment>().is_err(), "{text}");
    }
}

/// Returns the `seq` of each event that has kept its snapshot.
fn seqs_with_snapshots(history: &History) -> Vec<u64> {
    let events = history.page(&Filter::default(), None, usize::MAX - 1).unwrap().events;
    assert!(events.iter().all(|event| event.contains_key("snapshot_url") != event.contains_key("snapshot_error")));
    let kept = events.iter().filter(|event| event.contains_key("snapshot_url"));
    kept.map(|event| event["seq"].as_u64().unwrap()).collect()
}

fn with_large_snapshots(count: usize) -> impl Iterator<Item = Record> {
    (0..count).map(|seq| with_snapshot(seq, 300_000))
}

#[test]
fn a_disk_that_falls_behind_holds_a_recording_back_and_costs_snapshots_but_no_event() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.queue(with_large_snapshots(40));
    assert!(!rig.history.wait_for_room(Instant::now()) && !rig.is_flushed());
    rig.writer.pass();
    assert!(rig.history.wait_for_room(Instant::now()) && rig.is_flushed());
    assert_eq!(seqs(&rig.history, &Filter::default(), 100).len(), 40);
    assert_eq!(seqs_with_snapshots(&rig.history), (13..40).rev().collect::<Vec<_>>());
}

#[test]
fn a_stop_gives_up_snapshots_that_there_is_no_time_for_and_counts_what_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.queue(with_large_snapshots(20));
    // With no thread to wait for, this returns before anything has been stored.
    let lost = rig.history.close(Instant::now() + Duration::from_secs(1000)).unwrap_err();
    assert!(lost.to_string().starts_with("20 events were lost"), "{lost}");

    rig.writer.batch_time = Duration::from_secs(600);
    rig.writer.pass();
    rig.history.close(Instant::now()).unwrap();
    assert_eq!(seqs(&rig.history, &Filter::default(), 100).len(), 20);
    assert_eq!(seqs_with_snapshots(&rig.history), [19, 18, 17]);
}

#[test]
fn events_that_wait_when_a_reload_removes_the_history_still_reach_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store([record(0, 0)]);
    rig.queue([record(1, 1)]);
    rig.history.configure(Wanted::default());
    rig.writer.pass();
    let page = Reader::open(&path_in(folder.path())).unwrap().page(&Filter::default(), None, 10).unwrap();
    assert_eq!(page.events.len(), 2);
}
