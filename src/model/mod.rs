//! Model files: read, inspect, slice, download, build from hub weights, cache.

mod cache;
pub mod catalog;
mod checksum;
mod format;
mod hub;
mod inference;
mod limits;
mod lower;
mod metadata;
mod onnx;
mod plan_file;
mod probe;
mod reading;
mod slice;
mod source;

pub use cache::{Cache, digest};
pub use checksum::Checksum;
pub use format::Format;
pub use hub::{Hub, HubFile, WebFile};
pub use lower::{
    Comparison, Dialect, HalfPrecision, LOWEST_TOP_K_LIMIT, Lowered, QuantisedGraph, Suppression, SuppressionKind,
    Tail, in_half_precision, in_single_precision, lower, split_off_tail, split_off_tail_for, top_k_above,
};
pub use metadata::{Fitting, Metadata, StatedInput, names_by_id, names_in, parse_yaml};
pub use onnx::{Declared, Onnx, SIZE_INPUT};
pub use plan_file::Plan;
pub use probe::{MASK_VALUE, OutputKind, RangeProbe};
pub use slice::{Sliced, Slicer};
pub use source::{Feeding, ModelFile, ModelSource, ReadModel};
