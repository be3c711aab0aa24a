//! What must count as change.

use super::scene::*;

/// Shows the empty yard for a second, and then for two the object that `object` gives for each frame from 0 on.
fn changes_with(watch: &mut Watch, noise: f32, contrast: f32, object: impl Fn(f32) -> [f32; 4]) -> Vec<bool> {
    assert_eq!(count(&watch.show(15, |_, frame| Picture::yard().with_noise(noise, frame))), 0);
    watch.show(30, |_, frame| {
        Picture::yard().with_object(object(frame as f32 - 15.0), contrast).with_noise(noise, frame)
    })
}

#[test]
fn a_small_or_faint_person_is_change_within_two_frames_anywhere() {
    // The first is 12 × 34 pixels of a 1080p frame.
    for (size, contrast, noise) in [([1.0, 3.0], 40.0, 1.0), ([4.0, 12.0], -10.0, 0.7), ([3.0, 8.0], 60.0, 8.0)] {
        for [left, top] in [[0.0, 0.0], [70.0, 10.0], [70.0, 44.0], [120.0, 96.0 - size[1]]] {
            let walker = |frame: f32| [left + frame * size[0] / 3.0, top, size[0], size[1]];
            let changes = changes_with(&mut Watch::whole(), noise, contrast, walker);
            assert!(changes[0] || changes[1], "{size:?} at {left}, {top}");
            assert!(longest_gap(&changes) <= 5, "{size:?} at {left}, {top}: {changes:?}");
        }
    }
}

#[test]
fn slow_change_adds_up_whether_it_is_smooth_or_comes_in_steps() {
    for top in [8.0, 44.0] {
        for frames_per_step in [1, 8, 15] {
            let mut watch = Watch::whole();
            watch.has_promised_turns = false;
            let changes = watch.show(160, |_, frame| {
                let left = 70.0 + (frame / frames_per_step * frames_per_step) as f32 / 25.0;
                Picture::yard().with_object([left, top, 3.0, 8.0], 80.0).with_noise(1.0, frame)
            });
            assert!(longest_gap(&changes) <= 30, "at {top}, every {frames_per_step}: {}", longest_gap(&changes));
        }
    }
}

#[test]
fn a_change_lasts_until_it_is_inferred_and_leaves_no_ghost() {
    let empty = Picture::yard().thumbnail();
    let parked = Picture::yard().with_patch([60.0, 40.0, 20.0, 10.0], 200.0).thumbnail();
    let mut detector = super::super::ChangeDetector::new(&[WHOLE], &[]);
    let mut now = 0.0;
    for picture in [&empty, &parked, &empty] {
        for is_inferred in [false, true] {
            for _ in 0..10 {
                now += 0.5;
                assert_eq!(detector.changed_parts(picture, now), [!is_inferred], "at {now} s");
            }
            detector.note_inferred(picture, &[true], now);
        }
    }
}

#[test]
fn what_fills_a_small_region_or_much_of_the_picture_is_not_taken_for_light_or_noise() {
    for (region, object) in [
        ([0.5, 0.5, 0.55, 0.6], [76.0, 44.0, 16.0, 18.0]),
        ([0.5, 0.5, 0.501, 0.501], [79.0, 47.0, 3.0, 3.0]),
        (WHOLE, [0.0, 0.0, 70.0, 96.0]),
    ] {
        assert!(changes_with(&mut Watch::new(region, &[]), 1.0, 14.0, |_| object)[0], "{region:?}");
    }
    let mut watch = Watch::whole();
    watch.show(15, |_, frame| Picture::yard().with_noise(1.0, frame));
    assert_eq!(watch.show(1, |_, _| Picture::plain(60.0)), [true]);
    assert_eq!(watch.show(1, |_, _| Picture::plain(120.0)), [true]);
}

#[test]
fn a_clock_that_has_ticked_for_long_hides_no_one_who_crosses_it() {
    // The person is smaller than the last digit, and never leaves it.
    let clock = |now, frame| Picture::yard().with_noise(1.0, frame).with_clock(now, [4.0, 3.0], 3.0);
    let mut watch = Watch::whole();
    assert_eq!(count(&watch.show(95, clock)), 0);
    let walker = |frame: u64| [101.0 + (frame - 95) as f32 / 2.0, 10.0, 3.0, 8.0];
    let changes = watch.show(30, |now, frame| clock(now, frame).with_patch(walker(frame), 128.0));
    assert!(longest_gap(&changes) <= 2, "{changes:?}");
}

#[test]
fn pacing_to_and_fro_and_rain_never_become_flicker() {
    for top in [8.0, 44.0] {
        let pacing =
            |now: f64, _| Picture::yard().with_patch([70.0 + 12.0 * (3.0 * now).sin() as f32, top, 4.0, 8.0], 200.0);
        assert!(longest_gap(&Watch::whole().show(120, pacing)) <= 2, "at {top}");
        for speed in [30.0, 45.0] {
            let circling =
                |now: f64, _| Picture::yard().with_patch([5.0 + (speed * now % 20.0) as f32, top, 8.0, 14.0], 240.0);
            assert_eq!(longest_gap(&Watch::whole().show(60, circling)[2..]), 0, "at {top} and {speed}");
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut drop = || [160.0 * random.f32(), 96.0 * random.f32(), 1.0, 4.0];
    let rain = |_, _| (0..30).fold(Picture::yard(), |picture, _| picture.with_object(drop(), 100.0));
    assert_eq!(longest_gap(&Watch::whole().show(60, rain)[1..]), 0);
}
