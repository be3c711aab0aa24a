//! Regions, tiles and ignored areas.

use super::super::ChangeDetector;
use super::scene::*;

const HALVES: [[f32; 4]; 3] = [WHOLE, [0.0, 0.0, 0.5, 1.0], [0.5, 0.0, 1.0, 1.0]];

#[test]
fn each_part_is_compared_with_the_picture_on_which_it_was_last_inferred() {
    let mut detector = ChangeDetector::new(&HALVES, &[]);
    let empty = Picture::yard();
    assert_eq!(detector.changed_parts(&empty.thumbnail(), 0.0), [true; 3]);
    detector.note_inferred(&empty.thumbnail(), &[true; 3], 0.0);
    // It touches the right half.
    let left = empty.with_patch([70.0, 40.0, 10.0, 10.0], 250.0);
    assert_eq!(detector.changed_parts(&left.thumbnail(), 0.1), [true, true, false]);
    let both = left.with_patch([100.0, 40.0, 10.0, 10.0], 250.0).thumbnail();
    assert_eq!(detector.changed_parts(&both, 0.2), [true; 3]);
    for step in 3..100 {
        detector.note_inferred(&both, &[true, false, true], f64::from(step) / 10.0);
        assert_eq!(detector.changed_parts(&both, f64::from(step) / 10.0), [false, true, false]);
    }
    assert!(detector.references.len() <= HALVES.len() + 1);
}

#[test]
fn what_is_ignored_or_outside_the_region_is_no_change_and_hides_none() {
    let ignored = vec![[0.0, 0.0], [0.71, 0.0], [0.71, 1.0], [0.0, 1.0]];
    for mut watch in [Watch::new(WHOLE, &[ignored]), Watch::new([0.71, 0.0, 1.0, 1.0], &[])] {
        // A screen fills all of that area, and shows stripes that are new in every frame.
        let screen = |frame: u64| {
            let mut random = fastrand::Rng::with_seed(frame);
            let stripe =
                |picture: Picture, y: u8| picture.with_patch([0.0, y.into(), 113.6, 1.0], random.u8(..).into());
            (0..96).fold(Picture::yard(), stripe).with_noise(1.0, frame)
        };
        assert_eq!(count(&watch.show(45, |_, frame| screen(frame))), 0);
        assert_eq!(watch.show(1, |_, frame| screen(frame).with_object([115.0, 40.0, 4.0, 10.0], 25.0)), [true]);
    }
}

#[test]
fn a_region_that_is_all_ignored_never_changes_and_a_narrow_gap_does() {
    for (gap, expected) in [(0.0, false), (0.01, true)] {
        let sides = [[0.0, 0.5], [0.5 + gap, 1.0]];
        let ignore = sides.map(|[left, right]| vec![[left, 0.0], [right, 0.0], [right, 1.0], [left, 1.0]]);
        let mut watch = Watch::new(WHOLE, &ignore);
        watch.show(2, |_, _| Picture::yard());
        assert_eq!(watch.show(1, |_, _| Picture::yard().with_patch([70.0, 40.0, 20.0, 10.0], 250.0)), [expected]);
    }
}
