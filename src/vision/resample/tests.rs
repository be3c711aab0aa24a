//! The fast paths against a plain reference, and the reference against known colours.

use std::sync::Arc;

use super::*;
use crate::vision::samples::{FORMATS, assert_same_pixels, random_case};
use crate::vision::*;

/// The frame's pixels that one pixel of the tensor mixes along one axis, each with its weight. `None` in the padding.
fn weights(sampling: &Sampling, axis: usize, at: i32) -> Option<Vec<(i32, f64)>> {
    let (first, second, second_weight) = sampling.taps(axis, at)?;
    let filter: fn(f64) -> f64 = match sampling.smoothing {
        Smoothing::None => return Some(vec![(first, 1.0 - f64::from(second_weight)), (second, second_weight.into())]),
        Smoothing::Bilinear => |x| (1.0 - x).max(0.0),
        Smoothing::Bicubic => |x| match x {
            ..1.0 => 1.5 * x.powi(3) - 2.5 * x.powi(2) + 1.0,
            ..2.0 => -0.5 * x.powi(3) + 2.5 * x.powi(2) - 4.0 * x + 2.0,
            _ => 0.0,
        },
    };
    let step = f64::from(sampling.frame_size[axis]) / f64::from(sampling.content_size[axis]);
    let centre = (f64::from(at - sampling.content_origin[axis]) + 0.5) * step;
    let weighted: Vec<(i32, f64)> = (0..sampling.frame_size[axis])
        .map(|pixel| (pixel, filter((f64::from(pixel) + 0.5 - centre).abs() / step.max(1.0))))
        .filter(|(_, weight)| *weight != 0.0)
        .collect();
    let total: f64 = weighted.iter().map(|(_, weight)| weight).sum();
    Some(weighted.into_iter().map(|(pixel, weight)| (pixel, weight / total)).collect())
}

/// Each pixel by itself, in double precision, with none of the tables.
fn reference(sampling: &Sampling, pixels: &[u8]) -> Vec<f32> {
    let rounding = if sampling.smoothing == Smoothing::None { 0.375 } else { 0.5 };
    let [columns, rows] =
        [0, 1].map(|axis| (0..sampling.tensor_size[axis]).map(|at| weights(sampling, axis, at)).collect::<Vec<_>>());
    let mut tensor = vec![f32::NAN; sampling.tensor_elements()];
    for (y, x) in (0..sampling.tensor_size[1]).flat_map(|y| (0..sampling.tensor_size[0]).map(move |x| (y, x))) {
        let source = columns[x as usize].as_ref().zip(rows[y as usize].as_ref()).map(|(columns, rows)| {
            sampling.channels.map(|channel| {
                let mut sum = 0.0;
                for (row, row_weight) in rows {
                    for (column, column_weight) in columns {
                        let byte = pixels[(channel.row(*row) + channel.column(*column)) as usize];
                        sum += f64::from(byte) * row_weight * column_weight;
                    }
                }
                sum
            })
        });
        for channel in 0..sampling.tensor_channels as usize {
            let [a, b, c, d] = sampling.matrix[channel].map(f64::from);
            let pixel =
                source.map_or(114.0, |[p, q, r]| (a * p + b * q + c * r + d + rounding).clamp(0.0, 255.0).floor());
            let at =
                (y * sampling.tensor_size[0] + x) * sampling.pixel_stride + channel as i32 * sampling.channel_stride;
            tensor[at as usize] = pixel as f32 * sampling.scale[channel] + sampling.bias[channel];
        }
    }
    tensor
}

#[test]
fn vector_and_scalar_paths_match_the_reference() {
    let mut random = fastrand::Rng::with_seed(3);
    let (mut resampler, mut tensor) = (Resampler::default(), Vec::new());
    for format in FORMATS.into_iter().cycle().take(900) {
        let (frame, preprocess) = random_case(&mut random, format);
        let sampling = preprocess.sampling(&frame);
        let expected = reference(&sampling, frame.bytes());
        tensor.fill(f32::NAN);
        resampler.fill(&sampling, frame.bytes(), &mut tensor);
        assert_same_pixels(&sampling, &tensor, &expected);
        if sampling.smoothing != Smoothing::None {
            continue;
        }
        tensor.fill(f32::NAN);
        resampler.fill_with(|row, mut out| row.fill_from(0, &mut out), &sampling, frame.bytes(), &mut tensor);
        assert_same_pixels(&sampling, &tensor, &expected);
    }
}

/// A grey picture with fine detail.
fn pattern([width, height]: [usize; 2]) -> Frame {
    let level = |x: usize, y: usize| 48 + ((x * x + 7 * x * y + 31 * y) % 160) as u8;
    let pixels: Vec<u8> = (0..width * height).map(|at| level(at % width, at / width)).collect();
    let planes = [Plane { offset: 0, stride: width }];
    Frame::new(PixelFormat::Grey, YuvEncoding::default(), [width, height], &planes, Arc::new(pixels)).unwrap()
}

fn grey_input(width: usize, height: usize) -> Preprocess {
    Preprocess::plain(InputLayout { width, height, channels: 1, channels_last: false, element: Element::F32 })
}

/// The figures are from `Image.resize((6, 3), filter)` of Pillow 13.0. It rounds between its two passes too.
#[test]
fn smoothing_is_within_a_grey_level_of_pillow() {
    use Smoothing::*;
    let cases: [(_, _, [u8; 18]); 6] = [
        (
            Bilinear,
            [37, 23],
            [124, 125, 129, 132, 127, 130, 131, 131, 131, 131, 128, 126, 130, 132, 136, 139, 127, 126],
        ),
        (Bilinear, [3, 2], [48, 48, 49, 50, 51, 52, 64, 65, 67, 70, 73, 75, 79, 81, 85, 90, 95, 97]),
        (Bilinear, [13, 2], [49, 56, 73, 99, 135, 174, 68, 81, 106, 136, 119, 149, 86, 106, 138, 172, 102, 123]),
        (Bicubic, [37, 23], [124, 124, 129, 134, 126, 130, 133, 130, 131, 130, 128, 126, 130, 132, 136, 142, 125, 126]),
        (Bicubic, [3, 2], [46, 46, 47, 47, 48, 49, 63, 64, 67, 70, 73, 75, 80, 82, 87, 93, 98, 101]),
        (Bicubic, [13, 2], [47, 53, 68, 93, 136, 180, 67, 81, 105, 139, 116, 151, 86, 108, 142, 184, 96, 121]),
    ];
    for (smoothing, size, expected) in cases {
        let frame = pattern(size);
        let sampling = Preprocess { smoothing, ..grey_input(6, 3) }.sampling(&frame);
        let mut tensor = Vec::new();
        Resampler::default().fill(&sampling, frame.bytes(), &mut tensor);
        let is_close = tensor.iter().zip(expected).all(|(ours, theirs)| (ours - f32::from(theirs)).abs() <= 1.0);
        assert!(is_close, "{smoothing:?} from {size:?}: {tensor:?}");
    }
}

/// The figures are from `create_transform(224, crop_pct=crop)` of timm 1.0.
#[test]
fn a_crop_keeps_the_pixels_that_timm_keeps() {
    for (size, crop, resized, top_left) in [
        ([1920, 1080], 0.875, [455, 256], [116, 16]),
        ([768, 576], 0.95, [313, 235], [44, 6]),
        ([451, 300], 0.95, [353, 235], [64, 6]),
        ([333, 500], 0.8, [280, 420], [28, 98]),
        ([640, 427], 1.0, [335, 224], [56, 0]),
        ([640, 480], 224.0 / 232.0, [309, 232], [42, 4]),
    ] {
        let frame = Frame::from_rgb(size, Arc::new(vec![0; 3 * size[0] * size[1]])).unwrap();
        let sampling = Preprocess { resize: Resize::Crop, crop, ..grey_input(224, 224) }.sampling(&frame);
        assert_eq!((sampling.content_size, sampling.content_origin.map(|at| -at)), (resized, top_left));
    }
}

#[test]
fn the_most_lopsided_frames_are_smoothed_too() {
    for (size, input) in [([8192, 1], [1, 40]), ([1, 8192], [40, 1]), ([1, 1], [9, 9]), ([8192, 1], [1, 8192])] {
        let frame = Frame::from_rgb(size, Arc::new(vec![200; 3 * size[0] * size[1]])).unwrap();
        for resize in [Resize::Stretch, Resize::Crop] {
            let input = grey_input(input[0], input[1]);
            let sampling = Preprocess { resize, crop: 0.01, smoothing: Smoothing::Bicubic, ..input }.sampling(&frame);
            let mut tensor = Vec::new();
            Resampler::default().fill(&sampling, frame.bytes(), &mut tensor);
            assert!(tensor.iter().all(|value| *value == 200.0), "{sampling:?}");
        }
    }
}

fn interleaved(frame: &Frame, [width, height]: [usize; 2], resize: Resize) -> Vec<u8> {
    let layout = InputLayout { width, height, channels: 3, channels_last: true, element: Element::F32 };
    let mut tensor = Vec::new();
    Resampler::default().fill(
        &Preprocess { resize, ..Preprocess::plain(layout) }.sampling(frame),
        frame.bytes(),
        &mut tensor,
    );
    tensor.into_iter().map(|value| value as u8).collect()
}

#[test]
fn red_is_red_in_every_format_and_encoding() {
    use PixelFormat::*;
    let encoding = |bt709, full_range| YuvEncoding { bt709, full_range };
    let cases: [(_, _, &[u8]); 10] = [
        (Rgb, encoding(false, false), &[255, 0, 0]),
        (Bgr, encoding(false, false), &[0, 0, 255]),
        (Rgbx, encoding(false, false), &[255, 0, 0, 9]),
        (Bgrx, encoding(false, false), &[0, 0, 255, 9]),
        (Yuyv, encoding(false, false), &[81, 90, 0, 240]),
        (Uyvy, encoding(false, false), &[90, 81, 240, 0]),
        (Nv12, encoding(false, false), &[81, 90, 240]),
        (I420, encoding(true, false), &[63, 102, 240]),
        (I420, encoding(false, true), &[76, 85, 255]),
        (I420, encoding(true, true), &[54, 99, 255]),
    ];
    for (format, yuv, bytes) in cases {
        let planes = [0, 1, 2].map(|offset| Plane { offset, stride: 4 });
        let frame = Frame::new(format, yuv, [1, 1], &planes, Arc::new(bytes.to_vec())).unwrap();
        let rgb = interleaved(&frame, [1, 1], Resize::Stretch);
        assert!(rgb[0] >= 254 && rgb[1] <= 1 && rgb[2] <= 1, "{format:?} {yuv:?}: {rgb:?}");
    }
}

#[test]
fn rotation_letterbox_and_crop_put_pixels_where_they_belong() {
    let frame = Frame::new(
        PixelFormat::Grey,
        YuvEncoding::default(),
        [3, 1],
        &[Plane { offset: 0, stride: 3 }],
        Arc::new([1, 2, 3]),
    )
    .unwrap();
    let grey = |rotation, size, resize| {
        interleaved(&frame.clone().rotated(rotation), size, resize).into_iter().step_by(3).collect::<Vec<_>>()
    };
    assert_eq!(grey(Rotation::Quarter, [1, 3], Resize::Stretch), [1, 2, 3]);
    assert_eq!(grey(Rotation::Half, [3, 1], Resize::Stretch), [3, 2, 1]);
    assert_eq!(grey(Rotation::ThreeQuarters, [1, 3], Resize::Stretch), [3, 2, 1]);
    assert_eq!(grey(Rotation::None, [3, 3], Resize::Letterbox), [114, 114, 114, 1, 2, 3, 114, 114, 114]);
    assert_eq!(grey(Rotation::None, [1, 1], Resize::Crop), [2]);
}

#[test]
fn a_cut_frame_is_refused() {
    assert!(Frame::from_rgb([4, 4], Arc::new([0; 47])).is_err());
    assert!(Frame::from_rgb([4, 4], Arc::new([0; 48])).is_ok());
}
