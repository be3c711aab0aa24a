//! Lets frames from a file out at the times at which a camera would have.

use std::time::{Duration, Instant};

use super::{READ_PATIENCE, Read};
use crate::stop::Stop;
use crate::vision::Frame;

/// Later than this, the timetable moves instead of being caught up in a rush.
const LATEST: Duration = Duration::from_millis(250);

pub struct Pacer {
    /// The consumer sets the pace instead.
    on_demand: bool,
    /// When the last frame was due.
    last: Option<Instant>,
    held: Option<(Frame, Instant)>,
}

impl Pacer {
    pub fn new(on_demand: bool) -> Self {
        Self { on_demand, last: None, held: None }
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    /// `interval` is from the frame before.
    pub fn hold(&mut self, frame: Frame, interval: Duration) {
        let now = Instant::now();
        let due =
            self.last.map(|last| last + interval).filter(|due| !self.on_demand && now < *due + LATEST).unwrap_or(now);
        self.last = Some(due);
        self.held = Some((frame, due));
    }

    pub fn release(&mut self, stop: &Stop) -> Read {
        let soon = Instant::now() + READ_PATIENCE;
        stop.sleep_until(self.held.as_ref().map_or(soon, |(_, due)| soon.min(*due)));
        self.held.take_if(|(_, due)| *due <= soon).map_or(Read::Early, |(frame, _)| Read::Frame(frame, Instant::now()))
    }
}
