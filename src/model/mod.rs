//! Model files: read, inspect, slice, download, build from hub weights, cache.

mod cache;
pub mod catalog;
mod hub;
mod metadata;
mod onnx;
mod plan_file;
mod slice;
mod source;

pub use cache::{Cache, digest};
pub use hub::{Hub, HubFile};
pub use metadata::{Metadata, names_by_id, names_from_text};
pub use onnx::{Declared, Onnx};
pub use plan_file::Plan;
pub use slice::{Shapes, Sliced, Slicer};
pub use source::{ModelFile, ModelSource};
