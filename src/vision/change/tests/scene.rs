//! Made-up pictures, and a model that looks at them once a second and whenever they have changed.

use std::sync::LazyLock;

use super::super::ChangeDetector;
use super::super::grid::{HEIGHT, WIDTH};
use crate::vision::Thumbnail;

pub const FPS: f64 = 15.0;
pub const WHOLE: [f32; 4] = [0.0, 0.0, 1.0, 1.0];

/// Seeded normal noise, of which each picture takes another stretch.
static NOISE: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let normal = |_| (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (std::f32::consts::TAU * random.f32()).cos();
    (0..8 * Thumbnail::SAMPLES).map(normal).collect()
});

/// Its rectangles are a left, a top, a width and a height, in samples.
#[derive(Clone)]
pub struct Picture(Vec<f32>);

impl Picture {
    pub fn plain(level: f32) -> Self {
        Self(vec![level; Thumbnail::SAMPLES])
    }

    /// It is dark, with some texture and a lamp.
    pub fn yard() -> Self {
        static YARD: LazyLock<Picture> = LazyLock::new(|| {
            let level = |at: usize| 60.0 + 25.0 * ((at % WIDTH) as f32 / 5.0).sin() * ((at / WIDTH) as f32 / 7.0).cos();
            Picture((0..Thumbnail::SAMPLES).map(level).collect()).with_patch([130.0, 60.0, 8.0, 8.0], 220.0)
        });
        YARD.clone()
    }

    pub fn with_patch(self, rectangle: [f32; 4], level: f32) -> Self {
        self.painted(rectangle, |_| level)
    }

    /// The object is that many levels brighter than what is behind it.
    pub fn with_object(self, rectangle: [f32; 4], contrast: f32) -> Self {
        self.painted(rectangle, |behind| behind + contrast)
    }

    fn painted(mut self, [left, top, width, height]: [f32; 4], paint: impl Fn(f32) -> f32) -> Self {
        let covered = |at: usize, from: f32, length: f32| (from + length).min(at as f32 + 1.0) - from.max(at as f32);
        for y in top as usize..HEIGHT.min((top + height).ceil() as usize) {
            for x in left as usize..WIDTH.min((left + width).ceil() as usize) {
                let level = &mut self.0[y * WIDTH + x];
                *level += covered(x, left, width) * covered(y, top, height) * (paint(*level) - *level);
            }
        }
        self
    }

    /// Writes white digits on black. Each of a digit's 8 × 8 dots is `dot` samples a side.
    pub fn with_text(mut self, text: &str, [left, top]: [f32; 2], dot: f32) -> Self {
        self = self.with_patch([left, top, 8.0 * dot * text.len() as f32, 8.0 * dot], 0.0);
        for (place, letter) in text.bytes().enumerate() {
            for (row, dots) in font8x8::legacy::BASIC_LEGACY[usize::from(letter)].into_iter().enumerate() {
                for column in (0..8).filter(|column| dots >> column & 1 == 1) {
                    let x = left + (8 * place + column) as f32 * dot;
                    self = self.with_object([x, top + row as f32 * dot, dot, dot], 255.0);
                }
            }
        }
        self
    }

    /// A minute ends 15 s after the start.
    pub fn with_clock(self, seconds: f64, position: [f32; 2], dot: f32) -> Self {
        let seconds = seconds as u32 + 45;
        self.with_text(&format!("{:02}:{:02}", 59 + seconds / 60, seconds % 60), position, dot)
    }

    pub fn lit(mut self, gain: f32, offset: f32) -> Self {
        for level in &mut self.0 {
            *level = *level * gain + offset;
        }
        self
    }

    /// The same seed gives the same noise.
    pub fn with_noise(mut self, deviation: f32, seed: u64) -> Self {
        let start = fastrand::Rng::with_seed(seed).usize(..NOISE.len() - Thumbnail::SAMPLES);
        for (level, noise) in self.0.iter_mut().zip(&NOISE[start..]) {
            *level += deviation * noise;
        }
        self
    }

    pub fn thumbnail(&self) -> Thumbnail {
        Thumbnail::from_fn(|x, y| (self.0[y * WIDTH + x] + 0.5) as u8)
    }
}

pub struct Watch {
    detector: ChangeDetector,
    frames: u64,
    /// Without promised turns, only change leads to an inference.
    pub has_promised_turns: bool,
}

impl Watch {
    pub fn new(region: [f32; 4], ignore: &[Vec<[f32; 2]>]) -> Self {
        Self { detector: ChangeDetector::new(&[region], ignore), frames: 0, has_promised_turns: true }
    }

    pub fn whole() -> Self {
        Self::new(WHOLE, &[])
    }

    pub fn seconds(&self) -> f64 {
        self.frames as f64 / FPS
    }

    /// Shows that many frames, which `picture` makes from the time and the frame's number. Returns whether each was
    /// inferred or would have been for its change. The very first frame does not count as changed.
    pub fn show(&mut self, count: usize, mut picture: impl FnMut(f64, u64) -> Picture) -> Vec<bool> {
        (0..count).map(|_| self.show_one(&picture(self.seconds(), self.frames).thumbnail())).collect()
    }

    pub fn show_one(&mut self, thumbnail: &Thumbnail) -> bool {
        let now = self.seconds();
        let has_changed = self.detector.changed_parts(thumbnail, now)[0];
        // The promised turns come between a clock's ticks, so that they hide none.
        if has_changed || self.has_promised_turns && self.frames % FPS as u64 == 7 {
            self.detector.note_inferred(thumbnail, &[true], now);
        }
        self.frames += 1;
        has_changed && self.frames > 1
    }
}

pub fn count(changes: &[bool]) -> usize {
    changes.iter().filter(|has_changed| **has_changed).count()
}

/// Returns the most frames in a row that did not count as changed.
pub fn longest_gap(changes: &[bool]) -> usize {
    changes.split(|has_changed| *has_changed).map(<[bool]>::len).max().unwrap_or(0)
}
