//! A picture file as a frame.

use std::path::Path;
use std::sync::Arc;

use image::{DynamicImage, ImageDecoder, ImageReader};

use crate::error::{Context, Result};
use crate::vision::{Frame, check_frame_size};

/// Goes by the content, not the name, and turns the picture as its EXIF data say.
pub fn read_picture(path: &Path, size: Option<[usize; 2]>) -> Result<Frame> {
    let unreadable = format!("cannot read {} as a PNG, JPEG, BMP or WebP picture", path.display());
    let reader = ImageReader::open(path).and_then(ImageReader::with_guessed_format).or_refuse(&unreadable)?;
    let mut decoder = reader.into_decoder().or_refuse(&unreadable)?;
    let (width, height) = decoder.dimensions();
    check_frame_size(width as usize, height as usize).map_err(|error| error.about(path.display()))?;
    let orientation = decoder.orientation().or_refuse(&unreadable)?;
    let mut picture = DynamicImage::from_decoder(decoder).or_refuse(&unreadable)?;
    picture.apply_orientation(orientation);
    if let Some([width, height]) = size {
        picture = picture.resize_exact(width as u32, height as u32, image::imageops::FilterType::Triangle);
    }
    let picture = picture.into_rgb8();
    Frame::from_rgb([picture.width() as usize, picture.height() as usize], Arc::new(picture.into_raw()))
}
