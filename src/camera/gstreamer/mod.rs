//! Sources that GStreamer reads. Nothing here is newer than its 1.14.

mod cookies;
mod download;
mod elements;
mod faults;
mod http;
mod http_body;
mod http_headers;
mod inspection;
mod jetson;
mod libav;
mod live;
mod mp4;
mod network;
mod pipeline;
mod pixbuf;
mod playback;
mod program_stream;
mod redirects;
mod referer;
mod sample;
mod shape;
#[allow(unsafe_code)]
mod tls_database;
mod video;
mod video_writer;

pub use elements::{is_installed, plugin_faults, reads_a_pipe, reads_a_udp_port};
pub use http::Http;
pub use live::Live;
pub use pipeline::Pipeline;
pub use pixbuf::decode_with_pixbuf;
pub use video::Video;
pub use video_writer::VideoWriter;
