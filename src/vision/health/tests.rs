//! The watch on a virtual clock, with made-up scenes.

use Impairment::{Covered, Frozen, Moved};

use super::*;

const WIDTH: usize = Thumbnail::WIDTH;
const HEIGHT: usize = Thumbnail::HEIGHT;
/// Scenes are this many samples larger than the picture on each side, so that the camera can turn.
const MARGIN: i32 = 80;
const SCENE_WIDTH: usize = WIDTH + 2 * MARGIN as usize;

/// Walls and things of random sizes and shades.
struct Yard(Vec<f32>);

impl Yard {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let height = HEIGHT + 2 * MARGIN as usize;
        let mut shades = vec![110.0; SCENE_WIDTH * height];
        for _ in 0..700 {
            let left = random.usize(..SCENE_WIDTH - 30);
            let top = random.usize(..height - 30);
            let length = random.usize(5..30);
            let shade = 40.0 + 160.0 * random.f32();
            for y in top..top + random.usize(5..30) {
                shades[y * SCENE_WIDTH + left..][..length].fill(shade);
            }
        }
        Self(shades)
    }

    fn at(&self, x: i32, y: i32) -> f32 {
        self.0[(y + MARGIN) as usize * SCENE_WIDTH + (x + MARGIN) as usize]
    }
}

/// A camera that writes its clock into the picture's corner, and the watch on it.
struct Trial {
    watch: HealthWatch,
    now: f64,
    /// The seconds between two pictures.
    interval: f64,
    /// Each sample is up to this many levels off.
    noise: f32,
    random: fastrand::Rng,
    /// Each change of the impairment since the last `take_changes`.
    changes: Vec<Option<Impairment>>,
}

impl Trial {
    fn new(watch: HealthWatch) -> Self {
        Self { watch, now: 0.0, interval: 1.0, noise: 1.5, random: fastrand::Rng::with_seed(1), changes: Vec::new() }
    }

    fn after_seeing(yard: &Yard) -> Self {
        let mut trial = Self::new(HealthWatch::new(&Impairment::ALL, None));
        assert_eq!(trial.show(5.0, |x, y, _| yard.at(x, y)), 0.0);
        trial
    }

    /// `brightness` gets a column, a row and the seconds since this call. Returns the share of pictures in doubt.
    fn show(&mut self, seconds: f64, brightness: impl Fn(i32, i32, f32) -> f32) -> f64 {
        let pictures = (seconds / self.interval).round();
        let mut in_doubt = 0.0;
        for index in 0..pictures as usize {
            let elapsed = (index as f64 * self.interval) as f32;
            let picture = Thumbnail::from_fn(|x, y| {
                if (4..70).contains(&x) && (4..12).contains(&y) && (x + y + self.now as usize).is_multiple_of(3) {
                    return 255;
                }
                (brightness(x as i32, y as i32, elapsed) + self.noise * (2.0 * self.random.f32() - 1.0) + 0.5) as u8
            });
            self.update(&picture);
            in_doubt += f64::from(self.watch.is_in_doubt());
        }
        in_doubt / pictures
    }

    fn update(&mut self, picture: &Thumbnail) {
        let before = self.watch.impairment();
        self.watch.update(picture, self.now);
        self.now += self.interval;
        if self.watch.impairment() != before {
            self.changes.push(self.watch.impairment());
        }
    }

    fn take_changes(&mut self) -> Vec<Option<Impairment>> {
        std::mem::take(&mut self.changes)
    }
}

type Picture<'a> = &'a dyn Fn(i32, i32, f32) -> f32;

/// Returns a value from 0 to 1 that is the same for the same arguments.
fn speckle(x: i32, y: i32, time: f32) -> f32 {
    fastrand::Rng::with_seed((x + 1000 * y) as u64 + 1_000_000 * time as u64).f32()
}

fn hand(x: i32, y: i32, _: f32) -> f32 {
    20.0 + 140.0 * (-((x - 50).pow(2) + (y - 60).pow(2)) as f32 / 3000.0).exp()
}

/// Some lamps are all that can be seen.
fn lamps(x: i32, y: i32) -> f32 {
    if (x + 7) % 37 < 9 && (y + x / 37 * 11) % 31 < 7 { 240.0 } else { 6.0 }
}

#[test]
fn a_cover_or_a_turn_is_in_doubt_at_once_is_reported_once_within_30_s_and_clears() {
    let yard = Yard::new(1);
    let other = Yard::new(2);
    let faults: [(&str, Impairment, Picture); 9] = [
        ("black", Covered, &|_, _, _| 0.0),
        ("white", Covered, &|_, _, _| 255.0),
        ("a bag", Covered, &|x, _, _| 120.0 + 8.0 * (x as f32 / 20.0).sin()),
        ("a hand", Covered, &hand),
        ("full gain", Covered, &|x, y, time| 20.0 + 160.0 * speckle(x, y, time)),
        ("a tenth aside", Moved, &|x, y, _| yard.at(x + 16, y)),
        ("a tenth up", Moved, &|x, y, _| yard.at(x, y - 10)),
        ("nearly half aside", Moved, &|x, y, _| yard.at(x - 70, y + 5)),
        ("another scene", Moved, &|x, y, _| other.at(x, y)),
    ];
    for (name, cause, picture) in faults {
        let mut trial = Trial::after_seeing(&yard);
        assert_eq!(trial.show(28.0, picture), 1.0, "{name}");
        assert_eq!(trial.take_changes(), [Some(cause)], "{name}");
        trial.show(4.0, |x, y, _| yard.at(x, y));
        assert_eq!(trial.take_changes(), [None], "{name}");
        assert!(!trial.watch.is_in_doubt(), "{name}");
    }
}

#[test]
fn a_cover_or_a_turn_that_comes_slowly_is_reported_too() {
    let yard = Yard::new(1);
    let wipe: Picture = &|x, y, time| if (x as f32) < 30.0 * time { 25.0 } else { yard.at(x, y) };
    let creep: Picture = &|x, y, time| yard.at(x + time.min(30.0) as i32, y);
    for (cause, picture) in [(Covered, wipe), (Moved, creep)] {
        let mut trial = Trial::after_seeing(&yard);
        trial.show(40.0, picture);
        assert_eq!(trial.take_changes(), [Some(cause)]);
    }
}

#[test]
fn light_weather_and_shaking_never_put_a_picture_in_doubt() {
    let yard = Yard::new(1);
    let dusk = |time: f32| (1.0 - time / 30.0).max(0.0);
    let shake = |time: f32, reach: f32| (reach * (2.3 * time).sin()) as i32;
    let harmless: [(&str, f64, Picture); 7] = [
        ("dusk and dawn", 70.0, &|x, y, time| yard.at(x, y) * dusk(time).max((time - 55.0) / 15.0)),
        ("dusk with lamps", 55.0, &|x, y, time| yard.at(x, y) * dusk(time) + lamps(x, y) * (1.0 - dusk(time))),
        ("lights off and on", 24.0, &|x, y, time| if time < 20.0 { lamps(x, y) } else { yard.at(x, y) }),
        ("dimmed", 6.0, &|x, y, _| 0.1 * yard.at(x, y)),
        ("infrared", 6.0, &|x, y, _| (yard.at(x, y) * 3.7) % 160.0 * hand(x, y, 0.0) / 110.0),
        ("rain", 6.0, &|x, y, time| 0.7 * yard.at(x, y) + if speckle(x, y / 8, time) < 0.1 { 90.0 } else { 30.0 }),
        ("a shaking pole", 12.0, &|x, y, time| yard.at(x + shake(time, 5.0), y + shake(time + 1.0, 3.0))),
    ];
    for (name, seconds, picture) in harmless {
        assert_eq!(Trial::after_seeing(&yard).show(seconds, picture), 0.0, "{name}");
    }
}

#[test]
fn a_lorry_a_train_and_a_crowd_are_no_fault_and_are_soon_counted_again() {
    let yard = Yard::new(1);
    let load = Yard::new(2);
    let mut trial = Trial::after_seeing(&yard);
    assert_eq!(trial.show(6.0, |x, y, _| if x < 100 { load.at(x, y) } else { yard.at(x, y) }), 0.0, "parked");
    for _ in 0..2 {
        trial.show(12.0, |_, _, _| 200.0);
        assert_eq!(trial.show(2.0, |x, y, _| yard.at(x, y)), 0.0, "after a lorry that filled the picture");
    }
    let people = Yard::new(3);
    // The near and the far half of the crowd go opposite ways.
    let throng = |x: i32, y: i32, time: f32| {
        let walked = if y < 48 { 9 } else { -11 } * time as i32;
        people.at((x + walked).rem_euclid(200), y)
    };
    trial.show(6.0, throng);
    assert_eq!(trial.show(20.0, throng), 0.0, "a crowd that hides everything");
    assert_eq!(trial.take_changes(), []);
}

#[test]
fn a_plain_floor_is_not_covered_when_its_car_leaves_but_is_by_darkness_and_noise() {
    let car = Yard::new(2);
    let mut trial = Trial::new(HealthWatch::new(&Impairment::ALL, None));
    trial.show(5.0, |x, y, _| if (40..120).contains(&x) { car.at(x, y) } else { 100.0 });
    let driving = |x: i32, y: i32, time: f32| {
        let along = x - 20 * time as i32;
        if (40..120).contains(&along) { car.at(along, y) } else { 100.0 }
    };
    assert_eq!(trial.show(30.0, driving), 0.0);
    trial.show(22.0, |_, _, _| 3.0);
    trial.show(4.0, |_, _, _| 100.0);
    trial.show(22.0, |x, y, time| 60.0 + 80.0 * speckle(x, y, time));
    assert_eq!(trial.take_changes(), [Some(Covered), None, Some(Covered)]);
}

#[test]
fn a_plain_floor_is_not_covered_when_a_lorry_has_passed_and_left_another_exposure() {
    let lorry = Yard::new(2);
    let mut trial = Trial::new(HealthWatch::new(&Impairment::ALL, None));
    trial.show(4.0, |_, _, _| 120.0);
    trial.show(5.0, |x, y, time| lorry.at(x + 15 * time as i32, y));
    trial.show(24.0, |_, _, _| 70.0);
    assert_eq!(trial.take_changes(), []);
}

#[test]
fn a_room_with_a_large_wall_is_covered_by_a_grey_bag_also_if_its_first_pictures_were_grey() {
    let room = Yard::new(1);
    let mut trial = Trial::new(HealthWatch::new(&Impairment::ALL, None));
    trial.show(2.0, |_, _, _| 128.0);
    trial.show(17.0, |x, y, _| if y < 50 { 190.0 } else { room.at(x, y) });
    trial.show(22.0, |_, _, _| 128.0);
    assert_eq!(trial.take_changes(), [Some(Covered)]);
}

#[test]
fn black_white_and_noise_are_covered_from_the_first_picture_but_a_floor_and_a_dim_scene_are_not() {
    let yard = Yard::new(1);
    let first: [(Option<Impairment>, Picture); 5] = [
        (Some(Covered), &|_, _, _| 4.0),
        (Some(Covered), &|_, _, _| 255.0),
        (Some(Covered), &|x, y, time| 60.0 + 80.0 * speckle(x, y, time)),
        (None, &|_, _, _| 110.0),
        (None, &|x, y, _| 0.08 * yard.at(x, y)),
    ];
    for (index, (expected, picture)) in first.into_iter().enumerate() {
        let mut trial = Trial::new(HealthWatch::new(&Impairment::ALL, None));
        trial.interval = 4.0;
        trial.show(28.0, picture);
        assert_eq!(trial.watch.impairment(), expected, "picture {index}");
    }
}

#[test]
fn a_still_picture_is_frozen_under_a_ticking_clock_but_a_quiet_room_between_key_frames_is_not() {
    let yard = Yard::new(1);
    let mut trial = Trial::after_seeing(&yard);
    trial.noise = 0.0;
    trial.interval = 2.0;
    let key_frame = |time: f32| (time / 20.0).floor();
    assert_eq!(trial.show(60.0, |x, y, time| yard.at(x, y) + 0.2 * speckle(x, y, key_frame(time))), 0.0);
    let fly = |x: i32, y: i32, time: f32| if (x, y) == (time as i32, 50) { 0.0 } else { yard.at(x, y) };
    assert_eq!(trial.show(30.0, fly), 0.0, "one small thing moves, with no noise at all");

    // An encoder that gets the same picture again and again still changes a sample here and there.
    trial.show(28.0, |x, y, time| yard.at(x, y) + f32::from(speckle(x, y, time) < 0.003));
    assert_eq!(trial.take_changes(), [Some(Frozen)]);
    trial.noise = 1.5;
    assert_eq!(trial.show(2.0, |x, y, _| yard.at(x, y)), 0.0);
    assert_eq!(trial.take_changes(), [None]);

    // These are just as still, but have a cause of their own.
    trial.noise = 0.0;
    trial.show(40.0, |_, _, _| 0.0);
    trial.show(40.0, |x, y, _| yard.at(x + 30, y));
    assert_eq!(trial.take_changes(), [Some(Covered), Some(Moved)]);
}

/// Returns the yard, in which that share of the samples is a level brighter. Each `version` has other such samples.
fn yard_with_changes(yard: &Yard, x: i32, y: i32, share: f32, version: f32) -> f32 {
    yard.at(x, y) + f32::from(speckle(x, y, version) < share)
}

#[test]
fn a_frozen_picture_is_reported_within_30_s_while_an_encoder_refines_it_or_flips_between_two_versions() {
    let yard = Yard::new(1);
    let refined: Picture = &|x, y, time| yard_with_changes(&yard, x, y, 0.2 * (-time / 4.0).exp(), time);
    let flipping: Picture = &|x, y, time| yard_with_changes(&yard, x, y, 0.2, time % 2.0);
    for picture in [refined, flipping] {
        let mut trial = Trial::after_seeing(&yard);
        trial.noise = 0.0;
        trial.show(30.0, picture);
        assert_eq!(trial.take_changes(), [Some(Frozen)]);
    }
}

#[test]
fn a_room_that_suddenly_has_far_less_noise_is_not_frozen_with_key_frames_up_to_20_s_apart() {
    let yard = Yard::new(1);
    for (first_key_frame, interval) in [(1.0, 1.0), (3.0, 4.0), (5.0, 5.0), (2.0, 6.0), (4.0, 12.0), (4.0, 20.0)] {
        let mut trial = Trial::after_seeing(&yard);
        trial.noise = 0.0;
        let key_frame = |time: f32| ((time + interval - first_key_frame) / interval).floor();
        trial.show(46.0, |x, y, time| yard_with_changes(&yard, x, y, 0.02, key_frame(time)));
        assert_eq!(trial.take_changes(), [], "key frames {interval} s apart");
    }
}

#[test]
fn a_new_view_is_accepted_after_10_minutes_and_is_then_watched_beside_the_old_one() {
    let yard = Yard::new(1);
    let mut trial = Trial::after_seeing(&yard);
    trial.interval = 10.0;
    assert_eq!(trial.show(600.0, |x, y, _| yard.at(x + 30, y)), 1.0);
    assert_eq!(trial.take_changes(), [Some(Moved)]);
    trial.interval = 2.0;
    trial.show(10.0, |x, y, _| yard.at(x + 30, y));
    assert_eq!(trial.take_changes(), [None]);
    assert_eq!(trial.show(4.0, |x, y, _| yard.at(x, y)), 0.0);
    trial.show(24.0, |x, y, _| yard.at(x + 60, y));
    assert_eq!(trial.take_changes(), [Some(Moved)]);
}

#[test]
fn an_outage_neither_raises_nor_clears_anything() {
    let yard = Yard::new(1);
    let mut trial = Trial::after_seeing(&yard);
    for expected in [None, None, Some(Moved), Some(Moved)] {
        trial.watch.interrupt();
        trial.now += 3600.0;
        assert_eq!(trial.show(9.0, |x, y, _| yard.at(x + 30, y)), 1.0);
        assert_eq!(trial.watch.impairment(), expected);
    }
}

#[test]
fn after_a_restart_frozen_and_covered_stand_until_they_are_over_and_any_view_is_accepted() {
    let yard = Yard::new(1);
    let scene: Picture = &|x, y, _| yard.at(x, y);
    for (cause, picture) in [(Frozen, scene), (Covered, &hand)] {
        let mut trial = Trial::new(HealthWatch::new(&Impairment::ALL, Some(cause)));
        trial.noise = 0.0;
        assert_eq!(trial.show(10.0, picture), 1.0);
        trial.noise = 1.5;
        trial.show(4.0, scene);
        assert_eq!(trial.take_changes(), [None]);
    }
    let mut trial = Trial::new(HealthWatch::new(&Impairment::ALL, Some(Moved)));
    trial.show(4.0, scene);
    assert_eq!(trial.take_changes(), [None]);
}

#[test]
fn a_camera_that_may_turn_and_stand_still_is_still_watched_for_a_cover() {
    let yard = Yard::new(1);
    let mut trial = Trial::new(HealthWatch::new(&[Covered], Some(Moved)));
    trial.interval = 2.0;
    trial.noise = 0.0;
    assert_eq!(trial.show(40.0, |x, y, time| yard.at(x + if time < 6.0 { 0 } else { 40 }, y)), 0.0);
    trial.show(24.0, hand);
    assert_eq!(trial.take_changes(), [Some(Covered)]);
}

#[test]
fn a_floor_or_a_belt_of_any_shade_is_no_cover_once_something_sharp_moves_over_it() {
    let lorry = Yard::new(2);
    for (floor, thing) in [(120.0, 40.0), (25.0, 110.0), (240.0, 60.0)] {
        let passing = |x: i32, y: i32, time: f32| {
            let left = 30 * (time as i32 % 6);
            if (left..left + 14).contains(&x) && (40..56).contains(&y) { thing } else { floor }
        };
        let after_lorry = Trial::after_seeing(&lorry);
        let after_restart = Trial::new(HealthWatch::new(&Impairment::ALL, Some(Covered)));
        for mut trial in [after_lorry, after_restart] {
            trial.show(25.0, |_, _, _| floor);
            trial.show(9.0, passing);
            trial.show(4.0, |_, _, _| floor);
            assert_eq!(trial.show(30.0, |_, _, _| floor) + trial.show(12.0, passing), 0.0, "a floor of {floor}");
        }
    }
}

#[test]
fn traffic_along_the_bottom_of_a_picture_with_no_noise_is_a_sign_of_life() {
    let yard = Yard::new(1);
    let mut trial = Trial::after_seeing(&yard);
    trial.noise = 0.0;
    let traffic = |x: i32, y: i32, time: f32| if y > 82 && x / 20 == time as i32 % 8 { 255.0 } else { yard.at(x, y) };
    assert_eq!(trial.show(60.0, traffic), 0.0);
}
