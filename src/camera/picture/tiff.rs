//! The pages of a TIFF. The `tiff` crate decodes them. It is not used through `image`, which reads only the first
//! page, and neither the signed and float samples of thermal cameras nor colour that is compressed as JPEG.

use std::io::{Read, Seek};

use image::DynamicImage;
use image::metadata::Orientation;
use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::{CompressionMethod, PhotometricInterpretation, Tag};
use tiff::{ColorType, TiffError, TiffResult};

use super::{DeepSamples, Page, picture_of};
use crate::error::{Error, Result, refuse};
use crate::vision::check_frame_size;

const REMEDY: &str = "Save it as PNG, or as a TIFF in grey or RGB";
/// The bits of `NewSubfileType` that mark a smaller copy of another page, and a mask.
const PREVIEW_OR_MASK: u32 = 0b101;

struct PageCursor<R: Read + Seek> {
    decoder: Decoder<R>,
    is_at_start: bool,
}

impl<R: Read + Seek> PageCursor<R> {
    fn new(input: R) -> Result<Self> {
        Ok(Self { decoder: Decoder::new(input).map_err(explain)?, is_at_start: true })
    }

    /// Moves to the next page that is a picture in its own right. Returns whether there is one.
    fn advance(&mut self) -> TiffResult<bool> {
        loop {
            if self.is_at_start {
                self.is_at_start = false;
            } else if self.decoder.more_images() {
                self.decoder.next_image()?;
            } else {
                return Ok(false);
            }
            let kind: Option<u32> = self.decoder.find_tag_unsigned(Tag::NewSubfileType)?;
            if kind.unwrap_or(0) & PREVIEW_OR_MASK == 0 {
                return Ok(true);
            }
        }
    }

    fn go_to_first_page(&mut self) -> Result<()> {
        if !self.advance().map_err(explain)? {
            refuse!("it has only a preview, as a camera's raw file does. {REMEDY}");
        }
        Ok(())
    }
}

fn explain(error: TiffError) -> Error {
    match error {
        TiffError::UnsupportedError(_) => Error::refusal(error).with_remedy(REMEDY),
        _ => Error::refusal(error),
    }
}

/// A second page that is damaged counts, so that a file which is cut there is not taken for one whole picture.
pub fn has_several_pages(input: impl Read + Seek) -> bool {
    let Ok(mut cursor) = PageCursor::new(input) else { return false };
    cursor.go_to_first_page().is_ok() && cursor.advance().unwrap_or(true)
}

/// Returns whether it is one page with a palette, or in YCbCr as ffmpeg saves a video's frames. The crate decodes
/// neither.
pub fn needs_libtiff(input: impl Read + Seek) -> bool {
    let Ok(mut decoder) = Decoder::new(input) else { return false };
    let fits =
        decoder.dimensions().is_ok_and(|(width, height)| check_frame_size(width as usize, height as usize).is_ok());
    let mut tag = |tag| decoder.find_tag_unsigned::<u16>(tag).ok().flatten();
    let is_jpeg = tag(Tag::Compression) == Some(CompressionMethod::ModernJPEG.to_u16());
    let is_unknown = match tag(Tag::PhotometricInterpretation).and_then(PhotometricInterpretation::from_u16) {
        Some(PhotometricInterpretation::RGBPalette) => true,
        Some(PhotometricInterpretation::YCbCr) => !is_jpeg,
        _ => false,
    };
    is_unknown && fits && !decoder.more_images()
}

/// libtiff mirrors a picture as its orientation says, but does not swap its rows and columns. Returns what is left to do.
pub fn orientation_after_libtiff(input: impl Read + Seek) -> Orientation {
    let stated = Decoder::new(input).ok().and_then(|mut decoder| orientation_of(&mut decoder));
    match stated {
        Some(Orientation::Rotate90FlipH | Orientation::Rotate270FlipH) => Orientation::Rotate90FlipH,
        Some(Orientation::Rotate90 | Orientation::Rotate270) => Orientation::Rotate270FlipH,
        _ => Orientation::NoTransforms,
    }
}

fn orientation_of(decoder: &mut Decoder<impl Read + Seek>) -> Option<Orientation> {
    decoder.find_tag_unsigned(Tag::Orientation).ok().flatten().and_then(Orientation::from_exif)
}

/// Returns the size of the first page.
pub fn size(input: impl Read + Seek) -> Result<(u32, u32)> {
    let mut cursor = PageCursor::new(input)?;
    cursor.go_to_first_page()?;
    cursor.decoder.dimensions().map_err(explain)
}

pub fn pages(input: impl Read + Seek) -> Result<impl Iterator<Item = Result<Page>>> {
    let mut cursor = PageCursor::new(input)?;
    cursor.go_to_first_page()?;
    let first = decode(&mut cursor.decoder);
    let rest = std::iter::from_fn(move || match cursor.advance() {
        Ok(true) => Some(decode(&mut cursor.decoder)),
        Ok(false) => None,
        Err(error) => Some(Err(explain(error))),
    });
    Ok(std::iter::once(first).chain(rest).map(|picture| picture.map(Page::still)))
}

/// Where a page's samples lie in the decoder's output.
#[derive(Clone, Copy)]
struct Layout {
    size: [usize; 2],
    /// The samples of a pixel that make its colour. Any others, such as alpha, are ignored.
    colours: usize,
    pixel_step: usize,
    colour_step: usize,
}

impl Layout {
    fn index(&self, x: usize, y: usize, colour: usize) -> usize {
        (y * self.size[0] + x) * self.pixel_step + colour * self.colour_step
    }

    fn check_fits<T>(&self, samples: &[T]) -> Result<()> {
        if self.index(self.size[0] - 1, self.size[1] - 1, self.colours - 1) >= samples.len() {
            refuse!("it has fewer samples than its size needs. {REMEDY}");
        }
        Ok(())
    }

    fn interleaved(self, samples: &[u8]) -> Result<Vec<u8>> {
        self.check_fits(samples)?;
        let pixel = |pixel: usize| (0..self.colours).map(move |colour| samples[self.index(pixel, 0, colour)]);
        Ok((0..self.size[0] * self.size[1]).flat_map(pixel).collect())
    }

    fn in_8_bits<T: Copy>(self, samples: &[T], white: T, to_float: impl Fn(T) -> f32) -> Result<Vec<u8>> {
        self.check_fits(samples)?;
        let at = |x, y, colour| to_float(samples[self.index(x, y, colour)]);
        Ok(DeepSamples { size: self.size, colours: self.colours, white: to_float(white), at }.to_8_bits())
    }
}

fn decode(decoder: &mut Decoder<impl Read + Seek>) -> Result<DynamicImage> {
    let (width, height) = decoder.dimensions().map_err(explain)?;
    let size = [width as usize, height as usize];
    check_frame_size(size[0], size[1])?;
    let colour_type = decoder.colortype().map_err(explain)?;
    let bits = usize::from(colour_type.bit_depth());
    let colours = match colour_type {
        ColorType::Gray(1 | 2 | 4) => 1,
        _ if bits % 8 != 0 || !bits.is_power_of_two() => refuse!("it has {bits} bits a sample. {REMEDY} with 8 or 16"),
        ColorType::Gray(_) | ColorType::GrayA(_) | ColorType::Multiband { num_samples: 2, .. } => 1,
        ColorType::RGB(_) | ColorType::RGBA(_) | ColorType::YCbCr(8) | ColorType::Multiband { num_samples: 3, .. } => 3,
        ColorType::CMYK(8) | ColorType::CMYKA(8) => 4,
        _ => refuse!("its colours are of the kind {colour_type:?}. {REMEDY}"),
    };
    let mut samples = DecodingResult::U8(Vec::new());
    let is_planar = decoder.read_image_to_buffer(&mut samples).map_err(explain)?.planes > 1;
    let layout = if is_planar {
        Layout { size, colours, pixel_step: 1, colour_step: size[0] * size[1] }
    } else {
        Layout { size, colours, pixel_step: colour_type.num_samples().into(), colour_step: 1 }
    };
    let pixels = match samples {
        DecodingResult::U8(packed) if bits < 8 => unpacked(&packed, size[0], bits),
        DecodingResult::U8(samples) => layout.interleaved(&samples)?,
        DecodingResult::U16(samples) => layout.in_8_bits(&samples, u16::MAX, f32::from)?,
        DecodingResult::I16(samples) => layout.in_8_bits(&samples, i16::MAX, f32::from)?,
        DecodingResult::U32(samples) => layout.in_8_bits(&samples, u32::MAX, |sample| sample as f32)?,
        DecodingResult::I32(samples) => layout.in_8_bits(&samples, i32::MAX, |sample| sample as f32)?,
        DecodingResult::F16(samples) => layout.in_8_bits(&samples, half::f16::ONE, f32::from)?,
        DecodingResult::F32(samples) => layout.in_8_bits(&samples, 1.0, |sample| sample)?,
        DecodingResult::F64(samples) => layout.in_8_bits(&samples, 1.0, |sample| sample as f32)?,
        _ => refuse!("its samples are integers of an unusual kind. {REMEDY} with 8 or 16 bits"),
    };
    let pixels = match colour_type {
        ColorType::YCbCr(_) => pixels.as_chunks().0.iter().flat_map(rgb_of_ycbcr).collect(),
        ColorType::CMYK(_) | ColorType::CMYKA(_) => pixels.as_chunks().0.iter().flat_map(rgb_of_cmyk).collect(),
        _ => pixels,
    };
    let mut picture = picture_of(size, pixels)?;
    if let Some(orientation) = orientation_of(decoder) {
        picture.apply_orientation(orientation);
    }
    Ok(picture)
}

/// Each row starts at a whole byte.
fn unpacked(packed: &[u8], width: usize, bits: usize) -> Vec<u8> {
    let white = (1_u8 << bits) - 1;
    let rows = packed.chunks_exact((width * bits).div_ceil(8));
    let sample = |row: &[u8], x: usize| (row[x * bits / 8] >> (8 - bits - x * bits % 8)) & white;
    rows.flat_map(|row| (0..width).map(move |x| sample(row, x) * (u8::MAX / white))).collect()
}

/// TIFF's default is BT.601 in full range, as in JPEG.
fn rgb_of_ycbcr(&[luma, blue, red]: &[u8; 3]) -> [u8; 3] {
    let [blue, red] = [blue, red].map(|chroma| f32::from(chroma) - 128.0);
    [1.402 * red, -0.344 * blue - 0.714 * red, 1.772 * blue].map(|chroma| (f32::from(luma) + chroma + 0.5) as u8)
}

fn rgb_of_cmyk(&[cyan, magenta, yellow, black]: &[u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| (u16::from(255 - ink) * u16::from(255 - black) / 255) as u8)
}
