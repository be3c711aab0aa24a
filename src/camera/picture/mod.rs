//! Picture files as frames. A file's format is told by its content, whatever its name is.

mod animation;
mod depth;
mod tiff;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::iter::once;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};

use super::gstreamer::decode_with_pixbuf;
use super::jpeg;
use crate::error::{Error, Result, refuse};
use crate::vision::{Frame, check_frame_size};
pub use depth::DeepSamples;

pub const FORMAT_NAMES: &str = "PNG, JPEG, TIFF, GIF, WebP, BMP or PNM";
/// `image` does not know these signatures, although its TIFF library reads such files.
const BIG_TIFF_SIGNATURES: [&[u8]; 2] = [b"II+\0", b"MM\0+"];

/// One picture of a file, upright and with 8 bits a sample.
pub struct Page {
    picture: DynamicImage,
    /// How long an animation shows it.
    pub duration: Option<Duration>,
}

/// The pictures of one file. It ends after an error.
pub type Pages<'a> = Box<dyn Iterator<Item = Result<Page>> + 'a>;

impl Page {
    fn still(picture: DynamicImage) -> Self {
        Self { picture, duration: None }
    }

    pub fn into_frame(self, size: Option<[usize; 2]>) -> Result<Frame> {
        let mut picture = self.picture;
        if let Some([width, height]) = size {
            picture = picture.resize_exact(width as u32, height as u32, image::imageops::FilterType::Triangle);
        }
        let picture = picture.into_rgb8();
        Frame::from_rgb([picture.width() as usize, picture.height() as usize], Arc::new(picture.into_raw()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Picture,
    /// An animated GIF, PNG or WebP, or a TIFF with several pages.
    Sequence,
    /// Anything else, which may be a video. Raw MJPEG is a video, although it begins as a picture does.
    Other,
}

impl FileKind {
    /// A file that is named as a picture counts as one even if it is damaged, so that reading it gives the cause.
    pub fn of_file(path: &Path) -> Self {
        if has_extension(path, &["mjpg", "mjpeg"]) {
            return Self::Other;
        }
        // Opening a FIFO would wait for its writer.
        let file = if path.is_file() { File::open(path).ok() } else { None };
        match file.map_or(Self::Other, |file| Self::of_content(BufReader::new(file))) {
            Self::Other if is_named_as_picture(path) => Self::Picture,
            kind => kind,
        }
    }

    pub fn of_content(mut input: impl BufRead + Seek) -> Self {
        let Some(format) = input.fill_buf().ok().and_then(format_of) else { return Self::Other };
        let has_several = match format {
            ImageFormat::Jpeg => return if jpeg::is_video(input) { Self::Other } else { Self::Picture },
            ImageFormat::Tiff => Ok(tiff::has_several_pages(input)),
            ImageFormat::Gif | ImageFormat::Png | ImageFormat::WebP => Ok(animation::has_several_frames(input, format)),
            // These signatures have only two letters, with which a text may begin too.
            _ => ImageReader::with_format(input, format).into_dimensions().map(|_| false),
        };
        match has_several {
            Ok(true) => Self::Sequence,
            Ok(false) => Self::Picture,
            Err(_) => Self::Other,
        }
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

pub fn is_named_as_picture(path: &Path) -> bool {
    has_extension(path, &["jpe"]) || ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled())
}

/// Returns the format of a picture that begins with these bytes, if it is one that can be read.
pub fn format_of(start: &[u8]) -> Option<ImageFormat> {
    if BIG_TIFF_SIGNATURES.iter().any(|signature| start.starts_with(signature)) {
        return Some(ImageFormat::Tiff);
    }
    image::guess_format(start).ok().filter(ImageFormat::reading_enabled)
}

/// Returns every picture of a file. Each error names the file.
pub fn read_pages(path: &Path) -> Pages<'static> {
    let unreadable = format!("cannot read {} as a {FORMAT_NAMES} picture", path.display());
    let pages = pages_in_file(path).unwrap_or_else(|error| Box::new(once(Err(error))));
    Box::new(pages.map(move |page| page.map_err(|error| error.about(&unreadable))))
}

/// Returns a file's first picture, turned as its EXIF data say.
pub fn read_picture(path: &Path, size: Option<[usize; 2]>) -> Result<Frame> {
    first_of(read_pages(path))?.into_frame(size)
}

/// As `read_picture`, for a picture that is in memory.
pub fn decode_picture(bytes: &[u8]) -> Result<Frame> {
    pages_in(Cursor::new(bytes)).and_then(first_of).map_err(unreadable)?.into_frame(None)
}

/// Returns a picture's width and height, from its headers alone.
pub fn picture_size(bytes: &[u8]) -> Result<[usize; 2]> {
    let size = match known_format(bytes).map_err(unreadable)? {
        ImageFormat::Tiff => tiff::size(Cursor::new(bytes)),
        format => ImageReader::with_format(Cursor::new(bytes), format).into_dimensions().map_err(Error::refusal),
    };
    let (width, height) = size.map_err(unreadable)?;
    Ok([width as usize, height as usize])
}

fn unreadable(error: Error) -> Error {
    error.about(format!("cannot read it as a {FORMAT_NAMES} picture"))
}

fn known_format(start: &[u8]) -> Result<ImageFormat> {
    format_of(start).ok_or_else(|| Error::refusal("it does not begin as any of those does"))
}

fn first_of(mut pages: Pages) -> Result<Page> {
    pages.next().unwrap_or_else(|| Err(Error::refusal("the file has no picture in it")))
}

fn pages_in_file(path: &Path) -> Result<Pages<'static>> {
    let mut file = BufReader::new(File::open(path).map_err(Error::refusal)?);
    // Only files go to libtiff. What comes over the network stays with decoders that are memory-safe.
    let needs_libtiff = tiff::needs_libtiff(&mut file);
    file.rewind().map_err(Error::refusal)?;
    if needs_libtiff {
        let mut picture = DynamicImage::from(decode_with_pixbuf(path)?);
        picture.apply_orientation(tiff::orientation_after_libtiff(file));
        return Ok(Box::new(once(Ok(Page::still(picture)))));
    }
    pages_in(file)
}

fn pages_in<'a>(mut input: impl BufRead + Seek + 'a) -> Result<Pages<'a>> {
    let format = known_format(input.fill_buf().map_err(Error::refusal)?)?;
    if animation::is_animated(&mut input, format)? {
        return Ok(up_to_first_error(animation::frames(input, format)?));
    }
    let picture = match format {
        ImageFormat::Tiff => return Ok(up_to_first_error(tiff::pages(input)?)),
        ImageFormat::Jpeg => decode_jpeg(input)?,
        _ => decode_still(ImageReader::with_format(input, format))?,
    };
    Ok(Box::new(once(Ok(Page::still(picture)))))
}

/// A decoder that is asked again after an error may give that error for ever.
fn up_to_first_error<'a>(pages: impl Iterator<Item = Result<Page>> + 'a) -> Pages<'a> {
    Box::new(pages.scan(false, |has_failed, page| {
        if *has_failed {
            return None;
        }
        *has_failed = page.is_err();
        Some(page)
    }))
}

fn decode_still(reader: ImageReader<impl BufRead + Seek>) -> Result<DynamicImage> {
    let mut decoder = reader.into_decoder().map_err(Error::refusal)?;
    let (width, height) = decoder.dimensions();
    let size = [width as usize, height as usize];
    check_frame_size(size[0], size[1])?;
    let orientation = decoder.orientation().map_err(Error::refusal)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(Error::refusal)?;
    if let Some(deep) = picture.as_flat_samples_u16() {
        let step = usize::from(picture.color().channel_count());
        let colours = if picture.color().has_color() { 3 } else { 1 };
        let at = |x: usize, y: usize, colour: usize| f32::from(deep.samples[(y * size[0] + x) * step + colour]);
        picture = picture_of(size, DeepSamples { size, colours, white: u16::MAX.into(), at }.to_8_bits())?;
    }
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// Uses our own decoder, which refuses a picture that is cut short. `image` would paint the rest of it grey.
fn decode_jpeg(mut file: impl Read) -> Result<DynamicImage> {
    let mut bytes = Vec::new();
    let mut pixels = Vec::new();
    file.read_to_end(&mut bytes).map_err(Error::refusal)?;
    let size = jpeg::decode_rgb(&bytes, &mut pixels).map_err(Error::refusal)?;
    let mut picture = picture_of(size, pixels)?;
    picture.apply_orientation(jpeg::Headers::of(&bytes).map_err(Error::refusal)?.orientation);
    Ok(picture)
}

/// `pixels` has one byte for each pixel, or three.
fn picture_of([width, height]: [usize; 2], pixels: Vec<u8>) -> Result<DynamicImage> {
    let picture = if pixels.len() == width * height {
        image::GrayImage::from_raw(width as u32, height as u32, pixels).map(DynamicImage::from)
    } else {
        RgbImage::from_raw(width as u32, height as u32, pixels).map(DynamicImage::from)
    };
    let Some(picture) = picture else { refuse!("it lacks pixels") };
    Ok(picture)
}

#[cfg(test)]
mod tests;
