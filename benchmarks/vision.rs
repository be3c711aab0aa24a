//! Times preprocessing and decoding for `speed.py`, on the bytes that the peer gets too.
//! Usage: `vision_benchmark nv12|yuyv|bgrx|yolov8 FILE`. Prints the median in ms, and a check value.

// The library exports only its command, so its pure modules are compiled in here.
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../src/error.rs"]
mod error;
#[path = "../src/spelling.rs"]
mod spelling;
#[path = "../src/vision/mod.rs"]
mod vision;

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use vision::*;

const SIZE: [usize; 2] = [1920, 1080];
const INPUT: InputLayout =
    InputLayout { width: 640, height: 640, channels: 3, channels_last: false, element: Element::F32 };

fn median_ms(mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64() * 1e3
    };
    let mut times: Vec<f64> = (0..100).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[50]
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, work, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give the work and a file".into());
    };
    let bytes = std::fs::read(path)?;
    let info = TensorInfo { name: "output".into(), shape: vec![1, 84, 8400], element: Element::F32 };
    let decoder = Decoder::new(&DecodeSettings::default(), &Hints::default(), INPUT, std::slice::from_ref(&info))?;
    let preprocess = decoder.usual_preprocess();
    if work == "yolov8" {
        let mut outputs = [Tensor::empty(info)];
        Element::F32.widen(&bytes, &mut outputs[0].values);
        let sampling = preprocess.sampling(&Frame::from_rgb([640; 2], Arc::new(vec![0; 640 * 640 * 3]))?);
        let ms = median_ms(|| drop(black_box(decoder.decode(black_box(&outputs), &sampling))));
        let Findings::Detections(found) = decoder.decode(&outputs, &sampling) else {
            return Err("no detections".into());
        };
        println!("{ms} {}", found.len());
        return Ok(());
    }
    let (format, stride) = match &**work {
        "nv12" => (PixelFormat::Nv12, SIZE[0]),
        "yuyv" => (PixelFormat::Yuyv, 2 * SIZE[0]),
        _ => (PixelFormat::Bgrx, 4 * SIZE[0]),
    };
    let planes = [0, stride * SIZE[1]].map(|offset| Plane { offset, stride });
    let frame = Frame::new(format, YuvEncoding::default(), SIZE, &planes, Arc::new(bytes))?;
    let (mut resampler, mut tensor) = (Resampler::default(), Vec::new());
    let ms = median_ms(|| resampler.fill(&preprocess.sampling(&frame), frame.bytes(), black_box(&mut tensor)));
    println!("{ms} {}", tensor.iter().map(|value| f64::from(*value)).sum::<f64>() / tensor.len() as f64);
    Ok(())
}
