//! A camera's two newest frames. Older ones are let go, so lag cannot grow.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use crate::vision::Frame;

/// All of a frame but its pixels, which the camera needs back sooner.
#[derive(Clone, Copy)]
pub struct Stamp {
    /// Counts the camera's frames from 0.
    pub number: u64,
    pub size: [i32; 2],
    pub at: Instant,
    /// The same moment on the wall clock, which is only ever published.
    pub time: SystemTime,
}

#[derive(Clone)]
pub struct Captured {
    pub stamp: Stamp,
    pub frame: Frame,
}

impl Captured {
    pub fn new(number: u64, frame: Frame, at: Instant) -> Self {
        Self { stamp: Stamp { number, size: frame.size(), at, time: SystemTime::now() - at.elapsed() }, frame }
    }

    pub fn detached(&self) -> Self {
        Self { stamp: self.stamp, frame: self.frame.detached() }
    }
}

#[derive(Default)]
pub struct Mailbox([Option<Arc<Captured>>; 2]);

impl Mailbox {
    /// Returns the frame that this pushes out, for the caller to drop outside its lock.
    pub fn put(&mut self, captured: Captured) -> Option<Arc<Captured>> {
        self.0.swap(0, 1);
        self.0[0].replace(Arc::new(captured))
    }

    pub fn newest(&self) -> Option<Arc<Captured>> {
        self.0[0].clone()
    }

    pub fn get(&self, number: u64) -> Option<Arc<Captured>> {
        self.0.iter().flatten().find(|captured| captured.stamp.number == number).cloned()
    }
}
