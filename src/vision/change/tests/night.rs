//! What must not count as change. The limit is 0.2 further inferences for each promised one, at 1 FPS.

use super::scene::*;

const SECONDS: usize = 20;
const FRAMES: usize = SECONDS * FPS as usize;

#[test]
fn noise_slow_light_and_a_clock_of_any_size_in_any_corner_are_no_change() {
    for (noise, position, dot) in [(0.0, [2.0, 2.0], 0.3), (3.0, [118.0, 86.0], 1.0), (14.0, [4.0, 3.0], 3.0)] {
        let changes = Watch::whole().show(FRAMES, |now, frame| {
            let dusk = Picture::yard().lit(1.0 - 0.02 * now as f32, 0.0);
            dusk.with_noise(noise, frame).with_clock(now, position, dot)
        });
        assert!(count(&changes) <= 1, "noise {noise}: {} changes", count(&changes));
    }
}

#[test]
fn key_frames_and_the_blocks_that_a_codec_renews_between_them_are_no_change() {
    let mut random = fastrand::Rng::with_seed(1);
    let changes = Watch::whole().show(FRAMES / 2, |_, frame| {
        let picture = Picture::yard().with_noise(5.0, frame / 25);
        let block = [4.0 * f32::from(random.u8(..40)), 4.0 * f32::from(random.u8(..24)), 4.0, 4.0];
        picture.with_object(block, if frame < 25 { 0.0 } else { 12.0 })
    });
    assert_eq!(count(&changes), 0);
}

#[test]
fn light_that_adds_or_multiplies_is_no_change_until_it_has_added_up() {
    for (gain, offset) in [(0.004, 0.0), (-0.004, 0.0), (0.0, 0.3)] {
        let mut watch = Watch::whole();
        watch.has_promised_turns = false;
        let changes = watch.show(150, |_, frame| Picture::yard().lit(1.0 + gain * frame as f32, offset * frame as f32));
        assert_eq!(count(&changes[..30]), 0, "{gain} {offset}");
        assert!((1..=3).contains(&count(&changes)), "{gain} {offset}: {}", count(&changes));
    }
}

#[test]
fn noise_is_no_change_in_a_small_region_or_beside_black_bars() {
    let noisy = |frame| Picture::yard().with_noise(10.0, frame);
    assert_eq!(count(&Watch::new([0.5, 0.5, 0.54, 0.57], &[]).show(100, |_, frame| noisy(frame))), 0);
    let bars =
        |_, frame| noisy(frame).with_patch([0.0, 0.0, 50.0, 96.0], 0.0).with_patch([110.0, 0.0, 50.0, 96.0], 0.0);
    assert_eq!(count(&Watch::whole().show(100, bars)), 0);
}

#[test]
fn a_clock_that_shows_thousandths_is_learnt_in_about_a_second() {
    let clock =
        |now: f64, frame| Picture::yard().with_noise(2.0, frame).with_text(&format!("{now:06.3}"), [4.0; 2], 1.0);
    let changes = Watch::whole().show(FRAMES, clock);
    assert!(count(&changes[20..]) <= SECONDS / 5, "{}", count(&changes[20..]));
}

#[test]
fn a_blinking_lamp_is_learnt_anywhere_and_forgotten_when_it_stops() {
    let lamp = |is_on: bool| Picture::yard().with_patch([80.0, 48.0, 3.0, 3.0], if is_on { 250.0 } else { 30.0 });
    let mut watch = Watch::whole();
    let changes = watch.show(150, |now, _| lamp(now % 2.0 >= 1.0));
    assert_eq!([count(&changes[..50]), count(&changes[50..])], [3, 0]);
    watch.show(45, |_, _| lamp(true));
    assert_eq!(watch.show(1, |_, _| lamp(false)), [true]);
}

#[test]
fn a_tick_is_no_change_though_the_frame_before_it_is_inferred_after_it() {
    let picture = |now| Picture::yard().with_clock(now, [4.0; 2], 1.0).thumbnail();
    let mut detector = super::super::ChangeDetector::new(&[WHOLE], &[]);
    for now in [0.9, 1.0] {
        detector.changed_parts(&picture(now), now);
    }
    detector.note_inferred(&picture(0.9), &[true], 1.05);
    assert_eq!(detector.changed_parts(&picture(1.1), 1.1), [false]);
}
