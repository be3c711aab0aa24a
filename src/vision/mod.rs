//! Pixels to tensors, and tensors to boxes. Pure functions.

mod decode;
mod draw;
mod findings;
mod frame;
mod labels;
mod preprocess;
mod resample;
#[cfg(test)]
pub mod samples;
mod tensor;

pub use decode::{ClassChoice, DecodeSettings, Decoder, DecoderKind, Hints};
pub use draw::draw;
pub use findings::Findings;
pub use frame::{Frame, PixelFormat, Plane, Rotation, YuvEncoding, check_frame_size};
pub use labels::Labels;
pub use preprocess::{Color, InputLayout, Preprocess, PreprocessSettings, Resize, Sampling};
pub use resample::Resampler;
pub use tensor::{Element, Tensor, TensorInfo};
