//! A clock that only counts time that has surely passed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::util::wall_clock::{self, unix_ms};

/// The wall clock is believed once it has run for this long. NTP mends a wrong one much sooner.
const HOLD_MS: i64 = 3600 * 1000;
/// A smaller change of the wall clock against the uptime is drift, and not a step.
const MAX_DRIFT_MS: i64 = 60 * 1000;
/// A clock that shows a shorter break may only have gone on from the last shutdown, as with `fake-hwclock`.
const MIN_SHOWN_DOWNTIME_MS: i64 = 3600 * 1000;
/// NTP has this long to step such a clock. A later step is more likely a mistake than news of the last boot.
const STEP_TIMEOUT_MS: i64 = 24 * 3600 * 1000;
/// A machine that boots again and again with no clock would add one each time.
const MAX_UNCONFIRMED_BOOTS: usize = 32;

/// What the machine's clocks say at one moment.
#[derive(Clone, Debug)]
pub struct Clocks {
    pub machine_boot: &'static str,
    pub uptime: Duration,
    /// This is `None` while the wall clock is not set.
    pub wall: Option<SystemTime>,
}

impl Clocks {
    pub fn now() -> Self {
        let wall = wall_clock::now();
        Self {
            machine_boot: wall_clock::machine_boot(),
            uptime: wall_clock::uptime(),
            wall: wall_clock::is_set().then_some(wall),
        }
    }

    fn uptime_ms(&self) -> i64 {
        self.uptime.as_millis() as i64
    }
}

/// It runs with the machine's uptime, whether or not the process runs, and stands still while the machine is off.
/// An offset is what the wall clock says, less what this clock says. Time that the machine was off raises it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgeClock {
    pub now_ms: i64,
    machine_boot: String,
    /// What this clock and the uptime said when this boot was first seen.
    pub boot_ms: i64,
    boot_uptime_ms: i64,
    latest: Option<Offset>,
    /// The highest offset that has held. A clock that was set back and is then mended must not look like downtime.
    highest_offset_ms: Option<i64>,
    unconfirmed_boots: Vec<Boot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Offset {
    offset_ms: i64,
    since_ms: i64,
}

/// A boot of the machine, before which it was off for a time that is not known yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Boot {
    at_ms: i64,
    offset_before_ms: i64,
    /// The lowest offset since the wall clock was first set after the boot, or since the step that was awaited.
    lowest_after: Option<Offset>,
}

impl Boot {
    /// Only the current boot can await one, or a step would count once for each.
    fn awaits_a_step(&self, current_boot_ms: i64) -> bool {
        let shows_no_downtime = |after: Offset| after.offset_ms - self.offset_before_ms < MIN_SHOWN_DOWNTIME_MS;
        self.at_ms == current_boot_ms && self.lowest_after.is_some_and(shows_no_downtime)
    }
}

/// A time for which the machine was off.
pub struct Downtime {
    pub ended_ms: i64,
    pub length_ms: i64,
}

impl AgeClock {
    pub fn new(now: &Clocks) -> Self {
        Self {
            now_ms: 0,
            machine_boot: now.machine_boot.into(),
            boot_ms: 0,
            boot_uptime_ms: now.uptime_ms(),
            latest: None,
            highest_offset_ms: None,
            unconfirmed_boots: Vec::new(),
        }
    }

    pub fn is_in_boot_of(&self, now: &Clocks) -> bool {
        self.machine_boot == now.machine_boot
    }

    /// Goes on from the last time that it is known to have shown. The uptime so far is not added, since the file may
    /// have been brought from another machine.
    pub fn resume_after_boot(&mut self, last_mark_ms: i64, now: &Clocks) {
        self.machine_boot = now.machine_boot.into();
        self.boot_ms = self.now_ms.max(last_mark_ms) + 1;
        self.boot_uptime_ms = now.uptime_ms();
        let Some(latest) = self.latest.take() else { return };
        if self.unconfirmed_boots.len() < MAX_UNCONFIRMED_BOOTS {
            let offset_before_ms = latest.offset_ms.max(self.highest_offset_ms.unwrap_or(i64::MIN));
            self.unconfirmed_boots.push(Boot { at_ms: self.boot_ms, offset_before_ms, lowest_after: None });
        }
    }

    pub fn advance(&mut self, now: &Clocks) {
        self.now_ms = self.boot_ms + (now.uptime_ms() - self.boot_uptime_ms).max(0);
        let Some(wall) = now.wall else { return };
        let seen = Offset { offset_ms: unix_ms(wall) - self.now_ms, since_ms: self.now_ms };
        let unchanged = self.latest.filter(|latest| (latest.offset_ms - seen.offset_ms).abs() <= MAX_DRIFT_MS);
        let latest = unchanged.unwrap_or(seen);
        self.latest = Some(latest);
        for boot in &mut self.unconfirmed_boots {
            if boot.awaits_a_step(self.boot_ms) {
                boot.lowest_after = None;
            }
            let lowest = boot.lowest_after.get_or_insert(latest);
            lowest.offset_ms = lowest.offset_ms.min(latest.offset_ms);
        }
        let highest = self.highest_offset_ms.get_or_insert(latest.offset_ms);
        if self.now_ms - latest.since_ms >= HOLD_MS {
            // An offset that is years higher came from a wrong clock, and would hide every downtime to come.
            let stays = wall_clock::time_between(wall, from_unix_ms(*highest + self.now_ms)).is_some();
            *highest = if stays { latest.offset_ms.max(*highest) } else { latest.offset_ms };
        }
    }

    /// Returns the downtimes that the wall clock has now stood by for long enough, the earliest first.
    pub fn take_confirmed_downtimes(&mut self) -> Vec<Downtime> {
        let now_ms = self.now_ms;
        let boot_ms = self.boot_ms;
        let has_held = |boot: &mut Boot| {
            let is_waiting = boot.awaits_a_step(boot_ms) && now_ms - boot_ms < STEP_TIMEOUT_MS;
            !is_waiting && boot.lowest_after.is_some_and(|after| now_ms - after.since_ms >= HOLD_MS)
        };
        let downtime = |boot: Boot| {
            let before = from_unix_ms(boot.at_ms + boot.offset_before_ms);
            let after = from_unix_ms(boot.at_ms + boot.lowest_after?.offset_ms);
            let length = wall_clock::time_between(before, after)?;
            Some(Downtime { ended_ms: boot.at_ms, length_ms: length.as_millis() as i64 })
        };
        self.unconfirmed_boots.extract_if(.., has_held).filter_map(downtime).collect()
    }

    /// Returns what the wall clock says, if it has run without a step for long enough to be believed.
    pub fn held_wall_time(&self) -> Option<SystemTime> {
        let held = self.latest.filter(|latest| self.now_ms - latest.since_ms >= HOLD_MS)?;
        Some(from_unix_ms(self.now_ms + held.offset_ms))
    }

    /// Returns whether only time has passed since `other`.
    pub fn knows_the_same_as(&self, other: &Self) -> bool {
        *self == Self { now_ms: self.now_ms, ..other.clone() }
    }
}

pub fn from_unix_ms(milliseconds: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(milliseconds.max(0) as u64)
}
