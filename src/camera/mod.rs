//! Sources of frames, and the supervisor that keeps each one running.

mod address;
mod attempt;
mod captured;
mod consumer;
mod decoding_cost;
mod delivery;
mod folder;
mod gate;
mod gstreamer;
mod health;
mod jpeg;
mod open;
mod orientation;
mod pacing;
mod picture;
mod pool;
mod pushed;
mod reachability;
mod reader;
mod recording;
mod restarts;
mod sample_frame;
mod source;
mod status;
mod stills;
mod supervisor;
#[cfg(test)]
mod tests;
mod v4l2;

pub use address::{Address, Login};
pub use attempt::has_stuck_threads;
#[cfg(test)]
pub use captured::Position;
pub use captured::{Captured, Stamp};
pub use consumer::{CameraHealth, Consumer, NvmmImporter};
pub use decoding_cost::{DecodingCost, measure_decoding};
pub use gstreamer::{VideoWriter, is_installed as has_element, plugin_faults};
pub use health::HealthCheck;
pub use picture::{decode_picture, picture_size, read_picture};
pub use pushed::PushedFrames;
pub use recording::Recording;
pub use sample_frame::sample_frame;
pub use source::{CameraSettings, Source, Transport, Trust, VideoMode};
pub use status::{CameraState, CameraStatus};
pub use stills::{PictureFile, test_pattern};
pub use supervisor::supervise;
pub use v4l2::{Found, Offer, find_cameras};

pub fn has_argus() -> bool {
    has_element("nvarguscamerasrc")
}
