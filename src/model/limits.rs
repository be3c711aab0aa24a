//! How large a model may be.

/// Protocol buffers cannot be larger.
pub const MAX_MODEL_BYTES: u64 = 2 << 30;

/// A gibibyte of floats.
pub const MAX_INPUT_ELEMENTS: usize = 1 << 28;
/// The most pixels across or down in an input that is a picture.
pub const MAX_INPUT_SIDE: usize = 8192;
