//! A drawing of three of COCO's classes, which detectors that are trained on COCO find.
//!
//! Its stop signs and clocks come four times, ever fainter, and a network sees the faint ones only if its input has
//! the right range. Its oranges are oranges only if the colours are in the right order.

use std::f32::consts::{SQRT_2, TAU};
use std::sync::Arc;

use crate::error::Result;
use crate::vision::{CocoNumbering, Detection, Frame, overlap};

type Point = [f32; 2];
type Rgb = [f32; 3];

const SIDE: usize = 640;
const TILE: [usize; 2] = [320, 240];
/// For each tile, the share of its contrast that it keeps, and the grey that it fades to.
const FADING: [(f32, f32); 4] = [(1.0, 0.0), (0.25, 0.0), (0.1, 128.0), (0.08, 10.0)];
const WHITE: Rgb = [245.0; 3];
const BLACK: Rgb = [30.0; 3];

/// A round thing in the drawing.
#[derive(Clone, Copy)]
struct Object {
    /// Among COCO's 80 classes.
    class: usize,
    centre: Point,
    radius: f32,
}

/// The stop sign and the clock are placed within a tile.
const STOP_SIGN: Object = Object { class: 11, centre: [85.0, 100.0], radius: 50.0 };
const CLOCK: Object = Object { class: 74, centre: [235.0, 100.0], radius: 45.0 };
const ORANGES: [Object; 3] = [orange_at(130.0), orange_at(320.0), orange_at(510.0)];
/// The strokes of S, T, O and P, each 4 wide and 6 high.
const LETTERS: [&[Point]; 4] = [
    &[[4., 1.], [3., 0.], [1., 0.], [0., 1.], [0., 2.], [4., 4.], [4., 5.], [3., 6.], [1., 6.], [0., 5.]],
    &[[0., 0.], [4., 0.], [2., 0.], [2., 6.]],
    &[[1., 0.], [3., 0.], [4., 1.], [4., 5.], [3., 6.], [1., 6.], [0., 5.], [0., 1.], [1., 0.]],
    &[[0., 6.], [0., 0.], [3., 0.], [4., 1.], [4., 2.4], [3., 3.3], [0., 3.3]],
];

const fn orange_at(x: f32) -> Object {
    Object { class: 49, centre: [x, 560.0], radius: 64.0 }
}

pub fn drawing() -> Result<Frame> {
    let [width, height] = TILE;
    let tile: Vec<Rgb> = (0..width * height).map(|index| street(centre_of(index % width, index / width))).collect();
    let pixel = |index: usize| {
        let [x, y] = [index % SIDE, index / SIDE];
        match FADING.get(y / height * 2 + x / width) {
            Some((contrast, grey)) => mixed([*grey; 3], tile[y % height * width + x % width], *contrast),
            None => fruit(centre_of(x, y)),
        }
    };
    let pixels: Vec<u8> = (0..SIDE * SIDE).flat_map(pixel).map(|level| level.round() as u8).collect();
    Frame::from_rgb([SIDE; 2], Arc::new(pixels))
}

/// What a detector has found in the drawing, read with one numbering of the classes.
pub struct Recognition {
    /// For each object that is found with its own class: that class, and the score.
    found: Vec<(usize, f32)>,
}

impl Recognition {
    pub fn of(detections: &[Detection], numbering: CocoNumbering) -> Self {
        let in_tile = |tile: usize, object: Object| {
            let [x, y] = object.centre;
            Object { centre: [x + (tile % 2 * TILE[0]) as f32, y + (tile / 2 * TILE[1]) as f32], ..object }
        };
        let in_tiles = (0..FADING.len()).flat_map(|tile| [in_tile(tile, STOP_SIGN), in_tile(tile, CLOCK)]);
        let best_score = |Object { class, centre: [x, y], radius }: Object| {
            let corners = [x - radius, y - radius, x + radius, y + radius];
            let id = numbering.id_of(class);
            let is_it = |found: &&Detection| found.class.class_id == id && overlap(found.corners, corners) > 0.5;
            Some((class, detections.iter().filter(is_it).map(|found| found.class.score).reduce(f32::max)?))
        };
        Self { found: in_tiles.chain(ORANGES).filter_map(best_score).collect() }
    }

    /// One class could have the right number by chance, but not two.
    pub fn is_of_coco(&self) -> bool {
        self.found.iter().any(|(class, _)| *class != self.found[0].0)
    }

    /// The sum of the squares of the scores, which is at most 11.
    pub fn weight(&self) -> f32 {
        self.found.iter().map(|(_, score)| score * score).sum()
    }
}

fn centre_of(x: usize, y: usize) -> Point {
    [x as f32 + 0.5, y as f32 + 0.5]
}

fn mixed(from: Rgb, to: Rgb, share: f32) -> Rgb {
    [0, 1, 2].map(|channel| from[channel] + (to[channel] - from[channel]) * share)
}

/// Paints a shape whose edge is `distance` pixels away, which is negative inside it.
fn paint(color: &mut Rgb, distance: f32, shape: Rgb) {
    *color = mixed(*color, shape, (0.5 - distance).clamp(0.0, 1.0));
}

fn distance_to_line([x, y]: Point, [from_x, from_y]: Point, [to_x, to_y]: Point) -> f32 {
    let [across, down] = [to_x - from_x, to_y - from_y];
    let along = (((x - from_x) * across + (y - from_y) * down) / (across * across + down * down)).clamp(0.0, 1.0);
    (x - from_x - along * across).hypot(y - from_y - along * down)
}

impl Object {
    fn offset_of(self, [x, y]: Point) -> Point {
        [x - self.centre[0], y - self.centre[1]]
    }
}

/// A stop sign and a clock on their posts, between sky and grass.
fn street(at: Point) -> Rgb {
    let sky = mixed([110.0, 160.0, 225.0], [215.0, 225.0, 235.0], at[1] / TILE[1] as f32);
    let mut color = if at[1] > 200.0 { [80.0, 115.0, 60.0] } else { sky };
    if at[1] > STOP_SIGN.centre[1] {
        paint(&mut color, STOP_SIGN.offset_of(at)[0].abs() - 3.0, [120.0; 3]);
        paint(&mut color, CLOCK.offset_of(at)[0].abs() - 5.0, BLACK);
    }
    paint_stop_sign(&mut color, STOP_SIGN.offset_of(at));
    paint_clock(&mut color, CLOCK.offset_of(at));
    color
}

fn paint_stop_sign(color: &mut Rgb, [x, y]: Point) {
    let to_octagon = x.abs().max(y.abs()).max((x.abs() + y.abs()) / SQRT_2) - STOP_SIGN.radius;
    if to_octagon > 1.0 {
        return;
    }
    paint(color, to_octagon, WHITE);
    paint(color, to_octagon + 3.0, [190.0, 25.0, 35.0]);
    for (index, strokes) in LETTERS.iter().enumerate() {
        let placed = |[across, down]: Point| [-38.0 + 21.0 * index as f32 + 3.25 * across, -15.0 + 5.0 * down];
        let distances = strokes.windows(2).map(|ends| distance_to_line([x, y], placed(ends[0]), placed(ends[1])));
        paint(color, distances.fold(f32::MAX, f32::min) - 2.25, WHITE);
    }
}

fn paint_clock(color: &mut Rgb, at: Point) {
    let to_rim = at[0].hypot(at[1]) - CLOCK.radius;
    if to_rim > 1.0 {
        return;
    }
    paint(color, to_rim, BLACK);
    paint(color, to_rim + 5.0, [240.0, 238.0, 228.0]);
    let marks = (0..12_u8).map(|hour| (f32::from(hour), 29.0, 36.5));
    let hands = [(10.1, 0.0, 20.0), (1.9, 0.0, 30.0)];
    for (hour, from, to) in marks.chain(hands) {
        let (sin, cos) = (hour * TAU / 12.0).sin_cos();
        paint(color, distance_to_line(at, [from * sin, -from * cos], [to * sin, -to * cos]) - 1.6, BLACK);
    }
}

/// Oranges on a grey table, lit from the top left.
fn fruit(at: Point) -> Rgb {
    let mut color = [200.0; 3];
    for orange in ORANGES {
        let [x, y] = orange.offset_of(at).map(|offset| offset / orange.radius);
        let to_peel = (x.hypot(y) - 1.0) * orange.radius;
        if to_peel > 1.0 {
            continue;
        }
        let from_light = (x + 0.3).powi(2) + (y + 0.35).powi(2);
        let grain = fastrand::Rng::with_seed((at[1] * SIDE as f32 + at[0]) as u64).f32();
        let shade = (1.08 - 0.33 * from_light) * (0.96 + 0.08 * grain);
        let gleam = 70.0 * (-14.0 * from_light).exp();
        paint(&mut color, to_peel, [245.0 * shade.sqrt(), 140.0 * shade, 15.0 * shade].map(|level| level + gleam));
        paint(&mut color, ((x - 0.2).hypot(y + 0.3) - 0.05) * orange.radius, [90.0, 90.0, 30.0]);
    }
    color
}
