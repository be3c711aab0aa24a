//! From boxes to answers: who is who from frame to frame, and where they go.
//!
//! `tracker` gives boxes their identity, and `counter` follows the tracks through zones and over lines.

mod boxes;
mod counter;
mod doubles;
mod events;
mod first_step;
mod geometry;
mod label;
mod line;
mod matching;
mod motion;
mod object;
mod path;
mod place;
mod rate;
mod rejoin;
mod saved;
mod size;
#[cfg(test)]
mod tests;
mod tracker;
mod waiting;
mod zone;

pub use counter::{Counter, TrackSettings};
pub use events::{Happening, Moment, Occurrence, Reason};
pub use geometry::{Point, check_line, check_polygon};
pub use path::BoxPoint;
pub use place::{Counts, Place, Shape, Tally};
pub use saved::SavedStays;
pub use tracker::LOW_SCORE;
