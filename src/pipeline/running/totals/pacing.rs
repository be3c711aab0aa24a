//! When `totals.json` is written. It is on flash, so the less a change matters, the longer it waits.

use std::time::{Duration, Instant};

use super::format::Contents;
use crate::pipeline::interpreter::ModelStays;

/// The file is never written more often than this, except at a stop.
pub const MIN_INTERVAL: Duration = Duration::from_secs(5);
const MOVEMENT_INTERVAL: Duration = Duration::from_secs(60);
const DURATIONS_INTERVAL: Duration = Duration::from_secs(600);

/// The most important way in which the file is out of date.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    Totals,
    /// Something has come to rest elsewhere in its zone, where a restart would not look for it.
    Movement,
    /// The stays have only grown longer.
    Durations,
}

impl Difference {
    pub fn between(on_disk: &Contents, latest: &Contents) -> Option<Self> {
        let all_stays = |is_match: fn(&ModelStays, &ModelStays) -> bool| {
            on_disk.stays.keys().eq(latest.stays.keys())
                && on_disk.stays.values().zip(latest.stays.values()).all(|(old, new)| is_match(old, new))
        };
        let has_corrected_time = on_disk.since.unset.keys().any(|key| !latest.since.unset.contains_key(key));
        if on_disk.totals != latest.totals || has_corrected_time {
            Some(Self::Totals)
        } else if !all_stays(ModelStays::is_like) {
            Some(Self::Movement)
        } else if !all_stays(ModelStays::is_as_old_as) {
            Some(Self::Durations)
        } else {
            None
        }
    }
}

pub struct Pacing {
    started: Instant,
    last_write: Option<Instant>,
    last_write_for_movement: Option<Instant>,
}

impl Pacing {
    pub fn new(started: Instant) -> Self {
        Self { started, last_write: None, last_write_for_movement: None }
    }

    /// Returns when that difference is to be written.
    pub fn due(&self, difference: Difference) -> Instant {
        let earliest = self.last_write.map_or(self.started, |write| write + MIN_INTERVAL);
        match difference {
            Difference::Totals => earliest,
            // This does not count from the last write, so a car that has driven in is soon saved where it parks.
            Difference::Movement => {
                self.last_write_for_movement.map_or(earliest, |write| earliest.max(write + MOVEMENT_INTERVAL))
            }
            Difference::Durations => earliest.max(self.last_write.unwrap_or(self.started) + DURATIONS_INTERVAL),
        }
    }

    pub fn note_write(&mut self, difference: Difference, now: Instant) {
        self.last_write = Some(now);
        if difference == Difference::Movement {
            self.last_write_for_movement = Some(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the seconds of an hour at which the file is written.
    fn writes(difference_at: impl Fn(u64) -> Difference) -> Vec<u64> {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        let mut seconds = Vec::new();
        for second in 0..3600 {
            let now = start + Duration::from_secs(second);
            if pacing.due(difference_at(second)) <= now {
                pacing.note_write(difference_at(second), now);
                seconds.push(second);
            }
        }
        seconds
    }

    #[test]
    fn totals_are_written_at_once_and_then_every_5_s_and_movement_once_a_minute() {
        assert_eq!(writes(|_| Difference::Totals), (0..3600).step_by(5).collect::<Vec<_>>());
        assert_eq!(writes(|_| Difference::Movement), (0..3600).step_by(60).collect::<Vec<_>>());
    }

    #[test]
    fn a_car_that_drives_in_and_stands_is_written_as_it_enters_as_it_parks_and_then_every_10_minutes() {
        let difference_at = |second| match second {
            100 => Difference::Totals,
            103..=105 => Difference::Movement,
            _ => Difference::Durations,
        };
        assert_eq!(writes(difference_at), [100, 105, 705, 1305, 1905, 2505, 3105]);
    }
}
