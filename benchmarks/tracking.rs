//! Runs the tracker and its counter for `tracking.py`, and prints the outcome as JSON.
//! `tracking_benchmark count FILE` follows the boxes of the scene in that file, which the peers get too.
//! `tracking_benchmark memory FILE` sends 200,000 simulated objects through that scene's lines and zones.

// The library exports only its command, so its pure modules are compiled in here.
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../src/error.rs"]
mod error;
#[path = "../src/util"]
mod util {
    pub mod spelling;
}
#[path = "../src/vision/mod.rs"]
mod vision;

use std::error::Error;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use vision::{Counter, Counts, Detection, Happening, Moment, Place, Point, Reason, Shape, Tally, findings};

const LABEL: &str = "person";
/// A frame's time is its median over this many runs, which leaves out the machine's interruptions.
const RUNS: usize = 5;
/// The memory is read when this many tracks have started.
const READINGS: [usize; 5] = [10_000, 20_000, 50_000, 100_000, 200_000];
/// A simulated object takes this many frames to cross the picture.
const FRAMES_TO_CROSS: u64 = 60;
const LANES: u64 = 10;
/// A lane gets a new object once in this many frames.
const FRAMES_APART: u64 = 20;

#[derive(Deserialize)]
struct Scene {
    size: [i32; 2],
    fps: f64,
    threshold: f32,
    lines: Vec<Line>,
    zones: Vec<Vec<Point>>,
    frames: Vec<Vec<ScoredBox>>,
}

#[derive(Deserialize)]
struct Line {
    from: Point,
    to: Point,
}

#[derive(Deserialize)]
struct ScoredBox {
    corners: [f32; 4],
    score: f32,
}

#[derive(Serialize)]
struct Outcome {
    /// The boxes as they would be published.
    frames: Vec<Vec<Detection>>,
    lines: Vec<Counts>,
    zones: Vec<Counts>,
    frame_ms: Vec<f64>,
}

#[derive(Serialize)]
struct MemoryReading {
    started_tracks: usize,
    live_tracks: usize,
    resident_kib: u64,
}

impl Scene {
    /// The lines come first among its tallies, and then the zones.
    fn counter(&self) -> Counter {
        let lines = self.lines.iter().map(|line| Shape::Line { from: line.from, to: line.to });
        let zones = self.zones.iter().map(|polygon| Shape::Zone { polygon: polygon.clone() });
        let place = |(index, shape)| Place { name: format!("place_{index}"), shape, class_ids: None };
        Counter::new(lines.chain(zones).enumerate().map(place).collect())
    }

    fn moment(&self, frame: u64) -> Moment {
        Moment { seconds: frame as f64 / self.fps, frame }
    }
}

impl ScoredBox {
    fn detection(&self) -> Detection {
        Detection::new(findings::Class { label: LABEL.into(), class_id: 0, score: self.score }, self.corners)
    }
}

fn count_once(scene: &Scene) -> Outcome {
    let mut counter = scene.counter();
    let mut frames = Vec::new();
    let mut frame_ms = Vec::new();
    for (frame, boxes) in (0..).zip(&scene.frames) {
        let mut detections = boxes.iter().map(ScoredBox::detection).collect();
        let start = Instant::now();
        counter.update(&mut detections, scene.threshold, scene.size, scene.moment(frame));
        frame_ms.push(start.elapsed().as_secs_f64() * 1e3);
        detections.retain(|detection| detection.class.score >= scene.threshold);
        frames.push(detections);
    }
    counter.end_all(Reason::Ended);
    let counts = |tally: &Tally| tally.totals.get(LABEL).copied().unwrap_or_default();
    let (lines, zones) = counter.tallies.split_at(scene.lines.len());
    Outcome { frames, lines: lines.iter().map(counts).collect(), zones: zones.iter().map(counts).collect(), frame_ms }
}

fn count(scene: &Scene) -> Outcome {
    let mut outcome = count_once(scene);
    let other_runs: Vec<Vec<f64>> = (1..RUNS).map(|_| count_once(scene).frame_ms).collect();
    for (frame, ms) in outcome.frame_ms.iter_mut().enumerate() {
        let mut times: Vec<f64> = other_runs.iter().map(|run| run[frame]).chain([*ms]).collect();
        times.sort_by(f64::total_cmp);
        *ms = times[RUNS / 2];
    }
    outcome
}

/// Objects cross the picture in lanes. In every other lane they vanish halfway, inside a zone.
fn traffic(size: [i32; 2], frame: u64, noise: &mut fastrand::Rng) -> Vec<Detection> {
    let [width, height] = size.map(|side| side as f32);
    let lane_height = height / LANES as f32;
    let mut detections = Vec::new();
    for lane in 0..LANES {
        let lifetime = if lane.is_multiple_of(2) { FRAMES_TO_CROSS } else { FRAMES_TO_CROSS / 2 };
        let youngest = (frame + lane) % FRAMES_APART;
        for age in (youngest..lifetime).step_by(FRAMES_APART as usize) {
            let left = width * age as f32 / FRAMES_TO_CROSS as f32;
            let top = lane_height * lane as f32;
            let corners = [left, top, width.min(left + 0.5 * lane_height), top + 0.8 * lane_height];
            detections.push(ScoredBox { corners: corners.map(|side| side + noise.f32()), score: 0.9 }.detection());
        }
    }
    detections
}

fn resident_kib() -> Result<u64, Box<dyn Error>> {
    // This file is exact, where /proc/self/status may lag by many pages.
    let rollup = std::fs::read_to_string("/proc/self/smaps_rollup")?;
    let line = rollup.lines().find_map(|line| line.strip_prefix("Rss:")).ok_or("the kernel does not report Rss")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

fn memory(scene: &Scene) -> Result<Vec<MemoryReading>, Box<dyn Error>> {
    let mut counter = scene.counter();
    let mut noise = fastrand::Rng::with_seed(0);
    let mut readings = Vec::with_capacity(READINGS.len());
    let mut started_tracks = 0;
    // This is twice the frames that the objects need, so the run ends even if the tracker starts too few tracks.
    let max_frames = 2 * READINGS[READINGS.len() - 1] as u64 * FRAMES_APART / LANES;
    for frame in 0..max_frames {
        let mut detections = traffic(scene.size, frame, &mut noise);
        let occurrences = counter.update(&mut detections, scene.threshold, scene.size, scene.moment(frame));
        started_tracks += occurrences.iter().filter(|occurrence| occurrence.happening == Happening::TrackStart).count();
        if started_tracks >= READINGS[readings.len()] {
            let live_tracks = counter.live_tracks().count();
            readings.push(MemoryReading { started_tracks, live_tracks, resident_kib: resident_kib()? });
        }
        if readings.len() == READINGS.len() {
            return Ok(readings);
        }
    }
    Err(format!("only {started_tracks} tracks started, which is under half of the objects").into())
}

fn main() -> Result<(), Box<dyn Error>> {
    const USAGE: &str = "usage: tracking_benchmark count|memory FILE";
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [command, path] = arguments.as_slice() else { return Err(USAGE.into()) };
    let scene: Scene = serde_json::from_slice(&std::fs::read(path)?)?;
    let answer = match command.as_str() {
        "count" => serde_json::to_string(&count(&scene))?,
        "memory" => serde_json::to_string(&memory(&scene)?)?,
        _ => return Err(USAGE.into()),
    };
    println!("{answer}");
    Ok(())
}
