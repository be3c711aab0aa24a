//! The CUDA driver, loaded at run time. The plain way uses only calls that CUDA 10.0 has.

mod clock;
mod driver;
mod egl;
mod frames;
mod gpu;
mod graph;
mod memory;
mod priority;
mod readback;
mod stopwatch;
mod stream;
mod synthetic;
#[cfg(test)]
mod tests;
mod thumbnails;

pub use clock::raise_clock;
pub use egl::EglImage;
pub use frames::Frames;
pub use gpu::Gpu;
pub use graph::Graph;
pub use memory::{DeviceBuffer, PinnedBuffer};
pub use priority::{Overtaking, measure_overtaking};
pub use readback::{Arrived, Readback, THINNED_BYTES};
pub use stopwatch::Stopwatch;
pub use stream::Stream;
pub use synthetic::Synthetic;
