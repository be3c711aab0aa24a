//! Tracks for `tracking.py`, on the boxes that the peers get too.
//! Usage: `tracking_benchmark FILE`. Prints the tracks, each line's counts and the time for a frame, as JSON.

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

use std::time::Instant;

use serde::{Deserialize, Serialize};
use vision::*;

#[derive(Deserialize)]
struct Scene {
    size: [i32; 2],
    fps: f64,
    threshold: f32,
    lines: Vec<[Point; 2]>,
    /// Each box is its corners and its score.
    frames: Vec<Vec<[f32; 5]>>,
}

#[derive(Serialize)]
struct Outcome {
    /// As they would be published.
    frames: Vec<Vec<Detection>>,
    counts: Vec<Counts>,
    ms: f64,
}

fn count(scene: &Scene) -> Outcome {
    let place = |[from, to]: &[Point; 2]| Place {
        name: String::new(),
        shape: Shape::Line { from: *from, to: *to },
        class_ids: None,
    };
    let detection = |[corners @ .., score]: &[f32; 5]| {
        Detection::new(findings::Class { label: "person".into(), class_id: 0, score: *score }, *corners)
    };
    let mut frames: Vec<Vec<Detection>> =
        scene.frames.iter().map(|boxes| boxes.iter().map(detection).collect()).collect();
    let (mut counter, start) = (Counter::new(scene.lines.iter().map(place).collect()), Instant::now());
    for (number, detections) in frames.iter_mut().enumerate() {
        counter.update(
            detections,
            scene.threshold,
            scene.size,
            Moment { seconds: number as f64 / scene.fps, frame: number as u64 },
        );
        detections.retain(|detection| detection.class.score >= scene.threshold);
    }
    counter.end_all(Reason::Ended);
    let ms = start.elapsed().as_secs_f64() * 1e3 / frames.len() as f64;
    let counts = counter.tallies.iter().map(|tally| tally.totals.get("person").copied().unwrap_or_default());
    Outcome { frames, counts: counts.collect(), ms }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scene: Scene = serde_json::from_slice(&std::fs::read(std::env::args().nth(1).ok_or("give a file")?)?)?;
    let mut runs: Vec<_> = (0..9).map(|_| count(&scene)).collect();
    runs.sort_by(|a, b| a.ms.total_cmp(&b.ms));
    println!("{}", serde_json::to_string(&runs[4])?);
    Ok(())
}
