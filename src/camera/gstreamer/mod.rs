//! Sources that GStreamer reads. Nothing here is newer than its 1.14.

mod pipeline;
mod sample;
mod video;

pub use video::{Video, video_mode};
