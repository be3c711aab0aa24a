//! Lent time from pictures, through the dispatcher on a virtual clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;

use super::*;
use crate::backend::Outputs;
use crate::camera::Captured;
use crate::pipeline::item::{EngineOutput, FramePart, Item};
use crate::schedule::{Camera, CameraId, ModelId, Policy, Seconds, Task, Workload};
use crate::vision::{Frame, PixelFormat, Plane, Thumbnail, Tiles, Tiling, YuvEncoding};

const MODEL: ModelId = ModelId(0);
const CAMERA: CameraId = CameraId(0);
const CAMERA_FPS: f64 = 15.0;
const SIZE: [usize; 2] = [320, 192];
const TURN: Seconds = 0.005;

/// A result, with the parts that it has looked at.
struct Seen {
    at: Seconds,
    id: ResultId,
    parts: Vec<usize>,
}

/// Runs a model that is promised 1 FPS and may have 15. `brightness` gets a pixel and the time.
fn run(
    tiling: Tiling,
    seconds: Seconds,
    mut brightness: impl FnMut([usize; 2], Seconds) -> f64,
    outcome_at: impl Fn(Seconds) -> ResultOutcome,
) -> Vec<Seen> {
    let mut workload = Workload::empty(Policy::Paced);
    workload.tasks.push(Task { fps: Some(1.0), max_fps: Some(15.0), slices: vec![TURN], ..Task::default() });
    workload.cameras.insert(CAMERA, Camera { name: String::new(), fps: CAMERA_FPS, on_demand: false });
    let cameras = BTreeMap::from([(CAMERA, CameraPlan { tiling, looks_for_change: true, ..CameraPlan::default() })]);
    let plan = ModelPlan {
        id: MODEL,
        parent: None,
        threshold: None,
        cameras,
        is_enabled: true,
        has_same_decoder: false,
        configuration: (),
    };
    let mut dispatcher = Dispatcher::new(Policy::Paced);
    dispatcher.apply(vec![plan], &workload, 0.0);

    let mut seen = Vec::new();
    let mut parts = Vec::new();
    for number in 0..(seconds * CAMERA_FPS) as u64 {
        let mut now = number as f64 / CAMERA_FPS;
        let next_frame = (number + 1) as f64 / CAMERA_FPS;
        if dispatcher.handle_offer(CAMERA, now) {
            dispatcher.handle_frame(CAMERA, captured(number, |pixel| brightness(pixel, now)), now);
        }
        while now < next_frame {
            let Some(Grant { turn, start }) = dispatcher.poll_grant(now) else {
                now = dispatcher.poll_wake().unwrap();
                continue;
            };
            let Item::Picture { part: FramePart::Part(part), .. } = start.unwrap().item else { panic!("no part") };
            parts.push(part.index);
            let output = Ok(EngineOutput { outputs: Outputs::none(), framing: None });
            dispatcher.handle_turn_end(TurnEnd { task: turn.task, start: now, end: now + TURN, output }, now + TURN);
            now += TURN;
            while let Some(notice) = dispatcher.poll_notice(MODEL) {
                if let Notice::Finished(job) = notice {
                    seen.push(Seen { at: now, id: job.id, parts: std::mem::take(&mut parts) });
                    dispatcher.handle_review(
                        MODEL,
                        ResultReview { id: job.id, cpu_time: 0.0, outcome: outcome_at(now) },
                        now,
                    );
                }
            }
        }
    }
    seen
}

fn captured(number: u64, mut brightness: impl FnMut([usize; 2]) -> f64) -> Captured {
    let pixels: Vec<u8> = (0..SIZE[0] * SIZE[1]).map(|at| brightness([at % SIZE[0], at / SIZE[0]]) as u8).collect();
    let planes = [Plane { offset: 0, stride: SIZE[0] }];
    let frame = Frame::new(PixelFormat::Grey, YuvEncoding::default(), SIZE, &planes, Arc::new(pixels)).unwrap();
    Captured { thumbnail: Some(Arc::new(Thumbnail::of(&frame))), ..Captured::new(number, frame, Instant::now()) }
}

fn room([x, y]: [usize; 2]) -> f64 {
    if (x / 24 + y / 20) % 2 == 0 { 60.0 } else { 110.0 }
}

/// A bright thing goes to and fro in the top left ninth of the picture, from the third second to the sixth.
fn visited_room([x, y]: [usize; 2], now: Seconds) -> f64 {
    let left = 10 + (now * 90.0) as usize % 40;
    if (3.0..6.0).contains(&now) && (left..left + 16).contains(&x) && (15..50).contains(&y) {
        240.0
    } else {
        room([x, y])
    }
}

fn with_moving(moving: Vec<[f32; 4]>) -> ResultOutcome {
    ResultOutcome::Published {
        vote: None,
        for_cascades: Vec::new(),
        activity: Activity { moving, has_untracked_objects: false },
    }
}

fn nothing_found(_: Seconds) -> ResultOutcome {
    with_moving(Vec::new())
}

fn count_between(seen: &[Seen], from: Seconds, to: Seconds) -> usize {
    seen.iter().filter(|result| (from..to).contains(&result.at)).count()
}

#[test]
fn a_night_with_noise_slow_light_and_a_ticking_clock_takes_little_more_than_was_promised() {
    let mut random = Rng::with_seed(1);
    let night = |[x, y]: [usize; 2], now: Seconds| {
        // Each of the clock's eight digits is 6 by 10 pixels, and gets another pattern when it changes.
        if (262..310).contains(&x) && (4..14).contains(&y) {
            let digit = (now + 0.4) as u64 / 10_u64.pow((309 - x as u32) / 6) % 10;
            let is_lit = Rng::with_seed(100 * digit + (x as u64 % 6 / 2) + 3 * (y as u64 / 2)).bool();
            return if is_lit { 255.0 } else { 0.0 };
        }
        room([x, y]) * (1.0 - 0.005 * now) + 24.0 * (random.f64() - 0.5)
    };
    let results = run(Tiling::default(), 60.0, night, nothing_found).len();
    println!("night: {results} results for 60 promised ones");
    assert!((60..=72).contains(&results));
}

#[test]
fn a_visit_is_lent_time_unless_it_is_ignored_or_outside_the_region() {
    let seen = run(Tiling::default(), 9.0, visited_room, nothing_found);
    assert_eq!([(0.5, 2.5), (3.0, 6.0), (6.5, 8.5)].map(|(from, to)| count_between(&seen, from, to)), [2, 45, 2]);
    assert!(
        seen.iter()
            .filter(|result| result.at > 0.5)
            .all(|result| result.id.was_quiet != (3.0..6.1).contains(&result.at))
    );

    let ignoring = Tiling { ignore: vec![vec![[0.0, 0.0], [0.4, 0.0], [0.4, 0.4], [0.0, 0.4]]], ..Tiling::default() };
    for tiling in [ignoring, Tiling { region: Some([0.4, 0.0, 1.0, 1.0]), ..Tiling::default() }] {
        assert_eq!(count_between(&run(tiling, 9.0, visited_room, nothing_found), 0.5, 8.5), 8);
    }
}

#[test]
fn a_lent_result_looks_at_the_tiles_with_change_or_a_moving_track_and_a_promised_one_at_all() {
    let tiling = Tiling { tiles: Some(Tiles::Grid([3, 2])), ..Tiling::default() };
    let in_last_tile =
        |now| with_moving(if (4.5..7.5).contains(&now) { vec![[280.0, 150.0, 300.0, 180.0]] } else { Vec::new() });
    let seen = run(tiling, 10.0, visited_room, in_last_tile);
    let (lent, promised): (Vec<&Seen>, Vec<&Seen>) = seen.iter().partition(|result| result.id.is_lent);
    assert!((10..=11).contains(&promised.len()) && promised.iter().all(|result| result.parts == [0, 1, 2, 3, 4, 5, 6]));
    for (from, to, parts) in [(3.1, 4.5, &[0, 1][..]), (4.7, 6.0, &[0, 1, 6]), (6.2, 7.5, &[0, 6])] {
        let within: Vec<&&Seen> = lent.iter().filter(|result| (from..to).contains(&result.at)).collect();
        assert!(within.len() > 15 && within.iter().all(|result| result.parts == parts), "from {from} s");
    }
    assert!(lent.iter().all(|result| result.at < 7.7));
}

#[test]
fn after_a_dropped_result_the_next_one_looks_at_every_tile() {
    let tiling = Tiling { tiles: Some(Tiles::Grid([3, 2])), ..Tiling::default() };
    let drops_once = |now| if (4.33..4.4).contains(&now) { ResultOutcome::Dropped } else { nothing_found(now) };
    let seen = run(tiling, 5.0, visited_room, drops_once);
    let after: Vec<usize> =
        seen.iter().filter(|result| result.at > 4.33).map(|result| result.parts.len()).take(3).collect();
    assert_eq!(after, [2, 7, 2]);
}
