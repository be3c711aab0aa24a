//! Sums that are not stored with their events, because those were dropped or cannot be stored yet.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rusqlite::{Connection, Result};

use super::kind::Kind;
use super::moment::Moment;
use super::record::Record;
use super::rescued_sums::RescuedDay;
use super::sums::{Collector, QUARTER_MS, QUARTERS_PER_DAY, Sum, SumBatch, quarter_of};
use super::unset_clocks;
use super::whole_since::WholeSince;
use crate::util::sqlite::PAGE_BYTES;
use crate::util::wall_clock::UnsetClock;

/// This many take about 12 MiB, and last 50 kinds of event for 40 days.
const MAX_SUMS: usize = 200_000;
/// A sum is taken to cost a transaction this many bytes.
const SUM_BYTES: u64 = 256;

#[derive(Default)]
pub struct UnsavedSums {
    by_clock: Vec<OfClock>,
    length: usize,
    /// These are of a lost file, whose size bounds them. They are written after the others, the newest first.
    rescued: Vec<RescuedDay>,
    /// The events whose sums there was no room for here either.
    pub dropped: u64,
}

struct OfClock {
    clock: Option<UnsetClock>,
    /// The inner key is the quarter.
    sums: BTreeMap<Kind, BTreeMap<i64, Sum>>,
    whole_since: WholeSince,
}

impl OfClock {
    fn iter(&self) -> impl Iterator<Item = (&Kind, i64, Sum)> {
        self.sums.iter().flat_map(|(kind, quarters)| quarters.iter().map(move |(quarter, sum)| (kind, *quarter, *sum)))
    }
}

impl UnsavedSums {
    pub fn of_lost_file(rescued: Vec<RescuedDay>) -> Self {
        Self { rescued, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.by_clock.is_empty() && self.rescued.is_empty()
    }

    /// Returns how many events it holds the sums of.
    pub fn events(&self) -> u64 {
        let rescued = self.rescued.iter().flat_map(|day| day.sums().into_values());
        self.by_clock.iter().flat_map(OfClock::iter).map(|(_, _, sum)| sum).chain(rescued).map(|sum| sum.count).sum()
    }

    /// Takes the event's share of the sums from it, unless that has been done.
    pub fn take_from(&mut self, record: &mut Record) {
        if let Some(sum) = record.sum.take() {
            self.add_for(record.unset_clock.as_ref(), &record.kind, quarter_of(record.time), sum);
        }
    }

    pub fn note_missing(&mut self, clock: Option<&UnsetClock>, whole_since: WholeSince) {
        self.of_clock(clock).whole_since.merge(whole_since);
    }

    pub fn whole_since(&self) -> WholeSince {
        let mut whole_since = WholeSince::default();
        for of_clock in &self.by_clock {
            whole_since.merge(of_clock.whole_since);
        }
        whole_since
    }

    pub fn merge(&mut self, other: Self) {
        self.dropped += other.dropped;
        self.rescued.extend(other.rescued);
        for of_clock in other.by_clock {
            self.note_missing(of_clock.clock.as_ref(), of_clock.whole_since);
            for (kind, quarter, sum) in of_clock.iter() {
                self.add_for(of_clock.clock.as_ref(), kind, quarter, sum);
            }
        }
    }

    pub fn collect(&self, quarters: &RangeInclusive<i64>, collector: &mut impl Collector) {
        for (kind, sums) in self.by_clock.iter().flat_map(|of_clock| &of_clock.sums) {
            let Some(group) = collector.group_of(kind) else { continue };
            for (quarter, sum) in sums.iter().filter(|(quarter, _)| quarters.contains(*quarter)) {
                collector.add(&group, *quarter, *sum);
            }
        }
        let days = quarters.start() / QUARTERS_PER_DAY..=quarters.end() / QUARTERS_PER_DAY;
        for day in self.rescued.iter().filter(|rescued| days.contains(&rescued.day)) {
            let Some(group) = collector.group_of(&day.kind) else { continue };
            for (quarter, sum) in day.sums().into_iter().filter(|(quarter, _)| quarters.contains(quarter)) {
                collector.add(&group, quarter, sum);
            }
        }
    }

    /// Writes as many of the first as suit a transaction of that size. Returns how many, for `remove_first`.
    pub fn write_first(&self, database: &Connection, bytes: u64) -> Result<usize> {
        let Some(first) = self.by_clock.first() else { return self.write_rescued(database, bytes) };
        let clock = unset_clocks::id_of(database, first.clock.as_ref())?;
        first.whole_since.save(database, clock)?;
        let mut batch = SumBatch::default();
        let mut count = 0;
        for (kind, quarter, sum) in first.iter().take((bytes / SUM_BYTES).max(1) as usize) {
            batch.add(kind.id(database)?, clock, quarter, sum);
            count += 1;
        }
        batch.add_to(database)?;
        Ok(count)
    }

    fn write_rescued(&self, database: &Connection, bytes: u64) -> Result<usize> {
        let count = self.rescued.len().min((bytes / PAGE_BYTES).max(1) as usize);
        let mut batch = SumBatch::default();
        for day in self.rescued.iter().rev().take(count) {
            let kind = day.kind.id(database)?;
            for (quarter, sum) in day.sums() {
                batch.add(kind, 0, quarter, sum);
            }
        }
        batch.add_to(database)?;
        Ok(count)
    }

    pub fn remove_first(&mut self, count: usize) {
        let Some(first) = self.by_clock.first_mut() else {
            self.rescued.truncate(self.rescued.len() - count);
            return;
        };
        for _ in 0..count {
            let Some(mut of_kind) = first.sums.first_entry() else { break };
            of_kind.get_mut().pop_first();
            if of_kind.get().is_empty() {
                of_kind.remove();
            }
        }
        self.length -= count;
        if first.sums.is_empty() {
            self.by_clock.remove(0);
        }
    }

    fn add_for(&mut self, clock: Option<&UnsetClock>, kind: &Kind, quarter: i64, sum: Sum) {
        let has_room = self.length < MAX_SUMS;
        let of_clock = self.of_clock(clock);
        if let Some(known) = of_clock.sums.get_mut(kind).and_then(|quarters| quarters.get_mut(&quarter)) {
            known.add(sum);
        } else if has_room {
            of_clock.sums.entry(kind.clone()).or_default().insert(quarter, sum);
            self.length += 1;
        } else {
            let end = Moment(quarter.saturating_mul(QUARTER_MS)).shifted(QUARTER_MS - 1);
            of_clock.whole_since.merge(WholeSince::after_sum(end));
            self.dropped += sum.count;
        }
    }

    fn of_clock(&mut self, clock: Option<&UnsetClock>) -> &mut OfClock {
        let known = self.by_clock.iter().position(|of_clock| of_clock.clock.as_ref() == clock);
        let index = known.unwrap_or(self.by_clock.len());
        if known.is_none() {
            self.by_clock.push(OfClock {
                clock: clock.cloned(),
                sums: BTreeMap::new(),
                whole_since: WholeSince::default(),
            });
        }
        &mut self.by_clock[index]
    }
}
