//! The frames of an animated GIF, PNG or WebP.

use std::io::{BufRead, Seek, SeekFrom};
use std::time::Duration;

use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, ImageDecoder, ImageFormat, Limits};

use super::Page;
use crate::error::{Error, Result};
use crate::vision::check_frame_size;

/// Browsers take a delay of this or less as none being stated, and show such a frame for `DEFAULT_DELAY`.
const UNSTATED_DELAY: Duration = Duration::from_millis(10);
const DEFAULT_DELAY: Duration = Duration::from_millis(100);

/// A GIF always counts as animated, since only decoding it tells how many frames it has. Leaves `input` at its start.
pub fn is_animated(input: &mut (impl BufRead + Seek), format: ImageFormat) -> Result<bool> {
    let is_animated = match format {
        ImageFormat::Png => PngDecoder::with_limits(&mut *input, Limits::default()).and_then(|png| png.is_apng()),
        ImageFormat::WebP => WebPDecoder::new(&mut *input).map(|webp| webp.has_animation()),
        _ => return Ok(format == ImageFormat::Gif),
    };
    input.rewind().map_err(Error::refusal)?;
    is_animated.map_err(Error::refusal)
}

/// A second frame that is damaged counts, so that a file which is cut there is not taken for one whole picture.
pub fn has_several_frames(mut input: impl BufRead + Seek, format: ImageFormat) -> bool {
    let lacks_only_trailer = format == ImageFormat::Gif && ends_with_gif_block(&mut input).unwrap_or(false);
    if !is_animated(&mut input, format).is_ok_and(|is_animated| is_animated) {
        return false;
    }
    let Ok(mut frames) = frames(input, format) else { return false };
    matches!(frames.next(), Some(Ok(_))) && frames.next().is_some_and(|second| second.is_ok() || !lacks_only_trailer)
}

/// Some writers leave out the byte that ends a GIF, and the file then ends with the zero that ends its last block.
fn ends_with_gif_block(input: &mut (impl BufRead + Seek)) -> std::io::Result<bool> {
    input.seek(SeekFrom::End(-1))?;
    let is_zero = input.fill_buf()? == [0];
    input.rewind().map(|()| is_zero)
}

pub fn frames<'a>(input: impl BufRead + Seek + 'a, format: ImageFormat) -> Result<impl Iterator<Item = Result<Page>>> {
    let frames = match format {
        ImageFormat::Png => {
            let png = within_limits(PngDecoder::with_limits(input, Limits::default()))?;
            png.apng().map_err(Error::refusal)?.into_frames()
        }
        ImageFormat::WebP => within_limits(WebPDecoder::new(input))?.into_frames(),
        _ => within_limits(GifDecoder::new(input))?.into_frames(),
    };
    Ok(frames.map(|frame| {
        let frame = frame.map_err(Error::refusal)?;
        let delay = Duration::from(frame.delay());
        let duration = if delay > UNSTATED_DELAY { delay } else { DEFAULT_DELAY };
        Ok(Page { picture: frame.into_buffer().into(), duration: Some(duration) })
    }))
}

/// A frame states a size of its own, which may be far beyond that of the whole picture.
fn within_limits<D: ImageDecoder>(decoder: image::ImageResult<D>) -> Result<D> {
    const BYTES_PER_PIXEL: u64 = 4;
    /// A decoder keeps the frame before, the part that changes, and the frame that it puts together.
    const COPIES: u64 = 6;
    let mut decoder = decoder.map_err(Error::refusal)?;
    let (width, height) = decoder.dimensions();
    check_frame_size(width as usize, height as usize)?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(COPIES * BYTES_PER_PIXEL * u64::from(width) * u64::from(height));
    decoder.set_limits(limits).map_err(Error::refusal)?;
    Ok(decoder)
}
