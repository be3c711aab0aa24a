//! When counting began at each zone and line. A time from a clock that was not set is shown only once its true
//! time is known.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::util::wall_clock::{self, UnsetClock};

/// A time that is further ahead of the clock than this was given by a wrong one.
const MAX_AHEAD: Duration = Duration::from_secs(24 * 3600);

/// The keys are those of the totals.
#[derive(Clone, Default, PartialEq)]
pub struct StartTimes {
    /// These are in RFC 3339.
    pub known: BTreeMap<String, String>,
    pub unset: BTreeMap<String, UnsetTime>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UnsetTime {
    /// What the clock said, in seconds since 1970.
    seconds: i64,
    #[serde(flatten)]
    clock: UnsetClock,
}

impl StartTimes {
    /// Notes the present time for a place that has counted nothing yet, unless it has a time that is or can become
    /// known.
    pub fn begin(&mut self, key: &str) {
        let is_correctable =
            self.unset.get(key).is_some_and(|time| time.clock.machine_boot == wall_clock::machine_boot());
        if is_correctable || self.get(key).is_some() {
            return;
        }
        self.known.remove(key);
        self.unset.remove(key);
        let now = wall_clock::date(wall_clock::now());
        let seconds = wall_clock::unix_ms(now.time) / 1000;
        match now.unset_clock {
            Some(clock) => {
                self.unset.insert(key.into(), UnsetTime { seconds, clock });
            }
            None => self.known.extend(text_of(seconds).map(|text| (key.into(), text))),
        }
    }

    /// Gives their true time to those that can have it now.
    pub fn correct(&mut self) {
        self.unset.retain(|key, time| {
            let corrected = time.corrected();
            let is_still_unset = corrected.is_none();
            self.known.extend(corrected.map(|text| (key.clone(), text)));
            is_still_unset
        });
    }

    /// Earlier releases stored whatever the clock said, so a stored time may be false too.
    pub fn get(&self, key: &str) -> Option<String> {
        let Some(text) = self.known.get(key) else { return self.unset.get(key)?.corrected() };
        let time = humantime::parse_rfc3339(text).ok()?;
        let is_in_the_future = wall_clock::is_set() && time > wall_clock::now() + MAX_AHEAD;
        (wall_clock::is_plausible(time) && !is_in_the_future).then(|| text.clone())
    }
}

impl UnsetTime {
    fn corrected(&self) -> Option<String> {
        text_of(self.seconds.checked_add(self.clock.correction_ms()? / 1000)?)
    }
}

/// Returns `None` for a time that RFC 3339 cannot hold, as a damaged file may give.
fn text_of(seconds: i64) -> Option<String> {
    let since_1970 = Duration::from_secs(seconds.try_into().ok()?);
    let time = (since_1970 <= wall_clock::LATEST).then(|| UNIX_EPOCH + since_1970)?;
    Some(humantime::format_rfc3339_seconds(time).to_string())
}
