//! A region's edges are the picture's edges.

use super::*;
use crate::vision::Tiling;

const MIDDLE_NINTH: [f32; 4] = [1.0 / 3.0, 1.0 / 3.0, 2.0 / 3.0, 2.0 / 3.0];

/// Returns the events of the scene, when its picture is the middle of a frame that is `times` as wide and as high.
fn happenings(scene: &Scene, times: i32) -> Vec<Happening> {
    let margin = (times - 1) as f32 / 2.0;
    let moved = |point: Point| point.map(|fraction| (fraction + margin) / times as f32);
    let mut places = scene.places.clone();
    for place in &mut places {
        place.shape = match &place.shape {
            Shape::Zone { polygon } => Shape::Zone { polygon: polygon.iter().copied().map(moved).collect() },
            Shape::Line { from, to } => Shape::Line { from: moved(*from), to: moved(*to) },
        };
    }
    let mut counter = Counter::new(places);
    let region = [moved([0.0; 2]), moved([1.0; 2])].as_flattened().try_into().ok();
    counter.set_tiling(Tiling { region, ..Tiling::default() });
    let mut occurrences = Vec::new();
    for (frame, shot) in (0..).zip(scene.film()) {
        let found = |sighting: &Sighting| {
            let mut found = detection(sighting.class_id, sighting.score, sighting.rect);
            found.corners = std::array::from_fn(|edge| found.corners[edge] + margin * FRAME_SIZE[edge % 2] as f32);
            found
        };
        let now = Moment { seconds: shot.seconds, frame };
        let size = FRAME_SIZE.map(|side| side * times);
        occurrences.extend(counter.update(&mut shot.sightings.iter().map(found).collect(), THRESHOLD, size, now));
    }
    occurrences.into_iter().map(|occurrence| occurrence.happening).collect()
}

#[test]
fn a_scene_in_a_region_is_counted_as_it_is_in_a_frame_of_its_own() {
    sweep(|case| {
        let fps = case.each("fps", [2.0, 10.0]);
        let heading = case.each("heading", SIDES);
        let body = case.each("body", [PERSON, TRUCK]);
        let nearly_all = Rect { left: 10.0, top: 10.0, right: 990.0, bottom: 590.0 };
        let places = vec![line_across(heading.frame_edge() - heading.by(40.0), heading), zone(nearly_all)];
        let scene = Scene::new(case.seed, fps, places, vec![body.passing(0.0, MIDDLE, heading, 80.0)]);
        let [alone, in_region] = [1, 3].map(|times| format!("{:?}", happenings(&scene, times)));
        ensure!(alone.contains("Left") && alone == in_region, "{in_region}, not {alone}");
        Ok(())
    });
}

#[test]
fn a_stay_ends_at_once_when_its_place_is_ignored_or_left_out_of_the_region() {
    let ignoring = Tiling { ignore: vec![vec![[0.0, 0.0], [0.5, 0.0], [0.0, 0.8]]], ..Tiling::default() };
    for tiling in [ignoring, Tiling { region: Some(MIDDLE_NINTH), ..Tiling::default() }] {
        let mut counter = Counter::new(vec![zone(FRAME)]);
        for frame in 0..30 {
            let standing =
                [xy(100.0, 200.0), MIDDLE].map(|foot| detection(0, 0.9, Rect::standing_at(foot, PERSON.size)));
            counter.update(&mut standing.into(), THRESHOLD, FRAME_SIZE, moment(frame, 10.0));
        }
        let ended = counter.set_tiling(tiling);
        assert!(matches!(ended[0].happening, Happening::ZoneLeave { reason: Reason::Removed, occupancy: 1, .. }));
        assert_eq!(counter.live_tracks().collect::<Vec<_>>(), [2]);
    }
}
