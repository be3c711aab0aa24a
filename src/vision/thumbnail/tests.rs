use std::sync::Arc;

use super::*;
use crate::vision::samples::FORMATS;
use crate::vision::{PixelFormat, Plane, Rotation, YuvEncoding};

const ROTATIONS: [Rotation; 4] = [Rotation::None, Rotation::Quarter, Rotation::Half, Rotation::ThreeQuarters];

/// Makes a frame whose bytes end with its last pixel. `byte_at` gets a byte's pixel, and its place in the pixel.
fn frame_of(format: PixelFormat, size: [usize; 2], mut byte_at: impl FnMut([usize; 2], usize) -> u8) -> Frame {
    let [width, height] = size;
    let (pixel_bytes, row_pixels) = match format {
        PixelFormat::Rgb | PixelFormat::Bgr => (3, width),
        PixelFormat::Rgbx | PixelFormat::Bgrx => (4, width),
        PixelFormat::Yuyv | PixelFormat::Uyvy => (2, width.next_multiple_of(2)),
        PixelFormat::Nv12 => (1, width.next_multiple_of(2)),
        PixelFormat::Grey | PixelFormat::I420 => (1, width),
    };
    let stride = row_pixels * pixel_bytes;
    let mut bytes = Vec::new();
    for y in 0..height {
        bytes.extend((0..stride).map(|at| byte_at([at / pixel_bytes, y], at % pixel_bytes)));
    }
    // The planes of colour lie on top of the luma, since they are never read.
    Frame::new(format, YuvEncoding::default(), size, &[Plane { offset: 0, stride }; 3], Arc::new(bytes)).unwrap()
}

#[test]
fn black_and_white_are_0_and_255_and_in_their_places_in_any_format_size_and_rotation() {
    for format in FORMATS {
        for size @ [width, height] in [[2, 2], [32, 16], [640, 320]] {
            // The top left quarter is white, and bytes that hold no luma are mid-grey.
            let frame = frame_of(format, size, |[x, y], byte| {
                let is_white = x < width / 2 && y < height / 2;
                match (format, byte) {
                    (PixelFormat::Yuyv, 1) | (PixelFormat::Uyvy, 0) | (_, 3) => 128,
                    (PixelFormat::Nv12 | PixelFormat::I420 | PixelFormat::Yuyv | PixelFormat::Uyvy, _) => {
                        16 + 219 * u8::from(is_white)
                    }
                    _ => 255 * u8::from(is_white),
                }
            });
            for (rotation, quarter) in ROTATIONS.into_iter().zip([[0, 0], [1, 0], [1, 1], [0, 1]]) {
                let is_white = |x: usize, y: usize| [2 * x / Thumbnail::WIDTH, 2 * y / Thumbnail::HEIGHT] == quarter;
                let expected = Thumbnail::from_fn(|x, y| 255 * u8::from(is_white(x, y)));
                let made = Thumbnail::of(&frame.clone().rotated(rotation));
                assert!(made == expected, "{format:?} {size:?} {rotation:?}");
            }
        }
    }
}

#[test]
fn red_green_and_blue_count_by_their_brightness_in_either_order() {
    for (format, expected) in [(PixelFormat::Rgb, [64, 159, 32]), (PixelFormat::Bgrx, [32, 159, 64])] {
        let levels = [0, 1, 2].map(|lit| {
            let frame = frame_of(format, [640, 2], |_, byte| 255 * u8::from(byte == lit));
            Thumbnail::of(&frame).samples()[0]
        });
        assert_eq!(levels, expected);
    }
}

#[test]
fn the_vector_kernel_gives_the_same_samples_as_the_scalar_one() {
    let mut random = fastrand::Rng::with_seed(1);
    // The widths give runs of one pixel, of one window, of two, and of the most that a run may have.
    for size in [[1, 1], [7, 3], [333, 101], [1920, 9], [5500, 5]] {
        for format in FORMATS {
            // Half of the frame is white, which gives the largest sums.
            let frame = frame_of(format, size, |[x, _], _| if x > size[0] / 2 { 255 } else { random.u8(..) });
            let turned = frame.clone().rotated(ROTATIONS[random.usize(1..4)]);
            for frame in [frame.clone(), frame.mirrored(), turned] {
                let sampling = ThumbnailSampling::of(&frame);
                let scalar = Thumbnail::sampled_with(|lines, samples| lines.fill(samples), &sampling, frame.bytes());
                assert!(Thumbnail::of(&frame) == scalar, "{format:?} {sampling:?}");
            }
        }
    }
}
