//! The interface for Rust programs. All that is public here is promised for good.

mod appliance;
mod error;
mod inbox;
mod messages;
mod picture;
mod service;
mod spec;
mod tensor;

pub use appliance::Appliance;
pub use error::{Error, ErrorKind};
pub use messages::{Class, Detection, Event, Findings, Inference, Keypoint, Message};
pub use picture::{Picture, PixelFormat};
pub(crate) use service::Hosting;
pub use spec::{Setting, Spec, SpecBuilder};
pub use tensor::{Tensor, Values};
