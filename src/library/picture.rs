//! A program's own pixels.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::error::Error;
use crate::vision::{self, Frame, Plane, YuvEncoding, check_frame_size};

/// How a [`Picture`]'s bytes are laid out. Rows have no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Three bytes a pixel.
    Rgb,
    /// Three bytes a pixel, as OpenCV has them.
    Bgr,
    /// One byte a pixel.
    Grey,
    /// A plane of luma, then one of interleaved chroma at half the size. BT.601, from 16 to 235.
    Nv12,
}

/// Pixels for a model. Cloning it copies none.
#[derive(Clone)]
pub struct Picture(pub(super) Frame);

impl Picture {
    /// Takes the bytes without copying them. There must be exactly as many as the size and the format need.
    pub fn new(
        width: usize,
        height: usize,
        format: PixelFormat,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        check_frame_size(width, height).map_err(Error::of)?;
        let chroma = Plane { offset: width * height, stride: width.next_multiple_of(2) };
        let (layout, stride, needed) = match format {
            PixelFormat::Rgb => (vision::PixelFormat::Rgb, 3 * width, 3 * width * height),
            PixelFormat::Bgr => (vision::PixelFormat::Bgr, 3 * width, 3 * width * height),
            PixelFormat::Grey => (vision::PixelFormat::Grey, width, width * height),
            PixelFormat::Nv12 => (vision::PixelFormat::Nv12, width, chroma.offset + chroma.stride * height.div_ceil(2)),
        };
        let given = bytes.as_ref().len();
        if given != needed {
            return Err(Error::invalid(format!(
                "{width} × {height} pixels in {format:?} take {needed} bytes, not {given}"
            )));
        }
        let planes = [Plane { offset: 0, stride }, chroma];
        Frame::new(layout, YuvEncoding::default(), [width, height], &planes, Arc::new(bytes))
            .map(Self)
            .map_err(Error::of)
    }

    /// Reads a PNG, JPEG, TIFF, GIF, WebP, BMP or PNM file. Of a file with several pictures, it reads the first.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        crate::camera::read_picture(path.as_ref(), None).map(Self).map_err(Error::of)
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Picture").field("size", &self.0.size()).finish_non_exhaustive()
    }
}
