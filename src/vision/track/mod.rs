//! From boxes to answers: who is who from frame to frame, and where they go.

mod boxes;
mod counter;
mod followed;
mod geometry;
mod label;
mod motion;
#[cfg(test)]
mod tests;
mod tracker;

pub use counter::{Counter, Counts, Happening, Occurrence, Place, Shape, Tally};
pub use geometry::{Point, check_line, check_polygon};
pub use tracker::LOW_SCORE;
