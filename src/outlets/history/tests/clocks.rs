//! Ages, and events from a clock that was not set.

use super::*;
use crate::util::wall_clock::{self, UnsetClock};

#[test]
fn events_expire_by_their_age_and_not_their_date_and_leave_only_their_sums() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), for_a_day());
    let now = Moment::now().0;
    let dates = [0, now, now + 100_000 * HOUR];
    let dated = |seq: usize| Record { time: Moment(dates[seq % 3]), ..with_snapshot(seq, 6000) };
    rig.store((0..60).map(dated));
    rig.writer.clocks = hours_later::<23>;
    rig.store((60..90).map(dated));
    assert_eq!(rig.seqs().len(), 90);

    rig = Rig::open(folder.path(), for_a_day());
    rig.writer.clocks = hours_later::<25>;
    rig.store([]);
    assert_eq!(rig.seqs().len(), 30);
    assert_eq!(oldest_snapshot_in_files(folder.path()), Some(60));
    assert_eq!(oldest_event_in_files(folder.path()), Some(60));
    assert!(rig.status().whole_since.events.is_some_and(|since| since <= Moment::now().shifted(1)));

    rig.writer.clocks = hours_later::<48>;
    rig.store([]);
    assert_eq!(oldest_snapshot_in_files(folder.path()).or(oldest_event_in_files(folder.path())), None);
    assert_eq!(rig.total(), 90);
}

/// The clock said 1970 when the machine started.
fn from_unset_clock(seq: usize, machine_boot: &str) -> Record {
    let mut message = event(seq, seq as i64);
    message.header.unset_clock = Some(UnsetClock { machine_boot: machine_boot.into(), offset_ms: 0 });
    Record::of(&Outgoing::new(Report::Event(message))).unwrap()
}

#[test]
fn events_of_an_unset_clock_get_their_true_time_unless_the_machine_has_booted_since() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(folder.path(), limited_to(HistorySettings::MIN_LIMIT));
    // So many are stored at once that the first are only sums by the time that they are corrected.
    rig.writer.pass_time = Duration::MAX;
    rig.queue((0..1000).map(|seq| from_unset_clock(seq, wall_clock::machine_boot())));
    rig.store([from_unset_clock(1000, "an earlier boot")]);

    let booted = Moment::now().0 - wall_clock::uptime().as_millis() as i64;
    let mut events = rig.events();
    let unknown = events.pop().unwrap();
    assert_eq!(json!([unknown["time"], unknown["clock_unset"]]), json!(["1970-01-01T00:00:01.000Z", true]));
    for event in &events {
        let time: Moment = event["time"].as_str().unwrap().parse().unwrap();
        let error = time.0 - booted - event["seq"].as_i64().unwrap();
        assert!(error.abs() < 1000 && !event.contains_key("clock_unset"), "{event:?}");
    }
    let around_the_boot =
        Filter { since: Some(Moment(booted - HOUR)), until: Some(Moment(booted + HOUR)), ..Filter::default() };
    assert!((100..1000).contains(&events.len()) && seqs(&rig.history, &around_the_boot, 100).len() == events.len());
    assert_eq!([rig.count(&around_the_boot), rig.total()], [1000, 1001]);
    assert!((rig.status().whole_since.events.unwrap().0 - booted).abs() < 2000);
}

#[test]
fn events_from_a_clock_that_was_years_ahead_are_not_among_the_recent_ones() {
    let mut rig = Rig::new(Path::new("/absent"));
    let now = Moment::now();
    let ahead = now.shifted(100_000 * HOUR);
    rig.store([record(0, ahead.0), record(1, now.0), record(2, now.0 + HOUR)]);
    let recent = Filter { since: Some(now.shifted(-HOUR)), ..Filter::default() };
    assert_eq!(seqs(&rig.history, &recent, 10), [2, 1]);
    assert_eq!(rig.count(&recent), 2);
    assert_eq!(rig.count(&Filter { until: Some(ahead.shifted(1)), ..recent }), 3);
    assert_eq!(rig.count(&Filter { since: Some(now.shifted(2 * HOUR)), ..Filter::default() }), 1);
    assert_eq!(rig.seqs(), [0, 2, 1]);
}
