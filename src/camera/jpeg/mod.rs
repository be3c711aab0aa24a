//! JPEG frames, from a USB camera, an HTTP camera or a file.

mod decode;
mod previews;
mod split;

pub use decode::{Headers, decode, decode_rgb};
pub use previews::{PreviewFilter, is_video};
pub use split::{END_OF_IMAGE, MAX_PICTURE_BYTES, START_OF_IMAGE, Splitter};
