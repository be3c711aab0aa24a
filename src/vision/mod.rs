//! Pixels to tensors, and tensors to boxes, boxes to tracks and counts. Pure functions.

mod decode;
mod draw;
pub mod findings;
mod frame;
mod labels;
mod preprocess;
mod resample;
#[cfg(test)]
pub mod samples;
mod tensor;
mod track;

pub use decode::{ClassChoice, DecodeSettings, Decoder, DecoderKind, Hints};
pub use draw::{draw, jpeg_within, to_jpeg};
pub use findings::{Detection, Findings, to_hundredths};
pub use frame::{Frame, PixelFormat, Plane, Rotation, YuvEncoding, check_frame_size};
pub use labels::Labels;
pub use preprocess::{Color, InputLayout, Preprocess, PreprocessSettings, Resize, Sampling};
pub use resample::Resampler;
pub use tensor::{Element, Tensor, TensorInfo};
pub use track::{Counter, Counts, Happening, LOW_SCORE, Occurrence, Place, Point, Shape, check_polygon};
