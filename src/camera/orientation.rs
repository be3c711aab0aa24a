//! The eight ways in which metadata can ask for a frame to be turned and mirrored.

pub use image::metadata::Orientation;

use crate::vision::{Frame, Rotation};

/// No pixel moves: only the strides change.
pub fn upright(frame: Frame, orientation: Orientation) -> Frame {
    match orientation {
        Orientation::NoTransforms => frame,
        Orientation::Rotate90 => frame.rotated(Rotation::Quarter),
        Orientation::Rotate180 => frame.rotated(Rotation::Half),
        Orientation::Rotate270 => frame.rotated(Rotation::ThreeQuarters),
        Orientation::FlipHorizontal => frame.mirrored(),
        Orientation::Rotate90FlipH => frame.rotated(Rotation::Quarter).mirrored(),
        Orientation::FlipVertical => frame.rotated(Rotation::Half).mirrored(),
        Orientation::Rotate270FlipH => frame.rotated(Rotation::ThreeQuarters).mirrored(),
    }
}

pub fn swaps_sides(orientation: Orientation) -> bool {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}
