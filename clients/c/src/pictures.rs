//! Frames as C has them.

use std::ffi::{c_int, c_void};

use rust_library::{Picture, PixelFormat};

use crate::arguments;
use crate::call::{Error, Result};

const FORMATS: [(&str, PixelFormat); 10] = [
    ("rgb", PixelFormat::Rgb),
    ("bgr", PixelFormat::Bgr),
    ("rgba", PixelFormat::Rgba),
    ("bgra", PixelFormat::Bgra),
    ("grey", PixelFormat::Grey),
    ("gray", PixelFormat::Grey),
    ("nv12", PixelFormat::Nv12),
    ("i420", PixelFormat::I420),
    ("yuyv", PixelFormat::Yuyv),
    ("uyvy", PixelFormat::Uyvy),
];

/// Copies the pixels. Nothing after the last one is read, since the picture may be a part of a larger one.
///
/// # Safety
/// `pixels` must be null, or lead to a picture of that format and size.
pub unsafe fn read(pixels: *const c_void, format: &str, width: c_int, height: c_int, stride: c_int) -> Result<Picture> {
    let Some((_, format)) = FORMATS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(format)) else {
        let names = FORMATS.map(|(name, _)| name).join(", ");
        return Err(Error::invalid(format!("there is no format {format:?}. The choices are {names}")));
    };
    let width = not_negative(width, "width")?;
    let height = not_negative(height, "height")?;
    let stride = if stride == 0 { None } else { Some(not_negative(stride, "stride")?) };
    let length = format.length(width, height, stride)?;
    // SAFETY: that is the length of such a picture, for which the caller vouches.
    let bytes = unsafe { arguments::array(pixels.cast::<u8>(), length, "pixels") }?;
    Ok(Picture::with_stride(width, height, format, stride, bytes.to_vec())?)
}

fn not_negative(number: c_int, name: &str) -> Result<usize> {
    number.try_into().map_err(|_| Error::invalid(format!("`{name}` is {number}, and must not be negative")))
}
