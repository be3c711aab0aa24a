use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::*;

const HOUR: i64 = 3_600_000;

fn open(folder: &Path, change: impl FnOnce(&mut HistorySettings)) -> History {
    let (history, mut settings) = (History::new(folder), HistorySettings::default());
    change(&mut settings);
    history.configure(Some(settings), None);
    history
}

fn crossing(seq: usize, time_ms: i64) -> Value {
    json!({
        "time": Moment(time_ms).to_string(), "seq": seq, "event": "line_cross", "line": "gate", "label": "person",
        "model": "m", "camera": "front",
    })
}

fn store(history: &History, events: impl IntoIterator<Item = Value>) {
    for event in events {
        history.record(event.to_string());
    }
    history.pass(&mut Vec::new());
}

/// Page by page.
fn seqs(history: &History, filter: &Filter, limit: usize) -> Vec<u64> {
    let (mut seqs, mut after) = (Vec::new(), None);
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
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
    let history = open(folder.path(), |_| {});
    // Out of order, and many at the same time.
    let times: Vec<i64> = (0..600).map(|_| random.i64(0..40) * HOUR / 4).collect();
    let event = |(seq, time): (usize, &i64)| {
        let mut event = crossing(seq, *time);
        (event["label"], event["camera"]) = (LABELS[seq % 3].into(), ["front", "yard"][seq % 2].into());
        event
    };
    store(&history, times.iter().enumerate().map(event));
    for _ in 0..40 {
        let (label, since, until) = (random.usize(..4), random.i64(0..20) * HOUR / 4, random.i64(0..50) * HOUR / 4);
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
        assert_eq!(json!(seqs(&history, &filter, random.usize(1..30))), json!(expected));

        let hours = history.hours(&filter).unwrap();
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
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(4));
    let mut count = 0;
    // The second limit is below what the file then has.
    for limit in [1 << 20, HistorySettings::MIN_LIMIT] {
        let history = open(folder.path(), |settings| settings.limit = limit);
        for _ in 0..12 {
            let mut event = |seq| {
                let mut event = crossing(seq, seq as i64);
                if seq % 10 == 9 {
                    event["snapshot"] = STANDARD.encode(vec![seq as u8; random.usize(100..40_000)]).into();
                }
                event
            };
            store(&history, (count..count + 50).map(&mut event));
            count += 50;
            assert!(bytes_in(folder.path()) <= limit, "{} of {limit}", bytes_in(folder.path()));
        }
        let (kept, status) = (seqs(&history, &Filter::default(), 100), history.status().unwrap());
        assert!(kept.iter().copied().eq((count - kept.len()..count).rev().map(|seq| seq as u64)), "{kept:?}");
        assert!(status.bytes > limit / 2 && status.dropped == 0 && status.error.is_none(), "{status:?}");
        assert_eq!(history.hours(&Filter::default()).unwrap()[0].labels["person"], kept.len() as i64);
        assert_eq!(history.snapshot(count as i64).unwrap().unwrap()[0], (count - 1) as u8);
        assert_eq!(history.snapshot(10).unwrap(), None);
    }
}

#[test]
fn events_go_when_they_are_too_old() {
    let folder = tempfile::tempdir().unwrap();
    let history = open(folder.path(), |settings| settings.max_age = Some(Duration::from_secs(86_400)));
    let now = Moment::of(SystemTime::now()).0;
    store(&history, [30, 2, 25, 1].into_iter().enumerate().map(|(seq, age)| crossing(seq, now - age * HOUR)));
    assert_eq!(seqs(&history, &Filter::default(), 10), [3, 1]);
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
        store(&open(folder.path(), |_| {}), (0..500).map(|seq| crossing(seq, 0)));
        spoil(&folder.path().join("history.sqlite"));
        let history = open(folder.path(), |_| {});
        store(&history, [crossing(500, 1)]);
        assert_eq!(seqs(&history, &Filter::default(), 10), [500]);
        assert!(folder.path().join("history.sqlite.damaged-1").exists());
    }
}

#[test]
fn it_leaves_the_spool_its_room_and_events_wait_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let (history, settings) = (History::new(folder.path()), HistorySettings::default());
    let whole_disk = SpoolRoom { path: folder.path().join("spool.sqlite"), limit: 1 << 60 };
    history.configure(Some(settings.clone()), Some(whole_disk));
    store(&history, [crossing(0, 0)]);
    assert!(history.status().unwrap().error.unwrap().contains("spool") && bytes_in(folder.path()) == 0);
    history.configure(Some(settings), None);
    store(&history, [crossing(1, 0)]);
    assert_eq!((seqs(&history, &Filter::default(), 10), history.status().unwrap().error), (vec![1, 0], None));
}

#[test]
fn without_a_file_the_last_few_are_kept() {
    let history = History::new(Path::new("/absent"));
    store(&history, (0..20_000).map(|seq| crossing(seq, 0)));
    let kept = seqs(&history, &Filter::default(), 1000);
    assert!(kept[0] == 19_999 && (1000..10_000).contains(&kept.len()) && history.status().is_none());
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
