//! One frame of MJPEG, from a USB or an HTTP camera.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::pool::Pool;
use crate::error::{Context, Result, fail};
use crate::vision::{Frame, check_frame_size};

const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
const START_OF_SCAN: [u8; 2] = [0xff, 0xda];

/// The standard Huffman tables, which many cameras leave out, are filled in by the decoder.
pub fn decode(jpeg: &[u8], pool: &mut Pool) -> Result<Frame> {
    // The decoder would paint the rest of a cut frame grey. Some cameras pad after the end.
    if jpeg.array_windows().rfind(|marker| [END_OF_IMAGE, START_OF_SCAN].contains(marker)) != Some(&END_OF_IMAGE) {
        fail!("a JPEG frame is cut short");
    }
    let mut decoder = JpegDecoder::new_with_options(
        ZCursor::new(jpeg),
        DecoderOptions::default().jpeg_set_out_colorspace(ColorSpace::RGB),
    );
    decoder.decode_headers().or_fail("a JPEG frame is damaged")?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    check_frame_size(width, height)?;
    let (pixels, decoded) = pool.fill(|pixels| {
        pixels.resize(width * height * 3, 0);
        decoder.decode_into(pixels)
    });
    decoded.or_fail("a JPEG frame is damaged")?;
    Frame::from_rgb([width, height], pixels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_tables_and_padding_do_no_harm_but_a_cut_frame_is_refused() {
        let mut jpeg = Vec::new();
        let picture = image::RgbImage::from_fn(64, 48, |x, y| image::Rgb([200, 4 * x as u8, 5 * y as u8]));
        image::codecs::jpeg::JpegEncoder::new(&mut jpeg).encode_image(&picture).unwrap();
        let mut pool = Pool::default();
        let whole = decode(&jpeg, &mut pool).unwrap();
        assert!(whole.size() == [64, 48] && whole.bytes()[0].abs_diff(200) < 6);

        let mut bare = jpeg.clone();
        while let Some(at) = bare.array_windows().position(|marker| *marker == [0xff, 0xc4]) {
            bare.drain(at..at + 2 + usize::from(u16::from_be_bytes([bare[at + 2], bare[at + 3]])));
        }
        assert!(bare.len() < jpeg.len() - 400);
        bare.extend([0; 100]);
        assert_eq!(decode(&bare, &mut pool).unwrap().bytes(), whole.bytes());
        assert!((0..jpeg.len()).all(|length| decode(&jpeg[..length], &mut pool).is_err()));
    }
}
