//! A small picture of a frame's brightness, for questions about the picture as a whole.

use super::frame::Frame;

/// The brightness, from 0 to 255, at evenly spaced points of a frame. The rest of the frame is never read.
pub struct Thumbnail {
    /// These go row by row, from the top left.
    samples: Vec<u8>,
}

impl Thumbnail {
    pub const WIDTH: usize = 64;
    pub const HEIGHT: usize = 48;

    /// Returns `None` for a frame that is only in a device's memory, since all of it would have to be fetched.
    pub fn of(frame: &Frame) -> Option<Self> {
        if !frame.is_in_ram() {
            return None;
        }
        let [width, height] = frame.size();
        let spaced =
            |count: usize, side: i32| (0..count as i32).map(move |at| (2 * at + 1) * side / (2 * count as i32));
        let bytes = frame.bytes();
        let channels = frame.channels();
        // Brightness is the mean of red, green and blue, in which green counts twice.
        let [red, green, blue] = frame.rgb_matrix();
        let weights: [f32; 4] = std::array::from_fn(|index| (red[index] + 2.0 * green[index] + blue[index]) / 4.0);
        let mut samples = Vec::with_capacity(Self::WIDTH * Self::HEIGHT);
        for y in spaced(Self::HEIGHT, height) {
            for x in spaced(Self::WIDTH, width) {
                let mut brightness = weights[3];
                for (channel, weight) in channels.iter().zip(weights) {
                    brightness += weight * f32::from(bytes[(channel.row(y) + channel.column(x)) as usize]);
                }
                samples.push((brightness + 0.5) as u8);
            }
        }
        Some(Self { samples })
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.samples.chunks(Self::WIDTH)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::vision::{DevicePixels, PixelFormat, Plane, Rotation, YuvEncoding};

    #[test]
    fn black_and_white_are_0_and_255_in_any_format_size_and_rotation() {
        // The left half is black, in the limited range of video.
        let luma = [16, 16, 235, 235].repeat(2);
        let planes = [0, 8].map(|offset| Plane { offset, stride: 4 });
        let pixels = Arc::new([luma, vec![128; 4]].concat());
        let video = Frame::new(PixelFormat::Nv12, YuvEncoding::default(), [4, 2], &planes, pixels).unwrap();
        let rgb = Frame::from_rgb([2, 1], Arc::new([0, 0, 0, 255, 255, 255])).unwrap();
        for frame in [video, rgb] {
            let halves = [[0; Thumbnail::WIDTH / 2], [255; Thumbnail::WIDTH / 2]].concat();
            assert!(Thumbnail::of(&frame).unwrap().rows().all(|row| row == halves));
            let turned = Thumbnail::of(&frame.rotated(Rotation::Quarter)).unwrap();
            let first_column: Vec<u8> = turned.rows().map(|row| row[0]).collect();
            assert_eq!(first_column, [[0; Thumbnail::HEIGHT / 2], [255; Thumbnail::HEIGHT / 2]].concat());
        }
    }

    #[test]
    fn a_frame_is_never_fetched_from_a_device() {
        struct OnDevice;
        impl DevicePixels for OnDevice {
            fn address(&self) -> u64 {
                0
            }
        }
        impl AsRef<[u8]> for OnDevice {
            fn as_ref(&self) -> &[u8] {
                panic!("the frame was fetched")
            }
        }
        let planes = [Plane { offset: 0, stride: 2 }];
        let frame = Frame::on_device(PixelFormat::Grey, YuvEncoding::default(), [2, 2], &planes, 4, 0, OnDevice.into());
        assert!(Thumbnail::of(&frame.unwrap()).is_none());
    }
}
