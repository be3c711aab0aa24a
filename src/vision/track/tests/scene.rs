//! Turns objects into the boxes that a detector would give for them, frame by frame.

use std::ops::Range;

use fastrand::Rng;

use super::*;

pub const THRESHOLD: f32 = 0.4;
/// An object gets no box when less of it shows.
const MIN_VISIBLE: f64 = 0.25;

pub fn between(random: &mut Rng, range: Range<f64>) -> f64 {
    range.start + random.f64() * (range.end - range.start)
}

/// Its standard deviation is 1, and it is never beyond 3.
fn noise(random: &mut Rng) -> f64 {
    2.0 * (random.f64() + random.f64() + random.f64()) - 3.0
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Detector {
    /// The standard deviation of each edge, as a share of the object's width or height.
    pub noise: f64,
    /// The share of boxes that are missed.
    pub misses: f64,
    /// The share of boxes whose score is under the threshold.
    pub low_scores: f64,
    /// The number of false boxes a second. Each lasts for one frame.
    pub false_boxes: f64,
}

pub fn noisy(noise: f64) -> Detector {
    Detector { noise, ..Detector::default() }
}

/// A camera above level ground. With it, sizes are in metres, and a route's `y` is the distance from the camera.
#[derive(Clone, Copy)]
pub struct Perspective {
    pub height: f64,
    pub horizon: f64,
}

impl Perspective {
    pub const FOCAL_LENGTH: f64 = 600.0;

    fn project(self, point: Xy, size: Xy) -> Rect {
        let scale = Self::FOCAL_LENGTH / point.y;
        Rect::standing_at(xy(MIDDLE.x, self.horizon) + xy(point.x, self.height) * scale, size * scale)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// No results come, and the counter is not told.
    Gap,
    Interrupt(Reason),
    /// Results come, with no boxes.
    Covered,
    /// No results come, and afterwards the frames have this size.
    NewSize([i32; 2]),
    /// The stays are saved, and a new counter with a new clock restores them.
    Restart,
}

#[derive(Clone, Debug)]
pub struct Outage {
    pub trouble: Trouble,
    pub during: Range<f64>,
}

pub struct Sighting {
    /// A false box has none.
    pub object: Option<usize>,
    pub class_id: usize,
    pub score: f32,
    pub rect: Rect,
    /// The share of the object that shows.
    pub visible: f64,
}

pub struct Shot {
    pub seconds: f64,
    pub sightings: Vec<Sighting>,
}

pub struct Scene {
    /// Takes the time.
    pub fps: Box<dyn Fn(f64) -> f64>,
    /// The time of the first frame, as a share of the time between two.
    pub phase: f64,
    /// The time between two frames varies by up to this share.
    pub jitter: f64,
    pub seconds: f64,
    pub seed: u64,
    pub places: Vec<Place>,
    pub settings: TrackSettings,
    pub objects: Vec<Object>,
    /// Like an object, an obstacle hides whatever stands higher in the frame than it does.
    pub obstacles: Vec<Rect>,
    pub perspective: Option<Perspective>,
    pub detector: Detector,
    pub outages: Vec<Outage>,
}

impl Scene {
    /// It lasts until every track has had time to end, and its detector has a little noise.
    pub fn new(seed: u64, fps: f64, places: Vec<Place>, objects: Vec<Object>) -> Self {
        Self {
            fps: Box::new(move |_| fps),
            phase: Rng::with_seed(seed).f64(),
            jitter: 0.0,
            seconds: objects.iter().map(Object::end).fold(0.0, f64::max) + 15.0,
            seed,
            places,
            settings: TrackSettings::default(),
            objects,
            obstacles: Vec::new(),
            perspective: None,
            detector: noisy(0.01),
            outages: Vec::new(),
        }
    }

    pub fn until(self, seconds: f64) -> Self {
        Self { seconds, ..self }
    }

    pub fn with_position(self, position: BoxPoint) -> Self {
        Self { settings: TrackSettings { position, ..self.settings }, ..self }
    }

    pub fn with_outage(mut self, trouble: Trouble, during: Range<f64>) -> Self {
        self.outages.push(Outage { trouble, during });
        self
    }

    /// Returns the whole object's box, whatever hides it.
    pub fn true_box(&self, object: &Object, now: f64) -> Option<Rect> {
        let point = object.point_at(now)?;
        Some(match self.perspective {
            Some(perspective) => perspective.project(point, object.body.size),
            None => Rect::standing_at(point, object.body.size),
        })
    }

    pub fn film(&self) -> Vec<Shot> {
        let mut clock = Rng::with_seed(self.seed);
        // Each object has noise of its own, which stays the same when another object is taken out of the scene.
        let own_random = |object: &Object| Rng::with_seed(self.seed ^ object.fingerprint());
        let mut randoms = Vec::from_iter(self.objects.iter().map(own_random));
        let mut false_random = clock.fork();
        let mut shots: Vec<Shot> = Vec::new();
        let mut now = self.phase / (self.fps)(0.0);
        while now < self.seconds {
            let period = (self.fps)(now).recip();
            match self.outages.iter().find(|outage| outage.during.contains(&now)).map(|outage| outage.trouble) {
                None => {
                    let mut sightings = self.sightings(now, &mut randoms);
                    if false_random.f64() < self.detector.false_boxes * period {
                        sightings.extend(self.false_box(now, &shots, &mut false_random));
                    }
                    // The order of a result's boxes says nothing about who is who.
                    sightings.sort_by(|a, b| b.score.total_cmp(&a.score));
                    shots.push(Shot { seconds: now, sightings });
                }
                Some(Trouble::Covered) => shots.push(Shot { seconds: now, sightings: Vec::new() }),
                Some(_) => {}
            }
            now += period * (1.0 + self.jitter * between(&mut clock, -1.0..1.0));
        }
        shots
    }

    fn sightings(&self, now: f64, randoms: &mut [Rng]) -> Vec<Sighting> {
        let boxes = Vec::from_iter(self.objects.iter().map(|object| self.true_box(object, now)));
        let mut sightings = Vec::new();
        for (index, object) in self.objects.iter().enumerate() {
            let Some(whole) = boxes[index] else { continue };
            let random = &mut randoms[index];
            let is_missed = random.f64() < self.detector.misses;
            let is_low = random.f64() < self.detector.low_scores;
            let score = between(random, if is_low { 0.15..0.35 } else { object.scores.clone() });
            let deviation = whole.size() * self.detector.noise;
            let shaken = Rect {
                left: whole.left + deviation.x * noise(random),
                top: whole.top + deviation.y * noise(random),
                right: whole.right + deviation.x * noise(random),
                bottom: whole.bottom + deviation.y * noise(random),
            };
            let covers = boxes.iter().flatten().chain(&self.obstacles).filter(|cover| cover.bottom > whole.bottom);
            let pieces = visible_pieces(shaken, covers);
            let visible = pieces.iter().map(|piece| piece.area()).sum::<f64>() / shaken.area();
            if is_missed || visible < MIN_VISIBLE {
                continue;
            }
            // A detector does not stretch its box over a sliver.
            let solid = pieces.into_iter().filter(|piece| piece.area() > 0.08 * whole.area());
            let Some(rect) = solid.reduce(Rect::enclosing) else { continue };
            let Some(rect) = object.faults.iter().try_fold(rect, |rect, fault| fault(now, rect)) else { continue };
            let score = (score * (0.7 + 0.3 * visible)) as f32;
            sightings.push(Sighting { object: Some(index), class_id: object.body.class_id, score, rect, visible });
        }
        sightings
    }

    /// To be told from an object, a false box keeps clear of the true ones, and of other false ones just before it.
    fn false_box(&self, now: f64, earlier: &[Shot], random: &mut Rng) -> Option<Sighting> {
        let foot = xy(between(random, 60.0..940.0), between(random, 130.0..590.0));
        let rect = Rect::standing_at(foot, xy(between(random, 15.0..120.0), between(random, 15.0..120.0)));
        let recent_s = (3.5 / (self.fps)(now)).max(1.5);
        let recent = earlier.iter().rev().take_while(|shot| now - shot.seconds < recent_s);
        let recent = recent.flat_map(|shot| &shot.sightings);
        let present = self.objects.iter().filter_map(|object| self.true_box(object, now));
        let is_near = |other: Rect| (other.foot() - foot).length() < other.size().length() + rect.size().length();
        if present.chain(recent.map(|sighting| sighting.rect)).any(is_near) {
            return None;
        }
        let class_id = random.choice(&self.objects).map_or(PERSON, |object| object.body).class_id;
        Some(Sighting { object: None, class_id, score: between(random, 0.4..0.65) as f32, rect, visible: 1.0 })
    }
}

fn visible_pieces<'a>(rect: Rect, covers: impl Iterator<Item = &'a Rect>) -> Vec<Rect> {
    let mut pieces = vec![rect.intersection(FRAME)];
    for cover in covers.filter(|cover| cover.intersection(rect).area() > 0.0) {
        pieces = pieces.into_iter().flat_map(|piece| piece.without(*cover)).collect();
    }
    pieces
}
