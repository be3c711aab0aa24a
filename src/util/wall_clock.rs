//! How far the wall clock can be believed. A board with no battery starts with one that is years behind.

use std::time::{Duration, SystemTime};

/// The end of 2026: no clock that is right says less.
const LONG_AGO: Duration = Duration::from_secs(1_796_000_000);
/// Two readings that are further apart than this more likely come from a wrong clock than from so long a break.
const MAX_BREAK: Duration = Duration::from_secs(365 * 24 * 3600);

pub fn is_plausible(time: SystemTime) -> bool {
    time > SystemTime::UNIX_EPOCH + LONG_AGO
}

/// Returns the time from a reading before a restart to one after it, if both can be believed.
pub fn time_between(before: SystemTime, after: SystemTime) -> Option<Duration> {
    if !is_plausible(before) {
        return None;
    }
    after.duration_since(before).ok().filter(|time| *time <= MAX_BREAK)
}
