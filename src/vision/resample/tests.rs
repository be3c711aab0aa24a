//! The fast paths against a plain reference, and the reference against known colours.

use std::sync::Arc;

use super::*;
use crate::vision::samples::{FORMATS, assert_same_pixels, random_case};
use crate::vision::*;

/// Each pixel by itself, in double precision, with none of the tables.
fn reference(sampling: &Sampling, pixels: &[u8]) -> Vec<f32> {
    let mut tensor = vec![f32::NAN; sampling.tensor_elements()];
    for (y, x) in (0..sampling.tensor_size[1]).flat_map(|y| (0..sampling.tensor_size[0]).map(move |x| (y, x))) {
        let source = sampling.taps(0, x).zip(sampling.taps(1, y)).map(|((x0, x1, wx), (y0, y1, wy))| {
            let corners = [
                (x0, y0, (1.0 - wx) * (1.0 - wy)),
                (x1, y0, wx * (1.0 - wy)),
                (x0, y1, (1.0 - wx) * wy),
                (x1, y1, wx * wy),
            ];
            sampling.channels.map(|channel| {
                let weighted = |(x, y, weight): &(i32, i32, f32)| {
                    f64::from(pixels[(channel.row(*y) + channel.column(*x)) as usize]) * f64::from(*weight)
                };
                corners.iter().map(weighted).sum::<f64>()
            })
        });
        for channel in 0..sampling.tensor_channels as usize {
            let [a, b, c, d] = sampling.matrix[channel].map(f64::from);
            let pixel = source.map_or(114.0, |[p, q, r]| (a * p + b * q + c * r + d + 0.375).clamp(0.0, 255.0).floor());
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
        resampler.fill(&sampling, frame.bytes(), &mut tensor);
        assert_same_pixels(&sampling, &tensor, &expected);
        tensor.fill(f32::NAN);
        resampler.fill_with(|row, mut out| row.fill_from(0, &mut out), &sampling, frame.bytes(), &mut tensor);
        assert_same_pixels(&sampling, &tensor, &expected);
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
