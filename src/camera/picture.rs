//! A picture file as a frame.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;
use std::sync::Arc;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};

use super::jpeg;
use crate::error::{Context, Error, Result, refuse};
use crate::vision::{Frame, check_frame_size};

pub fn is_picture(path: &Path) -> bool {
    let known = |extension: &std::ffi::OsStr| {
        ["png", "jpg", "jpeg", "bmp", "webp"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    path.extension().is_some_and(known)
}

/// Goes by the file's content as well as its name. A raw MJPEG video begins as a picture does, so only its name tells.
pub fn holds_a_picture(path: &Path) -> bool {
    let is_mjpeg =
        path.extension().is_some_and(|own| ["mjpg", "mjpeg"].iter().any(|known| own.eq_ignore_ascii_case(known)));
    let guess = || ImageReader::new(BufReader::new(File::open(path).ok()?)).with_guessed_format().ok()?.format();
    is_picture(path) || !is_mjpeg && path.is_file() && guess().is_some_and(|format| format.reading_enabled())
}

/// Goes by the content, not the name, and turns the picture as its EXIF data say.
pub fn read_picture(path: &Path, size: Option<[usize; 2]>) -> Result<Frame> {
    let unreadable = format!("cannot read {} as a PNG, JPEG, BMP or WebP picture", path.display());
    let reader = ImageReader::open(path).or_refuse(&unreadable)?;
    decode(reader, size).map_err(|error| error.about(unreadable))
}

/// As `read_picture`, for a picture that is in memory.
pub fn decode_picture(bytes: &[u8]) -> Result<Frame> {
    let decoded = decode(ImageReader::new(Cursor::new(bytes)), None);
    decoded.map_err(|error| error.about("cannot read it as a PNG, JPEG, BMP or WebP picture"))
}

/// Returns a picture's width and height, from its headers alone.
pub fn picture_size(bytes: &[u8]) -> Result<[usize; 2]> {
    let unreadable = "cannot read it as a PNG, JPEG, BMP or WebP picture";
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().or_refuse(unreadable)?;
    let (width, height) = reader.into_dimensions().or_refuse(unreadable)?;
    Ok([width as usize, height as usize])
}

fn decode(reader: ImageReader<impl BufRead + Seek>, size: Option<[usize; 2]>) -> Result<Frame> {
    let reader = reader.with_guessed_format().map_err(Error::refusal)?;
    let mut picture = match reader.format() {
        Some(ImageFormat::Jpeg) => decode_jpeg(reader.into_inner())?,
        _ => {
            let mut decoder = reader.into_decoder().map_err(Error::refusal)?;
            let (width, height) = decoder.dimensions();
            check_frame_size(width as usize, height as usize)?;
            let orientation = decoder.orientation().map_err(Error::refusal)?;
            let mut picture = DynamicImage::from_decoder(decoder).map_err(Error::refusal)?;
            picture.apply_orientation(orientation);
            picture
        }
    };
    if let Some([width, height]) = size {
        picture = picture.resize_exact(width as u32, height as u32, image::imageops::FilterType::Triangle);
    }
    let picture = picture.into_rgb8();
    Frame::from_rgb([picture.width() as usize, picture.height() as usize], Arc::new(picture.into_raw()))
}

/// Uses our own decoder, which refuses a picture that is cut short. `image` would paint the rest of it grey.
fn decode_jpeg(mut file: impl BufRead) -> Result<DynamicImage> {
    let mut bytes = Vec::new();
    let mut pixels = Vec::new();
    file.read_to_end(&mut bytes).map_err(Error::refusal)?;
    let [width, height] = jpeg::decode_rgb(&bytes, &mut pixels).map_err(Error::refusal)?;
    let Some(picture) = RgbImage::from_raw(width as u32, height as u32, pixels) else { refuse!("it lacks pixels") };
    let headers = image::codecs::jpeg::JpegDecoder::new(Cursor::new(&bytes));
    let mut picture = DynamicImage::from(picture);
    picture.apply_orientation(headers.and_then(|mut headers| headers.orientation()).map_err(Error::refusal)?);
    Ok(picture)
}
