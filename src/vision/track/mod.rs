//! From boxes to answers: who is who from frame to frame, and where they go.
//!
//! `tracker` gives boxes their identity. It keeps an `object` for each, with its `motion` and its `size`, and finds it in
//! the next result by `matching`, by its `first_step`, or after it was hidden by `rejoin`. `counter` follows the tracks
//! through each `zone` and over each `line`. Lengths are judged in an object's own scale: see `boxes::scale_of`.

mod border;
pub(super) mod boxes;
mod confirmation;
mod counter;
mod doubles;
mod doubt;
mod events;
mod first_step;
mod flows;
pub(super) mod geometry;
mod jitter;
pub(super) mod label;
mod line;
mod matching;
mod motion;
mod object;
mod pace;
mod pairs;
mod path;
pub(super) mod place;
mod rate;
mod rejoin;
mod saved;
mod side;
mod size;
mod state;
#[cfg(test)]
mod tests;
mod tracker;
mod trail;
mod waiting;
mod zone;

pub use counter::{Counter, TrackSettings};
pub use doubt::Doubt;
pub use events::{AlertFields, Happening, Moment, Occurrence, Reason};
pub use geometry::{Point, check_line, check_polygon};
pub use path::BoxPoint;
pub use place::{Counts, Place, PlaceName, Shape, Tally};
pub use saved::SavedStays;
pub use state::TrackState;
pub use tracker::{LOW_SCORE, MAX_TRACKS};
