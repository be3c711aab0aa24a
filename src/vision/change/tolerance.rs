//! How far two pictures of the same scene can differ through noise and light alone. Both are measured from the two
//! pictures themselves, so a key frame that brings new noise everywhere at once also brings its own tolerance.

use crate::vision::Thumbnail;

/// In levels of a blurred thumbnail. The minimum covers what a video codec does to a still picture.
const MIN_NOISE_TOLERANCE: f32 = 6.0;
const MAX_NOISE_TOLERANCE: f32 = 96.0;
/// For normal noise this is eight standard deviations. Noise that has been through a codec has longer tails.
const TOLERANCE_PER_SPREAD: f32 = 3.4;
/// A key frame shows how coarse the codec is, and the frames after it make errors of that size in single blocks. So
/// noise that most of the picture has shown is tolerated for a while, up to this many levels.
const MAX_HELD_TOLERANCE: f32 = 24.0;
const HELD_TOLERANCE_PER_COMMON_SPREAD: f32 = 10.0;
const HELD_LEVELS_LOST_PER_SECOND: f64 = 1.0;
/// Something that fills the picture looks like noise too. So the tolerance can jump only to this many levels, or to
/// this multiple of what it has been of late.
const MAX_SUDDEN_TOLERANCE: f32 = 24.0;
const MAX_SUDDEN_FACTOR: f32 = 2.0;
const SECONDS_TO_GET_USED_TO_NOISE: f64 = 3.0;
/// A greater change of light, in levels, may show things that the model could not see before.
const MAX_LIGHT_CHANGE: f32 = 16.0;

const PROBES: usize = 384;
/// The two samples of a probe are this far apart, so that the blur has not given them the same noise.
const PROBE_LENGTH: usize = 5;

/// By how many levels a sample may rise and fall. The index is its earlier level, divided by 16.
pub struct Tolerance {
    pub rise: [u8; 16],
    pub fall: [u8; 16],
}

/// What most of a picture has done between two times.
#[derive(Default)]
struct Survey {
    /// In nine of ten probes, the changes of the two samples differ by no more than this.
    spread: f32,
    /// The same for six of ten, which an object must fill much of the picture to raise.
    common_spread: f32,
    /// The median change, and the median level before it.
    light_change: f32,
    level: f32,
}

/// Pairs of samples, spread evenly over an area.
struct Probes(Vec<[usize; 2]>);

impl Probes {
    fn among(samples: &[usize]) -> Self {
        // Steps of the golden ratio fall into no pattern with the rows.
        let probe = |number: usize| {
            let at = ((number as f64 * 0.618_033_988_75).fract() * samples.len() as f64) as usize;
            [samples[at], samples[(at + PROBE_LENGTH) % samples.len()]]
        };
        Self((0..PROBES.min(samples.len())).map(probe).collect())
    }

    fn survey(&self, before: &[u8], now: &[u8]) -> Survey {
        let mut spreads = Histogram::default();
        let mut changes = Histogram::default();
        let mut levels = Histogram::default();
        for &[first, second] in &self.0 {
            let change = i16::from(now[first]) - i16::from(before[first]);
            // Pure black and pure white hide both noise and light.
            if change == 0 && matches!(now[first], 0 | 255) {
                continue;
            }
            spreads.add((change - i16::from(now[second]) + i16::from(before[second])).abs());
            changes.add(change + 128);
            levels.add(before[first].into());
        }
        // A few lamps, or one object, in a picture that is otherwise pure black say nothing of its noise.
        if spreads.total <= self.0.len() / 4 {
            return Survey::default();
        }
        Survey {
            spread: spreads.percentile(90),
            common_spread: spreads.percentile(60),
            light_change: changes.percentile(50) - 128.0,
            level: levels.percentile(50),
        }
    }
}

struct Histogram {
    counts: [u16; 256],
    total: usize,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: [0; _], total: 0 }
    }
}

impl Histogram {
    fn add(&mut self, value: i16) {
        self.counts[value.clamp(0, 255) as usize] += 1;
        self.total += 1;
    }

    /// Each whole value is taken to stand for all that round to it.
    fn percentile(&self, percent: usize) -> f32 {
        let mut rank = (percent * self.total) as f32 / 100.0;
        for (value, count) in self.counts.iter().enumerate() {
            let count = f32::from(*count);
            if rank < count {
                return value as f32 - 0.5 + rank / count;
            }
            rank -= count;
        }
        255.0
    }
}

pub struct ToleranceMeter {
    whole_frame: Probes,
    /// This is `None` if the whole frame is watched.
    watched: Option<Probes>,
    /// The running mean of the tolerance that noise has called for, and when it was last updated.
    usual: Option<(f32, f64)>,
    /// The most that noise has called for since then.
    latest: Option<f32>,
    held: f32,
}

impl ToleranceMeter {
    pub fn new(watched: &[usize]) -> Self {
        let all: Vec<usize> = (0..Thumbnail::SAMPLES).collect();
        let watched = (watched.len() < all.len()).then(|| Probes::among(watched));
        Self { whole_frame: Probes::among(&all), watched, usual: None, latest: None, held: 0.0 }
    }

    /// Takes two blurred thumbnails.
    pub fn measure(&mut self, before: &[u8], now: &[u8]) -> Tolerance {
        let Survey { mut spread, mut common_spread, mut light_change, level } = self.whole_frame.survey(before, now);
        // Noise and light are everywhere. What only the watched samples show is an object that fills a small region,
        // and what only the others show must not dull the watch. A few probes can miss half of the spread by chance.
        if let Some(watched) = &self.watched {
            let watched = watched.survey(before, now);
            spread = spread.min(2.0 * watched.spread + 1.0);
            common_spread = common_spread.min(2.0 * watched.common_spread + 1.0);
            let doubled = 2.0 * watched.light_change;
            light_change = light_change.clamp(doubled.min(0.0), doubled.max(0.0));
        }

        let for_noise = (TOLERANCE_PER_SPREAD * spread).min(MAX_NOISE_TOLERANCE);
        self.latest = Some(self.latest.map_or(for_noise, |latest| latest.max(for_noise)));
        let limit = self.usual.map_or(for_noise, |(usual, _)| MAX_SUDDEN_TOLERANCE.max(MAX_SUDDEN_FACTOR * usual));
        let to_hold = for_noise.min(HELD_TOLERANCE_PER_COMMON_SPREAD * common_spread).min(MAX_HELD_TOLERANCE);
        self.held = self.held.max(to_hold);
        let for_noise = for_noise.min(limit).max(self.held).max(MIN_NOISE_TOLERANCE);

        // Light can add to every level alike, or multiply it. The tolerance allows for either.
        let for_light = if light_change.abs() <= MAX_LIGHT_CHANGE { light_change.abs() } else { 0.0 };
        let with_light = std::array::from_fn(|band| {
            let factor = (16 * band + 16) as f32 / level.max(16.0);
            (for_noise + for_light * factor.max(1.0)) as u8
        });
        let without_light = [for_noise as u8; 16];
        if light_change > 0.0 {
            Tolerance { rise: with_light, fall: without_light }
        } else {
            Tolerance { rise: without_light, fall: with_light }
        }
    }

    /// Learns from the measurements of one frame.
    pub fn finish_frame(&mut self, now: f64) {
        let Some(latest) = self.latest.take() else { return };
        let (usual, updated_at) = self.usual.unwrap_or((latest, now));
        let seconds = (now - updated_at).max(0.0);
        let weight = (seconds / SECONDS_TO_GET_USED_TO_NOISE).min(0.5) as f32;
        self.held = (self.held - (seconds * HELD_LEVELS_LOST_PER_SECOND) as f32).max(0.0);
        self.usual = Some((usual + weight * (latest - usual), now));
    }
}
