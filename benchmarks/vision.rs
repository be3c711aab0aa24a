//! Times preprocessing and decoding for `speed.py` and `pixels.py`, on the bytes that the peer gets too.
//! Usage: `vision_benchmark nv12|yuyv|bgrx|yolov8|pose|segment FILE`. Prints the median in ms, and a check value.
//! Or: `vision_benchmark smooth FILE rgb|nv12 WIDTH HEIGHT SIDE SMOOTHING [CROP]`. Prints the same, and leaves the
//! tensor's grey levels in `FILE.out`.
//! Or: `vision_benchmark change FILE`, for `lending_change.py`. Prints the median, and the share of changed frames.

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

/// The file has the outputs one after the other. `size` is that of the picture that they are for.
fn decoding(name: &str, shapes: &[&[usize]], size: [usize; 2], bytes: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    let info = |shape: &&[usize]| TensorInfo { name: "output".into(), shape: shape.to_vec(), element: Element::F32 };
    let infos: Vec<TensorInfo> = shapes.iter().map(info).collect();
    let mut values = Vec::new();
    Element::F32.widen(bytes, &mut values);
    let outputs: Vec<Tensor> =
        infos.iter().map(|info| Tensor::new(info.clone(), values.drain(..info.elements()).collect())).collect();
    let settings = DecodeSettings { kind: DecoderKind::named(name), ..DecodeSettings::default() };
    let mut decoder = Decoder::new(&settings, &Hints::default(), INPUT, &infos)?;
    let frame = Frame::from_rgb(size, Arc::new(vec![0; size[0] * size[1] * 3]))?;
    let sampling = decoder.usual_preprocess().sampling(&frame);
    let ms = median_ms(|| drop(black_box(decoder.decode(black_box(&outputs), &sampling))));
    println!("{ms} {}", decoder.decode(&outputs, &sampling)?.detections().len());
    Ok(())
}

/// Resizes a frame to a square input. It is stretched, unless a crop is given.
fn smoothing(path: &str, bytes: Vec<u8>, arguments: &[String]) -> Result<(), Box<dyn std::error::Error>> {
    let [format, width, height, side, smoothing, crop @ ..] = arguments else {
        return Err("give the format, the frame's width and height, the input's side and the smoothing".into());
    };
    let [width, height, side]: [usize; 3] = [width.parse()?, height.parse()?, side.parse()?];
    let frame = if format == "nv12" {
        let planes = [0, width * height].map(|offset| Plane { offset, stride: width });
        Frame::new(PixelFormat::Nv12, YuvEncoding::default(), [width, height], &planes, Arc::new(bytes))?
    } else {
        Frame::from_rgb([width, height], Arc::new(bytes))?
    };
    let mut preprocess = Preprocess::plain(InputLayout { width: side, height: side, ..INPUT });
    preprocess.smoothing = Smoothing::named(smoothing).ok_or("there is no such smoothing")?;
    if let [crop] = crop {
        preprocess.resize = Resize::Crop;
        preprocess.crop = crop.parse()?;
    }
    let tensor = preprocessing(&preprocess, &frame);
    Ok(std::fs::write(format!("{path}.out"), tensor.iter().map(|level| *level as u8).collect::<Vec<_>>())?)
}

fn preprocessing(preprocess: &Preprocess, frame: &Frame) -> Vec<f32> {
    let (mut resampler, mut tensor) = (Resampler::default(), Vec::new());
    let ms = median_ms(|| resampler.fill(&preprocess.sampling(frame), frame.bytes(), black_box(&mut tensor)));
    println!("{ms} {}", tensor.iter().map(|value| f64::from(*value)).sum::<f64>() / tensor.len() as f64);
    tensor
}

/// The file has I420 frames, one after the other. Each that has changed is inferred.
fn looking_for_change(bytes: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    let [width, height] = SIZE;
    let planes = [(0, width), (4, width / 2), (5, width / 2)]
        .map(|(quarters, stride)| Plane { offset: width * height * quarters / 4, stride });
    let frame_of =
        |pixels: &[u8]| Frame::new(PixelFormat::I420, YuvEncoding::default(), SIZE, &planes, Arc::new(pixels.to_vec()));
    let frames: Vec<Frame> = bytes.chunks(width * height * 3 / 2).map(frame_of).collect::<Result<_, _>>()?;
    let mut detector = ChangeDetector::new(&[[0.0, 0.0, 1.0, 1.0]], &[]);
    let mut looks = 0;
    let mut changes = 0;
    let ms = median_ms(|| {
        let now = looks as f64 / 10.0;
        let thumbnail = Thumbnail::of(&frames[looks % frames.len()]);
        let changed = detector.changed_parts(&thumbnail, now);
        if changed[0] {
            detector.note_inferred(&thumbnail, &changed, now);
            changes += 1;
        }
        looks += 1;
    });
    println!("{ms} {}", f64::from(changes) / looks as f64);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, work, path, more @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give the work and a file".into());
    };
    let bytes = std::fs::read(path)?;
    match &**work {
        "yolov8" => return decoding(work, &[&[1, 84, 8400]], [640, 640], &bytes),
        "pose" => return decoding(work, &[&[1, 56, 8400]], [810, 1080], &bytes),
        "segment" => return decoding(work, &[&[1, 116, 8400], &[1, 32, 160, 160]], [810, 1080], &bytes),
        "change" => return looking_for_change(&bytes),
        "smooth" => return smoothing(path, bytes, more),
        _ => {}
    }
    let preprocess = Preprocess { resize: Resize::Letterbox, std: [255.0; 3], ..Preprocess::plain(INPUT) };
    let (format, stride) = match &**work {
        "nv12" => (PixelFormat::Nv12, SIZE[0]),
        "yuyv" => (PixelFormat::Yuyv, 2 * SIZE[0]),
        _ => (PixelFormat::Bgrx, 4 * SIZE[0]),
    };
    let planes = [0, stride * SIZE[1]].map(|offset| Plane { offset, stride });
    let frame = Frame::new(format, YuvEncoding::default(), SIZE, &planes, Arc::new(bytes))?;
    preprocessing(&preprocess, &frame);
    Ok(())
}
