//! Tells which rows of a table are too old, without trusting the wall clock. The rows must have rising ids.
//!
//! All that it knows is in two small tables of the same database, so it follows commits and rollbacks.
//!
//! 1. Call `open` once the database is open.
//! 2. Call `note` in each transaction that adds rows.
//! 3. Call `expired` about once a second, and delete or strip the rows up to the id that it returns.
//! 4. Call `forget` once those rows are dealt with, or have gone for any other reason.

mod clock;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, Result, params};

use self::clock::AgeClock;
pub use self::clock::Clocks;
use crate::util::wall_clock::{self, unix_ms};

/// A mark says that the rows up to `last_id` were stored by `stored_ms` of the `AgeClock`. It has `dated_ms` while the
/// wall clock has yet to tell how much older than that they are.
pub const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS age_marks (last_id INTEGER PRIMARY KEY, stored_ms INTEGER NOT NULL, dated_ms INTEGER);
    CREATE TABLE IF NOT EXISTS age_clock (id INTEGER PRIMARY KEY, json TEXT NOT NULL);";
/// Rows that are stored close together share a mark. They expire late by at most this part of the maximum age.
const MARKS_PER_MAX_AGE: u32 = 256;
const MAX_MARK_INTERVAL: Duration = Duration::from_secs(3600);
/// The clock is saved this often while no rows are added, so that a power cut loses little running time.
const SAVE_INTERVAL_MS: i64 = 10 * 60 * 1000;

/// Makes its tables if they are missing. `last_id` is the highest id of the rows that are there, if any are. Rows that it
/// has not been told of count as stored now.
pub fn open(database: &Connection, last_id: Option<i64>, now: &Clocks) -> Result<()> {
    database.execute_batch(SCHEMA)?;
    let Some(last_id) = last_id else { return forget(database, i64::MAX) };
    let last_marked: Option<i64> = database.query_row("SELECT max(last_id) FROM age_marks", [], |row| row.get(0))?;
    if last_marked >= Some(last_id) {
        return Ok(());
    }
    in_transaction(database, || {
        let clock = advance(database, now)?;
        insert_mark(database, last_id, clock.now_ms, None)
    })
}

/// Notes that the rows `ids` have just been added. Ids may start again from a lower one once the table is empty.
pub fn note(database: &Connection, ids: RangeInclusive<i64>, max_age: Option<Duration>, now: &Clocks) -> Result<()> {
    let interval = max_age.map_or(MAX_MARK_INTERVAL, |max_age| (max_age / MARKS_PER_MAX_AGE).min(MAX_MARK_INTERVAL));
    let interval_ms = (interval.as_millis() as i64).max(1);
    in_transaction(database, || {
        let clock = advance(database, now)?;
        let interval_start = clock.now_ms - clock.now_ms % interval_ms;
        database.prepare_cached("DELETE FROM age_marks WHERE last_id >= ?")?.execute([ids.start()])?;
        // The new mark takes the place of the last one, unless an interval or a boot has begun since.
        let superseded = "DELETE FROM age_marks
             WHERE last_id = (SELECT max(last_id) FROM age_marks) AND stored_ms >= ? AND dated_ms IS NULL";
        database.prepare_cached(superseded)?.execute([interval_start.max(clock.boot_ms)])?;
        insert_mark(database, *ids.end(), clock.now_ms, None)
    })
}

/// Notes that the rows up to `last_id`, which were there before `open` was first called, are dated `latest` or earlier.
/// Call it in the order of the ids. The dates count once the wall clock has held, and only if they can be believed.
pub fn note_dates(database: &Connection, last_id: i64, latest: SystemTime, now: &Clocks) -> Result<()> {
    in_transaction(database, || {
        let clock = advance(database, now)?;
        // Rows that were stored later are not older, whatever their dates say.
        let earlier: Option<i64> = database.query_row("SELECT max(dated_ms) FROM age_marks", [], |row| row.get(0))?;
        let dated_ms = unix_ms(latest).max(earlier.unwrap_or(0));
        insert_mark(database, last_id, clock.now_ms, Some(dated_ms))
    })
}

/// Returns the id up to which all rows are older than `max_age`, if any are that have not been forgotten.
///
/// Call it without a `max_age` too, so that the ages are right when a reload sets one. It writes when the wall clock
/// has changed and otherwise every ten minutes, but never while there are no rows.
pub fn expired(database: &Connection, max_age: Option<Duration>, now: &Clocks) -> Result<Option<i64>> {
    let has_marks = database.prepare_cached("SELECT 1 FROM age_marks")?.exists([])?;
    if !has_marks {
        return Ok(None);
    }
    let clock = in_transaction(database, || advance(database, now))?;
    let Some(max_age) = max_age else { return Ok(None) };
    let too_old = clock.now_ms.saturating_sub(i64::try_from(max_age.as_millis()).unwrap_or(i64::MAX));
    let mut query = database.prepare_cached("SELECT max(last_id) FROM age_marks WHERE stored_ms <= ?")?;
    query.query_row([too_old], |row| row.get(0))
}

/// Forgets the rows up to that id, so that `expired` does not return them again.
pub fn forget(database: &Connection, last_id: i64) -> Result<()> {
    database.prepare_cached("DELETE FROM age_marks WHERE last_id <= ?")?.execute([last_id]).map(drop)
}

fn insert_mark(database: &Connection, last_id: i64, stored_ms: i64, dated_ms: Option<i64>) -> Result<()> {
    let insert = "INSERT INTO age_marks VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET dated_ms = excluded.dated_ms";
    database.prepare_cached(insert)?.execute(params![last_id, stored_ms, dated_ms]).map(drop)
}

/// Joins the caller's transaction, if there is one.
fn in_transaction<T>(database: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if !database.is_autocommit() {
        return work();
    }
    let transaction = database.unchecked_transaction()?;
    let value = work()?;
    transaction.commit()?;
    Ok(value)
}

/// Brings the stored clock up to now, and ages the marks by what the wall clock has shown since.
fn advance(database: &Connection, now: &Clocks) -> Result<AgeClock> {
    let json: Option<String> =
        database.prepare_cached("SELECT json FROM age_clock")?.query_row([], |row| row.get(0)).optional()?;
    let saved = json.map(|json| serde_json::from_str::<AgeClock>(&json)).transpose();
    let saved = saved.map_err(|_| super::damage("its record of ages cannot be read"))?;
    let mut clock = saved.clone().unwrap_or_else(|| AgeClock::new(now));
    if !clock.is_in_boot_of(now) {
        let last_mark: Option<i64> =
            database.query_row("SELECT max(stored_ms) FROM age_marks", [], |row| row.get(0))?;
        clock.resume_after_boot(last_mark.unwrap_or(0), now);
    }
    clock.advance(now);
    for downtime in clock.take_confirmed_downtimes() {
        let update = "UPDATE age_marks SET stored_ms = stored_ms - ? WHERE stored_ms < ?";
        database.execute(update, [downtime.length_ms, downtime.ended_ms])?;
    }
    if now.wall.is_some()
        && let Some(wall) = clock.held_wall_time()
    {
        apply_dates(database, clock.now_ms, wall)?;
    }
    let is_saved = |saved: &AgeClock| clock.knows_the_same_as(saved) && clock.now_ms - saved.now_ms < SAVE_INTERVAL_MS;
    if !saved.as_ref().is_some_and(is_saved) {
        database.execute("REPLACE INTO age_clock VALUES (1, ?)", [crate::util::json::to_json(&clock)])?;
    }
    Ok(clock)
}

fn apply_dates(database: &Connection, now_ms: i64, wall: SystemTime) -> Result<()> {
    let mut oldest =
        database.prepare_cached("SELECT last_id, dated_ms FROM age_marks WHERE dated_ms NOT NULL LIMIT 1")?;
    while let Some((last_id, dated_ms)) = oldest.query_row([], |row| <(i64, i64)>::try_from(row)).optional()? {
        let age = wall_clock::time_between(clock::from_unix_ms(dated_ms), wall).unwrap_or_default();
        let update = "UPDATE age_marks SET stored_ms = min(stored_ms, ?), dated_ms = NULL WHERE last_id = ?";
        database.prepare_cached(update)?.execute([now_ms - age.as_millis() as i64, last_id])?;
    }
    Ok(())
}
