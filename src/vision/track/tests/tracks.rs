//! When a track starts and ends, and how many there can be.

use super::*;

#[test]
fn a_box_is_tentative_until_its_track_counts_and_a_crossing_meanwhile_is_not_lost() {
    for (score, tentative_for) in [(0.9, 1), (0.5, 3)] {
        let mut counter = Counter::new(vec![line_across(MIDDLE, Way::Right)]);
        for frame in 0..8 {
            let foot = xy(493.0 + 14.0 * f64::from(frame), 300.0);
            let mut detections = vec![detection(CAR.class_id, score, Rect::standing_at(foot, xy(100.0, 80.0)))];
            let occurrences = counter.update(&mut detections, THRESHOLD, FRAME_SIZE, moment(frame, 10.0));
            assert_eq!(detections[0].track_id, Some(1));
            assert_eq!(detections[0].tentative, frame < tentative_for);
            let has_started = occurrences.iter().any(|occurrence| occurrence.happening == Happening::TrackStart);
            assert_eq!(has_started, frame == tentative_for);
            assert!(occurrences.iter().all(|occurrence| !occurrence.detection.tentative));
        }
        assert_eq!(counter.tallies[0].totals["car"].inward, 1);
    }
}

#[test]
fn an_unsure_box_keeps_a_track_but_starts_none() {
    let mut counter = Counter::new(Vec::new());
    let mut id_at = |frame, score, x| {
        let mut detections = vec![detection(PERSON.class_id, score, Rect::standing_at(xy(x, 300.0), PERSON.size))];
        counter.update(&mut detections, 0.5, FRAME_SIZE, moment(frame, 10.0));
        detections[0].track_id
    };
    assert_eq!([id_at(0, 0.2, 700.0), id_at(1, 0.9, 200.0), id_at(2, 0.9, 200.0)], [None, Some(1), Some(1)]);
    assert!((3..300).all(|frame| id_at(frame, 0.2, 200.0) == Some(1)));
}

#[test]
fn state_stays_bounded_and_every_start_has_its_end_whatever_the_boxes() {
    let shape = Shape::Zone { polygon: vec![[0.0, 0.0], [1.0, 0.0], [0.5, 1.0]] };
    let mut counter = Counter::new(vec![Place { name: "zone".into(), shape, class_ids: None }]);
    let mut random = fastrand::Rng::with_seed(8);
    let mut occurrences = Vec::new();
    for frame in 0..150 {
        let any_box = |_| {
            let foot = xy(between(&mut random, 60.0..8060.0), between(&mut random, 60.0..8060.0));
            let side = between(&mut random, 0.0..60.0);
            detection(random.usize(..2), random.f32(), Rect::standing_at(foot, xy(side, side)))
        };
        occurrences.extend(counter.update(&mut (0..1000).map(any_box).collect(), 0.3, [8192; 2], moment(frame, 30.0)));
        assert!(counter.live_tracks().count() <= 2000);
    }
    occurrences.extend(counter.end_all(Reason::Ended));
    let count = |name| occurrences.iter().filter(|occurrence| occurrence.happening.name() == name).count();
    assert_eq!(count("track_start"), count("track_end"));
    assert_eq!(count("zone_enter"), count("zone_leave"));
    assert!(counter.tallies[0].totals["dog"].inward > 0);
    assert!(counter.tallies[0].occupancy.values().all(|count| *count == 0));
}

#[test]
fn no_box_and_no_time_makes_a_counter_panic_or_lose_its_balance() {
    let wild = [0.0, -1e9, 1e9, 1e38, f32::INFINITY, f32::NAN, 300.0, 300.0, 340.0, 400.0];
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut counter = Counter::new(vec![zone(FRAME), line_across(MIDDLE, Way::Right)]);
        let mut occurrences = Vec::new();
        let mut now = Moment::default();
        let mut corners = [300.0, 300.0, 340.0, 400.0];
        for _ in 0..60 {
            if random.u8(0..4) == 0 {
                corners[random.usize(..4)] = random.choice(wild).unwrap();
            }
            now.seconds += random.choice([0.0, 1e-9, 0.1, 0.1, 0.1, 5.0, 1e7]).unwrap();
            let class = Class { label: "person".into(), class_id: 0, score: 0.9 };
            let mut boxes = vec![Detection::new(class, corners); random.usize(..3)];
            let size = if random.u8(0..30) == 0 { [1, 1] } else { FRAME_SIZE };
            occurrences.extend(counter.update(&mut boxes, THRESHOLD, size, now));
        }
        occurrences.extend(counter.end_all(Reason::Ended));
        let count = |name| occurrences.iter().filter(|occurrence| occurrence.happening.name() == name).count();
        assert_eq!(
            [count("track_start"), count("zone_enter")],
            [count("track_end"), count("zone_leave")],
            "seed {seed}"
        );
    }
}

#[test]
fn a_crossing_that_is_under_way_is_counted_after_its_class_gets_another_number() {
    let gate = |class_id| Place { class_ids: Some(vec![class_id]), ..line_across(MIDDLE, Way::Right) };
    let mut counter = Counter::new(vec![gate(0)]);
    for frame in 0..40 {
        // By frame 22 the person is 5 pixels over the line, which is still within the margin.
        if frame == 22 {
            assert!(counter.replace_classes(|class| Some(Class { class_id: 1, ..class.clone() })).is_empty());
            counter.set_places(vec![gate(1)]);
        }
        let class = Class { label: "person".into(), class_id: usize::from(frame >= 22), score: 0.9 };
        let rect = Rect::standing_at(xy(400.0 + 5.0 * f64::from(frame), 300.0), NEAR_PERSON.size);
        counter.update(&mut vec![Detection::new(class, rect.corners())], THRESHOLD, FRAME_SIZE, moment(frame, 10.0));
    }
    assert_eq!(counter.tallies[0].totals["person"].inward, 1);
}
