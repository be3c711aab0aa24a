//! Reads the sums of a file that is lost. They stay packed, so they take about the memory that they took of the file.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::{Connection, Result};

use super::kind::Kind;
use super::migration;
use super::sums::{self, ALL_QUARTERS, Collector, QUARTERS_PER_DAY, RowKey, Sum};

/// One kind's sums of one day.
pub struct RescuedDay {
    pub kind: Arc<Kind>,
    pub day: i64,
    packed: Vec<u8>,
}

impl RescuedDay {
    /// The keys are the quarters.
    pub fn sums(&self) -> BTreeMap<i64, Sum> {
        // Only what can be unpacked is rescued.
        sums::unpack(self.day, &self.packed).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct RescuedSums {
    pub days: Vec<RescuedDay>,
    pub is_whole: bool,
}

impl RescuedSums {
    pub fn read(database: &Connection) -> Self {
        let Ok(kinds) = Kind::all(database) else { return Self::default() };
        let kinds: BTreeMap<i64, Arc<Kind>> = kinds.into_iter().map(|(id, kind)| (id, Arc::new(kind))).collect();
        let mut rows = BTreeMap::new();
        let mut is_whole = read_rows(database, "ASC", &mut rows).is_ok();
        if !is_whole {
            // The rows beyond a damaged page can still be reached from the other end.
            read_rows(database, "DESC", &mut rows).ok();
        }
        let mut days = Vec::new();
        for (RowKey { day, kind, .. }, packed) in rows {
            match kinds.get(&kind) {
                Some(kind) if sums::unpack(day, &packed).is_ok() => {
                    days.push(RescuedDay { kind: kind.clone(), day, packed });
                }
                _ => is_whole = false,
            }
        }
        let mut unsummed = Unsummed::default();
        is_whole &= migration::collect(database, &ALL_QUARTERS, &mut unsummed).is_ok();
        for ((day, kind), quarters) in unsummed.0 {
            days.push(RescuedDay { kind, day, packed: sums::pack(&quarters) });
        }
        Self { days, is_whole }
    }
}

fn read_rows(database: &Connection, order: &str, found: &mut BTreeMap<RowKey, Vec<u8>>) -> Result<()> {
    let mut query = database.prepare(&format!("SELECT day, kind, clock, quarters FROM sums ORDER BY day {order}"))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        found.insert(RowKey { day: row.get(0)?, kind: row.get(1)?, clock: row.get(2)? }, row.get(3)?);
    }
    Ok(())
}

/// The sums of the events that a migration had not reached, by day and kind, and then by quarter.
#[derive(Default)]
struct Unsummed(BTreeMap<(i64, Arc<Kind>), BTreeMap<i64, Sum>>);

impl Collector for Unsummed {
    type Group = Arc<Kind>;

    fn group_of(&mut self, kind: &Kind) -> Option<Arc<Kind>> {
        Some(Arc::new(kind.clone()))
    }

    fn add(&mut self, kind: &Arc<Kind>, quarter: i64, sum: Sum) {
        let day = quarter.div_euclid(QUARTERS_PER_DAY);
        self.0.entry((day, kind.clone())).or_default().entry(quarter).or_default().add(sum);
    }
}
