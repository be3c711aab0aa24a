//! Sources that GStreamer reads. Nothing here is newer than its 1.14.

mod faults;
mod live;
mod pipeline;
mod sample;
mod video;

pub use live::Live;
pub use pipeline::is_installed;
pub use video::{Video, video_mode};
