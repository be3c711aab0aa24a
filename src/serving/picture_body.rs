//! A request's body that is a picture file.

use axum::http::header::CONTENT_TYPE;
use bytes::Bytes;
use parking_lot::Mutex;

use super::upload::Upload;
use crate::camera::{decode_picture, picture_size};
use crate::pipeline::{Denial, QueueSlot, Reason};
use crate::vision::{Frame, check_frame_size};

pub const MAX_PICTURE_BYTES: u64 = 32 << 20;
/// An 8K picture has just fewer.
const MAX_PIXELS: usize = 1 << 25;
/// Pictures with more pixels are decoded one at a time, since each can take hundreds of MiB meanwhile.
const MANY_PIXELS: usize = 1 << 22;

pub async fn read_body(upload: Upload, slot: &QueueSlot) -> Result<Bytes, Denial> {
    if upload.header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("multipart/")) {
        return Err(
            Reason::Invalid.because("the body must be the picture itself, not a form. Use curl's --data-binary @FILE")
        );
    }
    upload.read(MAX_PICTURE_BYTES, slot).await
}

pub fn decode(body: &[u8]) -> Result<Frame, Denial> {
    static DECODING_LARGE_ONE: Mutex<()> = Mutex::new(());
    let invalid = |error: crate::error::Error| {
        Reason::Invalid.because(error.about("the body").with_remedy("With curl, send it with --data-binary @FILE"))
    };
    let [width, height] = picture_size(body).map_err(invalid)?;
    check_frame_size(width, height).map_err(|error| Reason::TooLarge.because(error))?;
    if width * height > MAX_PIXELS {
        return Err(Reason::TooLarge
            .because(format!("a picture of {width} × {height} is over the limit of 33 megapixels. Scale it down")));
    }
    let _alone = (width * height > MANY_PIXELS).then(|| DECODING_LARGE_ONE.lock());
    decode_picture(body).map_err(invalid)
}
