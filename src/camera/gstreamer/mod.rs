//! Sources that GStreamer reads. Nothing here is newer than its 1.14.

mod cookies;
mod elements;
mod faults;
mod http;
mod http_body;
mod jetson;
mod live;
mod network;
mod pipeline;
mod playback;
mod redirects;
mod referer;
mod sample;
mod shape;
#[allow(unsafe_code)]
mod tls_database;
mod video;
mod video_writer;

pub use elements::{is_installed, plugin_faults, reads_a_pipe};
pub use http::Http;
pub use live::Live;
pub use video::Video;
pub use video_writer::VideoWriter;
