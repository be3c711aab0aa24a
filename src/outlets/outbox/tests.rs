//! The outbox with its spooler stepped by hand.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::util::wall_clock::{self, UnsetClock};

struct Rig {
    outbox: Outbox,
    spooler: Spooler,
    /// How far the spooler's clock is ahead.
    skipped: Duration,
}

impl Rig {
    fn open(folder: &Path, limit: u64) -> Self {
        let settings = SpoolSettings { outlet: "test".into(), file_name: "spool.sqlite".into(), limit_bytes: limit };
        let spooler = Spooler::open(folder, &settings).unwrap();
        Self { outbox: Outbox { shared: spooler.shared.clone(), thread: None }, spooler, skipped: Duration::ZERO }
    }

    fn push(&self, kind: Kind, id: u64) {
        self.outbox.push_message(kind, Message::new(format!("{kind:?}"), format!("{id:400}")), false);
    }

    fn wait_a_while(&mut self) {
        self.skipped += Duration::from_secs(3);
        self.spooler.pass(Instant::now() + self.skipped);
    }

    /// The snapshot repeats the text `picture N.` for about that many bytes.
    fn push_with_snapshot(&self, seq: u64, bytes: usize) {
        let event = json!({"seq": seq, "snapshot": format!("picture {seq}.").repeat(bytes / 10)});
        self.outbox.push_message(Kind::Event, Message::new("events".into(), event.to_string()), true);
    }

    fn next(&mut self) -> Option<(MessageId, Value)> {
        while !self.outbox.is_all_sent() {
            if let Some((id, message)) = self.outbox.next() {
                return Some((id, serde_json::from_slice(&message.with_true_time().payload).unwrap()));
            }
            self.spooler.pass(Instant::now());
        }
        None
    }

    /// Returns all that waits, and acknowledges nothing.
    fn peek(&mut self) -> Vec<Value> {
        self.outbox.rewind();
        std::iter::from_fn(|| self.next()).map(|(_, message)| message).collect()
    }

    /// Sends up to that many on a new connection, and has the first few acknowledged.
    fn send(&mut self, count: usize, acknowledged: usize) -> Vec<u64> {
        self.outbox.rewind();
        let mut ids = Vec::new();
        while ids.len() < count
            && let Some((id, message)) = self.next()
        {
            if ids.len() < acknowledged {
                self.outbox.acknowledge(id);
            }
            ids.push(message.as_u64().or(message["seq"].as_u64()).unwrap());
        }
        ids
    }

    fn drain(&mut self) -> Vec<u64> {
        let ids = self.send(usize::MAX, usize::MAX);
        self.wait_a_while();
        ids
    }
}

fn files_hold(folder: &Path, text: &str) -> bool {
    let mut files = std::fs::read_dir(folder).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    files.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

#[test]
fn a_healthy_link_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 1 << 20);
    let files =
        || ["spool.sqlite", "spool.sqlite-journal"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
    let before = files();
    assert_eq!(before[1].len(), 512 << 10, "the journal has its room for a full disk");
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
        let mut made = Vec::new();
        let mut received = Vec::new();
        for _ in 0..60 {
            match random.u8(..8) {
                0..4 => (0..random.u64(..300)).for_each(|_| {
                    let kind = if random.u8(..5) == 0 { Kind::Event } else { Kind::Result };
                    rig.push(kind, made.len() as u64);
                    made.push(kind);
                }),
                4 => rig.wait_a_while(),
                5 => {
                    rig.wait_a_while();
                    drop(rig);
                    rig = Rig::open(folder.path(), 64 << 20);
                }
                _ => {
                    let acknowledged = random.usize(..700);
                    let ids = rig.send(random.usize(..700), acknowledged);
                    assert!(ids.is_sorted_by_key(|id| (made[*id as usize], *id)), "seed {seed}: events go first");
                    received.extend(ids.into_iter().take(acknowledged));
                }
            }
        }
        received.extend(rig.drain());
        let mut seen = std::collections::BTreeSet::new();
        received.retain(|id| seen.insert(*id));
        for kind in Kind::ALL {
            let is_of_kind = |id: &u64| made[*id as usize] == kind;
            let expected = (0..made.len() as u64).filter(is_of_kind);
            assert!(received.iter().copied().filter(is_of_kind).eq(expected), "seed {seed}");
        }
        rig.skipped += Duration::from_secs(10);
        rig.wait_a_while();
        assert_eq!(rig.outbox.status().waiting, 0);
    }
}

#[test]
fn what_the_sender_skips_stays_through_a_restart_while_later_ones_go() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 64 << 20);
    (0..2000).for_each(|id| rig.push(Kind::Result, id));
    rig.wait_a_while();
    (2000..2100).for_each(|id| rig.push(Kind::Result, id));
    rig.outbox.rewind();
    while let Some((id, message)) = rig.next() {
        if message.as_u64().unwrap() % 3 != 0 {
            rig.outbox.acknowledge(id);
        }
    }
    let skipped: Vec<u64> = (0..2100).step_by(3).collect();
    assert_eq!(rig.send(usize::MAX, 0), skipped);
    rig.wait_a_while();
    drop(rig);
    assert_eq!(Rig::open(folder.path(), 64 << 20).drain(), skipped);
}

#[test]
fn what_a_full_spool_drops_while_it_is_being_sent_is_counted_only_if_it_does_not_arrive() {
    for sent in [50, 10_000] {
        let folder = tempfile::tempdir().unwrap();
        let mut rig = Rig::open(folder.path(), 256 << 10);
        (0..400).for_each(|id| rig.push(Kind::Result, id));
        rig.wait_a_while();
        let mut arrived = rig.send(20, 20).len();
        (400..700).for_each(|id| rig.push(Kind::Result, id));
        rig.wait_a_while();
        while arrived < sent
            && let Some((id, _)) = rig.next()
        {
            rig.outbox.acknowledge(id);
            arrived += 1;
        }
        rig.outbox.stop_reading();
        arrived += rig.drain().len();
        assert_eq!(arrived == 700, sent > 700);
        assert_eq!(rig.outbox.status().dropped_results, 700 - arrived as u64);
    }
}

#[test]
fn at_the_limit_snapshots_go_before_any_event() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 256 << 10);
    for seq in 0..60 {
        rig.push_with_snapshot(seq, 30_000);
        rig.wait_a_while();
    }
    let events = rig.peek();
    let without = events.iter().take_while(|event| event["snapshot_error"].is_string()).count();
    assert!(events.len() == 60 && events[without..].iter().all(|event| event["snapshot"].is_string()));
    assert!((50..58).contains(&without), "{without}");
    assert_eq!([rig.outbox.status().dropped_snapshots, rig.outbox.status().dropped_events], [without as u64, 0]);
}

#[test]
fn a_snapshot_is_erased_once_it_has_been_sent_or_has_expired() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 1 << 20);
    for seq in 0..3 {
        rig.push_with_snapshot(seq, [20_000, 500, 20_000][seq as usize]);
    }
    rig.wait_a_while();
    assert!(files_hold(folder.path(), "picture 0."));
    rig.send(1, 1);
    rig.outbox.set_max_age(Some(Duration::from_secs(3600)));
    rig.wait_a_while();
    assert!(!files_hold(folder.path(), "picture 0.") && files_hold(folder.path(), "picture 1."));

    rig.outbox.set_max_age(Some(Duration::ZERO));
    rig.wait_a_while();
    assert!(!files_hold(folder.path(), "picture"));
    let events = rig.peek();
    assert!(events.len() == 2 && events.iter().all(|event| event["snapshot_error"].is_string()), "{events:?}");
    assert_eq!(rig.outbox.status().dropped_snapshots, 2);
}

#[test]
fn what_an_earlier_release_has_left_in_free_pages_is_erased() {
    for waiting in ["", "INSERT INTO results VALUES (1, 'r', x'31');"] {
        let folder = tempfile::tempdir().unwrap();
        let database = rusqlite::Connection::open(folder.path().join("spool.sqlite")).unwrap();
        database.execute_batch(&format!("PRAGMA auto_vacuum = INCREMENTAL; {VERSION_1} {waiting}")).unwrap();
        database.execute("INSERT INTO events VALUES (2, 'e', ?)", ["picture".repeat(3000).as_bytes()]).unwrap();
        database.execute_batch("PRAGMA secure_delete = OFF; DELETE FROM events").unwrap();
        drop(database);
        assert!(files_hold(folder.path(), "picture"));
        Rig::open(folder.path(), 1 << 20).wait_a_while();
        assert!(!files_hold(folder.path(), "picture"), "{waiting}");
    }
}

#[test]
fn a_spool_that_is_deleted_while_it_is_in_use_is_made_again_with_its_messages() {
    let removals: [fn(&Path); 2] = [
        |state| std::fs::remove_file(state.join("spool.sqlite")).unwrap(),
        |state| std::fs::remove_dir_all(state).unwrap(),
    ];
    for remove in removals {
        let folder = tempfile::tempdir().unwrap();
        let state = folder.path().join("state");
        let mut rig = Rig::open(&state, 1 << 20);
        (0..100).for_each(|id| rig.push(Kind::Event, id));
        rig.wait_a_while();
        remove(&state);
        rig.push(Kind::Event, 100);
        rig.wait_a_while();
        let status = rig.outbox.status();
        assert!(status.spool_error.unwrap().contains("was deleted") && !status.is_spool_failing);
        assert_eq!(status.spools_replaced, 1);
        drop(rig);
        assert_eq!(Rig::open(&state, 1 << 20).drain(), (0..=100).collect::<Vec<_>>());
    }
}

#[test]
fn a_spooled_time_from_an_unset_clock_is_corrected_unless_the_machine_was_restarted_first() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), 1 << 20);
    let made_at = wall_clock::now();
    let time = humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + wall_clock::uptime()).to_string();
    for machine_boot in ["an earlier one", wall_clock::machine_boot()] {
        let unset_clock = Some(UnsetClock { machine_boot: machine_boot.into(), offset_ms: 0 });
        let message = Message::new("events".into(), json!({"time": time, "clock_unset": true}).to_string());
        rig.outbox.push_message(Kind::Event, Message { unset_clock, ..message }, false);
    }
    rig.wait_a_while();
    drop(rig);
    let restart = "UPDATE unset_clocks SET machine_boot = 'an earlier one'";
    rusqlite::Connection::open(folder.path().join("spool.sqlite")).unwrap().execute_batch(restart).unwrap();

    let events = Rig::open(folder.path(), 1 << 20).peek();
    assert_eq!(events[0], json!({"time": time, "clock_unset": true}));
    let corrected = humantime::parse_rfc3339(events[1]["time"].as_str().unwrap()).unwrap();
    let minute = Duration::from_secs(60);
    assert!((made_at - minute..made_at + minute).contains(&corrected) && events[1].get("clock_unset").is_none());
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
    assert!(kept == [&events[..], &results[..]].concat() && events.is_sorted() && results.len() > 200);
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
        assert!(rig.outbox.status().spool_error.unwrap().contains("has been set aside"));
        assert!(std::fs::read(folder.path().join(format!("spool.sqlite.damaged-{number}"))).unwrap() == file);
    }
}

/// This is the format as it was released. It must open for as long as there are releases.
const VERSION_1: &str = "PRAGMA application_id = 1953723755; PRAGMA user_version = 1;
    CREATE TABLE results (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
    CREATE TABLE events (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);";

#[test]
fn a_spool_of_version_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let statements = format!(
        "{VERSION_1} INSERT INTO results VALUES (4, 'r', x'31'), (9, 'r', x'33'); INSERT INTO events VALUES (5, 'e', x'32');"
    );
    rusqlite::Connection::open(folder.path().join("spool.sqlite")).unwrap().execute_batch(&statements).unwrap();
    let mut rig = Rig::open(folder.path(), 1 << 20);
    rig.push(Kind::Result, 4);
    assert_eq!(rig.drain(), [2, 1, 3, 4]);
}

#[test]
fn while_the_disk_takes_nothing_snapshots_go_before_events() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::open(folder.path(), 64 << 20);
    for seq in 0..40 {
        rig.push_with_snapshot(seq, 400_000);
    }
    rig.outbox.rewind();
    let sent = std::iter::from_fn(|| rig.outbox.next());
    let events: Vec<Value> = sent.map(|(_, message)| serde_json::from_slice(&message.payload).unwrap()).collect();
    assert_eq!(events.len(), 40);
    assert!(events[0]["snapshot"].is_null() && events[0]["snapshot_error"].is_string());
    assert!(events[39]["snapshot"].is_string());
    let without = events.iter().filter(|event| event["snapshot"].is_null()).count();
    assert_eq!(rig.outbox.status().dropped_snapshots, without as u64);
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

    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let mut rig = Rig::open(not_a_folder.path(), 64 << 20);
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
