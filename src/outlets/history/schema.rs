//! The history's tables.

use crate::util::sqlite::Format;

const APPLICATION_ID: u64 = u32::from_be_bytes(*b"tskh") as u64;
pub const FORMAT: Format = Format { name: "history", application_id: APPLICATION_ID, version: 2 };
pub const FORMAT_1: Format = Format { version: 1, ..FORMAT };

/// Events are of few kinds, and every filter is on the kind. So one index serves all queries, and none reads an event
/// that it does not return. `clock` is a row of `unset_clocks`, or 0 if the wall clock was set.
pub const EVENT_TABLES: &str = "
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time_ms INTEGER NOT NULL, kind INTEGER NOT NULL, json TEXT NOT NULL,
        clock INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX events_by_kind ON events (kind, time_ms);
    CREATE TABLE snapshots (id INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);";

/// Version 1 has the tables above, without `clock`. It has none of these, but for `kinds` without `direction`.
pub const OTHER_TABLES: &str = "
    CREATE TABLE kinds (
        id INTEGER PRIMARY KEY, event TEXT NOT NULL, model TEXT NOT NULL, camera TEXT NOT NULL, label TEXT NOT NULL,
        place TEXT NOT NULL, direction TEXT NOT NULL, UNIQUE (event, model, camera, label, place, direction));
    CREATE TABLE sums (
        day INTEGER, kind INTEGER, clock INTEGER, quarters BLOB NOT NULL, PRIMARY KEY (day, kind, clock)) WITHOUT ROWID;
    CREATE TABLE unset_clocks (
        id INTEGER PRIMARY KEY, machine_boot TEXT NOT NULL, offset_ms INTEGER NOT NULL, next_event INTEGER NOT NULL);
    CREATE TABLE whole_since (clock INTEGER PRIMARY KEY, events_ms INTEGER, snapshots_ms INTEGER, sums_ms INTEGER);
    CREATE TABLE progress (first_unsummed INTEGER NOT NULL, last_unsummed INTEGER NOT NULL, unerased_part INTEGER);
    INSERT INTO progress VALUES (1, 0, NULL);";
