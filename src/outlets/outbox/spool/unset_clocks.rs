//! Remembers which of the spool's messages have their time from an unset clock, so that they can be sent with the
//! true one, also after a restart. Most spools never need the table, so it is made with its first row.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::outlets::outbox::in_memory::Entry;
use crate::outlets::outbox::message::Message;
use crate::util::wall_clock::{self, UnsetClock};

/// A row is about the marked messages from `first_number` to `last_number`.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS unset_clocks (
        first_number INTEGER PRIMARY KEY, last_number INTEGER NOT NULL,
        machine_boot TEXT NOT NULL, offset_ms INTEGER NOT NULL, correction_ms INTEGER)";

pub fn has_any(database: &Connection) -> Result<bool> {
    let has_table = database.table_exists(None, "unset_clocks")?;
    Ok(has_table && database.prepare_cached("SELECT 1 FROM unset_clocks")?.exists([])?)
}

/// Call this in the transaction that stores the entries.
pub fn note(database: &Connection, entries: &[Entry]) -> Result<()> {
    for run in entries.chunk_by(|a, b| a.message.unset_clock == b.message.unset_clock) {
        let Some(clock) = &run[0].message.unset_clock else { continue };
        let first = run[0].id.number as i64;
        let last = run[run.len() - 1].id.number as i64;
        database.execute_batch(SCHEMA)?;
        let extend = "UPDATE unset_clocks SET last_number = ? WHERE (machine_boot, offset_ms) = (?, ?)
            AND first_number = (SELECT max(first_number) FROM unset_clocks)";
        let extended = database.prepare_cached(extend)?.execute(params![last, clock.machine_boot, clock.offset_ms])?;
        if extended == 0 {
            let mut insert = database.prepare_cached("REPLACE INTO unset_clocks VALUES (?, ?, ?, ?, NULL)")?;
            insert.execute(params![first, last, clock.machine_boot, clock.offset_ms])?;
        }
    }
    Ok(())
}

/// Stores the corrections as they are known now, since the machine's next start would make them unknown again. A clock
/// that has first been set wrongly changes them.
pub fn store_corrections(database: &Connection) -> Result<()> {
    let machine_boot = wall_clock::machine_boot();
    let clock_from_zero = UnsetClock { machine_boot: machine_boot.into(), offset_ms: 0 };
    let Some(true_offset_ms) = clock_from_zero.correction_ms() else { return Ok(()) };
    let update = "UPDATE unset_clocks SET correction_ms = ?1 - offset_ms
        WHERE machine_boot = ?2 AND (correction_ms IS NULL OR abs(?1 - offset_ms - correction_ms) > ?3)";
    database.prepare_cached(update)?.execute(params![true_offset_ms, machine_boot, wall_clock::MIN_STEP_MS]).map(drop)
}

/// Returns a stored message with its true time, or else with the clock that it has its time from.
pub fn restore(database: &Connection, number: u64, message: Message) -> Result<Message> {
    let mut query = database.prepare_cached(
        "SELECT last_number, machine_boot, offset_ms, correction_ms FROM unset_clocks
         WHERE first_number <= ? ORDER BY first_number DESC LIMIT 1",
    )?;
    let row = query.query_row([number as i64], |row| <(i64, String, i64, Option<i64>)>::try_from(row)).optional()?;
    let Some((last_number, machine_boot, offset_ms, correction_ms)) = row else { return Ok(message) };
    Ok(match correction_ms {
        _ if number as i64 > last_number => message,
        Some(correction_ms) => message.redated(correction_ms).unwrap_or(message),
        None => Message { unset_clock: Some(UnsetClock { machine_boot, offset_ms }), ..message },
    })
}

/// Forgets all that is about no message from `first` to `last`.
pub fn keep_only(database: &Connection, first: i64, last: i64) -> Result<()> {
    database.execute("DELETE FROM unset_clocks WHERE last_number < ? OR first_number > ?", [first, last]).map(drop)
}
