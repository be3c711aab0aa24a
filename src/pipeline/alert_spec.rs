//! An alert as the user has asked for it.

use std::collections::BTreeSet;
use std::fmt;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use crate::schedule::Seconds;
use crate::util::wall_clock;
use crate::vision::{ClassChoice, KM_PER_HOUR, PlaceName, comparable, rounded};

#[derive(Clone, Debug, PartialEq)]
pub struct AlertSpec {
    pub name: String,
    pub trigger: Trigger,
    /// There is at least one.
    pub sites: Vec<AlertSite>,
    /// `None` is every class.
    pub classes: Option<Vec<ClassChoice>>,
    pub attribute: Option<AttributeFilter>,
    pub between: Option<Hours>,
    /// After it has been raised on a camera, it is not raised there again for this long.
    pub cooldown: Seconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Stays(Seconds),
    MoreThan(usize),
    /// `None` is either direction.
    Crosses(Option<&'static str>),
    /// In metres a second.
    FasterThan(f64),
}

/// Somewhere that an alert watches.
#[derive(Clone, Debug, PartialEq)]
pub struct AlertSite {
    pub camera: String,
    /// `None` is the whole picture.
    pub place: Option<PlaceName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AttributeFilter {
    /// The name of the cascade whose answer counts.
    pub cascade: String,
    /// Each is in the form that `comparable` gives.
    pub values: BTreeSet<String>,
    /// It is a `one_of`, and otherwise a `none_of`.
    pub wants_listed: bool,
}

/// A span of each day, which may run over midnight.
#[derive(Clone, Debug, PartialEq)]
pub struct Hours {
    pub from: Time,
    pub until: Time,
    pub zone: TimeZone,
}

impl Trigger {
    pub const KEYS: [&str; 4] = ["stays", "more_than", "crosses", "faster_than"];

    pub fn key(self) -> &'static str {
        match self {
            Self::Stays(_) => "stays",
            Self::MoreThan(_) => "more_than",
            Self::Crosses(_) => "crosses",
            Self::FasterThan(_) => "faster_than",
        }
    }

    /// Returns whether an `alert_ended` follows its `alert`.
    pub fn has_an_end(self) -> bool {
        matches!(self, Self::Stays(_) | Self::MoreThan(_))
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stays(seconds) => write!(f, "a stay of {seconds} s"),
            Self::MoreThan(count) => write!(f, "more than {count}"),
            Self::Crosses(Some(direction)) => write!(f, "a crossing {direction}"),
            Self::Crosses(None) => write!(f, "a crossing"),
            Self::FasterThan(speed) => write!(f, "over {} km/h", rounded(speed * KM_PER_HOUR)),
        }
    }
}

impl fmt::Display for AlertSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "the {} {} on {}", place.kind(), place.name(), self.camera),
            None => write!(f, "all of {}", self.camera),
        }
    }
}

impl AttributeFilter {
    /// What has never been read is on no list.
    pub fn passes(&self, value: Option<&str>) -> bool {
        value.is_some_and(|value| self.values.contains(&comparable(value))) == self.wants_listed
    }
}

impl Hours {
    /// While the clock is not set, any time may be within them. An alert too many is better than one that is lost.
    pub fn include(&self, time: SystemTime) -> bool {
        let dated = wall_clock::date(time);
        let (Ok(moment), None) = (Timestamp::try_from(dated.time), dated.unset_clock) else { return true };
        let time_of_day = self.zone.to_datetime(moment).time();
        if self.from < self.until {
            (self.from..self.until).contains(&time_of_day)
        } else {
            !(self.until..self.from).contains(&time_of_day)
        }
    }
}
