//! A frame with its number and its time.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::util::wall_clock;
use crate::vision::{Frame, Thumbnail};

/// Where in a video or a folder of pictures a frame is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    /// How often the file has started again.
    pub round: u64,
    pub from_start: Duration,
}

/// When a frame was captured. The fields are those of `Stamp`.
pub struct Timing {
    pub at: Instant,
    pub time: SystemTime,
    pub position: Option<Position>,
}

impl Timing {
    pub fn at(at: Instant, position: Option<Position>) -> Self {
        Self { at, time: wall_clock::now() - at.elapsed(), position }
    }
}

/// Everything about a frame but its pixels. It is kept apart because the camera needs its buffer back sooner.
#[derive(Clone, Copy)]
pub struct Stamp {
    /// Counts the camera's frames from 0.
    pub number: u64,
    pub size: [i32; 2],
    pub at: Instant,
    /// The same moment on the wall clock, which is published, and tells how long a restart took.
    pub time: SystemTime,
    pub position: Option<Position>,
    /// The camera is impaired or may be so, and what is found in this frame must not be counted.
    pub is_in_doubt: bool,
}

#[derive(Clone)]
pub struct Captured {
    pub stamp: Stamp,
    pub frame: Frame,
    /// The pipeline makes this when the frame is delivered, once for all who read it.
    pub thumbnail: Option<Arc<Thumbnail>>,
}

impl Captured {
    pub fn new(number: u64, frame: Frame, at: Instant) -> Self {
        let Timing { at, time, position } = Timing::at(at, None);
        Self {
            stamp: Stamp { number, size: frame.size(), at, time, position, is_in_doubt: false },
            frame,
            thumbnail: None,
        }
    }

    pub fn with_position(self, position: Option<Position>) -> Self {
        Self { stamp: Stamp { position, ..self.stamp }, ..self }
    }

    pub fn detached(&self) -> Self {
        Self { stamp: self.stamp, frame: self.frame.detached(), thumbnail: self.thumbnail.clone() }
    }
}
