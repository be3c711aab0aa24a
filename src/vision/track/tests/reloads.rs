//! A reload, a stop or a file that starts again counts nothing twice, and loses nothing.

use super::*;

const BAY: Rect = Rect { left: 560.0, top: 200.0, right: 900.0, bottom: 500.0 };
const PARKED: Xy = xy(700.0, 350.0);
const FPS: f64 = 10.0;

/// A counter, and the names of what it has reported.
struct Watch {
    counter: Counter,
    frame: u32,
    size: [i32; 2],
    events: Vec<String>,
}

impl Watch {
    fn new(places: Vec<Place>) -> Self {
        Self { counter: Counter::new(places), frame: 0, size: FRAME_SIZE, events: Vec::new() }
    }

    fn note(&mut self, occurrences: Vec<Occurrence>) {
        self.events.extend(occurrences.iter().map(|occurrence| match occurrence.happening {
            Happening::ZoneLeave { reason, .. } => format!("zone_leave {reason:?}"),
            ref other => other.name().into(),
        }));
        self.events.retain(|event| !event.starts_with("track"));
    }

    /// Shows cars at those points for that many frames.
    fn see(&mut self, points: &[Xy], frames: u32) {
        let scale = f64::from(self.size[0]) / FRAME.right;
        for _ in 0..frames {
            let car = |point: &Xy| detection(CAR.class_id, 0.9, Rect::standing_at(*point * scale, CAR.size * scale));
            let mut boxes = points.iter().map(car).collect();
            let occurrences = self.counter.update(&mut boxes, THRESHOLD, self.size, moment(self.frame, FPS));
            self.note(occurrences);
            self.frame += 1;
        }
    }

    fn drive_to(&mut self, x: u32) {
        for x in (300..=x).step_by(5) {
            self.see(&[xy(x.into(), PARKED.y)], 1);
        }
    }

    fn restart(&mut self, places: Vec<Place>) {
        let occurrences = self.counter.end_tracks_outside_zones();
        self.note(occurrences);
        self.counter = Counter::restore(&self.counter.save(), moment(self.frame, FPS).seconds).unwrap();
        self.counter.set_places(places);
    }
}

fn gate(x: f64) -> Place {
    line_across(xy(x, PARKED.y), Way::Right)
}

#[test]
fn a_new_position_or_a_moved_line_does_not_count_a_parked_cars_way_in_again() {
    sweep(|case| {
        let mut watch = Watch::new(vec![gate(500.0), zone(BAY)]);
        watch.drive_to(700);
        watch.see(&[PARKED], 30);
        if case.each("new_position", [false, true]) {
            watch.counter.set_settings(TrackSettings { position: BoxPoint::Centre, ..TrackSettings::default() });
        }
        watch.counter.set_places(vec![gate(case.each("line", [500.0, 480.0])), zone(BAY)]);
        watch.size = case.each("size", [FRAME_SIZE, [1730, 1038]]);
        watch.see(&[PARKED], 30);
        ensure!(watch.events == ["line_cross", "zone_enter"], "{:?}", watch.events);
        Ok(())
    });
}

#[test]
fn a_stop_counts_the_crossing_of_something_in_a_zone_that_is_only_just_beyond_the_line() {
    let places = || vec![gate(690.0), zone(BAY)];
    let mut watch = Watch::new(places());
    watch.drive_to(700);
    assert_eq!(watch.events, ["zone_enter"]);
    watch.restart(places());
    watch.see(&[PARKED], 30);
    assert_eq!(watch.events, ["zone_enter", "line_cross"]);
}

#[test]
fn a_parked_car_that_is_hidden_during_a_restart_is_waited_for_as_long_as_without_one() {
    let mut watch = Watch::new(vec![zone(BAY)]);
    watch.see(&[PARKED], 600);
    watch.see(&[], 30);
    watch.restart(vec![zone(BAY)]);
    watch.see(&[], 300);
    watch.see(&[PARKED], 30);
    assert_eq!(watch.events, ["zone_enter"]);
}

#[test]
fn what_is_moving_when_a_file_starts_again_ends_at_once() {
    let mut watch = Watch::new(vec![zone(BAY)]);
    watch.drive_to(700);
    let occurrences = watch.counter.interrupt(Reason::Ended);
    watch.note(occurrences);
    assert_eq!(watch.events, ["zone_enter", "zone_leave Ended"]);
}

#[test]
fn a_car_that_parks_in_each_run_of_a_file_has_left_before_it_comes_again() {
    let mut watch = Watch::new(vec![zone(BAY)]);
    for _ in 0..3 {
        watch.drive_to(700);
        watch.see(&[PARKED], 30);
        let occurrences = watch.counter.interrupt(Reason::Ended);
        watch.note(occurrences);
    }
    assert_eq!(watch.events, ["zone_enter", "zone_leave Ended", "zone_enter", "zone_leave Ended", "zone_enter"]);
}

#[test]
fn cars_that_vanish_together_are_behind_a_cover_only_if_the_view_is_not_known_to_be_clear() {
    for (is_clear, leaves) in [(false, 0), (true, 2)] {
        let mut watch = Watch::new(vec![zone(BAY)]);
        watch.counter.set_view_is_clear(is_clear);
        watch.see(&[PARKED, PARKED + xy(120.0, 0.0)], 50);
        watch.see(&[], 900);
        assert_eq!(watch.events.iter().filter(|event| *event == "zone_leave Lost").count(), leaves);
    }
}

#[test]
fn saved_stays_with_values_that_no_counter_gives_are_refused() {
    let mut watch = Watch::new(vec![zone(BAY)]);
    watch.see(&[PARKED], 30);
    let saved = serde_json::to_value(watch.counter.save()).unwrap();
    let faults = [
        ("/frame_size", serde_json::json!([0, 600])),
        ("/zones", serde_json::json!({})),
        ("/zones/zone", serde_json::json!([[0, 0]])),
        ("/tracks/0/id", u64::MAX.into()),
        ("/tracks/0/box/2", 1e30.into()),
        ("/tracks/0/stays/zone/entered", 1e300.into()),
    ];
    for (pointer, value) in faults {
        let mut damaged = saved.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        assert!(Counter::restore(&serde_json::from_value(damaged).unwrap(), 0.0).is_err(), "{pointer}");
    }
}
