//! JPEG frames, from a USB camera, an HTTP camera or a file.

mod decode;
mod split;

pub use decode::{decode, decode_rgb};
pub use split::{MAX_PICTURE_BYTES, START_OF_IMAGE, Splitter};
