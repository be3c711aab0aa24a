//! What a start or a change is busy with, for whoever is waiting for it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Clones share everything.
#[derive(Clone, Debug, Default)]
pub struct Activity(Arc<Mutex<Option<CurrentActivity>>>);

#[derive(Clone, Debug)]
pub struct CurrentActivity {
    pub doing: String,
    pub since: Instant,
}

impl Activity {
    pub fn current(&self) -> Option<CurrentActivity> {
        self.0.lock().clone()
    }

    /// Work that is a part of other work replaces its words for a while, and its time goes on.
    pub fn while_doing<T>(&self, doing: String, work: impl FnOnce() -> T) -> T {
        let outer = self.current();
        let since = outer.as_ref().map_or_else(Instant::now, |outer| outer.since);
        *self.0.lock() = Some(CurrentActivity { doing, since });
        let outcome = work();
        *self.0.lock() = outer;
        outcome
    }
}

impl fmt::Display for CurrentActivity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} so far", self.doing, in_whole_seconds(self.since.elapsed()))
    }
}

/// As in "19m 20s".
pub fn in_whole_seconds(time: Duration) -> impl fmt::Display {
    humantime::format_duration(Duration::from_secs(time.as_secs()))
}
