//! What the SQLite files in the state folder have in common.

pub mod ages;
mod file;
mod unused;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, Result};

pub use self::file::DatabaseFile;
use super::{private, state_file};

pub const PAGE_BYTES: u64 = 4096;
/// Linux follows no more than this many either.
const MAX_LINKS: usize = 40;

/// Tells one kind of file, in one version, from every other SQLite file.
pub struct Format {
    /// What the file is to a user, such as "spool".
    pub name: &'static str,
    pub application_id: u64,
    pub version: u64,
}

impl Format {
    /// Runs `schema` in a database that has no tables yet, and then checks the format.
    pub fn create_or_check(&self, database: &Connection, schema: &str) -> Result<()> {
        if is_blank(database)? {
            let Self { application_id, version, .. } = self;
            database.execute_batch(&format!(
                "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL;
                 BEGIN; {schema} PRAGMA application_id = {application_id}; PRAGMA user_version = {version}; COMMIT;"
            ))?;
        }
        self.check(database)
    }

    /// A file of another format counts as damaged.
    pub fn check(&self, database: &Connection) -> Result<()> {
        let pragma = |name| database.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        if pragma("application_id")? as u64 != self.application_id || pragma("user_version")? as u64 != self.version {
            return Err(damage(&format!("it is not a {} of this release", self.name)));
        }
        Ok(())
    }

    /// Renames a damaged file and its journal, so that a new one can take its place. A link to it stays.
    pub fn set_aside(&self, path: &Path, cause: &str) -> crate::error::Result<()> {
        let path = &resolve(path);
        let aside = state_file::set_aside(path, &format!("{cause}. A new {} takes its place", self.name))?;
        std::fs::rename(journal_of(path), journal_of(&aside)).ok();
        Ok(())
    }
}

pub fn damage(cause: &str) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), Some(cause.into()))
}

pub fn is_damage(error: &rusqlite::Error) -> bool {
    // An error that is not SQLite's own means that a stored value has the wrong type.
    let code = error.sqlite_error_code();
    code.is_none_or(|code| matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown))
}

/// This is for a step that can wait until there is room.
pub fn unless_full(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if is_full(&error) => Ok(()),
        outcome => outcome,
    }
}

/// Returns whether the disk is full, or the file has reached the size that `set_max_bytes` allows.
pub fn is_full(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DiskFull)
}

/// Follows symbolic links, also to a file that is missing. SQLite keeps the journal beside the file that they lead to.
pub fn resolve(path: &Path) -> PathBuf {
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = private::folder_of(&path).join(target);
    }
    path
}

pub fn journal_of(path: &Path) -> PathBuf {
    let mut name = resolve(path).into_os_string();
    name.push("-journal");
    name.into()
}

/// Runs a query that gives one number.
pub fn number(database: &Connection, query: &str) -> Result<u64> {
    database.query_row(query, [], |row| row.get::<_, i64>(0)).map(|number| number as u64)
}

pub fn is_blank(database: &Connection) -> Result<bool> {
    Ok(number(database, "SELECT count(*) FROM sqlite_schema")? == 0)
}

pub fn file_bytes(database: &Connection) -> Result<u64> {
    Ok(number(database, "PRAGMA page_count")? * PAGE_BYTES)
}

/// Returns the part of the file that deleted rows have left, and that new ones can use.
pub fn free_bytes(database: &Connection) -> Result<u64> {
    Ok(number(database, "PRAGMA freelist_count")? * PAGE_BYTES)
}

pub fn used_bytes(database: &Connection) -> Result<u64> {
    Ok(file_bytes(database)? - free_bytes(database)?)
}

/// A file that is larger already keeps its size, but does not grow.
pub fn set_max_bytes(database: &Connection, bytes: u64) -> Result<()> {
    database.execute_batch(&format!("PRAGMA max_page_count = {}", bytes / PAGE_BYTES))
}

/// Gives up to that many of the file's free bytes back to the disk. `bytes` must not be zero.
pub fn release_free_bytes(database: &Connection, bytes: u64) -> Result<()> {
    let mut vacuum = database.prepare(&format!("PRAGMA incremental_vacuum({})", bytes.div_ceil(PAGE_BYTES)))?;
    vacuum.query_map([], |_| Ok(()))?.collect()
}
