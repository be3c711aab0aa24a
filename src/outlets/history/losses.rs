//! What the history has given up since the start.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Losses {
    /// These were lost to the disk: it was full, slow or failing, or the file was lost.
    #[serde(rename = "dropped")]
    pub dropped_events: u64,
    pub dropped_snapshots: u64,
    /// These made room within `limit`.
    pub evicted_events: u64,
    pub evicted_snapshots: u64,
    /// These events are missing even from the sums.
    pub unsummed_events: u64,
}

impl Losses {
    pub fn add(&mut self, other: Self) {
        self.dropped_events += other.dropped_events;
        self.dropped_snapshots += other.dropped_snapshots;
        self.evicted_events += other.evicted_events;
        self.evicted_snapshots += other.evicted_snapshots;
        self.unsummed_events += other.unsummed_events;
    }
}
