//! Today's counts at each zone and line. They are read from the sums and then kept in memory, so that the status
//! never waits for the disk.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::tz::TimeZone;

use super::kind::Kind;
use super::moment::Moment;
use super::record::Record;
use super::report::{Movement, Period, Traffic};
use super::sums::{Collector, Sum, quarter_of};
use crate::pipeline::DayCounts;
use crate::vision::PlaceName;

/// The model's name, and the place. Counts follow a place from camera to camera, as its totals do.
type PlaceKey = (String, PlaceName);

#[derive(Clone)]
pub struct Today {
    pub quarters: RangeInclusive<i64>,
    since: Moment,
    places: BTreeMap<PlaceKey, Traffic>,
}

impl Today {
    /// Returns the present day, with no counts yet.
    pub fn new(now: Moment, zone: &TimeZone) -> Option<Self> {
        let midnight = Period::Day.start(now, zone)?;
        let next_midnight = midnight.tomorrow().and_then(|day| day.start_of_day()).ok()?;
        let [since, end] = [midnight, next_midnight].map(|time| Moment(time.timestamp().as_millisecond()));
        Some(Self { quarters: quarter_of(since)..=quarter_of(end) - 1, since, places: BTreeMap::new() })
    }

    /// Says that nothing is known from before that time.
    pub fn begin_at(&mut self, time: Option<Moment>) {
        self.since = self.since.max(time.unwrap_or(self.since));
    }

    /// Adds an event that is not in the sums yet.
    pub fn add_record(&mut self, record: &Record) {
        let quarter = quarter_of(record.time);
        if let (Some(sum), Some(group)) = (record.sum, self.group_of(&record.kind))
            && self.quarters.contains(&quarter)
        {
            self.add(&group, quarter, sum);
        }
    }

    pub fn counts(&self, model: &str, place: PlaceName) -> DayCounts {
        let traffic = self.places.get(&(model.into(), place)).copied().unwrap_or_default();
        DayCounts {
            inward: traffic.inward,
            outward: traffic.outward,
            mean_stay_s: traffic.mean_stay_s(),
            longest_stay_s: traffic.longest_stay_s(),
            since: self.since.to_string(),
        }
    }
}

impl Collector for Today {
    type Group = (Movement, PlaceKey);

    fn group_of(&mut self, kind: &Kind) -> Option<Self::Group> {
        Movement::of(kind).map(|(movement, place)| (movement, (kind.model.clone(), place)))
    }

    fn add(&mut self, (movement, key): &Self::Group, _quarter: i64, sum: Sum) {
        self.places.entry(key.clone()).or_default().add(*movement, sum);
    }
}
