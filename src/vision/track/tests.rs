//! Generated scenes, whose truth is known.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::vision::Detection;
use crate::vision::findings::Class;

const SIZE: [i32; 2] = [1000, 600];
const LABELS: [&str; 5] = ["person", "dog", "car", "truck", "bicycle"];
const CAR: usize = 2;
const TRUCK: usize = 3;
const BICYCLE: usize = 4;

/// Walks straight from each (second, x, y) to the next. It is 40 × 100, with its feet at the point.
struct Walker {
    class_id: usize,
    route: Vec<[f32; 3]>,
}

fn person(route: &[[f32; 3]]) -> Walker {
    Walker { class_id: 0, route: route.into() }
}

impl Walker {
    fn corners(&self, now: f32) -> Option<[f32; 4]> {
        let leg = self.route.windows(2).find(|leg| (leg[0][0]..=leg[1][0]).contains(&now))?;
        let share = (now - leg[0][0]) / (leg[1][0] - leg[0][0]);
        let [x, y] = [1, 2].map(|axis| leg[0][axis] + share * (leg[1][axis] - leg[0][axis]));
        Some([x - 20.0, y - 100.0, x + 20.0, y])
    }
}

fn at(seconds: f64) -> Moment {
    Moment { seconds, frame: 0 }
}

fn detection(class_id: usize, score: f32, corners: [f32; 4]) -> Detection {
    Detection::new(Class { label: LABELS[class_id].into(), class_id, score }, corners)
}

struct Watched {
    counter: Counter,
    happenings: Vec<Happening>,
    /// By walker.
    ids: BTreeMap<usize, BTreeSet<u64>>,
}

impl Watched {
    fn count(&self, name: &str) -> usize {
        self.happenings.iter().filter(|happening| happening.name() == name).count()
    }

    fn totals(&self, place: usize, label: &str) -> [u64; 2] {
        self.counter.tallies[place].totals.get(label).map_or([0; 2], |counts| [counts.inward, counts.outward])
    }
}

/// A gate down the middle that stops short of the top, and a zone for people on the right. Whoever
/// is behind another, or behind the pillar from x = 200 to 280, is seen badly or not at all.
fn watch(walkers: &[Walker], fps: impl Fn(f32) -> f32, seed: u64) -> Watched {
    let polygon = vec![[0.7, 0.3], [0.9, 0.3], [0.9, 1.0], [0.7, 1.0]];
    let mut counter = Counter::new(vec![
        Place { name: "gate".into(), shape: Shape::Line { from: [0.5, 1.0], to: [0.5, 0.3] }, class_ids: None },
        Place { name: "door".into(), shape: Shape::Zone { polygon }, class_ids: Some(vec![0]) },
    ]);
    let (mut random, mut happenings, mut ids) =
        (fastrand::Rng::with_seed(seed), Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    let mut now = 0.0;
    while now < 40.0 {
        let boxes: Vec<_> =
            walkers.iter().enumerate().filter_map(|(who, walker)| Some((who, walker.corners(now)?))).collect();
        let (mut seen, mut detections) = (Vec::new(), Vec::new());
        for (who, corners) in &boxes {
            let in_front = boxes.iter().filter(|(_, other)| (1.0..60.0).contains(&(other[3] - corners[3])));
            let apart = in_front.map(|(_, other)| (other[0] - corners[0]).abs()).fold(f32::MAX, f32::min);
            if apart > 15.0 && !(200.0..280.0).contains(&(corners[0] + 20.0)) {
                seen.push(*who);
                let noisy = corners.map(|edge| edge + 4.0 * (random.f32() - 0.5));
                detections.push(detection(walkers[*who].class_id, if apart < 35.0 { 0.2 } else { 0.8 }, noisy));
            }
        }
        // Something that is not there, for one frame.
        if random.f32() < 0.05 {
            let left = 2e3 + random.f32() * 9e4;
            detections.push(detection(1, 0.6, [left, 0.0, left + 5.0, 5.0]));
        }
        let given: Vec<[f32; 4]> = detections.iter().map(|detection| detection.corners).collect();
        happenings.extend(
            counter
                .update(&mut detections, 0.4, SIZE, at(now.into()))
                .into_iter()
                .map(|occurrence| occurrence.happening),
        );
        for (who, corners) in seen.into_iter().zip(given) {
            ids.entry(who)
                .or_default()
                .extend(detections.iter().find(|found| found.corners == corners).unwrap().track_id);
        }
        now += fps(now).recip();
    }
    Watched { counter, happenings, ids }
}

#[test]
fn counts_are_exact_at_every_rate() {
    let dither = (0..12).map(|step| [16.0 + step as f32 / 2.0, if step % 2 == 0 { 488.0 } else { 512.0 }, 560.0]);
    let walkers = [
        // Behind the pillar for a second, in through the gate, through the zone and away.
        person(&[[0.0, 100.0, 400.0], [11.0, 980.0, 400.0]]),
        // The other way, passing in front of the first at the gate.
        person(&[[0.0, 880.0, 420.0], [7.0, 320.0, 420.0]]),
        // Dithers on the gate for six seconds, and goes in.
        person(&[&[[14.0, 400.0, 560.0]][..], &dither.collect::<Vec<_>>(), &[[23.0, 620.0, 560.0]]].concat()),
        // Puts a foot over the gate, and turns back.
        person(&[[12.0, 380.0, 300.0], [14.0, 510.0, 300.0], [15.0, 510.0, 300.0], [17.0, 380.0, 300.0]]),
        // Goes around its end.
        person(&[[20.0, 350.0, 120.0], [24.0, 650.0, 120.0]]),
        // Runs further than its own width between two frames at 5 FPS.
        person(&[[26.0, 300.0, 500.0], [27.3, 650.0, 500.0]]),
        // Stands in the zone for five seconds, with its feet out of the picture.
        person(&[[28.0, 800.0, 600.0], [33.0, 800.0, 600.0]]),
        Walker { class_id: 1, route: vec![[28.0, 950.0, 300.0], [34.0, 350.0, 300.0]] },
    ];
    let rates: [fn(f32) -> f32; 4] = [|_| 5.0, |_| 10.0, |_| 30.0, |now| if now % 4.0 < 2.0 { 30.0 } else { 5.0 }];
    for (seed, fps) in (0..40).zip(rates.into_iter().cycle()) {
        let watched = watch(&walkers, fps, seed);
        let case = format!("seed {seed}: {:?} {:?}", watched.ids, watched.happenings);
        assert!(watched.ids.values().all(|ids| ids.len() == 1), "{case}");
        assert_eq!([watched.count("track_start"), watched.count("track_end")], [walkers.len(); 2], "{case}");
        assert_eq!([watched.totals(0, "person"), watched.totals(0, "dog")], [[3, 1], [0, 1]], "{case}");
        assert_eq!([watched.totals(1, "person"), watched.totals(1, "dog")], [[3, 3], [0, 0]], "{case}");
        let Some(Happening::ZoneLeave { duration_s, occupancy: 0, .. }) =
            watched.happenings.iter().rfind(|happening| happening.name() == "zone_leave")
        else {
            panic!("{case}")
        };
        assert!((4.4..=5.0).contains(duration_s), "{case}");
    }
}

/// Gives `boxes` each time from 0 to 4 s, with the gate down the middle and a zone beyond it.
/// Returns the events, each as its name and label, and the last result.
fn drive(fps: f32, boxes: impl Fn(f32) -> Vec<Detection>) -> (Vec<String>, Vec<Detection>) {
    let polygon = vec![[0.6, 0.0], [1.0, 0.0], [1.0, 1.0], [0.6, 1.0]];
    let mut counter = Counter::new(vec![
        Place { name: "gate".into(), shape: Shape::Line { from: [0.5, 1.0], to: [0.5, 0.0] }, class_ids: None },
        Place { name: "yard".into(), shape: Shape::Zone { polygon }, class_ids: None },
    ]);
    let (mut occurrences, mut last) = (Vec::new(), Vec::new());
    for now in (0..=(4.0 * fps) as u16).map(|frame| f32::from(frame) / fps) {
        last = boxes(now);
        occurrences.extend(counter.update(&mut last, 0.4, SIZE, at(now.into())));
    }
    occurrences.extend(counter.end_all(Reason::Ended));
    assert!(counter.tallies[1].occupancy.values().all(|count| *count == 0));
    (
        occurrences
            .iter()
            .map(|occurrence| format!("{} {}", occurrence.happening.name(), occurrence.detection.class.label))
            .collect(),
        last,
    )
}

fn crossings(events: &[String]) -> Vec<&str> {
    events.iter().filter_map(|event| event.strip_prefix("line_cross ")).collect()
}

/// It is 100 × 80, and on the gate after two seconds.
fn vehicle(now: f32, class_id: usize, score: f32) -> Detection {
    let x = 220.0 + 140.0 * now;
    detection(class_id, score, [x - 50.0, 220.0, x + 50.0, 300.0])
}

#[test]
fn a_vehicle_is_counted_once_whatever_the_detector_calls_it() {
    let scenes: [fn(f32) -> Vec<Detection>; 5] = [
        |now| vec![vehicle(now, if (1.9..3.2).contains(&now) { TRUCK } else { CAR }, 0.8)],
        |now| vec![vehicle(now, if (0.5..0.9).contains(&(now % 1.0)) { TRUCK } else { CAR }, 0.8)],
        |now| vec![vehicle(now, TRUCK, 0.6), vehicle(now, CAR, 0.8)],
        |now| vec![vehicle(now, TRUCK, if now % 1.0 > 0.7 { 0.9 } else { 0.3 }), vehicle(now, CAR, 0.8)],
        |now| (now > 1.0).then(|| vehicle(now, TRUCK, 0.6)).into_iter().chain([vehicle(now, CAR, 0.8)]).collect(),
    ];
    let expected =
        ["track_start", "line_cross", "zone_enter", "zone_leave", "track_end"].map(|name| format!("{name} car"));
    for (index, scene) in scenes.into_iter().enumerate() {
        for fps in [2.0, 5.0, 10.0, 30.0] {
            let (events, last) = drive(fps, scene);
            assert!(events == expected && last.len() == 1, "scene {index} at {fps} FPS: {events:?}");
        }
    }
}

#[test]
fn a_track_takes_the_label_that_it_has_mostly_had() {
    let (events, last) =
        drive(10.0, |now| vec![vehicle(now, if (0.5..3.8).contains(&now) { CAR } else { TRUCK }, 0.8)]);
    assert_eq!(events[..2], ["track_start truck", "line_cross car"]);
    assert_eq!(
        (&*last[0].class.label, last[0].class.class_id, last[0].seen_as.as_deref()),
        ("car", CAR, Some("truck"))
    );
}

#[test]
fn two_tracks_that_turn_out_to_be_one_vehicle_are_joined() {
    let (events, last) = drive(10.0, |now| {
        let mut cab = vehicle(now, TRUCK, 0.8);
        cab.corners[0] += (45.0 - 30.0 * now).max(0.0);
        vec![vehicle(now, CAR, 0.9), cab]
    });
    assert!(crossings(&events) == ["car"] && last.len() == 1, "{events:?}");
}

#[test]
fn a_rider_and_a_bicycle_stay_two_and_so_do_a_car_and_the_truck_that_it_passes() {
    for (top, half_width) in [(150.0, 25.0), (215.0, 48.0)] {
        let (events, _) = drive(10.0, |now| {
            let bicycle = vehicle(now, BICYCLE, 0.8);
            let x = bicycle.corners[0] + 50.0;
            vec![detection(0, 0.9, [x - half_width, top, x + half_width, 290.0]), bicycle]
        });
        assert_eq!(BTreeSet::from_iter(crossings(&events)), ["bicycle", "person"].into());
    }
    let (events, _) = drive(10.0, |now| vec![vehicle(now, TRUCK, 0.8), vehicle(2.0 * now - 1.5, CAR, 0.9)]);
    assert_eq!((crossings(&events), events.len()), (vec!["car", "truck"], 10), "{events:?}");
}

#[test]
fn someone_who_lies_down_on_a_bed_is_still_there() {
    let bed = Detection::new(Class { label: "bed".into(), class_id: 59, score: 0.7 }, [700.0, 200.0, 800.0, 280.0]);
    let (_, last) = drive(10.0, |now| {
        let left = (660.0 + 40.0 * now).min(700.0);
        vec![bed.clone(), detection(0, 0.9, [left, 200.0, left + 100.0, 280.0])]
    });
    assert_eq!(BTreeSet::from_iter(last.iter().map(|found| &*found.class.label)), ["bed", "person"].into());
}

#[test]
fn a_vehicle_keeps_its_track_as_it_brakes_pulls_away_or_comes_closer() {
    let scenes: [fn(f32) -> Vec<Detection>; 4] = [
        |now| vec![vehicle(3.5 - 1.2 * (2.0 - now).max(0.0).powi(2), CAR, 0.8)],
        |now| vec![vehicle(0.6 * (now - 1.0).max(0.0).powi(2), CAR, 0.8)],
        |now| vec![vehicle((1.5 * now).min(3.0), CAR, 0.8)],
        // From 50 m to 10 m.
        |now| {
            let zoom = 50.0 / (50.0 - 10.0 * now);
            let [x, y] = [300.0 + 100.0 * zoom, 100.0 + 80.0 * zoom];
            vec![detection(CAR, 0.8, [x - 25.0 * zoom, y - 40.0 * zoom, x + 25.0 * zoom, y])]
        },
    ];
    for (index, scene) in scenes.into_iter().enumerate() {
        for fps in [5.0, 10.0, 30.0] {
            let (events, _) = drive(fps, scene);
            let tracks = events.iter().filter(|event| *event == "track_start car").count();
            assert!(crossings(&events) == ["car"] && tracks == 1, "scene {index} at {fps} FPS: {events:?}");
        }
    }
}

#[test]
fn at_one_result_a_second_a_walker_is_followed_round_a_corner() {
    let walker = person(&[[0.0, 330.0, 500.0], [3.0, 330.0, 320.0], [4.0, 405.0, 320.0]]);
    let (_, last) = drive(1.0, |now| vec![detection(0, 0.8, walker.corners(now).unwrap())]);
    assert_eq!(last[0].track_id, Some(1));
}

#[test]
fn a_box_is_tentative_until_its_track_counts_and_a_crossing_meanwhile_is_not_lost() {
    for (score, tentative_for) in [(0.9, 1), (0.5, 3)] {
        let line = Shape::Line { from: [0.5, 1.0], to: [0.5, 0.0] };
        let mut counter = Counter::new(vec![Place { name: "gate".into(), shape: line, class_ids: None }]);
        for frame in 0..6_u8 {
            let now = 1.95 + f32::from(frame) / 10.0;
            let mut detections = vec![vehicle(now, CAR, score)];
            let occurrences = counter.update(&mut detections, 0.4, SIZE, at(now.into()));
            assert_eq!((detections[0].track_id, detections[0].tentative), (Some(1), frame < tentative_for));
            assert_eq!(
                occurrences.iter().any(|occurrence| occurrence.happening == Happening::TrackStart),
                frame == tentative_for
            );
            assert!(occurrences.iter().all(|occurrence| !occurrence.detection.tentative));
        }
        assert_eq!(counter.tallies[0].totals["car"].inward, 1);
    }
}

#[test]
fn an_unsure_box_keeps_a_track_but_starts_none() {
    let mut counter = Counter::new(Vec::new());
    let mut id_at = |now: f64, score, left: f32| {
        let mut detections = vec![detection(0, score, [left, 0.0, left + 40.0, 100.0])];
        counter.update(&mut detections, 0.5, SIZE, at(now));
        detections[0].track_id
    };
    assert_eq!([id_at(0.0, 0.2, 500.0), id_at(0.1, 0.9, 0.0), id_at(0.2, 0.9, 0.0)], [None, Some(1), Some(1)]);
    assert!((3..60).all(|step| id_at(f64::from(step) / 10.0, 0.2, 0.0) == Some(1)));
    assert_eq!(id_at(60.0, 0.9, 0.0), Some(2), "after a camera's absence");
}

#[test]
fn state_stays_bounded_and_every_start_has_its_end_whatever_the_boxes() {
    let zone = Shape::Zone { polygon: vec![[0.0, 0.0], [1.0, 0.0], [0.5, 1.0]] };
    let mut counter = Counter::new(vec![Place { name: "z".into(), shape: zone, class_ids: None }]);
    let (mut random, mut open) = (fastrand::Rng::with_seed(8), 0);
    let mut tally = |occurrences: Vec<Occurrence>| {
        let count = |name| occurrences.iter().filter(|occurrence| occurrence.happening.name() == name).count() as i64;
        open += count("track_start") - count("track_end");
        open
    };
    for frame in 0..150 {
        let any = |_| {
            let [x, y, side] = [8000.0, 8000.0, 60.0].map(|most| most * random.f32());
            detection(random.usize(..2), random.f32(), [x, y, x + side, y + side])
        };
        tally(counter.update(&mut (0..1000).map(any).collect::<Vec<_>>(), 0.3, [8192; 2], at(f64::from(frame) / 30.0)));
        assert!(counter.live_tracks().count() <= 2000);
    }
    assert_eq!(tally(counter.end_all(Reason::Ended)), 0);
    assert!(
        counter.tallies[0].totals["dog"].inward > 0 && counter.tallies[0].occupancy.values().all(|count| *count == 0)
    );
}

#[test]
fn polygons_that_cannot_be_zones_are_refused() {
    let refusal = |points: &[Point]| check_polygon(points.into()).unwrap_err().to_string();
    assert!(refusal(&[[0.0, 0.0], [1.0, 1.0], [0.0, 0.0]]).contains("2 different points"));
    assert!(refusal(&[[0.0, 0.0], [0.5, 0.5], [1.0, 1.0]]).contains("on one line"));
    assert!(refusal(&[[0.0, 0.0], [1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]).contains("crosses itself"));
    assert!(
        refusal(&[[0.0, 0.0], [0.5, 0.5], [1.0, 1.0], [1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]).contains("crosses itself")
    );
    let notched = [[0.0, 0.0], [0.5, 0.0], [1.0, 0.0], [1.0, 1.0], [0.5, 0.2], [0.0, 1.0], [0.0, 0.0]];
    assert_eq!(check_polygon(notched.into()).unwrap(), notched[..6]);
}

#[test]
fn a_crossing_that_is_under_way_is_counted_after_its_class_gets_another_number() {
    let gate = |class_id| Place {
        name: "gate".into(),
        shape: Shape::Line { from: [0.5, 1.0], to: [0.5, 0.0] },
        class_ids: Some(vec![class_id]),
    };
    let mut counter = Counter::new(vec![gate(0)]);
    for step in 0..40_u8 {
        // At step 22 the person is 10 pixels over the line, which is still within the margin.
        if step == 22 {
            assert!(counter.replace_classes(|class| Some(Class { class_id: 1, ..class.clone() })).is_empty());
            counter.set_places(vec![gate(1)]);
        }
        let class = Class { label: "person".into(), class_id: usize::from(step >= 22), score: 0.9 };
        let left = 380.0 + 5.0 * f32::from(step);
        counter.update(
            &mut vec![Detection::new(class, [left, 100.0, left + 40.0, 300.0])],
            0.4,
            [1000, 500],
            at(f64::from(step) / 10.0),
        );
    }
    assert_eq!(counter.tallies[0].totals["person"].inward, 1);
}
