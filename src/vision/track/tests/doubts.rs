//! Frames that are in doubt hold the stays, and lose nothing that moves.

use super::*;

const FPS: f64 = 5.0;
const BAY: Rect = Rect { left: 100.0, top: 60.0, right: 300.0, bottom: 200.0 };

/// A car is parked in the bay, and the frames are in doubt from 5 s to 65 s. Meanwhile the picture is shifted by
/// `turn`, which takes a second, and people cross the line in the middle.
fn happenings(turn: f64, people: u32) -> Vec<&'static str> {
    let mut counter = Counter::new(vec![zone(BAY), line_across(MIDDLE, Way::Right)]);
    let walkers = (0..people).map(|index| PERSON.passing(10.0 + 7.0 * f64::from(index), MIDDLE, Way::Right, 200.0));
    let walkers: Vec<Object> = walkers.collect();
    let mut doubt = None;
    let mut names = Vec::new();
    for frame in 0..(80.0 * FPS) as u32 {
        let now = moment(frame, FPS);
        let is_in_doubt = (5.0..65.0).contains(&now.seconds);
        let shift = if is_in_doubt { turn * (now.seconds - 4.8).min(1.0) } else { 0.0 };
        let mut boxes = vec![detection(CAR.class_id, 0.9, Rect::standing_at(xy(200.0 + shift, 150.0), CAR.size))];
        let in_view = walkers.iter().filter_map(|walker| walker.point_at(now.seconds));
        let in_view = in_view.filter(|point| (20.0..980.0).contains(&point.x));
        boxes.extend(in_view.map(|point| detection(PERSON.class_id, 0.9, Rect::standing_at(point, PERSON.size))));
        let mut occurrences = Vec::new();
        if is_in_doubt {
            if doubt.is_none() {
                occurrences.extend(counter.interrupt(Reason::Lost));
            }
            let doubt = doubt.get_or_insert_with(|| Doubt::begin(&mut counter, now));
            occurrences
                .extend(doubt.update(&mut counter, &mut boxes, THRESHOLD, FRAME_SIZE, now).into_iter().flatten());
        } else {
            if let Some(doubt) = doubt.take() {
                doubt.end(&mut counter);
            }
            occurrences.extend(counter.update(&mut boxes, THRESHOLD, FRAME_SIZE, now));
        }
        names.extend(occurrences.iter().map(|occurrence| occurrence.happening.name()));
    }
    names
}

#[test]
fn a_parked_car_keeps_its_one_stay_through_a_turn_and_everyone_who_walks_is_counted() {
    for turn in [0.0, 150.0, 500.0] {
        for people in [0, 6] {
            let names = happenings(turn, people);
            let count = |kind: &str| names.iter().filter(|name| **name == kind).count() as u32;
            let counts = ["zone_enter", "zone_leave", "line_cross", "track_start", "track_end"].map(count);
            assert_eq!(counts, [1, 0, people, 1 + people, people], "a turn of {turn}");
        }
    }
}
