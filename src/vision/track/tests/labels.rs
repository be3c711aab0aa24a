//! An object is one track, whatever the detector calls it.

use std::collections::BTreeSet;

use super::*;

const BICYCLE: Body = Body { class_id: 4, ..CAR };

struct Drive {
    /// Each is the event's name and its label.
    events: Vec<String>,
    last_result: Vec<Detection>,
}

impl Drive {
    fn crossings(&self) -> Vec<&str> {
        self.events.iter().filter_map(|event| event.strip_prefix("line_cross ")).collect()
    }
}

/// Gives the counter `boxes` for each time from 0 to 4 s, with a line down the middle and a zone beyond it.
fn drive(fps: f64, boxes: impl Fn(f64) -> Vec<Detection>) -> Drive {
    let mut counter = Counter::new(vec![line_across(MIDDLE, Way::Right), zone(Rect { left: 600.0, ..FRAME })]);
    let mut occurrences = Vec::new();
    let mut last_result = Vec::new();
    for now in (0..=(4.0 * fps) as u32).map(|frame| moment(frame, fps)) {
        last_result = boxes(now.seconds);
        occurrences.extend(counter.update(&mut last_result, THRESHOLD, FRAME_SIZE, now));
    }
    occurrences.extend(counter.end_all(Reason::Ended));
    assert!(counter.tallies[1].occupancy.values().all(|count| *count == 0));
    let describe = |found: &Occurrence| format!("{} {}", found.happening.name(), found.detection.class.label);
    Drive { events: occurrences.iter().map(describe).collect(), last_result }
}

/// It is on the line after two seconds.
fn vehicle_box(now: f64) -> Rect {
    Rect::standing_at(xy(220.0 + 140.0 * now, 300.0), xy(100.0, 80.0))
}

fn vehicle(now: f64, called: Body, score: f32) -> Detection {
    detection(called.class_id, score, vehicle_box(now))
}

#[test]
fn a_vehicle_is_counted_once_whatever_the_detector_calls_it() {
    let scenes: [fn(f64) -> Vec<Detection>; 5] = [
        |now| vec![vehicle(now, if (1.9..3.2).contains(&now) { TRUCK } else { CAR }, 0.8)],
        |now| vec![vehicle(now, if (0.5..0.9).contains(&(now % 1.0)) { TRUCK } else { CAR }, 0.8)],
        |now| vec![vehicle(now, TRUCK, 0.6), vehicle(now, CAR, 0.8)],
        |now| vec![vehicle(now, TRUCK, if now % 1.0 > 0.7 { 0.9 } else { 0.3 }), vehicle(now, CAR, 0.8)],
        |now| (now > 1.0).then(|| vehicle(now, TRUCK, 0.6)).into_iter().chain([vehicle(now, CAR, 0.8)]).collect(),
    ];
    let expected =
        ["track_start", "line_cross", "zone_enter", "zone_leave", "track_end"].map(|name| format!("{name} car"));
    sweep(|case| {
        let scene = scenes[case.each("scene", 0..scenes.len())];
        let Drive { events, last_result } = drive(case.each("fps", RATES_FROM_2), scene);
        ensure!(events == expected && last_result.len() == 1, "{events:?}");
        Ok(())
    });
}

#[test]
fn a_track_takes_the_label_that_it_has_mostly_had() {
    let Drive { events, last_result } =
        drive(10.0, |now| vec![vehicle(now, if (0.5..3.8).contains(&now) { CAR } else { TRUCK }, 0.8)]);
    assert_eq!(events[..2], ["track_start truck", "line_cross car"]);
    assert_eq!(&*last_result[0].class.label, "car");
    assert_eq!(last_result[0].class.class_id, CAR.class_id);
    assert_eq!(last_result[0].seen_as.as_deref(), Some("truck"));
}

#[test]
fn a_light_that_turns_from_red_to_green_takes_its_new_label_soon_and_is_not_counted_again() {
    const RED: usize = 5;
    const GREEN: usize = 6;
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let phase_s = case.each("phase_s", [10.0, 60.0, 300.0]);
        let mut counter = Counter::new(vec![zone(FRAME)]);
        let mut events = Vec::new();
        for now in (0..(3.0 * phase_s * fps) as u32).map(|frame| moment(frame, fps)) {
            let class_id = if (phase_s..2.0 * phase_s).contains(&now.seconds) { GREEN } else { RED };
            let mut boxes = vec![detection(class_id, 0.9, Rect::standing_at(MIDDLE, xy(20.0, 50.0)))];
            let occurrences = counter.update(&mut boxes, THRESHOLD, FRAME_SIZE, now);
            events.extend(occurrences.iter().map(|occurrence| occurrence.happening.name()));
            let label = &*boxes[0].class.label;
            ensure!(now.seconds % phase_s < 5.0 || label == LABELS[class_id], "it is {label} at {} s", now.seconds);
        }
        ensure!(events == ["track_start", "zone_enter"], "{events:?}");
        Ok(())
    });
}

#[test]
fn two_tracks_that_turn_out_to_be_one_vehicle_are_joined() {
    let drive = drive(10.0, |now| {
        let cab = vehicle_box(now).cut(Way::Left, (0.45 - 0.3 * now).max(0.0));
        vec![vehicle(now, CAR, 0.9), detection(TRUCK.class_id, 0.8, cab)]
    });
    assert!(drive.crossings() == ["car"] && drive.last_result.len() == 1, "{:?}", drive.events);
}

#[test]
fn a_rider_and_a_bicycle_stay_two_and_so_do_a_car_and_the_truck_that_it_passes() {
    for size in [xy(50.0, 140.0), xy(96.0, 75.0)] {
        let ride = drive(10.0, |now| {
            let rider = Rect::standing_at(vehicle_box(now).foot() + Way::Up.by(10.0), size);
            vec![detection(PERSON.class_id, 0.9, rider), vehicle(now, BICYCLE, 0.8)]
        });
        assert_eq!(BTreeSet::from_iter(ride.crossings()), ["bicycle", "person"].into());
    }
    let pass = drive(10.0, |now| vec![vehicle(now, TRUCK, 0.8), vehicle(2.0 * now - 1.5, CAR, 0.9)]);
    assert!(pass.crossings() == ["car", "truck"] && pass.events.len() == 10, "{:?}", pass.events);
}

#[test]
fn someone_who_lies_down_on_a_bed_is_still_there() {
    let rect = Rect::standing_at(xy(750.0, 280.0), xy(100.0, 80.0));
    let bed = Detection::new(Class { label: "bed".into(), class_id: 59, score: 0.7 }, rect.corners());
    let Drive { last_result, .. } = drive(10.0, |now| {
        let person = rect.shifted(Way::Left.by(40.0 * (1.0 - now).max(0.0)));
        vec![bed.clone(), detection(PERSON.class_id, 0.9, person)]
    });
    assert_eq!(BTreeSet::from_iter(last_result.iter().map(|found| &*found.class.label)), ["bed", "person"].into());
}

#[test]
fn a_parked_van_that_is_called_a_truck_now_and_then_enters_a_zone_for_either_label_once() {
    for counted in [CAR, TRUCK] {
        let mut counter = Counter::new(vec![Place { class_ids: Some(vec![counted.class_id]), ..zone(FRAME) }]);
        for frame in 0..600 {
            let called = if frame % 120 < 80 { CAR } else { TRUCK };
            let mut boxes = vec![detection(called.class_id, 0.9, Rect::standing_at(MIDDLE, CAR.size))];
            counter.update(&mut boxes, THRESHOLD, FRAME_SIZE, moment(frame, 10.0));
        }
        let counts = counter.tallies[0].totals[LABELS[counted.class_id]];
        assert_eq!([counts.inward, counts.outward], [1, 0], "{counted:?}");
    }
}

#[test]
fn a_stay_ends_when_its_object_has_long_had_a_label_that_the_zone_does_not_count() {
    let mut counter = Counter::new(vec![Place { class_ids: Some(vec![CAR.class_id]), ..zone(FRAME) }]);
    for frame in 0..600 {
        let called = if frame < 300 { CAR } else { TRUCK };
        let mut boxes = vec![detection(called.class_id, 0.9, Rect::standing_at(MIDDLE, CAR.size))];
        counter.update(&mut boxes, THRESHOLD, FRAME_SIZE, moment(frame, 10.0));
    }
    let counts = counter.tallies[0].totals["car"];
    assert!(counts.outward == 1 && (30.0..33.0).contains(&counts.seconds), "{counts:?}");
}
