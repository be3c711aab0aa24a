//! USB and other V4L2 cameras, by memory-mapped streaming.

mod capture;
mod faults;
mod modes;
mod nodes;

pub use capture::Capture;
pub use modes::Offer;
pub use nodes::{Found, find_cameras, stable_path};
