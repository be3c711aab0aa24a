//! Decodes one JPEG, and refuses one that is cut short.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::split::{Extent, find_extent};
use crate::camera::orientation::Orientation;
use crate::camera::pool::Pool;
use crate::error::{Context, Result, fail};
use crate::vision::{Frame, check_frame_size};

const CUT_SHORT: &str = "a JPEG frame is cut short";
const DAMAGED: &str = "a JPEG frame is damaged";
/// Enough for the decoder to read ahead, and less than it takes to make up a block of pixels.
const READ_AHEAD: [u8; 8] = [0; 8];
const RESTART_MARKER: [u8; 2] = [0xff, 0xd0];

#[derive(Clone, Copy)]
pub struct Headers {
    pub size: [usize; 2],
    /// How the EXIF data say that the picture is to be shown. Decoding does not apply it.
    pub orientation: Orientation,
    /// It has an index of the Multi-Picture Format, which lists the pictures that follow it in its file.
    pub lists_attachments: bool,
}

impl Headers {
    pub fn of(jpeg: &[u8]) -> Result<Self> {
        let decoder = decoder_of(jpeg)?;
        let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
        Ok(Self {
            size: decoder.dimensions().unwrap_or_default().into(),
            orientation: orientation.unwrap_or(Orientation::NoTransforms),
            lists_attachments: decoder.info().is_some_and(|info| info.multi_picture_information.is_some()),
        })
    }
}

pub fn decode(jpeg: &[u8], pool: &mut Pool) -> Result<Frame> {
    let (pixels, size) = pool.fill(|pixels| decode_rgb(jpeg, pixels));
    Frame::from_rgb(size?, pixels)
}

/// Returns the size. The standard Huffman tables, which many cameras leave out, are filled in.
pub fn decode_rgb(jpeg: &[u8], pixels: &mut Vec<u8>) -> Result<[usize; 2]> {
    let mut decoder = decoder_of(jpeg)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    check_frame_size(width, height)?;
    pixels.resize(width * height * 3, 0);
    let extent = find_extent(jpeg, 2);
    if decoder.info().is_some_and(|info| info.sof.is_progressive()) {
        if !matches!(extent, Extent::Ends(_)) {
            fail!("{CUT_SHORT}");
        }
        return decoder.decode_into(pixels).or_fail(DAMAGED).map(|()| [width, height]);
    }
    // At an end marker the decoder paints the rest grey, and some cameras put one after half a
    // frame while others put none after a whole one. Without it, the decoder says how far it got.
    let data = match extent {
        Extent::Ends(at) | Extent::IsInterrupted(at) => &jpeg[..at],
        Extent::GoesOn(_) => jpeg,
    };
    let mut unended = [data, &READ_AHEAD].concat();
    // After each run of blocks, even the last, the decoder looks for a marker.
    if has_restart_interval(jpeg) {
        unended.extend(RESTART_MARKER);
        unended.extend(READ_AHEAD);
    }
    let mut decoder = decoder_of(&unended)?;
    decoder.set_incremental_mode(true);
    match decoder.decode_into(pixels) {
        Err(error) if !error.is_recoverable_eof() => Err(error).or_fail(DAMAGED),
        Err(_) if decoder.decoded_scanlines() != Some(height) => fail!("{CUT_SHORT}"),
        _ => Ok([width, height]),
    }
}

fn has_restart_interval(jpeg: &[u8]) -> bool {
    let mut at = 2;
    loop {
        match jpeg.get(at..).unwrap_or_default() {
            [0xff, 0xdd, _, _, high, low, ..] => return [*high, *low] != [0, 0],
            // The pixels start here.
            [0xff, 0xda, ..] | [] => return false,
            [0xff, 0xc0..=0xfe, high, low, ..] => at += 2 + usize::from(u16::from_be_bytes([*high, *low])),
            _ => at += 1,
        }
    }
}

fn decoder_of(jpeg: &[u8]) -> Result<JpegDecoder<ZCursor<&[u8]>>> {
    let options = DecoderOptions::default().jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(jpeg), options);
    decoder.decode_headers().or_fail(DAMAGED)?;
    Ok(decoder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picture() -> Vec<u8> {
        let mut jpeg = Vec::new();
        let picture = image::RgbImage::from_fn(64, 48, |x, y| image::Rgb([200, 4 * x as u8, 5 * y as u8]));
        image::codecs::jpeg::JpegEncoder::new(&mut jpeg).encode_image(&picture).unwrap();
        jpeg
    }

    #[test]
    fn missing_tables_padding_and_a_missing_end_marker_do_no_harm() {
        let jpeg = picture();
        let mut pool = Pool::default();
        let whole = decode(&jpeg, &mut pool).unwrap();
        assert!(whole.size() == [64, 48] && whole.bytes()[0].abs_diff(200) < 6);
        assert_eq!(whole.bytes(), image::load_from_memory(&jpeg).unwrap().as_bytes());
        assert_eq!(decode(&jpeg[..jpeg.len() - 2], &mut pool).unwrap().bytes(), whole.bytes());

        let mut bare = jpeg.clone();
        while let Some(at) = bare.array_windows().position(|marker| *marker == [0xff, 0xc4]) {
            bare.drain(at..at + 2 + usize::from(u16::from_be_bytes([bare[at + 2], bare[at + 3]])));
        }
        assert!(bare.len() < jpeg.len() - 400);
        bare.extend([0; 100]);
        assert_eq!(decode(&bare, &mut pool).unwrap().bytes(), whole.bytes());
    }

    #[test]
    fn a_cut_frame_is_refused_with_or_without_an_end_marker() {
        let jpeg = picture();
        let mut pool = Pool::default();
        for length in 0..jpeg.len() - 12 {
            assert!(decode(&jpeg[..length], &mut pool).is_err(), "{length}");
            assert!(decode(&[&jpeg[..length], &[0xff, 0xd9]].concat(), &mut pool).is_err(), "{length}");
        }
    }
}
