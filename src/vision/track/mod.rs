//! From boxes to answers: who is who from frame to frame, and where they go.

mod counter;
mod geometry;
mod motion;
#[cfg(test)]
mod tests;
mod tracker;

pub use counter::{Counter, Counts, Happening, Occurrence, Place, Shape};
pub use geometry::{Point, check_polygon};
pub use tracker::LOW_SCORE;
