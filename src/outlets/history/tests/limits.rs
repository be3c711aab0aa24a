//! A full history, and a full disk.

use super::*;

/// Returns the numbers from `first` to before `end`, the highest first.
fn newest_first(first: u64, end: usize) -> Vec<u64> {
    (first..end as u64).rev().collect()
}

#[test]
fn within_the_limit_snapshots_go_first_then_events_and_never_the_sums() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(4);
    let mut count = 0;
    let mut evicted = 0;
    // The second limit is below what the file then has.
    for limit in [1 << 20, HistorySettings::MIN_LIMIT] {
        let mut rig = Rig::open(folder.path(), limited_to(limit));
        for _ in 0..12 {
            let mut event = |seq| match seq % 10 {
                9 => with_snapshot(seq, random.usize(100..40_000)),
                _ => record(seq, seq as i64),
            };
            rig.store((count..count + 50).map(&mut event));
            count += 50;
            assert!(bytes_in(folder.path()) <= limit, "{} of {limit}", bytes_in(folder.path()));
        }
        let status = rig.status();
        evicted += status.losses.evicted_events;
        assert_eq!(rig.seqs(), newest_first(evicted, count));
        assert_eq!(rig.total(), count as u64);
        assert!(status.bytes > limit / 2 && status.losses.dropped_events == 0 && status.error.is_none(), "{status:?}");
        assert_eq!(oldest_event_in_files(folder.path()), Some(evicted));

        let mut with_snapshots = rig.events();
        with_snapshots.retain(|event| event["seq"].as_u64().unwrap() % 10 == 9);
        let kept = with_snapshots.iter().take_while(|event| event.contains_key("snapshot_url")).count();
        let lost = &with_snapshots[kept..];
        assert!(lost.iter().all(|event| event["snapshot_error"] == "the history was full"), "{lost:?}");
        let last_lost = lost[0]["seq"].as_i64().unwrap();
        assert_eq!(status.whole_since.snapshots, Some(Moment(last_lost + 1)));
        if limit == 1 << 20 {
            assert_eq!(evicted, 0);
            assert_eq!(status.losses.evicted_snapshots, lost.len() as u64);
            assert_eq!(oldest_snapshot_in_files(folder.path()), Some(last_lost as u64 + 10));
            assert!(rig.history.snapshot(count as i64).unwrap().unwrap().starts_with(b"<jpeg 599>"));
            assert_eq!(status.whole_since.events, None);
        } else {
            assert_eq!(status.whole_since.events, Some(Moment(evicted as i64)));
        }
        assert_eq!(rig.history.snapshot(10).unwrap(), None);
        assert_eq!(status.whole_since.sums, None);
    }
}

#[test]
fn what_a_full_disk_costs_is_counted_and_the_sums_stay() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    rig.store((0..10).map(|seq| with_snapshot(seq, 50_000)));
    rig.take_the_disk();
    rig.store((10..4000).map(|seq| record(seq, seq as i64)));
    let status = rig.status();
    assert!(!status.up && status.error.as_ref().unwrap().contains("no room"), "{status:?}");
    assert!(status.losses.dropped_snapshots == 10 && status.losses.dropped_events > 0, "{status:?}");
    assert_eq!(rig.seqs(), newest_first(status.losses.dropped_events, 4000));
    assert_eq!(rig.total(), 4000);
    rig.free_the_disk();
    rig.store([]);
    assert!(rig.status().up && rig.status().error.is_none());
}

#[test]
fn events_that_overflow_the_queue_are_still_in_the_sums() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), HistorySettings::default());
    let long: std::sync::Arc<str> = json!({"seq": 0, "reason": "x".repeat(100_000)}).to_string().into();
    rig.store([]);
    rig.queue((0..100).map(|seq| Record { json: long.clone(), ..record(seq, seq as i64) }));
    let dropped = rig.status().losses.dropped_events;
    assert!(dropped > 0 && rig.total() == dropped);
    rig.store([]);

    let mut reopened = Rig::open(folder.path(), HistorySettings::default());
    reopened.store([]);
    assert_eq!(reopened.total(), 100);
    assert_eq!(reopened.seqs().len() as u64, 100 - dropped);
    assert_eq!(reopened.status().whole_since.events, Some(Moment(dropped as i64)));
}

#[test]
fn sums_that_fill_the_limit_are_kept_and_the_status_asks_for_more() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), limited_to(HistorySettings::MIN_LIMIT));
    rig.store([]);
    let mut count = 0;
    let mut has_warned_in_time = false;
    while rig.status().up {
        has_warned_in_time |= rig.status().error.is_some_and(|error| error.contains("sums"));
        // Each is of a day of its own, and so makes a row of the sums.
        for _ in 0..500 {
            rig.history.shared.state.lock().unsaved.take_from(&mut record(count, count as i64 * 24 * HOUR));
            count += 1;
        }
        rig.store([record(count, 0)]);
        count += 1;
    }
    assert!(has_warned_in_time && bytes_in(folder.path()) <= HistorySettings::MIN_LIMIT);
    assert_eq!(rig.total(), count as u64);
    rig.history.configure(Wanted { settings: Some(limited_to(1 << 20)), spools: Vec::new() });
    rig.store([]);
    assert!(rig.status().error.is_none() && rig.history.shared.state.lock().unsaved.is_empty());
    assert_eq!(rig.total(), count as u64);
}
