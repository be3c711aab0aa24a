//! Made-up detectors that report what each part shows of known objects.

use crate::vision::findings::{Class, Keypoint, Mask, OrientedBox};
use crate::vision::tiles::areas::intersection;
use crate::vision::transform::enclosing;
use crate::vision::{BoxPoint, Detection, LatestBoxes, Part, PartBoxes, Tiles, Tiling, overlap};

const FRAME: [i32; 2] = [1920, 1080];
const THRESHOLD: f32 = 0.25;

/// With 3 × 2, the columns are 0 to 739, 590 to 1330 and 1180 to 1920, and the rows 0 to 600 and 480 to 1080.
fn parts(grid: [usize; 2]) -> Vec<Part> {
    Tiling { tiles: Some(Tiles::Grid(grid)), ..Tiling::default() }.parts(FRAME, [416, 416])
}

fn labelled(label: &str, score: f32, corners: [f32; 4]) -> Detection {
    let class_id = ["person", "car", "truck", "bicycle"].iter().position(|known| *known == label).unwrap();
    Detection::new(Class { label: label.into(), class_id, score }, corners)
}

fn person(corners: [f32; 4]) -> Detection {
    labelled("person", 0.8, corners)
}

/// Returns what the part shows of the objects.
fn seen_in(part: Part, objects: &[Detection]) -> PartBoxes {
    let cut = objects
        .iter()
        .map(|object| Detection { corners: intersection(object.corners, part.corners), ..object.clone() });
    let shows =
        |found: &Detection| found.corners[2] - found.corners[0] > 4.0 && found.corners[3] - found.corners[1] > 4.0;
    PartBoxes { part, detections: cut.filter(shows).collect(), is_old: false }
}

/// The whole frame shows `in_frame`, and the tiles show `in_tiles`.
fn look(grid: [usize; 2], in_frame: &[Detection], in_tiles: &[Detection]) -> Vec<PartBoxes> {
    parts(grid).into_iter().map(|part| seen_in(part, if part.index == 0 { in_frame } else { in_tiles })).collect()
}

fn merged(boxes: Vec<PartBoxes>) -> Vec<Detection> {
    LatestBoxes::default().update(boxes, FRAME, THRESHOLD)
}

fn corners_of(objects: &[Detection]) -> Vec<[f32; 4]> {
    let mut corners: Vec<[f32; 4]> = objects.iter().map(|object| object.corners).collect();
    corners.sort_by(|a, b| a.partial_cmp(b).unwrap());
    corners
}

#[test]
fn an_object_of_any_size_anywhere_is_one_whole_box_whether_or_not_the_frame_shows_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..600 {
        let grid = [random.usize(2..=8), random.usize(1..=8)];
        let [width, height] = [1900.0, 1060.0].map(|longest| 12.0 + random.f32().powi(3) * longest);
        let [left, top] = [random.f32() * (1920.0 - width), random.f32() * (1080.0 - height)];
        let object = [person([left, top, left + width, top + height])];
        for in_frame in [&object[..], &[]] {
            let found = corners_of(&merged(look(grid, in_frame, &object)));
            assert!(
                matches!(found[..], [only] if overlap(only, object[0].corners) > 0.97),
                "{grid:?} {object:?}: {found:?}"
            );
        }
    }
}

#[test]
fn neighbours_and_different_classes_stay_apart_on_seams_and_corners() {
    let scenes = [
        vec![person([700.0, 450.0, 740.0, 620.0]), person([728.0, 455.0, 770.0, 625.0])],
        vec![person([500.0, 100.0, 900.0, 200.0]), person([500.0, 190.0, 900.0, 290.0])],
        vec![
            person([300.0, 500.0, 660.0, 700.0]),
            person([660.0, 500.0, 1260.0, 700.0]),
            person([1260.0, 500.0, 1500.0, 700.0]),
        ],
        vec![person([560.0, 400.0, 760.0, 700.0]), labelled("bicycle", 0.7, [550.0, 410.0, 770.0, 700.0])],
        vec![labelled("car", 0.9, [560.0, 400.0, 760.0, 700.0]), labelled("truck", 0.7, [560.0, 400.0, 760.0, 700.0])],
        vec![person([200.0, 50.0, 1500.0, 1050.0]), person([800.0, 700.0, 900.0, 1000.0])],
    ];
    for objects in scenes {
        for in_frame in [&objects[..], &[]] {
            assert_eq!(corners_of(&merged(look([3, 2], in_frame, &objects))), corners_of(&objects));
        }
    }
}

#[test]
fn the_frames_one_box_around_two_small_people_gives_way_to_the_tiles() {
    let pair = [person([100.0, 100.0, 130.0, 180.0]), person([135.0, 100.0, 165.0, 180.0])];
    assert_eq!(merged(look([3, 2], &[labelled("person", 0.95, [98.0, 98.0, 168.0, 182.0])], &pair)), pair);
}

#[test]
fn a_piece_that_stops_short_of_the_seam_or_has_another_label_is_no_second_object() {
    let car = [labelled("car", 0.6, [650.0, 100.0, 950.0, 200.0])];
    let front_wheel = labelled("bicycle", 0.9, [700.0, 160.0, 739.0, 200.0]);
    for piece in [
        labelled("car", 0.9, [650.0, 100.0, 722.0, 200.0]),
        labelled("truck", 0.9, [650.0, 100.0, 739.0, 200.0]),
        front_wheel,
    ] {
        let mut boxes = look([3, 2], &[], &car);
        boxes[1].detections = vec![piece];
        assert_eq!(merged(boxes), car);
    }
}

#[test]
fn pieces_with_another_label_are_an_object_only_if_they_make_a_whole_one() {
    let large = labelled("truck", 0.9, [300.0, 200.0, 1500.0, 900.0]);
    let mut boxes = look([3, 2], std::slice::from_ref(&large), &[]);
    for tile in [1, 4] {
        boxes[tile] = seen_in(boxes[tile].part, &[labelled("car", 0.5, large.corners)]);
    }
    assert_eq!(merged(boxes), std::slice::from_ref(&large));
    let in_front = [labelled("car", 0.5, [500.0, 650.0, 900.0, 850.0])];
    assert_eq!(merged(look([3, 2], std::slice::from_ref(&large), &in_front)), [large, in_front[0].clone()]);
}

#[test]
fn boxes_under_the_threshold_are_merged_too_and_displace_no_sure_one() {
    let sure = person([100.0, 100.0, 140.0, 200.0]);
    let unsure = labelled("person", 0.15, [700.0, 450.0, 760.0, 620.0]);
    let in_tiles = [labelled("person", 0.12, [101.0, 101.0, 141.0, 201.0]), unsure.clone()];
    assert_eq!(merged(look([3, 2], std::slice::from_ref(&sure), &in_tiles)), [sure, unsure]);
}

#[test]
fn a_crowd_gives_the_best_thousand() {
    let at = |index: usize| {
        let [left, top] = [(index % 60) as f32 * 32.0, (index / 60) as f32 * 40.0];
        labelled("person", 0.9 - index as f32 / 1e4, [left, top, left + 24.0, top + 36.0])
    };
    let crowd: Vec<Detection> = (0..1500).map(at).collect();
    assert_eq!(merged(look([3, 2], &crowd[..100], &crowd)), crowd[..1000]);
}

#[test]
fn pieces_give_one_mask_and_each_point_from_the_tile_that_shows_it() {
    let mut boxes = look([3, 2], &[], &[person([500.0, 100.0, 900.0, 200.0])]);
    for PartBoxes { part, detections, .. } in &mut boxes[1..=2] {
        let [left, top, right, bottom] = detections[0].corners;
        let outline = vec![[left, top], [right - 1.0, top], [right - 1.0, bottom - 1.0], [left, bottom - 1.0]];
        detections[0].mask = Some(Mask { outlines: vec![outline], area: 100 * (right - left) as u64 }.into());
        let point = |x: f32| Keypoint { at: [x.clamp(part.corners[0], part.corners[2]), 150.0], score: Some(0.9) };
        detections[0].keypoints = vec![point(520.0), point(880.0)];
    }
    let [object] = &merged(boxes)[..] else { panic!() };
    let mask = object.mask.as_ref().unwrap();
    assert_eq!((mask.outlines.len(), mask.area), (1, 40_000));
    assert_eq!(enclosing(&mask.outlines[0]), [500.0, 100.0, 899.0, 199.0]);
    assert_eq!(object.keypoints.iter().map(|point| point.at[0]).collect::<Vec<_>>(), [520.0, 880.0]);
}

/// A box of 20 pixels across, along the line that goes down to the right at 45° from `from`.
fn slanted(from: [f32; 2], length: f32) -> Detection {
    let corners = [[length, 10.0], [length, -10.0], [0.0, -10.0], [0.0, 10.0]];
    let corners = corners
        .map(|[along, across]| [from[0] + (along - across) / 2_f32.sqrt(), from[1] + (along + across) / 2_f32.sqrt()]);
    let oriented = Some(OrientedBox { corners, angle: 45_f32.to_radians() }.into());
    Detection { oriented, ..labelled("car", 0.8, enclosing(&corners)) }
}

#[test]
fn turned_boxes_are_compared_and_joined_by_their_own_outlines() {
    let mut boxes = look([3, 2], &[], &[]);
    boxes[1].detections = vec![slanted([610.0, 100.0], 140.0)];
    boxes[2].detections = vec![slanted([626.0, 84.0], 140.0), slanted([611.0, 100.0], 140.0)];
    assert_eq!(merged(boxes).len(), 2, "two cars side by side, whose upright boxes are much the same");

    let mut boxes = look([3, 2], &[], &[]);
    boxes[1].detections = vec![slanted([500.0, 100.0], 239.0 * 2_f32.sqrt())];
    boxes[2].detections = vec![slanted([590.0, 190.0], 210.0 * 2_f32.sqrt())];
    let [object] = &merged(boxes)[..] else { panic!() };
    let rounded = |found: &Detection| found.oriented.as_ref().unwrap().corners.map(|point| point.map(f32::round));
    assert_eq!(rounded(object), rounded(&slanted([500.0, 100.0], 300.0 * 2_f32.sqrt())));
}

#[test]
fn tiles_that_are_not_looked_at_keep_their_boxes_but_for_what_is_seen_to_have_moved() {
    let parked = labelled("car", 0.8, [1500.0, 800.0, 1600.0, 860.0]);
    let before = [parked.clone(), person([680.0, 100.0, 720.0, 200.0])];
    let after = [parked, person([760.0, 100.0, 800.0, 200.0])];
    let only = |tile: usize, objects: &[Detection]| {
        look([3, 2], &[], objects).into_iter().filter(|boxes| [0, tile].contains(&boxes.part.index)).collect()
    };
    let mut latest = LatestBoxes::default();
    latest.update(look([3, 2], &[], &before), FRAME, THRESHOLD);
    assert_eq!(corners_of(&latest.update(only(4, &before), FRAME, THRESHOLD)), corners_of(&before));
    for tile in [2, 4] {
        assert_eq!(corners_of(&latest.update(only(tile, &after), FRAME, THRESHOLD)), corners_of(&after));
    }
    assert!(latest.update(only(4, &after), FRAME, 0.9).is_empty());
    latest.update(look([3, 2], &[], &after), FRAME, THRESHOLD);
    assert!(latest.update(only(4, &after), [1280, 720], THRESHOLD).is_empty());
}

#[test]
fn an_object_is_ignored_by_its_position_also_at_the_regions_edge() {
    let ignore = vec![vec![[0.0, 0.25], [0.5, 0.25], [0.5, 0.495], [0.0, 0.495]]];
    let tiling = Tiling { region: Some([0.0, 0.0, 1.0, 0.5]), tiles: None, ignore };
    let boxes = [[100.0, 100.0, 140.0, 300.0], [100.0, 400.0, 140.0, 540.0], [950.0, 300.0, 990.0, 400.0]].map(person);
    assert_eq!(boxes.each_ref().map(tiling.ignores(FRAME, BoxPoint::Bottom)), [true, true, false]);
    assert_eq!(boxes.each_ref().map(tiling.ignores(FRAME, BoxPoint::Centre)), [false, true, false]);
}
