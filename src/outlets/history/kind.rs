//! The fields by which events are found and summed.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Result, params};

/// A row of the table `kinds`. A field that the event lacks is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub event: String,
    pub model: String,
    pub camera: String,
    pub label: String,
    /// The name of a zone or a line.
    pub place: String,
    pub direction: String,
}

impl Kind {
    pub const DIRECTIONS: [&str; 2] = ["in", "out"];

    /// Returns every kind by its id. It reads a file of version 1 too.
    pub fn all(database: &Connection) -> Result<BTreeMap<i64, Self>> {
        let mut query = database.prepare_cached("SELECT * FROM kinds")?;
        let kinds = query.query_map([], |row| {
            let has_direction = row.as_ref().column_count() > 6;
            let kind = Self {
                event: row.get(1)?,
                model: row.get(2)?,
                camera: row.get(3)?,
                label: row.get(4)?,
                place: row.get(5)?,
                direction: if has_direction { row.get(6)? } else { String::new() },
            };
            Ok((row.get(0)?, kind))
        })?;
        kinds.collect()
    }

    /// Adds the kind to the table if it is new.
    pub fn id(&self, database: &Connection) -> Result<i64> {
        let fields = params![self.event, self.model, self.camera, self.label, self.place, self.direction];
        let known = "SELECT id FROM kinds WHERE (event, model, camera, label, place, direction) = (?, ?, ?, ?, ?, ?)";
        match database.prepare_cached(known)?.query_row(fields, |row| row.get(0)).optional()? {
            Some(id) => Ok(id),
            None => database.prepare_cached("INSERT INTO kinds VALUES (NULL, ?, ?, ?, ?, ?, ?)")?.insert(fields),
        }
    }

    /// An event that has no label is counted under its own name.
    pub fn counted_as(&self) -> &str {
        if self.label.is_empty() { &self.event } else { &self.label }
    }

    pub fn ends_a_stay(&self) -> bool {
        self.event == "zone_leave"
    }

    /// Version 1 has the direction of a crossing only in the event's text.
    pub fn lacks_direction(&self) -> bool {
        self.event == "line_cross" && self.direction.is_empty()
    }

    pub fn with_direction(&self, direction: &str) -> Self {
        Self { direction: direction.into(), ..self.clone() }
    }
}
