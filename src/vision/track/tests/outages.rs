//! A stay outlasts a lost or covered camera, a new frame size, a reload and a restart.

use super::*;

const BAYS: Rect = Rect { left: 100.0, top: 280.0, right: 900.0, bottom: 420.0 };
const TROUBLES: [Trouble; 7] = [
    Trouble::Gap,
    Trouble::Interrupt(Reason::Lost),
    Trouble::Interrupt(Reason::Removed),
    Trouble::Covered,
    Trouble::NewSize([1920, 1152]),
    Trouble::NewSize([640, 480]),
    Trouble::Restart,
];

fn bay(index: usize) -> Xy {
    xy(200.0 + 120.0 * index as f64, 350.0)
}

/// The car reaches the zone's edge three and a half seconds after `seconds`.
fn parked_until(index: usize, seconds: f64) -> Object {
    let car = CAR.at(0.0, bay(index)).wait_until(seconds);
    car.pull_away(xy(bay(index).x, BAYS.bottom), 40.0).go(xy(bay(index).x, 660.0), 40.0)
}

#[test]
fn parked_cars_keep_their_stays_and_one_that_has_gone_meanwhile_leaves() {
    sweep(|case| {
        let fps = case.each("fps", [1.0, 5.0]);
        let trouble = case.each("trouble", TROUBLES);
        // If only a result or two are missing, a car that has gone meanwhile cannot be told from a hidden one.
        let shortest = if trouble == Trouble::Gap { f64::max(1.0, 5.0 / fps) } else { 1.0 };
        let back_at = 60.0 + case.each("outage_s", [shortest, 30.0, 300.0]);
        let count = case.each("cars", [2, 5]);
        let has_gone = case.each("one_gone", [false, true]);
        let leave_at = back_at + 150.0;
        let mut cars = Vec::from_iter((0..count).map(|index| parked_until(index, leave_at)));
        if has_gone {
            cars[0] = CAR.at(0.0, bay(0)).wait(60.0);
        }
        let outcome = Scene::new(case.seed, fps, vec![zone(BAYS)], cars).with_outage(trouble, 60.0..back_at).run();
        outcome.has(tracks(count).visits(count, count))?;
        let tolerance = 1.0 + 3.0 / fps;
        if has_gone {
            let leave = outcome.first("zone_leave", 0)?;
            leave.ends(
                if let Trouble::Interrupt(reason) = trouble { reason } else { Reason::Lost },
                60.0,
                tolerance,
            )?;
            ensure!(leave.reported < leave_at, "{leave:?}, though results were back at {back_at} s");
        }
        (usize::from(has_gone)..count)
            .try_for_each(|car| outcome.first("zone_leave", car)?.ends(Reason::Left, leave_at + 3.5, tolerance))
    });
}

#[test]
fn a_stay_outlasts_one_trouble_after_another() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let first = case.each("first", TROUBLES);
        // The second trouble comes after one result, or after many.
        let second_at = 25.0 + case.each("results_between", [1.0, 20.0]) / fps;
        let second = case.each("second", [Trouble::Interrupt(Reason::Lost), Trouble::Restart]);
        let cars = vec![parked_until(0, 70.0), parked_until(1, 70.0)];
        let scene = Scene::new(case.seed, fps, vec![zone(BAYS)], cars).with_outage(first, 20.0..25.0);
        let outcome = scene.with_outage(second, second_at..second_at + 15.0).run();
        outcome.has(tracks(2).visits(2, 2))?;
        outcome.first("zone_leave", 0)?.ends(Reason::Left, 73.5, 1.0 + 3.0 / fps)
    });
}

#[test]
fn a_car_that_has_come_meanwhile_enters_and_takes_no_others_stay() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let trouble = case.each("trouble", TROUBLES);
        // One car goes, one stays, and one comes to the bay next to that of the first.
        let cars = vec![CAR.at(0.0, bay(0)).wait(30.0), CAR.at(0.0, bay(3)).wait(1e4), CAR.at(40.0, bay(1)).wait(1e4)];
        let scene = Scene::new(case.seed, fps, vec![zone(BAYS)], cars).with_outage(trouble, 30.0..60.0);
        let outcome = scene.until(160.0).run();
        outcome.has(tracks(3).visits(3, 1))?;
        outcome.first("zone_leave", 0).map(drop)
    });
}

#[test]
fn a_car_that_the_detector_misses_just_after_an_outage_keeps_its_stay() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let trouble = case.each("trouble", TROUBLES);
        let cars = vec![parked_until(0, 80.0).hidden(60.0..63.0), parked_until(1, 80.0)];
        let scene = Scene::new(case.seed, fps, vec![zone(BAYS)], cars).with_outage(trouble, 30.0..60.0);
        scene.run().has(tracks(2).visits(2, 2))
    });
}

#[test]
fn time_without_results_does_not_count_towards_lost_after() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let trouble = case.each("trouble", TROUBLES.into_iter().filter(|trouble| *trouble != Trouble::Covered));
        let scene = Scene::new(case.seed, fps, vec![zone(BAYS)], vec![parked_until(0, 80.0).hidden(60.0..61.0)]);
        let settings = TrackSettings { lost_after: Some(3.0), ..TrackSettings::default() };
        Scene { settings, ..scene }.with_outage(trouble, 10.0..60.0).run().has(tracks(1).visits(1, 1))
    });
}

#[test]
fn something_that_moves_is_followed_through_a_short_break() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let trouble = case.each("trouble", TROUBLES.into_iter().filter(|trouble| *trouble != Trouble::Restart));
        let body = case.each("body", [PERSON, CAR]);
        let heading = case.each("heading", [Way::Right, Way::Up]);
        let half = case.each("break_s", [1.0, 2.0]) / 2.0;
        let object = body.at(0.0, MIDDLE - heading.by(240.0)).go(MIDDLE + heading.by(240.0), 60.0);
        let places = vec![line_across(MIDDLE, heading), zone_beyond(MIDDLE - heading.by(130.0), heading, 260.0)];
        let scene = Scene::new(case.seed, fps, places, vec![object]).with_outage(trouble, 4.0 - half..4.0 + half);
        scene.run().has(tracks(1).crossings(1, 0).visits(1, 1))
    });
}

#[test]
fn a_walker_before_a_long_outage_and_another_after_it_are_two_and_cross_nothing() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let trouble = case.each("trouble", TROUBLES);
        let back_at = 4.0 + case.each("outage_s", [60.0, 600.0]);
        let first = PERSON.at(0.0, xy(220.0, 350.0)).reach(4.0, xy(460.0, 350.0));
        let second = PERSON.at(back_at, xy(case.each("second_at", [530.0, 640.0]), 350.0)).go(xy(1050.0, 350.0), 60.0);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right)], vec![first, second]);
        scene.with_outage(trouble, 4.0..back_at).run().has(tracks(2))
    });
}

#[test]
fn when_a_file_starts_again_only_what_stands_where_it_stood_is_kept() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        // The file starts with someone just where the last walker would have gone next.
        let last = PERSON.at(0.0, xy(130.0, 400.0)).reach(6.0, xy(490.0, 400.0));
        let first = PERSON.at(6.0, xy(520.0, 400.0)).go(xy(1050.0, 400.0), 60.0);
        let objects = vec![last, first, CAR.at(0.0, xy(200.0, 295.0)).wait(1e4)];
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right), zone(BAYS)], objects);
        let outcome = scene.with_outage(Trouble::Interrupt(Reason::Ended), 6.0..6.0).until(40.0).run();
        outcome.has(tracks(3).visits(3, 2))?;
        outcome.first("zone_leave", 0)?.ends(Reason::Ended, 6.0, 0.5 + 3.0 / fps)
    });
}

/// Shows the counter cars that stand at those points, in those frames at 5 FPS.
fn show(counter: &mut Counter, frames: std::ops::Range<u32>, points: &[Xy]) -> Vec<Occurrence> {
    let car = |point: &Xy| detection(CAR.class_id, 0.9, Rect::standing_at(*point, CAR.size));
    let update =
        |frame| counter.update(&mut points.iter().map(car).collect(), THRESHOLD, FRAME_SIZE, moment(frame, 5.0));
    frames.flat_map(update).collect()
}

fn occupancy(counter: &Counter) -> usize {
    counter.tallies[0].occupancy.values().sum()
}

#[test]
fn a_stop_ends_the_tracks_outside_zones_and_the_others_are_restored_with_their_ids() {
    let mut counter = Counter::new(vec![zone(BAYS)]);
    assert!(counter.save().is_empty());
    show(&mut counter, 0..50, &[xy(500.0, 100.0), bay(0), bay(1)]);
    let ended = counter.end_tracks_outside_zones();
    assert_eq!(Vec::from_iter(ended.iter().map(|occurrence| occurrence.happening.name())), ["track_end"]);
    let ids = Vec::from_iter(counter.live_tracks());
    assert_eq!(ids.len(), 2);

    let mut restored = Counter::restore(&counter.save(), -20.0).unwrap();
    assert_eq!(Vec::from_iter(restored.live_tracks()), ids);
    assert!(ids.iter().all(|id| *id < restored.next_track_id()));
    assert_eq!(occupancy(&restored), 2);
    assert!(restored.tallies[0].totals.values().all(|counts| counts.inward == 0));
    assert!(show(&mut restored, 0..50, &[bay(0), bay(1)]).is_empty());
}

#[test]
fn the_stays_need_saving_again_only_when_they_have_changed() {
    let mut counter = Counter::new(vec![zone(BAYS)]);
    show(&mut counter, 0..100, &[bay(0)]);
    let saved = counter.save();
    assert!(!saved.is_empty());
    for frame in 100..1000 {
        let shaken = bay(0) + xy(f64::from(frame % 3) - 1.0, f64::from(frame % 2));
        show(&mut counter, frame..frame + 1, &[shaken, xy(500.0, 100.0)]);
        assert!(counter.save().is_like(&saved), "nothing has changed in the zone by frame {frame}");
    }
    for step in 0..40 {
        show(&mut counter, 1000 + step..1001 + step, &[bay(0) + xy(3.0 * f64::from(step), 0.0)]);
    }
    show(&mut counter, 1040..1200, &[bay(1)]);
    let moved = counter.save();
    assert!(!moved.is_like(&saved), "the car has come to rest in the next bay");
    show(&mut counter, 1200..1220, &[bay(1), bay(4)]);
    assert!(!counter.save().is_like(&moved), "another car has come");
}

#[test]
fn a_reload_keeps_the_stays_of_a_zone_that_remains_and_ends_those_of_one_that_is_removed() {
    let mut counter = Counter::new(vec![zone(BAYS)]);
    show(&mut counter, 0..50, &[bay(0)]);
    let moved = zone(Rect { left: 50.0, ..BAYS });
    assert!(counter.set_places(vec![moved, line_across(MIDDLE, Way::Right)]).0.is_empty());
    assert!(show(&mut counter, 50..100, &[bay(0)]).is_empty());
    assert_eq!(occupancy(&counter), 1);

    let (occurrences, _) = counter.set_places(Vec::new());
    let happenings = Vec::from_iter(occurrences.into_iter().map(|occurrence| occurrence.happening));
    assert!(
        matches!(happenings[..], [Happening::ZoneLeave { reason: Reason::Removed, duration_s: 19.0..=20.0, .. }]),
        "{happenings:?}"
    );
}
