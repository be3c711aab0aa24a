//! How far the wall clock can be believed. A board with no battery starts with one that is years behind, so its
//! readings are tied to the uptime, and get their true time once the clock has been set.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// This is 30 November 2026, and no clock that is right says less.
const LONG_AGO: Duration = Duration::from_secs(1_796_000_000);
/// This is the last second of the year 9999, counted from 1970. RFC 3339 can write no later one.
pub const LATEST: Duration = Duration::from_secs(253_402_300_799);
/// Two readings that are further apart than this more likely come from a wrong clock than from so long a break.
const MAX_BREAK: Duration = Duration::from_secs(365 * 24 * 3600);
/// A clock that has jumped further ahead than `MAX_BREAK` is believed once it has stayed there for this long.
const JUMP_BELIEVED_AFTER: Duration = Duration::from_secs(10 * 60);
/// A smaller change against the uptime may only be a pause between the readings of the two clocks.
pub const MIN_STEP_MS: i64 = 1000;
/// Readings are dated within seconds, so only the latest few unset clocks are of use.
const MAX_REMEMBERED: usize = 4;

static WATCH: Mutex<Watch> = Mutex::new(Watch::new());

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

/// Reads the wall clock, and notes its state, so that `date` knows the reading later.
pub fn now() -> SystemTime {
    WATCH.lock().read()
}

/// Returns false while the clock cannot be right.
pub fn is_set() -> bool {
    let mut watch = WATCH.lock();
    watch.read();
    watch.is_set
}

/// Returns the time since the machine's start. No step of the wall clock moves it, and it includes any suspension.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// Names this start of the machine. Uptimes can be compared only within one.
pub fn machine_boot() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| match std::fs::read_to_string("/proc/sys/kernel/random/boot_id") {
        Ok(id) => id.trim().into(),
        // An id of this process alone is safe, since it makes nothing comparable that is not.
        Err(_) => format!("{:032x}", fastrand::u128(..)),
    });
    &ID
}

/// The wall clock during a time in which it could not be right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnsetClock {
    pub machine_boot: String,
    /// What that clock said, in milliseconds since 1970, less the uptime.
    pub offset_ms: i64,
}

impl UnsetClock {
    /// Returns what must be added to its readings. That is known once the clock is set, unless the machine has
    /// been started again since.
    pub fn correction_ms(&self) -> Option<i64> {
        let mut watch = WATCH.lock();
        watch.read();
        watch.correction_ms(self)
    }
}

/// A time, as well as it is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Dated {
    pub time: SystemTime,
    /// This is the clock that gave the time, if it is still to be corrected.
    pub unset_clock: Option<UnsetClock>,
}

/// Judges a recent reading, and corrects it if the clock has been set since. Any other time is returned as it is.
pub fn date(reading: SystemTime) -> Dated {
    let mut watch = WATCH.lock();
    watch.read();
    watch.date(reading)
}

/// Adds milliseconds, which may be negative. A sum that cannot be represented leaves the time as it is.
pub fn shifted(time: SystemTime, milliseconds: i64) -> SystemTime {
    let shift = Duration::from_millis(milliseconds.unsigned_abs());
    let sum = if milliseconds < 0 { time.checked_sub(shift) } else { time.checked_add(shift) };
    sum.unwrap_or(time)
}

/// Returns the milliseconds since 1970, which are negative before it.
pub fn unix_ms(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_millis() as i64,
        Err(before) => -(before.duration().as_millis() as i64),
    }
}

struct UnsetPeriod {
    clock: UnsetClock,
    /// These are the uptimes of its first and its latest reading.
    began: Duration,
    last_read: Duration,
}

/// Follows the wall clock against the uptime.
struct Watch {
    is_set: bool,
    /// This is the offset of the clock when it was last believed.
    true_offset_ms: Option<i64>,
    /// The newest is first.
    unset_periods: VecDeque<UnsetPeriod>,
}

impl Watch {
    const fn new() -> Self {
        Self { is_set: true, true_offset_ms: None, unset_periods: VecDeque::new() }
    }

    fn read(&mut self) -> SystemTime {
        let time = SystemTime::now();
        self.note(time, uptime());
        time
    }

    fn note(&mut self, time: SystemTime, uptime: Duration) {
        let offset_ms = unix_ms(time) - uptime.as_millis() as i64;
        let is_same_clock = |period: &&mut UnsetPeriod| (period.clock.offset_ms - offset_ms).abs() < MIN_STEP_MS;
        let period = if self.is_set { None } else { self.unset_periods.front_mut().filter(is_same_clock) };
        let has_jumped = self.true_offset_ms.is_some_and(|before| offset_ms - before > MAX_BREAK.as_millis() as i64);
        let has_held = period.as_ref().is_some_and(|period| uptime >= period.began + JUMP_BELIEVED_AFTER);
        self.is_set = is_plausible(time) && (!has_jumped || has_held);
        if self.is_set {
            self.true_offset_ms = Some(offset_ms);
        } else if let Some(period) = period {
            period.last_read = uptime;
        } else {
            let clock = UnsetClock { machine_boot: machine_boot().into(), offset_ms };
            self.unset_periods.truncate(MAX_REMEMBERED - 1);
            self.unset_periods.push_front(UnsetPeriod { clock, began: uptime, last_read: uptime });
        }
    }

    fn correction_ms(&self, clock: &UnsetClock) -> Option<i64> {
        if !self.is_set || clock.machine_boot != machine_boot() {
            return None;
        }
        Some(self.true_offset_ms?.saturating_sub(clock.offset_ms))
    }

    fn date(&self, reading: SystemTime) -> Dated {
        let has_given_it = |period: &&UnsetPeriod| {
            let uptime_ms = unix_ms(reading).saturating_sub(period.clock.offset_ms);
            (-MIN_STEP_MS..=period.last_read.as_millis() as i64 + MIN_STEP_MS).contains(&uptime_ms)
        };
        let Some(UnsetPeriod { clock, .. }) = self.unset_periods.iter().find(has_given_it) else {
            return Dated { time: reading, unset_clock: None };
        };
        match self.correction_ms(clock) {
            Some(correction_ms) => Dated { time: shifted(reading, correction_ms), unset_clock: None },
            None => Dated { time: reading, unset_clock: Some(clock.clone()) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TODAY: u64 = 1_800_000_000;
    const TEN_YEARS: u64 = 3652 * 24 * 3600;

    fn time(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// Each reading is the wall clock's seconds and the uptime's.
    fn watch_after(readings: &[(u64, u64)]) -> Watch {
        let mut watch = Watch::new();
        for (wall, uptime) in readings {
            watch.note(time(*wall), Duration::from_secs(*uptime));
        }
        watch
    }

    fn known(seconds: u64) -> Dated {
        Dated { time: time(seconds), unset_clock: None }
    }

    #[test]
    fn readings_of_1970_and_of_2018_are_marked_and_later_get_their_true_time() {
        let unset = [(30, 30), (40, 40), (1_517_000_000, 50), (1_517_000_010, 60)];
        let marked = watch_after(&unset).date(time(35));
        assert_eq!(marked.time, time(35));

        let watch = watch_after(&[&unset[..], &[(TODAY, 100)]].concat());
        assert_eq!(watch.date(time(35)), known(TODAY - 65));
        assert_eq!(watch.date(time(1_517_000_005)), known(TODAY - 45));
        assert_eq!(watch.date(time(TODAY)), known(TODAY));

        let clock = marked.unset_clock.unwrap();
        let next_process = watch_after(&[(TODAY + 900, 1000)]);
        assert_eq!(next_process.correction_ms(&clock), Some((TODAY as i64 - 100) * 1000));
        assert_eq!(next_process.correction_ms(&UnsetClock { machine_boot: "earlier".into(), ..clock }), None);
    }

    #[test]
    fn a_jump_of_years_ahead_is_believed_only_once_it_has_held() {
        let jumped = [(TODAY, 100), (TODAY + TEN_YEARS + 1, 101), (TODAY + TEN_YEARS + 3, 103)];
        assert!(watch_after(&jumped).date(time(TODAY + TEN_YEARS + 2)).unset_clock.is_some());
        assert_eq!(watch_after(&jumped).date(time(TODAY)), known(TODAY));

        let returned = watch_after(&[&jumped[..], &[(TODAY + 4, 104)]].concat());
        assert_eq!(returned.date(time(TODAY + TEN_YEARS + 2)), known(TODAY + 2));
        let held = watch_after(&[&jumped[..], &[(TODAY + TEN_YEARS + 601, 701)]].concat());
        assert_eq!(held.date(time(TODAY + TEN_YEARS + 2)), known(TODAY + TEN_YEARS + 2));
    }

    #[test]
    fn a_clock_that_is_put_back_from_the_future_or_ahead_by_months_is_believed_at_once() {
        assert!(watch_after(&[(TODAY + TEN_YEARS, 100), (TODAY, 101)]).is_set);
        assert!(watch_after(&[(TODAY, 100), (TODAY + 200 * 24 * 3600, 101)]).is_set);
    }

    #[test]
    fn a_time_that_no_unset_clock_gave_is_left_alone() {
        assert_eq!(watch_after(&[(TODAY, 100)]).date(time(35)), known(35));
    }
}
