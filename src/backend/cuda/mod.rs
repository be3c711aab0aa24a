//! The CUDA driver, loaded at run time. Only calls that CUDA 10.0 has are used.

mod driver;
mod gpu;
mod memory;
mod stream;
mod synthetic;
#[cfg(test)]
mod tests;

pub use gpu::Gpu;
pub use memory::{DeviceBuffer, PinnedBuffer};
pub use stream::Stream;
pub use synthetic::Synthetic;
