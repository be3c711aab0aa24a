//! Reads the events that one transaction is to change.

use std::collections::BTreeMap;

use rusqlite::{Connection, Params, Result};

use super::kind::Kind;
use super::moment::Moment;
use super::record::stored_bytes;
use crate::util::sqlite::damage;

pub struct StoredEvent {
    pub id: i64,
    pub time: Moment,
    pub kind: i64,
    pub clock: i64,
    pub json: String,
}

impl StoredEvent {
    /// Reads the first of those that meet the SQL `condition`, until their texts fill `bytes`, but at least one.
    pub fn read(database: &Connection, condition: &str, parameters: impl Params, bytes: u64) -> Result<Vec<Self>> {
        let query = format!("0 FROM events WHERE {condition} ORDER BY id");
        Self::select(database, &query, parameters, bytes)
    }

    /// Reads the first up to that id, until they fill `bytes` together with their snapshots.
    pub fn oldest(database: &Connection, last_id: i64, bytes: u64) -> Result<Vec<Self>> {
        let query = "ifnull(length(jpeg), 0) FROM events LEFT JOIN snapshots USING (id) WHERE id <= ? ORDER BY id";
        Self::select(database, query, [last_id], bytes)
    }

    /// As `oldest`, for those that have a snapshot.
    pub fn oldest_with_snapshots(database: &Connection, bytes: u64) -> Result<Vec<Self>> {
        let query = "length(jpeg) FROM snapshots CROSS JOIN events USING (id) ORDER BY snapshots.id";
        Self::select(database, query, [], bytes)
    }

    /// `rest` goes on with the size of the snapshot.
    fn select(database: &Connection, rest: &str, parameters: impl Params, enough: u64) -> Result<Vec<Self>> {
        let mut query = database.prepare_cached(&format!("SELECT id, time_ms, kind, clock, json, {rest}"))?;
        let mut rows = query.query(parameters)?;
        let mut events = Vec::new();
        let mut bytes = 0;
        while let Some(row) = rows.next()? {
            let event = Self {
                id: row.get(0)?,
                time: Moment(row.get(1)?),
                kind: row.get(2)?,
                clock: row.get(3)?,
                json: String::from_utf8_lossy(row.get_ref(4)?.as_bytes()?).into(),
            };
            bytes += stored_bytes(event.json.len() + row.get::<_, u32>(5)? as usize);
            events.push(event);
            if bytes >= enough {
                break;
            }
        }
        Ok(events)
    }

    pub fn kind_in<'a>(&self, kinds: &'a BTreeMap<i64, Kind>) -> Result<&'a Kind> {
        kinds.get(&self.kind).ok_or_else(|| damage("an event is of no known kind"))
    }
}
