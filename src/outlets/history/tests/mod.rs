mod clocks;
mod limits;
mod lost_files;
mod version_1;

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::outlet::HistoryStatus;
use super::record::{Record, Snapshot};
use super::state::Wanted;
use super::writer::Writer;
use super::*;
use crate::outlets::outbox::SpoolSettings;
use crate::outlets::outgoing::BareEvent;
use crate::outlets::tests::event;
use crate::outlets::{Outgoing, Outlet};
use crate::pipeline::Report;
use crate::util::sqlite::ages::Clocks;

const HOUR: i64 = 3_600_000;

fn record(seq: usize, time_ms: i64) -> Record {
    let mut record = Record::of(&Outgoing::new(Report::Event(event(seq, time_ms)))).unwrap();
    record.kind.label = "person".into();
    record
}

/// Every part of it tells whose it is.
fn jpeg(seq: usize, bytes: usize) -> Vec<u8> {
    format!("<jpeg {seq}>").bytes().cycle().take(bytes).collect()
}

fn with_snapshot(seq: usize, jpeg_bytes: usize) -> Record {
    let snapshot = Snapshot { jpeg: jpeg(seq, jpeg_bytes), event: BareEvent(Box::new(event(seq, seq as i64))) };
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
        while self.writer.pass() {}
    }

    /// From now on the file cannot grow, since a spool has a claim on the whole disk.
    fn take_the_disk(&self) {
        let whole_disk =
            SpoolSettings { outlet: "test".into(), file_name: "spool.sqlite".into(), limit_bytes: 1 << 60 };
        self.history.shared.state.lock().wanted.spools = vec![whole_disk];
    }

    fn free_the_disk(&self) {
        self.history.shared.state.lock().wanted.spools.clear();
    }

    fn status(&self) -> HistoryStatus {
        self.history.status().unwrap()
    }

    fn seqs(&self) -> Vec<u64> {
        seqs(&self.history, &Filter::default(), 1000)
    }

    fn events(&self) -> Vec<serde_json::Map<String, Value>> {
        self.history.page(&Filter::default(), None, usize::MAX - 1).unwrap().events
    }

    /// Returns how many events the sums have of those that match.
    fn count(&self, filter: &Filter) -> u64 {
        self.history.counts(filter, &[]).unwrap().hours.iter().flat_map(|hour| hour.labels.values()).sum()
    }

    fn total(&self) -> u64 {
        self.count(&Filter::default())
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

fn limited_to(limit: u64) -> HistorySettings {
    HistorySettings { limit, max_age: None }
}

fn for_a_day() -> HistorySettings {
    HistorySettings { max_age: Some(Duration::from_secs(86_400)), ..HistorySettings::default() }
}

fn hours_later<const HOURS: u64>() -> Clocks {
    let now = Clocks::now();
    let later = Duration::from_secs(HOURS * 3600);
    Clocks { uptime: now.uptime + later, wall: now.wall.map(|wall| wall + later), ..now }
}

/// Returns the lowest number that follows `prefix` anywhere in the folder's files, and that `end` follows.
fn lowest_in_files(folder: &Path, prefix: &str, end: char) -> Option<u64> {
    let lowest_in = |file: std::io::Result<std::fs::DirEntry>| {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        text.split(prefix).skip(1).filter_map(|rest| rest.split_once(end)?.0.parse::<u64>().ok()).min()
    };
    folder.read_dir().unwrap().filter_map(lowest_in).min()
}

fn oldest_snapshot_in_files(folder: &Path) -> Option<u64> {
    lowest_in_files(folder, "<jpeg ", '>')
}

fn oldest_event_in_files(folder: &Path) -> Option<u64> {
    lowest_in_files(folder, "\"seq\":", ',')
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

        let hours = rig.history.counts(&filter, &[]).unwrap().hours;
        assert_eq!(hours.iter().flat_map(|hour| hour.labels.values()).sum::<u64>(), expected.len() as u64);
        for hour in hours {
            let start = hour.start.0;
            let within = expected.iter().filter(|seq| (start..start + HOUR).contains(&times[**seq])).count();
            assert_eq!((start - since) % HOUR, 0);
            assert_eq!(hour.labels.values().sum::<u64>(), within as u64);
        }
    }
}

#[test]
fn it_leaves_the_spool_its_room_and_events_wait_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.take_the_disk();
    rig.store([record(0, 0)]);
    assert!(rig.history.status().unwrap().error.unwrap().contains("spool") && bytes_in(folder.path()) == 0);
    assert!(rig.is_flushed(), "a recording does not wait for a disk that has no room");
    rig.free_the_disk();
    rig.store([record(1, 0)]);
    assert_eq!((seqs(&rig.history, &Filter::default(), 10), rig.history.status().unwrap().error), (vec![1, 0], None));
    assert_eq!(rig.total(), 2);
}

#[test]
fn without_a_file_the_last_few_are_kept() {
    let mut rig = Rig::new(Path::new("/absent"));
    rig.store((0..20_000).map(|seq| record(seq, 0)));
    let kept = seqs(&rig.history, &Filter::default(), 1000);
    assert!(kept[0] == 19_999 && (1000..10_000).contains(&kept.len()) && rig.history.status().is_none());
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
    rig.store([]);
    assert!(rig.history.wait_for_room(Instant::now()) && rig.is_flushed());
    assert_eq!(seqs(&rig.history, &Filter::default(), 100).len(), 40);
    assert_eq!(seqs_with_snapshots(&rig.history), (13..40).rev().collect::<Vec<_>>());
    assert_eq!(rig.status().losses.dropped_snapshots, 13);
    assert_eq!(rig.status().whole_since.snapshots, Some(Moment(13)));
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
