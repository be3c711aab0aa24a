//! Adds the sums up by the hour.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;

use super::kind::Kind;
use super::moment::Moment;
use super::query::Filter;
use super::sums::{Collector, QUARTER_MS, Sum, quarter_of};
use super::whole_since::WholeSince;
use crate::error::{Error, Result, refuse};

/// The hours of one answer times its groups may be this many, which is about 30 MiB of JSON.
const MAX_GROUP_HOURS: usize = 250_000;

/// A field by which an hour can be split. It is always split by the label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Event,
    Model,
    Camera,
    Label,
    Place,
    Direction,
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.trim() {
            "event" => Self::Event,
            "model" => Self::Model,
            "camera" => Self::Camera,
            "label" => Self::Label,
            "place" => Self::Place,
            "direction" => Self::Direction,
            _ => refuse!("give event, model, camera, label, place or direction, or several with commas"),
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Counts {
    /// Those that have any events, the newest first.
    pub hours: Vec<Hour>,
    #[serde(skip_serializing_if = "WholeSince::lacks_nothing")]
    pub whole_since: WholeSince,
}

#[derive(Debug, Serialize)]
pub struct Hour {
    pub start: Moment,
    pub labels: BTreeMap<Arc<str>, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub key: Arc<GroupKey>,
    pub count: u64,
    #[serde(flatten)]
    pub stays: Option<Stays>,
}

/// A field is `None` if the hours are not split by it, or the events lack it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct GroupKey {
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    camera: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    direction: Option<String>,
    label: Arc<str>,
}

/// The stays in zones that ended within the hour.
#[derive(Debug, Serialize)]
pub struct Stays {
    pub stays: u64,
    pub seconds: f64,
    pub longest_s: f64,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    sum: Sum,
    stays: u64,
}

/// Where the sums of one kind go.
pub struct Column {
    index: usize,
    ends_a_stay: bool,
}

/// `since` and `until` are widened to quarters of an hour, and hours are counted from `since`.
pub struct HourTally<'a> {
    filter: &'a Filter,
    by: &'a [Field],
    first_quarter: i64,
    /// The index of each group in the cells of an hour.
    indexes: BTreeMap<Arc<GroupKey>, usize>,
    /// The key is the hour's first quarter.
    hours: BTreeMap<i64, Vec<Cell>>,
}

impl<'a> HourTally<'a> {
    pub fn new(filter: &'a Filter, by: &'a [Field]) -> Self {
        let first_quarter = quarter_of(Moment(filter.times().start));
        Self { filter, by, first_quarter, indexes: BTreeMap::new(), hours: BTreeMap::new() }
    }

    fn is_too_large(&self) -> bool {
        !self.by.is_empty() && self.hours.len() * self.indexes.len() > MAX_GROUP_HOURS
    }

    pub fn into_hours(self) -> Result<Vec<Hour>> {
        if self.is_too_large() {
            refuse!("that would be too many groups for one answer. Give a shorter period, or fewer fields in `by`");
        }
        Ok(self.hours.iter().rev().map(|(quarter, cells)| self.hour(*quarter, cells)).collect())
    }

    fn hour(&self, quarter: i64, cells: &[Cell]) -> Hour {
        let start = Moment(quarter.saturating_mul(QUARTER_MS));
        let mut hour = Hour { start, labels: BTreeMap::new(), groups: Vec::new() };
        for (key, index) in &self.indexes {
            let Some(Cell { sum, stays }) = cells.get(*index).filter(|cell| cell.sum.count > 0) else { continue };
            *hour.labels.entry(key.label.clone()).or_default() += sum.count;
            if !self.by.is_empty() {
                let seconds = sum.total_ms as f64 / 1e3;
                let longest_s = sum.longest_ms as f64 / 1e3;
                let stays = (*stays > 0).then_some(Stays { stays: *stays, seconds, longest_s });
                hour.groups.push(Group { key: key.clone(), count: sum.count, stays });
            }
        }
        hour
    }
}

impl Collector for HourTally<'_> {
    type Group = Column;

    fn group_of(&mut self, kind: &Kind) -> Option<Column> {
        if !self.filter.matches(kind) {
            return None;
        }
        let part = |field, value: &String| (self.by.contains(&field) && !value.is_empty()).then(|| value.clone());
        let key = GroupKey {
            event: part(Field::Event, &kind.event),
            model: part(Field::Model, &kind.model),
            camera: part(Field::Camera, &kind.camera),
            place: part(Field::Place, &kind.place),
            direction: part(Field::Direction, &kind.direction),
            label: kind.counted_as().into(),
        };
        let next_index = self.indexes.len();
        let index = *self.indexes.entry(Arc::new(key)).or_insert(next_index);
        Some(Column { index, ends_a_stay: kind.ends_a_stay() })
    }

    fn add(&mut self, column: &Column, quarter: i64, sum: Sum) {
        if self.is_too_large() {
            return;
        }
        let cells = self.hours.entry(quarter - (quarter - self.first_quarter) % 4).or_default();
        if cells.len() <= column.index {
            cells.resize(column.index + 1, Cell::default());
        }
        let cell = &mut cells[column.index];
        cell.sum.add(sum);
        if column.ends_a_stay {
            cell.stays += sum.count;
        }
    }
}
