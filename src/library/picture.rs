//! A program's own pixels.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::error::Error;
use crate::vision::{self, Frame, Plane, YuvEncoding, check_frame_size};

/// This is twice the widest row.
const MAX_STRIDE: usize = 64 << 10;

/// How a [`Picture`]'s bytes are laid out. The formats with luma and chroma are BT.601, from 16 to 235.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Three bytes a pixel.
    Rgb,
    /// Three bytes a pixel, as OpenCV has them.
    Bgr,
    /// One byte a pixel.
    Grey,
    /// A plane of luma, then one of interleaved chroma at half the size. Its stride is the luma's, made even.
    Nv12,
    /// Four bytes a pixel. The last is ignored.
    Rgba,
    /// Four bytes a pixel. The last is ignored.
    Bgra,
    /// A plane of luma, then two of chroma at half the size. Their stride is half of the luma's, rounded up.
    I420,
    /// Four bytes for two pixels, as USB cameras give them.
    Yuyv,
    /// Four bytes for two pixels, with the chroma first.
    Uyvy,
}

/// Where a picture's pixels lie in its bytes.
struct Layout {
    format: vision::PixelFormat,
    planes: Vec<Plane>,
    /// The offset just after the last pixel. The last row need not have its padding.
    length: usize,
}

impl PixelFormat {
    /// Returns how many bytes a picture takes from its first pixel to its last. `stride` is the number of bytes
    /// from one row to the next, or `None` where rows have no padding.
    pub fn length(self, width: usize, height: usize, stride: Option<usize>) -> Result<usize, Error> {
        Ok(self.layout(width, height, stride)?.length)
    }

    fn layout(self, width: usize, height: usize, stride: Option<usize>) -> Result<Layout, Error> {
        check_frame_size(width, height).map_err(Error::of)?;
        let pairs = width.div_ceil(2);
        let (format, row) = match self {
            Self::Rgb => (vision::PixelFormat::Rgb, 3 * width),
            Self::Bgr => (vision::PixelFormat::Bgr, 3 * width),
            Self::Rgba => (vision::PixelFormat::Rgbx, 4 * width),
            Self::Bgra => (vision::PixelFormat::Bgrx, 4 * width),
            Self::Grey => (vision::PixelFormat::Grey, width),
            Self::Nv12 => (vision::PixelFormat::Nv12, width),
            Self::I420 => (vision::PixelFormat::I420, width),
            Self::Yuyv => (vision::PixelFormat::Yuyv, 4 * pairs),
            Self::Uyvy => (vision::PixelFormat::Uyvy, 4 * pairs),
        };
        let stride = stride.unwrap_or(row);
        if !(row..=MAX_STRIDE).contains(&stride) {
            return Err(Error::invalid(format!(
                "the stride of {width} pixels in {self:?} is from {row} to {MAX_STRIDE} bytes, not {stride}"
            )));
        }
        let (chroma_planes, chroma_row, chroma_stride) = match self {
            Self::Nv12 => (1, 2 * pairs, stride.next_multiple_of(2)),
            Self::I420 => (2, pairs, stride.div_ceil(2)),
            _ => (0, 0, 0),
        };
        let chroma_rows = height.div_ceil(2);
        let mut planes = vec![Plane { offset: 0, stride }];
        let mut length = stride * (height - 1) + row;
        for index in 0..chroma_planes {
            let offset = stride * height + index * chroma_stride * chroma_rows;
            planes.push(Plane { offset, stride: chroma_stride });
            length = offset + chroma_stride * (chroma_rows - 1) + chroma_row;
        }
        Ok(Layout { format, planes, length })
    }
}

/// Pixels for a model. Cloning it copies none.
#[derive(Clone)]
pub struct Picture(pub(super) Frame);

impl Picture {
    /// Takes the bytes without copying them. Rows have no padding, and there must be exactly as many bytes as the
    /// size and the format need.
    pub fn new(
        width: usize,
        height: usize,
        format: PixelFormat,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let needed = format.length(width, height, None)?;
        let given = bytes.as_ref().len();
        if given != needed {
            return Err(Error::invalid(format!(
                "{width} × {height} pixels in {format:?} take {needed} bytes, not {given}"
            )));
        }
        Self::with_stride(width, height, format, None, bytes)
    }

    /// As [`new`](Self::new), for rows that may have padding. There must be at least [`PixelFormat::length`] bytes.
    pub fn with_stride(
        width: usize,
        height: usize,
        format: PixelFormat,
        stride: Option<usize>,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let Layout { format, planes, .. } = format.layout(width, height, stride)?;
        Frame::new(format, YuvEncoding::default(), [width, height], &planes, Arc::new(bytes))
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
