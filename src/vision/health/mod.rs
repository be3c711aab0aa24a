//! Tells from a camera's thumbnails when it is frozen, covered or moved.

mod impairment;

pub use impairment::Impairment;
