//! Random frames for the tests of both samplers, the CPU's and the CUDA kernel.

use std::sync::Arc;

use fastrand::Rng;

use super::PixelFormat::*;
use super::*;

pub const FORMATS: [PixelFormat; 9] = [Rgb, Bgr, Rgbx, Bgrx, Grey, Nv12, I420, Yuyv, Uyvy];

/// Odd sizes, padded strides, and every rotation, encoding, resize, smoothing and layout.
pub fn random_case(random: &mut Rng, format: PixelFormat) -> (Frame, Preprocess) {
    // A long strip spans several blocks of the smoothing kernel, and more than a block holds in shared memory.
    let is_strip = random.u8(..8) == 0;
    let width = random.usize(if is_strip { 600..1500 } else { 1..150 });
    let height = random.usize(if is_strip { 1..10 } else { 1..90 });
    let pairs = width.div_ceil(2);
    let row_pairs = height.div_ceil(2);
    let rows = match format {
        Rgb | Bgr => vec![(3 * width, height)],
        Rgbx | Bgrx => vec![(4 * width, height)],
        Grey => vec![(width, height)],
        Nv12 => vec![(width, height), (2 * pairs, row_pairs)],
        I420 => vec![(width, height), (pairs, row_pairs), (pairs, row_pairs)],
        Yuyv | Uyvy => vec![(4 * pairs, height)],
    };
    let mut planes = Vec::new();
    let mut length = 0;
    for (row_bytes, count) in rows {
        let stride = row_bytes + random.choice([0, 0, 1, 13]).unwrap();
        planes.push(Plane { offset: length, stride });
        length += stride * (count - 1) + row_bytes;
    }
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    let yuv = YuvEncoding { bt709: random.bool(), full_range: random.bool() };
    let rotation = random.choice([
        Rotation::None,
        Rotation::None,
        Rotation::None,
        Rotation::Quarter,
        Rotation::Half,
        Rotation::ThreeQuarters,
    ]);
    let frame = Frame::new(format, yuv, [width, height], &planes, Arc::new(bytes)).unwrap().rotated(rotation.unwrap());
    let [max_width, max_height] = match (is_strip, frame.size()[0] as usize == width) {
        (false, _) => [80, 60],
        (true, true) => [300, 6],
        (true, false) => [6, 300],
    };
    let layout = InputLayout {
        width: random.usize(1..max_width),
        height: random.usize(1..max_height),
        channels: random.choice([1, 3, 3, 3]).unwrap(),
        channels_last: random.bool(),
        element: Element::F32,
    };
    let preprocess = Preprocess {
        layout,
        color: random.choice([Color::Rgb, Color::Bgr]).unwrap(),
        resize: random.choice([Resize::Letterbox, Resize::Stretch, Resize::Crop, Resize::Height]).unwrap(),
        crop: random.choice([1.0, 0.875, 0.3]).unwrap(),
        smoothing: random.choice([Smoothing::None, Smoothing::None, Smoothing::Bilinear, Smoothing::Bicubic]).unwrap(),
        centred: random.bool(),
        mean: [10.0, 20.0, 30.0],
        std: [50.0, 60.0, 70.0],
        pad: 114.0,
        margin: 0.0,
        align: false,
    };
    if random.u8(..4) == 0 {
        // A part of the frame, as a cascade takes.
        let [width, height] = frame.size().map(|side| side as f32);
        let corners = [0.5 * width, 0.5 * height, 2.0 * width, 2.0 * height].map(|most| most * random.f32());
        return (frame.cropped(corners).0, preprocess);
    }
    (frame, preprocess)
}

/// A tie may round either way, so a few values may be one grey level apart.
pub fn assert_same_pixels(sampling: &Sampling, actual: &[f32], expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    let level = sampling.scale[0];
    let errors = || actual.iter().zip(expected).map(|(actual, expected)| (actual - expected).abs() / level);
    assert!(errors().all(|levels| levels < 1.2), "{sampling:?}");
    assert!(errors().filter(|levels| *levels > 0.2).count() <= 2 + actual.len() / 10, "{sampling:?}");
}
