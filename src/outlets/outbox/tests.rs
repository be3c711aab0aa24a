//! The outbox with its spooler stepped by hand.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::outlets::tests::event;

struct Rig {
    outbox: Outbox,
    spooler: Spooler,
    /// How far the spooler's clock is ahead.
    skipped: Duration,
}

impl Rig {
    fn open(folder: &Path, limit: u64) -> Self {
        let settings = SpoolSettings { outlet: "test", file_name: "spool.sqlite".into(), limit_bytes: limit };
        let spooler = Spooler::open(folder, &settings).unwrap();
        Self { outbox: Outbox { shared: spooler.shared.clone(), thread: None }, spooler, skipped: Duration::ZERO }
    }

    fn push(&self, kind: Kind, id: u64) {
        self.outbox.push_message(kind, Message::new(format!("{kind:?}"), format!("{id:400}")), None);
    }

    fn wait_a_while(&mut self) {
        self.skipped += Duration::from_secs(3);
        self.spooler.pass(Instant::now() + self.skipped);
    }

    /// Sends up to that many on a new connection, and has the first few acknowledged.
    fn send(&mut self, count: usize, acknowledged: usize) -> Vec<u64> {
        self.outbox.rewind();
        let mut ids = Vec::new();
        while ids.len() < count && !self.outbox.is_all_sent() {
            let Some((number, message)) = self.outbox.next() else {
                self.spooler.pass(Instant::now());
                continue;
            };
            if ids.len() < acknowledged {
                self.outbox.acknowledge(number);
            }
            ids.push(std::str::from_utf8(&message.payload).unwrap().trim().parse().unwrap());
        }
        ids
    }

    fn drain(&mut self) -> Vec<u64> {
        let ids = self.send(usize::MAX, usize::MAX);
        self.wait_a_while();
        ids
    }
}

#[test]
fn a_healthy_link_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 1 << 20);
    let files =
        || ["spool.sqlite", "spool.sqlite-journal"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
    let before = files();
    for id in 0..100 {
        let came = Instant::now();
        rig.push(Kind::Result, id);
        rig.spooler.pass(came + Duration::from_millis(800));
        assert_eq!(rig.drain(), [id]);
    }
    assert!(files() == before);
}

#[test]
fn all_arrive_in_order_through_any_outages_and_crashes() {
    for seed in 0..6 {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::open(folder.path(), 64 << 20);
        let mut made = 0;
        let mut expected = 0;
        let mut receive = |ids: &[u64]| {
            assert!(
                ids.first().is_none_or(|first| *first <= expected) && ids.windows(2).all(|pair| pair[0] < pair[1]),
                "seed {seed}"
            );
            ids.iter().for_each(|id| expected += u64::from(*id == expected));
            assert!(ids.last().is_none_or(|last| *last < expected), "seed {seed}: a gap");
            expected
        };
        for _ in 0..60 {
            match random.u8(..8) {
                0..4 => (0..random.u64(..300)).for_each(|_| {
                    rig.push(if random.u8(..5) == 0 { Kind::Event } else { Kind::Result }, made);
                    made += 1;
                }),
                4 => rig.wait_a_while(),
                5 => {
                    rig.wait_a_while();
                    drop(rig);
                    rig = Rig::open(folder.path(), 64 << 20);
                }
                _ => {
                    let count = random.usize(..700);
                    let acknowledged = random.usize(..700);
                    let ids = rig.send(count, acknowledged);
                    receive(&ids[..acknowledged.min(ids.len())]);
                }
            }
        }
        assert_eq!(receive(&rig.drain()), made);
        assert_eq!(rig.outbox.status().waiting, 0);
    }
}

#[test]
fn at_the_limit_the_oldest_results_go_first_and_events_last_and_all_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 256 << 10);
    for id in 0..2000 {
        rig.push(if id % 20 == 0 { Kind::Event } else { Kind::Result }, id);
        if id % 50 == 49 {
            rig.wait_a_while();
        }
    }
    assert!(folder.path().join("spool.sqlite").metadata().unwrap().len() <= 256 << 10);
    let kept = rig.send(usize::MAX, 0);
    let status = rig.outbox.status();
    let (events, results): (Vec<u64>, Vec<u64>) = kept.iter().partition(|id| *id % 20 == 0);
    assert!(kept.is_sorted() && results.len() > 200);
    assert_eq!((events.len(), status.dropped_events, status.dropped_results), (100, 0, 2000 - kept.len() as u64));
    assert_eq!(results, (results[0]..2000).filter(|id| id % 20 != 0).collect::<Vec<_>>());

    // One batch that is larger than the whole spool.
    (2000..3000).for_each(|id| rig.push(Kind::Event, id));
    rig.push(Kind::Result, 3000);
    rig.wait_a_while();
    let kept = rig.drain();
    let status = rig.outbox.status();
    assert_eq!(kept, (kept[0]..3000).collect::<Vec<_>>());
    assert_eq!((status.dropped_results, status.dropped_events), (1901, 1100 - kept.len() as u64));
}

#[test]
fn a_damaged_spool_is_set_aside_and_a_new_one_works() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spool.sqlite");
    let damages: [fn(&mut Vec<u8>); 4] =
        [|file| file.fill(7), |file| file.truncate(20_000), |file| file[8192..30_000].fill(0xff), |file| file[63] = 2];
    for (number, damage) in (1..).zip(damages) {
        let mut rig = Rig::open(folder.path(), 1 << 20);
        (0..200).for_each(|id| rig.push(Kind::Result, id));
        rig.wait_a_while();
        drop(rig);
        let mut file = std::fs::read(&path).unwrap();
        damage(&mut file);
        std::fs::write(&path, &file).unwrap();

        let mut rig = Rig::open(folder.path(), 1 << 20);
        rig.push(Kind::Event, 7);
        rig.wait_a_while();
        assert_eq!((rig.outbox.status().spooled, rig.drain()), (1, vec![7]));
        assert!(std::fs::read(folder.path().join(format!("spool.sqlite.damaged-{number}"))).unwrap() == file);
    }
}

/// This is the format as it was released. It must open for as long as there are releases.
#[test]
fn a_spool_of_version_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let statements = "PRAGMA application_id = 1953723755; PRAGMA user_version = 1;
        CREATE TABLE results (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
        CREATE TABLE events (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
        INSERT INTO results VALUES (4, 'r', x'31'), (9, 'r', x'33'); INSERT INTO events VALUES (5, 'e', x'32');";
    rusqlite::Connection::open(folder.path().join("spool.sqlite")).unwrap().execute_batch(statements).unwrap();
    let mut rig = Rig::open(folder.path(), 1 << 20);
    rig.push(Kind::Result, 4);
    assert_eq!(rig.drain(), [1, 2, 3, 4]);
}

#[test]
fn while_the_disk_takes_nothing_snapshots_go_before_events() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::open(folder.path(), 64 << 20);
    for seq in 0..40 {
        let message = Message::new("events".into(), json!({"snapshot": "A".repeat(400_000)}).to_string());
        rig.outbox.push_message(Kind::Event, message, Some(BareEvent(Box::new(event(seq, 0)))));
    }
    rig.outbox.rewind();
    let sent = std::iter::from_fn(|| rig.outbox.next());
    let events: Vec<Value> = sent.map(|(_, message)| serde_json::from_slice(&message.payload).unwrap()).collect();
    assert_eq!(events.len(), 40);
    assert!(events[0]["snapshot"].is_null() && events[0]["snapshot_error"].is_string());
    assert!(events[39]["snapshot"].is_string());
    assert!(rig.outbox.close(Instant::now()).unwrap_err().to_string().contains("40 results and events were lost"));
}

#[test]
fn a_recording_waits_for_the_spool_or_an_acknowledgement_and_not_for_a_spool_that_fails() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 64 << 20);
    let is_flushed = |rig: &Rig| rig.outbox.wait_until_flushed(Instant::now(), Instant::now());
    rig.push(Kind::Event, 0);
    assert!(rig.outbox.wait_for_room(Instant::now()) && !is_flushed(&rig));
    rig.send(1, 1);
    assert!(is_flushed(&rig));

    (1..5000).for_each(|id| rig.push(Kind::Result, id));
    assert!(!rig.outbox.wait_for_room(Instant::now()));
    rig.spooler.pass(Instant::now());
    assert!(rig.outbox.wait_for_room(Instant::now()) && is_flushed(&rig));

    let mut rig = Rig::open(&folder.path().join("absent"), 64 << 20);
    (0..5000).for_each(|id| rig.push(Kind::Result, id));
    rig.wait_a_while();
    assert!(rig.outbox.wait_for_room(Instant::now()) && is_flushed(&rig));
}

#[test]
fn a_new_limit_holds_for_the_open_spool() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 64 << 10);
    rig.outbox.set_limit(1 << 20);
    (0..1000).for_each(|id| rig.push(Kind::Result, id));
    rig.wait_a_while();
    assert_eq!(rig.outbox.status().spooled, 1000);
}
