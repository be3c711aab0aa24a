//! The sums: for each kind of event and each quarter of an hour, how many there were and how long their stays took.
//!
//! A row holds one kind's whole day. Sums are kept for ever, and this makes them several times smaller, and faster to
//! read, than a row for each quarter would.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::kind::Kind;
use super::moment::Moment;
use crate::util::sqlite::{self, damage};

/// Every time zone is a whole number of quarters of an hour from UTC.
pub const QUARTER_MS: i64 = 15 * 60 * 1000;
pub const QUARTERS_PER_DAY: i64 = 96;
pub const ALL_QUARTERS: RangeInclusive<i64> = 0..=i64::MAX / QUARTER_MS - 1;

pub fn quarter_of(time: Moment) -> i64 {
    time.0.div_euclid(QUARTER_MS)
}

/// A stay counts in the quarter in which it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    pub count: u64,
    pub total_ms: u64,
    pub longest_ms: u64,
}

impl Sum {
    /// `stay_s` is 0 for an event that ends no stay.
    pub fn of_one(stay_s: f64) -> Self {
        let stay_ms = (stay_s * 1e3).round() as u64;
        Self { count: 1, total_ms: stay_ms, longest_ms: stay_ms }
    }

    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.total_ms = self.total_ms.saturating_add(other.total_ms);
        self.longest_ms = self.longest_ms.max(other.longest_ms);
    }

    /// If the longest stay is among those that are taken away, what is left of it is only an upper bound.
    fn subtract(&mut self, other: Self) {
        self.count = self.count.saturating_sub(other.count);
        self.total_ms = self.total_ms.saturating_sub(other.total_ms);
        self.longest_ms = self.longest_ms.min(self.total_ms);
    }
}

/// The column `quarters`, as Protocol Buffers. The lists run side by side, and the last two are empty without stays.
#[derive(Message)]
struct PackedDay {
    #[prost(uint32, repeated, tag = "1")]
    quarters: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    counts: Vec<u64>,
    #[prost(uint64, repeated, tag = "3")]
    totals_ms: Vec<u64>,
    #[prost(uint64, repeated, tag = "4")]
    longest_ms: Vec<u64>,
}

impl PackedDay {
    fn of(quarters: &BTreeMap<i64, Sum>) -> Self {
        let has_stays = quarters.values().any(|sum| sum.total_ms > 0);
        let mut packed = Self::default();
        for (quarter, sum) in quarters {
            packed.quarters.push(quarter.rem_euclid(QUARTERS_PER_DAY) as u32);
            packed.counts.push(sum.count);
            if has_stays {
                packed.totals_ms.push(sum.total_ms);
                packed.longest_ms.push(sum.longest_ms);
            }
        }
        packed
    }

    /// This reuses the lists, since a query reads thousands of rows.
    fn read(&mut self, bytes: &[u8]) -> Result<()> {
        self.clear();
        self.merge(bytes).map_err(|_| damage("its sums cannot be read"))
    }

    fn sums(&self, day: i64) -> impl Iterator<Item = (i64, Sum)> {
        self.quarters.iter().enumerate().map(move |(index, quarter)| {
            let value = |list: &[u64]| list.get(index).copied().unwrap_or(0);
            let sum = Sum {
                count: value(&self.counts),
                total_ms: value(&self.totals_ms),
                longest_ms: value(&self.longest_ms),
            };
            (day.saturating_mul(QUARTERS_PER_DAY).saturating_add(i64::from(*quarter)), sum)
        })
    }
}

/// The keys are the quarters, which must all be of one day.
pub fn pack(quarters: &BTreeMap<i64, Sum>) -> Vec<u8> {
    PackedDay::of(quarters).encode_to_vec()
}

pub fn unpack(day: i64, bytes: &[u8]) -> Result<BTreeMap<i64, Sum>> {
    let mut packed = PackedDay::default();
    packed.read(bytes)?;
    Ok(packed.sums(day).collect())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKey {
    pub day: i64,
    pub kind: i64,
    pub clock: i64,
}

impl RowKey {
    fn read(self, database: &Connection) -> Result<BTreeMap<i64, Sum>> {
        let mut query = database.prepare_cached("SELECT quarters FROM sums WHERE (day, kind, clock) = (?, ?, ?)")?;
        let bytes: Option<Vec<u8>> = query.query_row([self.day, self.kind, self.clock], |row| row.get(0)).optional()?;
        unpack(self.day, &bytes.unwrap_or_default())
    }

    fn write(self, database: &Connection, quarters: &BTreeMap<i64, Sum>) -> Result<()> {
        let Self { day, kind, clock } = self;
        if quarters.is_empty() {
            let delete = "DELETE FROM sums WHERE (day, kind, clock) = (?, ?, ?)";
            return database.prepare_cached(delete)?.execute([day, kind, clock]).map(drop);
        }
        let mut replace = database.prepare_cached("REPLACE INTO sums VALUES (?, ?, ?, ?)")?;
        replace.execute(params![day, kind, clock, pack(quarters)]).map(drop)
    }
}

/// Sums that are gathered during a transaction, so that each row is written once.
#[derive(Default)]
pub struct SumBatch(BTreeMap<RowKey, BTreeMap<i64, Sum>>);

impl SumBatch {
    /// `kind` and `clock` are ids.
    pub fn add(&mut self, kind: i64, clock: i64, quarter: i64, sum: Sum) {
        let key = RowKey { day: quarter.div_euclid(QUARTERS_PER_DAY), kind, clock };
        self.0.entry(key).or_default().entry(quarter).or_default().add(sum);
    }

    pub fn add_to(self, database: &Connection) -> Result<()> {
        self.apply(database, Sum::add)
    }

    pub fn subtract_from(self, database: &Connection) -> Result<()> {
        self.apply(database, Sum::subtract)
    }

    fn apply(self, database: &Connection, change: fn(&mut Sum, Sum)) -> Result<()> {
        for (key, quarters) in self.0 {
            let mut stored = key.read(database)?;
            for (quarter, sum) in quarters {
                change(stored.entry(quarter).or_default(), sum);
            }
            stored.retain(|_, sum| sum.count > 0);
            key.write(database, &stored)?;
        }
        Ok(())
    }
}

/// Moves up to `max_rows` of an unset clock's sums to the quarters that their middles truly lie in. Returns whether any
/// were left to move.
pub fn redate(database: &Connection, clock: i64, correction_ms: i64, max_rows: i64) -> Result<bool> {
    let mut query = database.prepare_cached("SELECT day, kind FROM sums WHERE clock = ? LIMIT ?")?;
    let keys = query.query_map([clock, max_rows], |row| Ok(RowKey { day: row.get(0)?, kind: row.get(1)?, clock }))?;
    let keys: Vec<RowKey> = keys.collect::<Result<_>>()?;
    let mut moved = SumBatch::default();
    for key in &keys {
        for (quarter, sum) in key.read(database)? {
            let middle = Moment(quarter.saturating_mul(QUARTER_MS)).shifted(QUARTER_MS / 2);
            moved.add(key.kind, 0, quarter_of(middle.shifted(correction_ms)), sum);
        }
        key.write(database, &BTreeMap::new())?;
    }
    moved.add_to(database)?;
    Ok(!keys.is_empty())
}

/// Takes the sums that a reading finds.
pub trait Collector {
    type Group;

    /// Returns `None` for a kind that is not wanted.
    fn group_of(&mut self, kind: &Kind) -> Option<Self::Group>;

    fn add(&mut self, group: &Self::Group, quarter: i64, sum: Sum);
}

pub fn collect<C: Collector>(database: &Connection, quarters: &RangeInclusive<i64>, collector: &mut C) -> Result<()> {
    let kinds = Kind::all(database)?;
    let groups: BTreeMap<i64, C::Group> =
        kinds.iter().filter_map(|(id, kind)| Some((*id, collector.group_of(kind)?))).collect();
    let mut query = database.prepare_cached("SELECT day, kind, quarters FROM sums WHERE day BETWEEN ? AND ?")?;
    let mut rows = query.query([quarters.start(), quarters.end()].map(|end| end.div_euclid(QUARTERS_PER_DAY)))?;
    let mut packed = PackedDay::default();
    while let Some(row) = rows.next()? {
        let Some(group) = groups.get(&row.get(1)?) else { continue };
        packed.read(row.get_ref(2)?.as_blob()?)?;
        for (quarter, sum) in packed.sums(row.get(0)?).filter(|(quarter, _)| quarters.contains(quarter)) {
            collector.add(group, quarter, sum);
        }
    }
    Ok(())
}

/// Returns what the sums take of the file. It reads them all.
pub fn bytes(database: &Connection) -> Result<u64> {
    sqlite::number(database, "SELECT pgsize FROM dbstat WHERE name = 'sums' AND aggregate = TRUE")
}

/// Only the history in memory does this, since it has no other way to stay within its size.
pub fn delete_oldest_day(database: &Connection) -> Result<bool> {
    Ok(database.execute("DELETE FROM sums WHERE day = (SELECT min(day) FROM sums)", [])? > 0)
}
