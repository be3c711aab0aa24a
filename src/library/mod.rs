//! The interface for Rust programs. All that is public here is promised for good.

mod appliance;
mod error;
mod inbox;
mod lifecycle;
mod messages;
mod picture;
mod spec;
mod tensor;

pub use appliance::Appliance;
pub use error::{Error, ErrorKind};
pub(crate) use lifecycle::Hosting;
pub use messages::{Attribute, Class, Detection, Event, Findings, Inference, Keypoint, Message};
pub use picture::{Picture, PixelFormat};
pub use spec::{Setting, Spec, SpecBuilder};
pub use tensor::{Input, Tensor, ValueType, Values};
